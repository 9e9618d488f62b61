"""The account of a process's memory, and the gates that rest on it."""
import pytest
from pytest import approx

from simulated import MB, Line, first_row, flat, only_run, rising, simulate
from support import build
from tool import heapsamp, heapsamp_json, row, write_snapshot

ASIDE = ["sampling aside=1", "allocator name=glibc"]
JOB = {"ending": "exit", "activity": "cpu=10 waits=2"}


def mapping(size, resident=None, module="library"):
    return Line(size, module=module, aside=True, reach={"resident": resident or size})


def test_the_terms_add_up_and_the_maker_of_what_is_unseen_leads(tmp_path):
    sizes = {"stacks": 4, "globals": 3, "profiler": 2, "arenas": 25, "swap": 10, "anonymous": 114}
    heap = simulate(tmp_path, Line(rising(20 * MB), reach={"resident": rising(20 * MB)}, size=10000),
                    mapping(flat(8000 * MB), rising(90 * MB)), scans=[1], records=ASIDE, **JOB,
                    memory={key: rising(size * MB) for key, size in sizes.items()})
    run = only_run(heap)
    (maker,) = run["account"].pop("makers")
    assert run["account"] == approx({
        "bytes": 124 * MB, "heap": 20 * MB, "allocator": 5 * MB, "mappings": 90 * MB, "stacks": 4 * MB,
        "globals": 3 * MB, "filtered": 0, "profiler": 2 * MB, "unexplained": 0, "runtime": None})
    assert (maker["module"], maker["bytes"], run["unseen_bytes"]) == ("/usr/lib/libpool.so", 90 * MB, 90 * MB)
    assert run["headline"] == ("Cannot tell whether it leaks: 85.8 MiB of growth outside malloc is unseen, "
                               "mapped by libpool.so.")
    assert heapsamp_json("top", tmp_path / "heap.0020.heap")["total"]["value"] == 20 * MB
    assert "of growth is unseen" in heapsamp("leaks", heap, "--fail-above", "50M", status=1).stderr
    heapsamp("leaks", heap, "--fail-above", "50M", "--allow-blind")


@pytest.mark.parametrize("module, words", [("node", "--heap-prof"), ("php", "USE_ZEND_ALLOC=0")])
def test_a_runtimes_heap_comes_with_the_setting_that_opens_it(tmp_path, module, words):
    heap = simulate(tmp_path, mapping(rising(90 * MB), module=module), Line(rising(MB)), records=ASIDE,
                    memory={"anonymous": rising(91 * MB)})
    run = only_run(heap)
    assert "'s " in run["headline"].partition("Besides, 1 leak")[0] and words in run["rss_explanation"]


@pytest.mark.parametrize("records, words",
                         [([], "PYTHONMALLOC"), (["python_frame id=1 line=1"], "greenlets")])
def test_python_maps_no_object_heap_while_its_objects_are_recorded(tmp_path, records, words):
    heap = simulate(tmp_path, mapping(rising(90 * MB), module="python"), records=ASIDE + records,
                    memory={"anonymous": rising(90 * MB)})
    assert words in only_run(heap)["rss_explanation"]


def test_an_early_scan_does_not_make_later_blocks_untouched(tmp_path):
    line = Line(rising(200 * MB), size=100_000, reach={"resident": rising(100 * MB)})
    run = only_run(simulate(tmp_path, line, scans=[0.1], memory={"anonymous": rising(190 * MB)}))
    assert (run["account"]["heap"], run["unseen_bytes"]) == (190 * MB, 0)


def test_the_programs_own_mappings_are_judged_as_lines_and_count_once(tmp_path):
    heap = simulate(tmp_path, mapping(rising(50 * MB), module="own"), records=ASIDE, scans=[0.9],
                    memory={"anonymous": rising(50 * MB)})
    report = heapsamp_json("leaks", heap, "--fail-above", "60M")
    assert [(site["verdict"], site["kind"], site["growth_bytes"]) for site in report["sites"]] == [
        ("leak", "mmap", 50 * MB)]
    assert report["runs"][0]["unseen_bytes"] == 0


@pytest.mark.parametrize("heap, other, is_mapped, is_unseen, is_headline", [
    (0, 0.5, True, False, False), (0, 2, True, True, True), (100, 20, True, True, False),
    (100, 70, True, True, True), (100, 4, False, False, False), (100, 15, False, True, False)])
