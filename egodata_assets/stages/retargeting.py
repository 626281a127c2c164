"""The stage that turns a take's motion into a robot's actions."""

from egodata_assets.capture.episodes.cutting import Cut
from egodata_assets.capture.hands.visibility import TakeHands
from egodata_assets.capture.retargeting import retarget
from egodata_assets.capture.streams.take import ACTION
from egodata_assets.gates import robot
from egodata_assets.gates.robot import RetargetedTake
from egodata_assets.gates.subjects import AlignedTake
from egodata_assets.stages.base import stage
from egodata_assets.stages.context import Capture
from egodata_assets.stages.episode_bounds import episode_bounds
from egodata_assets.stages.hands import hands
from egodata_assets.stages.timelines import timelines


@stage(
    version=1,
    inputs=[timelines, episode_bounds, hands],
    settings=["transfer"],
    outputs={retarget.RETARGETING: retarget.VERSION},
    gates=[robot.GATES],
    kind="mujoco",
)
def retargeting(capture: Capture, aligned: AlignedTake, cut: Cut, seen: TakeHands) -> RetargetedTake:
    """For a program with an embodiment: the take's motion as that robot's actions, with each step's flags."""
    assert aligned.view  # or there would be no cut
    if record := retarget.retarget(
        capture.lake, capture.id, aligned.timeline, aligned.camera_rig, aligned.view, seen.record
    ):
        capture.pin(retarget.RETARGETING, record)
    has_actions = ACTION in aligned.view.result.features
    return RetargetedTake(capture.lake, aligned.timeline.take, record, has_actions, cut.grid, cut.episodes)
