"""At interval 1, every number is what the program knows it did."""
import subprocess

import pytest

from shim_support import ALLOCATORS
from snapshot import add, last_snapshot
from support import BUILD, build, profile

SIZES = {
    "malloc": 1001,
    "empty_malloc": 0,
    "tiny_malloc": 3,
    "large_malloc": 5000000,
    "calloc": 1002,
    "realloc": 1003,
    "reallocarray": 1004,
    "posix_memalign": 1005,
    "aligned_alloc": 1024,
    "memalign": 1007,
    "valloc": 1008,
    "strdup": 10,
}
EXACT = {
    **{f"by_{name}": (6, 6 * size, 10, 10 * size) for name, size in SIZES.items()},
    "first_link": (0, 0, 1, 100),
    "later_links": (1, 1000, 9, 5400),
    "by_pvalloc": (1, 1009, 1, 1009),
    "freed_by_destructor": (0, 0, 1, 777),
}
OPERATOR_SIZES = {
    "empty": 0,
    "new": 1001,
    "array": 1002,
    "nothrow": 1003,
    "array_nothrow": 1004,
    "aligned": 1005,
    "aligned_array": 1006,
    "aligned_nothrow": 1007,
    "aligned_array_nothrow": 1024,
}
OPERATORS = {f"by_{name}": (1, size, 4, 4 * size) for name, size in OPERATOR_SIZES.items()}
UNIT = 64 << 10


def exactly(command, folder, **variables):
    profile(command, folder, sample_interval=1, **variables)
    return last_snapshot(folder)


def counts_of(snapshot, names):
    return {name: snapshot.counts(name) for name in names}


@pytest.mark.parametrize("allocator", ALLOCATORS)
@pytest.mark.parametrize("how", ["preloaded", "linked"])
def test_c_functions(tmp_path, allocator, how):
    library = ALLOCATORS[allocator]
    flags = ["-Wl,--no-as-needed", f"-l:{library}"] if library and how == "linked" else []
    snapshot = exactly([build("shim/exact.c", *flags)], tmp_path, behind="" if flags else library)
    assert counts_of(snapshot, EXACT) == EXACT
    assert snapshot.records["allocator"]["name"] == allocator
    assert snapshot.records["sampling"]["exact"] == "1"
    assert [path.name for path in tmp_path.iterdir()] == ["heap.0001.heap"]


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_operators(tmp_path, allocator):
    # mimalloc's C build aborts where it should throw, profiled or not.
    flags = ["-DNO_EXCEPTIONS"] if allocator == "mimalloc" else []
    snapshot = exactly([build("shim/operators.cc", *flags)], tmp_path, behind=ALLOCATORS[allocator])
    assert counts_of(snapshot, OPERATORS) == OPERATORS
    assert all(snapshot.functions(site)[0] == name for name in OPERATORS for site in snapshot.under(name))


def test_operators_of_a_static_runtime_linked_with_the_shim(tmp_path):
    program = build(
        "shim/operators.cc", "-static-libstdc++", f"-L{BUILD}", "-lheapsamp", f"-Wl,-rpath,{BUILD}"
    )
    assert counts_of(exactly([program], tmp_path, LD_PRELOAD=None), OPERATORS) == OPERATORS


def test_an_allocator_that_calls_itself_is_counted_once(tmp_path):
    library = build("shim/layered_allocator.c", "-shared", "-fPIC", "-fno-builtin")
    assert counts_of(exactly([build("shim/exact.c")], tmp_path, behind=library), EXACT) == EXACT


@pytest.mark.parametrize("binding", ["-Wl,-z,now", "-Wl,-z,lazy"])
def test_jemalloc_functions(tmp_path, binding):
    program = build("shim/jemalloc_api.c", binding)
    assert profile([program], tmp_path).stdout == "absent\n"
    expected = {
        "by_mallocx": (1, 1000, 6, 6000),
        "by_rallocx": (1, 5000, 1, 5000),
        "by_xallocx": (1, 1020, 1, 1020),
        "by_dlsym": (1, 3000, 1, 3000),
    }
    assert counts_of(exactly([program], tmp_path, behind=ALLOCATORS["jemalloc"]), expected) == expected


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_mappings(tmp_path, allocator):
    snapshot = exactly([build("shim/mappings.c")], tmp_path, mmap=1, behind=ALLOCATORS[allocator])
    units = {
        "kept": (1, 10, 1, 10),
        "released": (0, 0, 1, 10),
        "nibbled": (2, 6, 2, 10),
        "original": (1, 4, 1, 10),
        "overlay": (1, 4, 1, 4),
        "moved": (1, 30, 1, 30),
        "by_sbrk": (1, 3, 1, 5),
    }
    expected = {name: (a, b * UNIT, c, d * UNIT) for name, (a, b, c, d) in units.items()}
    assert counts_of(snapshot, expected) == expected
    mappers = {snapshot.frames(site)[0][0] for site in snapshot.sites if site.keys.get("kind") == "mmap"}
    assert mappers and not any(f"lib{allocator}" in path for path in mappers), "arenas are not counted twice"
    assert all(site.keys["kind"] == "mmap" for name in units for site in snapshot.under(name))
    assert snapshot.counts("heap") == (1024, 1024 * UNIT, 1024, 1024 * UNIT)


