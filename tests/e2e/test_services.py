"""A master and its workers, taken as one service."""
import os
import signal

import pytest

from attaching import attached, hooks_in_use, UNWINDER_HOOKS
from live import Stage, state_of, tell
from support import build, wait_for
from tool import heapsamp, heapsamp_json

ROUND_BYTES = 50 * 20000
EXACT = ("--sample-interval", "1")


@pytest.fixture
def stage(tmp_path):
    with Stage(tmp_path) as stage:
        yield stage


def start_master(stage, *before, **options):
    master = stage.start(*before, build("live/prefork.c"), **options)
    assert master.stdout.readline() == "ready\n"
    return master


def order(master, *orders):
    return [int(tell(master, text)) for text in orders]


def has_snapshot(stage, pid):
    return any(stage.folder.glob(f"heap_{pid}.*.heap"))


def live_by_process(answer, function):
    """From `leaks --json`."""
    return {answer["runs"][site["run"]]["pid"]: site["live_bytes"] for site in answer["sites"]
            if site["blame"] == function and site["live_bytes"]}


def test_attach_takes_present_and_future_workers_and_restores_them(stage):
    master = start_master(stage)
    workers = order(master, "fork leaky")
    with attached(master.pid, stage.folder, *EXACT, env=stage.env):
        workers += order(master, "fork leaky", "spawn leaky")
        wait_for(lambda: all(has_snapshot(stage, pid) for pid in workers), "the new workers")
        order(master, "work")
    answer = heapsamp_json("leaks", "heap", **stage.options)
    assert live_by_process(answer, "lose_request") == dict.fromkeys(workers, ROUND_BYTES)
    assert [len(hooks_in_use(pid)) for pid in (master.pid, *workers)] == [UNWINDER_HOOKS] * 4
    assert not stage.leftovers()


def test_attach_lists_a_worker_that_refuses_unless_told_to_leave_children(stage):
    master = start_master(stage)
    worker, = order(master, "fork leaky")
    os.kill(worker, signal.SIGSTOP)
    stage.cleanup.callback(os.kill, worker, signal.SIGCONT)
    wait_for(lambda: state_of(worker) == "T", "the stop")
    heapsamp("attach", master.pid, "--duration=0", "--no-children", "-o", "alone", **stage.options)
    assert not list(stage.folder.glob("alone_*"))
    with attached(master.pid, stage.folder, env=stage.env) as tool:
        wait_for(lambda: (stage.folder / "heap.0002.heap").exists(), "a snapshot")
    assert f"process {worker} (prefork: worker) was not profiled: it is stopped" in tool.summary
    missing, = heapsamp_json("leaks", "heap", **stage.options)["missing_processes"]
    assert (missing["pid"], missing["command"]) == (worker, "prefork: worker")
