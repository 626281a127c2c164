"""What Dagster shows of each stage's result. Nothing here makes a stage run."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from egodata_assets.capture.annotations.builder import ANNOTATIONS, AnnotationBuilder
from egodata_assets.capture.privacy.findings import PrivacyFindings
from egodata_assets.capture.privacy.redaction import Redaction
from egodata_assets.capture.timeline.signal_plot import plot_signals
from egodata_assets.capture.timeline.sync.maps import clock_maps
from egodata_assets.capture.timeline.sync.plots import plot_timeline
from egodata_assets.core.lake import Derived
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.manifest import is_identifying
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import to_s
from egodata_assets.defs.reporting import Metadata, page_link, picture, review_link, table
from egodata_assets.gates.custody import Intake
from egodata_assets.gates.robot import RetargetedTake
from egodata_assets.gates.subjects import AlignedTake, MeasuredTake
from egodata_assets.stages.base import Stage
from egodata_assets.stages.context import Capture
from egodata_assets.stages.timelines import timelines

_STREAM_COLUMNS = {"name", "kind", "samples", "rate_hz", "origin", "clock", "width", "height"}
_CLOCK_COLUMNS = {"stream", "clock", "method", "reference", "offset_s", "drift_ppm", "latency_s"}
_CLOCK_COLUMNS |= {"residual_median_s", "residual_p95_s", "residual_max_s"}

type Description = tuple[str, Metadata]  # a data version, and metadata
type Verdict = CaptureState | None  # None if only some stages ran, and the last verdict is out of date


def describe(stage: Stage[Any], capture: Capture, verdict: Verdict) -> Description:
    """Return a stage's data version and metadata. One that had nothing to make says so, with no rows."""
    if stage.name == "episodes" and verdict:
        return _episodes(verdict)
    if (result := capture.result_of(stage)) is None:
        return _empty("An earlier stage left nothing to work on. The capture's checks say why.")
    if stage.name not in _DESCRIBERS:
        return digest_of(stage.code_version, capture.records), {}
    return _DESCRIBERS[stage.name](result, capture, verdict)


def _empty(why: str) -> Description:
    return "empty", {"dagster/row_count": 0, "empty": why}


def _raw_captures(_: Intake, capture: Capture, verdict: Verdict) -> Description:
    custody, files = capture.custody, capture.custody.revision.files
    return digest_of(files, custody.amendments), {
        "verdict": f"{verdict.disposition}. {verdict.reason or ''}".strip() if verdict else "It is not judged yet.",
        "contact_sheet": page_link(f"captures/{capture.id}"),
        "program": capture.program_name,
        "revision": custody.number,
        "amendments": custody.amendments,
        "size_bytes": sum(checksum.size_bytes for checksum in files.values()),
        "files": table({"file": name, **checksum.model_dump()} for name, checksum in files.items()),
    }


def _streams(measured: MeasuredTake, capture: Capture, verdict: Verdict) -> Description:
    take, aligned = measured.take, capture.result_of(timelines)
    if not take.signals:
        return _empty("No stream could be read. The capture's checks say why.")
    plot = aligned and plot_signals(aligned.timeline, verdict.checks if verdict else capture.checks_of(timelines))
    streams = (signal.summary().model_dump(mode="json", include=_STREAM_COLUMNS) for signal in take.signals.values())
    return digest_of([file.record.key for file in take.files], [s.key for s in take.signals.values()]), {
        **({"signals": picture(plot)} if plot else {}),
        "contact_sheet": page_link(f"captures/{capture.id}"),
        "streams": table(streams),
        **{key: value for key, value in take.device.items() if not is_identifying(key)},
    }


def _timelines(aligned: AlignedTake, capture: Capture, verdict: Verdict) -> Description:
    if not aligned.view:
        return _empty("It has no frames on the master clock. The capture's checks say why.")
    view, plot = aligned.view.result, plot_timeline(aligned.timeline)
    clocks = verdict.clocks if verdict else clock_maps(aligned.timeline, capture.checks_of(timelines))
    return view.content_digest, {
        **({"plots": picture(plot)} if plot else {}),
        "dagster/row_count": view.grid.steps,
        "rate_hz": float(view.grid.rate_hz),
        "clocks": table(clock.model_dump(mode="json", include=_CLOCK_COLUMNS) for clock in clocks),
        "features": table(
            {"key": key, "names": feature.names, "origin": str(feature.origin)}
            for key, feature in view.features.items()
        ),
    }


