"""Programs on musl, and static programs that are linked with libheapsamp.a."""
import pytest

from snapshot import last_snapshot
from support import BUILD, build, profile
from test_linked import LOST, leaks_of
from tool import heapsamp, heapsamp_json

ARCHIVE = [BUILD / "libheapsamp.a", f"-Wl,@{BUILD}/libheapsamp.flags"]


def on_musl(source, *flags):
    return build(source, *flags, compiler="musl-gcc")


def test_a_musl_child_has_its_leaks_named_also_through_libc(tmp_path):
    program = on_musl("linked/loses.c", "-fno-omit-frame-pointer")
    assert leaks_of(["sh", "-c", f"{program} && /bin/true"], tmp_path) == pytest.approx(LOST, rel=0.05)


def test_a_musl_program_has_whole_stacks_and_scans_itself(tmp_path):
    profile([on_musl("linked/loses.c", "-fno-omit-frame-pointer")], tmp_path, sample_interval=1, reach=1)
    snapshot = last_snapshot(tmp_path)
    assert snapshot.counts("lose_copy") == (100, 102400, 100, 102400)
    assert all("main" in snapshot.functions(site) and "cut" not in site.keys for site in snapshot.sites)
    sites = heapsamp_json("leaks", "heap", cwd=tmp_path)["sites"]
    lost = sum(site["growth_bytes"] for site in sites if site["verdict"] == "leak")
    assert lost == pytest.approx(sum(LOST.values()), rel=0.05)


def test_a_musl_program_gets_no_time_profile_and_says_so(tmp_path):
    said = heapsamp("run", "--cpu=cpu", on_musl("hazards/thread_exit.c"), cwd=tmp_path).stderr
    assert "gets no time profile" in said


@pytest.mark.parametrize("source", ["fork_threads.c", "single_thread.c", "thread_exit.c"])
def test_hazard_on_musl(tmp_path, source):
    profile([on_musl(f"hazards/{source}")], tmp_path, sample_interval=4096, seed=1, time_interval="5ms")
    assert last_snapshot(tmp_path).totals[1] >= 0.9 * (8 << 20)


@pytest.mark.parametrize("kind", ["-static", "-static-pie"])
def test_a_static_program_has_its_leaks_named(tmp_path, kind):
    program = build("linked/loses.c", kind, *ARCHIVE, compiler="gcc")
    assert leaks_of([program], tmp_path) == pytest.approx(LOST, rel=0.05)


def test_a_static_musl_program_has_its_leak_named(tmp_path):
    found = leaks_of([on_musl("linked/loses.c", "-static", *ARCHIVE)], tmp_path)
    assert found["lose"] == pytest.approx(LOST["lose"], rel=0.05)


def test_a_static_program_without_the_archive_is_pointed_to_it(tmp_path):
    said = heapsamp("run", on_musl("linked/loses.c", "-static"), cwd=tmp_path).stderr
    assert "libheapsamp.a" in said and "heapsamp inspect" in said


def test_one_lost_block_is_found_on_musl(tmp_path):
    (tmp_path / "once.c").write_text("""#include <stdlib.h>
        void once(void) { void *volatile deep[2000]; deep[0] = malloc(100000); }
        int main(void) { once(); return 0; }""")
    assert leaks_of([on_musl(tmp_path / "once.c", "-O0")], tmp_path) == {"once": 100000}
