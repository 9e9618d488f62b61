"""`heapsamp inspect`, on programs whose heaps are known."""
import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from attaching import attached
from support import build, shim_env
from tool import heapsamp, heapsamp_json, refusal

DEPOT, BROKER, HABITS = "inspect/depot.c", "inspect/broker.cc", "inspect/habits.c"
# Shelves, parcels and addresses; stops; lost receipts and signatures; notes; and two large blocks.
DEPOT_BLOCKS = 1 + 2 * 3000 + 500 + 2 * 200 + 300 + 2
OTHER_GLIBCS = sorted(Path(os.environ["OTHER_GLIBCS"]).iterdir()) if "OTHER_GLIBCS" in os.environ else []


def wait_until_asleep(pid):
    deadline = time.monotonic() + 30
    threads = Path(f"/proc/{pid}/task")
    while any(path.read_text().rpartition(") ")[2][0] != "S" for path in threads.glob("*/stat")):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextlib.contextmanager
def started(*command, **options):
    """A program that has built its heap. It must end well once its input does."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            if "busy" not in command:
                wait_until_asleep(process.pid)
            yield process
            process.stdin.close()
            assert process.wait(30) in (0, -signal.SIGABRT)
        finally:
            process.kill()


def inspect_running(*command, **options):
    with started(*command, **options) as process:
        return heapsamp_json("inspect", process.pid)


def gcore(program, folder):
    with started(program, env={"MALLOC_ARENA_MAX": "1"}) as process:
        subprocess.run(["gcore", "-o", folder / "core", str(process.pid)], check=True, capture_output=True)
    return folder / f"core.{process.pid}"


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    return gcore(build(BROKER), tmp_path_factory.mktemp("core"))


def blocks_by(key, rows):
    return {row[key]: row["blocks"] for row in rows}


def lost_by_type(answer):
    return {row["name"]: row["lost_blocks"] for row in answer["types"] if row["lost_blocks"]}


def assert_is_depot(answer, extra_blocks):
    """`extra_blocks` is how many the libraries may have made for themselves."""
    assert 0 <= answer["blocks"] - DEPOT_BLOCKS <= extra_blocks
    types, holders = blocks_by("name", answer["types"]), blocks_by("path", answer["holders"])
    assert (types["parcel"], types["stop"], types["note"], types["receipt"]) == (3000, 500, 300, 200)
    assert (holders["depot.shelves"], holders["depot.route"], holders["notes"]) == (6001, 500, 300)
    assert holders["depot.large"] == holders["depot.aligned"] == 1
    lost = lost_by_type(answer)
    assert set(lost) == {"receipt", "char[]"} and all(190 <= count <= 200 for count in lost.values())
    guesses = {row["name"] for row in answer["types"] if row["guess"]}
    assert {"stop", "receipt"} <= guesses and "parcel" not in guesses


def test_glibcs_heap_is_counted_to_the_block():
    answer = inspect_running(build(DEPOT))
    assert_is_depot(answer, 3)  # Each thread's table of dynamic variables.
    assert (answer["allocator"], answer["blocks"], answer["still"]) == ("glibc", DEPOT_BLOCKS + 3, True)
    assert answer["bytes"] == sum(row["bytes"] for row in answer["types"])
    assert answer["free_bytes"] > answer["returnable_bytes"] > 0
    assert answer["resident"]["allocator"] > 300_000


@pytest.mark.parametrize("name, flags", [
    ("glibc", ["-static"]), ("jemalloc", ["-ljemalloc"]), ("jemalloc", ["-l:libjemalloc_pic.a", "-lm"]),
    ("tcmalloc", ["-ltcmalloc_minimal"]), ("mimalloc", ["-lmimalloc"]),
    *(("glibc", [f"-Wl,-dynamic-linker,{root}/ld-linux-x86-64.so.2,-rpath,{root}"])
      for root in OTHER_GLIBCS)])
def test_other_allocators_and_ways_of_linking(name, flags):
    answer = inspect_running(build(DEPOT, *flags))
    assert answer["allocator"] == name
    assert_is_depot(answer, 12)


def assert_is_broker(answer):
    types = blocks_by("name", answer["types"])
    assert (types["mq::Message"], types["mq::Urgent"], types["double[]"]) == (1000, 1000, 300)
    nodes = "std::map<int, mq::Topic> node", "std::unordered_map<long, long> node", "std::list<long> node"
    assert [types[name] for name in nodes] == [300] * 3
    largest = answer["holders"][0]
    assert (largest["path"], largest["root"]) == ("broker->workers[].replies", "a local of main")
    assert largest["parts"][0]["path"] == "broker->workers[].replies[].body"
    assert blocks_by("path", answer["holders"])["broker->topics"] == 600
    lost = lost_by_type(answer)
    assert set(lost) == {"mq::Draft", "std::make_shared<mq::Peer>"}
    assert 58 <= lost["mq::Draft"] <= 60 and 48 <= lost["std::make_shared<mq::Peer>"] <= 50
    assert answer["lost"]["probably_blocks"] == lost["mq::Draft"]


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_containers_are_named_from_a_local(compiler):
    assert_is_broker(inspect_running(build(BROKER, compiler=compiler)))


def test_a_first_members_class_does_not_name_the_block():
    types = {row["name"]: row["guess"] for row in inspect_running(build(BROKER, "-DLEASED"))["types"]}
    assert "mq::Clock" not in types and types["mq::Lease"] is True


def test_rusts_containers_are_named():
    answer = inspect_running(build("inspect/server.rs"))
    holders = blocks_by("path", answer["holders"])
    assert [holders[f"server->{name}"] for name in ("sessions", "log", "queue")] == [3001, 1001, 1001]
    assert answer["holders"][0]["parts"][0]["path"] == "server->sessions[].1.body"
    assert blocks_by("name", answer["types"])["server::Note"] == 2000 and answer["lost"]["blocks"] == 0


def test_an_unknown_allocator_leaves_the_classes():
    answer = inspect_running(build(BROKER, "-DBUMP_ALLOCATOR"))
    assert answer["lost"]["blocks"] is None
    assert "not one that heapsamp knows" in answer["lost"]["unjudged_because"]
    assert blocks_by("name", answer["types"])["mq::Urgent"] == 1000


@pytest.mark.parametrize("packer", [None, "zstd", "xz", "lz4"])
def test_a_core_reads_as_its_process_did(core, packer, tmp_path):
    if packer:
        with open(tmp_path / "packed", "wb") as packed:
            subprocess.run([packer, "-1c", core], stdout=packed, check=True)
    assert_is_broker(heapsamp_json("inspect", tmp_path / "packed" if packer else core))


def kernels_core(folder, *command):
    if Path("/proc/sys/kernel/core_pattern").read_text().strip() != "core":
        pytest.skip("cores in the working folder are not allowed here")

    def allow_core():
        resource.setrlimit(resource.RLIMIT_CORE, (resource.getrlimit(resource.RLIMIT_CORE)[1],) * 2)

    with started(*command, cwd=folder, preexec_fn=allow_core) as process:
        process.send_signal(signal.SIGABRT)
        process.wait()
    [path] = folder.glob("core*")
    return path


def test_what_a_shared_file_holds_is_not_lost_in_a_core(tmp_path):
    answer = heapsamp_json("inspect", kernels_core(tmp_path, build(HABITS), "file"))
    assert answer["lost"]["blocks"] == 0 and answer["lost"]["unjudged_blocks"] >= 290


def test_the_kernels_core_whole_and_cut(tmp_path):
    path = kernels_core(tmp_path, build(DEPOT))
    assert_is_depot(heapsamp_json("inspect", path), 3)
    os.truncate(path, path.stat().st_size - 200_000)
    answer = heapsamp_json("inspect", path)
    assert answer["lost"]["blocks"] is None and "cut short" in answer["lost"]["unjudged_because"]


@pytest.mark.parametrize("flags, least_lost", [(["-DIN_EPOLL"], 1990), ([], 0)])
def test_what_a_core_cannot_show_is_not_called_lost(tmp_path, flags, least_lost):
    answer = heapsamp_json("inspect", gcore(build("inspect/unseen.c", *flags), tmp_path))
    lost = lost_by_type(answer)
    assert "200-byte block" not in lost and lost.get("40-byte block", 0) >= least_lost
    assert answer["lost"]["blocks"] + answer["lost"]["unjudged_blocks"] >= 2040


def test_blocks_that_wait_in_a_pipe_are_not_lost():
    with started(build("inspect/unseen.c", "-DIN_PIPE")) as process:
        for _ in range(2):  # The first has taken nothing out.
            lost = lost_by_type(heapsamp_json("inspect", process.pid))
            assert "200-byte block" not in lost and lost["40-byte block"] >= 1990


def test_a_rebuilt_program_gives_no_names_until_the_right_one_is_found(tmp_path):
    program = Path(shutil.copy(build(BROKER), tmp_path))
    path = gcore(program, tmp_path)
    (tmp_path / "old").mkdir()
    program.rename(tmp_path / "old/broker")
    shutil.copy(build(DEPOT), program)
    answer = heapsamp_json("inspect", path)
    assert str(program) in answer["notes"][0] and answer["blocks"] > 5000
    assert not any("broker->" in row["path"] for row in answer["holders"])
    assert_is_broker(heapsamp_json("inspect", path, "--binary-dir", tmp_path / "old"))


def test_a_stripped_program_still_has_classes_and_shapes():
    answer = inspect_running(build(BROKER, "-s"))
    assert any(part["path"].endswith("->(mq::Urgent)") for part in answer["holders"][0]["parts"])
    types = blocks_by("name", answer["types"])
    assert (types["mq::Urgent"], types["char[]"], types["std::make_shared<mq::Peer>"]) == (1000, 2000, 50)
    assert types["72-byte tree node"] >= 299


@pytest.mark.parametrize("flags", [(), ("-g0",)])
def test_a_list_that_two_variables_lead_into_is_shared(flags):
    holders = inspect_running(build("inspect/two_ends.c", *flags))["holders"]
    assert {row["path"]: row["shared_with"] for row in holders if row["blocks"] > 100} == {
        "first": "last", "last": "first", "alone": None}


def test_containers_whose_elements_have_one_type_are_not_shared():
    script = ("import collections, os, sys\n"
              "THUMBS = {f'img{i}': os.urandom(5000) for i in range(2000)}\n"
              "LOG = list(THUMBS)[:50] + [os.urandom(5000) for i in range(200)]\n"
              "print('ready', flush=True); sys.stdin.read()")
    holders = inspect_running("/usr/bin/python3", "-c", script)["holders"]
    assert {row["path"]: row["shared_with"] for row in holders if "__main__" in row["path"]
            and row["blocks"] > 100} == {"__main__.THUMBS": None, "__main__.LOG": None}


def test_a_damaged_heap_has_no_losses():
    answer = inspect_running(build(DEPOT), "damaged")
    assert answer["lost"]["blocks"] is None and "damaged" in answer["lost"]["unjudged_because"]
    assert 1000 < answer["blocks"] < DEPOT_BLOCKS


def test_a_busy_process_has_only_its_true_losses():
    answer = inspect_running(build(DEPOT), "busy")
    assert not answer["still"] and blocks_by("path", answer["holders"])["depot.shelves"] == 6001
    assert set(lost_by_type(answer)) == {"receipt", "char[]"} and 380 <= answer["lost"]["blocks"] <= 400


@pytest.mark.parametrize("mode", ["busy", "epoll", "confined"])
def test_a_stop_gives_one_instant_and_breaks_no_wait(mode):
    with started(build(DEPOT), mode) as process:
        answer = heapsamp_json("inspect", process.pid, "--stop")
    assert answer["still"] and answer["stopped_seconds"] > 0
    holders = blocks_by("path", answer["holders"])
    assert holders["depot.shelves"] == 6001 and "(not traced while it ran)" not in holders


@pytest.mark.parametrize("mode", ["epoll", "confined"])
def test_a_wait_that_a_stop_would_break_is_left_alone(mode):
    assert_is_depot(inspect_running(build(DEPOT), mode), 3)


def test_no_thread_is_traced_while_an_ignored_signal_could_break_anothers_wait():
    with started(build(HABITS), "epoll") as process:
        def switches():
            return [line for line in Path(f"/proc/{process.pid}/status").open() if "ctxt_switches" in line]

        Path(f"/proc/{process.pid}/syscall").read_text()  # The kernel waits until it is off the processor.
        before = switches()
        heapsamp("inspect", process.pid)
        assert switches() == before


def test_old_pointers_in_a_streams_buffer_make_it_no_holder():
    assert blocks_by("path", inspect_running(build(HABITS, "-g0"), "stdio")["holders"])["kept"] == 309


def test_a_moved_break_is_not_called_damage():
    with started(build(HABITS), "break") as process:
        screen = heapsamp("inspect", process.pid).stdout
    assert "moved the break" in screen and "as far as the heap could be read" in screen


def test_a_stopped_process_stays_stopped():
    with started(build(DEPOT)) as process:
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        assert_is_depot(heapsamp_json("inspect", process.pid), 3)
        assert "T (stopped)" in Path(f"/proc/{process.pid}/status").read_text()
        process.send_signal(signal.SIGCONT)


def test_python_objects_are_held_by_a_modules_variable():
    script = ("import sys\nclass Order: pass\norders = [Order() for _ in range(20000)]\n"
              "print('ready', flush=True)\nsys.stdin.read()")
    answer = inspect_running("/usr/bin/python3", "-c", script)
    assert blocks_by("name", answer["types"])["Order"] == 20000
    assert answer["holders"][0]["path"] == "__main__.orders" and answer["lost"]["blocks"] == 0


def test_diff_of_two_inspections_names_what_grew(tmp_path):
    with started(build(BROKER)) as process:
        screen = heapsamp("inspect", process.pid, "-o", tmp_path / "before").stdout
        process.stdin.write(b"\n")
        process.stdin.flush()
        process.stdout.readline()
        heapsamp("inspect", process.pid, "-o", tmp_path / "after.pb.gz")
    assert "broker->workers[].replies  (a local of main)" in screen and len(screen.splitlines()) < 40
    grown = heapsamp_json("diff", tmp_path / "before", tmp_path / "after.pb.gz")["sites"][0]
    assert grown["stack"][0]["function"] == "broker->log: std::list<long> node"
    heapsamp("report", tmp_path / "after.pb.gz", "-o", tmp_path / "report.html")
    assert "workers[].replies" in (tmp_path / "report.html").read_text()


def test_a_profiled_process_tells_where_its_types_were_allocated(tmp_path):
    env = shim_env(live=1, reach=1, sample_interval=1, live_dir=tmp_path)
    with started(build(DEPOT), env=env, cwd=tmp_path) as process:
        answer = heapsamp_json("inspect", process.pid, env={"HEAP_PROFILE_LIVE_DIR": str(tmp_path)})
    origins = {row["name"]: row["allocated_by"] for row in answer["types"]}
    assert (origins["parcel"]["function"], origins["note"]["function"]) == ("fill", "work")
    assert origins["parcel"]["line"] != origins["stop"]["line"] and origins["stop"]["share"] == 1


def test_attach_tells_losses_holders_and_the_heap_from_before(tmp_path):
    with started(build("inspect/grown.c")) as process:
        with attached(process.pid, tmp_path, "--sample-interval", "1") as tool:
            process.stdin.write(b"\n")
            process.stdin.flush()
            process.stdout.readline()
            wait_until_asleep(process.pid)
    answer = heapsamp_json("leaks", tmp_path / "heap", "-n", 0)
    sites = {site["blame"]: site for site in answer["sites"]}
    assert sites["lose_ticket"]["verdict"] == "leak"
    assert 495 * 200 <= sites["lose_ticket"]["lost_bytes"] <= 500 * 200
    assert (sites["keep_note"]["type"], sites["keep_note"]["holder"]["path"]) == ("note", "desk.notes")
    assert "10,000  desk.archive" in tool.summary


def test_data_is_shown_only_when_asked_for(tmp_path):
    with started(build(DEPOT)) as process:
        plain = heapsamp("inspect", process.pid, "--json", "-o", tmp_path / "saved.folded").stdout
        asked = json.loads(heapsamp("inspect", process.pid, "--json", "--contents").stdout)
    assert "Secret" not in plain + (tmp_path / "saved.folded").read_text()
    assert any(content["value"].startswith("12 Secret Street") and content["share"] == 1
               for row in asked["types"] for content in row["contents"])


def test_what_is_no_core_is_refused(core, tmp_path):
    (tmp_path / "cut").write_bytes(core.read_bytes()[:100_000])
    (tmp_path / "empty").touch()
    for operand, cause in [(tmp_path / "cut", "cut short"), (tmp_path / "empty", "empty"),
                           (tmp_path, "not a regular file"), (tmp_path / "none", "No such file"),
                           (__file__, "not a core"), (build(DEPOT), "a program"), (2**30, "no such process")]:
        assert cause in refusal("inspect", operand)
    assert "not a core" not in heapsamp("inspect", core, "-o", core, status=2).stderr
    assert core.read_bytes()[:4] == b"\x7fELF"


def test_data_that_looks_like_headers_of_mapped_blocks_makes_no_blocks():
    answer = inspect_running(build("inspect/decoys.c"))
    assert (answer["blocks"], answer["bytes"] >> 20) == (1, 1)
