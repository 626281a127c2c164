"""One row for each capture, so that nothing has to walk the lake.

The catalog is the latest Parquet snapshot, with the captures that changed since read from their state.
"""

import io
import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import batched

import polars as pl

from egodata_assets.capture import ledger
from egodata_assets.capture.fingerprints import FINGERPRINTS
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.checksums import has_own_checksum, parquet_with_checksum
from egodata_assets.core.records.checks import Check, Disposition
from egodata_assets.core.records.labels import FAILURE_ONSET
from egodata_assets.core.records.privacy import Status
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import CaptureState, Episode

SNAPSHOTS = "catalog"
_WORDS = pl.List(pl.String())
_SPAN = {"id": pl.String(), "start_ns": pl.Int64(), "end_ns": pl.Int64()}
_EPISODE = pl.Struct(
    {
        **_SPAN,
        "frames": pl.Int64(),
        **dict.fromkeys(("task", "outcome", "course", "review", "retries"), pl.String()),
        **dict.fromkeys(("objects", "stages", "failure_modes", "recoveries"), _WORDS),
    }
)
SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "state": pl.Int64(),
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
        "sources": pl.String(),  # of a derivative, with the number of each one's state, as JSON
        "footage": pl.String(),
        "recordings": _WORDS,
        "restricted": pl.String(),  # the marks and rejections that its copies must wait for, as JSON
        "tied": pl.Boolean(),
        "prints": pl.String(),  # the key of what its copies are found by
        "erasure_due": pl.Boolean(),
        "privacy": pl.String(),
        "privacy_reason": pl.String(),
        "models": pl.String(),  # the digest of each detector's, as JSON
        "episodes": pl.Int64(),
        "episode_rows": pl.List(_EPISODE),
        "left_out": pl.List(pl.Struct({**_SPAN, "check": pl.String(), "reason": pl.String()})),
        "attempts": pl.Int64(),
        "holding": _WORDS,  # the checks that hold it, the worst first
        "repairs": _WORDS,
        "unverified": _WORDS,
        "reworks": pl.Int64(),  # later uploads
        "arrived_at": pl.Datetime("us", "UTC"),
        "judged_at": pl.Datetime("us", "UTC"),
        "recorded": pl.Boolean(),
        "uploaded": pl.Boolean(),
        "annotation": pl.String(),
        "labels": pl.Int64(),
        "labels_to_review": pl.Int64(),
        "disputes": pl.Int64(),
        "terms": pl.String(),  # the layer, text and guideline version of each, as JSON
        "guideline": pl.Int64(),
        "public_id": pl.String(),
        "files": pl.List(pl.String()),  # the name of each camera's, which is how label files name a capture
        "duration_ns": pl.Int64(),
        "keys": pl.String(),  # the manifest's plain keys, as JSON
    }
)
ALL = tuple(SCHEMA)
_AT_ONCE = 2000  # states in memory


def plain_keys(state: CaptureState) -> dict[str, str]:
    return state.manifest.plain() | {"id": state.id, "program": state.program}


def name_of_video(path: str) -> str:
    """Without its folder, its suffix, its letter case, and the marks that an upload to a tool replaces."""
    stem = re.sub(r"\.[A-Za-z][A-Za-z\d]{1,3}$", "", re.split(r"[/\\]", path)[-1])
    return re.sub(r"[\W_]+", "-", unicodedata.normalize("NFC", stem).casefold()).strip("-")


def read(lake: Lake, columns: Sequence[str] = ALL) -> pl.DataFrame:
    """`columns` begin with `id`. Most of a whole table's cost is in its episodes."""
    changed = lake.markers("changed")  # first: a snapshot removes markers only after it is written
    return _with_changes(lake, _latest(lake, columns)[1], list(changed), columns)


def snapshot(lake: Lake) -> tuple[int, pl.DataFrame]:
    """Fold the changes into the next snapshot. With no snapshot at all, it is rebuilt from every capture's state."""
    while True:
        changed = lake.markers("changed")
        number, last = _latest(lake, ALL)
        table = _with_changes(lake, last, list(changed), ALL)
        if not table.is_empty() and (last is None or (changed and not table.equals(last))):
            number += 1
            if not write_table(lake, lake.numbered(SNAPSHOTS, number, ".parquet"), table):
                continue
        for markers in changed.values():
            for marker in markers:
                lake.store.delete(marker)
        return number, table


