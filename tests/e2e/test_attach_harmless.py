"""The target of `heapsamp attach` notices nothing, and one that cannot be profiled is left alone."""
import os
import re
import resource
import shutil
import signal
import struct
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

import attach_trials
from attaching import assert_ends_well, attached, outward_state, service, shim_code, started, target, tell
from live import needs_namespaces
from support import BUILD, SHIM, build, series, shim_env, wait_for
from tool import TOOL, TOOL_ENV, heapsamp, refusal

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="acting as another user needs root")
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
SYS_FLOCK, SYS_RESTART, SYS_TGKILL, SYS_MADVISE = 73, 219, 234, 28


def blocked(*words, flags=()):
    return [build("attach/blocked.c", *flags), *words]


def visit(pid, folder):
    heapsamp("attach", pid, "--duration", "0", "-q", cwd=folder)


def is_untouched(pid):
    return not shim_code(pid)


@pytest.mark.parametrize("way", ["read", "poll", "epoll", "sigtimedwait", "dlerror", "coroutine",
                                 "handler"])
def test_a_blocking_call_goes_on(tmp_path, way):
    with target(blocked(way)) as process:
        # sigtimedwait changes the mask as it begins.
        wait_for(lambda: ") S " in Path(f"/proc/{process.pid}/stat").read_text(), "the call")
        before = outward_state(process.pid)
        for _ in range(2):
            visit(process.pid, tmp_path)
        wait_for(lambda: outward_state(process.pid) == before, "the same signals and descriptors")
        if way == "sigtimedwait":
            process.send_signal(signal.SIGUSR1)
        assert_ends_well(process, "x")


def test_an_ignored_signal_breaks_no_other_threads_wait(tmp_path):
    with target(blocked("second_thread")) as process:
        with started([TOOL, "attach", process.pid, "--duration", "0", "-q"], cwd=tmp_path,
                     env={**os.environ, **TOOL_ENV}) as tool:
            while tool.poll() is None:
                os.kill(process.pid, signal.SIGWINCH)
                time.sleep(0.0002)
        assert_ends_well(process, "x")
        assert tool.returncode == 0


@pytest.mark.parametrize("way", ["zeros", "getrandom", "sendfile"])
def test_a_long_transfer_of_a_running_thread_is_not_cut_short(tmp_path, way):
    with target([build("attach/mover.c"), way]) as process:
        for _ in range(2):
            visit(process.pid, tmp_path)
        assert_ends_well(process, "x")


def test_a_sleep_keeps_its_deadline(tmp_path):
    with target(blocked("sleep")) as process:
        subprocess.run([BUILD / "heapsamp", "attach", str(process.pid), "--duration=0", "-q"], cwd=tmp_path)
        # The kernel has this call go on to a deadline. One that began again would be clock_nanosleep.
        calls = set()
        while process.poll() is None:
            calls.add(Path(f"/proc/{process.pid}/syscall").read_text().split()[0])
            time.sleep(0.05)
        assert_ends_well(process)
    assert "230" not in calls


def present_call(pid):
    words = Path(f"/proc/{pid}/syscall").read_text().replace("running", "-1").split()
    return [int(word, 0) for word in words]


@pytest.mark.parametrize("way", ["epoll", "sigtimedwait", "socket"])
def test_a_timeout_that_the_kernel_forgets_goes_on(tmp_path, way):
    """Each waits for 100 s at most. What it then waits for must be what is left of that, and no less."""
    began = time.monotonic()
    with target(blocked(way)) as process:
        time.sleep(0.5)
        for _ in range(2):
            visit(process.pid, tmp_path)
        wait_for(lambda: present_call(process.pid)[0] >= 0, "the call")
        call = present_call(process.pid)
        if way == "epoll":
            left = call[4] / 1000
        else:
            with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
                seconds, nanoseconds = struct.unpack("qq", os.pread(memory.fileno(), 16, call[3]))
            left = seconds + nanoseconds / 1e9
        assert 100 - (time.monotonic() - began) <= left < 99.7


def test_a_sockets_timeout_ends_as_it_would_have(tmp_path):
    with target(blocked("short_socket")) as process:
        visit(process.pid, tmp_path)
        assert_ends_well(process)


def test_a_thread_is_cancelled_inside_a_hook_after_detaching(tmp_path):
    with target([build("attach/joiner.cc")]) as process:
        with attached(process.pid, tmp_path):
            tell(process, "join")
        assert_ends_well(process, "cancel\n")


