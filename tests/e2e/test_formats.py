"""Each reader and writer on small files: clean, as they really arrive, cut, and over the limits."""
import gzip
import json
import os
import pty
import re
import select
import struct
import subprocess

import pytest

from formats import SEEDS, cpuprofile_stacks, parse_folded, stacks, total, written
from support import ROOT
from tool import TOOL, go_pprof, heapsamp, heapsamp_json, pprof_rows, refusal

EXPECTED = {
    "heap.sampled": {"my app+0x21ef;my app+0x213c": 1212696, "my app+0x21ef;my app+0x215d": 1048640},
    "heap.go-text": {"main.main;main.grow": 64},
    "jemalloc.heap": {"my app+0x11ef;my app+0x113c": 1212697, "my app+0x11ef;my app+0x115d": 1048640},
    "cpu_binary.prof": {"my app+0x11ef;my app+0x1140": 30000000, "my app+0x11ef;my app+0x1160": 10000000},
    "pprof_raw.txt": {"main.main;main.fill;main.grow": 4096, "main.main": 100},
    "heapprofile.json": {"(anonymous)": 100, "(anonymous);größe": 3000},
    "cpuprofile.new": {"main;work": 600000, "main": 200000, "(unsampled)": 200000},
    "cpuprofile.old": {"main;work": 3, "main": 1},
    "perf.stacks": {
        "__libc_start_call_main;main;cache::grow": 1000000,
        "0xdeadbeef;main;v8::internal::Invoke(bool, void (*)(int));*größe": 1000000,
        "main;libm.so.6+0x4a2b": 2000000,
    },
    "perf.flat": {"unmap_vmas": 250000},
    "dtrace.timed": {
        "start;uv_run;0x101500cb0;~fib;*fib;Stub:CEntryStub;v8::internal::Heap::Scavenge()": 1,
        "node+0x3;read": 1,
    },
    "dtrace.counted": {"main;parse": 3, "main": 12},
    "jeprof.heap": {"main;parse;Cursor::operator--;grow": 2000, "main;0x14ff": 1000},
    "bpftrace.timed": {"main;0x7f00dead;parse": 1, "main;wait": 1},
    "bpftrace.counted": {"[unknown]": 2, "main": 3, "main;parse;sys_read": 7},
    "heaptrack.txt": {"main;fill;Pool::grow<long>": 1000, "main;app+0x...000": 128},
    "massif.out": {"main;fill;grow": 2000, "0x7f001000;fill;grow": 64, "(below massif's threshold)": 6},
    "dhat.json": {"main;walk;walk": 2000, "main": 64},
    "speedscope.json": {"main;größe": 1530000, "main": 2015000},
    "pprof_legacy.mutex": {"main.main;sync.(*Mutex).Unlock": 2000},
    "pprof_legacy.threads": {"main;wait": 2},
    "folded.txt": {"main;größe;libc.so.6+0x2a": 5, "main;operator new(unsigned long)": 3},
}
TEXTS = [name for name in EXPECTED if name != "cpu_binary.prof"]
WRITERS = ["pprof", "folded", "heapprofile", "cpuprofile"]


@pytest.mark.parametrize("name", EXPECTED)
def test_each_format_is_known_by_its_content(name, tmp_path):
    assert stacks(SEEDS / name) == EXPECTED[name]
    with written(tmp_path / "packed", gzip.compress((SEEDS / name).read_bytes())).open() as packed:
        assert stacks("-", stdin=packed) == EXPECTED[name]


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_it_really_arrives(name, tmp_path):
    text = (SEEDS / name).read_text()
    if name != "folded.txt":
        text = re.sub(
            r"\b(0x)?[0-9a-f]*[0-9][0-9a-f]{3,}\b", lambda number: number[0].upper().replace("X", "x"), text
        )
    for ending in " \r\n\r\n", "\r":
        assert (
            stacks(written(tmp_path / "é x", "\ufeff" + ending + text.replace("\n", ending)))
            == EXPECTED[name]
        )


@pytest.mark.parametrize("name", [*EXPECTED, "pprof.pb", "gzip.pb.gz"])
def test_a_cut_file_is_refused(name, tmp_path):
    whole = (SEEDS / name).read_bytes().rstrip(b"\n")
    message = refusal("top", written(tmp_path / "short", whole[:-4]))
    assert "cut" in message
    assert re.search(r"short:\d+: " if name in TEXTS else "short:", message)


