"""Finds faces of any size, with YuNet or CenterFace."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from egodata_assets.analyzers.detectors.boxes import Boxes, Detector, Pixels, overlaps, resized, suppress_non_maxima
from egodata_assets.core import settings
from egodata_assets.core.models.builtin import FACE_MODEL
from egodata_assets.core.models.devices import onnx_session
from egodata_assets.core.models.registry import NoModelError

_MIN_CANDIDATE_CONFIDENCE = 0.3  # a box above this is checked again in close-up
_YUNET_STRIDES = (8, 16, 32)
# The networks know faces of up to about 300 pixels, and see only a part of a larger one.
_SCALE_STEP, _COARSEST_PX, _MIN_COARSE_FACE_PX = 3, 270, 32
_CLOSE_UP_PX, _CLOSE_FACE_PX, _TILT_DEG = 96, 44, 45
_SMALL_AND_LARGE_SHARE = (0.06, 0.3)  # boxes, as shares of the picture's longer side
_TILT_MARGIN = 0.07  # added to `sure` for tilted views, since a hand just reaches it at some angle
_MAX_THREADS = 8


@dataclass(frozen=True)
class FaceDetector:
    """A face network with its confidence thresholds, which differ from network to network."""

    network: Detector
    minimum: float  # low, since a missed face costs more than a false alarm
    likely: float
    sure: float  # which hardly anything but a face reaches

    def __call__(self, pixels: Pixels, scale: float = 1) -> Boxes:
        """Detect faces in an image pyramid that starts at `scale`, so that large faces are found too."""
        level = resized(pixels, scale)
        levels = [self.network(level) / [scale, scale, scale, scale, 1]]
        while min(level.shape[:2]) > _COARSEST_PX:
            level, scale = resized(level, 1 / _SCALE_STEP), scale / _SCALE_STEP
            boxes = self.network(level)
            levels.append(boxes[boxes[:, 3] - boxes[:, 1] > _MIN_COARSE_FACE_PX] / [scale, scale, scale, scale, 1])
        if not any(map(len, levels)):
            return levels[0]
        boxes = suppress_non_maxima(np.vstack(levels))
        # In a mirrored close-up, a blurred or cropped face gains confidence and a false alarm loses it.
        for box in (box for box in boxes if box[4] <= self.sure):
            close_up = self.close_up(pixels, box)
            box[4] = (box[4] + (_MIN_CANDIDATE_CONFIDENCE if close_up is None else close_up[4])) / 2
            if box[4] < self.likely:  # a strongly tilted head scores low until it is rotated upright
                tilted = (self.close_up(pixels, box, tilt_deg) for tilt_deg in (-_TILT_DEG, _TILT_DEG))
                best = max((face[4] for face in tilted if face is not None), default=0)
                box[4] = best if best > self.sure + _TILT_MARGIN else box[4]
        return np.reshape([box for box in boxes if self.accepts(box, pixels)], (-1, 5))

    def accepts(self, box: Boxes, pixels: Pixels, strictly: bool = False) -> bool:
        """Return whether a box is confident enough. Small faces need less: they are hard to see and cheap to hide.

        Use `strictly` where faces are unlikely and hands cause false alarms, as in a rotated or redacted picture.
        """
        share = (box[2:4] - box[:2]).max() / max(pixels.shape[:2])
        needed = (self.likely, self.sure) if strictly else (self.minimum, (self.likely + self.sure) / 2)
        return bool(box[4] > np.interp(share, _SMALL_AND_LARGE_SHARE, needed))

    def close_up(self, pixels: Pixels, box: Boxes, tilt_deg: float = 0) -> Boxes | None:
        """Return the face found in a mirrored, zoomed crop around `box`, or None. The picture may be grey."""
        import cv2

        side = max(round(np.sqrt((box[2:4] - box[:2]).prod()) * _CLOSE_UP_PX / _CLOSE_FACE_PX), 8)
        corner = ((box[:2] + box[2:4] - side) / 2).round().astype(int)
        (left, top), (right, bottom) = (np.clip(point, 0, pixels.shape[1::-1]) for point in (corner, corner + side))
        zoom = _CLOSE_UP_PX / side
        if min(right - left, bottom - top) * zoom < 8:
            return None
        part = resized(pixels[top:bottom, left:right], zoom)
        canvas = np.zeros((_CLOSE_UP_PX + 2, _CLOSE_UP_PX + 2, 3), np.uint8)  # with room for rounding
        across, down = ((np.array([left, top]) - corner) * zoom).astype(int)
        canvas[down : down + part.shape[0], across : across + part.shape[1]] = np.atleast_3d(part)
        turn = cv2.getRotationMatrix2D((_CLOSE_UP_PX / 2,) * 2, tilt_deg, 1)
        boxes = self.network(np.asarray(cv2.warpAffine(canvas, turn, (_CLOSE_UP_PX,) * 2), np.uint8)[:, ::-1])
        boxes[:, [0, 2]] = _CLOSE_UP_PX - boxes[:, [2, 0]]
        boxes[:, :4] = boxes[:, :4] / zoom + np.tile(corner, 2)
        return next(iter(boxes[overlaps(boxes, box) > 0.3]), None)


def face_detector(path: Path) -> FaceDetector:
    """Load a YuNet or CenterFace ONNX file. Raise NoModelError if it is another model."""
    import onnx

    model = onnx.load(path, load_external_data=False)
    names = [output.name for output in model.graph.output]
    if "cls_8" in names:
        return FaceDetector(_yunet(model), minimum=0.45, likely=0.6, sure=0.8)
    if len(names) != 4:
        raise NoModelError(f"{path.name} is neither YuNet, of 2023 or later, nor CenterFace. Set {FACE_MODEL} to one")
    return FaceDetector(_centerface(model), minimum=0.35, likely=0.5, sure=0.6)


def _yunet(model: Any) -> Detector:
    names = [f"{name}_{stride}" for stride in _YUNET_STRIDES for name in ("cls", "obj", "bbox")]
    run = _network(model, names, channels=(2, 1, 0))

    def detect(pixels: Pixels) -> Boxes:
        outputs, rows = iter(run(pixels)), []
        for stride, is_face, is_object, places in zip(_YUNET_STRIDES, outputs, outputs, outputs, strict=True):
            scores = np.sqrt(np.abs(is_face[:, 0] * is_object[:, 0]))  # a sigmoid can be rounded to just under 0
            if not len(cells := np.flatnonzero(scores > _MIN_CANDIDATE_CONFIDENCE)):
                continue
            corners = np.column_stack(np.divmod(cells, -(-pixels.shape[1] // 32) * 32 // stride)[::-1])
            centres, halves = (corners + places[cells, :2]) * stride, np.exp(places[cells, 2:]) * stride / 2
            rows.append(np.column_stack([centres - halves, centres + halves, scores[cells]]))
        return suppress_non_maxima(np.vstack(rows)) if rows else np.zeros((0, 5))

    return detect


def _centerface(model: Any) -> Detector:
    run = _network(model, [output.name for output in model.graph.output[:3]], channels=(0, 1, 2))

    def detect(pixels: Pixels) -> Boxes:
        (heat,), sizes, offsets = run(pixels)
        rows, columns = np.nonzero(heat > _MIN_CANDIDATE_CONFIDENCE)  # a cell is four pixels wide
        centres = (np.column_stack([columns, rows]) + offsets[::-1, rows, columns].T + 0.5) * 4
        halves = np.exp(sizes[::-1, rows, columns].T) * 2
        return suppress_non_maxima(np.column_stack([centres - halves, centres + halves, heat[rows, columns]]))

    return detect


def _network(model: Any, outputs: list[str], channels: tuple[int, ...]) -> Callable[[Pixels], list[Any]]:
    """Return a function that runs the model on a picture of any size, padded to a multiple of 32 pixels.

    `channels` is the order in which it takes red, green and blue.
    """
    import cv2

    _trim_graph(model, outputs)
    # Other threads decode and measure meanwhile.
    session = onnx_session(model.SerializeToString(), threads=min(max(settings.cores() // 2, 1), _MAX_THREADS))
    input_name = session.get_inputs()[0].name

    def run(pixels: Pixels) -> list[Any]:
        height, width = pixels.shape[:2]
        planes = np.zeros((1, 3, height + -height % 32, width + -width % 32), np.float32)
        for channel, plane in zip(channels, cv2.split(pixels), strict=True):
            planes[0, channel, :height, :width] = plane
        return [output[0] for output in session.run(outputs, {input_name: planes})]

    return run


def _trim_graph(model: Any, outputs: list[str]) -> None:
    """Let a model take any height and width, and remove what these outputs do not need, such as landmarks."""
    import onnx

    graph, needed = model.graph, set(outputs)
    for number, node in reversed(list(enumerate(graph.node))):
        if needed.isdisjoint(node.output):
            del graph.node[number]
        else:
            needed.update(node.input)
    # The files list weights as inputs, which stops those from being folded.
    (picture,) = {graph_input.name for graph_input in graph.input} - {weight.name for weight in graph.initializer}
    del graph.input[:], graph.output[:], graph.value_info[:]
    # Pooling takes ONNX Runtime's fast layout only where the number of channels is known.
    graph.input.append(onnx.helper.make_tensor_value_info(picture, onnx.TensorProto.FLOAT, [1, 3, "height", "width"]))
    graph.output.extend(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs)
    model.ir_version = max(model.ir_version, 4)
