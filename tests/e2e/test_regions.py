"""Measured regions in C and Python, and `run --pytest`."""
import re

import pytest

from snapshot import Snapshot
from support import BUILD, PROGRAMS, ROOT, build, profile
from tool import TOOL, heapsamp, heapsamp_json

PYTHON = "/usr/bin/python3"
PACKAGE = {"PYTHONPATH": ROOT / "python", "PYTHONDONTWRITEBYTECODE": 1, "HEAPSAMP_TOOL": TOOL}


def regions(scenario):
    return [build("shim/regions.c", f"-L{BUILD}", "-lheapsamp", f"-Wl,-rpath,{BUILD}"), scenario]


@pytest.mark.parametrize("variables", [{"HEAPPROFILE": None}, {"sample_interval": "1M"}])
def test_regions_count_only_their_own_blocks(tmp_path, variables):
    done = profile(regions("nested"), tmp_path, **variables)
    assert done.stdout == "600 600 600\n51000 300 51300\n"
    assert len(list(tmp_path.iterdir())) == 1 + ("HEAPPROFILE" not in variables)
    assert Snapshot(tmp_path / "outer.heap").counts("drip") == (3, 300, 3, 300)
    peak = heapsamp_json("top", tmp_path / "outer.heap", "--type", "peak_space")
    assert [(site["value"], site["exact"]) for site in peak["sites"]] == [(50000, True), (1000, True)]


def test_a_region_that_missed_blocks_says_so(tmp_path):
    profile(regions("stopped"), tmp_path)


def test_python_measures_a_block_of_code(tmp_path):
    (tmp_path / "job.py").write_text("""import heapsamp
with heapsamp.measure() as region:
    kept = bytes(3 << 20)
    bytes(5 << 20)
print(region)
""")
    text = profile([PYTHON, "job.py"], tmp_path, HEAPPROFILE=None, **PACKAGE).stdout
    assert re.match(r"Peak 8\.0\d MiB.*, left behind 3\.0\d MiB", text)
    assert re.search(r"At the peak:\n +5.00 MiB  <module>  job.py:4\n +bytes\(5 << 20\)\n", text)
    assert re.search(r"Left behind:\n +3.00 MiB  <module>  job.py:3\n", text)
    done = profile([PYTHON, "job.py"], tmp_path, status=1, LD_PRELOAD=None, **PACKAGE)
    assert "not running under heapsamp" in done.stderr


def test_pytest_fails_exactly_the_guilty_and_shows_their_lines(tmp_path):
    suite = tmp_path / "test_limits.py"
    suite.write_text((PROGRAMS / "python/limited_suite.py").read_text())
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    text = heapsamp("run", "--pytest", "--seed", 1, "--", PYTHON, "-m", "pytest", "--strict-markers", "-rA",
                    status=1, cwd=tmp_path, env=env).stdout
    outcomes = re.findall(r"^(PASSED|FAILED|ERROR) \S+::(\w+)", text, re.M)
    assert len(outcomes) == 16 and "Warning" not in text
    assert all(outcome == ("FAILED" if "guilty" in name else "PASSED") for outcome, name in outcomes), text
    assert re.search(r"test_limits.py:12\n +return \[f.*# rows\n(.*\n)? +from test_guilty_of_a_peak", text)
    assert re.search(r"left 1.1\d MiB.* above the limit of 1.00 MiB\n\n.*test_limits.py:28\n.*# kept", text)
    assert heapsamp_json("leaks", tmp_path / "heap")["missing_processes"] == []
    assert "'lots' is not a size" in text
