"""HEAP_PROFILE_DISK_LIMIT and HEAP_PROFILE_COMPRESS, and the room that `run`'s own series takes."""
import gzip
import re
import shutil

from shim_support import running, warnings
from snapshot import Snapshot, child_prefixes
from support import build, profile, series
from tool import go_pprof, heapsamp, heapsamp_json

KIB = 1024


def recycler(workers, at_once, dumps):
    return [build("shim/recycler.c"), workers, at_once, dumps]


def used(folder):
    return sum(path.stat().st_size for path in folder.iterdir() if path.is_file())


def numbers(folder):
    return [int(path.name.split(".")[1]) for path in series(folder)]


def test_recycled_workers_go_first_and_the_masters_leak_is_named(tmp_path):
    profile(recycler(300, 4, 20), tmp_path, disk_limit="400K")
    assert used(tmp_path) <= 400 * KIB
    assert numbers(tmp_path) == list(range(1, 22))
    left = len(child_prefixes(tmp_path))
    assert left > 0
    answer = heapsamp_json("leaks", tmp_path / "heap")
    [master] = [run for run in answer["runs"] if run["snapshots"] == 21]
    assert f"thinned by {300 - left} snapshots" in master["coverage"]
    assert f"Nothing is left of {300 - left} ended processes" in master["coverage"]
    assert answer["sites"][0]["blame"] == "remember_worker"

    profile(recycler(1, 1, 0), tmp_path)
    assert [path.parent.name[:8] for path in tmp_path.rglob("*.disk")] == ["heap.old"]


def test_a_series_keeps_its_first_its_last_and_a_spread(tmp_path):
    profile(recycler(200, 1, 200), tmp_path, disk_limit="160K", children=0)
    kept = [Snapshot(path).records["heapsamp"] for path in series(tmp_path)]
    assert used(tmp_path) <= 160 * KIB and len(kept) >= 8
    assert (kept[0]["number"], kept[-1]["number"]) == ("1", "201")
    # A snapshot goes only while the gap that it leaves is the shortest. So a gap is either one that the
    # program left, or a small part of the run.
    for early, late in zip(kept, kept[1:]):
        gap = float(late["elapsed"]) - float(early["elapsed"])
        assert int(late["number"]) == int(early["number"]) + 1 or gap < 0.4 * float(kept[-1]["elapsed"])


def test_only_files_that_the_run_wrote_are_deleted(tmp_path):
    """Beside it are a later run with the same prefix, a copy of one of its files, and a stranger."""
    script = f"read -r line; {' '.join(map(str, recycler(40, 2, 10)))}; true"
    with running(["sh", "-c", f"/bin/true; echo ready; {script}"], tmp_path, disk_limit="64K") as process:
        process.meet()
        [ours] = tmp_path.glob("heap_*.heap")
        shutil.copy(ours, tmp_path / "heap_1.0001.heap")
        (tmp_path / "heap_2.0001.heap").write_text("notes\n" * 20000)
        profile(recycler(10, 1, 5), tmp_path, HEAPPROFILE_USE_PID=1)
        others = set(tmp_path.iterdir()) - {ours}
        process.finish()
    assert len(others) == 18 and all(path.exists() for path in others) and not ours.exists()
    assert used(tmp_path) - sum(path.stat().st_size for path in others) <= 64 * KIB


