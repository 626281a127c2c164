"""Tracks each episode and event of a manifest across the uploads and amendments that list it again."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from egodata_assets.capture.ingest.pairing import Traits, match_entries, names_for
from egodata_assets.core.records.base import canonical
from egodata_assets.core.records.manifest import OperationalEvent, Seconds
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import NS_PER_S, Interval, to_ns

type Footage = frozenset[str]  # the hashes of the recordings that times are counted on

_SECONDS: TypeAdapter[Any] = TypeAdapter(Seconds)
_EVENT_WINDOW_NS = 2 * NS_PER_S  # on each side, so that an event that moves by up to 4/3 s still matches for certain


@dataclass(eq=False)
class Item:
    """One episode or event."""

    given: Any  # as it was last listed
    traits: Traits
    name: str | None = None
    amended: dict[str, Any] = field(default_factory=dict)
    # Changes with each list in which its match was uncertain. A list that restores its times restores the number.
    generation: int = 0
    _generations: dict[tuple[Footage, Interval | None], int] = field(default_factory=dict)

    @property
    def values(self) -> dict[str, Any]:
        """Return its fields, with amendments applied."""
        return (self.given if isinstance(self.given, dict) else {}) | self.amended

    @property
    def own_id(self) -> str | None:
        """Return the id that the manifest or an amendment gives it, if any."""
        return str(self.values.get("id") or "").strip() or None

    def update_generation(self, footage: Footage, is_sure: bool) -> None:
        """Record the item's current times, and start a new generation if its match was uncertain."""
        self.generation = self._generations.setdefault(
            (footage, self.traits.span), self.generation if is_sure else len(self._generations)
        )


@dataclass
class TrackedList:
    """The current episodes or events of a manifest, and those that were removed from it."""

    key: str  # `episodes` or `events`
    items: list[Item] = field(default_factory=list)
    removed: list[Item] = field(default_factory=list)  # latest first
    _footage: Footage = frozenset()  # for which its times were written

    def replace(self, listed: object, footage: Footage) -> None:
        """Replace the list, keeping each entry that matches an earlier one as the same `Item`."""
        entries = listed if isinstance(listed, list) else []
        entries = [{"kind": entry} if self.key == "events" and isinstance(entry, str) else entry for entry in entries]
        traits = [self._traits(entry) for entry in entries]
        before = [self._as_corrected(item) for item in self.items]
        is_same_footage, known = self._footage <= footage, [*self.items, *self.removed]
        if is_same_footage:
            before += map(self._as_corrected, self.removed)
        matches, items = match_entries(before, traits, is_same_footage), []
        if {listed_traits.span for listed_traits in traits} != {item.traits.span for item in self.items}:
            self._footage = footage
        for position, (entry, entry_traits) in enumerate(zip(entries, traits, strict=True)):
            match = matches.get(position)
            if match and self.key == "events" and known[match.old].traits.rest != entry_traits.rest:
                match = match if _kind(known[match.old].given) == _kind(entry) else None
            item = known[match.old] if match else Item(entry, entry_traits)
            item.given, item.traits = entry, entry_traits
            item.update_generation(self._footage, not match or match.is_sure)
            items.append(item)
        kept = set(items)
        self.items, self.removed = items, [item for item in known if item not in kept]

    def find(self, written: str) -> Item | None:
        """Return the item that a key refers to: `1` is the second in the list, and `001` or `zip` is a name."""
        is_position = written.isdecimal() and str(int(written)) == written
        named = (item for item in (*self.items, *self.removed) if item.name == written and not is_position)
        at_position = self.items[int(written) :] if written.isdecimal() else []
        return next(named, None) or next(iter(at_position), None)

    def adopt_names(self, state: CaptureState) -> None:
        """Take the episode names from a stored state of this same list. Stored names are permanent."""
        if len(state.manifest.episodes) == len(self.items):
            for position, (item, stored) in enumerate(zip(self.items, state.manifest.episodes, strict=True)):
                item.name = stored.id or f"{position:03d}"
            in_use = {item.name for item in self.items}
            for item in (item for item in self.removed if item.name in in_use):
                item.name = None

    def name_all(self, states: Iterable[CaptureState]) -> None:
        """Name every episode, reusing names from `states` (latest first) where they match."""
        wanted = [(Traits(_span(item.values)), item.own_id or item.name) for item in self.items]
        wanted += [(Traits(None), item.name) for item in self.removed if item.name]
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
            window = (
                None if at_ns is None else Interval(start_ns=at_ns - _EVENT_WINDOW_NS, end_ns=at_ns + _EVENT_WINDOW_NS)
            )
            return Traits(window, canonical([_kind(entry), entry.get("note")]))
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
