"""heapsamp watch: on a screen through tmux, as text and as JSON."""
import json
import re
import time

import pytest

from live import kill, live_bytes, tell
from tool import TOOL, heapsamp, refusal


def first_row(function):
    return rf"(SITE|HOT FRAME)\n.* {function}\b"


def updates(stage, *words, **options):
    return [
        json.loads(line)
        for line in heapsamp("watch", "--json", *words, **stage.options, **options).stdout.splitlines()
    ]


def trace(samples):
    """bpftrace's text for (seconds, thread, "root;...;leaf")."""
    return "Attaching 1 probe...\n" + "".join(
        f"{round(seconds * 1e9)} {thread} \n"
        + "".join(f"        {frame}\n" for frame in reversed(stack.split(";")))
        + "\n"
        for seconds, thread, stack in samples
    )


def test_the_screen_sorts_opens_and_saves(stage):
    process = stage.start_puppet("cache", "worker=w")
    terminal = stage.terminal(TOOL, "watch", "--interval", "50ms", "--window", "1h", process.pid)
    screen = terminal.expect(first_row("fill_cache"))
    assert re.search(r"live \S+ MiB  growth .*/s  allocating .*/s  RSS \S+ .iB", screen) and "LIVE*" in screen
    terminal.press("a")
    terminal.expect(r"ALLOCATING\*.*" + first_row("churn_buffers"))
    tell(process, "leak=200")
    terminal.press("g")
    terminal.expect(r"GROWTH\*.*" + first_row("leak_requests"))
    terminal.press("l", "Down", "Enter")
    terminal.expect(r"live objects: 200\n  > leak_requests  puppet.c:\d+\n    obey .*\n    main ")
    terminal.press("d")
    name = re.search(r"wrote (\S+)", terminal.expect("wrote "))[1]
    assert live_bytes(stage.folder / name, "leak_requests") == 200 * 100000
    terminal.press("q")
    assert "LIVE" not in terminal.expect("status 0")


def test_the_screen_survives_resizes_and_the_programs_death(stage):
    process = stage.start_puppet("cache", "sites=100")
    terminal = stage.terminal(TOOL, "watch", "--interval", "50ms", process.pid)
    terminal.expect(first_row("fill_cache"))
    terminal.resize(40, 8)
    terminal.expect(r"\Alive .*\n +LIVE\* SITE\n.* fill_cache .*\n(.* B .*\n|.*KiB .*\n){4}q quit")
    terminal.press("End", "Enter", "End")
    terminal.expect(r"_start.*\nq quit")
    terminal.resize(3, 1)
    terminal.press("Escape", "Home")
    terminal.resize(132, 40)
    terminal.expect(r"\Apid (.*\n){39}q quit")
    kill(process)
    assert "fill_cache" in terminal.expect(f"process {process.pid} was killed or crashed\nq quit")
    terminal.press("d")
    terminal.expect("wrote ")
    terminal.press("C-c")
    terminal.expect(r"^heapsamp: process \d+ was killed")


def test_threads_are_grouped_and_their_names_stay_text(stage):
    process = stage.start_puppet("worker=\x1b[2J\n日本", "worker=second")
    terminal = stage.terminal(TOOL, "watch", "--interval", "50ms", process.pid)
    terminal.expect("SITE")
    terminal.press("t")
    terminal.expect(r"HOT FRAME\n +2 .* 100%  churn_buffers .* < paced_worker")
    terminal.press("Enter")
    terminal.expect(r"threads: \d+ \\x1b\[2J\\x0a日本, \d+ second")
    process.communicate()
    terminal.expect("has ended")


def test_without_a_terminal_it_prints_text_until_the_end(stage):
    process = stage.start_puppet("cache")
    watcher = stage.start(TOOL, "watch", "--interval", "20ms", process.pid)
    assert watcher.stdout.readline().startswith(f"pid {process.pid} ")
    tell(process, "exit")
    text = watcher.stdout.read()
    assert watcher.wait() == 0 and watcher.stderr.read() == f"heapsamp: process {process.pid} has ended\n"
    assert "\x1b" not in text and re.search(
        r"28\.6 MiB .* fill_cache .*\n 7\.30 MiB .* last_words .*\n", text
    )


