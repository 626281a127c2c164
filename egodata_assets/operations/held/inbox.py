"""Lists the uploads in the lake's inbox that have not been taken, each with what a person can do about it."""

from dataclasses import dataclass

from egodata_assets.capture.ingest import inbox
from egodata_assets.capture.ingest.listing import folders_above
from egodata_assets.core.lake import Lake
from egodata_assets.labels import inbox as label_inbox
from egodata_assets.sources.readers import reader_for

_NO_MANIFEST = "its manifest has not arrived"
_MOST_LOOKED_INTO = 20  # folders, each of which costs requests to the lake
# By how the reason ends, since it may begin with a file's name.
_REMEDIES = {
    "is still being written": "Wait for the copy to end. If it broke off, delete it and copy it again.",
    _NO_MANIFEST: "Put a `capture.yaml` into that folder. It may be empty.",
    "which has not arrived": "Put that file into the folder, or take it out of the manifest.",
    "no recording has arrived beside its manifest": "Put the recording into that folder.",
    "says why": "Once its missing or damaged files are there, it is taken.",
    "Delete it": "Delete it from the inbox. A bucket needs the erasure role for that.",
}


@dataclass(frozen=True)
class WaitingUpload:
    """An upload in the inbox."""

    name: str
    why: str
    remedy: str
    is_ready: bool = False  # the next run takes it
    needs_manifest: bool = False


def waiting_uploads(lake: Lake) -> list[WaitingUpload]:
    """Return the uploads that need a person first, and then those that need only a run."""
    scan = inbox.scan_inbox(lake)
    label_files, label_faults = label_inbox.survey(lake, scan)
    lacking = [name for name, why in scan.waiting.items() if why == _NO_MANIFEST]
    # Each folder of a LeRobot dataset waits by itself, and one manifest at its top is what all of them need.
    datasets = {name.removesuffix("/meta") for name in lacking if name.endswith("/meta")}
    folders = dict.fromkeys(next((top for top in folders_above(name) if top in datasets), name) for name in lacking)
    stuck = [
        WaitingUpload(name, f"{why.removesuffix('. Delete it')}.", _remedy(why))
        for name, why in scan.waiting.items()
        if why != _NO_MANIFEST
    ]
    stuck += [
        WaitingUpload(name, f"{_NO_MANIFEST}.", _remedy(_NO_MANIFEST), needs_manifest=True)
        for number, name in enumerate(folders)
        if number >= _MOST_LOOKED_INTO or not _was_ingested_by_hand(lake, name)
    ]
    retried = "Correct the file and put it there again. Labels that wait for a capture or a right are tried again."
    stuck += [
        WaitingUpload(name, f"not all its labels were taken. {why}", retried) for name, why in label_faults.items()
    ]
    ready = [*map(inbox.name_of, scan.ready), *(file.name for file in label_files)]
    return [*stuck, *(WaitingUpload(name, "it is complete.", "The next run takes it.", True) for name in ready)]


def _remedy(why: str) -> str:
    return next((remedy for ending, remedy in _REMEDIES.items() if why.endswith(ending)), "")


def _was_ingested_by_hand(lake: Lake, folder: str) -> bool:
    recordings = [entry for entry in lake.store.list(f"{inbox.INBOX}/{folder}", hidden=False) if reader_for(entry.key)]
    return bool(recordings) and all(lake.store.entry(lake.copy_receipt(lake.store, entry)) for entry in recordings)
