"""Scans of a running process: when they happen, when they are skipped, and that it sees none."""
import contextlib
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from live import NOBODY, needs_namespaces, needs_root, public_folder
from shim_support import ALLOCATORS, running
from snapshot import Snapshot, last_snapshot, text_of
from support import build, profile, series, wait_for
from test_reach import EXACT, hiding, losses
from test_shim_real_programs import WORKLOADS
from tool import TOOL, heapsamp, heapsamp_json, refusal

LOSE_TEN = "_ZL8lose_tenv"
CONSTANT = {"reach": 1, "scan_interval": "1ms"}


def undisturbed(*words):
    return [build("reach/undisturbed.c"), *words]


@contextlib.contextmanager
def scannable(command, stage, **variables):
    with running(command, stage.folder, live=1, live_dir=stage.live, **{**EXACT, **variables}) as process:
        process.meet()
        yield process


def scan(stage, pid):
    heapsamp("dump", pid, "--reach", "-o", "scanned.heap", **stage.options)
    return Snapshot(stage.folder / "scanned.heap")


@pytest.mark.parametrize("scenario", ["on_demand", "on_demand_with_a_thread"])
def test_an_idle_process_is_scanned_on_request(stage, scenario):
    with scannable(losses(scenario), stage) as process:
        for turn in 1, 2, 3:
            snapshot = scan(stage, process.pid)
            assert snapshot.records["scan"]["cause"] == "request"
            # The last block's address may linger in a register, or in a gap on the stack.
            assert 1000 * turn - 200 <= snapshot.lost() == snapshot.lost(LOSE_TEN) <= 1000 * turn
            if turn < 3:
                process.release()
                process.meet()
        process.finish()
    last = last_snapshot(stage.folder)
    [dropped] = last.under("_ZL18hold_until_the_endv")[:1]
    assert last.lost(LOSE_TEN) == 3000 and dropped.reach["late"] == dropped.reach["scanned"]


def test_tools_that_ask_at_once_take_turns(stage):
    with scannable(losses("on_demand_with_a_thread"), stage) as process:
        for _ in range(5):
            words = TOOL, "dump", process.pid, "--reach", "-o", "/dev/null"
            assert [tool.wait() for tool in [stage.start(*words) for _ in range(3)]] == [0, 0, 0]
        process.finish()
    assert last_snapshot(stage.folder).lost(LOSE_TEN) == 3000


def test_a_scan_is_published_under_a_limit_on_address_space(stage):
    with scannable(["prlimit", f"--as={100 << 20}", *losses("on_demand")], stage) as process:
        assert scan(stage, process.pid).lost(LOSE_TEN) >= 800
        process.finish()
    assert last_snapshot(stage.folder).records["scan"]["number"] == "2"


def test_a_few_losses_of_a_running_thread_are_only_probable(stage):
    with scannable(losses("never_allocating"), stage) as process:
        snapshot = scan(stage, process.pid)
    assert snapshot.lost() == 0 and snapshot.unreachable(LOSE_TEN) >= 800


@pytest.mark.parametrize("how", ["hopping", "shuffling", "rehashing", "copying", "remapping"])
def test_pointers_that_move_make_no_false_loss(stage, how):
    with scannable([build("reach/movers.c"), how], stage, sample_interval="auto") as process:
        for _ in range(3):
            assert 98 <= int(scan(stage, process.pid).records["scan"]["lost_blocks"]) <= 100


@pytest.mark.parametrize("how, interval", [("free", 1), ("write", 1), ("free", 20000)])
def test_a_loss_that_the_program_refutes_is_withdrawn(stage, how, interval):
    with scannable(hiding("hidden", how), stage, sample_interval=interval, seed=1) as process:
        assert scan(stage, process.pid).records["scan"]["lost_blocks"] == "200"
        process.release()
        process.meet()
        later = scan(stage, process.pid)
        process.finish()
    for snapshot in later, last_snapshot(stage.folder):
        assert snapshot.records["scan"]["lost_blocks"] == "200" and snapshot.unreachable("hide") == 0
        assert {site.reach.get("hides_pointers") for site in snapshot.under("hide")} == {"1"}
        assert snapshot.lost("lose") > 0


def test_a_block_that_a_register_may_have_held_refutes_nothing(stage):
    with scannable(hiding("in_flight"), stage) as process:
        assert scan(stage, process.pid).lost() == 100 * 4000
        process.finish()
    assert last_snapshot(stage.folder).lost() == 99 * 4000


