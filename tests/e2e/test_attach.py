"""What `heapsamp attach` records, and how it begins and ends."""
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from attaching import (UNWINDER_HOOKS, assert_ends_well, attached, hooks_in_use, outward_state, service,
                       target, tell)
from live import needs_namespaces
from shim_support import ALLOCATORS
from snapshot import Snapshot, triggers
from support import BUILD, series, wait_for
from tool import heapsamp, heapsamp_json, marked_line, refusal

SOURCE = "attach/service.cc"
EXACT = ["--sample-interval", "1"]
ROUTES = ["malloc", "calloc", "realloc", "reallocarray", "new", "strdup", "saved"]


def live_by_line(snapshot, *flags):
    """Live bytes by the first line of a test program in each stack."""
    lines = {}
    for site in heapsamp_json("top", snapshot, *flags)["sites"]:
        place = next((Path(frame["file"]).name, frame["line"]) for frame in site["stack"]
                     if "programs/attach" in (frame["file"] or ""))
        lines[place] = lines.get(place, 0) + site["value"]
    return lines


def assert_every_route_is_counted(folder, *flags):
    lines = live_by_line(series(folder)[-1], *flags)
    for route in ROUTES:
        assert lines.pop(("service.cc", marked_line(SOURCE, route))) == 100_000, route
    assert lines.pop(("plugin.c", marked_line("attach/plugin.c", "plugin"))) == 100_000
    assert lines.pop(("service.cc", marked_line(SOURCE, "hook"))) == 100_000
    assert sum(lines.values()) < 20_000, "only what dlopen and stdio keep"


@pytest.mark.parametrize("allocator, flags", [
    *((name, []) for name in ALLOCATORS),
    ("glibc", ["-fno-plt", "-Wl,-z,now"]),
    ("glibc", ["-fno-pie", "-no-pie"])])
def test_every_route_is_counted_and_every_binding_restored(tmp_path, allocator, flags):
    with target(service(*flags), env={**os.environ, "LD_PRELOAD": ALLOCATORS[allocator]}) as process:
        before = outward_state(process.pid)
        for _ in range(2):
            with attached(process.pid, tmp_path, *EXACT):
                tell(process, "routes")
                assert outward_state(process.pid) == before
                assert len(hooks_in_use(process.pid)) > UNWINDER_HOOKS
            assert len(hooks_in_use(process.pid)) == UNWINDER_HOOKS
            assert_every_route_is_counted(tmp_path)
        tell(process, "routes")
        assert_ends_well(process)
    assert len(list(tmp_path.glob("heap.old-*"))) == 1


def first_verdict(report):
    site = report["sites"][0]
    return site["verdict"], site["stack"][site["blame_frame"]]["line"]


def test_a_leak_is_named_and_a_cache_that_turns_over_is_not(tmp_path):
    with target(service()) as process:
        tell(process, "fill")
        for command in ("turn", "leak"):
            with attached(process.pid, tmp_path, "-o", command, "--sample-interval", "8K") as tool:
                tell(process, command)
            assert "older blocks are unknown" in tool.summary and "runs on" in tool.summary
    cache, leak = (heapsamp_json("leaks", tmp_path / name) for name in ("turn", "leak"))
    assert cache["runs"][0]["attached"] and cache["runs"][0]["leaked_bytes"] == 0
    assert first_verdict(cache) == ("unsure", marked_line(SOURCE, "cache"))
    assert "replacing blocks from before the attach" in heapsamp("leaks", tmp_path / "turn").stdout
    assert first_verdict(leak) == ("leak", marked_line(SOURCE, "leak"))
    assert leak["sites"][0]["live_bytes"] == pytest.approx(10_000_000, rel=0.15)


def test_dump_works_meanwhile_and_the_process_never_scans_itself(tmp_path):
    asking = {"HEAP_PROFILE_REACH": "1", "HEAPPROFILE": "theirs", "HEAP_PROFILE_TIME_INTERVAL": "10ms"}
    with target(service(), env={**os.environ, **asking}, cwd=tmp_path) as process:
        with attached(process.pid, tmp_path, "--mmap", *EXACT, env={"HEAP_PROFILE_REACH": "1"}):
            tell(process, "map")
            tell(process, "fork")
            heapsamp("dump", process.pid, "-o", "now", cwd=tmp_path)
            heapsamp("dump", process.pid, "--reach", "-o", "scan", cwd=tmp_path)
            assert "profiled by another" in refusal("attach", process.pid, "-o", "second", cwd=tmp_path)
        assert_ends_well(process)
    assert live_by_line(tmp_path / "now")["service.cc", marked_line(SOURCE, "mmap")] == 1 << 20
    assert Snapshot(tmp_path / "now").records["sampling"]["attached"] == "1"
    assert {path.name.split(".")[0] for path in tmp_path.iterdir()} == {"heap", "now", "scan"}
    assert "scan" in Snapshot(tmp_path / "scan").records and "scan" not in Snapshot(tmp_path / "now").records


