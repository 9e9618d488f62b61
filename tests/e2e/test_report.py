"""Clicks and types through the HTML report in a real browser."""
import json
import os
import re
from urllib.parse import quote_from_bytes

import pytest
from selenium.webdriver import ActionChains, Keys

from report_page import in_both_browsers
from support import PUBLIC, series
from tool import heapsamp, refusal, row, write_snapshot


@in_both_browsers
def test_the_leak_comes_first_with_its_evidence_and_source(page, shop):
    page.load(shop)
    first = ".verdict:first-child"
    assert page.text(f"{first} .badge") == "leak"
    assert page.text(f"{first} .title .name") == "session_open"
    assert page.text(f"{first} .verdict-head p")
    assert re.search(r"^\+.*/s.*2[34]\d B per request$", page.text(f"{first} .rate"))
    assert re.fullmatch(r"session_openshop\.c:\d+return xmalloc\(token_size\);",
                        page.text(f"{first} .blamed"))
    assert page.texts(f"{first} .wrapper code:first-child") == ["xmalloc"]
    facts = page.facts(first)
    assert facts["Live blocks at the end"] == "30,000"
    assert facts["Block size"] == "256 B – 384 B"
    assert facts["Thread"] == "http-worker"
    assert f"{len(series(shop.parent))} snapshots" in page.text("#facts")
    assert page.text("#resident p")


def test_a_suppressed_leak_is_not_counted(page, shop, tmp_path):
    (tmp_path / "known").write_text("leak:session_open\n")
    page.report(shop.parent / "heap", "--suppressions", tmp_path / "known")
    assert not page.texts(".leak")
    assert "session_open" in page.text(".verdict.suppressed p")


def test_rss_that_the_heap_does_not_explain_comes_first(page, tmp_path):
    for second in range(1, 13):
        write_snapshot(tmp_path / f"heap.{second:04}.heap", [row([0x11], (1, 4096))], elapsed=second,
                       records=[f"memory rss={second * 50 << 20} anonymous={second * 50 << 20}"])
    page.report(tmp_path / "heap")
    assert "HEAP_PROFILE_MMAP" in page.text("#resident:has(+ #verdict-list) p")
    assert page.texts(".gauges > *")[-3:] == ["600 MiB", "unexplained", ""]


@in_both_browsers
def test_a_verdict_is_shown_in_the_other_views(page, shop):
    page.load(shop)
    page.click("#verdict-filter button", "All")
    page.click(".verdict .name", "cache_thumbnail")
    assert page.text("#legend [aria-pressed=true] code") == "cache_thumbnail"
    assert page.text(".row.selected .name") == "cache_thumbnail"
    marked = page.browser.find_elements("css selector", ".frame.selected")
    assert [frame.get_attribute("aria-label").split(",")[0] for frame in marked][-3:] == [
        "render_page", "cache_thumbnail", "xmalloc"]
    page.click("#selection button", "Table")
    assert "96 * 96" in page.text(".opened .blamed")
    page.press(Keys.ESCAPE)
    assert not page.texts(".selected, #selection")


def test_churn_is_ranked_and_found_in_the_flame_graph(page, shop):
    page.load(shop)
    page.click("th button", "Allocations")
    assert (page.rows()[0], page.column("Allocations")[0]) == ("parse_headers", "240,000")
    page.click("th button", "Short-lived")
    assert page.rows()[:2] == ["parse_headers", "render_page"]
    assert page.column("Lifetime")[0] == "<10 µs"
    page.click(".row .name", "parse_headers")
    assert page.text(".verdict.selected .name") == "parse_headers"
    page.press("f")
    assert page.focused().startswith("parse_headers,")


def test_the_peak_holds_a_spike_that_is_gone_at_the_end(page, shop):
    page.load(shop)
    assert not any(frame.startswith("export_orders") for frame in page.frames())
    page.click("#flame-measure button", "Peak")
    assert any(frame.startswith("export_orders, 22.0 MiB") for frame in page.frames())
    assert page.rows()[0] == "export_orders"
    assert page.text("#chart .mark") == "peak " + page.frames()[0].split(", ")[1]


def test_rows_are_filtered_by_thread_and_by_caller(page, shop):
    page.load(shop)
    page.find("#table-filter").send_keys("HTTP-worker")
    assert set(page.column("Thread")) == {"http-worker"}
    page.find("#table-filter").send_keys(Keys.CONTROL, "a", Keys.NULL, "load_catalog")
    assert page.rows() == ["parse_product", "build_price_index"]
    page.press("nothing")
    assert page.text("#table-body") == "No row matches the filter."