@pytest.mark.parametrize("number, cause", [
    (r"# reach .* lost=\d+,[1-9]", "the lost bytes"), (r"# scan .* lost_bytes=\d", "the scan's lost bytes"),
    (r"\n[1-9]\d*: \d", "the live bytes"), (r"\n\d+: \d+ \[\d+: \d", "the rows' allocated bytes"),
    (r"# peak bytes=\d", "the peak's bytes"), (r"# site .* peak=[1-9]", "the bytes at the peak"),
])
def test_a_snapshot_with_an_impossible_number_is_refused(number, cause):
    text = (ROOT / "tests/samples/version-1-scan.heap").read_text()
    assert cause in refusal("top", "-", input=re.sub(number, r"\g<0>000000", text, count=1))


def test_rows_that_are_missing_are_noticed(tmp_path):
    header, first, _, *rest = (SEEDS / "heap.sampled").read_text().splitlines(keepends=True)
    assert "short:2: the file is cut" in refusal("top", written(tmp_path / "short", header + first))
    done = heapsamp("top", written(tmp_path / "short", header + first + "".join(rest)))
    assert "1,048,576 of the 1,048,704 bytes" in done.stderr


@pytest.mark.parametrize(
    "kind, size",
    [
        ("heapprofile/9", 1000),
        ("heap_v2", 1000),
        ("growthz", 1000),
        ("heapz_v2/1000", 1581),
        ("heap/2000", 1581),
    ],
)
def test_legacy_headers(tmp_path, kind, size):
    row = "1: 1000 [2: 2000] @"
    path = written(tmp_path / "old", f"heap profile: {row} {kind}\n{row} 0x10\n\nMAPPED_LIBRARIES:\n")
    assert stacks(path) == {"0xf": size}
    assert pprof_rows(path)["total"] == size


@pytest.mark.parametrize("name, expected", [
    ("goroutine", {"main.main;main.wait": 2, "main.main": 1}),
    ("java", {"com.a.B.main;com.a.B.grow": 1658822}),
    ("mutex", EXPECTED["pprof_legacy.mutex"]),
])
def test_older_texts_have_the_totals_of_gos_pprof(name, expected):
    path = SEEDS / f"pprof_legacy.{name}"
    assert stacks(path) == expected
    unit = {"java": "B", "mutex": "ns"}.get(name, "")
    assert f"of {sum(expected.values())}{unit} total" in go_pprof("-top", f"-unit={unit or 'auto'}", path)


@pytest.mark.parametrize("layout", ["<%dQ", ">%dI"])
def test_javas_binary_cpu_profile(tmp_path, layout):
    words = [0, 3, 1, 10000, 0, 5, 3, 3, 3, 4, 2, 1, 5, 0, 1, 0]
    names = b" 0x3 com.a.B.walk (B.java:3)\n 0x4 com.a.B.main (B.java:9)\n 0x5 GC\n"
    path = written(tmp_path / "java", struct.pack(layout % len(words), *words) + names)
    assert stacks(path) == {"com.a.B.main;com.a.B.walk;com.a.B.walk": 50_000_000, "GC": 20_000_000}
    assert "of 70ms total" in go_pprof("-top", path)
    assert "the file is cut" in refusal("top", written(path, path.read_bytes()[:-9]))


@pytest.mark.parametrize("change", [
    lambda text: text.replace("\n@", "\n  f: 5000 1048000 56\n  frag_util: 7\n@"),
    lambda text: text[:text.rindex("\n7ffc")],
    lambda text: text[:text.index("\nMAPPED")].rstrip(),
], ids=["unknown records", "no last newline", "no map"])
def test_jemalloc_dumps_of_other_builds(change):
    text = change((SEEDS / "jemalloc.heap").read_text())
    assert sorted(stacks("-", input=text).values()) == sorted(EXPECTED["jemalloc.heap"].values())


def test_an_old_cpuprofile_whose_ends_are_whole_seconds_gains_no_time():
    head = {"functionName": "(root)", "id": 1, "children": [{"functionName": "work", "id": 2}]}
    old = {"head": head, "startTime": 9, "endTime": 9, "samples": [2, 2], "timestamps": [9600000, 9601000]}
    assert stacks("-", input=json.dumps(old)) == {"work": 1000000}


