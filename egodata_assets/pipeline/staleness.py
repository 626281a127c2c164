"""Which captures need a run, and which ones a person means."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import attribution, ledger, rights
from egodata_assets.capture.annotations.history import guidelines_of
from egodata_assets.capture.ingest import custody
from egodata_assets.core.errors import BadDataError, EgodataError, nearest, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.models.registry import local_model_digest
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import is_name, now
from egodata_assets.core.records.guidelines import Guideline, migration_of
from egodata_assets.core.records.labels import Layer
from egodata_assets.core.records.manifest import fits, person_key
from egodata_assets.pipeline import derivatives, versions

_SOURCE_CHANGED = "a change to what it was made from"
# The catalog's columns that say what is stale.
STALENESS = (
    "id",
    "state",
    "public_id",
    "program",
    "uses",
    "settings_digest",
    "pipeline_digest",
    "guideline",
    "terms",
    "rights_until",
    "models",
    "sources",
)


@dataclass(frozen=True)
class Backlog:
    table: pl.DataFrame  # the catalog
    stale: dict[str, str]  # why, by capture
    program_faults: list[str]  # their captures cannot be judged until these are mended


def pending(lake: Lake) -> dict[str, list[str]]:
    """Markers by capture. An ingest that was killed before its commit leaves some for a capture that does not exist."""
    return {capture: markers for capture, markers in lake.markers("pending").items() if ledger.exists(lake, capture)}


def backlog(
    lake: Lake, programs: Programs, *, fetch_models: bool = False, columns: Sequence[str] = catalog.ALL
) -> Backlog:
    """`fetch_models` asks the hub again for a model that a capture had to do without.

    Its table has `columns`, and those of `STALENESS`.
    """
    stale = dict.fromkeys(pending(lake), "a new upload or decision")
    table, faults = catalog.read(lake, list(dict.fromkeys([*columns, *STALENESS]))), []
    for (name,), rows in table.select(STALENESS).group_by("program", maintain_order=True):
        try:
            program = programs.find(name)
        except BadDataError as error:
            faults.append(str(error))
            continue
        for capture in rows.filter(_has_older_code(rows))["id"]:
            stale.setdefault(capture, "a new version of egodata")
        settings = _for_each_use(rows, partial(versions.settings_digest, program))
        for capture in rows.filter(pl.col("settings_digest") != settings)["id"]:
            stale.setdefault(capture, "a change to its program")
        for capture in touched_by(rows, guidelines_of(lake, name) if is_name(name) else []):
            stale.setdefault(capture, "a new guideline")
    for capture in expired(table):
        stale.setdefault(capture, "the end of a right")
    for (models,), rows in table.select("id", "models").group_by("models"):
        if any(
            local_model_digest(kind, download=fetch_models and not used) not in (None, used)
            for kind, used in json.loads(models).items()
        ):
            stale = dict.fromkeys(rows["id"], "a new model") | stale
    stale = dict(sorted((dict.fromkeys(derivatives.behind(table), _SOURCE_CHANGED) | stale).items()))
    for capture in derivatives.made_from(table, stale):  # last, so that one run takes them after their sources
        stale[capture] = stale.pop(capture, _SOURCE_CHANGED)
    return Backlog(table, stale, faults)


def _has_older_code(rows: pl.DataFrame) -> pl.Expr:
    return pl.col("pipeline_digest") != _for_each_use(rows, versions.code_digest)


def _for_each_use(rows: pl.DataFrame, digest: Callable[[Sequence[str]], str]) -> pl.Expr:
    """Compute a digest once for each distinct list of what captures used. A lake has only a few."""
    digests = {uses: digest(json.loads(uses)) for uses in rows["uses"].unique()}
    return pl.col("uses").replace_strict(digests, default="", return_dtype=pl.String)


def touched_by(rows: pl.DataFrame, guidelines: Sequence[Guideline]) -> list[str]:
    """Of the catalog's captures, those with a label that these versions treat otherwise than the ones it has seen."""
    behind = rows.filter((pl.col("guideline") < len(guidelines)) & (pl.col("terms") != "[]"))
    return [
        capture
        for capture, terms, seen in behind.select("id", "terms", "guideline").iter_rows()
        if any(
            migration_of(Layer(layer), text, version, guidelines)
            != migration_of(Layer(layer), text, version, guidelines[:seen])
            for layer, text, version in json.loads(terms)
        )
    ]


def expired(table: pl.DataFrame) -> list[str]:
    """Of the catalog's captures, those that have lost a right to time since they were judged."""
    return table.filter(pl.col("rights_until") <= now())["id"].to_list()


