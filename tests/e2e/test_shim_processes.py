"""Process trees, restarts, variables and the C API."""
import os
import shutil
import subprocess

import pytest

from shim_support import ALLOCATORS, lives, running, warnings
from snapshot import Snapshot, child_prefixes, last_snapshot, triggers
from support import BUILD, SHIM, build, profile, series, wait_for
from tool import heapsamp_json

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_children_get_their_own_series(tmp_path):
    forked, spawned = profile(lives("family"), tmp_path).stdout.split()
    live = {
        prefix: tuple(last_snapshot(tmp_path, prefix).counts(site)[1] for site in ("in_parent", "in_child"))
        for prefix in ("heap", *child_prefixes(tmp_path))
    }
    assert live == {"heap": (1111, 0), f"heap_{forked}": (1111, 2222), f"heap_{spawned}": (0, 2222)}
    assert len({last_snapshot(tmp_path, prefix).records["heapsamp"]["run"] for prefix in live}) == 3


def test_children_can_be_left_out(tmp_path):
    profile(lives("family"), tmp_path, children="off")
    assert names_in(tmp_path) == ["heap.0001.heap"]


@pytest.mark.parametrize(
    "variables, trigger", [({"time_interval": 0.02}, "timer"), ({"HEAPPROFILESIGNAL": 12}, "signal")]
)
def test_an_idle_child_has_its_own_triggers(tmp_path, variables, trigger):
    with running(lives("idle_child"), tmp_path, **variables) as process:
        prefix = f"heap_{process.meet()[0]}"
        wait_for(lambda: series(tmp_path, prefix), "the child's snapshot")
        process.finish()
    assert triggers(tmp_path, prefix)[0] == trigger and triggers(tmp_path, prefix)[-1] == "exit"


@pytest.mark.parametrize(
    "wrapper", [["env"], ["sh", "-c", 'cd /; exec "$@"', "-"], ["bash", "-c", 'exec "$@"', "-"]]
)
def test_a_wrapper_that_execs_keeps_the_prefix(tmp_path, wrapper):
    profile([*wrapper, *lives("child")], tmp_path)
    assert names_in(tmp_path) == ["heap.0001.heap"] and last_snapshot(tmp_path).counts("in_child")[1] == 2222


def test_a_child_given_its_own_prefix_uses_it(tmp_path):
    profile(["sh", "-c", 'HEAPPROFILE=other "$@"; true', "-", *lives("child")], tmp_path)
    assert names_in(tmp_path) == ["heap.0001.heap", "other.0001.heap"]


def test_captured_output_holds_no_progress_lines(tmp_path):
    assert profile(["sh", "-c", 'echo "[$(/bin/echo hi 2>&1)]"'], tmp_path).stdout == "[hi]\n"


@pytest.mark.parametrize(
    "variables, prefix",
    [
        ("PMIX_RANK=3 SLURM_JOB_ID=9 SLURM_PROCID=4 OMPI_HOME=/ PMI_RANK=5", "heap.rank-3"),
        ("SLURM_JOB_ID=9 SLURM_PROCID=4 OMPI_HOME=/ PMI_RANK=5", "heap.slurmid-4"),
        ("SLURM_JOB_ID=9 PMI_RANK=5", "heap_{pid}"),
        ("SLURM_PROCID=4 OMPI_HOME=/ PMI_RANK=5", "heap_{pid}"),
        ("SLURM_PROCID=4 PMI_RANK=5", "heap.rank-5"),
        ("SLURM_PROCID=4", "heap"),
    ],
)
def test_mpi_ranks_in_the_order_of_gperftools(tmp_path, variables, prefix):
    pid = profile(lives("child"), tmp_path, **dict(pair.split("=") for pair in variables.split())).stdout
    assert names_in(tmp_path) == [prefix.format(pid=pid.strip()) + ".0001.heap"]


def test_a_rank_begins_a_tree_of_its_own(tmp_path):
    profile(["sh", "-c", 'PMIX_RANK=3 "$@"; true', "-", *lives("child")], tmp_path)
    assert names_in(tmp_path) == ["heap.0001.heap", "heap.rank-3.0001.heap"]


def test_use_pid(tmp_path):
    pid = profile(lives("child"), tmp_path, HEAPPROFILE_USE_PID="Y").stdout.strip()
    assert names_in(tmp_path) == [f"heap_{pid}.0001.heap"]


