"""A manifest's episodes and events, each followed through the uploads and amendments that list it anew."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from egodata_assets.capture.ingest.pairing import Traits, names_for, pair
from egodata_assets.core.records.base import canonical
from egodata_assets.core.records.manifest import OperationalEvent, Seconds
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import NS_PER_S, Interval, to_ns

type Footage = frozenset[str]  # the hashes of the recordings that times are counted on

_SECONDS: TypeAdapter[Any] = TypeAdapter(Seconds)
_EVENT_REACH_NS = 2 * NS_PER_S  # on each side: one that moves by up to a third of the whole is surely the same


@dataclass(eq=False)
class Item:
    """One episode or event."""

    given: Any  # as it was last listed
    traits: Traits
    name: str | None = None
    amended: dict[str, Any] = field(default_factory=dict)
    # Counts the lists in which it was not surely itself. One that puts it back as it was takes its count back.
    guise: int = 0
    _guises: dict[tuple[Footage, Interval | None], int] = field(default_factory=dict)

    @property
    def values(self) -> dict[str, Any]:
        return (self.given if isinstance(self.given, dict) else {}) | self.amended

    @property
    def own_id(self) -> str | None:
        return str(self.values.get("id") or "").strip() or None

    def note_place(self, footage: Footage, is_sure: bool) -> None:
        self.guise = self._guises.setdefault((footage, self.traits.span), self.guise if is_sure else len(self._guises))


@dataclass
class Listing:
    key: str  # `episodes` or `events`
    items: list[Item] = field(default_factory=list)
    gone: list[Item] = field(default_factory=list)  # latest first
    _footage: Footage = frozenset()  # for which its times were written

    def replace(self, listed: object, footage: Footage) -> None:
        entries = listed if isinstance(listed, list) else []
        entries = [{"kind": each} if self.key == "events" and isinstance(each, str) else each for each in entries]
        traits = [self._traits(entry) for entry in entries]
        before = [self._as_corrected(item) for item in self.items]
        is_same_footage, known = self._footage <= footage, [*self.items, *self.gone]
        if is_same_footage:
            before += map(self._as_corrected, self.gone)
        matches, items = pair(before, traits, is_same_footage), []
        if {each.span for each in traits} != {item.traits.span for item in self.items}:
            self._footage = footage
        for position, (entry, own) in enumerate(zip(entries, traits, strict=True)):
            match = matches.get(position)
            if match and self.key == "events" and known[match.old].traits.rest != own.rest:
                match = match if _kind(known[match.old].given) == _kind(entry) else None
            item = known[match.old] if match else Item(entry, own)
            item.given, item.traits = entry, own
            item.note_place(self._footage, not match or match.is_sure)
            items.append(item)
        kept = set(items)
        self.items, self.gone = items, [item for item in known if item not in kept]

    def find(self, written: str) -> Item | None:
        """`1` is the second of the list, and `001` or `zip` is the episode of that name."""
        is_position = written.isdecimal() and str(int(written)) == written
        named = (item for item in (*self.items, *self.gone) if item.name == written and not is_position)
        at_position = self.items[int(written) :] if written.isdecimal() else []
        return next(named, None) or next(iter(at_position), None)

    def adopt_names(self, state: CaptureState) -> None:
        """The names that a verdict has stored for this very list are its names for good."""
        if len(state.manifest.episodes) == len(self.items):
            for position, (item, stored) in enumerate(zip(self.items, state.manifest.episodes, strict=True)):
                item.name = stored.id or f"{position:03d}"
            in_use = {item.name for item in self.items}
            for item in (item for item in self.gone if item.name in in_use):
                item.name = None

    def name_all(self, states: Iterable[CaptureState]) -> None:
        wanted = [(Traits(_span(item.values)), item.own_id or item.name) for item in self.items]
        wanted += [(Traits(None), item.name) for item in self.gone if item.name]
        for item, name in zip(self.items, names_for(wanted, states), strict=False):
            item.name = name

    def _as_corrected(self, item: Item) -> Traits:
        corrected = self._traits(item.values) if item.amended else item.traits
        return Traits(item.traits.span, item.traits.rest, item.traits.id, corrected.span)

    def _traits(self, entry: Any) -> Traits:
        if not isinstance(entry, dict):
            return Traits(None, canonical(entry))
        if self.key == "events":
            at_ns = _time_ns(entry.get("at_s", entry.get("time_s")))
            reach = (
                None if at_ns is None else Interval(start_ns=at_ns - _EVENT_REACH_NS, end_ns=at_ns + _EVENT_REACH_NS)
            )
            return Traits(reach, canonical([_kind(entry), entry.get("note")]))
        span = _span(entry)
        rest = {
            key: value for key, value in entry.items() if key != "id" and not (span and key in ("start_s", "end_s"))
        }
        return Traits(span, canonical(rest), str(entry.get("id") or "").strip() or None)


def _kind(event: Any) -> str | None:
    try:
        return OperationalEvent.model_validate(event).kind
    except ValueError:
        return None


def _span(episode: dict[str, Any]) -> Interval | None:
    start_ns, end_ns = _time_ns(episode.get("start_s")), _time_ns(episode.get("end_s"))
    if start_ns is None or end_ns is None or end_ns <= start_ns:
        return None
    return Interval(start_ns=start_ns, end_ns=end_ns)


def _time_ns(written: object) -> int | None:
    try:
        return to_ns(_SECONDS.validate_python(written))
    except ValueError:
        return None
