"""heapsamp run: the snapshots it leaves, what it says, and that the program cannot tell."""
import os
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from live import (
    LAST_WORDS,
    NOBODY,
    install,
    live_bytes,
    needs_namespaces,
    needs_root,
    public_folder,
    puppet,
    record,
    rows,
    state_of,
    tell,
)
from snapshot import text_of
from support import SHIM, build, series, wait_for
from tool import TOOL, TOOL_ENV, heapsamp, heapsamp_json, refusal


def run(stage, *words, env=None, **options):
    return heapsamp(
        "run", *words, stdin=subprocess.DEVNULL, cwd=stage.folder, env={**stage.env, **(env or {})}, **options
    )


def heads(folder, prefix="heap"):
    return [record(text_of(path), "heapsamp") for path in series(folder, prefix)]


def last_number(folder, prefix="heap"):
    return max((int(path.name.split(".")[-2]) for path in series(folder, prefix)), default=0)


def finish(process, status=0):
    """Closes the program's input, and returns the rest of its output and what run said."""
    process.stdin.close()
    output, said = process.stdout.read(), process.stderr.read()
    assert process.wait() == status, said
    return output, said


@pytest.mark.parametrize(
    "order, number", [("kill", signal.SIGKILL), ("segv", signal.SIGSEGV), ("abort", signal.SIGABRT)]
)
def test_a_death_leaves_the_last_allocations(stage, order, number):
    said = run(stage, puppet(), "leak=3", order, status=-number).stderr
    last = series(stage.folder)[-1]
    assert f"was killed by {number.name}" in said and f"its last state is in {last.name}" in said
    assert record(last.read_text(), "heapsamp")["trigger"] == "killed"
    assert number.name in record(last.read_text(), "reason")["text"]
    assert live_bytes(last, "last_words") == LAST_WORDS
    assert not stage.leftovers()


def test_a_kill_from_outside_ends_the_series(stage):
    process = stage.start_run("cache")
    wait_for(lambda: last_number(stage.folder) >= 3, "snapshots")
    tell(process, "leak=7")
    os.kill(process.inner_pid, signal.SIGKILL)
    finish(process, -signal.SIGKILL)
    *earlier, last = heads(stage.folder)
    assert last["trigger"] == "killed" and {head["trigger"] for head in earlier} == {"outside"}
    assert float(last["elapsed"]) >= float(earlier[-1]["elapsed"])
    assert live_bytes(series(stage.folder)[-1], "fill_cache") == 30000000


def test_a_child_that_crashes_is_recovered(stage):
    said = run(stage, "sh", "-c", f"{puppet()} child=segv; exit 3", status=3).stderr
    pid, name = re.search(r"process (\d+) .* was killed .*\n.* is in (\S+)", said).groups()
    assert name.startswith(f"heap_{pid}.") and live_bytes(stage.folder / name, "last_words") == LAST_WORDS
    assert "sh exited with status 3" in said and not stage.leftovers()


def test_an_exit_past_the_handlers_is_recovered(stage):
    assert "exited with status 5" in run(stage, puppet(), "raw-exit=5", status=5).stderr
    assert live_bytes(series(stage.folder)[-1], "last_words") == LAST_WORDS


def test_a_short_run_is_enough_for_leaks(stage):
    done = run(stage, "--", puppet(), "cache", "drip=200")
    assert not done.stdout and "Starting tracking" not in done.stderr
    assert "Peak 47.7 MiB, total allocated 47.7 MiB" in done.stderr
    assert "leak_requests" in done.stderr and "Next: heapsamp leaks heap\n" in done.stderr
    verdicts = {
        site["blame"]: site["verdict"] for site in heapsamp_json("leaks", stage.folder / "heap")["sites"]
    }
    assert verdicts["leak_requests"] == "leak" and verdicts["fill_cache"] != "leak"
    assert heads(stage.folder)[-1]["trigger"] == "exit" and not stage.leftovers()