def test_earlier_runs_count_and_go_only_when_the_limit_is_reached(tmp_path):
    """Spared are a folder that was renamed, a stranger, and a snapshot of a release without the limit."""
    def restart():
        profile(recycler(4, 1, 4), tmp_path, disk_limit="200K", children=0)

    for _ in range(3):
        restart()
    renamed, first = sorted(tmp_path.glob("heap.old-*"))
    assert len(list(tmp_path.rglob("*.heap"))) == 15
    renamed.rename(tmp_path / "heap.old-kept")
    (first / "notes").write_text("mine")
    older = first / "heap.0001.heap"
    older.write_text(re.sub(r" tree=\w+", "", older.read_text()))
    spared = {older, first / "notes", *(tmp_path / "heap.old-kept").iterdir()}
    for _ in range(14):
        restart()
    left = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert spared <= left and numbers(tmp_path) == [1, 2, 3, 4, 5]
    counted = [path for path in left - spared if path.suffix == ".heap"]
    assert 100 * KIB < sum(path.stat().st_blocks * 512 for path in counted) <= 200 * KIB
    assert all(any(folder.iterdir()) for folder in tmp_path.glob("heap.old-*"))
    assert "thinned" not in heapsamp("leaks", tmp_path / "heap").stdout


def test_a_limit_that_is_too_small_keeps_the_last_and_says_so(tmp_path):
    done = profile(recycler(4, 1, 4), tmp_path, disk_limit="1K", children=0)
    [line] = warnings(done.stderr)
    assert "HEAP_PROFILE_DISK_LIMIT" in line and numbers(tmp_path) == [5]


def test_few_files_or_no_limit_leave_no_ledger(tmp_path):
    profile(recycler(4, 1, 4), tmp_path)
    profile(recycler(250, 2, 0), tmp_path, disk_limit=0, cleanup=1)
    assert len(list(tmp_path.iterdir())) == 251


def test_compressed_snapshots_are_gzip_and_everything_reads_them(tmp_path):
    program = ["/usr/bin/python3", "-c", "import json, decimal"]
    profile(program, tmp_path, compress=1, sample_interval="2K")
    [path] = series(tmp_path)
    text = gzip.decompress(path.read_bytes())
    assert len(text) > 200 * KIB and path.stat().st_size < len(text) / 5
    allocated = Snapshot(path).totals[3]
    assert heapsamp_json("top", path, "--type", "alloc_space", "-n", 1)["total"]["value"] == allocated
    assert f"of {allocated}B total" in go_pprof("-top", "-symbolize=none", "-alloc_space", "-unit=B", path)

    profile(recycler(40, 2, 10), tmp_path, compress=1, disk_limit="40K")
    assert used(tmp_path) <= 40 * KIB and numbers(tmp_path)[0] == 1


def test_run_makes_its_folder_and_abridges_what_it_gathers(tmp_path):
    """The program waits for a snapshot that comes after its imports."""
    script = """import decimal, email.parser, json, os, time
for _ in range(2):
    latest = max(os.listdir("a/b") + ["h"])
    while max(os.listdir("a/b") + ["h"]) == latest:
        time.sleep(0.01)
"""
    heapsamp("run", "-q", "-o", "a/b/heap", "--no-reach", "--sample-interval", "4K", "--",
             "/usr/bin/python3", "-c", script, cwd=tmp_path)
    *_, gathered, last = series(tmp_path / "a/b")
    assert gathered.read_text().startswith("heap profile") and " rows=" not in last.read_text()
    # Snapshot checks that the rows add up to the totals.
    [rest] = [site for site in Snapshot(gathered).sites if "rows" in site.keys]
    assert int(rest.keys["rows"]) > 100 and rest.counts[:2] == (0, 0)
    for kind, column in ("inuse_space", 1), ("alloc_space", 3):
        total = heapsamp_json("top", gathered, "--type", kind, "-n", 1)["total"]
        assert total["value"] == Snapshot(gathered).totals[column]
    # The rows that it left out have not allocated their all in between, in either direction.
    assert "is abridged" in heapsamp("top", gathered, "--type", "alloc_space", "-n", 1).stderr
    for pair, sign in ((gathered, last), 1), ((last, gathered), -1):
        sites = heapsamp_json("diff", *pair, "--type", "alloc_space")["sites"]
        named = [sign * site["value"] for site in sites if site["blame"] != "[small call paths, summed]"]
        assert len(named) < int(rest.keys["rows"]) / 2 and all(value > 0 for value in named)
