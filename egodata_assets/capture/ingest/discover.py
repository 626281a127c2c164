"""Finds the captures in a file, a folder or an S3 prefix."""

import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from egodata_assets.core.documents import encoding_of
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Entry, Lake, Store, open_store
from egodata_assets.core.records.base import digest_of
from egodata_assets.sources.readers import reader_for
from egodata_assets.sources.readers.game_session import is_session

CAPTURE_MANIFESTS = ("capture.yaml", "capture.yml", "capture.json")
_CLUTTER_NAMES = ("thumbs.db", "desktop.ini")
_CLUTTER_SUFFIXES = (".thm", ".lrv")
_MAX_SESSION_BYTES = 2**20


@dataclass(frozen=True)
class Arrival:
    """One capture, where it lies."""

    store: Store
    key: str  # of its folder, or of its lone file
    files: dict[str, Entry]  # by path inside the capture
    manifests: tuple[str, ...] = ()
    outside_links: tuple[str, ...] = ()

    @property
    def source(self) -> str:
        return as_text(self.store.url(self.key))

    @property
    def name(self) -> str:
        path = PurePosixPath(self.source)
        return path.name if self.manifests else path.stem

    @property
    def fingerprint(self) -> str:
        return digest_of(self.source, {name: (entry.size_bytes, entry.version) for name, entry in self.files.items()})


@dataclass(frozen=True)
class Found:
    arrivals: list[Arrival]
    passed_over: list[str]  # files that belong to no capture


def as_text(name: str) -> str:
    """A file's name as a manifest would spell it, whatever system wrote it."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def is_clutter(key: str) -> bool:
    path = PurePosixPath(key.lower())
    return path.name in _CLUTTER_NAMES or path.suffix in _CLUTTER_SUFFIXES or "__macosx" in path.parts


def find(source: str, lake: Lake) -> Found:
    """A file that is named is a capture whatever it holds, so that its verdict says what is wrong with it."""
    if "://" not in source:
        source = os.path.normpath(Path(source).expanduser().absolute())
    parent, _, name = source.rstrip("/").rpartition("/")
    beside = open_store(parent or "/") if parent != "s3:/" else None
    if beside and not source.endswith("/") and name and (entry := beside.entry(name)):
        if not is_manifest(beside, entry):
            return Found([Arrival(beside, name, {as_text(name): entry})], [])
        source = parent
    store = open_store(source)
    own, inbox = lake.store.url() + "/", lake.store.url("inbox") + "/"
    entries = [
        entry
        for entry in store.list(hidden=False)
        if not store.url(entry.key).startswith(own) or store.url(entry.key).startswith(inbox)
    ]
    if not entries:
        empty = "://" in source or Path(source).is_dir()
        raise EgodataError(
            f"{as_text(source)}: {'it holds no files' if empty else 'no such file or folder'}. Check the path."
        )
    return search(store, entries)


def search(store: Store, entries: Sequence[Entry], root: str | None = None) -> Found:
    """A folder with a manifest is one capture, unless it is `root`. Elsewhere each recording is one."""
    entries = [entry for entry in entries if not is_clutter(entry.key)]
    manifests = {entry.key for entry in entries if _folder(entry.key) != root and is_manifest(store, entry)}
    folders = {_folder(key) for key in manifests}
    members: dict[str, list[Entry]] = {}
    arrivals, passed_over = [], []
    for entry in entries:
        parts = entry.key.split("/")
        owner = next((folder for n in range(len(parts)) if (folder := "/".join(parts[:n])) in folders), None)
        if owner is not None:
            members.setdefault(owner, []).append(entry)
        elif reader_for(entry.key):
            arrivals.append(Arrival(store, entry.key, {as_text(parts[-1]): entry}))
        else:
            passed_over.append(as_text(store.url(entry.key)))
    for folder, inside in members.items():
        files = {as_text(entry.key.removeprefix(f"{folder}/")): entry for entry in inside}
        own = tuple(name for name, entry in files.items() if entry.key in manifests and "/" not in name)
        links = tuple(
            name
            for name, entry in files.items()
            if entry.link_target and not Path(entry.link_target).is_relative_to(store.url(folder))
        )
        kept = {name: entry for name, entry in files.items() if name not in links or name in own}
        arrivals.append(Arrival(store, folder, kept, own, tuple(name for name in links if name not in own)))
    return Found(sorted(arrivals, key=lambda arrival: arrival.key), passed_over)


def is_manifest(store: Store, entry: Entry) -> bool:
    name = entry.key.rpartition("/")[2].lower()
    if name in CAPTURE_MANIFESTS or (name == "session.json" and not entry.size_bytes):
        return True
    if not name.endswith(".json") or entry.size_bytes > _MAX_SESSION_BYTES:
        return False
    data = store.read(entry.key) or b""
    return is_session(name, data.decode(encoding_of(data), errors="replace"))


def _folder(key: str) -> str:
    return key.rpartition("/")[0]
