"""The scan for lost blocks: its cost beside its peers', its memory, and its silence on healthy programs."""
import contextlib
import os
import re
import socket
import subprocess
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Iterator, Optional, Sequence

from harness import (
    GLIBC,
    HERE,
    LSAN,
    ROOT,
    TOOL,
    Setup,
    Spread,
    Workload,
    compile_program,
    finish,
    heapsamp,
    print_table,
    print_target,
    real_workloads,
    seconds,
    shared_ratio,
    start,
)

Scan = dict[str, str]

REACH = Setup("heapsamp", heapsamp("auto", HEAP_PROFILE_REACH="1").env, baseline=GLIBC)
VALGRIND = Setup("valgrind", wrapper=["valgrind", "-q", "--leak-check=full", "--undef-value-errors=no"])
SCANS = 100


def peak_rss(workload: Workload, setup: Setup) -> int:
    with tempfile.TemporaryDirectory() as folder:
        return finish(start(workload, setup, folder)).ru_maxrss


def rss_ratio(workload: Workload, setup: Setup) -> float:
    return peak_rss(workload, setup) / peak_rss(workload, GLIBC)


def or_crash(measure: Callable[[], str]) -> str:
    """LeakSanitizer does not survive every program."""
    try:
        return measure()
    except subprocess.CalledProcessError:
        return "crashes"


def measure_cost(rounds: int) -> None:
    workloads = real_workloads()
    names = ["", *(workload.name for workload in workloads)]
    times = [shared_ratio(workload, REACH, 2 * rounds) for workload in workloads]
    rows = [
        [REACH.name, *(ratio.show(2) for ratio in times)],
        [LSAN.name, *(or_crash(lambda: shared_ratio(w, LSAN, rounds).show(2)) for w in workloads)],
        ["valgrind, once", *(f"{seconds(w, VALGRIND) / seconds(w, GLIBC):.0f}" for w in workloads)],
    ]
    print_table("Processor time with a scan for lost blocks", names, rows)

    sizes = [rss_ratio(workload, REACH) for workload in workloads]
    rows = [
        [REACH.name, *(f"{ratio:.2f}" for ratio in sizes)],
        [LSAN.name, *(or_crash(lambda: f"{rss_ratio(w, LSAN):.2f}") for w in workloads)],
    ]
    print_table("Peak RSS", names, rows)
    print_target("at most 10% of time", all(ratio.median <= 1.10 for ratio in times))
    print_target("at most 15% of RSS", max(sizes) <= 1.15)


