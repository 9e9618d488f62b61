"""What grew and shrank: within a run, between runs and between builds."""
import re
import shutil
import signal
import subprocess

import pytest
from support import build, series, shim_env, wait_for
from tool import (go_pprof, heapsamp, heapsamp_json, marked_line, pprof_rows, refusal, row, site_of,
                  snapshot_of, write_snapshot)

LEAK = "tool/leak.c"
LEAKED = 40_000_000
STEP = 524288


@pytest.fixture(scope="module")
def signalled(tmp_path_factory):
    """The program, and the snapshots that signals took before and after it leaked."""
    folder = tmp_path_factory.mktemp("signalled")
    app = shutil.copy(build(LEAK), folder / "app")
    env = shim_env(HEAPPROFILESIGNAL=12, sample_interval=4096, PERFTOOLS_VERBOSE=-1)
    with subprocess.Popen([app], cwd=folder, env=env, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        for number, word in enumerate([b"ready\n", b"leaked\n"], 1):
            assert child.stderr.readline() == word
            child.send_signal(signal.SIGUSR2)
            wait_for(lambda: len(series(folder)) == number, "a snapshot")
            child.stdin.write(b"\n")
            child.stdin.flush()
    return app, *series(folder)[:2]


def test_it_names_the_leak_with_its_line(signalled):
    _, old, new = signalled
    [site] = heapsamp_json("diff", old, new)["sites"]
    assert site["value"] == pytest.approx(LEAKED, rel=0.01)
    assert site["low"] <= LEAKED <= site["high"] and not site["within_noise"]
    line = marked_line(LEAK, "leak")
    assert re.search(rf"\+38\.1 MiB .* \+400 .* remember +\S*leak.c:{line}\n +from handle_request ",
                     heapsamp("diff", old, new).stdout)


def test_go_reads_the_diff_without_the_binary(signalled, tmp_path):
    app, old, new = signalled
    written = tmp_path / "leak.pb.gz"
    heapsamp("diff", old, new, "-o", written)
    report = heapsamp_json("diff", old, new)
    app.rename(tmp_path / "away")
    try:
        rows = pprof_rows(written, "-lines")
    finally:
        (tmp_path / "away").rename(app)
    [name] = [name for name, value in rows.items() if value and name != "total"]
    assert re.fullmatch(rf"remember \S*leak.c:{marked_line(LEAK, 'leak')}", name)
    assert rows[name] == report["total"]["value"]
    assert rows["total"] == report["total"]["old"]
    assert "pprof::base" in go_pprof("-tags", written)


def test_the_other_way_round_mirrors_it(signalled):
    _, old, new = signalled
    for type in ("inuse_space", "alloc_objects"):
        forward = heapsamp_json("diff", old, new, "--type", type)["total"]
        backward = heapsamp_json("diff", new, old, "--type", type)["total"]
        assert (backward["low"], backward["high"]) == (-forward["high"], -forward["low"])


def test_runs_at_different_addresses_match(tmp_path):
    # Started through the loader, the program lies elsewhere even where addresses are not randomized.
    app = build(LEAK)
    loader = re.search(r"interpreter: (.*)\]", subprocess.check_output(["readelf", "-l", app], text=True))[1]
    old, new = snapshot_of([app], tmp_path / "old"), snapshot_of([loader, app], tmp_path / "new")
    assert len({re.search(r"@ (0x\w+)", path.read_text())[1] for path in (old, new)}) == 2
    assert "No site changed" in heapsamp("diff", old, new).stdout
    heapsamp("diff", old, new, "-o", tmp_path / "none.pb.gz")
    assert not pprof_rows(tmp_path / "none.pb.gz").get("remember")


def test_builds_match_by_name_and_an_added_call_has_its_own_line(tmp_path):
    old = snapshot_of([build(LEAK)], tmp_path / "old")
    new = snapshot_of([build(LEAK, "-DNEXT_VERSION")], tmp_path / "new")
    [added] = heapsamp_json("diff", old, new)["sites"]
    assert (added["blame"], added["old"], added["new"], added["exact"]) == ("load_table", 0, 3000, True)
    assert added["stack"][0] == site_of(heapsamp_json("top", new), 3000)["stack"][0]
    assert [site["value"] for site in heapsamp_json("diff", new, old)["sites"]] == [-3000]


def sampled(address, live, allocated):
    """A row of so many samples of small blocks."""
    return row([address], (live * 8192, live * STEP), (allocated * 8192, allocated * STEP), sizes="64,64",
               variance=",".join(str(count * weight**2) for count in (live, allocated)
                                 for weight in (8192, STEP)))


@pytest.fixture
def service(tmp_path):
    """A flat table, a large cache whose contents turn over, and a small leak."""
    def write(run):
        old = [sampled(0x11, 80, 80), sampled(0x21, 80, 100), sampled(0x31, 200, 200)]
        new = [sampled(0x11, 80, 80), sampled(0x21, 95, 900), sampled(0x31, 208, 208)]
        return (write_snapshot(tmp_path / "old.heap", old, interval=STEP),
                write_snapshot(tmp_path / "new.heap", new, interval=STEP, elapsed=9, run=run))
    return write


def test_shared_samples_add_no_noise(service):
    sites = heapsamp_json("diff", *service(run="1"))["sites"]
    assert [(site["blame"], site["within_noise"]) for site in sites] == [("0x30", False), ("0x20", True)]
    text = heapsamp("diff", *service(run="1")).stdout
    assert re.search(r"^ \+4.00 MiB.*\n~\+7.50 MiB", text, re.M) and "~ within noise" in text


def test_separate_runs_share_no_samples(service):
    assert [site["within_noise"] for site in heapsamp_json("diff", *service(run="2"))["sites"]] == [True] * 2


def test_a_site_that_a_coarser_run_may_have_missed_is_within_noise(tmp_path):
    old = write_snapshot(tmp_path / "old.heap", [], interval=STEP)
    new = write_snapshot(tmp_path / "new.heap", [row([0x11], (10, 640), sizes="64,64")], run="2")
    assert site_of(heapsamp_json("diff", old, new), 640)["within_noise"]


def test_a_leak_recorded_in_full_after_a_coarse_spell_is_not_noise(tmp_path):
    old, new = (write_snapshot(tmp_path / str(count), [row([0x11], (count, count * 100), sizes="100,100")],
                               interval=STEP, elapsed=count) for count in (50, 550))
    site = site_of(heapsamp_json("diff", old, new), 50000)
    assert site["low"] == 50000 and not site["within_noise"] and not site["exact"]


def test_growth_and_shrinkage_of_any_type(tmp_path):
    old = write_snapshot(tmp_path / "old.heap", [row([0x11], (1, 100), (7, 700), peak=700),
                                                 row([0x21], (1, 900))])
    new = write_snapshot(tmp_path / "new.heap", [row([0x11], (3, 400), (7, 750), peak=750)], run="2")
    assert [site["value"] for site in heapsamp_json("diff", old, new)["sites"]] == [-900, 300]
    assert heapsamp_json("diff", old, new, "--type", "peak_space")["total"]["value"] == 50
    heapsamp("diff", old, new, "--type", "inuse_objects", "-o", tmp_path / "change.pb.gz")
    assert "Type: inuse_objects" in go_pprof("-top", tmp_path / "change.pb.gz")


def test_outputs_that_contradict(tmp_path):
    assert "choose one" in refusal("diff", "a", "b", "--json", "--to", "pprof")
    assert "standard input" in refusal("diff", "-", "-")
