"""The keys under a program's `transfer`: how its data is to reach a robot."""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from egodata_assets.core.records.base import Name
from egodata_assets.core.records.embodiment import Flag, Space
from egodata_assets.core.records.geometry import Convention, Number, StatedTransform, TransformName
from egodata_assets.core.records.user_input import UserInput


class Route(StrEnum):
    """A way in which a program's data is meant to help a robot."""

    VISUAL_PRETRAINING = "visual_pretraining"
    TASK_DISCOVERY = "task_discovery"
    STATE_PREDICTION = "state_prediction"
    LANGUAGE_GROUNDING = "language_grounding"
    EVALUATOR_LEARNING = "evaluator_learning"
    RETARGETING = "retargeting"
    JOINT_TRAINING = "joint_training"


class HandPoints(UserInput):
    """The column prefixes of a hand's points: `wrist` stands for wrist_x, wrist_y and wrist_z."""

    wrist: str
    thumb: str
    index: str
    confidence: str | None = None  # a column, from 0 to 1


def _box(corners: tuple[float, ...]) -> tuple[float, ...]:
    if any(low >= high for low, high in zip(corners[:3], corners[3:], strict=True)):
        raise ValueError("is not a box. Give its minimum x, y and z, and then its maximum, in metres.")
    return corners


def _tolerable(flag: Flag) -> Flag:
    if flag in (Flag.LOST_TRACKING, Flag.SOLVER_FAILURE):
        raise ValueError(f"is `{flag}`, which leaves no action to keep. Remove it.")
    return flag


Box = Annotated[tuple[Number, Number, Number, Number, Number, Number], AfterValidator(_box)]


class Transfer(UserInput):
    """A program's `transfer` section: its route, and how motion is retargeted to a robot."""

    route: Route | None = None
    embodiment: Name | None = None
    embodiment_digest: str | None = None  # filled in from the embodiment's file
    stream: str | None = None  # of a hand's points or a gripper's pose; by default the take's own
    hand: Literal["left", "right"] = "right"
    points: HandPoints | None = None
    width: str | None = None  # the stream of a handheld gripper's opening
    fingers_m: Annotated[float, Field(ge=0, le=0.1)] = 0.015  # between the tracked tips when the fingers touch
    min_confidence: Annotated[float, Field(ge=0, le=1)] = 0.5
    transforms: dict[TransformName, StatedTransform] = {}  # defaults for captures whose manifest lacks them
    place_in: str | None = None  # a frame whose z is up, used if nothing says where the robot stands
    scale: Annotated[float, Field(gt=0, le=10)] = 1
    smoothing_s: Annotated[float, Field(ge=0, le=2)] = 0
    table_m: Number = 0  # the height of the surface in the robot's base
    obstacles: tuple[Box, ...] = ()
    within_mm: Annotated[float, Field(gt=0)] = 5
    within_deg: Annotated[float, Field(gt=0, le=180)] = 30
    tolerate: tuple[Annotated[Flag, AfterValidator(_tolerable)], ...] = (Flag.CLIPPING, Flag.UNCERTAIN_CONTACT)
    max_masked_share: Annotated[float, Field(ge=0, le=1)] = 0.2
    space: Space = "joint"
    state: Space = Field("joint", exclude_if="joint".__eq__)  # left out until it is used, so that digests stay
    reference: Literal["absolute", "current_state", "previous_target"] = "absolute"
    rotation: Convention = "axis_angle"

    @model_validator(mode="after")
    def _has_its_robot(self) -> Self:
        is_set = self.model_dump(exclude={"route"}, exclude_defaults=True)
        if not self.embodiment and (self.route is Route.RETARGETING or is_set):
            raise ValueError("names no `embodiment`. Give so101, panda or one of your own.")
        return self
