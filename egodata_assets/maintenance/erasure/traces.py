"""Collects the words that identify erased captures and their people, leaving out any that a kept capture uses."""

import hmac
import re
import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import custody, inbox
from egodata_assets.capture.ingest.manifests import read_manifests
from egodata_assets.core.lake import Lake
from egodata_assets.core.mentions import Mentions, is_ordinary, parts_of, words_of
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.custody import Amendment, Revision
from egodata_assets.core.records.manifest import Manifest, is_identifying
from egodata_assets.core.records.state import CaptureState

_PLACE_OR_DEVICE_KEY = re.compile("environment|device$|site|location|city")
_FILE_EXTENSION = re.compile(r"\.[A-Za-z]\w{1,4}$")
_MIN_TEXT_CHARACTERS = 8


class Traces(Record):
    """The words that identify what is erased. They are kept in the erasure's journal, which is deleted last."""

    people: tuple[str, ...] = ()
    full_names: tuple[str, ...] = ()  # `people` also has each given and family name
    contributors: tuple[str, ...] = ()  # those with no capture left
    files: tuple[str, ...] = ()  # the names of files and uploads
    ids: tuple[str, ...] = ()
    private_ids: tuple[str, ...] = ()  # ids that exports avoid, since they spell out a name
    videos: tuple[str, ...] = ()  # the video names by which label files refer to the captures
    others: tuple[str, ...] = ()  # places, devices, tasks and what amendments said
    spared: tuple[str, ...] = ()  # other people's names that contain one of the words above
    salt: str = ""

    @cached_property
    def certain(self) -> Mentions:
        """Return the strictest matcher, for other people's labels, where `rice` may be just a word."""
        files = (name for name in self.files if _FILE_EXTENSION.search(name))
        ids = (name for name in self.private_ids if re.search(r"\d", name))
        return Mentions([*self.full_names, *files, *ids], self.spared)

    @cached_property
    def personal(self) -> Mentions:
        """Return the matcher for free text that people wrote, where `kitchen` or `monday` could be anybody's."""
        files = (name for name in (*self.files, *self.private_ids) if len(words_of(name)) > 1)
        return Mentions([*self.people, *files], self.spared)

    @cached_property
    def named(self) -> Mentions:
        """Return the matcher for egodata's own messages."""
        files = (name for name in self.files if len(words_of(name)) > 1)
        return Mentions([*self.people, *files, *_distinctive(self.ids)], self.spared)

    @cached_property
    def anything(self) -> Mentions:
        """Return the broadest matcher, for run history, where removing too much loses nobody's data."""
        return Mentions([*self.people, *_distinctive((*self.files, *self.ids, *self.others))], self.spared)

    def scrub_text(self, text: str) -> str:
        """Replace the certain mentions in a text with stand-ins."""
        return self.certain.replaced(text, self.stand_in)

    def scrub_path(self, path: str) -> str:
        """Replace the personal mentions in a path with stand-ins."""
        return self.personal.replaced(path, self.stand_in)

    def stand_in(self, name: str) -> str:
        """Return a name's replacement. It differs for each name, and cannot be reversed once the journal is gone."""
        return "erased-" + hmac.new(self.salt.encode(), name.encode(errors="replace"), "sha256").hexdigest()[:8]


@dataclass
class _Identifiers:
    people: set[str] = field(default_factory=set)
    contributors: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    videos: set[str] = field(default_factory=set)
    others: set[str] = field(default_factory=set)

    def add_keys(self, values: Mapping[str, object]) -> None:
        for key, value in values.items():
            if isinstance(value, str) and value.strip():
                if is_identifying(key):
                    (self.others if _PLACE_OR_DEVICE_KEY.search(key) else self.people).add(value.strip())
                elif key != "program" and len(value) >= _MIN_TEXT_CHARACTERS:
                    self.others.add(value)
                if key == "contributor":
                    self.contributors.add(value.strip())

    def add_files(self, revisions: Iterable[Revision]) -> None:
        for revision in revisions:
            upload = PurePosixPath(revision.source.removesuffix(f"#{revision.part.name}" if revision.part else ""))
            for path in (upload, *map(PurePosixPath, revision.files)):
                if re.search(r"[^\W\d_]", path.stem):  # a name with no letters identifies nobody
                    self.files |= set() if is_ordinary(path.stem) else {path.name, path.stem}
            self.videos |= {
                catalog.normalised_video_name(name) for name in revision.files.keys() - {*revision.manifests}
            }


def traces_of(
    lake: Lake,
    revisions: Mapping[str, Sequence[Revision]],
    manifests: Mapping[str, Manifest],
    captures: Collection[str],
    contributor: str | None,
) -> Traces:
    """Collect the words that identify `captures` and `contributor`. `revisions` covers every capture in the lake."""
    erased, kept = _Identifiers(), _Identifiers()
    public_ids, private_ids = set[str](), set[str]()
    for capture, history in revisions.items():
        identifiers = erased if capture in captures else kept
        identifiers.add_files(history)
        identifiers.add_keys(manifests[capture].plain())
        if capture in captures:
            states = lake.history(ledger.states(capture), CaptureState)
            for values in _all_stated_values(lake, capture, history, states):
                erased.add_keys(values)
            public_ids |= {state.public_id for state in states}
            private_ids |= set() if states and states[-1].public_id == capture else {capture}
    sizes = {
        file.size_bytes for capture in captures for revision in revisions[capture] for file in revision.files.values()
    }
    for entry in lake.store.list(inbox.INBOX):  # a stranger's upload may wait under a name such as IMG_0001.mp4
        if entry.size_bytes not in sizes and (path := PurePosixPath(entry.key)).name in erased.files:
            kept.files |= {path.name, path.stem}
    kept_ids = revisions.keys() - set(captures)
    kept_names = [*kept.people, *kept.files, *kept.others, *kept_ids]
    kept_spellings = set(map(_spelling, [*kept_names, *(part for name in kept.people for part in parts_of(name))]))

    def unshared(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(name for name in names if _spelling(name) not in kept_spellings))

    requested = [contributor.strip()] if contributor else []
    people = [*requested, *unshared(erased.people)]
    traces = Traces(
        people=(*people, *unshared(part for name in people for part in parts_of(name))),
        full_names=tuple(people),
        contributors=(*requested, *unshared(erased.contributors)),
        files=unshared(erased.files),
        ids=tuple(sorted({*captures, *public_ids})),
        private_ids=unshared(private_ids),
        videos=tuple(sorted(erased.videos - kept.videos)),
        others=unshared(erased.others),
        salt=secrets.token_hex(16),
    )
    spared = sorted(name for name in kept_names if traces.anything.is_in(name))
    return Traces.model_validate(traces.model_dump() | {"spared": spared})


def _all_stated_values(
    lake: Lake, capture: str, revisions: Sequence[Revision], states: Sequence[CaptureState]
) -> Iterator[Mapping[str, object]]:
    manifests: list[Manifest] = [state.manifest for state in states]
    manifests += [
        read_manifests(custody.manifest_bytes(lake, revision.files, revision.manifests)).manifest
        for revision in revisions
    ]
    yield from (manifest.plain() for manifest in manifests)
    yield from ({key: value for key, value in state.device.items() if is_identifying(key)} for state in states)
    for amendment in lake.history(ledger.amendments(capture), Amendment):
        yield amendment.values | ({"why": amendment.why} if amendment.through == "amend" else {})


def _spelling(name: str) -> str:
    return "".join(words_of(name))


def _distinctive(names: Iterable[str]) -> list[str]:
    return [name for name in names if not is_ordinary(name)]
