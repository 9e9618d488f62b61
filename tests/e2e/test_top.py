"""The table of largest sites, as text and as JSON."""
import fcntl
import gzip
import os
import pty
import re
import struct
import subprocess
import termios

import pytest
from support import ROOT, build
from tool import heapsamp, heapsamp_json, pprof_rows, row, site_of, snapshot_of, write_snapshot

TYPES = ["inuse_space", "inuse_objects", "alloc_space", "alloc_objects"]
SAMPLE = ROOT / "tests/samples/version-1.heap"


@pytest.mark.parametrize("program, interval, frees", [("leak.c", 256, True), ("names.cc", 1, False)])
def test_other_readers_find_the_same_totals(tmp_path, program, interval, frees):
    binary = build(f"tool/{program}")
    snapshot = snapshot_of([binary], tmp_path, sample_interval=interval)
    totals = {type: heapsamp_json("top", snapshot, "--type", type)["total"]["value"] for type in TYPES}
    assert (totals["alloc_objects"] > totals["inuse_objects"]) == frees
    for type, total in totals.items():
        assert pprof_rows(snapshot, "-symbolize=none", f"-sample_index={type}")["total"] == total
    for type in ("inuse_space", "alloc_objects"):
        text = subprocess.run(["google-pprof", "--text", "--show_bytes", f"--{type}", binary, snapshot],
                              capture_output=True, text=True, check=True).stdout
        assert int(re.search(r"Total: (\d+)", text)[1]) == totals[type]


def test_the_version_1_sample_opens_whole():
    text = SAMPLE.read_text()
    header = [int(number) for number in re.findall(r"\d+", text.splitlines()[0])]
    for type, total in zip(["inuse_objects", "inuse_space", "alloc_objects", "alloc_space"], header):
        assert heapsamp_json("top", SAMPLE, "--type", type)["total"]["value"] == total
    peak = heapsamp_json("top", SAMPLE, "--type", "peak_space")
    assert peak["total"]["value"] == int(re.search(r"# peak bytes=(\d+)", text)[1])
    assert peak["profile"]["command"] == "./server"
    assert heapsamp_json("top", SAMPLE, "--type", "alloc_space")["site_count"] == text.count("# site ")


@pytest.mark.parametrize("change", [
    lambda text: text.replace(b"\n", b"\r\n"),
    lambda text: b"\xef\xbb\xbf\n" + text.replace(b"\n", b"\n\n"),
    lambda text: re.sub(rb"0x[0-9a-f]+", lambda found: found[0].upper(), text),
    lambda text: text.rstrip(),
    lambda text: text.replace(b"# site ", b"# later a=1\n# site later=%zz,: "),
    gzip.compress,
    lambda text: gzip.compress(text[:99]) + gzip.compress(text[99:]),
], ids=["crlf", "mark and blanks", "upper case", "no last newline", "unknown keys", "gzip", "two gzips"])
def test_harmless_changes_give_the_same_table(change):
    def table(text):
        return heapsamp("top", "-", "--type", "alloc_space", input=text, text=False).stdout
    assert table(change(SAMPLE.read_bytes())) == table(SAMPLE.read_bytes())


def test_threads_merge_and_kinds_and_cuts_are_marked(tmp_path):
    snapshot = write_snapshot(tmp_path / "a.heap", [
        row([0x11, 0x21], (1, 1024), thread="a"), row([0x11, 0x21], (2, 4096), thread="b"),
        row([0x11, 0x21], (1, 2048), kind="mmap"), row([0x11], (1, 512), kind="pool", cut="depth"),
        row([0x31], (0, 0), (5, 50))])
    assert heapsamp("top", snapshot).stdout.splitlines()[1:] == [
        "inuse_space: 7.50 KiB (exact) at 3 sites",
        "",
        "    SIZE  SHARE  OBJECTS  ACCURACY  SITE",
        "5.00 KiB  66.7%        3  exact     0x10",
        "            from 0x20",
        "2.00 KiB  26.7%        1  exact     0x10 [mmap]",
        "            from 0x20",
        "   512 B   6.7%        1  exact     0x10 [pool]",
        "            [stack cut: deeper than HEAP_PROFILE_DEPTH]"]
    assert [(site["kind"], site["cut"]) for site in heapsamp_json("top", snapshot)["sites"]] == [
        ("malloc", None), ("mmap", None), ("pool", "depth")]


