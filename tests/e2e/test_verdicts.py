"""The rules of docs/internals/verdicts.md, each on a simulated run to either side of it."""
import pytest
from pytest import approx

from simulated import MB, Line, first_row, flat, only_run, rising, simulate
from tool import heapsamp, heapsamp_json

BUSY, IDLE = "cpu=10 waits=2", "cpu=1 waits=1000"


def rows(*words):
    return [site for site in heapsamp_json("leaks", *words)["sites"] if site["verdict"] == "leak"]


@pytest.mark.parametrize("ending", ["exit", "SIGINT", "SIGKILL"])
@pytest.mark.parametrize("teardown, left", [(0, 1), (0.02, 0), (0.25, 0), (0.1, 0.7)])
def test_the_way_a_service_ends_does_not_change_its_leak(tmp_path, ending, teardown, left):
    taken = rising(80 * MB, stop=1 - teardown)
    freed = rising((1 - left) * 80 * MB, start=1 - (teardown or 1))
    heap = simulate(tmp_path, Line(taken, lambda time: taken(time) - freed(time)), ending=ending, count=40,
                    activity=IDLE)
    (leak,) = rows(heap)
    assert leak["growth_bytes"] == approx(80 * MB, rel=0.05)


@pytest.mark.parametrize("ending, name, words", [
    ("exit", "exit", None), ("SIGKILL", "killed", "It was killed by SIGKILL after 10.0 s."),
    ("SIGSEGV", "crashed", "It crashed with SIGSEGV after 10.0 s.")])
def test_the_answer_says_how_it_ended_and_what_held_the_memory(tmp_path, ending, name, words):
    lines = Line(flat(200 * MB)), Line(flat(MB)), Line(rising(900 * MB), flat(0))
    heap = simulate(tmp_path, *lines, ending=ending)
    text = heapsamp("leaks", heap).stdout
    assert only_run(heap)["ending"] == name and (words in text if words else "It " not in text)
    assert [line.split()[:2] for line in text.splitlines() if " app+" in line] == [["steady", "app+0x10"]]


def in_two_paces(size, rush, pace):
    return lambda time: size * (min(time, rush) + pace * max(0, time - rush)) / rush


@pytest.mark.parametrize("rush, pace, later, verdict", [
    (0.5, 0.003, 0.003, "leak"), (0.15, 0.001, 0.001, "leak"), (0.5, 0.25, 0.25, "leak"),
    (0.5, 0.05, 0, "plateau"), (0.7, 0, 0, "leak"), (0.4, 0, 0, "unsure"), (0.1, 0, 0, "plateau")])
def test_a_quiet_spell_is_no_plateau_unless_the_work_shows_one(tmp_path, rush, pace, later, verdict):
    heap = simulate(tmp_path, Line(in_two_paces(900 * MB, rush, later)),
                    Line(in_two_paces(1000 * MB, rush, pace), flat(0)), ending="SIGKILL")
    site = first_row(heap, "--fail-above", "1T")
    assert site["verdict"] == verdict and site["growth_bytes"] > 400 * MB
    heapsamp("leaks", heap, "--fail-above", "100M", status=int(verdict != "plateau"))


def test_growth_that_fades_with_the_load_is_a_leak_but_not_under_an_even_load(tmp_path):
    def fading(size):
        return lambda time: size * (1 - 0.1 ** time)

    for load, verdict in (fading(900 * MB), "leak"), (rising(900 * MB), "unsure"):
        heap = simulate(tmp_path, Line(fading(9 * MB)), Line(load, flat(0)))
        assert first_row(heap)["verdict"] == verdict


def test_growth_that_no_snapshot_follows_to_the_end_is_unsure(tmp_path):
    line = Line(rising(9 * MB, stop=0.5), lambda time: rising(9 * MB, stop=0.5)(time) * (time < 1))
    simulate(tmp_path, line, ending="exit", activity=IDLE)
    files = sorted(tmp_path.iterdir())
    assert "no snapshot shows the rest" in first_row(*files[:10], files[-1])["evidence"]


def test_one_snapshot_of_a_line_with_only_recent_blocks_is_unsure(tmp_path):
    heap = simulate(tmp_path, Line(rising(9 * MB, start=0.7), rising(7 * MB, start=0.7)), count=1)
    assert "Holds mostly recent blocks" in first_row(heap)["evidence"]


