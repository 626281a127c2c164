"""Examinations of a release's files by the tools that its users run. They are slow to import, so they run apart."""

import os
import subprocess
import sys
from pathlib import Path

from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.records.release import Contents, Findings
from egodata_assets.release.folder import CHECKSUM_LIST

TABLES, LOADER = "expectations", "lerobot_loader"  # the modules beside this one
_VERSIONS = {TABLES: 1, LOADER: 1}
_LABELS = {TABLES: "Checking the tables with Great Expectations", LOADER: "Proving it in LeRobotDataset"}


def stored(lake: Lake, release: Derived[Contents], examination: str) -> Derived[Findings] | None:
    return lake.derived(lake.location_of(_owner(release), _step(release, examination)), Findings)


def examine(lake: Lake, release: Derived[Contents], examination: str) -> Derived[Findings]:
    """Only findings are stored. If the examination cannot run, that is an error, and the next build tries again."""

    def run(_: Path) -> Findings:
        with lake.new_folder() as scratch, progress.task(_LABELS[examination], None):
            # A fresh cache, as `datasets` would otherwise answer from an older file; and never a call to the Hub.
            environment = os.environ | {
                "HF_HUB_OFFLINE": "1",
                "HF_HOME": str(scratch),
                "HF_DATASETS_CACHE": str(scratch),
            }
            answer, folder = scratch / "findings.json", _on_this_machine(lake, release, scratch / "release")
            command = [
                sys.executable,
                "-P",
                "-m",
                __name__,
                examination,
                lake.store.url(),
                release.location,
                folder,
                answer,
            ]
            done = subprocess.run(
                list(map(str, command)), env=environment, capture_output=True, errors="replace", check=False
            )
            if done.returncode or not answer.exists():
                said = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
                raise EgodataError(f"{_LABELS[examination]} could not run: {said}. Mend that, then build again.")
            return Findings.model_validate_json(answer.read_bytes())

    return lake.derive(_owner(release), _step(release, examination), Findings, run)


def _owner(release: Derived[Contents]) -> str:
    return f"_releases/{release.result.plan.program}/{release.result.plan.version}"


def _step(release: Derived[Contents], examination: str) -> Step:
    inputs = {"release": release.key, "checksum_list": release.files[CHECKSUM_LIST].sha256}
    return Step(examination, _VERSIONS[examination], inputs)


def _on_this_machine(lake: Lake, release: Derived[Contents], target: Path) -> Path:
    """Every file is checked against the record first, since the findings are bound to those checksums."""
    for name in release.files:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).symlink_to(lake.payload(release, name))
    return target
