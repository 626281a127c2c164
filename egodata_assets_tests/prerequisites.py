"""What some tests need besides Python packages. Without it they are skipped, except in CI, where they fail."""

import os
import shutil
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.chaos.topology import MissingProgramError, program

ROOT = Path(__file__).parents[1]
IN_CI = os.environ.get("CI", "").lower() not in ("", "0", "false")
GET_SERVERS = "Run `make servers`, which needs micromamba and no root."


def missing(what, remedy):
    """Skip the current test, or fail it in CI."""
    (pytest.fail if IN_CI else pytest.skip)(f"Missing {what}. {remedy}")


def samples_folder():
    """Return the folder of real recordings, which are not in the repository."""
    folder = Path(os.environ.get("EGODATA_SAMPLES") or ROOT.parent / "shared/samples").resolve()
    if not folder.is_dir():
        missing("the sample recordings, which are not in the repository", "Set EGODATA_SAMPLES to their folder.")
    return folder


def model(path):
    """Return the path of a test model, if it has been downloaded."""
    if not path.exists():
        missing("the test models", "Run `make models`, which downloads them from PyPI and the Hugging Face hub.")
    return path


def chromium(playwright):
    """Return the system's Chromium or Chrome, or else Playwright's. The headless shell is the quickest."""
    for name in ("chromium-headless-shell", "chromium", "google-chrome", playwright.chromium.executable_path):
        if path := shutil.which(name):
            return path
    return missing("Chromium", "Run `.venv/bin/playwright install chromium`, or install your system's package.")


def server(name):
    """Return the path of a program that `make servers` installs."""
    try:
        return program(name)
    except MissingProgramError:
        return missing("the servers (SeaweedFS, Postgres, Redis, Caddy, Compose)", GET_SERVERS)


def seaweedfs():
    """Return the path of SeaweedFS, or None."""
    return shutil.which("weed") or shutil.which("weed", path=ROOT / ".tools/seaweedfs/bin")


def report_skips(terminal):
    """End the test report with one line for each reason why tests were skipped."""
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in terminal.stats.get("skipped", ()))
    lines = [f"{count} skipped: {reason}" for reason, count in reasons.most_common()]
    if not seaweedfs() and not IN_CI:
        lines.append(f"Missing SeaweedFS, so S3 is tested on moto's imitation of it. {GET_SERVERS}")
    if lines:
        terminal.section("what was not tested", yellow=True)
        terminal.write_line("\n".join(lines))
