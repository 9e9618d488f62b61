"""`heapsamp leaks` on real runs."""
import os
import re
import signal
import socket
import subprocess

import pytest
from pytest import approx

from support import PROGRAMS, build, profile, series, shim_env, wait_for
from tool import heapsamp, heapsamp_json, refusal

SHAPES = "leaks/shapes.c"
LEAKS = {
    "even_leak": 2e6,
    "slow_leak": 5e5,
    "bursts": 2e6,
    "late_leak": 4e6,
    "freed_at_exit": 2e6,
    "requests": 1.2e5,
}
BOUNDED = {
    "cache": "plateau",
    "table": "steady",
    "trickle": "steady",
    "churn": "transient",
    "spike": "transient",
}


def by_blame(*words):
    """The worst site of each function."""
    return {site["blame"]: site for site in reversed(heapsamp_json("leaks", *words)["sites"])}


def leaking(*words):
    return [site["blame"] for site in heapsamp_json("leaks", *words)["sites"] if site["verdict"] == "leak"]


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    profile([build(SHAPES), *LEAKS, *BOUNDED, "vector"], folder, sample_interval=1)
    return folder / "heap"


# `auto` takes fewer samples on a busy machine, too few for the rate.
@pytest.mark.parametrize("mode", [pytest.param("leak", marks=pytest.mark.alone), "fixed"])
def test_a_service_with_default_sampling(tmp_path, mode):
    profile([build("leaks/service.c"), 5, mode], tmp_path, time_interval=0.25, seed=3)
    sites = heapsamp_json("leaks", tmp_path / "heap")["sites"]
    verdicts = {site["blame"]: site["verdict"] for site in reversed(sites)}
    assert [verdicts[name] for name in ("load_table", "render_reply")] == ["steady", "transient"]
    assert "obtain" not in verdicts
    assert [site["blame"] for site in sites if site["verdict"] == "leak"] == ["open_session"] * (
        mode == "leak"
    )
    if mode == "leak":
        assert sites[0]["bytes_per_second"] == approx(8e5, rel=0.25)
        assert [frame["function"] for frame in sites[0]["stack"][:3]] == [
            "obtain",
            "open_session",
            "handle_request",
        ]


def test_each_shape_gets_its_verdict_and_rate(shapes):
    sites = by_blame(shapes)
    assert {name: sites[name]["verdict"] for name in BOUNDED} == BOUNDED
    assert sorted(leaking(shapes)) == sorted([*LEAKS, "vector"])
    assert {name: sites[name]["bytes_per_second"] for name in LEAKS} == approx(LEAKS, rel=0.25)
    assert sites["freed_at_exit"]["live_bytes"] == 4_000_000
    assert sites["cache"]["bytes_per_second"] == 0
    order = leaking(shapes)
    assert order.index("even_leak") < order.index("slow_leak") < order.index("requests")


def test_a_program_with_no_growth(tmp_path):
    # The automatic interval follows the machine's speed, so a seed alone would not fix the samples.
    profile([build(SHAPES), *BOUNDED], tmp_path, sample_interval="4K", seed=1)
    done = heapsamp("leaks", tmp_path, "--fail-above", 0)
    assert done.stdout.splitlines()[1] == "No leak found."


def test_the_text_tells_the_whole_story(shapes):
    text = heapsamp("leaks", shapes).stdout
    block = next(block for block in text.split("\n\n") if "requests" in block.split("\n")[0]).splitlines()
    assert block[0].split()[:2] == ["leak", "requests"] and "shapes.c:" in block[0]
    assert block[1].split()[:2] == ["from", "main"]
    assert (
        block[2].split()[0].startswith("▁")
        and block[2].split()[0].endswith("█")
        and "234 KiB live" in block[2]
    )
    assert block[3].strip() == "24 bytes leaked per request"
    assert "holds blocks of every age" in block[4]
    assert "RSS is" in text and "\33" not in text


def test_the_peak_holds_a_spike_that_no_snapshot_saw(shapes):
    last = series(shapes.parent)[-1]
    first = heapsamp_json("top", last, "--type", "peak_space")["sites"][0]
    assert (first["blame"], first["value"]) == ("spike", 64 << 20)
    sites = by_blame(shapes)
    assert sites["spike"]["peak_bytes"] == 64 << 20 and "no snapshot saw" in sites["spike"]["evidence"]
    assert sites["even_leak"]["peak_bytes"] == 1051 * 2000


