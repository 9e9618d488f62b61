"""Keeps a known number of objects of three sizes: small, just small, and too large for pymalloc."""
import os
import sys

COUNT = 2000
kept = [None] * (3 * COUNT)


def fill():
    for index in range(COUNT):
        kept[index] = bytes(100)  # small
        kept[COUNT + index] = b"x" * (470 + index % 1)  # edge
        kept[2 * COUNT + index] = bytes(1000)  # large
        bytes(200)  # freed
        text = str(index).rjust(300)
        text += "y" * 400  # grown


if "trace" in sys.argv or "stop" in sys.argv:
    import _tracemalloc
    _tracemalloc.start()
    if "stop" in sys.argv:
        _tracemalloc.stop()
fill()
os._exit(0)
