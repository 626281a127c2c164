"""Finds the captures in a file, a folder or an S3 prefix."""

import os
import tempfile
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath

from egodata_assets.core import settings
from egodata_assets.core.documents import encoding_of, parse
from egodata_assets.core.errors import BadDataError, EgodataError
from egodata_assets.core.lake import Entry, Store, open_store
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.custody import DatasetPart
from egodata_assets.sources.readers import mps_folder, reader_for, readers
from egodata_assets.sources.readers.apart import list_apart
from egodata_assets.sources.readers.base import Reader, ReadError
from egodata_assets.sources.readers.game_session import is_session
from egodata_assets.sources.readers.layouts import mps_takes_in, recordings_in

CAPTURE_MANIFESTS = ("capture.yaml", "capture.yml", "capture.json")
_CLUTTER_NAMES = ("thumbs.db", "desktop.ini")
_CLUTTER_SUFFIXES = (".thm", ".lrv")
_LAKE_FOLDERS = ("raw", "working", "approved", "export", "decisions", "state", "catalog", "tmp", "format.json")
_MAX_MARKER_BYTES = 2**20


@dataclass(frozen=True)
class Arrival:
    """One capture, where it lies."""

    store: Store
    key: str  # of its folder if it has a manifest or is from a dataset's folder, or else of its recording
    files: dict[str, Entry]  # by path inside the capture
    manifests: tuple[str, ...] = ()
    outside_links: tuple[str, ...] = ()
    part: DatasetPart | None = None

    @property
    def suffix(self) -> str:
        return f"#{self.part.name}" if self.part and self.part.name else ""

    @property
    def source(self) -> str:
        return as_text(self.store.url(self.key)) + self.suffix

    @property
    def name(self) -> str:
        path = PurePosixPath(as_text(self.store.url(self.key)))
        name = path.stem if path.name in self.files and not self.manifests else path.name
        if self.suffix and not name.strip("0123456789."):  # TFDS keeps a dataset in NAME/VERSION
            name = path.parent.name
        return name[:40] + self.suffix if self.suffix else name

    @property
    def fingerprint(self) -> str:
        return digest_of(self.source, {name: (entry.size_bytes, entry.version) for name, entry in self.files.items()})


@dataclass(frozen=True)
class Found:
    arrivals: list[Arrival] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)  # files that belong to no capture
    remarks: list[str] = field(default_factory=list)  # on what was expected and is not there
    faults: list[str] = field(default_factory=list)  # datasets whose episodes cannot be listed