def _privacy(findings: PrivacyFindings, _: Capture, verdict: Verdict) -> Description:
    records = [(stream, record) for stream, _kind, record in findings.findings if isinstance(record, Derived)]
    rows = (
        {
            "stream": stream,
            "kind": record.result.kind,
            "model": record.result.model.name,
            "boxes": record.result.boxes,
            "intervals": len(record.result.intervals),
        }
        for stream, record in records
    )
    return digest_of([record.key for _stream, record in records], len(findings.history)), {
        **({"state": str(verdict.privacy.status)} if verdict else {}),
        "findings": table(rows),
        "decisions": len(findings.history),
    }


def _clips(redaction: Redaction, capture: Capture, _: Verdict) -> Description:
    clips = {key: camera.clip for key, camera in redaction.cameras.items()}
    rows = (
        {
            "camera": key,
            "frames": clip.result.frames,
            "size": f"{clip.result.width}×{clip.result.height}",
            "redacted_frames": clip.result.redacted_frames,
            "hidden_share": clip.result.hidden_share,
            "folder": capture.lake.store.url(clip.folder),
        }
        for key, clip in clips.items()
    )
    size_bytes = sum(checksum.size_bytes for clip in clips.values() for checksum in clip.files.values())
    return digest_of([clip.key for clip in clips.values()]), {"clips": table(rows), "size_bytes": size_bytes}


def _annotations(annotated: AnnotationBuilder, capture: Capture, _: Verdict) -> Description:
    counts = Counter(
        (item.label.layer, item.label.kind, item.label.origin, item.status) for item in annotated.result.labels
    )
    rows = (
        dict(zip(("layer", "kind", "origin", "status", "labels"), (*map(str, key), count), strict=True))
        for key, count in counts.items()
    )
    return digest_of(capture.records.get(ANNOTATIONS)), {
        "dagster/row_count": annotated.summary.labels,
        "labels": table(rows),
        "to_review": annotated.summary.to_review,
        "open_disagreements": annotated.summary.disputes,
        "review": review_link(capture.id),
    }


def _retargeting(retargeted: RetargetedTake, capture: Capture, _: Verdict) -> Description:
    if not retargeted.record:
        return _empty("Nothing was retargeted, as the program asks for no other embodiment.")
    if (result := retargeted.record.result).fault:
        return _empty("Nothing was retargeted. The `retargeting` check says why.")
    return result.content_digest, {
        "embodiment": result.embodiment,
        "from": f"{result.source} ({result.stream})",
        "features": table(
            {"key": key, "origin": str(feature.origin), "holds": str(feature)}
            for key, feature in result.features.items()
        ),
        "replay_in_a_shell": f"egodata view {capture.id}",
    }


def _episodes(verdict: CaptureState) -> Description:
    rows = (
        {
            "id": episode.id,
            "start_s": to_s(episode.bounds.start_ns),
            "end_s": to_s(episode.bounds.end_ns),
            "frames": episode.steps,
            "outcome": str(episode.outcome),
            "bounds_from": episode.bounds_from,
            "review": str(episode.review.verdict),
        }
        for episode in verdict.episodes
    )
    return digest_of(verdict.episodes), {
        "disposition": str(verdict.disposition),
        **({"held_because": verdict.reason} if verdict.disposition.holds else {}),
        "dagster/row_count": len(verdict.episodes),
        "episodes": table(rows),
        "page": page_link(f"captures/{verdict.id}"),
        "review": review_link(verdict.id),
        "left_out": table(episode.model_dump(exclude={"bounds"}) for episode in verdict.left_out),
    }


_DESCRIBERS: dict[str, Callable[[Any, Capture, Verdict], Description]] = {
    describer.__name__.lstrip("_"): describer
    for describer in (_raw_captures, _streams, _timelines, _privacy, _clips, _annotations, _retargeting)
}