@in_both_browsers
def test_dragging_picks_two_moments(page, steps):
    page.load(steps)
    plot = page.find("#plot")
    left, right = (page.find(f"#handle-{end}").rect["x"] + 10 for end in ("from", "to"))
    middle = plot.rect["x"] + plot.rect["width"] / 2
    at = [int(left + (right - left) * second / 10 - middle) for second in (7, 2)]
    (ActionChains(page.browser, duration=0).move_to_element_with_offset(plot, at[0], 0).click_and_hold()
     .move_to_element_with_offset(plot, at[1], 0).release().perform())
    assert "heap.0003.heap" in page.text("#tooltip")
    assert page.text("#flame-caption") == "Change in live bytes from A (2.00 s) to B (7.00 s)"
    assert page.frames() == ["all, +450 KiB", "0x100, +450 KiB", "0x10, +500 KiB", "0x20, -50.0 KiB"]
    assert page.find(".frame.shrank").accessible_name == "0x20, -50.0 KiB"
    assert page.column("Difference") == ["+500 KiB", "-50.0 KiB", "–"]
    assert page.text("#legend .total") == "Tracked heap880 KiB+450 KiB"
    assert page.text("#legend > :last-child") == "RSS2.57 MiB+450 KiB"
    page.click("#timeline-reset")
    assert page.frames()[0] == "all, +900 KiB"


def test_keys_pick_two_moments_that_never_cross(page, steps):
    page.load(steps)
    page.find("#handle-to").send_keys(Keys.LEFT, Keys.LEFT)
    assert page.text("#flame-caption") == "Live bytes at B (8.00 s)"
    assert page.column("Live") == ["800 KiB", "120 KiB", "50.0 KiB"]
    page.find("#handle-from").send_keys(Keys.END, Keys.RIGHT)
    assert page.text("#range") == "A 7.00 s → B 8.00 s"
    assert page.frames()[0] == "all, +90.0 KiB"


def test_a_thinned_timeline_keeps_its_ends_its_highest_point_and_true_values(page, tmp_path):
    for second in range(100):
        rows = [row([0x11], (1, 900 if second == 37 else 100 + second))]
        write_snapshot(tmp_path / f"heap.{second + 1:04}.heap", rows, elapsed=second)
    page.report(tmp_path / "heap", "--max-changes", 25)
    assert "holds 27 of the 100 snapshots" in page.text("#notes")
    assert page.frames()[0] == "all, 199 B, 100.0%"
    page.find("#handle-from").send_keys(Keys.RIGHT * 10)
    assert (page.text("#range"), page.frames()[0]) == ("A 37.0 s → B 99.0 s", "all, -701 B")


def test_tab_reaches_every_view_with_a_visible_focus(page, steps):
    page.load(steps)
    stops = []
    for _ in range(70):
        page.press(Keys.TAB)
        stops.append(page.browser.execute_script(
            "const e = document.activeElement, style = getComputedStyle(e.querySelector('b') ?? e);"
            "return [e.closest('section')?.id, e.role, style.outlineStyle]"))
        if stops[-1][0] == "table":
            break
    assert {section for section, _, _ in stops} == {None, "verdicts", "timeline", "flame", "table"}
    assert [role for _, role, _ in stops if role] == ["slider", "slider", "treeitem"]
    assert {outline for _, _, outline in stops} == {"solid"}


STACKS = "main;parse;copy 30\nmain;parse 10\nmain;draw;copy 20\nmain;draw;draw;fill 40\n"


@in_both_browsers
def test_the_flame_graph_zooms_by_mouse_and_by_keyboard(page):
    page.folded(STACKS)
    whole = page.frames()
    assert whole[:4] == ["all, 100, 100.0%", "main, 100, 100.0%", "draw, 60, 60.0%", "parse, 40, 40.0%"]
    width = page.find("#frames").rect["width"]
    assert page.find(".frame", "parse").rect["width"] == pytest.approx(0.4 * width, abs=2)
    page.click(".frame", "parse")
    zoomed = page.frames()
    assert zoomed[2:] == ["parse, 40, 40.0%", "copy, 30, 30.0%"]
    assert page.find(".frame", "copy").rect["width"] == pytest.approx(0.75 * width, abs=2)
    page.press(Keys.ESCAPE)
    assert page.frames() == whole
    page.press(Keys.HOME, Keys.DOWN, Keys.DOWN, Keys.RIGHT, Keys.ENTER)
    assert (page.frames(), page.focused()) == (zoomed, "parse, 40, 40.0%")


