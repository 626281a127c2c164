"""Finds the captures in a file, a folder or an S3 prefix."""

import os
import re
import tempfile
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path, PurePosixPath

from egodata_assets.capture.ingest import datasets as source_datasets
from egodata_assets.capture.ingest.archives import ZipSource, is_archive
from egodata_assets.capture.ingest.manifests import CAPTURE_MANIFESTS as CAPTURE_MANIFESTS
from egodata_assets.core import settings
from egodata_assets.core.documents import encoding_of, parse
from egodata_assets.core.errors import BadDataError, EgodataError, counted, some_of
from egodata_assets.core.hub.client import Repository
from egodata_assets.core.lake import Entry, open_store
from egodata_assets.core.lake.store import Source
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.custody import DatasetPart
from egodata_assets.sources.readers import lerobot, mps_folder, reader_for, readers
from egodata_assets.sources.readers.accounting import unread_file
from egodata_assets.sources.readers.base import Reader, ReadError
from egodata_assets.sources.readers.game_session import is_session
from egodata_assets.sources.readers.isolation import list_in_subprocess
from egodata_assets.sources.readers.layouts import mps_takes_in, recordings_in
from egodata_assets.sources.readers.lerobot_listing import list_episodes

_CLUTTER_NAMES = ("thumbs.db", "desktop.ini")
_CLUTTER_SUFFIXES = (".thm", ".lrv")
_LAKE_FOLDERS = ("raw", "working", "approved", "export", "decisions", "state", "catalog", "taken", "tmp", "format.json")
_MAX_MARKER_BYTES = 2**20
_MAX_PATTERNS = 50
_SYSTEM_FILES = re.compile(r"(?i)(.*/)?(\.ds_store|\._[^/]*|__macosx/.*|thumbs\.db|desktop\.ini)")


@dataclass(frozen=True)
class Arrival:
    """One capture at its source, before it is ingested."""

    store: Source
    key: str  # of its folder if it has a manifest or is from a dataset's folder, or else of its recording
    files: dict[str, Entry]  # by path inside the capture
    manifests: tuple[str, ...] = ()
    outside_links: tuple[str, ...] = ()
    part: DatasetPart | None = None
    license: str | None = None  # that its dataset states
    repository: Repository | None = None  # on the Hugging Face Hub

    @property
    def dataset_location(self) -> str | None:
        """Return the address of the robot dataset that it is an episode of, or None."""
        return source_datasets.location_of(self.source, self.part, self.files)

    @property
    def suffix(self) -> str:
        """Return `#NAME` for an episode of a dataset, or else an empty string."""
        return f"#{self.part.name}" if self.part and self.part.name else ""

    @property
    def source(self) -> str:
        """Return its full address, with the episode's suffix."""
        return as_text(self.store.url(self.key)) + self.suffix

    @property
    def name(self) -> str:
        """Return the name of its file or folder, from which a default capture id is made."""
        path = PurePosixPath(as_text(self.store.url(self.key)))
        name = path.stem if path.name in self.files and not self.manifests else path.name
        name = name[: -len(".zip")] if isinstance(self.store, ZipSource) and not self.key else name
        if self.suffix and not name.strip("0123456789."):  # TFDS keeps a dataset in NAME/VERSION
            name = path.parent.name
        if self.repository:  # owners give their datasets the same names, and often long ones
            name = f"{name[:31]}-{digest_of(self.source.removesuffix(self.suffix))[:6]}"
        return name[:40] + self.suffix if self.suffix else name

    @property
    def fingerprint(self) -> str:
        """Return a digest that changes when any of its files does."""
        return digest_of(self.source, {name: (entry.size_bytes, entry.version) for name, entry in self.files.items()})


@dataclass(frozen=True)
class Discovery:
    """The captures found in a source, and what was skipped."""

    arrivals: list[Arrival] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)  # files that belong to no capture
    remarks: list[str] = field(default_factory=list)  # on what was expected and is not there
    faults: list[str] = field(default_factory=list)  # datasets whose episodes cannot be listed

    def add(self, other: "Discovery") -> None:
        """Merge another discovery into this one."""
        self.arrivals.extend(other.arrivals)
        self.passed_over.extend(other.passed_over)
        self.remarks.extend(other.remarks)
        self.faults.extend(other.faults)


