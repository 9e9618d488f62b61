"""The shim's memory, and the cost of snapshots with very many sites."""
import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Sequence

from harness import (
    GLIBC,
    HERE,
    ROOT,
    TOOL,
    Setup,
    Spread,
    compile_program,
    finish,
    heapsamp,
    print_table,
    print_target,
)

MIB = 1 << 20
QUIET = {
    "HEAP_PROFILE_ALLOCATION_INTERVAL": "0",
    "HEAP_PROFILE_INUSE_INTERVAL": "0",
    "PERFTOOLS_VERBOSE": "-1",
}


def act(setup: Setup, folder: str, *arguments: str) -> list[float]:
    command = [compile_program(HERE / "many_sites.c"), *arguments]
    output = subprocess.check_output(command, cwd=folder, env={**os.environ, **setup.env})
    return [float(word) for word in output.split()]


def measure_memory(rounds: int) -> None:
    rows, is_met = [], True
    for blocks in (10_000, 400_000, 2_000_000):
        with tempfile.TemporaryDirectory() as folder:
            bare = act(GLIBC, folder, "turnover", str(blocks), "1")[-1]
            added = [
                (total - bare) / MIB
                for total in act(heapsamp("auto", **QUIET), folder, "turnover", str(blocks), str(4 * rounds))
            ]
        allowed = 16 + blocks * 1000 / MIB / 100
        is_met &= max(added) <= allowed
        rows.append([f"{blocks // 1000} MB", *(f"{value:.1f}" for value in added), f"{allowed:.1f}"])
    print_table(
        "MiB added at auto, with ever-new stacks",
        ["live heap", *(f"after {quarter * rounds} s" for quarter in (1, 2, 3, 4)), "allowed"],
        rows,
    )
    print()
    print_target("at most 16 MiB and 1% of the live heap", is_met)


def cost_of(command: Sequence[str], folder: str) -> tuple[float, float]:
    """Elapsed seconds and peak MiB."""
    began = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    usage = finish(process)
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def measure_sites(rounds: int) -> None:
    program = compile_program(HERE / "many_sites.c")
    figures: dict[int, list[Spread]] = {}
    speedups = []
    for sites in (100_000, 1_000_000):
        samples = []
        for _ in range(max(2, rounds // 2)):
            with tempfile.TemporaryDirectory() as folder:
                took, held_up, anyway = act(heapsamp("1", **QUIET), folder, "dump", str(sites))
                ours = cost_of([TOOL, "convert", "heap.0001.heap", "-o", "ours.pb.gz"], folder)
                if sites == 100_000:
                    go = ["go", "tool", "pprof", "-proto", "-output", "go.pb.gz", program, "heap.0001.heap"]
                    speedups.append(cost_of(go, folder)[0] / ours[0])
            samples.append([took, 100 * held_up, 100 * anyway, *ours])
        figures[sites] = [Spread.of(column) for column in zip(*samples)]
    print_table(
        "Many sites",
        [
            "sites",
            "snapshot, s",
            "another thread held up, %",
            "with no snapshot, %",
            "convert, s",
            "convert, MiB",
        ],
        [
            [f"{sites:,}", *(spread.show(digits) for spread, digits in zip(row, (2, 1, 1, 2, 0)))]
            for sites, row in figures.items()
        ],
    )
    small, large = figures.values()
    growth = [large[column].median / small[column].median for column in (0, 3, 4)]
    print()
    added = small[1].median - small[2].median
    print_target(f"a snapshot holds another thread up for at most 5% of its time: {added:.1f}%", added <= 5)
    speedup = Spread.of(speedups)
    print_target(f"convert at least 3x as fast as Go's pprof: {speedup.show(1)}", speedup.median >= 3)
    print_target(
        "ten times the sites cost about ten times as much: " + ", ".join(f"{x:.1f}x" for x in growth),
        max(growth) <= 12,
    )


def measure_json(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        act(heapsamp("1", **QUIET), folder, "dump", "500000")
        top = f"{TOOL} top heap.0001.heap"
        commands = f"{top} >table", f"{top} --json >sites.json", "dd if=sites.json of=copy bs=64K"
        times = [[cost_of(["sh", "-c", line], folder)[0] for line in commands] for _ in range(rounds)]
        size = Path(folder, "sites.json").stat().st_size
    print_table(
        f"Seconds for 500,000 sites, which are {size / MIB:,.0f} MiB of JSON",
        ["top", "top --json", "copying that file"],
        [[Spread.of(column).show(1) for column in zip(*times)]],
    )


def measure_daemon(rounds: int) -> None:
    """A daemon that was busy, and then leaks 100 bytes fifty times a second."""
    command = [compile_program(ROOT / "tests/programs/shim/patterns.c"), "quiet_daemon"]
    env = {**os.environ, **heapsamp("auto", HEAPPROFILESIGNAL="USR2", **QUIET).env}
    waits = []
    for _ in range(max(2, rounds // 2)):
        with tempfile.TemporaryDirectory() as folder, subprocess.Popen(
            command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        ) as process:
            assert process.stdout
            process.stdout.readline()
            began = time.perf_counter()
            while time.perf_counter() - began < 60 and not any(
                re.search(r"sizes=100,100", path.read_text()) for path in Path(folder).glob("*.heap")
            ):
                process.send_signal(signal.SIGUSR2)
                time.sleep(0.1)
            waits.append(time.perf_counter() - began)
            process.kill()
    print()
    print_target(
        f"a quiet daemon's leak shows within ten seconds: {max(waits):.1f} s at most", max(waits) <= 10
    )
