"""Flattens a topic's messages into numeric columns, and tracks every field that is left out."""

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
_MAX_JOINT_AGE_NS = NS_PER_S // 4
_RESERVED_COLUMNS = ("header_ns", "arrival_ns", "time_ns", "wall_arrival_ns")
_COMMAND_TYPES = ("JointTrajectory", "JointTrajectoryPoint", "MultiDOFJointTrajectory", "JointJog")
_COMMAND_WORDS = re.compile(r"(?<![a-z])(cmd|commands?|actions?|setpoints?)(?![a-z])")
_TARGET_WORDS = re.compile(r"(?<![a-z])(target|goal|desired|commanded)s?(?![a-z])")
_STATE_WORDS = re.compile(r"(joint|robot|arm|gripper|hand|motor|low|franka)s?[_/]?(state|pos(?!e)|angle)")
_REPLY_TOPICS = re.compile(r"/(status|feedback|result|cancel)$")  # of an action server
_TRAJECTORY_FIELDS = {"position": "positions", "velocity": "velocities", "effort": "effort"}


def role_of(topic: str, type_name: str) -> Holds:
    """Return `action`, `state` or `samples` for a topic, judging by its name and its type's name."""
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
class _UnreadField:
    """A field that is in no column. One that never changes counts as a description rather than as samples."""

    reason: str
    holds: Holds
    first: Any = None