def as_text(name: str) -> str:
    """Return a file name as NFC text, the way a manifest would spell it."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def why_passed_over(path: str) -> str:
    """Return the message that explains why a file was skipped."""
    if is_archive(path):
        return f"{path}: passed over, as it is a zip that holds no recording, or lies in another zip."
    return f"{path}: passed over, as it is no recording and no manifest lists it."


def is_clutter(key: str) -> bool:
    """Return whether the file is an operating system's leftover or a camera's preview."""
    path = PurePosixPath(key.lower())
    return path.name in _CLUTTER_NAMES or path.suffix in _CLUTTER_SUFFIXES or "__macosx" in path.parts


def find(source: str, lake_location: str, episodes: range | None = None) -> Discovery:
    """Find the captures in a local path or S3 address.

    A file that is named directly is always a capture, so that its verdict says what is wrong with it. `episodes`
    only spares reading the files of other episodes: `finding.find` leaves those out, and takes the Hub's addresses too.
    """
    if "://" not in source:
        source = os.path.normpath(Path(source).expanduser().absolute())
    parent, _, name = source.rstrip("/").rpartition("/")
    parent_store = open_store(parent or "/") if parent != "s3:/" else None
    if parent_store and not source.endswith("/") and name and (entry := parent_store.entry(name)):
        if not is_manifest(parent_store, entry):
            return expand(Arrival(parent_store, name, {as_text(name): entry}))
        source = parent
    store = open_store(source)
    # The lake or Dagster's folder may lie inside the source.
    excluded = (*(f"{lake_location.rstrip('/')}/{name}/" for name in _LAKE_FOLDERS), f"{settings.home()}/dagster/")
    is_local = "://" not in source
    entries = [
        entry for entry in store.list(hidden=not is_local) if not f"{store.url(entry.key)}/".startswith(excluded)
    ]
    links, hidden = _links_and_hidden_files(source) if is_local else ([], [])
    if not entries and not links:
        cause = "it holds no files" if "://" in source or Path(source).is_dir() else "no such file or folder"
        raise EgodataError(f"{as_text(source)}: {cause}. Check the path.")
    discovery = search_and_open(store, entries, hidden, episodes)
    discovery.remarks.extend(links)
    return discovery


def _links_and_hidden_files(source: str) -> tuple[list[str], list[str]]:
    """Return remarks on the links that are not followed, and the hidden files that are not in hidden folders."""
    remarks, hidden = [], []
    for folder, folders, files in Path(source).walk():
        folders[:] = [name for name in folders if name[0] != "."]
        for path in (folder / name for name in files):
            if path.name[0] == ".":
                hidden.append(path.relative_to(source).as_posix())
            elif path.is_symlink() and not path.is_file():
                what = "a link to a folder. Name it as a source to ingest it" if path.is_dir() else "a link to nothing"
                remarks.append(f"{as_text(str(path))}: passed over, as it is {what}.")
    return remarks, hidden


def search_and_open(
    store: Source, entries: Sequence[Entry], hidden: Sequence[str] = (), episodes: range | None = None
) -> Discovery:
    """Find the captures among the files, open zips and multi-episode files, and report all that is skipped."""
    visible = {entry.key: entry for entry in entries if "/." not in f"/{entry.key}"}
    searched = search(store, list(visible.values()), episodes=episodes)
    discovery, loose = replace(searched, arrivals=[], passed_over=[]), set(searched.passed_over)
    for arrival in searched.arrivals:
        discovery.add(expand(arrival))
    for entry in (entry for entry in visible.values() if as_text(store.url(entry.key)) in loose):
        inside = (
            _in_archive(store, entry) if is_archive(entry.key) and not isinstance(store, ZipSource) else Discovery()
        )
        discovery.add(
            inside if inside.arrivals or inside.faults else Discovery(passed_over=[as_text(store.url(entry.key))])
        )
    taken = {entry.key for arrival in searched.arrivals for entry in arrival.files.values()}
    skipped = [*hidden, *(entry.key for entry in entries if entry.key not in visible or is_clutter(entry.key))]
    if named := [as_text(key) for key in skipped if key not in taken and _is_worth_naming(key)]:
        discovery.remarks.append(f"{as_text(store.url())}: passed over hidden files and previews: {some_of(named)}.")
    return discovery


def _is_worth_naming(key: str) -> bool:
    """Return whether a skipped file is worth reporting. Those of file managers and git are not."""
    return not _SYSTEM_FILES.fullmatch(key) and "/.git" not in f"/{key}"


def holds_takes(store: Source, entry: Entry) -> bool:
    """Return whether the file is a zip that contains a recording or a manifest."""
    try:
        return is_archive(entry.key) and bool(search(archive := ZipSource(store, entry), archive.list()).arrivals)
    except BadDataError:
        return False


def _in_archive(store: Source, entry: Entry) -> Discovery:
    try:
        archive = ZipSource(store, entry)
        discovery = search_and_open(archive, archive.list())
    except BadDataError as error:
        return Discovery(faults=[as_text(str(error))])
    discovery.remarks.extend(f"{as_text(archive.url(link))}: passed over, as it is a link." for link in archive.links)
    return discovery


def search(
    store: Source,
    entries: Sequence[Entry],
    root: str | None = None,
    episodes: range | None = None,
    map_files: Callable[[Callable[[Entry], bool], list[Entry]], Iterable[bool]] = map,
) -> Discovery:
    """Group files into captures, without opening zips or multi-episode files.

    A folder with a manifest is one capture, a dataset has one for each episode, and any other recording is one by
    itself. `root` is never a capture's folder. `map_files` may read several files at once.
    """
    entries = [entry for entry in entries if not is_clutter(entry.key)]
    named = [e for e in entries if _folder(e.key) != root and e.key.lower().endswith((".json", *CAPTURE_MANIFESTS))]
    answers = map_files(partial(is_manifest, store), named)
    manifests = {entry.key for entry, is_one in zip(named, answers, strict=True) if is_one}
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
    discovery = Discovery()
    license_in = cache(partial(_license_in, store, {key: entry for key, entry in loose.items() if not reader_for(key)}))
    for recording in recordings_in(list(loose)):
        files = {as_text(path.removeprefix(f"{_folder(recording.path)}/")): loose.pop(path) for path in recording.paths}
        stated = license_in(_folder(recording.path)) if source_datasets.dataset_reader(None, files) else None
        discovery.arrivals.append(Arrival(store, recording.path, files, license=stated))
    for folder, paths in mps_takes_in(list(loose)).items():
        files = {as_text(path.removeprefix(f"{folder}/")): loose.pop(path) for path in paths}
        _add_dataset(Arrival(store, folder, files), mps_folder.READER, discovery)
    for folder, files in members.items():
        manifest_names = tuple(name for name, entry in files.items() if entry.key in manifests)
        if folder in datasets:  # links are how the Hub's cache lays a dataset out
            if datasets[folder].has_hidden_files:
                files = {as_text(entry.key.removeprefix(f"{folder}/")): entry for entry in store.list(folder)}
            _add_dataset(Arrival(store, folder, files, manifest_names), datasets[folder], discovery, episodes)
            continue
        links = tuple(
            name
            for name, entry in files.items()
            if name not in manifest_names
            and entry.link_target
            and not Path(entry.link_target).is_relative_to(store.url(folder))
        )
        arrival = Arrival(
            store, folder, {name: entry for name, entry in files.items() if name not in links}, manifest_names, links
        )
        if _is_mps_alone(arrival):
            _add_dataset(arrival, mps_folder.READER, discovery)
        else:
            discovery.arrivals.append(arrival)
    discovery.passed_over.extend(as_text(store.url(key)) for key in loose)
    discovery.arrivals.sort(key=lambda arrival: arrival.key)
    return discovery


def _license_in(store: Source, entries: Mapping[str, Entry], folder: str) -> str | None:
    """Return the licence that a folder states for the HDF5 or Zarr files in it."""
    beside = {key.rpartition("/")[2]: entry for key, entry in entries.items() if _folder(key) == folder}
    return source_datasets.stated_license(beside, lambda name: _text_of(store, beside[name]))


def _is_mps_alone(arrival: Arrival) -> bool:
    """Return whether these are one recording's MPS files, with no VRS and no streams listed in a manifest."""
    if len(mps_takes_in(arrival.files)) != 1 or recordings_in(arrival.files):
        return False
    try:
        manifests = [parse(name, arrival.store.read(arrival.files[name].key) or b"") for name in arrival.manifests]
    except BadDataError:
        return True  # the `manifest` gate says why
    return not any(manifest.values.get("streams") for manifest in manifests)


