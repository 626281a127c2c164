"""What the acceptance questions need to know of each capture in a version, as a table.

Finding it out takes about twenty requests for a capture. So a large version's table is kept, and a row is made again
only when its capture has changed or after a week.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import partial

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.stored import annotations_of
from egodata_assets.capture.episodes.reviews import REVIEWER, is_within
from egodata_assets.core.errors import StorageError
from egodata_assets.core.lake import Lake, tables
from egodata_assets.core.records.base import digest_of, now
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.labels import Layer
from egodata_assets.core.records.manifest import Outcome, person_key
from egodata_assets.core.records.release import Plan
from egodata_assets.core.records.reviews import Question
from egodata_assets.core.records.row_tables import table_of
from egodata_assets.core.records.state import CaptureState
from egodata_assets.curation.demonstration_loading import read_each

FOLDER, VERSION = f"{catalog.SNAPSHOTS}/evidence", 1
MOST_READ_AFRESH = 500
MAX_AGE = timedelta(days=7)  # losing an original changes nothing that the catalog shows
OBSERVABILITY: tuple[Question, ...] = ("critical_action_visible", "occlusion", "state_change")
_TIMING_GATES = ("sync_residual", "one_clock", "action_lag", "video_lag", "command_latency")
_RELATED_TIMING_GATES = ("clock_offsets", "clock_steps", "sync_coverage", "tick_lookup", "capture_delay")
_TOLERANCE = pl.Struct({"is_within": pl.Boolean(), "gates": pl.List(pl.String())})
_KEY = ("id", "identity", "state", "current")
SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("id", "identity", "state"), pl.String()),  # as the version pinned it
        "current": pl.Int64(),  # the number of its latest state, or 0
        "checked_at": pl.Datetime("us", "UTC"),
        **dict.fromkeys(("is_traceable", "has_several_streams", "is_compared"), pl.Boolean()),
        **dict.fromkeys(("labels", "disputes", "to_review"), pl.Int64()),
        "time": _TOLERANCE,
        "space": _TOLERANCE,
        "grades": pl.List(pl.Struct(dict.fromkeys(("episode", "question", "grade"), pl.String()))),
        "lacking": pl.List(pl.Struct(dict.fromkeys(("episode", "event"), pl.String()))),  # of successes
    }
)


def evidence_on(lake: Lake, plan: Plan, events: Sequence[str], rows: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each of a version's captures, in order, given the critical events and the catalog."""
    wanted = (
        plan.captures.table.select("id", "identity", "state")
        .join(rows.select("id", current="state"), "id", "left", maintain_order="left")
        .with_columns(pl.col("current").fill_null(0))
    )
    if len(wanted) <= MOST_READ_AFRESH:
        return _gathered(lake, wanted, events)
    folder, suffix = f"{FOLDER}/{plan.program}", f".{digest_of(VERSION, events)[:16]}.parquet"
    keys = [entry.key for entry in lake.store.list(folder)]
    stored = tables.read_table(lake, keys[-1], SCHEMA, tuple(SCHEMA)) if keys and keys[-1].endswith(suffix) else None
    known = (SCHEMA.to_frame() if stored is None else stored).filter(
        "is_traceable", pl.col("checked_at") > now() - MAX_AGE
    )
    if len(missing := wanted.join(known, _KEY, "anti")):
        superseded = known["state"].is_in(missing["state"].implode())
        known = pl.concat([known.filter(~superseded), _gathered(lake, missing, events)])
        with suppress(StorageError, OSError):  # someone who may only read still gets the answers
            tables.write_table(lake, f"{folder}/{now():%Y%m%dT%H%M%S%f}{suffix}", known)
            lake.map(lake.store.delete, keys)
    return wanted.select("state").join(known, "state", maintain_order="left")


def _gathered(lake: Lake, captures: pl.DataFrame, events: Sequence[str]) -> pl.DataFrame:
    read = partial(_row, lake, events)
    batches = (table_of(read_each(lake, read, some.rows()), SCHEMA) for some in captures.iter_slices(50_000))
    return pl.concat([SCHEMA.to_frame(), *batches])


def _row(lake: Lake, events: Sequence[str], key: tuple[str, str, str, int]) -> dict[str, object]:
    capture, _, pinned, number = key
    state = current = lake.require(pinned, CaptureState)
    if number and (latest := lake.numbered(ledger.states(capture), number)) != pinned:
        current = lake.require(latest, CaptureState)
    geometry = [check.name for check in state.checks if check.family is Family.GEOMETRY]
    return dict(zip(_KEY, key, strict=True)) | {
        "checked_at": now(),
        "is_traceable": all(map(lake.store.entry, _lineage(lake, state))),
        "has_several_streams": sum(bool(stream.samples) for stream in state.streams) > 1,
        "is_compared": any(check.name == "annotators_agree" for check in state.checks),
        **state.labelled.model_dump(include={"labels", "disputes", "to_review"}),
        "time": _tolerance(state.checks, _TIMING_GATES, _RELATED_TIMING_GATES),
        "space": _tolerance(state.checks, ("reprojection",), geometry),
        "grades": list(_grades(state, current)),
        "lacking": list(_lacking(lake, state, events)),
    }


def _lineage(lake: Lake, state: CaptureState) -> list[str]:
    revision = lake.read(state.records["revision"], Revision)
    originals = [lake.original_key(file.sha256) for file in revision.files.values()] if revision else []
    return [*state.records.values(), *originals]


def _tolerance(checks: Sequence[Check], measures: Collection[str], related: Collection[str]) -> dict[str, object]:
    """Return whether a capture is within tolerance, and the gates that decide it.

    It is within it only if a gate in `measures` passed, and none in `measures` or `related` is unverified or was
    overridden by a reviewer.
    """
    checks = [check for check in checks if check.name in measures or check.name in related]
    overridden = {check.name for check in checks if check.decided_by == REVIEWER}
    unverified = {check.name for check in checks if check.disposition is Disposition.UNVERIFIED}
    passed = {check.name for check in checks if check.disposition is Disposition.ACCEPT} & {*measures}
    is_within = False if overridden else True if passed and not unverified else None
    return {"is_within": is_within, "gates": sorted(overridden or unverified or passed)}


def _grades(state: CaptureState, current: CaptureState) -> Iterator[dict[str, str]]:
    """Yield the reviewers' grades. A review after the build counts if it saw the same picture and bounds."""
    later_reviews = {episode.id: episode.review for episode in current.episodes}
    for episode in state.episodes:
        later = later_reviews.get(episode.id, episode.review)
        for question in OBSERVABILITY:
            review = later if later.seen.get(question) == episode.review.seen.get(question) else episode.review
            if grade := review.grades.get(question):
                yield {"episode": episode.id, "question": question, "grade": grade}


def _lacking(lake: Lake, state: CaptureState, events: Sequence[str]) -> Iterator[dict[str, str]]:
    """Yield each critical event that a successful episode has no label of."""
    successes = [episode for episode in state.episodes if episode.outcome is Outcome.SUCCESS]
    labels = annotations_of(lake, state).labels if events and successes else ()
    labelled = [label.label for label in labels if label.is_usable and label.label.layer is Layer.EVENT]
    for event in dict.fromkeys(events):
        own = [label for label in labelled if person_key(label.title) == person_key(event)]
        for episode in successes:
            if not any(is_within(label, episode.bounds) for label in own):
                yield {"episode": episode.id, "event": event}
