"""Builds the members of a split, which are captures or episodes, and the links that keep them together.

A link is a digest of a key and a value, such as a contributor or a session. Members that share one share a split.
"""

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

_LIST_KEYS = ("objects", "object_families", "object_family", "scenes")
_CUT = re.compile(r"\.cut\d+$")
_SOURCE_KEYS = ("parent", "source_capture", "view_of", "crop_of", "replay_of")


def link(key: str, value: str) -> str:
    """Return the link for a key and a value. It is a digest, so that the stored assignments name nobody.

    This is `digest_of(key, value)[:32]`, written out for speed, since a plan computes millions.
    """
    return sha256(f"[{_quoted(key)},{_quoted(value)}]".encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Member:
    """The unit that is assigned to a split: a capture, or in a split by episode, an episode."""

    name: str
    keys: Mapping[str, Collection[str]]  # the values that it has for each manifest key
    frames: int
    shared_values: Collection[tuple[str, str]] = ()  # members that share one stay together under any claim
    relatives: Collection[str] = ()  # what it was made from, retries or overlaps
    episodes: Collection[str] = ()
    copies: Collection[str] = ()  # its near-duplicates, which need not be copies of each other
    capture_values: Collection[tuple[str, str]] = ()  # its capture's ids and footage, as earlier versions saw it
    partial_keys: Collection[str] = ()  # keys that only some of its episodes have
    ancestors: Collection["Member"] = ()  # its direct and indirect relatives outside the version
    provenance_kind: ProvenanceKind | None = None
    is_real: bool = True  # without a provenance, a capture counts as real unless an engine recorded it
    _links: dict[tuple[str, ...], list[str]] = field(default_factory=dict, init=False, compare=False, repr=False)

    def values(self, key: str) -> set[str]:
        """Return the member's normalized values for a key. For `task+environment`, these are all combinations."""
        if "+" not in key:
            return set(map(person_key, self.keys.get(key, ())))
        return {
            "\n".join(map(person_key, combination))
            for combination in product(*(self.keys.get(k, ()) for k in key.split("+")))
        }

    @property
    def own_link(self) -> str:
        """Return the link that stands for this member itself."""
        return link("member", self.name)

    def links(self, claim: SplitClaim) -> Sequence[str]:
        """Return every link that the member has under this claim, including those of its ancestors."""
        if claim.keys not in self._links:
            self._links[claim.keys] = self._compute_links(claim)
        return self._links[claim.keys]

    def _compute_links(self, claim: SplitClaim) -> list[str]:
        stated = [(key, value) for key in claim.keys for value in sorted(self.values(key))]
        stated += [("spelling", loose_key(value)) for key, value in stated if key == "contributor"]
        stated += [*self.shared_values, *(("member", name) for name in (*self.episodes, *self.relatives))]
        inherited = (key for ancestor in self.ancestors for key in ancestor.links(claim))
        return [*(link(*pair) for pair in stated), *inherited, self.own_link]

    def lacks(self, key: str, claim: SplitClaim) -> bool:
        """Return whether the member, or one of its episodes, has no value for a key.

        A held-out contributor stands in for a missing session, since two people do not share one.
        """
        is_implied = key == "session" and "contributor" in claim.keys and self.values("contributor")
        return (not self.values(key) and not is_implied) or any(part in self.partial_keys for part in key.split("+"))


class CaptureIndex:
    """An index of every capture in the lake, since members can be linked through captures outside their version."""

    def __init__(self, lake: Lake) -> None:
        self._lake, self.table = lake, catalog.read(lake, ("id", "public_id", "prints", "footage", "keys", "reworks"))
        self._ids = dict(self.table.select("public_id", "id").iter_rows()) | {
            capture: capture for capture in self.table["id"]
        }
        self._states: dict[str, CaptureState | None] = {}

    def episodes(self, capture: str) -> list[str]:
        """Return the ids of a capture's episodes."""
        return self._episodes.get(capture, [])

    @cached_property
    def _episodes(self) -> dict[str, list[str]]:
        ids = pl.col("episode_rows").list.eval(pl.element().struct.field("id"))
        return dict(catalog.read(self._lake, ("id", "episode_rows")).select("id", ids).iter_rows())

    def owner(self, written: str) -> str | None:
        """Return the capture that a capture's or an episode's id belongs to, or None if it is unknown."""
        return next((self._ids[stem] for stem in stems_of(written) if stem in self._ids), None)

    def state(self, capture: str) -> CaptureState | None:
        """Return a capture's current state, which is read only once."""
        if capture not in self._states:
            self._states[capture] = current_state(self._lake, capture)[1]
        return self._states[capture]

    @cached_property
    def environments(self) -> dict[str, set[str]]:
        """Return the environments in which each seed was used."""
        by_seed: dict[str, set[str]] = {}
        for keys in map(json.loads, self.table["keys"]):
            if seed := keys.get("replay_seed") or keys.get("seed"):
                by_seed.setdefault(seed, set()).add(person_key(keys.get("environment", "")))
        return by_seed


def members_of(
    states: Sequence[CaptureState], claim: SplitClaim, copies: Collection[tuple[str, str]], captures: CaptureIndex
) -> list[Member]:
    """Return the members for these captures, each with its keys, relatives and copies."""
    copied: dict[str, set[str]] = {}
    for pair in copies:
        for capture, other in (pair, pair[::-1]):
            copied.setdefault(capture, set()).add(other)
    in_version = {state.id for state in states}

    def members_named(written: str) -> set[str]:
        """Return the members that an id refers to.

        A capture outside the version also stands for its episodes, since either may have been assigned before.
        """
        if not (capture := captures.owner(written)):
            return {written}
        if claim.by == "capture" and capture in in_version:
            return {capture}
        all_episodes = captures.episodes(capture)
        matching = {name for name in all_episodes if f"{name}.".startswith(f"{written}.")}
        return (
            matching
            if claim.by == "episode" and matching and len(matching) < len(all_episodes)
            else {capture, *(matching or all_episodes)}
        )

    def capture_members(state: CaptureState) -> Iterator[Member]:
        keys, together = _manifest_keys(state), _overlapping_episodes(state.episodes)
        sources = [source for key in _SOURCE_KEYS for source in _split_list(keys.get(key, ""))]
        if provenance := state.manifest.provenance:
            sources += [*provenance.sources, *([provenance.counterfactual.of] if provenance.counterfactual else [])]
        footage = [("footage", state.footage)] if state.footage else []
        session = [("session", person_key(keys["session"]))] if "session" in keys else []
        shared = [*((*footage, *session) if claim.by == "capture" else ()), *_seeds(state, keys, captures)]
        is_by_episode = claim.by == "episode" and state.episodes
        for episodes in [[episode] for episode in state.episodes] if is_by_episode else [list(state.episodes)]:
            name = episodes[0].id if is_by_episode else state.id
            relatives = {
                tie
                for written in (*sources, *filter(None, (episode.retries for episode in episodes)))
                for tie in members_named(written)
            }
            yield Member(
                name=name,
                keys=_key_values(keys, episodes),
                frames=sum(episode.steps for episode in episodes),
                shared_values=shared,
                relatives=sorted((relatives | together.get(name, set())) - {name}),
                episodes=[episode.id for episode in episodes],
                copies=sorted({copy for other in copied.get(state.id, ()) for copy in members_named(other)}),
                capture_values=[("member", state.id), ("member", state.public_id), *footage],
                partial_keys=_partial_keys(episodes),
                provenance_kind=provenance.kind if provenance else None,
                is_real=provenance.kind.is_real if provenance else not state.manifest.engine,
            )

    members = {member.name: member for state in states for member in capture_members(state)}
    outside: dict[str, dict[str, Member]] = {}

    def ancestors(member: Member) -> list[Member]:
        reached, waiting = dict[str, Member](), list(member.relatives)
        while waiting:
            name = waiting.pop()
            if name in members or name in reached or not (capture := captures.owner(name)):
                continue
            if capture not in outside:
                state = captures.state(capture)
                outside[capture] = {ancestor.name: ancestor for ancestor in capture_members(state)} if state else {}
            if ancestor := outside[capture].get(name):
                reached[name] = ancestor
                waiting += ancestor.relatives
        return list(reached.values())

    def keys_of(member: Member, seen: Collection[str] = ()) -> dict[str, Collection[str]]:
        """Return a member's keys. A derived capture inherits those of its sources that it does not state itself."""
        inherited: dict[str, set[str]] = {}
        sources = {ancestor.name: ancestor for ancestor in ancestors(member)} | {
            name: members[name] for name in member.relatives if name in members
        }
        for name in (
            relative
            for relative in member.relatives
            if member.provenance_kind and member.provenance_kind.is_derived and relative not in seen
        ):
            for key, values in keys_of(sources[name], {*seen, member.name}).items() if name in sources else ():
                inherited.setdefault(key, set()).update(values)
        return {**inherited, **{key: values for key, values in member.keys.items() if values or key not in inherited}}

    return [
        replace(member, ancestors=ancestors(member), keys=keys_of(member)) if member.relatives else member
        for member in members.values()
    ]


def _manifest_keys(state: CaptureState) -> dict[str, str]:
    """Return the manifest's keys as text. A list of parents or scenes is treated like a comma-separated string."""
    lists = {
        key: ", ".join(str(item) for item in value if item is not None)
        for key, value in state.manifest.extra.items()
        if isinstance(value, list) and key in (*_LIST_KEYS, *_SOURCE_KEYS)
    }
    return {key: text for key, text in (lists | catalog.plain_keys(state)).items() if text.strip()}


def _split_list(text: str) -> list[str]:
    return [item.strip() for item in re.split("[,;]", text) if item.strip()]


def _key_values(keys: Mapping[str, str], episodes: Sequence[Episode]) -> dict[str, list[str]]:
    values = {key: _split_list(text) if key in _LIST_KEYS else [text] for key, text in keys.items()}
    tasks = {task for episode in episodes for task in (episode.task, *episode.later_tasks.values()) if task}
    return values | {
        "task": sorted(tasks),
        "objects": sorted({name for episode in episodes for name in episode.objects}),
    }


def _partial_keys(episodes: Sequence[Episode]) -> list[str]:
    """Return the keys that some of these episodes have and others lack."""
    stated = {
        "task": {bool(episode.task) for episode in episodes},
        "objects": {bool(episode.objects) for episode in episodes},
    }
    return [key for key, has_key in stated.items() if len(has_key) > 1]


def _seeds(state: CaptureState, keys: Mapping[str, str], captures: CaptureIndex) -> list[tuple[str, str]]:
    """Return the capture's seed with its environment. If it names none, it may be a replay in any with that seed."""
    if not (seed := keys.get("replay_seed") or (keys.get("seed") if state.manifest.engine else None)):
        return []
    stated = person_key(keys.get("environment", ""))
    environments = {stated} if stated else {stated, *captures.environments.get(seed, ())}
    return [("replay_seed", f"{environment}\n{seed}") for environment in sorted(environments)]


def _overlapping_episodes(episodes: Sequence[Episode]) -> dict[str, set[str]]:
    """Return, by episode, the earlier ones that overlap it or that privacy cuts made from the same attempt."""
    overlapping: dict[str, set[str]] = {}
    spans = [
        (episode.id, episode.first_step, episode.first_step + episode.steps, _CUT.sub("", episode.id))
        for episode in episodes
    ]
    for (episode_id, first, end, attempt), (other, other_first, other_end, other_attempt) in combinations(spans, 2):
        if attempt == other_attempt or (first < other_end and other_first < end):
            overlapping.setdefault(other, set()).add(episode_id)
    return overlapping
