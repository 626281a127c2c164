"""Examinations of a release's files by the tools that its users run. They are slow to import, so they run apart."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

from egodata_assets.core import progress, settings
from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.machine import machine_fault
from egodata_assets.core.records.release import Contents, Findings

VERSION = 2
FINDINGS = "findings.json"
# Each of these is a module beside this one. Any other examination is of the format that it is named after.
TABLES, CROISSANT, ISAAC, TRAINING = "expectations", "croissant", "isaac_groot", "train_smoke"
OF_A_FORMAT = "format-"
_APART = {  # TensorFlow aborts beside PyTorch, and a checkout may change what it imports
    TABLES: "Checking the tables with Great Expectations",
    f"{OF_A_FORMAT}rlds": "Proving it in TFDS",
    ISAAC: "Proving it in Isaac-GR00T",
    TRAINING: "Training for a few steps",
}
_TOGETHER = "Proving it in its loaders"


def needed(contents: Contents) -> list[str]:
    """Those without which a release is unproven."""
    return [TABLES, CROISSANT, *(OF_A_FORMAT + name for name in contents.written)]


def possible(contents: Contents, *, trains: bool) -> list[str]:
    """On this machine."""
    has_checkout = "groot" in contents.written and groot_checkout()
    return [*needed(contents), *[ISAAC] * bool(has_checkout), *[TRAINING] * trains]


def groot_checkout() -> Path | None:
    checkout = settings.groot_checkout()
    if checkout and not (checkout / "gr00t/data/dataset/lerobot_episode_loader.py").is_file():
        raise UsageError(
            f"EGODATA_GROOT is {checkout}, which is no checkout of Isaac-GR00T N1.7. Correct it, or unset it."
        )
    return checkout


def folder_of(program: str, version: str) -> str:
    """What is made of a version once its record is written."""
    return f"working/_releases/{program}/{version}"


def place_of(release: Derived[Contents], name: str) -> str:
    """It has no version in it, so that a later egodata still finds what was proven."""
    return f"{folder_of(release.result.plan.program, release.result.plan.version)}/{name}/record.json"


def stored(lake: Lake, release: Derived[Contents]) -> dict[str, Derived[Findings]]:
    found = {
        name: lake.derived(place_of(release, name), Findings) for name in (*needed(release.result), ISAAC, TRAINING)
    }
    return {name: each for name, each in found.items() if each}


def examine(lake: Lake, release: Derived[Contents], examinations: Sequence[str]) -> None:
    """Only findings are stored. If an examination cannot run, that is an error, and the next build tries again."""
    open_ones = [name for name in examinations if not lake.store.entry(place_of(release, name))]
    for label, group in groupby(sorted(open_ones, key=_APART.__contains__), lambda name: _APART.get(name, _TOGETHER)):
        names = list(group)
        with lake.new_folder() as scratch, progress.task(label, None):
            folder = _on_this_machine(lake, release, scratch / "release")
            # A fresh cache, as `datasets` would otherwise answer from an older file; and never a call to the Hub.
            offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(scratch), "HF_DATASETS_CACHE": str(scratch)}
            if said := run_in_subprocess(
                [lake.store.url(), release.location, str(folder), str(scratch), *names], offline
            ):
                failure = EgodataError(f"{label} could not run: {said}. Mend that, then build again.")
                raise machine_fault(failure) or failure
            for name in names:
                step = Step(name, VERSION, {"release": release.folder})
                lake.commit(place_of(release, name), step, Findings, partial(_take_answer, scratch / name))


def run_in_subprocess(arguments: Sequence[str], environment: Mapping[str, str]) -> str | None:
    """Gives the last that it said, if it broke."""
    command = [sys.executable, "-P", "-m", __name__, *arguments]
    done = subprocess.run(
        command, env={**os.environ, **environment}, capture_output=True, errors="replace", check=False
    )
    return (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1] if done.returncode else None


def _take_answer(answer: Path, into: Path) -> Findings:
    shutil.copytree(answer, into, ignore=shutil.ignore_patterns(FINDINGS), dirs_exist_ok=True)
    return Findings.model_validate_json((answer / FINDINGS).read_bytes())


def _on_this_machine(lake: Lake, release: Derived[Contents], target: Path) -> Path:
    """Every file is checked against the record first, since the findings are bound to those checksums."""
    for name in release.files:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).symlink_to(lake.payload(release, name))
    return target