@pytest.mark.parametrize("by", ["alarm", "main"])
def test_the_wait_at_exit_keeps_the_status(stage, by):
    heapsamp("run", "-q", "--scan-interval=off", "--", *hiding("overtaken", by), status=3, **stage.options)


def test_blocks_that_are_freed_after_the_last_scan_are_not_lost(stage):
    with scannable(hiding("hidden", "free"), stage) as process:
        scan(stage, process.pid)
        time.sleep(0.2)  # So that the next blocks are born in a later bucket.
        process.release()
        process.meet()
        heapsamp("dump", process.pid, "-o", "later.heap", **stage.options)
    lost = heapsamp_json("top", "--type", "lost_space", stage.folder / "later.heap")["total"]
    assert lost["value"] == 100 * 1000


def test_run_neither_stops_nor_forks_nor_signals(stage):
    traced = "strace", "-fo", "trace", "-e", "trace=clone,clone3,fork,vfork,ptrace,kill,tgkill"
    heapsamp("run", "-q", "--scan-interval", "20ms", "--", *traced, *undisturbed("threads"), **stage.options)
    trace = (stage.folder / "trace").read_text()
    assert re.findall(r"^\d+ +(?:(clone)3?|(\w+))\(|(--- .*)", trace, re.M) == [("clone", "", "")] * 2
    snapshot = last_snapshot(stage.folder, f"heap_{trace.split()[0]}")
    assert int(snapshot.records["scan"]["number"]) > 2
    allocator = snapshot.records["allocator"]
    assert 0 < int(snapshot.records["scan"]["bytes"]) == int(allocator["allocated"]) < int(allocator["held"])


def test_scans_from_outside_disturb_no_wait(stage):
    heapsamp("run", "-q", "--scan-interval=1ms", "--no-children", "--", *undisturbed("together"),
             **stage.options)
    scan = last_snapshot(stage.folder).records["scan"]
    assert int(scan["number"]) > 3 and scan["lost_blocks"] == "0"


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_constant_scans_disturb_no_thread_and_find_nothing(tmp_path, allocator):
    profile(
        undisturbed("together"),
        tmp_path,
        behind=ALLOCATORS[allocator],
        children=0,
        time_interval="20ms",
        **CONSTANT,
    )
    scans = [Snapshot(path).records.get("scan") for path in series(tmp_path)]
    assert len({scan["number"] for scan in scans if scan}) > 3
    assert {scan["lost_blocks"] for scan in scans if scan} == {"0"}


# The shim scans in short slices, so one scan of Python's heap outlasts one run of the script.
UNTIL_SCANNED = """import glob, os, pathlib, runpy, sys
for _ in range(40):
    runpy.run_path(sys.argv[1])
    if any(b"\\n# scan " in pathlib.Path(name).read_bytes()
           for name in glob.glob(os.environ["HEAPPROFILE"] + ".*.heap")):
        break
"""


@pytest.mark.parametrize(
    "name, allocator", [("python", "mimalloc"), ("sqlite", "glibc"), ("clang", "tcmalloc")]
)
def test_healthy_programs_lose_nothing(tmp_path, name, allocator):
    command, found = list(WORKLOADS[name]), set()
    if name == "python":
        command[1:1] = "-c", UNTIL_SCANNED
    # A short run may end before its first scan does. Every run's scans count.
    for attempt in range(8):
        folder = tmp_path / str(attempt)
        folder.mkdir()
        profile(command, folder, behind=ALLOCATORS[allocator], reach=1, scan_interval="100ms",
                time_interval="100ms")
        scans = [Snapshot(path).records.get("scan") for path in series(folder)]
        found |= {(scan["cause"], scan["lost_blocks"]) for scan in scans if scan}
        if len(found) > 1:
            break
    assert found == {
        ("periodic", "0"),
        ("exit", "0"),
    }


def test_the_program_sees_no_child(tmp_path):
    profile(undisturbed("childless"), tmp_path, **CONSTANT)
    assert int(last_snapshot(tmp_path).records["scan"]["number"]) > 2


def test_scans_go_on_after_an_exec_fails(tmp_path):
    profile(undisturbed("replaced", "x" * 10), tmp_path, **CONSTANT)
    assert last_snapshot(tmp_path).records["scan"]["cause"] == "exit"


def start_run(stage, *flags):
    process = stage.start(TOOL, "run", "-q", *flags, "--", *losses("on_demand"))
    assert process.stdout.readline() == "ready\n"
    return process


