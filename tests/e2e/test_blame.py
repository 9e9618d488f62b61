"""Which frame a site is charged to. In the programs, only functions named own_* deserve it."""
import re

import pytest

from support import PROGRAMS, build, profile, series
from tool import heapsamp, heapsamp_json


def blames(*words):
    """The blamed functions of the sites that an own_* function is in the stack of."""
    return {site["blame"] for site in heapsamp_json(*words)["sites"]
            if any("own_" in frame["function"] for frame in site["stack"])}


def owners(name):
    return set(re.findall(r"\b(own_\w+)\(", (PROGRAMS / name).read_text()))


def last_snapshot(program, folder):
    profile([program], folder, sample_interval=1)
    return series(folder)[-1]


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", []), ("gcc", ["-O0"]), ("gcc", ["-g1"]), ("gcc", ["-g0"]), ("gcc", ["-flto"]), ("clang", [])])
def test_the_programs_own_wrappers(tmp_path, compiler, flags):
    snapshot = last_snapshot(build("leaks/wrappers.c", *flags, compiler=compiler), tmp_path)
    expected = owners("leaks/wrappers.c")
    if flags == ["-g1"]:  # With one caller, a plain name and no types, nothing marks it as a wrapper.
        expected ^= {"own_inlined", "inlined"}
    assert blames("leaks", snapshot) == expected
    assert blames("top", snapshot, "--type", "alloc_space") == expected


@pytest.mark.parametrize("compiler, flags", [("gcc", []), ("gcc", ["-gdwarf-4"]), ("clang", [])])
def test_functions_that_end_in_tail_calls_are_put_back(tmp_path, compiler, flags):
    name = "leaks/tail_calls.c"
    library = build(name, "-shared", "-fPIC", "-DLIBRARY", "-ljansson", *flags, compiler=compiler)
    snapshot = last_snapshot(build(name, library, "-ljansson", *flags, compiler=compiler), tmp_path)
    assert blames("leaks", snapshot) == blames("top", snapshot) == owners(name)
    source = (PROGRAMS / name).read_text().splitlines()
    stacks = {site["blame"]: site["stack"][site["blame_frame"]:]
              for site in heapsamp_json("leaks", snapshot)["sites"]}
    for function in ("own_append", "own_last_of_two", "own_in_library"):
        assert f"/* {function} */" in source[stacks[function][0]["line"] - 1]
    assert [frame["function"] for frame in stacks["own_last_of_two"][1:3]] == ["first_of_two", "main"]
    assert not stacks["own_either"][0]["line"]


def test_flags_overrule_what_was_recognised(tmp_path):
    snapshot = last_snapshot(build("leaks/wrappers.c"), tmp_path)
    for command in ("leaks", "top"):
        found = blames(command, snapshot, "--wrapper", "own_l*g", "--not-wrapper", "node_new")
        assert {"on_read", "on_write", "node_new"} <= found
        assert not found & {"own_log", "own_nodes"}


@pytest.mark.parametrize("flags", [[], ["-O0"], ["-g0"]])
def test_standard_containers(tmp_path, flags):
    profile([build("leaks/containers.cc", *flags)], tmp_path, time_interval=0.05, seed=1)
    expected = {f"app::Server::{name}" for name in owners("leaks/containers.cc")}
    assert blames("leaks", tmp_path) == expected
    if not flags:
        sites = heapsamp_json("leaks", tmp_path)["sites"]
        assert {site["blame"] for site in sites if site["verdict"] == "leak"} >= {
            "app::Server::own_map", "app::Server::own_stream"}


@pytest.mark.parametrize("flags", [[], ["-Cstrip=debuginfo"]])
def test_rust(tmp_path, flags):
    snapshot = last_snapshot(build("leaks/containers.rs", *flags), tmp_path)
    found = {name.removesuffix("::{{closure}}") for name in blames("top", snapshot, "--type", "alloc_space")}
    assert found == {f"containers::{name}" for name in owners("leaks/containers.rs")}


def test_a_librarys_callers_give_way_to_the_programs():
    stack = "main;accept;" + "".join(f"std::layer{i};" for i in range(8)) + "Conn::Conn 100\n"
    lines = heapsamp("top", "-", input=stack).stdout.splitlines()
    assert [line.strip() for line in lines[-3:]] == ["from accept", "from main", "and 8 more callers"]
