"""The debug build, which aborts if it breaks its lock order or finds its tables at odds.
The hazards run on it too, in test_shim_hazards.py."""
import itertools
import shutil
import subprocess

import pytest

from attaching import assert_ends_well, service, target, tell
from snapshot import last_snapshot
from support import BUILD, DEBUG_SHIM, build, profile
from test_shim_hazards import MODES

EVERY_FEATURE = {**MODES["timed"], **MODES["everything"], "sample_interval": 4096}


def test_attaching(tmp_path):
    tool = shutil.copy(BUILD / "heapsamp", tmp_path)
    shutil.copy(DEBUG_SHIM, tmp_path)
    with target(service()) as process:
        for _ in range(2):
            subprocess.run([tool, "attach", str(process.pid), "--duration=0", "-q"], cwd=tmp_path, check=True)
            tell(process, "routes")
        assert_ends_well(process)


@pytest.mark.parametrize("span, step", [("", 1), ("+", 5)])
def test_each_mapping_fails_in_turn_with_every_feature_on(tmp_path, span, step):
    command = [build("shim/many_threads.c")]
    for number in itertools.count(1, step):
        folder = tmp_path / str(number)
        folder.mkdir()
        done = profile(command, folder, live_dir=folder,
                       HEAPSAMP_FAIL_MAPPING=f"{number}{span}", **EVERY_FEATURE)
        snapshot = last_snapshot(folder)
        assert snapshot.trigger == "exit", number
        # Some mappings are made where there is no stderr to tell of them.
        if number > 40 and "failing a mapping" not in done.stderr:
            break
    assert snapshot.records.get("drops", {}).get("samples", "0") == "0"
