"""Recognises a LeRobot episode that the lake already has in other files.

A capture's identity is a digest of whole files. Those change, while the episode does not, when more episodes are
recorded into a v3.0 file or a dataset is converted. An episode is the same if its rows and its pictures are.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from weakref import WeakKeyDictionary

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import datasets
from egodata_assets.capture.ingest.discover import Arrival
from egodata_assets.core.errors import ErasedError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Checksum, digest_of, slug
from egodata_assets.core.records.custody import DatasetPart, IdentityClaim, Revision
from egodata_assets.core.subprocesses import ProcessDiedError
from egodata_assets.sources.readers import lerobot
from egodata_assets.sources.readers.base import ReadError, linked_folder
from egodata_assets.sources.readers.isolation import call_in_subprocess
from egodata_assets.sources.readers.lerobot_sameness import Contents, Likeness, compare_pictures, contents_of

_COMPARING = threading.Lock()  # there is one subprocess
_captures_by_stem: WeakKeyDictionary[Lake, dict[str, list[str]]] = WeakKeyDictionary()
_has_erased_rows: WeakKeyDictionary[Lake, bool] = WeakKeyDictionary()


@dataclass(frozen=True)
class Episode:
    """An episode's place in its dataset, and its files in the lake."""

    lake: Lake
    part: DatasetPart
    files: dict[str, Checksum]

    @classmethod
    def of(cls, lake: Lake, part: DatasetPart | None, files: Mapping[str, Checksum]) -> "Episode | None":
        """Return the episode that an upload is, or None if it is not LeRobot's."""
        return cls(lake, part, dict(files)) if part and part.reader == lerobot.READER.name else None

    @property
    def recordings(self) -> dict[str, Checksum]:
        """Return the files that hold its rows and pictures."""
        return {name: self.files[name] for name in self.part.recordings if name in self.files}

    @cached_property
    def contents(self) -> Contents | None:
        """Return digests of its rows and of what its dataset says of it, or None if they cannot be read."""
        return contents_of(self.files, lambda name: self.lake.original(self.files[name]), self.part.name)


@dataclass(frozen=True)
class Recognised:
    """The capture and the files that an upload is to be stored as."""

    capture: str | None  # None for a copy in another dataset, which becomes a duplicate
    episode: Episode


def rows_key(contents: Contents, name: str) -> str:
    """Return the key of an episode's rows. Rows that hold no values are told apart by the upload's name."""
    return "rows-" + digest_of(contents.rows, "" if contents.has_values else slug(name))


def stem_of(capture: str) -> str:
    """Return the part of a capture's id that was made from its upload's name."""
    return capture[: -len("-01234567")]


def recognise(upload: Episode, arrival: Arrival, identity: str) -> Recognised | None:
    """Return what an upload is to be stored as, if a capture is the same episode in other files.

    That capture keeps its recordings, and so its identity and all that people decided about it. If only the rows or
    only the pictures at an address have changed, the upload is a new revision of the capture from there. So is one
    whose pictures merely look the same, since a face that was blurred at the source cannot be told from noise.
    """
    lake, log = upload.lake, ledger.identity_claims(identity)
    claims = lake.history(log, IdentityClaim)
    claimed = claims[-1] if claims and ledger.exists(lake, claims[-1].capture) else None
    if (claimed and not claimed.files) or not upload.contents:
        return None
    if not claimed:
        _refuse_if_erased(lake, rows_key(upload.contents, arrival.name))
    captures = [claimed.capture] if claimed else _candidates(lake, arrival.name, upload.contents)
    latest = ((capture, lake.history(ledger.revisions(capture), Revision)[-1]) for capture in captures)
    found = None
    for capture, last in latest:
        stored = Episode.of(lake, last.part, last.files)
        if not stored or not (claimed or _may_be_same(stored, last, upload, arrival)):
            continue
        is_at_address = last.source == arrival.source
        has_rows = stored.contents is not None and stored.contents.rows == upload.contents.rows
        if claimed and last.identity == identity:
            return Recognised(capture, upload)
        pictures = _compare_pictures(stored, upload) if has_rows or is_at_address else Likeness()
        if has_rows and pictures.are_alike:
            found = capture, _as_same_episode(capture, last, stored, upload, arrival, pictures)
            break
        if is_at_address and (pictures.change or (has_rows and upload.contents.has_values)):
            found = capture, Recognised(capture, upload)
    if found and not claimed:
        lake.append(log, IdentityClaim(capture=found[0], files=upload.recordings))
    return found and found[1]


