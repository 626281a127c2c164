"""Finds the captures whose verdict is out of date, and says why."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import ledger, rights
from egodata_assets.capture.annotations.history import guidelines_of
from egodata_assets.capture.ingest import custody
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake import Lake
from egodata_assets.core.models.registry import local_model_digest
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import is_name, now
from egodata_assets.core.records.guidelines import Guideline, migration_of
from egodata_assets.core.records.labels import Layer
from egodata_assets.pipeline import derivatives, versions

_SOURCE_CHANGED = "a change to what it was made from"
EXPIRY_COLUMNS = ("id", "rights_until")
# The catalog's columns from which staleness is computed.
STALENESS_COLUMNS = (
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
_PROGRAM_COLUMNS = ("id", "program", "uses", "settings_digest", "pipeline_digest", "guideline", "terms")


@dataclass(frozen=True)
class Backlog:
    """The captures that need a run, with the catalog that they were found in."""

    table: pl.DataFrame  # the catalog
    stale: dict[str, str]  # the reason, by capture
    program_faults: list[str]  # their captures cannot be judged until these errors are fixed


def pending(lake: Lake) -> dict[str, list[str]]:
    """Return the `pending` markers by capture, ignoring those left by an ingest that died before its commit."""
    return existing(lake, lake.markers("pending"))


def existing(lake: Lake, markers: dict[str, list[str]], table: pl.DataFrame | None = None) -> dict[str, list[str]]:
    """Return the markers of captures that exist. Those in the catalog `table` need no request."""
    known = set() if table is None else set(table["id"].filter(table["id"].is_in(list(markers))))
    known |= ledger.existing(lake, markers.keys() - known)
    return {capture: keys for capture, keys in markers.items() if capture in known}


def backlog(
    lake: Lake, programs: Programs, *, fetch_models: bool = False, columns: Sequence[str] = catalog.ALL
) -> Backlog:
    """Find every stale capture. Derivatives are listed after their sources.

    With `fetch_models`, a model that a capture had to do without is downloaded again. The returned table has
    `columns` and those of `STALENESS_COLUMNS`.
    """
    markers = lake.markers("pending")  # first, since a run removes these markers last
    table = catalog.read(lake, list(dict.fromkeys([*columns, *STALENESS_COLUMNS])))
    return backlog_in(lake, programs, table, existing(lake, markers, table), fetch_models=fetch_models)


def backlog_in(
    lake: Lake, programs: Programs, table: pl.DataFrame, waiting: Iterable[str], *, fetch_models: bool = False
) -> Backlog:
    """Find the stale captures of a catalog that was read after the pending ones, `waiting`, were listed."""
    faults, none = list[str](), pl.Series(dtype=pl.String)
    code, settings, guided = [none], [none], [none]
    for (name,), rows in table.select(_PROGRAM_COLUMNS).group_by("program", maintain_order=True):
        try:
            digests = _digest_by_uses(rows, partial(versions.settings_digest_of, programs, name))
        except BadDataError as error:
            faults.append(str(error))
            continue
        code.append(rows["id"].filter(rows.select(has_outdated_code(rows)).to_series()))
        settings.append(rows["id"].filter(rows.select(pl.col("settings_digest") != digests).to_series()))
        guided.append(_affected_by_guidelines(rows, guidelines_of(lake, name) if is_name(name) else []))
    new_models = [models for models in table["models"].unique() if _has_new_model(models, fetch_models)]
    by_reason = {  # the first that applies counts
        "a new upload or decision": pl.Series(list(waiting), dtype=pl.String),
        "a new version of egodata": pl.concat(code),
        "a change to its program": pl.concat(settings),
        "a new guideline": pl.concat(guided),
        "the end of a right": _expired(table),
        "a new model": table["id"].filter(table["models"].is_in(new_models)),
        _SOURCE_CHANGED: pl.Series(derivatives.with_changed_sources(table), dtype=pl.String),
    }
    ranked = (ids.to_frame("id").with_columns(rank=rank) for rank, ids in enumerate(by_reason.values()))
    first = pl.concat(ranked).sort("id", "rank").filter(pl.col("id").ne_missing(pl.col("id").shift()))
    stale = dict(zip(first["id"].to_list(), map(list(by_reason).__getitem__, first["rank"].to_list()), strict=True))
    for capture in derivatives.derivatives_of(table, stale):  # last, so that one run takes them after their sources
        stale[capture] = stale.pop(capture, _SOURCE_CHANGED)
    return Backlog(table, stale, faults)


def _has_new_model(models: str, fetch_models: bool) -> bool:
    return any(
        local_model_digest(kind, download=fetch_models and not used_digest) not in (None, used_digest)
        for kind, used_digest in json.loads(models).items()
    )


def has_outdated_code(rows: pl.DataFrame) -> pl.Expr:
    """Return an expression that is true for captures judged by another version of the code that they use."""
    return pl.col("pipeline_digest") != _digest_by_uses(rows, versions.code_digest)


def _digest_by_uses(rows: pl.DataFrame, digest: Callable[[Sequence[str]], str]) -> pl.Expr:
    """Return an expression for each row's digest, computed once for each distinct value of `uses`."""
    digests = {uses: digest(json.loads(uses)) for uses in rows["uses"].unique()}
    return pl.col("uses").replace_strict(digests, default="", return_dtype=pl.String)


