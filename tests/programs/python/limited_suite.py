"""A suite for `run --pytest`. The tests that must fail have `guilty` in their names."""
import concurrent.futures
import logging
import unittest

import pytest

cache = [bytes(30 << 20)]


def build_rows(count):
    return [f"row {number:060}" for number in range(count)]  # rows


@pytest.mark.limit_memory("2 MB")
def test_guilty_of_a_peak():
    assert len(build_rows(20_000)) == 20_000


@pytest.mark.limit_memory("2 MB")
def test_much_in_all_but_little_at_once():
    for _ in range(5):
        build_rows(14_000)


@pytest.mark.limit_leaks("1 MB")
def test_guilty_of_a_leak_though_it_frees_older_memory():
    cache[0] = bytearray(1_200_000)  # kept


@pytest.mark.limit_leaks("100 KB")
def test_garbage_is_no_leak():
    cycle = [bytes(5 << 20)]
    cycle.append(cycle)


@pytest.mark.limit_leaks("100 KB", filter_fn=lambda stack: stack.frames[0].function == "nothing")
def test_filtered():
    cache.append(bytes(1 << 20))


@pytest.mark.limit_memory(232_000, exact=True)
def test_just_within():
    rows = [None] * 2000
    for index in range(2000):
        rows[index] = bytes(74)


@pytest.mark.limit_memory("lots")
def test_guilty_of_a_bad_limit():
    pass


def test_without_a_limit():
    cache.append(bytes(10 << 20))


@pytest.mark.limit_leaks("0 bytes")
def test_nothing_at_all():
    pass


@pytest.mark.limit_leaks("30 KB")
def test_a_first_import_and_a_captured_log_are_no_leak():
    __import__("wave")
    for _ in range(100):
        logging.getLogger().warning("a row")


@pytest.fixture(scope="module")
def pool():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        yield pool


@pytest.fixture
def idle_thread(pool):
    """It has drawn its next sample at the run's own long interval."""
    pool.submit(bytes, 20 << 20).result()
    return pool


@pytest.mark.parametrize("turn", range(2))
@pytest.mark.limit_leaks("20 KB")
def test_guilty_on_an_older_thread(idle_thread, turn):
    cache.append(idle_thread.submit(bytes, 40_000).result())


@pytest.mark.limit_memory("1 MB", current_thread_only=True)
def test_another_thread_is_left_out(pool):
    pool.submit(bytes, 2 << 20).result()


@pytest.mark.limit_memory("1 MB", current_thread_only=True)
def test_guilty_on_its_own_thread():
    def descend(depth):
        return descend(depth - 1) if depth else bytes(800 << 10)

    assert descend(0) == descend(300)


@pytest.mark.limit_memory("1MiB")
class TestClass(unittest.TestCase):
    def test_guilty_in_a_class(self):
        bytes(2 << 20)

    def test_small(self):
        bytes(900 << 10)
