"""Plants lags between real video and its joints, and counts those found and those claimed falsely. `make lag` runs it.

Lags are planted in the frames' thumbnails, which are all that the estimator sees. The settings were chosen on the even
G1 episodes, the GR00T demo and sessions 1 and 3 of the sorting simulator.
"""

import json
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import av
import numpy as np
import polars as pl

from benchmarks.real_clips import SAMPLES
from egodata_assets.analyzers.fingerprint import Thumbnails
from egodata_assets.analyzers.frames import small_copy
from egodata_assets.capture.timeline.sync.lag_verdicts import is_within, local_faults
from egodata_assets.capture.timeline.sync.video_lag import MeasuredLag, usual_limit_s
from egodata_assets.core.records.lags import VideoLag
from egodata_assets.curation.rig_lags import CaptureLags, pool_lags
from egodata_assets.sources.recorders.sorting.recorder import record_session
from egodata_assets.sources.recorders.sorting.simulation import RATE_HZ, TIME
from egodata_assets.sync.lag import Speeds, measure_lag

WAYS = ("frames shifted", "rows shifted", "cut to the overlap")
SESSIONS = (5, 7)


@dataclass(frozen=True)
class Episode:
    fps: float
    pictures: np.ndarray
    reference: np.ndarray  # joints, or another camera's pictures

    def late(self, seconds, way=WAYS[0], since=0):
        """Make the video late, from a share of the episode on."""
        count, frames = len(self.pictures), round(seconds * self.fps)
        steps = np.arange(count)
        moved = frames * (steps >= since * count)
        if way == "rows shifted":
            return replace(self, reference=self.reference[(steps + moved).clip(0, count - 1)])
        pictures = self.pictures[(steps - moved).clip(0, count - 1)]
        kept = slice(max(frames, 0), count + min(frames, 0)) if way == "cut to the overlap" else slice(None)
        return replace(self, pictures=pictures[kept], reference=self.reference[kept])

    def part(self, steps, fps=None):
        return Episode(fps or self.fps, self.pictures[steps], self.reference[steps])

    def measure(self):
        count = min(len(self.pictures), len(self.reference))
        times_s, speeds_of = np.arange(count) / self.fps, Speeds.of_joints
        speeds_of = Speeds.of_pictures if self.reference.ndim == 3 else speeds_of
        fit = measure_lag(
            Speeds.of_pictures(times_s, self.pictures[:count]), speeds_of(times_s, self.reference[:count])
        )
        return MeasuredLag.of(VideoLag(camera="camera", reference="state", limit_s=usual_limit_s(1 / self.fps)), fit)


def thumbnails_of(path):
    maker = Thumbnails()
    with av.open(str(path)) as container:
        lumas = (frame.to_ndarray(format="yuv420p")[: frame.height] for frame in container.decode(video=0))
        cells = b"".join(maker.of(luma, small_copy(luma))[:256] for luma in lumas)
    return np.frombuffer(cells, np.uint8).reshape(-1, 16, 16)


def lerobot_episodes(folder, chosen=slice(None)):
    fps = json.loads((folder / "meta/info.json").read_text())["fps"]
    return [
        Episode(
            fps,
            thumbnails_of(next(folder.glob(f"videos/*/*/{table.stem}.mp4"))),
            np.array(pl.read_parquet(table)["observation.state"].to_list()),
        )
        for table in sorted(folder.glob("data/*/*.parquet"))[chosen]
    ]


def simulated_episodes():
    """Return the takes of the fixed camera, of the wrist camera, and of one against the other."""
    fixed, wrist, both = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        for session in SESSIONS:
            record_session(Path(folder, str(session)), session, {})
        for take in sorted(Path(folder).glob("*/take-*")):
            joints = pl.read_parquet(take / "joints.parquet").drop(TIME).to_numpy()
            fixed.append(Episode(RATE_HZ, thumbnails_of(take / "head.mp4"), joints))
            wrist.append(Episode(RATE_HZ, thumbnails_of(take / "wrist.mp4"), joints))
            both.append(Episode(RATE_HZ, wrist[-1].pictures, fixed[-1].pictures))
    return fixed, wrist, both


def is_held(lag):
    return is_within(lag.whole.lag_s, lag.whole.sigma_s, lag.whole.limit_s) is False or bool(
        local_faults(lag, 0, 10**13)
    )


def pooled(lags):
    rigs = pool_lags(CaptureLags(str(n), {"dataset": "set"}, [lag.whole]) for n, lag in enumerate(lags))
    return rigs[0] if rigs else None


