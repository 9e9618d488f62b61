"""What every end-to-end test needs: the built product, test programs, and runs under the shim."""
import fcntl
import hashlib
import os
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")
SHIM = BUILD / "libheapsamp.so"
DEBUG_SHIM = BUILD / "debug/libheapsamp.so"
PROGRAMS = ROOT / "tests/programs"
PUBLIC = ROOT.parent / "shared/public"
# Another glibc for the test programs to run on: see scripts/test-glibc.
GLIBC_ROOT = os.environ.get("GLIBC_ROOT")
COMPILERS = {".c": "gcc", ".cc": "g++"}
# `make soak` sets it, for the tests that look for a rare fault by trying again and again.
SOAK = int(os.environ.get("SOAK", 1))


def other_glibc_flags():
    """DT_RPATH, unlike DT_RUNPATH, also holds for what is preloaded or loaded later."""
    loader = next(Path(GLIBC_ROOT).glob("**/libc.so.6")).with_name("ld-linux-x86-64.so.2")
    folders = sorted({str(path.parent) for path in Path(GLIBC_ROOT).glob("**/lib*.so.[0-9]")})
    return [f"--sysroot={GLIBC_ROOT}", f"-B{next(Path(GLIBC_ROOT).glob('**/crt1.o')).parent}",
            "-idirafter/usr/include", "-idirafter/usr/include/x86_64-linux-gnu", "-ldl", "-lrt",
            "-Wl,--allow-shlib-undefined",  # The compiler's libstdc++ is not the one that will run.
            f"-Wl,--dynamic-linker={loader},--disable-new-dtags,-rpath,{':'.join(folders)}"]


def build(name, *flags, compiler=None):
    """Compiles tests/programs/<name>, once for each set of flags, and returns the binary."""
    source = PROGRAMS / name
    if source.suffix == ".rs":
        command = ["rustc", "-O", "-g", source, *flags]
    else:
        command = [compiler or COMPILERS[source.suffix], "-O2", "-g", "-pthread", "-D_GNU_SOURCE",
                   f"-I{ROOT}/include", source, *flags]
        command += other_glibc_flags() if GLIBC_ROOT and not compiler else []
    inputs = [source, *sorted(PROGRAMS.rglob("*.h")), *ROOT.glob("include/*.h")]
    key = hashlib.sha1(repr(command).encode() + b"".join(path.read_bytes() for path in inputs))
    folder = BUILD / "programs" / key.hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    binary = folder / (source.stem + (".so" if "-shared" in flags else ""))
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not binary.exists():
            subprocess.run([*command, "-o", binary], check=True)
    return binary


def shim_env(behind="", **variables):
    """The environment of a profiled run. A bare lower-case name stands for HEAP_PROFILE_<NAME>."""
    env = {**os.environ, "HEAPPROFILE": "heap", "LD_PRELOAD": f"{SHIM} {behind}".strip()}
    for name, value in variables.items():
        env[name if name.isupper() else f"HEAP_PROFILE_{name.upper()}"] = value
    return {name: str(value) for name, value in env.items() if value is not None}


def profile(command, folder, *, status=0, input=None, **variables):
    """Runs a command under the shim in `folder` and checks how it ended."""
    done = subprocess.run([str(word) for word in command], cwd=folder, env=shim_env(**variables), input=input,
                          capture_output=True, text=True, errors="replace", timeout=120)
    assert done.returncode == status, done.stderr
    return done


def series(folder, prefix="heap"):
    """One process's snapshots, in order."""
    return sorted(Path(folder).glob(f"{prefix}.[0-9]*.heap"), key=lambda path: int(path.name.split(".")[-2]))


def wait_for(condition, what, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.002)
    return result