def test_only_counted_rows_are_called_exact(tmp_path):
    report = heapsamp_json("top", write_snapshot(tmp_path / "a.heap", [
        row([0x11], (1, 100), sizes="100,100"), row([0x21], (1, 4096), kind="mmap"),
        row([0x31], (640, 40960), variance=f"40960,{10 * 4096**2}", sizes="64,64")], interval=4096))
    unsure, mapped, sampled = (site_of(report, value) for value in (100, 4096, 40960))
    assert not unsure["exact"] and unsure["low"] == 100 and unsure["high"] > 3 * 4096
    assert mapped["exact"] and mapped["low"] == mapped["high"] == 4096
    # The score interval of a Poisson count of 10.
    assert [sampled["low"] / 4096, sampled["high"] / 4096] == pytest.approx([5.432, 18.41], rel=0.001)
    assert not report["total"]["exact"]


def test_limits_say_what_they_hide(tmp_path):
    snapshot = write_snapshot(tmp_path / "a.heap", [row(range(n, n + 9), (1, n)) for n in range(2, 14)])
    text = heapsamp("top", snapshot).stdout
    assert "5 B at 2 more sites" in text and text.count("and 3 more callers") == 10
    whole = heapsamp("top", snapshot, "-n0", "--callers=0").stdout
    assert whole.count(" from ") == 12 * 8 and "more" not in whole
    assert len(heapsamp_json("top", snapshot)["sites"]) == 12
    assert len(heapsamp_json("top", snapshot, "-n", 3)["sites"]) == 3


def test_an_empty_table_says_what_to_try(tmp_path):
    freed = write_snapshot(tmp_path / "freed.heap", [row([0x11], (0, 0), (1, 8))])
    assert "try --type alloc_space" in heapsamp("top", freed).stdout
    coarse = write_snapshot(tmp_path / "coarse.heap", [], interval=1 << 20)
    assert "HEAP_PROFILE_SAMPLE_INTERVAL" in heapsamp("top", coarse).stdout
    assert heapsamp_json("top", coarse)["sites"] == []


def test_drops_are_reported(tmp_path):
    snapshot = write_snapshot(tmp_path / "a.heap", [], records=["drops samples=1200 frees=1"])
    samples, frees = heapsamp("top", snapshot).stderr.splitlines()
    assert "1,200 samples could not be recorded" in samples and "1 free could not" in frees
    assert heapsamp_json("top", snapshot)["profile"]["drops"]["samples"] == 1200


def test_names_stay_text(tmp_path):
    snapshot = write_snapshot(tmp_path / "a.heap", [row([0x11], (1, 8))], records=[
        "command line=%1B[2J%0A", "module id=1 start=0x0 end=0x99 bias=0x0 path=/a%1B[31m%FF%C3%A9%22"])
    done = heapsamp("top", snapshot)
    assert "\x1b" not in done.stdout + done.stderr
    assert 'a\\x1b[31m\\xffé"+0x10' in done.stdout
    assert heapsamp_json("top", snapshot)["sites"][0]["blame"] == 'a\x1b[31m\\xffé"+0x10'


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_colour_and_rows_that_fit(tmp_path, no_color):
    snapshot = write_snapshot(tmp_path / "a.heap", [row([0x11], (1, 8))],
                              records=[f"module id=1 start=0x0 end=0x99 bias=0x0 path=/{'long' * 40}"])
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 70, 0, 0))
    heapsamp("top", snapshot, stdout=theirs, env={"NO_COLOR": no_color, "TERM": "xterm"})
    text = ""
    while "+0x10" not in text:
        text += os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)
    assert ("\x1b[" in text) == (not no_color)
    assert 60 < len(re.sub(r"\x1b\[\d+m", "", text).splitlines()[-1]) <= 70
