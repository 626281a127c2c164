"""A hand's wrist and fingertips among a stream's columns."""

import numpy as np

from egodata_assets.capture.timelines.geometry.conversions import Vector
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.geometry.rotations import Numbers
from egodata_assets.core.programs.transfer import Transfer
from egodata_assets.sources.readers.rows import column_name

_KNOWN = (  # Aria on the device, and MPS with all landmarks or with the palm alone
    {"wrist": "{side}_wrist", "thumb": "{side}_thumb_fingertip", "index": "{side}_index_fingertip"},
    {"wrist": "{side}_landmark_5_device", "thumb": "{side}_landmark_0_device", "index": "{side}_landmark_1_device"},
    {"wrist": "{side}_wrist_device", "palm": "{side}_palm_device"},
)
_SPELLINGS = ("{stem}_{axis}", "{stem}.{axis}", "{stem}.{number}", "t{axis}_{stem}")


def hand_points(vector: Vector, stream: str, transfer: Transfer) -> tuple[dict[str, Numbers], Numbers]:
    """In metres, with the tracker's confidence, which is NaN if it gives none."""
    side, stated = transfer.hand, transfer.points
    layouts = [stated.model_dump(exclude={"confidence"})] if stated else _KNOWN
    for layout in layouts:
        found = {name: _columns(stem.replace("{side}", side), vector.names) for name, stem in layout.items()}
        if all(found.values()):
            break
    else:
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
    # Some trackers write zeros, with no confidence, for a hand that they did not see.
    points = {name: vector.metres(columns, stream) for name, columns in found.items()}
    return {name: np.where((confidence <= 0)[:, None], np.nan, each) for name, each in points.items()}, confidence


def _columns(stem: str, names: tuple[str, ...]) -> list[str]:
    spelt = (
        [each.format(stem=written, axis=axis, number=number) for number, axis in enumerate("xyz")]
        for written in (stem, column_name(stem))
        for each in _SPELLINGS
    )
    return next((each for each in spelt if set(each) <= set(names)), [])