@in_both_browsers
def test_callers_callees_and_search_count_recursion_once(page):
    page.folded(STACKS)
    page.press("/", "DRAW")
    assert page.text("#flame-matches") == "Matches: 60, 60.0%"
    assert len(page.texts(".frame.match")) == 2
    page.click("#flame-direction button", "Callers")
    assert page.frames()[1:4] == ["copy, 50, 50.0%", "fill, 40, 40.0%", "parse, 10, 10.0%"]
    page.click(".frame", "copy")
    page.click("#flame-callers")
    assert page.frames()[1:4] == ["copy, 50, 100.0%", "parse, 30, 60.0%", "draw, 20, 40.0%"]
    page.click(".frame", "draw")
    page.click("#flame-callees")
    assert page.frames()[1:] == ["draw, 60, 100.0%", "draw, 40, 66.7%", "copy, 20, 33.3%", "fill, 40, 66.7%"]
    assert page.rows() == ["copy", "fill", "parse", "main", "draw"]
    assert page.column("With callees") == ["50", "40", "40", "100", "60"]


def test_every_one_of_many_small_frames_and_rows_can_be_reached(page):
    page.folded("".join(f"main;f{number:04} 1\n" for number in range(2000)))
    assert page.frames()[2:] == ["2,000 smaller, 2,000, 100.0%"]
    for count in ("2,000", "200", "20"):
        page.click(".frame", f"{count} smaller")
    assert page.frames()[-1].startswith("f0019, 1,")
    page.click("#table-more")
    assert (len(page.rows()), page.focused()) == (80, "f0040")
    page.click("th button", "Site")
    page.press(Keys.ENTER)
    assert page.rows()[:2] == ["main", "f1999"]


def test_a_narrow_frame_keeps_the_telling_part_of_its_name(page):
    name = "app::storage::Table<std::pair<int, long>>::rehash"
    page.folded(f"other 88\n{name} 12\n")
    assert page.find(".frame", name).text == "Table::rehash"


def test_a_very_deep_stack_opens(page):
    page.folded(";".join(f"f{level}" for level in range(20000)) + " 1\n")
    assert "zoom in for deeper frames" in page.text("#flame-caption")
    page.click(".frame", "f299,")
    assert page.frames()[-1].startswith("f588,")
    assert [frame.split(",")[0] for frame in page.frames()[:3]] == ["all", "⋮ 290 frames not shown", "f290"]
    assert page.hover(".gap").endswith("f288f289")
    page.press("/", "f150")
    assert page.texts(".gap.hides-match")
    page.click(".gap")
    assert page.frames()[1] == "⋮ 280 frames not shown"


def write_cpuprofile(path, name, file="", line=0):
    frame = {"scriptId": "1", "url": str(file), "lineNumber": line - 1, "columnNumber": 0}
    path.write_text(json.dumps({
        "nodes": [{"id": 1, "callFrame": {**frame, "functionName": "(root)", "url": ""}, "children": [2]},
                  {"id": 2, "callFrame": {**frame, "functionName": name}}],
        "startTime": 0, "endTime": 750000, "samples": [2, 2, 2], "timeDeltas": [0, 250000, 500000]}))
    return path


def test_cpu_profiles_keep_their_unit_and_are_summed(page, tmp_path):
    one, other = (write_cpuprofile(tmp_path / name, "spin") for name in ("one", "other"))
    page.report(one)
    assert page.texts("h2") == ["Flame graph", "Table"]
    assert "750 ms" in page.texts("#tiles b")
    page.report(one, other)
    assert "1.50 s" in page.texts("#tiles b")
    page.report("-", input=one.read_text())
    assert page.rows()[0] == "spin"


def test_a_lone_profiles_headline_names_its_measure_and_follows_it(page):
    page.folded("heap profile: 4: 800 [16: 1000] @ heapprofile\n3: 100 [14: 200] @ 0x11\n"
                "1: 700 [2: 800] @ 0x21\n\nMAPPED_LIBRARIES:\n")
    assert page.text("#headline") == "The largest share of live bytes, 87.5%, is in 0x20."
    page.click("#flame-measure button", "Live blocks")
    assert page.text("#headline") == "The largest share of live blocks, 75.0%, is in 0x10."


