"""A master and its workers, taken as one service."""
import json
import os
import re
import signal
import stat
import urllib.request

import pytest

from attaching import attached, hooks_in_use, UNWINDER_HOOKS
from live import NOBODY, Stage, needs_root, state_of, tell
from snapshot import triggers
from support import build, shim_env, wait_for
from tool import TOOL, heapsamp, heapsamp_json, refusal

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
    with attached(master.pid, stage.folder, *EXACT, "--no-reach", env=stage.env):
        workers += order(master, "fork leaky", "spawn leaky")
        wait_for(lambda: all(has_snapshot(stage, pid) for pid in workers), "the new workers")
        order(master, "work")
    answer = heapsamp_json("leaks", "heap", **stage.options)
    assert live_by_process(answer, "lose_request") == dict.fromkeys(workers, ROUND_BYTES)
    assert [len(hooks_in_use(pid)) for pid in (master.pid, *workers)] == [UNWINDER_HOOKS] * 4
    assert not stage.leftovers()
    heapsamp("attach", master.pid, "--duration=0", "--no-children", **stage.options)
    assert not list(stage.folder.glob("heap_*"))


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


def test_like_workers_get_one_summary_and_the_odd_one_its_own(stage):
    master = start_master(stage, TOOL, "run", *EXACT, "--")
    *alike, odd = order(master, "fork leaky", "fork leaky", "fork leaky", "fork odd")
    order(master, "work", "work")
    summary = master.communicate("")[1]
    for text in summary, heapsamp("leaks", "heap", **stage.options).stdout:
        pids = re.search(r'3 of 4 like processes "prefork: worker" \(pids (.*)\): each leaked', text)[1]
        assert sorted(map(int, pids.split(", "))) == sorted(alike)
        assert re.search(rf'The odd one out of 4 like processes .*\n.*\(pid {odd}\b', text)
        assert len(re.findall("^leak +lose_request", text, re.M)) == 1
        assert len(re.findall("^leak +lose_reply", text, re.M)) == 1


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


@needs_root
@pytest.mark.parametrize("confinement", [["drop"], ["jail"], ["jail", "drop"]])
def test_confined_workers_get_their_snapshots_out_of_a_closed_folder(stage, confinement):
    for name in "state", "jail":
        (stage.folder / name).mkdir(mode=0o700)
    variables = shim_env(sample_interval=1, inuse_interval="100K", keep=4)
    master = start_master(stage, env={**variables, "HEAPPROFILE": "state/heap", "PERFTOOLS_VERBOSE": "-1"})
    workers = order(master, *confinement, "fork leaky", "fork leaky")[-2:]
    order(master, "work", "work")
    assert sorted(os.listdir(f"/proc/{workers[0]}/fd")) == ["0", "1", "2"]
    assert master.communicate("")[1] == ""
    answer = heapsamp_json("leaks", "state/heap", **stage.options)
    assert live_by_process(answer, "lose_request") == dict.fromkeys(workers, 2 * ROUND_BYTES)
    assert [run["snapshots"] for run in answer["runs"] if run["pid"] in workers] == [4, 4]
    assert stat.S_IMODE((stage.folder / "state").stat().st_mode) == 0o700
    assert {path.stat().st_uid for path in (stage.folder / "state").iterdir()} == {0}
    start_master(stage, env={**variables, "HEAPPROFILE": "state/heap"}).communicate("")
    assert not live_by_process(heapsamp_json("leaks", "state/heap", **stage.options), "lose_request")


@needs_root
def test_run_makes_files_of_what_a_confined_worker_wrote(stage):
    master = start_master(stage, TOOL, "run", *EXACT, "--")
    _, worker, _ = order(master, "drop", "fork leaky", "work")
    assert "cannot write" not in master.communicate("")[1]
    assert triggers(stage.folder, f"heap_{worker}")[-1] == "exit"
    assert not (stage.folder / "heap.spool").exists()


@needs_root
def test_a_program_that_is_run_after_dropping_root_is_listed(stage):
    variables = {**shim_env(), "HEAPPROFILE": "heap"}
    stage.start("setpriv", "--reuid", NOBODY, "/bin/true", env=variables).communicate()
    missing, = heapsamp_json("leaks", "heap", **stage.options)["missing_processes"]
    assert "changed its user" in missing["reason"]


