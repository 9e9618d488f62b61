"""Python's frames and small objects, against what Python itself says of them."""
import ast
import collections
import json
import subprocess
import sysconfig

import pytest

from pythons import DEBIAN, SCRIPTS, VERSIONS, line_of, python, sites_at
from shim_support import warnings
from snapshot import add, last_snapshot
from support import ROOT, build, profile

BYTES_HEADER = 64  # at most
DEBUG_HEADERS = 48
LIBPYTHON = sysconfig.get_config_var("INSTSONAME")


def native():
    return build("python/native.c", "-shared", "-fPIC")


def run_stacks(interpreter, folder, **variables):
    """For each case, the stack that Python saw and the site of the block."""
    done = profile([interpreter, SCRIPTS / "stacks.py", native()], folder, sample_interval="64K", **variables)
    snapshot, cases = last_snapshot(folder), {}
    for case, truth in json.loads(done.stdout).items():
        [site] = [site for site in snapshot.sites
                  if 0 <= site.numbers("sizes")[0] - truth["size"] < BYTES_HEADER]
        cases[case] = [tuple(frame) for frame in truth["stack"]], site
    return snapshot, cases


@pytest.mark.parametrize("version, unwinder", [(version, "builtin") for version in VERSIONS]
                         + [("debian", "libunwind")])
def test_stacks_are_pythons_own(tmp_path, version, unwinder):
    snapshot, cases = run_stacks(python(version), tmp_path, unwinder=unwinder, depth=256)
    assert len(cases) == 17
    for case, (stack, site) in cases.items():
        assert snapshot.python_stack(site) == stack, case

    # mark and from_c are called by the C function, and that by the module.
    site = cases["callback"][1]
    levels = [int(pair.split(":")[0]) for pair in site.keys["python"].split(",")]
    assert levels[0] <= levels[1] < snapshot.functions(site).index("call_back") < levels[2]


@pytest.mark.parametrize("version", ["debian", "3.9"])
def test_a_deep_stack_keeps_its_inner_python_frames(tmp_path, version):
    snapshot, cases = run_stacks(python(version), tmp_path, depth=12)
    stack, site = cases["recursion"]
    assert (snapshot.python_stack(site), site.keys["cut"]) == (stack[:12], "depth")


@pytest.mark.parametrize("version", [version for version in VERSIONS if version[-1] != "t"])
def test_the_table_of_layouts_is_what_the_headers_say(version):
    rows = subprocess.check_output([ROOT / "scripts/python-layout", python(version)], text=True)
    assert rows.partition("\n")[2] in (ROOT / "src/shim/python/layout_rows.inc").read_text()
    assert ".code_file=" in rows


@pytest.mark.parametrize("version, arguments, variables", [
    *((version, [], {}) for version in VERSIONS),
    ("debian", [], {"PYTHONMALLOC": "malloc"}),
    ("debian", [], {"PYTHONMALLOC": "pymalloc"}),
    ("debian", [], {"PYTHONMALLOC": "debug"}),
    ("debian", [], {"PYTHONMALLOC": "malloc_debug"}),
    ("3.13", [], {"PYTHONMALLOC": "mimalloc"}),
    ("debian", [], {"PYTHONTRACEMALLOC": "1"}),
    ("debian", ["trace"], {}),
    ("debian", ["stop"], {"PYTHONTRACEMALLOC": "1"}),
], ids=str)
def test_each_object_counts_once(tmp_path, version, arguments, variables):
    profile([python(version), "-S", SCRIPTS / "objects.py", *arguments], tmp_path, sample_interval=1,
            **variables)
    snapshot = last_snapshot(tmp_path)

    def objects(mark, size):
        """Live and allocated. The line's other blocks, such as tracemalloc's, have other sizes."""
        sites = sites_at(snapshot, line_of("objects.py", mark))
        return add([site for site in sites
                    if all(abs(seen - size) <= DEBUG_HEADERS for seen in site.numbers("sizes"))])[::2]

    assert objects("small", 133) == objects("edge", 503) == objects("large", 1033) == (2000, 2000)
    assert objects("freed", 233) == (0, 2000)
    assert objects("grown", 749) == (0, 2000)


@pytest.mark.parametrize("version", VERSIONS)
def test_an_object_that_a_free_list_would_give_is_charged_to_the_line_that_keeps_it(tmp_path, version):
    # From 3.13 on, Python itself needs more stack for nested objects than the thread has.
    nests = {"NEST": "1"} if version in ("debian", "3.9", "3.10", "3.12") else {}
    profile([python(version), "-S", SCRIPTS / "reused.py"], tmp_path, sample_interval=1, **nests)
    snapshot = last_snapshot(tmp_path)
    expected = {"float": 500, "tuple": 500, "list": 500, "dict": 1000,
                "dropped": 0, "computed": 0, "outgrown": 0}
    if version == "3.9":  # Its list of dicts' keys cannot be found.
        del expected["dict"], expected["dropped"], expected["outgrown"]
    assert {mark: add(sites_at(snapshot, line_of("reused.py", mark)))[0] for mark in expected} == expected


@pytest.mark.parametrize("reach, is_closed", [({}, False), ({"reach": 1}, True)])
def test_free_lists_stay_open_in_a_recording_that_is_just_left_on(tmp_path, reach, is_closed):
    script = "import sys\n[(n, n * 0.5, (n,)) for n in range(20000)]\nsys._debugmallocstats()"
    result = profile([DEBIAN, "-S", "-c", script], tmp_path, sample_interval="4K", seed=1, **reach)
    assert (" 100 free PyFloatObjects" not in result.stderr) == is_closed