@pytest.mark.parametrize("cleanup", [False, True])
def test_a_restart_keeps_the_previous_run_unless_told(tmp_path, cleanup):
    profile(lives("child"), tmp_path, HEAPPROFILE="heap_2")
    profile(lives("family"), tmp_path)
    (tmp_path / "heap.0007.heap").write_text("another profiler's")
    earlier = {path.name: path.read_bytes() for path in tmp_path.iterdir() if path.name != "heap_2.0001.heap"}
    (tmp_path / "heap.notes").write_text("not a snapshot")
    profile(lives("child"), tmp_path, cleanup=cleanup)
    assert {path.name: path.read_bytes() for path in tmp_path.glob("heap.old-*/*")} == (
        {} if cleanup else earlier
    )
    assert [name for name in names_in(tmp_path) if ".old-" not in name] == [
        "heap.0001.heap",
        "heap.notes",
        "heap_2.0001.heap",
    ]


@pytest.mark.parametrize("first_has_dumped", [False, True])
def test_two_runs_at_once_lose_nothing(tmp_path, first_has_dumped):
    with running(lives("idle"), tmp_path, HEAPPROFILESIGNAL=12) as first:
        first.meet()
        if first_has_dumped:
            first.send_signal(12)
            wait_for(lambda: series(tmp_path), "a snapshot")
        second = profile(lives("child"), tmp_path, cleanup=1)
        errors = first.finish() + second.stderr
    prefixes = (
        ["heap", f"heap_{second.stdout.strip()}"] if first_has_dumped else [f"heap_{first.pid}", "heap"]
    )
    assert [last_snapshot(tmp_path, prefix).counts("in_parent")[1] for prefix in prefixes] == [1111, 0]
    assert len(names_in(tmp_path)) == 2 + first_has_dumped
    assert len(warnings(errors)) == 1 and "another process is using" in errors


@pytest.mark.parametrize("how", ["_exit", "_Exit", "quick_exit"])
def test_abrupt_exits_give_a_last_snapshot(tmp_path, how):
    profile(lives("ends", how), tmp_path, status=3)
    assert triggers(tmp_path) == ["exit"] and last_snapshot(tmp_path).counts("in_parent")[1] == 1111


@needs_root
def test_a_daemon_that_changes_user_goes_on_in_the_spool(tmp_path):
    done = profile(lives("changes_user"), tmp_path, inuse_interval=0)
    assert triggers(tmp_path) == ["allocation"] * 2 and not warnings(done.stderr)
    run, = heapsamp_json("leaks", tmp_path / "heap")["runs"]
    assert run["snapshots"] > 2 and "heap.spool" in run["last_file"]


@needs_root
def test_a_spool_that_is_emptied_during_a_write_harms_nothing(tmp_path):
    profile(lives("loses_spool"), tmp_path, allocation_interval="1M", children=0)
    assert (tmp_path / "heap.spool").exists() and not series(tmp_path)


@needs_root
def test_variables_are_ignored_under_setuid(tmp_path):
    program = tmp_path / "program"
    shutil.copy(
        build("shim/lives.c", "-Wl,--no-as-needed", f"-L{BUILD}", "-lheapsamp", f"-Wl,-rpath,{BUILD}"),
        program,
    )
    assert "Starting" in profile([program, "child"], tmp_path, LD_PRELOAD=None, HEAPPROFILE="plain").stderr
    if os.statvfs(tmp_path).f_flag & os.ST_NOSUID:
        pytest.skip("the folder is mounted nosuid")
    os.chown(program, 0, 65534)
    program.chmod(0o2755)
    assert profile([program, "child"], tmp_path, LD_PRELOAD=None).stderr == "" and not series(tmp_path)


