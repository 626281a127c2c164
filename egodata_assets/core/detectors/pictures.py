"""Detectors in pictures. Each takes RGB pixels, and gives rows of left, top, right, bottom and confidence."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.core import settings
from egodata_assets.core.detectors.models import FACE_MODEL, Found, NoModelError

type Pixels = NDArray[np.uint8]
type Boxes = NDArray[np.float64]
type Detector = Callable[[Pixels], Boxes]

# Low, since a face that is missed costs more than a cushion that is hidden.
_CENTERFACE_LEAST, _YUNET_LEAST, _OBJECT_LEAST, _TEXT_LEAST = 0.35, 0.6, 0.6, 0.6
_MOST_THREADS = 8
_CLASSES = {"screens": ("cell phone", "laptop", "tv"), "people": ("person",)}
_IMAGENET = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


@cache
def detector_for(kind: str, found: Found) -> Detector:
    """It has run once, so a file that is no such model is refused here."""
    try:
        if kind == "faces":
            detect = _faces(found.path)
        else:
            detect = _text() if kind == "text" else _objects(found.path.parent, _CLASSES[kind])
        detect(np.zeros((64, 64, 3), np.uint8))
    except NoModelError:
        raise
    except Exception as error:  # each runtime has its own
        said = " ".join(str(error).split())[:120]
        raise NoModelError(
            f"{found.model.name} does not run ({type(error).__name__}: {said}). Check the file"
        ) from None
    return detect


def turned(detect: Detector, pixels: Pixels, quarters: int) -> Boxes:
    """What it finds with the picture turned anticlockwise, in the picture's own coordinates."""
    view = np.rot90(pixels, quarters)
    boxes, (height, width) = detect(np.ascontiguousarray(view)), view.shape[:2]
    for _ in range(quarters):
        left, top, right, bottom, confidence = boxes.T
        boxes, height, width = np.column_stack([height - bottom, left, height - top, right, confidence]), width, height
    return boxes


def overlaps(boxes: Boxes, box: Boxes) -> Boxes:
    """The share of `box` that each covers."""
    sides = (np.minimum(boxes[:, 2:4], box[2:4]) - np.maximum(boxes[:, :2], box[:2])).clip(0)
    return np.asarray(sides.prod(axis=1) / max(float((box[2:4] - box[:2]).prod()), 1e-12))


def _faces(path: Path) -> Detector:
    import onnx

    model = onnx.load(path, load_external_data=False)
    names = [each.name for each in model.graph.output]
    if "cls_8" in names:
        return _yunet(path)
    if len(names) != 4:
        raise NoModelError(f"{path.name} is neither YuNet, of 2023 or later, nor CenterFace. Set {FACE_MODEL} to one")
    return _centerface(model)


def _padded(pixels: Pixels) -> Pixels:
    return np.pad(pixels, ((0, -pixels.shape[0] % 32), (0, -pixels.shape[1] % 32), (0, 0)))


def _yunet(path: Path) -> Detector:
    import cv2

    network = cv2.FaceDetectorYN.create(str(path), "", (64, 64), _YUNET_LEAST)

    def detect(pixels: Pixels) -> Boxes:
        network.setInputSize((pixels.shape[1], pixels.shape[0]))
        found: Any = network.detect(np.ascontiguousarray(pixels[..., ::-1]))[1]
        rows = np.zeros((0, 15)) if found is None else found.astype(np.float64)
        return np.column_stack([rows[:, :2], rows[:, :2] + rows[:, 2:4], rows[:, -1]])

    return detect


def _centerface(model: Any) -> Detector:
    import onnxruntime

    # The file fixes its input's size, and lists its weights as inputs, which stops them from being folded.
    weights = {each.name for each in model.graph.initializer}
    (picture,) = (each for each in model.graph.input if each.name not in weights)
    picture.type.tensor_type.ClearField("shape")
    kept = picture.SerializeToString()
    del model.graph.input[:], model.graph.value_info[:]
    model.graph.input.add().ParseFromString(kept)
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    model.ir_version = max(model.ir_version, 4)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Left to itself it counts the host's cores, and not those of a container.
    options.intra_op_num_threads = min(settings.cores(), _MOST_THREADS)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    wanted, given = [each.name for each in session.get_outputs()[:3]], session.get_inputs()[0].name

    def detect(pixels: Pixels) -> Boxes:
        planes = _padded(pixels).transpose(2, 0, 1)[None].astype(np.float32, order="C")
        (heat,), sizes, offsets = (each[0] for each in session.run(wanted, {given: planes}))
        rows, columns = np.nonzero(heat > _CENTERFACE_LEAST)  # a cell is four pixels wide
        centres = (np.column_stack([columns, rows]) + offsets[::-1, rows, columns].T + 0.5) * 4
        halves = np.exp(sizes[::-1, rows, columns].T) * 2
        return _strongest(np.column_stack([centres - halves, centres + halves, heat[rows, columns]]))

    return detect


def _strongest(boxes: Boxes) -> Boxes:
    kept = np.zeros((0, 5))
    for box in boxes[np.argsort(-boxes[:, 4])]:
        kept = kept if (overlaps(kept, box) > 0.5).any() else np.vstack([kept, box])
    return kept


@cache
def _detr(folder: Path) -> Callable[[Pixels], list[tuple[str, list[float]]]]:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.DetrForObjectDetection.from_pretrained(folder, local_files_only=True).eval()
    last: list[Any] = [None, None]  # screens and people are asked of the same frame in turn

    def labelled(pixels: Pixels) -> list[tuple[str, list[float]]]:
        if last[0] is None or not np.array_equal(last[0], pixels):
            planes = ((pixels / np.float32(255) - _IMAGENET[0]) / _IMAGENET[1]).transpose(2, 0, 1)
            with torch.inference_mode():
                found = model(pixel_values=torch.from_numpy(planes[None].copy()))
            scores, labels = (each.numpy() for each in found.logits.softmax(-1)[0, :, :-1].max(-1))
            centres, sizes = np.hsplit(found.pred_boxes[0].numpy() * np.tile(pixels.shape[1::-1], 2), 2)
            rows = np.column_stack([centres - sizes / 2, centres + sizes / 2, scores]).tolist()
            last[:] = (
                pixels.copy(),
                [(model.config.id2label[n], row) for n, row in zip(labels.tolist(), rows, strict=True)],
            )
        return list(last[1])

    return labelled


def _objects(folder: Path, classes: tuple[str, ...]) -> Detector:
    labelled = _detr(folder)
    return lambda pixels: np.reshape(
        [row for label, row in labelled(pixels) if label in classes and row[4] > _OBJECT_LEAST], (-1, 5)
    )


def _text() -> Detector:
    """A box counts only if something can be read in it, since brickwork and blinds look like lines of print."""
    from rapidocr import RapidOCR

    engine = RapidOCR(params={"Global.log_level": "critical"})

    def detect(pixels: Pixels) -> Boxes:
        found = engine(np.ascontiguousarray(pixels[..., ::-1]))
        lines = zip(found.boxes, found.txts, found.scores, strict=True) if getattr(found, "txts", None) else ()
        rows = [
            [*corners.min(axis=0), *corners.max(axis=0), score]
            for corners, text, score in lines
            if score > _TEXT_LEAST and sum(map(str.isalnum, text)) >= 2
        ]
        return np.reshape(np.array(rows, np.float64), (-1, 5))

    return detect
