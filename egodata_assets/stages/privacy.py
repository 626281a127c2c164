"""The stage that decides what must not be seen or heard. It encodes nothing."""

from egodata_assets.capture import ledger
from egodata_assets.capture.analysis.planning import cameras_of
from egodata_assets.capture.privacy import sound
from egodata_assets.capture.privacy.findings import DetectorResult, PrivacyFindings
from egodata_assets.capture.timeline.sound import microphones
from egodata_assets.core.lake import Derived
from egodata_assets.core.models.registry import NoModelError
from egodata_assets.core.records.privacy import SPEECH, Detections, PrivacyDecision, findings_key
from egodata_assets.core.records.time import Grid
from egodata_assets.gates.subjects import AlignedTake
from egodata_assets.stages.base import stage
from egodata_assets.stages.context import Capture
from egodata_assets.stages.timelines import timelines


@stage(version=1, inputs=[timelines], settings=["privacy"], outputs={"find_speech": sound.VERSION}, kind="onnx")
def privacy(capture: Capture, aligned: AlignedTake) -> PrivacyFindings | None:
    """Where detectors found faces, and whatever else the program hides, with people's decisions on that."""
    if not aligned.view:
        return None
    take, policy = aligned.timeline.take, capture.program.privacy
    cameras = {signal.name: camera for signal, camera in cameras_of(aligned.camera_rig)}
    seen: dict[str, dict[str, DetectorResult]] = {key: {} for key in aligned.view.result.cameras}
    with capture.analysis as analysis:
        for key in seen:
            if (signal := take.exported_cameras[key]).name in cameras:
                results = analysis.results(signal, cameras[signal.name], policy.redact)
                seen[key] = {kind: results[kind] for kind in policy.redact}
    heard = _speech(capture, aligned, aligned.view.result.grid) if policy.speech else {}
    history = capture.lake.history(ledger.privacy_decisions(capture.id), PrivacyDecision)
    result = PrivacyFindings(capture.lake, capture.id, aligned.timeline, aligned.view, history, seen, heard)
    for stream, kind, record in result.findings:
        if not isinstance(record, NoModelError):
            capture.pin(findings_key(stream, kind), record)
    return result


def _speech(capture: Capture, aligned: AlignedTake, grid: Grid) -> dict[str, Derived[Detections] | NoModelError]:
    heard: dict[str, Derived[Detections] | NoModelError] = {
        name: NoModelError(f"the sound of {name} cannot be read, or is not on the master clock. Listen to it")
        for name, signal in aligned.timeline.take.signals.items()
        if signal.kind == "audio" and signal.stream.samples
    }
    for microphone in microphones(aligned.timeline):
        name = microphone.signal.name
        try:
            earlier = capture.earlier.get(findings_key(name, SPEECH))
            heard[name] = sound.find_speech(capture.lake, capture.id, microphone, grid, earlier)
        except NoModelError as error:
            heard[name] = error
    return heard