@pytest.mark.parametrize("text, cause", [
    ("version: 1\nevents: Ir\nfn=(1) a;b\n16 20\n17 400\n18 3\n19 4\n", "callgrind"),
    ("# tracer: nop\n  sh-7 [000] 12.500000: 1 sched_switch: a\n", "ftrace"),
    ("==7== Memcheck, a memory error detector\n", "Memcheck's log"),
    ('{"traceEvents": [{"nodes": [{"functionName": "f"}]}]}', "Chrome trace"),
    ("memray\0\1\0", "memray"),
    ("nr_free_pages 91\nnr_mlock 0\nnr_bounce 0\npgfault 52\n", "not a profile in any"),
    ("16 20\n17 400\n", "not a profile in any"),
    ("MemFree: 5\nthreads = 2\nsee page 3\n", "not a profile in any"),
    ("x = 1; y = 2\nx = 3; y = 4\n", "not a profile in any"),
    ("def f():\n    return  # Use `g`.\n", "not a profile in any"),
    ("server 12.500: error: no route\n", "not a profile in any"),
    ("took 12 seconds\n  0x3 com.a.B.f (B.java:3)\n", "not a profile in any"),
    ("5 1\n  indented prose\n", "not a profile in any"),
])
def test_other_text_is_not_taken_for_a_profile(text, cause):
    assert cause in refusal("top", "-", input=text)


def test_sampled_heaps_have_intervals_and_only_the_types_that_were_counted():
    site = heapsamp_json("top", SEEDS / "jemalloc.heap")["sites"][1]
    assert site["low"] < site["value"] / 2 and site["high"] > site["value"] * 2
    done = heapsamp("top", SEEDS / "jemalloc.heap", "--type", "alloc_space", status=2)
    assert "it has inuse_objects, inuse_space" in done.stderr and "libjemalloc" not in done.stderr


@pytest.mark.parametrize("layout", ["<%dI", ">%dI", ">%dQ"])
def test_cpu_profiles_of_other_machines(tmp_path, layout):
    words = [0, 3, 0, 1000, 0, 7, 2, 0x10, 0x21, 0, 1, 0]
    assert stacks(written(tmp_path / "cpu", struct.pack(layout % len(words), *words))) == {
        "0x20;0x10": 7000000
    }


def test_traces_that_start_with_an_address_are_told_apart():
    for text, format in [
        ("app 1 5: tick:\n  0xabc\n  app`f\n", "dtrace"),
        ("5 1\n  0xabc\n  f+1\n", "bpftrace"),
        ("app 1\n\tabc g (/app)\n\tdef f (/app)\n", "perf"),
        ("app 1\n\t             abc g\n", "perf"),
        ("app 1\nabc 2\n", "folded"),
    ]:
        assert heapsamp_json("top", "-", input=text)["profile"]["format"] == format


def test_each_perf_event_is_a_type():
    assert stacks(SEEDS / "perf.flat", "--type", "page-faults") == {"elf_load": 3}
    report = heapsamp_json("top", SEEDS / "perf.stacks", "--type", "cpu-clock:u")
    assert (report["unit"], report["total"]["value"]) == ("seconds", 0.004)
    places = {(site["stack"][0]["file"], site["stack"][0]["line"]) for site in report["sites"]}
    assert places == {("cache.cc", 12), ("/srv/my app/a.js", 3), (None, None)}


def test_what_is_doubtful_in_folded_stacks_is_said():
    done = heapsamp("convert", "-", "--to", "folded", input="a;b 1.6\nnonsense\na 2\nc 12")
    assert parse_folded(done.stdout) == {"a;b": 2, "a": 2, "c": 12}
    assert all(words in done.stderr for words in [":2: skipped", "rounded", ":4: the last line"])
    assert "two counts" in refusal("top", "-", input="a;b 1 2\na 3 4\n")


def nested(depth):
    return '{"head":' + '{"selfSize":1,"children":[' * depth + "]}" * depth + "}"


def cpuprofile(nodes, samples):
    return json.dumps(
        {"nodes": [{"callFrame": {"functionName": "f"}, **node} for node in nodes], "samples": samples}
    )


@pytest.mark.parametrize(
    "content, cause",
    [
        pytest.param(
            lambda: "a 1\n" + "b" * (3 << 20) + " 1\n", ":2: the line is over the limit of 2 MiB", id="line"
        ),
        pytest.param(lambda: "a;" * 70000 + "b 1\n", ":1: the stack is over the limit of 65536", id="depth"),
        pytest.param(lambda: nested(100000), "nested over the limit of 2048", id="nesting"),
        pytest.param(lambda: gzip.compress(b"a 1\n" * (1 << 20)) * 1000, "gzip data expands", id="gzip"),
        pytest.param(lambda: f"a {2**61}\nb {2**61}\n", "limit of 2^61", id="sum"),
        pytest.param(lambda: cpuprofile([{"id": 1, "children": [1]}], [1]), "loop", id="loop"),
        pytest.param(lambda: cpuprofile([{"id": 1}], [2]), "node 2, which it lacks", id="dangling"),
        pytest.param(lambda: b"PERFILE2\0\0", "perf script", id="perf.data"),
        pytest.param(lambda: "a 1\n".encode("utf-16"), "UTF-16", id="utf-16"),
    ],
)
def test_refusals_name_the_cause(tmp_path, content, cause):
    assert cause in refusal("top", written(tmp_path / "input", content()))