def without_rights_now(lake: Lake, programs: Programs, table: pl.DataFrame) -> dict[str, tuple[str, ...]]:
    """The blockers of the captures whose rights may have changed since their verdict, if they have any."""
    found, doubtful = {}, [*expired(table), *lake.markers("pending")]
    for capture, name in table.filter(pl.col("id").is_in(doubtful)).select("id", "program").iter_rows():
        with suppress(BadDataError):  # the backlog names a program that is broken
            if program := programs.find(name):
                manifest, days = custody.load(lake, capture).manifest, program.retention_days
                found[capture] = rights.eligibility(lake, capture, manifest, program.rights_for(), days).blockers
    return {capture: blockers for capture, blockers in found.items() if blockers}


def mark_expired(lake: Lake) -> None:
    """So that the sensor judges them again, as it does after a withdrawal."""
    for capture in set(expired(catalog.read(lake, ("id", "rights_until")))) - set(lake.markers("pending")):
        lake.mark("pending", capture)


def stale_in(lake: Lake, programs: Programs, program: str) -> list[str]:
    names = (program, *programs.get(program).draws_on)
    keys = plain_keys_by_capture(lake)
    found = backlog(lake, programs, fetch_models=True, columns=STALENESS)
    own = {capture for capture in found.stale if keys.get(capture, {}).get("program") in names}
    sources = derivatives.sources_of(found.table, own)
    return [capture for capture in found.stale if capture in own or capture in sources]


def keys_of_pending(lake: Lake) -> dict[str, dict[str, str]]:
    """The plain keys of the captures whose row in the catalog is out of date, or not there yet."""
    held = (custody.load(lake, capture) for capture in pending(lake))
    return {each.id: {"program": each.default_program} | each.manifest.plain() | {"id": each.id} for each in held}


def plain_keys_by_capture(lake: Lake) -> dict[str, dict[str, str]]:
    waiting = keys_of_pending(lake)
    return {capture: json.loads(text) for capture, text in catalog.read(lake, ("id", "keys")).iter_rows()} | waiting


def select(lake: Lake, capture: str | None, where: Mapping[str, str]) -> list[str]:
    """The captures that fit all that is given. It is an error if there are none."""
    named = resolve(lake, capture) if capture else None
    keys = plain_keys_by_capture(lake)
    chosen = [each for each in sorted(keys) if named in (None, each) and fits(keys[each], where)]
    if not chosen:
        wanted = " and ".join(f"{key}={value}" for key, value in where.items())
        raise EgodataError(f"No capture {f'has {wanted}' if where else 'is in the lake'}. `egodata status` lists them.")
    return chosen


def under(lake: Lake, scope: str, name: str) -> list[str]:
    """The captures that are beyond doubt those of a `contributor` or an `authorization`, whatever they name now."""
    log = ledger.RIGHTS_OF[scope](name)
    return [capture for capture in touched_by_name(lake, scope, name) if rights.is_theirs(lake, capture, log)]


def touched_by_name(lake: Lake, scope: str, name: str) -> list[str]:
    """Every capture that a decision under this name bears on: also one that had it before, or spells it otherwise."""
    log, loose = ledger.RIGHTS_OF[scope](name), attribution.loose_key(name)
    table = catalog.read(lake, ("id", "rights_logs", "reworks", "uses", "pipeline_digest"))
    may_be_outdated = (pl.col("reworks") > 0) & _has_older_code(table)
    unsettled = {*pending(lake), *table.filter(may_be_outdated)["id"]}
    found = set(table.filter(pl.col("rights_logs").list.contains(log))["id"]) - unsettled
    for capture in unsettled:
        if log in rights.eligibility(lake, capture, custody.load(lake, capture).manifest, ()).logs:
            found.add(capture)
    names = _names_by_capture(lake, scope)
    return sorted(found | {capture for capture, own in names.items() if attribution.loose_key(own) == loose})


def nearest_names(lake: Lake, scope: str, name: str) -> list[str]:
    """Up to five of the lake's contributors or authorizations, the likest first."""
    names = {person_key(own): own for own in _names_by_capture(lake, scope).values()}
    return [names[key] for key in get_close_matches(person_key(name), names, n=5, cutoff=0)]


def _names_by_capture(lake: Lake, scope: str) -> dict[str, str]:
    keys = plain_keys_by_capture(lake)
    return {capture: name for capture, own in keys.items() if (name := own.get(scope) or own.get(f"{scope}_id"))}


def resolve(lake: Lake, name: str) -> str:
    """A capture by its id, or by the part before the 8 hex digits if only one has it."""
    if is_name(name) and ledger.exists(lake, name):
        return name
    known = list(plain_keys_by_capture(lake))
    begun = [capture for capture in known if capture.rpartition("-")[0] == name and len(capture) == len(name) + 9]
    if len(begun) == 1:
        return begun[0]
    close = some_of(begun) or nearest(name, known, cutoff=0.5)
    hint = f"Did you mean {close}?" if close else "`egodata status` lists them."
    raise EgodataError(f"There is no capture {name!r} in {lake.store.url()}. {hint}")