def test_unseen_growth_counts_above_the_noise_and_leads_when_it_is_large(tmp_path, heap, other, is_mapped,
                                                                         is_unseen, is_headline):
    lines = [Line(rising(heap * MB), size=100_000), *[mapping(rising(other * MB))] * is_mapped]
    run = only_run(simulate(tmp_path, *lines, records=ASIDE, **JOB,
                            memory={"anonymous": rising((heap + other) * MB)}))
    assert (run["unseen_bytes"] > 0, "unseen" in run["headline"]) == (is_unseen, is_headline)


@pytest.mark.parametrize("count, unseen", [(20, 0), (5, 90 * MB)])
def test_a_services_start_up_is_no_growth_if_a_snapshot_shows_it(tmp_path, count, unseen):
    heap = simulate(tmp_path, mapping(flat(90 * MB)), records=ASIDE, count=count,
                    memory={"anonymous": flat(90 * MB)})
    assert only_run(heap)["unseen_bytes"] == unseen


@pytest.mark.parametrize("allocator, size, extra, cause", [
    ("glibc", 32, 50, "allocator_overhead"), ("mimalloc", 1000, 20, "tracked"),
    ("mimalloc", 1000, 90, "unexplained"), ("glibc", 1000, 50, "unexplained")])
def test_an_allocator_without_figures_is_allowed_its_rounding(tmp_path, allocator, size, extra, cause):
    run = only_run(simulate(tmp_path, Line(rising(100 * MB), size=size), **JOB,
                            records=[f"allocator name={allocator}"],
                            memory={"anonymous": rising((100 + extra) * MB)}))
    assert (run["rss_cause"], run["unseen_bytes"] > 0) == (cause, cause == "unexplained")


@pytest.mark.parametrize("kept, threads, python, advice", [
    (20, 1, False, "malloc_trim(0), or"), (20, 8, False, "MALLOC_ARENA_MAX"), (20, 8, True, "Python keeps"),
    (4, 8, False, None)])
def test_advice_is_what_would_change_the_largest_term(tmp_path, kept, threads, python, advice):
    line = Line(flat((kept + 1) * MB), lambda time: (1 + kept * (time < 0.3)) * MB, size=100_000)
    memory = {"anonymous": flat((kept + 1) * MB), "threads": flat(threads), "stacks": flat(1),
              "arenas": flat(1 if python else (kept + 1) * MB)}
    records = ASIDE + ["python_frame id=1 function=f line=1 file=a.py"] * python
    text = only_run(simulate(tmp_path, line, records=records, memory=memory))["rss_explanation"]
    assert advice in text if advice else "fragmentation" not in text
    assert ("MALLOC_ARENA_MAX" in text) == (advice == "MALLOC_ARENA_MAX")


@pytest.mark.parametrize("flags", [["--ignore", "0x10"], ["--focus", "0x30"]])
def test_what_a_filter_leaves_out_is_no_story_about_rss(tmp_path, flags):
    heap = simulate(tmp_path, Line(rising(90 * MB)), mapping(rising(40 * MB)), Line(flat(MB)), records=ASIDE,
                    memory={"anonymous": rising(91 * MB if "--ignore" in flags else 131 * MB)})
    run = only_run(heap, *flags, "--ignore", "libpool", "--fail-above", "1M")
    assert (run["headline"], run["rss_cause"]) == ("No leak found.", "tracked")
    assert run["account"]["filtered"] >= 90 * MB


@pytest.mark.parametrize("record, words", [
    ("sampling unhooked=jemalloc", "(jemalloc), which is not hooked"),
    ("scan_skipped cause=exit reason=no%20memory", "skipped: no memory")])
def test_a_gate_fails_when_it_is_blind_unless_that_is_accepted(tmp_path, record, words):
    heap = simulate(tmp_path, Line(flat(1000)), records=[record])
    assert words in heapsamp("leaks", heap, "--fail-above", "1G", status=1).stderr
    heapsamp("leaks", heap, "--fail-above", "1G", "--allow-blind")


