"""heapsamp serve, against Go's pprof and the contract that Alloy and Parca scrape by."""
import http.client
import re
import socket
import subprocess
from collections import Counter, namedtuple

from live import kill, needs_namespaces, tell
from support import shim_env
from tool import TOOL, go_pprof, refusal

Scrape = namedtuple("Scrape", "samples functions text")


def serve(stage, process, address="127.0.0.1:0"):
    server = stage.start(TOOL, "serve", process.pid, "--listen", address)
    server.port = int(re.search(r"http://127\.0\.0\.1:(\d+)/debug/pprof/heap", server.stdout.readline())[1])
    return server


def stop(server):
    server.terminate()
    assert server.wait() == 0, server.stderr.read()


def ask(server, path, method="GET"):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request(method, path)
    return connection


def get(server, path, method="GET"):
    response = ask(server, path, method).getresponse()
    return response.status, response.read()


def decode(stage, body):
    """Samples by their addresses and labels, which is how Alloy tells them apart."""
    (stage.folder / "scrape.pb.gz").write_bytes(body)
    text = go_pprof("-raw", "-symbolize=none", stage.folder / "scrape.pb.gz")
    places = {id: rest for id, *rest in re.findall(r"^ *(\d+): (0x\w+) (?:M=\d+ )?(\S+)", text, re.M)}
    samples, functions = {}, Counter()
    for values, ids, labels in re.findall(r"^((?: +-?\d+){4}): ([\d ]+)\n((?: +\w+:\[.*\n)*)", text, re.M):
        key = tuple(places[id][0] for id in ids.split()), labels.strip()
        assert key not in samples
        samples[key] = [int(value) for value in values.split()]
        functions[places[ids.split()[0]][1]] += samples[key][1]
    return Scrape(samples, functions, text)


def scrape(stage, server, path="/debug/pprof/allocs"):
    status, body = get(server, path)
    assert status == 200, body
    return decode(stage, body)


def test_go_pprof_names_a_leak(stage, monkeypatch):
    monkeypatch.setenv("PPROF_TMPDIR", str(stage.folder))
    server = serve(stage, stage.start_puppet("churn=50", "leak=100"))
    for route, type, function in [
        ("heap", "inuse_space", "leak_requests"),
        ("allocs", "alloc_space", "churn_buffers"),
    ]:
        text = go_pprof("-top", f"http://127.0.0.1:{server.port}/debug/pprof/{route}")
        assert f"Type: {type}" in text and re.search(r"cum%\n.* (\w+)\n", text)[1] == function
    stop(server)


def test_python_lines_have_addresses_of_their_own(stage):
    script = "a = bytes(1 << 20)\nb = bytes(3 << 20)\nprint(flush=True)\ninput()"
    env = shim_env(live=1, live_dir=stage.live, sample_interval=1)
    process = stage.start("/usr/bin/python3", "-c", script, env=env)
    process.stdout.readline()
    server = serve(stage, process)
    first, second = scrape(stage, server), scrape(stage, server)
    assert {1, 3} <= {values[3] >> 20 for values in first.samples.values()}
    assert first.samples.keys() <= second.samples.keys()
    stop(server)


def test_scrapes_subtract_as_alloy_does(stage):
    process = stage.start_puppet("busy=2", "leak=5", sample_interval="auto")
    server = serve(stage, process)
    first = scrape(stage, server)
    tell(process, "cache")
    second = scrape(stage, server)
    assert "alloc_objects/count alloc_space/bytes[dflt] inuse_objects/count inuse_space/bytes" in second.text
    assert (
        "PeriodType: space bytes" in second.text and "Time:" in second.text and "Duration" not in second.text
    )
    for key, values in first.samples.items():
        assert second.samples[key][0] >= values[0] and second.samples[key][1] >= values[1]
    change = second.functions - first.functions
    assert change["fill_cache"] == 30000000 and change["branch"] > 0 and "leak_requests" not in change
    stop(server)


def test_seconds_gives_the_change(stage):
    server = serve(stage, stage.start_puppet("cache", "worker=w"))
    change = scrape(stage, server, "/debug/pprof/allocs?seconds=1")
    assert set(change.functions) == {"churn_buffers"} and change.functions["churn_buffers"] % 1000000 == 0
    assert "Duration:" in change.text
    stop(server)


def test_slow_and_malformed_clients_block_nobody(stage):
    server = serve(stage, stage.start_puppet("cache"))
    waiting = [ask(server, "/debug/pprof/heap?seconds=3000") for _ in range(3)]
    for text in [
        b"",
        b"GET /debug/pp",
        b"\0\xff" * 500 + b"\r\n\r\n",
        b"GET /" + b"a" * 40000,
        b"GET /debug/pprof/heap HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n",
        b"GET /debug/pprof/heap HTTP/1.1\r\nHost: x\r\n\r\n" * 20,
    ] * 3:
        client = stage.cleanup.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        client.sendall(text)
    assert scrape(stage, server).functions["fill_cache"] == 30000000
    waiting[0].close()
    stop(server)


def test_other_requests_get_an_answer_in_words(stage):
    server = serve(stage, stage.start_puppet(), "0")
    for path, method, status, words in [
        ("/", "GET", 200, b"/debug/pprof/allocs"),
        ("/debug/pprof/profile", "GET", 404, b"/debug/pprof/heap"),
        ("/debug/pprof/heap", "POST", 405, b"only GET"),
        ("/debug/pprof/heap", "HEAD", 200, b""),
        *(
            (f"/debug/pprof/heap?seconds={bad}", "GET", 400, b"seconds")
            for bad in ("x", "-1", "0", "1e9", "nan")
        ),
    ]:
        answer = get(server, path, method)
        assert answer[0] == status and words in answer[1], path
    stop(server)


def test_it_follows_an_exec_and_ends_with_the_process(stage):
    process = stage.start_puppet("cache")
    server = serve(stage, process)
    tell(process, "exec")
    tell(process, "leak=2")
    functions = scrape(stage, server).functions
    assert functions["leak_requests"] == 200000 and "fill_cache" not in functions
    kill(process)
    assert server.wait() == 0 and "was killed or crashed" in server.stderr.read()


def test_bad_addresses_are_explained(stage):
    process = stage.start_puppet()
    taken = f"127.0.0.1:{serve(stage, process).port}"
    for address, words in [
        (taken, "already in use"),
        ("127.0.0.1", "should be like"),
        ("127.0.0.1:70000", "65535"),
    ]:
        assert words in refusal("serve", process.pid, "--listen", address, **stage.options)


@needs_namespaces("-n")
def test_a_bare_port_takes_both_ip_versions(stage):
    """In a network of its own, whose only interface is loopback."""
    server = stage.start("unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh",
                         TOOL, "serve", stage.start_puppet("leak=1").pid, "--listen", ":6060")
    assert "http://0.0.0.0:6060/" in server.stdout.readline()
    for host in "127.0.0.1", "::1":
        script = (f"import http.client; link = http.client.HTTPConnection('{host}', 6060); "
                  "link.request('GET', '/debug/pprof/heap'); print(link.getresponse().status)")
        command = ["nsenter", "-n", "-t", str(server.pid), "/usr/bin/python3", "-c", script]
        assert subprocess.check_output(command, text=True, timeout=60) == "200\n"
    stop(server)