def test_deep_stacks_are_written_and_read(tmp_path):
    assert total(written(tmp_path / "nested", nested(1000)), "inuse_space") == 1000
    deep = written(tmp_path / "deep", "a;" * 60000 + "b 1\n")
    assert heapsamp("convert", deep, "--to", "heapprofile").stdout.count('"selfSize"') == 60002
    heapsamp("convert", deep, "-o", tmp_path / "deep.cpuprofile")
    assert list(stacks(tmp_path / "deep.cpuprofile")) == list(stacks(deep))


@pytest.mark.parametrize("format", WRITERS)
def test_awkward_names_stay_text(tmp_path, format):
    name = rb"a;b \"q\" \\ \n\u001b[31m</script> " + b"\xff\xc3\xa9"
    source = written(
        tmp_path / "in",
        b'{"head":{"selfSize":0,"children":[{"selfSize":5,"callFrame":'
        b'{"functionName":"' + name + b'"}}]}}',
    )
    heapsamp("convert", source, "--to", format, "-o", tmp_path / "out")
    [site] = heapsamp_json("top", tmp_path / "out")["sites"]
    [frame] = site["stack"]
    if format == "folded":
        assert re.fullmatch(r'a:b "q" \\ \\\w+\\x1b\[31m</script> \\xffé', frame["function"])
    else:
        assert frame["function"] == 'a;b "q" \\ \n\x1b[31m</script> \\xffé'
    assert "\x1b" not in heapsamp("top", tmp_path / "out").stdout


def test_a_cpuprofile_keeps_the_order_and_the_pauses():
    profile = json.loads(
        heapsamp("convert", SEEDS / "perf.stacks", "--type", "cpu-clock:u", "--to", "cpuprofile").stdout
    )
    names = {node["id"]: node["callFrame"]["functionName"] for node in profile["nodes"]}
    assert [names[id] for id in profile["samples"]] == [
        "größe",
        "cache::grow",
        "(root)",
        "libm.so.6+0x4a2b",
        "(root)",
    ]
    assert profile["timeDeltas"] == [0, 1000, 1000, 100000, 2000]
    assert (profile["startTime"], profile["endTime"]) == (5001000, 5105000)


def test_a_heapprofile_has_sizes_in_both_places():
    profile = json.loads(heapsamp("convert", SEEDS / "heapprofile.json", "--to", "heapprofile").stdout)
    [outer] = profile["head"]["children"]
    [inner] = outer["children"]
    assert (inner["selfSize"], inner["callFrame"]["url"], inner["callFrame"]["lineNumber"]) == (
        3000,
        "a.js",
        4,
    )
    assert {sample["nodeId"]: sample["size"] for sample in profile["samples"]} == {
        outer["id"]: 100,
        inner["id"]: 3000,
    }


def test_one_direction_of_a_difference(tmp_path):
    pair = [
        written(tmp_path / "old", "m;up 1\nm;down 9\nm;same 5\nm;gone 2\n"),
        written(tmp_path / "new", "m;up 4\nm;down 2\nm;same 5\nm;new 1\n"),
    ]
    assert stacks(*pair, "--only", "growth", command="diff") == {"m;up": 3, "m;new": 1}
    heapsamp("diff", *pair, "--only", "shrinkage", "-o", tmp_path / "less.heapprofile")
    assert stacks(tmp_path / "less.heapprofile") == {"m;down": 7, "m;gone": 2}
    heapsamp("diff", *pair, "-o", tmp_path / "both.pb.gz")
    heapsamp("convert", tmp_path / "both.pb.gz", "--only", "growth", "-o", tmp_path / "more.pb.gz")
    assert "of 4 total" in go_pprof("-top", tmp_path / "more.pb.gz")
    assert "--only growth" in refusal("diff", *pair, "-o", tmp_path / "both.cpuprofile")
    assert not (tmp_path / "both.cpuprofile").exists()
    assert "-o FILE" in refusal("diff", *pair, "--only", "growth")


def test_inputs_of_different_formats_are_summed_if_they_measure_the_same():
    assert (
        sum(stacks(SEEDS / "folded.txt", SEEDS / "bpftrace.counted", SEEDS / "cpu_binary.prof").values())
        == 24
    )
    assert "cannot be combined" in refusal(
        "convert", SEEDS / "folded.txt", SEEDS / "heapprofile.json", "--to", "folded"
    )


