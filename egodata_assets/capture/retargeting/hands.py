"""Finds a hand's wrist and fingertips among a stream's columns, or among a take's hand features."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from egodata_assets.analyzers.hands.columns import POINTS, SIDES
from egodata_assets.capture.hands.features import NOT_STATED, STEPS
from egodata_assets.capture.streams.take import Signal
from egodata_assets.capture.timeline.geometry.conversions import Vector
from egodata_assets.core.arrays import Flags
from egodata_assets.core.errors import BadDataError, some_of
from egodata_assets.core.geometry.framing import Framing
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.programs.transfer import Transfer
from egodata_assets.core.records.hands import CONFIDENCE, JOINTS, SOURCE, WRIST, Hands, HandSource, hand_key
from egodata_assets.sources.readers.rows import column_name

_KNOWN_LAYOUTS = (  # Aria on the device, and MPS with all landmarks or with the palm alone
    {"wrist": "{side}_wrist", "thumb": "{side}_thumb_fingertip", "index": "{side}_index_fingertip"},
    {"wrist": "{side}_landmark_5_device", "thumb": "{side}_landmark_0_device", "index": "{side}_landmark_1_device"},
    {"wrist": "{side}_wrist_device", "palm": "{side}_palm_device"},
)
_SPELLINGS = ("{stem}_{axis}", "{stem}.{axis}", "{stem}.{number}", "t{axis}_{stem}")
_SHORTEST_M, _LONGEST_M = 0.025, 0.3  # from a wrist to its palm or a fingertip


@dataclass(frozen=True)
class SeenHand:
    """A hand's wrist and fingertips at each step, in the frame of the camera that saw it."""

    points: dict[str, Numbers]
    confidence: Numbers
    is_depth_from_size: Flags
    has_hindsight: bool


def seen_hand(lake: Lake, hands: Derived[Hands], framing: Framing, side: str) -> SeenHand:
    """Return one of a take's hands, from its features. Raise `BadDataError` if it never has a place in metres."""
    table, number = pl.read_parquet(lake.payload(hands, STEPS), glob=False), SIDES.index(side)
    wrist, joints = (hand_key(side, part) for part in (WRIST, JOINTS))
    if not (is_placed := table[f"row.{wrist}"].to_numpy() >= 0).any():
        if not hands.result.methods:
            raise BadDataError("Nothing looked for hands in the video. The check `hands_in_view` says why.")
        if (table[f"row.{joints}"] < 0).all():
            raise BadDataError(f"No {side} hand was found with joints in metres. Check the program's `transfer.hand`.")
        raise BadDataError(
            "A hand in the picture has no distance without the camera's lens. Give the camera a calibration, or the "
            "take a `camera_fov_deg`."
        )
    points = table[joints].to_numpy().reshape(len(table), -1, 3) + table[wrist].to_numpy()[:, None].astype(np.float64)
    points[..., :2] = points[..., :2] @ framing.turn  # transforms are stated for the frames as they are stored
    points[~is_placed] = np.nan
    names = {"wrist": "wrist", "thumb": "thumb_tip", "index": "index_tip"}
    confidence, sources = (table[key].to_numpy()[:, number] for key in (CONFIDENCE, SOURCE))
    return SeenHand(
        {name: points[:, POINTS.index(point)] for name, point in names.items()},
        np.where(confidence == NOT_STATED, np.nan, confidence),
        sources != HandSource.DEVICE.code,
        not hands.result.features[wrist].policy_input,
    )


def hand_points(vector: Vector, stream: str, transfer: Transfer) -> tuple[dict[str, Numbers], Numbers]:
    """Return a hand's points in metres, and the tracker's confidence (NaN if it gives none)."""
    side, stated = transfer.hand, transfer.points
    layouts = [stated.model_dump(exclude={"confidence"})] if stated else _KNOWN_LAYOUTS
    for layout in layouts:
        point_columns = {name: _columns(stem.replace("{side}", side), vector.names) for name, stem in layout.items()}
        if all(point_columns.values()):
            break
    else:
        if stated:
            stem = next(layout[name] for name, columns in point_columns.items() if not columns)
            raise BadDataError(
                f"{stream} has no three columns of numbers such as `{stem}_x`, only {some_of(vector.names, 12)}. "
                "Check that each is there and holds plain numbers, or correct `transfer.points`."
            )
        example = "{wrist: wrist, thumb: thumb_tip, index: index_tip}"
        raise BadDataError(
            f"{stream} has no wrist and fingertips of a {side} hand. For columns such as wrist_x, give the program "
            f"`transfer.points: {example}`."
        )
    wanted = [stated.confidence] if stated and stated.confidence else []
    known = [
        name
        for name in (*map(column_name, wanted), f"{side}_confidence", f"{side}_tracking_confidence")
        if name in vector.names
    ]
    if wanted and column_name(wanted[0]) not in known:
        raise BadDataError(f"{stream} has no column `{wanted[0]}`. Correct `transfer.points.confidence`.")
    confidence = vector.columns(known[:1])[:, 0] if known else np.full(len(vector.numbers), np.nan)
    if (confidence > 1.001).any():
        raise BadDataError(
            f"{stream} has `{known[0]}` up to {np.nanmax(confidence):g}, and a confidence is from 0 to 1. Rescale it."
        )
    points = {name: vector.metres(columns, stream) for name, columns in point_columns.items()}
    kept = np.where(_is_a_hand(points, ~(confidence <= 0), stream), 1, np.nan)[:, None]
    # An empty confidence cell counts as zero.
    return {name: values * kept for name, values in points.items()}, np.nan_to_num(confidence) if known else confidence


def _is_a_hand(points: dict[str, Numbers], is_seen: Flags, stream: str) -> Flags:
    """Flag the samples with a plausible hand. Zero tips mean "not seen", but the wrist may be the origin."""
    tips = np.array([values for name, values in points.items() if name != "wrist"])
    is_seen = is_seen & np.isfinite([points["wrist"], *tips]).all(axis=(0, 2)) & tips.any(axis=2).all(axis=0)
    lengths_m = np.linalg.norm(tips[:, is_seen] - points["wrist"][is_seen], axis=2).max(axis=0)
    if len(lengths_m) and not _SHORTEST_M <= (usual_m := np.median(lengths_m)) <= _LONGEST_M:
        raise BadDataError(
            f"The stream `{stream}` has a hand of {usual_m * 100:.3g} cm from its wrist, which no hand is. "
            "Correct its `units`."
        )
    is_seen[is_seen] = lengths_m <= _LONGEST_M
    return is_seen


def refuse_two_hands(signal: Signal) -> None:
    """Raise `BadDataError` if a table mixes rows for both hands, since a step would take whichever came last."""
    rows = pl.read_parquet(signal.table, glob=False).drop_nulls("time_ns")
    sides = (rows[name].str.to_lowercase().unique() for name in rows.select(pl.col(pl.String)).columns)
    distinct = rows.select("time_ns", *signal.numeric_columns).unique()
    if any({"left", "right"} <= {*values} for values in sides) or distinct["time_ns"].is_duplicated().any():
        raise BadDataError(
            f"{signal.file.path} has rows for more than one hand, or rows of one time that differ. "
            "Give each hand a table, or columns, of its own."
        )


def _columns(stem: str, names: tuple[str, ...]) -> list[str]:
    spelt = (
        [spelling.format(stem=written, axis=axis, number=number) for number, axis in enumerate("xyz")]
        for written in (stem, column_name(stem))
        for spelling in _SPELLINGS
    )
    return next((columns for columns in spelt if set(columns) <= set(names)), [])
