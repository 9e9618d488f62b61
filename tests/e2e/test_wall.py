"""Wall-clock profiles. The program fails if one of its waits ends with EINTR."""
import re
import subprocess

import pytest

from formats import stacks
from shim_support import warnings
from snapshot import last_snapshot
from support import profile
from timing import ALONE, assert_true_to, record, spender, under, under_in_pprof

WALL = {"CPUPROFILE_REALTIME": 1, "CPUPROFILE_FREQUENCY": 500}


@pytest.mark.alone
@pytest.mark.parametrize("scenario, flags", [("waits", []), ("waits_in_worker", ["-O0"])])
def test_a_socket_the_processor_and_a_sleep_get_their_shares(tmp_path, scenario, flags):
    truth = record(spender(scenario, 2500, *flags), tmp_path, **WALL)
    path = tmp_path / "cpu.prof"
    assert_true_to(truth, under(path, truth))
    assert_true_to(truth, under_in_pprof(path, truth))
    # With -O0 each frame needs the frame pointer, which /proc does not give.
    assert all(";serve;" in stack for stack in stacks(path) if re.search(r"\b(network|rest)\b", stack))
    if scenario == "waits_in_worker":
        assert under(path, ["idle"])["idle"] == pytest.approx(sum(truth.values()), rel=0.25)


def test_a_process_that_is_not_dumpable_is_told_why_it_has_no_stacks(tmp_path):
    done = profile(spender("undumpable", 200), tmp_path, **{**ALONE, **WALL, "CPUPROFILE": "/dev/null"})
    [line] = warnings(done.stderr)
    assert "waiting have no stack" in line


def test_the_samplers_naps_are_not_the_programs(tmp_path):
    record(spender("alone", 200), tmp_path, HEAPPROFILE="heap", **WALL)
    assert int(last_snapshot(tmp_path).records["activity"]["waits"]) < 30


def test_a_new_user_namespace(tmp_path):
    if subprocess.run(["unshare", "-r", "true"], capture_output=True).returncode:
        pytest.skip("user namespaces are not allowed here")
    assert profile(["unshare", "-r", "id", "-u"], tmp_path, **ALONE, **WALL).stdout == "0\n"
