"""Other profilers' files read as their own tools read them, within bounds, and are never overwritten."""
import gzip
import os
import re
import resource
import shutil
import subprocess

import pytest
from formats import SEEDS, leaves, stacks, written
from support import BUILD, build
from tool import go_pprof, heapsamp, heapsamp_json, refusal, snapshot_of

PERF = """\
dd  41   50.000100:       1000 cycles:
\t    11a4 tidy+0x14 (/bin/dd)
\t    1065 main+0x25 (/bin/dd)

dd  41   50.000200:       3000 cycles:
\t    11a4 tidy+0x14 (/bin/dd)
\t       1 [unknown] ([unknown])

dd  41   50.000300:      16000 cycles:
\t    1172 crunch+0x12 (/bin/dd)
"""


@pytest.mark.parametrize("change", [
    lambda text: text,
    lambda text: re.sub(r"^\s+", "", text, flags=re.M),
    lambda text: text.rstrip(),
    lambda text: text.replace("\n\n", "\n\n|7    total += 1.5: label: 3\n") + "|9    }",
    lambda text: re.sub(r"(main.*\n)", r"\1dd.c:20\n", text),
    lambda text: "[ perf record: Woken up ]\nWarning:\nProcessed 9 events and lost 1 chunks!\n" + text,
], ids=["clean", "unindented", "no last newline", "srccode", "srcline", "messages"])
def test_perf_samples_weigh_their_period_and_all_count(change):
    assert stacks("-", input=change(PERF)) == {"main;tidy": 1000, "0x1;tidy": 3000, "crunch": 16000}


def test_perf_without_stacks_may_lack_its_last_newline():
    assert stacks("-", input=(SEEDS / "perf.flat").read_text().splitlines()[0]) == {"unmap_vmas": 250000}


@pytest.mark.parametrize("fields", [
    "1 page-faults:     55d337a240c0 table+0x8 (/bin/app)     55d337a216a8 add+0x38 (/bin/app)",
    "1 page-faults:                0      1e05080021 |OP N/A|BLK  N/A               0     55d337a216a8 add "
    "(/my (old) app)               0 N/A",
    "1 page-faults:      55d337a216a8 add+0x38 (/bin/app) ABI:2    AX:0x0    BX:0x3",
    "1 page-faults:      55d337a216a8 add+0x38 (/bin/app) ilen: 3 insn: 0f 11 00",
    "sched:sched_switch: prev_comm=app prev_pid=41 ==> next_pid=0 ffffffff8187cfb8 add ([kernel.kallsyms])",
    "    55d337a216a8 add insn: 0f 11 00",
    "    55d337a216a8 add",
], ids=["addr", "data_src", "iregs", "insn", "tracepoint", "insn without dso", "sym alone"])
def test_perfs_other_fields_stay_out_of_names(fields):
    line = f"             app    41    50.000100: {fields}"
    assert stacks("-", input=f"{line}\n{line}") == {"add": 2}


def test_an_address_outside_a_stack_is_no_offset():
    line = "app 41 50.000100: 1 cycles:      7f18db167622 [unknown] (/lib/libgomp.so.1)\n"
    assert stacks("-", input=line) == {"0x7f18db167622": 1}


@pytest.mark.parametrize("name", ["dtrace.timed", "dtrace.counted", "bpftrace.timed", "bpftrace.counted"])
def test_a_trace_may_lack_its_last_newline(name):
    done = heapsamp("convert", "-", "--to", "folded", input=(SEEDS / name).read_text().rstrip())
    assert done.stdout == heapsamp("convert", SEEDS / name, "--to", "folded").stdout
    assert "may be cut" in done.stderr


def test_a_cpuprofile_of_cycles_shows_time():
    text = heapsamp("convert", "-", "--to", "cpuprofile", "--shortStack", input=PERF).stdout
    assert stacks("-", input=text) == {"main;tidy": 100000, "tidy": 100000, "crunch": 100000}


