"""Sizes as people write them. Units are powers of 1024, as in heapsamp's variables and pytest-memray."""
from __future__ import annotations

import re

UNITS = "KMGTP"


def parse_size(size: int | str) -> int:
    match = re.fullmatch(r"\s*\+?(\d+\.?\d*|\.\d+)\s*(?:([KMGTP])I?)?(?:B|BYTES?)?\s*", str(size).upper())
    if not match:
        raise ValueError(f"{size!r} is not a size such as 4096 or '20 MB'")
    return int(float(match[1]) * 1024 ** (UNITS.index(match[2]) + 1 if match[2] else 0))


def format_size(size: int) -> str:
    value, unit = float(size), "B"
    for letter in UNITS:
        if value >= 1024:
            value, unit = value / 1024, f"{letter}iB"
    return f"{value:.{0 if unit == 'B' or value >= 100 else 1 if value >= 10 else 2}f} {unit}"
