"""Matches `--where` against what `show` shows: a capture's manifest, its verdict, and each of its episodes."""

import json
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

from egodata_assets import catalog
from egodata_assets.core.errors import nearest
from egodata_assets.core.lake import Lake
from egodata_assets.core.names import is_short_name
from egodata_assets.core.records.manifest import fits, manifest_key

type Matches = dict[str, frozenset[str] | None]  # by capture, the episodes that match, or None if it does as a whole
type _Shown = dict[str, list[str]]

OF_EPISODES = ("task", "outcome", "course", "review", "retries", "terminal_state", "bounds_from", "frames", "objects")
_VERDICT = ("disposition", "privacy", "annotation", "eligible", "public_id")
_COLUMNS = ("id", *_VERDICT, "facts", "episode_rows", "dropped")
_WORDS = {"yes": "true", "no": "false"}
_FIXED_WORDS = ("outcome", "course", "review", "disposition", "verdict", "privacy", "annotation", "eligible", "dropped")


def matching(
    lake: Lake, keys: Mapping[str, Mapping[str, str]], where: Mapping[str, str], *, takes_whole: bool = False
) -> Matches:
    """Return what fits every pair of `where`, given each capture's plain keys.

    An empty value matches what has none. Where a manifest's task, outcome or objects fit, an episode that has others
    does not, unless `takes_whole` says so.
    """
    wanted = {manifest_key(key): value.strip() for key, value in where.items()}
    matches: Matches = {}
    open_pairs: dict[str, dict[str, str]] = {}
    for capture, stated in keys.items():
        unmet = {key: value for key, value in wanted.items() if not (value and fits(stated, {key: value}))}
        inherited = {key: value for key, value in wanted.items() if key in OF_EPISODES and not takes_whole}
        if not unmet:
            matches[capture] = frozenset() if inherited else None
            open_pairs |= {capture: inherited} if inherited else {}
        elif all(key in (*OF_EPISODES, "id") or key not in stated for key in unmet):
            open_pairs[capture] = unmet | inherited
    shown = dict(_shown_by_capture(lake, open_pairs)) if open_pairs else {}
    for capture, unmet in open_pairs.items():
        episodes = shown.get(capture) or {None: {}}
        stated = keys[capture]
        fitting = [
            episode
            for episode, values in episodes.items()
            if all(_fits(key, value, values.get(key, []), stated, episode) for key, value in unmet.items())
        ]
        if fitting or (capture in matches and None in episodes):
            matches[capture] = None if len(fitting) in (0, len(episodes)) else frozenset(filter(None, fitting))
    return dict(sorted(matches.items()))


def no_match(lake: Lake, keys: Mapping[str, Mapping[str, str]], where: Mapping[str, str]) -> str:
    """Return the message for a filter that nothing fits, with the nearest key or value that something has."""
    known: dict[str, set[str]] = {}
    for stated in keys.values():
        for key, value in stated.items():
            known.setdefault(key, set()).add(value)
    for _, episodes in _shown_by_capture(lake, keys):
        for key, values in (pair for shown in episodes.values() for pair in shown.items()):
            known.setdefault(key, set()).update(values)
    hints = []
    for key, value in ((manifest_key(key), value.strip()) for key, value in where.items()):
        if key not in known:
            hints += [f"Did you mean the key `{meant}`? " for meant in [nearest(key, known)] if meant]
        elif value not in known[key] and key != "contributor":
            hints += [f"The nearest {key} is {meant!r}. " for meant in [nearest(value, known[key])] if meant]
    wanted = " and ".join(f"{key}={value}" for key, value in where.items())
    return f"No capture has {wanted}. {''.join(hints)}`egodata status` lists them."


def same_text(one: str, other: str) -> bool:
    """Return whether two texts look the same when they are printed, as `show` does, and typed again."""
    return unicodedata.normalize("NFC", one).strip() == unicodedata.normalize("NFC", other).strip()


def _fits(key: str, wanted: str, shown: list[str], stated: Mapping[str, str], episode: str | None) -> bool:
    if not wanted:
        return not shown and key not in stated
    if key in ("id", "capture", "episode") and is_short_name(wanted, stated["id"], episode):
        return True
    if key in _FIXED_WORDS:
        wanted = _WORDS.get(wanted.casefold(), wanted.casefold())
    return any(same_text(wanted, value) for value in shown)


def _shown_by_capture(lake: Lake, among: Mapping[str, object]) -> Iterator[tuple[str, dict[str | None, _Shown]]]:
    """Yield each capture's values, once for each of its episodes, or under None if it has none."""
    for row in catalog.read(lake, _COLUMNS).iter_rows(named=True):
        if row["id"] not in among:
            continue
        shared = {key: _texts(row[key]) for key in _VERDICT} | {"verdict": _texts(row["disposition"])}
        shared |= {manifest_key(key): [value] for key, value in json.loads(row["facts"]).items()}
        shared["capture"] = [row["id"], row["public_id"]]
        episodes: dict[str | None, _Shown] = {}
        for column in ("episode_rows", "dropped"):
            for episode in row[column]:
                own = {key: _texts(episode[key]) for key in OF_EPISODES}
                own["task"] += episode["later_tasks"]
                own |= {"episode": [episode["id"]], "dropped": _texts(column == "dropped")}
                episodes[episode["id"]] = shared | own
        yield row["id"], episodes or {None: shared}


def _texts(value: Any) -> list[str]:
    if isinstance(value, list):
        return [*value, ", ".join(value)] if value else []
    return [] if value in (None, "") else [str(value).lower() if isinstance(value, bool) else str(value)]
