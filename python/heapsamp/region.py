"""A region of code, and what it allocated."""
from __future__ import annotations

import os
import tempfile
import weakref
from typing import Literal, NamedTuple

from . import library
from .sites import Site, format_sites, read_sites
from .sizes import format_size, parse_size

Figure = Literal["peak", "left", "allocated"]
SAMPLE_TYPES = {"peak": "peak_space", "left": "inuse_space", "allocated": "alloc_space"}


class Amount(NamedTuple):
    """An estimate. `error` is three standard deviations, and 0 if every block was recorded."""

    bytes: int
    error: int

    def __str__(self) -> str:
        return format_size(self.bytes) + (f" ± {format_size(self.error)}" if self.error else "")


class Usage(NamedTuple):
    """Of the blocks that any thread allocated within the region. Older blocks do not count."""

    peak: Amount  # The most that were live at once.
    left: Amount  # Those that are still live.
    allocated: Amount


class Region:
    """A context manager; see `measure`."""

    def __init__(self, sample_interval: int) -> None:
        self._library = library.load()
        self._sample_interval = sample_interval
        self._handle: int | None = None
        self._raw = library.RawUsage()

    def __enter__(self) -> Region:
        if self._handle:
            raise library.Error("a region can be entered only once")
        # Whatever is allocated after the beginning would count.
        cell: list[int | None] = [None]
        free = self._library.heapsamp_region_free
        weakref.finalize(self, lambda: free(cell[0]))
        self._handle = cell[0] = self._library.heapsamp_region_begin(self._sample_interval)
        if not self._handle:
            raise library.last_error("begin a region")
        return self

    def __exit__(self, *exception: object) -> None:
        self._library.heapsamp_region_end(self._handle, None)

    @property
    def usage(self) -> Usage:
        """So far, or at the end."""
        if not self._handle:
            raise library.Error("the region has not begun; use it in a `with` statement")
        raw = self._raw
        if self._library.heapsamp_region_usage(self._handle, raw):
            raise library.last_error("measure the region")
        return Usage(
            Amount(raw.peak_bytes, raw.peak_error),
            Amount(raw.left_bytes, raw.left_error),
            Amount(raw.allocated_bytes, raw.allocated_error),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes an ended region as a snapshot, for `heapsamp top`, `diff` and `report`."""
        if self._library.heapsamp_region_save(self._handle, os.fsencode(path)):
            raise library.last_error(f"save the region as {os.fspath(path)}")

    def sites(self, figure: Figure = "peak") -> list[Site]:
        """The call paths of an ended region, largest first."""
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "region.heap")
            self.save(path)
            return read_sites(path, SAMPLE_TYPES[figure])

    def __repr__(self) -> str:
        if not self._handle:
            return "<heapsamp.Region, not begun>"
        usage = self.usage
        text = f"Peak {usage.peak}, left behind {usage.left}, allocated {usage.allocated}."
        try:
            if usage.peak.bytes > usage.left.bytes * 1.1:
                text += f"\nAt the peak:\n{format_sites(self.sites('peak'))}"
            if usage.left.bytes * 100 > usage.peak.bytes:
                text += f"\nLeft behind:\n{format_sites(self.sites('left'))}"
        except library.Error as error:
            text += f"\nNo lines: {error}."
        return text


def measure(sample_interval: int | str | None = None) -> Region:
    """Measures the body of a `with` statement. Regions may nest and overlap.

    `sample_interval` is the most bytes between samples, on average: 4096 by default, and 1 records
    every block.
    """
    return Region(0 if sample_interval is None else max(1, parse_size(sample_interval)))
