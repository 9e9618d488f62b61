"""How many snapshots each trigger makes."""
import re
import signal
import subprocess
from pathlib import Path

import pytest

from shim_support import NO_BYTE_TRIGGERS, lives, running, warnings
from snapshot import Snapshot, triggers
from support import profile, series, wait_for


def test_exit_alone(tmp_path):
    done = profile(lives("pass_through"), tmp_path)
    assert triggers(tmp_path) == ["exit"]
    assert done.stderr == (
        "Starting tracking the heap\n"
        f"Dumping heap profile to {tmp_path}/heap.0001.heap (Exiting, 0 MB in use)\n"
    )


def test_allocation(tmp_path):
    done = profile(lives("pass_through"), tmp_path, allocation_interval="10M")
    assert triggers(tmp_path) == ["allocation"] * 10 + ["exit"]
    assert "heap.0002.heap (20 MB allocated cumulatively, 1 MB currently in use)" in done.stderr


def test_deallocation(tmp_path):
    profile(lives("pass_through"), tmp_path, deallocation_interval="25 MiB")
    assert triggers(tmp_path) == ["deallocation"] * 4 + ["exit"]


def test_inuse_follows_the_high_water_mark(tmp_path):
    profile(lives("two_hills"), tmp_path, inuse_interval="19.5m")
    assert [Snapshot(path).totals[1] >> 20 for path in series(tmp_path)] == [20, 40, 60, 80, 100, 0]
    assert triggers(tmp_path) == ["inuse"] * 5 + ["exit"]


@pytest.mark.parametrize("off", ["0", "-1", ""])
def test_a_trigger_can_be_turned_off(tmp_path, off):
    done = profile(lives("surges", 1), tmp_path, input="\n", allocation_interval=off, inuse_interval=off)
    assert triggers(tmp_path) == ["exit"] and not warnings(done.stderr)


def test_timer_while_idle(tmp_path):
    with running(lives("idle"), tmp_path, time_interval="50ms") as process:
        wait_for(lambda: len(series(tmp_path)) >= 5, "five snapshots")
        process.finish()
    *ticks, last = (Snapshot(path) for path in series(tmp_path))
    assert {snapshot.trigger for snapshot in ticks} == {"timer"} and last.trigger == "exit"
    assert len(ticks) <= float(last.records["heapsamp"]["elapsed"]) / 0.05


@pytest.mark.parametrize(
    "name, number", [("12", 12), ("usr2", 12), ("SIGUSR1", 10), ("RTMIN+1", signal.SIGRTMIN + 1)]
)
def test_signal_while_idle(tmp_path, name, number):
    with running(lives("idle"), tmp_path, HEAPPROFILESIGNAL=name) as process:
        process.meet()
        for count in (1, 2, 3):
            process.send_signal(number)
            wait_for(lambda: len(series(tmp_path)) == count, "a snapshot")
        process.finish()
    assert triggers(tmp_path) == ["signal"] * 3 + ["exit"]


def test_signals_just_before_exit_are_not_lost(tmp_path):
    profile(lives("raises"), tmp_path, HEAPPROFILESIGNAL=12)
    assert triggers(tmp_path) == ["signal"] * 5 + ["exit"]


def test_200_signals_to_64_allocating_threads(tmp_path):
    with running(
        lives("crowd"),
        tmp_path,
        subprocess.DEVNULL,
        HEAPPROFILESIGNAL=12,
        sample_interval=4096,
        **NO_BYTE_TRIGGERS,
    ) as process:
        process.meet()
        for number in range(1, 201):
            process.send_signal(12)
            wait_for((tmp_path / f"heap.{number:04}.heap").exists, f"snapshot {number}")
        process.finish()
    assert triggers(tmp_path) == ["signal"] * 200 + ["exit"]


def test_the_program_may_take_the_signal_for_itself(tmp_path):
    done = profile(lives("takes_signal"), tmp_path, HEAPPROFILESIGNAL=12)
    assert triggers(tmp_path) == ["exit"]
    assert warnings(done.stderr) == [
        "heapsamp: the program took over signal 12; choose another HEAPPROFILESIGNAL"
    ]


@pytest.mark.parametrize(
    "variables, threads, caught",
    [
        ({"HEAPPROFILE": None, "HEAPPROFILESIGNAL": 12, "time_interval": 1, "live": 1}, 1, 0),
        ({}, 1, 0),
        ({"live": 1}, 1, 0),
        ({"time_interval": 1000}, 2, 0),
        ({"HEAPPROFILESIGNAL": 12}, 2, 1 << 11),
    ],
)
def test_nothing_is_started_without_need(tmp_path, variables, threads, caught):
    with running(lives("idle"), tmp_path, live_dir=tmp_path, **variables) as process:
        process.meet()
        status = Path(f"/proc/{process.pid}/status").read_text()
        assert len(list(Path(f"/proc/{process.pid}/fd").iterdir())) == 3
        errors = process.finish()
    assert int(re.search(r"Threads:\s+(\d+)", status)[1]) == threads
    assert int(re.search(r"SigCgt:\s+(\w+)", status)[1], 16) & ~(3 << 31) == caught
    is_on = "HEAPPROFILE" not in variables
    assert [path.name for path in tmp_path.iterdir()] == ["heap.0001.heap"] * is_on and bool(errors) == is_on


@pytest.mark.parametrize("keep", [1, 2, 8])
def test_retention_keeps_the_first_and_the_last(tmp_path, keep):
    profile(lives("pass_through"), tmp_path, allocation_interval="1M", keep=keep)
    numbers = [int(path.name.split(".")[1]) for path in series(tmp_path)]
    assert len(numbers) == keep and numbers[-1] == 101 and (keep == 1 or numbers[0] == 1)
