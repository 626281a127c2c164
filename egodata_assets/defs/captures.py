"""The assets that have one partition for each capture. One step takes a capture through all that are selected."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import dagster as dg

from egodata_assets.capture.annotations.builder import ANNOTATIONS
from egodata_assets.capture.privacy.findings import FINDINGS
from egodata_assets.capture.timeline.signal_plot import plot_signals
from egodata_assets.capture.timeline.sync.plots import plot_timeline
from egodata_assets.core import settings
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.manifest import is_identifying
from egodata_assets.core.records.privacy import Detections, Privacy, Status
from egodata_assets.core.records.time import to_s
from egodata_assets.defs.masking import Mask
from egodata_assets.defs.reporting import check_result, check_spec, naming, page_link, partition_of, picture, table
from egodata_assets.defs.resources import LakeResource
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.pipeline.versions import pipeline_digest
from egodata_assets.stages import all_gates
from egodata_assets.stages.annotations import annotations
from egodata_assets.stages.privacy import privacy as privacy_stage
from egodata_assets.stages.retargeting import retargeting

captures = dg.DynamicPartitionsDefinition(name="captures")

_CLOCK_COLUMNS = {"stream", "clock", "method", "reference", "offset_s", "drift_ppm", "latency_s"}
_CLOCK_COLUMNS |= {"residual_median_s", "residual_p95_s", "residual_max_s"}

type Report = tuple[str, dict[str, Any]] | None  # a data version and metadata, or None if there is nothing to make


def _raw_capture(run: CaptureRun) -> Report:
    files = run.custody.revision.files
    return digest_of(files, run.custody.amendments), {
        "verdict": f"{run.state.disposition}. {run.state.reason or ''}".strip(),
        **_sheet_link(run),
        "program": run.program_name,
        "revision": run.custody.number,
        "amendments": run.custody.amendments,
        "size_bytes": sum(checksum.size_bytes for checksum in files.values()),
        "files": table({"file": name, **checksum.model_dump()} for name, checksum in files.items()),
    }


def _streams(run: CaptureRun) -> Report:
    columns = {"name", "kind", "samples", "rate_hz", "origin", "clock", "width", "height"}
    rows = [signal.summary().model_dump(mode="json", include=columns) for signal in run.take.signals.values()]
    if not rows:
        return None
    plot = plot_signals(run.timeline, run.state.checks)
    return digest_of([file.record.key for file in run.take.files]), {
        **({"signals": picture(plot)} if plot else {}),
        **_sheet_link(run),
        "streams": table(rows),
        **{key: value for key, value in run.take.device.items() if not is_identifying(key)},
    }


def _sheet_link(run: CaptureRun) -> dict[str, Any]:
    return {"contact_sheet": page_link(f"captures/{run.id}")}


def _timeline(run: CaptureRun) -> Report:
    if not run.view:
        return None
    view, plot = run.view.result, plot_timeline(run.timeline)
    return view.content_digest, {
        **({"plots": picture(plot)} if plot else {}),
        "dagster/row_count": view.grid.steps,
        "rate_hz": float(view.grid.rate_hz),
        "clocks": table(each.model_dump(mode="json", include=_CLOCK_COLUMNS) for each in run.state.clocks),
        "features": table({"key": key, "names": f.names, "origin": str(f.origin)} for key, f in view.features.items()),
    }


def _privacy(run: CaptureRun) -> Report:
    if not run.result(privacy_stage):
        return None
    found = {
        key: run.lake.pinned(at, Detections) for key, at in run.capture.records.items() if key.startswith(FINDINGS)
    }
    rows = (
        {
            "stream": key.split(":", 2)[2],
            "kind": f.kind,
            "model": f.model.name,
            "boxes": f.boxes,
            "intervals": len(f.intervals),
        }
        for key, each in found.items()
        for f in [each.result]
    )
    privacy = run.state.privacy
    return digest_of([each.key for each in found.values()], privacy.decisions), {
        "state": str(privacy.status),
        "findings": table(rows),
        "decisions": privacy.decisions,
    }


def _annotations(run: CaptureRun) -> Report:
    if not (annotated := run.result(annotations)):
        return None
    found, summary = annotated.result, run.state.labelled
    counts = Counter((e.label.layer, e.label.kind, e.label.origin, e.status) for e in found.labels)
    rows = (
        dict(zip(("layer", "kind", "origin", "status", "labels"), (*map(str, key), n), strict=True))
        for key, n in counts.items()
    )
    return digest_of(run.state.records.get(ANNOTATIONS)), {
        "dagster/row_count": summary.labels,
        "labels": table(rows),
        "to_review": summary.to_review,
        "open_disagreements": summary.disputes,
        "review": _review_link(run),
    }


def _review_link(run: CaptureRun) -> dg.MetadataValue[Any]:
    return dg.MetadataValue.url(f"{settings.review_url()}#{run.id}")


def _clips(run: CaptureRun) -> Report:
    rows = [
        {
            "camera": key,
            "frames": c.result.frames,
            "size": f"{c.result.width}×{c.result.height}",
            "redacted_frames": c.result.redacted_frames,
            "hidden_share": c.result.hidden_share,
            "folder": run.lake.store.url(c.folder),
        }
        for key, c in run.clips.items()
    ]
    size_bytes = sum(checksum.size_bytes for clip in run.clips.values() for checksum in clip.files.values())
    return (
        (digest_of([clip.key for clip in run.clips.values()]), {"clips": table(rows), "size_bytes": size_bytes})
        if run.view
        else None
    )


def _episodes(run: CaptureRun) -> Report:
    state = run.state
    if not state.episodes:
        return None
    rows = (
        {
            "id": e.id,
            "start_s": to_s(e.bounds.start_ns),
            "end_s": to_s(e.bounds.end_ns),
            "frames": e.steps,
            "outcome": str(e.outcome),
            "bounds_from": e.bounds_from,
            "review": str(e.review.verdict),
        }
        for e in state.episodes
    )
    return digest_of(state.episodes), {
        "disposition": str(state.disposition),
        "dagster/row_count": len(state.episodes),
        "episodes": table(rows),
        "review": _review_link(run),
        "left_out": table(each.model_dump(exclude={"bounds"}) for each in state.left_out),
    }


def _retargeting(run: CaptureRun) -> Report:
    if not (take := run.result(retargeting)) or not take.record or (found := take.record.result).fault:
        return None
    return found.content_digest, {
        "embodiment": found.embodiment,
        "from": f"{found.source} ({found.stream})",
        "features": table({"key": key, "origin": str(f.origin), "holds": str(f)} for key, f in found.features.items()),
        "replay": f"egodata view {run.id}",
    }


@dataclass(frozen=True)
class Stage:
    key: str
    deps: tuple[str, ...]
    kind: str
    families: tuple[Family, ...]
    report: Callable[[CaptureRun], Report]
    description: str


STAGES = (
    Stage(
        "raw_captures",
        (),
        "s3",
        (Family.CUSTODY,),
        _raw_capture,
        "A capture's originals, immutable and checksummed, under its manifest and amendments.",
    ),
    Stage(
        "streams",
        ("raw_captures",),
        "parquet",
        (Family.SIGNAL,),
        _streams,
        "Every stream in the files, decoded once, with its own timestamps, clock, units and origin.",
    ),
    Stage(
        "timelines",
        ("streams",),
        "polars",
        (Family.SYNC, Family.GEOMETRY),
        _timeline,
        "Each clock mapped onto the master clock, and the streams put causally on the export grid, with masks.",
    ),
    Stage(
        "privacy",
        ("streams", "timelines"),
        "onnx",
        (Family.PRIVACY,),
        _privacy,
        "Where detectors found faces, and whatever else the program hides, with people's decisions on that.",
    ),
    Stage(
        "clips",
        ("timelines", "privacy"),
        "ffmpeg",
        (),
        _clips,
        "The whole take of each exported camera, upright, redacted and encoded once. Exports copy its packets.",
    ),
    Stage(
        "annotations",
        ("timelines", "privacy"),
        "json",
        (Family.ANNOTATION,),
        _annotations,
        "The labels in force: imported, estimated, and migrated to the guideline, with what reviewers made of them.",
    ),
    Stage(
        "episodes",
        ("annotations", "timelines", "clips"),
        "json",
        (Family.SEMANTIC,),
        _episodes,
        "The attempts in a take, cut on the exact frame. A held capture has none, and its checks say why.",
    ),
    Stage(
        "retargeting",
        ("timelines", "episodes"),
        "mujoco",
        (Family.RETARGETING,),
        _retargeting,
        "For a program with an embodiment: the take's motion as that robot's actions, with each step's flags.",
    ),
)
ELIGIBILITY = "eligibility"


@dg.multi_asset(
    name="capture",
    specs=[
        dg.AssetSpec(
            stage.key,
            deps=stage.deps,
            description=stage.description,
            kinds={stage.kind},
            group_name="captures",
            partitions_def=captures,
            code_version=pipeline_digest()[:12],
            skippable=True,
        )
        for stage in STAGES
    ],
    check_specs=[
        *(
            check_spec(family, stage.key, naming(g for g in all_gates() if g.family is family), captures)
            for stage in STAGES
            for family in stage.families
        ),
        check_spec(
            ELIGIBILITY,
            "raw_captures",
            "The capture has every right that its program needs, and its privacy is resolved.",
            captures,
        ),
    ],
    can_subset=True,
)
def capture_assets(context: dg.AssetExecutionContext, lake: LakeResource) -> Iterator[Any]:
    with lake.open_in_run() as opened:
        run = CaptureRun(opened, user_programs(), partition_of(context))
        # All the work comes before the first report, so that a retry never reports anything twice.
        state, mask = run.state, Mask.of(opened, [run.id])
        results = list(map(mask.result, _results(context, run)))
    context.log.info(mask(f"{state.id}: {state.disposition}. {state.reason or ''}"))
    context.instance.add_run_tags(context.run.run_id, {"egodata/disposition": str(state.disposition)})
    yield from results


def _results(context: dg.AssetExecutionContext, run: CaptureRun) -> Iterator[Any]:
    selected_checks = {key.name for key in context.selected_asset_check_keys}
    for stage in STAGES:
        if dg.AssetKey(stage.key) in context.selected_asset_keys and (report := stage.report(run)):
            yield dg.MaterializeResult(asset_key=stage.key, data_version=dg.DataVersion(report[0]), metadata=report[1])
        for family in (family for family in stage.families if family in selected_checks):
            own = [check for check in run.state.checks if check.family is family]
            if family is Family.RETARGETING and not own:
                continue
            nothing = "The take states no calibration or transform." if family is Family.GEOMETRY else None
            result = check_result(family, stage.key, own, nothing)
            if family in (Family.PRIVACY, Family.ANNOTATION):
                result = (
                    _as_privacy(result, run.state.privacy)
                    if family is Family.PRIVACY
                    else _as_approval(result, own, run)
                )
            links = {} if result.passed else {**_sheet_link(run), "review": _review_link(run)}
            yield result.with_metadata({**links, **result.metadata})
    if ELIGIBILITY in selected_checks:
        eligibility, privacy = run.state.eligibility, run.state.privacy
        blockers = [*eligibility.blockers, *filter(None, [privacy.reason])]
        yield dg.AssetCheckResult(
            check_name=ELIGIBILITY,
            asset_key="raw_captures",
            passed=not blockers,
            severity=dg.AssetCheckSeverity.WARN,
            description="; ".join(blockers) or "It has every right that the program needs.",
            metadata={
                "held": ", ".join(eligibility.held) or "none",
                "needed": ", ".join(run.program.rights_for()) or "none",
                "until": str(eligibility.until or "no end date"),
                "privacy": str(privacy.status),
            },
        )


def _as_approval(result: dg.AssetCheckResult, checks: list[Check], run: CaptureRun) -> dg.AssetCheckResult:
    """Annotation approval has no say in the disposition either. What nobody reviewed is listed, and fails nothing."""
    approval = run.state.annotation_approval
    reasons = [e.review.reason for e in run.state.episodes if e.review.reason]
    reasons += [check.explanation for check in checks if check.disposition is Disposition.QUARANTINE]
    return dg.AssetCheckResult(
        check_name=result.check_name,
        asset_key=result.asset_key,
        passed=not reasons,
        severity=dg.AssetCheckSeverity.WARN,
        description=next(iter(reasons), f"Nothing is rejected or in doubt. Its review is {approval}."),
        metadata={"state": str(approval), "gates": result.metadata["gates"]},
    )


def _as_privacy(result: dg.AssetCheckResult, privacy: Privacy) -> dg.AssetCheckResult:
    """It has a state of its own, and no say in the disposition."""
    settled = {
        Status.NOT_ASKED: "The program asks for no redaction, so nothing was looked for.",
        Status.WAIVED: f"Nothing looked for {', '.join(privacy.waived)}, and a person waived that.",
    }
    return dg.AssetCheckResult(
        check_name=result.check_name,
        asset_key=result.asset_key,
        passed=privacy.reason is None,
        severity=dg.AssetCheckSeverity.WARN,
        description=privacy.reason or settled.get(privacy.status, "All that was found is hidden."),
        metadata={"state": str(privacy.status), "gates": result.metadata["gates"]},
    )
