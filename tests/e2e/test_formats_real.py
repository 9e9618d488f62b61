"""Files made by the real profilers, against those profilers' own tools."""
import os
import re
import subprocess
from pathlib import Path

import pytest

from formats import leaves, stacks, total
from support import PROGRAMS, build, profile, series
from tool import functions, go_pprof, heapsamp, heapsamp_json, refusal

# Name another build here to test it as well as the system's.
TCMALLOCS = ["libtcmalloc.so.4", *os.environ.get("OTHER_TCMALLOC", "").split()]


@pytest.fixture(scope="module")
def workload():
    return build("formats/workload.cc", "-fno-omit-frame-pointer")


def run(*command, cwd=None, **variables):
    return subprocess.run([*map(str, command)], cwd=cwd, env={**os.environ, **variables}, check=True,
                          capture_output=True, text=True, timeout=120).stdout


def perl_total(tool, *words):
    return int(re.search(r"^Total: (\d+)", run(tool, "--text", *words), re.M)[1])


@pytest.mark.parametrize("library", TCMALLOCS)
def test_tcmalloc(workload, tmp_path, library):
    run(workload, cwd=tmp_path, HEAPPROFILE="heap", LD_PRELOAD=library)
    [path] = series(tmp_path)
    for type in "inuse_space", "alloc_objects":
        assert total(path, type) == perl_total("google-pprof", "--show_bytes", f"--{type}", workload, path)
    live = leaves(path)
    assert (live["keep_malloc"], live["keep_new"]) == (3000000, 1000000)
    assert leaves(path, "--type", "alloc_space")["churn"] == 2000000

    text = path.read_text()
    path.write_text(text[:text.rindex("\n", 0, text.index("libc.so")) + 1])
    assert "cut" in refusal("top", path)


def test_tcmalloc_linked_into_the_program(tmp_path):
    program = build("formats/workload.cc", "-fno-omit-frame-pointer", "-Wl,--undefined=HeapProfilerStart",
                    "-l:libtcmalloc.a", "-lunwind")
    run(program, cwd=tmp_path, HEAPPROFILE="heap")
    live = leaves(series(tmp_path)[0])
    assert (live["keep_malloc"], live["keep_new"]) == (3000000, 1000000)


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("log_interval", [0, 15])
def test_jemalloc(workload, tmp_path, log_interval, linked):
    program = build("formats/workload.cc", "-l:libjemalloc_pic.a") if linked else workload
    run(program, cwd=tmp_path, LD_PRELOAD="" if linked else "libjemalloc.so.2",
        MALLOC_CONF=f"prof:true,prof_final:true,prof_accum:true,lg_prof_sample:{log_interval}")
    [path] = tmp_path.glob("jeprof.*.heap")
    # heapsamp rounds each row, and jeprof only the sum.
    slack = path.read_text().count("\n@") / 2 + 1
    for type in "inuse_space", "alloc_objects":
        expected = perl_total("jeprof", "--show_bytes", f"--{type}", program, path)
        assert total(path, type) == pytest.approx(expected, abs=slack)
    live = leaves(path)
    assert sorted(live, key=live.get)[-2:] == ["keep_new", "keep_malloc"]


def test_libprofiler(workload, tmp_path):
    path = tmp_path / "cpu.prof"
    run(workload, 300, CPUPROFILE=str(path), LD_PRELOAD="libprofiler.so.0")
    samples = perl_total("google-pprof", workload, path)
    assert (total(path, "samples"), total(path, "cpu")) == (samples, samples * 10000000)
    assert leaves(path, "--type", "samples")["spin"] > samples / 2


@pytest.mark.parametrize("record, script", [
    (["-g"], []),
    (["-g", "--sample-cpu"], ["--header", "--show-mmap-events", "--ns", "-F", "+pid"]),
    (["-g"], ["-F", "comm,tid,ip,sym,dso"]),
    ([], []),
])
def test_perf(workload, tmp_path, record, script):
    data = tmp_path / "perf.data"
    try:
        run("perf", "record", "-NB", "-o", data, "-e", "cpu-clock:u", "-F", 999, *record, workload, 100)
    except subprocess.CalledProcessError as error:
        if "perf_event" not in str(error.stderr):
            raise
        pytest.skip("perf events are not allowed here")
    path = tmp_path / "perf.txt"
    path.write_text(run("perf", "script", "-i", data, *script))
    report = run("perf", "report", "-i", data, "--stdio", "-n", "--no-children", "-g", "none", "-s", "sym")
    rows = {name: int(count) for count, name in re.findall(r"^ +\S+% +(\d+) +\[.\] (\S+)", report, re.M)}
    assert total(path, "samples") == sum(rows.values())
    assert leaves(path, "--type", "samples")["spin"] == rows["spin"]
    if not script:
        share = float(re.search(r"^ +(\S+)% +\d+ +\[.\] spin", report, re.M)[1])
        seconds = leaves(path)
        assert 100 * seconds["spin"] / sum(seconds.values()) == pytest.approx(share, abs=0.006)
        nanoseconds = int(re.search(r"Event count \(approx.\): (\d+)", report)[1])
        assert total(path, "cpu-clock:u") == nanoseconds


def test_what_go_writes(workload, tmp_path):
    run(workload, cwd=tmp_path, HEAPPROFILE="heap", LD_PRELOAD=TCMALLOCS[0])
    [path] = series(tmp_path)
    go_pprof("-proto", "-symbolize=none", f"-output={tmp_path}/go.pb.gz", path)
    assert stacks(tmp_path / "go.pb.gz") == stacks(path)
    heapsamp("convert", path, "-o", tmp_path / "ours.pb.gz")
    assert stacks("-", input=go_pprof("-raw", tmp_path / "ours.pb.gz")) == stacks(path)


def test_what_node_writes(tmp_path):
    script = "function build() { return Array.from({length: 3e5}, (_, i) => ({i})); } global.kept = build();"
    run("node", "--cpu-prof", "--heap-prof", "-e", script, cwd=tmp_path)
    [cpu], [heap] = tmp_path.glob("*.cpuprofile"), tmp_path.glob("*.heapprofile")
    assert total(cpu, "samples") == re.search(r'"samples":\[(.*?)]', cpu.read_text())[1].count(",") + 1
    assert total(heap, "inuse_space") == sum(map(int, re.findall(r'"selfSize":(\d+)', heap.read_text())))
    assert stacks(heap, "--focus", "^build$")


def test_javascript_is_named_above_native_allocations(tmp_path):
    script = PROGRAMS / "formats/buffers.js"
    # What V8 has compiled by the snapshot must not depend on its background threads.
    steady = ["--no-turbo-inlining", "--single-threaded"]
    profile(["node", "--perf-basic-prof", *steady, script], tmp_path, sample_interval="16K", seed=1)
    path = series(tmp_path)[0]
    jit_map = Path(f"/tmp/perf-{re.search(r' pid=([0-9]+)', path.read_text())[1]}.map")
    try:
        sites = heapsamp_json("top", path)["sites"]
    finally:
        jit_map.unlink()
    named = [site for site in sites if "hoardBuffer" in functions(site)]
    assert sum(site["value"] for site in named) > 10 << 20
    [frame] = [frame for frame in named[0]["stack"] if frame["function"] == "hoardBuffer"]
    assert (frame["file"], frame["line"]) == (str(script), 4)
    assert named[0]["stack"][0]["module"] and named[0]["blame"] == "hoardBuffer"
