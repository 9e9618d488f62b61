"""Programs under seccomp filters, and the manual's list of system calls."""
import functools
import re
import subprocess

import pytest

from shim_support import lives, running, warnings
from snapshot import last_snapshot, triggers
from support import ROOT, SHIM, build, profile, series, wait_for

PROGRAMS_OWN = {"brk", "getrandom", "exit_group"}
# Those that the loader and libc make to start a program, and env to run one.
STARTING = set(
    """execve access arch_prctl set_tid_address set_robust_list rseq pread64 mprotect getuid
    clone3 stat nanosleep clock_nanosleep pause rt_sigreturn""".split()
)


@functools.cache
def numbers():
    macros = subprocess.check_output("gcc -dM -E -include sys/syscall.h -xc /dev/null".split(), text=True)
    return dict(re.findall(r"#define __NR_(\w+) (\d+)", macros))


def manual():
    """The system calls of each row, by its first word."""
    text = (ROOT / "docs/reference.md").read_text().partition("\n## System calls\n")[2].partition("\n#")[0]
    rows = re.findall(r"^\| (\w+).*\|(.*)\|$", text, re.M)
    return {word: set(re.findall(r"`(\w+)`", calls)) for word, calls in rows}


def under_inherited_filter():
    return set().union(*(calls for word, calls in manual().items() if word != "Never"))


def confined(scenario, calls):
    return [build("shim/confined.c"), scenario, ",".join(numbers()[name] for name in calls | PROGRAMS_OWN)]


def test_the_manual_lists_every_call_in_the_source():
    parts = "shim/**", "common", "target", "heaps", "scan/**"
    sources = [path for part in parts for path in (ROOT / "src").glob(f"{part}/*.c")]
    made = {name for path in sources for name in re.findall(r"OS_CALL\(\s*SYS_(\w+)", path.read_text())}
    assert made | {"clone", "exit", "rt_sigreturn"} == set().union(*manual().values())


@pytest.mark.parametrize("probe", [set(), {"futex"}, {"rt_sigprocmask"}])
@pytest.mark.parametrize("scenario", ["killing", "refusing"])
def test_the_least_that_the_manual_asks_for_is_enough(tmp_path, scenario, probe):
    command = confined(scenario, manual()["Least"] | probe)
    done = profile(command, tmp_path, sample_interval=1, inuse_interval="400K", keep=2)
    snapshot = last_snapshot(tmp_path)
    assert triggers(tmp_path) == ["inuse", "inuse", "exit"] and not warnings(done.stderr)
    assert snapshot.counts("under_filter")[1] == 1000000
    assert all("main" in snapshot.functions(site) for site in snapshot.under("under_filter"))


@pytest.mark.parametrize("scenario, reason", [("killing", "forbids writing"), ("strict", "strict mode")])
def test_a_filter_that_forbids_files_gets_a_snapshot_first(tmp_path, scenario, reason):
    done = profile(confined(scenario, {"write"}), tmp_path, sample_interval=1, time_interval=100)
    assert reason in warnings(done.stderr)[0]
    assert len(series(tmp_path)) == 1 and last_snapshot(tmp_path).counts("before_filter")[1] == 1111


def test_one_threads_filter_does_not_bind_the_others(tmp_path):
    profile(confined("one_thread", {"exit", "madvise", "rt_sigprocmask", "mprotect", "write"}), tmp_path)
    assert triggers(tmp_path)[-1] == "exit"


def test_an_inherited_filter_that_allows_the_manuals_list_costs_no_feature(tmp_path):
    launcher = confined("launcher", STARTING | under_inherited_filter())
    variables = {"live": 1, "live_dir": tmp_path, "time_interval": "10ms", "HEAPPROFILESIGNAL": 12}
    command = [*launcher, "env", f"LD_PRELOAD={SHIM}", *lives("idle")]
    with running(command, tmp_path, LD_PRELOAD=None, mmap=1, **variables) as process:
        process.meet()
        wait_for(lambda: len(series(tmp_path)) > 1, "the timer")
        assert len(list(tmp_path.glob("*.live"))) == 1
        process.send_signal(12)
        assert not warnings(process.finish())
    assert set(triggers(tmp_path)) == {"timer", "signal", "exit"} and not list(tmp_path.glob("*.live"))


def test_unjoined_threads_are_measured_under_an_inherited_filter(tmp_path):
    def stack_bytes(*launcher):
        command = [*launcher, "env", f"LD_PRELOAD={SHIM}", build("shim/guest.c"), "forgets_threads"]
        profile(command, tmp_path, LD_PRELOAD=None)
        sites = last_snapshot(tmp_path).sites
        return sum(site.counts[1] for site in sites if site.keys.get("kind") == "thread")

    assert stack_bytes(*confined("launcher", STARTING | under_inherited_filter())) == stack_bytes() > 0


def test_systemd_allows_a_service_the_manuals_list():
    def members(group):
        listing = subprocess.check_output(["systemd-analyze", "syscall-filter", group], text=True)
        names = re.findall(r"^ +([@\w-]+)$", listing, re.M)
        return set().union(*(members(name) if name[0] == "@" else {name} for name in names))

    allowed = members("@system-service") - members("@privileged") - members("@resources")
    assert under_inherited_filter() - allowed == set()
