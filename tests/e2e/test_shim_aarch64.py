"""The cross-built shim under qemu-user, with and without signed return addresses."""
import struct
from pathlib import Path

import pytest

from shim_support import NO_BYTE_TRIGGERS
from snapshot import last_snapshot, triggers
from support import BUILD, build, profile, shim_env
from test_shim_counts import EXACT, OPERATORS, UNIT, counts_of
from test_shim_unwind import check_awkward_frames, check_generated_code

SIGNED = "-mbranch-protection=standard"
LIBRARIES = Path("/usr/aarch64-linux-gnu/lib")
LOADER = "ld-linux-aarch64.so.1"


def make_root(folder):
    """qemu maps the loader in 4 KiB pages whatever size it announces, so lengthen its data to 64 KiB."""
    image = bytearray((LIBRARIES / LOADER).read_bytes())
    for offset in range(64, 64 + 56 * struct.unpack_from("<H", image, 56)[0], 56):
        kind, flags, _, address, _, _, size, _ = struct.unpack_from("<IIQQQQQQ", image, offset)
        if (kind, flags) == (1, 6):
            struct.pack_into("<Q", image, offset + 40, size + -(address + size) % 65536)
    (folder / "root/lib").mkdir(parents=True, exist_ok=True)
    (folder / "root/lib" / LOADER).write_bytes(image)
    return folder / "root"


def emulate(source, folder, *arguments, flags=(SIGNED,), page_size=4096, **variables):
    compiler = "aarch64-linux-gnu-g++" if source.endswith(".cc") else "aarch64-linux-gnu-gcc"
    program = build(source, *flags, compiler=compiler)
    # The variables go to the guest alone. Implementation-defined signing is much faster to emulate.
    guest = {**shim_env(**variables), "LD_PRELOAD": BUILD / "aarch64/libheapsamp.so"}
    words = [
        word
        for name, value in guest.items()
        if name.startswith(("HEAP", "LD_PRELOAD"))
        for word in ("-E", f"{name}={value}")
    ]
    done = profile(
        [
            "qemu-aarch64",
            "-cpu",
            "max,pauth-impdef=on",
            "-p",
            page_size,
            "-L",
            make_root(folder),
            "-E",
            f"LD_LIBRARY_PATH={LIBRARIES}",
            *words,
            program,
            *arguments,
        ],
        folder,
        LD_PRELOAD=None,
        HEAPPROFILE=None,
    )
    return last_snapshot(folder), done.stdout


@pytest.mark.parametrize(
    "flags",
    [
        ["-mbranch-protection=none"],
        [SIGNED],
        ["-mbranch-protection=pac-ret+leaf+b-key"],
        [SIGNED, "-fomit-frame-pointer"],
    ],
    ids=" ".join,
)
def test_stacks(tmp_path, flags):
    check_awkward_frames(emulate("shim/frames.c", tmp_path, flags=flags, sample_interval=1)[0])


def test_a_frame_with_scalable_vectors(tmp_path):
    flags = ["-march=armv8.2-a+sve", "-fomit-frame-pointer"]
    snapshot, _ = emulate("shim/rare_frames.c", tmp_path, "serve", flags=flags, sample_interval=1)
    [site] = snapshot.under("called_back")
    assert snapshot.functions(site)[1:3] == ["serve", "main"] and "cut" not in site.keys


def test_generated_code(tmp_path):
    check_generated_code(emulate("shim/generated_code.c", tmp_path, sample_interval=1)[0])


@pytest.mark.parametrize("page_size", [4096, 65536])
def test_exact_counts(tmp_path, page_size):
    snapshot, _ = emulate(
        "shim/exact.c", tmp_path, page_size=page_size, sample_interval=1, live=1, live_dir=tmp_path
    )
    assert counts_of(snapshot, EXACT) == EXACT
    snapshot, _ = emulate("shim/mappings.c", tmp_path, flags=["-DNO_SBRK"], page_size=page_size, only_mmap=1)
    assert snapshot.totals[1] == 54 * UNIT


def test_operators_and_pools(tmp_path):
    assert counts_of(emulate("shim/operators.cc", tmp_path, sample_interval=1)[0], OPERATORS) == OPERATORS
    assert emulate("shim/details.c", tmp_path, "pool", sample_interval=1)[0].counts("from_pool") == (
        70,
        1680,
        100,
        2400,
    )


def test_sampling_is_unbiased(tmp_path):
    snapshot, truth = emulate(
        "shim/patterns.c", tmp_path, "chains", sample_interval=512, seed=1, **NO_BYTE_TRIGGERS
    )
    assert snapshot.counts("measured")[2:] == pytest.approx(tuple(map(int, truth.split())), rel=0.02)


def test_signal_trigger(tmp_path):
    emulate("shim/lives.c", tmp_path, "raises", HEAPPROFILESIGNAL="USR2")
    assert triggers(tmp_path) == ["signal"] * 5 + ["exit"]
