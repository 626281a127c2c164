"""Applies a capture's amendments to its latest upload.

Uploads and amendments are replayed in order, so that `episodes.1.outcome` stays with the episode that was second when
the amendment was made.
"""

from collections.abc import Callable, Hashable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

from pydantic import JsonValue

from egodata_assets.capture.ingest.lists import Footage, Item, TrackedList
from egodata_assets.capture.ingest.manifests import ResolvedManifest, UploadedManifest, assign, validate
from egodata_assets.core import decisions
from egodata_assets.core.records.custody import Amendment, Revision
from egodata_assets.core.records.labels import MOMENTS
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Interval

_LISTS = ("episodes", "events")
_INHERITED = ("task", "outcome")
_TIMES = ("start_s", "end_s", "at_s", "time_s", *MOMENTS)


class AmendmentStatus(StrEnum):
    """What has become of one amended key."""

    IN_FORCE = "in force"
    REPLACED = "replaced"
    OVERRULED = "overruled by a correction"
    LAPSED = "lapsed with its file"
    UNCLEAR = "waits for a person"


@dataclass(frozen=True)
class Change:
    """One key of one amendment, and what has become of it."""

    amendment: int  # its number in the log
    key: str  # as it was given
    value: JsonValue
    is_correction: bool
    fate: AmendmentStatus
    key_now: str  # the key that addresses the same field today
    doubt: str | None = None
    is_astray: bool = False  # the manifest has nothing at its key
    hides_news: bool = False  # it replaces a whole list, which a later upload has changed


@dataclass(frozen=True)
class Upload:
    """One revision, with its parsed manifest and the hashes of its footage."""

    revision: Revision
    manifests: UploadedManifest
    footage: Footage

    def listed(self, key: str) -> Any:
        """Return the manifest's value for a key, as uploaded."""
        return self.manifests.values.get(key)


@dataclass(eq=False)
class _Entry:
    number: int
    amendment: Amendment
    key: str
    value: JsonValue
    upload: Upload  # that it was made for
    path: list[str]
    item: Item | None = None
    generation: int = 0
    span: Interval | None = None  # this and the next are of its item, as it was listed then
    given: Any = None
    # For a take's task or outcome: the episodes that had none of their own, if any were listed.
    inheritors: list[Item] | None = None
    is_superseded: bool = False  # a later entry settled it, or it only cancels another

    @property
    def by(self) -> str:
        return self.amendment.by

    @property
    def is_correction(self) -> bool:
        return self.amendment.through == "amend"

    @property
    def subject(self) -> tuple[Hashable, ...]:
        if self.item:
            return (self.path[0], self.item, *self.path[2:])
        return tuple(self.path[1:] if self.path[0] == "extra" and self.path[1:] else self.path)

    @property
    def gives_times(self) -> bool:
        if self.path[0] not in _LISTS or self.value is None:
            return False
        listed = self.value if isinstance(self.value, list) and not self.path[1:] else []
        keys = [*self.path[2:3], *(key for item in listed if isinstance(item, dict) for key in item)]
        return any(key in _TIMES for key in keys) and self.path[-1] != "reason"

    def is_stale_on(self, upload: Upload) -> bool:
        """Return whether it corrects times on footage that this upload no longer has."""
        return self.is_correction and self.gives_times and not self.upload.footage <= upload.footage


