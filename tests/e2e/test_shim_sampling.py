"""Sampled estimates, and the `auto` interval."""
import signal
import time

import pytest

from shim_support import NO_BYTE_TRIGGERS, running
from snapshot import Snapshot, last_snapshot
from support import build, profile, series, wait_for


def act(pattern, folder, site="measured", **variables):
    """The snapshot, and the estimated and true (objects, bytes) allocated."""
    done = profile([build("shim/patterns.c"), pattern], folder, seed=1, **NO_BYTE_TRIGGERS, **variables)
    snapshot = last_snapshot(folder)
    return snapshot, snapshot.counts(site)[2:], tuple(map(int, done.stdout.split()))


@pytest.mark.parametrize("pattern", ["tiny", "mixed", "cycle", "chains", "threads"])
def test_no_bias(tmp_path, pattern):
    snapshot, estimate, truth = act(pattern, tmp_path, sample_interval=512)
    assert estimate == pytest.approx(truth, rel=0.02)
    assert snapshot.counts("measured")[:2] == (0, 0), "a free must take off what its sample added"
    assert snapshot.records["sampling"]["exact"] == "0"


def test_no_bias_when_the_allocator_calls_itself(tmp_path):
    library = build("shim/layered_allocator.c", "-shared", "-fPIC", "-fno-builtin")
    _, estimate, truth = act("callocs", tmp_path, "callocs", sample_interval=512, behind=library)
    assert estimate == pytest.approx(truth, rel=0.02)


def test_a_seed_repeats_a_run(tmp_path):
    assert (
        act("chains", tmp_path, sample_interval="8K")[1] == act("chains", tmp_path, sample_interval="8K")[1]
    )


def test_auto_keeps_a_small_program_exact(tmp_path):
    snapshot, estimate, truth = act("small", tmp_path)
    assert estimate == truth and truth[0] == 5000
    assert snapshot.records["sampling"]["exact"] == "1"


def test_auto_records_every_large_block(tmp_path):
    snapshot, estimate, truth = act("large", tmp_path)
    assert estimate == truth and snapshot.records["sampling"]["exact"] == "0"


def test_auto_backs_off_and_knows_its_error(tmp_path):
    snapshot, estimate, truth = act("cycle", tmp_path)
    assert int(snapshot.records["sampling"]["samples"]) < truth[0] / 10
    variance = sum(site.numbers("variance")[3] for site in snapshot.under("measured"))
    assert abs(estimate[1] - truth[1]) < 6 * variance**0.5


def test_auto_returns_to_exact_in_a_quiet_daemon(tmp_path):
    def dump(process):
        count = len(series(tmp_path))
        process.send_signal(signal.SIGUSR2)
        return Snapshot(wait_for(lambda: series(tmp_path)[count:], "a snapshot")[0])

    command = [build("shim/patterns.c"), "quiet_daemon"]
    with running(command, tmp_path, HEAPPROFILESIGNAL="USR2", **NO_BYTE_TRIGGERS) as process:
        process.meet()
        assert int(dump(process).records["sampling"]["interval"]) >= 256 << 10
        process.release()

        def shows_leak():
            time.sleep(0.2)
            snapshot = dump(process)
            return snapshot.records["sampling"]["interval"] == "1" and snapshot.counts("drip")[0] > 0

        wait_for(shows_leak, "the leak to show")


def test_ever_new_stacks_are_shortened_and_totals_stay_right(tmp_path):
    snapshot, estimate, truth = act("new_stacks", tmp_path)
    assert estimate == pytest.approx(truth, rel=0.02)
    assert int(snapshot.records["drops"]["shortened"]) > 0
    assert len(snapshot.sites) < 20000
    assert {len(site.addresses) for site in snapshot.sites if site.keys.get("cut") == "table"} == {12}
