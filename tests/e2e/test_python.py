"""What the tool makes of Python programs: verdicts, blame, views and formats."""
import http.client
import re
import socket
import subprocess
import sysconfig

import pytest

from pythons import DEBIAN, SCRIPTS, line_of, python, sites_at
from simulated import MB, Line, flat, rising, simulate
from snapshot import add, child_prefixes, last_snapshot
from support import build, profile, series, shim_env, wait_for
from tool import (TOOL, functions, go_pprof, heapsamp, heapsamp_json, marked_line, pprof_rows, refusal,
                  row, write_snapshot)

STEADY_SAMPLES = ["--sample-interval", "8K", "--seed", "1"]
NO_CACHE = {"PYTHONDONTWRITEBYTECODE": "1"}


def leaks_of(stage, *command, flags=STEADY_SAMPLES, env=()):
    heapsamp("run", "-q", *flags, "-o", "heap", "--", *command, cwd=stage.folder,
             env={**stage.env, **dict(env)})
    return [site for site in heapsamp_json("leaks", stage.folder)["sites"] if site["verdict"] == "leak"]


def place_of(site):
    frame = next(frame for frame in site["stack"] if frame["function"] == site["blame"])
    return frame["file"], frame["line"]


def test_a_service_has_one_finding_for_each_container(stage):
    made, named = leaks_of(stage, DEBIAN, SCRIPTS / "service.py")
    assert (place_of(made), made["reach"]) == (line_of("service.py", "made"), "held")
    assert [member["blame"] for member in made["members"]] == ["answer"]
    # A path, a number, their tuple and its slot.
    assert made["live_bytes"] == pytest.approx(20000 * (260 + 129 + 56 + 8), rel=0.15)
    assert place_of(named) == line_of("service.py", "named")
    assert [member["blame"] for member in named["members"]] == ["<module>"], "its keys"
    text = " ".join(heapsamp("leaks", stage.folder).stdout.split())
    assert re.search(rf"Held by a container of \S+ KiB that answer fills at service.py:"
                     rf"{line_of('service.py', 'kept')[1]}\.", text)


ASYNCIO = "/usr/lib/python3.11/asyncio"
GREENLET = "/usr/lib/python3/dist-packages/greenlet/_greenlet.so"
FRAMES = {"main": "/srv/app.py", "handle": "/srv/app.py", "poll": "/srv/app.py",
          "create_task": f"{ASYNCIO}/tasks.py",
          "Event.wait": f"{ASYNCIO}/locks.py", "BaseEventLoop.run_forever": f"{ASYNCIO}/base_events.py",
          "g_switchstack": GREENLET, "green_new": GREENLET}


def python_line(stack, *amounts, **keys):
    ids = [list(FRAMES).index(function) + 1 for function in stack.split()]
    return Line(*amounts, module="python", python=",".join(f"1:{id}" for id in ids), **keys)


def simulate_python(folder, *lines, **options):
    records = [f"python_frame id={id} line=1 function={function} file={file}"
               for id, (function, file) in enumerate(FRAMES.items(), 1)]
    return simulate(folder, *lines, records=records, **options)


def test_what_pending_tasks_hold_goes_to_the_line_that_makes_them(tmp_path):
    waiting = python_line("Event.wait BaseEventLoop.run_forever main", rising(9 * MB))
    making = python_line("create_task handle BaseEventLoop.run_forever main", rising(2 * MB))
    [site] = heapsamp_json("leaks", simulate_python(tmp_path, waiting, making))["sites"]
    assert (site["blame"], site["live_bytes"]) == ("handle", 11 * MB)
    assert [member["blame"] for member in site["members"]] == ["Event.wait"]


def test_pending_tasks_go_to_none_of_several_lines_that_make_tasks(tmp_path):
    waiting = python_line("Event.wait BaseEventLoop.run_forever main", rising(9 * MB))
    making = [python_line(f"create_task {name} BaseEventLoop.run_forever main", rising(size * MB))
              for name, size in [("handle", 3), ("poll", 2)]]
    prefix = simulate_python(tmp_path, waiting, *making)
    assert [(site["blame"], site["live_bytes"]) for site in heapsamp_json("leaks", prefix)["sites"]] == [
        ("Event.wait", 9 * MB), ("handle", 3 * MB), ("poll", 2 * MB)]
    assert " ".join(heapsamp("leaks", prefix).stdout.split()).count("which of the 2 growing lines") == 1


