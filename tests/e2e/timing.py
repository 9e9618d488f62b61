"""What the tests of CPU and wall-clock profiles share."""
import re

import pytest

from formats import stacks
from support import build, profile
from tool import go_pprof

ALONE = {"HEAPPROFILE": None, "CPUPROFILE": "cpu.prof"}
HIGHEST_RATE = {"CPUPROFILE": "cpu.prof", "CPUPROFILE_FREQUENCY": 100000}


def spender(scenario, milliseconds, *flags):
    return [build("time/spender.c", *flags), scenario, milliseconds]


def reported(done):
    """What the program measured itself."""
    return {name: int(value) for name, value in map(str.split, done.stdout.splitlines())}


def record(command, folder, **variables):
    return reported(profile(command, folder, **{**ALONE, **variables}))


def under(path, names, *flags):
    """Nanoseconds under each function, as the tool reads them."""
    rows = stacks(path, *flags)
    return {name: sum(time for stack, time in rows.items() if name in stack.split(";")) for name in names}


def under_in_pprof(path, names):
    text = go_pprof("-top", "-cum", "-nodefraction=0", "-unit=ns", path)
    rows = {name: float(time) for time, name in re.findall(r"% +([\d.]+)ns +\S+% +(\S+)$", text, re.M)}
    return {name: rows.get(name, 0) for name in names}


def shares(times):
    return {name: 100 * time / sum(times.values()) for name, time in times.items()}


def assert_true_to(truth, times, points=3, total=0.05):
    assert shares(times) == pytest.approx(shares(truth), abs=points)
    assert sum(times.values()) == pytest.approx(sum(truth.values()), rel=total)
