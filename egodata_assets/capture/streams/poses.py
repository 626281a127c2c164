"""Which of a stream's columns are a rotation, and how it is written."""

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
    """What the manifest declares, and what declares itself: a quaternion whose parts are named, and UMI's vectors."""
    found = []
    if signal.stated and (stated := signal.stated.rotation):
        fields = tuple(name if name in columns else column_name(name) for name in stated.fields)
        found.append(stated.model_copy(update={"fields": fields}))
    for name in columns:
        if match := _QUATERNION_W.fullmatch(name):
            fields = tuple(f"{match[1]}{axis}{match[2] or ''}" for axis in "wxyz")
            found.append(RotationFields(fields=fields, convention="quaternion_wxyz"))
        elif name.endswith("_axis_angle.0") and signal.stream.units.get(name) == "rad":
            fields = tuple(f"{name[:-1]}{n}" for n in range(3))
            found.append(RotationFields(fields=fields, convention="axis_angle", unit="rad"))
    whole = {frozenset(each.fields): each for each in reversed(found) if set(each.fields) <= set(columns)}
    return [each for each in found if whole.get(frozenset(each.fields)) is each]


def looks_like_a_rotation(column: str) -> bool:
    return _ANGLE_WORDS.search(column.lower()) is not None
