"""Attaching to a running process: whether it survives, the pause, and the cost afterwards."""
import contextlib
import random
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from harness import ROOT, TOOL, Spread, compile_program, print_table, print_target

PROGRAMS = ROOT / "tests/programs/attach"
BUSY_WAYS = {
    "sleeper": "four busy threads, one asleep",
    "alone": "four busy threads, none asleep",
    "loader": "the same, and they dlopen",
}
ENTANGLED_WAYS = {
    "user": "threads that switch user",
    "collector": "the Boehm collector",
    "fork": "threads that fork, and children that dlopen",
    "dlopen": "threads that dlopen",
    "cancel": "threads that are cancelled",
    "throw": "exceptions through jemalloc's operator new",
    "iterate": "threads asleep in dl_iterate_phdr",
}
WAYS = {**BUSY_WAYS, **ENTANGLED_WAYS}
SOAK_ROUNDS = 1000
MILLISECONDS = {"s": 1000.0, "ms": 1.0, "µs": 0.001, "us": 0.001}


@dataclass
class Outcome:
    pauses: list[float] = field(default_factory=list)  # In milliseconds. The first includes the load.
    failures: list[str] = field(default_factory=list)


def start(*command: str) -> "subprocess.Popen[str]":
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                               stderr=subprocess.STDOUT, text=True)
    assert process.stdout and process.stdout.readline() == "ready\n"
    return process


def start_busy(way: str) -> "subprocess.Popen[str]":
    plugin = compile_program(PROGRAMS / "plugin.c", "-shared", "-fPIC")
    if way in ENTANGLED_WAYS:
        allocator = ["env", "LD_PRELOAD=libjemalloc.so.2"] if way == "throw" else []
        program = compile_program(PROGRAMS / "entangled.cc", "-Wl,--no-as-needed", "-lgc", "-lstdc++")
        return start(*allocator, program, way, plugin)
    return start(compile_program(PROGRAMS / "busy.c"), "sleeper" if way == "sleeper" else "alone",
                 *[plugin] * (way == "loader"))


def attach_command(pid: int, folder: str) -> list[str]:
    return [TOOL, "attach", str(pid), "--duration=5ms", "--cleanup", f"--output={folder}/heap",
            f"--live-dir={folder}"]


def visit(pid: int, folder: str, outcome: Outcome) -> None:
    done = subprocess.run(attach_command(pid, folder), capture_output=True, text=True, timeout=60)
    pause = re.search(r"paused for ([\d.]+) (\w+)", done.stderr)
    if pause and done.returncode == 0 and "runs on" in done.stderr:
        outcome.pauses.append(float(pause[1]) * MILLISECONDS[pause[2]])
    else:
        outcome.failures.append(done.stderr)


def visit_quietly(pid: int, folder: str, outcome: Outcome) -> None:
    """Naming the functions for a summary would take most of a soak's time."""
    done = subprocess.run([*attach_command(pid, folder), "--quiet"], capture_output=True, text=True,
                          timeout=60)
    if done.returncode != 0:
        outcome.failures.append(done.stderr)


def tracer_of(pid: int) -> int:
    """Of any of its threads, or 0."""
    for path in Path(f"/proc/{pid}/task").glob("*/status"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # The thread has just ended.
            if tracer := int(path.read_text().partition("TracerPid:")[2].split()[0]):
                return tracer
    return 0


def kill_a_tool(pid: int, folder: str, chance: random.Random) -> None:
    """Most of a tool's life is harmless, so every other death comes soon after it takes a thread."""
    with subprocess.Popen(attach_command(pid, folder), stderr=subprocess.DEVNULL) as tool:
        is_aimed = chance.random() < 0.5
        while is_aimed and tool.poll() is None and not tracer_of(pid):
            pass
        time.sleep(chance.uniform(0, 0.002 if is_aimed else 0.05))
        tool.kill()


def soak(way: str, rounds: int, kills: int) -> Outcome:
    """The program checks its own results. A last round shows that it can still be attached to."""
    outcome, chance = Outcome(), random.Random(1)
    with tempfile.TemporaryDirectory() as folder, start_busy(way) as process:
        try:
            for _ in range(rounds - 1):
                visit_quietly(process.pid, folder, outcome)
            for _ in range(kills):
                kill_a_tool(process.pid, folder, chance)
            visit(process.pid, folder, outcome)
            process.terminate()
            output = process.communicate(timeout=60)[0]
            if (process.returncode, output) != (0, "right\n"):
                outcome.failures.append(f"status {process.returncode}: {output}")
        finally:
            process.kill()
    return outcome


def first_pauses(way: str, count: int) -> list[float]:
    """Each in a new process, so that the library is loaded."""
    outcome = Outcome()
    for _ in range(count):
        idle = [compile_program(PROGRAMS / "blocked.c"), "read"]
        with tempfile.TemporaryDirectory() as folder, (start_busy(way) if way else start(*idle)) as process:
            try:
                visit(process.pid, folder, outcome)
            finally:
                process.kill()
    return outcome.pauses


def instructions_of_pairs() -> list[int]:
    """Before, during and after a recording."""
    with tempfile.TemporaryDirectory() as folder, start(compile_program(PROGRAMS / "stepper.c")) as process:
        def count() -> int:
            assert process.stdout
            print(file=process.stdin, flush=True)
            return int(process.stdout.readline())

        counts = [count()]
        command = [*attach_command(process.pid, folder), "--duration=1h", "--sample-interval=1G"]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as tool:
            assert tool.stderr and b"attached" in tool.stderr.readline()
            counts.append(count())
            tool.terminate()
            tool.communicate()
        return [*counts, count()]


def measure(rounds: int) -> None:
    pauses = {name: first_pauses(way, 4 * rounds) for way, name in {"": "idle", **BUSY_WAYS}.items()}
    print_table("Attach: the pause of one thread, in ms", ["Program", "Median (quartiles)", "Longest"],
                ([name, Spread.of(each).show(1), f"{max(each):.1f}"] for name, each in pauses.items()))
    print_target("a median pause under 10 ms", all(Spread.of(each).median < 10 for each in pauses.values()))

    counts = instructions_of_pairs()
    print_table("Attach: instructions of 100 malloc and free pairs", ["Before", "Attached", "Detached"],
                [[str(count) for count in counts]])
    print_target("no added instruction after detaching", counts[0] == counts[2] < counts[1])

    outcomes = {name: soak(way, SOAK_ROUNDS, SOAK_ROUNDS // 10) for way, name in WAYS.items()}
    print_table(f"Attach: {SOAK_ROUNDS} rounds, and {SOAK_ROUNDS // 10} with the tool killed",
                ["Program", "Failures"],
                ([name, str(len(outcome.failures))] for name, outcome in outcomes.items()))
    print_target("no hang, crash or wrong result", not any(outcome.failures for outcome in outcomes.values()))
