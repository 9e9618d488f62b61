"""heapsamp dump, and through it how a live profile is found, trusted and read."""
import os
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from live import (
    LAST_WORDS,
    NOBODY,
    kill,
    live_bytes,
    needs_namespaces,
    needs_root,
    public_folder,
    puppet,
    record,
    rows,
    state_of,
    tell,
)
from support import BUILD, SOAK, series, wait_for
from tool import go_pprof, heapsamp, refusal


def dump(stage, target, *flags):
    return heapsamp("dump", target, "-o", "-", *flags, **stage.options).stdout


def leftover(stage):
    """The pid and the live profile of a process that has been killed."""
    process = stage.start_puppet("cache")
    kill(process)
    return process.pid, stage.leftovers()[0]


def test_a_dump_matches_the_shims_own_snapshot(stage):
    process = stage.start_puppet("cache", "sites=50", "churn=3")
    tell(process, "leak=4")
    name = heapsamp("dump", process.pid, **stage.options).stdout.strip()
    text = (stage.folder / name).read_text()
    assert record(text, "heapsamp")["trigger"] == "outside" and int(record(text, "memory")["rss"]) > 0
    assert "[stack]" in text and "fill_cache" in go_pprof("-top", puppet(), stage.folder / name)
    process.stdin.close()
    process.wait()
    assert rows(text) == rows(series(stage.folder)[-1].read_text()) and len(rows(text)) > 50
    assert not stage.leftovers()


def test_the_ending_chooses_the_format(stage):
    heapsamp("dump", stage.start_puppet("cache").pid, "-o", "now.pb.gz", **stage.options)
    assert "fill_cache" in go_pprof("-top", "-symbolize=none", stage.folder / "now.pb.gz")


def test_a_dead_process_is_recovered_once_it_is_safe(stage):
    process = stage.start_puppet()
    tell(process, "segv")
    process.wait()
    assert "cannot write" in refusal("dump", process.pid, "-o", "missing/x.heap", **stage.options)
    assert "itself" in refusal("dump", process.pid, "-o", stage.leftovers()[0], **stage.options)
    assert record(dump(stage, process.pid), "heapsamp")["trigger"] == "killed" and stage.leftovers()
    said = heapsamp("dump", process.pid, "--live-dir", stage.live, "-o", stage.folder / "x.heap").stderr
    assert "was killed or crashed" in said and not stage.leftovers()
    assert live_bytes(stage.folder / "x.heap", "last_words") == LAST_WORDS


def check_consistent(text, earlier):
    """Also that no row is torn: every block of the busy threads has 64 bytes."""
    found = rows(text)
    assert text.startswith(
        f"heap profile: {sum(row.live_objects for row in found)}: "
        f"{sum(row.live_bytes for row in found)} ["
    )
    now = {row.site["id"]: row for row in found}
    for row in found:
        assert 0 <= row.live_objects <= row.objects and 0 <= row.live_bytes <= row.bytes
        assert sum(map(int, row.site.get("births", "0").split(","))) == row.live_bytes
    assert all(now[id].objects >= row.objects and now[id].bytes >= row.bytes for id, row in earlier.items())
    return now


@pytest.mark.soak
def test_reads_of_a_busy_process_are_consistent(stage):
    process = stage.start_puppet("busy=3", before=["nice", "-n", "5"])
    sites, totals = {}, set()
    for _ in range(200 * SOAK):
        text = subprocess.run(
            [BUILD / "heapsamp", "dump", str(process.pid), "-o", "-"],
            capture_output=True,
            text=True,
            check=True,
        ).stdout
        sites = check_consistent(text, sites)
        totals.add(text.partition("\n")[0])
        for row in sites.values():
            assert row.objects - row.live_objects == sum(map(int, row.site.get("lifetimes", "0").split(",")))
            assert row.site["sizes"] != "64,64" or (row.live_bytes, row.bytes) == (
                64 * row.live_objects,
                64 * row.objects,
            )
    assert len(totals) > 20 * SOAK and len(sites) > 16


def test_a_stopped_process_can_be_read(stage):
    process = stage.start_puppet("busy=2")
    sites = {}
    for _ in range(10):
        process.send_signal(signal.SIGSTOP)
        wait_for(lambda: state_of(process.pid) == "T", "the stop")
        sites = check_consistent(dump(stage, process.pid), sites)
        process.send_signal(signal.SIGCONT)
    assert sites


def test_the_process_tells_where_its_profile_is(stage):
    process = stage.start_puppet("worker=w")
    thread = max(os.listdir(f"/proc/{process.pid}/task"), key=lambda id: id != str(process.pid))
    for target in process.pid, thread:
        assert record(heapsamp("dump", target, "-o", "-").stdout, "heapsamp")["pid"] == str(process.pid)


def test_the_pid_of_run_stands_for_its_program(stage):
    process = stage.start_run()
    assert record(dump(stage, process.pid), "heapsamp")["pid"] == str(process.inner_pid)


