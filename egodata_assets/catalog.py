"""The catalog: one row for each capture, so that queries need not list the lake.

It is the stored table, with the rows of captures that have changed since rebuilt from their states.
"""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import batched

import polars as pl

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import datasets
from egodata_assets.core.lake import Entry, Lake
from egodata_assets.core.lake.parts import PartedTable
from egodata_assets.core.lake.tables import read_table as read_table
from egodata_assets.core.lake.tables import write_table as write_table
from egodata_assets.core.records.checks import Check, Disposition
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.labels import FAILURE_ONSET
from egodata_assets.core.records.privacy import Status
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.row_tables import table_of
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.core.records.timeline import FINGERPRINTS

SNAPSHOTS = "catalog"
_STRINGS = pl.List(pl.String())
_SPAN = {"id": pl.String(), "start_ns": pl.Int64(), "end_ns": pl.Int64()}
_EPISODE = {
    **_SPAN,
    "frames": pl.Int64(),
    **dict.fromkeys(("task", "outcome", "course", "review", "retries", "terminal_state", "bounds_from"), pl.String()),
    **dict.fromkeys(("later_tasks", "objects", "stages", "failure_modes", "recoveries"), _STRINGS),
}
_HANDS_IN_VIEW = pl.Struct(
    {"episode": pl.String(), "source": pl.String(), **dict.fromkeys(("steps", "either", "left", "right"), pl.Int64())}
)
_FAULT = pl.Struct(
    {
        **dict.fromkeys(("check", "reason", "episode", "task"), pl.String()),
        "spans": pl.List(pl.Struct({"start_ns": pl.Int64(), "end_ns": pl.Int64()})),
    }
)
SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "state": pl.Int64(),
        "identity": pl.String(),
        "program": pl.String(),
        "program_digest": pl.String(),
        "pipeline_digest": pl.String(),
        "uses": pl.String(),  # as JSON
        "settings_digest": pl.String(),
        "disposition": pl.String(),
        "reason": pl.String(),
        "eligible": pl.Boolean(),
        "blockers": pl.List(pl.String()),
        "rights": pl.List(pl.String()),
        "rights_until": pl.Datetime("us", "UTC"),
        "rights_logs": pl.List(pl.String()),
        "withdrawn": pl.List(pl.String()),
        "sources": pl.String(),  # a derivative's source captures and their state numbers, as JSON
        "footage": pl.String(),
        "recordings": _STRINGS,
        "restricted": pl.String(),  # the marks and rejections that its copies must wait for, as JSON
        "tied": pl.Boolean(),
        "prints": pl.String(),  # the location of its fingerprints
        "erasure_due": pl.Boolean(),
        "privacy": pl.String(),
        "privacy_reason": pl.String(),
        "models": pl.String(),  # each detector's model digest, as JSON
        "episodes": pl.Int64(),
        "episode_rows": pl.List(pl.Struct(_EPISODE)),
        "dropped": pl.List(
            pl.Struct({**_EPISODE, "by": pl.String(), "why": pl.String(), "at": pl.Datetime("us", "UTC")})
        ),
        "left_out": pl.List(pl.Struct({**_SPAN, "check": pl.String(), "reason": pl.String()})),
        "attempts": pl.Int64(),
        "hands": pl.List(_HANDS_IN_VIEW),
        "holding": _STRINGS,  # the checks that hold it, the worst first
        "faults": pl.List(_FAULT),  # each check that holds it, or else each bad grade of a rejected episode
        "imported": pl.Boolean(),
        "settled": _STRINGS,  # the checks on which a reviewer has decided
        "repairs": _STRINGS,
        "unverified": _STRINGS,
        "reworks": pl.Int64(),  # the number of uploads after the first
        "arrived_at": pl.Datetime("us", "UTC"),
        "judged_at": pl.Datetime("us", "UTC"),
        "recorded": pl.Boolean(),
        "uploaded": pl.Boolean(),
        "annotation": pl.String(),
        "labels": pl.Int64(),
        "labels_to_review": pl.Int64(),
        "disputes": pl.Int64(),
        "terms": pl.String(),  # each label term's layer, text and guideline version, as JSON
        "guideline": pl.Int64(),
        "public_id": pl.String(),
        "files": pl.List(pl.String()),  # normalised video names, by which label files refer to a capture
        "duration_ns": pl.Int64(),
        "features": _STRINGS,  # the keys of those that it exports
        "dataset_location": pl.String(),
        "facts": pl.String(),  # what its files say of their device, and its embodiment, as JSON
        "keys": pl.String(),  # the manifest's plain keys, as JSON
    }
)
ALL = tuple(SCHEMA)
MOST_READ_BRIEFLY = 100
STORED = PartedTable(SNAPSHOTS, SCHEMA)
_STATES_PER_BATCH = 2000  # bounds memory


def plain_keys(state: CaptureState) -> dict[str, str]:
    """Return the keys that `--where` can match: the manifest's, the source dataset, the id and the program."""
    return (
        datasets.default_keys(state.dataset_location)
        | state.manifest.plain()
        | {"id": state.id, "program": state.program}
    )


