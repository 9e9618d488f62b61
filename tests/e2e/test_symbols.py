"""Addresses become the right names, or no names."""
import os
import re
import shutil
import subprocess

import pytest
from builds import LEAK, LEAKED, assert_named, assert_unnamed, installed, run, split_off
from formats import stacks
from support import PROGRAMS, build, series
from tool import functions, go_pprof, heapsamp, heapsamp_json, marked_line, site_of, snapshot_of


def without_records(snapshot):
    """What gperftools would have written: only the memory map says where the code is."""
    plain = snapshot.with_name("plain.heap")
    lines = snapshot.read_text().splitlines(keepends=True)
    plain.write_text("".join(line for line in lines if not re.match(r"#|\S+-\S+: ", line)))
    return plain


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ""), ("gcc", "-no-pie"), ("gcc", "-gdwarf-4 -gz"), ("gcc", "-flto"), ("gcc", "-gsplit-dwarf"),
    ("clang", "-fuse-ld=lld"), ("clang", "-fuse-ld=lld -no-pie -ffunction-sections -Wl,--gc-sections"),
])
def test_layouts_and_debug_formats(tmp_path, compiler, flags):
    snapshot = snapshot_of([build(LEAK, *flags.split(), compiler=compiler)], tmp_path)
    assert_named(heapsamp_json("top", snapshot))
    assert_named(heapsamp_json("top", without_records(snapshot)))


def test_a_real_gperftools_file(tmp_path):
    subprocess.run([build(LEAK)], cwd=tmp_path, input=b"", capture_output=True, check=True,
                   env={**os.environ, "HEAPPROFILE": "heap", "LD_PRELOAD": "libtcmalloc.so.4"})
    assert_named(heapsamp_json("top", series(tmp_path)[-1]))


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp_names(tmp_path, compiler):
    report = heapsamp_json("top", snapshot_of([build("tool/names.cc", compiler=compiler)], tmp_path))
    assert functions(site_of(report, 1001))[:2] == ["shop::Basket<char [1001]>::add", "shop::checkout"]
    assert functions(site_of(report, 1002))[:2] == ["(anonymous namespace)::Local::fill", "main"]
    lambda_name = r"main::(\{lambda.*\}|\$_\d)::operator\(\)"
    assert all(re.fullmatch(lambda_name, functions(site_of(report, size))[0]) for size in (1003, 1004))
    with_c_linkage = site_of(report, 1005)["stack"][0]
    assert with_c_linkage["function"].endswith("open_shop") and not with_c_linkage["folded"]


@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]], ids=["default", "v0"])
def test_rust_names(tmp_path, flags):
    report = heapsamp_json("top", snapshot_of([build("tool/names.rs", *flags)], tmp_path))
    names = functions(site_of(report, 100_001))
    assert names[names.index("<names::store::Shelf as names::store::Keep>::keep") + 1] == "names::main"


def test_libraries_that_were_unloaded(tmp_path):
    libraries = [build("tool/plugin.c", "-shared", "-fPIC", f"-DENTRY={name}") for name in ("first", "other")]
    report = heapsamp_json("top", snapshot_of([build("tool/plugin.c"), *libraries], tmp_path))
    assert [functions(site_of(report, size))[0] for size in (70001, 70002)] == ["first", "other"]


def test_symbols_without_debug_information(tmp_path):
    app = installed(tmp_path)
    subprocess.run(["strip", "--strip-debug", app], check=True)
    stack = site_of(heapsamp_json("top", snapshot_of([app], tmp_path)), LEAKED)["stack"]
    assert [(frame["function"], frame["line"]) for frame in stack[:2]] == [("handle_request", None),
                                                                           ("main", None)]


