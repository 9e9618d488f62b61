"""Runs the ASan and UBSan build of the tool, and writes snapshots by hand."""
import json
import os
import re
import subprocess

from support import BUILD, PROGRAMS, profile, series

TOOL = BUILD / "asan/heapsamp"
SANITIZER_STATUS = 99
# No test may reach a debuginfod server that the user's environment names.
os.environ.pop("DEBUGINFOD_URLS", None)
# Reading libc's debug file would be most of the time of most runs, and few machines have it.
os.environ["HEAPSAMP_DEBUG_DIR"] = "/nonexistent"
TOOL_ENV = {"ASAN_OPTIONS": f"exitcode={SANITIZER_STATUS}",
            "UBSAN_OPTIONS": f"exitcode={SANITIZER_STATUS}:print_stacktrace=1"}


def heapsamp(*words, status=0, env=None, text=True, **options):
    """Runs the tool and checks how it ended. Other options go to subprocess.run."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120, **options}
    done = subprocess.run([TOOL, *map(str, words)], env={**os.environ, **TOOL_ENV, **(env or {})},
                          encoding="utf-8" if text else None, **options)
    assert done.returncode == status, done.stderr
    # The status of `run` is the program's, whatever became of the process that gathers.
    assert not re.search("the process that (scans|summarises).* has died", str(done.stderr)), done.stderr
    return done


def heapsamp_json(*words, **options):
    return json.loads(heapsamp(*words, "--json", **options).stdout)


def refusal(*words, **options):
    """The one line that the tool prints as it exits with status 2."""
    done = heapsamp(*words, status=2, **options)
    assert not done.stdout
    assert done.stderr.startswith("heapsamp: ") and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


def go_pprof(*words):
    """What Go's pprof prints."""
    done = subprocess.run(["go", "tool", "pprof", *map(str, words)], capture_output=True, text=True,
                          timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def row(stack, live, allocated=None, **site):
    """A row and its site record. `live` and `allocated` are (objects, bytes)."""
    allocated = allocated or live
    addresses = " ".join(hex(address) for address in stack)
    keys = "".join(f" {key}={value}" for key, value in site.items())
    return f"{live[0]}: {live[1]} [{allocated[0]}: {allocated[1]}] @ {addresses}\n# site{keys}\n"


def write_snapshot(path, rows, *, records=(), run="1", elapsed=1, interval=1, pid=7, trigger=None):
    """Writes a snapshot of rows from `row`. `records` are further lines, without their `# `."""
    records = [f"heapsamp version=1 run={run} pid={pid} time={1700000000 + elapsed} elapsed={elapsed}"
               + (f" trigger={trigger}" if trigger else ""),
               f"sampling mode=fixed interval={interval} max_interval={interval} exact={int(interval == 1)}",
               *records]
    path.write_text("heap profile: 0: 0 [00: 0] @ heapprofile\n" + "".join(f"# {line}\n" for line in records)
                    + "".join(rows) + "\nMAPPED_LIBRARIES:\n# end\n")
    return path


def pprof_rows(path, *flags):
    """Go's flat value for each function, and under "total" what it takes percentages of."""
    unit = [] if any("objects" in flag for flag in flags) else ["-unit=B"]
    text = go_pprof("-top", "-nodefraction=0", *unit, *flags, path)
    rows = re.findall(r"^ *(-?\d+)B? +\S+% +\S+% +\S+ +\S+% +(.*?)(?: \(inline\))?$", text, re.M)
    return {"total": int(re.search(r"of (\d+)B? total", text)[1]), **{name: int(flat) for flat, name in rows}}


def snapshot_of(command, folder, **variables):
    """The exact exit snapshot of a program."""
    folder.mkdir(exist_ok=True)
    profile(command, folder, input="", **{"sample_interval": 1, **variables})
    return series(folder)[-1]


def site_of(report, value):
    """The only site of a JSON table with that value."""
    [site] = [site for site in report["sites"] if site["value"] == value]
    return site


def functions(site):
    return [frame["function"] for frame in site["stack"]]


def marked_line(program, mark):
    """The number of the line in tests/programs/<program> that ends with the comment `mark`."""
    lines = (PROGRAMS / program).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if line.endswith(f"/* {mark} */")]
    return number
