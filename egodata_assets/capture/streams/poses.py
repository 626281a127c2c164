"""Finds the columns of a stream that form rotations, and their conventions."""

import re
from collections.abc import Sequence

from egodata_assets.capture.streams.take import Signal
from egodata_assets.core.records.geometry import RotationFields
from egodata_assets.sources.readers.rows import column_name

_QUATERNION_W = re.compile(r"((?:.*[._])?(?:q_?|quat[._]?|(?:quaternion|orientation|rotation)[._]))w([._].*)?")
_ANGLE_WORDS = re.compile(
    r"(^|[._])(roll|pitch|yaw|heading|euler|rpy|quat(ernion)?|rot(ation|vec)?|orientation|[qr]_?[0-3wxyz])($|[._\d])"
)


def rotations_in(signal: Signal, columns: Sequence[str]) -> list[RotationFields]:
    """Return the rotations among `columns`: the manifest's, quaternions with named parts, and UMI's axis-angles."""
    rotations = []
    if signal.stated and (stated := signal.stated.rotation):
        fields = tuple(name if name in columns else column_name(name) for name in stated.fields)
        rotations.append(stated.model_copy(update={"fields": fields}))
    for name in columns:
        if match := _QUATERNION_W.fullmatch(name):
            fields = tuple(f"{match[1]}{axis}{match[2] or ''}" for axis in "wxyz")
            rotations.append(RotationFields(fields=fields, convention="quaternion_wxyz"))
        elif name.endswith("_axis_angle.0") and signal.stream.units.get(name) == "rad":
            fields = tuple(f"{name[:-1]}{n}" for n in range(3))
            rotations.append(RotationFields(fields=fields, convention="axis_angle", unit="rad"))
    complete = {
        frozenset(rotation.fields): rotation for rotation in reversed(rotations) if set(rotation.fields) <= set(columns)
    }
    return [rotation for rotation in rotations if complete.get(frozenset(rotation.fields)) is rotation]


def looks_like_a_rotation(column: str) -> bool:
    """Return whether a column's name suggests an angle or part of a rotation."""
    return _ANGLE_WORDS.search(column.lower()) is not None