def test_a_stripped_frame_is_an_offset_and_not_the_nearest_symbol(tmp_path):
    app = installed(tmp_path, "-rdynamic")
    subprocess.run(["strip", app], check=True)
    leaf, caller = functions(site_of(heapsamp_json("top", snapshot_of([app], tmp_path)), LEAKED))[:2]
    assert leaf.startswith("app+0x") and caller == "main"
    place = subprocess.check_output(["addr2line", "-e", build(LEAK, "-rdynamic"), leaf[4:]], text=True)
    assert f"leak.c:{marked_line(LEAK, 'leak')}" in place


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_debug_links_are_followed_and_checked(tmp_path, flags):
    app, debug_file = installed(tmp_path, *flags), tmp_path / ".debug/app.debug"
    split_off(app, debug_file)
    subprocess.run(["objcopy", f"--add-gnu-debuglink={debug_file}", app], check=True)
    snapshot = snapshot_of([app], tmp_path)
    assert_named(heapsamp_json("top", snapshot))
    shutil.copy(build(LEAK, "-DNEXT_VERSION", *flags), debug_file)
    assert_unnamed(heapsamp_json("top", snapshot))


def test_a_debug_file_by_build_id_is_enough(tmp_path):
    app = installed(tmp_path, "-Wl,--build-id=0xabcdef0123456789")
    split_off(app, tmp_path / "symbols/.build-id/ab/cdef0123456789.debug")
    snapshot = snapshot_of([app], tmp_path)
    app.unlink()
    assert not heapsamp("top", snapshot, "--binary-dir", tmp_path / "symbols").stderr
    assert_named(heapsamp_json("top", snapshot, "--binary-dir", tmp_path / "symbols"))


@pytest.mark.parametrize("flags, saved_as", [([], "app.old"), (["-Wl,--build-id=none"], "app")])
def test_a_rebuilt_binary_gives_a_warning_and_no_names(tmp_path, flags, saved_as):
    app = installed(tmp_path, *flags)
    snapshot = snapshot_of([app], tmp_path)
    (tmp_path / "old").mkdir()
    app.rename(tmp_path / "old" / saved_as)
    installed(tmp_path, "-DNEXT_VERSION", *flags)
    [warning] = heapsamp("top", snapshot).stderr.splitlines()
    assert f"{app} was rebuilt" in warning and "--binary-dir" in warning
    assert_unnamed(heapsamp_json("top", snapshot))
    assert_named(heapsamp_json("top", snapshot, "--binary-dir", tmp_path / "old"))


def test_a_binary_that_is_newer_than_a_file_without_build_ids(tmp_path):
    plain = without_records(snapshot_of([installed(tmp_path)], tmp_path))
    assert not heapsamp("top", plain).stderr
    os.utime(tmp_path / "app", (0, plain.stat().st_mtime + 60))
    assert "app is newer than" in heapsamp("top", plain).stderr


@pytest.mark.parametrize("damage", [
    lambda app: app.unlink(),
    lambda app: app.write_text("#!/bin/sh\n"),
    lambda app: (app.unlink(), os.mkfifo(app)),
    lambda app: os.truncate(app, 100),
], ids=["missing", "script", "pipe", "cut"])
def test_an_unusable_binary_gives_one_warning(tmp_path, damage):
    app = installed(tmp_path)
    snapshot = snapshot_of([app], tmp_path)
    damage(app)
    [warning] = heapsamp("diff", snapshot, snapshot).stderr.splitlines()
    assert str(app) in warning
    assert_unnamed(heapsamp_json("top", snapshot))


def test_a_path_with_spaces_and_accents(tmp_path):
    folder = tmp_path / "my café 100%"
    folder.mkdir()
    snapshot = snapshot_of([installed(folder)], folder)
    assert_named(heapsamp_json("top", snapshot))
    assert_named(heapsamp_json("top", without_records(snapshot)))


@pytest.mark.parametrize("linker", ["lld", "gold"])
def test_folded_functions_are_marked_and_aliases_are_not(tmp_path, linker):
    program = build("tool/twins.c", "-fno-ipa-icf", "-ffunction-sections", f"-fuse-ld={linker}",
                    "-Wl,--icf=all")
    snapshot = snapshot_of([program], tmp_path)
    report = heapsamp_json("top", snapshot)
    twin, alias = (site_of(report, size)["stack"][0] for size in (1001, 1002))
    assert (twin["folded"], alias["folded"], alias["function"]) == (True, False, "new_plum")
    assert twin["line"] == marked_line("tool/twins.c", twin["function"].removeprefix("new_"))
    done = heapsamp("top", snapshot)
    [warning] = done.stderr.splitlines()
    assert "new_apple, new_pear;" in warning and "--icf" in warning
    assert done.stdout.count("[folded]") == 1


