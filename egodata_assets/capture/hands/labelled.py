"""Puts labelled hand keypoints on the steps of the export."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from egodata_assets.analyzers.hands.columns import POINTS, SIDES
from egodata_assets.capture.hands.poses import HandCamera, HandPoses
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.hands import HandSource
from egodata_assets.core.records.labels import Label, LabelWithStatus, ReviewStatus, Shape, Visibility
from egodata_assets.core.records.time import HALF_MS_NS

_OTHER_WORDS = {"forefinger": "index", "little": "pinky", "root": "wrist"}  # as COCO-WholeBody and others have them
_FINGERS = ("thumb", "index", "middle", "ring", "pinky")
_NUMBERED = {f"{finger}_{joint}": 4 * n + joint for n, finger in enumerate(_FINGERS) for joint in range(1, 5)}


def hand_labels(labels: Sequence[LabelWithStatus], camera: str) -> Iterator[LabelWithStatus]:
    """Yield the usable keypoint labels of this camera that are about a hand, those that should prevail last."""
    for item in sorted(labels, key=lambda item: item.status is ReviewStatus.ACCEPTED):
        label = item.label
        if item.is_usable and label.kind == "keypoints" and label.stream == camera:
            words = set(_words(label.text))
            if label.hand or words & {"hand", "hands"} or (words and words <= {*SIDES}):
                yield item


def is_persons(item: LabelWithStatus) -> bool:
    """Return whether a person drew the label, or accepted it."""
    return item.label.origin is Origin.HUMAN_LABEL or item.status is ReviewStatus.ACCEPTED


def from_labels(labels: Sequence[Label], source: HandSource, camera: HandCamera) -> tuple[HandPoses, list[str]]:
    """Return the labelled hands, and why each label that could not be used was passed over."""
    is_drawn = all(label.origin is Origin.HUMAN_LABEL for label in labels)
    method = "labelled by a person" if is_drawn else "imported as a model's labels"
    poses = HandPoses.empty(source, method, len(camera.frames), Origin.HUMAN_LABEL if is_drawn else Origin.ESTIMATE)
    passed_over, moments_ns = [], camera.times_ns + HALF_MS_NS
    for label in labels:
        try:
            side, points = _side_of(label), [_points_of(shape) for shape in label.shapes]
        except BadDataError as error:
            passed_over.append(f"The label {label.id} is not used: {error}")
            continue
        for number, shape in enumerate(label.shapes):
            bounds_ns = shape.start_ns, max(shape.end_ns, shape.start_ns + 2 * HALF_MS_NS)
            steps = np.arange(*np.searchsorted(moments_ns, bounds_ns))
            steps = steps[camera.frames[steps] >= 0]
            shares = np.broadcast_to(points[number], (len(steps), len(POINTS), 2))
            if shape.moves_on and number + 1 < len(points) and np.isfinite(points[number + 1]).all():
                along = (camera.times_ns[steps] - shape.start_ns) / max(shape.end_ns - shape.start_ns, 1)
                shares = shares + along.clip(0, 1)[:, None, None] * (points[number + 1] - points[number])
            poses.pixels[side, steps] = shares * camera.framing.picture.upright_size - 0.5
            poses.looked[side, steps] = poses.used_later[side, steps] = True  # an annotator sees the whole video
            confidence = label.confidence if shape.confidence is None else shape.confidence
            poses.confidence[side, steps] = np.nan if confidence is None else confidence
    return poses, passed_over


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())


def _side_of(label: Label) -> int:
    attributes = {key.lower(): value for key, value in (label.shapes[0].attributes | label.attributes).items()}
    for text in (label.hand, *map(attributes.get, ("hand", "side", "handedness")), label.text):
        if len(sides := {*SIDES} & {*_words(text or "")}) == 1:
            return SIDES.index(sides.pop())
    raise BadDataError("it does not say which hand it is. Call it `left hand` or `right hand`.")


def _points_of(shape: Shape) -> Numbers:
    """Return a shape's points in MediaPipe's order. One that is marked as outside the picture has no place."""
    points = np.reshape(shape.points, (-1, 2)).astype(np.float64)
    if shape.visibility in (Visibility.OUT_OF_VIEW, Visibility.TRACKING_LOST):
        return np.full((len(POINTS), 2), np.nan)
    if len(points) != len(POINTS):
        raise BadDataError(f"it has {len(points)} points, and a hand has {len(POINTS)}.")
    points[[number for number, state in enumerate(shape.each_point) if state is Visibility.OUT_OF_VIEW]] = np.nan
    names = shape.attributes.get("names", "").split(",")
    if not any(names):
        return points
    places = list(map(_place_of, names))
    if None in places or sorted(place or 0 for place in places) not in ([*range(21)], [*range(1, 22)]):
        raise BadDataError("its points' names are not a hand's. Use MediaPipe's names, or its numbers from 0 to 20.")
    return points[np.argsort(np.array(places))]


def _place_of(name: str) -> int | None:
    words = [_OTHER_WORDS.get(word, word) for word in _words(name) if word not in (*SIDES, "hand", "finger")]
    if (plain := "_".join(words)).isdecimal():
        return int(plain)
    return POINTS.index(plain) if plain in POINTS else _NUMBERED.get(plain)
