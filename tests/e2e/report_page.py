"""Drives the HTML report in a browser. conftest.py makes the fixtures known."""
import pytest
from selenium.webdriver import ActionChains, Keys

import firefox
from support import build, profile, wait_for
from tool import heapsamp, row, write_snapshot

KIB = 1024
in_both_browsers = pytest.mark.parametrize("page", ["browser", "firefox_browser"], indirect=True,
                                           ids=["chromium", "firefox"])


class Page:
    def __init__(self, browser, folder):
        self.browser, self.folder = browser, folder

    def load(self, path, width=1400, scheme="light", address="", height=1000):
        """Opens the page anew. Only Chromium can be told the system's colour scheme."""
        # First, since a resize redraws the old page, and Firefox logs a script that it has to cut short.
        self.browser.get("about:blank")
        if isinstance(self.browser, firefox.Firefox):
            self.browser.set_window_rect(width=width, height=height + 100)
        else:
            self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                         {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
            screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
            self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        self.browser.get(path.as_uri() + address)
        # On a busy machine the driver can take the blank page's load for this one's.
        is_loaded = "return location.protocol === 'file:' && document.readyState === 'complete'"
        wait_for(lambda: self.browser.execute_script(is_loaded), "the page to load")
        self.path = path
        return self

    def address(self):
        return self.browser.execute_script("return location.hash")

    def follow(self, step):
        """Takes a step that changes the address, and waits until the page has seen it."""
        before = self.address()
        step()
        wait_for(lambda: self.address() != before, "the address to change")

    def report(self, *words, **options):
        heapsamp("report", *words, "-o", self.folder / "report.html", **options)
        return self.load(self.folder / "report.html")

    def folded(self, text, *words):
        (self.folder / "stacks").write_bytes(text if isinstance(text, bytes) else text.encode())
        return self.report(self.folder / "stacks", *words)

    def texts(self, selector):
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])]"
            ".filter((e) => e.getClientRects().length).map((e) => e.textContent)", selector)

    def text(self, selector):
        (text,) = self.texts(selector)
        return text

    def facts(self, selector):
        """A list of terms, each with the first part of its description."""
        return dict(zip(self.texts(f"{selector} dt"),
                        self.texts(f"{selector} dd > b, {selector} dd:not(:has(b))")))

    def is_in_view(self, selector):
        return self.browser.execute_script(
            "const e = document.querySelector(arguments[0]), box = e.getBoundingClientRect();"
            "return e.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2))",
            selector)

    def cut_off(self, selector):
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].filter((e) =>"
            "  e.scrollWidth > e.clientWidth + 1 ||"
            "  e.getBoundingClientRect().right > document.documentElement.clientWidth"
            ").map((e) => e.textContent)", selector)

    def settle(self):
        """A view is drawn anew in the frame after its width has changed."""
        self.browser.execute_script(
            "const frame = () => new Promise((done) => requestAnimationFrame(() => done()));"
            "return frame().then(frame).then(frame)")

    def find(self, selector, start=""):
        self.settle()
        found = self.browser.execute_script(
            "const e = [...document.querySelectorAll(arguments[0])]"
            ".find((e) => (e.ariaLabel ?? e.textContent).startsWith(arguments[1]));"
            "e?.scrollIntoView({block: 'center'}); return e", selector, start)
        assert found, f"no {selector} starts with {start!r}"
        return found

    def click(self, selector, start=""):
        self.find(selector, start).click()

    def hover(self, selector, start=""):
        """Returns the tooltip."""
        self.find(selector, start)  # Scrolling hides a tooltip, so it must be over first.
        ActionChains(self.browser, duration=0).move_to_element(self.find(selector, start)).perform()
        return self.text("#tooltip")

    def search(self, box, text):
        self.find(box).send_keys(Keys.CONTROL, "a", Keys.NULL, text)

    def press(self, *keys):
        ActionChains(self.browser, duration=0).send_keys(*keys).perform()

    def focused(self):
        return self.browser.execute_script(
            "const e = document.activeElement; return e.ariaLabel ?? e.textContent")

    def frames(self):
        """The flame graph, level by level."""
        return self.browser.execute_script(
            "return [...document.querySelectorAll('.frame')].map((e) => e.ariaLabel)")

    def column(self, label):
        return self.texts(f".row td[data-label='{label}']")

    def rows(self):
        return self.texts(".row .name")


@pytest.fixture(scope="session")
def firefox_browser(tmp_path_factory):
    with firefox.start(tmp_path_factory.mktemp("firefox")) as started:
        yield started


@pytest.fixture
def page(request, tmp_path):
    browser = request.getfixturevalue(getattr(request, "param", "browser"))
    yield Page(browser, tmp_path)
    browser.execute_script("try { localStorage.clear() } catch {}")
    assert browser.get_log("browser") == [], "a script failed, or the security policy was broken"


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """The report of a real run, in which every allocation is recorded."""
    folder = tmp_path_factory.mktemp("shop")
    profile([build("report/shop.c"), 40000, 500], folder, sample_interval=1, allocation_interval="24M")
    heapsamp("report", "heap", "--not-wrapper", "session_open", cwd=folder)
    return folder / "report.html"


@pytest.fixture(scope="session")
def steps(tmp_path_factory):
    """Eleven snapshots a second apart: 0x10 grows by 100 KiB each, 0x20 shrinks by 10, 0x30 stays."""
    folder = tmp_path_factory.mktemp("steps")
    for second in range(11):
        sizes = {0x11: 100 * second, 0x21: 200 - 10 * second, 0x31: 50}
        rows = [row([leaf, 0x101], (size, size * KIB), (1000, 1000 * KIB), id=leaf)
                for leaf, size in sizes.items()]
        write_snapshot(folder / f"heap.{second + 1:04}.heap", rows, elapsed=second,
                       records=[f"memory rss={(2000 + 90 * second) * KIB}"])
    heapsamp("report", "heap", cwd=folder)
    return folder / "report.html"
