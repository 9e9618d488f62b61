"""Ranks saved causal profiles."""
import gzip
import json
import re

import pytest

from coz import SAMPLE, curve, experiment, records, text_of
from support import PUBLIC
from tool import heapsamp, heapsamp_json, refusal


def rank(text):
    return heapsamp_json("causal", "--read", "-", input=text)


def gains(line):
    return {point["speedup"]: point["gain"] for point in line["curve"]}


def test_lines_are_ranked_by_what_they_would_gain():
    hot, idle, lock = rank(SAMPLE)["lines"]
    assert (hot["file"], hot["line"], hot["point"], hot["best_gain"]) == ("src/hot.c", 20, "op", 0.25)
    assert gains(hot) == {0: 0, 0.5: 0.2, 1: 0.25} and gains(lock) == {0: 0, 0.5: -0.1, 1: -0.3}
    assert [line["effect"] for line in (hot, idle, lock)] == ["gain", "none", "loss"]
    assert (hot["baseline_seconds"], hot["sample_share"], hot["experiments"]) == (0.02, 0.3, 9)
    assert 0.17 < hot["curve"][1]["low"] < 0.19 and 0.21 < hot["curve"][1]["high"] < 0.23
    text = heapsamp("causal", "--read", "-", "-n2", input=SAMPLE).stdout
    assert text.startswith("Speeding up hot.c:20 would save up to 25% of the time for each visit to op.\n")
    assert re.search(r"^gain +\+25.0% +\+2\d.\d% to \+2\d.\d% +100% +30.0% +9  hot.c:20$", text, re.M)
    assert "and 1 more" in text and "lock.c" not in text


def test_one_lucky_experiment_does_not_outrank_a_proven_gain():
    lucky = experiment("lucky.c:1", 0, 100_000_000) + experiment("lucky.c:1", 0.5, 10_000_000)
    first, second = rank(text_of(*lucky, *curve("sure.c:1", {0: 100, 1: 90})))["lines"]
    assert (first["file"], second["effect"], second["curve"][1]["low"]) == ("sure.c", "unsure", None)


def test_a_steep_curve_is_not_taken_for_noise():
    steep = [text for speedup, time in [(0, 1000), (0.1, 950), (1, 400)] for error in (-1, 1)
             for text in experiment("steep.c:1", speedup, time + error)]
    lines = rank(text_of(*steep, *curve("flat.c:1", {0: 100, 1: 90})))["lines"]
    assert [(line["file"], line["effect"]) for line in lines] == [("steep.c", "gain"), ("flat.c", "gain")]


def test_a_line_without_a_baseline_borrows_the_others():
    [line] = rank(text_of(*curve("a.c:1", {0: 100}), *curve("b.c:1", {0.5: 70})))["lines"]
    assert (line["file"], line["best_gain"]) == ("b.c", 0.3)


@pytest.mark.parametrize("in_flight, measure, gain", [(1.5, "latency", 0.4), (2**64 - 3, "throughput", 0.2)])
def test_latency_follows_littles_law_unless_coz_wrote_garbage(in_flight, measure, gain):
    point = "latency-point\tname=request\tarrivals=10\tdepartures=10\tdifference={}".format
    result = rank(
        text_of(*experiment("a.c:1", 0, 1000, point(2)), *experiment("a.c:1", 1, 800, point(in_flight)))
    )
    assert [(line["measure"], line["best_gain"]) for line in result["lines"]] == [(measure, gain)]
    assert bool(result["warnings"]) == (measure == "throughput")


def test_busy_cores_are_left_out_or_warned_of():
    quiet = curve("a.c:1", {0: 100, 0.5: 90, 1: 80}, core_wait=0.01)
    busy = curve("a.c:1", {0: 300, 1: 150}, core_wait=0.5)
    result = rank(text_of(*quiet, *busy))
    assert (result["lines"][0]["best_gain"], result["left_out"], result["warnings"]) == (0.2, 6, [])
    assert rank(text_of(*quiet[:2], *busy[2:4]))["lines"], "too few are left to do without one"
    said = heapsamp("causal", "--read", "-", input=text_of(*busy)).stderr
    assert "too busy to trust" in said and "6 of 6 experiments" in said and "50% of their time" in said


@pytest.mark.parametrize("core_wait, effect", [(0.01, "gain"), (0.1, "unsure")])
def test_a_gain_must_exceed_the_wait_for_a_core(core_wait, effect):
    [line] = rank(text_of(*curve("a.c:1", {0: 100, 1: 94}, core_wait=core_wait)))["lines"]
    assert line["effect"] == effect