def test_a_brief_fork_does_not_take_its_parents_place_in_the_summary(stage):
    said = run(stage, puppet(), "cache", "drip=60", "child=exit", "drip=1").stderr
    assert "Next: heapsamp leaks heap\n" in said and said.count("\nPeak ") == 1


def test_a_long_run_is_thinned_but_keeps_its_ends(stage):
    process = stage.start_run(flags=["--snapshots", "5", "-q"])
    wait_for(lambda: last_number(stage.folder) >= 12, "snapshots")
    assert finish(process) == ("", "")
    numbers = [int(head["number"]) for head in heads(stage.folder)]
    assert len(numbers) <= 6 and numbers[0] == 1 and numbers[-1] > 12


@pytest.mark.parametrize("keep", [0, 6])
def test_the_shim_and_the_tool_share_one_series(stage, keep):
    run(stage, "--time-interval", "7ms", "--snapshots", "1000", "--keep", keep, puppet(), "drip=80")
    found = heads(stage.folder)
    times = [float(head["elapsed"]) for head in found]
    assert (
        times == sorted(times)
        and found[-1]["trigger"] == "exit"
        and len({head["run"] for head in found}) == 1
    )
    assert [int(head["number"]) for head in found] == [
        int(path.name.split(".")[1]) for path in series(stage.folder)
    ]
    assert len(found) <= keep if keep else {"timer", "outside"} <= {head["trigger"] for head in found}
    assert {path.suffix for path in stage.folder.iterdir()} == {".heap", ""}


@pytest.mark.parametrize("before", [[], ["sh", "-c", '"$0" "$@"; true']], ids=["first", "child"])
def test_an_exec_begins_a_clean_series(stage, before):
    process = stage.start(TOOL, "run", *before, puppet(), "pid")
    pid = int(process.stdout.readline())
    prefix = f"heap_{pid}" if before else "heap"
    wait_for(lambda: last_number(stage.folder, prefix) >= 2, "snapshots")
    first_run = heads(stage.folder, prefix)[0]["run"]
    assert tell(process, "exec=/nonexistent") == "done\n"
    reached = last_number(stage.folder, prefix)
    wait_for(lambda: last_number(stage.folder, prefix) >= reached + 2, "snapshots after a failed exec")
    assert int(tell(process, "exec")) == pid
    assert "warning" not in finish(process)[1]
    runs = {head["run"] for head in heads(stage.folder, prefix)}
    assert len(runs) == 1 and first_run not in runs and not stage.leftovers()


def test_unrelated_processes_are_left_alone(stage):
    process = stage.start_run()
    stranger = stage.start_puppet(HEAPPROFILE="heap", HEAPPROFILE_USE_PID=1)
    stranger.kill()
    stranger.wait()
    assert "killed" not in finish(process)[1]
    assert len(stage.leftovers()) == 1 and not series(stage.folder, f"heap_{stranger.pid}")


def test_two_runs_in_one_folder_keep_apart(stage):
    first, second = stage.start_run(), stage.start_run()
    prefix = f"heap_{second.inner_pid}"
    wait_for(lambda: series(stage.folder) and series(stage.folder, prefix), "snapshots")
    assert f"heapsamp leaks {prefix}\n" in finish(second)[1] and "other process" not in finish(first)[1]
    assert {head["pid"] for head in heads(stage.folder)} == {str(first.inner_pid)}
    assert {head["pid"] for head in heads(stage.folder, prefix)} == {str(second.inner_pid)}


def test_a_daemon_is_not_waited_for(stage):
    script = f"exec 3<&0; ({puppet()} cache pid <&3 >pid 2>&1 &); until [ -s pid ]; do sleep 0.01; done"
    process = stage.start(TOOL, "run", "sh", "-c", script)
    assert process.wait() == 0
    pid = int((stage.folder / "pid").read_text())
    assert f"heapsamp watch {pid}" in process.stderr.read() and state_of(pid) != "Z"
    assert live_bytes(series(stage.folder, f"heap_{pid}")[-1], "fill_cache") == 30000000