@pytest.mark.parametrize(
    "variable, value, hint",
    [
        ("HEAP_PROFILE_ALLOCATION_INTERVAL", "10 bananas", "using 1GiB"),
        ("HEAP_PROFILE_INUSE_INTERVAL", "99999999999999999999", "using 100MiB"),
        ("HEAP_PROFILE_TIME_INTERVAL", "1,5", "250ms"),
        ("HEAPPROFILESIGNAL", "KILL", "USR2"),
        ("HEAPPROFILESIGNAL", "11", "using none"),
        ("HEAP_PROFILE_MMAP", "maybe\n\x1b[2J", "=maybe??[2J"),
        ("HEAP_PROFILE_DEPTH", "0", "1 to 1024"),
        ("HEAP_PROFILE_SAMPLE_INTERVAL", "-5", "using auto"),
        ("HEAP_PROFILE_UNWINDER", "gcc", "builtin or libunwind"),
        ("HEAP_PROFILE_TIME_INTERVALL", "1", "did you mean HEAP_PROFILE_TIME_INTERVAL?"),
        ("HEAP_PROFILE_SIGNAL", "12", "did you mean HEAPPROFILESIGNAL?"),
        ("HEAP_PROFILE_COLOUR", "1", "ignored"),
    ],
)
def test_a_bad_variable_gets_one_line_for_the_whole_tree(tmp_path, variable, value, hint):
    [line] = profile(lives("family"), tmp_path, PERFTOOLS_VERBOSE=-1, **{variable: value}).stderr.splitlines()
    assert line.startswith(f"heapsamp: {variable}") and hint in line
    assert triggers(tmp_path) == ["exit"]


def test_awkward_prefix(tmp_path):
    (tmp_path / "a fólder: 100%").mkdir()
    profile(lives("family"), tmp_path, HEAPPROFILE="./a fólder: 100%/heap")
    assert len(names_in(tmp_path / "a fólder: 100%")) == 3


def test_tcmalloc_s_profiler_stays_out(tmp_path):
    profile(lives("child"), tmp_path)
    done = profile(lives("raises"), tmp_path, behind=ALLOCATORS["tcmalloc"], HEAPPROFILESIGNAL=12)
    assert triggers(tmp_path) == ["signal"] * 5 + ["exit"]
    assert done.stderr.count("Starting") == 1 and len(list(tmp_path.glob("heap.old-*/*"))) == 1


def test_an_allocator_ahead_of_the_shim_is_pointed_out(tmp_path):
    done = profile(lives("child"), tmp_path, LD_PRELOAD=f"{ALLOCATORS['jemalloc']} {SHIM}")
    assert "put libheapsamp.so first in LD_PRELOAD" in warnings(done.stderr)[0]


def test_the_program_is_named_when_the_loader_is_run_by_hand(tmp_path):
    program = build("shim/lives.c")
    headers = subprocess.check_output(["readelf", "-l", program], text=True)
    profile([headers.split("interpreter: ")[1].split("]")[0], program, "child"], tmp_path)
    assert last_snapshot(tmp_path).counts("in_child")[1] == 2222


def test_a_gperftools_client_sees_what_it_sees_with_tcmalloc(tmp_path):
    seen = {}
    for library in ("tcmalloc", "heapsamp"):
        folder = tmp_path / library
        folder.mkdir()
        program = build("shim/gperftools_client.c", f"-L{BUILD}", f"-l{library}", f"-Wl,-rpath,{BUILD}")
        done = profile([program], folder, LD_PRELOAD=None, HEAPPROFILE=None)
        seen[library] = (
            done.stdout,
            done.stderr.replace(f"{folder}/", "").split("(Exiting")[0],
            names_in(folder),
        )
    assert seen["heapsamp"] == seen["tcmalloc"]
    assert "started: running=1 fields=4 live=2500 files=100" in seen["heapsamp"][0]
    assert Snapshot(tmp_path / "heapsamp/api.0002.heap").records["reason"]["text"] == "two"


def test_the_api_from_a_library_loaded_late(tmp_path):
    script = (
        "import ctypes, sys; lib = ctypes.CDLL(sys.argv[1]);"
        "lib.HeapProfilerStart(b'heap'); lib.HeapProfilerDump(None)"
    )
    done = profile(["/usr/bin/python3", "-c", script, SHIM], tmp_path, LD_PRELOAD=None, HEAPPROFILE=None)
    assert triggers(tmp_path) == ["api", "exit"]
    assert "defines malloc ahead of heapsamp" in warnings(done.stderr)[0]


@pytest.mark.parametrize("scenario", ["forks", "becomes_daemon"])
def test_a_childs_timer_waits_for_the_allocators_fork_handlers(tmp_path, scenario):
    program = build("shim/locking_allocator.c")
    done = profile([program, scenario], tmp_path, time_interval="20ms", live=1, live_dir=tmp_path)
    assert done.stdout == "served\n"
    assert triggers(tmp_path)[-1] == "exit" and not list(tmp_path.glob("*.live"))
