"""Whether a dataset is right, by LeRobot's loader and the source's own frames, and what it costs to load."""

import time
from dataclasses import dataclass
from functools import cache

import av
import numpy as np
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset

_COMPARED, _LOADED, _LEAST_PSNR_DB = 60, 300, 30


@dataclass(frozen=True)
class Quality:
    psnr_db: float
    size_mb: float
    samples_a_cpu_s: float


@cache
def _references(takes):
    """Some frames by their index, and how many there are. They are scaled from RGB, as no contender does it."""
    import cv2

    counts = []
    for take in takes:
        with av.open(str(take / "take.mp4")) as container:
            counts.append(container.streams.video[0].frames)
    wanted, found = np.linspace(0, sum(counts) - 1, _COMPARED).astype(int), {}
    for take, first, count in zip(takes, np.cumsum([0, *counts]), counts, strict=False):
        with av.open(str(take / "take.mp4")) as container:
            for index in (int(each) for each in wanted if first <= each < first + count):
                time_s = (index - first) / 30
                container.seek(int((time_s + 0.001) * av.time_base))
                frame = next(each for each in container.decode(video=0) if each.time > time_s - 0.001)
                whole = frame.to_ndarray(format="rgb24", src_colorspace="itu709")
                found[index] = cv2.resize(whole, (640, 360), interpolation=cv2.INTER_AREA)
    return found, sum(counts)


def _psnr_db(pairs):
    errors = [np.mean((picture[60:420].astype(np.float32) - reference) ** 2) for picture, reference in pairs]
    assert 10 * np.log10(255**2 / max(errors)) > _LEAST_PSNR_DB, "a picture is not its source's"
    return float(10 * np.log10(255**2 / np.mean(errors)))


def examine(root, takes, episodes):
    torch.set_num_threads(1)
    references, frames = _references(tuple(takes))
    dataset = LeRobotDataset("local/bench", root=root, return_uint8=True)
    assert (len(dataset), dataset.num_episodes) == (frames, episodes), root
    (key,) = dataset.meta.video_keys
    psnr_db = _psnr_db((dataset[n][key].permute(1, 2, 0).numpy(), each) for n, each in references.items())
    started_s = time.process_time()
    for index in np.random.default_rng(0).integers(0, frames, _LOADED).tolist():
        dataset[index]
    size_mb = sum(path.stat().st_size for path in root.rglob("*") if path.is_file()) / 1e6
    return Quality(psnr_db, size_mb, _LOADED / (time.process_time() - started_s))


def frames_in(root):
    """Of the videos in a folder."""
    total = 0
    for path in root.rglob("*.mp4"):
        with av.open(str(path)) as container:
            total += sum(packet.size > 0 for packet in container.demux(video=0))
    return total