def privacy_queue(table: pl.DataFrame) -> pl.DataFrame:
    """Captures that are held are left out, since nothing of them is released."""
    rows = table.filter(pl.col("privacy").is_in([Status.NEEDS_REVIEW, Status.UNVERIFIED]) & (pl.col("episodes") > 0))
    return rows.sort("privacy", "id").select("id", "program", "privacy", reason="privacy_reason")


def numbered(lake: Lake, number: int, columns: Sequence[str] = ALL) -> pl.DataFrame | None:
    """One snapshot, unless it is gone, damaged or of another version's columns."""
    return read_table(lake, lake.numbered(SNAPSHOTS, number, ".parquet"), SCHEMA, columns) if number else None


def write_table(lake: Lake, key: str, table: pl.DataFrame) -> bool:
    """Erasure takes a capture's rows out of every table under `catalog/`, by their `id`."""
    table.write_parquet(data := io.BytesIO())
    return lake.create(key, parquet_with_checksum(data.getvalue()))


def read_table(lake: Lake, key: str, schema: pl.Schema, columns: Sequence[str]) -> pl.DataFrame | None:
    if not (data := lake.store.read(key)) or not has_own_checksum([data]):
        return None
    try:
        return pl.read_parquet(data, columns=list(columns)) if pl.read_parquet_schema(data) == schema else None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None


def _latest(lake: Lake, columns: Sequence[str]) -> tuple[int, pl.DataFrame | None]:
    return (number := lake.last_number(SNAPSHOTS)), numbered(lake, number, columns)


def _with_changes(lake: Lake, last: pl.DataFrame | None, changed: list[str], columns: Sequence[str]) -> pl.DataFrame:
    if last is None:
        last = SCHEMA.to_frame().select(columns)
        changed = [name for name in lake.store.folders("state") if name[0] not in "_."]
    if not changed:
        return last
    fresh = (_rows(lake, some).select(columns) for some in batched(changed, _AT_ONCE))
    return pl.concat([last.filter(~pl.col("id").is_in(changed)), *fresh]).sort("id")


def _rows(lake: Lake, captures: Iterable[str]) -> pl.DataFrame:
    states = (ledger.current_state(lake, capture) for capture in captures)
    return pl.DataFrame([_row(number, state) for number, state in states if state], schema=SCHEMA)


def _row(number: int, state: CaptureState) -> dict[str, object]:
    return {
        "id": state.id,
        "state": number,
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
        "episode_rows": [_episode(each, state.labelled.stages.get(each.id, ())) for each in state.episodes],
        "left_out": [
            {"id": each.episode, "check": each.check, "reason": each.reason}
            | (each.bounds.model_dump() if each.bounds else {"start_ns": 0, "end_ns": 0})
            for each in state.left_out
        ],
        "attempts": state.attempts,
        "holding": _names(sorted((c for c in state.checks if c.holds), key=lambda c: -c.disposition.severity)),
        "repairs": _names(c for c in state.checks if c.disposition is Disposition.REPAIR),
        "unverified": _names(c for c in state.checks if c.disposition is Disposition.UNVERIFIED),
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
        "files": sorted({name_of_video(each.file) for each in state.streams if each.width}),
        "duration_ns": state.duration_ns,
        "keys": json.dumps(plain_keys(state)),
    }


def _names(checks: Iterable[Check]) -> list[str]:
    return list(dict.fromkeys(check.name for check in checks))


def _episode(episode: Episode, stages: Iterable[str]) -> dict[str, object]:
    def reasons(*, of_failure: bool) -> list[str]:
        own = (each for each in episode.moments if (each.kind == FAILURE_ONSET) is of_failure)
        return sorted({each.reason or ("unspecified" if of_failure else each.kind) for each in own})

    return {
        "id": episode.id,
        **episode.bounds.model_dump(),
        "frames": episode.steps,
        "task": episode.task,
        "outcome": str(episode.outcome),
        "course": episode.course,
        "retries": episode.retries,
        "review": str(episode.review.verdict),
        "objects": list(episode.objects),
        "stages": list(stages),
        "failure_modes": reasons(of_failure=True) or ["unspecified"] * (episode.course == "failure"),
        "recoveries": reasons(of_failure=False),
    }
