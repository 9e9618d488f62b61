"""Every way into an allocator, and allocators that check the program."""
import re
import subprocess

import pytest

from shim_support import ALLOCATORS, lives
from snapshot import last_snapshot, triggers
from support import build, profile
from test_shim_counts import counts_of, exactly

LIBRARIES = {**ALLOCATORS, "glibc": "libc.so.6"}
MIXED = {"made": (1, 1000, 4, 4000), "resized": (1, 5000, 1, 5000)}
MORE = {
    "glibc": {},
    "tcmalloc": {"others": (1, 300, 2, 500)},
    "mimalloc": {"others": (2, 210, 3, 300), "in_heap": (0, 0, 50, 3500)},
}
LOOKS_LIKE_ENTRY = r"alloc(x|n|f|arr|array)?($|_)|memalign|free($|_)|dup|expand|realpath|_new|_del|_destroy"
# They ask, tune or report, make a heap and no block, or do nothing on Linux.
NOT_ENTRIES = (
    r"malloc_(size|usable_size|good_size|stats|conf|message|info|trim)|[ns]allocx|_hook|_mode$|"
    r"mi_heap_(new|delete)|deferred_free|mi_wdupenv_s|^tcmalloc_|^__st|^_Z|^Malloc|^TCM"
)


def path_of(library):
    return subprocess.check_output(["gcc", f"-print-file-name={library}"], text=True).strip()


def own_names(*arguments, flags=()):
    return [build("shim/own_names.c", *flags), *arguments]


@pytest.mark.parametrize("binding", ["-Wl,-z,now", "-Wl,-z,lazy"])
@pytest.mark.parametrize("allocator", MORE)
def test_an_allocators_own_names(tmp_path, allocator, binding):
    snapshot = exactly(own_names(allocator, flags=[binding]), tmp_path, behind=ALLOCATORS[allocator])
    expected = {**MIXED, **MORE[allocator]}
    assert counts_of(snapshot, expected) == expected


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_functions_from_the_allocators_own_handle(tmp_path, allocator):
    snapshot = exactly(own_names("by_handle", LIBRARIES[allocator]), tmp_path, behind=ALLOCATORS[allocator])
    assert counts_of(snapshot, MIXED) == MIXED


@pytest.mark.parametrize("allocator", ["jemalloc", "mimalloc", "tcmalloc"])
def test_no_entry_point_is_left_out(tmp_path, allocator):
    listing = subprocess.check_output(["nm", "-D", path_of(ALLOCATORS[allocator])], text=True)
    names = [name for name in re.findall(r" [TW] (\w+)", listing) if re.search(LOOKS_LIKE_ENTRY, name)]
    names = [name for name in names if not re.search(NOT_ENTRIES, name)]
    assert len(names) > 10
    assert profile(own_names("unhooked", *names), tmp_path, behind=ALLOCATORS[allocator]).stdout == ""


def test_a_library_bound_to_libc_is_seen(tmp_path):
    library = build("hazards/deepbind.lib.c", "-shared", "-fPIC", "-fno-optimize-sibling-calls")
    snapshot = exactly([build("hazards/deepbind.c", "-lm"), library], tmp_path)
    assert snapshot.counts("give") == (0, 0, 1000, 1000 << 16) and snapshot.totals[1] < (8 << 20) + (32 << 10)


def test_glibcs_checker_behind_the_shim(tmp_path):
    checker = {"behind": "libc_malloc_debug.so.0", "MALLOC_CHECK_": 3}
    assert "invalid pointer" in profile(own_names("overrun"), tmp_path, status=-6, **checker).stderr
    assert exactly(lives("child"), tmp_path, **checker).counts("in_child") == (1, 2222, 1, 2222)


@pytest.mark.parametrize("interval", [1, "1G"])
def test_address_sanitizer_reports_the_programs_leaks_and_no_other(tmp_path, interval):
    plugin = build("hazards/deepbind.lib.c", "-shared", "-fPIC")
    flags, variables = ["-fsanitize=address"], {"sample_interval": interval, "ASAN_OPTIONS": None}
    as_child = ["sh", "-c", '"$@"; exit', "-"]
    profile([*as_child, *own_names("loads_plugin", plugin, flags=flags)], tmp_path, **variables)
    report = profile(own_names("loses_block", flags=flags), tmp_path, status=1, **variables).stderr
    assert "Direct leak" in report and "loses_block" in report


@pytest.mark.parametrize("sanitizer", ["address", "thread", "leak"])
def test_a_sanitized_program_is_not_scanned(tmp_path, sanitizer):
    command = ["setarch", "-R", build("shim/lives.c", f"-fsanitize={sanitizer}"), "child"]
    profile(command, tmp_path, reach=1, LSAN_OPTIONS="detect_leaks=0")
    snapshot = last_snapshot(tmp_path)
    assert snapshot.trigger == "exit" and "scan" not in snapshot.records


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_the_dump_thread_in_a_sanitized_program(tmp_path, sanitizer):
    program = build("shim/lives.c", f"-fsanitize={sanitizer}")
    command = ["setarch", "-R", program, "raises"]
    profile(command, tmp_path, HEAPPROFILESIGNAL=12, time_interval="1ms", ASAN_OPTIONS="detect_leaks=0")
    assert triggers(tmp_path).count("signal") == 5 and last_snapshot(tmp_path).trigger == "exit"
