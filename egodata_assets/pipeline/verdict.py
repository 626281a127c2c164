"""Gathers the results of a capture's stages into its state."""

from collections.abc import Sequence

from egodata_assets.analyzers.registry import estimators
from egodata_assets.capture import recordings
from egodata_assets.capture.annotations.builder import AnnotationBuilder
from egodata_assets.capture.episodes import reviews
from egodata_assets.capture.ingest import custody
from egodata_assets.capture.privacy.verdict import privacy_of
from egodata_assets.capture.restrictions import restrictions_on
from egodata_assets.capture.streams.take import Take
from egodata_assets.capture.timeline.sync.maps import clock_maps
from egodata_assets.capture.unexported import unexported
from egodata_assets.core.models.registry import NoModelError, local_model_digest
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import now
from egodata_assets.core.records.checks import Check, disposition_of
from egodata_assets.core.records.embodiment import Retargeting
from egodata_assets.core.records.hands import Hands
from egodata_assets.core.records.labels import Layer
from egodata_assets.core.records.state import CaptureState, Episode, LabelSummary
from egodata_assets.core.records.timeline import Layout
from egodata_assets.gates import dataset_advice, timing
from egodata_assets.pipeline import versions
from egodata_assets.pipeline.declaring import uses_of
from egodata_assets.stages.annotations import annotations
from egodata_assets.stages.clips import clips
from egodata_assets.stages.context import Capture
from egodata_assets.stages.episode_bounds import episode_bounds
from egodata_assets.stages.episodes import episodes
from egodata_assets.stages.hands import hands
from egodata_assets.stages.retargeting import retargeting
from egodata_assets.stages.streams import streams
from egodata_assets.stages.timelines import timelines


def build_state(capture: Capture, own_program: Program | None) -> CaptureState:
    """Return the verdict on a capture whose stages have all run. `own_program` is None if it names an unknown one."""
    upload, policy = capture.custody, capture.program.privacy
    measured, aligned = capture.result_of(streams), capture.result_of(timelines)
    cut, chosen = capture.result_of(episode_bounds), capture.result_of(episodes)
    take = measured.take if measured else Take(upload.manifest, capture.program)
    seen = capture.result_of(hands)
    view = aligned.view.result if aligned and aligned.view else None
    checks, released = _all_checks(capture), chosen.episodes if chosen else ()
    if is_imported := dataset_advice.is_imported(upload, take):
        checks = [dataset_advice.with_dataset_advice(check, capture.id) for check in checks]
    uses = uses_of(capture)
    return CaptureState(
        id=capture.id,
        revision=upload.number,
        identity=upload.revision.identity,
        amendments=upload.amendments,
        program=capture.program_name,
        program_digest=own_program.digest if own_program else "",
        pipeline_digest=versions.code_digest(uses),
        uses=uses,
        settings_digest=versions.settings_digest(own_program, uses),
        models=_analyzer_models(take),
        manifest=upload.manifest,
        disposition=disposition_of(checks),
        checks=tuple(checks),
        eligibility=capture.eligibility,
        privacy=privacy_of(capture.result_of(clips), checks, bool(policy.redact or policy.speech)),
        public_id=custody.public_id(capture.lake, upload, take.device),
        streams=tuple(signal.summary() for signal in take.signals.values()),
        unread=tuple(take.unread),
        unexported=tuple(unexported(take, view, _hands(capture)) if view and not view.faults else ()),
        clocks=clock_maps(aligned.timeline, checks) if aligned else (),
        video_lags=tuple(lag.whole for lag in aligned.video_lags) if aligned else (),
        device=take.device,
        is_imported=is_imported,
        dataset_location=upload.dataset_location,
        embodiment=upload.manifest.plain().get("embodiment") or _embodiment(capture, own_program or capture.program),
        duration_ns=take.lead.timing.duration_ns if take.lead else None,
        footage=take.footage,
        recordings=tuple(sorted(recordings.hashes_of(upload.revision))),
        restricted=restrictions_on(capture.lake, capture.id),
        episodes=tuple(released),
        left_out=tuple(chosen.left_out if chosen else ()),
        dropped=tuple(chosen.dropped if chosen else ()),
        edits=len(capture.edits),
        attempts=len(cut.episodes if cut else upload.manifest.episodes) or 1,
        labelled=_label_summary(capture.result_of(annotations), released),
        hands=tuple(seen.counts if seen else ()),
        layout=_layout(capture),
        is_av1=_is_av1(capture),
        records=capture.records,
        arrived_at=upload.revision.at,
        at=now(),
    )


def _all_checks(capture: Capture) -> list[Check]:
    if chosen := capture.result_of(episodes):
        return [*chosen.checks, *capture.checks_of(episodes)]
    checks = capture.checks_before(episodes)
    return checks if disposition_of(checks).holds else [*checks, timing.nothing_to_export(capture.id)]


def _analyzer_models(take: Take) -> dict[str, str]:
    models: dict[str, str] = {}
    for camera in take.cameras.values():
        for name in camera.analyses.keys() & estimators().keys():
            result, specs = camera.analyses[name], estimators()[name].models
            if isinstance(result, NoModelError):
                models |= {spec.name: local_model_digest(spec.name) or "" for spec in specs}
            elif specs:
                models |= dict(zip((spec.name for spec in specs), result.inputs["model"].split(), strict=True))
    return models


def _hands(capture: Capture) -> Hands | None:
    seen = capture.result_of(hands)
    return seen.record.result if seen and seen.record else None


def _retargeting(capture: Capture) -> Retargeting | None:
    retargeted = capture.result_of(retargeting)
    return retargeted.record.result if retargeted and retargeted.record else None


def _embodiment(capture: Capture, program: Program) -> str | None:
    """Name whoever or whatever made the take, which no program that draws on it changes."""
    if (result := _retargeting(capture)) and result.source:
        return {"hand": "human", "actions": result.embodiment}.get(result.source, result.source)
    return program.embodiment


def _layout(capture: Capture) -> Layout | None:
    if not (redaction := capture.result_of(clips)):
        return None
    view, retargeted = redaction.view.result, _retargeting(capture)
    sizes = {key: (camera.clip.result.width, camera.clip.result.height) for key, camera in redaction.cameras.items()}
    features = {key: feature.model_copy(update={"commands": ()}) for key, feature in view.features.items()}
    features |= seen.features if (seen := _hands(capture)) else {}
    features |= retargeted.features if retargeted else {}
    depths = {key: sizes[camera] for key, camera in view.depths.items()}
    segmentations = {key: sizes[camera] for key, camera in view.segmentations.items()}
    return Layout(
        cameras=sizes, rate_hz=view.grid.rate_hz, features=features, depths=depths, segmentations=segmentations
    )


def _is_av1(capture: Capture) -> bool:
    cameras = redaction.cameras.values() if (redaction := capture.result_of(clips)) else ()
    return 2 * sum(camera.clip.result.codec == "av1" for camera in cameras) > len(cameras)


def _label_summary(annotated: AnnotationBuilder | None, released: Sequence[Episode]) -> LabelSummary:
    if not annotated:
        return LabelSummary()
    labels = annotated.result.labels if annotated.may_annotate else ()
    subtasks = [item.label for item in labels if item.is_usable and item.label.layer is Layer.SUBTASK]
    stages = {
        episode.id: names
        for episode in released
        if (names := tuple(sorted({s.text for s in subtasks if s.is_term and reviews.is_within(s, episode.bounds)})))
    }
    return annotated.summary.model_copy(update={"stages": stages})
