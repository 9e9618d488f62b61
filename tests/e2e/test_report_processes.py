"""The report of a run with several processes."""
import re

import pytest
from selenium.webdriver import Keys

from report_page import in_both_browsers
from support import build
from tool import heapsamp, heapsamp_json, row, write_snapshot


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    heapsamp("run", "-q", "--", build("report/workers.c"), cwd=folder)
    heapsamp("report", "heap", cwd=folder)
    return folder / "report.html"


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """120 processes. Each holds a KiB more than the one before it, and job 7 also grows."""
    folder = tmp_path_factory.mktemp("crowd")
    for job in range(120):
        for second in range(1, 9 if job == 7 else 2):
            rows = [row([0x1001 + 16 * job, 0x101], (1, (job + 1) << 10))]
            rows += [row([0x21, 0x101], (second, second << 13))] * (job == 7)
            write_snapshot(folder / f"heap_{1000 + job}.{second:04}.heap", rows, run=f"{job + 1:x}",
                           elapsed=second, pid=1000 + job % 119, records=[f"command line=/bin/job%20{job}"])
    return folder


@in_both_browsers
def test_the_smallest_workers_leak_comes_first_and_every_process_is_a_click_away(page, workers):
    runs = heapsamp_json("leaks", workers.parent / "heap")["runs"]
    page.load(workers)
    assert page.text(".verdict.leak .title .name") == "log_request"
    assert page.text("#process-count") == "1 of 5 leaking"
    assert page.text(".process:first-child[aria-current] .blame") == "log_request"
    assert page.is_in_view(".verdict.leak .title") and page.is_in_view(".process:last-child")
    shown, master = {}, int(page.text(".process:last-child > :nth-child(2)").split()[1])
    assert page.texts(".role") == [f"child of {master}"] * 4 + ["master of 4"]
    for place in (2, 3, 4, 5, 1):
        page.follow(lambda: page.click(f".process:nth-child({place})"))
        pid = int(re.search(r"pid (\d+)", page.text("#facts"))[1])
        assert f"pid {pid}" in page.text("[aria-current]")
        shown[pid] = page.text("#headline")
        if place == 2:
            assert page.frames()[-1].startswith("fill_cache, 30.0 MiB")
            assert page.rows() == ["fill_cache"]
            assert page.text("#process-name") == (
                f"One of 5 processes: child of {master}. One other leaks.")
    assert shown == {run["pid"]: run["headline"] for run in runs}


def test_another_process_keeps_the_measure_but_not_the_mark_and_back_returns(page, workers):
    page.load(workers).click("th button", "Allocations")
    page.click(".row .name", "log_request")
    page.follow(lambda: page.press("]"))
    assert (page.text("[aria-sort]"), page.rows()) == ("Allocations", ["fill_cache"])
    assert not page.texts("#selection")
    assert page.is_in_view("#headline")
    page.browser.refresh()
    assert page.rows() == ["fill_cache"]
    page.follow(page.browser.back)
    assert page.text(".row.selected .name") == "log_request"


def test_a_process_that_crashed_says_so_and_the_others_tell_of_it(page, tmp_path):
    write_snapshot(tmp_path / "heap.0001.heap", [row([0x11], (1, 900))], trigger="exit")
    write_snapshot(tmp_path / "heap_8.0001.heap", [row([0x11], (1, 64))], run="2", pid=8, trigger="killed",
                   records=["reason text=Killed%20by%20SIGSEGV"])
    page.report(tmp_path / "heap")
    page.load(page.path, address="#summary?process=7")
    assert page.text("#process-name").endswith(" 1 other was killed or crashed.")
    assert not page.texts("#ending")
    assert not page.browser.execute_script(
        "return [...document.querySelectorAll('.process .remark')].some((e) => e.offsetWidth < 130)")
    page.follow(lambda: page.click(".process .ending", "crashed: SIGSEGV"))
    assert page.text("#ending").startswith("It crashed with SIGSEGV") and page.is_in_view("#ending")


def test_many_processes_are_folded_paged_filtered_and_ordered(page, crowd):
    page.report(crowd)
    commands = ".process > code:first-child"
    assert page.texts(commands) == ["job 7", "job 119", "job 118", "job 117"]
    assert page.text(".alike") == "116 more of job"
    page.click(".alike")
    assert len(page.texts(commands)) == 50
    page.click("#process-more")
    assert len(page.texts(commands)) == 100
    page.click("#process-order button", "Largest")
    assert page.texts(commands)[0] == "job 119"
    # Two processes have had this pid.
    page.find("#process-filter").send_keys(Keys.BACKSPACE * 3, "1000")
    assert page.texts(commands) == ["job 119", "job 0"]
    page.follow(lambda: page.click(".process:last-child"))
    page.load(page.path, address=page.address())
    assert (page.text("#subject"), page.frames()[0]) == ("/bin/job 0", "all, 1.00 KiB, 100.0%")


def test_past_the_budget_a_healthy_process_has_only_its_headline(page, crowd):
    page.report(crowd, "--max-changes", 40)
    page.follow(lambda: page.click(".process", "job 118"))
    assert page.rows()
    page.follow(lambda: page.click(".process", "job 117"))
    assert page.text("#headline").startswith("No leak found")
    assert "give only its files, from " in page.text("#notes")
    assert not page.texts("main h2")
    page.follow(page.browser.back)
    assert page.rows()


def test_on_a_phone_the_list_is_folded_above_the_leak(page, workers):
    page.load(workers, width=390)
    assert page.is_in_view("#headline") and not page.is_in_view(".process")
    page.click("#processes summary")
    page.follow(lambda: page.click(".process:nth-child(2)"))
    assert page.text("#headline").startswith("No leak found") and not page.is_in_view(".process")
