"""Follows the links in the catalog between derived captures and their sources."""

import json
from collections.abc import Collection

import polars as pl

from egodata_assets.capture.ledger import stems_of


def _sources(table: pl.DataFrame) -> dict[str, list[tuple[str | None, int]]]:
    """Return each derivative's sources, with the state number that each source had at the derivative's verdict."""
    derived = table.select("id", "sources").filter(pl.col("sources") != "{}")
    if derived.is_empty():
        return {}
    named = {capture: json.loads(text) for capture, text in derived.iter_rows()}
    stems = {name: stems_of(name) for sources in named.values() for name in sources}
    wanted = pl.Series([stem for own in stems.values() for stem in own], dtype=pl.String).implode()
    ids = dict(table.select("public_id", "id").filter(pl.col("public_id").is_in(wanted)).iter_rows())
    ids |= {capture: capture for capture in table["id"].filter(table["id"].is_in(wanted))}
    owners = {name: next((ids[stem] for stem in own if stem in ids), None) for name, own in stems.items()}
    return {capture: [(owners[name], number) for name, number in sources.items()] for capture, sources in named.items()}


def derivatives_of(table: pl.DataFrame, captures: Collection[str]) -> list[str]:
    """Return the direct and indirect derivatives of the captures, each after its sources."""
    sources, ordered = _sources(table), dict[str, None]()
    reached = set(captures) if sources else set()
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
    used = pl.Series([source for links in sources.values() for source, _ in links], dtype=pl.String).implode()
    current = dict(table.select("id", "state").filter(pl.col("id").is_in(used)).iter_rows()) if sources else {}
    return [
        capture
        for capture, links in sources.items()
        if any(seen >= 0 and current.get(source, 0) != seen for source, seen in links)
    ]
