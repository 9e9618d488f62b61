"""How long the reports of a very long run and of very many processes take to write, open and respond."""
import gzip
import random
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import chromium
from harness import TOOL, Spread, print_table, print_target

SNAPSHOTS, SITES, DEPTH = 1000, 50_000, 20
# This many sites change in each snapshot, which brings the page close to its largest size.
BUSY_SITES = 2900
PROCESSES = 2000
TARGET_SECONDS = 3

# Each ends when the browser has drawn the result.
ACTIONS = {
    "pick another moment":
        "byId('handle-from').dispatchEvent(new KeyboardEvent('keydown', {key: 'PageUp'}))",
    "show callers": "document.querySelector('[data-key=callers]').click()",
    "search": "byId('flame-search').value = '0x1'; byId('flame-search').dispatchEvent(new Event('input'))",
    "sort the table": "document.querySelector('[data-key=\"measure alloc_space\"]').click()",
}
PROCESS_ACTIONS = {
    "open another process": "document.querySelector('.process:last-of-type').click()",
    "filter the processes":
        "byId('process-filter').value = 'sort'; byId('process-filter').dispatchEvent(new Event('input'))",
}
UNTIL_DRAWN = "; requestAnimationFrame(() => setTimeout(arguments[0]))"


def write_run(folder: Path) -> None:
    """To spare the disk, only the last snapshot lists the sites that are not busy."""
    draw = random.Random(1)
    stacks = ["".join(f" {0x1000 + 16 * draw.randrange(2 + level ** 3):#x}" for level in range(DEPTH, 0, -1))
              for _ in range(SITES)]
    for number in range(1, SNAPSHOTS + 1):
        first = (SITES - BUSY_SITES) * number // SNAPSHOTS
        sites = range(SITES) if number == SNAPSHOTS else range(first, first + BUSY_SITES)
        sizes = (1 + draw.getrandbits(18) for _ in sites)
        rows = "".join(f"1: {size} [9: {9 * size}] @{stacks[site]}\n" for site, size in zip(sites, sizes))
        text = (f"heap profile: 0: 0 [00: 0] @ heapprofile\n"
                f"# heapsamp version=1 run=1 pid=1 number={number} elapsed={number}\n"
                f"# memory rss={(7 << 30) + (number << 20)}\n{rows}\nMAPPED_LIBRARIES:\n# end\n")
        (folder / f"heap.{number:04}.heap").write_bytes(gzip.compress(text.encode(), 1))


def write_processes(folder: Path) -> None:
    """A real run of a shell that starts one small program after another."""
    script = f"for i in $(seq {PROCESSES // 2}); do ls -l /usr; sort /etc/passwd; done"
    subprocess.run([TOOL, "run", "-q", "--", "sh", "-c", script], cwd=folder, check=True,
                   stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def time_page(page: Path, actions: dict[str, str], is_whole: str, rounds: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in ["open", *actions]}
    with chromium.start() as browser:
        for _ in range(rounds):
            browser.get("about:blank")
            for name in times:
                began = time.perf_counter()
                if name == "open":
                    browser.get(page.as_uri())
                browser.execute_async_script(actions.get(name, "") + UNTIL_DRAWN)
                times[name].append(time.perf_counter() - began)
            if not browser.find_elements("class name", "row") or not browser.execute_script(is_whole):
                raise RuntimeError(f"the page is not whole: {browser.find_element('id', 'facts').text}")
    return times


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_report(title: str, write: Callable[[Path], None], actions: dict[str, str], is_whole: str,
                   rounds: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(folder)
        began, cpu = time.perf_counter(), children_cpu()
        subprocess.run([TOOL, "report", "heap", "-o", "report.html"], cwd=folder, check=True,
                       stderr=subprocess.DEVNULL)
        writing = [["write it, once", f"{time.perf_counter() - began:.1f}"],
                   ["the CPU time of that", f"{children_cpu() - cpu:.1f}"]]
        size = (folder / "report.html").stat().st_size
        times = time_page(folder / "report.html", actions, is_whole, rounds)
    rows = [[step, Spread.of(values).show(2)] for step, values in times.items()]
    print_table(f"A report of {title} ({size / 2**20:.1f} MiB)", ["Step", "Seconds"], [*writing, *rows])
    print_target(f"it opens in under {TARGET_SECONDS} seconds",
                 Spread.of(times["open"]).median < TARGET_SECONDS)


def measure(rounds: int) -> None:
    measure_report(f"{SNAPSHOTS:,} snapshots and {SITES:,} sites", write_run, ACTIONS,
                   f"return Data.siteCount === {SITES} && Data.momentCount === {SNAPSHOTS}", rounds)
    measure_report(f"{PROCESSES:,} processes", write_processes, PROCESS_ACTIONS,
                   f"return Data.processKeys.length >= {PROCESSES}", rounds)
