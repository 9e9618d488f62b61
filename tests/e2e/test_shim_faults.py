"""Whatever fails, the program runs on and earlier snapshots stay whole."""
import fcntl
import functools
import itertools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from shim_support import lives, running, warnings
from snapshot import Snapshot, last_snapshot, triggers
from support import DEBUG_SHIM, SHIM, build, profile, series, shim_env


def test_a_missing_folder_is_reported_once_and_used_when_it_appears(tmp_path):
    folder = tmp_path / "later"
    with running(lives("surges", 4), tmp_path, HEAPPROFILE="later/heap", inuse_interval=0) as process:
        for step in (None, folder.mkdir, lambda: shutil.rmtree(folder), folder.mkdir):
            process.meet()
            if step:
                step()
            process.release()
        errors = process.finish()
    assert [path.name for path in series(folder)] == ["heap.0003.heap", "heap.0004.heap", "heap.0005.heap"]
    assert last_snapshot(folder).records["drops"]["snapshots"] == "4"
    assert warnings(errors) == [
        f"heapsamp: cannot write snapshots to {folder}/: No such file or directory; will keep trying",
        f"heapsamp: cannot write {folder}/heap.0003.heap: No such file or directory; will keep trying",
    ]


def test_a_full_and_a_read_only_disk(tmp_path):
    """The live profile's tmpfs is full from the start, and then the snapshots' too for a while."""
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("mount namespaces are not allowed here")
    script = """mkdir disk shm &&
        mount -t tmpfs -o size=256k none disk && mount -t tmpfs -o size=8k none shm &&
        env HEAPPROFILE=disk/heap LD_PRELOAD="$0" HEAP_PROFILE_LIVE=1 HEAP_PROFILE_LIVE_DIR=shm "$@" &&
        cp -a disk/. ."""
    with running(
        ["unshare", "-rm", "sh", "-c", script, SHIM, *lives("surges", 4)],
        tmp_path,
        LD_PRELOAD=None,
        inuse_interval=0,
    ) as process:
        for step in (
            "true",
            "head -c 1M /dev/zero >disk/filler; true",
            "rm disk/filler; mount -o remount,ro disk",
            "mount -o remount,rw disk",
        ):
            process.meet()
            subprocess.run(
                ["nsenter", f"-t{process.pid}", "-U", "-m", "-w", "--preserve-credentials", "sh", "-c", step],
                check=True,
                capture_output=True,
            )
            process.release()
        errors = process.finish()
    assert triggers(tmp_path) == ["allocation"] * 4 + ["exit"]
    assert len(list(tmp_path.iterdir())) == 5 + 2, "no temporary file is left"
    assert [line.count("No space left on device") for line in warnings(errors)] == [1, 1]


def test_no_memory_for_the_tables(tmp_path):
    profile(lives("no_memory"), tmp_path, sample_interval=1)
    snapshot = last_snapshot(tmp_path)
    assert int(snapshot.records["drops"]["samples"]) > 0 and snapshot.records["sampling"]["exact"] == "0"
    assert snapshot.counts("in_parent")[1] == 1111


@pytest.mark.parametrize("limit, variables", [
    ("v", {"sample_interval": 1, "live": 1}), ("d", {"sample_interval": 200}),
    ("v", {"sample_interval": 1, "reach": 1, "LD_PRELOAD": DEBUG_SHIM})])
def test_the_tables_go_before_an_allocation_fails(tmp_path, limit, variables):
    done = profile([build("shim/near_limit.c"), limit], tmp_path, live_dir=tmp_path, **variables)
    assert "limit on memory" in warnings(done.stderr)[-1]
    assert 20 << 20 < last_snapshot(tmp_path).totals[1] < 42 << 20


def test_a_request_that_could_never_fit_does_not_end_the_recording(tmp_path):
    done = profile([build("shim/near_limit.c"), "v", "too much"], tmp_path, sample_interval=1)
    assert not warnings(done.stderr) and triggers(tmp_path) == ["exit"]


