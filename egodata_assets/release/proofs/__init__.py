"""Proves a release by opening its files in the tools that its users run.

Those tools are slow to import, so the proofs run in subprocesses.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby
from pathlib import Path

from egodata_assets.core import progress, settings
from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.machine import machine_fault
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.release import Contents, Findings
from egodata_assets.core.subprocesses import most_processes

VERSION = 2
FINDINGS = "findings.json"
# Each of these is a module of this package. Any other proof is of the format in its name.
TABLES, CROISSANT, ISAAC, TRAINING = "expectations", "croissant", "isaac_groot", "train_smoke"
FORMAT_PREFIX = "format-"
_SEPARATE_LABELS = {  # each gets its own process: TensorFlow crashes beside PyTorch, and a checkout may shadow imports
    f"{FORMAT_PREFIX}rlds": "Loading the release in TFDS",
    ISAAC: "Loading the release in Isaac-GR00T",
    TRAINING: "Training for a few steps",
}
_SHARED_LABEL = "Loading the release in its loaders"


class ProofProcessError(EgodataError):
    """A proof's process that failed. The message is the last line of its error output."""


def required_proofs(contents: Contents) -> list[str]:
    """Return the proofs that a release must pass before it can be approved."""
    return [TABLES, CROISSANT, *(FORMAT_PREFIX + name for name in contents.written)]


def available_proofs(contents: Contents, *, trains: bool) -> list[str]:
    """Return the required proofs, with Isaac-GR00T's if it applies and can run here, and training if asked for."""
    has_checkout = "groot" in contents.written and groot_checkout()
    return [*required_proofs(contents), *[ISAAC] * bool(has_checkout), *[TRAINING] * trains]


def groot_checkout() -> Path | None:
    """Return the Isaac-GR00T checkout that EGODATA_GROOT names, or None if it is unset. Raise if it is not one."""
    checkout = settings.groot_checkout()
    if checkout and not (checkout / "gr00t/data/dataset/lerobot_episode_loader.py").is_file():
        raise UsageError(
            f"EGODATA_GROOT is {checkout}, which is not a checkout of Isaac-GR00T N1.7. Correct it, or unset it."
        )
    return checkout


def working_folder(program: str, version: str) -> str:
    """Return the lake folder for what is made after a version's record: its outline, proofs and seal."""
    return f"working/_releases/{program}/{version}"


def record_key(release: Derived[Contents], name: str) -> str:
    """Return the key of a proof's record. It omits the step's version, so that a later egodata still finds it."""
    return f"{working_folder(release.result.plan.program, release.result.plan.version)}/{name}/record.json"


def stored_results(lake: Lake, release: Derived[Contents]) -> dict[str, Derived[Findings]]:
    """Return the results of the proofs that have run, by name."""
    results = {
        name: lake.derived(record_key(release, name), Findings)
        for name in (*required_proofs(release.result), ISAAC, TRAINING)
    }
    return {name: result for name, result in results.items() if result}


def unproven(lake: Lake, release: Derived[Contents], proof_names: Sequence[str]) -> list[str]:
    """Return those of the proofs that have no result yet."""
    return [name for name in proof_names if not lake.store.entry(record_key(release, name))]


def run_proofs(lake: Lake, release: Derived[Contents], proof_names: Sequence[str]) -> None:
    """Run those of the proofs that have no result yet, on this machine, and store their findings.

    A proof that cannot run raises and stores nothing, so the next build tries again.
    """
    if remaining := unproven(lake, release, proof_names):
        with lake.new_folder() as scratch:
            for name in run_side_by_side(lake, release, remaining, release.files, scratch):
                store_findings(lake, release, name, partial(collect_output, scratch / name))


def store_findings(lake: Lake, release: Derived[Contents], name: str, make: Callable[[Path], Findings]) -> None:
    """Commit a proof's findings, with the evidence that `make` writes into the given folder."""
    lake.commit(record_key(release, name), Step(name, VERSION, {"release": release.folder}), Findings, make)


def run_side_by_side(
    lake: Lake, release: Derived[Contents], proof_names: Sequence[str], files: Collection[str], scratch: Path
) -> Iterator[str]:
    """Run proofs on these files of a release, and yield each one's name once its output is in SCRATCH/NAME."""
    ordered = sorted(proof_names, key=_SEPARATE_LABELS.__contains__)
    groups = {label: list(names) for label, names in groupby(ordered, lambda n: _SEPARATE_LABELS.get(n, _SHARED_LABEL))}
    folder = link_locally(lake, release, files, scratch / "release")
    # A fresh cache, or `datasets` could answer from an older file. The Hub is never called.
    # A batch of the loader's is too small to share among threads, which would only spin.
    offline = {
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(scratch),
        "HF_DATASETS_CACHE": str(scratch),
    }
    arguments = [lake.store.url(), release.location, str(folder), str(scratch)]
    threads = ThreadPoolExecutor(max(most_processes(), 1))
    try:
        runs = {
            label: threads.submit(run_in_subprocess, [*arguments, *names], offline) for label, names in groups.items()
        }
        for label, names in groups.items():
            with progress.task(label, None):
                try:
                    runs[label].result()
                except ProofProcessError as error:
                    failure = EgodataError(f"{label} could not run: {error}. Fix that, then build again.")
                    raise machine_fault(failure) or failure from None
            yield from names
    finally:
        threads.shutdown(cancel_futures=True)


def run_in_subprocess(arguments: Sequence[str], environment: Mapping[str, str]) -> None:
    """Run proofs in a new Python process. Raise `ProofProcessError` if it fails."""
    command = [sys.executable, "-P", "-m", __name__, *arguments]
    done = subprocess.run(
        command,
        env={**os.environ, **settings.place_variables(), **environment},
        capture_output=True,
        errors="replace",
        check=False,
    )
    if done.returncode:
        raise ProofProcessError((done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1])


def collect_output(output: Path, into: Path) -> Findings:
    """Copy the evidence in a proof's output into a folder, and return its findings."""
    shutil.copytree(output, into, ignore=shutil.ignore_patterns(FINDINGS), dirs_exist_ok=True)
    return Findings.model_validate_json((output / FINDINGS).read_bytes())


def link_locally[T: Record](lake: Lake, record: Derived[T], files: Collection[str], target: Path) -> Path:
    """Link a step's files into a local folder. Each is verified first, as findings are bound to its checksum."""
    for name, path in zip(files, lake.map(partial(lake.payload, record), files), strict=True):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).symlink_to(path)
    return target
