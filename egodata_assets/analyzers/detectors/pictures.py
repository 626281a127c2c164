"""The detector for each kind of thing in a picture."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from egodata_assets.analyzers.detectors.boxes import Boxes, Detector, Pixels
from egodata_assets.analyzers.detectors.faces import face_detector
from egodata_assets.core.models.registry import LocalModel, NoModelError

_OBJECT_LEAST, _TEXT_LEAST = 0.6, 0.6
_CLASSES = {"screens": ("cell phone", "laptop", "tv"), "people": ("person",)}
_IMAGENET = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


@cache
def detector_for(kind: str, found: LocalModel) -> Detector:
    """It has run once, so a file that is no such model is refused here."""
    try:
        if kind == "faces":
            detect: Detector = face_detector(found.path)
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
