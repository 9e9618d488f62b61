"""The page that plots a causal profile, in a real browser."""
import pytest
from selenium.webdriver import ActionChains

from coz import SAMPLE, curve, experiment, text_of
from support import PUBLIC


def plot(page, *texts):
    paths = [page.folder / f"saved {number}.txt" for number in range(len(texts))]
    for path, text in zip(paths, texts):
        path.write_text(text)
    return page.report(*paths)


def test_each_line_has_its_curve_on_one_scale(page):
    plot(page, SAMPLE)
    assert page.text("#headline") == (
        "Speeding up hot.c:20 would save up to 25% of the time for each visit to op.")
    assert page.texts(".curve .name") == ["hot.c:20", "idle, busy.c:5", "lock.c:9"]
    assert page.texts(".badge") == ["gain", "no effect", "slows it down"]
    dots = page.browser.find_elements("css selector", ".dot")
    zero, *_ = heights = [float(dot.get_attribute("cy")) for dot in dots]
    gains = [0.25 * (zero - height) / (zero - heights[2]) for height in heights]
    assert heights[2] < zero and gains == pytest.approx([0, 0.2, 0.25, 0, 0, 0, 0, -0.1, -0.3])
    ActionChains(page.browser, duration=0).move_to_element(dots[1]).perform()
    assert page.text("#tooltip").startswith("Line sped up by 50%Gain+20.0%95% interval+1")
    page.find("#filter").send_keys("LOCK")
    assert page.texts(".curve header") == ["3lock.c:9slows it down"]


def test_files_are_joined_and_points_kept_apart(page):
    point = "latency-point\tname=request\tarrivals=9\tdepartures=9\tdifference=2"
    latency = experiment("lib/hot.c:1", 0, 9000, point) + experiment("lib/hot.c:1", 1, 4500, point)
    plot(page, SAMPLE, text_of(*latency))
    assert page.text("#headline").endswith(" 25% of the time for each visit to op.")
    assert page.texts(".curve .name")[0] == "src/hot.c:20"
    page.click("#points button", "Latency of request")
    page.load(page.path, address=page.address())
    assert (page.texts(".curve .name"), page.text(".curve b")) == (["lib/hot.c:1"], "+50.0%")


def test_a_card_keeps_its_line_number_and_marks_an_interval_that_leaves_the_plot(page):
    name = "a_file_with_a_very_long_name_" * 3 + ".c:1234"
    runs = [(0, 1000), (0, 1010), (1, 500), (1, 1300)]
    plot(page, text_of(*(text for run in runs for text in experiment(f"lib/{name}", *run))))
    page.load(page.path, width=390)
    assert page.text(".curve .name") == name and page.cut_off(".curve .name") == []
    assert len(page.texts(".beyond")) == 2
    page.search("#filter", "lib")
    assert page.texts(".empty")


def test_names_stay_text_and_doubts_are_shown(page):
    name = "<img src=x onerror=alert(1)><!--<script>@DATA@.c"
    plot(page, text_of(*curve(f"</script>/{name}:1", {0: 100, 1: 50}, core_wait=0.6)))
    assert page.texts(".curve .name") == [f"{name}:1"] and "too busy to trust" in page.text("#notes .note")
    assert plot(page, text_of()).text("#headline").startswith("No line can be ranked")


@pytest.mark.skipif(not PUBLIC.is_dir(), reason=f"{PUBLIC} is absent")
def test_ferret_is_plotted(page):
    page.report(PUBLIC / "ferret.coz")
    assert page.texts(".curve .name")[0] == "ferret-parallel.c:357" and len(page.texts(".trend")) == 6
