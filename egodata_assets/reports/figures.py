"""Finds the episodes that a number in a report counts."""

from typing import Literal
from urllib.parse import parse_qsl

import polars as pl
from pydantic import ValidationError

from egodata_assets.core.errors import UsageError, counted
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.manifest import person_key
from egodata_assets.curation.score_table import UNSCORED
from egodata_assets.pipeline.where import Matches
from egodata_assets.reports import coverage, scores
from egodata_assets.reports.funnel import Funnel
from egodata_assets.reports.funnel_stages import Stage
from egodata_assets.reports.hands import episode_shares
from egodata_assets.reports.recapture import recapture_list

type Found = tuple[pl.DataFrame, str]  # rows of `capture` and `episode`, and a title

_IDS = {"capture": pl.String(), "episode": pl.String()}


class Figure(Record):
    """A number in a report. Its token is these fields, written as the query of an address."""

    of: Literal["stage", "loss", "no_longer_accepted", "coverage", "copies", "score", "hands", "recapture"]
    program: str | None = None
    stage: Stage = Stage.RECORDED  # that was reached, or for a loss, that was not
    reason: str | None = None  # of a loss, or why an episode has no score
    reviewed: bool | None = None
    by: Literal["program", "device", "contributor", "site", "protocol_version"] | None = None
    key: str | None = None  # of a condition
    value: str | None = None  # of `by` or `key`. None is "not stated"
    is_any_value: bool = False
    tenth: int | None = None  # of the range of scores

    @classmethod
    def parse(cls, token: str) -> "Figure":
        """Read a token, or raise UsageError."""
        try:
            return cls.model_validate(dict(parse_qsl(token, keep_blank_values=True)))
        except ValidationError:
            raise UsageError("This address names no number of the report. Follow the link from Report again.") from None


def episodes_behind(funnel: Funnel, token: str) -> tuple[Matches, str]:
    """Return the captures and episodes that a figure counts, and a title for them."""
    figure = Figure.parse(token)
    finders = {"coverage": _coverage, "copies": _coverage, "score": _scored, "hands": _hands, "recapture": _recapture}
    rows, title = finders.get(figure.of, _in_funnel)(funnel, figure)
    by_capture = rows.group_by("capture").agg(pl.col("episode").drop_nulls(), is_whole=pl.col("episode").has_nulls())
    matches = {capture: None if is_whole else frozenset(ids) for capture, ids, is_whole in by_capture.iter_rows()}
    group = f", {_words(figure.by)} {figure.value or 'not stated'}" if figure.by else ""
    return matches, title + group + (f", in {figure.program}" if figure.program else "")


def _in_funnel(funnel: Funnel, figure: Figure) -> Found:
    reached, number, stage = pl.col("reached"), figure.stage.number, _words(figure.stage)
    still_held = funnel.only_in_releases.filter(reached == number)
    if figure.of == "loss":
        rows = funnel.table.filter(reached == number - 1, pl.col("reason").eq_missing(figure.reason))
        title = f"{_words(figure.reason or 'lost').capitalize()}, before “{stage}”"
    elif figure.of == "stage":
        rows, title = pl.concat([funnel.table.filter(reached >= number), still_held]), stage.capitalize()
    else:
        rows, title = still_held, f"{stage.capitalize()}, and since dropped, held or changed"
    if figure.reviewed is not None:
        rows = rows.filter(pl.col("reviewed") == figure.reviewed)
        title += ", reviewed and passed" if figure.reviewed else ", not reviewed"
    rows = _of_group(rows, figure)
    if rows["episodes"].sum():  # or else the figure is only time, which leads to the captures that it is in
        rows = rows.filter(pl.col("episodes") > 0)
    if whole := rows.filter(pl.col("episode").is_null(), pl.col("episodes") > 1)["episodes"].to_list():
        title += f" ({counted(sum(whole), 'episode')} in {counted(len(whole), 'held capture')})"
    return rows, title


def _of_group(rows: pl.DataFrame, figure: Figure) -> pl.DataFrame:
    rows = rows.filter(pl.col("program") == figure.program) if figure.program else rows
    if figure.by == "contributor" and figure.value is not None:
        names = [name for name in rows[figure.by].drop_nulls().unique() if person_key(name) == person_key(figure.value)]
        return rows.filter(pl.col(figure.by).is_in(names))
    return rows.filter(pl.col(figure.by).eq_missing(figure.value)) if figure.by else rows


def _coverage(funnel: Funnel, figure: Figure) -> Found:
    accepted = funnel.accepted(funnel.programs.get(figure.program or ""))
    is_copy = accepted.captures["id"].is_in(coverage.copies_in(funnel.lake, accepted.captures)[0])

    def fits(values: set[str]) -> bool:
        if figure.value is None:
            return bool(values) == figure.is_any_value
        return coverage.normalize_value(figure.value) in map(coverage.normalize_value, values)

    rows = coverage.episodes_with(accepted, is_copy if figure.of == "copies" else ~is_copy, figure.key, fits)
    if figure.key:
        value = figure.value or ("stated" if figure.is_any_value else "not stated")
        return rows, f"Accepted, with {_words(figure.key)} {value}"
    return (
        rows,
        "Accepted, in near-duplicate captures" if figure.of == "copies" else "Accepted, without near-duplicates",
    )


def _scored(funnel: Funnel, figure: Figure) -> Found:
    if not (of_program := funnel.scores.get(figure.program or "")):
        return pl.DataFrame(schema=_IDS), "Scored"
    rows = of_program.table(store=True).rename({"id": "capture"})
    if figure.reason:
        codes = [code for code, why in UNSCORED.items() if why == figure.reason]
        return rows.filter(pl.col("unscored").is_in(codes)), f"Without a score: {figure.reason}"
    if figure.tenth is None:
        return rows.drop_nulls("score"), "Scored"
    return rows.filter(figure.tenth == scores.TENTH), f"Score {figure.tenth / 10:.1f} to {(figure.tenth + 1) / 10:.1f}"


def _hands(funnel: Funnel, figure: Figure) -> Found:
    if figure.by not in ("contributor", "device"):
        raise UsageError("Hands in view are counted by contributor or by device.")
    return _of_group(episode_shares(funnel.backlog.table), figure), "Searched for hands"


def _recapture(funnel: Funnel, figure: Figure) -> Found:
    retakes = recapture_list(funnel.backlog.table, _of_group(funnel.table, figure)["capture"])
    ids = [(retake.capture, retake.episode) for retake in retakes]
    return pl.DataFrame(ids, _IDS, orient="row"), "On the re-capture list"


def _words(code: str) -> str:
    return code.replace("_", " ")
