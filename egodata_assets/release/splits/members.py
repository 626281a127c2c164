"""What is assigned to a split as one, and all that ties it to others."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from itertools import combinations, product
from json.encoder import encode_basestring_ascii as _quoted

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture.attribution import loose_key
from egodata_assets.capture.ledger import current_state, stems_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.manifest import person_key
from egodata_assets.core.records.provenance import ProvenanceKind
from egodata_assets.core.records.state import CaptureState, Episode

_LISTS = ("objects", "object_families", "object_family", "scenes")
_CUT = re.compile(r"\.cut\d+$")
_MADE_FROM = ("parent", "source_capture", "view_of", "crop_of", "replay_of")


def link(key: str, value: str) -> str:
    """A digest, so that the assignments name nobody. It is `digest_of`, spelt out, as a plan takes millions."""
    return sha256(f"[{_quoted(key)},{_quoted(value)}]".encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Member:
    """A capture, or in a split by episode, an episode."""

    name: str
    keys: Mapping[str, Collection[str]]  # the values that it has for each manifest key
    frames: int
    shares: Collection[tuple[str, str]] = ()  # whatever the claim, it stays with all that have one of these too
    ties: Collection[str] = ()  # and with what it was made from or retries, and so with all else that was
    episodes: Collection[str] = ()
    copies: Collection[str] = ()  # and with these, which need not be copies of each other
    whole: Collection[tuple[str, str]] = ()  # what its whole capture goes by, which an earlier version may have placed
    partial: Collection[str] = ()  # keys that only some of its episodes have
    forebears: Collection["Member"] = ()  # what its ties lead to outside the version
    making: ProvenanceKind | None = None
    is_real: bool = True  # a capture that does not say is taken for real, unless an engine recorded it
    _links: dict[tuple[str, ...], list[str]] = field(default_factory=dict, init=False, compare=False, repr=False)

    def values(self, key: str) -> set[str]:
        """`task+environment` is each combination of the two."""
        if "+" not in key:
            return set(map(person_key, self.keys.get(key, ())))
        return {"\n".join(map(person_key, each)) for each in product(*(self.keys.get(k, ()) for k in key.split("+")))}

    @property
    def own_link(self) -> str:
        return link("member", self.name)

    def links(self, claim: SplitClaim) -> Sequence[str]:
        if claim.keys not in self._links:
            self._links[claim.keys] = self._links_under(claim)
        return self._links[claim.keys]

    def _links_under(self, claim: SplitClaim) -> list[str]:
        stated = [(key, value) for key in claim.keys for value in sorted(self.values(key))]
        stated += [("spelling", loose_key(value)) for key, value in stated if key == "contributor"]
        stated += [*self.shares, *(("member", each) for each in (*self.episodes, *self.ties))]
        inherited = (each for forebear in self.forebears for each in forebear.links(claim))
        return [*(link(*each) for each in stated), *inherited, self.own_link]

    def lacks(self, key: str, claim: SplitClaim) -> bool:
        """Two people are not in one session."""
        is_implied = key == "session" and "contributor" in claim.keys and self.values("contributor")
        return (not self.values(key) and not is_implied) or any(each in self.partial for each in key.split("+"))


class Captures:
    """All that the lake has, since a version's members are tied through captures that it leaves out."""

    def __init__(self, lake: Lake) -> None:
        self._lake, self.table = lake, catalog.read(lake, ("id", "public_id", "prints", "footage", "keys", "reworks"))
        self._ids = dict(self.table.select("public_id", "id").iter_rows()) | {each: each for each in self.table["id"]}
        self._states: dict[str, CaptureState | None] = {}

    def episodes(self, capture: str) -> list[str]:
        return self._episodes.get(capture, [])

    @cached_property
    def _episodes(self) -> dict[str, list[str]]:
        ids = pl.col("episode_rows").list.eval(pl.element().struct.field("id"))
        return dict(catalog.read(self._lake, ("id", "episode_rows")).select("id", ids).iter_rows())

    def owner(self, written: str) -> str | None:
        """The capture that the id of a capture or an episode belongs to."""
        return next((self._ids[stem] for stem in stems_of(written) if stem in self._ids), None)

    def state(self, capture: str) -> CaptureState | None:
        if capture not in self._states:
            self._states[capture] = current_state(self._lake, capture)[1]
        return self._states[capture]

    @cached_property
    def environments(self) -> dict[str, set[str]]:
        """Those in which each seed was used."""
        found: dict[str, set[str]] = {}
        for keys in map(json.loads, self.table["keys"]):
            if seed := keys.get("replay_seed") or keys.get("seed"):
                found.setdefault(seed, set()).add(person_key(keys.get("environment", "")))
        return found


