"""What each profiler adds to a program, in instructions and in time."""
from concurrent.futures import ThreadPoolExecutor

from harness import (
    GLIBC,
    GPERFTOOLS,
    HEAPTRACK,
    HERE,
    PLAIN_JEMALLOC,
    TOOL,
    Setup,
    Spread,
    Workload,
    churn,
    compile_program,
    heapsamp,
    instructions,
    interleave,
    jemalloc,
    print_table,
    print_target,
    real_workloads,
    shared_ratio,
    time_ratios,
)

PAIRS = 2_000_000
SEEDED = {"HEAP_PROFILE_SEED": "1"}
RUN = Setup("heapsamp run", wrapper=[TOOL, "run", "--"], baseline=GLIBC)


def added_per_pair(setup: Setup, ballast: bool = False) -> float:
    """The difference between two lengths of run, so that start-up and exit drop out."""

    def count(pairs: int, chosen: Setup) -> int:
        if ballast:
            library = compile_program(HERE / "ballast.c", "-shared", "-fPIC")
            preload = f"{chosen.env.get('LD_PRELOAD', '')} {library}"
            chosen = Setup(chosen.name, {**chosen.env, "LD_PRELOAD": preload})
        return instructions(churn(pairs), chosen)

    assert setup.baseline
    with_profiler, without = (
        count(2 * PAIRS, chosen) - count(PAIRS, chosen) for chosen in (setup, setup.baseline)
    )
    return (with_profiler - without) / PAIRS


def measure_instructions(rounds: int) -> None:
    setups = [heapsamp("512K", **SEEDED), heapsamp("auto", **SEEDED), jemalloc(19)]
    workloads = real_workloads()
    cases = [(workload, setup) for workload in workloads for setup in (GLIBC, PLAIN_JEMALLOC, *setups)]
    with ThreadPoolExecutor(2) as pool:
        counts = dict(zip(((w.name, s.name) for w, s in cases), pool.map(lambda c: instructions(*c), cases)))
    added = {
        s.name: [100 * (counts[w.name, s.name] / counts[w.name, s.baseline.name] - 1) for w in workloads]
        for s in setups
        if s.baseline
    }
    per_pair = {setup.name: added_per_pair(setup) for setup in setups}
    print_table(
        "Added instructions",
        ["", "churn, per pair", *(w.name for w in workloads)],
        [[name, f"{per_pair[name]:.1f}", *(f"{share:.2f}%" for share in added[name])] for name in added],
    )
    ours = setups[0].name
    loaded = added_per_pair(
        heapsamp("512K", HEAP_PROFILE_ALLOCATION_INTERVAL="0", HEAP_PROFILE_INUSE_INTERVAL="0", **SEEDED),
        ballast=True,
    )
    print()
    print_target(f"at most 12 a pair at 512 KiB: {per_pair[ours]:.1f}", per_pair[ours] <= 12)
    print_target(f"at most 16 a pair with 20,000 samples live: {loaded:.1f}", loaded <= 16)
    print_target(
        f"at 512 KiB, at most 1.5% on each workload: {max(added[ours]):.2f}%", max(added[ours]) <= 1.5
    )
    for workload, share in zip(workloads, added["heapsamp auto"]):
        most = 2 if workload.name == "python" else 1
        print_target(f"by default, at most {most}% on {workload.name}: {share:.2f}%", share <= most)


def measure_time(rounds: int) -> None:
    workloads = [churn(20_000_000), *real_workloads()]
    setups = [heapsamp("auto"), heapsamp("auto", HEAP_PROFILE_LIVE="1"), heapsamp("512K"), jemalloc(19)]
    forwarder = compile_program(HERE / "forwarder.c", "-shared", "-fPIC", "-fno-plt")
    setups.append(Setup("a bare forwarder", {"LD_PRELOAD": forwarder}, baseline=GLIBC))
    ratios = {setup.name: [shared_ratio(w, setup, 2 * rounds) for w in workloads] for setup in setups}
    print_table(
        "Processor time, over the same allocator unprofiled",
        ["", *(w.name for w in workloads)],
        [[name, *(ratio.show() for ratio in row)] for name, row in ratios.items()],
    )
    print()
    for setup in setups[:2]:
        pairs = zip(ratios[setup.name][1:], ratios[setups[-1].name][1:])
        above = max(ours.median - bare.median for ours, bare in pairs)
        print_target(f"{setup.name}, at most 2% above the forwarder on real work: {above:.1%}", above <= 0.02)


