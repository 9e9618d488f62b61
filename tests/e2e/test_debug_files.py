"""Debug information in every form and place gives llvm-symbolizer's frames, or a warning with a remedy."""
import json
import os
import shutil

import pytest
from builds import (LEAK, LEAKED, agree, assert_named, assert_unnamed, build_id, installed,
                    keep_mini_debug_info, llvm_frames, our_frames, package_split_dwarf, run, share_dwarf,
                    some_addresses, split_off)
from support import PROGRAMS, build
from tool import heapsamp, heapsamp_json, site_of, snapshot_of

LIBRARY_USE = "tool/library_use.cc"


def assert_agrees(app, reference, *flags):
    addresses = some_addresses(reference, 1000)
    ours, _ = our_frames(app, addresses, *flags)
    pairs = zip(addresses, ours, llvm_frames(reference, addresses), strict=True)
    assert [(hex(address), our, their) for address, our, their in pairs if not agree(our, their)] == []


def compress_with_zstd(app):
    run("objcopy", "--compress-debug-sections=zstd", app)


def move_shared_dwarf(app, *flags):
    share_dwarf(app, app.parent / "gone/shared.debug", *flags)
    (app.parent / "gone/shared.debug").rename(app.parent / "store/renamed")


@pytest.mark.parametrize("change", [compress_with_zstd, move_shared_dwarf,
                                    lambda app: move_shared_dwarf(app, "--dwarf-5")],
                         ids=["zstd", "dwz", "debug_sup"])
def test_repacked_dwarf(tmp_path, change):
    reference = build(LIBRARY_USE)
    (tmp_path / "store").mkdir()
    change(shutil.copy(reference, tmp_path / "app"))
    assert_agrees(tmp_path / "app", reference, "--binary-dir", tmp_path / "store")


def test_discarded_code_lends_no_lines():
    app = build(LIBRARY_USE, "-ffunction-sections", "-Wl,--gc-sections")
    assert "never_called" not in run("nm", app)
    assert_agrees(app, app)


def build_with_package(folder, compiler, source, *flags):
    app = folder / "app"
    run(compiler, "-O2", "-g", "-gsplit-dwarf", *flags, PROGRAMS / source, "-o", app, cwd=folder)
    package_split_dwarf(app)
    return app


@pytest.mark.parametrize("compiler, flag", [("g++", "-gdwarf-4"), ("clang++", "-gdwarf-5")])
def test_packages_of_split_dwarf(tmp_path, compiler, flag):
    app = build_with_package(tmp_path, compiler, LIBRARY_USE, flag)
    assert_agrees(app, app)


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("is_packaged", [False, True])
def test_skeletons_with_a_copy_of_the_inlined_calls(tmp_path, version, is_packaged):
    app = tmp_path / "app"
    run("clang++", "-O2", f"-gdwarf-{version}", "-gsplit-dwarf", "-fsplit-dwarf-inlining",
        PROGRAMS / LIBRARY_USE, "-o", app, cwd=tmp_path)
    if is_packaged:
        package_split_dwarf(app)
    assert_agrees(app, app)


def test_a_package_from_rustc(tmp_path):
    # Debian 12's rustc has the option, but calls it unstable.
    run("rustc", "-O", "-g", "-Zunstable-options", "-Csplit-debuginfo=packed", PROGRAMS / "tool/names.rs",
        "-o", "app", cwd=tmp_path, env={**os.environ, "RUSTC_BOOTSTRAP": "1"})
    assert (tmp_path / "app.dwp").exists()
    done = heapsamp("top", snapshot_of([tmp_path / "app"], tmp_path), "--json")
    site = site_of(json.loads(done.stdout), 100_001)
    assert site["blame"] == "<names::store::Shelf as names::store::Keep>::keep" and not done.stderr


def assert_only_symbols(snapshot, *words, **options):
    """The frames have their outer functions and no lines, and one warning has all the words."""
    leaf = site_of(heapsamp_json("top", snapshot, **options), LEAKED)["stack"][0]
    assert (leaf["function"], leaf["line"]) == ("handle_request", None)
    [warning] = heapsamp("top", snapshot, **options).stderr.splitlines()
    assert all(word in warning for word in words), warning


def test_a_package_that_is_elsewhere_missing_or_of_another_build(tmp_path):
    (tmp_path / "next").mkdir()
    app = build_with_package(tmp_path, "gcc", LEAK, "-gdwarf-4")
    snapshot = snapshot_of([app], tmp_path)
    (tmp_path / "store").mkdir()
    (tmp_path / "app.dwp").rename(tmp_path / "store/app.dwp")
    assert_only_symbols(snapshot, "split DWARF", "app.dwp", "--binary-dir")
    build_with_package(tmp_path / "next", "gcc", LEAK, "-gdwarf-4", "-DNEXT_VERSION", "-O1")
    (tmp_path / "next/app.dwp").rename(tmp_path / "app.dwp")
    assert_only_symbols(snapshot, "another build")
    assert_named(heapsamp_json("top", snapshot, "--binary-dir", tmp_path / "store"))
    without_llvm = heapsamp("top", snapshot, "--binary-dir", tmp_path / "store", env={"PATH": str(tmp_path)})
    assert "install llvm-symbolizer" in without_llvm.stderr


