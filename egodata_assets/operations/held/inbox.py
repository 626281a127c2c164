"""Lists the uploads in the lake's inbox that have not been taken, each with what a person can do about it."""

from dataclasses import dataclass

from egodata_assets.capture.ingest import inbox
from egodata_assets.core.lake import Lake
from egodata_assets.labels import inbox as label_inbox

# By how the reason ends, since it may begin with a file's name.
_REMEDIES = {
    "is still being written": "Wait for the copy to end. If it broke off, delete it and copy it again.",
    "its manifest has not arrived": "Put a `capture.yaml` into that folder. It may be empty.",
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
    stuck = [
        WaitingUpload(
            name,
            f"{why.removesuffix('. Delete it')}.",
            next((remedy for ending, remedy in _REMEDIES.items() if why.endswith(ending)), ""),
            needs_manifest=why == "its manifest has not arrived",
        )
        for name, why in scan.waiting.items()
    ]
    retried = "Correct the file and put it there again. Labels that wait for a capture or a right are tried again."
    stuck += [
        WaitingUpload(name, f"not all its labels were taken. {why}", retried) for name, why in label_faults.items()
    ]
    ready = [*map(inbox.name_of, scan.ready), *(file.name for file in label_files)]
    return [*stuck, *(WaitingUpload(name, "it is complete.", "The next run takes it.", True) for name in ready)]
