"""Real servers under load lose no request, and a leak that begins after attaching is named."""
import contextlib
import http.client
import os
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from attaching import attached, started
from support import PROGRAMS, build, wait_for
from test_shim_real_programs import free_port, is_listening
from tool import heapsamp, heapsamp_json, marked_line

LEAKS, LEAK_SIZE = 1500, 4000
PATCH = "attach/bad_request.c"


@contextlib.contextmanager
def redis_client(port):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as link, link.makefile("rb") as answers:
        def ask(word):
            link.sendall(b"SET %b value\r\n" % word.encode())
            return answers.readline() == b"+OK\r\n"
        yield ask


@contextlib.contextmanager
def http_client(port):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as link:
        def ask(word):
            link.request("GET", f"/{word}")
            return link.getresponse().read() == b"hello"
        yield ask


def find_leak(pid, client, port, folder):
    """Attaches and detaches under load, and returns the first site of the last recording."""
    is_loading = True

    def load():
        with client(port) as ask:
            return [ask("fine") for _ in iter(lambda: is_loading, False)]

    with ThreadPoolExecutor() as pool:
        answers = pool.submit(load)
        try:
            for _ in range(2):
                heapsamp("attach", pid, "--duration", "20ms", "-q", cwd=folder)
            with attached(pid, folder, "--sample-interval", "4K"), client(port) as ask:
                for number in range(LEAKS):
                    assert ask("leak")
                    time.sleep(0.007 * (number % 10 == 0))
        finally:
            is_loading = False
        assert len(answers.result()) > 100 and all(answers.result())
    site = heapsamp_json("leaks", folder / "heap")["sites"][0]
    assert site["verdict"] == "leak", site
    assert site["live_bytes"] == pytest.approx(LEAKS * LEAK_SIZE, rel=0.15), site
    return site["stack"][site["blame_frame"]]


@contextlib.contextmanager
def server(command, port, folder, **variables):
    with started(command, cwd=folder, env={**os.environ, **variables}, stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: is_listening(port), "the server")
            yield process
        finally:
            process.terminate()
            errors = process.communicate(timeout=60)[1]
        assert errors == ""


def with_leak():
    return {"LD_PRELOAD": str(build(PATCH, "-shared", "-fPIC"))}


def test_redis(tmp_path):
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with server(command, port, tmp_path, **with_leak()) as redis:
        assert find_leak(redis.pid, redis_client, port, tmp_path)["line"] == marked_line(PATCH, "leak")


def test_an_nginx_worker(tmp_path):
    port = free_port()
    paths = "".join(f"{kind}_temp_path {tmp_path}/{kind};"
                    for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; pid pid; events {{}} http {{ access_log off; keepalive_requests 100000000; {paths}"
        f"server {{ listen 127.0.0.1:{port}; return 200 hello; }} }}")
    command = ["/usr/sbin/nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "errors"]
    with server(command, port, tmp_path, **with_leak()) as master:
        with http_client(port) as ask:
            assert ask("fine")
        worker = int(subprocess.check_output(["pgrep", "-P", str(master.pid)]))
        assert find_leak(worker, http_client, port, tmp_path)["line"] == marked_line(PATCH, "leak")
    assert (tmp_path / "errors").read_text() == ""


def test_a_python_service(tmp_path):
    port, script = free_port(), PROGRAMS / "attach/server.py"
    with server(["/usr/bin/python3", script, port], port, tmp_path) as python:
        blame = find_leak(python.pid, http_client, port, tmp_path)
    assert (blame["function"], blame["language"]) == ("Handler.do_GET", "python")
    assert script.read_text().splitlines()[blame["line"] - 1].endswith("# leak")
