"""Finds a release's files for training on this machine, unless it may no longer be used."""

import shutil
from pathlib import Path

from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.checksums import checksum_of
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import recall, versions
from egodata_assets.release.late_redactions import newly_redacted_captures
from egodata_assets.release.versions import ReleaseName


def current_state(lake: Lake, name: ReleaseName) -> str:
    """Return a version's state, counting a right that was lost and that no run has recorded yet."""
    if lake.store.entry(name.erasure):
        return "erased"
    affected = recall.affected(lake, user_programs()).get(name)
    return affected[0].state_if_rights_lost if affected else versions.load_summary(lake, name).state


def local_dataset(lake: Lake, name: ReleaseName, split: str, into: Path | None = None) -> Path:
    """Return the folder of one split's LeRobot dataset. With `into`, it is a verified copy below that folder."""
    record = versions.load(lake, name).record
    if (state := current_state(lake, name)) not in ("candidate", "approved"):
        raise EgodataError(f"{name} is {state}, and must not be used. `egodata release list` has more.")
    if hidden := newly_redacted_captures(lake, record.result.plan):
        raise EgodataError(
            f"A reviewer has since hidden more of {some_of(hidden)} than {name} does. Build a new version."
        )
    folders = {str(key): folder for key, folder in record.result.exports["lerobot"].items()}
    if split not in folders:
        raise UsageError(f"{name} has no split {split!r}. It has: {', '.join(folders)}.")
    if into is None:
        if not lake.is_local:
            raise UsageError(f"{name} is in a bucket. Give `into`, a folder to download it to.")
        return Path(lake.store.url(f"{record.folder}/{folders[split]}"))
    root = into / f"{name.program}-{name.version}-{record.result.plan.digest[:12]}"
    files = {file: checksum for file, checksum in record.files.items() if file.startswith(f"{folders[split]}/")}
    with progress.task(f"Copying {name}", sum(checksum.size_bytes for checksum in files.values())) as advance:
        for file, checksum in files.items():
            if not ((target := root / file).exists() and checksum_of(target) == checksum):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(lake.payload(record, file), target)
                lake.store.uncache(f"{record.folder}/{file}", lake.scratch)
            advance(checksum.size_bytes)
    return root / folders[split]
