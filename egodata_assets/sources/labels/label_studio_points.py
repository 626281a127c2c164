"""Label Studio's points: vectors drawn on a video, and keypoints on one of its frames."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from egodata_assets.sources.labels.base import Frame, Outline, RowError, number, whole

VECTORS, KEYPOINTS = ("videovector", "videovectorlabels"), "keypointlabels"
_HAND_POINTS = 21
_SIDED = re.compile(r"(?i)(left|right)[ _.-]+(?:hand[ _.-]+)?(.+)")


def kind_of(sequence: Sequence[dict[str, Any]]) -> str:
    """Return the kind of shape that a vector is. One with as many vertices as a hand has points is keypoints."""
    first = sequence[0]
    return "keypoints" if len(first["vertices"]) == _HAND_POINTS else "polygon" if first.get("closed") else "polyline"


def vertices_of(keyframe: dict[str, Any], first: dict[str, Any]) -> tuple[float, ...]:
    """Return a keyframe's points in the order of the first one's, since Label Studio matches them by id."""
    order = {vertex.get("id"): place for place, vertex in enumerate(first["vertices"])}
    vertices = sorted(keyframe["vertices"], key=lambda vertex: order.get(vertex.get("id"), len(order)))
    return tuple(number(vertex[axis], axis) for vertex in vertices for axis in "xy")


def skeletons(results: Sequence[dict[str, Any]], frame: object) -> Iterator[tuple[str, Outline]]:
    """Yield the text and outline of each group of keypoints on a frame. `left wrist` belongs to `left hand`."""
    groups: dict[str, list[tuple[str, dict[str, Any]]]] = {}
    for result in results:
        if result.get("image_rotation"):
            raise RowError("its picture was turned in Label Studio. Label the frame as it is")
        name = str((result["value"].get(KEYPOINTS) or [""])[0])
        sided = _SIDED.fullmatch(name)
        text = f"{sided[1].lower()} hand" if sided else str(result.get("from_name", "keypoints"))
        groups.setdefault(text, []).append((sided[2] if sided else name, result["value"]))
    first = whole(frame, "frame")
    for text, named in groups.items():
        points = tuple(number(value[axis], axis) for _, value in named for axis in "xy")
        names = ",".join(name.replace(",", " ") for name, _ in named)
        yield text, Outline(Frame(first), Frame(first + 1), points, {"attributes": {"names": names}})
