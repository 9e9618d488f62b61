"""Causal experiments on real programs. Gains depend on the machine's load, so the benchmark judges
them. These tests check the accounts that they come from, which do not."""
import json
import os
import shutil
import signal
import subprocess

import pytest

from coz import SAMPLE, records
from live import public_folder
from shim_support import ALLOCATORS
from support import BUILD, PROGRAMS, build, wait_for
from test_shim_hazards import HAZARDS, command_of
from tool import TOOL, TOOL_ENV, heapsamp, marked_line, refusal

HANDOFF, SINGLE = "causal/handoff.c", "causal/single.c"
LIBRARY = BUILD / "libheapsamp-causal.so"


def place(program, mark):
    return f"{PROGRAMS / program}:{marked_line(program, mark)}"


def fixed(program, mark, percent=100):
    return f"--fixed-line={program}:{marked_line(program, mark)}", f"--fixed-speedup={percent}"


def run_until(count, folder, *words, tool=TOOL, env=None, **options):
    """Stops the tool after this many experiments. Returns the file's text, and the ranking."""
    path = folder / "profile.coz"
    command = [tool, "causal", "--json", "--experiment-time=100ms", *words]
    env = {**os.environ, **TOOL_ENV, **(env or {})}
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, **options) as process:
        try:
            wait_for(
                lambda: path.exists() and len(records(path.read_text(), "experiment")) >= count,
                "experiments", seconds=120,
            )
        finally:
            process.terminate()
        ranking = json.load(process.stdout)
    assert process.returncode == -signal.SIGTERM
    return path.read_text(), ranking


def total(text, key):
    return sum(trial[key] for trial in records(text, "experiment") if trial["speedup"])


def samples(text):
    return {record["location"]: record["count"] for record in records(text, "samples")}


WOKEN = "mutex rwlock condition barrier semaphore futex pipe fortified join c11 fork".split()
SLEEPING = ["sleep", "poll", "timeout"]


@pytest.mark.parametrize("way", WOKEN + SLEEPING)
def test_a_sleeper_owes_the_delays_and_a_thread_that_is_woken_does_not(tmp_path, way):
    text, _ = run_until(1, tmp_path, *fixed(HANDOFF, "work", 50), build(HANDOFF), way)
    assert total(text, "paused") / total(text, "delay") == pytest.approx(way in SLEEPING, abs=0.3)


def test_the_delay_is_the_speedups_share_of_the_lines_cpu_time(tmp_path):
    text, _ = run_until(8, tmp_path, *fixed(HANDOFF, "work", 25), build(HANDOFF), "join")
    pairs = zip(records(text, "experiment"), records(text, "throughput-point"))
    rounds = sum(point["delta"] for trial, point in pairs if trial["speedup"])
    assert total(text, "delay") == pytest.approx(rounds * 20e6 / 4, rel=0.3)


def test_a_baseline_has_no_delay_and_the_ranking_is_the_files(tmp_path):
    text, ranking = run_until(3, tmp_path, build(HANDOFF), "join")
    first, baseline, last = records(text, "experiment")[:3]
    assert [trial["speedup"] for trial in (first, baseline, last)] == [1, 0, 0.5]
    assert baseline["delay"] == baseline["paused"] == 0 < baseline["selected-samples"]
    assert "/burn.h:" in baseline["selected"]
    [saved, *_] = json.loads(heapsamp("causal", "--read", tmp_path / "profile.coz", "--json").stdout)["lines"]
    assert saved == ranking["lines"][0] and saved["point"] == "round"


def test_every_experiment_tells_a_lasting_threads_wait_for_a_core(tmp_path):
    text, _ = run_until(3, tmp_path, build(SINGLE), "latency")
    assert all(0 <= trial["core-wait"] < 1 for trial in records(text, "experiment")[:3])


@pytest.mark.parametrize("compiler, flags", [("gcc", ["-O0", "-no-pie"]), ("clang", ["-gdwarf-5"])])
def test_source_scope_charges_a_call_with_what_it_calls(tmp_path, compiler, flags):
    program = build(HANDOFF, *flags, compiler=compiler)
    text, _ = run_until(1, tmp_path, "--source-scope=%/hand%.c", program, "join")
    counts = samples(text)
    assert max(counts, key=counts.get) == place(HANDOFF, "work") and not any("burn" in key for key in counts)


def test_source_scope_takes_libc_if_it_is_named(tmp_path):
    source = tmp_path / "format.c"
    source.write_text(f"""#include "{PROGRAMS}/progress.h"
        #include <stdio.h>
        char text[400];
        int main(void) {{ for (;;) {{ sprintf(text, "%f", 1e300); COZ_PROGRESS_NAMED("op"); }} }}
    """)
    text, _ = run_until(1, tmp_path, "--source-scope=libc.so.6", build(source),
                        env={"HEAPSAMP_DEBUG_DIR": "/usr/lib/debug"})
    assert samples(text) and not any("format.c" in place for place in samples(text))


def test_an_instruction_without_a_line_goes_with_the_line_before_it(tmp_path):
    source = f"""#include "{PROGRAMS}/progress.h"
        static void divide(unsigned long value) {{
            for (int i = 0; i < 100000; i++)
        #line 0
                value = ~value / (value | 3);
        #line 7
        }}
        int main(void) {{ for (;;) {{ divide(5); COZ_PROGRESS_NAMED("op"); }} }}"""
    (tmp_path / "merged.c").write_text(source)
    subprocess.run(["clang", "-g", "merged.c", "-o", "merged"], cwd=tmp_path, check=True)
    counts = samples(run_until(1, tmp_path, "./merged")[0])
    assert counts[f"{tmp_path}/merged.c:3"] > 0.8 * sum(counts.values())


