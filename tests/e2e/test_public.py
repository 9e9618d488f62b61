"""Other projects' files, against the totals that those projects' tools give."""
import json

import pytest

from formats import cpuprofile_stacks, stacks, total
from support import PUBLIC
from tool import heapsamp, heapsamp_json, refusal

pytestmark = pytest.mark.skipif(not PUBLIC.is_dir(), reason=f"{PUBLIC} is absent")

GO_HEAP = {"alloc_objects": 83134, "alloc_space": 350314738, "inuse_objects": 11445, "inuse_space": 7721316}
TOTALS = {
    "cppbench.heap": {"inuse_objects": 41063, "inuse_space": 80935293},
    "cppbench.heap.string": {"objects": 41063, "space": 80935293},
    "cppbench.growth": {"inuse_objects": 85, "inuse_space": 178257920},
    "gobench.heap": GO_HEAP,
    "gobench.heap.string": GO_HEAP,
    "cppbench.cpu": {"samples": 712, "cpu": 7120000000},
    "alloc_objects.pb.gz": {"alloc_objects": 310797348, "alloc_space": 116044559690,
                            "inuse_objects": 74172, "inuse_space": 14730706},
    "alloc_space_delta.pb.gz": {"alloc_objects": 153434653, "alloc_space": 80453753612,
                                "inuse_objects": 535448, "inuse_space": 666938665},
    "fgprof.pb.gz": {"samples": 208335, "time": 2104393918350},
    "node.pprof": {"sample": 8954, "wall": 1199836000},
    "perf-script.txt": {"samples": 62},
    "perf-script.cpuprofile": {"samples": 54},
    "dtrace.resolved.stack": {"samples": 49},
    "dtrace.resolved.cpuprofile": {"samples": 47},
    "simple.cpuprofile": {"samples": 29, "time": 47892000},
    "Heap-20181003T105432.heapprofile": {"inuse_space": 525704},
    "simple-with-pid.linux-perf.txt": {"samples": 137},
    "simple-with-invalids.txt": {"samples": 14},
    "refused/inf-collapse-perf-weird-stack-line.txt": {"samples": 2},
    "refused/pp-testdata-cppbench.contention": {"contentions": 3500, "delay": 690508213},
    "refused/pp-testdata-cppbench.thread": {"thread": 4},
    "refused/pp-testdata-java.contention": {"contentions": 700, "delay": 1900},
    "refused/pp-testdata-java.heap": {"inuse_objects": 67347, "inuse_space": 9968703},
    "refused/ss-0.6.0-two-sampled.speedscope.json": {"time": 28000000000},
    "refused/ss-10.11.0-example.cpuprofile": {"samples": 29},
}


@pytest.mark.parametrize("name", TOTALS)
def test_totals(name):
    assert {type: total(PUBLIC / name, type) for type in TOTALS[name]} == TOTALS[name]


@pytest.mark.parametrize("name, samples", [("perf-script.txt", 54), ("dtrace.resolved.stack", 47)])
def test_a_cpuprofile_has_the_samples_that_cpuprofilify_keeps(name, samples):
    assert sum(cpuprofile_stacks(PUBLIC / name).values()) == samples


def test_single_stacks():
    simple = stacks(PUBLIC / "simple.cpuprofile")
    assert (simple["(anonymous);a;b;d"], simple["(anonymous);a;c;d"]) == (17002000, 16283000)
    assert stacks(PUBLIC / "simple-with-invalids.txt") == {"a;b;c": 5, "a;b;d": 4, "a;b": 5}
    assert len(stacks(PUBLIC / "simple-with-pid.linux-perf.txt")) == 7
    assert heapsamp_json("top", PUBLIC / "alloc_objects.pb.gz")["type"] == "alloc_space"


def test_times_survive():
    path = PUBLIC / "simple-with-pid.linux-perf.txt"
    profile = json.loads(heapsamp("convert", path, "--to", "cpuprofile").stdout)
    # The last of the samples, which are 1 ms apart, begins 136.462 ms after the first.
    assert profile["endTime"] - profile["startTime"] == pytest.approx(136462 + 1000, abs=1000)


def test_a_causal_profile_is_refused():
    assert "heapsamp causal --read" in refusal("top", PUBLIC / "ferret.coz")
