"""Real programs work as usual, with a right series for each process."""
import os
import signal
import socket
import subprocess
import urllib.request

import pytest

from shim_support import ALLOCATORS, running
from snapshot import Snapshot, child_prefixes, last_snapshot, triggers
from support import ROOT, build, profile, series, wait_for

INPUTS = ROOT / "tests/bench/workloads"
CLANG = ["clang++", "-fsyntax-only", INPUTS / "templates.cc"]
WORKLOADS = {
    "python": ["/usr/bin/python3", INPUTS / "json_roundtrip.py"],
    "sqlite": ["sqlite3", ":memory:", f".read '{INPUTS}/index_build.sql'"],
    "jq": ["jq", "-n", "-f", INPUTS / "reshape.jq"],
    "clang": CLANG,
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def assert_stacks_are_whole(snapshot):
    """Every stack ends at the entry point of the program, of the loader or of a thread."""
    assert snapshot.sites and not any("cut" in site.keys for site in snapshot.sites)
    roots = {snapshot.frames(site)[-1] for site in snapshot.sites}
    assert len(roots) <= 3 and len({path for path, _ in roots}) == len(roots)


@pytest.mark.parametrize("name", ["churn", *WORKLOADS])
def test_workload_stacks_reach_their_entry_points(tmp_path, name):
    command = WORKLOADS.get(name) or [build("../bench/workloads/churn.c"), 200000, 2]
    profile(command, tmp_path, sample_interval="64K", depth=1024, PYTHONMALLOC="malloc")
    assert_stacks_are_whole(last_snapshot(tmp_path))


@pytest.mark.parametrize("allocator", ["jemalloc", "mimalloc", "tcmalloc"])
def test_clang_in_front_of_each_allocator(tmp_path, allocator):
    profile(CLANG, tmp_path, behind=ALLOCATORS[allocator], sample_interval="256K")
    assert last_snapshot(tmp_path).totals[3] > 50 << 20


def test_redis(tmp_path):
    port = str(free_port())

    def ask(*words):
        return subprocess.check_output(["redis-cli", "-p", port, *words], text=True)

    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--logfile", "log"]
    with running(
        command, tmp_path, subprocess.DEVNULL, HEAPPROFILESIGNAL="URG", sample_interval="4K"
    ) as server:
        wait_for(lambda: is_listening(int(port)), "redis")
        subprocess.run(
            [
                "redis-benchmark",
                "-p",
                port,
                "-t",
                "set",
                "-n",
                "20000",
                "-r",
                "100000000",
                "-d",
                "1000",
                "-P",
                "20",
                "-q",
            ],
            check=True,
            capture_output=True,
        )
        ask("bgsave")
        wait_for(
            lambda: "rdb_bgsave_in_progress:0" in ask("info") and (tmp_path / "dump.rdb").exists(), "the save"
        )
        used = int(ask("info", "memory").split("used_memory:")[1].split()[0])
        server.send_signal(signal.SIGURG)
        snapshot = Snapshot(wait_for(lambda: series(tmp_path), "a snapshot")[0])
        assert int(ask("dbsize")) > 19900
        ask("shutdown", "nosave")
        assert server.wait(30) == 0
    assert snapshot.totals[1] == pytest.approx(used, rel=0.1)
    assert int(snapshot.records["allocator"]["allocated"]) == pytest.approx(used, rel=0.1)
    assert triggers(tmp_path) == ["signal", "exit"]
    assert last_snapshot(tmp_path, child_prefixes(tmp_path)[-1]).totals[1] == pytest.approx(used, rel=0.15)


def test_nginx(tmp_path):
    port = free_port()
    paths = "".join(
        f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (tmp_path / "nginx.conf").write_text(
        f"{'user root;' * (os.geteuid() == 0)} daemon off; worker_processes 2; pid pid; events {{}}"
        f"http {{ access_log off; {paths} server {{ listen 127.0.0.1:{port}; return 200 hello; }} }}"
    )
    command = ["/usr/sbin/nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "errors"]
    with running(command, tmp_path, subprocess.DEVNULL, time_interval="50ms", sample_interval=1) as master:
        try:
            wait_for(lambda: len(child_prefixes(tmp_path)) == 2, "both workers' timers")
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert {opener.open(f"http://127.0.0.1:{port}/").read() for _ in range(50)} == {b"hello"}
        finally:
            master.terminate()
        assert master.wait(30) == 0
    assert all(triggers(tmp_path, prefix)[-1] == "exit" for prefix in ["heap", *child_prefixes(tmp_path)])
    assert (
        sum(
            last_snapshot(tmp_path, prefix).counts("ngx_event_accept")[2]
            for prefix in child_prefixes(tmp_path)
        )
        >= 50
    )


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_python_multiprocessing(tmp_path, method):
    (tmp_path / "work.py").write_text(
        "import multiprocessing, os\n"
        "def work(size): os.write(1, b'%d %d\\n' % (os.getpid(), len(bytearray(size))))\n"
        "if __name__ == '__main__':\n"
        f"    context = multiprocessing.get_context('{method}')\n"
        "    for process in [context.Process(target=work, args=[size << 20]) for size in (30, 60)]:\n"
        "        process.start()\n"
    )
    lines = profile(["/usr/bin/python3", "work.py"], tmp_path).stdout.splitlines()
    assert len(lines) == 2 and int(last_snapshot(tmp_path).records["peak"]["bytes"]) < 20 << 20
    for pid, size in map(str.split, lines):
        peak = int(last_snapshot(tmp_path, f"heap_{pid}").records["peak"]["bytes"])
        assert int(size) <= peak < int(size) + (20 << 20)


def test_node(tmp_path):
    script = "const kept = Array.from({length: 40}, () => Buffer.alloc(1 << 20)); console.log(kept.length)"
    assert profile(["node", "-e", script], tmp_path, time_interval=10).stdout == "40\n"
    buffers = [site for site in last_snapshot(tmp_path).sites if site.numbers("sizes") == [1 << 20] * 2]
    assert sum(site.counts[2] for site in buffers) == pytest.approx(40, abs=10)


def test_shell_pipeline(tmp_path):
    done = profile(["bash", "-c", "seq 1000 | sort -rn | awk 'NR <= 3' | tr '\\n' ' '"], tmp_path)
    assert done.stdout == "1000 999 998 "
    commands = [
        last_snapshot(tmp_path, prefix).records["command"]["line"].split()[0]
        for prefix in ["heap", *child_prefixes(tmp_path)]
    ]
    assert sorted(commands) == ["awk", "bash", "seq", "sort", "tr"]
