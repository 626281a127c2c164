"""Says where a release's files lie in a repository, and verifies them there.

The release is in one folder, byte for byte. Its LeRobot train split is at the top too, which is where
`LeRobotDataset("OWNER/NAME")` reads, so that call never loads val or test. The Hub stores equal files once.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import override

from egodata_assets.core.errors import EgodataError
from egodata_assets.core.hub.address import HubAddress
from egodata_assets.core.hub.source import RELEASE_FOLDER, HubSource, open_hub
from egodata_assets.release import folder
from egodata_assets.release.folder import CHECKSUM_LIST, Verification

CARD = "README.md"
ATTRIBUTES = ".gitattributes"  # the Hub's own
LEROBOT_TAG = "v3.0"  # the revision that LeRobot loads unless it is given another
TRAIN = "lerobot/train/"
_LOADED = ("data/", "meta/", "videos/")


def tag_of(version: str) -> str:
    """Return a version's own tag. It is no bare number, which LeRobot would take for a version of its format."""
    return f"release-{version}"


def places_of(file: str) -> list[str]:
    """Return the paths in the repository at which one of a release's files lies."""
    is_loaded = file.startswith(tuple(TRAIN + name for name in _LOADED))
    return [f"{RELEASE_FOLDER}/{file}", *[file.removeprefix(TRAIN)] * is_loaded]


def loading_calls(repository: str, splits: Iterable[str], revision: str | None = None) -> dict[str, str]:
    """Return the Python that loads each split."""
    start = f'LeRobotDataset("{repository}"' + f', revision="{revision}"' * bool(revision)
    return {
        split: start + f', subfolder="{RELEASE_FOLDER}/lerobot/{split}"' * (split != "train") + ")" for split in splits
    }


@dataclass(frozen=True)
class _ReadOnce(HubSource):
    """A source that keeps no file after it is read, so that verifying needs room for one at a time."""

    @override
    def chunks(self, key: str) -> Iterator[bytes]:
        yield from super().chunks(key)
        self.discard(key)


def verify(address: HubAddress, scratch: Path | None = None) -> Verification:
    """Read a published release back, and check that what LeRobot loads from the top is its train split."""
    hub = open_hub(replace(address, path=""), scratch)
    if address.path not in ("", RELEASE_FOLDER) or f"{RELEASE_FOLDER}/{CHECKSUM_LIST}" not in hub.files:
        raise EgodataError(
            f"{address} has no {RELEASE_FOLDER}/{CHECKSUM_LIST}. Name a repository that `release publish` wrote to."
        )
    verification = folder.verify(_ReadOnce(hub.repository, hub.path, hub.downloads, None), RELEASE_FOLDER)
    blobs = {path: file.blob for path, file in hub.files.items()}
    inside = [path.removeprefix(f"{RELEASE_FOLDER}/") for path in blobs if path.startswith(f"{RELEASE_FOLDER}/")]
    expected = {top: blobs[first] for first, *others in map(places_of, inside) for top in others}
    loaded = sorted({*expected, *(path for path in blobs if path.startswith(_LOADED))})
    differing = [path for path in loaded if blobs.get(path) != expected.get(path)]
    problems = [f"{path}: not as in the release's train split" for path in differing]
    return replace(verification, problems=[*verification.problems, *problems])