@pytest.mark.parametrize("name", ["heap.sampled", "heap.snapshot", "jemalloc.heap", "jeprof.heap",
                                  "pprof_raw.txt", "cpuprofile.new", "heapprofile.json", "perf.stacks",
                                  "dtrace.timed", "bpftrace.timed"])
def test_log_lines_above_the_header(name):
    log = "12:00:01 worker 3: dump requested by 77\n\n%warn began late\nDumping a profile\n"
    assert stacks("-", input=log + (SEEDS / name).read_text()) == stacks(SEEDS / name)


def test_lines_above_the_header_are_counted_and_warnings_passed_on():
    done = heapsamp("top", "-", input="log\n%warn began late\nheap_v2/1\nnonsense\n", status=2)
    assert "says: began late" in done.stderr and "standard input:4: " in done.stderr


def test_jeprofs_names_may_come_without_a_last_newline():
    assert stacks("-", input=(SEEDS / "jeprof.heap").read_text().rstrip()) == stacks(SEEDS / "jeprof.heap")


def test_what_google_pprof_symbolized_needs_no_binary(tmp_path):
    app = shutil.copy(build("formats/workload.cc", "-fno-omit-frame-pointer"), tmp_path / "app")
    subprocess.run([app], cwd=tmp_path, env={"HEAPPROFILE": "heap", "LD_PRELOAD": "libtcmalloc.so.4"},
                   check=True, capture_output=True)
    raw = subprocess.run(["google-pprof", "--raw", app, "heap.0001.heap"], cwd=tmp_path, check=True,
                         capture_output=True).stdout
    app.unlink()
    live = {name.partition("(")[0]: value for name, value in leaves(written(tmp_path / "raw", raw)).items()}
    assert live["keep_malloc"] == 3000000


@pytest.mark.parametrize("escaped, name", [
    (r"a\ud83d", "a\ufffd"),
    (r"\uDE00\ud83d\ude00", "\ufffd\U0001f600"),
    (r"\\ud800\ud800", "\\ud800\ufffd"),
])
def test_half_a_surrogate_pair(escaped, name):
    text = '{"head":{"selfSize":0,"children":[{"selfSize":5,"functionName":"%s"}]}}' % escaped
    assert stacks("-", input=text) == {name: 5}


def field(number, value):
    """A field of a protobuf message: a number, or bytes."""
    def varint(rest):
        return bytes([rest]) if rest < 128 else bytes([rest & 127 | 128]) + varint(rest >> 7)

    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def pprof(locations, drop="", keep="", repeats=1):
    """One sample, leaf first. Each location is a list of functions, the innermost first."""
    names = sorted({name for location in locations for name in location})
    strings = ["", "space", "bytes", drop, keep, *names]
    message = field(1, field(1, 1) + field(2, 2)) + b"".join(field(6, text.encode()) for text in strings)
    message += field(7, 3 if drop else 0) + field(8, 4 if keep else 0)
    for number in range(len(names)):
        message += field(5, field(1, number + 1) + field(2, number + 5))
    for number, location in enumerate(locations, 1):
        lines = b"".join(field(4, field(1, names.index(name) + 1)) for name in location)
        message += field(4, field(1, number) + lines)
    return message + field(2, field(1, bytes(range(1, len(locations) + 1)) * repeats) + field(2, 100))


@pytest.mark.parametrize("drop, keep, depth", [
    ("pool_.*", "", 3),
    ("pool_.*", "pool_take", 4),
    ("pool", "", 7),
    (r"(?:x|pool)_\w+\d", "", 4),
    (r"\(anonymous namespace\)::refill|operator\|", "", 5),
    ("start|grow", "", 6),
    (".*", "", 7),
])
def test_drop_frames_and_keep_frames_as_in_pprof(tmp_path, drop, keep, depth):
    locations = [["grow"], ["(anonymous namespace)::refill(int)"], ["pool_cut2"], ["pool_take", "parse"],
                 ["main"], ["start"]]
    path = written(tmp_path / "profile", pprof(locations, drop, keep))
    trace = go_pprof("-symbolize=none", "-traces", path).split("-+-")[1].strip("-\n").replace("100B", "")
    expected = [line.strip().removesuffix(" (inline)") for line in trace.splitlines()]
    assert list(stacks(path)) == [";".join(reversed(expected))]
    assert len(expected) == depth


