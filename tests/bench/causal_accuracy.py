"""Causal profiles against real speed-ups. It takes five minutes, and needs two quiet cores."""
import json
import subprocess
import tempfile
from typing import Any

from harness import HERE, TOOL, compile_program, print_table, print_target

SOURCE = HERE / "workloads/bottlenecks.c"
PREDICTING_SECONDS = 12
COMPARING_SECONDS = 6
RANKING_SECONDS = 90
MOST_ERROR = 0.05

# The shape, its unit of work in microseconds, which of its two lines, and the speed-up in percent.
CASES = [
    ("barrier", 1000, "first", 10),
    ("barrier", 1000, "first", 50),
    ("barrier", 1000, "second", 50),
    ("barrier", 50, "first", 50),
    ("mutex", 1000, "first", 75),
    ("mutex", 1000, "second", 50),
    ("mutex", 50, "first", 25),
    ("queue", 1000, "first", 50),
    ("queue", 1000, "second", 50),
    ("queue", 50, "first", 50),
]
ALLOCATION_CASES = [("churn", 1000, "first", 100), ("churn", 1000, "second", 100)]


def line_of(shape: str, which: str) -> int:
    lines = SOURCE.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"/* {shape} {which} */" in line)


def profile(shape: str, unit: int, seconds: int, *flags: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        words = [TOOL, "causal", "--json", *flags, compile_program(SOURCE), shape, str(seconds), str(unit)]
        return json.loads(subprocess.check_output(words, cwd=folder))


def real_gain(shape: str, unit: int, which: str, percent: int) -> float:
    percents = [str(percent if which == each else 0) for each in ("first", "second")]
    words = [compile_program(SOURCE), shape, str(COMPARING_SECONDS), str(unit), *percents]
    return float(subprocess.check_output(words))


def compare(cases: list[tuple[str, int, str, int]], title: str, *flags: str) -> list[float]:
    """Prints a table, and returns each prediction minus the real gain."""
    rows, errors = [], []
    for shape, unit, which, percent in cases:
        line = f"--fixed-line={SOURCE.name}:{line_of(shape, which)}"
        result = profile(shape, unit, PREDICTING_SECONDS, line, f"--fixed-speedup={percent}", *flags)
        point, real = result["lines"][0]["curve"][1], real_gain(shape, unit, which, percent)
        errors.append(point["gain"] - real)
        predicted = f"{point['gain']:.1%} ({point['low']:.1%} to {point['high']:.1%})"
        rows.append([shape, f"{unit / 100:g} ms", f"{which} by {percent}%", predicted, f"{real:.1%}",
                     f"{result['core_wait']:.0%}"])
    print_table(title, ["Program", "Round", "Line", "Predicted gain", "Real gain", "Wait for a core"], rows)
    return errors


def measure_ranking() -> None:
    lines = profile("barrier", 10000, RANKING_SECONDS)["lines"]
    names = {line_of("barrier", "first"): "100 ms", line_of("barrier", "second"): "80 ms"}
    print_table(
        f"Two loops that meet at a barrier, ranked in {RANKING_SECONDS} s",
        ["Loop", "Effect", "Best gain", "Experiments"],
        [[names.get(line["line"], str(line["line"])), line["effect"], f"{line['best_gain']:.1%}",
          str(line["experiments"])] for line in lines],
    )
    is_first = lines[0]["line"] == line_of("barrier", "first") and lines[0]["effect"] == "gain"
    print_target("the critical line is ranked first, with a proven gain", is_first)


def measure(rounds: int) -> None:
    worst = max(abs(error) for error in compare(CASES, "Virtual and real speed-ups"))
    print_target(f"predictions are within 5 points (at worst {100 * worst:.1f})", worst <= MOST_ERROR)
    most = max(compare(ALLOCATION_CASES, "Allocations that cost nothing", "--allocations"))
    print_target(f"none promises over 5 points too much (at most {100 * most:+.1f})", most <= MOST_ERROR)
    measure_ranking()
