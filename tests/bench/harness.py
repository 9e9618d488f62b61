"""Workloads, profilers and the ways of measuring them."""
import os
import re
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterable, Optional, Sequence

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / os.environ.get("BUILD", "build")
SHIM = str(BUILD / "libheapsamp.so")
TOOL = str(BUILD / "heapsamp")
JEMALLOC = "libjemalloc.so.2"
TCMALLOC = "libtcmalloc.so.4"


@dataclass(frozen=True)
class Workload:
    name: str
    command: Sequence[str]
    env: dict[str, str] = field(default_factory=dict)
    stdin: Optional[Path] = None


@dataclass(frozen=True)
class Setup:
    """One way to run a workload. `baseline` is the same allocator with no profiler."""

    name: str
    env: dict[str, str] = field(default_factory=dict)
    wrapper: Sequence[str] = ()
    baseline: Optional["Setup"] = None


GLIBC = Setup("glibc")
PLAIN_JEMALLOC = Setup("jemalloc unprofiled", {"LD_PRELOAD": JEMALLOC})
PLAIN_TCMALLOC = Setup("tcmalloc unprofiled", {"LD_PRELOAD": TCMALLOC})
HEAPTRACK = Setup("heaptrack", wrapper=["heaptrack", "-o", "trace"], baseline=GLIBC)
LSAN = Setup("LeakSanitizer", {"LD_PRELOAD": "liblsan.so.0", "LSAN_OPTIONS": "exitcode=0"}, baseline=GLIBC)
GPERFTOOLS = Setup("gperftools", {"LD_PRELOAD": TCMALLOC, "HEAPPROFILE": "heap"}, baseline=PLAIN_TCMALLOC)


def heapsamp(interval: str, **variables: str) -> Setup:
    env = {"LD_PRELOAD": SHIM, "HEAPPROFILE": "heap", "HEAP_PROFILE_SAMPLE_INTERVAL": interval, **variables}
    live = ", live" if "HEAP_PROFILE_LIVE" in variables else ""
    return Setup(f"heapsamp {interval}{live}", env, baseline=GLIBC)


def jemalloc(shift: int) -> Setup:
    options = f"prof:true,prof_final:true,lg_prof_sample:{shift}"
    return Setup(
        f"jemalloc {1 << (shift - 10)}K",
        {"LD_PRELOAD": JEMALLOC, "MALLOC_CONF": options},
        baseline=PLAIN_JEMALLOC,
    )


def compile_program(source: Path, *flags: str) -> str:
    binary = BUILD / "bench" / source.stem
    binary.parent.mkdir(parents=True, exist_ok=True)
    if not binary.exists() or binary.stat().st_mtime < source.stat().st_mtime:
        subprocess.run(
            ["gcc", "-O2", "-g", "-pthread", "-D_GNU_SOURCE", *flags, source, "-o", binary], check=True
        )
    return str(binary)


def churn(pairs: int, threads: int = 1) -> Workload:
    return Workload("churn", [compile_program(HERE / "workloads/churn.c"), str(pairs), str(threads)])


def real_workloads() -> list[Workload]:
    inputs = HERE / "workloads"
    return [
        Workload(
            "python",
            ["/usr/bin/python3", str(inputs / "json_roundtrip.py")],
            {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "1"},
        ),
        Workload("sqlite", ["sqlite3", ":memory:"], stdin=inputs / "index_build.sql"),
        Workload("jq", ["jq", "-n", "-f", str(inputs / "reshape.jq")]),
        Workload("clang", ["clang++", "-fsyntax-only", str(inputs / "templates.cc")]),
    ]


def start(
    workload: Workload, setup: Setup, folder: str, wrapper: Sequence[str] = ()
) -> "subprocess.Popen[bytes]":
    """The setup's variables go through `env`, so that a wrapper is not itself preloaded."""
    program = shutil.which(workload.command[0]) or workload.command[0]
    words = [*wrapper, "env", *map("=".join, setup.env.items())] if wrapper else []
    with open(workload.stdin or os.devnull) as stdin, open(Path(folder, "stderr"), "a") as stderr:
        return subprocess.Popen(
            [*words, *setup.wrapper, program, *workload.command[1:]],
            cwd=folder,
            env={**os.environ, **workload.env, **({} if wrapper else setup.env)},
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
        )


def finish(process: "subprocess.Popen[bytes]") -> resource.struct_rusage:
    usage: resource.struct_rusage
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return usage


def seconds(workload: Workload, setup: Setup) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        finish(start(workload, setup, folder))
        return time.perf_counter() - began


def instructions(workload: Workload, setup: Setup) -> int:
    valgrind = "valgrind --tool=cachegrind --cache-sim=no --trace-children=yes --cachegrind-out-file=counts"
    with tempfile.TemporaryDirectory() as folder:
        finish(start(workload, setup, folder, valgrind.split()))
        return int(re.findall(r"^summary: (\d+)", Path(folder, "counts").read_text(), re.M)[0])


@dataclass(frozen=True)
class Spread:
    median: float
    low: float
    high: float

    @staticmethod
    def of(values: Sequence[float]) -> "Spread":
        low, median, high = statistics.quantiles(values, n=4, method="inclusive")
        return Spread(median, low, high)

    def show(self, digits: int = 3) -> str:
        return f"{self.median:.{digits}f} ({self.low:.{digits}f}–{self.high:.{digits}f})"


def interleave(cases: Sequence[tuple[Workload, Setup]], rounds: int) -> list[list[float]]:
    """Times every case once a round, in turn forwards and backwards so that drift cancels."""
    times: list[list[float]] = [[] for _ in cases]
    seconds(*cases[0])
    for number in range(rounds):
        for index in sorted(range(len(cases)), reverse=number % 2 == 1):
            times[index].append(seconds(*cases[index]))
    return times


def time_ratios(workload: Workload, setups: Sequence[Setup], rounds: int) -> dict[str, Spread]:
    """Each setup's time over its baseline's in the same round: the median, and the quartiles."""
    every = {setup.name: setup for setup in [*(s.baseline for s in setups if s.baseline), *setups]}
    times = dict(zip(every, interleave([(workload, setup) for setup in every.values()], rounds)))
    return {
        setup.name: Spread.of([a / b for a, b in zip(times[setup.name], times[setup.baseline.name])])
        for setup in setups
        if setup.baseline
    }


def shared_ratio(workload: Workload, setup: Setup, rounds: int, width: int = 1) -> Spread:
    """Processor time over the baseline's, with the two taking turns on `width` processors.

    Both then meet the same changes in the machine's speed, which would drown a difference of 1%."""
    assert setup.baseline
    pair = [setup, setup.baseline]
    first_two = [str(number) for number in sorted(os.sched_getaffinity(0))[:2]]
    processors = first_two if width == 1 else [",".join(first_two)]

    def ratios_on(index: int) -> list[float]:
        ratios = []
        for _ in range(index, rounds, len(processors)):
            with tempfile.TemporaryDirectory() as folder:
                pinned = ["taskset", "-c", processors[index]]
                usages = map(finish, [start(workload, each, folder, pinned) for each in pair])
                profiled, bare = (usage.ru_utime + usage.ru_stime for usage in usages)
            ratios.append(profiled / bare)
        return ratios

    with ThreadPoolExecutor(len(processors)) as pool:
        return Spread.of(sum(pool.map(ratios_on, range(len(processors))), []))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |", flush=True)


def print_target(text: str, is_met: bool) -> None:
    print(f"- {'met' if is_met else 'MISSED'}: {text}", flush=True)
