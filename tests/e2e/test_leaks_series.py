"""How `heapsamp leaks` finds and orders files, and verdicts on series written by hand."""
import os
import random

from pytest import approx

from tool import heapsamp, heapsamp_json, refusal, row, write_snapshot

MB = 1_000_000


def write_run(folder, sizes, prefix="heap", run="1", first=1):
    return [
        write_snapshot(
            folder / f"{prefix}.{first + i:04}.heap",
            [row([0x11], (size // 100, size))],
            run=run,
            elapsed=i + 1,
        )
        for i, size in enumerate(sizes)
    ]


def worst(*words):
    return heapsamp_json("leaks", *words)["sites"][0]


def test_files_are_read_in_the_order_they_were_written(tmp_path):
    files = write_run(tmp_path, [i * MB for i in range(1, 11)], first=9995)
    (tmp_path / "heap").write_text("the program itself")
    write_run(tmp_path, [MB], prefix="heap_other", run="2")
    for operands in ([tmp_path / "heap"], sorted(files), files[::-1] + files):
        report = heapsamp_json("leaks", *operands)
        assert [run["snapshots"] for run in report["runs"]] == [10]
        assert (report["sites"][0]["verdict"], report["sites"][0]["bytes_per_second"]) == ("leak", approx(MB))


def test_runs_are_never_read_as_one_trend(tmp_path):
    for run in range(1, 7):
        write_run(tmp_path, [run * MB] * 2, run=str(run), first=2 * run)
    report = heapsamp_json("leaks", tmp_path, "--fail-above", 0)
    assert [run["snapshots"] for run in report["runs"]] == [2] * 6
    assert "6 processes or runs" in heapsamp("leaks", tmp_path).stdout


def test_a_cut_file_is_skipped_with_a_warning(tmp_path):
    files = write_run(tmp_path, [i * MB for i in range(1, 11)])
    files[-1].write_text(files[-1].read_text()[:-30])
    done = heapsamp("leaks", tmp_path / "heap")
    assert "warning: skipped" in done.stderr and files[-1].name in done.stderr
    assert "9 snapshots" in done.stdout and "1 leak" in done.stdout
    assert files[-1].name in refusal("leaks", files[-1])


def test_what_is_not_a_run_is_refused(tmp_path):
    assert "HEAPPROFILE=" in refusal("leaks", tmp_path / "heap")
    assert "holds no .heap files" in refusal("leaks", tmp_path)
    (tmp_path / "cpu.folded").write_text("main;work 10\n")
    assert "not live memory" in refusal("leaks", tmp_path / "cpu.folded")


def test_profiles_without_times_use_the_files_or_their_order(tmp_path):
    for i in range(1, 9):
        path = tmp_path / f"old.{i:04}.heap"
        path.write_text(
            f"heap profile: {i}: {i * MB} [{i}: {i * MB}] @ heapprofile\n"
            f"{i}: {i * MB} [{i}: {i * MB}] @ 0x11\n\nMAPPED_LIBRARIES:\n"
        )
        os.utime(path, (0, 1700000000 + 10 * i))
    assert worst(tmp_path / "old")["bytes_per_second"] == approx(MB / 10)
    for path in tmp_path.iterdir():
        os.utime(path, (0, 1700000000))
    site = worst(tmp_path / "old")
    assert (site["verdict"], site["bytes_per_second"], site["bytes_per_snapshot"]) == (
        "leak",
        None,
        approx(MB),
    )
    assert worst(tmp_path / "old.0008.heap")["verdict"] == "unsure"


def test_too_few_samples_say_what_to_set(tmp_path):
    weight = 1 << 19
    for i in range(20):
        size = weight * ((i + 1) // 6)
        write_snapshot(
            tmp_path / f"heap.{i:04}.heap",
            [row([0x11], (size // 64, size), variance=f"0,{size * weight}")],
            elapsed=i + 1,
            interval=weight,
        )
    assert worst(tmp_path)["verdict"] == "unsure"
    assert "HEAP_PROFILE_SAMPLE_INTERVAL=32768" in heapsamp("leaks", tmp_path, "--fail-above", 0).stdout


def test_a_leak_spread_thinly_over_many_paths_is_one_finding(tmp_path):
    for i in range(1, 21):
        rows = [row([0x11, 0x1000 + path], (1, 50_000)) for path in range(5 * i)]
        write_snapshot(tmp_path / f"heap.{i:04}.heap", rows, elapsed=i)
    site = worst(tmp_path)
    assert (site["verdict"], site["paths"], site["bytes_per_second"]) == ("leak", 100, approx(250_000))


def test_a_leak_that_passes_from_path_to_path_is_one_finding(tmp_path):
    for i in range(1, 21):
        sizes = [min(max(0, i - start), 9) * MB for start in (0, 9, 18)]
        rows = [row([0x11, 0x1000 + path], (size // 100, size)) for path, size in enumerate(sizes) if size]
        write_snapshot(tmp_path / f"heap.{i:04}.heap", rows, elapsed=i)
    site = worst(tmp_path, "--not-wrapper", "0x10")
    assert (site["verdict"], site["paths"], site["bytes_per_second"]) == ("leak", 3, approx(MB))


def test_an_idle_end_hides_nothing_but_a_busy_one_is_a_plateau(tmp_path):
    for churn, verdict in ((0, "leak"), (MB, "plateau")):
        for i in range(1, 21):
            size = min(i, 14) * MB
            write_snapshot(
                tmp_path / f"heap.{i:04}.heap",
                [row([0x11], (size // 100, size)), row([0x22], (0, 0), (i, 1 + i * churn))],
                elapsed=i,
            )
        assert worst(tmp_path)["verdict"] == verdict


def test_a_caller_that_takes_over_a_wave_is_no_leak_but_one_beside_a_wave_is(tmp_path):
    wave = [3 * i for i in range(1, 11)] + [0] * 12
    for other, leaks in ([0] * 11 + [4 * i for i in range(1, 12)], False), (list(range(1, 23)), True):
        for i, sizes in enumerate(zip(wave, other), 1):
            rows = [row([0x11, 0x20 + caller], (size * 10, size * MB)) for caller, size in enumerate(sizes)]
            write_snapshot(tmp_path / f"heap.{i:04}.heap", rows, elapsed=i)
        assert (worst(tmp_path, "--not-wrapper", "*")["verdict"] == "leak") == leaks


def test_absurd_numbers_do_no_harm(tmp_path):
    generator = random.Random(5)

    def number():
        return generator.choice([0, 0, 1, 7, 10**4, 10**9, 1 << 55])

    for run in range(60):
        for i in range(generator.choice([1, 2, 3, 5, 9])):
            rows = [
                row(
                    [0x11 + site % 2, 0x100 + site],
                    (number(), number()),
                    (1 << 57, 1 << 57),
                    births=f"{number()},{number()}",
                    variance=f"0,{number() ** 3}",
                    peak=number(),
                    lifetimes=number(),
                    sizes=f"{number()},{number()}",
                )
                for site in range(4)
            ]
            records = [
                f"births width={generator.choice([0, 1e-9, 1, 8e9]):.9f}",
                f"peak bytes={number()} elapsed=1",
                f"memory rss={number()} anonymous={number()}",
                f"allocator allocated={number()} held={number()}",
                f"progress kind=throughput count={number()} name=%1B%FF",
            ]
            write_snapshot(
                tmp_path / f"heap_{run}.{i:04}.heap",
                rows,
                records=records,
                run=str(run),
                elapsed=generator.choice([0, 1, 1, 2, i, 10**9]),
                interval=number(),
            )
    assert len(heapsamp_json("leaks", tmp_path)["runs"]) == 60
    text = heapsamp("leaks", tmp_path, "--limit", 0).stdout
    assert "\33" not in text and "nan" not in text and "inf" not in text


def test_a_repeated_stack_is_named_anew_when_its_module_or_kind_changes(tmp_path):
    for second in range(1, 7):
        library = "old" if second <= 3 else "new"
        rows = [row([0x1011], (1, 100)), row([0x1021], (1, 10), kind="mmap" if second % 3 == 0 else "malloc")]
        write_snapshot(tmp_path / f"heap.{second:04}.heap", rows, elapsed=second,
                       records=[f"module id=1 start=0x1000 end=0x2000 bias=0x1000 path=/gone/{library}.so"])
    sites = heapsamp_json("leaks", tmp_path / "heap", "--ignore", "old.so.0x10")["sites"]
    assert {(site["blame"], site["kind"]): site["allocated_bytes"] for site in sites} == {
        ("old.so+0x20", "malloc"): 0, ("old.so+0x20", "mmap"): 0, ("new.so+0x10", "malloc"): 100,
        ("new.so+0x20", "malloc"): 0, ("new.so+0x20", "mmap"): 10}


def test_a_line_that_freed_some_at_the_start_does_not_hold_recent_blocks(tmp_path):
    rows = [row([0x11], (300, 3 * MB), (400, 4 * MB), births=3 * MB)]
    path = write_snapshot(tmp_path / "heap.0001.heap", rows, records=["births width=0.5"], elapsed=10)
    assert worst(path)["verdict"] == "steady"
