"""A master and its workers, taken as one service."""
import os
import signal
import urllib.request

import pytest

from attaching import attached, hooks_in_use, UNWINDER_HOOKS
from live import Stage, state_of, tell
from support import build, shim_env, wait_for
from tool import TOOL, heapsamp, heapsamp_json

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


def live_sum(report, function, key="value"):
    return sum(site[key] for site in report["sites"] if site["blame"] == function)


def test_watch_and_serve_add_up_the_workers_and_keep_what_ended_ones_allocated(stage):
    master = start_master(stage, env=shim_env(live=1, sample_interval=1))
    first, *_ = order(master, "fork leaky", "spawn leaky", "work")
    update = heapsamp_json("watch", master.pid, "--updates=1", **stage.options)
    assert (update["processes"], live_sum(update, "lose_request", "live_bytes")) == (3, 2 * ROUND_BYTES)
    alone = heapsamp_json("watch", master.pid, "--updates=1", "--no-children", **stage.options)
    assert alone["processes"] == 1 and alone["live_bytes"] < ROUND_BYTES

    server = stage.start(TOOL, "serve", master.pid, "--listen", "127.0.0.1:0")
    url = server.stdout.readline().split()[-1]
    order(master, "fork leaky", "work")
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: state_of(first) == "Z", "the worker's end")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        (stage.folder / "served").write_bytes(answer.read())
    for kind, rounds in ("inuse_space", 3), ("alloc_space", 5):
        report = heapsamp_json("top", "--type", kind, "served", **stage.options)
        assert live_sum(report, "lose_request") == rounds * ROUND_BYTES


def test_dump_writes_a_file_for_each_process_or_their_sum(stage):
    master = start_master(stage, env=shim_env(live=1, sample_interval=1))
    *workers, _ = order(master, "fork leaky", "fork leaky", "work")
    heapsamp("dump", master.pid, "-o", "now.heap", **stage.options)
    heapsamp("dump", master.pid, "-o", "sum.pb.gz", **stage.options)
    for name, rounds in ("now.heap", 0), (f"now_{workers[1]}.heap", 1), ("sum.pb.gz", 2):
        assert live_sum(heapsamp_json("top", name, **stage.options), "lose_request") == rounds * ROUND_BYTES


def test_brief_children_that_cannot_be_profiled_are_listed(stage):
    static = build("live/prefork.c", "-static")
    script = f"{static} </dev/null; env -i /bin/true bare; env /bin/true fine; :"
    heapsamp("run", "sh", "-c", script, **stage.options)
    missing = heapsamp_json("leaks", "heap", **stage.options)["missing_processes"]
    reasons = {process["command"]: process["reason"] for process in missing}
    assert len(missing) == 2 and "statically linked" in reasons[str(static)]
    assert "without LD_PRELOAD" in reasons["/bin/true bare"]
