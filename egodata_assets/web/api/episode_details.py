"""All that the page shows of one item. People's words go as JSON values, and the page sets them as text."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import to_jsonable_python

from egodata_assets.analyzers import motion
from egodata_assets.capture.annotations.builder import Annotations, annotations_of
from egodata_assets.capture.annotations.history import guidelines_of
from egodata_assets.capture.annotations.shapes import in_export
from egodata_assets.capture.episodes.reviews import can_pass, is_within, threshold_of
from egodata_assets.capture.privacy.findings import SOUND
from egodata_assets.capture.timeline import view as views
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.records.checks import Family
from egodata_assets.core.records.labels import IN_SPACE, LabelWithStatus, Visibility
from egodata_assets.core.records.reviews import QUESTIONS
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Interval, to_s
from egodata_assets.labels.listing import label_row
from egodata_assets.pipeline.run import CaptureRun
from egodata_assets.review.decisions import quarantines
from egodata_assets.review.history import Decided

_MOST_LANES, _MOST_LINES, _MOST_POINTS = 6, 8, 1200


def details_of(
    run: CaptureRun, state: CaptureState, episode_id: str | None, reader: str, *, may_see: bool
) -> dict[str, Any]:
    """Return the cameras, labels, signals and decisions of a capture, or of one of its episodes."""
    decided = Decided(run.lake, state, run.program.review, reader)
    episode = next((episode for episode in state.episodes if episode.id == episode_id), None)
    annotations = annotations_of(run.lake, state) if may_see else Annotations()
    guidelines = guidelines_of(run.lake, run.program.name)
    details: dict[str, Any] = {
        "disposition": str(state.disposition),
        "is_imported": state.is_imported,
        "held": [
            {"digest": key, "name": c.name, "finding": c.explanation, "can_pass": can_pass(c)}
            | {"start_s": to_s(c.stretches[0].start_ns) if c.stretches else None}
            for key, c in quarantines(state).items()
        ],
        "privacy": state.privacy.model_dump(mode="json", include={"status", "reason", "unverified", "clips", "cuts"})
        | {"findings": [check.message for check in state.checks if check.family is Family.PRIVACY]},
        "ontology": guidelines[-1].ontology if guidelines else {},
        "guidance": guidelines[-1].guidance if guidelines else None,
        "episode": episode
        and {
            **episode.model_dump(mode="json", include={"id", "task", "outcome", "bounds_from", "review"}),
            "checks": [
                {"name": check, "question": QUESTIONS[check], "threshold": threshold_of(check, run.program.review)}
                for check in episode.review.seen
            ],
        },
        "decisions": [
            *(decided.on_episode(episode) if episode else ()),
            *decided.on_quarantines(),
            *decided.on_privacy(),
        ],
        "timeline": None,
        "labels": [],
    }
    if not run.view or not may_see:
        return details
    grid = run.view.result.grid
    first, end = (episode.first_step, episode.first_step + episode.steps) if episode else (0, grid.steps)
    margin = min(round(grid.rate_hz), end - first)  # bounds are judged by what lies just beyond them
    steps = range(max(first - margin, 0), min(end + margin, grid.steps))
    window = Interval(start_ns=grid.time_ns(steps.start), end_ns=grid.time_ns(steps.stop))
    faults = [(c.name, s) for c in state.checks if c.disposition.severity for s in c.stretches[:200]]
    marks = [*faults, *(("cut for privacy", cut) for cut in state.privacy.cuts)]
    return details | {
        "timeline": {
            "start_s": to_s(grid.start_ns),
            "rate_hz": float(grid.rate_hz),
            "window": [steps.start, steps.stop],
            "first": first,
            "end": end,
            "cameras": [
                {"key": key, "width": width, "height": height, "framing": _framing(run, key)}
                for key, (width, height) in (state.layout.cameras.items() if state.layout else ())
            ],
            "has_sound": SOUND in state.records,
            "episodes": [
                _span(f"{episode.id.rpartition('.')[2]} {episode.outcome}", episode.bounds) | {"id": episode.id}
                for episode in state.episodes
            ],
            "faults": [_span(name, stretch) for name, stretch in marks],
            "signals": [lane for lane, _ in zip(_lanes(run, steps, window), range(_MOST_LANES), strict=False)],
        },
        "labels": [
            _label(label, annotations) | {"decisions": decided.on_label(label.label)}
            for label in annotations.labels
            if is_within(label.label, window)
        ],
    }


def _framing(run: CaptureRun, camera: str) -> object:
    """The page sends it back with a box, which then lands where it was drawn even if the export has changed."""
    signal = run.take.exported_cameras.get(camera)
    return to_jsonable_python(run.camera_rig.framing(signal)) if signal else None


def _span(text: str, interval: Interval) -> dict[str, Any]:
    return {"text": text, "start_s": to_s(interval.start_ns), "end_s": to_s(interval.end_ns)}


def _label(standing: LabelWithStatus, annotations: Annotations) -> dict[str, Any]:
    label = standing.label
    camera = None if label.kind in IN_SPACE else annotations.cameras.get(label.stream or "")
    shapes = [
        {"start_s": to_s(shape.start_ns), "end_s": to_s(shape.end_ns), "moves_on": shape.moves_on, "camera": camera.key}
        | {"points": np.nan_to_num(in_export(camera.framing, label.kind, shape.points)).tolist()}
        | {"is_seen": shape.visibility is not Visibility.OUT_OF_VIEW}
        for shape in label.shapes
        if camera
    ]
    disputes = [dispute.message for dispute in annotations.disputes if label.id in dispute.labels]
    return label_row(standing) | {"title": label.title, "disputes": disputes, "shapes": shapes}


def _lanes(run: CaptureRun, steps: range, window: Interval) -> Iterator[dict[str, Any]]:
    """The picture's own motion comes first, beside the action, since that is how mouse look is judged."""
    assert run.view
    view, camera = run.view.result, run.timeline.camera
    table = pl.read_parquet(run.lake.payload(run.view, views.TABLE), glob=False)[steps.start : steps.stop]
    times_ns = table["time_ns"].to_numpy()
    if camera and "change" in camera.signal.numeric_columns:
        names = motion.COLUMNS[:2] if motion.Motion.name in camera.signal.analyses else ("change",)
        rows = table[f"row.{camera.signal.name}"].to_numpy()
        yield _lane("picture", times_ns, {name: camera.signal.column(name)[rows] for name in names})
    for key in sorted(view.features, key=lambda key: key != "action"):
        if not key.startswith("ticks."):
            values = np.where(table[f"valid.{key}"].to_numpy()[:, None], table[key].to_numpy(), np.nan)
            yield _lane(key, times_ns, dict(zip(view.features[key].names, values.T, strict=True)))
    shown = {feature.stream for feature in view.features.values()}
    for name, placed in run.timeline.streams.items():
        signal = placed.signal
        if name not in shown and not signal.stream.picture and signal.kind != "gps" and signal.numeric_columns:
            inside = (placed.times_ns >= window.start_ns) & (placed.times_ns < window.end_ns)
            columns = {
                column: signal.column(column)[placed.rows[inside]] for column in signal.numeric_columns[:_MOST_LINES]
            }
            yield _lane(name, placed.times_ns[inside], columns)


def _lane(name: str, times_ns: Any, columns: dict[str, Numbers]) -> dict[str, Any]:
    """Each stretch keeps its least and its greatest value, so that thinning hides no spike."""
    stride = -(-len(times_ns) // _MOST_POINTS) or 1
    firsts = np.arange(0, len(times_ns), stride)

    def thinned(values: Numbers) -> list[float | None]:
        if stride > 1:
            values = np.column_stack([each.reduceat(values, firsts) for each in (np.fmin, np.fmax)]).ravel()
        return [float(f"{value:.5g}") if np.isfinite(value) else None for value in values]

    return {
        "name": name,
        "times_s": (np.repeat(times_ns[firsts], 2 if stride > 1 else 1) / 1e9).round(4).tolist(),
        "lines": [{"name": key, "values": thinned(values)} for key, values in list(columns.items())[:_MOST_LINES]],
    }
