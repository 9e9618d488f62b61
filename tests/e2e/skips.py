"""The only reasons to skip a test. Any other skip fails, so that a missing package is never silent."""
import re

ALLOWED = {
    r"is not allowed here|are not allowed here": "containers and kernels may forbid it",
    r"only root can change user|acting as another user needs root": "the suite also runs unprivileged",
    r"folder is mounted nosuid": "a property of the machine",
    r"it crashes under any replacement allocator": "there is nothing to compare with",
    r"shared/public is absent|the public profiles are absent": "other projects' files are not in this one",
    r"micromamba is not installed": "Debian has one version of Python, and conda-forge the others",
}


def fail_unless_allowed(report):
    if not report.skipped:
        return
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
    if not any(re.search(pattern, reason) for pattern in ALLOWED):
        report.outcome = "failed"
        report.longrepr = f"{reason}\nThis is not among the reasons in tests/e2e/skips.py."
