"""How often `heapsamp leaks` is right about a service, with default sampling and no seed."""
import json
import os
import subprocess
import tempfile
from typing import Any

import harness

SECONDS = 5
SNAPSHOTS = 20
TRUE_RATE = 4_000_000 / SECONDS
TRIALS = 20


def start(service: str, mode: str, folder: str) -> "subprocess.Popen[bytes]":
    env = {**os.environ, "LD_PRELOAD": harness.SHIM, "HEAPPROFILE": mode, "PERFTOOLS_VERBOSE": "-1",
           "HEAP_PROFILE_TIME_INTERVAL": str(SECONDS / SNAPSHOTS)}
    return subprocess.Popen([service, str(SECONDS), mode], cwd=folder, env=env)


def leaks_in(prefix: str) -> list[dict[str, Any]]:
    output = subprocess.run([harness.TOOL, "leaks", prefix, "--json"], check=True, capture_output=True).stdout
    return [site for site in json.loads(output)["sites"] if site["verdict"] == "leak"]


def measure(rounds: int) -> None:
    """Runs 20 trials of each kind, or `rounds` if that is more. The two kinds run side by side."""
    service = harness.compile_program(harness.ROOT / "tests/programs/leaks/service.c")
    trials = max(TRIALS, rounds)
    errors: list[float] = []
    quiet = 0
    for _ in range(trials):
        with tempfile.TemporaryDirectory() as folder:
            for process in [start(service, mode, folder) for mode in ("leak", "fixed")]:
                if process.wait():
                    raise RuntimeError(f"the service ended with status {process.returncode}")
            found = leaks_in(f"{folder}/leak")
            if found and found[0]["blame"] == "open_session":
                errors.append(abs(found[0]["bytes_per_second"] / TRUE_RATE - 1))
            quiet += not leaks_in(f"{folder}/fixed")
    right = sum(error <= 0.25 for error in errors)
    harness.print_table("Leak verdicts", ["Outcome", "Runs"], [
        ["the leak is first, and blamed on the wrapper's caller", f"{len(errors)} of {trials}"],
        [f"and its rate is within 25% (worst: {max(errors, default=1):.0%})", f"{right} of {trials}"],
        ["with the leak removed, none is reported", f"{quiet} of {trials}"],
    ])
    harness.print_target("19 of 20 runs name the leak and its rate", right >= 0.95 * trials)
    harness.print_target("19 of 20 runs without the leak report none", quiet >= 0.95 * trials)