def test_a_program_that_is_stopped_and_continued_meanwhile_runs_on(tmp_path):
    with target(blocked("read")) as process:
        for _ in range(10):
            with started([TOOL, "attach", process.pid, "--duration=0", "-q"], cwd=tmp_path) as tool:
                while tool.poll() is None:
                    if attach_trials.tracer_of(process.pid):
                        process.send_signal(signal.SIGSTOP)
                        time.sleep(0.0003)
                        process.send_signal(signal.SIGCONT)
            wait_for(lambda: ") S " in Path(f"/proc/{process.pid}/stat").read_text(), "the program to go on")
        assert_ends_well(process, "x")


def test_without_a_safe_point_the_process_is_left_alone(tmp_path):
    plugin = build("attach/waiting_plugin.c", "-shared", "-fPIC")
    with target(blocked("write")) as writer, target(blocked("constructor", plugin)) as loader:
        with target(blocked("write_later")) as later, attached(later.pid, tmp_path, "-o", "later") as first:
            print("x", end="", file=later.stdin, flush=True)
            assert later.stdout.readline() == "ready\n"
            first.send_signal(signal.SIGTERM)
            commands = [[TOOL, "attach", process.pid, "-o", process.pid] for process in (writer, loader)]
            with started(commands[0], cwd=tmp_path) as one, started(commands[1], cwd=tmp_path) as other:
                # Once it is loaded, the shim can mend the write that a stop cuts short, and again the rest.
                first.wait(60)
                taken = os.read(later.stdout.fileno(), 1 << 15)
                visit(later.pid, tmp_path)
                for tool in (one, other):
                    assert "no safe point" in tool.communicate(timeout=60)[1] and tool.returncode == 2
            assert later.poll() is None and len(taken) + len(later.stdout.read()) == 1 << 20
            assert later.wait(60) == 0
        assert is_untouched(writer.pid)
        assert len(writer.stdout.read()) == 1 << 20 and writer.wait(60) == 0
        assert_ends_well(loader, "x")


@pytest.mark.parametrize("way", attach_trials.WAYS)
def test_rounds_on_a_busy_program_also_with_the_tool_killed(way):
    assert attach_trials.soak(way, rounds=3, kills=2).failures == []


@pytest.mark.parametrize("way, first", [("poll", 1), ("dlerror", 3)])
def test_the_tracer_dies_at_each_kind_of_step(tmp_path, way, first):
    """strace kills the tool's child at its n-th ptrace call, so the deaths fall while a thread is held."""
    deaths = 0
    for number in range(first, 60, 4):
        with target(blocked(way)) as process:
            before = outward_state(process.pid)
            done = subprocess.run(["strace", "-fo", "/dev/null", "-e", "trace=ptrace", "-e",
                                   f"inject=ptrace:signal=KILL:when={number}", BUILD / "heapsamp", "attach",
                                   str(process.pid), "--duration=0", "-q", "--live-dir", tmp_path],
                                  cwd=tmp_path, timeout=60, capture_output=True, text=True)
            deaths += "child has been killed" in done.stderr
            wait_for(lambda: outward_state(process.pid) == before, f"the same state after step {number}")
            assert_ends_well(process, "x")
    assert deaths > 8


def test_refusals_name_their_cause(tmp_path):
    def why(command, **options):
        with target(command, cwd=tmp_path, **options) as process:
            line = refusal("attach", process.pid, cwd=tmp_path)
            assert_ends_well(process, "x")
        return line

    assert "statically linked" in why(blocked("read", flags=["-static"]))
    assert "statically linked" in why(blocked("read", flags=["-static-pie"]))
    with_jemalloc = ["-Wl,-u,malloc", "-l:libjemalloc_pic.a", "-lm"]
    assert "own malloc linked in" in why(blocked("read", flags=with_jemalloc))
    assert "already profiled" in why(blocked("read"), env=shim_env(HEAPPROFILE=None))
    assert not series(tmp_path)
    assert "is not a pid" in refusal("attach", "redis", cwd=tmp_path)
    assert "there is no process" in refusal("attach", 2**31 - 1, cwd=tmp_path)
    with target(blocked("read")) as process:
        for flag in ("--scan-interval=1", "--signal=USR1", "--no-live", "--duration=soon"):
            assert flag.partition("=")[0] in refusal("attach", process.pid, flag, cwd=tmp_path)
        listed = heapsamp("attach", "--help").stdout
        assert "--depth" in listed and "--signal" not in listed and "--cpuprofile" not in listed
        with started(["strace", "-p", process.pid]) as tracer:
            assert "attached" in tracer.stderr.readline()
            assert f"traced by process {tracer.pid} (strace)" in refusal("attach", process.pid, cwd=tmp_path)
        process.send_signal(signal.SIGSTOP)
        wait_for(lambda: ") T " in Path(f"/proc/{process.pid}/stat").read_text(), "the stop")
        assert "kill -CONT" in refusal("attach", process.pid, cwd=tmp_path)
        process.send_signal(signal.SIGCONT)
        assert is_untouched(process.pid)
        assert "--live-dir" in refusal("attach", process.pid, "--live-dir", "/no/such/folder", cwd=tmp_path)
        assert_ends_well(process, "x")


