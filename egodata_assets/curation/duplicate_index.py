"""Stores the index of the duplicate search beside the catalog, so that a large lake searches for each capture once."""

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
from egodata_assets.curation.duplicate_cache import FOLDER, cached
from egodata_assets.curation.duplicates import DuplicateSearch, IndexEntry
from egodata_assets.curation.plain_copies import ANCHOR_COLUMNS

MAX_DIRECT_SEARCH = 500
_SAVE_EVERY = 5000  # captures, so that an interrupted first search can resume
SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "prints": pl.String(),
        "blind": pl.Boolean(),
        # A copy is named by a digest, so that an erased capture leaves no name in another's row.
        # `is_part` says that this capture has other shots too.
        "copies": pl.List(pl.Struct({"of": pl.String(), "evidence": pl.String(), "is_part": pl.Boolean()})),
        "anchors": pl.Binary(),
        "keypoints": pl.Binary(),
        "runs": pl.Binary(),
    }
)
_RESULT_COLUMNS = ("id", "prints", "blind", "copies")


def copies_among(
    lake: Lake, fingerprints: Mapping[str, str], replaced: Mapping[str, str] | None = None
) -> DuplicateSearch:
    """Return the pairs of these captures that are copies of each other.

    `fingerprints` maps each capture to its fingerprints' key. `replaced` maps earlier revisions' keys to captures.
    """
    owners = dict(replaced or {}) | {key: capture for capture, key in fingerprints.items()}
    search = copies_of_fingerprints(lake, owners)
    evidence_by_pair = {}
    for copy in search.copies:
        first, second = sorted(owners[key] for key in copy.captures)
        evidence_by_pair[first, second] = copy.evidence
    pairs = [
        Copy(captures=pair, evidence=evidence_by_pair[pair]) for pair in sorted(evidence_by_pair) if pair[0] != pair[1]
    ]
    unsearchable = sorted(owners[key] for key in search.unsearchable if fingerprints[owners[key]] == key)
    montages = frozenset((owners[montage], owners[source]) for montage, source in search.montages)
    return DuplicateSearch(pairs, unsearchable, search.trials, montages)


def fingerprints_by_footage(lake: Lake, capture: str) -> dict[str, str | None]:
    """Return the key of the fingerprints of each recording that a capture has had."""
    states = lake.history(ledger.states(capture), CaptureState)
    keys: dict[str, str | None] = {}
    for state in states:
        if state.footage:
            keys[state.footage] = state.records.get(FINGERPRINTS) or keys.get(state.footage)
    return keys


def copies_of_fingerprints(lake: Lake, owners: Mapping[str, str]) -> DuplicateSearch:
    """Return the pairs of fingerprint keys that are copies. `owners` maps each key to its capture.

    A capture has one key for each revision. A small set is searched directly, and a large one through the index.
    """
    if len(owners) <= MAX_DIRECT_SEARCH:
        return _search_directly(lake, owners)
    table, trials = _load_index(lake, _RESULT_COLUMNS)[1], 0
    if not owners.keys() <= set(table["prints"]):
        table, trials = _update_index(lake, owners)
    table = table.select(_RESULT_COLUMNS).with_columns(asked=pl.col("prints").is_in(list(owners)))
    linked = table.filter(pl.col("copies").list.len() > 0, "asked")
    keys = {digest_of(key): key for key in linked["prints"]}
    evidence_by_pair, linked_outside, montages = {}, {}, set()
    for key, links in linked.select("prints", "copies").iter_rows():
        for link in links:
            if other := keys.get(link["of"]):
                evidence_by_pair[min(key, other), max(key, other)] = link["evidence"]
                montages |= {(key, other)} if link["is_part"] else set()
            else:
                linked_outside[key] = owners[key]
    # Only some pairs among many copies are compared, so these may be linked only through captures not asked for.
    direct = _search_directly(lake, linked_outside)
    evidence_by_pair = {
        (min(copy.captures), max(copy.captures)): copy.evidence for copy in direct.copies
    } | evidence_by_pair
    pairs = [Copy(captures=pair, evidence=evidence_by_pair[pair]) for pair in sorted(evidence_by_pair)]
    unsearchable = sorted(table.filter("asked", "blind")["prints"])
    return DuplicateSearch(pairs, unsearchable, trials + direct.trials, direct.montages | montages)


