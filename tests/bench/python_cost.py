"""What Python's frames and small objects cost, beside memray and tracemalloc."""
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from harness import (GLIBC, HERE, ROOT, Setup, Spread, Workload, heapsamp, instructions, interleave,
                     print_table, print_target)

SCRIPT = str(HERE / "workloads/json_roundtrip.py")
AUTO = heapsamp("auto")
SCANNING = replace(heapsamp("auto", HEAP_PROFILE_REACH="1", HEAP_PROFILE_LIVE="1"), name="heapsamp as in run")
MEMRAY = ["-m", "memray", "run", "-q", "-o", "trace"]
MEMRAY_OBJECTS = "memray --trace-python-allocators"


def workload(python: str, *before: str) -> Workload:
    return Workload(python, [python, *before, SCRIPT], {"PYTHONHASHSEED": "1"})


def measure_instructions(pythons: dict[str, str]) -> None:
    cases = [(workload(python), setup) for python in pythons.values() for setup in (GLIBC, AUTO)]
    with ThreadPoolExecutor(2) as pool:
        counts = list(pool.map(lambda case: instructions(*case), cases))
    added = [100 * (ours / plain - 1) for plain, ours in zip(counts[::2], counts[1::2])]
    print_table("Python: added instructions", ["", *pythons], [[AUTO.name, *(f"{a:.1f}%" for a in added)]])
    print()
    print_target(f"at most 8% more instructions: {max(added):.1f}%", max(added) <= 8)


def measure_time(python: str, has_memray: bool, rounds: int) -> None:
    cases: dict[str, tuple[Workload, Setup]] = {
        "plain": (workload(python), GLIBC),
        **{setup.name: (workload(python), setup) for setup in (AUTO, SCANNING)},
        "tracemalloc, 1 frame": (workload(python, "-X", "tracemalloc=1"), GLIBC),
        "tracemalloc, 25 frames": (workload(python, "-X", "tracemalloc=25"), GLIBC),
    }
    for flags in map(str.split, ["", "--trace-python-allocators", "--trace-python-allocators --native"]):
        if has_memray:
            cases[" ".join(["memray", *flags])] = workload(python, *MEMRAY, *flags), GLIBC
    plain, *others = interleave(list(cases.values()), 2 * rounds)
    ratios = {name: Spread.of([a / b for a, b in zip(times, plain)])
              for name, times in zip(list(cases)[1:], others)}
    print_table("Python: time over a plain run", ["", "json_roundtrip.py"],
                [[name, ratio.show(2)] for name, ratio in ratios.items()])
    print()
    if has_memray:
        share = (ratios[AUTO.name].median - 1) / (ratios[MEMRAY_OBJECTS].median - 1)
        print_target(f"at most a tenth of the time that {MEMRAY_OBJECTS} adds: {share:.3f}", share <= 0.1)
    else:
        print("memray comes from conda-forge, and micromamba is not installed.")


def measure(rounds: int) -> None:
    pythons = {"Debian's": "/usr/bin/python3"}
    if shutil.which("micromamba"):
        fetched = subprocess.check_output([ROOT / "scripts/fetch-python", "memray"], text=True)
        pythons["3.13"] = fetched.strip()
    measure_instructions(pythons)
    measure_time(list(pythons.values())[-1], "3.13" in pythons, rounds)
