"""Keeps a rig whose video is too late or too early out of a release, and states the lag of the others."""

import json
from dataclasses import replace

import polars as pl
from pydantic import TypeAdapter

from egodata_assets.capture.ingest.datasets import DATASET
from egodata_assets.core.errors import EgodataError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.lags import VideoLag
from egodata_assets.core.records.release import Excluded
from egodata_assets.core.records.rows import Rows
from egodata_assets.curation.rig_lags import CaptureLags, RigLag, pool_lags
from egodata_assets.gates.video_lag import camera_lag, robot_video_lag
from egodata_assets.release.pseudonyms import Pseudonyms
from egodata_assets.release.selection import Selection

_GATES = [json.dumps(gate.name) for gate in (robot_video_lag, camera_lag)]


def lag_notes(lake: Lake, selection: Selection, excluded: Rows[Excluded]) -> list[str]:
    """Return a note for each lag that was measured over a rig's captures. Raise if one is past its limit.

    The captures that are held for their lag count too, or those that show it least would be released.
    """
    held = excluded.table.filter(pl.col("checks").str.contains_any(_GATES))["capture"]
    lags, held_lags = _lags_in(selection.columns("lags")), _lags_in(selection.facts.columns(held, "lags"))
    released, rigs = {capture.capture for capture in lags}, pool_lags(lags)
    judged = pool_lags([*lags, *held_lags]) if held_lags else rigs
    if faults := [rig.explanation for rig in judged if rig.passed is False and released.intersection(rig.captures)]:
        advice = "To release it as it is, raise the program's `thresholds.max_video_lag_ms` and run `egodata run`."
        raise EgodataError("\n".join(["The release's video is out of step.", *faults, advice]))
    measured = [rig for rig in rigs if rig.lag.lag_s is not None]
    people = dict(selection.columns("identifiers").iter_rows()) if measured else {}
    return [_note(lake, rig, [people[capture] for capture in rig.captures]) for rig in measured]


def _lags_in(rows: pl.DataFrame) -> list[CaptureLags]:
    if (rows := rows.drop_nulls()).is_empty():
        return []
    parse = TypeAdapter(tuple[dict[str, str], tuple[VideoLag, ...]]).validate_json
    return [CaptureLags(capture, *parse(text)) for capture, text in rows.iter_rows()]


def _note(lake: Lake, rig: RigLag, identifiers: list[str]) -> str:
    """Word a lag for the card. A dataset may be named after a person, who gets a pseudonym."""
    dataset, pseudonyms = rig.where.get(DATASET, ""), Pseudonyms.of(lake)
    for people in dict.fromkeys(identifiers) if dataset else ():
        dataset = pseudonyms.scrub_text(dataset, json.loads(people))
    others = f" A lag of its own was measured in {counted(len(rig.outliers), 'other')}." * bool(rig.outliers)
    return replace(rig, where={DATASET: dataset}).message + others