@pytest.mark.parametrize("flags", [[], ["--dwarf-5"]], ids=["dwz", "debug_sup"])
def test_a_supplement_that_is_missing_or_of_another_build(tmp_path, flags):
    app, supplement = installed(tmp_path), tmp_path / ".dwz/shared.debug"
    share_dwarf(app, supplement, *flags)
    snapshot = snapshot_of([app], tmp_path)
    assert_named(heapsamp_json("top", snapshot))
    supplement.unlink()
    assert_only_symbols(snapshot, str(supplement), "missing", "--binary-dir")
    share_dwarf(shutil.copy(build("tool/twins.c"), tmp_path / "other"), supplement, *flags)
    assert_only_symbols(snapshot, str(supplement), "build ID")


def test_a_damaged_compressed_section(tmp_path):
    app = installed(tmp_path)
    compress_with_zstd(app)
    app.write_bytes(app.read_bytes().replace(b"\x28\xb5\x2f\xfd", b"oops"))
    assert_only_symbols(snapshot_of([app], tmp_path), "cannot be read")


def test_mini_debug_info(tmp_path):
    app = installed(tmp_path)
    keep_mini_debug_info(app)
    assert_only_symbols(snapshot_of([app], tmp_path), "no debug information", "-g")


@pytest.mark.parametrize("by", ["build ID", "absolute symlink", "debug link"])
def test_debug_files_under_a_containers_root(tmp_path, by):
    app, debug = installed(tmp_path), tmp_path / "root/usr/lib/debug"
    by_id = debug / f".build-id/{build_id(app)[:2]}/{build_id(app)[2:]}.debug"
    by_path = debug / tmp_path.relative_to("/") / "app.debug"
    split_off(app, by_id if by == "build ID" else by_path)
    if by == "debug link":
        run("objcopy", f"--add-gnu-debuglink={by_path}", app)
    if by == "absolute symlink":
        by_id.parent.mkdir(parents=True)
        by_id.symlink_to(f"/usr/lib/debug{tmp_path}/app.debug")
    assert_named(heapsamp_json("top", snapshot_of([app], tmp_path), "--binary-dir", tmp_path / "root"))


def test_the_systems_debug_files(tmp_path):
    app = installed(tmp_path)
    split_off(app, tmp_path / f"store/.build-id/{build_id(app)[:2]}/{build_id(app)[2:]}.debug")
    snapshot = snapshot_of([app], tmp_path)
    assert_named(heapsamp_json("top", snapshot, env={"HEAPSAMP_DEBUG_DIR": str(tmp_path / "store")}))
    report = heapsamp_json("top", snapshot, env={"HEAPSAMP_DEBUG_DIR": "/usr/lib/debug"})
    stack = site_of(report, LEAKED)["stack"]
    [frame] = [frame for frame in stack if frame["function"] == "__libc_start_main"]
    assert frame["file"].endswith("libc-start.c") and not frame["folded"]


@pytest.mark.parametrize("place", ["app", ".debug/app", "store/app.debug"])
def test_a_stripped_copy_does_not_hide_debug_information(tmp_path, place):
    app, copy = installed(tmp_path), tmp_path / "copies/app"
    if place != "app":
        split_off(app, tmp_path / place)
        run("objcopy", f"--add-gnu-debuglink={tmp_path / place}", app)
    copy.parent.mkdir()
    run("strip", "--strip-debug", app, "-o", copy)
    shutil.copy(copy, copy.with_name("app.debug"))
    folders = ["--binary-dir", copy.parent] + ["--binary-dir", tmp_path / "store"] * ("store" in place)
    assert_named(heapsamp_json("top", snapshot_of([app], tmp_path), *folders))


@pytest.mark.parametrize("command", ["top", "top --json", "leaks", "convert --to folded", "report -o -"])
def test_a_stripped_program_gets_advice(tmp_path, command):
    app = installed(tmp_path)
    run("strip", app)
    snapshot = snapshot_of([app], tmp_path)
    assert_unnamed(heapsamp_json("top", snapshot))
    [warning] = heapsamp(*command.split(), snapshot).stderr.splitlines()
    assert all(word in warning for word in (f"{app} is stripped", "-g", "--binary-dir", build_id(app)))


def test_an_installed_program_gets_the_name_of_its_package(tmp_path):
    snapshot = snapshot_of(["/usr/bin/sqlite3", ":memory:", "select 1"], tmp_path)
    assert "install sqlite3-dbgsym" in heapsamp("top", snapshot, "--type", "alloc_space").stderr


def test_only_the_rows_shown_get_advice(tmp_path):
    libraries = [build("tool/plugin.c", "-shared", "-fPIC", f"-DENTRY={name}", flag)
                 for name, flag in (("first", "-g0"), ("other", "-g"))]
    snapshot = snapshot_of([build("tool/plugin.c"), *libraries], tmp_path)
    assert not heapsamp("top", snapshot, "-n", 1).stderr
    [warning] = heapsamp("top", snapshot, "-n", 2).stderr.splitlines()
    assert os.fspath(libraries[0]) in warning
