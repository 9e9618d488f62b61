"""The report's address holds its view, and moving between views keeps what the reader chose."""
import pytest
from selenium.webdriver import Keys

from report_page import in_both_browsers

STACKS = "main;parse;copy 30\nmain;parse 10\nmain;draw;copy 20\nmain;draw;draw;fill 40\n"


def view(page):
    """All that the reader can change."""
    boxes = page.browser.execute_script(
        "return [...document.querySelectorAll('input')].map((e) => [e.value, e.checked])")
    return (page.frames(), page.rows(), boxes, page.texts("[aria-pressed=true], [aria-sort], #range"),
            page.texts("[aria-expanded=true], .match, .current, .selected .name, #flame-caption"))


@in_both_browsers
def test_every_step_survives_back_and_the_last_a_reload_and_a_link(page, shop):
    page.load(shop)
    steps = [
        lambda: page.click("#verdict-filter button", "All"),
        lambda: page.click(".verdict .name", "cache_thumbnail"),
        lambda: page.click("#timeline-rss"),
        lambda: page.find("#handle-from").send_keys(Keys.RIGHT),
        lambda: page.click("th button", "Allocated"),
        lambda: page.click(".frame", "handle_request"),
        lambda: page.find("#flame-search").send_keys("x"),
        lambda: page.click("#table-group button", "By function"),
        lambda: page.click("th button", "Site"),
        lambda: page.click("th button", "Site"),
        lambda: page.click(".row .name", "render_page"),
    ]
    views = [view(page)]
    for step in steps:
        page.follow(step)
        assert view(page) != views[-1]
        views.append(view(page))
    link = page.address()
    page.browser.refresh()
    assert view(page) == views[-1]
    for earlier in reversed(views[:-1]):
        page.follow(page.browser.back)
        assert view(page) == earlier
    page.follow(page.browser.forward)
    assert view(page) == views[1]
    page.load(shop, address=link)
    assert view(page) == views[-1]
    assert page.is_in_view("#table-title")


MARKUP = """return [...document.querySelectorAll("main section, #selection:not([hidden])")]
    .map((e) => e.outerHTML.replace(/<div id="crosshair"[^>]*>/, "")).join().split(">")"""


def test_a_link_gives_the_same_page_at_the_same_place_and_keys_go_on_from_there(page):
    deep = ";".join(f"f{level}" for level in range(9))
    page.folded("".join(f"main;{deep};by{path};copy {path}\n" for path in range(1, 5))
                + "".join(f"main;g{number} 20\n" for number in range(50)))
    page.load(page.path, width=1366, height=650)

    def reopen():
        before = page.browser.execute_script(MARKUP)
        page.load(page.path, width=1366, height=650, address=page.address()).settle()
        assert page.browser.execute_script(MARKUP) == before

    page.click("#table-more")
    page.click(".row .name", "copy")
    for _ in range(2):
        page.click(".step", "Next call path")
    page.click(".gap button")
    reopen()
    assert page.text(".opened h3").startswith("Call path 3 of 4") and len(page.texts(".stack li")) == 12
    assert page.is_in_view(".row.selected .name") and page.is_in_view(".opened .blamed")
    page.press(Keys.TAB)
    assert page.focused() == "Previous call path" and page.is_in_view(".row.selected .name")
    page.click(".frame", "f2,")
    page.press(Keys.DOWN, Keys.DOWN)
    reopen()
    assert page.focused().startswith("f4,") and page.is_in_view(".chosen")
    page.press(Keys.ESCAPE)
    assert not page.texts(".above") and page.texts("#selection")
    page.press(Keys.ESCAPE)
    assert not page.texts("#selection")


def test_a_link_keeps_a_pivot_a_group_of_small_frames_and_any_text(page):
    page.folded("".join(f"main;f{number:04};copy 1\n" for number in range(2000)))
    page.click(".frame", "main")
    page.click("#flame-callees")
    for count in ("2,000", "200"):
        page.click(".frame", f"{count} smaller")
    page.find("#table-filter").send_keys("f00|a b&c=%#?+")
    before = (page.frames()[-10:], page.rows(), page.text("#flame-caption"))
    page.load(page.path, address=page.address())
    assert (page.frames()[-10:], page.rows(), page.text("#flame-caption")) == before
    assert page.browser.execute_script("return byId('table-filter').value") == "f00|a b&c=%#?+"


@pytest.mark.parametrize("address", [
    "#nowhere?process=9&measure=gone&from=99&to=-1&mark=verdict.99&verdicts=constructor&pivot=99&sort=trend",
    "#%?zoom=99.99.99.99&mark=path.99&group=x&row=99&match=99&open=..99&frames=python&rank=__proto__"])
def test_an_address_from_another_report_gives_the_first_view(page, steps, address):
    first = page.load(steps).frames(), page.rows()
    assert (page.load(steps, address=address).frames(), page.rows()) == first


def test_a_section_link_keeps_the_view(page, shop):
    page.load(shop, address="#flame")
    assert page.is_in_view("#flame-title")
    page.click("#flame-measure button", "Peak")
    page.click("nav a", "Verdicts")
    assert page.address() == "#verdicts?measure=peak_space"


@in_both_browsers
def test_the_theme_is_remembered(page, steps):
    page.load(steps).click("#theme")
    page.browser.refresh()
    assert page.text("#theme") == "Light theme"
    page.click("#theme")
    page.browser.refresh()
    assert page.text("#theme") == "Dark theme"


@in_both_browsers
def test_going_to_a_rows_frame_keeps_the_measure_and_the_order(page, shop):
    page.load(shop).click("th button", "Short-lived")
    rows = page.rows()
    page.click(".row .name", "parse_headers")
    page.press("f")
    assert page.text("#flame-measure [aria-pressed=true]") == "Short-lived"
    assert page.focused().startswith(f"parse_headers, {page.column('Short-lived')[0]},")
    assert (page.text("[aria-sort]"), page.rows()) == ("Short-lived", rows)
    # This one frees nothing, so only another measure can show it.
    page.click(".row .name", "parse_product")
    page.press("f")
    assert page.focused().startswith("parse_product, 6.25 MiB")
    assert (page.text("[aria-sort]"), page.rows()[:2]) == ("Short-lived", rows[:2])


@in_both_browsers
def test_a_search_leaves_a_zoom_that_hides_its_matches_and_steps_through_them(page):
    page.folded(STACKS + "main;idle 100000\nmain;parse;skip;copy_rest 1\n")
    page.click(".frame", "idle")
    page.press("/", "copy")
    assert page.text("#flame-matches") == "Matches: 51, 0.1%"
    assert page.texts(".hides-match")
    visited = []
    for _ in range(4):
        page.press(Keys.ENTER)
        current = page.find(".current")
        assert current.rect["width"] > 80 and page.is_in_view(".current")
        visited.append((page.text("#flame-match"), current.accessible_name.split(", ")[:2]))
    assert visited == [("1 of 3", ["copy", "30"]), ("2 of 3", ["copy", "20"]), ("3 of 3", ["copy_rest", "1"]),
                       ("1 of 3", ["copy", "30"])]
    page.click("#flame-previous")
    page.press("N")
    assert (page.text("#flame-match"), page.focused()) == ("2 of 3", "copy, 20, <0.1%")


def test_a_search_keeps_a_zoom_that_shows_a_match(page):
    page.folded(STACKS).click(".frame", "parse")
    page.press("/", "copy")
    assert page.frames()[2:] == ["parse, 40, 40.0%", "copy, 30, 30.0%"]
    page.click("#flame-next")
    assert page.texts(".match") == ["copy20", "copy30"]