def test_a_missing_process_is_named_and_fails_the_gate(tmp_path):
    heap = simulate(tmp_path, Line(flat(1000)))
    write_snapshot(tmp_path / "heap_8.0001.heap", [], run="8", pid=8,
                   records=["command line=./helper", "missing reason=it%20is%20static"])
    report = heapsamp_json("leaks", heap, "--fail-above", "1G", status=1)
    assert report["missing_processes"] == [{"pid": 8, "command": "./helper", "reason": "it is static"}]
    assert "1 other could not be profiled" in report["runs"][0]["headline"]
    assert "process 8 (./helper) was not profiled" in heapsamp("leaks", heap).stdout.splitlines()[0]
    heapsamp("leaks", heap, "--fail-above", "1G", "--allow-blind")
    heapsamp("leaks", tmp_path / "heap_8", "--fail-above", "1G", "--allow-blind", status=1)


@pytest.mark.parametrize("deviation, is_unseen", [(10, False), (4, True)])
def test_the_noise_of_sampling_is_not_unseen_growth(tmp_path, deviation, is_unseen):
    line = Line(flat(100 * MB), size=100_000, variance=f"0,{(deviation * MB) ** 2}")
    run = only_run(simulate(tmp_path, line, records=ASIDE, **JOB, memory={"anonymous": flat(120 * MB)}))
    assert (run["unseen_bytes"] > 0) == is_unseen


@pytest.mark.parametrize("grown, is_current", [(0.05, True), (0.25, False)])
def test_the_allocators_figures_hold_until_the_heap_has_changed(tmp_path, grown, is_current):
    def size(time):
        return 100 * MB + rising(grown * 100 * MB, start=0.5)(time)

    records = [f"allocator name=glibc allocated={100 * MB} held={100 * MB} elapsed=0.5"]
    run = only_run(simulate(tmp_path, Line(size), records=records, memory={"anonymous": size}))
    assert (run["allocator_held"] is not None) == is_current


@pytest.mark.parametrize("fills, unseen", [(1, 0), (0.5, 1)])
def test_mappings_that_have_stopped_growing_are_unseen_while_they_fill(tmp_path, fills, unseen):
    size = rising(50 * MB, stop=0.1)
    heap = simulate(tmp_path, mapping(size, module="own"), records=ASIDE,
                    memory={"anonymous": lambda time: size(time) * (fills + unseen * time / 2)})
    assert (only_run(heap)["unseen_bytes"] > 0) == bool(unseen)


def test_run_records_mappings_aside_and_notices_a_process_without_the_shim(tmp_path):
    script = ("import mmap, subprocess\n"
              "kept = [mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE) for _ in range(40)]\n"
              "for part in kept: part.write(b'x' * len(part))\n"
              "subprocess.run(['/bin/sleep', '1'], env={})")
    said = heapsamp("run", "--", "/usr/bin/python3", "-c", script, cwd=tmp_path).stderr
    assert "(/bin/sleep 1) was not profiled: it was started without LD_PRELOAD" in said
    report = heapsamp_json("leaks", tmp_path / "heap")
    assert [process["command"] for process in report["missing_processes"]] == ["/bin/sleep 1"]
    account = report["runs"][0]["account"]
    assert account["mappings"] == approx(40 << 20, rel=0.02)
    assert account["makers"][0]["blame"] in ("<module>", "<listcomp>")
    assert account["stacks"] > 0 and account["globals"] > 0 and account["unexplained"] < MB
    peak = heapsamp_json("top", report["runs"][0]["last_file"], "--type", "peak_space")
    assert peak["total"]["value"] < 20 * MB


@pytest.mark.parametrize("place, stop, run_kind, is_unseen", [
    ("globals", 1, {}, True), ("globals", 0.3, {}, False), ("globals", 0.3, JOB, True),
    ("stacks", 1, {}, True), ("stacks", 0.3, {}, False), ("stacks", 1, JOB, True)])
def test_globals_and_stacks_are_unseen_while_they_fill(tmp_path, place, stop, run_kind, is_unseen):
    size = rising(40 * MB, stop=stop)
    heap = simulate(tmp_path, Line(flat(1000)), records=ASIDE, **run_kind,
                    memory={"anonymous": size, "stacks": flat(1), place: size})
    run = only_run(heap)
    assert (f"is unseen, in {place}" in run["headline"]) == is_unseen
    assert run["unseen_bytes"] == approx(38 * MB * is_unseen, rel=0.06)
    heapsamp("leaks", heap, "--fail-above", "10M", status=int(is_unseen))