def report(name, episodes):
    lags = [episode.measure() for episode in episodes]
    measured_ms = np.array([lag.whole.lag_s * 1000 for lag in lags if lag.whole.lag_s is not None])
    each = f", at {np.median(measured_ms):+.0f} ms with a spread of {measured_ms.std():.0f}" if len(measured_ms) else ""
    whole = "no lag"
    if (rig := pooled(lags)) and rig.lag.lag_s is not None:
        verdict = {True: "passes", False: "fails", None: "is unverified"}[rig.passed]
        whole = f"{rig.lag.lag_s * 1000:+.0f} ± {rig.lag.sigma_s * 1000:.0f} ms, {verdict}, {len(rig.outliers)} named"
    print(f"{name}: {sum(map(is_held, lags))} of {len(lags)} held, {len(measured_ms)} measured{each}. Pooled: {whole}.")


def half_a_second(name, episodes, ways=WAYS):
    held = [
        is_held(episode.late(lag_s, way).measure()) for episode in episodes for lag_s in (0.5, -0.5) for way in ways
    ]
    print(f"{name}, 0.5 s late or early: {sum(held)} of {len(held)} held.")


def with_a_passer_by(episode, other):
    """Cover over a third of the picture with motion that has nothing to do with the joints."""
    pictures = episode.pictures.copy()
    pictures[..., :6] = np.resize(other.pictures[::-1], pictures.shape)[..., 10:]
    return replace(episode, pictures=pictures)


def periodic(episode, period_s):
    """Play one stretch forwards and backwards, over and over."""
    half, first = round(period_s * episode.fps / 2), len(episode.pictures) // 2
    return episode.part(first + np.abs(np.arange(len(episode.pictures)) % (2 * half) - half))


def joined(episodes):
    return Episode(
        episodes[0].fps, np.vstack([e.pictures for e in episodes]), np.vstack([e.reference for e in episodes])
    )


def main(g1, groot, other_g1, fixed, wrist, both):
    started = time.process_time()
    report("G1, untouched", g1)
    print(f"That took {(time.process_time() - started) / len(g1) * 1000:.1f} CPU-ms an episode.")
    report("G1, the arms' joints alone", [replace(e, reference=e.reference[:, :14]) for e in g1])
    half_a_second("G1, even episodes", g1[::2])
    half_a_second("G1, odd episodes", g1[1::2])
    for lag_s in (0.1, -0.1):
        for way in WAYS:
            report(f"G1, all {lag_s:+} s, {way}", [episode.late(lag_s, way) for episode in g1])
    report("G1, one in ten +0.1 s", [episode.late(0.1 * (n % 10 == 0)) for n, episode in enumerate(g1)])
    report("G1, +0.5 s from halfway on", [episode.late(0.5, since=0.5) for episode in g1])
    long_takes = [joined(g1[first : first + 8]) for first in range(0, len(g1), 8)]
    report("G1, eight episodes as one take", long_takes)
    report("The same, +0.5 s in the last quarter", [take.late(0.5, since=0.75) for take in long_takes])
    crowded = [with_a_passer_by(episode, g1[n - 1]) for n, episode in enumerate(g1)]
    slow = [episode.part(slice(None, None, 6), 5) for episode in g1]
    others = {"G1 with other motion in view": crowded, "G1 at 5 Hz": slow, "GR00T": groot, "G1 in AV1": other_g1}
    others |= {"G1, 4 s of each": [episode.part(slice(90, 210)) for episode in g1]}
    others |= {
        "Simulator, fixed camera": fixed,
        "Simulator, wrist camera": wrist,
        "Simulator, wrist against fixed": both,
    }
    for name, episodes in others.items():
        report(name, episodes)
        half_a_second(name, episodes, WAYS[:1])
    for name in ("GR00T", "Simulator, fixed camera", "Simulator, wrist against fixed"):
        report(f"{name}, all +0.1 s", [episode.late(0.1) for episode in others[name]])
    report("G1 at 5 Hz, all +0.6 s", [episode.late(0.6) for episode in slow])
    for apart in range(1, 6):
        unrelated = [replace(episode, pictures=g1[n - apart].pictures) for n, episode in enumerate(g1)]
        report(f"G1 with the video of the episode {apart} before", unrelated)
    backwards = [replace(take, pictures=take.pictures[::-1]) for take in (*long_takes, joined(g1))]
    report("Long takes played backwards", backwards)
    report("G1 played backwards", [replace(episode, pictures=episode.pictures[::-1]) for episode in g1])
    report("G1 with frozen joints", [replace(episode, reference=0 * episode.reference + 1) for episode in g1])
    report("G1, periodic", [periodic(e.late(-0.1), (0.6, 1, 2, 4)[n % 4]).late(0.1) for n, e in enumerate(g1)])


if __name__ == "__main__":
    names = ("g1_bottle_40", "groot_v20", "lerobot_v21_partial")
    main(*(lerobot_episodes(SAMPLES / "robot" / name) for name in names), *simulated_episodes())
