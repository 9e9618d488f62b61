"""The markers limit_memory and limit_leaks. `heapsamp run --pytest` loads this into pytest."""
from __future__ import annotations

import gc
import itertools
import logging
import sys
import warnings
from collections.abc import Callable, Generator
from typing import NamedTuple

import pytest

from .library import Error
from .region import Amount, Figure, Region, measure
from .sites import Site, format_sites
from .sizes import format_size, parse_size

# So many samples stand for a limit's worth of small blocks, which puts the error near 5% and 10% of it.
# A limit on leaks is small beside all that a test allocates, so its samples cost far more time.
SAMPLES_IN_A_LIMIT = {"limit_memory": 4096, "limit_leaks": 1024}
MARKERS: dict[str, tuple[Figure, str]] = {
    "limit_memory": ("peak", "held {} at its peak"),
    "limit_leaks": ("left", "left {} behind"),
}
RUNNERS = tuple(sys.modules[name].__path__[0] + "/" for name in ("heapsamp", "_pytest", "pluggy"))
LOGGING = (logging.__file__, *RUNNERS)


class NearLimitWarning(UserWarning):
    """A test is so near its limit that sampling cannot tell on which side it is."""


class Limit(NamedTuple):
    marker: str
    bytes: int
    exact: bool
    filters: list[Callable[[Site], bool]]  # A site counts if it passes all of them.


def could_be_leak(site: Site) -> bool:
    """Whichever test comes first pays for an import, and pytest keeps each test's log and output."""
    frames = [frame for frame in site.frames if frame.filename.endswith((".py", ">"))]
    if not frames:
        return True
    if frames[0].filename.startswith(RUNNERS) or any(frame.function == "_find_and_load" for frame in frames):
        return False
    within_logging = itertools.takewhile(lambda frame: frame.filename.startswith(LOGGING), frames)
    return all(frame.function not in ("_log", "Logger._log") for frame in within_logging)


def is_on_tests_thread(site: Site) -> bool:
    """A stack that was cut does not show its thread, so it counts."""
    return site.is_cut or any(frame.filename == __file__ for frame in site.frames)


def limit_of(
    marker: str,
    limit: int | str,
    *,
    exact: bool = False,
    filter_fn: Callable[[Site], bool] | None = None,
    current_thread_only: bool = False,
) -> Limit:
    filters: list[Callable[[Site], bool]] = [could_be_leak] if marker == "limit_leaks" else []
    if current_thread_only:
        filters.append(is_on_tests_thread)
    if filter_fn:
        filters.append(filter_fn)
    return Limit(marker, parse_size(limit), exact, filters)


def limits_of(item: pytest.Item) -> list[Limit]:
    limits = []
    for name in MARKERS:
        if marker := item.get_closest_marker(name):
            arguments = dict(marker.kwargs)
            if "location_limit" in arguments:  # pytest-memray's name
                arguments["limit"] = arguments.pop("location_limit")
            try:
                limits.append(limit_of(name, *marker.args, **arguments))
            except (TypeError, ValueError) as error:
                raise pytest.fail.Exception(f"{name}: {error}", pytrace=False) from None
    return limits


def judge(region: Region, limit: Limit, interval: int) -> str | None:
    """Why the test fails, if it does."""
    figure, phrase = MARKERS[limit.marker]
    amount: Amount = getattr(region.usage, figure)
    if amount.bytes + amount.error <= limit.bytes:
        return None
    try:
        sites = [site for site in region.sites(figure) if all(counts(site) for counts in limit.filters)]
        lines = format_sites(sites)
        kept = sum(site.size for site in sites)
        # The variance of a part is at most the whole's, and at most its bytes times the interval.
        amount = Amount(kept, min(amount.error, int(3 * (kept * interval) ** 0.5)))
    except Error as error:
        lines = str(error)
    words = f"{limit.marker}: the test {phrase.format(amount)}"
    if amount.bytes - amount.error > limit.bytes:
        return f"{words}, which is above the limit of {format_size(limit.bytes)}\n\n{lines}"
    if amount.bytes + amount.error > limit.bytes:
        warnings.warn(
            f"{words}, so sampling cannot tell whether it is within {format_size(limit.bytes)}; "
            "add exact=True to the marker",
            NearLimitWarning,
        )
    return None


def run_within(runtest: Callable[[], None], limits: list[Limit]) -> None:
    __tracebackhide__ = True
    interval = min(1 if limit.exact else limit.bytes // SAMPLES_IN_A_LIMIT[limit.marker] for limit in limits)
    leak_limits = [limit.bytes for limit in limits if limit.marker == "limit_leaks"]
    with measure(interval) as region:
        runtest()
        # Garbage is no leak. A collection takes long, so only a test that would fail gets one.
        if leak_limits and sum(region.usage.left) > leak_limits[0]:
            gc.collect()
    if failures := [failure for limit in limits if (failure := judge(region, limit, interval))]:
        pytest.fail("\n\n".join(failures), pytrace=False)


def pytest_configure(config: pytest.Config) -> None:
    for name, meaning in ("limit_memory", "hold at once"), ("limit_leaks", "leave behind"):
        config.addinivalue_line("markers", f"{name}(limit, exact=False): the most that a test may {meaning}")


def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Wraps the item's own method, so that a failure is the test's for every other plugin too."""
    if not any(map(item.get_closest_marker, MARKERS)):
        yield
        return
    runtest = item.runtest
    setattr(item, "runtest", lambda: run_within(runtest, limits_of(item)))
    yield
    setattr(item, "runtest", runtest)


# As a decorator, the untyped marker of older pluggy versions would hide the signature from mypy.
pytest.hookimpl(hookwrapper=True)(pytest_runtest_call)