def test_one_more_snapshot_of_an_idle_service_does_not_clear_it(tmp_path):
    heap = simulate(tmp_path, Line(rising(800 * MB, stop=0.25)), count=40)
    files = sorted(tmp_path.iterdir())
    for count in range(12, 41, 4):
        assert "No leak found" not in heapsamp("leaks", *files[:count], "--fail-above", "1M", status=1).stdout
    assert "763 MiB of growth may go on" in only_run(heap)["headline"]


@pytest.mark.parametrize("freed, verdict", [(1, "plateau"), (0.2, "leak")])
def test_a_line_that_begins_to_free_its_oldest_blocks_is_bounded(tmp_path, freed, verdict):
    line = Line(rising(10 * MB), lambda time: 10 * MB * (time - freed * max(0, time - 0.86)))
    assert first_row(simulate(tmp_path, line, count=40))["verdict"] == verdict


@pytest.mark.parametrize("scans", [[1], [0.3, 0.5, 0.8], [0.2, 0.4, 0.7, 1]])
def test_a_line_that_loses_and_holds_has_a_rate_for_each(tmp_path, scans):
    line = Line(rising(40 * MB), reach={"lost": rising(10 * MB)})
    heap = simulate(tmp_path, line, scans=scans, ending="exit" if 1 in scans else "SIGKILL", activity=IDLE)
    assert [(site["reach"], site["bytes_per_second"], site["growth_bytes"]) for site in rows(heap)] == [
        ("held", approx(3 * MB, rel=0.02), approx(30 * MB, rel=0.02)),
        ("lost", approx(MB, rel=0.02), approx(10 * MB, rel=0.02))]


def test_a_cache_beside_a_loss_does_not_grow_with_it(tmp_path):
    line = Line(lambda time: (20 + 10 * time) * MB, reach={"lost": rising(10 * MB)})
    (leak,) = rows(simulate(tmp_path, line, scans=[1], ending="exit", activity=IDLE))
    assert (leak["reach"], leak["bytes_per_second"]) == ("lost", approx(MB))


def test_growing_leaks_lead_and_small_losses_in_installed_code_stay_out_of_the_headline(tmp_path):
    lines = [Line(flat(size), module=module, reach={"lost": flat(size)})
             for size, module in [(500_000, "library"), (50 * MB, "own"), (2 * MB, "library")]]
    heap = simulate(tmp_path, *lines, Line(rising(MB)), scans=[0.95])
    assert [site["growth_bytes"] for site in rows(heap)] == [MB, 50 * MB, 2 * MB, 500_000]
    assert only_run(heap)["headline"] == "3 leaks: 49.6 MiB lost and 977 KiB held."


@pytest.mark.parametrize("taken, scan, activity, reach, is_dropped", [
    (flat(MB), 0.9, IDLE, "lost", True), (flat(MB), 0.5, IDLE, "lost", False),
    (rising(MB), 0.5, BUSY, "lost", True), (rising(1000, 0.89, 0.9), 0.9, IDLE, "lost", False),
    (rising(MB), 0.9, IDLE, "held", None)])
def test_only_what_was_held_until_near_the_end_is_dropped_at_exit(tmp_path, taken, scan, activity, reach,
                                                                  is_dropped):
    line = Line(taken, reach={"lost": lambda time: taken(1) * (time == 1),
                              "late": lambda time: taken(scan) * (time == 1)})
    (leak,) = rows(simulate(tmp_path, line, scans=[scan, 1], ending="exit", activity=activity))
    assert (leak["reach"], leak["dropped_at_exit"]) == (reach, is_dropped)


def test_a_loss_that_workers_inherit_counts_once(tmp_path):
    def losing(size):
        return Line(size, reach={"lost": size})

    options = {"scans": [1], "ending": "exit", "activity": IDLE}
    heap = simulate(tmp_path, losing(flat(3 * MB)), **options)
    for pid, size in (8, flat(3 * MB)), (9, lambda time: 3 * MB + rising(MB, 0.2)(time)):
        simulate(tmp_path, losing(size), pid=pid, parent=7, forked=2, name=f"heap_{pid}", **options)
    assert sorted(site["growth_bytes"] for site in rows(heap)) == approx([MB, 3 * MB], rel=0.01)
    assert "counts in process 7" in heapsamp("leaks", tmp_path / "heap_8", "--fail-above", 0).stdout


@pytest.mark.parametrize("ending", ["exit", "SIGTERM"])
@pytest.mark.parametrize("parent, worker, verdict", [
    (BUSY, IDLE, "growing"), ("cpu=2 waits=3", BUSY, "growing"), ("cpu=2 waits=3", IDLE, "leak"),
    (f"{BUSY} listens=1", BUSY, "leak")])
