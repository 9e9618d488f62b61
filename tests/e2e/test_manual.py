"""The manual against the product: its commands, variables, links and layout."""
import os
import re
import subprocess

import pytest

from attaching import assert_ends_well, service, target
from support import BUILD, ROOT, series, shim_env
from tool import heapsamp, heapsamp_json

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
OPTIONS = dict(
    re.findall(
        r'\{"(\w+)",\s+"[\w-]+",\s+OPTION_IS_\w+,\s+"(.*?)"', (ROOT / "src/common/options.c").read_text()
    )
)


def commands():
    return re.findall(r"^  (\w+)  ", heapsamp("--help").stdout, re.M)


def examples(page):
    return re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def shell(block, folder, status=0, **variables):
    env = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}", **variables}
    done = subprocess.run(["sh", "-ec", block], cwd=folder, env=env, text=True, capture_output=True)
    assert done.returncode == status, done.stderr
    return done.stdout


def keys(value):
    if isinstance(value, dict):
        return set(value) | keys(list(value.values()))
    return set().union(*map(keys, value)) if isinstance(value, list) else set()


def assert_keys_are_documented(*words, **options):
    text = (ROOT / "docs/json.md").read_text() + (ROOT / "docs/finding-a-leak.md").read_text()
    assert keys(heapsamp_json(*words, **options)) - set(re.findall(r"`(\w+)`", text)) == set()


@pytest.fixture(scope="module")
def brief_service(tmp_path_factory):
    """The example, for a fifth of a second."""
    folder = tmp_path_factory.mktemp("example")
    subprocess.check_call(["cc", "-O2", "-g", ROOT / "examples/service.c", "-o", folder / "service"])
    (folder / "brief").write_text(f"#!/bin/sh\nexec {folder}/service 0.2\n")
    (folder / "brief").chmod(0o755)
    return folder / "brief"


def test_the_examples_of_finding_a_leak(brief_service, tmp_path):
    (tmp_path / "service").symlink_to(brief_service)
    plain, overruled, ranked = (shell(block, tmp_path) for block in examples("finding-a-leak.md"))
    assert re.search("^leak +open_session ", plain, re.M)
    assert re.search("^leak +checked_alloc ", overruled, re.M)
    assert "cache_page" in ranked and (tmp_path / "heap.pb.gz").exists()
    for words in ["leaks", "heap"], ["top", "heap"], ["diff", "heap", "heap.pb.gz", "--type", "alloc_space"]:
        assert_keys_are_documented(*words, cwd=tmp_path)


def test_the_examples_of_gates(brief_service, tmp_path):
    on_leaks, on_growth = examples("ci.md")
    (tmp_path / "job").symlink_to(brief_service)
    assert "open_session" in shell(on_leaks, tmp_path, status=1)
    assert "baseline.pb.gz" in shell(on_growth, tmp_path, HEAP_PROFILE_SAMPLE_INTERVAL="1")
    shell(on_leaks.replace("./job", "true"), tmp_path)
    shell("set +e\n" + on_leaks.replace("./job", "false"), tmp_path, status=1)


def test_the_examples_of_running_processes(tmp_path):
    inspect, attach, dump = examples("running-processes.md")
    with target(service()) as process:
        assert "Held by" in shell(inspect, tmp_path, pid=str(process.pid))
        assert_keys_are_documented("inspect", process.pid)
        brief = attach.replace("10m", "0.1 --compress --disk-limit 10M")
        assert f"pid {process.pid}" in shell(brief, tmp_path, pid=str(process.pid))
        assert series(tmp_path)[-1].read_bytes().startswith(b"\x1f\x8b")
        assert_ends_well(process)
    env = shim_env(HEAP_PROFILE_LIVE="1", HEAP_PROFILE_REACH="1", PERFTOOLS_VERBOSE="-1")
    with target(service(), env=env, cwd=tmp_path) as process:
        assert "lost_space" in shell(dump, tmp_path, pid=str(process.pid))
        process.communicate()


def test_the_readmes_usage_names_the_leak(tmp_path):
    usage = re.search(r"^## Use\n(.*?)^## ", PAGES[0].read_text(), re.M | re.S)[1]
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    env = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}", "LD_LIBRARY_PATH": str(BUILD)}
    env.update(HEAP_PROFILE_SEED="1", HEAP_PROFILE_SAMPLE_INTERVAL="4K")
    first, second = (
        subprocess.check_output(["sh", "-ec", block], cwd=tmp_path, env=env, text=True)
        for block in re.findall(r"```sh\n(.*?)```", usage, re.S)
    )
    shown = re.findall(r"^(?:leak|plateau|transient) .*|^ +(?:via|from) .*", usage, re.M)
    assert len(shown) == 9 and all(line in first.splitlines() for line in shown), first
    assert "Lost: nothing pointed to" in first and "Held by the global audit_log" in first
    assert "open_session" in (tmp_path / "report.html").read_text()
    assert re.search(r"^ *\+.* open_session  examples/service.c:38$", second, re.M), second
    assert re.search(r"%  open_session$", second, re.M), second


def test_the_variables_page_has_the_option_table():
    listed = re.findall(r"\(\s*((?:HEAP|PERF|CPU)\w+)\)", heapsamp("run", "--help").stdout)
    assert sorted(listed) == sorted(name for name in OPTIONS if not name.startswith("CPUPROFILE"))
    rows = re.findall(r"^\| `([A-Z_]+)` \| (?:`(.*?)` )?\|", (ROOT / "docs/reference.md").read_text(), re.M)
    assert dict(rows) == OPTIONS


def test_the_man_page_has_the_option_table():
    text = (ROOT / "packaging/libheapsamp.7").read_text()
    assert dict(re.findall(r'^\.TP\n\.BR? ([A-Z_]+)(?: " \[(.*)\]")?$', text, re.M)) == OPTIONS


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_names_only_what_exists(page):
    text = page.read_text()
    assert set(re.findall(r"\bHEAP_?PROFILE\w*", text)) - {"HEAP_PROFILE_MMAP_LOG"} <= set(OPTIONS)
    for command, rest in re.findall(r"(?:^|`|\$ )heapsamp (\w+)([^`|\n]*)", text, re.M):
        if command.islower() and command in commands():
            flags = re.findall(r" (--[\w-]+)", rest.partition(" -- ")[0])
            usage = heapsamp(command, "--help").stdout.replace("[no-]", "") if flags else ""
            assert set(flags) <= set(re.findall(r"--[\w-]+", usage))
    for path in re.findall(r"`((?:src|tests|scripts)/[\w./-]*)", text):
        assert (ROOT / path).exists()
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / name if name else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in headings]


def test_every_page_and_command_is_listed():
    assert all(f"({page.relative_to(ROOT)})" in PAGES[0].read_text() for page in PAGES[1:])
    assert re.findall(r"^\| \[`(\w+)`\]", (ROOT / "docs/reference.md").read_text(), re.M) == commands()


def test_help_begins_with_the_common_flags():
    for command in commands():
        common, more, _ = heapsamp(command, "--help").stdout.partition("\nMore flags:\n")
        assert 1 <= len(re.findall(r"^  (?:-.,|   ) --", common, re.M)) <= 8, command
        assert more or command == "inspect"


def test_flags_that_help_leaves_out_still_work():
    for command, flag in ("leaks", "v8gc"), ("diff", "shortStack"), ("run", "realtime"):
        assert flag not in heapsamp(command, f"--{flag}", "--help").stdout
    assert "--[no-]v8gc" in heapsamp("convert", "--help").stdout
