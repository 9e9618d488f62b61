"""Targets for `heapsamp attach`, and the tool at work on them."""
import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

from support import build
from tool import TOOL, TOOL_ENV

TEXT = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@contextlib.contextmanager
def started(command, **options):
    with subprocess.Popen([*map(str, command)], **{**TEXT, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def target(command, **options):
    """A program that says when it is ready."""
    with started(command, **options) as process:
        assert process.stdout.readline() == "ready\n", process.stderr.read()
        yield process


def service(*flags):
    return [build("attach/service.cc", *flags), build("attach/plugin.c", "-shared", "-fPIC")]


def tell(process, command):
    print(command, file=process.stdin, flush=True)
    assert process.stdout.readline() == "done\n", process.stderr.read()


def assert_ends_well(process, given=""):
    """It exits with status 0, and has printed nothing on stderr."""
    output, errors = process.communicate(given, timeout=60)
    assert (process.returncode, errors) == (0, "")
    return output


@contextlib.contextmanager
def attached(pid, folder, *flags, env=None):
    """The tool, attached. Afterwards it has detached, and has its `summary`."""
    env = {**os.environ, **TOOL_ENV, **(env or {})}
    with started([TOOL, "attach", pid, *flags], cwd=folder, env=env) as tool:
        line = tool.stderr.readline()
        assert line.startswith("heapsamp: attached to"), line
        yield tool
        tool.send_signal(signal.SIGINT)
        tool.summary = tool.communicate(timeout=60)[1]
        assert tool.returncode == 0, tool.summary


def outward_state(pid):
    """What a process could find changed about itself."""
    status = Path(f"/proc/{pid}/status").read_text()
    lines = re.findall(r"^(?:Sig[BIC]|Threads|TracerPid).*", status, re.M)
    return lines, sorted(os.listdir(f"/proc/{pid}/fd"))


def words_that_lead_to_the_shim(pid):
    """In the data of every other module; and their read-only parts must equal their files."""
    maps = re.findall(r"^(\w+)-(\w+) (\S+) (\w+) \S+ \S+ +(/.*)", Path(f"/proc/{pid}/maps").read_text(), re.M)
    [code] = [range(int(low, 16), int(high, 16)) for low, high, mode, _, path in maps
              if "libheapsamp" in path and "x" in mode]
    found = []
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for low, high, mode, offset, path in maps:
            if "heapsamp" in Path(path).name or mode.startswith("--") or mode.endswith("s"):
                continue
            content = os.pread(memory.fileno(), int(high, 16) - int(low, 16), int(low, 16))
            if int(offset, 16) == 0 or "x" in mode:
                on_disk = Path(path).read_bytes()[int(offset, 16):][:len(content)]
                found += [path] * (content[:len(on_disk)] != on_disk)
            else:
                found += [path for word in memoryview(content).cast("Q") if word in code]
    return found