def test_a_worker_is_judged_alike_whether_it_exits_or_its_parent_ends_it(tmp_path, ending, parent, worker,
                                                                         verdict):
    simulate(tmp_path, Line(flat(1000)), ending="exit", activity=parent)
    child = simulate(tmp_path, Line(rising(9 * MB, 0.1)), ending=ending, activity=worker, pid=8, parent=7,
                     forked=1, name="heap_8")
    assert first_row(child)["verdict"] == verdict


@pytest.mark.parametrize("seconds, verdict", [(0.1, "growing"), (0.5, "leak")])
def test_a_process_that_is_killed_as_it_starts_has_not_leaked(tmp_path, seconds, verdict):
    heap = simulate(tmp_path, Line(rising(MB)), ending="SIGHUP", seconds=seconds, activity=BUSY)
    assert first_row(heap)["verdict"] == verdict


@pytest.mark.parametrize("module, size, verdict", [
    ("node", 30 * MB, "unsure"), ("node", 150 * MB, "leak"), ("own", 30 * MB, "leak")])
def test_a_little_growth_in_a_runtime_may_await_its_collector(tmp_path, module, size, verdict):
    heap = simulate(tmp_path, Line(rising(size), module=module))
    assert first_row(heap)["verdict"] == verdict
    heapsamp("leaks", heap, "--fail-above", "10M", status=1)


@pytest.mark.parametrize("module, size, heap, verdict", [
    ("library", 500_000, 200 * MB, "unsure"), ("library", 500_000, 40 * MB, "leak"),
    ("library", 2 * MB, 900 * MB, "leak"), ("own", 500_000, 200 * MB, "leak")])
def test_a_trifle_of_growth_in_installed_code_is_unsure(tmp_path, module, size, heap, verdict):
    prefix = simulate(tmp_path, Line(rising(size), module=module), Line(flat(heap)))
    assert first_row(prefix)["verdict"] == verdict
    heapsamp("leaks", prefix, "--fail-above", 0, status=1)


@pytest.mark.parametrize("size, is_suppressed", [(30_000, True), (150_000, False)])
def test_a_small_loss_of_pythons_own_is_a_suppression_that_shows(tmp_path, size, is_suppressed):
    line = Line(flat(size), reach={"lost": flat(size)}, python="0:1")
    heap = simulate(tmp_path, line, scans=[0.9], records=["python_frame id=1 function=f line=1 file=a.py"])
    text = heapsamp("leaks", heap, "--hide", "^app", "--fail-above", 0, status=int(not is_suppressed)).stdout
    assert ("since Python loses a little" in text) == is_suppressed


@pytest.mark.parametrize("fall, verdict", [(8 * MB, "unsure"), (0, "leak")])
def test_python_objects_that_drift_between_lines_are_no_leak(tmp_path, fall, verdict):
    lines = Line(rising(9 * MB), rising(8 * MB)), Line(flat(9 * MB), lambda time: 9 * MB - fall * time)
    heap = simulate(tmp_path, *lines, records=["python_frame id=1 function=f line=1 file=a.py"])
    assert first_row(heap)["verdict"] == verdict


def test_what_is_left_beside_a_large_loss_must_outgrow_the_error(tmp_path):
    both = Line(lambda time: (9 + 101 * time) * MB, reach={"lost": rising(100 * MB)})
    assert [site["reach"] for site in rows(simulate(tmp_path, both, scans=[0.5, 1]))] == ["lost"]


@pytest.mark.parametrize("threads, verdict", [(8, "steady"), (30, "leak")])
def test_a_few_unjoined_threads_may_be_a_pool(tmp_path, threads, verdict):
    line = Line(flat(threads * 8192), size=8192, kind="thread")
    assert first_row(simulate(tmp_path, line, ending="exit"))["verdict"] == verdict


def test_a_line_that_imports_a_module_may_leak_besides(tmp_path):
    frames = ["python_frame id=1 function=serve line=1 file=/srv/a.py",
              "python_frame id=2 function=_find_and_load line=1 file=<frozen%20importlib._bootstrap>"]
    heap = simulate(tmp_path, Line(rising(90 * MB, 0.6, 0.7), module="library", python="1:2,1:1"),
                    Line(rising(2 * MB), module="library", python="1:1"), records=frames)
    assert [(site["blame"], site["growth_bytes"]) for site in rows(heap)] == [("serve", 2 * MB)]
