"""The scan for lost blocks: what it calls lost, and what it says of the rest."""
import re
import subprocess

import pytest

from shim_support import ALLOCATORS
from snapshot import last_snapshot
from support import PROGRAMS, ROOT, build, profile, series
from test_shim_aarch64 import emulate
from tool import heapsamp, heapsamp_json, pprof_rows, refusal

EXACT = {"reach": 1, "sample_interval": 1, "scan_interval": "off"}
TRAPS = set(
    re.findall(r"(?:TRAP\(|static void \*trap_)(?!name)(\w+)", (PROGRAMS / "reach/traps.c").read_text())
)
each_allocator = pytest.mark.parametrize("allocator", ALLOCATORS)


def losses(scenario):
    return [build("reach/losses.cc"), scenario]


def hiding(*words):
    return [build("reach/hiding.c"), *words]


def traps_that_are_lost(snapshot):
    """Each is alone, in a process whose threads still run, so none can be more than probably lost."""
    assert snapshot.records["scan"]["lost_blocks"] == "0"
    return {trap for trap in TRAPS if snapshot.unreachable(f"trap_{trap}")}


@each_allocator
def test_no_trap_makes_a_false_alarm(tmp_path, allocator):
    profile([build("reach/traps.c")], tmp_path, behind=ALLOCATORS[allocator], **EXACT)
    snapshot = last_snapshot(tmp_path)
    assert all(snapshot.under(f"trap_{trap}") for trap in TRAPS) and len(TRAPS) > 20
    assert traps_that_are_lost(snapshot) <= {"register", "vector_register"}


@each_allocator
def test_each_traps_block_is_lost_without_its_pointer(tmp_path, allocator):
    profile([build("reach/traps.c"), "drop"], tmp_path, behind=ALLOCATORS[allocator], **EXACT)
    assert traps_that_are_lost(last_snapshot(tmp_path)) == TRAPS


@pytest.mark.parametrize("page_size", [4096, 65536])
def test_on_aarch64(tmp_path, page_size):
    for mode in "keep", "drop":
        (tmp_path / mode).mkdir()
        snapshot, _ = emulate("reach/traps.c", tmp_path / mode, mode, "plain", page_size=page_size, **EXACT)
        made = {trap for trap in TRAPS if snapshot.under(f"trap_{trap}")}
        assert len(made) == 15
        assert traps_that_are_lost(snapshot) == (made if mode == "drop" else set())


@pytest.fixture(scope="module")
def valgrinds_lost_bytes():
    report = subprocess.run(
        ["valgrind", "--leak-check=summary", *losses("shapes")], capture_output=True, text=True, check=True
    ).stderr
    return sum(
        int(size.replace(",", "")) for size in re.findall(r"(?:definitely|indirectly) lost: (\S+)", report)
    )


@each_allocator
def test_lost_bytes_are_valgrinds(tmp_path, allocator, valgrinds_lost_bytes):
    profile(losses("shapes"), tmp_path, behind=ALLOCATORS[allocator], **EXACT)
    snapshot = last_snapshot(tmp_path)
    assert snapshot.lost() == pytest.approx(valgrinds_lost_bytes, rel=0.001)
    assert snapshot.lost("_ZL11lose_recordv") == 2000 * (32 + 50 + 3 * 700)
    assert snapshot.lost("_ZL20lose_behind_a_bufferv") == (2 + 30 + 300) * 50
    assert snapshot.lost("_ZL12open_sessionv") == 0


@pytest.mark.parametrize("interval", ["auto", "4096", "65536"])
def test_lost_bytes_are_exact_at_any_interval(tmp_path, interval, valgrinds_lost_bytes):
    profile(losses("shapes"), tmp_path, reach=1, sample_interval=interval, seed=1)
    snapshot = last_snapshot(tmp_path)
    assert snapshot.lost() == pytest.approx(valgrinds_lost_bytes, rel=0.001)
    assert snapshot.lost("_ZL11lose_recordv") == 2000 * (32 + 50 + 3 * 700)
    assert int(snapshot.records["scan"]["lost_blocks"]) == pytest.approx(2000 * 7 + 332 + 100, abs=3)


@pytest.mark.parametrize("interval", [1, 4096])
def test_blocks_that_are_aligned_to_eight_bytes(tmp_path, interval):
    allocator = build("reach/narrow_allocator.c", "-shared", "-fPIC", "-fno-builtin")
    profile([build("reach/small_blocks.c")], tmp_path, behind=allocator, reach=1, sample_interval=interval,
            seed=1)
    snapshot = last_snapshot(tmp_path)
    assert snapshot.records["scan"]["lost_blocks"] == "8000"
    for size in 16, 21, 32, 35, 48, 50, 64:
        assert snapshot.lost(f"make_{size}") == 1000 * size


