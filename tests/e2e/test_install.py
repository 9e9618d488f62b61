"""make install, make uninstall and make deb."""
import os
import re
import shutil
import subprocess

import pytest

from support import BUILD, ROOT, series

FILES = """bin/heapsamp include/heapsamp-profiler.h include/heapsamp.h
    lib/libheapsamp-causal.so lib/libheapsamp-planner lib/libheapsamp.a lib/libheapsamp.flags
    lib/libheapsamp.so lib/libheapsamp.so.1
    lib/pkgconfig/heapsamp.pc
    share/bash-completion/completions/heapsamp share/man/man1/heapsamp.1
    share/man/man7/libheapsamp.7""".split()
PACKAGE = [*ROOT.glob("python/heapsamp/*.py"), ROOT / "python/heapsamp/py.typed"]
FILES = sorted(FILES + [f"share/heapsamp/{path.relative_to(ROOT)}" for path in PACKAGE])


def output(*words, env=None, **options):
    return subprocess.check_output(
        [str(word) for word in words],
        env={**os.environ, **(env or {})},
        text=True,
        stderr=subprocess.STDOUT,
        **options,
    )


def files_under(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    """Works on a copy, since a new prefix relinks the tool under the other tests' feet."""
    checkout = tmp_path_factory.mktemp("checkout")
    shutil.copytree(
        ROOT, checkout, ignore=shutil.ignore_patterns(".git", "build*", "tests"), dirs_exist_ok=True
    )
    for part in "archive", "generated", "shim", "stand-ins", "tool":
        shutil.copytree(BUILD / part, checkout / "build" / part)
    for library in BUILD.glob("libheapsamp*"):
        shutil.copy2(library, checkout / "build", follow_symlinks=False)

    def make(*words):
        output("make", "-s", "BUILD=build", *words, cwd=checkout)
        return checkout / "build"

    return make


@pytest.fixture(scope="module")
def prefix(make, tmp_path_factory):
    stage = tmp_path_factory.mktemp("a stage")
    make("install", f"DESTDIR={stage}", "PREFIX=/opt/heapsamp")
    return stage / "opt/heapsamp"


def check_names_a_leak(tool, folder):
    output("cc", "-O2", "-g", "service.c", "-o", folder / "service", cwd=ROOT / "examples")
    said = output(tool, "run", "--sample-interval=1", "--", "./service", 2, cwd=folder)
    assert re.search(r"^leak +open_session  service.c:38$", said, re.M), said
    snapshots = series(folder)
    assert "open_session  service.c:38" in output(tool, "diff", snapshots[0], snapshots[-1], cwd=folder)
    preloaded = output(tool, "causal", "--", "grep", "causal", "/proc/self/maps", cwd=folder)
    assert re.search(rf"{re.escape(str(tool.parents[1]))}/lib/.*libheapsamp-causal.so$", preloaded, re.M)


def test_an_installed_copy_works_wherever_it_is(prefix, tmp_path):
    assert files_under(prefix) == FILES
    assert "[libheapsamp.so.1]" in output("readelf", "-d", prefix / "lib/libheapsamp.so")
    check_names_a_leak(prefix / "bin/heapsamp", tmp_path)


def test_an_installed_copy_finds_its_python_package(prefix, tmp_path):
    code = "import heapsamp; print(heapsamp.__file__)"
    said = output(prefix / "bin/heapsamp", "run", "--pytest", "--", "/usr/bin/python3", "-Bc", code,
                  cwd=tmp_path)
    assert os.path.samefile(said.strip(), prefix / "share/heapsamp/python/heapsamp/__init__.py")


def test_a_program_links_through_pkg_config(make, tmp_path):
    make("install-shim", f"DESTDIR={tmp_path}", "PREFIX=/opt/heapsamp")
    library = tmp_path / "opt/heapsamp/lib"
    env = {"PKG_CONFIG_PATH": library / "pkgconfig", "PKG_CONFIG_SYSROOT_DIR": tmp_path}
    flags = output("pkg-config", "--cflags", "--libs", "heapsamp", env=env).split()
    source = '#include <heapsamp.h>\nint main(void) { HeapProfilerStart("own"); HeapProfilerDump(0); }'
    output("cc", "-x", "c", "-", *flags, "-o", tmp_path / "client", input=source)
    output(tmp_path / "client", env={"LD_LIBRARY_PATH": library}, cwd=tmp_path)
    assert len(series(tmp_path, "own")) == 2


def test_uninstall_leaves_no_file(make, tmp_path):
    make("install", f"DESTDIR={tmp_path}")
    assert files_under(tmp_path / "usr/local") == FILES
    make("uninstall", f"DESTDIR={tmp_path}")
    assert not files_under(tmp_path)


def test_the_man_pages_are_well_formed(prefix):
    for page in prefix.glob("share/man/*/*"):
        assert output("groff", "-man", "-ww", "-z", page) == ""
    text = output("groff", "-man", "-Tascii", "-P-cbou", prefix / "share/man/man1/heapsamp.1")
    assert "--fail-above SIZE" in text and "heapsamp serve" in text


@pytest.mark.parametrize(
    "line, expected",
    [
        ("le", ["leaks"]),
        ("leaks --fa", ["--fail-above"]),
        ("run --no-mm", ["--no-mmap"]),
        ("top --type pe", ["peak_space"]),
    ],
)
def test_completion(prefix, line, expected):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _heapsamp; echo "${COMPREPLY[@]}"'
    completion = prefix / "share/bash-completion/completions/heapsamp"
    assert (
        output("bash", "-c", script, completion, prefix / "bin/heapsamp", *line.split()).split() == expected
    )


def test_the_packages_keep_the_shim_apart(make, tmp_path):
    build = make("deb")
    [shim], [tool] = build.glob("libheapsamp_*.deb"), build.glob("heapsamp_*.deb")
    assert re.fullmatch(r"libc6 \(.*\)\n", output("dpkg-deb", "--field", shim, "Depends"))
    assert "libheapsamp (= " in output("dpkg-deb", "--field", tool, "Depends")
    for package in shim, tool:
        output("dpkg-deb", "--extract", package, tmp_path / "root")
    check_names_a_leak(tmp_path / "root/usr/bin/heapsamp", tmp_path)
