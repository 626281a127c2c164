"""A robot's description, and the result of retargeting a motion to it."""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from egodata_assets.core.records.base import Record
from egodata_assets.core.records.geometry import Number
from egodata_assets.core.records.time import Rate
from egodata_assets.core.records.timeline import Feature
from egodata_assets.core.records.user_input import UserInput

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
Space = Literal["joint", "end_effector"]


class JointLimits(UserInput):
    """Overrides of a joint's limits in the model, in radians or metres."""

    range: tuple[Number, Number] | None = None
    speed: Annotated[float, Field(gt=0)] | None = None  # per second


class Tool(UserInput):
    """The end effector's frame, and the directions of its fingers in that frame."""

    frame: str  # a link, a body or a site
    approach: Axis  # along the fingers
    opens_along: Axis
    on_fixed_finger: bool = False  # and not midway between two; the other finger then opens along `opens_along`

    @property
    def directions(self) -> tuple[list[int], list[int]]:
        """Return the unit vectors of the approach and the opening, in the tool's frame."""
        approach, opening = (
            [(name == axis[-1]) * (-1 if axis[0] == "-" else 1) for name in "xyz"]
            for axis in (self.approach, self.opens_along)
        )
        return approach, opening

    @model_validator(mode="after")
    def _two_axes(self) -> Self:
        if self.approach[-1] == self.opens_along[-1]:
            raise ValueError("approaches and opens along one axis. Give two.")
        return self


class Gripper(UserInput):
    """A gripper's joints, their closed and open values, and its width."""

    joints: Annotated[tuple[str, ...], Field(min_length=1)]  # all driven by one value
    closed: Number
    open: Number
    width_m: Annotated[float, Field(gt=0)]  # between the fingers when it is open

    @model_validator(mode="after")
    def _moves(self) -> Self:
        if self.closed == self.open:
            raise ValueError("is `closed` and `open` at one value. Give its joint's value for each.")
        return self


class Embodiment(UserInput):
    """The contents of an embodiment's file: a robot arm's model, joints, tool and gripper."""

    model: str  # a URDF or MJCF file, from this file's folder
    joints: Annotated[tuple[str, ...], Field(min_length=1)]  # in the action's order
    home: tuple[Number, ...]  # where solving starts
    limits: dict[str, JointLimits] = {}
    tool: Tool
    gripper: Gripper
    control_rate_hz: Rate
    may_touch: tuple[tuple[str, str], ...] = ()  # links whose convex hulls overlap when the parts do not

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        named = (*self.joints, *self.gripper.joints)
        if len(set(named)) != len(named) or "gripper" in self.joints:
            raise ValueError("`joints` has a joint twice, or the gripper's. List each joint of the arm once.")
        if len(self.home) != len(self.joints):
            raise ValueError(f"`home` has {len(self.home)} values, for {len(self.joints)} joints. Give one for each.")
        for name in self.limits.keys() - set(named):
            raise ValueError(f"`limits` has `{name}`, which is not under `joints`. Correct its name.")
        return self


class Flag(StrEnum):
    """A problem with one step of a retargeted motion."""

    SOLVER_FAILURE = "solver_failure"
    JOINT_LIMIT = "joint_limit"
    COLLISION = "collision"
    VELOCITY = "velocity"
    CLIPPING = "clipping"
    LOST_TRACKING = "lost_tracking"
    UNCERTAIN_CONTACT = "uncertain_contact"
    UNCERTAIN_DEPTH = "uncertain_depth"  # only under a program with `hands`. It never masks a step.


class Retargeting(Record):
    """A take's motion as a robot's actions. Its table is laid out like a view's, with these features."""

    embodiment: str
    source: Literal["hand", "handheld gripper", "actions"] | None = None
    stream: str | None = None
    features: dict[str, Feature] = {}
    is_placed_by_guess: bool = False  # nothing states where the robot stands
    fault: str | None = None
    content_digest: str = ""
