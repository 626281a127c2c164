"""Encodes a camera's clip with its privacy findings hidden, and checks the result with the same detectors."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from egodata_assets.analyzers.detectors.boxes import Boxes, Detector, Pixels
from egodata_assets.analyzers.detectors.faces import FaceDetector
from egodata_assets.analyzers.detectors.pictures import detector_for
from egodata_assets.analyzers.privacy import BOXES, LOOKED_AT, SIDES
from egodata_assets.capture import clips
from egodata_assets.capture.privacy.findings import DetectorResult, PrivacyFindings
from egodata_assets.capture.privacy.masks import Masks, area_of, snap_to_chroma_grid
from egodata_assets.capture.privacy.sound import Sound
from egodata_assets.core import progress, settings
from egodata_assets.core.arrays import Integers
from egodata_assets.core.geometry.framing import Framing
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.media.h264 import frames_at
from egodata_assets.core.models.registry import NoModelError, find_model
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.privacy import MARKS, Detections, Miss, Recheck
from egodata_assets.core.records.timeline import Clip, DepthClip

VERSION = 2
_RECHECK_EVERY_S = {"faces": 1.0}
_OTHERS_EVERY_S, _MIN_RECHECKS = 2, {"faces": 5}
_GREY_IN_RGB, _CODEC_LEVELS = 130, 6
_MOSTLY_HIDDEN = 0.8
_SURE, _OTHERS_SURE = {"faces": 0.8}, 0.9  # a miss above this confidence is not a false alarm
_SURE_PX = 20  # a smaller miss is never sure, since flowers and pebbles score high too
_MISS_PADDING = 0.75  # generous, since a miss is not tracked
_BATCH_PICTURES = 8


@dataclass(frozen=True)
class RedactedCamera:
    """One camera's clip, with what was hidden in it and what the recheck found."""

    clip: Derived[Clip]
    findings: Mapping[str, DetectorResult]
    rechecks: Mapping[str, Derived[Recheck] | NoModelError]
    mended: Sequence[Miss]  # found by the recheck, and then hidden
    remaining: Sequence[Miss]
    hidden: Integers  # rows of a step and a rectangle
    sure_misses: Sequence[Miss] = ()  # the confident ones among `mended`, which suggest that more were missed


@dataclass(frozen=True)
class Redaction(PrivacyFindings):
    """A take's findings, with the clips, depth maps and sound in which they are hidden."""

    cameras: Mapping[str, RedactedCamera]  # this and `depths` are indexed by export key
    depths: Mapping[str, Derived[DepthClip]]
    sound: Derived[Sound] | None

    @classmethod
    def of(
        cls,
        findings: PrivacyFindings,
        cameras: Mapping[str, RedactedCamera],
        depths: Mapping[str, Derived[DepthClip]],
        sound: Derived[Sound] | None,
    ) -> Self:
        """Join the findings with what was encoded from them."""
        values = {field.name: getattr(findings, field.name) for field in fields(findings)}
        return cls(**values, cameras=cameras, depths=depths, sound=sound)

    @property
    def clips_digest(self) -> str:
        """Return a digest of all that a privacy reviewer sees and hears."""
        return digest_of([camera.clip.key for camera in self.cameras.values()], self.sound and self.sound.location)


def redact(
    lake: Lake,
    capture: str,
    masks: Masks,
    findings: Mapping[str, DetectorResult],
    encode: Callable[[Integers, clips.PaintedClip | None], Derived[Clip]],
) -> RedactedCamera:
    """Encode a clip with the findings hidden, run the detectors on it, and paint over whatever more they find."""
    detected = {kind: record for kind, record in findings.items() if not isinstance(record, NoModelError)}
    parts = [
        masks.of_people(),
        *(masks.of_findings(kind, *boxes_of(lake, record)) for kind, record in detected.items()),
    ]
    hidden = snap_to_chroma_grid(masks.framing, parts)
    clip = encode(hidden, None)
    steps = {
        kind: _steps_to_recheck(lake, record, masks, float(clip.result.rate_hz)) for kind, record in detected.items()
    }
    rechecks = {kind: _recheck(lake, capture, clip, record, steps[kind], masks) for kind, record in detected.items()}
    if not (misses := _undismissed_misses(rechecks, masks)):
        return RedactedCamera(clip, findings, rechecks, (), (), hidden)
    reach = {kind: round(_recheck_interval_s(kind) * clip.result.rate_hz) for kind in detected}
    for miss in misses:
        around = np.arange(
            max(miss.step - reach[miss.kind], 0), min(miss.step + reach[miss.kind] + 1, len(masks.frames))
        )
        parts.append(masks.placed(around, np.tile(miss.area, (len(around), 1)), _MISS_PADDING, miss.kind != "faces"))
    earlier, hidden = clips.PaintedClip(clip, hidden), snap_to_chroma_grid(masks.framing, parts)
    clip = encode(hidden, earlier)
    steps_with_misses = {kind: sorted({miss.step for miss in misses if miss.kind == kind}) for kind in detected}
    second_rechecks = {
        kind: _recheck(lake, capture, clip, detected[kind], miss_steps, masks)
        for kind, miss_steps in steps_with_misses.items()
        if miss_steps
    }
    unchecked = [miss for miss in misses if isinstance(second_rechecks[miss.kind], NoModelError)]
    sure = [miss for miss in misses if _is_sure(miss, masks)]
    remaining = [*_undismissed_misses(second_rechecks, masks), *unchecked]
    return RedactedCamera(clip, findings, rechecks, misses, remaining, hidden, sure)