def test_the_program_gains_nothing(stage):
    def prepare():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        resource.setrlimit(resource.RLIMIT_NOFILE, (500, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        os.close(2)

    def describe(*before):
        with open(os.devnull) as extra:
            process = stage.start(
                *before, puppet(), "cache", "pid", preexec_fn=prepare, pass_fds=[extra.fileno()]
            )
        proc = Path("/proc") / process.stdout.readline().strip()
        facts = (
            re.findall(r"^(?:Threads|Sig[BIC]..|Umask):.*", (proc / "status").read_text(), re.M),
            len(os.listdir(proc / "fd")),
            (proc / "limits").read_text(),
            os.getpgid(int(proc.name)),
        )
        process.stdin.close()
        return facts

    assert describe(TOOL, "run") == describe()


def test_streams_pass_through_and_close(stage):
    assert heapsamp("run", "cat", input="a\0b\n", **stage.options).stdout == "a\0b\n"
    process = stage.start_run()
    assert tell(process, "close-output") == "" and process.poll() is None


def test_a_closed_stderr_does_not_change_the_status(stage):
    process = stage.start_run()
    process.stderr.close()
    tell(process, "exit=7")
    assert process.wait() == 7


@pytest.mark.parametrize("to_group", [False, True])
def test_a_signal_arrives_once(stage, to_group):
    first, second = signal.SIGRTMIN + 1, signal.SIGRTMIN + 2  # These queue, so a double would show.
    process = stage.start_run(f"catch={first}", f"catch={second}", start_new_session=True)
    wait_for(lambda: series(stage.folder), "run to be waiting")
    (os.killpg if to_group else os.kill)(process.pid, first)
    assert process.stdout.readline() == f"sig{first}\n"
    process.send_signal(second)
    assert process.stdout.readline() == f"sig{second}\n"
    process.terminate()
    assert process.wait() == -signal.SIGTERM and process.stdout.read() == ""


def test_killing_run_kills_the_program(stage):
    process = stage.start_run()
    wait_for(lambda: series(stage.folder), "run to be waiting")
    process.kill()
    wait_for(lambda: state_of(process.inner_pid) == "Z", "the program to die")
    heapsamp("dump", process.inner_pid, **stage.options)


def test_run_stops_and_continues_with_the_program(stage):
    process = stage.start_run()
    for continued in process.inner_pid, process.pid:
        os.kill(process.inner_pid, signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        os.kill(continued, signal.SIGCONT)
        assert tell(process, "leak=1") == "done\n"
        wait_for(lambda: state_of(process.pid) != "T", "run to continue")
    finish(process)


def test_job_control_at_a_terminal(stage):
    terminal = stage.terminal("bash", "--norc", columns=200, lines=50)
    terminal.press(f"{TOOL} run {puppet()} catch=2 pid", "Enter")
    pid = re.search(r"^\d+$", terminal.expect(r"^\d+$"), re.M)[0]
    terminal.press("C-c")
    terminal.expect("sig02")
    terminal.press("C-z")
    terminal.expect("Stopped.*\n.*ready>")
    terminal.press("fg", "Enter")
    wait_for(lambda: state_of(pid) != "T", "the program to continue")
    terminal.press("leak=1", "Enter")
    assert terminal.expect("^done").count("sig02") == 1
    terminal.press("exit=9", "Enter")
    terminal.expect("Next: (.*\n)+ready>")
    terminal.press("echo got $?", "Enter")
    terminal.expect("got 9")


def test_programs_that_cannot_start(stage):
    (stage.folder / "text").write_text("#!/nonexistent\n")
    assert "command not found" in run(stage, "no-such-program", status=127).stderr
    assert "Permission denied" in run(stage, "./text", status=126).stderr
    (stage.folder / "text").chmod(0o755)
    assert "interpreter is missing" in run(stage, "./text", status=127).stderr


def test_flags_become_variables(stage):
    done = run(
        stage,
        "--sample-interval=64K",
        "--mmap",
        "--no-children",
        "--allocator",
        "jemalloc",
        "-o",
        "a b",
        "env",
        env={
            "LD_PRELOAD": "libm.so.6 libdl.so.2",
            "HEAP_PROFILE_DEPTH": "9",
            "ASAN_OPTIONS": TOOL_ENV["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
        },
    )
    assert f"LD_PRELOAD={SHIM.resolve()}:libjemalloc.so.2:libm.so.6:libdl.so.2\n" in done.stdout
    assert "HEAP_PROFILE_CHILDREN=0\n" in done.stdout and "heapsamp leaks 'a b'\n" in done.stderr
    text = series(stage.folder, "a b")[-1].read_text()
    sampling = record(text, "sampling")
    assert (sampling["interval"], sampling["mmap"], sampling["depth"]) == ("65536", "1", "9")
    assert record(text, "allocator")["name"] == "jemalloc"


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--depth", "0"], "from 1 to 1024"),
        (["--signal", "KILL"], "can be handled"),
        (["--allocator", "dlmalloc"], "not jemalloc"),
        (["--allocator", "libnone.so"], "cannot load"),
        (["-o", "/dev/null/heap"], "cannot write snapshots"),
    ],
)
def test_bad_flags_run_nothing(stage, flags, words):
    assert words in refusal("run", *flags, "echo", "ran", **stage.options)


@pytest.mark.parametrize(
    "root, folder, name",
    [("usr", "lib", "libheapsamp.so"), ("a b:c", "lib/x86_64-linux-gnu", "libheapsamp.so.1")],
)
def test_an_installed_tool_finds_the_shim(stage, root, folder, name):
    tool = install(stage.folder / root, shim=folder, name=name)
    finish(stage.start(tool, "run", puppet(), "cache", env={"TMPDIR": str(stage.folder)}))
    assert live_bytes(series(stage.folder)[-1], "fill_cache") == 30000000
    (stage.folder / root / folder / name).unlink()
    assert "cannot find libheapsamp.so" in finish(stage.start(tool, "run", "true"), 2)[1]


def test_a_static_program_is_explained(stage):
    said = run(stage, build("live/puppet.c", "-static"), "exit=4", status=4).stderr
    assert "is statically linked" in said and "no snapshots" in said


def test_a_program_under_address_sanitizer_runs(stage):
    """Even one with default options of its own, which a launcher starts."""
    run(stage, "env", build("live/puppet.c", "-fsanitize=address", "-rdynamic"), "cache")
    last = max(stage.folder.glob("*.heap"), key=lambda path: path.stat().st_mtime_ns)
    assert any(row.live_bytes == 30000000 for row in rows(last.read_text()))


@needs_root
def test_a_setuid_program_is_explained(stage):
    with public_folder() as folder:
        if os.statvfs(folder).f_flag & os.ST_NOSUID:
            pytest.skip("the temporary folder is mounted nosuid")
        shutil.chown(folder / "puppet", NOBODY)
        (folder / "puppet").chmod(0o4755)
        said = run(stage, folder / "puppet").stderr
    assert "is setuid" in said and "no snapshots" in said


@needs_namespaces("-m")
@pytest.mark.parametrize("size, words", [("4k", "cannot publish"), ("400k", "cannot grow")])
def test_a_full_tmpfs_does_no_harm(stage, size, words):
    script = f'mount -t tmpfs -o size={size} none "$HEAP_PROFILE_LIVE_DIR" && exec "$@"'
    process = stage.start(
        "unshare", "-m", "sh", "-c", script, "sh", TOOL, "run", "--sample-interval=1", puppet(), "sites=3000"
    )
    assert words in process.stderr.readline()
    finish(process)
    assert live_bytes(series(stage.folder)[-1], "branch") == 3000 * 64


@needs_namespaces("-pf", "--mount-proc")
def test_run_as_a_containers_first_process(stage):
    process = stage.start("unshare", "-pf", "--mount-proc", SHIM.parent / "heapsamp", "run", puppet(), "kill")
    assert "killed by SIGKILL" in finish(process, 128 + signal.SIGKILL)[1]
    assert live_bytes(series(stage.folder)[-1], "last_words") == LAST_WORDS