def test_lines_are_right_where_the_jit_is_asked_for(tmp_path):
    script = ("import os\nkept = []\nfor n in range(9000):\n a = n * 0.5\n b = (a, n)\n kept.append(b)\n"
              "assert os.environ['PYTHON_JIT'] == '1'\nos._exit(0)")
    profile([python("3.14"), "-S", "-c", script], tmp_path, sample_interval=1, PYTHON_JIT="1")
    sites = sites_at(last_snapshot(tmp_path), ("<string>", 5))
    assert 9000 <= add(sites)[0] < 9010 and not any("cut" in site.keys for site in sites)


def test_sampled_objects_add_up_and_their_arenas_are_not_added(tmp_path):
    script = "import os\nn = 100\nkept = [bytes(n * (1 + i % 2 * 9)) for i in range(60000)]\nos._exit(0)"
    profile([DEBIAN, "-S", "-c", script], tmp_path, sample_interval="16K", mmap=1, seed=1)
    sites = sites_at(last_snapshot(tmp_path), ("<string>", 3))
    small = [site for site in sites if site.numbers("sizes")[-1] < 512]
    # About 2,100 and 240 samples.
    assert add(sites)[1] == pytest.approx(30000 * (133 + 1033 + 16), rel=0.1)
    assert add(small)[1] == pytest.approx(30000 * 133, rel=0.3)


@pytest.mark.parametrize("job, version", [
    ("records", "debian"), ("syntax", "debian"), ("words", "debian"), ("words", "3.14t")])
def test_bytes_by_line_are_tracemallocs(tmp_path, job, version):
    command = [python(version), "-S", SCRIPTS / "workloads.py", job]
    subprocess.run(command, check=True)  # so that both runs find the modules compiled
    truth = ast.literal_eval(subprocess.check_output([*command, "trace"], text=True))
    profile(command, tmp_path, sample_interval=1)
    snapshot, found = last_snapshot(tmp_path), collections.Counter()
    for site in snapshot.sites:
        stack = snapshot.python_stack(site)
        if any(function == job for function, _, _ in stack):
            found[stack[0][1:]] += site.counts[1]
    large = {place: size for place, size in truth.items() if size > sum(truth.values()) / 30}
    assert len(large) >= 3
    assert {place: found[place] for place in large} == pytest.approx(large, rel=0.05)


@pytest.mark.parametrize("flags", [[], ["-DLINKED", "-fno-pie", "-no-pie", f"-l:{LIBPYTHON}"]],
                         ids=["dlopen", "linked"])
def test_an_embedded_python_is_found_each_time_it_starts(tmp_path, flags):
    script = "def fill():\n    return [bytes(100) for _ in range(50000)]\nfill()"
    profile([build("python/embedder.c", *flags), LIBPYTHON, script], tmp_path, sample_interval="16K")
    sites = sites_at(last_snapshot(tmp_path), ("<string>", 2))
    small = [site for site in sites if site.numbers("sizes") == [133, 133]]
    assert add(small)[:3] == (0, 0, pytest.approx(100000, rel=0.2))


@pytest.mark.parametrize("version, flags, reason", [
    ("3.8.20", [], "is not a build that"),
    ("3.16.0", [], "is not a build that"),
    ("3.14.0", [], "is not a build that"),
    ("3.11.2", ["-DDEBUG_BUILD"], "is a debug build"),
])
def test_any_other_python_gets_native_frames_and_one_line(tmp_path, version, flags, reason):
    program = build("python/impostor.c", f'-DVERSION="{version}"', "-rdynamic", *flags)
    [line] = warnings(profile([program], tmp_path, sample_interval=1).stderr)
    assert f"Python {version} {reason}" in line and "native frames only" in line
    assert last_snapshot(tmp_path).counts("main") == (0, 0, 1, 1 << 20)


def test_it_can_be_turned_off(tmp_path):
    profile([DEBIAN, "-S", SCRIPTS / "objects.py"], tmp_path, sample_interval=1, python=0)
    snapshot = last_snapshot(tmp_path)
    assert not snapshot.python_frames
    assert not any(site.numbers("sizes") == [133, 133] and site.counts[0] > 100 for site in snapshot.sites)


def test_a_crowded_table_gives_up_the_interpreters_frames_and_not_pythons(tmp_path):
    script = ("import os\nkept = []\ndef last():\n    kept.append(bytes(20 << 20))\n"
              "def spread(levels):\n    if not levels:\n        return len(bytes(2 << 20))\n"
              "    sorted([levels - 1], key=spread)\n    max([levels - 1], key=spread)\n"
              "spread(11)\nlast()\nos._exit(0)")
    profile([DEBIAN, "-S", "-c", script], tmp_path, allocation_interval=0)
    snapshot = last_snapshot(tmp_path)
    [site] = [site for site in snapshot.sites if site.counts[1] > 20 << 20]
    assert snapshot.python_stack(site) == [("last", "<string>", 4), ("<module>", "<string>", 11)]
    assert "cut" not in site.keys and not any("python" in path for path, _ in snapshot.frames(site))


@pytest.mark.parametrize("version", ["3.12", "3.13", "3.14t", "3.15"])
def test_a_sample_does_not_wait_for_pythons_lock_on_its_allocators(tmp_path, version):
    profile([python(version), "-S", SCRIPTS / "allocators_lock.py"], tmp_path, sample_interval="16K", seed=1)
    sites = sites_at(last_snapshot(tmp_path), line_of("allocators_lock.py", "kept"))
    sites = [site for site in sites if site.numbers("sizes")[0] > 400]
    assert add(sites)[3] == pytest.approx(10000 * 450, rel=0.3)