def test_parked_greenlets_go_to_the_line_that_makes_them(tmp_path):
    parking = python_line("g_switchstack poll", rising(9 * MB))
    making = python_line("green_new handle main", rising(2 * MB))
    [site] = heapsamp_json("leaks", simulate_python(tmp_path, parking, making))["sites"]
    assert (site["blame"], [member["blame"] for member in site["members"]]) == ("handle", ["poll"])


@pytest.mark.parametrize("size, scans, is_doubted", [(24, (), True), (24, (1,), False), (400, (), False)])
def test_a_finding_says_when_its_objects_may_have_been_reused(tmp_path, size, scans, is_doubted):
    prefix = simulate_python(tmp_path, python_line("handle main", rising(9 * MB), size=size), scans=scans)
    for path in series(tmp_path):
        path.write_text(path.read_text().replace(" exact=1", " exact=0"))
    assert ("reusing" in heapsamp("leaks", prefix).stdout) == is_doubted


def test_a_line_that_keeps_large_blocks_and_drops_small_ones_does_not_reallocate(tmp_path):
    keeping = python_line("handle main", rising(9 * MB))
    dropping = python_line("create_task handle main", rising(9 * MB), flat(0), size=50)
    text = heapsamp("leaks", simulate_python(tmp_path, keeping, dropping)).stdout
    assert "Kept growing" in text and "realloc" not in text


def test_an_extension_is_blamed_for_the_small_objects_that_it_loses(stage):
    module = build("python/extension.c", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}")
    script = "import extension\nfor n in range(20000): extension.measure('%0100d' % n)"
    [site] = leaks_of(stage, DEBIAN, "-c", script, env={"PYTHONPATH": str(module.parent)})
    assert place_of(site)[1] == marked_line("python/extension.c", "leak") and site["reach"] == "lost"
    assert site["lost_bytes"] == pytest.approx(20000 * 133, rel=0.05)
    assert functions(site)[:3] == ["PyBytes_FromString", "measure_name", "<module>"]


@pytest.mark.parametrize("version", ["debian", "3.9", "3.12", "3.14t", "3.15"])
def test_a_healthy_program_loses_nothing_and_gives_the_same_result(stage, version):
    command = [python(version), SCRIPTS / "healthy.py"]
    done = profile(command, stage.folder, reach=1, scan_interval="250ms", sample_interval="16K", seed=1)
    assert done.stdout.split() == ["21325334300", *["62499750000"] * (version == "debian")]
    report = heapsamp_json("leaks", stage.folder)
    assert [site for site in report["sites"] if site["verdict"] == "leak"] == []
    assert not any(run["unplaced_lost_bytes"] for run in report["runs"])

    # The scan itself, of every block: numpy's import loses 6 KiB, as valgrind confirms.
    snapshot = last_snapshot(stage.folder)
    scan = snapshot.records["scan"]
    assert int(scan["lost_bytes"]) < (16384 if version == "debian" else 1024)
    assert int(scan["blocks"]) > 50000 or version.endswith("t")
    workers = [last_snapshot(stage.folder, prefix) for prefix in child_prefixes(stage.folder)]
    kept = [site for worker in workers for site in sites_at(worker, line_of("healthy.py", "worker"))]
    assert add(kept)[1] == pytest.approx(4000 * 455, rel=0.4)
    if version == "debian":
        assert add(sites_at(snapshot, line_of("healthy.py", "product")))[3] == pytest.approx(2e6, rel=0.03)


@pytest.mark.parametrize("version, allocator", [("debian", "pymalloc"), ("debian", "malloc"),
                                                ("3.12", "pymalloc"), ("3.14t", "mimalloc")])
