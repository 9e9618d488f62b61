"""A pytest suite with limits, under `run --pytest` and under pytest-memray."""
import os
import shutil
import subprocess
from pathlib import Path

from harness import GLIBC, HERE, TOOL, Setup, Spread, Workload, interleave, print_table, print_target

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "heapsamp", "pytest-memray")


def measure(rounds: int) -> None:
    python = CACHE / "bin/python"
    if not python.exists() and shutil.which("micromamba"):
        subprocess.run(["micromamba", "create", "-q", "-y", "-p", str(CACHE), "-c", "conda-forge",
                        "python=3.11", "pytest-memray"], check=True)
    if not python.exists():
        print("pytest: skipped, since pytest-memray comes from conda-forge through micromamba\n")
        return

    def suite(*flags: str) -> Workload:
        return Workload("pytest", [str(python), "-B", "-m", "pytest", "-q", "-c", os.devnull, "--rootdir=.",
                                   *flags, str(HERE / "workloads/limited_suite.py")])

    rows, shares = [], []
    for name, choice in ("both markers", "limit_"), ("limit_memory alone", "limit_memory"):
        alone = suite("-k", choice, "-p", "no:memray")
        plain, ours, theirs = interleave([
            (alone, GLIBC),
            (alone, Setup("heapsamp", wrapper=[TOOL, "run", "--pytest", "--"])),
            (suite("-k", choice, "--memray", "--hide-memray-summary"), GLIBC),
        ], rounds)
        shares.append(Spread.of([a / b for a, b in zip(ours, theirs)]))
        rows.append([name, *(Spread.of(times).show(2) for times in (plain, ours, theirs)),
                     shares[-1].show(2)])
    print_table("pytest with limits: seconds",
                ["", "unchecked", "heapsamp", "pytest-memray", "heapsamp / memray"], rows)
    print()
    print_target(f"under half of pytest-memray's time: {shares[0].median:.2f}", shares[0].median < 0.5)
