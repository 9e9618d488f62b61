"""The report finds the text that it prints, and leads to the function that was asked for."""
import json

import pytest

from tool import heapsamp

INSERT = "db::Index<std::pair<int, long>>::insert_row"
LONG = "app::Table<" + "std::map<std::string, std::vector<int>>, " * 30 + "int>::grow"
# Outermost first, as (function, file, line).
STACKS = {
    1000: [("main", "main.c", 1), ("handle", "service.c", 38), (INSERT, "index.h", 7)],
    200: [("main", "main.c", 2), ("handle", "service.c", 380), ("read", "disk.c", 5)],
    30: [("main", "main.c", 3), ("spread", "math.c", 9)],
    4: [("main", "main.c", 4), ("read", "net.c", 6)],
    5000: [("main", "main.c", 5), (LONG, "table.h", 77)],
}


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    def node(frames, size):
        (name, file, line), *rest = frames
        return {"callFrame": {"functionName": name, "url": f"/hidden/{file}", "lineNumber": line - 1},
                "selfSize": 0 if rest else size, "children": [node(rest, size)] if rest else []}

    head = {"selfSize": 0, "children": [node(frames, size) for size, frames in STACKS.items()]}
    path = tmp_path_factory.mktemp("named") / "report.html"
    heapsamp("report", "-", "--not-wrapper", "*", "-o", path, input=json.dumps({"head": head}))
    return path


def test_what_is_printed_is_found_and_what_is_hidden_is_not(page, named):
    page.load(named, address="#table?group=line")
    for text, rows, matches in [
        ("service.c:38", [INSERT], "1000 B"),
        ("service.c:380", ["read"], "200 B"),
        ("Index::insert_row", [INSERT], "1000 B"),
        ("Index<…>::insert_row  index.h:7", [INSERT], "1000 B"),
        ('"read"|math.c', ["read", "spread", "read"], "234 B"),
        ("hidden/net", ["read"], "4 B"),
    ]:
        page.browser.execute_script("State.change({search: arguments[0], filter: arguments[0]})", text)
        assert (page.rows(), page.text("#flame-matches").split(",")[0]) == (rows, f"Matches: {matches}")
    page.search("#flame-search", "service.c:380")
    assert page.text(".match").startswith("handle")
    page.search("#flame-search", "hidden")
    assert page.text("#flame-matches") == "No matches"


def test_the_headline_tells_namesakes_apart_and_measures_have_words(page):
    frames = ["[root]", "0x10: operator() (parse.cc:7)", "0x20: operator() (print.cc:9)"]
    points = [{"tb": 8, "tbk": 1, "eb": 0, "ebk": 0, "gb": 8, "rb": 8 - frame, "wb": frame, "fs": [frame]}
              for frame in (1, 2)]
    page.folded(json.dumps({"dhatFileVersion": 2, "mode": "heap", "bkacc": True, "pps": points,
                            "ftbl": frames})).click("#flame-measure button", "Written bytes")
    assert page.text("#headline") == (
        "The largest share of written bytes, 66.7%, is in operator() at print.cc:9.")


def test_its_rows_are_those_of_that_function_alone(page, named):
    page.load(named, address="#flame?group=line").click(".frame", "read, 200")
    page.click("#flame-rows")
    assert page.texts(".row .title") == ["readdisk.c:5"]


def test_a_wrapper_is_found_and_shown_among_callers(page, shop):
    page.load(shop, address="#flame?search=xmalloc")
    matches = page.text("#flame-matches")
    page.click("#flame-direction button", "Callers")
    assert page.text("#flame-matches") == matches != "No matches"
    assert page.texts("#flame-wrapped") and page.find(".hides-match", "session_open")
    page.search("#table-filter", "96 * 96")
    assert page.rows() == ["cache_thumbnail"]
    page.search("#table-filter", "xmalloc")
    page.click("#table-group button", "By function")
    page.click(".row .name", "xmalloc")
    page.click("#selection button", "Flame graph")
    assert page.focused().startswith("xmalloc,") and page.frames()[2].startswith("cache_thumbnail,")


@pytest.mark.parametrize("width", [1366, 390])
def test_the_footer_keeps_a_long_names_end_place_and_bytes_in_view(page, named, width):
    page.load(named, width=width, height=650).click(".row .name", "app::Table")
    page.press("f")
    assert page.texts("#flame-detail > *") == ["app::Table::grow", "table.h:77", "4.88 KiB, 80.2%"]
    # With the graph's end under the bar.
    page.browser.execute_script("scrollBy(0, byId('flame-footer').getBoundingClientRect().bottom - 645)")
    for part in "#flame-detail .name", "#flame-detail > :last-child", "#flame-reset", "#selection button":
        assert page.is_in_view(part)