def test_a_block_whose_address_is_an_integer_is_held(stage, version, allocator):
    # The dropped blocks are large enough to be mapped. In a low heap, plain data may point into them.
    script = ("import ctypes\nmalloc = ctypes.CDLL(None).malloc; malloc.restype = ctypes.c_void_p\n"
              "kept = [malloc(size) + 8 for size in [20000, 200000] * 20]\n"
              "for _ in range(40): malloc(2000000)")
    profile([python(version), "-c", script], stage.folder, reach=1, scan_interval="off",
            sample_interval="1K", PYTHONMALLOC=allocator)
    snapshot = last_snapshot(stage.folder)
    kept, dropped = (sum(int(site.reach.get("lost", "0,0").split(",")[1])
                         for site in sites_at(snapshot, ("<string>", line))) for line in (3, 4))
    assert kept < 20000 and dropped > 30 * 2000000


def test_the_container_of_deeply_nested_objects_is_named(stage):
    script = ("import os, time\nkept = []\n"
              "for n in range(4000):\n"
              "    text = 'x' * 2000 + str(n)\n"
              "    nest = ((((((text,), n), n, n), n, n, n, n), *'abcdef'), *'abcdefgh')\n"
              "    kept.append(nest)\n"
              "    if n % 40 == 0: time.sleep(0.01)\n"
              "os._exit(0)")
    site = leaks_of(stage, DEBIAN, "-c", script)[0]
    assert place_of(site) == ("<string>", 4)
    assert max(link["size"] or 0 for link in site["holder"]["chain"]) > 4096
    assert site["members"], "the tuples"


def test_the_libraries_that_imports_load_are_no_growth_of_rss(tmp_path):
    records = ["python_frame id=1 function=_find_and_load line=1 file=<frozen%20importlib._bootstrap>"]
    for name, last_growth in [("imports", 4), ("maps", 10)]:
        for second in range(1, 11):
            memory = f"memory rss={(10 + 10 * min(second, last_growth)) << 20} anonymous={10 << 20}"
            write_snapshot(tmp_path / f"{name}.{second:04}.heap",
                           [row([0x11], (1, min(second, 4) << 20), python="0:1")],
                           records=[memory, *records], elapsed=second)
    assert "does not explain" not in heapsamp("leaks", tmp_path / "imports").stdout
    assert "does not explain" in heapsamp("leaks", tmp_path / "maps").stdout


def test_the_last_scan_comes_before_finalization_frees_anything(stage):
    profile([DEBIAN, "-c", "kept = [str(n) for n in range(200000)]"], stage.folder, reach=1,
            scan_interval="off", sample_interval="4K")
    snapshot = last_snapshot(stage.folder)
    scanned = sum(int(site.reach.get("scanned", 0)) for site in sites_at(snapshot, ("<string>", 1)))
    assert scanned == pytest.approx(200000 * (55 + 8), rel=0.1) and snapshot.totals[1] < 1 << 20


def test_a_forked_worker_is_not_accused_of_what_it_inherits(stage):
    script = ("import os, time\nkept = []\nfor i in range(40):\n"
              "    kept += [str(n) * 50 for n in range(1000)]; time.sleep(0.005)\n"
              "if not os.fork(): os._exit(0)\nos.wait()")
    profile([DEBIAN, "-c", script], stage.folder, sample_interval="8K", seed=1)
    [child] = child_prefixes(stage.folder)
    sites = heapsamp_json("leaks", stage.folder / child)["sites"]
    assert [site["verdict"] for site in sites if site["live_bytes"] > 4e6] == ["steady"]


def test_a_slow_import_is_no_leak(stage):
    (stage.folder / "lib/site-packages").mkdir(parents=True)
    (stage.folder / "lib/site-packages/heavy.py").write_text(
        "import time\ntable = []\nfor i in range(40):\n"
        "    table += [str(n) * 50 for n in range(1000)]; time.sleep(0.005)\n")
    (stage.folder / "app.py").write_text("import heavy, os\nos._exit(0)\n")
    profile([DEBIAN, "app.py"], stage.folder, sample_interval="8K", seed=1, PYTHONPATH="lib/site-packages")
    [site] = [site for site in heapsamp_json("leaks", stage.folder)["sites"] if site["live_bytes"] > 4e6]
    assert (site["verdict"], site["blame"]) == ("steady", "<module>")