@pytest.mark.parametrize("mark", ["inside", "outside"])
def test_only_a_line_inside_an_operation_shortens_its_latency(tmp_path, mark):
    text, ranking = run_until(6, tmp_path, *fixed(SINGLE, mark), build(SINGLE), "latency")
    pairs = zip(records(text, "experiment"), records(text, "latency-point"))
    in_flight = sum(trial["duration"] * point["in-flight"] for trial, point in pairs if trial["speedup"])
    real, saved = total(text, "duration") + total(text, "delay"), total(text, "delay") * (mark == "inside")
    assert in_flight == pytest.approx(real / 2 - saved, abs=0.2 * real)
    assert ranking["lines"][0]["measure"] == "latency"


def test_free_is_charged_to_the_line_that_allocated(tmp_path):
    text, ranking = run_until(2, tmp_path, "--allocations", build(SINGLE), "large")
    assert list(samples(text)) == [place(SINGLE, "large")]
    # Filling the block takes longer than freeing it, and is no part of the allocator's time.
    assert 0 < total(text, "delay") < total(text, "duration")
    assert ranking["allocations"] and ranking["lines"][0]["best_speedup"] == 1


@pytest.mark.parametrize("allocator", ["", ALLOCATORS["jemalloc"]])
def test_small_blocks_are_charged_in_proportion(tmp_path, allocator):
    text, _ = run_until(6, tmp_path, "--allocations", build(SINGLE), "small", env={
        "LD_PRELOAD": allocator}, tool=BUILD / "heapsamp")
    counts = samples(text)
    assert set(counts) <= {place(SINGLE, "many"), place(SINGLE, "few")}
    assert counts[place(SINGLE, "many")] > 2 * counts.get(place(SINGLE, "few"), 0)


def test_end_to_end_follows_a_loop_of_processes(tmp_path):
    loop = "sh", "-c", 'while "$0" once; do :; done', build(SINGLE)
    _, ranking = run_until(2, tmp_path, "--end-to-end", *fixed(SINGLE, "once"), *loop)
    [line] = ranking["lines"]
    assert (line["point"], line["line"]) == ("exit of single", marked_line(SINGLE, "once"))


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as another user needs root")
def test_it_needs_no_privilege():
    with public_folder() as folder:
        for path in LIBRARY, build(HANDOFF):
            shutil.copy(path, folder)
        text, _ = run_until(1, folder, "./handoff", "join", tool=folder / "heapsamp", user=65534)
    assert total(text, "delay") > 0


def test_a_program_keeps_its_signals_and_may_cancel_threads(tmp_path):
    done = heapsamp("causal", fixed(SINGLE, "signals")[0], build(SINGLE), "signals", cwd=tmp_path)
    assert done.stdout == "1\n" and samples((tmp_path / "profile.coz").read_text())[place(SINGLE, "signals")]


def test_duration_ends_the_program_and_append_keeps_earlier_runs(tmp_path):
    (tmp_path / "profile.coz").write_text(SAMPLE.rstrip())
    assert "hot.c:20" in heapsamp("causal", "--append", "--duration=10ms", "sleep", 100, cwd=tmp_path).stdout
    text, ranking = run_until(28, tmp_path, "--append", build(HANDOFF), "join")
    assert text.startswith(SAMPLE) and ranking["experiments"] >= 28
    complaint = refusal("causal", "--append", "--allocations", "true", cwd=tmp_path)
    assert "recorded without --allocations" in complaint


def test_a_run_without_experiments_says_why_and_keeps_the_old_file(tmp_path):
    (tmp_path / "profile.coz").write_text(SAMPLE)
    done = heapsamp("causal", "sh", "-c", "echo out; exit 7", status=7, cwd=tmp_path)
    assert done.stdout == "out\n" and "reached no progress point" in done.stderr
    assert "command not found" in heapsamp("causal", "no-such-program", status=127, cwd=tmp_path).stderr
    assert "did not load" in heapsamp("causal", build(SINGLE, "-static", "-w"), "once", cwd=tmp_path).stderr
    assert (tmp_path / "profile.coz").read_text() == SAMPLE
    heapsamp("causal", "-o", "new.coz", "no-such-program", status=127, cwd=tmp_path)
    assert not (tmp_path / "new.coz").exists()


@pytest.mark.parametrize(
    "words, complaint",
    [
        ("", "too few arguments"),
        ("profile.coz", "use heapsamp causal --read profile.coz"),
        ("--fixed-line a.c true", "should be a file and a line"),
        ("--fixed-speedup 0.5 true", "whole percentage"),
        ("--duration 0 true", "a time above 0"),
        ("--read a.coz true", "runs no program"),
        ("-o no/such/folder true", "cannot write"),
    ],
)
def test_bad_usage(tmp_path, words, complaint):
    assert complaint in refusal("causal", *words.split(), cwd=tmp_path)


@pytest.mark.parametrize("source", HAZARDS)
def test_hazard(tmp_path, source):
    heapsamp("causal", "--allocations", *command_of(source), cwd=tmp_path)


def test_a_filter_that_forbids_handlers_ends_the_sampling(tmp_path):
    done = heapsamp("causal", build("causal/no_handlers.c"), cwd=tmp_path)
    assert "seccomp filter forbids signal handlers" in done.stderr


def test_the_shim_and_the_library_need_only_libc():
    for library in LIBRARY, BUILD / "libheapsamp.so":
        assert b"causal" not in subprocess.check_output(["ldd", library])
    needed = subprocess.check_output(["objdump", "-p", LIBRARY], text=True).split("NEEDED")[1:]
    assert all(entry.split()[0].startswith(("libc.", "ld-", "libdl.", "libpthread.")) for entry in needed)