class Fields:
    """A converter of one stream's messages into rows of numbers."""

    def __init__(self, stream: str, type_name: str) -> None:
        self._stream, self._type, self._role = stream, type_name, role_of(stream, type_name)
        self._unread: dict[str, _UnreadField] = {}
        self._joints: dict[str, tuple[int, float]] = {}  # each one's last arrival and value
        self._frame: Any = None
        self.has_numbers = False
        self.estimated: dict[str, bool] = {}  # for columns with a covariance: whether any row has a value

    def values(self, body: Body, arrival_ns: int) -> dict[str, float]:
        """Return a message's numbers by column name."""
        body = self._without_header(body)
        if self._type == "JointState" and isinstance(body.get("position"), list | np.ndarray):
            values = self._joint_state(body, arrival_ns)
        elif self._type == "JointTrajectory" and {"joint_names", "points"} <= body.keys():
            values = self._trajectory(body)
        else:
            values = self._numbers(body)
        self.has_numbers |= bool(values)
        return values

    def mark_unread_except(self, body: Body, used: tuple[str, ...]) -> None:
        """List an image message's fields as unread, except those in `used`."""
        self._mark_rest_unread(self._without_header(body), used, "it is not part of the image")
        self.has_numbers = True

    def unread(self) -> Iterator[Unread]:
        """Yield an entry for each field that was left out of the messages read so far."""
        for name, unread_field in self._unread.items():
            holds = unread_field.holds if self.has_numbers else self._role
            yield Unread(name=f"`{name}` of {self._stream}", reason=unread_field.reason, holds=holds)
        for vector in dict.fromkeys(
            name.rpartition(".")[0] for name, has_estimate in self.estimated.items() if not has_estimate
        ):
            reason = "its covariance is -1, which means no estimate"
            yield Unread(name=f"`{vector}` of {self._stream}", reason=reason, holds="description")

    def _mark_unread(self, name: str, reason: str, holds: Holds) -> None:
        self._unread[name] = _UnreadField(reason, holds)

    def _mark_unread_value(self, name: str, reason: str, value: Any) -> None:
        """List a field as an unread description, and promote it to samples once its value changes."""
        unread_field = self._unread.setdefault(name, _UnreadField(reason, "description", text := repr(value)))
        if unread_field.holds == "description" and unread_field.first != text:
            unread_field.holds = "samples"

    def _mark_rest_unread(self, body: Body, used: tuple[str, ...], reason: str, prefix: str = "") -> None:
        for name, value in body.items():
            if name not in used and not _is_empty(value):
                self._mark_unread_value(prefix + name, reason, value)

    def _without_header(self, body: Body) -> Body:
        """Return a message without its stamp and frame id, which become the row's time and the stream's frame."""
        header, stamp = body.get("header"), stamp_field(body)
        frame = header.get("frame_id") if isinstance(header, dict) else body.get("frame_id")
        self._frame = self._frame or frame
        if frame and frame != self._frame and self._type != "JointState":
            self._mark_unread("frame_id", "it changes, and only the first value is kept", "samples")
        if isinstance(header, dict):
            if header.get("seq"):
                self._mark_unread("header.seq", "it is a counter", "description")
            if header.keys() - {"stamp", "frame_id", "seq"} or ("stamp" in header and stamp != "header.stamp"):
                return {name: value for name, value in body.items() if name != stamp}  # not ROS's header
        used = ("header" if isinstance(header, dict) else "", stamp, "frame_id" if isinstance(frame, str) else "")
        return {name: value for name, value in body.items() if name not in used}

    def _joint_state(self, body: Body, arrival_ns: int) -> dict[str, float]:
        """Return each joint's latest value, if it is recent. An arm and its gripper often alternate on one topic."""
        self._mark_rest_unread(body, ("name", *_TRAJECTORY_FIELDS), "it is not a JointState field")
        self._joints |= {
            name: (arrival_ns, value) for name, value in self._by_joint_name(body.get("name", ()), body).items()
        }
        return {name: value for name, (at_ns, value) in self._joints.items() if arrival_ns - at_ns <= _MAX_JOINT_AGE_NS}

    def _trajectory(self, body: Body) -> dict[str, float]:
        """Return the first point of a trajectory, which is the command. The later points are only a plan."""
        point, *later = body["points"] or [{}]
        if later:
            self._mark_unread("points", "only the first point of each trajectory is read", "action")
        self._mark_rest_unread(body, ("joint_names", "points"), "it is not a JointTrajectory field")
        self._mark_rest_unread(
            point, tuple(_TRAJECTORY_FIELDS.values()), "it is not position, velocity or effort", "points."
        )
        quantities = {quantity: point.get(point_field, ()) for quantity, point_field in _TRAJECTORY_FIELDS.items()}
        return self._by_joint_name(body["joint_names"], quantities)

    def _by_joint_name(self, names: Any, quantities: Body) -> dict[str, float]:
        """Key values by joint name, since publishers may reorder their joints between messages."""
        names, values = names or range(len(quantities["position"])), dict[str, float]()
        for quantity in _TRAJECTORY_FIELDS:
            if len(numbers := quantities.get(quantity, ())) == len(names) == len(set(names)):
                values |= {f"{quantity}.{joint}": _as_float(n) for joint, n in zip(names, numbers, strict=True)}
            elif len(numbers):
                holds = self._role if quantity == "position" or not values else "samples"
                self._mark_unread(quantity, "it does not have one value for each joint", holds)
        return values

    def _numbers(self, body: Body) -> dict[str, float]:
        if self._type.endswith("MultiArray"):
            self._mark_rest_unread(body, ("data",), "it describes the array")
            body = {"data": list(data) if isinstance(data := body.get("data"), bytes) else data}
        values: dict[str, float] = {}
        self._flatten(
            {f"{key}_" if key in _RESERVED_COLUMNS else key: value for key, value in body.items()}, "", values, 0
        )
        if len(values) <= _MAX_VALUES:
            return values
        self._mark_unread("*", f"a message has more than {_MAX_VALUES:,} numbers", self._role)
        return {}

    def _flatten(self, value: Any, name: str, values: dict[str, float], depth: int) -> None:
        if isinstance(value, int | float):
            values[name] = _as_float(value)
        elif _is_empty(value):
            return
        elif isinstance(value, str):
            self._mark_text_unread(name, value)
        elif isinstance(value, bytes):
            self._mark_unread(_unindexed(name), "it is an array of bytes", "samples")
        elif depth >= _MAX_DEPTH:
            self._mark_unread(_unindexed(name), "it is nested too deeply", "samples")
        elif not isinstance(value, dict) and len(value) > MAX_ARRAY_LENGTH:
            self._mark_unread(_unindexed(name), f"it has more than {MAX_ARRAY_LENGTH} items", self._role)
        elif isinstance(value, dict):
            self._flatten_fields(value, f"{name}." if name else "", values, depth + 1)
        elif all(isinstance(item, str) for item in value):
            self._mark_unread_value(_unindexed(name), "it is text", value)
        else:
            for index, item in enumerate(value):
                self._flatten(item, f"{name}.{index}", values, depth + 1)

    def _mark_text_unread(self, name: str, text: str) -> None:
        if (field := _unindexed(name)) == name:
            self._mark_unread_value(name, "it is text", text)
        else:
            self._mark_unread(field, "it is text", "samples")

    def _flatten_fields(self, fields: Body, prefix: str, values: dict[str, float], depth: int) -> None:
        for key, inner in fields.items():
            if "covariance" in key:
                self._mark_unread_value(_unindexed(prefix + key), "covariances are not read", inner)
                continue
            # An Imu has `orientation_covariance`, and a PoseWithCovariance has `covariance` beside its one field.
            matrix = fields.get(f"{key}_covariance", fields.get("covariance") if len(fields) == 2 else None)
            if not isinstance(matrix, list) or not matrix:
                self._flatten(inner, prefix + key, values, depth)
                continue
            estimate: dict[str, float] = {}
            self._flatten(inner, prefix + key, estimate, depth)
            has_estimate = matrix[0] != -1
            values |= estimate if has_estimate else dict.fromkeys(estimate, math.nan)
            self.estimated |= {name: has_estimate or self.estimated.get(name, False) for name in estimate}


def _as_float(number: float | None) -> float:
    return math.nan if number is None else float(number)  # JSON has null for NaN


def _is_empty(value: Any) -> bool:
    if isinstance(value, dict):
        return all(_is_empty(inner) for inner in value.values())
    return value is None or (hasattr(value, "__len__") and not len(value))


def _unindexed(name: str) -> str:
    """Remove array indices from a field's name, so that all items of an array share one name."""
    return re.sub(r"\.[0-9]+(?=\.|$)", "", name)
