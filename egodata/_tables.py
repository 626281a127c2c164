"""The tables that the API returns. They call ids `episode` and `capture` throughout, so that they join."""

from collections.abc import Iterable, Sequence

import polars as pl

from egodata._calls import problems
from egodata_assets.capture import ledger
from egodata_assets.core.errors import counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.time import NS_PER_S, to_s
from egodata_assets.labels import listing
from egodata_assets.operations.drop import DropProposal
from egodata_assets.operations.trim import TrimProposal
from egodata_assets.reports import query

_TEXT, _NUMBER = pl.String(), pl.Float64()
_IDS = {"episode": _TEXT, "capture": _TEXT}
_LABEL_TYPES = dict.fromkeys(listing.COLUMNS, _TEXT) | dict.fromkeys(("start_s", "end_s", "confidence"), _NUMBER)
_LABEL_SCHEMA = _LABEL_TYPES | {"objects": pl.List(_TEXT), "hindsight": pl.Boolean(), "guideline": pl.Int64()}


def of_lake(lake: Lake, name: str) -> pl.DataFrame:
    """Return one of the tables that SQL has."""
    funnel = query.funnel_for(lake, [name])
    if stale := funnel.backlog.stale:
        problems().warn(
            f"The verdict on {counted(len(stale), 'capture')} is missing or out of date. Run `egodata run`."
        )
    return query.tables()[name](funnel)


def captures(lake: Lake, among: Sequence[str] | None = None) -> pl.DataFrame:
    """Return all captures, or only those that a call has just worked on."""
    if among is None:
        return _with_id_as(of_lake(lake, "captures"), "capture")
    table = query.tables()["captures"](query.funnel_for(lake, ["captures"]))
    return _with_id_as(table.filter(pl.col("id").is_in(list(among))), "capture")


def episodes(lake: Lake) -> pl.DataFrame:
    """Return the episodes, with their bounds in seconds and the most telling columns first."""
    table = _with_id_as(of_lake(lake, "episodes"), "episode")
    table = table.with_columns(start_s=pl.col("start_ns") / NS_PER_S, end_s=pl.col("end_ns") / NS_PER_S)
    first = ("episode", "capture", "task", "outcome", "frames", "duration_s", "start_s", "end_s")
    return table.select(*first, pl.exclude(*first, "start_ns", "end_ns"))


def labels(lake: Lake, of_captures: Iterable[str]) -> pl.DataFrame:
    """Return the labels in force of some captures."""
    states = (ledger.current_state(lake, capture)[1] for capture in of_captures)
    rows = [{"capture": state.id} | row for state in states if state for row in listing.label_rows(lake, state)]
    return pl.DataFrame(rows, _LABEL_SCHEMA)


def trims(proposal: TrimProposal) -> pl.DataFrame:
    """Return each trim's new bounds, and the time that it saves."""
    rows = [(t.episode, t.capture, to_s(t.after.start_ns), to_s(t.after.end_ns), t.saved_s) for t in proposal.trims]
    return pl.DataFrame(rows, _IDS | dict.fromkeys(("start_s", "end_s", "saved_s"), _NUMBER), orient="row")


def drops(proposal: DropProposal) -> pl.DataFrame:
    """Return the episodes that were dropped or restored, and whether that changed each."""
    rows = [(target.episode, target.capture, target.task, target.changes) for target in proposal.targets]
    return pl.DataFrame(rows, _IDS | {"task": _TEXT, "changed": pl.Boolean()}, orient="row")


def _with_id_as(table: pl.DataFrame, name: str) -> pl.DataFrame:
    """A manifest may have a key of that name, which SQL's tables would call `stated_NAME` too."""
    return table.rename({"id": name} | ({name: f"stated_{name}"} if name in table.columns else {}))
