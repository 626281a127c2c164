"""Takes the numbers out of a topic's messages, and keeps account of every field that it leaves."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from egodata_assets.core.records.streams import Unread
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sources.readers.ros_messages import MAX_ARRAY_LENGTH, Body, stamp_field

type Holds = Literal["samples", "state", "action", "description"]

_MAX_VALUES, _MAX_DEPTH = 1024, 16  # in a message
_JOINT_AGE_NS = NS_PER_S // 4
_OWN_COLUMNS = ("header_ns", "arrival_ns", "time_ns", "wall_arrival_ns")
_COMMAND_TYPES = ("JointTrajectory", "JointTrajectoryPoint", "MultiDOFJointTrajectory", "JointJog")
_COMMAND_WORDS = re.compile(r"(?<![a-z])(cmd|commands?|actions?|setpoints?)(?![a-z])")
_TARGET_WORDS = re.compile(r"(?<![a-z])(target|goal|desired|commanded)s?(?![a-z])")
_STATE_WORDS = re.compile(r"(joint|robot|arm|gripper|hand|motor|low|franka)s?[_/]?(state|pos(?!e)|angle)")
_REPLY_TOPICS = re.compile(r"/(status|feedback|result|cancel)$")  # of an action server
_TRAJECTORY_FIELDS = {"position": "positions", "velocity": "velocities", "effort": "effort"}


def role_of(topic: str, type_name: str) -> Holds:
    """Return whether a topic holds a robot's commands or its state, by its name and its type's."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", f"{topic} {type_name}").lower()
    # ros2_control repeats /joint_states as a DynamicJointState.
    if type_name == "DynamicJointState" or (_REPLY_TOPICS.search(topic) and type_name != "JointState"):
        return "samples"
    if type_name in _COMMAND_TYPES or _COMMAND_WORDS.search(words):
        return "action"
    if _STATE_WORDS.search(words):
        return "action" if _TARGET_WORDS.search(words) else "state"
    return "samples"


@dataclass
class _Left:
    """A field that is in no column. One that never changes only describes the samples."""

    reason: str
    holds: Holds
    first: Any = None


