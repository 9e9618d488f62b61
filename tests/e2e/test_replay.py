"""Real runs, recorded once by scripts/record-series, get the answer that their case.json gives."""
import json
import tarfile

import pytest

import corpus
from support import ROOT
from tool import heapsamp_json

ARCHIVES = sorted((ROOT / "tests/recorded").glob("*.tar.xz"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def test_a_recorded_run(archive, tmp_path):
    with tarfile.open(archive) as files:
        files.extractall(tmp_path)
    case = json.loads((tmp_path / "case.json").read_text())
    report = heapsamp_json("leaks", tmp_path / "heap", "--binary-dir", tmp_path)
    assert corpus.mistake_in([site for site in report["sites"] if site["verdict"] == "leak"], case) is None
    words = [run["headline"] for run in report["runs"]] + [site["evidence"] for site in report["sites"]]
    assert any(case.get("says", "") in sentence for sentence in words)
    assert any(run["unseen_bytes"] for run in report["runs"]) == case.get("is_blind", False)
