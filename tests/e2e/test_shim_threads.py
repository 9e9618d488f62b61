"""With many threads, the counts, the peak and the triggers are as exact as with one."""
import pytest

from shim_support import ALLOCATORS
from snapshot import Snapshot, last_snapshot
from support import build, profile, series

THREADS, ROUNDS, SLOTS, PILE_BYTES = 4, 40000, 1024, 500 * 4000
REALLOCS = THREADS * ROUNDS // 8


def crowd(folder, scenario, **variables):
    profile([build("shim/crowd.c"), scenario], folder, sample_interval=1, **variables)
    return last_snapshot(folder)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_blocks_that_change_hands_are_counted_exactly(tmp_path, allocator):
    snapshot = crowd(tmp_path, "swap", behind=ALLOCATORS[allocator])
    made = (THREADS * ROUNDS + REALLOCS, THREADS * ROUNDS * 100 + REALLOCS * 30)
    assert snapshot.counts("swap_blocks") == (SLOTS, SLOTS * 100, *made)
    assert snapshot.records["sampling"]["exact"] == "1"


def test_the_peak_is_of_what_was_held_together(tmp_path):
    snapshot = crowd(tmp_path, "piles")
    at_peak = sum(int(site.keys["peak"].split(",")[0]) for site in snapshot.under("pile_up"))
    assert at_peak == 2 * PILE_BYTES
    assert int(snapshot.records["peak"]["bytes"]) == pytest.approx(at_peak, abs=10000)


def test_a_trigger_is_not_late(tmp_path):
    crowd(tmp_path, "piles", allocation_interval=3_000_000)
    # For the first 20 piles, one thread allocates at a time.
    totals = [Snapshot(path).totals[3] for path in series(tmp_path)[:12]]
    assert all(3_000_000 <= after - before <= 3_004_000 for before, after in zip([0, *totals], totals))


def test_forks_and_snapshots_meanwhile(tmp_path):
    assert crowd(tmp_path, "forks").counts("swap_blocks")[:2] == (SLOTS, SLOTS * 100)
    children = list(tmp_path.glob("heap_*.heap"))
    assert len(children) == 20
    # Each thread may have had a block or two in its hands.
    assert all(0 <= Snapshot(path).counts("swap_blocks")[0] <= 2 * THREADS for path in children)
    assert all(Snapshot(path).counts("swap_blocks")[0] <= SLOTS + 2 * THREADS for path in series(tmp_path))


def test_rss_is_known_after_the_main_thread_has_ended(tmp_path):
    profile([build("shim/main_thread_ends.c")], tmp_path)
    assert int(last_snapshot(tmp_path).records["memory"]["rss"]) > 0


def test_a_detached_thread_leaves_no_stack_and_an_unjoined_one_does(tmp_path):
    profile([build("shim/detached.c")], tmp_path)
    snapshot = last_snapshot(tmp_path)
    stacks = [site for site in snapshot.sites if site.keys.get("kind") == "thread" and site.counts[0]]
    assert [("forget" in snapshot.functions(site), site.counts[0]) for site in stacks] == [(True, 5)]
