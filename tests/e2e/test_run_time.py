"""`--cpu` and `--wall`, of `run` and `attach`."""
import re
import signal
import subprocess
from pathlib import Path

import pytest

from attaching import assert_ends_well, attached, target, tell
from formats import stacks
from pythons import DEBIAN, SCRIPTS, line_of, python
from snapshot import last_snapshot
from support import build
from timing import assert_true_to, reported, shares, spender, under, under_in_pprof
from tool import go_pprof, heapsamp, heapsamp_json, refusal


def run(stage, *words, **options):
    return heapsamp("run", *words, **{**stage.options, **options})


def by_thread(path):
    sites = heapsamp_json("top", path, "--group-by", "thread")["sites"]
    return {site["stack"][0]["function"]: site["value"] for site in sites}


def test_threads_build_ids_and_a_summary(stage):
    command = spender("shares", 80)
    done = run(stage, "--cpu", "cpu.out", "--", *command)
    truth, path = reported(done), stage.folder / "cpu.out"
    assert_true_to(truth, under(path, truth))
    assert_true_to(truth, under_in_pprof(path, truth))
    threads = shares(by_thread(path))
    assert [threads[name] for name in ("large", "middle", "small")] == pytest.approx([60, 30, 10], abs=3)
    notes = subprocess.check_output(["readelf", "-n", command[0]], text=True)
    [build_id] = re.findall(r"Build ID: (\w+)", notes)
    assert f"Build ID: {build_id}" in go_pprof("-top", path)
    assert re.search(r"^CPU time: .*\n +\d+\.\d% +\d+ ms  sixty  spender.c$", done.stderr, re.M)
    assert re.search(r"^By thread: large \d+%, middle \d+%, small \d+%", done.stderr, re.M)
    assert list(stage.folder.glob("heap.*.heap")) and not list(stage.live.iterdir())


def test_a_killed_program_keeps_its_profile(stage):
    done = run(stage, "--cpu", "cpu.folded", "-q", "--", *spender("dies", 300), status=-signal.SIGKILL)
    assert_true_to(reported(done), under(stage.folder / "cpu.folded", ["hot"]), total=0.2)
    assert "CPU time" not in done.stderr


def test_children_join_the_profile(stage):
    command = ["sh", "-c", '"$@"; true', "sh", *spender("forks", 200)]
    truth = reported(run(stage, "--cpu", "cpu.pb.gz", "--", *command))
    child = truth.pop("child")
    assert_true_to(truth, under(stage.folder / "cpu.pb.gz", truth), total=0.1)
    assert f"spender/{child}" in by_thread(stage.folder / "cpu.pb.gz")


@pytest.mark.alone
def test_idle_threads_drown_neither_the_profile_nor_the_summary(stage):
    done = run(stage, "--wall", "wall.pb.gz", "--cpu", "cpu.pb.gz", "--frequency", 500, "--",
               *spender("waits_in_worker", 2000))
    truth, path = reported(done), stage.folder / "wall.pb.gz"
    assert_true_to(truth, under(path, truth))
    threads = by_thread(path)
    worker = threads["worker"]
    assert worker > 0.15 * sum(threads.values())
    assert under(path, ["idle"], "--type", "all_threads")["idle"] > 80 * worker
    assert re.search(r"^worker, .*\n.*network  spender.c  in \w*poll\n.*compute.*\n.*rest", done.stderr, re.M)
    assert re.search(r"^Idle threads: (9\d|100) in idle", done.stderr, re.M)
    cpu = under(stage.folder / "cpu.pb.gz", truth)
    assert cpu["compute"] > 0.8 * sum(cpu.values())


def test_python_frames(stage):
    script = stage.folder / "job.py"
    script.write_text("import time\ndef crunch():\n    while time.thread_time() < 0.5:\n"
                      "        sum(range(10000))\ndef outer():\n    crunch()\nouter()\n")
    run(stage, "--cpu", "cpu.pb.gz", "--", "/usr/bin/python3", script)
    rows = stacks(stage.folder / "cpu.pb.gz")
    crunching = sum(time for stack, time in rows.items() if "<module>;outer;crunch" in stack)
    assert crunching > 0.6 * sum(rows.values())
    [frame] = {(frame["file"], frame["line"])
               for site in heapsamp_json("top", stage.folder / "cpu.pb.gz")["sites"]
               for frame in site["stack"] if frame["function"] == "outer"}
    assert frame == (str(script), 6)