def owners(snapshot, function):
    by_id = {site.keys["id"]: snapshot.functions(site)[0] for site in snapshot.sites}
    pairs = [site.reach.get("owners") for site in snapshot.under(function) if "owners" in site.reach]
    return {by_id[pair.split(":")[0]] for listed in pairs for pair in listed.split(",")}


@pytest.mark.parametrize("interval", [1, 2048])
def test_members_name_their_owner(tmp_path, interval):
    profile(losses("shapes"), tmp_path, **{**EXACT, "sample_interval": interval, "seed": 1})
    snapshot = last_snapshot(tmp_path)
    assert owners(snapshot, "_ZL9make_notev") == owners(snapshot, "_ZL9make_namev") == {"_ZL11make_recordv"}
    assert owners(snapshot, "_ZL11make_recordv") == set()
    [notes] = {(site.reach["indirect"] == site.reach["scanned"]) for site in snapshot.under("_ZL9make_notev")}
    assert notes and "indirect" not in snapshot.under("_ZL11make_recordv")[0].reach


@each_allocator
def test_holders_are_named(tmp_path, allocator):
    profile(losses("shapes"), tmp_path, behind=ALLOCATORS[allocator], **EXACT)
    report = heapsamp_json("leaks", tmp_path / "heap", "--limit", 0)
    sites = {site["blame"]: site for site in report["sites"]}
    holder = sites["open_session"]["holder"]
    assert (sites["open_session"]["reach"], holder["kind"], holder["root"]) == (
        "held",
        "global",
        "g_sessions",
    )
    assert len(holder["chain"]) == 1, "the way down a tree is folded"
    holder = sites["fill_thread_buffer"]["holder"]
    assert (holder["kind"], holder["root"]) == ("thread_local", "t_buffer")


def test_a_pointer_to_the_start_names_the_holder(tmp_path):
    profile(losses("coincidence"), tmp_path, **EXACT)
    sites = heapsamp_json("leaks", tmp_path / "heap", "--limit", 0, "--not-wrapper", "make_table")["sites"]
    assert [each["holder"]["root"] for each in sites if each["blame"] == "make_table"] == ["g_table"]


def test_resident_and_pinned_bytes(tmp_path):
    profile(losses("pages"), tmp_path, inuse_interval=0, allocation_interval=0, **EXACT)
    snapshot = last_snapshot(tmp_path)

    def total(function, key):
        return sum(int(site.reach.get(key, 0)) for site in snapshot.under(function))

    assert total("_ZL9untouchedv", "scanned") > 600 << 20
    # Only the pages that a block shares with the allocator's header.
    assert total("_ZL9untouchedv", "resident") <= 56 * 2 * 4096
    assert total("_ZL7touchedv", "resident") == 8 << 20
    assert total("_ZL3pinv", "pinned") == pytest.approx(400 * 50000, rel=0.02)
    assert total("_ZL7touchedv", "pinned") == 0


def test_a_mapping_is_measured_but_not_judged(tmp_path):
    profile(losses("pages"), tmp_path, mmap=1, **EXACT)
    report = heapsamp_json("leaks", tmp_path / "heap", "--limit", 0)
    [site] = [site for site in report["sites"] if site["blame"] == "reserve"]
    assert (site["live_bytes"], site["resident_bytes"], site["reach"]) == (1 << 30, 4 << 20, None)


@each_allocator
def test_clearing_makes_no_untouched_page_resident(tmp_path, allocator):
    def rss(reach):
        profile(losses("pages"), tmp_path, behind=ALLOCATORS[allocator], reach=reach, HEAPPROFILE=f"h{reach}")
        return int(last_snapshot(tmp_path, f"h{reach}").records["memory"]["rss"])

    assert rss(1) < rss(0) + (8 << 20)


@pytest.mark.parametrize("library, allocate", [
    ("jemalloc", "mallocx(size, 0)"), ("mimalloc", "mi_malloc(size)"), ("tcmalloc", "tc_malloc(size)")
])
def test_a_second_allocator_is_asked_for_its_own_sizes(tmp_path, library, allocate):
    program = build("reach/second_allocator.c", f"-DALLOCATE(size)={allocate}", "-lc", f"-l{library}")
    profile([program], tmp_path, **EXACT)
    assert last_snapshot(tmp_path).under("make_record")


