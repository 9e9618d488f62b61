"""Snapshots as pprof and as folded stacks."""
import re
import stat

import pytest
from support import build
from tool import go_pprof, heapsamp, heapsamp_json, pprof_rows, row, snapshot_of, write_snapshot


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return [snapshot_of([build("tool/leak.c")], tmp_path_factory.mktemp("run")) for _ in range(2)]


def test_pprof_has_four_types_and_names_of_its_own(runs, tmp_path):
    heapsamp("convert", runs[0], "-o", tmp_path / "a.pb.gz")
    raw = go_pprof("-raw", "-symbolize=none", tmp_path / "a.pb.gz")
    assert "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes[dflt]\n" in raw
    assert "PeriodType: space bytes" in raw and "Duration" not in raw
    assert re.search(r"M=1 remember \S+leak.c:\d+.*\n +handle_request \S+leak.c:\d+", raw)
    assert re.search(r"Mappings\n1: \S+ \S+/leak [0-9a-f]+ \[FN\]\[FL\]\[LN\]\[IN\]", raw)
    assert set(re.findall(r"(\w+):\[", raw)) == {"thread"}
    for type in ("alloc_objects", "alloc_space", "inuse_objects", "inuse_space"):
        total = heapsamp_json("top", runs[0], "--type", type)["total"]["value"]
        assert pprof_rows(tmp_path / "a.pb.gz", f"-sample_index={type}")["total"] == total


def test_the_peak_is_written_when_asked_for(runs, tmp_path):
    heapsamp("convert", runs[0], "--type", "peak_space", "-o", tmp_path / "a.pb.gz")
    peak = heapsamp_json("top", runs[0], "--type", "peak_space")["total"]["value"]
    assert pprof_rows(tmp_path / "a.pb.gz")["total"] == peak > heapsamp_json("top", runs[0])["total"]["value"]


def test_inputs_are_summed_across_load_addresses(runs, tmp_path):
    heapsamp("convert", runs[0], "-", "-o", tmp_path / "a.pb.gz", input=runs[1].read_text())
    assert len(re.findall(r" 800 +80000000 +800 +80000000:", go_pprof("-raw", tmp_path / "a.pb.gz"))) == 1
    folded = heapsamp("convert", *runs, "--to", "folded").stdout
    assert re.search(r";main;handle_request;remember 80000000$", folded, re.M)


def test_folded_lines_are_sorted_unique_and_safe(tmp_path):
    snapshot = write_snapshot(tmp_path / "a.heap", [
        row([0x301, 0x201], (1, 5)), row([0x11, 0x201], (2, 7), thread="a"), row([0x401], (0, 0), (1, 9)),
        row([0x11, 0x201], (1, 1), kind="mmap"),
    ], records=["module id=1 start=0x0 end=0x99 bias=0x0 path=/a;b%0A%20c"])
    folded = heapsamp("convert", snapshot, "--to", "folded").stdout
    assert folded == "0x200;0x300 5\n0x200;a:b\\x0a c+0x10 8\n"


def test_labels_are_valid_text(tmp_path):
    snapshot = write_snapshot(tmp_path / "a.heap", [
        row([0x11], (1, 5), thread="%FF", kind="pool", cut="table")])
    (tmp_path / "a.pb.gz").write_bytes(heapsamp("convert", snapshot, "--to", "pprof", text=False).stdout)
    assert "cut:[table] kind:[pool] thread:[\\xff]" in go_pprof("-raw", tmp_path / "a.pb.gz")


def test_many_sites_survive(tmp_path):
    sites = range(1, 5001)
    snapshot = write_snapshot(tmp_path / "a.heap", [row([n * 977, n * 13 + 2, 9], (1, n)) for n in sites])
    heapsamp("convert", snapshot, "-o", tmp_path / "a.pb.gz")
    assert pprof_rows(tmp_path / "a.pb.gz", "-nodecount=1")["total"] == sum(sites)


def test_an_existing_output_keeps_its_mode_and_links(runs, tmp_path):
    target, link = tmp_path / "target", tmp_path / "a.folded"
    target.touch(0o640)
    link.symlink_to(target)
    heapsamp("convert", runs[0], "-o", link)
    assert link.is_symlink() and "remember" in target.read_text()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
