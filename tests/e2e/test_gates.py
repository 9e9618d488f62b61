"""--fail-above and --group-by, and what `leaks` says where evidence is missing."""
import pytest

from support import build
from tool import heapsamp, heapsamp_json, refusal, row, snapshot_of, write_snapshot

MB = 1_000_000


def write_run(folder, size_at, interval=1, records=lambda second: ()):
    for second in range(1, 21):
        size = size_at(second)
        rows = [row([0x11], (size // 64, size), variance=f"0,{size * (interval - 1)}")]
        last = write_snapshot(folder / f"heap.{second:04}.heap", rows, elapsed=second, interval=interval,
                              records=records(second))
    return last


def failure(*words):
    return heapsamp(*words, status=1).stderr.splitlines()[-1]


def test_dropped_samples_give_no_all_clear(tmp_path):
    def records(second):
        return [f"drops samples={max(0, second - 5) * 1000}", f"memory rss={second * 5 * MB}",
                f"allocator name=glibc allocated={25 * MB} held={100 * MB} elapsed={second}"]

    last = write_run(tmp_path, lambda second: min(second, 5) * 5 * MB, records=records)
    report = heapsamp_json("leaks", tmp_path)
    (run,) = report["runs"]
    assert report["sites"][0]["verdict"] == "unsure" and run["headline"].startswith("Cannot tell")
    assert (run["drops"]["samples"], run["smallest_leak_seen"]) == (15000, None)
    assert run["rss_cause"] == "unexplained"
    for words in (["leaks", tmp_path], ["top", last], ["diff", last, last]):
        assert "15,000 samples could not be recorded" in failure(*words, "--fail-above", "1G")


def test_a_failed_hook_gives_no_all_clear(tmp_path):
    last = write_run(tmp_path, lambda second: MB, records=lambda _: ["drops modules=0 hooks=2"])
    (run,) = heapsamp_json("leaks", tmp_path)["runs"]
    assert run["headline"].startswith("Cannot tell")
    assert (run["drops"]["hooks"], run["smallest_leak_seen"]) == (2, None)
    for words in (["leaks", tmp_path], ["top", last], ["diff", last, last]):
        assert "2 allocator hooks could not be installed" in failure(*words, "--fail-above", "1G")


def test_a_missing_module_cuts_stacks_but_hides_no_block(tmp_path):
    write_run(tmp_path, lambda second: MB, records=lambda _: ["drops modules=3 hooks=0"])
    assert "3 modules could not be recorded" in heapsamp("leaks", tmp_path, "--fail-above", "1G").stderr


def test_a_limit_below_what_sampling_can_see_fails(tmp_path):
    write_run(tmp_path, lambda second: 8 << 20, interval=1 << 19)
    assert heapsamp_json("leaks", tmp_path)["runs"][0]["smallest_leak_seen"] == 32 << 20
    assert "less than 32.0 MiB at one line could have been missed" in heapsamp("leaks", tmp_path).stdout
    assert "HEAP_PROFILE_SAMPLE_INTERVAL=32768" in failure("leaks", tmp_path, "--fail-above", "1M")
    heapsamp("leaks", tmp_path, "--fail-above", "10M")
    heapsamp("leaks", tmp_path, "--fail-above", 0)


def test_growth_on_too_few_samples_to_call_a_leak_still_fails(tmp_path):
    write_run(tmp_path, lambda second: (second // 3) << 19, interval=1 << 19)
    assert heapsamp_json("leaks", tmp_path)["sites"][0]["verdict"] in ("unsure", "leak")
    heapsamp("leaks", tmp_path, "--fail-above", 0, status=1)


def test_only_lost_needs_a_scan(tmp_path):
    write_run(tmp_path, lambda second: second * MB)
    assert "there was no scan" in failure("leaks", tmp_path, "--only", "lost", "--fail-above", "1M")
    assert "'held' is not lost" in refusal("leaks", tmp_path, "--only", "held")
    write_run(tmp_path, lambda second: second * MB, records=lambda _: ["scan_skipped reason=no%20memory"])
    assert "skipped: no memory" in failure("leaks", tmp_path, "--only", "lost", "--fail-above", "1M")
    assert "skipped: no memory" in heapsamp("leaks", tmp_path).stdout


def test_a_crash_is_no_all_clear(tmp_path):
    heapsamp("run", "-q", "--", "sh", "-c", "ulimit -c 0; kill -SEGV $$", cwd=tmp_path, status=-11)
    assert "Cannot tell whether it leaks: it died" in heapsamp("leaks", tmp_path).stdout
    for flags in (), ("--only", "lost"):
        assert "it crashed" in failure("leaks", tmp_path, *flags, "--fail-above", "1G")
        heapsamp("leaks", tmp_path, *flags, "--fail-above", "1G", "--allow-blind")


def test_lost_blocks_that_no_sample_fell_on_count(tmp_path):
    write_run(tmp_path, lambda second: MB, interval=1 << 19,
              records=lambda second: ["scan cause=periodic elapsed=1 lost_blocks=100 lost_bytes=102400"])
    assert "100 KiB is lost, but at no known site" in heapsamp("leaks", tmp_path).stdout
    heapsamp("leaks", tmp_path, "--only", "lost", "--fail-above", "99K", status=1)
    heapsamp("leaks", tmp_path, "--only", "lost", "--fail-above", "100K")


def test_snapshots_taken_during_the_scan_at_exit_add_no_growth(tmp_path):
    for second in range(1, 16):
        size = min(second, 10) * MB
        rows = [row([0x11], (size // 1000, size), id=1)]
        records = []
        if second == 15:
            rows.append(f"# reach scanned={size} lost=10000,{size},0,0\n")
            records = [f"scan cause=exit elapsed=10 lost_blocks=10000 lost_bytes={size} "
                       f"sampled_lost_bytes={size}"]
        write_snapshot(tmp_path / f"heap.{second:04}.heap", rows, elapsed=second, records=records)
    report = heapsamp_json("leaks", tmp_path)
    (leak,) = report["sites"]
    assert (report["runs"][0]["elapsed"], leak["growth_bytes"]) == (10, 10 * MB)
    assert leak["evidence"].endswith("it kept growing.")


@pytest.mark.parametrize("replaces, verdict", [(True, "unsure"), (False, "leak")])
def test_a_shortened_stack_is_judged_with_the_whole_ones(tmp_path, replaces, verdict):
    for second in range(1, 21):
        new = max(0, second - 10) * MB
        old = 10 * MB - (new if replaces else 0)
        rows = [row([0x11, 0x21], (old // 64, old), (10 * MB // 64, 10 * MB)),
                row([0x11], (new // 64, new), cut="table")]
        write_snapshot(tmp_path / f"heap.{second:04}.heap", rows, elapsed=second)
    # The wrapper puts the two on different lines.
    assert heapsamp_json("leaks", tmp_path, "--wrapper", "0x1*")["sites"][0]["verdict"] == verdict


@pytest.mark.parametrize("births, verdict", [("0,0,0,0,0,0,2,2,2,2", "unsure"), ("1," * 9 + "1", "leak")])
def test_a_higher_wave_is_unsure_unless_old_blocks_stay(tmp_path, births, verdict):
    for second in range(1, 21):
        size = (second if second < 11 else 2 * (second - 10)) * MB
        weights = [int(word) for word in births.split(",")]
        ages = ",".join(str(size * weight // sum(weights)) for weight in weights)
        rows = [row([0x11], (size // 64, size), (size // 16, size * 4), births=ages)]
        write_snapshot(tmp_path / f"heap.{second:04}.heap", rows, elapsed=second,
                       records=[f"births width={second / 10}"])
    assert heapsamp_json("leaks", tmp_path)["sites"][0]["verdict"] == verdict
    heapsamp("leaks", tmp_path, "--fail-above", "10M", status=1)


@pytest.mark.parametrize("start, allocated_later, verdict",
                         [(20, 2 * MB, "unsure"), (20, 0, "leak"), (0, 2 * MB, "leak")])
def test_a_last_fall_is_a_wave_if_the_work_goes_on(tmp_path, start, allocated_later, verdict):
    for second in range(1, 41):
        taken = 3 * MB * max(0, min(second, 35) - start)
        size = taken if second <= 35 else 0
        taken += allocated_later * (second == 40)
        ages = [3 * MB * sum(start <= born < second for born in range(first, first + 4)) if size else 0
                for first in range(0, 40, 4)]
        rows = [row([0x11], (size // 64, size), (taken // 64, taken), births=",".join(map(str, ages)))]
        write_snapshot(tmp_path / f"heap.{second:04}.heap", rows, elapsed=second,
                       records=["births width=4"], trigger="exit" if second == 40 else None)
    assert heapsamp_json("leaks", tmp_path, "--fail-above", "10M", status=1)["sites"][0]["verdict"] == verdict


@pytest.mark.parametrize("kept, verdict", [(0, "unsure"), (1, "leak")])
def test_without_ages_a_wave_is_known_by_its_trough(tmp_path, kept, verdict):
    for second in range(1, 21):
        size = (2 * (second if second < 11 else 2 * (second - 10)) + kept * second * 3 // 2) * MB
        rows = [row([0x11], (size // 64, size), (size // 16, size * 4))]
        write_snapshot(tmp_path / f"heap.{second:04}.heap", rows, elapsed=second)
    assert heapsamp_json("leaks", tmp_path, "--fail-above", "10M", status=1)["sites"][0]["verdict"] == verdict


@pytest.mark.parametrize("last, verdict, status", [(10, "unsure", 1), (8, "plateau", 0)])
def test_a_buffer_whose_next_doubling_is_due_fails_the_gate(tmp_path, last, verdict, status):
    for second in range(1, 21):
        doublings = sum(second >= time for time in (2, 3, 6, last))
        size = MB << doublings
        rows = [row([0x11], (1, size), (doublings + 10, 2 * size))]
        churn = row([0x12], (0, 0), (second, second * MB))
        write_snapshot(tmp_path / f"heap.{second:04}.heap", [*rows, churn], elapsed=second)
    report = heapsamp_json("leaks", tmp_path, "--fail-above", "1M", status=status)
    assert report["sites"][0]["verdict"] == verdict


def test_a_brief_fork_does_not_come_before_its_parent(tmp_path):
    write_run(tmp_path, lambda second: MB)
    fork = write_snapshot(tmp_path / "heap_8.0001.heap", [row([0x11], (1, MB + 100))], run="2", pid=8,
                          elapsed=15)
    fork.write_text(fork.read_text().replace("elapsed=15", "elapsed=15 forked=14.9"))
    first, _, others = heapsamp("leaks", tmp_path).stdout.partition("No leak of note in:")
    assert "heap.0020.heap" in first and fork.name in others


def test_an_old_reading_of_the_allocator_is_not_used(tmp_path):
    def records(second):
        return [f"memory rss={second * 10 * MB}",
                f"allocator name=glibc allocated={MB} held={2 * MB} elapsed=1"]

    write_run(tmp_path, lambda second: second * 9 * MB, records=records)
    (run,) = heapsamp_json("leaks", tmp_path)["runs"]
    assert run["allocator_held"] is None and "handed out" not in run["rss_explanation"]


def test_top_and_diff_fail_above_a_limit(tmp_path):
    new = write_run(tmp_path, lambda second: second * MB)
    old = tmp_path / "heap.0015.heap"
    heapsamp("top", new, "--fail-above", 20 * MB)
    assert "inuse_space is 19.1 MiB, which is above" in failure("top", new, "--fail-above", 20 * MB - 1)
    assert heapsamp_json("top", new, "--fail-above", 0, status=1)["total"]["value"] == 20 * MB
    heapsamp("diff", old, new, "--fail-above", 5 * MB)
    heapsamp("diff", new, old, "--fail-above", 0)
    assert "grew by 4.77 MiB" in failure("diff", old, new, "--fail-above", "4M", "-o", tmp_path / "d.pb.gz")
    assert (tmp_path / "d.pb.gz").stat().st_size
    assert "not a size" in refusal("top", new, "--fail-above", "lots")


@pytest.fixture(scope="module")
def wrappers(tmp_path_factory):
    return snapshot_of([build("leaks/wrappers.c")], tmp_path_factory.mktemp("wrappers"))


@pytest.mark.parametrize("key, name, count", [
    ("path", "own_log", 4), ("line", "own_log", 2), ("function", "own_log", 1), ("module", "wrappers", 1),
    ("thread", "wrappers", 1)])
def test_group_by(wrappers, tmp_path, key, name, count):
    whole = heapsamp_json("top", wrappers)["total"]["value"]
    empty = write_snapshot(tmp_path / "empty.heap", [], run="2")
    for words in (["top"], ["diff", empty]):
        sites = heapsamp_json(*words, wrappers, "--group-by", key)["sites"]
        assert sum(site["value"] for site in sites) == whole
        assert [site["blame"] for site in sites].count(name) == count
    assert "is not path, line" in refusal("top", wrappers, "--group-by", "colour")
