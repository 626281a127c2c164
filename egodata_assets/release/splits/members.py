"""What is assigned to a split as one, and all that ties it to others."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product

from egodata_assets.capture import catalog
from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.manifest import person_key
from egodata_assets.core.records.release import Copy
from egodata_assets.core.records.state import CaptureState, Episode

_LISTS = ("objects", "object_families", "object_family", "scenes")
_MADE_FROM = ("parent", "source_capture", "view_of", "crop_of", "replay_of")


def link(key: str, value: str) -> str:
    """A digest, so that the assignments name nobody."""
    return digest_of(key, value)[:32]


@dataclass(frozen=True)
class Member:
    """A capture, or in a split by episode, an episode."""

    name: str
    keys: Mapping[str, Collection[str]]  # the values that it has for each manifest key
    frames: int
    shares: Collection[tuple[str, str]] = ()  # whatever the claim, it stays with all that have one of these too
    ties: Collection[str] = ()  # and with the members of these names
    episodes: Collection[str] = ()

    def values(self, key: str) -> set[str]:
        """`task+environment` is each combination of the two."""
        return {"\n".join(map(person_key, each)) for each in product(*(self.keys.get(k, ()) for k in key.split("+")))}

    @property
    def own_link(self) -> str:
        return link("member", self.name)

    def links(self, claim: SplitClaim) -> list[str]:
        stated = [(key, value) for key in claim.keys for value in sorted(self.values(key))]
        stated += [*self.shares, *(("member", each) for each in self.episodes)]
        return [*(link(*each) for each in stated), self.own_link]

    def lacks(self, key: str, claim: SplitClaim) -> bool:
        """Two people are not in one session."""
        is_implied = key == "session" and "contributor" in claim.keys and self.values("contributor")
        return not self.values(key) and not is_implied


def members_of(
    states: Sequence[CaptureState], claim: SplitClaim, copies: Sequence[Copy], public_ids: Mapping[str, str]
) -> list[Member]:
    """`public_ids` gives each capture in the lake by the id that its episodes begin with."""
    copied: dict[str, set[str]] = {}
    for each in copies:
        for one, other in (each.captures, each.captures[::-1]):
            copied.setdefault(one, set()).add(other)
    names = {state.id: [e.id for e in state.episodes] if claim.by == "episode" else [state.id] for state in states}

    def named(written: str) -> list[str]:
        """The members that the id of a capture or an episode stands for."""
        stems = [written, *(written[: dot.start()] for dot in reversed([*re.finditer(r"\.", written)]))]
        capture = next((public_ids.get(s, s) for s in stems if s in public_ids or s in names), written)
        own = names.get(capture, [capture])
        return [name for name in own if f"{name}.".startswith(f"{written}.")] or own

    members = []
    for state in states:
        keys, shared = catalog.plain_keys(state), list(_shared(state, claim))
        sources = [*copied.get(state.id, ()), *(s for key in _MADE_FROM for s in _listed(keys.get(key, "")))]
        together = _together(state.episodes)
        for episodes in [[each] for each in state.episodes] if claim.by == "episode" else [list(state.episodes)]:
            name = episodes[0].id if claim.by == "episode" else state.id
            ties = {tie for each in (*sources, *filter(None, (e.retries for e in episodes))) for tie in named(each)}
            ties |= together.get(name, set())
            frames, ids = sum(each.steps for each in episodes), [each.id for each in episodes]
            members.append(Member(name, _values(keys, episodes), frames, shared, sorted(ties - {name}), ids))
    return members


def _listed(text: str) -> list[str]:
    return [each.strip() for each in re.split("[,;]", text) if each.strip()]


def _values(keys: Mapping[str, str], episodes: Sequence[Episode]) -> dict[str, list[str]]:
    values = {key: _listed(text) if key in _LISTS else [text] for key, text in keys.items()}
    tasks = {task for each in episodes for task in (each.task, *each.later_tasks.values()) if task}
    return values | {"task": sorted(tasks), "objects": sorted({name for each in episodes for name in each.objects})}


def _shared(state: CaptureState, claim: SplitClaim) -> Iterator[tuple[str, str]]:
    keys = state.manifest.plain()
    if claim.by == "capture":
        yield from [("footage", state.footage)] if state.footage else ()
        yield from [("session", person_key(keys["session"]))] if "session" in keys else ()
    if seed := keys.get("replay_seed") or (keys.get("seed") if state.manifest.engine else None):
        yield "replay_seed", f"{person_key(keys.get('environment', ''))}\n{seed}"


def _together(episodes: Sequence[Episode]) -> dict[str, set[str]]:
    """Episodes with frames in common, and what privacy left of one attempt."""
    found: dict[str, set[str]] = {}
    for one, other in combinations(episodes, 2):
        overlap = min(e.first_step + e.steps for e in (one, other)) > max(one.first_step, other.first_step)
        if overlap or len({re.sub(r"\.cut\d+$", "", each.id) for each in (one, other)}) == 1:
            found.setdefault(other.id, set()).add(one.id)
    return found
