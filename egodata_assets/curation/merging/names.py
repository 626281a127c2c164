"""Reads what the names of joints say: which are the same joint, what each measures, and in which unit."""

import re
from collections.abc import Sequence
from typing import Literal

type Kind = Literal["angle", "length", "gripper", "rate"]

SO_ARM = ("shoulder pan", "shoulder lift", "elbow flex", "wrist flex", "wrist roll", "gripper")
# What the SO-100's URDF and its MuJoCo model call those joints.
_SO_ARM_MODEL = dict(zip(("rotation", "pitch", "elbow", "wrist pitch", "wrist roll", "gripper"), SO_ARM, strict=True))
_UNITS = {"rad": "rad", "radians": "rad", "deg": "deg", "degrees": "deg", "mm": "mm", "cm": "cm", "m": "m"}
_FILLERS = {"main", "follower", "leader", "pos", "position", "positions", "joint", "joints", "angle", "target", "k"}
_FILLERS |= {"observation", "obs", "state", "states", "action", "actions", "qpos", "motor", "motors", "servo", "j", "q"}
_SYNONYMS = {"jaw": "gripper", "grip": "gripper", "claw": "gripper", "l": "left", "r": "right"}
_GRIPPER_WORDS = {"gripper", "finger", "fingers", "thumb", "pinky", "ring", "middle", "index"}
_RATE_WORDS = {"vel", "velocity", "velocities", "qvel", "speed", "effort", "torque", "force", "current", "load"}
_TURN_WORDS = {"rot", "rotation", "euler", "quat", "orientation", "angular", "axis"}
_SIDEWAYS_WORDS = {"pan", "rotation", "base", "waist", "y"}


def words_of(name: str) -> list[str]:
    """Split a name such as `kLeftElbow` or `wrist_roll.pos` into lower-case words and numbers."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return [_SYNONYMS.get(word, word) for word in re.findall(r"[^\W\d_]+|\d+", spaced)]


def unit_in(name: str) -> str | None:
    """Return the unit that ends a name such as `elbow_rad`, or None."""
    words = words_of(name)
    return _UNITS.get(words[-1]) if words[1:] else None


def plain_names(names: Sequence[str]) -> list[str]:
    """Return the names without what differs between recorders: prefixes, units, case and spelling."""
    split = [words_of(name)[: -1 if unit_in(name) else None] for name in names]
    split = [[word for word in words if word not in _FILLERS] for words in split]
    while min(map(len, split)) > 1 and len({words[0] for words in split}) == 1:
        split = [words[1:] for words in split]
    plain = [" ".join(words) for words in split]
    return [_SO_ARM_MODEL[name] for name in plain] if set(plain) == set(_SO_ARM_MODEL) else plain


def is_unnamed(names: Sequence[str]) -> bool:
    """Return whether the names only count the values, as `motor_0` and `state.3` do."""
    return all(not name or name.isdecimal() for name in plain_names(names))


def matches_by_name(layout: Sequence[str], source: Sequence[str]) -> dict[int, int]:
    """Return, for each of the layout's joints that the source names too, its column there. Numbers are no names."""
    if set(layout) <= set(source):
        return {joint: source.index(name) for joint, name in enumerate(layout)}
    ours, theirs = plain_names(layout), plain_names(source)
    return {
        joint: theirs.index(name)
        for joint, name in enumerate(ours)
        if re.search(r"[^\d ]", name) and ours.count(name) == theirs.count(name) == 1
    }


def usual_order(names: Sequence[str]) -> list[int]:
    """Return the columns in the order of their numbers if they have only those, or else as they are."""
    plain = plain_names(names)
    is_numbered = all(name.isdecimal() for name in plain)
    return sorted(range(len(names)), key=lambda column: int(plain[column]) if is_numbered else column)


def kinds_of(names: Sequence[str]) -> list[Kind]:
    """Say what each value measures. In an unnamed arm of 6 or 7 values, or two such arms, the last is the gripper."""
    if is_unnamed(names):
        arm = len(names) // 2 if len(names) in (12, 14) else len(names) if len(names) in (6, 7) else 0
        return ["gripper" if arm and (column + 1) % arm == 0 else "angle" for column in range(len(names))]
    return [_kind_of(set(words_of(name)), unit_in(name)) for name in names]


def _kind_of(words: set[str], unit: str | None) -> Kind:
    if words & _RATE_WORDS:
        return "rate"
    is_length = unit in ("m", "cm", "mm") or (words & {"x", "y", "z", "xyz"} and not words & _TURN_WORDS)
    if words & _GRIPPER_WORDS and not words & {"x", "y", "z"}:
        return "gripper"
    return "length" if is_length or (words & {"eef", "ee", "tcp"} and words & {"pos", "position"}) else "angle"


def turns_sideways(names: Sequence[str], joint: int) -> bool:
    """Return whether a joint swings the arm left and right, so that the same task on the other side mirrors it."""
    return joint == 0 if is_unnamed(names) else bool(set(words_of(names[joint])) & _SIDEWAYS_WORDS)
