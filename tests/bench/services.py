"""Real servers with a leak planted in their workers: is it named, however they are profiled?

It needs root, since the servers change their user."""
import contextlib
import dataclasses
import http.client
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable, Iterator, Optional

from harness import ROOT, SHIM, TOOL, print_table, print_target

REQUESTS, PAUSE = 3000, 0.002
# Those of docs/languages.md.
UNIT = {"HEAP_PROFILE_TIME_INTERVAL": "10m", "HEAP_PROFILE_KEEP": "50", "HEAP_PROFILE_LIVE": "1"}
WAYS = ["run", "attach", "systemd's variables", "the same, killed"]
APPLICATION = """kept = []


def application(environ, start_response):
    kept.append(b"x" * (4000 + len(environ)))
    start_response("200 OK", [("Content-Length", "5")])
    return [b"hello"]
"""


@dataclasses.dataclass
class Server:
    command: list[str]
    load: Callable[[int], None]
    function: str
    user: Optional[str] = None
    preload: str = ""


def load_http(port: int) -> None:
    for _ in range(REQUESTS):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as link:
            link.request("GET", "/leak")
            assert link.getresponse().read() == b"hello"
        time.sleep(PAUSE)


def build_patch(folder: Path) -> str:
    source = ROOT / "tests/programs/attach/bad_request.c"
    flags = ["-O2", "-g", "-D_GNU_SOURCE", "-shared", "-fPIC"]
    subprocess.run(["gcc", *flags, str(source), "-o", "patch.so"], cwd=folder, check=True)
    return str(folder / "patch.so")


def nginx(folder: Path, port: int) -> Server:
    paths = "".join(f"{kind}_temp_path {folder}/{kind};"
                    for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; pid pid; worker_processes 2; events {{}} http {{ access_log off; {paths}"
        f"server {{ listen 127.0.0.1:{port} reuseport; return 200 hello; }} }}")
    return Server(["/usr/sbin/nginx", "-p", str(folder), "-c", "nginx.conf", "-e", "errors"], load_http,
                  "inspect", preload=build_patch(folder))


def gunicorn(folder: Path, port: int) -> Server:
    (folder / "app.py").write_text(APPLICATION)
    return Server(["/usr/bin/gunicorn", "-w", "2", "-u", "nobody", "-b", f"127.0.0.1:{port}", "app"],
                  load_http, "application")


def postgresql(folder: Path, port: int) -> Server:
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    (folder / "data").mkdir(mode=0o700)
    shutil.chown(folder / "data", "postgres")
    subprocess.run([programs / "initdb", "--no-sync", "-A", "trust", "data"], cwd=folder, user="postgres",
                   check=True, capture_output=True)
    (folder / "query.sql").write_text(f"select 'leak';\n\\sleep {int(PAUSE * 2000)} ms\n")
    address = ["-h", "127.0.0.1", "-p", str(port), "-U", "postgres"]

    def load(_: int) -> None:
        while subprocess.run([str(programs / "pg_isready"), "-q", *address]).returncode:
            time.sleep(0.1)
        subprocess.run([str(programs / "pgbench"), *address, "-n", "-c", "2", "-t", str(REQUESTS // 2),
                        "-f", "query.sql", "postgres"], cwd=folder, check=True, stdout=subprocess.DEVNULL)

    return Server([str(programs / "postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""],
                  load, "inspect", "postgres", build_patch(folder))


@contextlib.contextmanager
def running(command: list[str], folder: Path, user: Optional[str] = None,
            env: Optional[dict[str, str]] = None) -> Iterator["subprocess.Popen[bytes]"]:
    with open(folder / "log", "ab") as log:
        process = subprocess.Popen(command, cwd=folder, user=user, env={**os.environ, **(env or {})},
                                   stdout=log, stderr=log, start_new_session=True)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(60)


def wait_for_port(port: int) -> None:
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    raise TimeoutError("the server did not start")


def kill_with_children(pid: int) -> None:
    children = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()
    subprocess.run(["kill", "-KILL", str(pid), *map(bytes.decode, children)])


def profile(server: Server, way: str, folder: Path, port: int) -> None:
    """The snapshots' folder is as systemd makes a StateDirectory: only the unit's user may write there."""
    tool, shim = shutil.copy(TOOL, folder), shutil.copy(SHIM, folder)
    (folder / "state").mkdir(mode=0o755)
    shutil.chown(folder / "state", server.user or "root")
    prefix = f"{folder}/state/heap"
    env = {"LD_PRELOAD": server.preload}
    if way in WAYS[2:]:
        env = {"LD_PRELOAD": f"{shim} {server.preload}", "HEAPPROFILE": prefix, **UNIT}
    wrapper = [str(tool), "run", "-o", prefix, "--"] if way == "run" else []
    with contextlib.ExitStack() as processes:
        master = processes.enter_context(running(wrapper + server.command, folder, server.user, env))
        wait_for_port(port)
        if way == "attach":
            processes.enter_context(running([TOOL, "attach", str(master.pid), "-o", prefix], folder))
        server.load(port)
        if way == WAYS[3]:
            kill_with_children(master.pid)


def trial(make_server: Callable[[Path, int], Server], way: str) -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryDirectory(dir="/dev/shm") as live:
        folder = Path(name)
        folder.chmod(0o755)
        Path(live).chmod(0o1777)
        os.environ["HEAP_PROFILE_LIVE_DIR"] = live
        try:
            server = make_server(folder, port)
            profile(server, way, folder, port)
            done = subprocess.run([TOOL, "leaks", "--json", f"{folder}/state/heap"], capture_output=True)
        finally:
            del os.environ["HEAP_PROFILE_LIVE_DIR"]
    sites = json.loads(done.stdout)["sites"] if done.stdout else []
    leaks = [site for site in sites if site["verdict"] == "leak"]
    planted = [site for site in leaks if site["blame"] == server.function]
    if not planted or leaks[0] is not planted[0]:
        return "MISSED"
    return f"first, in {len({site['run'] for site in planted})}"


def measure(rounds: int) -> None:
    if os.geteuid() != 0:
        print_target("the servers' leaks were looked for, which needs root", False)
        return
    servers = {"nginx": nginx, "gunicorn": gunicorn, "PostgreSQL": postgresql}
    rows = [[name, *(trial(server, way) for way in WAYS)] for name, server in servers.items()]
    print_table("The rank of a leak planted in workers, and in how many it is named", ["Server", *WAYS], rows)
    print_target("every leak is named first", all("MISSED" not in row for row in rows))