def test_the_tool_fires_the_triggers(tmp_path):
    with target(service()) as process:
        with attached(process.pid, tmp_path, "--time-interval", "100ms", "--inuse-interval", "10M"):
            tell(process, "fill")
            wait_for(lambda: len(series(tmp_path)) > 3, "the timer")
    assert set(triggers(tmp_path)[:-1]) == {"timer", "inuse"}


@pytest.mark.parametrize("command, ending, trigger", [
    (None, "has exited", "exit"), ("kill", "was killed or crashed", "killed"),
    ("exec", "has run another program", "exec")])
def test_the_end_of_the_program_ends_the_recording(tmp_path, command, ending, trigger):
    live = tmp_path / "live"
    live.mkdir()
    with target(service()) as process, attached(process.pid, tmp_path, *EXACT, "--live-dir", live) as tool:
        tell(process, "routes")
        print(command, file=process.stdin, flush=True) if command else process.stdin.close()
        tool.wait(60)
    assert ending in tool.summary and triggers(tmp_path)[-1] == trigger and not os.listdir(live)
    assert_every_route_is_counted(tmp_path)


def test_a_program_that_keeps_calling_exec_is_said_to(tmp_path):
    with target(["bash", "-c", "echo ready; exec bash -c \"$0\" \"$0\"",
                 'read -t 0.01; exec bash -c "$0" "$0"']) as process:
        for _ in range(3):
            done = subprocess.run([BUILD / "heapsamp", "attach", str(process.pid), "--cleanup"], cwd=tmp_path,
                                  capture_output=True, text=True, timeout=60)
            assert re.search("run another program|keeps running other programs", done.stderr), done.stderr
        assert process.poll() is None


def test_the_next_attach_ends_what_a_killed_tool_has_left(tmp_path):
    with target(service()) as process:
        with pytest.raises(AssertionError), attached(process.pid, tmp_path, *EXACT) as tool:
            tool.send_signal(signal.SIGKILL)
        tell(process, "routes")
        heapsamp("dump", process.pid, "-o", "now", cwd=tmp_path)
        assert live_by_line(tmp_path / "now")["service.cc", marked_line(SOURCE, "new")] == 100_000
        heapsamp("attach", process.pid, "--duration", "0", cwd=tmp_path)
        assert len(hooks_in_use(process.pid)) == UNWINDER_HOOKS
        assert not list(Path("/dev/shm").glob(f"heapsamp-{process.pid}-*"))
        assert_ends_well(process)


@needs_namespaces("-mpf", "--mount-proc")
@pytest.mark.parametrize("more", ["true", "mount -o remount,ro /dev/shm && mount -t tmpfs none /proc"])
def test_a_container_that_lacks_the_shim(tmp_path, more):
    (tmp_path / "app").mkdir()
    script = (f'mount -t tmpfs none /dev/shm && mount -t tmpfs none app && cp "$0" "$1" app && '
              f'mount -t tmpfs none {BUILD} && {more} && exec "$PWD/app/service" "$PWD/app/plugin.so"')
    unshare = ["unshare", "-mpf", "--mount-proc", "--kill-child"]
    with target([*unshare, "sh", "-c", script, *service()], cwd=tmp_path) as outer:
        pid = int(subprocess.check_output(["pgrep", "-P", str(outer.pid)]))
        before = outward_state(pid)
        with attached(pid, tmp_path, "--sample-interval", "1") as tool:
            tell(outer, "routes")
            heapsamp("dump", pid, "-o", "now.folded", cwd=tmp_path)
        assert outward_state(pid) == before and "warning" not in tool.summary
        assert "leak_by_every_route" in (tmp_path / "now.folded").read_text()
        assert f"--binary-dir /proc/{pid}/root" in tool.summary
        assert_every_route_is_counted(tmp_path, "--binary-dir", f"/proc/{pid}/root")
        assert_ends_well(outer)


@needs_namespaces("-m")
def test_a_chroot_in_a_mount_namespace(tmp_path):
    (tmp_path / "jail").mkdir()
    # The namespace's own path to the files is of no use inside the jail.
    script = 'mount --rbind / jail && exec chroot jail "$0" "$1"'
    with target(["unshare", "-m", "sh", "-c", script, *service()], cwd=tmp_path) as process:
        with attached(process.pid, tmp_path, *EXACT):
            tell(process, "routes")
        assert_every_route_is_counted(tmp_path)
        assert_ends_well(process)


def test_a_program_whose_files_have_been_upgraded_since(tmp_path):
    program, plugin = service()
    files = [shutil.copy(path, tmp_path) for path in (program, "/lib/x86_64-linux-gnu/libc.so.6")]
    with target([files[0], plugin], env={**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}) as process:
        for path in files:
            os.unlink(path)
            shutil.copy("/bin/true", path)
        with attached(process.pid, tmp_path, *EXACT) as tool:
            tell(process, "leak")
        assert_ends_well(process)
    assert f"service.cc:{marked_line(SOURCE, 'leak')}" in tool.summary
