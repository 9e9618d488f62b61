"""The built-in walker, against libunwind."""
from collections import Counter

import pytest

from shim_support import warnings
from snapshot import last_snapshot
from support import build, profile

NO_FRAME_POINTERS = "-fomit-frame-pointer"
PROGRAMS = {
    "c": ("shim/frames.c", [NO_FRAME_POINTERS], None),
    "c-clang": ("shim/frames.c", [NO_FRAME_POINTERS, "-w"], "clang"),
    "c-unoptimised": ("shim/frames.c", ["-O0", "-no-pie"], None),
    "c++": ("shim/frames.cc", [NO_FRAME_POINTERS], None),
    "rust": ("shim/frames.rs", ["-Cforce-frame-pointers=no"], None),
}


def stacks(program, folder, unwinder):
    """Allocations by stack, from main on: libunwind is loaded only by the shim's constructor."""
    done = profile([program], folder, sample_interval=1, unwinder=unwinder)
    snapshot = last_snapshot(folder)
    assert not warnings(done.stderr) and snapshot.records["sampling"]["unwinder"] == unwinder
    counts = Counter()
    for site in snapshot.sites:
        frames = tuple(snapshot.frames(site))
        if any(path == str(program) for path, _ in frames):
            assert "cut" not in site.keys
            counts[frames] += site.counts[2]
    return counts


@pytest.mark.parametrize("name", PROGRAMS)
def test_stacks_equal_libunwind_s(tmp_path, name):
    source, flags, compiler = PROGRAMS[name]
    program = build(source, *flags, compiler=compiler)
    ours = stacks(program, tmp_path, "builtin")
    assert len(ours) > 20 and ours == stacks(program, tmp_path, "libunwind")


def check_awkward_frames(snapshot):
    chains = {
        1001: ["compare", "through_qsort"],
        1002: ["on_signal", "through_signal"],
        1003: ["below_alloca"],
        1004: ["realigned"],
        1005: ["huge_frame"],
        1006: ["wander"],
        1007: ["below_assembly"],
    }
    for size, chain in chains.items():
        sites = [site for site in snapshot.sites if site.numbers("sizes") == [size, size]]
        assert len(sites) >= 2
        for site in sites:
            functions = snapshot.functions(site)
            assert (
                functions[0] == chain[0] and chain[-1] in functions and "everything" in functions
            ), functions
            assert "cut" not in site.keys


def test_stacks_cross_callbacks_and_signal_frames(tmp_path):
    profile([build("shim/frames.c", NO_FRAME_POINTERS)], tmp_path, sample_interval=1)
    check_awkward_frames(last_snapshot(tmp_path))


def check_generated_code(snapshot):
    [site] = snapshot.under("called_back")
    assert snapshot.frames(site)[1][0] is None
    assert snapshot.functions(site)[2] == "main" and snapshot.functions(site)[-1] == "_start"


def test_generated_code_is_crossed_by_its_frame_pointer(tmp_path):
    profile([build("shim/generated_code.c")], tmp_path, sample_interval=1)
    check_generated_code(last_snapshot(tmp_path))