def as_json_lines(text):
    return "".join(
        json.dumps({"type": kind.replace("-", "_"), **records(f"{line}\n", kind)[0]}) + "\n"
        for line in text.replace("selected-samples", "selected_samples").splitlines()
        for kind in [line.split("\t")[0]]
    )


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "no final newline": str.rstrip,
    "empty rows": lambda text: text.replace("\n", "\n\n\t\t\n"),
    "title": lambda text: "$ cat profile.coz\nload=low, on Monday\n# note\n" + text,
    "capitals": lambda text: re.sub(r"^[\w-]+|\t[\w-]+=", lambda word: word[0].upper(), text, flags=re.M),
    "pasted": lambda text: "  " + text.expandtabs().replace("\n", "\n  "),
    "commas": lambda text: re.sub(r"[^\t\n]*,[^\t\n]*", r'"\g<0>"', text).replace("\t", ","),
    "quoted": lambda text: re.sub(r"[^\t\n]+", r'"\g<0>"', text),
    "old names": lambda text: text.replace("throughput-point", "progress-point") + "shutdown\ttime=2\n",
    "json": as_json_lines,
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(form):
    done = heapsamp("causal", "--read", "-", "--json", input=SAVED[form](SAMPLE))
    assert (json.loads(done.stdout), done.stderr) == (rank(SAMPLE), "")


def test_gzipped_and_cut_files(tmp_path):
    (tmp_path / "cut.gz").write_bytes(gzip.compress(f"{SAMPLE}experiment\tselected=a.c:1\tspee".encode()))
    done = heapsamp("causal", "--read", tmp_path / "cut.gz", "--json")
    assert json.loads(done.stdout) == rank(SAMPLE) and "the file is cut there" in done.stderr


@pytest.mark.parametrize(
    "text, complaint",
    [
        ("", "is empty"),
        ("heap profile: 1: 2 [3: 4]\n", "not a causal profile"),
        (SAMPLE.replace("speedup=0.50", "speedup=0,50"), ":4: speedup=0,50 should be a number"),
        (SAMPLE.replace("speedup=0.50", "speedup=50"), ":4: speedup=50 should be a share from 0 to 1"),
        (SAMPLE.replace("\tduration=", "\tlength=", 1), ":2: the record lacks its duration= field"),
        (SAMPLE.replace("experiment", "# experiment", 2), ":3: the point 'op' has no experiment"),
        (SAMPLE + "startup\ttime=2\tselects=allocations\n", "cannot be combined"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_file_is_refused_with_its_line(text, complaint):
    assert complaint in refusal("causal", "--read", "-", input=text)


def test_other_commands_say_what_reads_it():
    assert "causal --read" in refusal("top", "-", input=SAMPLE)


def test_names_stay_text():
    text = SAMPLE.replace("hot.c", "\x1b[2Jhot.c").replace("name=op", "name=\x1b]0;op")
    assert "\x1b" not in heapsamp("causal", "--read", "-", input=text).stdout


@pytest.mark.skipif(not PUBLIC.is_dir(), reason=f"{PUBLIC} is absent")
def test_ferret_has_the_gains_that_its_sums_give():
    text = (PUBLIC / "ferret.coz").read_text()
    sums = {}
    for trial, point in zip(records(text, "experiment"), records(text, "progress-point"), strict=True):
        time, visits = sums.get((trial["selected"], trial["speedup"]), (0, 0))
        duration = trial["duration"] if trial["duration"] < 2**63 else 0  # Some are below zero.
        sums[trial["selected"], trial["speedup"]] = time + duration, visits + point["delta"]
    lines = rank(text)["lines"]
    assert (len(lines), lines[0]["line"], lines[0]["effect"]) == (6, 357, "gain")
    for line in lines:
        periods = {s: time / visits for (name, s), (time, visits) in sums.items() if visits
                   and name == f"{line['file']}:{line['line']}"}
        baselines = [pair for (_, speedup), pair in sums.items() if speedup == 0]
        periods.setdefault(0, sum(time for time, _ in baselines) / sum(visits for _, visits in baselines))
        expected = {speedup: 1 - period / periods[0] for speedup, period in periods.items()}
        assert gains(line) == pytest.approx(expected, abs=1e-6)