def test_a_click_moves_the_handle_that_is_nearer_on_the_screen(page, tmp_path):
    for number, second in enumerate([1, 2, 3, 4, 5, 6, 7, 8, 30, 100], 1):
        write_snapshot(tmp_path / f"heap.{number:04}.heap", [row([0x11], (1, number * 260000))],
                       elapsed=second)
    plot = page.report(tmp_path / "heap").find("#plot")
    assert page.texts("#chart text")[:6] == ["0 B", "512 KiB", "1 MiB", "1.5 MiB", "2 MiB", "2.5 MiB"]
    ActionChains(page.browser, duration=0).move_to_element_with_offset(
        plot, int(-0.15 * plot.rect["width"]), 0).click_and_hold().move_by_offset(2, 0).release().perform()
    assert page.text("#range") == "A 30.0 s → B 100 s"


def test_namesakes_in_different_files_stay_apart(page, tmp_path):
    document = json.loads(write_cpuprofile(tmp_path / "cpu", "init", "a.js", 1).read_text())
    root, first = document["nodes"]
    root["children"].append(3)
    document["nodes"].append({"id": 3, "callFrame": {**first["callFrame"], "url": "b.js"}})
    page.report("-", input=json.dumps({**document, "samples": [2, 3, 3]}))
    assert page.texts(".row .title") == ["initb.js", "inita.js"]
    assert page.frames()[1:] == ["init, 500 ms, 66.7%", "init, 250 ms, 33.3%"]


def test_a_diff_keeps_its_signs(page, steps, tmp_path):
    first, *_, last = series(steps.parent)
    heapsamp("diff", first, last, "-o", tmp_path / "diff.pb.gz")
    page.report(tmp_path / "diff.pb.gz")
    assert page.frames()[2:] == ["0x10, +1000 KiB", "0x20, -100 KiB"]


@pytest.mark.skipif(not PUBLIC.exists(), reason="the public profiles are absent")
@pytest.mark.parametrize("name", ["Heap-20181003T105432.heapprofile", "cppbench.heap", "cppbench.cpu",
                                  "fgprof.pb.gz", "perf-script.txt"])
def test_other_tools_profiles_show_the_total_that_top_shows(page, name):
    page.report(PUBLIC / name)
    assert page.frames()[0].split(", ")[1] in heapsamp("top", PUBLIC / name).stdout.split("\n\n")[0]


MARKUP = "</script><!--<script>document.title='x'</script><img src=x onerror=alert(1)>\"'&amp@DATA@"


@in_both_browsers
def test_function_and_file_names_and_source_stay_text(page, tmp_path):
    source = tmp_path / "<b>\"a'.js"
    source.write_bytes(b"\r\n\t" + MARKUP.encode() + b"\xff\r\n")
    page.report(write_cpuprofile(tmp_path / "<i>", MARKUP + "\n\x1b[31m\u202eé", source, 2))
    page.click(".row .name")
    name, place, line = page.texts(".blamed > *")
    assert re.fullmatch(re.escape(MARKUP) + r"\\[ -~]+\[31m\\[ -~]+é", name)
    assert (place, line) == ("<b>\"a'.js:2", MARKUP + r"\xff")
    assert page.browser.title.endswith("<i> – heapsamp report")
    assert not page.browser.find_elements("css selector", "img, main script")
    page.folded(b"__proto__;constructor;bad\xff\xc3 1\n")
    names = [frame.split(",")[0] for frame in page.frames()]
    assert names == ["all", "__proto__", "constructor", r"bad\xff\xc3"]


def test_thread_and_command_names_stay_text(page, tmp_path):
    odd = quote_from_bytes(MARKUP.encode() + b"\xfe\x1b")
    page.report(write_snapshot(tmp_path / "one.heap", [row([0x11], (1, 64), thread=odd)],
                               records=[f"command line={odd}"]))
    assert page.text("#subject") == page.column("Thread")[0] == MARKUP + r"\xfe\x1b"


def test_only_source_files_are_quoted_and_only_if_wanted(page, tmp_path):
    def quoted(file, *flags):
        return "PRIVATE" in heapsamp("report", write_cpuprofile(tmp_path / "cpu", "f", file, 1), "-o", "-",
                                     *flags).stdout

    (tmp_path / "lib").mkdir()
    for name in ("lib/a.js", "id_rsa"):
        (tmp_path / name).write_text("PRIVATE\n")
    os.mkfifo(tmp_path / "pipe.js")
    assert quoted(tmp_path / "lib/a.js")
    assert quoted("/gone/lib/a.js", "--source-dir", tmp_path)
    assert not quoted("/gone/lib/a.js")
    assert not quoted(tmp_path / "lib/a.js", "--no-source")
    assert not quoted(tmp_path / "id_rsa")
    assert not quoted(tmp_path / "pipe.js")


