"""Every block has its call site under `run`, and a finding leads to where its free is missing."""
import re

import pytest
from pytest import approx

from shim_support import ALLOCATORS
from support import build
from tool import TOOL, heapsamp, heapsamp_json

NO_SAMPLES = ("--sample-interval", "1G")


def run(folder, case, *flags, cflags=(), allocator="glibc"):
    """The summary, and the leaks."""
    env = {"HEAP_PROFILE_LIVE_DIR": str(folder), "HEAP_PROFILE_SEED": "1"}
    program = build("leaks/leads.c", "-O2", *cflags)
    start = ["sh", "-c", f'LD_PRELOAD="$LD_PRELOAD {ALLOCATORS[allocator]}" exec "$@"', "sh"]
    said = heapsamp("run", *flags, "--", *start, program, case, cwd=folder, env=env).stderr
    return said, [site for site in heapsamp_json("leaks", folder)["sites"] if site["verdict"] == "leak"]


def places(leak):
    return [(lead["kind"], lead["field"], lead["stack"][0]["function"]) for lead in leak["leads"]]


@pytest.mark.parametrize("flags, cflags, allocator", [
    (NO_SAMPLES, (), "glibc"),
    ((), ("-fno-omit-frame-pointer",), "glibc"),
    (("--sample-interval", 4096), (), "jemalloc"),
])
def test_rare_losses_are_exact_by_line_from_any_stack(tmp_path, flags, cflags, allocator):
    _, leaks = run(tmp_path, "lose_rarely", *flags, cflags=cflags, allocator=allocator)
    assert {leak["blame"]: leak["lost_bytes"] for leak in leaks} == {
        "plainly": 50 * 17 + 50 * 21, "largely": 100 * 5001, "under_alloca": 100 * 33,
        "in_threads": 200 * 41, "in_a_coroutine": 100 * 59}
    assert heapsamp_json("leaks", tmp_path)["runs"][0]["unplaced_lost_bytes"] == 0


def test_held_bytes_are_exact_by_line(tmp_path):
    run(tmp_path, "keep_links", "--sample-interval", "8K")
    (site,) = [site for site in heapsamp_json("leaks", tmp_path)["sites"] if site["reach"] == "held"]
    assert site["live_bytes"] == site["held_bytes"] == 20000 * 24
    assert "469 KiB live" in heapsamp("leaks", tmp_path, "--limit", 0).stdout


def test_the_summarys_totals_agree_with_the_exact_loss(tmp_path):
    said, _ = run(tmp_path, "forget_a_member", "--sample-interval", "64K")
    totals = re.search(r"Peak (\d+) KiB, .* live at the end (\d+) KiB", said)
    assert "684 KiB lost" in said and 684 == int(totals[2]) <= int(totals[1])


def test_a_peak_that_few_samples_inflate_says_so(tmp_path):
    for interval, is_rough in ("4K", True), (1, False):
        said = heapsamp("run", "--sample-interval", interval, "--", build("leaks/leads.c", "-O2"),
                        "lose_nothing", cwd=tmp_path).stderr
        assert ("may be far too high" in said) == is_rough, said


def test_a_share_that_rests_on_few_samples_is_given_as_bounds(tmp_path):
    said, _ = run(tmp_path, "overwrite_rarely")
    assert re.search(r"Lead: (At least \d0%|Some) of these were in order.customer until", said), said


def test_reloading_a_library_does_not_use_up_the_call_sites(tmp_path):
    _, (leak,) = run(tmp_path, "reload_a_library", *NO_SAMPLES)
    assert (leak["blame"], leak["lost_bytes"]) == ("largely", 100 * 5001)


def test_members_from_two_calls_on_one_line_go_with_their_owner(tmp_path):
    _, (leak,) = run(tmp_path, "lose_a_list")
    assert (leak["blame"], leak["lost_bytes"]) == ("lose_a_list", 2000 * (48 + 2 * 24))


def test_a_forgotten_member_leads_to_the_destructor_that_ends_in_a_tail_call(tmp_path):
    said, (leak,) = run(tmp_path, "forget_a_member")
    assert (leak["blame"], leak["lost_bytes"]) == ("annotate", 10000 * 70)
    assert places(leak) == [("owner_freed", "order.note", "close_order")]
    assert leak["references_size"] is None
    assert leak["leads"][0]["share"] > 0.5 and "forgets the note" in leak["leads"][0]["source"]
    for text in said, heapsamp("leaks", tmp_path).stdout:
        assert re.search(r"order\.note when that was freed in\n +close_order .*\n +free\(order\);", text)


def test_the_elements_of_an_array_are_one_lead(tmp_path):
    _, (leak,) = run(tmp_path, "forget_the_elements")
    assert places(leak) == [("owner_freed", None, "drop_row")]
    assert leak["leads"][0]["offset"] is None and leak["leads"][0]["share"] > 0.5


