"""The stages that choose a capture's episodes, once every other gate has judged it."""

from dataclasses import dataclass
from hashlib import sha256

from egodata_assets.capture.annotations.builder import AnnotationBuilder
from egodata_assets.capture.episodes import cutting, reviews
from egodata_assets.capture.episodes.edits import Edits
from egodata_assets.capture.privacy.redaction import Redaction
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.checks import Check, disposition_of
from egodata_assets.core.records.state import DROPPED, Dropped, Episode, LeftOut
from egodata_assets.gates import labels, rejection
from egodata_assets.gates.labels import LabelledTake
from egodata_assets.gates.rejection import ReviewedChecks
from egodata_assets.stages.annotations import annotations
from egodata_assets.stages.base import stage
from egodata_assets.stages.clips import clips
from egodata_assets.stages.context import Capture
from egodata_assets.stages.episode_bounds import episode_bounds
from egodata_assets.stages.retargeting import retargeting
from egodata_assets.stages.segmentation import segmentation


@dataclass(frozen=True)
class ChosenEpisodes(LabelledTake):
    """The episodes that may be released, and those that may not."""

    checks: list[Check]  # of all earlier stages. One whose fault only leaves episodes out is now a repair.
    left_out: list[LeftOut]
    dropped: list[Dropped]


@stage(version=1, inputs=[clips, retargeting, segmentation], gates=[rejection.GATES])
def rejections(capture: Capture, *_: object) -> ReviewedChecks:
    """What reviewers decided about the take, beside its checks as they are now."""
    return ReviewedChecks(capture.checks_before(rejections), capture.custody.revision.identity, capture.reviews)


@stage(
    version=1,
    inputs=[clips, annotations, episode_bounds, rejections],
    settings=["export", "review"],
    gates=[labels.GATES],
    kind="json",
)
def episodes(
    capture: Capture, redaction: Redaction, annotated: AnnotationBuilder, cut: cutting.Cut, _: ReviewedChecks
) -> ChosenEpisodes:
    """The attempts in a take, cut on the exact frame. A held capture has none, and its checks say why."""
    checks, left_out = cutting.leave_out_faulty(cut.episodes, capture.checks_before(episodes))
    edits = Edits(capture.edits, redaction.timeline.take.footage)
    if disposition_of(checks).holds:
        return ChosenEpisodes(annotated, [], checks, *_with_drops(left_out, cut.episodes, edits))
    privacy_cuts, faulty = redaction.intervals_to("cut"), {item.episode for item in left_out}
    parts = {
        episode.id: cutting.remove_cuts(episode, privacy_cuts, cut.grid, cut.min_frames)
        for episode in cut.episodes
        if episode.id not in faulty
    }
    left_out += [
        LeftOut(episode=episode.id, reason="Privacy cuts all of it.", bounds=episode.bounds)
        for episode in cut.episodes
        if parts.get(episode.id) == []
    ]
    context = (_reviewed_content(capture, redaction), annotated.result.labels, capture.reviews, capture.program.review)
    chosen = [reviews.with_verdict(part, *context) for kept in parts.values() for part in kept]
    unchosen = [episode for episode in cut.episodes if not parts.get(episode.id)]
    kept = [edits.marked_if_restored(episode) for episode in chosen if not edits.drops_of(episode)]
    return ChosenEpisodes(annotated, kept, checks, *_with_drops(left_out, [*chosen, *unchosen], edits))


def _with_drops(left_out: list[LeftOut], every: list[Episode], edits: Edits) -> tuple[list[LeftOut], list[Dropped]]:
    """Add the dropped episodes to what is left out. One that has a fault too is listed once, as dropped."""
    dropped = list(filter(None, map(edits.dropped, every)))
    by_id = {item.episode: item for item in left_out} | {
        drop.episode.id: LeftOut(episode=drop.episode.id, reason=drop.reason, check=DROPPED, bounds=drop.episode.bounds)
        for drop in dropped
    }
    return list(by_id.values()) if dropped else left_out, dropped


def _reviewed_content(capture: Capture, redaction: Redaction) -> reviews.ReviewedContent:
    """Describe what a reviewer sees. It leaves out encoder settings, features and analyzers, which need no review."""
    streams = redaction.timeline.recorded.values()
    hidden = [camera.clip.inputs["hidden"] for camera in redaction.cameras.values()]
    return reviews.ReviewedContent(
        recording=capture.custody.revision.identity,
        clocks=digest_of(sorted(sha256(stream.times_ns.tobytes()).hexdigest() for stream in streams)),
        picture=digest_of(hidden, capture.program.export.framing),
        footage=redaction.timeline.take.footage,
    )
