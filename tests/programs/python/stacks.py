"""Allocates a block of a new size in each kind of frame, and prints the stack that Python sees there."""
import asyncio
import ctypes
import json
import os
import sys
import threading

BASE, STEP = 2 << 20, 4096
library = ctypes.CDLL(sys.argv[1])
kept, expected = [], {}


def note(case):
    """Returns the size that stands for the caller's stack."""
    frame, stack = sys._getframe(1), []
    while frame:
        code = frame.f_code
        stack.append([getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno])
        frame = frame.f_back
    expected[case] = {"size": BASE + STEP * len(expected), "stack": stack}
    return expected[case]["size"]


def mark(case):
    kept.append(bytes(note(case)))


class Shop:
    def __init__(self):
        mark("constructor")

    @property
    def stock(self):
        return [mark("comprehension") for _ in range(1)]


def numbers():
    yield 1
    kept.append(bytes(note("generator")))


def relay():
    yield from numbers()


async def handle():
    await asyncio.sleep(0)
    mark("coroutine")


async def serve():
    await handle()


def descend(levels):
    return descend(levels - 1) if levels else mark("recursion")


def größe():
    def размер():
        def 𠀀():
            mark("names")
        𠀀()
    размер()


def in_thread():
    # Often enough that the interpreter specializes it, in this thread's own copy if there is no GIL.
    for number in range(3000):
        if number == 2999:
            mark("thread")
    library.allocate(note("no GIL"))


def from_c():
    mark("callback")


def after_exception():
    try:
        descend("no number")
    except TypeError:
        mark("handler")


Shop().stock
list(relay())
asyncio.run(serve())
descend(20)
größe()
after_exception()
sorted([1], key=lambda _: mark("key"))
library.call_back(ctypes.CFUNCTYPE(None)(from_c))
thread = threading.Thread(target=in_thread)
thread.start()
thread.join()
# Each of these code objects is freed, and the next takes its address.
for number in range(3):
    exec(compile("\n" * 300 * number + f"mark('exec {number}')", "/tmp/a b%/é€.py", "exec"))
# These differ only in the content of their tables of lines.
for number in range(3):
    exec(compile("number\n" + "\n" * (3 + number) + f"mark('line {number}')", "same.py", "exec"))
print(json.dumps(expected), flush=True)
os._exit(0)