def test_a_process_at_its_limits_is_refused(tmp_path):
    for limit, value, cause in [(resource.RLIMIT_NOFILE, 3, "Too many open files"),
                                (resource.RLIMIT_AS, 20 << 20, "ulimit -v")]:
        with target(blocked("dlerror")) as process:
            resource.prlimit(process.pid, limit, (value, value))
            assert cause in refusal("attach", process.pid, cwd=tmp_path)
            assert_ends_well(process, "x")


@needs_root
def test_a_process_without_proc_has_a_name(tmp_path):
    (tmp_path / "tmp").mkdir()
    script = "import os, sys; os.chroot('.'); print('ready', flush=True); sys.stdin.read()"
    with target(["/usr/bin/python3", "-c", script], cwd=tmp_path) as process:
        with attached(process.pid, tmp_path) as tool:
            pass
        assert re.search(rf"^/usr/bin/python3 -c import .* \(pid {process.pid},", tool.summary, re.M)
        assert_ends_well(process)


def run_tool(before, *words, folder):
    return subprocess.run([*before, TOOL, *map(str, words)], cwd=folder, capture_output=True, text=True,
                          env={**os.environ, **TOOL_ENV}, timeout=60)


@needs_root
@needs_namespaces("-m")
def test_seccomp_filters_are_read_and_obeyed(tmp_path):
    for call in (SYS_TGKILL, SYS_MADVISE, SYS_RESTART):
        with target(blocked("filter", call)) as process:
            visit(process.pid, tmp_path)
            assert_ends_well(process, "x")
    with target(blocked("filter", SYS_FLOCK)) as process:
        assert "seccomp filter forbids flock" in refusal("attach", process.pid, cwd=tmp_path)
        assert is_untouched(process.pid)
        assert_ends_well(process, "x")
    with target(blocked("filter", 1000)) as process:
        weak, words = ["setpriv", "--bounding-set=-sys_admin"], ["attach", process.pid, "--duration=0"]
        assert "--trust-seccomp" in run_tool(weak, *words, folder=tmp_path).stderr
        assert is_untouched(process.pid)
        assert run_tool(weak, *words, "--trust-seccomp", folder=tmp_path).returncode == 0
        assert_ends_well(process, "x")


@needs_root
@needs_namespaces("-m")
def test_another_users_process(tmp_path):
    with tempfile.TemporaryDirectory() as public:
        os.chmod(public, 0o755)
        # The user can read the program, but neither the shim nor the folder for snapshots.
        tool = shutil.copy(BUILD / "heapsamp", tmp_path)
        shutil.copy(SHIM, tmp_path)
        with target([*NOBODY, *(shutil.copy(path, public) for path in service())]) as process:
            without = ["setpriv", "--bounding-set=-sys_ptrace"]
            line = run_tool(without, "attach", process.pid, folder=tmp_path).stderr
            assert "another user (nobody)" in line and "CAP_SYS_PTRACE" in line
            with started([tool, "attach", process.pid, "--sample-interval=1"], cwd=tmp_path) as running:
                assert "attached to" in running.stderr.readline()
                tell(process, "fill")
                running.terminate()
                assert "live at the end 38.1 MiB" in running.communicate(timeout=60)[1]
            assert_ends_well(process)


@needs_root
@needs_namespaces("-m")
@pytest.mark.parametrize("scope, remedy", [(1, "set that to 0"), (3, "until the next boot")])
def test_a_denial_under_yama_names_the_setting(tmp_path, scope, remedy):
    """The setting is a stand-in, and the denial comes from the capabilities that the tool lacks."""
    script = (f"mount -t tmpfs none /proc/sys/kernel && mkdir /proc/sys/kernel/yama && echo {scope} > "
              '/proc/sys/kernel/yama/ptrace_scope && exec setpriv --bounding-set=-sys_ptrace "$0" "$@"')
    with target(blocked("read")) as process:
        line = run_tool(["unshare", "-m", "sh", "-c", script], "attach", process.pid, folder=tmp_path).stderr
    assert "Yama" in line and remedy in line
