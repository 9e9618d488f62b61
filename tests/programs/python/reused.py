"""Drops objects of each kind that has a free list, just before another line keeps such objects."""
import gc
import os

COUNT = 500


def fill(kept, number):
    gc.collect() if number % 100 == 50 else None
    number + 0.5, [number], {"key": number}, (number, number)  # dropped
    float(number) * 2.0 > float(number)  # computed
    outgrown = {"a": 1}  # outgrown
    outgrown["b"] = outgrown["c"] = outgrown["d"] = outgrown["e"] = outgrown["f"] = 1
    kept[0][number] = number + 0.25  # float
    kept[1][number] = (kept, kept)  # tuple
    kept[2][number] = []  # list
    kept[3][number] = {"key": kept}  # dict


def nest(wrap):
    """Freeing this overflows the stack, unless Python's guard against recursion still works."""
    nested = None
    for _ in range(3000):
        nested = wrap(nested)


def nest_all():
    for wrap in (lambda inner: [inner], lambda inner: (inner,), lambda inner: {0: inner}):
        nest(wrap)


kept = [[None] * COUNT for _ in range(4)]
for number in range(COUNT):
    fill(kept, number)
assert [type(row[-1]) for row in kept] == [float, tuple, list, dict]
if os.environ.get("NEST"):
    import _thread
    done = _thread.allocate_lock()
    done.acquire()
    _thread.stack_size(64 << 10)
    _thread.start_new_thread(lambda: (nest_all(), done.release()), ())
    done.acquire()
os._exit(0)