def test_mappings_are_exact_under_sampling_and_can_stand_alone(tmp_path):
    profile([build("shim/mappings.c")], tmp_path, only_mmap="yes", sample_interval="100M")
    snapshot = last_snapshot(tmp_path)
    assert snapshot.totals[1] == 57 * UNIT
    profile([build("shim/mappings.c")], tmp_path)
    assert last_snapshot(tmp_path).counts("kept") == (0, 0, 0, 0)


def test_unloaded_libraries_keep_their_blocks(tmp_path):
    names = ["first_plugin", "other_plugin"]
    for name in names:
        (tmp_path / f"{name}.so").write_bytes(
            build("shim/plugin.c", "-shared", "-fPIC", f"-DNAME={name}").read_bytes()
        )
    done = profile(
        [build("shim/details.c"), "plugins", *(f"./{name}.so" for name in names)], tmp_path, sample_interval=1
    )
    addresses = done.stdout.split()
    assert addresses[-1] == addresses[-2], "the libraries should take turns at one address"
    snapshot = last_snapshot(tmp_path)
    assert counts_of(snapshot, names) == {
        "first_plugin": (11, 11000, 11, 11000),
        "other_plugin": (10, 10010, 10, 10010),
    }
    assert sum("plugin" in module["path"] for module in snapshot.modules.values()) <= 4


def test_peak_sizes_ages_and_lifetimes(tmp_path):
    snapshot = exactly([build("shim/details.c"), "history"], tmp_path)
    steady, spike, slow, late = (snapshot.under(name)[0] for name in ("steady", "spike", "slow", "late"))
    assert [site.numbers("peak")[0] for site in (steady, spike, slow, late)] == [1000000, 10001225, 0, 0]
    assert int(snapshot.records["peak"]["bytes"]) == sum(site.numbers("peak")[0] for site in snapshot.sites)
    assert spike.numbers("sizes") == [200000, 200049]
    assert sum(spike.numbers("lifetimes")) == 50
    assert slow.numbers("lifetimes")[:5] == [0] * 5 and sum(slow.numbers("lifetimes")) == 1
    assert all(sum(site.numbers("births")) == site.counts[1] for site in snapshot.sites)
    width = float(snapshot.records["births"]["width"])
    assert len(late.numbers("births")) * width >= 0.12 > (len(late.numbers("births")) - 16) * width
    assert len(steady.numbers("births")) < len(late.numbers("births"))


def test_thread_names(tmp_path):
    snapshot = exactly([build("shim/details.c"), "names"], tmp_path)
    names = sorted(site.keys["thread"] for site in snapshot.under("named"))
    assert names == ["a b%\n"] * 2 + ["by prctl"] * 3 + ["details"]


@pytest.mark.parametrize(
    "flags", [[], ["-fno-pie", "-no-pie"], ["-masm=intel"]], ids=["pie", "no-pie", "intel"]
)
def test_pools(tmp_path, flags):
    program = build("shim/details.c", *flags)
    subprocess.run([program, "pool"], check=True)
    snapshot = exactly([program, "pool"], tmp_path)
    assert {site.keys.get("kind"): site.counts for site in snapshot.under("pool")} == {
        None: (1, 10000, 1, 10000),
        "pool": (70, 1680, 100, 2400),
    }


@pytest.mark.parametrize("depth, cut", [(None, [128, 128]), (20, [20, 20]), (1024, [])])
def test_depth(tmp_path, depth, cut):
    sites = exactly([build("shim/details.c"), "deep"], tmp_path, depth=depth).under("recurse")
    assert add(sites)[0] == 3
    assert [
        len(s.addresses) for s in sites if s.keys.get("cut") == "depth" for _ in range(s.counts[0])
    ] == cut
