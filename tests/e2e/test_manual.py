"""The manual against the product: its commands, variables, links and layout."""
import os
import re
import subprocess

import pytest

from support import BUILD, ROOT
from tool import heapsamp

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OPTIONS = dict(
    re.findall(
        r'\{"(\w+)",\s+"[\w-]+",\s+OPTION_IS_\w+,\s+"(.*?)"', (ROOT / "src/common/options.c").read_text()
    )
)


def commands():
    return re.findall(r"^  (\w+)  ", heapsamp("--help").stdout, re.M)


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
    assert len(OPTIONS) == len(re.findall(r"\(\s*(?:HEAP|PERF|CPU)\w+\)", heapsamp("run", "--help").stdout))
    rows = re.findall(r"^\| `([A-Z_]+)` \| (?:`(.*?)` )?\|", (ROOT / "docs/variables.md").read_text(), re.M)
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
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in headings]


def test_every_page_and_command_is_listed():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[1:])
    assert re.findall(r"^\| \[`(\w+)`\]", (ROOT / "docs/commands.md").read_text(), re.M) == commands()
