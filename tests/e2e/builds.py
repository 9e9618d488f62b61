"""Programs as builds and packagers leave them, and the frames that tools find at their addresses."""
import json
import random
import re
import shutil
import subprocess
from pathlib import Path

from support import build
from tool import functions, heapsamp, marked_line, row, site_of, write_snapshot

LOAD_ADDRESS = 0x555500000000
LEAK = "tool/leak.c"
LEAKED = 40_000_000


def assert_named(report):
    stack = site_of(report, LEAKED)["stack"][:3]
    assert [(frame["function"], frame["line"], frame["inlined"]) for frame in stack] == [
        ("remember", marked_line(LEAK, "leak"), True),
        ("handle_request", marked_line(LEAK, "call"), False),
        ("main", marked_line(LEAK, "loop"), False)]
    assert all(frame["file"].endswith(LEAK) for frame in stack)


def assert_unnamed(report):
    assert all(re.fullmatch(r"app\+0x[0-9a-f]+", name) for name in functions(site_of(report, LEAKED))[:2])


def installed(folder, *flags, **options):
    """A copy of the leaking program that a test may change."""
    return shutil.copy2(build(LEAK, *flags, **options), folder / "app")


def run(*command, **options):
    return subprocess.run([*map(str, command)], check=True, capture_output=True, text=True, timeout=300,
                          **options).stdout


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path))[1]


def package_split_dwarf(app, packer="llvm-dwp"):
    """Replaces the .dwo files beside a program with a package."""
    units = list(app.parent.glob("*.dwo"))
    run(packer, *units, "-o", f"{app}.dwp")
    for unit in units:
        unit.unlink()


def share_dwarf(app, supplement, *flags):
    """Lets dwz move what the program has in common with a copy of itself to another file."""
    twin = Path(shutil.copy(app, f"{app}.twin"))
    supplement.parent.mkdir(parents=True, exist_ok=True)
    run("dwz", "-m", supplement, "-M", supplement, *flags, app, twin)
    twin.unlink()


def split_off(app, debug_file):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", app, debug_file)
    run("strip", app)


def keep_mini_debug_info(app):
    run("objcopy", "--only-keep-debug", app, f"{app}.names")
    run("strip", "--strip-debug", f"{app}.names")
    run("xz", f"{app}.names")
    run("objcopy", "--strip-all", "--add-section", f".gnu_debugdata={app}.names.xz", app)


def some_addresses(app, count):
    """Seeded addresses inside the program's functions."""
    found = re.findall(r"^(\w+) (\w+) [TtW] (?!_start$)", run("nm", "-S", app), re.M)
    functions = sorted({(int(start, 16), int(size, 16)) for start, size in found})
    every = [address for start, size in functions for address in range(start, start + size)]
    return random.Random(1).sample(every, count)


def our_frames(app, addresses, *flags, **options):
    """The JSON frames at each ELF address, and the warnings."""
    # Each has a caller of its own, or addresses that read alike would be one row.
    rows = [row([LOAD_ADDRESS + address + 1, number + 1], (1, number))
            for number, address in enumerate(addresses, 1)]
    module = (f"module id=1 start={LOAD_ADDRESS:#x} end={2 * LOAD_ADDRESS:#x} bias={LOAD_ADDRESS:#x} "
              f"main=1 build_id={build_id(app)} path={app}")
    snapshot = write_snapshot(app.parent / "addresses.heap", rows, records=[module])
    done = heapsamp("top", snapshot, "--json", *flags, **options)
    sites = sorted(json.loads(done.stdout)["sites"], key=lambda site: site["value"])
    return [site["stack"][:-1] for site in sites], done.stderr


def llvm_frames(app, addresses, program="llvm-symbolizer"):
    """The same from llvm-symbolizer, with names demangled by c++filt."""
    answers = run(program, f"--obj={app}", "--output-style=JSON", "--no-demangle",
                  input="".join(f"{address:#x}\n" for address in addresses))
    stacks = [json.loads(line)["Symbol"] for line in answers.splitlines()]
    frames = [frame for stack in stacks for frame in stack]
    symbols = [re.sub(r"\.(cold|part|isra|constprop|llvm)\b.*", "", frame["FunctionName"])
               for frame in frames]
    names = run("c++filt", "--no-params", "--no-verbose", input="\n".join(symbols) + "\n").splitlines()
    for frame, symbol, name in zip(frames, symbols, names, strict=True):
        frame["name"], frame["is_qualified"] = name, name != symbol
    return stacks


def agree(ours, theirs):
    """Whether two stacks have the same functions, files and lines."""
    def same(frame, other):
        # Where DWARF has no mangled name, LLVM leaves out the scopes. Folded code has several names.
        named = (frame["function"] == other["name"] or frame["folded"]
                 or not other["is_qualified"] and frame["function"].endswith("::" + other["name"]))
        return named and (frame["line"] or 0) == other["Line"] and (
            not other["Line"] or Path(frame["file"]).name == Path(other["FileName"]).name)

    return len(ours) == len(theirs) and all(map(same, ours, theirs))