@pytest.mark.parametrize("place", ["globals", "break"])
def test_a_short_job_that_fills_memory_past_the_hooks_is_not_cleared(tmp_path, place):
    said = heapsamp("run", "--", build("leaks/unhooked.c"), place, cwd=tmp_path).stderr
    assert "Cannot tell whether it leaks" in said and "is unseen" in said


def test_shared_memory_is_not_put_down_to_direct_system_calls(tmp_path):
    run = only_run(simulate(tmp_path, Line(flat(1000)), records=ASIDE,
                            memory={"anonymous": flat(MB), "shared": rising(40 * MB), "stacks": flat(1)}))
    assert "is unseen, in shared memory" in run["headline"]
    assert "MMAP=1" in run["rss_explanation"] and "system calls" not in run["rss_explanation"]


@pytest.mark.parametrize("size, stop, is_attached, is_unseen", [
    (flat(99 * MB), 1, True, False), (rising(40 * MB), 1, True, True),
    (flat(99 * MB), 0.3, False, False), (flat(99 * MB), 1, False, True)])
def test_touching_shared_buffers_of_a_fixed_size_is_not_unseen(tmp_path, size, stop, is_attached, is_unseen):
    memory = {"anonymous": flat(MB), "shared": rising(40 * MB, stop=stop), "shared_size": size,
              "stacks": flat(1)}
    records = [*ASIDE, f"sampling attached={int(is_attached)}"]
    headline = only_run(simulate(tmp_path, Line(flat(1000)), records=records, memory=memory))["headline"]
    assert ("is unseen" if is_unseen else "within shared memory of a fixed size") in headline


def test_a_mapping_that_grows_by_mremap_is_a_leak(tmp_path):
    for step in range(1, 21):
        size, taken = step * MB, step * (step + 1) // 2 * MB
        mapped = row([0x10011], (0, 0), (0, 0), id=1, kind="mmap", aside=f"1,{size},{step},{taken}",
                     sizes=f"{MB},{size}", births="0," * ((step - 1) // 2) + str(size))
        write_snapshot(tmp_path / f"heap.{step:04}.heap", [mapped], run="7", pid=7, elapsed=step / 2,
                       records=[*ASIDE, "births width=1", f"memory rss={size} anonymous={size}",
                                "module id=1 start=0x10000 end=0x20000 bias=0x10000 main=1 path=/srv/app"])
    site = first_row(tmp_path / "heap")
    assert site["verdict"] == "leak" and "by reallocating" in site["evidence"]


@pytest.mark.parametrize("cause, words", [("disk", "was full"), ("fork", "before it had published")])
def test_dropped_samples_are_put_down_to_their_cause(tmp_path, cause, words):
    heap = simulate(tmp_path, Line(flat(1000)), records=[f"drops samples=3 cause={cause}"])
    text = heapsamp("leaks", heap).stdout
    assert words in text and "short of memory" not in text


def test_the_account_is_from_before_a_teardown_that_only_unmaps(tmp_path):
    def held(share):
        return 40 * MB if share < 1 else MB

    heap = simulate(tmp_path, mapping(flat(40 * MB), held), Line(flat(MB)), records=ASIDE, **JOB,
                    memory={"anonymous": lambda share: held(share) + MB})
    assert only_run(heap)["account"]["bytes"] == 41 * MB


def test_measured_mappings_come_before_a_heap_that_sampling_overestimates(tmp_path):
    line = Line(flat(9 * MB), size=100_000, reach={"resident": flat(9 * MB)})
    heap = simulate(tmp_path, line, mapping(flat(40 * MB)), scans=[0.5], records=ASIDE, **JOB,
                    memory={"anonymous": flat(44 * MB)})
    account = only_run(heap)["account"]
    assert (account["mappings"], account["heap"]) == (40 * MB, 4 * MB)


def test_the_account_is_from_before_a_teardown_that_a_snapshot_caught_halfway(tmp_path):
    def size(time):
        return (40 if time < 0.97 else 30 if time < 1 else 1) * MB

    line = Line(flat(40 * MB), size, module="library", aside=True)
    heap = simulate(tmp_path, line, count=40, records=ASIDE, **JOB, memory={"anonymous": size})
    assert only_run(heap)["account"]["mappings"] == 40 * MB
