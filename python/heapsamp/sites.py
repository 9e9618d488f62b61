"""The lines of a saved region. The tool finds their names, and decides which frame to blame."""
from __future__ import annotations

import json
import linecache
import os
import re
import subprocess
from collections.abc import Sequence
from typing import Any, NamedTuple

from .library import Error
from .sizes import format_size

MOST_CALLERS = 3
# What runs a test or a cell. Its frames, and all beyond, are the same for every site.
RUNNER = re.compile(r"/(_pytest|pluggy|IPython|unittest)/")


class Frame(NamedTuple):
    function: str
    filename: str
    lineno: int

    def __str__(self) -> str:
        name = self.filename.removeprefix(os.getcwd() + "/")
        place = f"{name}:{self.lineno}" if self.lineno else os.path.basename(name)
        return printable(f"{self.function}  {place}")


class Site(NamedTuple):
    size: int
    frames: tuple[Frame, ...]  # Innermost first.
    blamed: int  # The index of the innermost frame of your own.
    is_cut: bool  # Outer frames are missing.

    def shown_frames(self) -> tuple[Frame, ...]:
        shown = [self.frames[self.blamed]]
        for frame in self.frames[self.blamed + 1:][:MOST_CALLERS]:
            if RUNNER.search(frame.filename) or shown[-1].function == "<module>":
                break
            shown.append(frame)
        return tuple(shown)


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def site_of(site: dict[str, Any]) -> Site:
    frames = tuple(
        Frame(frame["function"], frame["file"] or frame["module"] or "", frame["line"] or 0)
        for frame in site["stack"]
    )
    blamed = [frame.function for frame in frames].index(site["blame"])
    return Site(site["value"], frames, blamed, site["cut"] is not None)


def read_sites(path: str, sample_type: str) -> list[Site]:
    command = [os.environ.get("HEAPSAMP_TOOL", "heapsamp"), "top", "--json", "--type", sample_type, path]
    env = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    env["HEAPSAMP_RUN"] = "none"  # Or `run` would list the tool as a process that it could not profile.
    try:
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except OSError as error:
        raise Error(f"cannot run {command[0]} to name the lines: {error.strerror}") from error
    if done.returncode:
        raise Error(done.stderr.strip())
    return [site_of(site) for site in json.loads(done.stdout)["sites"]]


def format_sites(sites: Sequence[Site], rows: int = 5) -> str:
    """The largest, each with its source line. Those under a hundredth of the whole are left out."""
    sizes: dict[tuple[Frame, ...], int] = {}
    for site in sites:
        frames = site.shown_frames()
        sizes[frames] = sizes.get(frames, 0) + site.size
    lines, total = [], sum(sizes.values())
    for frames, size in sorted(sizes.items(), key=lambda item: -item[1])[:rows]:
        if size * 100 < total:
            break
        lines.append(f"{format_size(size):>10}  {frames[0]}")
        if frames[0].lineno and (source := linecache.getline(frames[0].filename, frames[0].lineno).strip()):
            lines.append(f"{'':14}{printable(source)}")
        lines += [f"{'':12}from {frame}" for frame in frames[1:]]
    return "\n".join(lines)
