"""Moving cameras, their gyros and their sound, from a seed. Nothing here uses the code under test."""

import wave
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import fourier_gaussian, gaussian_filter1d
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from egodata_assets_tests import factories as make

FPS, GYRO_HZ, FOCAL = 30, 200, 0.8  # the focal length is in picture widths
MARGIN_S, _PATH_HZ = 12, 1000  # a path reaches that far before and after its take


@dataclass
class Path:
    """Where a camera points, as rotation vectors for each millisecond."""

    turns: np.ndarray

    @classmethod
    def wandering(cls, chance, seconds, size=1.0):
        """Slow looks around, with quicker and smaller turns on top."""
        count = round((seconds + 2 * MARGIN_S) * _PATH_HZ)
        turns = np.zeros((count, 3))
        for smooth_s, spread in ((0.6, 0.1), (0.15, 0.02), (0.05, 0.003)):
            spectrum = np.fft.rfft(chance.normal(size=(count, 3)), axis=0)
            noise = np.fft.irfft(fourier_gaussian(spectrum, (smooth_s * _PATH_HZ, 0), count, axis=0), count, axis=0)
            turns += noise / noise.std() * spread * size
        return cls(turns * [1, 1, 0.5])

    @classmethod
    def swinging(cls, chance, seconds):
        """The same motion over and over, with harmonics."""
        hz, times = chance.uniform(0.3, 2.5), np.arange(round((seconds + 2 * MARGIN_S) * _PATH_HZ))[:, None] / _PATH_HZ
        waves = (
            np.sin(2 * np.pi * n * hz * times + chance.uniform(0, 7, 3)) * chance.uniform(0, 0.1, 3) / n**2
            for n in range(1, chance.integers(2, 5))
        )
        return cls(sum(waves) / max(hz, 1))

    def smoothed(self, seconds, causal=False):
        """As a stabiliser leaves it."""
        if not causal:
            return Path(gaussian_filter1d(self.turns, seconds * _PATH_HZ, axis=0))
        keep = np.exp(-1 / (seconds * _PATH_HZ))
        return Path(lfilter([1 - keep], [1, -keep], self.turns, axis=0))

    def at(self, times_s):
        places = (np.asarray(times_s) + MARGIN_S) * _PATH_HZ
        return Rotation.from_rotvec(
            np.stack([np.interp(places, np.arange(len(self.turns)), axis) for axis in self.turns.T], axis=-1)
        )

    def rates(self, times_s):
        """In radians a second, on the camera's own axes."""
        return (self.at(times_s - 0.001).inv() * self.at(times_s + 0.001)).as_rotvec() / 0.002


def film(path, chance, seconds, into, size=(320, 240), slip=None):
    """A pinhole camera before a wall of blotches. `slip` is when its mount slips, and by what rotation."""
    width = size[0]
    side = 6 * width
    layers = (cv2.resize(chance.random((side // n, side // n, 3)), (side, side)) for n in (4, 11, 29))
    wall = (np.clip((sum(layers) / 3 - 0.5) * 2.2 + 0.5, 0, 1) * 255).astype(np.uint8)
    lens, far = (
        np.array([[FOCAL * width, 0, (across - 1) / 2], [0, FOCAL * width, (down - 1) / 2], [0, 0, 1]])
        for across, down in (size, (side, side))
    )
    times_s = np.arange(round(seconds * FPS)) / FPS
    turns = path.at(times_s).as_matrix()
    if slip:
        turns[times_s >= slip[0]] @= slip[1].as_matrix()

    def draw(frame):
        view = far @ turns[frame] @ np.linalg.inv(lens)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(wall, view, size, flags=flags, borderMode=cv2.BORDER_REFLECT)

    options = {"preset": "veryfast", "crf": "23" if width >= 320 else "12"}
    return make.video(into, len(times_s), size=size, draw=draw, options=options, tags={"colorspace": 6})


def gyro(path, chance, true_times_s, axes=None):
    """With a bias and noise, on axes that are turned at random unless they are given."""
    axes = axes or Rotation.random(rng=chance)
    return (
        axes.apply(path.rates(true_times_s))
        + chance.normal(0, 0.01, 3)
        + chance.normal(0, 0.005, (len(true_times_s), 3))
    )


def write_gcsv(into, stamps_s, rates):
    into.parent.mkdir(parents=True, exist_ok=True)
    header = "GYROFLOW IMU LOG\ntscale,1\ngscale,1\nt,gx,gy,gz"
    np.savetxt(into, np.column_stack([stamps_s, rates]), "%.6f", ",", header=header, comments="")
    return into


def room_sound(chance, seconds, rate_hz=16_000):
    """Bursts of noise that die away, from `MARGIN_S` before a take to as long after it."""
    count = round((seconds + 2 * MARGIN_S) * rate_hz)
    loudness = np.zeros(count)
    for first in chance.integers(0, count, round(4 * count / rate_hz)):
        burst = loudness[first : first + rate_hz // 2]
        burst += chance.uniform(0.02, 0.2) * np.exp(-np.arange(len(burst)) / rate_hz / chance.uniform(0.01, 0.1))
    return loudness * chance.normal(size=count)


def heard(sound, chance, start_s, seconds, drift_ppm=0, rate_hz=16_000):
    """By a microphone with its own gain, echo, noise and clock."""
    places = (MARGIN_S + start_s) * rate_hz + np.arange(round(seconds * rate_hz)) / (1 + drift_ppm / 1e6)
    direct = np.interp(places, np.arange(len(sound)), sound)
    echo = 0.3 * np.roll(direct, round(chance.uniform(0.005, 0.03) * rate_hz))
    return chance.uniform(0.3, 1) * (direct + echo) + chance.normal(0, 0.002, len(direct))


def write_wav(into, sound, rate_hz=16_000):
    with wave.open(str(into), "wb") as file:
        file.setparams((1, 2, rate_hz, 0, "NONE", ""))
        file.writeframes((np.clip(sound, -1, 1) * 32767).astype("<i2").tobytes())
    return into
