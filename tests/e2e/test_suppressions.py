"""Losses that do not count: suppressed, not settled, or withdrawn."""
import pytest

from support import build
from tool import heapsamp, heapsamp_json, row, write_snapshot

ALL = {"known", "unknown", "shop::make<long>"}


def record(folder, *flags):
    heapsamp("run", "-q", "--", build("leaks/lsan_settings.cc", *flags), cwd=folder)
    return folder / "heap"


def leaking(*words):
    return {site["blame"] for site in heapsamp_json("leaks", *words)["sites"] if site["verdict"] == "leak"}


@pytest.mark.parametrize("flags", [
    ['-DSUPPRESSIONS="leak:^known$"', "-O0", "-fcf-protection"],
    ['-DSUPPRESSIONS="leak:^known$"', "-fno-pie", "-no-pie", "-DIS_OFF=0"],
    ["-DSUPPRESSIONS=rules", "-fPIC", "-Wl,--no-relax"]])
def test_built_in_suppressions_are_read_from_the_code(tmp_path, flags):
    heap = record(tmp_path, *flags)
    assert leaking(heap) == ALL - {"known"}
    assert "by leak:^known$ in lsan_settings's __lsan_default_suppressions" in heapsamp("leaks", heap).stdout


def test_a_program_may_turn_losses_off(tmp_path):
    heap = record(tmp_path, "-DIS_OFF=1")
    assert "Suppressed: 3 leaks" in heapsamp("leaks", heap, "--fail-above", 0).stdout


def test_a_setting_that_is_no_constant_is_named_and_copied_names_match(tmp_path):
    heap = record(tmp_path, "-DIS_OFF=is_off")
    assert "__lsan_is_turned_off does not just return a constant" in heapsamp("leaks", heap).stdout
    copied = "long const* shop::make<long>(void (*)(int), unsigned long)"
    for pattern, hidden in [(copied, "shop::make<long>"),
                            ("^unknown()$", "unknown"), ("int* shop::make<int>()", None)]:
        (tmp_path / "rules").write_text(f"leak:{pattern}\n")
        assert leaking(heap, "--suppressions", tmp_path / "rules") == ALL - {hidden}


def write_scanned(folder, reach, scan, size_at=lambda second: 5000, records=()):
    for second in range(1, 21):
        size = size_at(second)
        rows = [row([0x1011], (1, size), id=1), f"# reach scanned={size} {reach}\n"]
        write_snapshot(folder / f"heap.{second:04}.heap", rows, elapsed=second, trigger="outside",
                       records=[f"scan cause=periodic number={second} elapsed={second} {scan}", *records])


def test_fontconfig_s_losses_are_suppressed_but_not_its_growth(tmp_path):
    write_scanned(tmp_path, "lost=1,5000,0,0", "lost_blocks=1 lost_bytes=5000 sampled_lost_bytes=5000",
                  lambda second: second * 10**6,
                  ["module id=1 start=0x1000 end=0x2000 bias=0x1000 path=/gone/libfontconfig.so.1"])
    report = heapsamp_json("leaks", tmp_path)
    assert [(site["verdict"], site["reach"]) for site in report["sites"]] == [("leak", "held")]
    assert [site["lost_bytes"] for site in report["suppressed"]] == [5000]
    assert "in heapsamp's own list" in heapsamp("leaks", tmp_path).stdout


def test_what_registers_could_hold_is_probably_lost(tmp_path):
    write_scanned(tmp_path, "probably=5000 probably_objects=1", "probably_blocks=1 probably_bytes=5000")
    (site,) = heapsamp_json("leaks", tmp_path)["sites"]
    assert (site["verdict"], site["reach"], site["lost_bytes"]) == ("unsure", "probably_lost", 0)
    done = heapsamp("leaks", tmp_path, "--only", "lost", "--fail-above", "4K", status=1)
    assert "4.88 KiB is probably lost" in done.stdout and "probably lost" in done.stderr
    assert "nothing lost" not in done.stdout.lower() and "held" not in done.stdout.lower()


@pytest.mark.parametrize("growth, verdict", [(0, "steady"), (10**6, "leak")])
def test_a_line_that_hides_pointers_is_judged_by_growth(tmp_path, growth, verdict):
    write_scanned(tmp_path, "hides_pointers=1 withdrawn=5000", "withdrawn_bytes=5000",
                  lambda second: 5000 + second * growth)
    (site,) = heapsamp_json("leaks", tmp_path)["sites"]
    assert (site["verdict"], site["reach"], site["hides_pointers"]) == (verdict, None, True)
    assert "keeps pointers where a scan cannot see" in site["evidence"]