@pytest.mark.parametrize("scenario, lost", [
    (["sanitized"], 100 * 1000),
    (["perturbed"], None),
    (["joined"], 1000),
    (["on_local_array", "context"], 0),
    (["on_local_array", "signal"], 0),
])
def test_what_counts_as_a_root(tmp_path, scenario, lost):
    profile(hiding(*scenario), tmp_path, **EXACT)
    assert lost is None or last_snapshot(tmp_path).unreachable() == last_snapshot(tmp_path).lost() == lost


@pytest.mark.parametrize("how", ["reset", "destroy"])
def test_an_arena_that_jemalloc_empties_is_freed(tmp_path, how):
    profile(hiding("arena", how), tmp_path, behind=ALLOCATORS["jemalloc"], **EXACT)
    snapshot = last_snapshot(tmp_path)
    assert snapshot.counts("fill_arena")[:3] == (0, 0, 413)
    assert (snapshot.lost(), snapshot.records["scan"]["lost_blocks"]) == (100 * 1000, "100")


def test_the_record_of_blocks_gives_way_to_the_program(tmp_path):
    profile(hiding("near_the_limit"), tmp_path, reach=1, inuse_interval=0, sample_interval="4M")
    assert "could not be recorded" in last_snapshot(tmp_path).records["scan_skipped"]["reason"]


def test_rubys_teardown_loses_nothing(tmp_path):
    profile(["ruby", "-e", "TABLE = Array.new(5000) { |i| i.to_s.ljust(2000) }"], tmp_path, reach=1)
    scan = last_snapshot(tmp_path).records["scan"]
    assert int(scan["lost_bytes"]) + int(scan.get("probably_bytes", 0)) < 500_000 < 10**7 < int(scan["bytes"])


def test_a_forked_child_is_scanned(tmp_path):
    profile(losses("in_a_child"), tmp_path, **EXACT)
    [child] = {path.name.split(".")[0] for path in tmp_path.glob("heap_*")}
    assert (last_snapshot(tmp_path).lost(), last_snapshot(tmp_path, child).lost()) == (0, 1000)


def test_the_sample_with_a_scan_opens_whole():
    sample = ROOT / "tests/samples/version-1-scan.heap"
    rows = re.findall(r"^# reach .* lost=(\d+),(\d+)", sample.read_text(), re.M)
    total = heapsamp_json("top", "--type", "lost_space", sample)["total"]
    assert [total["objects"], total["value"]] == [sum(map(int, column)) for column in zip(*rows)]
    holders = [site["holder"] for site in heapsamp_json("leaks", sample, "--limit", 0)["sites"]]
    assert {holder["kind"] for holder in holders if holder} == {"global", "thread_local"}


def test_the_sample_with_python_frames_opens_whole():
    """Written by the release e4fc17c."""
    sample = ROOT / "tests/samples/version-1-python.heap"
    assert heapsamp_json("top", sample)["total"]["value"] == 10855795
    [lost] = heapsamp_json("top", "--type", "lost_space", sample)["sites"]
    assert (lost["blame"], lost["value"]) == ("lose_buffer", 10060630)
    assert ("<module>", 10) in [(frame["function"], frame["line"]) for frame in lost["stack"]]


def test_the_lost_types_in_every_command(tmp_path):
    for name, variables in {"scanned": EXACT, "plain": {"sample_interval": 1}}.items():
        profile(losses("shapes"), tmp_path, HEAPPROFILE=name, **variables)
    scanned, plain = series(tmp_path, "scanned")[-1], series(tmp_path, "plain")[-1]
    lost = last_snapshot(tmp_path, "scanned").lost()
    assert heapsamp_json("top", "--type", "lost_space", scanned)["total"]["value"] == lost
    assert heapsamp_json("top", "--type", "lost_objects", scanned)["total"]["value"] == 2000 * 7 + 332 + 100
    assert heapsamp_json("diff", "--type", "lost_space", scanned, scanned)["sites"] == []
    heapsamp("convert", "--type", "lost_space", scanned, "-o", tmp_path / "lost.pb.gz")
    assert pprof_rows(tmp_path / "lost.pb.gz")["total"] == lost
    assert "holds no scan" in refusal("top", "--type", "lost_space", plain)
    assert "holds no scan" in refusal("diff", "--type", "lost_space", plain, scanned)

    live = last_snapshot(tmp_path, "scanned").totals[1]
    assert pprof_rows(scanned, "-inuse_space")["total"] == live
    text = subprocess.check_output(
        ["google-pprof", "--text", "--show_bytes", losses("")[0], scanned], text=True
    )
    assert f"Total: {live} B" in text
