"""Bad usage, bad input and failed writes get one line and status 2."""
import gzip
import os
import re
import resource
import subprocess

import pytest
from support import ROOT
from tool import TOOL, heapsamp, refusal

SAMPLE = ROOT / "tests/samples/version-1.heap"
WHOLE = SAMPLE.read_bytes()
NAMELESS = re.sub(rb"# module .*\n", b"", WHOLE)
HUGE_ROW = b"1: 2000000000000000000 [1: 2000000000000000000] @ 0x2\n"


@pytest.mark.parametrize("content, cause", [
    pytest.param(content, cause, id=cause) for content, cause in [
        (b"", "the file is empty"),
        (b"Dear reader,\nthis is prose.\n", "not a profile"),
        (b"\x7fELF\x02\x01\x01" + bytes(99), "a program"),
        (WHOLE[:20], ":1: the file is cut"),
        (WHOLE[:WHOLE.index(b"@ 0x") + 7], "ends inside a row"),
        (WHOLE[:-len("# end\n")], "no end mark"),
        (gzip.compress(WHOLE)[:-9], "ends inside its gzip data"),
        (gzip.compress(WHOLE)[:-8] + bytes(8), "gzip data is damaged"),
        (WHOLE + WHOLE, "after the end mark"),
        (WHOLE.replace(b"version=1", b"version=2"), "use a newer heapsamp"),
        (WHOLE.replace(b"@ 0x", b"@ 0y"), "hex number"),
        (WHOLE.replace(b"\n0: 0 [", b"\n0: -1 ["), "expected a row"),
        (WHOLE.replace(b"variance=", b"variance=nan,"), "'variance'"),
        (WHOLE.replace(b"# site ", b"# site unloaded=0:99 "), "module 99"),
        (b"heap profile: 0: 0 [0: 0] @ heap_v2\n" + HUGE_ROW * 2, "add up to more"),
    ]])
def test_bad_input(tmp_path, content, cause):
    (tmp_path / "bad.heap").write_bytes(content)
    message = refusal("top", "bad.heap", cwd=tmp_path)
    assert message.startswith("heapsamp: bad.heap:") and cause in message


@pytest.mark.parametrize("words, expected", [
    ("top absent.heap", "absent.heap: No such file"),
    ("diff a.heap absent.heap -o out.pb.gz", "absent.heap: No such file"),
    ("convert a.heap absent.heap -o out.pb.gz", "absent.heap: No such file"),
    ("top .", ".: Is a directory"),
    ("top /dev/zero", "not a profile"),
    ("dif a b", "did you mean 'diff'?"),
    ("top a.heap --jsno", "did you mean --json?"),
    ("top a.heap -json", "did you mean --json?"),
    ("top a.heap --jso", "did you mean --json?"),
    ("convert a.heap -output x", "did you mean --output?"),
    ("top a.heap -n=x", "'x' is not a whole number"),
    ("top a.heap -n", "--limit needs a value"),
    ("top -- --json", "--json: No such file"),
    ("top a.heap --zzzzzz", "see 'heapsamp top --help'"),
    ("top a.heap --type", "--type needs a value"),
    ("top a.heap --json=1", "takes no value"),
    ("top a.heap --type inuse", "it has alloc_objects, alloc_space"),
    ("top a.heap -n -1", "not a whole number"),
    ("top a.heap --binary-dir a.heap", "not a folder"),
    ("top", "too few arguments"),
    ("diff a b c", "usage: heapsamp diff OLD NEW"),
    ("convert a.heap", "-o "),
    ("convert a.heap -o out.xyz", "--to"),
    ("convert a.heap --to xyz", "pprof"),
    ("convert a.heap -o absent/out.pb.gz", "absent/out.pb.gz: cannot write: No such file"),
    ("convert a.heap --to pprof -o /dev/full", "No space left"),
])
def test_bad_usage(tmp_path, words, expected):
    (tmp_path / "a.heap").write_bytes(NAMELESS)
    assert expected in refusal(*words.split(), cwd=tmp_path)
    assert os.listdir(tmp_path) == ["a.heap"]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out.pb.gz").write_text("old")
    message = refusal("convert", "-", "-o", "out.pb.gz", input=NAMELESS.decode(), cwd=tmp_path,
                      preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64)))
    assert "out.pb.gz: cannot write: File too large" in message
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.pb.gz", "old")]


def test_a_full_standard_output_is_an_error():
    with open("/dev/full", "w") as full:
        assert "standard output: cannot write" in refusal("top", "-", input=NAMELESS.decode(), stdout=full)


def test_every_command_has_help_with_an_example():
    overview = heapsamp("--help").stdout
    commands = re.findall(r"^  (\w+)  +[A-Z]", overview, re.M)
    assert {"top", "diff", "convert"} <= set(commands)
    for command in commands:
        text = heapsamp(command, "--help").stdout
        assert f"heapsamp {command} " in text.split("Example:")[1]
        assert max(map(len, text.splitlines())) <= 80
    assert heapsamp("help", "top").stdout == heapsamp("top", "-h").stdout
    assert heapsamp(status=2).stderr == overview
    assert re.fullmatch(r"heapsamp \d+\.\d+\.\d+\n", heapsamp("--version").stdout)


def test_make_names_a_missing_package(tmp_path):
    (tmp_path / "jansson.h").write_text("#error missing\n")
    done = subprocess.run(["make", "-C", ROOT, f"BUILD={tmp_path}", f"CPPFLAGS=-I{tmp_path}",
                           tmp_path / TOOL.name], capture_output=True, text=True)
    assert done.returncode and "apt-get install libjansson-dev\n" in done.stderr