class Overlay:
    """The result of replaying a capture's uploads and amendments: `stated` and `changes`."""

    def __init__(
        self, uploads: Sequence[Upload], amendments: Sequence[Amendment], states: Callable[[], list[CaptureState]]
    ) -> None:
        """Replay the history. `states` is called only if the episodes may have been listed more than once."""
        self._uploads, self._amendments, self._read_states = uploads, amendments, states
        self._lists = {key: TrackedList(key) for key in _LISTS}
        self._given: dict[str, _Entry] = {}  # the entry, if any, whose list is used in place of the upload's
        self._entries: list[_Entry] = []
        self._replay()
        self._values = deepcopy(uploads[-1].manifests.values)
        self.changes = self._apply()
        self.stated: ResolvedManifest = validate(uploads[-1].manifests, self._values, amendments)

    @cached_property
    def _states(self) -> list[CaptureState]:
        is_relisted = self._uploads[1:] or any("episodes" in amendment.values for amendment in self._amendments)
        return self._read_states() if is_relisted else []

    def _replay(self) -> None:
        count, amended = 0, {key.partition(".")[0] for amendment in self._amendments for key in amendment.values}
        for revision, upload in enumerate(self._uploads, start=1):
            for key, listing in self._lists.items():
                if key not in self._given and (key in amended or (key == "episodes" and self._uploads[1:])):
                    listing.replace(upload.listed(key), upload.footage)
            self._adopt_names(revision, count)
            for number, amendment in enumerate(self._amendments, start=1):
                if min(max(amendment.revision, 1), len(self._uploads)) != revision:
                    continue
                if amendment.through == "amend" or any(key.startswith("episodes.") for key in amendment.values):
                    self._name_episodes(revision, count)
                for key, value in amendment.values.items():
                    self._add_entry(_Entry(number, amendment, key, value, upload, key.split(".")))
                self._adopt_names(revision, count := max(count, number))
        self._name_episodes(len(self._uploads), count)

    def _adopt_names(self, revision: int, count: int) -> None:
        if (episodes := self._lists["episodes"]).items:
            for state in (
                stored for stored in self._states if (stored.revision, stored.amendments) == (revision, count)
            ):
                episodes.adopt_names(state)

    def _name_episodes(self, revision: int, count: int) -> None:
        if (episodes := self._lists["episodes"]).items:
            earlier = [state for state in self._states if state.revision <= revision and state.amendments <= count]
            episodes.name_all(reversed(earlier))

    def _add_entry(self, entry: _Entry) -> None:
        top, *inner = entry.path
        given = self._given.get(top)
        if given and not inner and entry.is_correction and entry.value is None and given.is_stale_on(entry.upload):
            for earlier in (logged for logged in (*self._entries, entry) if logged.key == top):
                earlier.is_superseded = True
            del self._given[top]
            self._lists[top].replace(entry.upload.listed(top), entry.upload.footage)
        elif top in _LISTS and not inner:
            if entry.is_correction or not (given and given.is_correction):
                self._given[top] = entry
                self._lists[top].replace(entry.value, entry.upload.footage)
                for item in self._lists[top].items if entry.is_correction else ():
                    item.amended.clear()
        elif top in _LISTS:
            self._attach(entry, self._lists[top])
        elif top in _INHERITED and (episodes := self._lists["episodes"].items):
            entry.inheritors = [item for item in episodes if not item.values.get(top)]
        self._entries.append(entry)

    def _attach(self, entry: _Entry, listing: TrackedList) -> None:
        """Attach an entry to its episode or event.

        It supersedes an unclear entry for the same field at the same time. An entry with no value does only that.
        """
        item = listing.find(entry.path[1]) if entry.path[2:] else None
        span = item.traits.span if item else None
        for earlier in self._entries:
            is_same_field = (earlier.path[0], earlier.path[2:]) == (entry.path[0], entry.path[2:]) and earlier.path[1:]
            if not is_same_field or earlier.is_superseded or (earlier.is_correction and not entry.is_correction):
                continue
            is_same_item = item is not None and item is earlier.item
            is_same_time = span and earlier.span and span.overlaps(earlier.span) and entry.value is not None
            is_orphaned = self._is_orphaned(earlier) and (is_same_item or is_same_time or earlier.key == entry.key)
            if is_orphaned or (is_same_item and earlier.is_stale_on(entry.upload)):
                entry.is_superseded = entry.value is None
                earlier.is_superseded = entry.is_superseded or item in listing.items
                if earlier.item and earlier.is_superseded:
                    earlier.item.amended.pop(earlier.path[2], None)
        if item and item in listing.items and not entry.is_superseded:
            entry.item, entry.generation, entry.span, entry.given = item, item.generation, span, item.given
            if not entry.path[3:] and (entry.is_correction or entry.path[2] not in item.amended):
                item.amended[entry.path[2]] = entry.value

    def _is_orphaned(self, entry: _Entry) -> bool:
        if entry.path[0] not in _LISTS or not entry.path[1:] or entry.is_superseded:
            return False
        return (
            not entry.item
            or entry.item not in self._lists[entry.path[0]].items
            or entry.item.generation != entry.generation
        )

    def _apply(self) -> list[Change]:
        doubts = {entry: doubt for entry in self._entries if (doubt := self._follow_stream(entry))}
        live = [entry for entry in self._entries if not entry.is_superseded and not self._has_lapsed(entry)]
        subjects = {entry.subject for entry in live}
        in_force = decisions.corrections(
            live,
            lambda entry: [subject for subject in subjects if subject[: len(entry.subject)] == entry.subject],
            lambda entry: entry.is_correction,
        )
        effective = [entry for entry in live if in_force[entry.subject] is entry]
        self._write_lists()
        dangling = set()
        for entry in sorted(effective, key=lambda entry: entry.is_correction):
            if doubt := doubts.get(entry) or self._doubt(entry):
                doubts[entry] = doubt
                dangling |= {entry} if self._is_orphaned(entry) and not entry.item else set()
            elif entry.key not in _LISTS and not assign(self._values, self._path_now(entry), entry.value):
                doubts[entry] = "the manifest has nothing there"
                dangling.add(entry)
        self._write_names()

        def fate(entry: _Entry) -> AmendmentStatus:
            if entry in effective:
                return AmendmentStatus.UNCLEAR if entry in doubts else AmendmentStatus.IN_FORCE
            if entry not in live:
                return AmendmentStatus.REPLACED if entry.is_superseded else AmendmentStatus.LAPSED
            return (
                AmendmentStatus.OVERRULED if in_force[entry.subject].number < entry.number else AmendmentStatus.REPLACED
            )

        return [
            Change(
                entry.number,
                entry.key,
                entry.value,
                entry.is_correction,
                fate(entry),
                self._key_now(entry),
                doubts.get(entry) if entry in effective else None,
                entry in dangling,
                entry in effective
                and entry.key in _LISTS
                and entry.upload.listed(entry.key) != self._uploads[-1].listed(entry.key),
            )
            for entry in self._entries
        ]

    def _write_lists(self) -> None:
        for key, listing in self._lists.items():
            if listing.items:
                self._values[key] = [deepcopy(item.given) for item in listing.items]
            elif key in self._given:
                assign(self._values, key, self._given[key].value)

    def _write_names(self) -> None:
        """Write each episode's name as its id, unless the name is the default for its position."""
        for position, item in enumerate(self._lists["episodes"].items):
            episode = self._values["episodes"][position]
            if isinstance(episode, dict) and not episode.get("id") and item.name != f"{position:03d}":
                episode["id"] = item.name

    def _path_now(self, entry: _Entry) -> str:
        if not entry.item:
            return ".".join(entry.path)
        return ".".join([entry.path[0], str(self._lists[entry.path[0]].items.index(entry.item)), *entry.path[2:]])

    def _key_now(self, entry: _Entry) -> str:
        if not entry.item:
            return ".".join(entry.path)
        listing, name = self._lists[entry.path[0]], entry.item.name
        if name and "." not in name and listing.find(name) is entry.item:
            return ".".join([entry.path[0], name, *entry.path[2:]])
        return self._path_now(entry) if entry.item in listing.items else entry.key

    def _doubt(self, entry: _Entry) -> str | None:
        latest, what = self._uploads[-1], entry.path[0].removesuffix("s")
        if self._is_orphaned(entry):
            if not entry.item:
                return "the manifest has nothing there"
            if entry.item in self._lists[entry.path[0]].items:
                return f"the {what}s have changed so much since that it may be about another"
            return f"the manifest no longer lists the {what} that it was about"
        if self._is_shadowed(entry):
            return f"an upload has since given an episode another {entry.key}, which would be used in its place"
        if entry.is_stale_on(latest):
            return "its times were counted on a recording that has been replaced since"
        if entry.upload is not latest and _inner_list(entry, entry.upload) != _inner_list(entry, latest):
            return "it names an entry by its place in a list that has changed since"
        return None

    def _is_shadowed(self, entry: _Entry) -> bool:
        """Return whether an upload gave its own task or outcome to an episode that used the take's corrected one."""
        listed = self._given.get("episodes")
        if (
            entry.key not in _INHERITED
            or not entry.is_correction
            or not entry.value
            or (listed and listed.is_correction)
        ):
            return False
        corrected = {logged.item for logged in self._entries if logged.is_correction and logged.path[2:] == [entry.key]}
        inheritors = (
            item for item in self._lists["episodes"].items if entry.inheritors is None or item in entry.inheritors
        )
        uploaded = (item.values.get(entry.key) for item in inheritors if item not in corrected)
        return any(value and str(value).strip().casefold() != str(entry.value).casefold() for value in uploaded)

    # A stream is known by its name and by its file.

    def _follow_stream(self, entry: _Entry) -> str | None:
        """Move an entry to its stream's new name. Return a doubt if it is unclear which stream it is about."""
        if entry.path[0] != "streams" or not entry.path[2:] or entry.upload is self._uploads[-1] or entry.value is None:
            return None
        name, now = entry.path[1], self._stream_hashes(self._uploads[-1])
        then = self._stream_hashes(entry.upload)
        holders = [other for other, sha256 in now.items() if sha256 and sha256 == then.get(name)]
        if name in holders or name not in then or (name in now and not holders):
            return None
        if name not in now and len(holders) == 1 and holders[0] not in then:
            entry.path[1] = holders[0]
            return None
        return "its file is now another stream's" if holders else "the manifest no longer lists that stream"

    def _has_lapsed(self, entry: _Entry) -> bool:
        """Return whether the entry is a checksum of replaced bytes, or a path given with a replaced upload."""
        latest = self._uploads[-1]
        if entry.path[0] != "streams" or entry.upload is latest:
            return False
        if entry.path[2:] in (["sha256"], ["size_bytes"]):
            name = entry.key.split(".")[1]
            return self._stream_hashes(entry.upload).get(name) != self._stream_hashes(latest).get(entry.path[1])
        is_about_paths = entry.path[2:] in ([], ["path"], ["chapters"])
        return is_about_paths and not entry.is_correction and _recordings(entry.upload) != _recordings(latest)

    def _stream_hashes(self, upload: Upload) -> dict[str, str | None]:
        values = {"streams": deepcopy(upload.listed("streams"))}
        for entry in self._entries:
            is_about_paths = entry.path[0] == "streams" and entry.path[2:] in ([], ["path"])
            if is_about_paths and (entry.is_correction or _recordings(entry.upload) == _recordings(upload)):
                assign(values, entry.key, entry.value)
        streams = values.get("streams")
        paths = {
            name: source.get("path") if isinstance(source, dict) else source
            for name, source in (streams.items() if isinstance(streams, dict) else ())
        }
        files = {path: checksum.sha256 for path, checksum in upload.revision.files.items()}
        return {name: files.get(str(path).replace("\\", "/").removeprefix("./")) for name, path in paths.items()}


def _recordings(upload: Upload) -> dict[str, str]:
    revision = upload.revision
    return {name: checksum.sha256 for name, checksum in revision.files.items() if name not in revision.manifests}


def _inner_list(entry: _Entry, upload: Upload) -> Any:
    """Return the list that a key such as `streams.head.calibrations.1.model` indexes, as an upload has it."""
    node: Any = upload.manifests.values
    parts = entry.path
    if entry.item:
        node, parts = entry.given if upload is entry.upload else entry.item.given, entry.path[2:]
    for part in parts[:-1]:
        if isinstance(node, list):
            return node
        node = node.get(part) if isinstance(node, dict) else None
    return None
