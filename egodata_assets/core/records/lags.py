"""How late a camera's video is: as a person states it, and as it was measured."""

import base64
import math
import re
from array import array
from collections.abc import Mapping, Sequence

from egodata_assets.core.records.base import Record

STATED_LAG = "video_lag_ms"  # the manifest's key
_MAX_STATED_MS = 60_000
_SCORE_UNIT = 0.2


def stated_lags(text: str | None) -> dict[str, float]:
    """Parse `100` or `top=100, wrist=-40` into milliseconds by camera. That of every other camera is under ""."""
    lags: dict[str, float] = {}
    for item in filter(str.strip, re.split("[,;]", text or "")):
        camera, _, number = (word.strip() for word in item.rpartition("="))
        camera = camera.removeprefix("observation.images.")
        lag_ms = float(number) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", number) else math.inf
        if abs(lag_ms) > _MAX_STATED_MS or camera in lags:
            raise ValueError(
                f"is {text!r}. Give the milliseconds by which the video is late, up to {_MAX_STATED_MS}, or a "
                "number for each camera, as in `top=100, wrist=-40`."
            )
        lags[camera] = lag_ms
    return lags


def stated_text(lags: Mapping[str, float]) -> str:
    """Write milliseconds by camera as `stated_lags` reads them."""
    return ",".join(f"{camera}={lag:.10g}".removeprefix("=") for camera, lag in sorted(lags.items()))


class VideoLag(Record):
    """How much later a camera shows a motion than the joints or the main camera, once any stated lag is removed."""

    camera: str
    reference: str
    is_of_cameras: bool = False  # the reference is a camera
    lag_s: float | None = None  # negative if the camera is early
    sigma_s: float | None = None  # its standard error
    why_not: str | None = None  # why there is no `lag_s`
    limit_s: float
    removed_s: float = 0  # the camera's stated lag, as it was applied
    step_s: float = 0
    packed_scores: str = ""  # a byte for each lag that was tried, in base64, since a plan keeps every state in memory

    @property
    def scores(self) -> list[float]:
        """Return how well the motions match at lags `step_s` apart around zero, in multiples of the noise."""
        return [units * _SCORE_UNIT for units in array("b", base64.b64decode(self.packed_scores))]

    @staticmethod
    def pack(scores: Sequence[float]) -> str:
        """Return scores as `packed_scores` holds them."""
        import numpy as np  # commands that only read start sooner without it

        return base64.b64encode((np.array(scores) / _SCORE_UNIT).round().clip(-127, 127).astype(np.int8).data).decode()
