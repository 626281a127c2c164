"""The stage that encodes what a release will show, and checks that it hides what it must."""

from functools import partial

from egodata_assets.capture import clips as encoding
from egodata_assets.capture import depth
from egodata_assets.capture.analysis.planning import cameras_of
from egodata_assets.capture.copying import SourcePackets
from egodata_assets.capture.privacy import redaction, sound
from egodata_assets.capture.privacy.findings import SOUND, PrivacyFindings
from egodata_assets.capture.privacy.redaction import Redaction
from egodata_assets.capture.timeline.sound import microphones
from egodata_assets.core.records.privacy import KINDS
from egodata_assets.gates import depth as depth_gates
from egodata_assets.gates import privacy as privacy_gates
from egodata_assets.gates import privacy_marks, privacy_review
from egodata_assets.gates.subjects import AlignedTake
from egodata_assets.stages.base import stage
from egodata_assets.stages.context import Capture
from egodata_assets.stages.privacy import privacy
from egodata_assets.stages.timelines import timelines


@stage(
    version=1,
    inputs=[timelines, privacy],
    settings=["export", "privacy"],
    outputs={"clip": encoding.VERSION, "depth": depth.VERSION, SOUND: sound.VERSION}
    | {f"recheck_{kind}": redaction.VERSION for kind in KINDS},
    gates=[depth_gates.GATES, privacy_gates.GATES, privacy_marks.GATES, privacy_review.GATES],
    kind="ffmpeg",
)
def clips(capture: Capture, aligned: AlignedTake, findings: PrivacyFindings) -> Redaction:
    """The whole take of each exported camera, upright, redacted, and encoded or copied once. Exports copy packets."""
    lake, take, view, profile = capture.lake, aligned.timeline.take, findings.view, capture.program.export
    framings = {key: aligned.camera_rig.framing(take.exported_cameras[key]) for key in view.result.cameras}
    packets = {
        signal.name: SourcePackets(lake, signal, camera, capture.analysis)
        for signal, camera in cameras_of(aligned.camera_rig)
        if signal.file.reader.video_times
    }
    cameras = {}
    for key, framing in framings.items():
        signal = take.exported_cameras[key]
        arguments = (signal, view, framing, profile.encoding, capture.analysis.scaled_frames(signal, framing))
        encode = partial(encoding.build_clip, lake, capture.id, *arguments, packets=packets.get(signal.name))
        cameras[key] = redaction.redact(lake, capture.id, findings.masks(key, framing), findings.seen[key], encode)
        capture.pin(key, cameras[key].clip)
    capture.analysis.drop_scaled_frames()
    depths = {}
    for key, camera in view.result.depths.items():  # a face shows in depth too, so the camera's masks apply
        signal, scale = take.signals[take.depths[key].stream], take.depths[key].metres_per_unit
        depths[key] = depth.build_depth(lake, capture.id, signal, view, framings[camera], cameras[camera].hidden, scale)
        capture.pin(key, depths[key])
    audio = None
    if profile.audio and (heard := microphones(aligned.timeline)):
        audio = sound.build_sound(lake, capture.id, heard[0], view.result.grid, findings.silenced)
        capture.pin(SOUND, audio)
    return Redaction.of(findings, cameras, depths, audio)
