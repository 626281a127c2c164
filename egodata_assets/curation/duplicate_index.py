"""What the search for copies has seen, kept beside the catalog, so that a large lake searches for each capture once."""

from collections.abc import Collection, Mapping, Sequence
from itertools import batched

import numpy as np
import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.fingerprints import FINGERPRINTS, Fingerprints
from egodata_assets.core import progress
from egodata_assets.core.errors import counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.release import Copy
from egodata_assets.core.records.state import CaptureState
from egodata_assets.curation import duplicates
from egodata_assets.curation.duplicates import Indexed, Search

FOLDER = f"{catalog.SNAPSHOTS}/copies"
MOST_SEARCHED_AFRESH = 500
_KEPT_AFTER = 5000  # captures, so that a first search that is stopped need not start again
SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "prints": pl.String(),
        "blind": pl.Boolean(),
        # The other's prints go by their digest, so that an erased capture leaves no name in another's row.
        "copies": pl.List(pl.Struct({"of": pl.String(), "evidence": pl.String()})),
        "anchors": pl.Binary(),
        "runs": pl.Binary(),
    }
)
_FINDINGS = ("id", "prints", "blind", "copies")


def copies_among(lake: Lake, prints: Mapping[str, str], replaced: Mapping[str, str] | None = None) -> Search:
    """`prints` has the key of each capture's. `replaced` has the capture for each key of an earlier revision's."""
    owners = dict(replaced or {}) | {key: capture for capture, key in prints.items()}
    search = copies_of_prints(lake, owners)
    found = {}
    for copy in search.copies:
        first, second = sorted(owners[key] for key in copy.captures)
        found[first, second] = copy.evidence
    pairs = [Copy(captures=pair, evidence=found[pair]) for pair in sorted(found) if pair[0] != pair[1]]
    return Search(pairs, sorted(owners[key] for key in search.blind if prints[owners[key]] == key), search.trials)


def prints_by_footage(lake: Lake, capture: str) -> dict[str, str | None]:
    """The key of the prints of each recording that a capture has had."""
    states = lake.history(ledger.states(capture), CaptureState)
    found: dict[str, str | None] = {}
    for state in states:
        if state.footage:
            found[state.footage] = state.records.get(FINGERPRINTS) or found.get(state.footage)
    return found


def copies_of_prints(lake: Lake, owners: Mapping[str, str]) -> Search:
    """By the keys of the prints, of which a capture has one for each revision. `owners` has each one's capture."""
    if len(owners) <= MOST_SEARCHED_AFRESH:
        return _afresh(lake, owners)
    table, trials = _latest(lake, _FINDINGS)[1], 0
    if not owners.keys() <= set(table["prints"]):
        table, trials = _brought_up_to_date(lake, owners)
    table = table.select(_FINDINGS).with_columns(asked=pl.col("prints").is_in(list(owners)))
    linked = table.filter(pl.col("copies").list.len() > 0, "asked")
    keys = {digest_of(key): key for key in linked["prints"]}
    found, beyond = {}, {}
    for key, own in linked.select("prints", "copies").iter_rows():
        for each in own:
            if other := keys.get(each["of"]):
                found[min(key, other), max(key, other)] = each["evidence"]
            else:
                beyond[key] = owners[key]
    # Of many copies of one take only some pairs are tried, so these may have been joined only by way of the others.
    again = _afresh(lake, beyond)
    found = {(min(each.captures), max(each.captures)): each.evidence for each in again.copies} | found
    pairs = [Copy(captures=pair, evidence=found[pair]) for pair in sorted(found)]
    return Search(pairs, sorted(table.filter("asked", "blind")["prints"]), trials + again.trials)


def rows_of(searched: Sequence[tuple[str, str, Indexed]]) -> pl.DataFrame:
    """From each capture's id, the key of its prints and its part of the index."""
    rows: list[tuple[object, ...]] = [
        (capture, key, own.is_blind, [], own.anchors.astype(np.float32).tobytes(), own.runs.tobytes())
        for capture, key, own in searched
    ]
    return pl.DataFrame(rows, SCHEMA, orient="row")


def keep(lake: Lake, number: int, table: pl.DataFrame) -> None:
    """If another search took that number first, what it lacks is searched again later."""
    key = f"{FOLDER}/{number:06d}.v{duplicates.VERSION}.parquet"
    if catalog.write_table(lake, key, table):
        for entry in (each for each in lake.store.list(FOLDER) if each.key < key):
            lake.store.delete(entry.key)


def _afresh(lake: Lake, owners: Mapping[str, str]) -> Search:
    return duplicates.find_copies(
        sorted(owners, key=lambda key: (owners[key], key)), lambda key: Fingerprints.of(lake, key)
    )


def _latest(lake: Lake, columns: Sequence[str]) -> tuple[int, pl.DataFrame]:
    """Empty if it is damaged, or of another version of the search."""
    key = max((entry.key for entry in lake.store.list(FOLDER)), default="")
    number, _, rest = key.rpartition("/")[2].partition(".")
    table = catalog.read_table(lake, key, SCHEMA, columns) if rest == f"v{duplicates.VERSION}.parquet" else None
    return int(number) if number.isdecimal() else 0, SCHEMA.to_frame().select(columns) if table is None else table


def _brought_up_to_date(lake: Lake, owners: Mapping[str, str]) -> tuple[pl.DataFrame, int]:
    """Every row has been searched for among all that were there before it."""
    number, table = _latest(lake, tuple(SCHEMA))
    current = [*owners, *catalog.read(lake, ("id", "prints"))["prints"].drop_nulls()]
    table, trials = table.filter(pl.col("prints").is_in(current)), 0
    seen = set(table["prints"])
    new = sorted((capture, key) for key, capture in owners.items() if key not in seen)
    with progress.task(f"Looking for copies of {counted(len(new), 'capture')}", len(new)) as advance:
        for some in batched(new, _KEPT_AFTER):
            table, more = _with(lake, table, some)
            number, trials = number + 1, trials + more
            keep(lake, number, table)
            advance(len(some))
    return table, trials


def _with(lake: Lake, table: pl.DataFrame, new: Collection[tuple[str, str]]) -> tuple[pl.DataFrame, int]:
    added = [(capture, key, duplicates.indexed(Fingerprints.of(lake, key))) for capture, key in new]
    index = {
        key: Indexed(
            np.frombuffer(anchors, np.float32).reshape(-1, duplicates.COLUMNS), np.frombuffer(runs, np.uint64), blind
        )
        for key, anchors, runs, blind in table.select("prints", "anchors", "runs", "blind").iter_rows()
    }
    index |= {key: own for _, key, own in added}
    search = duplicates.find_copies_of(len(added), index, lambda key: Fingerprints.of(lake, key))
    links = [
        (own, {"of": digest_of(other), "evidence": each.evidence})
        for each in search.copies
        for own, other in (each.captures, each.captures[::-1])
    ]
    found = pl.DataFrame(links, {"prints": pl.String(), "more": SCHEMA["copies"].inner}, orient="row")  # type: ignore[attr-defined]
    table = pl.concat([table, rows_of(added)]).join(
        found.group_by("prints").agg("more"), "prints", "left", maintain_order="left"
    )
    joined = pl.concat_list("copies", pl.col("more").fill_null([]))
    return table.with_columns(copies=joined).select(tuple(SCHEMA)), search.trials