def normalised_video_name(path: str) -> str:
    """Normalise a video's path, dropping the folder, suffix, case and punctuation that labelling tools alter."""
    stem = re.sub(r"\.[A-Za-z][A-Za-z\d]{1,3}$", "", re.split(r"[/\\]", path)[-1])
    return re.sub(r"[\W_]+", "-", unicodedata.normalize("NFC", stem).casefold()).strip("-")


def read(lake: Lake, columns: Sequence[str] = ALL) -> pl.DataFrame:
    """Return the current catalog.

    `columns` must begin with `id`. Leave out `episode_rows` if you can, since it is most of the cost.
    """
    changed = lake.markers("changed")  # read first, since a snapshot removes markers only after it is written
    return _with_changes(lake, _latest_snapshot(lake, columns)[1], list(changed), columns)


def read_briefly(lake: Lake, columns: Sequence[str]) -> pl.DataFrame | None:
    """Return the catalog for a sensor, which cannot wait for many states to be read.

    If many captures have changed, this is the last snapshot as it stands. It is None if a large lake has no snapshot.
    """
    changed, more = lake.markers_after("changed", "", MOST_READ_BRIEFLY)
    last = _latest_snapshot(lake, columns)[1]
    if last is None:
        return None if lake.store.page("raw/captures", "", MOST_READ_BRIEFLY).last else read(lake, columns)
    return last if more else _with_changes(lake, last, list(changed), columns)


def update(lake: Lake) -> int:
    """Store the changes, and return the catalog's number. If it cannot be read, it is rebuilt from every state."""
    while True:
        changed, last = lake.markers("changed"), STORED.revision(lake)
        stored, is_written = STORED.read(lake, last, ("id", "state")), None
        if stored is not None:
            rows, ids = _rows(lake, sorted(changed)), pl.Series(list(changed), dtype=pl.String)
            before = stored.filter(pl.col("id").is_in(ids.implode()))
            if before.equals(rows.select("id", "state")):
                break
            is_written = STORED.update(lake, last, rows, set(before["id"]) - set(rows["id"]))
        if is_written is None:
            if (table := _with_changes(lake, None, [], ALL)).is_empty():
                break
            is_written = STORED.write(lake, last, table)
        if is_written:
            last = STORED.revision(lake, last.number + 1)
            break
    lake.map(lake.store.delete, (marker for markers in changed.values() for marker in markers))
    return last.number


def snapshot(lake: Lake) -> tuple[int, pl.DataFrame]:
    """Store the changes, and return the catalog's number and all of its columns."""
    return update(lake), read(lake)


def snapshot_entries(lake: Lake) -> list[Entry]:
    """Return the files of the stored catalog. They differ whenever it does."""
    return STORED.revision(lake).entries


def with_rows_of(lake: Lake, table: pl.DataFrame, captures: list[str]) -> pl.DataFrame:
    """Return a catalog with these captures' rows rebuilt from their states."""
    return _with_changes(lake, table, captures, table.columns)


def privacy_queue(table: pl.DataFrame) -> pl.DataFrame:
    """Return the captures that await a privacy review. Those without episodes release nothing, and are left out."""
    rows = table.filter(pl.col("privacy").is_in([Status.NEEDS_REVIEW, Status.UNVERIFIED]) & (pl.col("episodes") > 0))
    return rows.sort("privacy", "id").select("id", "program", "privacy", reason="privacy_reason")


def numbered(lake: Lake, number: int, columns: Sequence[str] = ALL) -> pl.DataFrame | None:
    """Return the catalog as it was stored under a number, or None if that is missing, damaged or has another schema."""
    return STORED.read(lake, STORED.revision(lake, number), columns)


def _latest_snapshot(lake: Lake, columns: Sequence[str]) -> tuple[int, pl.DataFrame | None]:
    return (last := STORED.revision(lake)).number, STORED.read(lake, last, columns)


def _with_changes(lake: Lake, last: pl.DataFrame | None, changed: list[str], columns: Sequence[str]) -> pl.DataFrame:
    if last is None:
        last = SCHEMA.to_frame().select(columns)
        changed = [name for name in lake.store.folders("state") if name[0] not in "_."]
    if not changed:
        return last
    return STORED.replaced(last, _rows(lake, sorted(changed), columns), pl.Series(changed))


def _rows(lake: Lake, captures: Iterable[str], columns: Sequence[str] = ALL) -> pl.DataFrame:
    def row_of(capture: str) -> dict[str, object] | None:
        number, state = ledger.current_state(lake, capture)
        return _row(number, _with_dataset(lake, state)) if state else None

    schema, batches = {name: SCHEMA[name] for name in columns}, batched(captures, _STATES_PER_BATCH)
    tables = (table_of([row for row in lake.map(row_of, batch) if row], schema) for batch in batches)
    return pl.concat([pl.DataFrame(schema=schema), *tables])