@pytest.mark.parametrize(
    "flags, expected",
    [
        (["--focus", "^b$"], {"a;b": 1, "a;b;c": 2}),
        (["--focus", "b", "--focus", "d", "--ignore", "c"], {"a;b": 1, "d": 8}),
        (["--hide", "b|d"], {"a": 1, "a;c": 6, "[unknown]": 8}),
        (["--noshortStack"], {"a;b": 1, "a;b;c": 2, "a;c": 4}),
    ],
)
def test_patterns(flags, expected):
    assert stacks("-", *flags, input="a;b 1\na;b;c 2\na;c 4\nd 8\n") == expected


def test_patterns_for_files_modules_and_inlined_frames():
    [script] = stacks(SEEDS / "perf.stacks", "--focus", r"file:\.js$")
    assert script.endswith(";*größe")
    assert list(stacks(SEEDS / "perf.stacks", "--focus", "module:libm")) == ["main;libm.so.6+0x4a2b"]
    assert stacks(SEEDS / "pprof_raw.txt", "--hide", "fill") == {
        "main.main;main.grow": 4096,
        "main.main": 100,
    }
    assert "no stack passes" in heapsamp("top", SEEDS / "folded.txt", "--focus", "absent").stderr
    assert "--hide: 'new[' is not a regular expression" in refusal(
        "top", SEEDS / "folded.txt", "--hide", "new["
    )


@pytest.mark.parametrize(
    "flag, expected",
    [
        ("--unresolveds", ["uv_run;0x101500cb0;fib;fib;GC"]),
        ("--sysinternals", ["start;uv_run;fib;fib;GC"]),
        ("--v8internals", ["node+0x3;read", "uv_run;fib;fib;Stub:CEntryStub;GC"]),
        ("--nov8gc", ["uv_run;fib;fib"]),
        ("--optimizationinfo", ["uv_run;~fib;*fib;GC"]),
        ("--shortStack", ["read", "uv_run;fib;fib;GC"]),
    ],
)
def test_cpuprofilify_switches(flag, expected):
    found = cpuprofile_stacks(SEEDS / "dtrace.timed", flag)
    assert [stack.replace("v8::internal::Heap::Scavenge()", "GC") for stack in found] == expected


def test_the_switches_default_to_off_only_from_a_trace_to_a_cpuprofile():
    done = heapsamp("convert", SEEDS / "dtrace.timed", "--to", "cpuprofile")
    assert "left out 1 of 2 samples" in done.stderr
    assert not heapsamp("top", SEEDS / "dtrace.timed").stderr
    assert list(cpuprofile_stacks(SEEDS / "perf.stacks")) == [
        "main;cache::grow", "main;größe", "main;libm.so.6+0x4a2b"]
    stack = "__libc_start_main;0xabc;v8::internal::Invoke;JS:*f a.js:1:2"
    assert stacks("-", input=f"{stack} 1\n") == {stack: 1}
    off = ["--nounresolveds", "--nosysinternals", "--no-v8internals", "--nooptimizationinfo"]
    assert stacks("-", *off, input=f"{stack} 1\n") == {"f": 1}


def test_jit_names_need_the_address_to_be_in_range(tmp_path):
    trace = written(
        tmp_path / "trace", "node 4194999 1: tick:\n 0x8000\n 0x11000\n 0x1100\n 0x1010\n 0x40001\n"
    )
    expected = {"Lcom/x/Y:::run;Builtin:Abort;~old;0x11000;*get size": 1}
    assert stacks(trace, "--perf-map", SEEDS / "jit_map.map") == expected
    written(tmp_path / "perf-4194999.map", (SEEDS / "jit_map.map").read_text() + "11000 10 unfinished")
    assert stacks(trace) == expected
    assert "later name, as Builtin:Abort for old" in heapsamp("top", trace).stderr
    assert "absent.map" in refusal("top", trace, "--perf-map", tmp_path / "absent.map")


def test_a_long_job_shows_progress_on_a_terminal():
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [TOOL, "convert", "-", "--to", "folded"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=terminal,
    ) as job:
        assert select.select([screen], [], [], 60)[0]
        shown = os.read(screen, 1000)
        assert job.communicate(b"a 1\n")[0] == b"a 1\n"
    shown += os.read(screen, 1000)
    os.close(screen)
    os.close(terminal)
    assert shown.startswith(b"heapsamp: reading standard input (1 s)") and shown.endswith(b"\r\x1b[K")
