"""One bug is one finding, on the user's line: `run` and then `leaks`, on each kind of bug."""
import re
import sys

import pytest
from pytest import approx

from support import build
from tool import heapsamp, heapsamp_json, row, write_snapshot

STEPS = 4000


def bugs():
    return build("leaks/bugs.c", "-ljansson")


def run(folder, *command, flags=()):
    """The summary."""
    env = {"HEAP_PROFILE_LIVE_DIR": str(folder), "HEAP_PROFILE_SEED": "1"}
    return heapsamp("run", *flags, "--", *command, cwd=folder, env=env).stderr


def rows(folder, *flags, verdict="leak"):
    return [site for site in heapsamp_json("leaks", folder, *flags)["sites"] if site["verdict"] == verdict]


@pytest.mark.parametrize("bug, size", [
    ("lose_a_few", 1000),
    ("lose_rarely", STEPS // 2 * 500),
    ("lose_an_object", STEPS * (16 + 600 + 2 * 256)),
])
def test_what_is_lost_is_a_leak_whatever_its_curve(tmp_path, bug, size):
    said = run(tmp_path, bugs(), bug)
    (leak,) = rows(tmp_path)
    assert (leak["blame"], leak["reach"], leak["holder"]) == (bug, "lost", None)
    assert [leak["lost_bytes"], leak["live_bytes"]] == approx([size, size], rel=0.15)
    assert re.search(rf"^leak +{bug} ", said, re.M) and "Lost: " in said
    members = {member["blame"]: member["bytes"] for member in leak["members"]}
    expected = {"describe": STEPS * 600, "attach_note": STEPS * 512} if bug == "lose_an_object" else {}
    assert members == approx(expected, rel=0.15)
    heapsamp("leaks", tmp_path, "--only", "lost", "--fail-above", size // 2, status=1)
    heapsamp("leaks", tmp_path, "--only", "lost", "--fail-above", size * 2)


def test_an_exact_run_gives_exactly_what_was_lost(tmp_path):
    run(tmp_path, bugs(), "lose_an_object", flags=["--sample-interval", 1])
    (leak,) = rows(tmp_path)
    assert leak["growth_bytes"] == leak["lost_bytes"] == STEPS * (16 + 600 + 2 * 256)


def test_members_that_a_library_still_holds_go_with_their_lost_owner(tmp_path):
    said = run(tmp_path, build("leaks/registered.c", build("leaks/vendor/registry.c", "-shared", "-fPIC")))
    lost, held = rows(tmp_path)
    assert (lost["blame"], lost["reach"], held["blame"], held["reach"]) == (
        "lose_a_parcel", "lost", "hoard", "held")
    assert [lost["lost_bytes"], lost["growth_bytes"]] == approx([2000 * 200, 2000 * 1200], rel=0.15)
    assert "A library still holds" in said
    (proved,) = rows(tmp_path, "--only", "lost")
    assert proved["growth_bytes"] == approx(2000 * 200, rel=0.15)


def test_a_small_loss_in_installed_code_raises_no_alarm(tmp_path):
    said = run(tmp_path, bugs(), "lose_a_few")
    assert "1 leak: " in said
    report = heapsamp_json("leaks", tmp_path, "--library", "bugs")
    assert report["runs"][0]["headline"] == "No leak of note found."
    heapsamp("leaks", tmp_path, "--library", "bugs", "--fail-above", 500, status=1)


def test_two_bugs_in_one_function_stay_two_findings(tmp_path):
    run(tmp_path, bugs(), "lose_two_things")
    assert [row["lost_bytes"] for row in rows(tmp_path)] == approx([STEPS * 1000, STEPS * 300], rel=0.15)


@pytest.mark.parametrize("flags", [[], ["-O0"], ["-g0"]])
def test_a_cycle_is_one_finding(tmp_path, flags):
    run(tmp_path, build("leaks/cycle.cc", *flags))
    (leak,) = rows(tmp_path)
    assert leak["blame"] == "core::accept_one"
    assert leak["lost_bytes"] == approx(1000 * (32 + 56 + 512), rel=0.01)


def test_a_librarys_object_is_charged_to_the_line_that_asked_for_it(tmp_path):
    run(tmp_path, bugs(), "lose_a_librarys_object")
    (leak,) = rows(tmp_path)
    assert leak["blame"] == "lose_a_librarys_object" and leak["paths"] > 3
    assert re.search(r"^ +via +json_loads", heapsamp("leaks", tmp_path).stdout, re.M)

    def modules(*flags):
        frames = [row["stack"][row["blame_frame"]] for row in rows(tmp_path, *flags)]
        return {frame["module"].rpartition("/")[2] for frame in frames}

    assert all(name.startswith("libjansson") for name in modules("--own", "libjansson"))
    assert {row["blame"] for row in rows(tmp_path, "--own", "bugs.c")} == {"lose_a_librarys_object"}
    assert all(name.startswith("libjansson") for name in modules("--library", "programs/leaks"))


@pytest.mark.parametrize("flags", [["-O0"], ["-O2"]])
def test_sites_have_the_types_and_paths_of_an_inspection(tmp_path, flags):
    run(tmp_path, build("inspect/orders.cc", *flags), flags=["--sample-interval", "4K"])
    sites = {site["blame"]: site for site in heapsamp_json("leaks", tmp_path, "-n", 0)["sites"]}
    named = {(site["type"], site["holder"]["path"], site["holder"]["place"])
             for site in sites.values() if site["holder"]}
    assert named >= {("std::unordered_map<long, Order> node", "shop.orders", "a local of main"),
                     ("Page", "recent.tqh_first", "a global")}
    assert (sites["lose_receipt"]["type"], sites["lose_receipt"]["type_is_guess"]) == ("Receipt", True)
    # In too short a run to see growth the two lines stay apart. Together, the inserting one is blamed.
    if not sites["take_order"]["members"]:
        assert ("char[]", "shop.orders[].text", "a local of main") in named
    assert "Held by the local shop.orders of main." in heapsamp("leaks", tmp_path).stdout


@pytest.mark.parametrize("bug, blame, root, size", [
    ("keep_with_members", "keep_with_members", "journal", STEPS * 856),
    ("keep_in_a_library", "keep_in_a_library", "catalogue", None),
])
def test_what_a_service_keeps_without_bound_is_a_held_leak(tmp_path, bug, blame, root, size):
    said = run(tmp_path, bugs(), bug)
    (leak,) = rows(tmp_path)
    assert (leak["blame"], leak["reach"], leak["lost_bytes"]) == (blame, "held", 0)
    assert (leak["holder"]["kind"], leak["holder"]["root"]) == ("global", root)
    assert size is None or leak["live_bytes"] == approx(size, rel=0.15)
    assert f"Held by the global {root}" in said
    assert rows(tmp_path, "--only", "lost") == []
    heapsamp("leaks", tmp_path, "--only", "lost", "--fail-above", 0)
    heapsamp("leaks", tmp_path, "--fail-above", "500K", status=1)


SLOW_PRODUCER = f"""import os, time
for _ in range({STEPS // 16}):
    os.write(1, bytes(65536))
    time.sleep(0.003)"""


@pytest.mark.parametrize("manner, verdict", [
    ("busy", "growing"), ("piped", "growing"), ("listening", "leak")])
def test_a_jobs_growth_is_no_leak_but_still_fails_the_gate(tmp_path, manner, verdict):
    producer = f"env -u LD_PRELOAD {sys.executable} -c '{SLOW_PRODUCER}' |" if manner == "piped" else "exec"
    said = run(tmp_path, "sh", "-c", f"{producer} {bugs()} keep_for_changing_callers {manner}")
    assert [row["blame"] for row in rows(tmp_path, verdict=verdict)] == ["record"]
    heapsamp("leaks", tmp_path, "--fail-above", "500K", status=1)
    peak_first = re.search(r"^Peak .*\nThe peak was held by:\n .* record  .*\n(.*\n)*No leak", said, re.M)
    assert bool(peak_first) == (verdict == "growing"), said


def test_threads_that_are_never_joined(tmp_path):
    run(tmp_path, bugs(), "forget_threads")
    (leak,) = rows(tmp_path)
    assert (leak["blame"], leak["kind"]) == ("start_thread", "thread")
    assert leak["evidence"].startswith(f"{STEPS // 20} threads ended")
    assert 8192 <= leak["live_bytes"] / (STEPS // 20) <= 65536


def test_threads_that_are_released_in_any_way_leave_nothing(tmp_path):
    run(tmp_path, bugs(), "release_threads")
    assert rows(tmp_path) == []
    last = sorted(tmp_path.glob("heap.*.heap"))[-1]
    assert "thread" not in {site["kind"] for site in heapsamp_json("top", last)["sites"]}
    assert "thread" in {site["kind"] for site in heapsamp_json("top", last, "--type", "alloc_space")["sites"]}


def test_the_summary_follows_the_process_that_leaks(tmp_path):
    said = run(tmp_path, "sh", "-c", f"{bugs()} reserve_untouched & {bugs()} lose_a_few; wait")
    assert "lose_a_few (pid" in re.search(r"^.*\(pid .*", said, re.M)[0]
    prefix = re.search(r"^Next: heapsamp leaks (.*)", said, re.M)[1]
    assert [row["blame"] for row in rows(tmp_path / prefix)] == ["lose_a_few"]
    assert "lose_a_few" in heapsamp("leaks", tmp_path).stdout.split("----")[0]
    assert re.search(r"heapsamp report (\S*/)?heap -o", said), "the page lists every process"
    assert '"1 leak: ' in heapsamp("report", tmp_path, "-o", "-").stdout


def test_memory_that_was_never_touched_says_so(tmp_path):
    run(tmp_path, bugs(), "reserve_untouched")
    used, reserved = rows(tmp_path, verdict="steady")[:2]
    assert (used["live_bytes"], reserved["live_bytes"]) == (16 << 20, 256 << 20)
    assert used["resident_bytes"] == approx(16 << 20, rel=0.01) and reserved["resident_bytes"] < 5 << 20
    assert re.search(r"256 MiB live \(.* in RAM\)", heapsamp("leaks", tmp_path).stdout)
    assert "IN RAM" in heapsamp("top", sorted(tmp_path.glob("heap.*.heap"))[-1]).stdout


@pytest.mark.parametrize("interval, is_sure", [(1, True), (1 << 16, False)])
def test_a_loss_is_said_to_have_stopped_only_if_samples_could_show_more(tmp_path, interval, is_sure):
    for second in range(1, 21):
        count = 800 * min(second, 5)
        size = 64 * count
        lost = row([0x11], (count, size)) + f"# reach scanned={size} lost={count},{size},0,0\n"
        work = row([0x21], (0, 0), (second * 10**5, second * 10**7))
        write_snapshot(tmp_path / f"heap.{second:04}.heap", [lost, work], elapsed=second, interval=interval,
                       records=[f"scan cause=periodic elapsed={second} blocks={count} bytes={size} "
                                f"lost_blocks={count} lost_bytes={size} sampled_lost_bytes={size}"])
    text = heapsamp("leaks", tmp_path).stdout
    assert "Lost: nothing" in text and ("all from before" in text) == is_sure, text


def test_a_site_of_several_rows_has_the_type_of_the_largest(tmp_path):
    rows = [row([0x11], (1, size), id=number) + f"# reach scanned={size} lost=1,{size},0,0 type={name}\n"
            for number, size, name in [(1, 900000, "bytes"), (2, 512, "list")]]
    write_snapshot(tmp_path / "heap.0001.heap", rows,
                   records=["scan cause=exit elapsed=1 bytes=900512 lost_blocks=2 lost_bytes=900512"])
    assert [site["type"] for site in heapsamp_json("leaks", tmp_path)["sites"]] == ["bytes"]
