"""Measures heapsamp beside its peers, and prints the figures of docs/cost.md."""
import argparse
from typing import Callable

import attach_trials
import causal_accuracy
import corpus
import inspecting
import leak_trials
import linked
import overhead
import pytest_cost
import python_cost
import report_speed
import scale
import scans
import services
import time_cost

PARTS: dict[str, Callable[[int], None]] = {
    "instructions": overhead.measure_instructions,
    "time": overhead.measure_time,
    "fine": overhead.measure_fine,
    "run": overhead.measure_run,
    "threads": overhead.measure_threads,
    "start": overhead.measure_start,
    "python": python_cost.measure,
    "pytest": pytest_cost.measure,
    "memory": scale.measure_memory,
    "sites": scale.measure_sites,
    "json": scale.measure_json,
    "daemon": scale.measure_daemon,
    "reach": scans.measure_cost,
    "scan": scans.measure_one_scan,
    "movers": scans.measure_movers,
    "healthy": scans.measure_healthy,
    "attach": attach_trials.measure,
    "services": services.measure,
    "inspect": inspecting.measure,
    "patched": linked.measure_instructions,
    "linked": linked.measure_programs,
    "sample": time_cost.measure_sample,
    "timed": time_cost.measure_programs,
    "leaks": leak_trials.measure,
    "causal": causal_accuracy.measure,
    "corpus": corpus.measure,
    "report": report_speed.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="of the slowest comparisons; others get more")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    arguments = parser.parse_args()
    for part in arguments.parts:
        if part not in PARTS:
            parser.error(f"there is no part {part}")
    for part in arguments.parts or PARTS:
        PARTS[part](max(2, arguments.rounds))


if __name__ == "__main__":
    main()