def index_rows(searched: Sequence[tuple[str, str, IndexEntry]]) -> pl.DataFrame:
    """Return the index's rows for these triples of capture, fingerprint key and index entry."""
    rows: list[tuple[object, ...]] = [
        (capture, key, entry.is_unsearchable, [], *(part.tobytes() for part in parts))
        for capture, key, entry in searched
        for parts in [(entry.anchors.astype(np.float32), entry.keypoints, entry.runs)]
    ]
    return pl.DataFrame(rows, SCHEMA, orient="row")


def save_index(lake: Lake, number: int, table: pl.DataFrame) -> None:
    """Store the index under this number, and delete older ones.

    If another search took the number first, whatever its index lacks is searched again later.
    """
    key = f"{FOLDER}/{number:06d}.v{duplicates.VERSION}.parquet"
    if catalog.write_table(lake, key, table):
        for entry in (entry for entry in lake.store.list(FOLDER) if entry.key < key):
            lake.store.delete(entry.key)


def _search_directly(lake: Lake, owners: Mapping[str, str]) -> DuplicateSearch:
    keys = sorted(owners, key=lambda key: (owners[key], key))
    return cached(lake, keys, owners, lambda: duplicates.find_copies(keys, lambda key: Fingerprints.of(lake, key)))


def _load_index(lake: Lake, columns: Sequence[str]) -> tuple[int, pl.DataFrame]:
    """Return the newest index and its number. It is empty if it is damaged, or from another version of the search."""
    key = max((entry.key for entry in lake.store.list(FOLDER)), default="")
    number, _, rest = key.rpartition("/")[2].partition(".")
    table = catalog.read_table(lake, key, SCHEMA, columns) if rest == f"v{duplicates.VERSION}.parquet" else None
    return int(number) if number.isdecimal() else 0, SCHEMA.to_frame().select(columns) if table is None else table


def _update_index(lake: Lake, owners: Mapping[str, str]) -> tuple[pl.DataFrame, int]:
    """Add the missing fingerprints to the stored index. Return it, and the number of comparisons made."""
    number, table = _load_index(lake, tuple(SCHEMA))
    current = [*owners, *catalog.read(lake, ("id", "prints"))["prints"].drop_nulls()]
    table, trials = table.filter(pl.col("prints").is_in(current)), 0
    seen = set(table["prints"])
    new = sorted((capture, key) for key, capture in owners.items() if key not in seen)
    with progress.task(f"Looking for copies of {counted(len(new), 'capture')}", len(new)) as advance:
        for batch in batched(new, _SAVE_EVERY):
            table, new_trials = _extend_index(lake, table, batch)
            number, trials = number + 1, trials + new_trials
            save_index(lake, number, table)
            advance(len(batch))
    return table, trials


def _extend_index(lake: Lake, table: pl.DataFrame, new: Collection[tuple[str, str]]) -> tuple[pl.DataFrame, int]:
    """Search for copies of new captures, and return the index with them added and the number of comparisons."""
    added = [(capture, key, duplicates.index_entry(Fingerprints.of(lake, key))) for capture, key in new]
    index = {
        key: IndexEntry(
            np.frombuffer(anchors, np.float32).reshape(-1, ANCHOR_COLUMNS),
            np.frombuffer(keypoints, np.float32).reshape(-1, duplicates.KEYPOINT_COLUMNS),
            np.frombuffer(runs, np.uint64),
            unsearchable,
        )
        for key, anchors, keypoints, runs, unsearchable in table[
            "prints", "anchors", "keypoints", "runs", "blind"
        ].iter_rows()
    }
    index |= {key: entry for _, key, entry in added}
    search = duplicates.find_new_copies(len(added), index, lambda key: Fingerprints.of(lake, key))
    links = [
        (key, {"of": digest_of(other), "evidence": copy.evidence, "is_part": (key, other) in search.montages})
        for copy in search.copies
        for key, other in (copy.captures, copy.captures[::-1])
    ]
    new_links = pl.DataFrame(links, {"prints": pl.String(), "more": SCHEMA["copies"].inner}, orient="row")  # type: ignore[attr-defined]
    table = pl.concat([table, index_rows(added)]).join(
        new_links.group_by("prints").agg("more"), "prints", "left", maintain_order="left"
    )
    joined = pl.concat_list("copies", pl.col("more").fill_null([]))
    return table.with_columns(copies=joined).select(tuple(SCHEMA)), search.trials
