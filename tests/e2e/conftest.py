import sys

import pytest

import skips
from live import Stage
from support import ROOT

sys.path.append(str(ROOT / "tests/bench"))
import chromium  # noqa: E402

pytest.register_assert_rewrite("report_page")
from report_page import firefox_browser, page, shop, steps  # noqa: E402, F401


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


@pytest.fixture(scope="module")
def browser():
    with chromium.start() as started:
        started.set_script_timeout(120)
        yield started