def assert_has_the_waits(path):
    places = {(frame["function"], frame["file"], frame["line"])
              for site in heapsamp_json("top", path, "--limit", "0")["sites"] for frame in site["stack"]}
    for name in "query", "backoff":
        assert (name, *line_of("waiter.py", name)) in places
        assert any(f"serve;{name}" in stack for stack in stacks(path))


@pytest.mark.parametrize("version", ["debian", "3.9", "3.12", "3.14t", "3.15"])
def test_blocked_threads_have_their_python_frames(stage, version):
    run(stage, "-q", "--wall", "wall.pb.gz", "--", python(version), "-S", SCRIPTS / "waiter.py")
    assert_has_the_waits(stage.folder / "wall.pb.gz")


def test_attach_records_time_and_leaves_no_timer_or_thread(tmp_path):
    with target([DEBIAN, "-S", SCRIPTS / "waiter.py", "ready"]) as process:
        flags = ["-o", "heap", "--cpu", "cpu.pb.gz", "--wall", "wall.pb.gz"]
        with attached(process.pid, tmp_path, *flags) as tool:
            tell(process, "")
        assert len(list(Path(f"/proc/{process.pid}/task").iterdir())) == 3
        assert Path(f"/proc/{process.pid}/timers").read_text() == ""
        assert_ends_well(process, "\n")
    assert_has_the_waits(tmp_path / "wall.pb.gz")
    assert any("<module>;crunch" in stack for stack in stacks(tmp_path / "cpu.pb.gz"))
    assert "CPU time:" in tool.summary and "Wall-clock time:" in tool.summary
    assert "scan" not in last_snapshot(tmp_path).records


def test_attach_samples_threads_that_have_no_stack_to_spare(tmp_path):
    with target([build("attach/cramped.c", "-pthread")]) as process:
        for _ in range(2):
            with attached(process.pid, tmp_path, "--cpu", "cpu.pb.gz", "--frequency", "1000"):
                tell(process, "")
            leaves = {stack.split(";")[-1] for stack in stacks(tmp_path / "cpu.pb.gz")}
            assert {"in_main", "in_older", "in_newer"} <= leaves
        assert_ends_well(process)


@pytest.mark.parametrize("way", ["poll", "epoll"])
def test_a_blocking_call_goes_on_after_time_was_recorded(tmp_path, way):
    with target([build("attach/blocked.c"), way]) as process:
        for _ in range(2):
            heapsamp("attach", process.pid, "--duration", "0", "-q", "--wall", "wall.pb.gz", cwd=tmp_path)
        assert_ends_well(process, "x")


def test_the_heap_profilers_time_has_one_name_and_is_the_leaf(stage):
    script = "import time\nwhile time.thread_time() < 0.2: [str(n) for n in range(1000)]"
    run(stage, "-q", "--cpu", "cpu.pb.gz", "--sample-interval", "1", "--", DEBIAN, "-S", "-c", script)
    own = [site["stack"] for site in heapsamp_json("top", stage.folder / "cpu.pb.gz", "--limit", "0")["sites"]
           if any("libheapsamp" in (frame["module"] or "") for frame in site["stack"])]
    assert {stack[0]["function"] for stack in own} == {"[heap profiling]"}
    assert "scan" not in last_snapshot(stage.folder).records


@pytest.mark.parametrize("flags, words", [
    (["--cpu", "missing/cpu.pb.gz"], "--cpu: missing/cpu.pb.gz"),
    (["--wall", "-"], "standard output is the program's"),
    (["--cpu", "same", "--wall", "same"], "the same file"),
    (["--cpu", "cpu", "--frequency", "fast"], "--frequency: 'fast'"),
])
def test_bad_flags_stop_it_before_the_program_runs(stage, flags, words):
    assert words in refusal("run", *flags, "--", "touch", "ran", **stage.options)
    assert not list(stage.folder.glob("ran")) and not list(stage.live.iterdir())
