"""Writes the snapshots of an imagined process, from functions of the share of its run that has passed."""
from tool import heapsamp_json, row, write_snapshot

MB = 1_000_000
BUCKETS = 10
MODULES = {"own": "/srv/app", "library": "/usr/lib/libpool.so", "node": "/opt/node/bin/node",
           "php": "/usr/bin/php8.2", "python": "/usr/bin/python3.11"}


def flat(size):
    return lambda time: size


def rising(size, start=0, stop=1):
    return lambda time: size * min(1, max(0, time - start) / (stop - start))


class Line:
    """Allocates `taken` bytes by each time. It keeps `kept` of them: the youngest, or else all."""

    def __init__(self, taken, kept=None, module="own", size=1000, reach=None, aside=False, **keys):
        self.taken, self.kept, self.module, self.size = taken, kept or taken, module, size
        self.reach, self.aside, self.keys = reach, aside, keys

    def text(self, number, time, scan):
        taken, kept = int(self.taken(time)), int(self.kept(time))
        edges = [max(int(self.taken(min(time, bucket / BUCKETS))), taken - kept)
                 for bucket in range(1, BUCKETS + 1)]
        births = ",".join(str(end - start) for start, end in zip([taken - kept, *edges], edges))
        stack = [(list(MODULES).index(self.module) + 1 << 16) + 16 * number + 1]
        counts = (kept // self.size, kept), (taken // self.size, taken)
        keys = {"id": number, "births": births, "sizes": f"{self.size},{self.size}", **self.keys}
        if self.aside:
            keys |= {"kind": "mmap", "aside": ",".join(str(count) for pair in counts for count in pair)}
            counts = (0, 0), (0, 0)
        text = row(stack, *counts, **keys)
        if scan is not None:
            lost = self.lost(scan)
            more = "".join(f" {key}={int(value(scan))}" for key, value in (self.reach or {}).items()
                           if key != "lost")
            text += f"# reach scanned={int(self.kept(scan))} lost={lost // self.size},{lost},0,0{more}\n"
        return text

    def lost(self, time):
        return int((self.reach or {}).get("lost", flat(0))(time))


def simulate(folder, *lines, ending="outside", seconds=10, count=20, scans=(), memory=None, records=(),
             activity=None, pid=7, parent=1, forked=0, name="heap"):
    """`ending` is the last trigger, or a signal. `memory` has a function for each key of that record."""
    modules = [f"module id={number} start={number << 16:#x} end={number + 1 << 16:#x} bias={number << 16:#x} "
               f"main={int(number == 1)} path={path}" for number, path in enumerate(MODULES.values(), 1)]
    peak = 0
    for step in range(1, count + 1):
        time = (forked + (seconds - forked) * step / count) / seconds
        trigger = "outside" if step < count else "killed" if ending.startswith("SIG") else ending
        peak = max(peak, sum(int(line.kept(time)) for line in lines if not line.aside))
        now = [*modules, *records, f"births width={seconds / BUCKETS}", f"peak bytes={peak}"]
        scan = max((moment for moment in scans if moment <= time), default=None)
        if scan is not None:
            lost = sum(line.lost(scan) for line in lines)
            now.append(f"scan cause={'exit' if scan == 1 else 'periodic'} elapsed={scan * seconds} "
                       f"resident={int(any('resident' in (line.reach or ()) for line in lines))} "
                       f"lost_blocks={lost // 1000} lost_bytes={lost} sampled_lost_bytes={lost}")
        if trigger == "killed":
            now.append(f"reason text=was%20killed%20by%20{ending}")
        else:
            figures = {key: int(value(time)) for key, value in (memory or {}).items()}
            figures.setdefault("rss", figures.get("anonymous", 0) + figures.get("shared", 0))
            now.append("memory " + " ".join(f"{key}={value}" for key, value in figures.items()))
            now += [f"activity age={seconds - forked} {activity}"] * bool(activity)
        rows = [line.text(number, time, scan) for number, line in enumerate(lines, 1)]
        write_snapshot(folder / f"{name}.{step:04}.heap", rows, records=now, run=str(pid), pid=pid,
                       elapsed=time * seconds, trigger=f"{trigger} parent={parent} forked={forked}")
    return folder / name


def first_row(*words):
    return heapsamp_json("leaks", *words)["sites"][0]


def only_run(*words, **options):
    (run,) = heapsamp_json("leaks", *words, **options)["runs"]
    return run
