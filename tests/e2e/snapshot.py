"""Reads the shim's snapshots without the tool, so that a fault in one cannot hide a fault in the other."""
import bisect
import functools
import gzip
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from support import series

ROW = re.compile(r"(\d+): (\d+) \[(\d+): (\d+)\] @((?: 0x[0-9a-f]+)+)")


def text_of(path):
    data = Path(path).read_bytes()
    return (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode(errors="replace")


@functools.cache
def symbol_table(path):
    lines = []
    for flags in ("-S", "-SD"):
        lines += subprocess.run(["nm", flags, path], capture_output=True, text=True).stdout.splitlines()
    found = (re.fullmatch(r"(\w+) (\w+) [tTwW] ([^@.]+).*", line) for line in lines)
    return sorted((int(match[1], 16), int(match[2], 16), match[3]) for match in found if match)


@dataclass
class Site:
    counts: tuple  # live objects, live bytes, allocated objects, allocated bytes
    addresses: list
    keys: dict = field(default_factory=dict)
    functions: list = field(default_factory=list)
    reach: dict = field(default_factory=dict)

    def numbers(self, key):
        return [int(number) for number in self.keys.get(key, "0").split(",")]

    def lost(self):
        """Objects, bytes, and the variances of the two."""
        return [int(number) for number in self.reach.get("lost", "0,0,0,0").split(",")]

    def live_bytes_variance(self):
        return self.numbers("variance")[1] if "variance" in self.keys else 0


class Snapshot:
    def __init__(self, path):
        """Checks on the way that the file is whole and adds up."""
        lines = text_of(path).splitlines()
        assert lines[-1] == "# end"
        self.records, self.sites, self.modules, self.python_frames = {}, [], {}, {}
        end = lines.index("MAPPED_LIBRARIES:") - 1
        for line in lines[1:end]:
            if row := ROW.fullmatch(line):
                self.sites.append(
                    Site(tuple(map(int, row.groups()[:4])), [int(a, 16) for a in row[5].split()])
                )
                continue
            mark, name, *pairs = line.split(" ")
            assert mark == "#", line
            keys = {key: unquote(value) for key, value in (pair.split("=", 1) for pair in pairs)}
            if name == "site":
                self.sites[-1].keys = keys
            elif name == "reach":
                self.sites[-1].reach = keys
            elif name == "module":
                self.modules[keys["id"]] = keys
            elif name == "python_frame":
                self.python_frames[keys["id"]] = (keys["function"], keys["file"], int(keys["line"]))
            else:
                self.records[name] = keys
        header = re.fullmatch(r"heap profile: (\d+): (\d+) \[(\d+): (\d+)\] @ heapprofile", lines[0])
        self.totals = tuple(map(int, header.groups()))
        assert self.totals == add(self.sites)
        self.trigger = self.records["heapsamp"]["trigger"]

    def frames(self, site):
        """(module path, address in its file) for each frame, leaf first; the path is None outside modules."""
        unloaded = dict(pair.split(":") for pair in site.keys.get("unloaded", "").split(",") if pair)
        frames = []
        for index, address in enumerate(site.addresses):
            module = self.modules.get(unloaded.get(str(index))) or next(
                (
                    m
                    for m in self.modules.values()
                    if m["loaded"] == "1" and int(m["start"], 16) < address <= int(m["end"], 16)
                ),
                None,
            )
            frames.append((module["path"], address - int(module["bias"], 16)) if module else (None, address))
        return frames

    def functions(self, site):
        names = site.functions
        for path, address in [] if names else self.frames(site):
            table = symbol_table(path) if path else []
            index = bisect.bisect_left(table, (address,)) - 1
            is_inside = index >= 0 and address <= table[index][0] + table[index][1]
            names.append(table[index][2] if is_inside else "?")
        return names

    def python_stack(self, site):
        """(function, file, line) for each Python frame, leaf first."""
        pairs = site.keys.get("python", "").split(",")
        return [self.python_frames[pair.split(":")[1]] for pair in pairs if pair]

    def under(self, function):
        return [site for site in self.sites if function in self.functions(site)]

    def lost(self, function=None):
        """Lost bytes, in all or under a function."""
        assert "scan" in self.records, self.records.get("scan_skipped")
        return sum(site.lost()[1] for site in (self.under(function) if function else self.sites))

    def unreachable(self, function=None):
        """The same, with those that are only probably lost."""
        sites = self.under(function) if function else self.sites
        return self.lost(function) + sum(int(site.reach.get("probably", 0)) for site in sites)

    def counts(self, function):
        return add(self.under(function))


def add(sites):
    return tuple(sum(site.counts[column] for site in sites) for column in range(4))


def last_snapshot(folder, prefix="heap"):
    return Snapshot(series(folder, prefix)[-1])


def triggers(folder, prefix="heap"):
    return [Snapshot(path).trigger for path in series(folder, prefix)]


def child_prefixes(folder):
    return sorted({path.name.split(".")[0] for path in Path(folder).glob("heap_*.heap")})
