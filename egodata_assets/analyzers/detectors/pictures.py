"""Loads the detectors of faces, screens, people and text."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from egodata_assets.analyzers.detectors.boxes import Boxes, Detector, Pixels
from egodata_assets.analyzers.detectors.faces import face_detector
from egodata_assets.core.models.devices import onnx_has_gpu, torch_device
from egodata_assets.core.models.registry import LocalModel, NoModelError

_MIN_OBJECT_CONFIDENCE, _MIN_TEXT_CONFIDENCE = 0.6, 0.6
_CLASSES = {"screens": ("cell phone", "laptop", "tv"), "people": ("person",)}
_IMAGENET = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


@cache
def detector_for(kind: str, local_model: LocalModel) -> Detector:
    """Load the detector for a kind, and run it once. Raise NoModelError if the model does not work."""
    try:
        if kind == "faces":
            detect: Detector = face_detector(local_model.path)
        else:
            detect = _text_detector() if kind == "text" else _object_detector(local_model.path.parent, _CLASSES[kind])
        detect(np.zeros((64, 64, 3), np.uint8))
    except NoModelError:
        raise
    except Exception as error:  # each runtime has its own exception types
        detail = " ".join(str(error).split())[:120]
        raise NoModelError(
            f"{local_model.model.name} does not run ({type(error).__name__}: {detail}). Check the file"
        ) from None
    return detect


@cache
def _detr(folder: Path) -> Callable[[Pixels], list[tuple[str, list[float]]]]:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.DetrForObjectDetection.from_pretrained(folder, local_files_only=True).eval().to(torch_device())
    cached: list[Any] = [None, None]  # the last frame and its result, which screens and people share

    def labelled(pixels: Pixels) -> list[tuple[str, list[float]]]:
        if cached[0] is None or not np.array_equal(cached[0], pixels):
            planes = ((pixels / np.float32(255) - _IMAGENET[0]) / _IMAGENET[1]).transpose(2, 0, 1)
            with torch.inference_mode():
                output = model(pixel_values=torch.from_numpy(planes[None].copy()).to(model.device))
            scores, labels = (tensor.cpu().numpy() for tensor in output.logits.softmax(-1)[0, :, :-1].max(-1))
            centres, sizes = np.hsplit(output.pred_boxes[0].cpu().numpy() * np.tile(pixels.shape[1::-1], 2), 2)
            rows = np.column_stack([centres - sizes / 2, centres + sizes / 2, scores]).tolist()
            cached[:] = (
                pixels.copy(),
                [(model.config.id2label[n], row) for n, row in zip(labels.tolist(), rows, strict=True)],
            )
        return list(cached[1])

    return labelled


def _object_detector(folder: Path, classes: tuple[str, ...]) -> Detector:
    labelled = _detr(folder)
    return lambda pixels: np.reshape(
        [row for label, row in labelled(pixels) if label in classes and row[4] > _MIN_OBJECT_CONFIDENCE], (-1, 5)
    )


def _text_detector() -> Detector:
    """Return a detector that keeps only boxes with readable text, since brickwork and blinds resemble print."""
    from rapidocr import RapidOCR

    engine = RapidOCR(params={"Global.log_level": "critical", "EngineConfig.onnxruntime.use_cuda": onnx_has_gpu()})

    def detect(pixels: Pixels) -> Boxes:
        result = engine(np.ascontiguousarray(pixels[..., ::-1]))
        lines = zip(result.boxes, result.txts, result.scores, strict=True) if getattr(result, "txts", None) else ()
        rows = [
            [*corners.min(axis=0), *corners.max(axis=0), score]
            for corners, text, score in lines
            if score > _MIN_TEXT_CONFIDENCE and sum(map(str.isalnum, text)) >= 2
        ]
        return np.reshape(np.array(rows, np.float64), (-1, 5))

    return detect
