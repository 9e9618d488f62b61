"""What each profiler adds to a program, in instructions and in time."""
import subprocess
from concurrent.futures import ThreadPoolExecutor

from harness import (
    GLIBC,
    GPERFTOOLS,
    HEAPTRACK,
    HERE,
    LSAN,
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
    seconds,
    shared_ratio,
    time_ratios,
)

PAIRS = 2_000_000
SEEDED = {"HEAP_PROFILE_SEED": "1"}
RUN = Setup("heapsamp run", wrapper=[TOOL, "run", "--"], baseline=GLIBC)

DEFAULT_PERCENT = {"python": 1.6, "sqlite": 1.0, "jq": 0.7, "clang": 1.2}
RUN_OVER_LSAN = {"python": 0.5, "jq": 1.0, "clang": 1.0}
CHILDREN = 200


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
    for name, most in ((ours, 11), ("heapsamp auto", 12)):
        print_target(f"{name}, at most {most} a pair: {per_pair[name]:.1f}", per_pair[name] <= most)
    print_target(f"at most 16 a pair with 20,000 samples live: {loaded:.1f}", loaded <= 16)
    print_target(
        f"at 512 KiB, at most 1.5% on each workload: {max(added[ours]):.2f}%", max(added[ours]) <= 1.5
    )
    for workload, share in zip(workloads, added["heapsamp auto"]):
        limit = DEFAULT_PERCENT[workload.name]
        print_target(f"by default, at most {limit}% on {workload.name}: {share:.2f}%", share <= limit)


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


def print_ratios(title: str, ratios: dict[str, dict[str, Spread]], setups: list[Setup]) -> None:
    cells = [[row[s.name].show(2) if s.name in row else "crashes" for row in ratios.values()] for s in setups]
    print_table(title, ["", *ratios], [[s.name, *row] for s, row in zip(setups, cells)])


def print_share(workload: str, row: dict[str, Spread], ours: Setup, peer: Setup, most: float) -> None:
    share = (row[ours.name].median - 1) / max(row[peer.name].median - 1, 0.001)
    text = f"{ours.name} adds at most {most} of what {peer.name} adds to {workload}: {share:.2f}"
    print_target(text, share <= most)


def measure_fine(rounds: int) -> None:
    setups = [fine, fine_peer, exact, _] = [heapsamp("4K"), jemalloc(12), heapsamp("1"), HEAPTRACK]
    ratios = {w.name: time_ratios(w, setups, rounds) for w in [churn(5_000_000), *real_workloads()]}
    print_ratios("Elapsed time of fine profiles, over the same allocator unprofiled", ratios, setups)
    small = time_ratios(churn(50_000), [exact, GPERFTOOLS], rounds)
    print_ratios("The same for 50,000 pairs", {"churn": small}, [exact, GPERFTOOLS])
    print()
    print_share("churn", ratios["churn"], fine, fine_peer, 0.1)
    for name, row in ratios.items():
        print_share(name, row, exact, HEAPTRACK, 0.15)


def survives(workload: Workload, setup: Setup) -> bool:
    try:
        return seconds(workload, setup) > 0
    except subprocess.CalledProcessError:
        return False


def measure_run(rounds: int) -> None:
    ratios = {
        w.name: time_ratios(w, [RUN, HEAPTRACK, *([LSAN] if survives(w, LSAN) else [])], rounds)
        for w in real_workloads()
    }
    print_ratios("Elapsed time, with scans and the summary", ratios, [RUN, HEAPTRACK, LSAN])
    print()
    for name, row in ratios.items():
        print_share(name, row, RUN, HEAPTRACK, 0.1)
        if name in RUN_OVER_LSAN and LSAN.name in row:
            print_share(name, row, RUN, LSAN, RUN_OVER_LSAN[name])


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
    def milliseconds(workload: Workload, setups: list[Setup], times: int, parts: int = 1) -> list[Spread]:
        rows = interleave([(workload, setup) for setup in setups], times)
        spreads = [Spread.of([1000 * value / parts for value in row]) for row in rows]
        print_table(f"Milliseconds for {workload.name}", [s.name for s in setups],
                    [[s.show(2) for s in spreads]])
        print()
        return spreads

    true = Workload("`true`", ["true"])
    _, preloaded, peer, run = milliseconds(true, [GLIBC, heapsamp("auto"), jemalloc(19), RUN], 30 * rounds)
    print_target("preloaded, no slower than jemalloc with prof_final", preloaded.median <= peer.median)
    print_target(f"run takes under 10 ms: {run.median:.1f}", run.median < 10)
    milliseconds(true, [HEAPTRACK], rounds)

    script = Workload("each child of a script", ["sh", "-c", "/bin/true; " * CHILDREN])
    plain, run, _ = milliseconds(script, [GLIBC, RUN, LSAN], rounds, CHILDREN)
    print_target(f"run adds under 2 ms: {run.median - plain.median:.1f}", run.median - plain.median < 2)
