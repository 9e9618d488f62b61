"""Starts a headless Firefox that stays off the network, for Selenium. Debian has no geckodriver, so this
passes Selenium's commands to Marionette, the WebDriver server inside Firefox, on loopback."""
import contextlib
import json
import shutil
import socket
import subprocess

from selenium.common.exceptions import WebDriverException
from selenium.webdriver import FirefoxOptions, Remote
from selenium.webdriver.remote.command import Command

from support import wait_for

PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.trr.mode": 5,
               "network.captive-portal-service.enabled": False, "network.connectivity-service.enabled": False,
               "devtools.console.stdout.content": True, "fission.autostart": False,
               "toolkit.legacyUserProfileCustomizations.stylesheets": True}
# Lets the window be as narrow as a phone.
WINDOW_STYLE = """:root { min-width: 0 !important }
#navigator-toolbox { position: fixed !important; visibility: hidden !important; pointer-events: none }"""
COMMANDS = {
    Command.GET: "Navigate", Command.GO_BACK: "Back", Command.GO_FORWARD: "Forward",
    Command.REFRESH: "Refresh", Command.GET_CURRENT_URL: "GetCurrentURL", Command.GET_TITLE: "GetTitle",
    Command.W3C_EXECUTE_SCRIPT: "ExecuteScript", Command.W3C_EXECUTE_SCRIPT_ASYNC: "ExecuteAsyncScript",
    Command.FIND_ELEMENTS: "FindElements", Command.CLICK_ELEMENT: "ElementClick",
    Command.SEND_KEYS_TO_ELEMENT: "ElementSendKeys", Command.GET_ELEMENT_RECT: "GetElementRect",
    Command.GET_ELEMENT_TEXT: "GetElementText", Command.GET_ELEMENT_ARIA_LABEL: "GetComputedLabel",
    Command.GET_ELEMENT_VALUE_OF_CSS_PROPERTY: "GetElementCSSValue", Command.W3C_ACTIONS: "PerformActions",
    Command.SET_WINDOW_RECT: "SetWindowRect", Command.NEW_SESSION: "NewSession",
}


class Marionette:
    """A message is its length, a colon, and JSON."""

    def __init__(self, connection):
        self.stream = connection.makefile("rwb")
        self.receive()

    def receive(self):
        length = b"".join(iter(lambda: self.stream.read(1).strip(b":"), b""))
        return json.loads(self.stream.read(int(length)))

    def execute(self, command, parameters):
        message = json.dumps([0, 1, f"WebDriver:{COMMANDS[command]}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        if error:
            raise WebDriverException(f"{error['error']}: {error['message']}")
        return result if isinstance(result, dict) and "value" in result else {"value": result}


class Firefox(Remote):
    def __init__(self, connection, output):
        super().__init__(Marionette(connection), options=FirefoxOptions())
        self.output = output
        self._is_remote = False  # Or Selenium would take typed text for a file to upload.

    def get_log(self, _):
        """What pages have reported to the console since the last call."""
        return [line for line in self.output if "file://" in line]


@contextlib.contextmanager
def start(folder):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "Firefox must be on PATH; install firefox-esr"
    lines = [f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items()]
    (folder / "user.js").write_text("".join(lines))
    (folder / "chrome").mkdir()
    (folder / "chrome/userChrome.css").write_text(WINDOW_STYLE)
    port = folder / "MarionetteActivePort"
    with open(folder / "output", "w") as written, open(folder / "output", errors="replace") as output:
        command = [program, "--headless", "--marionette", "--no-remote", "--profile", folder]
        process = subprocess.Popen(command, env={"HOME": folder, "PATH": "/usr/bin:/bin"}, stdout=written,
                                   stderr=written)
        try:
            wait_for(lambda: port.exists() and port.read_text(), "Firefox to listen", seconds=120)
            with socket.create_connection(("127.0.0.1", int(port.read_text())), timeout=120) as connection:
                yield Firefox(connection, output)
        finally:
            process.kill()
            process.wait()
