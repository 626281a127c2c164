"""Joins a take's sources of hands into the features of its export."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata_assets.analyzers.hands.columns import POINTS, SIDES
from egodata_assets.capture.hands.poses import HandCamera, HandPoses
from egodata_assets.capture.hands.sources import Candidate, Sources
from egodata_assets.capture.privacy.findings import PrivacyFindings
from egodata_assets.capture.privacy.redaction import hidden_people
from egodata_assets.capture.timeline import view as views
from egodata_assets.capture.timeline.geometry.camera_rig import CameraRig
from egodata_assets.core.arrays import Flags, digest_of_arrays
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.lake import Derived, Step
from egodata_assets.core.records.base import Origin, digest_of, weakest
from egodata_assets.core.records.hands import CONFIDENCE, JOINTS, PIXELS, SOURCE, WRIST, Hands, HandSource, hand_key
from egodata_assets.core.records.labels import LabelWithStatus
from egodata_assets.core.records.timeline import Feature

VERSION = 1
HANDS, STEPS = "hands", "steps.parquet"
# Further columns of the table, which no export has. The last two have a value for each side.
LOOKED, HIDDEN, IN_VIEW, CROPPED = "looked", "hidden", "in_view", "cropped"
NOT_STATED = -1  # as a confidence
_AGREE = 0.15  # of a hand's size in the picture
_NAMES = {
    PIXELS: tuple(f"{point}_{axis}" for point in POINTS for axis in "xy"),
    JOINTS: tuple(f"{point}_{axis}" for point in POINTS for axis in "xyz"),
    WRIST: tuple("xyz"),
}


def build_hands(
    findings: PrivacyFindings, camera_rig: CameraRig, labels: Sequence[LabelWithStatus], cut: Flags
) -> Derived[Hands] | None:
    """Write a take's hands, or load the stored ones. Return None if the program has no `hands`, or the take no camera.

    `cut` flags the steps that privacy cuts.
    """
    lake, view, take = findings.lake, findings.view, findings.timeline.take
    if not take.program.hands or not view.result.cameras:
        return None
    key = min(view.result.cameras, key=lambda key: key != take.main_camera_key)
    signal = take.exported_cameras[key]
    columns = [f"{name}.{key}" for name in ("row", "time_ns", "valid")]
    table = pl.read_parquet(lake.payload(view, views.TABLE), columns=columns, glob=False)
    frames, times_ns, is_new = (column.to_numpy() for column in table)
    camera = HandCamera(camera_rig.framing(signal), frames, times_ns)
    sources = Sources(findings.timeline, camera_rig, signal, camera, float(view.result.grid.rate_hz), labels)
    candidates, hidden = list(sources.in_order()), hidden_people(findings, key, camera.framing)
    inputs = {
        "view": view.key,
        "sources": digest_of([(candidate.source, candidate.stream, candidate.digest) for candidate in candidates]),
        "hidden": digest_of_arrays(hidden.ravel(), cut),
    }
    step = Step(HANDS, VERSION, inputs)

    def write(into: Path) -> Hands:
        layers, streams, faults = _read(candidates, sources.passed_over)
        joined = _Joined(layers, camera, hidden, cut)
        features, values = joined.features(key, next(iter(streams), signal.name), is_new)
        views.write_steps(values | joined.visibility(), into / STEPS)
        return Hands(
            camera=key,
            features=features,
            methods={layer.source: layer.method for layer in layers},
            streams=tuple(streams),
            passed_over=tuple(sources.passed_over),
            faults=tuple(faults),
            content_digest=digest_of({name: digest_of_arrays(column) for name, column in values.items()}),
        )

    return lake.derive(findings.capture, step, Hands, write)


def _read(candidates: Sequence[Candidate], passed_over: list[str]) -> tuple[list[HandPoses], list[str], list[str]]:
    """Read the sources until a tracker has an answer for every step. Return those used, their streams, and faults."""
    layers, streams, faults, tracked = [], list[str](), [], np.zeros(1, bool)
    for candidate in candidates:
        if tracked.all():
            break
        try:
            poses = candidate.read()
        except BadDataError as error:
            if candidate.source is HandSource.TABLE:
                faults.append(str(error))
            else:
                passed_over.append(f"The stream {candidate.stream} is not used: {error}")
            continue
        if (poses.looked & ~tracked).any():
            layers.append(poses)
            streams += filter(None, [candidate.stream])
        if candidate.stream:  # labels have no joints, so what lies beneath them is still needed
            tracked = tracked | poses.looked
    return layers, streams, faults


@dataclass(frozen=True)
class _Joined:
    layers: Sequence[HandPoses]  # the best first
    camera: HandCamera
    hidden_boxes: Numbers  # rows of a step and a rectangle in the export
    cut: Flags

    @cached_property
    def _winners(self) -> NDArray[np.int64]:
        """Return the first layer that has an answer for each side and step, or -1."""
        winners = np.full((len(SIDES), len(self.cut)), -1)
        for number, layer in reversed(list(enumerate(self.layers))):
            winners[layer.looked] = number
        return winners

    @cached_property
    def _poses(self) -> tuple[HandPoses, NDArray[np.int64]]:
        """Lay the sources over each other. Return the poses, and the layer that gave each one's joints, or -1."""
        poses = HandPoses.empty(HandSource.ESTIMATOR, "", len(self.cut))
        solid = np.full(poses.looked.shape, -1)
        for number, layer in reversed(list(enumerate(self.layers))):
            # Points that were only drawn keep the joints beneath them, if those are of the same hand.
            apart = np.linalg.norm(layer.pixels - poses.pixels, axis=3).mean(axis=2)
            agrees = np.isnan(layer.joints[..., 0, 0]) & (apart <= _AGREE * np.ptp(layer.pixels, axis=2).max(axis=2))
            for name in ("pixels", "confidence", "used_later", "looked"):
                getattr(poses, name)[layer.looked] = getattr(layer, name)[layer.looked]
            replaced = layer.looked & ~agrees
            poses.joints[replaced], poses.wrist[replaced] = layer.joints[replaced], layer.wrist[replaced]
            solid[replaced] = number
        return replace(poses, pixels=self.camera.to_export(poses.pixels)), solid

    @cached_property
    def _hidden(self) -> tuple[Flags, Flags]:
        """Flag the steps whose whole picture is hidden, and each hand that is hidden in whole or in part."""
        steps, boxes = self.hidden_boxes[:, 0].astype(int), self.hidden_boxes[:, None, 1:] - 0.5
        left, top, width, height = self.camera.framing.content_box
        covers = (boxes[:, 0, :2] <= (left, top)) & (boxes[:, 0, 2:] >= (left + width - 1, top + height - 1))
        whole = self.cut.copy()
        whole[steps[covers.all(axis=1)]] = True
        hands = np.tile(whole, (len(SIDES), 1))
        for side, pixels in enumerate(self._poses[0].pixels):
            is_under = ((pixels[steps] >= boxes[..., :2]) & (pixels[steps] <= boxes[..., 2:])).all(axis=2)
            hands[side, steps[is_under.any(axis=1)]] = True
        return whole, hands

    @cached_property
    def _points_inside(self) -> NDArray[np.int64]:
        left, top, width, height = self.camera.framing.content_box
        within = self._poses[0].pixels + 0.5 - (left, top)
        return np.asarray(((within >= 0) & (within <= (width, height))).all(axis=3).sum(axis=2))

    def visibility(self) -> dict[str, NDArray[Any]]:
        """Return the columns that say on which steps hands were looked for, and seen."""
        poses, (whole, hidden) = self._poses[0], self._hidden
        in_view, framing = (self._points_inside > len(POINTS) / 2) & ~hidden, self.camera.framing
        in_original = np.zeros(in_view.shape, bool)
        for number, layer in enumerate(self.layers):
            inside = ((layer.pixels >= 0) & (layer.pixels < framing.picture.upright_size)).all(axis=3)
            in_original |= (self._winners == number) & (inside.mean(axis=2) > 0.5)
        # What was hidden says nothing of how the take was recorded.
        is_hidden = whole | (hidden.any(axis=0) & ~in_view.any(axis=0))
        return {
            LOOKED: (poses.looked.all(axis=0) | in_view.any(axis=0)) & ~is_hidden,
            HIDDEN: is_hidden,
            IN_VIEW: np.ascontiguousarray(in_view.T),
            CROPPED: np.ascontiguousarray((in_original & ~in_view & ~hidden).T),
        }

    def features(self, frame: str, stream: str, is_new: Flags) -> tuple[dict[str, Feature], dict[str, NDArray[Any]]]:
        """Return the features' descriptions and columns. As with any feature, a step that repeats a frame is masked."""
        (poses, solid), (whole, hidden) = self._poses, self._hidden
        features, columns = dict[str, Feature](), dict[str, NDArray[Any]]()

        def add(key: str, about: Feature, rows: Numbers, known: Flags, used_later: Flags) -> None:
            known = known & np.isfinite(rows).all(axis=1)
            features[key] = about
            columns[key] = np.where(known[:, None], rows, 0).astype(np.float32)
            columns[f"row.{key}"] = np.where(known, self.camera.frames, -1)
            columns[f"time_ns.{key}"] = np.where(known, self.camera.times_ns, 0)
            columns[f"valid.{key}"] = known & is_new
            if not about.policy_input:
                columns[f"reconstructed.{key}"] = known & used_later

        for number, side in enumerate(SIDES):
            for part, names in _NAMES.items():
                about = self._describe(names, stream, (self._winners if part == PIXELS else solid)[number], part)
                about = about.model_copy(
                    update={"frame": frame, "units": dict.fromkeys(names, "px" if part == PIXELS else "m")}
                )
                known = ~hidden[number] & ((self._points_inside[number] > 0) | (part != PIXELS))
                rows = getattr(poses, part)[number].reshape(len(known), -1)
                add(hand_key(side, part), about, rows, known, poses.used_later[number])
        has_hand = (np.isfinite(poses.pixels).any(axis=(2, 3)) | np.isfinite(poses.wrist[..., 0])) & ~hidden
        codes = np.array([*(layer.source.code for layer in self.layers), 0])[self._winners]
        about = self._describe(SIDES, stream, self._winners, None)
        for key, values in ((CONFIDENCE, np.nan_to_num(poses.confidence, nan=NOT_STATED)), (SOURCE, codes)):
            add(
                key,
                about,
                np.where(has_hand, values, 0).T,
                poses.looked.any(axis=0) & ~whole,
                poses.used_later.any(axis=0),
            )
        return features, columns

    def _describe(self, names: tuple[str, ...], stream: str, winners: NDArray[np.int64], part: str | None) -> Feature:
        used = [layer for number, layer in enumerate(self.layers) if (winners == number).any()]
        if part in (JOINTS, WRIST):
            used = [layer for layer in used if layer.source is not HandSource.LABELS]
        is_from_size = part == WRIST and any(layer.source is not HandSource.DEVICE for layer in used)
        return Feature(
            names=names,
            stream=stream,
            origin=weakest([layer.origin for layer in used] or [Origin.ESTIMATE]),
            method="; else ".join(dict.fromkeys(layer.method for layer in used)) or None,
            uncertainty="Its distance is worked out from the hand's size in one picture." if is_from_size else None,
            policy_input=not any(layer.used_later.any() for layer in used),
        )
