"""Debug files come from debuginfod's cache, and from a server only if DEBUGINFOD_URLS names one."""
import http.server
import os
import pty
import threading

import pytest
from builds import LEAK, assert_named, assert_unnamed, build_id, installed, split_off
from support import build
from tool import heapsamp, heapsamp_json, snapshot_of


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.server.is_silent:
            self.rfile.read()
            return
        self.directory = str(self.server.folder)
        super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    """Serves the debug file of a stripped program, of which it also has a snapshot."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.asked, server.is_silent = tmp_path / "served", [], False
        server.app = installed(tmp_path)
        server.debug_file = server.folder / f"buildid/{build_id(server.app)}/debuginfo"
        split_off(server.app, server.debug_file)
        server.snapshot = snapshot_of([server.app], tmp_path)
        server.offline = {"DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"), "no_proxy": "127.0.0.1"}
        server.online = {**server.offline, "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}"}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_download_is_found_again_without_a_server(server):
    assert_unnamed(heapsamp_json("top", server.snapshot, env=server.offline))
    assert not server.asked
    assert_named(heapsamp_json("top", server.snapshot, env=server.online))
    server.asked.clear()
    server.app.unlink()
    assert_named(heapsamp_json("top", server.snapshot, env=server.offline))
    assert not server.asked


def test_a_download_of_another_build_is_not_believed(server):
    server.debug_file.write_bytes(build(LEAK, "-DNEXT_VERSION").read_bytes())
    assert_unnamed(heapsamp_json("top", server.snapshot, env=server.online))


def test_a_slow_download_shows_progress_on_a_terminal(server):
    server.is_silent = True
    screen, terminal = pty.openpty()
    heapsamp("top", server.snapshot, env={**server.online, "DEBUGINFOD_TIMEOUT": "3"}, stderr=terminal)
    shown = os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert b"heapsamp: downloading debug information for app (" in shown


def test_a_silent_server_is_asked_once(server):
    server.is_silent = True
    server.app.unlink()
    done = heapsamp("top", server.snapshot, env={**server.online, "DEBUGINFOD_TIMEOUT": "2"})
    assert done.stderr.count("debuginfod: gave up") == 1 and "DEBUGINFOD_TIMEOUT" in done.stderr
    assert len(server.asked) == 1
