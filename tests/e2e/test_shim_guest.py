"""The shim's locks, thread, live profile and files do the program no harm."""
import contextlib
import fcntl
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from live import needs_namespaces, needs_root
from shim_support import ALLOCATORS, lives, running, warnings
from snapshot import Snapshot, last_snapshot, triggers
from support import SHIM, build, profile, series, shim_env, wait_for
from test_shim_faults import calls_of_the_shim, traced
from tool import heapsamp


def guest(*arguments):
    return [build("shim/guest.c"), *arguments]


@pytest.mark.parametrize("interval", ["auto", "1M"])
def test_a_thread_that_is_paused_inside_malloc_stops_nobody(tmp_path, interval):
    profile(guest("pauses_thread"), tmp_path, sample_interval=interval, keep=2)
    assert triggers(tmp_path)[-1] == "exit"


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc"])
def test_a_program_with_threads_still_gets_the_allocators_figures(tmp_path, allocator):
    def figures():
        profile(guest("has_threads"), tmp_path, behind=ALLOCATORS[allocator])
        return last_snapshot(tmp_path).records["allocator"].get("allocated")

    # On a loaded machine an answer may come too late.
    assert 10e6 <= int(wait_for(figures, "the allocator's figures")) < 13e6


@pytest.mark.parametrize("variables", [{"time_interval": "1h"}, {"HEAPPROFILESIGNAL": "USR2"}])
def test_libc_does_not_count_the_dump_thread(tmp_path, variables):
    profile(guest("forks_in_handler"), tmp_path, **variables)
    assert len(list(tmp_path.glob("heap_*.heap"))) == 30


@needs_root
def test_the_dump_thread_changes_user_with_the_program(tmp_path):
    with running(guest("changes_user"), tmp_path, time_interval="1h") as process:
        process.meet()
        tasks = Path(f"/proc/{process.pid}/task").glob("*/status")
        assert [re.search(r"Uid:\s+(\d+)", path.read_text())[1] for path in tasks] == ["65534"] * 2


def test_the_signal_is_handled_before_recording_is_announced(tmp_path):
    done, trace = traced(tmp_path, "-EHEAPPROFILESIGNAL=USR2", command=lives("child"))
    assert done.returncode == 0
    assert re.search(r"rt_sigaction\(SIGUSR2, \{", trace).start() < trace.index("Starting tracking")


@pytest.mark.parametrize("size", [0, 8192])
@pytest.mark.parametrize("state", [[], ["idle"]], ids=["busy", "idle"])
def test_emptying_the_live_profile(tmp_path, state, size):
    rounds = 1 if state else 10
    with running(guest("allocates", *state), tmp_path, live=1, live_dir=tmp_path, sample_interval=1,
                 allocation_interval=0) as process:
        process.meet()
        [path] = tmp_path.glob("*.live")
        for _ in range(rounds):
            os.truncate(path, size)
            if not state:
                [line] = wait_for(lambda: warnings(process.stderr.readline()), "a line")
                assert "has been emptied" in line
                wait_for(lambda: is_whole(path), "a new file")
        assert len(warnings(process.finish())) == len(state)
    assert last_snapshot(tmp_path).counts("kept")[1] == 1111 and not path.exists()


def is_whole(path):
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read(8) == b"samplive" and file.seek(0, os.SEEK_END) > 1 << 20


def test_the_programs_own_bus_error_still_ends_it(tmp_path):
    variables = {"live": 1, "live_dir": tmp_path, "sample_interval": 1}
    profile(guest("own_bus_error"), tmp_path, status=-signal.SIGBUS, **variables)


def test_exec_writes_one_snapshot(tmp_path):
    profile(guest("execs"), tmp_path)
    assert triggers(tmp_path) == ["exec"] and last_snapshot(tmp_path).counts("execs")[1] == 1000000


@needs_namespaces("-rpf", "--mount-proc")
def test_a_child_with_a_reused_pid_leaves_its_siblings_files(tmp_path):
    command = ["unshare", "-rpf", "--mount-proc", "env", f"LD_PRELOAD={SHIM}", *guest("reuses_pid")]
    profile(command, tmp_path, LD_PRELOAD=None)
    assert len({Snapshot(path).records["heapsamp"]["run"] for path in series(tmp_path, "heap_100")}) == 3
    assert not list(tmp_path.glob("*.old-*"))


def test_a_fork_does_not_open_every_live_profile(tmp_path):
    files = [open(tmp_path / f"heapsamp-1-{number:016x}.live", "w") for number in range(500)]
    for file in files:
        fcntl.flock(file, fcntl.LOCK_EX)
    words = [f"-E{name}={value}" for name, value in shim_env(live=1, live_dir=tmp_path).items()]
    subprocess.run(["strace", "-fo", "trace", "-etrace=openat", *words, *guest("forks_often", "0", "40")],
                   cwd=tmp_path, input=b"", capture_output=True, check=True, timeout=60)
    # The first process sweeps, and each of the 41 children with a chance of 1 in 100 or so.
    assert 1 <= (tmp_path / "trace").read_text().count("heapsamp-1-0000000000000007") <= 7
    for file in files:
        file.close()


@pytest.mark.parametrize("earlier_execs", [0, 1])
def test_a_child_that_may_exec_publishes_its_inherited_sites_later(stage, earlier_execs):
    def inherited():
        heapsamp("dump", pid, "-o", "now.heap", **stage.options)
        snapshot = Snapshot(stage.folder / "now.heap")
        (stage.folder / "now.heap").unlink()
        return snapshot.counts("branch")[0], snapshot.records["sampling"]["exact"]

    with running(guest("forks_often", 11, earlier_execs), stage.folder, live=1, live_dir=stage.live,
                 sample_interval=1) as process:
        [pid] = process.meet()
        assert inherited() == ((0, "0") if earlier_execs else (2048, "1"))
        process.release()
        process.meet()
        assert inherited() == (2048, "1")
        process.finish()


def test_ten_times_the_mappings_take_about_ten_times_the_instructions(tmp_path):
    def instructions(count):
        command = ["valgrind", "--tool=cachegrind", "--cache-sim=no", *guest("maps", count)]
        errors = profile(command, tmp_path, mmap=1).stderr
        assert last_snapshot(tmp_path).counts("maps")[2] > count
        return int(re.search(r"I\s+refs:\s+([\d,]+)", errors)[1].replace(",", ""))

    assert instructions(10000) < 13 * instructions(1000)


def test_a_symbol_table_that_cannot_be_changed_is_counted(tmp_path):
    first = calls_of_the_shim(tmp_path, lives("child"), "mprotect")[0][1]
    done, _ = traced(tmp_path, f"-einject=mprotect:error=EACCES:when={first}+", command=lives("child"))
    snapshot = last_snapshot(tmp_path)
    assert int(snapshot.records["drops"]["hooks"]) > 0 and snapshot.records["sampling"]["exact"] == "0"
    assert "cannot change the program's symbol tables" in done.stderr


def test_modules_past_the_limit_are_counted(tmp_path):
    library = build("hazards/deepbind.lib.c", "-shared", "-fPIC", "-fno-optimize-sibling-calls")
    profile(guest("loads_many", library, 16400, tmp_path), tmp_path, sample_interval=1)
    snapshot = last_snapshot(tmp_path)
    assert len(snapshot.modules) == 16383 and int(snapshot.records["drops"]["modules"]) >= 17
    assert any(site.keys.get("cut") == "unwind" for site in snapshot.sites)
