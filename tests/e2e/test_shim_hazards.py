"""Well-behaved programs that break heap profilers. Each must pass its own checks and leak 8 MiB."""
import math
import subprocess

import pytest

from shim_support import ALLOCATORS
from snapshot import Snapshot, add
from support import DEBUG_SHIM, PROGRAMS, build, profile
from timing import HIGHEST_RATE

HAZARDS = sorted(path.name for path in (PROGRAMS / "hazards").glob("*.c*") if ".lib." not in path.name)
LEAKED = 8 << 20
MODES = {
    "auto": {},
    "4096": {"sample_interval": 4096},
    "exact": {"sample_interval": 1},
    "jemalloc": {"sample_interval": 4096, "behind": ALLOCATORS["jemalloc"]},
    "scanned": {"sample_interval": 4096, "reach": 1, "scan_interval": "1ms", "live": 1},
    "timed": {"sample_interval": 4096, "reach": 1, "scan_interval": "1ms", "CPUPROFILE_REALTIME": 1,
              "LD_PRELOAD": DEBUG_SHIM, **HIGHEST_RATE},
    "everything": {
        "LD_PRELOAD": DEBUG_SHIM,  # It checks its invariants and its lock order.
        "sample_interval": 1,
        "live": 1,
        "mmap": 1,
        "time_interval": "3ms",
        "HEAPPROFILESIGNAL": "USR2",
    },
}


def command_of(source):
    libraries = (PROGRAMS / "hazards").glob(f"{source.split('.')[0]}.lib.*")
    return [build(f"hazards/{source}", "-lm"),
            *(build(f"hazards/{path.name}", "-shared", "-fPIC") for path in libraries)]


@pytest.mark.parametrize("source", HAZARDS)
def test_hazard_with_cpu_samples_alone(tmp_path, source):
    profile(command_of(source), tmp_path, HEAPPROFILE=None, **HIGHEST_RATE)
    assert source == "file_limit.c" or (tmp_path / "cpu.prof").stat().st_size


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("source", HAZARDS)
def test_hazard(tmp_path, source, mode):
    name = source.split(".")[0]
    if name == "deepbind" and mode == "jemalloc":
        pytest.skip("it crashes under any replacement allocator, profiled or not")
    profile(command_of(source), tmp_path, live_dir=tmp_path, seed=1, **MODES[mode])
    assert name == "tight_filter" or not list(tmp_path.glob("*.live"))
    if name == "file_limit":
        return
    snapshot = Snapshot(max(tmp_path.glob("heap.*.heap")))
    sites = [site for site in snapshot.sites if any("leak_site" in name for name in snapshot.functions(site))]
    # At auto the interval depends on the machine's speed, so the snapshot's own error sets the bounds.
    error = math.sqrt(sum(site.live_bytes_variance() for site in sites))
    assert snapshot.trigger == "exit"
    assert not any("python" in site.keys for site in snapshot.sites)
    assert error < LEAKED / 2
    assert add(sites)[1] == pytest.approx(LEAKED, rel=0.1, abs=5 * error if mode == "auto" else 0)


def test_a_new_user_namespace_with_the_timer_on(tmp_path):
    if subprocess.run(["unshare", "-r", "true"], capture_output=True).returncode:
        pytest.skip("user namespaces are not allowed here")
    assert profile(["unshare", "-r", "id", "-u"], tmp_path, time_interval=1).stdout == "0\n"
