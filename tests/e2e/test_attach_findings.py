"""What `attach` makes of a leak that has several lines."""
import re

from attaching import attached, target, tell
from support import build, series, wait_for
from tool import heapsamp_json


def even_out(paths):
    """Gives each snapshot a time in step with its bytes, so that the machine's load shapes nothing."""
    for index, path in enumerate(paths):
        text = path.read_text()
        seconds = int(re.match(r"heap profile: +\d+: +(\d+)", text)[1]) / 100_000 + index / 1e6
        text = re.sub(r" births=\S+|^# births .*\n", "", text, flags=re.M)
        path.write_text(re.sub(r" elapsed=\S+", f" elapsed={seconds:.6f}", text))


def test_an_object_and_its_members_are_one_finding_without_a_scan(tmp_path):
    with target([build("live/sessions.c")]) as process:
        with attached(process.pid, tmp_path, "--no-reach", "--sample-interval=1", "--time-interval=40ms"):
            for _ in range(20):
                taken = len(series(tmp_path))
                tell(process, "")
                wait_for(lambda: len(series(tmp_path)) > taken, "the next snapshot")
    even_out(series(tmp_path))
    sites = [site for site in heapsamp_json("leaks", tmp_path / "heap")["sites"] if site["verdict"] == "leak"]
    assert [(site["blame"], len(site["members"])) for site in sites] == [("open_session", 2)]