def test_bytes_per_progress_point(shapes):
    assert by_blame(shapes)["requests"]["bytes_per_progress"] == {"request": approx(24)}
    assert by_blame(series(shapes.parent)[-1])["requests"]["bytes_per_progress"] == {"request": approx(24)}
    assert by_blame(shapes)["table"]["bytes_per_progress"] == {"request": 0}


def test_progress_points_under_real_coz(tmp_path):
    program = build(SHAPES, "-gdwarf-3")
    done = subprocess.run(
        ["coz", "run", "-o", "own.coz", "---", program, "requests"],
        cwd=tmp_path,
        env=shim_env(sample_interval=1),
        capture_output=True,
        text=True,
        timeout=120,
    )
    if "perf event" in done.stderr:
        pytest.skip("perf events are not allowed here")
    assert "runtime" in (tmp_path / "own.coz").read_text()
    assert by_blame(tmp_path)["requests"]["bytes_per_progress"] == {"request": approx(24)}


def test_one_snapshot_is_judged_by_ages(shapes):
    before_exit, at_exit = series(shapes.parent)[-2:]
    assert {"even_leak", "slow_leak", "freed_at_exit"} <= set(leaking(before_exit))
    assert not set(leaking(before_exit)) & set(BOUNDED)
    assert "HEAP_PROFILE_TIME_INTERVAL=" in heapsamp("leaks", at_exit).stdout


def test_the_peak_speaks_for_what_only_the_exit_freed(tmp_path):
    profile([build(SHAPES), "freed_at_exit", "even_leak", "no_snapshots"], tmp_path, sample_interval=1)
    sites = by_blame(tmp_path)
    assert (sites["even_leak"]["verdict"], sites["freed_at_exit"]["verdict"]) == ("leak", "unsure")
    assert sites["freed_at_exit"]["peak_bytes"] == 4_000_000


def test_fail_above_counts_what_is_not_suppressed(shapes, tmp_path):
    assert "above the limit of 1.00 MiB" in heapsamp("leaks", shapes, "--fail-above", "1M", status=1).stderr
    heapsamp("leaks", shapes, "--fail-above", "1G")
    rules = tmp_path / "lsan.supp"
    rules.write_text(
        "# known\nleak:_leak$\n  leak:^burst\r\nleak:fr*exit\nleak:vector(int)\n\nleak:^equests\n"
    )
    report = heapsamp_json("leaks", shapes, "--suppressions", rules, "--fail-above", "1M")
    assert [site["blame"] for site in report["sites"] if site["verdict"] == "leak"] == ["requests"]
    assert {site["blame"]: site["suppression"] for site in report["suppressed"]}["bursts"] == "^burst"
    assert "Suppressed: 6 leaks" in heapsamp("leaks", shapes, "--suppressions", rules).stdout
    for pattern in ("main", "shapes.c", "/shapes$"):
        rules.write_text(f"leak:{pattern}\n")
        heapsamp("leaks", shapes, "--suppressions", rules, "--fail-above", 0)
    rules.write_text("leak:a\nrace:b\n")
    assert "lsan.supp:2: a suppression has the form" in refusal("leaks", shapes, "--suppressions", rules)
    rules.write_text("leak:^\n")
    assert "would hide every leak" in refusal("leaks", shapes, "--suppressions", rules)
    assert "not a size" in refusal("leaks", shapes, "--fail-above", "lots")


@pytest.mark.parametrize(
    "shape, cause, next_step",
    [
        ("mappings", "outside_malloc", "HEAP_PROFILE_MMAP=1"),
        ("shared_mappings", "files", "HEAP_PROFILE_MMAP=1"),
        ("fragments", "allocator_holds", "malloc_trim"),
    ],
)
def test_rss_that_the_heap_does_not_explain(tmp_path, shape, cause, next_step):
    profile([build(SHAPES), shape], tmp_path)
    (run,) = heapsamp_json("leaks", tmp_path)["runs"]
    assert run["rss_cause"] == cause and next_step in run["rss_explanation"]


