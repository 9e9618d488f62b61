"""Targets for `heapsamp attach`, and the tool at work on them."""
import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

from support import build
from tool import TOOL, TOOL_ENV

STUB_BYTES = 96
UNWINDER_HOOKS = 2  # dl_iterate_phdr and _dl_find_object stay bound.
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


def shim_code(pid):
    """The addresses of the shim's code, which lies in memory without a file; empty if it is not there."""
    maps = re.findall(r"^(\w+)-(\w+) r-xp 0+ 00:00 0 *$", Path(f"/proc/{pid}/maps").read_text(), re.M)
    assert len(maps) <= 1
    return range(*(int(end, 16) for end in maps[0])) if maps else range(0)


def hooks_in_use(pid):
    """The functions of the shim that any module's data or symbols lead to. No code may have changed."""
    maps = re.findall(r"^(\w+)-(\w+) (\S+) (\w+) \S+ \S+ +(/.*)", Path(f"/proc/{pid}/maps").read_text(), re.M)
    code, found, past_symbols = shim_code(pid), set(), set()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for low, high, mode, offset, path in maps:
            if mode.startswith("--") or mode.endswith("s"):
                continue
            content = os.pread(memory.fileno(), int(high, 16) - int(low, 16), int(low, 16))
            on_disk = Path(path).read_bytes()[int(offset, 16):][:len(content)].ljust(len(content), b"\0")
            words = memoryview(content).cast("Q")
            if "x" in mode:
                past_symbols.add(path)
                assert content[:-STUB_BYTES] == on_disk[:-STUB_BYTES], path
            elif path not in past_symbols:
                found |= {(int(low, 16) - int(offset, 16) + word) % 2**64
                          for word, was in zip(words, memoryview(on_disk).cast("Q")) if word != was}
            else:
                found |= {word for word in words if word in code}
    return found
