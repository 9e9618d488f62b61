"""Loses nothing, with threads, coroutines, processes and numpy if it is there, and prints a checksum."""
import asyncio
import json
import multiprocessing
import threading
import time
import zlib

try:
    import numpy
except ImportError:
    numpy = None
tables = []


def square(number):
    tables.append(str(number).rjust(400))  # worker
    return number * number


async def fetch(number):
    await asyncio.sleep(0.001)
    return [str(number)] * 5


async def fetch_all():
    return await asyncio.gather(*map(fetch, range(300)))


def compress_forever():
    """Finalization takes this thread's frames away while it allocates without the GIL."""
    text = str(time.time()).encode() * 20000
    while True:
        zlib.compress(text[:2000])


def cycle():
    for number in range(3000):
        record = json.loads(json.dumps({"parts": [number] * 9}))
        record["self"] = record


def multiply():
    matrix = numpy.arange(250000.0).reshape(500, 500)
    tables.append(matrix * 2)  # product
    return int(tables[-1].sum())


if __name__ == "__main__":
    pool = multiprocessing.get_context("fork").Pool(2)
    total = sum(pool.map(square, range(4000)))
    pool.close()
    pool.join()
    threads = [threading.Thread(target=cycle) for _ in range(3)]
    for thread in threads:
        thread.start()
    total += len(asyncio.run(fetch_all()))
    for thread in threads:
        thread.join()
    threading.Thread(target=compress_forever, daemon=True).start()
    print(total, multiply() if numpy else "")