def test_rates_are_changes_over_the_window(stage):
    process = stage.start_puppet("cache")
    watcher = stage.start(TOOL, "watch", "--json", "--interval", "20ms", "--window", "1h", process.pid)
    first = json.loads(watcher.stdout.readline())
    tell(process, "leak=10")
    tell(process, "churn=5")
    process.stdin.close()
    last = json.loads(watcher.stdout.readlines()[-1])
    assert last["window"] == pytest.approx(last["elapsed"] - first["elapsed"]) and first["rss_bytes"] > 0
    sites = {
        site["blame"]: [
            round(site[key] * last["window"]) for key in ("bytes_per_second", "allocated_bytes_per_second")
        ]
        for site in last["sites"]
    }
    assert sites["leak_requests"] == [1000000, 1000000] and sites["churn_buffers"] == [0, 5000000]
    assert sites["fill_cache"] == [0, 0]


def test_hot_frames_add_up_when_samples_are_overwritten(stage):
    process = stage.start_puppet("busy=2")
    last = updates(stage, "--interval", "100ms", "--updates", 5, "--window", "1h", process.pid)[-1]
    groups = [group for group in last["hot_frames"] if group["stack"][0]["function"] == "branch"]
    assert sum(len(group["threads"]) for group in groups) == 2
    assert sum(group["allocated_bytes_per_second"] / group["share"] for group in groups) == pytest.approx(
        last["allocated_bytes_per_second"], rel=0.75
    )


SAMPLES = [
    (step / 10, thread, stack)
    for step in range(10)
    for thread, stack in [
        (1, f"start+5;serve+20;lock+{step}"),
        (2, "start+5;serve+20;lock+1" if step else "start+5;stray+1"),
        (3, f"start+5;parse+{step % 3};step{step % 3}+1"),
        (4, f"root{step}+1;x+1"),
    ]
]


def test_a_trace_shows_each_threads_deepest_common_frame(stage):
    shown = updates(stage, "-", input=trace(SAMPLES))
    groups = [
        (group["blame"], [thread["id"] for thread in group["threads"]], group["samples"])
        for group in shown[-1]["hot_frames"]
    ]
    assert groups[0] == ("lock", [1, 2], 19) and sorted(groups[1:], key=str) == [
        ("parse", [3], 10),
        (None, [4], 10),
    ]
    assert len(shown) >= 4 and shown[-1]["hot_frames"][0]["stack"][1]["offset"] == 20
    assert re.search(
        r"2 +19 +95%  lock < serve < start\n    threads: 1, 2\n  > lock\n    serve\+20\n",
        heapsamp("watch", "-", input=trace(SAMPLES)).stdout,
    )


def test_the_window_moves(stage):
    samples = [(second, 1, "main+1;early+1" if second < 20 else "main+2;late+1") for second in range(30)]
    shown = updates(stage, "-", input=trace(samples).rstrip())
    assert [shown[index]["hot_frames"][0]["blame"] for index in (15, -1)] == ["early", "late"]
    assert shown[-1]["hot_frames"][0]["samples"] == 10


def test_a_trace_says_that_it_is_not_filtered():
    assert "no effect" in heapsamp("watch", "--ignore", "lock", "-", input=trace(SAMPLES)).stderr


def test_replay_takes_as_long_as_the_trace(stage):
    began = time.monotonic()
    assert updates(stage, "--replay", "-", input=trace(SAMPLES)) == updates(stage, "-", input=trace(SAMPLES))
    assert time.monotonic() - began >= 0.9


def test_a_trace_on_the_screen_takes_keys_from_the_terminal(stage):
    (stage.folder / "trace").write_text(trace(SAMPLES))
    terminal = stage.terminal("sh", "-c", f"cat trace | {TOOL} watch --replay -")
    terminal.expect(first_row("lock") + "(.*\n)+the input has ended")
    terminal.press("Enter")
    terminal.expect("threads: 1, 2")
    terminal.press("q")
    terminal.expect("status 0")


def test_bad_input_is_explained(stage):
    assert "no stack samples" in refusal("watch", "-", input="")
    assert "too long" in refusal("watch", "-", input="x" * 3000000)
    assert "standard input:1: " in heapsamp("watch", "-", input="junk\n" + trace(SAMPLES)).stderr
    for flags, words in [
        (["--sort", "size"], "live, growth"),
        (["--window", "0"], "above 0"),
        (["--replay"], "saved"),
    ]:
        assert words in refusal("watch", *flags, 1)
