"""Matches `--where` against what `show` shows: a capture's manifest, its verdict, and each of its episodes."""

import json
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import polars as pl

from egodata_assets import catalog
from egodata_assets.core.errors import nearest
from egodata_assets.core.lake import Lake
from egodata_assets.core.names import is_short_name
from egodata_assets.core.records.manifest import fits, manifest_key
from egodata_assets.core.runtime import without_collecting_garbage
from egodata_assets.pipeline import saved_searches

type Matches = dict[str, frozenset[str] | None]  # by capture, the episodes that match, or None if it does as a whole
type _Shown = dict[str, list[str]]

OF_EPISODES = ("task", "outcome", "course", "review", "retries", "terminal_state", "bounds_from", "frames", "objects")
_VERDICT = ("disposition", "privacy", "annotation", "eligible", "public_id")
_COLUMNS = ("id", *_VERDICT, "facts", "episode_rows", "dropped")
_WORDS = {"yes": "true", "no": "false"}
_FIXED_WORDS = ("outcome", "course", "review", "disposition", "verdict", "privacy", "annotation", "eligible", "dropped")


@without_collecting_garbage()
def matching(
    lake: Lake, keys: Mapping[str, Mapping[str, str]], where: Mapping[str, str], *, takes_whole: bool = False
) -> Matches:
    """Return what fits every pair of `where`, given each capture's plain keys.

    An empty value matches what has none. Where a manifest's task, outcome or objects fit, an episode that has others
    does not, unless `takes_whole` says so. `search` names a saved search, or else is a manifest's key like any other.
    """
    wanted = {manifest_key(key): value.strip() for key, value in where.items()}
    if saved_searches.KEY in wanted:
        if saved := saved_searches.latest(lake, name := wanted[saved_searches.KEY]):
            found = saved_searches.episodes_of(lake, saved[1])
            others = {key: value for key, value in wanted.items() if key != saved_searches.KEY}
            among = {capture: stated for capture, stated in keys.items() if capture in found}
            return in_both(matching(lake, among, others, takes_whole=takes_whole), found)
        if name and not any(saved_searches.KEY in stated for stated in keys.values()):
            raise saved_searches.unknown(lake, name)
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
    shown = dict(_shown_by_capture(lake, open_pairs, wanted)) if open_pairs else {}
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
        if key == saved_searches.KEY and saved_searches.latest(lake, value):
            hints.append("A saved search leaves out what was withdrawn, erased or uploaded anew since. ")
        elif key not in known:
            hints += [f"Did you mean the key `{meant}`? " for meant in [nearest(key, known)] if meant]
        elif value not in known[key] and key != "contributor":
            hints += [f"The nearest {key} is {meant!r}. " for meant in [nearest(value, known[key])] if meant]
    wanted = " and ".join(f"{key}={value}" for key, value in where.items())
    return f"No capture has {wanted}. {''.join(hints)}`egodata status` lists them."


def same_text(one: str, other: str) -> bool:
    """Return whether two texts look the same when they are printed, as `show` does, and typed again."""
    return unicodedata.normalize("NFC", one).strip() == unicodedata.normalize("NFC", other).strip()


def in_both(one: Matches, other: Matches) -> Matches:
    """Return the captures and episodes that are in both."""
    both = {
        capture: ids if (also := other[capture]) is None else also if ids is None else ids & also
        for capture, ids in one.items()
        if capture in other
    }
    return {capture: ids for capture, ids in both.items() if ids is None or ids}


def _fits(key: str, wanted: str, shown: list[str], stated: Mapping[str, str], episode: str | None) -> bool:
    if not wanted:
        return not shown and key not in stated
    if key in ("id", "capture", "episode") and is_short_name(wanted, stated["id"], episode):
        return True
    if key in _FIXED_WORDS:
        wanted = _WORDS.get(wanted.casefold(), wanted.casefold())
    return any(same_text(wanted, value) for value in shown)


def _shown_by_capture(
    lake: Lake, among: Mapping[str, object], keys: Collection[str] = (*OF_EPISODES, *_VERDICT, "verdict")
) -> Iterator[tuple[str, dict[str | None, _Shown]]]:
    """Yield each capture's values, once for each of its episodes, or under None if it has none.

    Of an episode's and a verdict's values only `keys` are read, since a large catalog is slow to turn into objects.
    """
    table = catalog.read(lake, _COLUMNS).filter(pl.col("id").is_in(list(among))).with_columns(verdict="disposition")
    of_episodes = [key for key in OF_EPISODES if key in keys]
    fields = ["id", *of_episodes, *["later_tasks"] * ("task" in keys)]
    by_capture: dict[str, dict[str, _Shown]] = {}
    for column in ("episode_rows", "dropped"):
        episodes = table.select(column, capture="id").explode(column, empty_as_null=False)
        for episode in episodes.select("capture", pl.col(column).struct.field(fields)).iter_rows(named=True):
            own = {key: _texts(episode[key]) for key in of_episodes}
            own.get("task", []).extend(episode.get("later_tasks", ()))
            own["episode"], own["dropped"] = [episode["id"]], _texts(column == "dropped")
            by_capture.setdefault(episode["capture"], {})[episode["id"]] = own
    of_verdict = [key for key in (*_VERDICT, "verdict") if key in keys]
    facts = {text: {manifest_key(k): [v] for k, v in json.loads(text).items()} for text in table["facts"].unique()}
    for row in table.select({"id", "public_id", "facts", *of_verdict}).iter_rows(named=True):
        shared = {key: _texts(row[key]) for key in of_verdict} | facts[row["facts"]]
        shared["capture"] = [row["id"], row["public_id"]]
        shown: dict[str | None, _Shown] = {name: shared | own for name, own in by_capture.get(row["id"], {}).items()}
        yield row["id"], shown or {None: shared}


def _texts(value: Any) -> list[str]:
    if isinstance(value, list):
        return [*value, ", ".join(value)] if value else []
    return [] if value in (None, "") else [str(value).lower() if isinstance(value, bool) else str(value)]
