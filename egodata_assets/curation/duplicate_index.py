"""Stores the index of the duplicate search beside the catalog, so that a large lake searches for each capture once."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.fingerprints import FINGERPRINTS, Fingerprints
from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.parts import PartedTable
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.release import Copy
from egodata_assets.core.records.row_tables import table_of
from egodata_assets.core.records.state import CaptureState
from egodata_assets.curation import duplicates
from egodata_assets.curation.duplicate_cache import FOLDER, cached
from egodata_assets.curation.duplicate_vectors import SegmentLostError, StoredVectors, vector_rows
from egodata_assets.curation.duplicates import DuplicateSearch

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
    }
)
STORED = PartedTable(FOLDER, SCHEMA, key="prints", suffix=f".v{duplicates.VERSION}.parquet")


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
    asked = pl.DataFrame([list(owners.values()), list(owners)], dict.fromkeys(("id", "prints"), pl.String))
    table, trials = STORED.read(lake, STORED.revision(lake), SCHEMA.names()), 0
    if table is None or not asked["prints"].is_in(table["prints"].implode()).all():
        table, trials = _update_index(lake, asked)
    table = table.with_columns(asked=pl.col("prints").is_in(asked["prints"].implode()))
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


def _search_directly(lake: Lake, owners: Mapping[str, str]) -> DuplicateSearch:
    keys = sorted(owners, key=lambda key: (owners[key], key))

    def search() -> DuplicateSearch:
        paths = lake.map_by(partial(Fingerprints.fetch, lake), keys)
        return duplicates.find_copies(keys, lambda key: Fingerprints.in_file(paths[key]))

    return cached(lake, keys, owners, search)


def _update_index(lake: Lake, asked: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Search for the `prints` that the stored index lacks. Return its table, and the number of comparisons made.

    Fingerprints that no capture has any more leave the index, unless they are asked for.
    """
    current = pl.concat([asked, catalog.read(lake, ("id", "prints")).drop_nulls()]).unique("prints")
    trials, total = 0, None
    with ExitStack() as showing:
        while True:
            stored = STORED.read(lake, last := STORED.revision(lake), SCHEMA.names())
            searched = (SCHEMA.to_frame() if stored is None else stored).join(
                current, "prints", "semi", maintain_order="left"
            )
            vectors = StoredVectors(lake, searched["prints"])
            wanted = pl.concat([asked, searched["id", "prints"]]).filter(
                ~pl.col("prints").is_in(vectors.names.implode())
            )
            if (new := wanted.unique("prints").sort("id", "prints")).is_empty():
                return searched, trials
            if total is None:
                total = len(new)
                advance = showing.enter_context(
                    progress.task(f"Looking for copies of {counted(total, 'capture')}", total)
                )
            try:
                rows, more = _search_for(lake, new := new.head(_SAVE_EVERY), searched, vectors)
            except SegmentLostError:
                continue
            trials += more
            if stored is None:
                is_written: bool | None = STORED.write(lake, last, rows.sort("prints"))
            else:
                gone = stored.join(current, "prints", "anti")["prints"].to_list()
                is_written = STORED.update(lake, last, rows, gone)
            if is_written:  # or else another search got there first, and this one goes on from its result
                STORED.delete_superseded(lake)
                advance(len(new))


def _search_for(
    lake: Lake, new: pl.DataFrame, searched: pl.DataFrame, vectors: StoredVectors
) -> tuple[pl.DataFrame, int]:
    """Search for copies of new captures, and store their vectors. Return the rows that change, and the comparisons."""
    erasures = ledger.finished_erasures(lake)
    vectors.fetch(new["prints"])
    entries = {key: duplicates.index_entry(vectors.load(key)) for key in new["prints"]}
    search = duplicates.find_new_copies(len(entries), entries, vectors.load, vectors)
    may_be_erased = erasures is None or erasures != ledger.finished_erasures(lake)
    if may_be_erased and set(new["id"]) - ledger.existing(lake, new["id"]):  # or its vectors would come back
        raise EgodataError("A capture was erased during the search for copies. Try again once the erasure is done.")
    vectors.add(vector_rows([(capture, key, entries[key]) for capture, key in new.iter_rows()]))
    links = defaultdict[str, list[dict[str, object]]](list)
    for copy in search.copies:
        for key, other in (copy.captures, copy.captures[::-1]):
            links[key].append(
                {"of": digest_of(other), "evidence": copy.evidence, "is_part": (key, other) in search.montages}
            )
    rows = {
        key: {"id": capture, "blind": entries[key].is_unsearchable, "copies": []} for capture, key in new.iter_rows()
    }
    rows |= {row["prints"]: row for row in searched.filter(pl.col("prints").is_in([*links, *entries])).to_dicts()}
    changed = [row | {"prints": key, "copies": [*row["copies"], *links[key]]} for key, row in rows.items()]
    return table_of(changed, SCHEMA), search.trials