def test_a_warning_counts_long_folded_names_instead_of_listing_them(tmp_path):
    apple, pear = "apple" * 20, "pear" * 20
    program = build("tool/twins.c", "-fno-ipa-icf", "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all",
                    f"-Dnew_apple={apple}", f"-Dnew_pear={pear}")
    assert f": {apple} and 1 more;" in heapsamp("top", snapshot_of([program], tmp_path)).stderr


def test_overloads_are_separate_rows_even_without_lines(tmp_path):
    snapshot = snapshot_of([build("tool/overloads.cc", "-g0")], tmp_path)
    heapsamp("convert", snapshot, "-o", tmp_path / "converted.pb.gz")
    for path in snapshot, tmp_path / "converted.pb.gz":
        report = heapsamp_json("top", path)
        leaves = [site_of(report, size)["stack"][0] for size in (1001, 2002)]
        assert [(leaf["function"], leaf["parameters"]) for leaf in leaves] == [("store", "(int)"),
                                                                               ("store", "(char const*)")]
        assert "store(char const*)" in heapsamp("top", path).stdout


@pytest.mark.parametrize("form", ["folded", "heapprofile", "cpuprofile"])
def test_overloads_stay_apart_in_other_formats(tmp_path, form):
    text = heapsamp("convert", snapshot_of([build("tool/overloads.cc")], tmp_path), "--to", form).stdout
    assert {stack.split(";main;")[-1] for stack in stacks("-", input=text)} == {"store(int)",
                                                                                "store(char const*)"}


@pytest.mark.parametrize("flag", ["-g", "-g0"])
def test_fortran_module_procedures(tmp_path, flag):
    run("gfortran", flag, PROGRAMS / "tool/mesh.f90", "-o", "app", cwd=tmp_path)
    report = heapsamp_json("top", snapshot_of([tmp_path / "app"], tmp_path))
    assert functions(site_of(report, 10004))[0] == "mesh::refine"


@pytest.mark.parametrize("given, name", [
    ("__mesh_MOD_refine", "mesh::refine"),
    ("_QMmeshPrefine", "mesh::refine"),
    ("_ZN4shop13gr$uf6$$udf$e17h0123456789abcdefE", "shop::größe"),
    ("_$LT$shop..Cart$u20$as$u20$core..ops..Drop$GT$::drop::h0123456789abcdef",
     "<shop::Cart as core::ops::Drop>::drop"),
    ("shop::main::_$u7b$$u7b$closure$u7d$$u7d$", "shop::main::{{closure}}"),
    ("__ZN4shop8checkoutEi", "shop::checkout"),
    ("Outer$C$Inner.run", "Outer$C$Inner.run"),
    ("Lcom/Shop$$Lambda$1::run", "Lcom/Shop$$Lambda$1::run"),
    ("__libc_start_main", "__libc_start_main"),
])
def test_names_in_other_profilers_files_are_demangled(given, name):
    assert functions(heapsamp_json("top", "-", input=f"{given} 1\n")["sites"][0]) == [name]


@pytest.mark.parametrize("name, short", [
    ("(anonymous namespace)::operator|<LONG>", "(anonymous namespace)::operator|<...>"),
    ("pipe::operator<< <LONG>", "pipe::operator<< <...>"),
    ("Set<LONG>::operator<=>", "Set<...>::operator<=>"),
    ("Set<&Key::operator>, LONG>::operator->", "Set<...>::operator->"),
    ("Set<Key::operator<, LONG>::add", "Set<...>::add"),
])
def test_shortening_keeps_scopes_and_operators(name, short):
    assert heapsamp("top", "-", input=f"{name.replace('LONG', 'x' * 60)} 1\n").stdout.endswith(f" {short}\n")


def test_pprof_is_not_led_to_shorten_a_name(tmp_path):
    name = "(anonymous namespace)::Pipe::operator|"
    heapsamp("convert", "-", "-o", tmp_path / "out.pb.gz", input=f"{name} 1\n")
    assert name in go_pprof("-top", tmp_path / "out.pb.gz")
