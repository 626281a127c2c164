"""Selects captures by id, manifest keys, program, contributor or authorization."""

import json
from collections.abc import Mapping
from difflib import get_close_matches

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import attribution, ledger, rights
from egodata_assets.capture.ingest import custody
from egodata_assets.core.errors import EgodataError, nearest, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.names import is_short_name
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import is_name
from egodata_assets.core.records.manifest import person_key
from egodata_assets.pipeline import derivatives
from egodata_assets.pipeline.staleness import STALENESS_COLUMNS, backlog, existing, has_outdated_code, pending
from egodata_assets.pipeline.where import Matches, matching, no_match


def stale_in(lake: Lake, programs: Programs, program: str) -> list[str]:
    """Return the stale captures of a program and of those that it draws on, with their stale sources."""
    program_names = (program, *programs.get(program).draws_on)
    keys = plain_keys_by_capture(lake)
    lake_backlog = backlog(lake, programs, fetch_models=True, columns=STALENESS_COLUMNS)
    in_program = {capture for capture in lake_backlog.stale if keys.get(capture, {}).get("program") in program_names}
    sources = derivatives.sources_of(lake_backlog.table, in_program)
    return [capture for capture in lake_backlog.stale if capture in in_program or capture in sources]


def keys_of_pending(lake: Lake, besides: pl.Series | None = None) -> dict[str, dict[str, str]]:
    """Return the plain keys of pending captures, whose catalog rows are missing or out of date."""
    markers = lake.markers("pending")
    for capture in () if besides is None else besides.filter(besides.is_in(list(markers))):
        del markers[capture]
    custodies = lake.map(lambda capture: custody.load(lake, capture), existing(lake, markers))
    return {
        record.id: {"program": record.default_program} | record.plain_keys | {"id": record.id} for record in custodies
    }


def plain_keys_by_capture(lake: Lake) -> dict[str, dict[str, str]]:
    """Return every capture's plain keys, including captures that have not been judged yet."""
    pending_keys = keys_of_pending(lake)
    return {
        capture: json.loads(text) for capture, text in catalog.read(lake, ("id", "keys")).iter_rows()
    } | pending_keys


def select(lake: Lake, capture: str | None, where: Mapping[str, str]) -> list[str]:
    """Return the captures that match both the id and the keys. Raise EgodataError if there are none."""
    return list(select_episodes(lake, where, capture))


def select_episodes(lake: Lake, where: Mapping[str, str], capture: str | None = None) -> Matches:
    """Return the captures that match, each with the episodes that do. Raise EgodataError if there are none."""
    keys = plain_keys_by_capture(lake)
    if capture:
        capture_id = resolve(lake, capture, takes_short_names=True)
        keys = {known: stated for known, stated in keys.items() if known == capture_id}
    if matches := matching(lake, keys, where):
        return matches
    raise EgodataError(
        no_match(lake, keys, where) if where else "No capture is in the lake. `egodata status` lists them."
    )


def captures_belonging_to(lake: Lake, scope: str, name: str) -> list[str]:
    """Return the captures that certainly belong to a `contributor` or an `authorization`, under any name."""
    log = ledger.RIGHTS_OF[scope](name)
    belongs = lake.map_by(lambda capture: rights.belongs_to(lake, capture, log), affected_by_name(lake, scope, name))
    return [capture for capture, is_theirs in belongs.items() if is_theirs]


def affected_by_name(lake: Lake, scope: str, name: str) -> list[str]:
    """Return every capture that a decision on this name affects, including by a former name or another spelling."""
    log, loose_key = ledger.RIGHTS_OF[scope](name), attribution.loose_key(name)
    table = catalog.read(lake, ("id", "rights_logs", "reworks", "uses", "pipeline_digest"))
    may_be_outdated = (pl.col("reworks") > 0) & has_outdated_code(table)
    outdated = {*pending(lake), *table.filter(may_be_outdated)["id"]}
    affected = set(table.filter(pl.col("rights_logs").list.contains(log))["id"]) - outdated
    now = lake.map_by(lambda one: rights.eligibility(lake, one, custody.load(lake, one).manifest, ()), outdated)
    affected |= {capture for capture, eligibility in now.items() if log in eligibility.logs}
    names = _names_by_capture(lake, scope)
    return sorted(
        affected | {capture for capture, spelling in names.items() if attribution.loose_key(spelling) == loose_key}
    )


def nearest_names(lake: Lake, scope: str, name: str) -> list[str]:
    """Return up to five of the lake's contributors or authorizations, the most similar first."""
    names = {person_key(spelling): spelling for spelling in _names_by_capture(lake, scope).values()}
    return [names[key] for key in get_close_matches(person_key(name), names, n=5, cutoff=0)]


def _names_by_capture(lake: Lake, scope: str) -> dict[str, str]:
    keys = plain_keys_by_capture(lake)
    return {
        capture: name for capture, values in keys.items() if (name := values.get(scope) or values.get(f"{scope}_id"))
    }


def resolve(lake: Lake, name: str, *, takes_short_names: bool = False) -> str:
    """Return a capture's full id, given the id or its unambiguous part before the 8 hex digits.

    Shorter names are for commands that can be undone. Otherwise they are only suggested.
    """
    if is_name(name) and ledger.exists(lake, name):
        return name
    known = list(plain_keys_by_capture(lake))
    matches = [capture for capture in known if capture.rpartition("-")[0] == name and len(capture) == len(name) + 9]
    is_sure = bool(matches) or takes_short_names
    matches = matches or [capture for capture in known if is_short_name(name, capture)]
    if len(matches) == 1 and is_sure:
        return matches[0]
    suggestions = some_of(matches) or nearest(name, known, cutoff=0.5)
    hint = f"Did you mean {suggestions}?" if suggestions else "`egodata status` lists them."
    raise EgodataError(f"There is no capture {name!r} in {lake.store.url()}. {hint}")
