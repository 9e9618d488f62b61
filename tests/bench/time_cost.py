"""What CPU and wall-clock profiles cost."""
import os
import signal
import subprocess
import tempfile

from harness import (GLIBC, HERE, SHIM, Setup, Spread, compile_program, print_table, print_target,
                     real_workloads, shared_ratio)

SAMPLES = 50000
GLIBCS_SIGNAL = 33
LIBPROFILER = "libprofiler.so.0"


def profiler(name: str, library: str, **variables: str) -> Setup:
    return Setup(name, {"LD_PRELOAD": library, "CPUPROFILE": "cpu.prof", **variables}, baseline=GLIBC)


def microseconds_a_sample(setup: Setup, number: int) -> float:
    command = [compile_program(HERE / "sample_cost.c"), str(number), str(SAMPLES)]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, cwd=folder, env={**os.environ, **setup.env}, capture_output=True,
                              check=True)
    if setup.env and number == signal.SIGPROF:
        assert int(done.stderr.split()[-1].split(b"/")[0]) >= SAMPLES, "gperftools took no samples"
    return float(done.stdout) / 1000


def measure_sample(rounds: int) -> None:
    cases = [
        (profiler("gperftools", LIBPROFILER), signal.SIGPROF),
        (profiler("heapsamp, 100 Hz", SHIM), GLIBCS_SIGNAL),
        (profiler("heapsamp, every tick", SHIM, CPUPROFILE_FREQUENCY="1000"), GLIBCS_SIGNAL),
        (Setup("An empty handler"), 0),
    ]
    costs = [[microseconds_a_sample(*case) for case in cases] for _ in range(3 * rounds)]
    ratios = [Spread.of([row[index] / row[0] for row in costs]) for index in range(len(cases))]
    print_table(
        "A CPU sample, with its signal",
        ["Profiler", "µs", "Over gperftools"],
        [[setup.name, Spread.of([row[index] for row in costs]).show(2), ratios[index].show(2)]
         for index, (setup, _) in enumerate(cases)],
    )
    print_target("a CPU sample costs at most a quarter of gperftools'",
                 max(ratios[1].median, ratios[2].median) <= 0.25)


def measure_programs(rounds: int) -> None:
    setups = [
        profiler("gperftools", LIBPROFILER),
        profiler("heapsamp, CPU", SHIM),
        profiler("heapsamp, wall-clock", SHIM, CPUPROFILE_REALTIME="1"),
    ]
    print_table(
        "Processor time with a time profile, over that without",
        ["Program", *(setup.name for setup in setups)],
        [[workload.name, *(shared_ratio(workload, setup, rounds).show() for setup in setups)]
         for workload in real_workloads()],
    )
