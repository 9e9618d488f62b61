"""Scans of a running process: when they happen, when they are skipped, and that it sees none."""
import contextlib
import fcntl
import os
import signal
import subprocess
from pathlib import Path

import pytest

from live import needs_namespaces
from shim_support import ALLOCATORS, running
from snapshot import Snapshot, last_snapshot
from support import build, profile, series, shim_env, wait_for
from test_reach import EXACT, losses
from test_shim_real_programs import WORKLOADS
from timing import HIGHEST_RATE
from tool import TOOL, heapsamp, refusal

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
    """Each wakes a thread, and there is one stack for that."""
    with scannable(losses("on_demand_with_a_thread"), stage) as process:
        for _ in range(5):
            words = TOOL, "dump", process.pid, "--reach", "-o", "/dev/null"
            assert [tool.wait() for tool in [stage.start(*words) for _ in range(3)]] == [0, 0, 0]
        process.finish()
    assert last_snapshot(stage.folder).lost(LOSE_TEN) == 3000


def test_a_scan_is_published_under_a_limit_on_address_space(stage):
    with scannable(["prlimit", f"--as={100 << 20}", *losses("on_demand")], stage) as process:
        for _ in range(2):  # Results take turns between two places.
            assert scan(stage, process.pid).lost(LOSE_TEN) >= 800


def test_a_process_that_only_computes_keeps_its_registers(stage):
    with scannable(losses("never_allocating"), stage) as process:
        for _ in range(5):
            assert scan(stage, process.pid).lost() >= 800
        assert process.poll() is None


@pytest.mark.parametrize(
    "wait",
    ["epoll", "sigtimedwait", "sleep", "poll", "write", "sendmsg", "recv", "long_reads", "long_copies"],
)
@pytest.mark.parametrize("timers", [{}, HIGHEST_RATE], ids=["heap", "cpu"])
def test_a_request_disturbs_no_wait(stage, wait, timers):
    """A timeout that each scan began anew would never end."""
    with scannable(undisturbed("alone", f"in_{wait}"), stage, children=0, **timers) as process:

        def request():
            stage.start(TOOL, "dump", process.pid, "--reach", "-o", "/dev/null").wait()
            return process.poll() is not None

        wait_for(request, "the wait to end")
        process.finish()
    assert int(last_snapshot(stage.folder).records["scan"]["number"]) > 1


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


@pytest.mark.parametrize(
    "name, allocator", [("python", "mimalloc"), ("sqlite", "glibc"), ("clang", "tcmalloc")]
)
def test_healthy_programs_lose_nothing(tmp_path, name, allocator):
    profile(
        WORKLOADS[name],
        tmp_path,
        behind=ALLOCATORS[allocator],
        reach=1,
        scan_interval="100ms",
        time_interval="100ms",
    )
    scans = [Snapshot(path).records.get("scan") for path in series(tmp_path)]
    assert {(scan["cause"], scan["lost_blocks"]) for scan in scans if scan} == {
        ("periodic", "0"),
        ("exit", "0"),
    }


def test_the_program_sees_no_child(tmp_path):
    profile(undisturbed("childless"), tmp_path, **CONSTANT)
    assert int(last_snapshot(tmp_path).records["scan"]["number"]) > 2


def test_no_copy_outlives_an_exec(tmp_path):
    profile(undisturbed("replaced", "x" * 40), tmp_path, **CONSTANT)
    assert last_snapshot(tmp_path).records["scan"]["cause"] == "exit", "scans resume if an exec fails"


def test_a_kill_during_the_pause_makes_no_false_alarm(stage):
    variables = {**EXACT, **CONSTANT, "children": 0, "live": 1, "live_dir": stage.live}
    with running(undisturbed("killed"), stage.folder, **variables) as process:
        assert process.wait() == -signal.SIGKILL
    with open(next(stage.live.rglob("*.live"))) as live:
        fcntl.flock(live, fcntl.LOCK_SH)  # A copy holds the lock until it has published its result.
    heapsamp("dump", process.pid, "-o", "killed.heap", **stage.options)
    snapshot = Snapshot(stage.folder / "killed.heap")
    assert snapshot.under("hold_and_be_killed") and snapshot.lost() == 0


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
            return any("\n# scan " in path.read_text() for path in series(stage.folder)[-1:])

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


@pytest.mark.parametrize(
    "option, reason",
    [
        ("-einject=getpid:when=60000:delay_exit=1", "ptrace, which stops the other threads, is refused"),
        ("-einject=clone:error=EAGAIN", "the kernel refuses to copy"),
    ],
)
def test_a_refusal_is_recorded_and_does_no_harm(tmp_path, option, reason):
    variables = [f"-E{name}={value}" for name, value in shim_env(**EXACT).items() if name not in os.environ]
    subprocess.run(
        ["strace", "-fo", "/dev/null", option, *variables, *losses("on_demand_with_a_thread")],
        cwd=tmp_path,
        input=b"\n\n\n",
        stdout=subprocess.DEVNULL,
        check=True,
        timeout=60,
    )
    snapshot = last_snapshot(tmp_path)
    assert "scan" not in snapshot.records and reason in snapshot.records["scan_skipped"]["reason"]


@needs_namespaces("-rm")
@pytest.mark.parametrize("limit, is_enough", [(150 << 20, False), (400 << 20, True)])
def test_the_cgroups_limit_is_minded(stage, limit, is_enough):
    """The process has 100 MiB, under a stand-in for its cgroup."""
    if "0::" not in Path("/proc/self/cgroup").read_text():
        pytest.skip("cgroups of version 2 are not allowed here")
    script = f"""mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && echo {limit} >memory.max &&
        echo {160 << 20} >memory.current && printf 'anon 1\\ninactive_file {50 << 20}\\n' >memory.stat &&
        cd - >/dev/null && exec "$@" """
    with scannable(["unshare", "-rm", "sh", "-c", script, "sh", *losses("large")], stage) as process:
        if is_enough:
            assert scan(stage, process.pid).lost() >= 800
        else:
            assert "too little free memory" in refusal("dump", process.pid, "--reach", **stage.options)
        process.finish()
    assert last_snapshot(stage.folder).lost(LOSE_TEN) == 1000, "at exit no page has to be copied"


@needs_namespaces("-rp")
def test_no_copy_takes_a_new_pid_namespace(tmp_path):
    """As its first process, the copy would close the namespace by ending."""
    script = (
        "import ctypes, os, time; assert ctypes.CDLL(None).unshare(0x20000000) == 0\n"
        "end = time.time() + 0.2\nwhile time.time() < end: bytes(100000)\n"
        "if not os.fork(): print(os.getpid(), flush=True); os._exit(0)\nos.wait()"
    )
    done = profile(["unshare", "-r", "/usr/bin/python3", "-c", script], tmp_path, **CONSTANT)
    assert done.stdout == "1\n"


@pytest.mark.parametrize("flags", [[], ["--no-reach", "--cpu=cpu.pb.gz"]])
def test_a_thread_without_libcs_tls_is_neither_made_to_scan_nor_sampled(tmp_path, flags):
    heapsamp("run", *flags, build("foreign_tls.c"), cwd=tmp_path)
