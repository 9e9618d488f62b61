"""What the shim's tests share beyond support.py."""
import contextlib
import subprocess

from support import build, shim_env

ALLOCATORS = {
    "glibc": "",
    "jemalloc": "libjemalloc.so.2",
    "mimalloc": "libmimalloc.so",
    "tcmalloc": "libtcmalloc.so.4",
}
NO_BYTE_TRIGGERS = {"allocation_interval": 0, "inuse_interval": 0}


def lives(*arguments):
    return [build("shim/lives.c"), *arguments]


class Running(subprocess.Popen):
    def meet(self):
        """Waits until the program calls meet_test. Returns the lines it printed before."""
        lines = []
        while (line := self.stdout.readline()) != "ready\n":
            assert line, "the program ended early"
            lines.append(line.strip())
        return lines

    def release(self):
        self.stdin.write("\n")
        self.stdin.flush()

    def finish(self):
        """Lets the program end, and returns its stderr."""
        errors = self.communicate("\n", timeout=60)[1]
        assert self.returncode == 0, errors
        return errors


@contextlib.contextmanager
def running(command, folder, stderr=subprocess.PIPE, **variables):
    with Running(
        [str(word) for word in command],
        cwd=folder,
        env=shim_env(**variables),
        text=True,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def warnings(errors):
    return [line for line in errors.splitlines() if line.startswith("heapsamp:")]
