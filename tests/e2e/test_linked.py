"""Allocators that are linked into the program or a library."""
import shutil
import subprocess

import pytest

from shim_support import warnings
from snapshot import last_snapshot
from support import SHIM, build, profile
from test_shim_allocators import path_of
from test_shim_counts import exactly
from test_shim_seccomp import confined, numbers
from tool import heapsamp, heapsamp_json

JEMALLOC = ["-Wl,-u,malloc", path_of("libjemalloc_pic.a"), "-lm"]
TCMALLOC = ["-Wl,-u,malloc", path_of("libtcmalloc_minimal.a"), "-lstdc++", "-lm"]
LOST = {"lose": 409600, "lose_copy": 102400}


def loses(*flags):
    return build("linked/loses.c", *flags)


def awkward(*flags):
    return build("linked/awkward.c", "-shared", "-fPIC", *flags)


def leaks_of(command, folder):
    """The bytes that each function has leaked, under `run`."""
    assert not warnings(heapsamp("run", "-q", "--", *command, cwd=folder).stderr)
    answer = heapsamp_json("leaks", "heap", cwd=folder)
    assert not answer["missing_processes"]
    return {site["stack"][site["blame_frame"]]["function"]: site["growth_bytes"]
            for site in answer["sites"] if site["verdict"] == "leak"}


@pytest.mark.parametrize("allocator", [JEMALLOC, TCMALLOC], ids=["jemalloc", "tcmalloc"])
def test_two_linked_allocators_have_their_leaks_named(tmp_path, allocator):
    found = leaks_of([loses(*allocator), awkward()], tmp_path)
    assert found == pytest.approx({**LOST, "lose_awkwardly": 300000}, rel=0.05)


def test_counts_are_exact_from_the_first_constructor_on_and_after_reloading(tmp_path):
    snapshot = exactly([loses(*JEMALLOC), awkward(), awkward()], tmp_path, UNLOAD=1)
    assert snapshot.counts("lose") == (100, 409600, 100, 409600)
    assert snapshot.counts("at_load") == (0, 0, 2, 1554)
    assert snapshot.counts("lose_awkwardly") == (200, 600000, 200, 600000)
    assert snapshot.counts("work")[:2] == (200, 600000)


def test_the_stubs_own_sampling_is_unbiased(tmp_path):
    profile([loses(*JEMALLOC)], tmp_path, sample_interval=4096, seed=1)
    _, live, _, allocated = last_snapshot(tmp_path).totals
    assert (live, allocated) == pytest.approx((716800, 1546000), rel=0.25)


def test_code_that_cannot_be_moved_is_left_alone(tmp_path):
    [line] = warnings(profile([loses(), awkward("-DLOOPS")], tmp_path, sample_interval=1).stderr)
    assert "mimalloc linked in statically, but its code cannot be patched safely" in line
    assert last_snapshot(tmp_path).counts("work") == (0, 0, 0, 0)


def test_an_inlined_jemalloc_is_seen_through_its_own_hooks_or_pointed_out(tmp_path):
    program = loses("-DINLINED", *JEMALLOC)
    assert leaks_of([program], tmp_path) == pytest.approx(LOST, rel=0.05)
    [line] = warnings(profile([program], tmp_path).stderr)
    assert "has inlined it" in line and "heapsamp inspect" in line


def test_a_stripped_program_needs_its_debug_file(tmp_path):
    for words in ["--only-keep-debug", loses(*JEMALLOC), "a.debug"], \
                 ["--strip-all", "--add-gnu-debuglink=a.debug", loses(*JEMALLOC), "a"]:
        subprocess.run(["objcopy", *words], cwd=tmp_path, check=True)
    assert not warnings(profile(["./a"], tmp_path, sample_interval=1).stderr)
    assert last_snapshot(tmp_path).totals[0] >= 300
    moved = tmp_path / "debug" / tmp_path.resolve().relative_to("/")
    moved.mkdir(parents=True)
    (tmp_path / "a.debug").rename(moved / "a.debug")
    assert not warnings(profile(["./a"], tmp_path, HEAPSAMP_DEBUG_DIR=tmp_path / "debug").stderr)
    [line] = warnings(profile(["./a"], tmp_path).stderr)
    assert "jemalloc linked in statically, but has no symbols" in line


def test_patching_can_be_turned_off(tmp_path):
    [line] = warnings(profile([loses(*JEMALLOC)], tmp_path, patch=0).stderr)
    assert "HEAP_PROFILE_PATCH is off" in line and last_snapshot(tmp_path).counts("lose")[0] == 0


def test_a_shim_without_its_planner_says_so(tmp_path):
    [line] = warnings(profile([loses(*JEMALLOC)], tmp_path, LD_PRELOAD=shutil.copy(SHIM, tmp_path)).stderr)
    assert "libheapsamp-planner is not beside" in line


@pytest.mark.parametrize("forbidden", ["", "wait4", "socketpair", "alarm"])
def test_an_inherited_filter_costs_at_most_the_patches(tmp_path, forbidden):
    command = [*confined("launcher", set(numbers()) - {forbidden}), "env", f"LD_PRELOAD={SHIM}",
               build("hazards/chdir_away.c", *JEMALLOC)]
    said = warnings(profile(command, tmp_path, LD_PRELOAD=None, sample_interval=1, patch=1).stderr)
    assert ["could not be run" in line for line in said] == [True] * bool(forbidden)
    assert last_snapshot(tmp_path).counts("leak_site")[0] == (0 if forbidden else 128)


def test_no_helper_is_started_under_a_filter_that_may_forbid_it(tmp_path):
    command = [*confined("launcher", set(numbers()) - {"clone"}), "env", f"LD_PRELOAD={SHIM}",
               build("hazards/chdir_away.c", *JEMALLOC)]
    [line] = warnings(profile(command, tmp_path, LD_PRELOAD=None).stderr)
    assert "HEAP_PROFILE_PATCH=1" in line


def test_a_filter_that_has_let_the_parent_fork_allows_the_helper(tmp_path):
    command = [*confined("launcher", set(numbers())), "timeout", 60, "env", f"LD_PRELOAD={SHIM}",
               build("hazards/chdir_away.c", *JEMALLOC)]
    assert not warnings(profile(command, tmp_path, LD_PRELOAD=None, sample_interval=1).stderr)
    assert last_snapshot(tmp_path).counts("leak_site")[0] == 128


def test_a_malloc_that_only_forwards_hides_nothing(tmp_path):
    (tmp_path / "forwards.c").write_text("void *__libc_malloc(unsigned long);"
                                         "void *malloc(unsigned long n) { return __libc_malloc(n); }")
    profile([loses(tmp_path / "forwards.c")], tmp_path)
    assert "unhooked" not in (tmp_path / "heap.0001.heap").read_text()


@pytest.mark.parametrize("source", ["early_alloc.c", "fork_threads.c", "new_failure.cc", "single_thread.c"])
def test_hazard_on_a_linked_jemalloc(tmp_path, source):
    done = profile([build(f"hazards/{source}", *JEMALLOC)], tmp_path, sample_interval=4096, seed=1)
    assert not warnings(done.stderr)
    assert last_snapshot(tmp_path).totals[1] >= 0.9 * (8 << 20)