def test_run_scans_before_it_passes_on_a_fatal_signal(stage):
    process = start_run(stage, "--scan-interval", "off")
    wait_for(lambda: series(stage.folder), "run to find the program")
    process.terminate()
    assert process.wait() == -signal.SIGTERM
    snapshot = last_snapshot(stage.folder)
    assert (snapshot.trigger, snapshot.records["scan"]["cause"]) == ("killed", "signal")
    assert snapshot.lost(LOSE_TEN) >= 800 and not stage.leftovers()


def test_a_process_that_is_killed_when_idle_has_a_recent_scan(stage):
    process = start_run(stage)

    def is_scanned():
        with contextlib.suppress(FileNotFoundError):
            return any("\n# scan " in text_of(path) for path in series(stage.folder)[-1:])

    wait_for(is_scanned, "a scan")
    os.kill(int(last_snapshot(stage.folder).records["heapsamp"]["pid"]), signal.SIGKILL)
    process.wait()
    snapshot = last_snapshot(stage.folder)
    assert (snapshot.trigger, snapshot.records["scan"]["cause"]) == ("killed", "periodic")
    assert snapshot.lost(LOSE_TEN) >= 800


def test_without_the_mode(stage):
    process = start_run(stage, "--no-reach")
    assert "without HEAP_PROFILE_REACH=1" in refusal("dump", process.pid, "--reach", **stage.options)
    process.communicate("\n\n\n")
    assert "scan" not in last_snapshot(stage.folder).records


def test_the_program_outlives_the_gatherer(stage):
    process = start_run(stage)

    def gatherers():
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        with contextlib.suppress(FileNotFoundError):
            return {pid for pid in children if Path(f"/proc/{pid}/comm").read_text() == "heapsamp-gather\n"}

    [first] = wait_for(gatherers, "the gatherer")
    os.kill(int(first), signal.SIGKILL)
    wait_for(lambda: (gatherers() or set()) - {first}, "another gatherer")
    assert "the program runs on" in process.communicate("\n\n\n")[1] and process.returncode == 0
    assert last_snapshot(stage.folder).lost(LOSE_TEN) == 3000


@needs_root
@pytest.mark.parametrize("scenario, prefix, before", [
    ("dropping_root", "heap", []),
    ("dropping_root", "heap", ["setpriv", "--bounding-set=-sys_ptrace"]),
    ("undumpable_child", "heap_*", ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]),
], ids=["root", "container", "the child scans itself"])
def test_a_process_that_hides_its_memory_is_scanned(scenario, prefix, before):
    with public_folder() as folder:
        program = shutil.copy(hiding()[0], folder)
        subprocess.run([*before, folder / "heapsamp", "run", "-q", "--", program, scenario], cwd=folder,
                       env={**os.environ, "HEAP_PROFILE_LIVE_DIR": str(folder)}, check=True, timeout=60)
        assert last_snapshot(folder, prefix).lost() == 100 * 1000


@needs_namespaces("-rm")
def test_the_answer_says_when_nobody_may_read_the_process(stage):
    script = 'mount -t tmpfs none /proc && exec "$@"'
    command = ["unshare", "-rm", "sh", "-c", script, "sh", *hiding("joined")]
    with running(command, stage.folder, **EXACT) as process:
        process.finish()
    snapshot = last_snapshot(stage.folder)
    assert "scan" not in snapshot.records and "may not be read" in snapshot.records["scan_skipped"]["reason"]


@needs_namespaces("-rm")
@pytest.mark.parametrize("limit, is_enough", [(130 << 20, False), (400 << 20, True)])
def test_the_cgroups_limit_is_minded(stage, limit, is_enough):
    """The process has two million blocks, under a stand-in for its cgroup."""
    if "0::" not in Path("/proc/self/cgroup").read_text():
        pytest.skip("cgroups of version 2 are not allowed here")
    script = f"""mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && echo {limit} >memory.max &&
        echo {160 << 20} >memory.current && printf 'anon 1\\ninactive_file {50 << 20}\\n' >memory.stat &&
        cd - >/dev/null && exec "$@" """
    command = ["unshare", "-rm", "sh", "-c", script, "sh", *losses("large")]
    with scannable(command, stage, sample_interval="auto") as process:
        process.finish()
    records = last_snapshot(stage.folder).records
    assert "scan" in records if is_enough else "too little free memory" in records["scan_skipped"]["reason"]


@pytest.mark.parametrize("flags", [[], ["--no-reach", "--cpu=cpu.pb.gz"]])
def test_a_thread_without_libcs_tls_is_not_harmed(tmp_path, flags):
    heapsamp("run", *flags, build("foreign_tls.c"), cwd=tmp_path)