@contextlib.contextmanager
def scannable(
    command: Sequence[str], folder: str, env: Optional[dict[str, str]] = None, stdin: Optional[Path] = None
) -> Iterator["subprocess.Popen[bytes]"]:
    variables = {
        **os.environ,
        **REACH.env,
        "HEAP_PROFILE_LIVE": "1",
        "HEAP_PROFILE_LIVE_DIR": folder,
        "HEAP_PROFILE_SCAN_INTERVAL": "off",
        **(env or {}),
    }
    with contextlib.ExitStack() as files:
        source = files.enter_context(open(stdin)).fileno() if stdin else subprocess.PIPE
        with subprocess.Popen(
            command,
            cwd=folder,
            env=variables,
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as process:
            try:
                yield process
            finally:
                process.terminate()


def scan(pid: int) -> Optional[Scan]:
    done = subprocess.run([TOOL, "dump", str(pid), "--reach", "-o", "-"], capture_output=True, text=True)
    record = re.search(r"^# scan (.*cause=request.*)", done.stdout, re.M)
    return dict(pair.split("=") for pair in record[1].split()) if record else None


def longest_stall(process: "subprocess.Popen[bytes]") -> float:
    """Of linked_heap since it was last asked, in milliseconds."""
    assert process.stdin and process.stdout
    process.stdin.write(b"\n")
    process.stdin.flush()
    return int(process.stdout.readline()) / 1e6


def measure_one_scan(rounds: int) -> None:
    """The memory is the peak of `dump --reach`. A stall is compared with an equal time without a scan."""
    rows, shares, is_calm = [], [], True
    for megabytes, size, lost in (400, 56, 1000), (2150, 56, 0), (2150, 248, 0), (2150, 4088, 0):
        command = [compile_program(HERE / "linked_heap.c"), str(megabytes), str(size), str(lost)]
        usages, scanned, unscanned = [], [], []
        with tempfile.TemporaryDirectory() as folder, scannable(command, folder) as process:
            assert process.stdout and process.stdout.readline()
            for _ in range(rounds):
                longest_stall(process)
                began = time.monotonic()
                usages.append(finish(subprocess.Popen([TOOL, "dump", str(process.pid), "--reach", "-o", "-"],
                                                      stdout=subprocess.DEVNULL)))
                scanned.append(longest_stall(process))
                time.sleep(time.monotonic() - began)
                unscanned.append(longest_stall(process))
        shares.append(max(usage.ru_maxrss for usage in usages) * 1024 / (megabytes * 1e6))
        work = Spread.of([usage.ru_utime + usage.ru_stime for usage in usages])
        is_calm &= megabytes < 2000 or Spread.of(scanned).median <= max(unscanned)
        rows.append([f"{megabytes} MB", f"{size} B", str(lost), work.show(2), f"{shares[-1]:.0%}",
                     Spread.of(scanned).show(1), Spread.of(unscanned).show(1)])
    columns = ["heap", "blocks", "lost", "processor, s", "memory", "longest stall, ms", "without a scan"]
    print_table("One scan", columns, rows)
    print_target("at most a quarter of the heap in memory", max(shares) <= 0.25)
    print_target("no longer stall than without a scan, at 2 GiB", is_calm)


def measure_movers(rounds: int) -> None:
    """Each program has lost 100 blocks, so anything beyond that is false."""
    rows, false = [], 0
    program = compile_program(ROOT / "tests/programs/reach/movers.c")
    for how in "hopping", "shuffling", "rehashing", "copying", "remapping":
        with tempfile.TemporaryDirectory() as folder, scannable([program, how], folder) as process:
            assert process.stdout and process.stdout.readline()
            scans = [found for _ in range(2 * SCANS + 10) if (found := scan(process.pid))]
        lost = [int(found["lost_blocks"]) for found in scans]
        false += sum(count > 100 for count in lost)
        rows.append([how, str(len(scans)), str(sum(count > 100 for count in lost)), str(min(lost)),
                     str(sum("probably_blocks" in found for found in scans)),
                     str(max(int(found["passes"]) for found in scans))])
    columns = ["", "scans", "with a false loss", "fewest lost", "with a probable one", "most passes"]
    print_table("Programs that move pointers flat out", columns, rows)
    print_target("none falsely lost", not false)


def scan_job(workload: Workload) -> list[Scan]:
    scans: list[Scan] = []
    for _ in range(SCANS):
        with tempfile.TemporaryDirectory() as folder:
            with scannable(workload.command, folder, workload.env, workload.stdin) as process:
                while len(scans) < SCANS and process.poll() is None:
                    scans += filter(None, [scan(process.pid)])
        if len(scans) == SCANS:
            break
    return scans


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def scan_server(command: Sequence[str], folder: str, port: int, load: Callable[[], object]) -> list[Scan]:
    with scannable(command, folder) as server:
        for _ in range(500):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.01)
        scans: list[Scan] = []
        with ThreadPoolExecutor(1) as pool:
            for _ in range(SCANS):
                traffic = pool.submit(load)
                scans += filter(None, [scan(server.pid)])
                traffic.result()
        return scans


def scan_redis(folder: str) -> list[Scan]:
    port = free_port()
    load = f"redis-benchmark -p {port} -q -n 600 -c 8 -r 100000 -P 4 -t set,lpush,sadd,hset,zadd".split()
    return scan_server(
        ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""],
        folder,
        port,
        lambda: subprocess.run(load, check=True, capture_output=True),
    )


def scan_nginx(folder: str) -> list[Scan]:
    port = free_port()
    paths = "".join(f"{kind}_temp_path {folder};" for kind in "client_body proxy fastcgi uwsgi scgi".split())
    Path(folder, "nginx.conf").write_text(
        "daemon off; master_process off; pid pid; events {}"
        f"http {{ access_log off; {paths} server {{ listen 127.0.0.1:{port}; return 200 hello; }} }}"
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return scan_server(
        ["/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "errors"],
        folder,
        port,
        lambda: [opener.open(f"http://127.0.0.1:{port}/").read() for _ in range(50)],
    )


def measure_healthy(rounds: int) -> None:
    results = {workload.name: scan_job(workload) for workload in real_workloads() if workload.name != "jq"}
    for name, scan_it in ("nginx", scan_nginx), ("redis", scan_redis):
        with tempfile.TemporaryDirectory() as folder:
            results[name] = scan_it(folder)
    rows = [
        [
            name,
            str(len(scans)),
            f"{sum(int(each['blocks']) for each in scans):,}",
            str(max(int(each["lost_blocks"]) for each in scans)),
        ]
        for name, scans in results.items()
    ]
    print_table("Healthy programs", ["", "scans", "blocks judged", "most lost in one scan"], rows)
