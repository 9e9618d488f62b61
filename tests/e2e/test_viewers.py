"""The real viewers load what heapsamp writes, and show the right weights."""
import base64
import json
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from selenium.webdriver import ActionChains, Keys

from formats import SEEDS, stacks, written
from support import ROOT, wait_for
from tool import go_pprof, heapsamp

WEIGHTS = {"main;keep": 3000000, "main;other;größe": 1000000, "main": 500000}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("viewers")
    source = written(folder / "source", "".join(f"{stack} {value}\n" for stack, value in WEIGHTS.items()))
    for ending in "heapprofile", "cpuprofile", "pb.gz", "folded":
        heapsamp("convert", source, "-o", folder / f"out.{ending}")
    heapsamp("convert", SEEDS / "perf.stacks", "--type", "cpu-clock:u", "-o", folder / "timed.cpuprofile")
    return folder


def in_devtools(browser, panel, path, script):
    """Opens a file as the panel's Load button does. `script` gives the result, once there is one."""
    browser.get("devtools://devtools/bundled/devtools_app.html")
    return browser.execute_async_script(
        """
        const [id, name, text, done] = arguments;
        async function poll(get) {
            for (;; await new Promise((resume) => setTimeout(resume, 50))) {
                const result = await get().catch(() => null);
                if (result) return result;
            }
        }
        (async () => {
            await poll(async () => document.querySelector('.root-view'));
            const views = (await import('./ui/legacy/legacy.js')).ViewManager.ViewManager.instance();
            await views.showView(id);
            const panel = await views.view(id).widget();
            await panel.loadFromFile(new File([text], name));
            return poll(async () => {"""
        + script
        + """});
        })().then(done, (error) => done(error.stack));""",
        panel,
        path.name,
        path.read_text(),
    )


def test_devtools_memory_panel(browser, files):
    rows = in_devtools(
        browser,
        "heap-profiler",
        files / "out.heapprofile",
        """
        const view = panel.showProfile(panel.findProfileTypeByExtension(name).getProfiles()[0]);
        return view.profileDataGridTree.children.map((row) => [row.functionName, row.self, row.total]);""",
    )
    assert sorted(rows) == [
        ["größe", 1000000, 1000000],
        ["keep", 3000000, 3000000],
        ["main", 500000, 4500000],
        ["other", 0, 1000000],
    ]


@pytest.mark.parametrize(
    "name, expected",
    [
        ("out.cpuprofile", [["main", 4500000], ["keep", 3000000], ["other", 1000000], ["größe", 1000000]]),
        (
            "timed.cpuprofile",
            [
                ["main", 2000],
                ["größe", 1000],
                ["cache::grow", 1000],
                ["main", 2000],
                ["libm.so.6+0x4a2b", 2000],
            ],
        ),
    ],
)
def test_devtools_performance_panel(browser, files, name, expected):
    calls = in_devtools(
        browser,
        "timeline",
        files / name,
        """
        const trace = panel.getParsedTraceForLayoutTests();
        return [...(trace.data ?? trace).Samples.entryToNode.keys()]
            .map((call) => [call.callFrame.functionName, Math.round(call.dur)]);""",
    )
    assert calls == expected


def in_speedscope(browser, path):
    """The weight of each stack in what speedscope exports after loading the file."""
    content = base64.b64encode(path.read_bytes()).decode()
    loader = written(
        path.with_name(f"{path.name}.js"), f"speedscope.loadFileFromBase64('{path.name}', '{content}')"
    )
    page = Path(subprocess.check_output([ROOT / "scripts/fetch-speedscope"], text=True).strip())
    browser.get("about:blank")
    browser.get(f"{page.as_uri()}#localProfilePath={loader}")
    wait_for(lambda: path.name in browser.title, "the profile to load")
    browser.execute_script(
        """
        URL.createObjectURL = (blob) => { blob.text().then((text) => window.exported = text); return '#'; };
        HTMLAnchorElement.prototype.click = () => {};"""
    )
    ActionChains(browser).key_down(Keys.CONTROL).send_keys("s").key_up(Keys.CONTROL).perform()
    text = wait_for(lambda: browser.execute_script("return window.exported"), "the export")
    exported = json.loads(text)
    weights, stack, time = Counter(), [], 0
    for event in exported["profiles"][0]["events"]:
        weights[";".join(stack)] += event["at"] - time if stack else 0
        time = event["at"]
        stack = (
            [*stack, exported["shared"]["frames"][event["frame"]]["name"]]
            if event["type"] == "O"
            else stack[:-1]
        )
    # heapsamp reads that too, with times in nanoseconds.
    scale = {"microseconds": 1000, "milliseconds": 1000000}.get(exported["profiles"][0]["unit"], 1)
    assert stacks("-", input=text) == {stack: scale * weight for stack, weight in (+weights).items()}
    return +weights


@pytest.mark.parametrize(
    "name, expected",
    [
        *((f"out.{ending}", WEIGHTS) for ending in ["cpuprofile", "pb.gz", "folded"]),
        # In this format alone, speedscope shows the root as a frame.
        ("out.heapprofile", {f"(root);{stack}": value for stack, value in WEIGHTS.items()}),
        ("timed.cpuprofile", {"main;größe": 1000, "main;cache::grow": 1000, "main;libm.so.6+0x4a2b": 2000}),
    ],
)
def test_speedscope(browser, files, name, expected):
    assert in_speedscope(browser, files / name) == expected


@pytest.mark.parametrize(
    "name, flags, expected",
    [
        ("folded.txt", [], "of 8 total"),
        ("cpuprofile.new", ["-unit=us"], "of 1000us total"),
        ("perf.stacks", ["-sample_index=cpu-clock:u"], "of 4ms total"),
        ("jemalloc.heap", ["-unit=B"], "of 2261337B total"),
    ],
)
def test_go_reads_what_came_from_other_formats(tmp_path, name, flags, expected):
    heapsamp("convert", SEEDS / name, "-o", tmp_path / "out.pb.gz")
    assert expected in go_pprof("-top", *flags, tmp_path / "out.pb.gz")