def test_leaks_finds_the_live_profile_that_a_kill_has_left(stage):
    variables = shim_env(live=1, sample_interval=1)
    master = start_master(stage, env=variables)
    worker, _ = order(master, "fork leaky", "work")
    os.kill(worker, signal.SIGKILL)
    master.communicate("")
    answer = heapsamp_json("leaks", "heap", **stage.options)
    assert live_by_process(answer, "lose_request") == {worker: ROUND_BYTES}
    assert "is not a file" in refusal("leaks", "other", **stage.options)
    start_master(stage, env=variables).communicate("")
    later = heapsamp("leaks", "heap", "--limit=0", **stage.options)
    assert "lose_request" not in later.stdout and f"process {worker} of an earlier run" in later.stderr


def test_inspect_takes_the_workers_and_shows_the_odd_one(stage):
    master = start_master(stage)
    *workers, _ = order(master, "fork tidy", "fork leaky", "fork tidy", "work")
    text = heapsamp("inspect", master.pid, "-o", "sum.pb.gz", **stage.options).stdout
    assert '3 like processes "prefork: worker"' in text and f"The odd one out is {workers[1]}," in text
    answer = heapsamp_json("inspect", master.pid)
    assert {child["pid"]: child["lost"]["blocks"] > 40 for child in answer["descendants"]} == {
        pid: pid == workers[1] for pid in workers}
    assert heapsamp_json("inspect", master.pid, "--no-children")["descendants"] == []


def test_a_workers_death_names_its_signal(stage):
    master = start_master(stage, TOOL, "run", "--")
    worker, _ = order(master, "fork leaky", "work")
    wait_for(lambda: has_snapshot(stage, worker), "a snapshot")
    os.kill(worker, signal.SIGTERM)
    wait_for(lambda: len(stage.leftovers()) == 1, "the worker's recovery")
    assert f"process {worker} (prefork: worker) was killed by SIGTERM" in master.communicate("")[1]
    run, = heapsamp_json("leaks", f"heap_{worker}", **stage.options)["runs"]
    assert (run["ending"], run["signal"]) == ("killed", "SIGTERM")


def test_run_stays_with_a_daemon_and_passes_signals_to_it(stage):
    run = start_master(stage, TOOL, "run", *EXACT, "--")
    daemon, _ = order(run, "daemon", "fork leaky")
    assert f"has become the daemon {daemon};" in run.stderr.readline()
    order(run, "work", "work")
    run.terminate()
    assert run.wait() == 0
    assert re.search("^leak +lose_request", run.stderr.read(), re.M)


@needs_root
def test_a_full_spool_keeps_the_last_snapshot_and_says_what_went(stage):
    master = start_master(stage, env=shim_env(sample_interval=1, inuse_interval="20K", disk_limit="512K"))
    _, worker, *_ = order(master, "drop", "fork leaky", "work", "work")
    master.communicate("")
    done = heapsamp("leaks", "heap", "--json", **stage.options)
    assert "heap.spool was full" in done.stderr and (stage.folder / "heap.spool").stat().st_size <= 128 << 10
    assert live_by_process(json.loads(done.stdout), "lose_request") == {worker: 2 * ROUND_BYTES}


def test_a_script_gets_its_turn_back_from_a_daemon(stage):
    run = start_master(stage, TOOL, "run", "--")
    order(run, "daemon")
    assert "or for 30 s" in run.stderr.readline()
    run.communicate("")
    run = start_master(stage, TOOL, "run", "--stay-for", "50ms", "--")
    daemon, = order(run, "daemon")
    assert run.wait() == 0 and order(run, "work") == [daemon]
    assert re.search(f"process {daemon} .* is still running", run.communicate("")[1])


def test_a_long_interval_begins_with_short_ones_if_the_series_is_thinned(stage):
    master = start_master(stage, env=shim_env(time_interval="10m", keep=50))
    worker, = order(master, "fork leaky")
    wait_for(lambda: has_snapshot(stage, worker), "an early snapshot")
    master.communicate("")
    assert triggers(stage.folder, f"heap_{worker}")[0] == "timer"


@needs_root
def test_the_spool_counts_towards_the_disk_limit(stage):
    master = start_master(stage, env=shim_env(sample_interval=1, inuse_interval="20K", disk_limit="1M"))
    order(master, "fork leaky", "drop", "fork leaky", "work", "work", "work", "work", "work")
    master.communicate("")
    assert (stage.folder / "heap.spool").exists()
    pages = sum(-(-path.stat().st_size // 4096) for path in stage.folder.glob("heap*"))
    assert 128 < pages <= 256
