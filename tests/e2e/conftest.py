import shutil
import sys

import pytest

from live import Stage
from support import ROOT

sys.path.append(str(ROOT / "tests/bench"))
import chromium  # noqa: E402


@pytest.fixture
def stage(tmp_path):
    with Stage(tmp_path) as stage:
        yield stage


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromedriver"):
        pytest.skip("Chromium's driver is not installed")
    with chromium.start() as started:
        started.set_script_timeout(120)
        yield started
