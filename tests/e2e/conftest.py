import signal
import sys

import pytest

import skips
from live import Stage
from support import ROOT

sys.path.append(str(ROOT / "tests/bench"))
import chromium  # noqa: E402

pytest.register_assert_rewrite("report_page")
from report_page import firefox_browser, page, shop, steps  # noqa: E402, F401


def pytest_configure():
    """Under nohup or in the background these are ignored, which the programs under test would inherit."""
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    skips.fail_unless_allowed((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    skips.fail_unless_allowed((yield).get_result())


@pytest.fixture
def stage(tmp_path):
    with Stage(tmp_path) as stage:
        yield stage


@pytest.fixture(scope="session")
def browser():
    with chromium.start() as started:
        started.set_script_timeout(120)
        yield started