def as_text(name: str) -> str:
    """A file's name as a manifest would spell it, whatever system wrote it."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def is_clutter(key: str) -> bool:
    path = PurePosixPath(key.lower())
    return path.name in _CLUTTER_NAMES or path.suffix in _CLUTTER_SUFFIXES or "__macosx" in path.parts


def find(source: str, lake_location: str) -> Found:
    """A file that is named is a capture whatever it holds, so that its verdict says what is wrong with it."""
    if "://" not in source:
        source = os.path.normpath(Path(source).expanduser().absolute())
    parent, _, name = source.rstrip("/").rpartition("/")
    beside = open_store(parent or "/") if parent != "s3:/" else None
    if beside and not source.endswith("/") and name and (entry := beside.entry(name)):
        if not is_manifest(beside, entry):
            return Found(episodes_of(Arrival(beside, name, {as_text(name): entry})))
        source = parent
    store = open_store(source)
    # Our own files may lie inside the folder, and are no part of it.
    own = (*(f"{lake_location.rstrip('/')}/{name}/" for name in _LAKE_FOLDERS), f"{settings.home()}/dagster/")
    entries = [entry for entry in store.list(hidden=False) if not f"{store.url(entry.key)}/".startswith(own)]
    links = [] if "://" in source else list(_unfollowed_links(source))
    if not entries and not links:
        cause = "it holds no files" if "://" in source or Path(source).is_dir() else "no such file or folder"
        raise EgodataError(f"{as_text(source)}: {cause}. Check the path.")
    found = search(store, entries)
    found.remarks.extend(links)
    found.arrivals[:] = [episode for arrival in found.arrivals for episode in episodes_of(arrival)]
    return found


def _unfollowed_links(source: str) -> Iterator[str]:
    for folder, folders, files in Path(source).walk():
        folders[:] = [name for name in folders if name[0] != "."]
        for path in (folder / name for name in files if name[0] != "."):
            if path.is_symlink() and not path.is_file():
                what = "a link to a folder. Name it as a source to ingest it" if path.is_dir() else "a link to nothing"
                yield f"{as_text(str(path))}: passed over, as it is {what}."


def search(store: Store, entries: Sequence[Entry], root: str | None = None) -> Found:
    """A folder with a manifest is one capture, and a dataset's one for each episode. Elsewhere each recording is one.

    `root` is never a capture's folder.
    """
    entries = [entry for entry in entries if not is_clutter(entry.key)]
    manifests = {entry.key for entry in entries if _folder(entry.key) != root and is_manifest(store, entry)}
    datasets = {
        _folder(entry.key, reader.marker_depth): reader
        for reader in readers()
        for entry in entries
        if reader.marks_folder and reader.marks_folder(entry.key, partial(_text_of, store, entry))
    }
    folders = ({_folder(key) for key in manifests} | {*datasets}) - {root}
    members: dict[str, dict[str, Entry]] = {}
    loose: dict[str, Entry] = {}
    for entry in entries:
        above = (_folder(entry.key, depth + 1) for depth in range(entry.key.count("/") + 1))
        if (owner := next((folder for folder in above if folder in folders), None)) is None:
            loose[entry.key] = entry
        else:
            members.setdefault(owner, {})[as_text(entry.key.removeprefix(f"{owner}/"))] = entry
    found = Found()
    for recording in recordings_in(list(loose)):
        files = {as_text(path.removeprefix(f"{_folder(recording.path)}/")): loose.pop(path) for path in recording.paths}
        found.arrivals.append(Arrival(store, recording.path, files))
    for folder, paths in mps_takes_in(list(loose)).items():
        files = {as_text(path.removeprefix(f"{folder}/")): loose.pop(path) for path in paths}
        _add_dataset(Arrival(store, folder, files), mps_folder.READER, found)
    for folder, files in members.items():
        own = tuple(name for name, entry in files.items() if entry.key in manifests)
        if folder in datasets:  # links are how the Hub's cache lays a dataset out
            if datasets[folder].has_hidden_files:
                files = {as_text(entry.key.removeprefix(f"{folder}/")): entry for entry in store.list(folder)}
            _add_dataset(Arrival(store, folder, files, own), datasets[folder], found)
            continue
        links = tuple(
            name
            for name, entry in files.items()
            if name not in own and entry.link_target and not Path(entry.link_target).is_relative_to(store.url(folder))
        )
        arrival = Arrival(
            store, folder, {name: entry for name, entry in files.items() if name not in links}, own, links
        )
        if _is_mps_alone(arrival):
            _add_dataset(arrival, mps_folder.READER, found)
        else:
            found.arrivals.append(arrival)
    found.passed_over.extend(as_text(store.url(key)) for key in loose)
    found.arrivals.sort(key=lambda arrival: arrival.key)
    return found


def _is_mps_alone(arrival: Arrival) -> bool:
    """One recording's MPS files with no VRS, under a manifest that lists no streams of its own."""
    if len(mps_takes_in(arrival.files)) != 1 or recordings_in(arrival.files):
        return False
    try:
        manifests = [parse(name, arrival.store.read(arrival.files[name].key) or b"") for name in arrival.manifests]
    except BadDataError:
        return True  # the `manifest` gate says why
    return not any(manifest.values.get("streams") for manifest in manifests)


def episodes_of(arrival: Arrival) -> list[Arrival]:
    """A lone file that holds many demonstrations is a capture for each. It has to be fetched to tell."""
    reader, found = reader_for(arrival.key), Found()
    if reader and reader.list_parts and not arrival.manifests and not arrival.part:
        name = as_text(arrival.key.rpartition("/")[2])
        _add_dataset(replace(arrival, files={name: arrival.files[name]}), reader, found)
    return found.arrivals or [arrival]


def _add_dataset(whole: Arrival, reader: Reader, found: Found) -> None:
    assert reader.list_parts
    files: Mapping[str, Entry] = whole.files
    with tempfile.TemporaryDirectory() as cache:

        def fetch(name: str) -> Path:
            return whole.store.local_path(files[name].key, Path(cache))

        try:
            lone = None if reader.takes_folder else next(iter(files))
            dataset = list_apart(reader, lone, fetch(lone)) if lone else reader.list_parts(files, fetch)
        except ReadError as error:
            found.faults.append(error.fault.about(whole.source))
            return
    found.remarks.extend(f"{whole.source}: {remark}" for remark in dataset.remarks)
    for part in dataset.parts:
        own = {name: files[name] for name in (*part.recordings, *part.descriptions, *whole.manifests) if name in files}
        place = DatasetPart(reader=reader.name, name=part.name, recordings=part.recordings)
        found.arrivals.append(replace(whole, files=own, part=place))


def is_manifest(store: Store, entry: Entry) -> bool:
    name = entry.key.rpartition("/")[2].lower()
    if name in CAPTURE_MANIFESTS or (name == "session.json" and not entry.size_bytes):
        return True
    return name.endswith(".json") and is_session(name, _text_of(store, entry))


def _text_of(store: Store, entry: Entry) -> str:
    data = (store.read(entry.key) or b"") if entry.size_bytes <= _MAX_MARKER_BYTES else b""
    return data.decode(encoding_of(data), errors="replace")


def _folder(key: str, depth: int = 1) -> str:
    return "/".join(key.split("/")[:-depth])