@pytest.mark.parametrize("state", ["closed", "full"])
def test_stderr_is_a_pipe_that_nobody_reads(tmp_path, state):
    reader, writer = os.pipe()
    if state == "closed":
        os.close(reader)
    else:
        os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    subprocess.run(lives("tour"), cwd=tmp_path, env=shim_env(), stderr=writer, check=True, timeout=60)
    os.close(writer)
    assert triggers(tmp_path)[-1] == "exit"


@functools.cache
def earlier_run():
    with tempfile.TemporaryDirectory() as folder:
        profile(lives("child"), folder)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def traced(folder, *options, command=None):
    """Runs the tour or `command` under strace, with every feature on that needs no thread."""
    for name, text in earlier_run().items():
        (folder / name).write_bytes(text)
    variables = shim_env(live=1, live_dir=folder, mmap=1, keep=2, inuse_interval=0, sample_interval=1)
    words = [f"{name}={value}" for name, value in variables.items() if name not in os.environ]
    command = command or lives("tour")
    done = subprocess.run(
        ["strace", "-o", folder / "trace", *(f"-E{word}" for word in words), *options, *command],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=60,
    )
    return done, (folder / "trace").read_text()


def calls_of_the_shim(folder, command=None, only="all"):
    """(name, its number among the calls of that name) for each system call that the shim makes."""
    done, trace = traced(folder, "-k", f"-etrace={only}", command=command)
    if "ptrace" in done.stderr.lower():
        pytest.skip("ptrace is not allowed here")
    seen, ours = {}, []
    for name, stack in re.findall(r"^(\w+)\(.*\n((?: > .*\n)*)", trace, re.M):
        seen[name] = seen.get(name, 0) + 1
        if re.match(r".*libheapsamp", stack):
            ours.append((name, seen[name]))
    return ours


def test_each_of_the_shims_allocations_fails_in_turn(tmp_path):
    """Each block is then in the snapshot, on its own stack or on one marked as cut, or counted as dropped."""
    command = [build("shim/many_blocks.c")]
    numbers = [number for _, number in calls_of_the_shim(tmp_path, command, "mmap")]
    blocks = last_snapshot(tmp_path).totals[2]
    assert len(numbers) > 10 and last_snapshot(tmp_path).counts("descend")[2] == 20000
    drops = 0
    # With "+" all later calls fail too. Each block then tries again, which is slow under strace.
    for number, span in [*itertools.product(numbers, [""]), *itertools.product(numbers[::8], "+")]:
        folder = tmp_path / f"{number}{span}"
        folder.mkdir()
        inject = f"-einject=mmap:error=ENOMEM:when={number}{span}"
        done, _ = traced(folder, "-etrace=mmap", inject, command=command)
        assert (done.returncode, done.stdout) == (0, "done\n"), (inject, done.stderr)
        snapshot = last_snapshot(folder)
        dropped = int(snapshot.records["drops"]["samples"])
        assert snapshot.totals[2] + dropped == blocks, inject
        assert snapshot.records["sampling"]["exact"] == str(int(not dropped)), inject
        # The stacks differ only in their turns, so those of one depth and root are named alike.
        whole = {(len(site.addresses), *site.addresses[-4:]): site
                 for site in snapshot.sites if "cut" not in site.keys}.values()
        assert all("main" in snapshot.functions(site) for site in whole), inject
        drops += dropped
    assert drops > 0


def test_each_system_call_fails_in_turn(tmp_path):
    ours = calls_of_the_shim(tmp_path)
    assert {"openat", "write", "mmap", "renameat2", "ftruncate", "futex", "mkdirat"} <= {
        name for name, _ in ours
    }

    for name, number in ours:
        folder = tmp_path / f"{name}-{number}"
        folder.mkdir()
        error = "ENOMEM" if name in ("mmap", "mremap") else "EIO"
        done, trace = traced(folder, f"-etrace={name}", f"-einject={name}:error={error}:when={number}")
        assert (done.returncode, done.stdout) == (0, "done\n"), (name, number, done.stderr)
        written = [Snapshot(path) for path in folder.glob("heap*.heap")]
        # Without /proc's command line, there is only the program's path.
        lines = [snapshot.records["command"]["line"] for snapshot in written]
        assert any(line.endswith(("tour", "/lives")) for line in lines), (name, number)
