"""Sorts what was sent or named into recordings, metadata sheets, label files and the rest."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from egodata_assets.capture.ingest import discover, finding
from egodata_assets.capture.ingest.discover import Arrival, Discovery, as_text, is_manifest
from egodata_assets.capture.ingest.episode_ranges import parse_episodes
from egodata_assets.core.hub.address import is_hub_address
from egodata_assets.core.lake import Entry, Lake, open_store
from egodata_assets.core.lake.store import Source
from egodata_assets.operations.uploads.staging import StagedUpload, require_whole
from egodata_assets.sources import labels

_SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls")
_MOST_SORTED = 2000  # files of no recording that are opened, to see what they are


@dataclass(frozen=True)
class Contents:
    """What one upload or address holds."""

    root: str  # its address
    discovery: Discovery  # its `passed_over` has only what is neither a table nor a label file
    tables: dict[str, str] = field(default_factory=dict)  # where each can be read, by name
    label_files: dict[str, str] = field(default_factory=dict)

    def shortened(self, text: str) -> str:
        """Return a path or a message without the address, which the person knows or has no use for."""
        return text.replace(f"{self.root}/", "").replace(self.root, self.root.rpartition("/")[2])


def of_upload(upload: StagedUpload, *, replaces_files: bool = False) -> Contents:
    """Sort an upload as `egodata ingest` would the folder that holds its files.

    With `replaces_files`, a lone file is taken whatever it is, as when it is named with `--id`.
    """
    require_whole(upload)
    store, entries = upload.store, upload.store.list()
    if (
        replaces_files
        and len(entries) == 1
        and "/" not in (key := entries[0].key)
        and not is_manifest(store, entries[0])
    ):
        return Contents(store.url(), discover.expand(Arrival(store, key, {as_text(key): entries[0]})))
    return _sorted(store, str(store.root), discover.search_and_open(store, entries))


def at_address(lake: Lake, address: str, episodes: str = "") -> Contents:
    """Sort what lies at a path, in a bucket or on the Hub. `addresses.checked` says whether it may be read."""
    scratch = lake.scratch if is_hub_address(address) else None
    discovery = finding.find(address, lake.store.url(), parse_episodes(episodes or None), scratch)
    if scratch:
        return Contents(address.rstrip("/"), discovery)
    store = open_store(address)
    if len(discovery.arrivals) == 1 and discovery.arrivals[0].source == store.url().rstrip("/"):  # a file, or one take
        return Contents(store.url().rstrip("/").rpartition("/")[0], discovery)
    return _sorted(store, store.url().rstrip("/"), discovery)


def _sorted(store: Source, location: str, discovery: Discovery) -> Contents:
    root = store.url().rstrip("/")
    contents, others = Contents(root, discovery), set(discovery.passed_over)
    entries = {as_text(store.url(entry.key)): entry for entry in store.list()} if others else {}
    candidates = [
        path for path in others & entries.keys() if path.lower().endswith(_SHEET_SUFFIXES + labels.suffixes())
    ]
    for path in sorted(candidates, key=lambda path: (path.count("/"), path))[:_MOST_SORTED]:
        if (files := _kind_of(store, entries[path], contents)) is not None:
            files[as_text(entries[path].key)] = f"{location}/{entries[path].key}"
            others.remove(path)
    return replace(contents, discovery=replace(discovery, passed_over=sorted(others)))


def _kind_of(store: Source, entry: Entry, contents: Contents) -> dict[str, str] | None:
    name = Path(entry.key).name.lower()
    if name.endswith(labels.suffixes()) and labels.holds_labels(name, next(store.chunks(entry.key), b"")):
        return contents.label_files
    return contents.tables if name.endswith(_SHEET_SUFFIXES) else None
