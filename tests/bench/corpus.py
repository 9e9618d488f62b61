"""Whether `run` and then `leaks`, with no flags, give the right answer for the programs in tests/corpus."""
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Optional

import harness

Json = dict[str, Any]
CASES = harness.ROOT / "tests/corpus"
SECONDS = 120


def output_of(command: list[str], folder: str, case: Json) -> str:
    """A case may start servers and clients, so its whole process group is ended afterwards."""
    env = {"PATH": "/usr/bin:/bin", "HOME": folder, "LC_ALL": "C.UTF-8", **case["env"]}
    with subprocess.Popen(command, cwd=folder, env=env, text=True, start_new_session=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            output, complaint = child.communicate(timeout=SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
    if child.returncode:
        raise RuntimeError(f"{' '.join(command)} failed in a case ({case['what']}): {complaint}")
    return output


def leaks_of(folder: str, case: Json) -> list[Json]:
    prefix = os.path.join(tempfile.mkdtemp(dir=folder), "heap")
    if case["prints"] not in output_of([harness.TOOL, "run", "-o", prefix, "--", *case["run"]], folder, case):
        raise RuntimeError(f"a case did not print {case['prints']!r}")
    sites = json.loads(output_of([harness.TOOL, "leaks", prefix, "--json"], folder, case))["sites"]
    return [site for site in sites if site["verdict"] == "leak"]


def bytes_of(rows: list[Json]) -> int:
    return sum(max(row["live_bytes"], row["growth_bytes"] or 0, row["lost_bytes"] or 0) for row in rows)


def mistake_in(rows: list[Json], case: Json) -> Optional[str]:
    if not case["leaks"]:
        is_quiet = bytes_of(rows) <= 1.2 * case["lost_bytes"] + 4096
        return None if is_quiet else f"{bytes_of(rows):,} B called a leak"
    (truth,) = case["leaks"]
    if not rows:
        return "no leak"
    if re.split(r"::|\.", rows[0]["blame"])[-1] != truth["blame"]:
        return f"blamed `{rows[0]['blame']}`"
    if rows[0]["reach"] != truth["kind"]:
        return f"not called {truth['kind']}"
    if abs(bytes_of(rows[:1]) / truth["bytes"] - 1) > case.get("tolerance", 0.15):
        return f"{bytes_of(rows[:1]):,} B, not {truth['bytes']:,}"
    if bytes_of(rows[1:]) >= max(0.05 * truth["bytes"], 16384):
        return f"{bytes_of(rows[1:]):,} B in other rows"
    return None


def mistakes_of(source: Path, rounds: int) -> list[str]:
    case = json.loads((source / "case.json").read_text())
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(source, folder, dirs_exist_ok=True)
        output_of(["sh", "-ec", case["build"] or ""], folder, case)
        return list(filter(None, (mistake_in(leaks_of(folder, case), case) for _ in range(rounds))))


def measure(rounds: int) -> None:
    mistakes = {path.parent.name: mistakes_of(path.parent, rounds)
                for path in sorted(CASES.glob("*/case.json"))}
    harness.print_table("Leaking and healthy programs", ["Case", "Right", "Mistakes"], [
        [name, f"{rounds - len(found)} of {rounds}", "; ".join(found)] for name, found in mistakes.items()])
    harness.print_target(f"all {len(mistakes)} programs get the right answer in every run",
                         not any(mistakes.values()))
