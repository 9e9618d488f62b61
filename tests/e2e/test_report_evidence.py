"""What the report shows of the scan, of noise, of Python, and of how it was made."""
import random
import re
from pathlib import Path

import pytest

from report_page import KIB, in_both_browsers
from support import build, profile, series
from tool import heapsamp, heapsamp_json, row, write_snapshot

UNITS = {"B": 1, "KiB": KIB, "MiB": KIB ** 2}


def about(text):
    """The bytes that a figure of three digits stands for."""
    number, unit = text.split()
    return pytest.approx(float(number) * UNITS[unit], rel=0.006, abs=1)


def ends_of(text):
    return tuple(map(about, text.split("95% interval: ")[1].split(" to ")))


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ledger")
    heapsamp("run", "-q", "--sample-interval", 1, "--", build("report/ledger.cc", "-std=c++17"),
             "first line\nsecond\tline " + "x" * 300, cwd=folder)
    heapsamp("report", "heap", cwd=folder)
    return folder / "report.html"


def open_verdict(page, name, line=None):
    """Leaves only this verdict open, and returns its selector."""
    page.load(page.path, address="#verdicts?verdicts=all&open=")
    page.click(".verdict .title", name + (f"ledger.cc:{line}" if line else ""))
    return ".verdict.selected"


@in_both_browsers
def test_the_first_screen_has_lost_against_held_and_the_peak_as_leaks_has_them(page, ledger):
    found = heapsamp_json("leaks", ledger.parent / "heap")
    [run], sites = found["runs"], found["sites"]
    page.load(ledger)
    assert page.text("#headline") == run["headline"]
    assert page.text("#heap > p") == run["coverage"].replace("\n", " ")
    parts = {label: about(figure) for label, figure in page.facts("#heap").items()}
    assert parts["Lost"] == run["leaked_bytes"] == pytest.approx(1000 * 216 + 3 * KIB, abs=1300)
    assert sum(part.expected for part in parts.values()) == pytest.approx(
        sum(site["live_bytes"] for site in sites), rel=0.01)
    assert page.is_in_view("#heap") and page.is_in_view("#peak")
    assert page.texts("#peak .name") == ["sort_entries", "reserve_room", "load_rates"]
    assert page.texts("#peak b") == ["40.0 MiB", "24.0 MiB", "8.00 MiB"]
    page.click("#peak .shares button")
    assert page.text(".verdict.selected .title .name") == "sort_entries"
    page.click("#verdict-filter button", "All")
    assert page.texts(".verdict-head p") == [site["evidence"] for site in sites]
    assert page.texts(".verdict .badge") == [site["verdict"] for site in sites]


def test_a_lost_object_is_shown_with_its_members(page, ledger):
    [site] = [site for site in heapsamp_json("leaks", ledger.parent / "heap")["sites"] if site["members"]
              and site["reach"] == "lost"]
    page.load(ledger)
    first = ".verdict:first-child"
    assert page.texts(f"{first} .kind > *") == ["leak", "lost"]
    assert page.texts(f"{first} .box code") == ["check_invoice", "name_customer"]
    assert page.texts(f"{first} .arrow.broken") == [""]
    assert about(page.text(f"{first} .members b")) == site["members"][0]["bytes"]
    assert "filled(200)" in page.text(f"{first} .members")
    page.click(".members button")
    assert page.text(".row.selected .name") == "name_customer"
    assert "Part of the finding at check_invoice" in page.text(".opened .part")
    page.click("#flame-measure button", "Lost")
    assert {frame.split(",")[0] for frame in page.frames()} >= {"check_invoice", "load_rates"}
    assert not any(frame.startswith("note_entry") for frame in page.frames())