def test_the_policy_blocks_requests_and_other_scripts(page, steps):
    page.load(steps)
    blocked = page.browser.execute_async_script("""
        const seen = new Set();
        document.addEventListener("securitypolicyviolation", (event) => {
            if (seen.add(event.effectiveDirective).size == 2) arguments[0]([...seen].sort());
        });
        new Image().src = "data:,";
        try { document.body.innerHTML = "<b>"; } catch {}""")
    assert blocked == ["img-src", "require-trusted-types-for"]
    assert page.browser.get_log("browser")
    assert not re.search(r"https?://", steps.read_text())


def test_a_gperftools_series_without_times_is_shown_by_snapshot(page, tmp_path):
    for number in range(1, 13):
        counts = f"{number}: {number << 20} [{number}: {number << 20}] @"
        path = tmp_path / f"old.{number:04}.heap"
        path.write_text(f"heap profile: {counts} heapprofile\n{counts} 0x11 0x101\n\nMAPPED_LIBRARIES:\n")
        os.utime(path, (1700000000, 1700000000))
    page.report(tmp_path / "old")
    assert page.text(".verdict.leak .rate b") == "+1.00 MiB/snapshot"
    assert page.text("#range") == "A snapshot 1 → B snapshot 12"
    assert not {"Peak", "Thread", "Lifetime"} & set(page.texts("th"))


def test_one_snapshot_has_verdicts_but_no_timeline(page, steps):
    page.report(series(steps.parent)[3], "--type", "alloc_space")
    assert page.texts("h2") == page.texts("nav a") == ["Verdicts", "Flame graph", "Table"]
    assert page.frames()[0] == "all, 2.93 MiB, 100.0%"
    assert page.column("Live") == ["300 KiB", "170 KiB", "50.0 KiB"]


@pytest.mark.parametrize("count", [1, 3])
def test_an_empty_run_says_so(page, tmp_path, count):
    page.report(*(write_snapshot(tmp_path / f"heap.{number:04}.heap", []) for number in range(count)))
    assert page.text("#verdict-list") == "There are no sites to judge."
    assert not page.texts("#flame, #table")


def test_a_flat_run_has_no_leak_and_no_difference(page, tmp_path):
    for second in range(1, 11):
        write_snapshot(tmp_path / f"heap.{second:04}.heap", [row([0x11], (1, 4096))], elapsed=second)
    page.report(tmp_path / "heap")
    assert not page.texts(".leak")
    page.click("#flame-measure button", "Difference")
    assert page.texts("#flame-empty") and not page.frames()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_theme_follows_the_system_until_toggled(page, steps, scheme):
    def is_dark():
        return int(re.findall(r"\d+", page.find("body").value_of_css_property("background-color"))[0]) < 128

    page.load(steps, scheme=scheme)
    assert is_dark() == (scheme == "dark")
    page.click("#theme")
    assert is_dark() != (scheme == "dark")


def test_bad_input_is_refused_and_leaves_the_output_alone(steps, tmp_path):
    output, snapshot = tmp_path / "old.html", series(steps.parent)[0]
    output.write_text("old")
    (tmp_path / "cut.heap").write_text(snapshot.read_text()[:-20])
    assert refusal("report", "cut.heap", "-o", output, cwd=tmp_path).startswith("heapsamp: cut.heap:")
    assert "missing" in refusal("report", tmp_path / "missing", "-o", output)
    assert "inuse_space" in refusal("report", snapshot, "--type", "bytes", "-o", output)
    assert "not a folder" in refusal("report", snapshot, "--source-dir", output, "-o", output)
    assert "in place of a snapshot" in refusal("report", "-o", snapshot, snapshot)
    assert output.read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cut.heap", "old.html"]


def test_operators_survive_shortening_and_search(page):
    pipe = "(anonymous namespace)::Pipe<std::pair<int, long>>::operator|"
    order = "application::storage::Key<std::pair<int, long>>::operator<=>"
    page.folded(f"operator new 72\n{pipe} 14\n{order} 14\n")
    assert page.find(".frame", pipe).text == "Pipe::operator|"
    assert page.find(".frame", order).text.endswith("Key::operator<=>")
    page.press("/", "operator|")
    assert page.text("#flame-matches") == "Matches: 14, 14.0%"