def expand(arrival: Arrival) -> Discovery:
    """Expand a zip or a multi-episode file into its captures.

    A file that yields none is a capture itself, so that its verdict says what is wrong with it.
    """
    reader, discovery = reader_for(arrival.key), Discovery()
    name = as_text(arrival.key.rpartition("/")[2])
    if not arrival.manifests and not arrival.part:
        if is_archive(arrival.key):
            discovery = _in_archive(arrival.store, arrival.files[name])
        elif reader and reader.list_parts:
            _add_dataset(replace(arrival, files={name: arrival.files[name]}), reader, discovery)
    return discovery if discovery.arrivals or (discovery.faults and is_archive(arrival.key)) else Discovery([arrival])


def _add_dataset(whole: Arrival, reader: Reader, discovery: Discovery, episodes: range | None = None) -> None:
    assert reader.list_parts
    list_parts = partial(list_episodes, wanted=episodes) if reader is lerobot.READER else reader.list_parts
    files: Mapping[str, Entry] = whole.files
    with tempfile.TemporaryDirectory() as cache:

        def fetch(name: str) -> Path:
            return whole.store.local_path(files[name].key, Path(cache))

        try:
            single_file = None if reader.takes_folder else next(iter(files))
            dataset = (
                list_in_subprocess(reader, single_file, fetch(single_file)) if single_file else list_parts(files, fetch)
            )
        except ReadError as error:
            discovery.faults.append(error.fault.about(whole.source))
            return
    discovery.remarks.extend(f"{whole.source}: {remark}" for remark in dataset.remarks)
    if not dataset.parts:
        discovery.faults.append(
            f"{whole.source}: none of the files that it lists is there. Add them, and ingest it again."
        )
        return
    taken = {*whole.manifests, *(name for part in dataset.parts for name in (*part.recordings, *part.descriptions))}
    unused = _as_patterns([name for name in files if name not in taken and _is_worth_naming(name)])
    if samples := [name for name in unused if unread_file(name, "").holds != "description"]:
        discovery.remarks.append(
            f"{whole.source}: passed over, as they are part of no episode: {some_of(samples, 10)}."
        )
    stated = source_datasets.stated_license(files, lambda name: _text_of(whole.store, files[name]))
    whole = replace(whole, license=stated or whole.license)
    for part in dataset.parts:
        part_files = {
            name: files[name] for name in (*part.recordings, *part.descriptions, *whole.manifests) if name in files
        }
        dataset_part = DatasetPart(
            reader=part.reader or reader.name, name=part.name, recordings=part.recordings, passed_over=unused
        )
        discovery.arrivals.append(replace(whole, files=part_files, part=dataset_part))


