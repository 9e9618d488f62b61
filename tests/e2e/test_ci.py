"""Gates for CI: prefixes, percentages, saved baselines, noise, and Markdown and JUnit."""
import html
import re
import shutil
from xml.etree import ElementTree

import pytest

from support import build, profile
from test_gates import MB, failure, write_run
from tool import heapsamp, heapsamp_json, pprof_rows, refusal, row, snapshot_of, write_snapshot

LEAK = "tool/leak.c"
HOSTILE = 'a|b `c` <img src=x> &amp; *d* [e](f) ]]> "g" @h \\\x01\uffff'


def sampled(path, size, interval, run):
    rows = [row([0x11], (size // 64, size), sizes="64,64", variance=f"0,{size * (interval - 1)}")]
    return write_snapshot(path, rows, interval=interval, run=run)


def test_a_prefix_is_its_last_snapshot_even_behind_a_shell(tmp_path):
    last = write_run(tmp_path, lambda second: second * MB)
    assert heapsamp_json("top", tmp_path / "heap")["profile"]["file"] == str(last)
    assert heapsamp_json("diff", tmp_path / "heap.0005.heap", tmp_path / "heap")["total"]["value"] == 15 * MB
    (tmp_path / "sh").mkdir()
    profile(["sh", "-c", f"{build(LEAK)}; true"], tmp_path / "sh", input="")
    done = heapsamp("top", tmp_path / "sh/heap", "--fail-above", "30M", status=1)
    assert "remember" in done.stdout and "the first process held little" in done.stderr
    assert "No such file" in refusal("top", tmp_path / "nothing")


def test_a_share_of_the_old_total(tmp_path):
    old, new = sampled(tmp_path / "a.heap", 20 * MB, 1, 1), sampled(tmp_path / "b.heap", 21 * MB, 1, 2)
    heapsamp("diff", old, new, "--fail-above", "5%")
    assert "above the limit of 4.9% (957 KiB)" in failure("diff", old, new, "--fail-above", "4.9 %")
    for words in ["top", new], ["leaks", new]:
        assert "only in a diff" in refusal(*words, "--fail-above", "5%")
    for limit in "-1%", "%", "nan%", "5%%":
        assert "not a size" in refusal("diff", old, new, "--fail-above", limit)


@pytest.mark.parametrize("size", [21_500_000, 22_500_000])
def test_a_limit_within_the_noise_is_no_pass_and_the_advice_settles_it(tmp_path, size):
    def diff(interval):
        return ["diff", sampled(tmp_path / "a.heap", 20 * MB, interval, 1),
                sampled(tmp_path / "b.heap", size, interval, 2), "--fail-above", "10%"]

    interval = int(re.search(r"cannot tell.*noise.*SAMPLE_INTERVAL=(\d+)", failure(*diff(65536)))[1])
    assert "cannot tell" not in heapsamp(*diff(interval), status=int(size > 22 * MB)).stderr


def test_top_and_leaks_within_the_noise(tmp_path):
    last = write_run(tmp_path, lambda second: second * MB, interval=4096)
    leaked = heapsamp_json("leaks", tmp_path)["runs"][0]["leaked_bytes"]
    for words, total in (["top", last], 20 * MB), (["leaks", tmp_path], leaked):
        heapsamp(*words, "--fail-above", total + MB)
        assert "is above the limit" in failure(*words, "--fail-above", total - MB)
        for limit in total - 100_000, total + 100_000:
            assert "within the sampling noise" in failure(*words, "--fail-above", limit)


def test_a_baseline_keeps_its_names_and_intervals_without_the_binary(tmp_path):
    program, baseline = tmp_path / "app", tmp_path / "baseline.pb.gz"
    shutil.copy(build(LEAK), program)
    old = snapshot_of([program], tmp_path / "old", sample_interval="64K", seed=1)
    heapsamp("convert", tmp_path / "old/heap", "-o", baseline)
    for kind in "inuse_space", "peak_space":
        saved, direct = (heapsamp_json("top", path, "--type", kind) for path in (baseline, old))
        assert saved["total"] == direct["total"] and saved["total"]["low"] < saved["total"]["value"]
        assert saved["sites"] == direct["sites"]
    assert pprof_rows(baseline)["total"] == heapsamp_json("top", old)["total"]["value"]

    shutil.copy(build(LEAK, "-DNEXT_VERSION"), program)
    snapshot_of([program], tmp_path / "new", sample_interval="64K", seed=2)
    words = ["diff", baseline, tmp_path / "new/heap"]
    change = heapsamp_json(*words, "--fail-above", "50%")
    [leak] = [site for site in change["sites"] if site["blame"] == "remember"]
    assert leak["old"] > 30 * MB and leak["new"] > 30 * MB and change["total"]["low"] is not None


@pytest.fixture
def hostile(tmp_path):
    """A run that leaks in a function and a file whose names are markup."""
    name = "".join(f"%{byte:02X}" for byte in HOSTILE.encode())
    records = [f"python_frame id=1 line=3 function={name} file=/src/{name}.py", f"command line={name}"]
    for second in range(1, 21):
        rows = [row([0x11], (second * 1000, second * MB), python="0:1")]
        write_snapshot(tmp_path / f"heap.{second:04}.heap", rows, elapsed=second, records=records)
    return {"leaks": ["leaks", tmp_path / "heap"],
            "diff": ["diff", tmp_path / "heap.0001.heap", tmp_path / "heap"]}


@pytest.mark.parametrize("command", ["leaks", "diff"])
def test_junit(hostile, command):
    for limit, status in ("1M", 1), ("1G", 0):
        text = heapsamp(*hostile[command], "--format", "junit", "--fail-above", limit, status=status).stdout
        [suite] = ElementTree.fromstring(text)
        gate, _, site = suite
        assert (suite.get("tests"), suite.get("failures")) == ("3", str(2 * status))
        assert [case.find("failure") is not None for case in (gate, site)] == [bool(status)] * 2
        assert site.get("name").startswith(HOSTILE[:-2]) and site.get("line") == "3"


@pytest.mark.parametrize("command", ["leaks", "diff"])
def test_markdown(hostile, command):
    text = heapsamp(*hostile[command], "--format", "markdown", "--fail-above", "1M", status=1).stdout
    assert re.search(r"^\*\*Failed:\*\* .*above the limit of 1.00 MiB$", text, re.M)
    table = [line for line in text.splitlines() if line.startswith("|")]
    assert [line.count("|") for line in table] == [5, 5, 5]
    name = re.search("<code>(.*?)</code>", table[2])[1].replace("<!---->", "")
    assert html.unescape(name).startswith(HOSTILE[:-2]) and not re.search(r"[<>`*\[\]\\]", name)
    assert "<img" not in text and "@h" not in text
    assert "is not text, json" in refusal(*hostile[command], "--format", "yaml")
