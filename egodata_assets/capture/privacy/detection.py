"""One pass over a camera's frames for every kind whose findings are missing. Each kind is stored by itself."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from shutil import copytree

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from egodata_assets.analyzers.detectors.box_tracker import BoxTracker
from egodata_assets.analyzers.detectors.boxes import Boxes
from egodata_assets.analyzers.detectors.pictures import detector_for
from egodata_assets.analyzers.detectors.tracks import MotionTracker
from egodata_assets.capture.streams.take import Signal
from egodata_assets.core import progress
from egodata_assets.core.geometry.framing import Framing, even
from egodata_assets.core.lake import Derived, Lake, Step
from egodata_assets.core.media.fit import FrameResizer
from egodata_assets.core.models.registry import LocalModel, NoModelError, find_model
from egodata_assets.core.programs.spec import PrivacyPolicy
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.privacy import Detections
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sources.readers.base import table_writer

VERSION = 2
BOXES, LOOKED_AT = "boxes.parquet", "looked_at.parquet"
SIDES = ("left", "top", "right", "bottom")  # as shares of the upright picture, before any padding
_SCHEMA = pa.schema(
    [("frame", pa.int64()), *((n, pa.float32()) for n in (*SIDES, "confidence")), ("detected", pa.bool_())]
)
_LEAST_SIDE, _MOST_SIDE, _MOST_ENLARGED = 640, 1920, 3
_REMEMBERED_S = 3.2  # how far back a box is followed from its first detection


@dataclass(frozen=True)
class Plan:
    """All that a kind's findings depend on, but for the model and the frames."""

    size: tuple[int, int]
    every: int
    hold: int

    @classmethod
    def of(cls, camera: Signal, framing: Framing, policy: PrivacyPolicy, kind: str) -> "Plan":
        upright, rate_hz = framing.picture.upright_size, NS_PER_S / (camera.timing.period_ns or NS_PER_S)
        exported = max(upright) * framing.content_box[2] / framing.shown[2]  # a crop shows small faces large
        scale = min(max(_LEAST_SIDE, exported), _MOST_SIDE, _MOST_ENLARGED * max(upright)) / max(upright)
        every = max(round((policy.face_every_s if kind == "faces" else policy.others_every_s) * rate_hz), 1)
        hold = max(round(policy.hold_s * rate_hz), 2 * every)
        return cls((even(upright[0] * scale), even(upright[1] * scale)), every, hold)


def detect(
    lake: Lake, capture: str, camera: Signal, framing: Framing, policy: PrivacyPolicy, earlier: Mapping[str, str]
) -> dict[str, Derived[Detections] | str]:
    """By kind: its findings, or why there are none. `earlier` has those of the last run, which outlive their model."""
    plans: dict[str, Plan] = {kind: Plan.of(camera, framing, policy, kind) for kind in policy.redact}
    frames = digest_of([*camera.file.originals.values()], camera.file.settings, camera.stream.label, framing.picture)
    results: dict[str, Derived[Detections] | str] = {}
    steps, missing = {}, {}
    for kind, plan in plans.items():
        try:
            found = find_model(kind)
            steps[kind] = Step(f"find_{kind}", VERSION, {"frames": frames, "model": found.model.sha256}, plan)
            if existing := lake.derived(lake.location_of(capture, steps[kind]), Detections):
                results[kind] = existing
            else:
                detector_for(kind, found)
                missing[kind] = found
        except NoModelError as error:
            step = Step(f"find_{kind}", VERSION, {"frames": frames}, plan)
            results[kind] = lake.outliving(earlier.get(kind), step, Detections) or str(error)
    if missing:
        with lake.new_folder() as scratch:
            made = _watch(lake, camera, framing, missing, plans, scratch)
            for kind in missing:
                results[kind] = lake.derive(
                    capture, steps[kind], Detections, partial(_kept, scratch / kind, made[kind])
                )
    return {kind: results[kind] for kind in plans}


def _kept(folder: Path, result: Detections, into: Path) -> Detections:
    copytree(folder, into, dirs_exist_ok=True)
    return result


def _watch(
    lake: Lake,
    camera: Signal,
    framing: Framing,
    models: Mapping[str, LocalModel],
    plans: Mapping[str, Plan],
    into: Path,
) -> dict[str, Detections]:
    size, total = next(iter(plans.values())).size, camera.stream.samples
    fitter = FrameResizer(framing.picture, *size, into)
    left, top, width, height = Framing(framing.picture, *size).content_box
    remembered = round(_REMEMBERED_S * NS_PER_S / (camera.timing.period_ns or NS_PER_S))
    watcher, followers = MotionTracker(max(remembered, *(plan.hold for plan in plans.values()))), {}
    with ExitStack() as stack:
        for kind, found in models.items():
            (into / kind).mkdir()
            append = stack.enter_context(table_writer(into / kind / BOXES, _SCHEMA))

            def emit(frame: int, box: Boxes, detected: bool, append: object = append) -> None:
                shares = (box[:4] - [left, top, left, top]) / [width, height, width, height]
                if (shares[2:] > 0).all() and (shares[:2] < 1).all():
                    append((frame, *shares.tolist(), float(box[4]), detected))  # type: ignore[operator]

            plan, turn = plans[kind], framing.picture.turn_cw_deg // 90
            followers[kind] = BoxTracker(detector_for(kind, found), watcher, emit, plan.every, plan.hold, turn)
        advance = stack.enter_context(progress.task(f"Looking for {', '.join(models)}", total))
        for number, frame in zip(range(total), camera.file.frames(lake, camera.stream.label), strict=False):
            fitted = fitter.fit(frame)
            plane = fitted.planes[0]
            watcher.see(
                number, np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: size[1], : size[0]].copy()
            )
            pixels = cache(partial(fitted.to_ndarray, format="rgb24"))
            for follower in followers.values():
                follower.step(pixels, number == total - 1)  # type: ignore[arg-type]
            advance(1)
    for kind, follower in followers.items():
        pq.write_table(pa.table({"frame": pa.array(follower.looked_at, pa.int64())}), into / kind / LOOKED_AT)
    return {
        kind: Detections(
            kind=kind,
            model=models[kind].model,
            looked_at=len(follower.looked_at),
            boxes=pq.read_metadata(into / kind / BOXES).num_rows,
        )
        for kind, follower in followers.items()
    }