def members_of(
    states: Sequence[CaptureState], claim: SplitClaim, copies: Collection[tuple[str, str]], captures: Captures
) -> list[Member]:
    copied: dict[str, set[str]] = {}
    for pair in copies:
        for one, other in (pair, pair[::-1]):
            copied.setdefault(one, set()).add(other)
    here = {state.id for state in states}

    def named(written: str) -> set[str]:
        """What an id stands for. Outside the version that is both kinds of member, as either may have been placed."""
        if not (capture := captures.owner(written)):
            return {written}
        if claim.by == "capture" and capture in here:
            return {capture}
        every = captures.episodes(capture)
        own = {name for name in every if f"{name}.".startswith(f"{written}.")}
        return own if claim.by == "episode" and own and len(own) < len(every) else {capture, *(own or every)}

    def of_capture(state: CaptureState) -> Iterator[Member]:
        keys, together = _keys(state), _together(state.episodes)
        sources = [source for key in _MADE_FROM for source in _listed(keys.get(key, ""))]
        if made := state.manifest.provenance:
            sources += [*made.sources, *([made.counterfactual.of] if made.counterfactual else [])]
        footage = [("footage", state.footage)] if state.footage else []
        session = [("session", person_key(keys["session"]))] if "session" in keys else []
        shared = [*((*footage, *session) if claim.by == "capture" else ()), *_seeds(state, keys, captures)]
        is_by_episode = claim.by == "episode" and state.episodes
        for episodes in [[each] for each in state.episodes] if is_by_episode else [list(state.episodes)]:
            name = episodes[0].id if is_by_episode else state.id
            ties = {tie for each in (*sources, *filter(None, (e.retries for e in episodes))) for tie in named(each)}
            yield Member(
                name=name,
                keys=_values(keys, episodes),
                frames=sum(each.steps for each in episodes),
                shares=shared,
                ties=sorted((ties | together.get(name, set())) - {name}),
                episodes=[each.id for each in episodes],
                copies=sorted({each for other in copied.get(state.id, ()) for each in named(other)}),
                whole=[("member", state.id), ("member", state.public_id), *footage],
                partial=_partial(episodes),
                making=made.kind if made else None,
                is_real=made.kind.is_real if made else not state.manifest.engine,
            )

    members = {member.name: member for state in states for member in of_capture(state)}
    outside: dict[str, dict[str, Member]] = {}

    def forebears(member: Member) -> list[Member]:
        found, waiting = dict[str, Member](), list(member.ties)
        while waiting:
            name = waiting.pop()
            if name in members or name in found or not (capture := captures.owner(name)):
                continue
            if capture not in outside:
                state = captures.state(capture)
                outside[capture] = {each.name: each for each in of_capture(state)} if state else {}
            if forebear := outside[capture].get(name):
                found[name] = forebear
                waiting += forebear.ties
        return list(found.values())

    def keys_of(member: Member, seen: Collection[str] = ()) -> dict[str, Collection[str]]:
        """A derivative is of its sources' people and places, where it names none itself."""
        inherited: dict[str, set[str]] = {}
        near = {each.name: each for each in forebears(member)} | {
            name: members[name] for name in member.ties if name in members
        }
        for name in (each for each in member.ties if member.making and member.making.is_derived and each not in seen):
            for key, values in keys_of(near[name], {*seen, member.name}).items() if name in near else ():
                inherited.setdefault(key, set()).update(values)
        return {**inherited, **{key: values for key, values in member.keys.items() if values or key not in inherited}}

    return [replace(m, forebears=forebears(m), keys=keys_of(m)) if m.ties else m for m in members.values()]


def _keys(state: CaptureState) -> dict[str, str]:
    """A list of parents or scenes ties as one that is written with commas does."""
    lists = {
        key: ", ".join(str(each) for each in value if each is not None)
        for key, value in state.manifest.extra.items()
        if isinstance(value, list) and key in (*_LISTS, *_MADE_FROM)
    }
    return {key: text for key, text in (lists | catalog.plain_keys(state)).items() if text.strip()}


def _listed(text: str) -> list[str]:
    return [each.strip() for each in re.split("[,;]", text) if each.strip()]


def _values(keys: Mapping[str, str], episodes: Sequence[Episode]) -> dict[str, list[str]]:
    values = {key: _listed(text) if key in _LISTS else [text] for key, text in keys.items()}
    tasks = {task for each in episodes for task in (each.task, *each.later_tasks.values()) if task}
    return values | {"task": sorted(tasks), "objects": sorted({name for each in episodes for name in each.objects})}


def _partial(episodes: Sequence[Episode]) -> list[str]:
    stated = {"task": {bool(each.task) for each in episodes}, "objects": {bool(each.objects) for each in episodes}}
    return [key for key, answers in stated.items() if len(answers) > 1]


def _seeds(state: CaptureState, keys: Mapping[str, str], captures: Captures) -> list[tuple[str, str]]:
    """With no environment named, it may be a replay in any."""
    if not (seed := keys.get("replay_seed") or (keys.get("seed") if state.manifest.engine else None)):
        return []
    own = person_key(keys.get("environment", ""))
    environments = {own} if own else {own, *captures.environments.get(seed, ())}
    return [("replay_seed", f"{environment}\n{seed}") for environment in sorted(environments)]


def _together(episodes: Sequence[Episode]) -> dict[str, set[str]]:
    """Episodes with frames in common, and what privacy left of one attempt."""
    found: dict[str, set[str]] = {}
    spans = [(e.id, e.first_step, e.first_step + e.steps, _CUT.sub("", e.id)) for e in episodes]
    for (one, first, end, whole), (other, other_first, other_end, other_whole) in combinations(spans, 2):
        if whole == other_whole or (first < other_end and other_first < end):
            found.setdefault(other, set()).add(one)
    return found