def _as_patterns(names: Sequence[str]) -> tuple[str, ...]:
    """Shorten a list of files, which each episode keeps, by writing `*` for the numbers in which several differ."""
    by_pattern: dict[str, list[str]] = {}
    for name in names:
        by_pattern.setdefault(re.sub(r"(?<![A-Za-z0-9])[0-9]+|[0-9]{3,}", "*", name), []).append(name)
    patterns = [
        shown for pattern, matching in by_pattern.items() for shown in (matching if len(matching) <= 3 else [pattern])
    ]
    rest = patterns[_MAX_PATTERNS:]
    return (*patterns[:_MAX_PATTERNS], *[counted(len(rest), "more name")] * bool(rest))


def is_manifest(store: Source, entry: Entry) -> bool:
    """Return whether the file is a capture's manifest or a game's session file."""
    name = entry.key.rpartition("/")[2].lower()
    if name in CAPTURE_MANIFESTS or (name == "session.json" and not entry.size_bytes):
        return True
    return name.endswith(".json") and is_session(name, _text_of(store, entry))


def _text_of(store: Source, entry: Entry) -> str:
    data = (store.read(entry.key) or b"") if entry.size_bytes <= _MAX_MARKER_BYTES else b""
    return data.decode(encoding_of(data), errors="replace")


def _folder(key: str, depth: int = 1) -> str:
    return "/".join(key.split("/")[:-depth])
