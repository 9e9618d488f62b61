"""Allocators that are linked in: what a patch costs, and whether real programs' memory is all seen."""
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable

from harness import BUILD, HERE, TOOL, Setup, Workload, heapsamp, instructions, jemalloc
from harness import print_table, print_target
from overhead import PAIRS, SEEDED, added_per_pair

ARCHIVES = {"jemalloc": ["-l:libjemalloc_pic.a", "-lm"],
            "tcmalloc": ["-l:libtcmalloc_minimal.a", "-lstdc++", "-lm"]}
GOAL = 15


def added_by_patches(allocator: str) -> float:
    program = BUILD / "bench" / f"churn-{allocator}"
    program.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["gcc", "-O2", "-g", "-pthread", "-D_GNU_SOURCE", HERE / "workloads/churn.c",
                    *ARCHIVES[allocator], "-o", program], check=True)

    def per_pair(setup: Setup) -> float:
        short, long = (instructions(Workload("churn", [str(program), str(pairs), "1"]), setup)
                       for pairs in (PAIRS, 2 * PAIRS))
        return (long - short) / PAIRS

    return per_pair(heapsamp("512K", **SEEDED)) - per_pair(Setup("unprofiled"))


def measure_instructions(rounds: int) -> None:
    added = {f"heapsamp on a linked {name}": added_by_patches(name) for name in ARCHIVES}
    ours, peer = next(iter(added.values())), added_per_pair(jemalloc(19))
    print_table("Added instructions for a pair, at 512 KiB", ["", "churn"],
                [[name, f"{count:.1f}"] for name, count in {**added, "jemalloc's profiler": peer}.items()])
    # A pair that costs nothing has not been hooked.
    print_target("a patched jemalloc adds less than its own profiler", 1 < ours < peer)
    print_target(f"it adds at most {GOAL}", 1 < ours <= GOAL)


def from_conda(name: str, *packages: str) -> Path:
    prefix = BUILD / "bench/conda" / name
    if not prefix.exists():
        subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages],
                       check=True)
    return prefix / "bin"


def live_bytes(folder: str, module: str = "", measure: str = "inuse_space") -> int:
    """In the last snapshot, of the sites that have allocated from that module."""
    last = max(Path(folder).glob("heap.*.heap"))
    command = [TOOL, "top", str(last), "--json", "--type", measure, "-n", "99999"]
    top = json.loads(subprocess.check_output(command))
    return sum(site["value"] for site in top["sites"] if module in (site["stack"][0].get("module") or ""))


def try_redis(folder: str) -> tuple[int, int]:
    programs = from_conda("redis", "redis-server")
    server = subprocess.Popen(
        [TOOL, "run", "-q", "--sample-interval=16K", "--", programs / "redis-server", "--port", "0",
         "--unixsocket", "socket", "--save", "", "--enable-debug-command", "yes"],
        cwd=folder, stdout=subprocess.DEVNULL)

    def ask(*words: str) -> str:
        return subprocess.check_output([programs / "redis-cli", "-s", "socket", *words], cwd=folder,
                                       text=True)

    try:
        while not Path(folder, "socket").exists() and server.poll() is None:
            time.sleep(0.05)
        ask("debug", "populate", "300000", "key", "100")
        allocated = int(re.findall(r"^Allocated: (\d+)", ask("memory", "malloc-stats"), re.M)[0])
    finally:
        server.terminate()
        server.wait()
    return live_bytes(folder), allocated


def try_pyarrow(pool: str) -> Callable[[str], tuple[int, int]]:
    def trial(folder: str) -> tuple[int, int]:
        python = from_conda("arrow", "pyarrow-core", "python=3.12") / "python"
        said = subprocess.check_output([TOOL, "run", "-q", "--", python, HERE / "workloads/arrow_table.py"],
                                       cwd=folder, env={**os.environ, "ARROW_DEFAULT_MEMORY_POOL": pool})
        return live_bytes(folder, "libarrow.so"), int(said)

    return trial


def try_rust(folder: str) -> tuple[int, int]:
    flags = " ".join([*ARCHIVES["jemalloc"], "-lc"])
    subprocess.run(["rustc", "-O", "-g", HERE / "workloads/registry.rs", f"-Clink-args={flags}"], cwd=folder,
                   check=True)
    said = subprocess.check_output([TOOL, "run", "-q", "--sample-interval=4K", "--", "./registry"],
                                   cwd=folder)
    return live_bytes(folder), int(said)


def try_rustc(folder: str) -> tuple[int, int]:
    """Rust's own builds have a jemalloc that keeps no statistics, so massif gives the true peak."""
    root = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    command = [f"{root}/bin/rustc", "--emit=metadata", str(HERE / "workloads/registry.rs")]
    subprocess.run([TOOL, "run", "-q", "--sample-interval=4K", "--", *command], cwd=folder, check=True)
    massif = "valgrind -q --tool=massif --depth=1 --peak-inaccuracy=0.1 --massif-out-file=massif"
    subprocess.run([*massif.split(), *command], cwd=folder, check=True)
    sizes = re.findall(r"^mem_heap_B=(\d+)", Path(folder, "massif").read_text(), re.M)
    return live_bytes(folder, measure="peak_space"), max(map(int, sizes))


def measure_programs(rounds: int) -> None:
    if not shutil.which("micromamba"):
        print("\nThe trials of linked allocators need micromamba.")
        return
    trials = {"Rust": try_rust, "rustc, against massif": try_rustc, "redis": try_redis,
              "pyarrow on mimalloc": try_pyarrow("mimalloc"),
              "pyarrow on jemalloc": try_pyarrow("jemalloc")}
    results = {}
    for name, trial in trials.items():
        with tempfile.TemporaryDirectory() as folder:
            results[name] = trial(folder)
    print_table("Memory in linked allocators", ["", "Attributed", "By its own statistics", "Ratio"],
                [[name, f"{ours:,}", f"{theirs:,}", f"{ours / theirs:.3f}"]
                 for name, (ours, theirs) in results.items()])
    print_target("each is within 10%",
                 all(abs(ours / theirs - 1) <= 0.1 for ours, theirs in results.values()))
