"""What the tests of run, watch, dump and serve share: a program to steer, and a terminal."""
import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections import namedtuple
from pathlib import Path

import pytest

from support import BUILD, SHIM, build, shim_env, wait_for
from tool import TOOL, TOOL_ENV, heapsamp_json

LAST_WORDS = 7654321
NOBODY = 65534
Row = namedtuple("Row", "live_objects live_bytes objects bytes site")

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="acting as another user needs root")


def needs_namespaces(*flags):
    allowed = subprocess.run(["unshare", *flags, "true"], capture_output=True).returncode == 0
    return pytest.mark.skipif(not allowed, reason=f"unshare {' '.join(flags)} is not allowed here")


def puppet():
    return build("live/puppet.c")


def install(folder, tool="bin", shim="lib", name="libheapsamp.so"):
    """Copies the product as a package would lay it out, and returns the tool."""
    for place in tool, shim:
        (folder / place).mkdir(parents=True, exist_ok=True)
    shutil.copy(SHIM, folder / shim / name)
    return shutil.copy(BUILD / "heapsamp", folder / tool)


@contextlib.contextmanager
def public_folder():
    """A folder that another user can reach, with the product and the puppet in it."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o1777)
        install(folder, ".", ".")
        shutil.copy(puppet(), folder)
        yield folder


class Stage:
    """A test's folder, its own place for live profiles, and the processes that it starts."""

    def __init__(self, folder):
        self.folder = folder
        self.live = folder / "live"
        self.live.mkdir()
        self.env = {**TOOL_ENV, "HEAP_PROFILE_LIVE_DIR": str(self.live), "LANG": "C.UTF-8",
                    "PPROF_TMPDIR": str(folder)}
        self.options = {"cwd": folder, "env": self.env}
        self.cleanup = contextlib.ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cleanup.close()

    def start(self, *words, env=None, **options):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        process = subprocess.Popen([str(word) for word in words], cwd=self.folder, text=True,
                                   env={**os.environ, **self.env, **(env or {})}, **options)
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        return process

    def start_puppet(self, *orders, before=(), program=None, options=None, **variables):
        """Returns once the orders have been carried out."""
        variables = {"live": 1, "live_dir": self.live, "sample_interval": 1, **variables}
        process = self.start(*before, program or puppet(), *orders, "pid", env=shim_env(**variables),
                             **(options or {}))
        process.inner_pid = int(process.stdout.readline())
        return process

    def start_run(self, *orders, flags=(), **options):
        process = self.start(TOOL, "run", *flags, "--", puppet(), *orders, "pid", **options)
        process.inner_pid = int(process.stdout.readline())
        return process

    def leftovers(self):
        return sorted(self.live.iterdir())

    def terminal(self, *words, columns=80, lines=24):
        terminal = Terminal(self, words, columns, lines)
        self.cleanup.callback(terminal.close)
        return terminal


def tell(process, order):
    """Gives the puppet an order, and returns its next line."""
    process.stdin.write(order + "\n")
    process.stdin.flush()
    return process.stdout.readline()


def kill(process):
    process.send_signal(signal.SIGKILL)
    process.wait()


def state_of(pid):
    """The letter in /proc/PID/stat; Z also if there is no such process."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def record(text, name):
    """The keys of a snapshot's first `# name` line."""
    return dict(pair.split("=", 1) for pair in re.search(f"^# {name} (.*)", text, re.M)[1].split())


def rows(text):
    found = re.findall(r"^(-?\d+): (-?\d+) \[(-?\d+): (-?\d+)\] @.*\n(# site .*)", text, re.M)
    return [Row(*map(int, parts[:4]), record(parts[4], "site")) for parts in found]


def live_bytes(path, function):
    sites = heapsamp_json("top", path)["sites"]
    return sum(site["value"] for site in sites if site["stack"][0]["function"] == function)


class Terminal:
    """A tmux server of its own, with one pane."""

    def __init__(self, stage, words, columns, lines):
        self.socket_folder = tempfile.TemporaryDirectory()
        self.env = {**os.environ, **stage.env, "SHELL": "/bin/sh", "PS1": "ready> "}
        self.tmux("-f", "/dev/null", "new-session", "-d", "-c", stage.folder, "-x", columns, "-y", lines,
                  f'trap : INT; {shlex.join(map(str, words))}; echo "status $?"; exec cat')

    def tmux(self, *words):
        return subprocess.run(["tmux", "-u", "-S", f"{self.socket_folder.name}/socket", *map(str, words)],
                              env=self.env, check=True, capture_output=True, encoding="utf-8").stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, columns, lines):
        self.tmux("resize-window", "-x", columns, "-y", lines)

    def expect(self, pattern):
        """Waits until the screen matches, and returns it."""
        try:
            return wait_for(lambda: re.search(pattern, self.tmux("capture-pane", "-p"), re.M), pattern).string
        except AssertionError:
            pytest.fail(f"no {pattern!r} in:\n{self.tmux('capture-pane', '-p')}")

    def close(self):
        self.tmux("kill-server")
        self.socket_folder.cleanup()
