"""Captures that were made from others, as the catalog has them."""

import json
from collections.abc import Collection

import polars as pl

from egodata_assets.capture.ledger import stems_of


def _sources(table: pl.DataFrame) -> dict[str, list[tuple[str | None, int]]]:
    """For each derivative: its sources, with the number of the state that each had when it was judged."""
    derived = table.filter(pl.col("sources") != "{}").select("id", "sources")
    if derived.is_empty():
        return {}
    ids = dict(table.select("public_id", "id").iter_rows()) | {each: each for each in table["id"]}
    return {
        capture: [
            (next((ids[s] for s in stems_of(name) if s in ids), None), seen) for name, seen in json.loads(text).items()
        ]
        for capture, text in derived.iter_rows()
    }


def made_from(table: pl.DataFrame, captures: Collection[str]) -> list[str]:
    """At any remove, each after what it was made from."""
    sources, reached, found = _sources(table), set(captures), dict[str, None]()
    for _ in sources:  # no chain is longer, and a ring would have no end
        if not (reached := {each for each, own in sources.items() if any(source in reached for source, _ in own)}):
            break
        found = {each: None for each in found if each not in reached} | dict.fromkeys(sorted(reached))
    return list(found)


def sources_of(table: pl.DataFrame, captures: Collection[str]) -> set[str]:
    """At any remove."""
    sources, found, waiting = _sources(table), set[str](), list(captures)
    while waiting:
        new = {source for source, _ in sources.get(waiting.pop(), ()) if source} - found
        found |= new
        waiting += new
    return found


def behind(table: pl.DataFrame) -> list[str]:
    """Those whose sources have changed, come or gone since."""
    sources = _sources(table)
    numbers = dict(table.select("id", "state").iter_rows()) if sources else {}
    return [
        each for each, own in sources.items() if any(seen >= 0 and numbers.get(name, 0) != seen for name, seen in own)
    ]