def test_a_large_programs_code_is_not_unexplained_rss(tmp_path):
    profile(["clang", "-O2", "-S", PROGRAMS / SHAPES], tmp_path, allocation_interval="200K")
    (run,) = heapsamp_json("leaks", tmp_path)["runs"]
    assert run["rss"] > 40e6 and run["rss_cause"] == "tracked"


def test_mappings_leak_when_they_are_recorded(tmp_path):
    profile([build(SHAPES), "mappings"], tmp_path, mmap=1)
    report = heapsamp_json("leaks", tmp_path)
    assert [report["sites"][0][key] for key in ("verdict", "blame", "kind")] == ["leak", "mappings", "mmap"]
    assert report["runs"][0]["rss_cause"] == "tracked"


def test_python_is_told_how_to_show_its_objects(tmp_path):
    script = (
        "import ctypes\nkept = []\nfor i in range(8):\n"
        "    kept.append([str(n) * 20 for n in range(30000)])\n"
        "    ctypes.CDLL(None).HeapProfilerDump(None)\n    __import__('time').sleep(0.05)\n"
    )
    profile(["/usr/bin/python3", "-c", script], tmp_path, PYTHONMALLOC=None, python=0)
    assert "PYTHONMALLOC=malloc" in heapsamp("leaks", tmp_path).stdout


def test_a_prefix_covers_the_child_that_leaks(tmp_path):
    profile(["sh", "-c", f"{build(SHAPES)} even_leak; true"], tmp_path)
    report = heapsamp_json("leaks", tmp_path / "heap")
    assert report["sites"][0]["blame"] == "even_leak"
    assert "/heap_" in report["runs"][report["sites"][0]["run"]]["first_file"]


@pytest.mark.parametrize(
    "library, variables",
    [
        ("libtcmalloc.so.4", {"HEAPPROFILE": "heap", "HEAP_PROFILE_ALLOCATION_INTERVAL": "1000000"}),
        (
            "libjemalloc.so.2",
            {"MALLOC_CONF": "prof:true,lg_prof_interval:20,lg_prof_sample:0,prof_prefix:heap"},
        ),
    ],
)
def test_other_profilers_series(tmp_path, library, variables):
    subprocess.run(
        [build(SHAPES), "even_leak", "cache", "no_snapshots"],
        cwd=tmp_path,
        check=True,
        capture_output=True,
        env={**os.environ, "LD_PRELOAD": library, **variables},
    )
    assert leaking(tmp_path / "heap") == ["even_leak"]
    assert by_blame(tmp_path / "heap")["cache"]["verdict"] == "plateau"


def test_redis_filled_with_keys_that_never_expire(tmp_path):
    server = subprocess.Popen(
        ["redis-server", "--port", "0", "--unixsocket", "socket", "--save", ""],
        cwd=tmp_path,
        env=shim_env(HEAPPROFILESIGNAL="RTMIN", seed=1),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        with socket.socket(socket.AF_UNIX) as client:
            wait_for(lambda: client.connect_ex(str(tmp_path / "socket")) == 0, "redis to listen")
            replies = client.makefile("rb")

            def used_memory():
                client.sendall(b"INFO memory\r\n")
                info = replies.read(int(replies.readline()[1:]) + 2)
                return int(re.search(rb"used_memory:(\d+)", info)[1])

            before = used_memory()
            for batch in range(20):
                client.sendall(
                    b"".join(b"SET key:%d:%d %s\r\n" % (batch, key, b"v" * 300) for key in range(1000))
                )
                assert {replies.readline() for _ in range(1000)} == {b"+OK\r\n"}
                client.sendall(b"BLPOP nothing 0.05\r\n")  # Spaces the snapshots evenly.
                replies.readline()
                server.send_signal(signal.SIGRTMIN)  # Newer versions handle SIGUSR2.
                wait_for(lambda: len(series(tmp_path)) > batch, "a snapshot")
            grown = used_memory() - before
    finally:
        server.kill()
        server.wait()
    sites = [site for site in heapsamp_json("leaks", tmp_path)["sites"] if site["verdict"] == "leak"]
    assert sites[0]["live_bytes"] > 0.75 * 20000 * 300
    assert sum(site["live_bytes"] for site in sites) == approx(grown, rel=0.25)
    assert any("setCommand" in [frame["function"] for frame in site["stack"]] for site in sites)
    assert not [
        site["blame"] for site in sites if "alloc" in site["blame"] or site["blame"].startswith("sds")
    ]