def test_each_reason_for_no_profile_is_named(stage):
    plain, unpublished = stage.start(puppet()), stage.start_puppet(live=0)
    ended, deleted = stage.start_puppet(), stage.start_puppet()
    ended.communicate()
    stage.leftovers()[0].unlink()
    dead, _ = leftover(stage)
    for target, words in [
        (plain.pid, "is not profiled; start it"),
        (unpublished.pid, "HEAP_PROFILE_LIVE=1"),
        (ended.pid, f"is gone, and left no live profile in {stage.live}; these did: {dead}"),
        (deleted.pid, "was deleted"),
        ("server", "is not a pid"),
        (0, "is not a pid"),
    ]:
        assert words in refusal("dump", target, **stage.options)
    for command in "watch", "serve":
        assert f"killed or crashed; for its last state, run: heapsamp dump {dead}" in refusal(
            command, dead, **stage.options
        )


def test_a_reused_pid_is_not_mistaken(stage):
    pid, path = leftover(stage)
    reused = path.rename(path.with_name(path.name.replace(f"-{pid}-", f"-{os.getpid()}-")))
    message = refusal("dump", os.getpid(), **stage.options)
    assert "has been reused" in message and f"heapsamp dump {reused}" in message
    assert record(dump(stage, reused), "heapsamp")["pid"] == str(pid)


def test_only_a_private_regular_file_is_trusted(stage):
    pid, path = leftover(stage)
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o660)
    assert "other users have access" in refusal("dump", pid, **stage.options)
    path.chmod(0o600)
    path.symlink_to(path.rename(stage.folder / "moved"))
    assert "not a regular file" in refusal("dump", pid, **stage.options)
    path.unlink()
    os.mkfifo(path, 0o600)
    assert "not a regular file" in refusal("dump", pid, **stage.options)


@pytest.mark.parametrize("size", [0, 100, 50000])
def test_a_cut_file_is_refused(stage, size):
    pid, path = leftover(stage)
    os.truncate(path, size)
    assert "cut short" in refusal("dump", pid, **stage.options)


@needs_root
def test_users_are_kept_apart(stage):
    with public_folder() as folder:

        def as_nobody(pid):
            return subprocess.run(
                [folder / "heapsamp", "dump", str(pid), "-o", "-", "--live-dir", folder],
                user=NOBODY,
                capture_output=True,
                text=True,
            )

        roots = stage.start_puppet(live_dir=folder)
        theirs = stage.start_puppet(
            "hide",
            program=folder / "puppet",
            live_dir=folder,
            HEAPPROFILE=folder / "h",
            LD_PRELOAD=folder / "libheapsamp.so",
            options={"user": NOBODY},
        )
        assert "belongs to another user (root)" in as_nobody(roots.pid).stderr
        assert rows(as_nobody(theirs.pid).stdout) and rows(dump(stage, theirs.pid))
        kill(roots)
        kill(theirs)
        assert "belongs to another user (root)" in as_nobody(roots.pid).stderr
        # Anyone could have made a file for a pid that is gone.
        assert "another user (nobody); if you trust it" in refusal("dump", theirs.pid, "--live-dir", folder)
        assert rows(dump(stage, next(folder.glob(f"heapsamp-{theirs.pid}-*"))))


@needs_namespaces("-mpf", "--mount-proc")
def test_a_process_in_a_container(stage):
    (stage.folder / "app").mkdir()
    script = (
        'mount -t tmpfs none live && mount -t tmpfs none app && cp "$0" app/inside && '
        'HEAPPROFILE=heap exec app/inside "$@"'
    )
    outer = stage.start_puppet(
        "cache",
        HEAPPROFILE=None,
        before=["unshare", "-mpf", "--mount-proc", "--kill-child", "sh", "-c", script],
    )
    found = subprocess.run(["pgrep", "-P", str(outer.pid)], capture_output=True, text=True, check=True)
    assert outer.inner_pid == 1 and not stage.leftovers()
    heapsamp("dump", int(found.stdout), "-o", "now.folded", **stage.options)
    assert "fill_cache 30000000" in (stage.folder / "now.folded").read_text()


def test_a_program_that_was_replaced_on_disk_keeps_its_names(stage):
    program = Path(shutil.copy(puppet(), stage.folder))
    process = stage.start_puppet("cache", program=program)
    program.unlink()
    shutil.copy("/bin/true", program)
    heapsamp("dump", process.pid, "-o", "now.folded", **stage.options)
    assert "fill_cache 30000000" in (stage.folder / "now.folded").read_text()


def test_a_peak_that_is_newer_than_the_sites_leaves_the_snapshot_readable(stage):
    process = stage.start_puppet("cache")
    peak = int(record(dump(stage, process.pid), "peak")["bytes"])
    (path,) = stage.leftovers()
    with path.open("r+b") as file:
        header = file.read(4096)
        assert peak and struct.pack("Q", peak) in header
        file.seek(0)
        file.write(header.replace(struct.pack("Q", peak), struct.pack("Q", 1000 * peak)))
    (stage.folder / "late.heap").write_text(dump(stage, process.pid))
    assert "damaged" not in heapsamp("top", stage.folder / "late.heap").stderr
