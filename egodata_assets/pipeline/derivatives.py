"""Follows the links in the catalog between derived captures and their sources."""

import json
from collections.abc import Collection

import polars as pl

from egodata_assets.capture.ledger import stems_of


def _sources(table: pl.DataFrame) -> dict[str, list[tuple[str | None, int]]]:
    """Return each derivative's sources, with the state number that each source had at the derivative's verdict."""
    derived = table.filter(pl.col("sources") != "{}").select("id", "sources")
    if derived.is_empty():
        return {}
    ids = dict(table.select("public_id", "id").iter_rows()) | {capture: capture for capture in table["id"]}
    return {
        capture: [
            (next((ids[stem] for stem in stems_of(name) if stem in ids), None), state_number)
            for name, state_number in json.loads(text).items()
        ]
        for capture, text in derived.iter_rows()
    }


def derivatives_of(table: pl.DataFrame, captures: Collection[str]) -> list[str]:
    """Return the direct and indirect derivatives of the captures, each after its sources."""
    sources, reached, ordered = _sources(table), set(captures), dict[str, None]()
    for _ in sources:  # bounded, in case the links form a cycle
        reached = {capture for capture, links in sources.items() if any(source in reached for source, _ in links)}
        if not reached:
            break
        ordered = {capture: None for capture in ordered if capture not in reached} | dict.fromkeys(sorted(reached))
    return list(ordered)


def sources_of(table: pl.DataFrame, captures: Collection[str]) -> set[str]:
    """Return the direct and indirect sources of the captures."""
    sources, ancestors, to_visit = _sources(table), set[str](), list(captures)
    while to_visit:
        new = {source for source, _ in sources.get(to_visit.pop(), ()) if source} - ancestors
        ancestors |= new
        to_visit += new
    return ancestors


def with_changed_sources(table: pl.DataFrame) -> list[str]:
    """Return the derivatives with a source that has changed, arrived or been removed since their verdict."""
    sources = _sources(table)
    current = dict(table.select("id", "state").iter_rows()) if sources else {}
    return [
        capture
        for capture, links in sources.items()
        if any(seen >= 0 and current.get(source, 0) != seen for source, seen in links)
    ]