class Fields:
    """Reads the fields of one stream's messages."""

    def __init__(self, stream: str, type_name: str) -> None:
        self._stream, self._type, self._role = stream, type_name, role_of(stream, type_name)
        self._left: dict[str, _Left] = {}
        self._joints: dict[str, tuple[int, float]] = {}  # each one's last arrival and value
        self._frame: Any = None
        self.has_numbers = False
        self.estimated: dict[str, bool] = {}  # of the columns that have a covariance: whether any row has a value

    def values(self, body: Body, arrival_ns: int) -> dict[str, float]:
        body = self._without_header(body)
        if self._type == "JointState" and isinstance(body.get("position"), list | np.ndarray):
            values = self._joint_state(body, arrival_ns)
        elif self._type == "JointTrajectory" and {"joint_names", "points"} <= body.keys():
            values = self._trajectory(body)
        else:
            values = self._numbers(body)
        self.has_numbers |= bool(values)
        return values

    def leave_all_but(self, body: Body, used: tuple[str, ...]) -> None:
        """Account for the fields of a message whose `used` ones are a picture."""
        self._leave_rest(self._without_header(body), used, "it is no part of the picture")
        self.has_numbers = True

    def unread(self) -> Iterator[Unread]:
        for name, left in self._left.items():
            holds = left.holds if self.has_numbers else self._role
            yield Unread(name=f"`{name}` of {self._stream}", reason=left.reason, holds=holds)
        for vector in dict.fromkeys(
            name.rpartition(".")[0] for name, is_given in self.estimated.items() if not is_given
        ):
            reason = "its covariance is -1, which means no estimate"
            yield Unread(name=f"`{vector}` of {self._stream}", reason=reason, holds="description")

    def _leave(self, name: str, reason: str, holds: Holds) -> None:
        self._left[name] = _Left(reason, holds)

    def _describe(self, name: str, reason: str, value: Any) -> None:
        left = self._left.setdefault(name, _Left(reason, "description", text := repr(value)))
        if left.holds == "description" and left.first != text:
            left.holds = "samples"

    def _leave_rest(self, body: Body, used: tuple[str, ...], reason: str, prefix: str = "") -> None:
        for name, value in body.items():
            if name not in used and not _is_empty(value):
                self._describe(prefix + name, reason, value)

    def _without_header(self, body: Body) -> Body:
        """The stamp is the row's time, and the frame is the stream's."""
        header, stamp = body.get("header"), stamp_field(body)
        frame = header.get("frame_id") if isinstance(header, dict) else body.get("frame_id")
        self._frame = self._frame or frame
        if frame and frame != self._frame and self._type != "JointState":
            self._leave("frame_id", "it changes, and the stream has the first", "samples")
        if isinstance(header, dict):
            if header.get("seq"):
                self._leave("header.seq", "it is a counter", "description")
            if header.keys() - {"stamp", "frame_id", "seq"} or ("stamp" in header and stamp != "header.stamp"):
                return {name: value for name, value in body.items() if name != stamp}  # not ROS's header
        used = ("header" if isinstance(header, dict) else "", stamp, "frame_id" if isinstance(frame, str) else "")
        return {name: value for name, value in body.items() if name not in used}

    def _joint_state(self, body: Body, arrival_ns: int) -> dict[str, float]:
        """An arm and its gripper often take turns on one topic, so a row has each joint's latest value, if recent."""
        self._leave_rest(body, ("name", *_TRAJECTORY_FIELDS), "it is no field of a JointState")
        self._joints |= {name: (arrival_ns, value) for name, value in self._by_name(body.get("name", ()), body).items()}
        return {name: value for name, (at_ns, value) in self._joints.items() if arrival_ns - at_ns <= _JOINT_AGE_NS}

    def _trajectory(self, body: Body) -> dict[str, float]:
        """The next point is the command, and the rest is a plan."""
        point, *later = body["points"] or [{}]
        if later:
            self._leave("points", "only the first point of each trajectory is read", "action")
        self._leave_rest(body, ("joint_names", "points"), "it is no field of a JointTrajectory")
        self._leave_rest(point, tuple(_TRAJECTORY_FIELDS.values()), "it is no position, velocity or effort", "points.")
        quantities = {ours: point.get(theirs, ()) for ours, theirs in _TRAJECTORY_FIELDS.items()}
        return self._by_name(body["joint_names"], quantities)

    def _by_name(self, names: Any, quantities: Body) -> dict[str, float]:
        """Publishers reorder their joints from one message to the next."""
        names, values = names or range(len(quantities["position"])), dict[str, float]()
        for quantity in _TRAJECTORY_FIELDS:
            if len(numbers := quantities.get(quantity, ())) == len(names) == len(set(names)):
                values |= {f"{quantity}.{joint}": _as_float(n) for joint, n in zip(names, numbers, strict=True)}
            elif len(numbers):
                holds = self._role if quantity == "position" or not values else "samples"
                self._leave(quantity, "it does not have one value for each joint", holds)
        return values

    def _numbers(self, body: Body) -> dict[str, float]:
        if self._type.endswith("MultiArray"):
            self._leave_rest(body, ("data",), "it describes the array")
            body = {"data": list(data) if isinstance(data := body.get("data"), bytes) else data}
        values: dict[str, float] = {}
        self._flatten({f"{key}_" if key in _OWN_COLUMNS else key: value for key, value in body.items()}, "", values, 0)
        if len(values) <= _MAX_VALUES:
            return values
        self._leave("*", f"a message has more than {_MAX_VALUES:,} numbers", self._role)
        return {}

    def _flatten(self, value: Any, name: str, values: dict[str, float], depth: int) -> None:
        if isinstance(value, int | float):
            values[name] = _as_float(value)
        elif _is_empty(value):
            return
        elif isinstance(value, str):
            self._leave_text(name, value)
        elif isinstance(value, bytes):
            self._leave(_unindexed(name), "it is an array of bytes", "samples")
        elif depth >= _MAX_DEPTH:
            self._leave(_unindexed(name), "it is nested too deeply", "samples")
        elif not isinstance(value, dict) and len(value) > MAX_ARRAY_LENGTH:
            self._leave(_unindexed(name), f"it has more than {MAX_ARRAY_LENGTH} items", self._role)
        elif isinstance(value, dict):
            self._flatten_fields(value, f"{name}." if name else "", values, depth + 1)
        elif all(isinstance(item, str) for item in value):
            self._describe(_unindexed(name), "it is text", value)
        else:
            for index, item in enumerate(value):
                self._flatten(item, f"{name}.{index}", values, depth + 1)

    def _leave_text(self, name: str, text: str) -> None:
        if (field := _unindexed(name)) == name:
            self._describe(name, "it is text", text)
        else:
            self._leave(field, "it is text", "samples")

    def _flatten_fields(self, fields: Body, prefix: str, values: dict[str, float], depth: int) -> None:
        for key, inner in fields.items():
            if "covariance" in key:
                self._describe(_unindexed(prefix + key), "covariances are not read", inner)
                continue
            # An Imu has `orientation_covariance`, and a PoseWithCovariance has `covariance` beside its one field.
            matrix = fields.get(f"{key}_covariance", fields.get("covariance") if len(fields) == 2 else None)
            if not isinstance(matrix, list) or not matrix:
                self._flatten(inner, prefix + key, values, depth)
                continue
            estimate: dict[str, float] = {}
            self._flatten(inner, prefix + key, estimate, depth)
            is_given = matrix[0] != -1
            values |= estimate if is_given else dict.fromkeys(estimate, math.nan)
            self.estimated |= {name: is_given or self.estimated.get(name, False) for name in estimate}


def _as_float(number: float | None) -> float:
    return math.nan if number is None else float(number)  # JSON has null for NaN


def _is_empty(value: Any) -> bool:
    if isinstance(value, dict):
        return all(_is_empty(inner) for inner in value.values())
    return value is None or (hasattr(value, "__len__") and not len(value))


def _unindexed(name: str) -> str:
    """Return one name for a field of all the items of an array."""
    return re.sub(r"\.[0-9]+(?=\.|$)", "", name)
