"""A skip for a reason that is not listed fails the suite."""
import os
import subprocess
import sys

import pytest
from support import ROOT


@pytest.mark.parametrize("test, passes", [
    ("def test(): pytest.skip('ptrace is not allowed here')", True),
    ("def test(): pytest.skip('gdb is missing')", False),
    ("@pytest.mark.skipif(True, reason='gdb is missing')\ndef test(): pass", False),
    ("pytest.importorskip('absent')", False),
])
def test_only_listed_skips_pass(tmp_path, test, passes):
    (tmp_path / "test_one.py").write_text(f"import pytest\n{test}\ndef test_other(): pass\n")
    done = subprocess.run([sys.executable, "-m", "pytest", "-p", "conftest"], cwd=tmp_path, text=True,
                          env={**os.environ, "PYTHONPATH": str(ROOT / "tests/e2e")}, capture_output=True)
    assert (done.returncode == 0, "skips.py" not in done.stdout) == (passes, passes), done.stdout