def refuse_before_copying(lake: Lake, arrival: Arrival) -> None:
    """Raise if an upload is an erased episode in new files. Once copied, they would be nobody's, and never erased."""
    if not arrival.part or arrival.part.reader != lerobot.READER.name:
        return
    if lake not in _has_erased_rows:
        _has_erased_rows[lake] = any(entry.key.startswith(lake.tombstone_key("rows-")) for entry in lake.tombstones())
    if not _has_erased_rows[lake]:
        return
    receipts = {name: lake.read(lake.copy_receipt(arrival.store, e), Checksum) for name, e in arrival.files.items()}
    kept = {name: file for name, file in receipts.items() if file and lake.store.entry(lake.original_key(file.sha256))}
    with lake.new_folder() as folder:

        def fetch(name: str) -> Path:
            key = arrival.files[name].key
            return lake.original(kept[name]) if name in kept else arrival.store.local_path(key, folder)

        if kept.keys() != receipts.keys() and (contents := contents_of(arrival.files, fetch, arrival.part.name)):
            _refuse_if_erased(lake, rows_key(contents, arrival.name))


def _refuse_if_erased(lake: Lake, key: str) -> None:
    try:
        lake.refuse_if_erased(key, "it")
    except ErasedError as error:
        raise ErasedError(
            f"{error} If it shares a file with other episodes, that file brings its footage in."
        ) from None


def _may_be_same(stored: Episode, last: Revision, upload: Episode, arrival: Arrival) -> bool:
    """Return whether to compare them. Episodes are renumbered only when their dataset's table of them changes."""
    if stored.part.name == upload.part.name:
        return stored.recordings != upload.recordings
    tables = [{n: file for n, file in e.files.items() if n.startswith("meta/episodes")} for e in (stored, upload)]
    return _is_from_dataset(last, arrival) and tables[0] != tables[1]


def _is_from_dataset(last: Revision, arrival: Arrival) -> bool:
    return datasets.location_of(last.source, last.part, last.files) == arrival.dataset_location


def _as_same_episode(
    capture: str, last: Revision, stored: Episode, upload: Episode, arrival: Arrival, pictures: Likeness
) -> Recognised:
    is_own = stem_of(capture) == slug(arrival.name) or _is_from_dataset(last, arrival)
    if is_own and not pictures.are_equal:
        return Recognised(capture, upload)
    if stored.contents == upload.contents or not is_own:
        kept = {name: file for name, file in stored.files.items() if name not in last.manifests}
        manifests = {name: upload.files[name] for name in arrival.manifests}
        return Recognised(capture if is_own else None, replace(stored, files=kept | manifests))
    described = {name: file for name, file in upload.files.items() if name not in upload.recordings}
    reworded = replace(stored, files=described | stored.recordings)
    fits = reworded.contents == upload.contents and _compare_pictures(reworded, upload).are_equal
    return Recognised(capture, reworded if fits else upload)


def remember(episode: Episode, name: str, capture: str) -> None:
    """Record which capture has these rows, so that the episode is found under another name or number too."""
    if episode.contents:
        log = ledger.identity_claims(rows_key(episode.contents, name))
        if IdentityClaim(capture=capture) not in episode.lake.history(log, IdentityClaim):
            episode.lake.append(log, IdentityClaim(capture=capture))


def _candidates(lake: Lake, name: str, contents: Contents) -> Iterator[str]:
    """Yield the captures that were made under this name, which older lakes have no other record of, and the rest."""
    if lake not in _captures_by_stem:
        by_stem: dict[str, list[str]] = {}
        for capture in lake.store.folders(ledger.revisions("").rstrip("/")):
            by_stem.setdefault(stem_of(capture), []).append(capture)
        _captures_by_stem[lake] = by_stem
    claims = lake.history(ledger.identity_claims(rows_key(contents, name)), IdentityClaim)
    captures = dict.fromkeys([*_captures_by_stem[lake].get(slug(name), ()), *(claim.capture for claim in claims)])
    return (capture for capture in captures if ledger.exists(lake, capture))


def _compare_pictures(first: Episode, second: Episode) -> Likeness:
    lake = first.lake
    with _COMPARING, lake.new_folder() as folder, suppress(ProcessDiedError, ReadError):
        places = [
            (linked_folder(folder / side, {n: lake.original(file) for n, file in each.files.items()}), each.part.name)
            for side, each in (("first", first), ("second", second))
        ]
        size_bytes = sum(file.size_bytes for file in second.recordings.values())
        return call_in_subprocess(partial(compare_pictures, *places), min(size_bytes, 10**8))
    return Likeness()
