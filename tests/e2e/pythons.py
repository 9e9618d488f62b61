"""The interpreters that the Python tests run on, and their programs."""
import shutil
import subprocess

import pytest

from support import PROGRAMS, ROOT

DEBIAN = "/usr/bin/python3"
SCRIPTS = PROGRAMS / "python"
VERSIONS = ["debian", "3.9", "3.10", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"]


def python(version):
    if version == "debian":
        return DEBIAN
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is not installed")
    return subprocess.check_output([ROOT / "scripts/fetch-python", version], text=True).strip()


def line_of(script, mark):
    """The file and the number of the line that ends with the comment `mark`."""
    lines = (SCRIPTS / script).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if line.endswith(f"# {mark}")]
    return str(SCRIPTS / script), number


def sites_at(snapshot, place):
    """The sites whose innermost Python frame is at that file and line."""
    stacks = ((site, snapshot.python_stack(site)) for site in snapshot.sites)
    return [site for site, stack in stacks if stack and stack[0][1:] == place]