def test_an_overwritten_member_leads_to_the_setter(tmp_path):
    _, (leak,) = run(tmp_path, "overwrite_a_member", *NO_SAMPLES)
    assert (leak["blame"], leak["lost_bytes"]) == ("open_order", 10000 * 50)
    assert places(leak) == [
        ("overwritten", "order.customer", "rename_customer"), ("others_freed", None, "close_order")]


def test_resizing_an_owner_does_not_thin_out_its_overwrites(tmp_path):
    _, (leak,) = run(tmp_path, "overwrite_in_a_grown_array", *NO_SAMPLES)
    assert leak["leads"][0]["kind"] == "overwritten" and leak["leads"][0]["share"] > 0.7


def test_what_the_freed_blocks_share_with_the_lost_is_no_lead(tmp_path):
    _, (leak,) = run(tmp_path, "skip_a_free")
    assert places(leak) == [("others_freed", None, "consume")]
    assert leak["leads"][0]["share"] == approx(0.9, abs=0.1)


@pytest.mark.parametrize("case", ["dangle", "dangle_when_old"])
def test_a_dangling_pointer_to_a_reused_address_is_no_lead(tmp_path, case):
    _, (leak,) = run(tmp_path, case)
    assert leak["blame"] == "log_closing" and places(leak) == []


def test_the_stale_slots_of_a_queue_are_no_lead(tmp_path):
    _, (leak,) = run(tmp_path, "leave_stale_slots")
    assert places(leak) == [("others_freed", None, "run_job")]


def test_a_member_that_grew_in_place_leads_to_a_function_named_like_an_allocator(tmp_path):
    _, (leak,) = run(tmp_path, "forget_a_resized_member")
    assert [(kind, function) for kind, _, function in places(leak)] == [("owner_freed", "count_reallocs")]


def test_leads_pass_over_wrappers_of_malloc_and_free_but_not_a_destructor(tmp_path):
    _, leaks = run(tmp_path, "use_wrappers", *NO_SAMPLES)
    assert {leak["blame"]: [(kind, function) for kind, _, function in places(leak)] for leak in leaks} == {
        "use_wrappers": [("owner_freed", "order_free")],
        "annotate": [("overwritten", "rename_through_a_wrapper")]}


@pytest.mark.parametrize("case", ["count_alone", "count_among_threads"])
def test_the_second_run_that_is_offered_leads_to_the_unmatched_reference(tmp_path, case):
    said, (leak,) = run(tmp_path, case)
    assert leak["references_size"] == 80 and "--references 80" in said
    said, (leak,) = run(tmp_path, case, "--references", 80)
    if "cannot set a watchpoint" in said:
        pytest.skip("watchpoints are not allowed here")
    assert "exited with status 0" in said and "--references" not in said
    assert leak["lost_bytes"] == 400 * 80
    (lead,) = [lead for lead in leak["leads"] if lead["kind"] == "count_raised"]
    assert [frame["function"] for frame in lead["stack"][:2]] == ["picture_ref", "preview"]
    assert (lead["offset"], lead["share"]) == (8, 1) and "fetch_add" in lead["source"]


def test_contents_are_kept_only_on_request_and_are_escaped(tmp_path):
    said, (leak,) = run(tmp_path, "overwrite_a_member")
    assert leak["contents"] == [] and "secret" not in said
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.iterdir())
    said, (leak,) = run(tmp_path, "overwrite_a_member", "--contents")
    assert leak["contents"][0] == {"kind": "text", "offset": 0, "value": '"secret"\t',
                                   "cut": True, "share": 1}
    assert r'32 of 32 hold "\"secret\"\x09"... at offset 0' in said


def test_the_contents_that_a_dump_asks_for_go_nowhere_else(stage):
    program = build("leaks/leads.c", "-O2")
    process = stage.start(TOOL, "run", "--scan-interval", "off", "--", program, "overwrite_a_member", "-")
    pid = int(process.stdout.readline())
    assert "secret" in heapsamp("dump", pid, "--contents", "-o", "-", **stage.options).stdout
    inspected = heapsamp("inspect", pid, "--contents", **stage.options).stdout
    assert r'hold "\"secret\"\x09"... at offset 0' in inspected
    assert "secret" not in heapsamp("inspect", pid, **stage.options).stdout
    later = heapsamp("dump", pid, "-o", "-", **stage.options).stdout
    assert "\n# lead " in later and "secret" not in later
    (live,) = stage.live.glob("*.live")
    assert b"secret" not in live.read_bytes()
    assert "secret" not in process.communicate("\n")[1]
    assert not any(b"secret" in path.read_bytes() for path in stage.folder.glob("*.heap"))