def test_a_worker_of_gunicorn_is_seen_while_it_serves(stage):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        server = stage.start(
            "/usr/bin/gunicorn", "--pythonpath", SCRIPTS, "--bind", f"fd://{listener.fileno()}",
            "service:application", pass_fds=[listener.fileno()], stderr=subprocess.DEVNULL,
            env=shim_env(live=1, live_dir=stage.live, sample_interval="16K", seed=1, **NO_CACHE))
    stage.cleanup.callback(lambda: (server.terminate(), server.wait()))
    for _ in range(300):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("GET", "/")
        assert int(connection.getresponse().read()) == server.pid
        connection.close()
    [worker] = {path.name.split("-")[1] for path in stage.leftovers()} - {str(server.pid)}
    heapsamp("dump", worker, "-o", "now.heap", **stage.options)
    site = heapsamp_json("top", stage.folder / "now.heap", "--group-by", "line")["sites"][0]
    assert place_of(site) == line_of("service.py", "served")
    assert site["value"] == pytest.approx(300 * 100 * (249 + 9), rel=0.15)
    watcher = stage.start(TOOL, "watch", worker, "--json")
    wait_for(lambda: '"language": "python"' in watcher.stdout.readline().replace('":"', '": "'), "a frame")


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    (folder / "größe.py").write_text(
        "import json, os\nclass Заказ:\n    def load(self):\n"
        "        return json.loads('\"%s\"' % ('x' * 9000000))\nkept = Заказ().load()\nos._exit(0)\n")
    profile([DEBIAN, folder / "größe.py"], folder, sample_interval="256K")
    return series(folder)[-1]


def test_the_interpreters_frames_are_folded_unless_asked_for(snapshot):
    site = heapsamp_json("top", snapshot)["sites"][0]
    assert site["blame"] == "Заказ.load"
    assert [frame["function"] for frame in site["stack"] if frame["language"] == "python"] == [
        "JSONDecoder.raw_decode", "JSONDecoder.decode", "loads", "Заказ.load", "<module>"]
    # Only the entry of Python's C API that the JSON module called is left.
    assert not any("bin/python" in (frame["module"] or "") for frame in site["stack"][1:])
    assert re.search(r"Заказ.load  größe.py:4$", heapsamp("top", snapshot).stdout, re.M)

    site = heapsamp_json("top", snapshot, "--python-internals")["sites"][0]
    names = functions(site)
    assert site["blame"] == "Заказ.load"
    assert names[names.index("<module>") + 1] == "_PyEval_EvalFrameDefault"
    assert site["stack"][0]["language"] is None


@pytest.mark.parametrize("format", ["pprof", "folded", "heapprofile", "cpuprofile"])
def test_every_format_has_the_names(snapshot, tmp_path, format):
    heapsamp("convert", snapshot, "--to", format, "-o", tmp_path / "out")
    site = heapsamp_json("top", tmp_path / "out")["sites"][0]
    assert "loads Заказ.load <module>" in " ".join(functions(site))
    if format == "pprof":
        assert site["blame"] == "Заказ.load" and any(frame["language"] for frame in site["stack"])
        assert re.search(r"Заказ.load \S+/größe.py:4", go_pprof("-top", "-lines", tmp_path / "out"))


def test_gos_pprof_still_reads_the_snapshot(snapshot):
    assert pprof_rows(snapshot)["total"] == last_snapshot(snapshot.parent).totals[1] > 9000000


@pytest.mark.parametrize("frames", ["3:1", "1:1,0:1", "x"])
def test_a_frame_that_has_no_place_is_refused(tmp_path, frames):
    path = write_snapshot(tmp_path / "bad.heap", [row([0x10, 0x20], (1, 8), id=1, python=frames)],
                          records=["python_frame id=1 line=2 function=f file=a.py"])
    assert "the value of 'python' is malformed" in refusal("top", path)


def test_a_stray_word_that_an_earlier_release_took_for_a_frame_is_passed_over(tmp_path):
    path = write_snapshot(tmp_path / "old.heap", [row([0x10, 0x20], (1, 8), id=1, python="1:1,2:2779096485")],
                          records=["python_frame id=1 line=2 function=f file=a.py"])
    [site] = heapsamp_json("top", path)["sites"]
    assert [frame["function"] == "f" for frame in site["stack"]] == [False, True, False]