def _with_dataset(lake: Lake, state: CaptureState) -> CaptureState:
    """Fill in the source dataset of a state that was written before states had one. Format 1 has no `uses`."""
    if state.dataset_location or (state.uses and not state.is_imported):
        return state
    revision = lake.read(lake.numbered(ledger.revisions(state.id), state.revision), Revision)
    location = revision and datasets.location_of(revision.source, revision.part, revision.files)
    return state.model_copy(update={"dataset_location": location})


def _row(number: int, state: CaptureState) -> dict[str, object]:
    return {
        "id": state.id,
        "state": number,
        "identity": state.identity,
        "program": state.program,
        "program_digest": state.program_digest,
        "pipeline_digest": state.pipeline_digest,
        "uses": json.dumps(state.uses),
        "settings_digest": state.settings_digest,
        "disposition": str(state.disposition),
        "reason": state.reason,
        "eligible": not state.blockers,
        "blockers": list(state.blockers),
        "rights": list(state.eligibility.held),
        "rights_until": state.eligibility.until,
        "rights_logs": list(state.eligibility.logs),
        "withdrawn": list(state.eligibility.withdrawn),
        "sources": json.dumps(state.eligibility.sources),
        "footage": state.footage,
        "recordings": list(state.recordings),
        "restricted": json.dumps(state.restricted),
        "tied": state.eligibility.is_tied,
        "prints": state.records.get(FINGERPRINTS),
        "erasure_due": Right.RETAIN in state.eligibility.lapsed,
        "privacy": str(state.privacy.status),
        "privacy_reason": state.privacy.reason,
        "models": json.dumps(state.all_models),
        "episodes": len(state.episodes),
        "episode_rows": [
            _episode_row(episode, state.labelled.stages.get(episode.id, ())) for episode in state.episodes
        ],
        "dropped": [
            _episode_row(drop.episode, ()) | {"by": drop.by, "why": drop.why, "at": drop.at} for drop in state.dropped
        ],
        "left_out": [
            {"id": omission.episode, "check": omission.check, "reason": omission.reason}
            | (omission.bounds.model_dump() if omission.bounds else {"start_ns": 0, "end_ns": 0})
            for omission in state.left_out
        ],
        "attempts": state.attempts,
        "hands": [counts.model_dump() for counts in state.hands],
        "holding": _check_names(
            sorted((check for check in state.checks if check.holds), key=lambda check: -check.disposition.severity)
        ),
        "faults": _faults(state),
        "imported": state.is_imported,
        "settled": _check_names(check for check in state.checks if check.decided_by != "rule"),
        "repairs": _check_names(check for check in state.checks if check.disposition is Disposition.REPAIR),
        "unverified": _check_names(check for check in state.checks if check.disposition is Disposition.UNVERIFIED),
        "reworks": state.revision - 1,
        "arrived_at": state.arrived_at,
        "judged_at": state.at,
        "recorded": state.is_recorded,
        "uploaded": state.is_uploaded,
        "annotation": str(state.annotation_approval),
        "labels": state.labelled.labels,
        "labels_to_review": state.labelled.to_review,
        "disputes": state.labelled.disputes,
        "terms": json.dumps(state.labelled.terms),
        "guideline": state.labelled.guideline,
        "public_id": state.public_id,
        "files": sorted({normalised_video_name(stream.file) for stream in state.streams if stream.width}),
        "duration_ns": state.duration_ns,
        "features": list(state.layout.features) if state.layout else [],
        "dataset_location": state.dataset_location,
        "facts": json.dumps(state.device | ({"embodiment": state.embodiment} if state.embodiment else {})),
        "keys": json.dumps(plain_keys(state)),
    }


def _faults(state: CaptureState) -> list[dict[str, object]]:
    if state.disposition.holds:
        return [
            {"check": check.name, "reason": check.message, "spans": [span.model_dump() for span in check.stretches]}
            for check in state.checks
            if check.holds
        ]
    return [
        {"check": question, "episode": episode.id, "task": episode.task, "spans": [episode.bounds.model_dump()]}
        for episode in state.episodes
        if episode.review.verdict is Verdict.REJECTED
        for question, grade in episode.review.grades.items()
        if grade == "bad"
    ]


def _check_names(checks: Iterable[Check]) -> list[str]:
    return list(dict.fromkeys(check.name for check in checks))


def _episode_row(episode: Episode, stages: Iterable[str]) -> dict[str, object]:
    def reasons(*, of_failure: bool) -> list[str]:
        moments = (moment for moment in episode.moments if (moment.kind == FAILURE_ONSET) is of_failure)
        return sorted({moment.reason or ("unspecified" if of_failure else moment.kind) for moment in moments})

    return {
        "id": episode.id,
        **episode.bounds.model_dump(),
        "frames": episode.steps,
        "task": episode.task,
        "later_tasks": list(episode.later_tasks.values()),
        "terminal_state": episode.terminal_state,
        "bounds_from": episode.bounds_from,
        "outcome": str(episode.outcome),
        "course": episode.course,
        "retries": episode.retries,
        "review": str(episode.review.verdict),
        "objects": list(episode.objects),
        "stages": list(stages),
        "failure_modes": reasons(of_failure=True) or ["unspecified"] * (episode.course == "failure"),
        "recoveries": reasons(of_failure=False),
    }
