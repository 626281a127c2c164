"""The catalog: one row for each capture, so that queries need not list the lake.

It is the latest Parquet snapshot, with the rows of captures that have changed since rebuilt from their states.
"""

import io
import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import batched

import polars as pl

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import datasets
from egodata_assets.core.lake import Entry, Lake
from egodata_assets.core.lake.checksums import has_own_checksum, parquet_with_checksum
from egodata_assets.core.records.checks import Check, Disposition
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.labels import FAILURE_ONSET
from egodata_assets.core.records.privacy import Status
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.core.records.rights import Right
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
_MOST_SPLICED = 100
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


def snapshot(lake: Lake) -> tuple[int, pl.DataFrame]:
    """Write the changes into a new snapshot, and return its number and table.

    If there is no usable snapshot, the table is rebuilt from every capture's state.
    """
    while True:
        changed = lake.markers("changed")
        number, last = _latest_snapshot(lake, ALL)
        table = _with_changes(lake, last, list(changed), ALL)
        if not table.is_empty() and (last is None or (changed and not table.equals(last))):
            number += 1
            if not write_table(lake, lake.numbered(SNAPSHOTS, number, ".parquet"), table):
                continue
        lake.map(lake.store.delete, (marker for markers in changed.values() for marker in markers))
        return number, table


def snapshot_entries(lake: Lake) -> list[Entry]:
    """Return the listing's entry of the latest snapshot, if there is one. It changes whenever the snapshot does."""
    return [entry for entry in lake.store.list(SNAPSHOTS) if re.fullmatch(rf"{SNAPSHOTS}/\d+\.parquet", entry.key)][-1:]


def with_rows_of(lake: Lake, table: pl.DataFrame, captures: list[str]) -> pl.DataFrame:
    """Return a catalog with these captures' rows rebuilt from their states."""
    return _with_changes(lake, table, captures, table.columns)


def privacy_queue(table: pl.DataFrame) -> pl.DataFrame:
    """Return the captures that await a privacy review. Those without episodes release nothing, and are left out."""
    rows = table.filter(pl.col("privacy").is_in([Status.NEEDS_REVIEW, Status.UNVERIFIED]) & (pl.col("episodes") > 0))
    return rows.sort("privacy", "id").select("id", "program", "privacy", reason="privacy_reason")


def numbered(lake: Lake, number: int, columns: Sequence[str] = ALL) -> pl.DataFrame | None:
    """Return a snapshot by its number, or None if it is missing, damaged or has another schema."""
    return read_table(lake, lake.numbered(SNAPSHOTS, number, ".parquet"), SCHEMA, columns) if number else None


def write_table(lake: Lake, key: str, table: pl.DataFrame) -> bool:
    """Store a table with a checksum, and return False if the key already exists.

    Erasure removes a capture's rows from every table under `catalog/`, by the `id` column.
    """
    table.write_parquet(data := io.BytesIO())
    return lake.create(key, parquet_with_checksum(data.getvalue()))


def read_table(lake: Lake, key: str, schema: pl.Schema, columns: Sequence[str]) -> pl.DataFrame | None:
    """Return a stored table, or None if it is missing, damaged or has another schema."""
    if not (data := lake.store.read(key)) or not has_own_checksum([data]):
        return None
    try:
        return pl.read_parquet(data, columns=list(columns)) if pl.read_parquet_schema(data) == schema else None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None


def _latest_snapshot(lake: Lake, columns: Sequence[str]) -> tuple[int, pl.DataFrame | None]:
    return (number := lake.last_number(SNAPSHOTS)), numbered(lake, number, columns)


def _with_changes(lake: Lake, last: pl.DataFrame | None, changed: list[str], columns: Sequence[str]) -> pl.DataFrame:
    if last is None:
        last = SCHEMA.to_frame().select(columns)
        changed = [name for name in lake.store.folders("state") if name[0] not in "_."]
    if not changed:
        return last
    if len(changed) <= _MOST_SPLICED:
        return _spliced(last, changed, _rows(lake, sorted(changed)).select(columns))
    changed_rows = (_rows(lake, batch).select(columns) for batch in batched(changed, _STATES_PER_BATCH))
    return pl.concat([last.filter(~pl.col("id").is_in(changed)), *changed_rows]).sort("id")


def _spliced(last: pl.DataFrame, changed: list[str], rows: pl.DataFrame) -> pl.DataFrame:
    """Put a few captures' new rows in their places. Sorting would copy every nested column of a large table."""
    ids, parts, done = pl.Series(sorted(changed)), [], 0
    for capture, first, end in zip(
        ids, *(last["id"].search_sorted(ids, side) for side in ("left", "right")), strict=True
    ):
        parts += [last.slice(done, first - done), rows.filter(id=capture)]
        done = end
    return pl.concat([*parts, last.slice(done)], rechunk=False)


def _rows(lake: Lake, captures: Iterable[str]) -> pl.DataFrame:
    def row_of(capture: str) -> dict[str, object] | None:
        number, state = ledger.current_state(lake, capture)
        return _row(number, _with_dataset(lake, state)) if state else None

    return pl.DataFrame([row for row in lake.map(row_of, captures) if row], schema=SCHEMA)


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