def test_held_memory_has_its_chain_and_what_is_in_ram(page, ledger):
    sites = heapsamp_json("leaks", ledger.parent / "heap")["sites"]
    site = next(site for site in sites if site["blame"] == "note_entry")
    page.load(ledger)
    verdict = open_verdict(page, "note_entry", site["stack"][site["blame_frame"]]["line"])
    assert page.texts(f"{verdict} .root > *") == ["global", "journal"]
    assert site["holder"]["path"] == "journal->text"
    assert page.texts(f"{verdict} .box span") == ["global", "->text", site["type"]]
    assert page.text(f"{verdict} .holder") == "the global journal->text"
    verdict = open_verdict(page, "reserve_room")
    [resident] = [site["resident_bytes"] for site in sites if site["blame"] == "reserve_room"]
    shown, live = page.facts(verdict)["In RAM"].split(" of ")
    assert (about(shown), live) == (resident, "24.0 MiB")
    assert page.texts(f"{verdict} .figure")[-1] == f"24.0 MiB{shown} in RAM"


@in_both_browsers
def test_a_row_with_a_large_cache_and_a_tiny_leak_shows_both(page, ledger):
    page.load(ledger, address="#table?group=function&filter=load_rates")
    assert page.rows()[0] == "load_rates"
    leak, lost, other, held = page.texts(".row:first-child .mixed > *")
    assert (leak, lost, held) == ("leak", "3.00 KiB", "8.00 MiB") and other != "leak"
    page.click(".row .name")
    assert [part.split(" at ")[0] for part in page.texts(".opened .part")] == [
        "leak 3.00 KiB", f"{other} 8.00 MiB"]
    assert "grew" not in page.browser.execute_script(
        "return arguments[0].className", page.find(".frame", "load_rates"))


