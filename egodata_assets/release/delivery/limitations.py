"""Lists a release's limitations for its buyer."""

from collections.abc import Iterator, Mapping

from egodata_assets.capture.streams.take import ACTION
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.release import Export, Plan
from egodata_assets.release.delivery.dictionary import origin_of
from egodata_assets.release.exports.lerobot import SCALAR_PROBLEM, scalar_feature
from egodata_assets.release.exports.statistics import Statistics


def limitations_of(
    plan: Plan, program: Program, written: Mapping[str, Export], statistics: Mapping[str, Statistics]
) -> Iterator[str]:
    """Yield the program's stated limitations, and then those that follow from the data and the formats."""
    layout, frames = plan.layout, sum(episode.frames for episode in plan.episodes)
    yield from program.limitations
    yield "The proof compares what loaders return with the processed episodes. It does not show that they suit a model."
    yield "Some copies are not detected, such as those that are rotated, overlaid or cropped to under 70% of a side."
    if ACTION not in layout.features:
        yield "It has no actions, so it cannot be used for behaviour cloning."
    elif not (meaning := layout.features[ACTION].meaning) or not meaning.kind:
        yield "The meaning of its action values is not stated."
    if scalar := scalar_feature(layout):
        yield f"`{scalar}` {SCALAR_PROBLEM}."
    if guessed := [key for key in layout.keys if origin_of(plan, key) in (Origin.ESTIMATE, Origin.GENERATED)]:
        yield f"These are estimated or generated, and not measured: {some_of(guessed, 20)}."
    if any(episode.retargeted_to for episode in plan.episodes):
        yield (
            "Retargeted actions are estimates that no robot has run. Only kinematics was tested: not forces, friction "
            "or the objects handled. The video still shows a person."
        )
    for key, feature in layout.features.items():
        if feature.varies:
            yield f"{key} differs by episode in its {' and '.join(feature.varies)}. Each table of episodes says how."
    if unseen := [key for key in layout.keys if not statistics[key]["count"][0]]:
        yield f"No step of train has {some_of(unseen, 20)}, so their statistics are zeros."
    yield "Every split has the statistics of train's valid steps, so a recount over all rows gives other values."
    if layout.depths:
        yield "Depth is assumed to be aligned with its camera, as the program states. That was not measured."
    if layout.segmentations:
        yield "Segmentation is assumed to line up with its camera, and to be right. Neither was measured."
    for name, export in written.items():
        if missing := [key for key in layout.keys if key not in export.keys]:
            yield f"{name} does not have {some_of(missing, 20)}."
        if cut := frames - sum(export.frames.values()):
            yield f"{name} has no masks, so it leaves out {counted(cut, 'step')}, and divides episodes there."
    if "groot" in written:
        yield f"Isaac-GR00T takes no sample from an episode under {program.export.groot.action_horizon} steps."
    if plan.codec != "h264" and layout.cameras:
        yield "Where a clip was H.264, the AV1 video of lerobot was encoded from it, which is a second lossy encoding."
    if "rlds" in written and layout.cameras:
        yield "The JPEG pictures of rlds were encoded from the clips, which is a second lossy encoding."
