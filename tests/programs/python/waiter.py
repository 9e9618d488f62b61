"""Two threads wait in different functions until the wall-clock sampler has looked a few times. With
"ready", it first waits for a line, and at its end for another."""
import _thread
import os
import sys
import time


def read(path):
    try:
        with open(path) as file:
            return file.read()
    except OSError:  # The shim has threads that live for a moment.
        return ""


def rounds():
    """The sampler sleeps once for each."""
    for task in os.listdir("/proc/self/task"):
        status = read(f"/proc/self/task/{task}/status")
        if "heapsamp-wall" in status:
            return int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0])
    return 0


def query(gate):
    gate.acquire()  # query


def backoff(gate):
    gate.acquire()  # backoff


def serve(work, gate):
    threads.append(_thread.get_native_id())
    work(gate)


def crunch():
    end = time.thread_time() + 0.1
    while time.thread_time() < end:
        sum(range(10000))


threads, gate = [], _thread.allocate_lock()
gate.acquire()
_thread.start_new_thread(serve, (query, gate))
if "ready" in sys.argv:
    print("ready", flush=True)
    input()
_thread.start_new_thread(serve, (backoff, gate))
while len(threads) < 2:
    time.sleep(0.01)
first = rounds()
while rounds() < first + 10:
    time.sleep(0.02)
crunch()
if "ready" in sys.argv:
    print("done", flush=True)
    input()
os._exit(0)