def hidden_people(findings: PrivacyFindings, key: str, framing: Framing) -> Numbers:
    """Return the masks that may hide a person's hands on purpose: people's own marks, and detected `people`."""
    masks, people = findings.masks(key, framing), findings.seen[key].get("people")
    detected = [masks.of_findings("people", *boxes_of(findings.lake, people))] if isinstance(people, Derived) else []
    return np.vstack([masks.of_people(), *detected])


def hidden_by_source(redaction: Redaction, key: str, framing: Framing) -> dict[str, Integers]:
    """Return a camera's masks by what asked for them: `marks`, each kind of finding, and `recheck` for its misses."""
    masks, camera = redaction.masks(key, framing), redaction.cameras[key]
    detected = {kind: record for kind, record in camera.findings.items() if isinstance(record, Derived)}
    parts = {MARKS: masks.of_people()}
    parts |= {kind: masks.of_findings(kind, *boxes_of(redaction.lake, record)) for kind, record in detected.items()}
    sources = {name: snap_to_chroma_grid(framing, [rows]) for name, rows in parts.items()}
    if camera.mended:
        known = {tuple(row) for rows in sources.values() for row in rows.tolist()}
        sources["recheck"] = camera.hidden[[tuple(row) not in known for row in camera.hidden.tolist()]]
    return {name: rows for name, rows in sources.items() if len(rows)}


def _is_sure(miss: Miss, masks: Masks) -> bool:
    ((_, left, top, right, bottom),) = masks.placed(np.array([miss.step]), np.array([miss.area]), 0)
    return bool(miss.confidence > _SURE.get(miss.kind, _OTHERS_SURE) and max(right - left, bottom - top) >= _SURE_PX)


def _recheck_interval_s(kind: str) -> float:
    return _RECHECK_EVERY_S.get(kind, _OTHERS_EVERY_S)


def boxes_of(lake: Lake, findings: Derived[Detections]) -> tuple[Integers, Numbers]:
    """Return the source frame and the area of each of a detector's boxes."""
    table = pl.read_parquet(lake.payload(findings, BOXES), glob=False)
    return table["frame"].to_numpy(), table.select(SIDES).to_numpy().astype(np.float64)


def _steps_to_recheck(lake: Lake, findings: Derived[Detections], masks: Masks, rate_hz: float) -> list[int]:
    """Return steps spread evenly over the frames that the detector skipped, or over all if it skipped none."""
    looked_at = pl.read_parquet(lake.payload(findings, LOOKED_AT), glob=False)["frame"].to_numpy()
    skipped = np.flatnonzero(~np.isin(masks.frames, looked_at) & (masks.frames >= 0))
    steps, kind = skipped if len(skipped) else np.arange(len(masks.frames)), findings.result.kind
    count = min(
        max(round(len(masks.frames) / rate_hz / _recheck_interval_s(kind)), _MIN_RECHECKS.get(kind, 2)), len(steps)
    )
    return [int(step) for step in steps[((np.arange(count) + 0.5) * len(steps) / count).astype(int)]]


def _recheck(
    lake: Lake,
    capture: str,
    clip: Derived[Clip],
    findings: Derived[Detections],
    steps: list[int],
    masks: Masks,
) -> Derived[Recheck] | NoModelError:
    kind = findings.result.kind

    def run_detector(_: Path) -> Recheck:
        detect, video, misses = detector_for(kind, find_model(kind)), lake.payload(clip, clips.VIDEO), []
        frames = frames_at(video, clip.result.rate_hz, steps)
        pictures = (np.asarray(frame.to_ndarray(format="rgb24"), np.uint8) for frame in frames)
        with progress.task(f"Checking that no {kind} show", len(steps)) as advance:
            for step, boxes in zip(steps, _exposed_in_each(detect, pictures), strict=True):
                for box in boxes:
                    if area := area_of(masks.framing, box.tolist()):
                        misses.append(Miss(kind=kind, step=step, area=area, confidence=round(box[4], 3)))
                advance(1)
        return Recheck(steps=len(steps), misses=tuple(misses))

    try:
        step = Step(f"recheck_{kind}", VERSION, {"clip": clip.key, "findings": findings.key}, steps)
        return lake.derive(capture, step, Recheck, run_detector)
    except NoModelError as error:
        return error


def _exposed_in_each(detect: Detector, pictures: Iterable[Pixels]) -> Iterator[list[Boxes]]:
    """Yield what shows in each picture. The face detector takes half of the cores, so it is given two at a time."""
    if not isinstance(detect, FaceDetector):
        yield from (_exposed(detect, pixels) for pixels in pictures)
        return
    with ThreadPoolExecutor(min(settings.cores(), 2)) as threads:
        for batch in batched(pictures, _BATCH_PICTURES):
            yield from threads.map(partial(_exposed, detect), batch)


def _exposed(detect: Detector, pixels: Pixels) -> list[Boxes]:
    boxes = (box for box in detect(pixels) if _grey_share(box, pixels) <= _MOSTLY_HIDDEN)
    return [box for box in boxes if not isinstance(detect, FaceDetector) or detect.accepts(box, pixels, strictly=True)]


def _grey_share(box: Boxes, pixels: Pixels) -> float:
    """Return the share of a box that is mask grey, since a mask with hair above it can be detected as a face."""
    left, top, right, bottom = box[:4].clip(0).astype(int)
    inside = pixels[top:bottom, left:right].astype(int)
    return float((np.abs(inside - _GREY_IN_RGB) <= _CODEC_LEVELS).all(axis=2).mean()) if inside.size else 1


def _undismissed_misses(rechecks: Mapping[str, Derived[Recheck] | NoModelError], masks: Masks) -> list[Miss]:
    misses = (
        miss for recheck in rechecks.values() if not isinstance(recheck, NoModelError) for miss in recheck.result.misses
    )
    return [m for m in misses if not masks.are_dismissed(m.kind, np.array([m.step]), np.array([m.area]))[0]]
