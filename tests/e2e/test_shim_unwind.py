"""The built-in walker, against libunwind."""
import struct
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


def rare_frames(folder, *scenario):
    profile([build("shim/rare_frames.c", "-fno-omit-frame-pointer"), *scenario], folder, sample_interval=1)
    snapshot = last_snapshot(folder)
    [site] = snapshot.under("called_back")
    return snapshot.functions(site)[2:5], site.keys.get("cut")


@pytest.mark.parametrize(
    "scenario", [["expression"], ["frame_pointer"], *(["registered", size] for size in (0, 4, 8))], ids=str
)
def test_unusual_rules(tmp_path, scenario):
    """The number is the size of the id in entries with a 64-bit length."""
    assert rare_frames(tmp_path, *scenario) == (["serve", scenario[0], "main"], None)


@pytest.mark.parametrize("scenario", ["no_rules", "deregistered"])
def test_a_stack_that_lost_a_frame_is_marked(tmp_path, scenario):
    functions, cut = rare_frames(tmp_path, scenario)
    assert "serve" not in functions and cut == "unwind"


def move_program_headers(image):
    """Into a new segment at the end of the file, as patchelf does."""
    offset, count = struct.unpack_from("<Q", image, 32)[0], struct.unpack_from("<H", image, 56)[0]
    table = bytes(image[offset:offset + 56 * count])
    end = max(row[3] + row[6] for row in struct.iter_unpack("<IIQQQQQQ", table))
    image += bytes(-len(image) % 65536)
    address, size = end + -end % 65536, len(table) + 56
    struct.pack_into("<Q", image, 32, len(image))
    struct.pack_into("<H", image, 56, count + 1)
    image += table + struct.pack("<IIQQQQQQ", 1, 4, len(image), address, address, size, size, 4096)


def omit_search_table(image):
    offset, count = struct.unpack_from("<Q", image, 32)[0], struct.unpack_from("<H", image, 56)[0]
    rows = struct.iter_unpack("<IIQQQQQQ", image[offset:offset + 56 * count])
    [header] = [row[2] for row in rows if row[0] == 0x6474E550]
    image[header + 2:header + 4] = b"\xff\xff"


LIBRARIES = {
    "no header": (["-Wl,--no-eh-frame-hdr"], None),
    "no search table": ([], omit_search_table),
    "moved program headers": ([], move_program_headers),
    "high, like gVisor's vDSO": (["-fuse-ld=lld", "-Wl,-z,rodynamic,--image-base=0xffffffffff700000"], None),
    "high and relocated": (["-fuse-ld=lld", "-Wl,--image-base=0xffffffffff700000"], None),
}


@pytest.mark.parametrize("kind", LIBRARIES)
def test_unusual_libraries(tmp_path, kind):
    flags, edit = LIBRARIES[kind]
    library = build("shim/library_user.c", "-DLIBRARY", "-shared", "-fPIC", "-Wl,-soname,libstore.so", *flags)
    image = bytearray(library.read_bytes())
    if edit:
        edit(image)
    (tmp_path / "libstore.so").write_bytes(image)
    profile([build("shim/library_user.c", "-O0", library)], tmp_path, LD_LIBRARY_PATH=tmp_path)
    snapshot = last_snapshot(tmp_path)
    [site] = snapshot.under("serve")
    assert len(snapshot.frames(site)) == 7 and "cut" not in site.keys
    assert snapshot.functions(site)[2:4] == ["serve", "main"]


def test_an_unload_is_seen_in_a_program_with_its_own_malloc(tmp_path):
    plugins = {size: build("shim/unloads.c", f"-DPLUGIN={size}", "-shared", "-fPIC") for size in (4096, 8192)}
    profile([build("shim/unloads.c", "-fno-builtin"), *plugins.values()], tmp_path, mmap=1)
    snapshot = last_snapshot(tmp_path)
    assert {site.counts[1]: snapshot.frames(site)[0][0] for site in snapshot.under("work")} == {
        size: str(path) for size, path in plugins.items()
    }
