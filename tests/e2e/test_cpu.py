"""CPUPROFILE and profiler.h, against programs that measure their own time."""
import os
import re
import struct
import subprocess

import pytest

from formats import stacks, total
from shim_support import warnings
from snapshot import Snapshot, last_snapshot
from support import BUILD, SHIM, SOAK, build, profile, series
from test_shim_seccomp import STARTING, confined, manual, under_inherited_filter
from timing import ALONE, HIGHEST_RATE, assert_true_to, record, reported, spender, under, under_in_pprof

LINKED = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lheapsamp"]
WITH_SCANS = {**HIGHEST_RATE, "HEAPPROFILE": "heap", "sample_interval": 1, "reach": 1, "scan_interval": "1ms",
              "allocation_interval": "64K"}


def assert_profiled(truth, path, **bounds):
    assert_true_to(truth, under(path, truth), **bounds)


@pytest.mark.alone
@pytest.mark.parametrize("scenario, frequency", [("shares", 100), ("masked_shares", 1000)])
def test_threads_get_their_shares_at_any_frequency(tmp_path, scenario, frequency):
    truth = record(spender(scenario, 80), tmp_path, CPUPROFILE_FREQUENCY=frequency)
    path = tmp_path / "cpu.prof"
    assert struct.unpack_from("5Q", path.read_bytes()) == (0, 3, 0, 10**6 // frequency, 0)
    assert_profiled(truth, path)
    assert_true_to(truth, under_in_pprof(path, truth))
    assert [entry.name for entry in tmp_path.iterdir()] == ["cpu.prof"]


def test_pprof_keeps_a_caller_that_every_stack_has(tmp_path):
    truth = record(spender("alone", 200, "-O1", "-fno-inline"), tmp_path, CPUPROFILE_FREQUENCY=50)
    times = under_in_pprof(tmp_path / "cpu.prof", ["hot", "alone", "main"])
    assert times == pytest.approx(dict.fromkeys(times, truth["hot"]), rel=0.15)


def test_threads_that_live_for_a_millisecond(tmp_path):
    assert_profiled(record(spender("short_lives", 400), tmp_path), tmp_path / "cpu.prof", total=0.15)


@pytest.mark.parametrize(
    "scenario", ["c11_thread", "changes_group", "long_calls", "libcs_thread_first", "small_signal_stack"]
)
def test_time_is_found_in_awkward_places(tmp_path, scenario):
    truth = record(spender(scenario, 200), tmp_path, **HIGHEST_RATE)
    assert_profiled(truth, tmp_path / "cpu.prof", points=8, total=0.1)


def test_time_that_no_timer_saw_gets_a_line(tmp_path):
    [line] = warnings(profile(spender("libcs_thread_busy", 150), tmp_path, **ALONE).stderr)
    assert re.search(r"1[56]\d ms of CPU time are missing", line)


@pytest.mark.alone
def test_the_programs_own_sigprof_keeps_working(tmp_path):
    truth = record(spender("own_sigprof", 300), tmp_path, **HIGHEST_RATE)
    assert 7 <= truth.pop("ticks") <= 25
    assert_profiled(truth, tmp_path / "cpu.prof")
    # Both timers expire on the same tick, so a sample strikes as the program's handler begins.
    assert under(tmp_path / "cpu.prof", ["count_tick"])["count_tick"] < truth["hot"] / 20


def test_a_forked_child_has_a_file_of_its_own(tmp_path):
    truth = record(spender("forks", 100), tmp_path, **HIGHEST_RATE)
    child = tmp_path / f"cpu.prof_{truth.pop('child')}"
    assert under(tmp_path / "cpu.prof", truth) == pytest.approx({**truth, "in_child": 0}, rel=0.15)
    assert under(child, truth) == pytest.approx({**truth, "hot": 0}, rel=0.15)


@pytest.mark.parametrize("children", [0, 1])
def test_spawned_children_write_beside_the_first_process(tmp_path, children):
    script = 'cd /; "$@" >&2; "$@" >&2; true'
    profile(["sh", "-c", script, "sh", *spender("alone", 50)], tmp_path, **ALONE, children=children)
    files = list(tmp_path.glob("cpu.prof_*"))
    assert len(files) == 2 * children and total(tmp_path / "cpu.prof", "cpu") < 3e7
    assert all(under(path, ["hot"])["hot"] >= 3e7 for path in files)


def test_a_program_that_works_before_its_exec_keeps_its_profile(tmp_path):
    truth = record(spender("execs", 100), tmp_path, **HIGHEST_RATE)
    assert under(tmp_path / "cpu.prof.spender", truth) == pytest.approx({**truth, "hot": 0}, rel=0.15)
    assert under(tmp_path / "cpu.prof", truth) == pytest.approx({**truth, "ten": 0}, rel=0.15)


def test_a_killed_program_leaves_its_last_checkpoint(tmp_path):
    spin = ("import os, time\nwhile time.thread_time() < 0.1: pass\nos.remove('cpu.prof')\n"
            "while not os.path.exists('cpu.prof'): pass\nos.kill(os.getpid(), 15)")
    done = subprocess.run(["/usr/bin/python3", "-S", "-c", spin], cwd=tmp_path, timeout=60,
                          env={"LD_PRELOAD": str(SHIM), "CPUPROFILE": "cpu.prof"})
    assert done.returncode == -15
    assert sum(stacks(tmp_path / "cpu.prof").values()) > 0
    assert [path.name for path in tmp_path.iterdir()] == ["cpu.prof"]


def test_go_without_cgo_is_told_why_it_has_no_profile(tmp_path):
    [line] = warnings(profile([build("time/like_go.c", "-Wl,--build-id=none")], tmp_path, **ALONE).stderr)
    assert "Go program without cgo" in line


def test_the_signal_starts_and_stops(tmp_path):
    truth = record(spender("toggles", 80), tmp_path, **HIGHEST_RATE, CPUPROFILESIGNAL=12)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cpu.prof.0", "cpu.prof.1"]
    for number, name in enumerate(truth):
        times = under(tmp_path / f"cpu.prof.{number}", ["ten", *truth])
        assert times == pytest.approx({**dict.fromkeys(times, 0), name: truth[name]}, rel=0.15)


@pytest.mark.parametrize("variables, line", [
    ({"CPUPROFILE": "missing/cpu.prof"}, "missing/cpu.prof: No such file"),
    ({"CPUPROFILE": "/dev/full"}, "/dev/full: No space left"),
    ({"CPUPROFILE_FREQUENCY": "0"}, "CPUPROFILE_FREQUENCY=0 should be a whole number, 1 or more; using 100"),
    ({"HEAPPROFILE": "heap", "HEAPPROFILESIGNAL": 12, "CPUPROFILESIGNAL": 12}, "signal 12 is in use"),
])
def test_a_bad_setting_gets_one_line(tmp_path, variables, line):
    [warning] = warnings(profile(spender("alone", 1), tmp_path, **{**ALONE, **variables}).stderr)
    assert line in warning


def test_a_program_written_for_gperftools(tmp_path):
    done = profile([build("time/profiler_client.c", *LINKED)], tmp_path, HEAPPROFILE=None, LD_PRELOAD=None,
                   CPUPROFILE_FREQUENCY=1000)
    truth = {**reported(done), "outside": 0}
    assert under(tmp_path / "first.prof", truth) == pytest.approx({**truth, "chosen": 0}, rel=0.15)
    expected = {**dict.fromkeys(truth, 0), "chosen": truth["chosen"]}
    assert under(tmp_path / "second.prof", truth) == pytest.approx(expected, rel=0.15)
    assert len(re.findall(r"^PROFILE: interrupts/evictions/bytes = \d+/0/\d+$", done.stderr, re.M)) == 2
    assert not (tmp_path / "refused.prof").exists()


@pytest.mark.parametrize("start, older_is_sampled",
                         [("ProfilerStart", True), ('dlsym(NULL,"ProfilerStart")', False)])
def test_no_sample_runs_on_a_threads_own_stack(tmp_path, start, older_is_sampled):
    program = build("attach/cramped.c", f"-DPROFILER_START={start}", "-Wl,--no-as-needed", *LINKED)
    done = subprocess.run(["prlimit", "--stack=unlimited", f"--as={64 << 30}", program], input="x",
                          cwd=tmp_path, env={"CPUPROFILE_FREQUENCY": "1000", "PATH": os.defpath},
                          capture_output=True, text=True, check=True)
    times = under(tmp_path / "cpu.prof", ["in_main", "in_older", "in_newer"])
    assert times["in_main"] and times["in_newer"] and bool(times["in_older"]) == older_is_sampled
    assert ("CPU time are missing" not in done.stderr) == older_is_sampled


def test_gperftools_own_library_keeps_its_variable(tmp_path):
    done = profile(spender("alone", 100), tmp_path, CPUPROFILE="cpu.prof", behind="libprofiler.so.0")
    assert done.stderr.count("PROFILE: interrupts") == 1
    assert b"[stack]" in (tmp_path / "cpu.prof").read_bytes() and last_snapshot(tmp_path).trigger == "exit"


@pytest.mark.parametrize("realtime", [0, 1])
def test_constant_scans_and_samples_disturb_no_wait_and_lose_no_block(tmp_path, realtime):
    record(spender("holds_in_registers", 600), tmp_path, **WITH_SCANS, CPUPROFILE_REALTIME=realtime)
    scanned = [snapshot for snapshot in map(Snapshot, series(tmp_path)) if "scan" in snapshot.records]
    assert len(scanned) > 2 and not any(snapshot.lost() for snapshot in scanned)
    held = [site.reach for snapshot in scanned for site in snapshot.under("hold_in_register") if site.reach]
    assert {reach.get("root", "stack") for reach in held} == {"stack"}


@pytest.mark.soak
def test_a_scan_among_starting_threads_ends_no_sleep(tmp_path):
    # A timer that is set as the scan begins would do so in under one run in a hundred.
    for attempt in range(40 * SOAK):
        (tmp_path / str(attempt)).mkdir()
        record(spender("holds_in_registers", 20), tmp_path / str(attempt), **WITH_SCANS)


def test_sampling_goes_on_after_a_scan(tmp_path):
    truth = record(spender("works_after_a_scan", 300), tmp_path, **WITH_SCANS)
    assert int(last_snapshot(tmp_path).records["scan"]["number"]) > 1
    assert under(tmp_path / "cpu.prof", truth) == pytest.approx(truth, rel=0.15)


def test_a_sample_may_strike_any_instruction(tmp_path):
    command = [build("time/every_instruction.c", *LINKED), build("shim/plugin.c", "-shared", "-fPIC")]
    counts = reported(profile(command, tmp_path, sample_interval=4096, seed=1))
    assert counts["samples"] >= counts["steps"] > 20000
    # The rest lie in longjmp, and in the start-up code of a library, which has no unwind rules.
    assert counts["whole"] > 0.99 * counts["steps"]
    assert any("dlopen" in stack for stack in stacks(tmp_path / "steps.prof"))


@pytest.mark.parametrize("missing", ["rt_sigreturn", "openat", "timer_settime", None])
@pytest.mark.parametrize("realtime", [0, 1])
def test_under_the_programs_seccomp_filter(tmp_path, missing, realtime):
    calls = (manual()["Least"] | {"rt_sigreturn", "clock_gettime", "timer_settime"}) - {missing}
    done = profile(confined("spending", calls), tmp_path, **ALONE, CPUPROFILE_REALTIME=realtime)
    ends_early = missing in ("rt_sigreturn", "openat")
    assert ("the time profile ends here" in done.stderr) == ends_early
    assert ends_early or realtime or under(tmp_path / "cpu.prof", ["spend"])["spend"] >= 3e7


def test_an_inherited_filter_that_allows_the_manuals_list(tmp_path):
    launcher = confined("launcher", STARTING | under_inherited_filter() | {"socketpair", "poll"})
    command = [*launcher, "env", f"LD_PRELOAD={BUILD}/libheapsamp.so", *spender("waits", 200)]
    record(command, tmp_path, LD_PRELOAD=None, CPUPROFILE_REALTIME=1)
    assert all(under(tmp_path / "cpu.prof", ["network", "compute"]).values())


@pytest.mark.parametrize("heap", [None, "heap"])
def test_profiles_start_and_stop_among_restless_threads(tmp_path, heap):
    command = [build("time/restless.c", *LINKED), build("shim/plugin.c", "-shared", "-fPIC"), 20]
    done = profile(command, tmp_path, HEAPPROFILE=heap, CPUPROFILE_REALTIME=1, CPUPROFILE_FREQUENCY=1000)
    assert not warnings(done.stderr) and len(list(tmp_path.glob("cpu.prof_*"))) == 20
    assert total(tmp_path / "cpu.prof", "cpu") > 0


def test_a_plugin_keeps_its_time_when_another_takes_its_address(tmp_path):
    names = ["decode", "encode"]
    plugins = [build("time/plugin.c", "-shared", "-fPIC", f"-DENTRY={name}") for name in names]
    record([build("tool/plugin.c"), *plugins], tmp_path)
    assert all(under(tmp_path / "cpu.prof", names).values())
    assert all(under_in_pprof(tmp_path / "cpu.prof", names).values())