@pytest.fixture(scope="module")
def tickets(tmp_path_factory):
    """Each second 0x10 loses 1 KiB that owns 30 from 0x20 and 100 from 0x30, and 0x40 keeps 200 more."""
    folder = tmp_path_factory.mktemp("tickets")
    for second in range(1, 21):
        rows, lost = [], 131 * KIB * second
        for number, size in enumerate([1, 30, 100, 200], 1):
            blocks, held = 10 * second, size * KIB * second
            reach = [f"lost={blocks},{held},0,0", f"lost={blocks},{held},0,0 indirect={held} owners=1:{held}",
                     f"root=stack name=worker chain=4:{held // blocks}:{blocks}"][number // 2]
            rows += [row([16 * number + 1, 0x101], (blocks, held), id=number),
                     f"# reach scanned={held} {reach}\n"]
        scan = (f"scan cause=periodic number={second} elapsed={second} lost_blocks={30 * second} "
                f"lost_bytes={lost} sampled_lost_bytes={lost}")
        write_snapshot(folder / f"heap.{second:04}.heap", rows, elapsed=second, records=[scan])
    heapsamp("report", "heap", cwd=folder)
    return folder / "report.html"


def test_a_band_that_holds_members_says_so_and_gives_the_lines_own_change(page, tickets):
    page.load(tickets, address="#timeline?measure=difference&from=4&to=14")
    assert page.texts("#legend button:has(.scope) > span") == [
        "0x10 ", "1.92 MiB", "+1.28 MiB", "with 2 other lines", "this line alone", "15.0 KiB", "+10.0 KiB"]
    assert dict(zip(page.rows(), page.column("Difference")))["0x10"] == "+10.0 KiB"
    assert "0x10, with 2 other lines" in page.texts(".band-label")
    assert "0x10, with 2 other lines" in page.hover("#plot")
    assert page.texts(".verdict .scope") == ["with 2 other lines"]
    page.click(".row .name", "0x10")
    assert "includes members that other rows list" in page.text(".opened .part")


@pytest.mark.parametrize("width, height", [(1366, 650), (390, 660)])
def test_a_held_leaks_holder_is_on_the_first_screen(page, tickets, width, height):
    page.load(tickets, width=width, height=height)
    assert page.text("#holders").startswith("0x40 : held by the stack of the thread worker > ")
    assert page.is_in_view("#holders")


def test_a_line_that_loses_a_little_and_holds_much_is_counted_once(page, tmp_path):
    scan = "scan cause=periodic number=1 elapsed=9 lost_blocks=4 lost_bytes=4096 sampled_lost_bytes=4096"
    for second in range(1, 11):
        blocks = 1000 * min(second, 3)
        rows = [row([0x11], (blocks, blocks * KIB), (1000 * second, 1000 * second * KIB), id=1),
                f"# reach scanned={blocks * KIB} lost=4,4096,0,0\n" * (second > 8)]
        write_snapshot(tmp_path / f"heap.{second:04}.heap", rows, elapsed=second,
                       records=[scan] * (second > 8))
    page.report(tmp_path / "heap")
    assert page.texts(".mixed > *") == ["leak", "4.00 KiB", "plateau", "2.93 MiB"]
    assert not page.texts(".verdict.leak .sparkline, .row .sparkline.leak, .frame.grew")
    assert page.texts("#legend button") == ["0x10 2.93 MiB+1.95 MiB"]
    assert page.facts("#heap") == {
        "Lost": "4.00 KiB", "Held and growing": "0 B", "Held, not growing": "2.93 MiB"}


@in_both_browsers
@pytest.mark.parametrize("width", [1400, 390])
def test_long_names_can_be_told_apart_and_read_whole(page, ledger, width):
    whole = [site["blame"] for site in heapsamp_json("leaks", ledger.parent / "heap")["sites"]
             if "ShardedTable" in site["blame"]]
    page.load(ledger, width=width, address="#table?filter=ShardedTable")
    names = page.rows()
    assert len(set(names)) == 3 and all(name.endswith("::grow") for name in names)
    assert min(whole, key=len) in names and max(map(len, names)) < max(map(len, whole)) / 2
    assert sorted("double" in name for name in names) == [False, False, True]
    assert page.cut_off(".row .name, .row .place") == []
    page.click(".row .name", next(name for name in names if "double" in name))
    assert page.text(".row.selected .name") in whole
    assert page.cut_off(".row .name") == []


@in_both_browsers
def test_a_phone_fits_every_view_and_a_command_with_line_breaks_reads_normally(page, ledger, shop):
    for report in (shop, ledger):
        page.load(report, width=390, address="#table?verdicts=all&open=0.1.2.3.4.5.6.7.8.9&search=a")
        page.click(".row .name")
        assert page.browser.execute_script("return innerWidth") == 390
        assert page.cut_off("html, .top, section, .panel, .detail, #selection") == []
        assert "\\x" not in page.text("main") + page.browser.title
    assert " first line second line xxx" in page.text("#subject")


def test_a_filtered_report_says_so(page, shop):
    page.report(shop.parent / "heap", "--focus", "render_.*", "--hide", "xmalloc", "--wrapper", "cache_*")
    assert page.text("#filters").startswith("Filtered with --focus render_.* --hide xmalloc. ")
    assert page.is_in_view("#filters")
    assert "Blame follows --wrapper cache_*." in page.text("#footer")
    assert page.rows() == ["render_page"] * 2
    assert not page.load(shop).texts("#filters")


def test_every_warning_of_the_command_is_on_the_page(page, tmp_path):
    records = ["drops samples=12 shortened=3",
               "module id=1 start=0x1000 end=0x2000 bias=0 main=1 build_id=abcd path=/gone/server"]
    for second in range(1, 4):
        path = write_snapshot(tmp_path / f"heap.{second:04}.heap", [row([0x1011], (1, 64))], elapsed=second,
                              records=records)
    (tmp_path / "heap.0004.heap").write_text(path.read_text()[:-20])
    warnings = re.findall("warning: (.*)", heapsamp("report", "heap", cwd=tmp_path).stderr)
    assert len(warnings) == 4
    page.load(tmp_path / "report.html").click("#notes summary")
    for warning in warnings:
        assert f"Warning: {warning}." in page.texts("#notes p")
    assert "12 samples could not be recorded, so a leak of any size may be missing" in page.text("#notes")


def test_a_program_without_names_is_explained(page, tmp_path):
    profile([build("report/shop.c", "-s"), 10, 0], tmp_path)
    assert "is stripped, so most of its frames have no names" in page.report(tmp_path / "heap").text("#notes")


@pytest.mark.parametrize("ending, way, label, frame", [
    ("pb.gz", "growth", "Growth", "0x10, 1000 KiB"), ("heapprofile", "growth", "Growth", "0x10, 1000 KiB"),
    ("pb.gz", "shrinkage", "Shrinkage", "0x20, 100 KiB"), ("pb.gz", None, "Change", "0x10, +1000 KiB")])
def test_a_written_difference_is_labelled_as_one(page, steps, tmp_path, ending, way, label, frame):
    first, *_, last = series(steps.parent)
    heapsamp("diff", first, last, *["--only", way] * bool(way), "-o", tmp_path / f"diff.{ending}")
    heapsamp("convert", tmp_path / f"diff.{ending}", "-o", tmp_path / "again.pb.gz")
    for name in (f"diff.{ending}", "again.pb.gz"):
        page.report(tmp_path / name)
        assert page.text("#flame-caption") == f"{label} in live bytes"
        assert page.text("[aria-sort]") == page.texts("#tiles dt")[0] == label
        assert label.lower() in page.text("#headline") and "Live" not in page.text("main")
        assert page.frames()[2].startswith(frame)


def write_sampled_run(folder, seconds, interval=64 * KIB):
    """Sites that keep a share of their samples for ever, and the rest for a while."""
    draw = random.Random(1)
    sites = [(rate, kept, life) for rate in (2, 12, 80) for kept in (0, 0.05, 0.5) for life in (0.3, 3)]
    samples = [[(born := draw.uniform(0, seconds), born + (99 if draw.random() < kept else life))
                for _ in range(rate * seconds)] for rate, kept, life in sites]
    for second in range(1, seconds + 1):
        rows, width = [], 0.25 if second <= 4 else 0.5
        for number, blocks in enumerate(samples):
            live = [born for born, freed in blocks if born < second < freed]
            ever = sum(born < second for born, _ in blocks)
            births = [interval * sum(int(born / width) == bucket for born in live) for bucket in range(16)]
            rows += [row([0x11 + 16 * number, 0x1001], (len(live), len(live) * interval),
                         (ever, ever * interval), sizes="64,64", births=",".join(map(str, births)),
                         variance=f"0,{len(live) * interval ** 2},0,{ever * interval ** 2}",
                         peak=f"{len(live) * interval},{len(live) * interval ** 2}")] * (ever > 0)
        write_snapshot(folder / f"heap.{second:04}.heap", rows, elapsed=second, interval=interval,
                       records=[f"births width={width}", f"peak bytes={100 * interval} elapsed={second}"])


def test_intervals_and_noise_are_those_of_top_and_diff(page, tmp_path):
    write_sampled_run(tmp_path, 8)
    page.report(tmp_path / "heap")
    files, seen = series(tmp_path), set()
    for type, label in [("peak_space", "Peak"), ("inuse_space", "Live"), ("alloc_space", "Allocated")]:
        top = heapsamp_json("top", files[-1], "--type", type)
        title = page.find(f".row:first-child [data-label={label}] span").get_attribute("title")
        [site] = [site for site in top["sites"] if site["stack"][0]["function"] == page.rows()[0]]
        assert ends_of(title) == (site["low"], site["high"])
        if label == "Peak":
            assert ends_of(page.hover("#chart .peak")) == (top["total"]["low"], top["total"]["high"])
    for first, last in [(0, 7), (2, 3), (3, 6), (6, 7)]:
        diff = heapsamp_json("diff", files[first], files[last])
        page.load(page.path, address=f"#table?measure=difference&from={first}&to={last}")
        cells = page.browser.execute_script(
            "return [...document.querySelectorAll('[data-label=Difference] span')]"
            ".map((e) => [e.textContent, e.title])")
        shown = {name: cell for name, cell in zip(page.rows(), cells) if cell[0] != "–"}
        assert [text[0] == "~" for text, _ in shown.values()] == [
            site["within_noise"] for site in diff["sites"]]
        frames = {frame.split(",")[0]: frame.endswith("within noise") for frame in page.frames()}
        for site in diff["sites"]:
            name = site["stack"][0]["function"]
            text, title = shown[name]
            assert (text[0] == "~", *ends_of(title)) == (site["within_noise"], site["low"], site["high"])
            if name in frames:
                assert frames[name] == site["within_noise"]
                seen.add(site["within_noise"])
        assert ("~" in page.text("#legend .total")) == diff["total"]["within_noise"]
        assert page.texts("#table-noise")
    assert seen == {True, False}


SCRIPT = """import json
seen = []
def remember(number):
    seen.append(json.loads('"%s"' % ("x" * 1000 + str(number))))
def reserve():
    seen.append(bytearray(1 << 20))
for number in range(3000):
    remember(number)
reserve()
"""


@in_both_browsers
def test_python_frames_have_their_source_and_are_told_from_native_ones(page, tmp_path):
    (tmp_path / "job.py").write_text(SCRIPT)
    profile([Path("/usr/bin/python3"), "job.py"], tmp_path, allocation_interval="2M")
    page.report(tmp_path / "heap", "--type", "peak_space")
    page.click(".row .title", "remember")
    assert page.texts(".opened .blamed.python > *") == [
        "remember", "pyjob.py:4", SCRIPT.split("\n")[3].strip()]
    assert page.texts(".opened li:not(.python, .gap)")
    assert not page.texts(".opened li:not(.python) .language")
    assert "Python" in page.text("#flame-key")
    assert page.find(".frame.python", "remember") and page.find(".frame:not(.python)", "__libc_start")
    page.click("#flame-language button", "Python only")
    assert page.frames()[1].startswith("<module>")
    assert any(text.startswith("job <module>") for text in page.texts(".frame.python"))
    page.press("f")
    assert page.focused().startswith("remember,")


def test_an_attached_profile_is_labelled(page, steps, tmp_path):
    path = write_snapshot(tmp_path / "one.heap", [row([0x11], (1, 64))], records=["sampling attached=1"])
    assert page.report(path).text("#facts .badge") == "attached"
    assert page.text("#heap > p") == heapsamp_json("leaks", path)["runs"][0]["coverage"].replace("\n", " ")
    assert not page.load(steps).texts(".attached, #flame-language, #processes")


def test_the_page_opens_before_an_exit_that_frees_only_the_leak(page, tmp_path):
    for second in range(1, 21):
        leak = 0 if second == 20 else 100 * second
        rows = [row([0x11], (leak, leak * KIB), (100 * second, 100 * second * KIB), id=1),
                row([0x21], (1, 9000 * KIB), id=2)]
        path = write_snapshot(tmp_path / f"heap.{second:04}.heap", rows, elapsed=second,
                              trigger="exit" if second == 20 else None)
    # A late buffer hides the teardown in the heap's sum.
    path.write_text(path.read_text().replace("\nMAPPED", row([0x31], (1, 2000 * KIB), id=3) + "\nMAPPED"))
    page.report(tmp_path / "heap")
    assert page.text("h1").startswith("1 leak")
    assert any(frame.startswith("0x10, 1.86 MiB") for frame in page.frames())


def test_a_teardown_has_its_own_time_and_place_and_the_peak_lies_within_the_run(page, tmp_path):
    for number, second in enumerate([*range(1, 11), 11.31, 11.32], 1):
        is_exit, size = number == 12, 1000 * number * KIB
        scan = ["scan cause=exit number=1 elapsed=10.8", f"peak bytes={size} elapsed=11.3"] * is_exit
        rows = [row([0x11], (1, 64 if is_exit else size), (1, size))]
        write_snapshot(tmp_path / f"heap.{number:04}.heap", rows, elapsed=second,
                       trigger="exit" if is_exit else None, records=scan)
    page.report(tmp_path / "heap")
    assert " · 11.3 s · " in page.text("#facts") and "at 11.3 s" in page.texts("#tiles .hint")
    page.load(page.path, address="#timeline?from=10&to=11")
    assert page.text("#range") == "A 11.31 s → B exit, 11.32 s"
    assert page.find("#handle-to").rect["x"] - page.find("#handle-from").rect["x"] >= 20