def measure_fine(rounds: int) -> None:
    setups = [heapsamp("4K"), jemalloc(12), heapsamp("1"), RUN, HEAPTRACK]
    ratios = {w.name: time_ratios(w, setups, rounds) for w in [churn(5_000_000), *real_workloads()]}
    print_table(
        "Elapsed time of fine profiles, over the same allocator unprofiled",
        ["", *ratios],
        [[s.name, *(row[s.name].show(2) for row in ratios.values())] for s in setups],
    )
    small = time_ratios(churn(50_000), [heapsamp("1"), GPERFTOOLS], rounds)
    print_table(
        "Time on a small input (churn, 50,000 pairs)",
        ["", "ratio"],
        [[name, spread.show(1)] for name, spread in small.items()],
    )

    def share(workload: str, ours: str, theirs: str) -> float:
        return (ratios[workload][ours].median - 1) / (ratios[workload][theirs].median - 1)

    print()
    fine = share("churn", "heapsamp 4K", "jemalloc 4K")
    print_target(f"at 4 KiB, at most 0.1 of jemalloc's added time on churn: {fine:.3f}", fine <= 0.1)
    for name in ratios:
        exact = share(name, "heapsamp 1", "heaptrack")
        print_target(f"exact, at most 0.25 of heaptrack's added time on {name}: {exact:.2f}", exact <= 0.25)
    for name in list(ratios)[1:]:
        run = share(name, RUN.name, "heaptrack")
        print_target(f"run, at most 0.2 of heaptrack's added time on {name}: {run:.2f}", run <= 0.2)


def measure_threads(rounds: int) -> None:
    one, two = (shared_ratio(churn(20_000_000, n), heapsamp("auto"), 2 * rounds, n) for n in (1, 2))
    print_table(
        "Processor time on churn at auto, over glibc's",
        ["one thread", "two threads"],
        [[one.show(), two.show()]],
    )
    print()
    print_target("two threads pay no more than one, within the spread", two.low <= one.high)

    setups = [GLIBC, heapsamp("1"), heapsamp("1", HEAP_PROFILE_LIVE="1"), RUN, HEAPTRACK]
    scaling = {}
    for setup in setups:
        pairs = 30_000_000 if setup in (GLIBC, RUN) else 3_000_000
        alone, together = interleave([(churn(pairs, n), setup) for n in (1, 2)], 2 * rounds)
        scaling[setup.name] = Spread.of([b / a for a, b in zip(alone, together)])
    print_table(
        "Elapsed time of two threads with one thread's work each, over one thread's",
        list(scaling),
        [[ratio.show(2) for ratio in scaling.values()]],
    )
    print()
    exact = scaling[setups[1].name].median
    print_target(f"exact, at most 1.5 times one thread's time: {exact:.2f}", exact <= 1.5)
    run = scaling[RUN.name].median
    print_target(f"run, at most 1.3 times one thread's time: {run:.2f}", run <= 1.3)


def measure_start(rounds: int) -> None:
    setups = [GLIBC, heapsamp("auto"), jemalloc(19)]
    times = interleave([(Workload("true", ["true"]), setup) for setup in setups], 30 * rounds)
    spreads = [Spread.of([1000 * value for value in row]) for row in times]
    print_table(
        "Milliseconds to start and exit `true`", [s.name for s in setups], [[s.show(2) for s in spreads]]
    )
    print()
    print_target("no slower than jemalloc with prof_final", spreads[1].median <= spreads[2].median)
