"""HDR to SDR as a 3D look-up table, with the transfer functions of ITU-R BT.2100."""

from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

type Pixels = NDArray[np.floating]

REFERENCE_WHITE_NITS = 203
KNEE = 0.6  # light below this share of reference white is kept; the rest is rolled off
_POINTS = 33
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593])
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


def _hlg_nits(signal: Pixels) -> Pixels:
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    nits: Pixels = 1000 * (scene @ _LUMINANCE)[:, None] ** 0.2 * scene
    return nits


def _pq_nits(signal: Pixels) -> Pixels:
    power = signal ** (1 / 78.84375)
    nits: Pixels = 10000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    return nits


def write_lut(transfer: Literal["hlg", "pq"], path: Path) -> None:
    """Write the look-up table for a transfer function as a `.cube` file."""
    axis = np.linspace(0, 1, _POINTS)
    signal = np.stack(np.meshgrid(axis, axis, axis, indexing="ij")[::-1], axis=-1).reshape(-1, 3)  # red runs fastest
    nits = _hlg_nits(signal) if transfer == "hlg" else _pq_nits(signal)
    light = np.maximum(nits / REFERENCE_WHITE_NITS @ _BT2020_TO_BT709.T, 0)
    # All three channels are scaled by the brightest one's roll-off, so that hues hold.
    peak = np.maximum(light.max(axis=1, keepdims=True), KNEE)
    rolled = KNEE + (1 - KNEE) * (peak - KNEE) / (peak - 2 * KNEE + 1)
    np.savetxt(path, (light * rolled / peak) ** (1 / 2.4), fmt="%.5f", header=f"LUT_3D_SIZE {_POINTS}", comments="")