def affected_by_guidelines(rows: pl.DataFrame, guidelines: Sequence[Guideline]) -> list[str]:
    """Return the captures with a label that is affected by guidelines published since their verdict."""
    return _affected_by_guidelines(rows, guidelines).to_list()


def _affected_by_guidelines(rows: pl.DataFrame, guidelines: Sequence[Guideline]) -> pl.Series:
    """Many captures have the same terms, so each term is migrated once for each version that it was judged under."""

    @cache
    def is_affected(layer: str, text: str, version: int, judged_version: int) -> bool:
        now_as, judged_as = (
            migration_of(Layer(layer), text, version, known) for known in (guidelines, guidelines[:judged_version])
        )
        return now_as != judged_as

    keys = ("terms", "guideline")
    outdated = rows.select("id", *keys).filter(pl.col("guideline") < len(guidelines), pl.col("terms") != "[]")
    kinds = outdated.select(keys).unique()
    answers = [any(is_affected(*term, judged) for term in json.loads(terms)) for terms, judged in kinds.iter_rows()]
    affected = kinds.filter(pl.Series(answers, dtype=pl.Boolean))
    return outdated.join(affected, on=keys, how="semi", maintain_order="left")["id"]


def expired(table: pl.DataFrame, most: int | None = None) -> list[str]:
    """Return the captures with a right that has expired since their verdict, or a random `most` of them."""
    ids = _expired(table)
    return (ids if most is None or len(ids) <= most else ids.sample(most)).to_list()


def _expired(table: pl.DataFrame) -> pl.Series:
    return table.select("id", "rights_until").filter(pl.col("rights_until") <= now())["id"]


def current_rights_blockers(lake: Lake, programs: Programs, table: pl.DataFrame) -> dict[str, tuple[str, ...]]:
    """Return the current rights blockers of captures whose rights may have changed since their verdict."""
    candidates = [*expired(table), *lake.markers("pending")]
    rows, by_name = table.filter(pl.col("id").is_in(candidates)).select("id", "program"), {}
    for name in rows["program"].unique():
        with suppress(BadDataError):  # `backlog` reports broken programs
            by_name[name] = programs.find(name)

    def blockers_of(row: tuple[str, ...]) -> tuple[str, ...]:
        capture, name = row
        with suppress(BadDataError):
            if program := by_name.get(name):
                manifest, days = custody.load(lake, capture).manifest, program.retention_days
                return rights.eligibility(lake, capture, manifest, program.rights_for(), days).blockers
        return ()

    by_capture = zip(rows["id"], lake.map(blockers_of, rows.iter_rows()), strict=True)
    return {capture: blockers for capture, blockers in by_capture if blockers}


def mark_expired(lake: Lake) -> None:
    """Mark captures with an expired right as pending, so that the sensor judges them again."""
    lake.mark_each("pending", set(expired(catalog.read(lake, EXPIRY_COLUMNS))) - set(lake.markers("pending")))