def test_a_pattern_that_cannot_be_used_drops_nothing(tmp_path):
    done = heapsamp("convert", written(tmp_path / "profile", pprof([["a"], ["b"]], "a(")), "--to", "folded")
    assert done.stdout == "b;a 100\n" and "drop_frames" in done.stderr


@pytest.mark.parametrize("words", [
    "convert in.folded -o in.folded",
    "convert other.folded in.folded -o ./symlink.folded",
    "convert - -o hardlink.folded",
    "diff other.folded in.folded -o in.folded",
    "diff other.folded in.folded --json -o in.folded",
    "report in.folded -o symlink.folded",
    "convert other.folded --perf-map in.folded -o in.folded",
])
def test_no_input_is_overwritten(tmp_path, words):
    path = written(tmp_path / "in.folded", "b 1\na 1\n")
    written(tmp_path / "other.folded", "a 2\n")
    (tmp_path / "symlink.folded").symlink_to(path)
    os.link(path, tmp_path / "hardlink.folded")
    with path.open() as stdin:
        assert "would overwrite the input" in refusal(*words.split(), cwd=tmp_path, stdin=stdin)
    assert path.read_text() == "b 1\na 1\n" and len(os.listdir(tmp_path)) == 4


def test_neither_the_program_nor_a_redirected_input_is_overwritten(tmp_path):
    app = shutil.copy(build("tool/twins.c"), tmp_path / "app")
    snapshot = snapshot_of([app], tmp_path)
    assert "would overwrite" in refusal("convert", snapshot, "--to", "folded", "-o", app)
    with snapshot.open("a") as appended:
        assert "would overwrite" in refusal("convert", snapshot, "--to", "folded", stdout=appended)
    assert heapsamp_json("top", snapshot)["sites"]


def top_within(path, mebibytes):
    """The plain build, since ASan needs terabytes of address space."""
    return subprocess.run(
        [BUILD / "heapsamp", "top", path], capture_output=True, text=True, timeout=120,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (mebibytes << 20, mebibytes << 20)))


CPUPROFILE = b'{"nodes":[{"id":1,"functionName":"f"}],"samples":['


@pytest.mark.parametrize("head, record, tail, outcome", [
    (b"", b"a;b 1\n", b"", "samples: 10,000,000"),
    (CPUPROFILE, b"1,1,1,", b"1]}", "over the limit of 256 MiB"),
    (pprof([["a"]]), field(2, field(2, 1)), b"", "over the limit of 256 MiB"),
    (b"", b"a 1 1: c:\n", b"", "over the limit of 256 MiB"),
], ids=["folded", "cpuprofile", "pprof", "dtrace"])
def test_a_small_file_takes_bounded_memory(tmp_path, head, record, tail, outcome):
    content = gzip.compress(head) + gzip.compress(record * 100_000) * 100 + gzip.compress(tail)
    done = top_within(written(tmp_path / "packed", content), 700)
    assert len(content) < 250_000 and outcome in done.stdout + done.stderr


def test_inlined_frames_count_towards_the_limit_of_a_stack(tmp_path):
    path = written(tmp_path / "profile", pprof([["a"] * 1000], repeats=1000))
    assert "limit of 65536 frames" in refusal("top", path)


def test_a_lack_of_memory_is_not_called_malformed(tmp_path):
    done = top_within(written(tmp_path / "large", CPUPROFILE + b"1," * 5_000_000 + b"1]}"), 150)
    assert (done.returncode, done.stderr) == (2, "heapsamp: out of memory\n")
