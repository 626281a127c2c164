"""Whether a dataset is right, by LeRobot's loader and the source's own frames, and what it costs to load."""

import time
from functools import cache

import av
import cv2
import numpy as np
import polars as pl

from benchmarks.speed import inputs

_COMPARED, _LOADED, _LEAST_PSNR_DB = 60, 300, 30
_CONTENT = slice(60, 420)  # the rows of a 640×480 export that show the take
_PAINT = 130  # the grey of a hidden box, in RGB


def _open(root):
    import torch
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    torch.set_num_threads(1)
    return LeRobotDataset("local/bench", root=root, return_uint8=True)


def _picture(dataset, index):
    (key,) = dataset.meta.video_keys
    return dataset[int(index)][key].permute(1, 2, 0).numpy()


def _psnr_db(pairs):
    errors = [np.mean((picture.astype(np.float32) - reference) ** 2) for picture, reference in pairs]
    with np.errstate(divide="ignore"):  # copied pictures are equal
        assert 10 * np.log10(255**2 / max(errors)) > _LEAST_PSNR_DB, "a picture is not its source's"
        return float(10 * np.log10(255**2 / np.mean(errors)))


@cache
def _references(take):
    """Some frames by their index, and how many there are. They are scaled from RGB, as no contender does it."""
    references = {}
    with av.open(str(take / "take.mp4")) as container:
        frames = container.streams.video[0].frames
        for index in np.linspace(0, frames - 1, _COMPARED).astype(int):
            time_s = index / inputs.FPS
            container.seek(int((time_s + 0.001) * av.time_base))
            frame = next(frame for frame in container.decode(video=0) if frame.time > time_s - 0.001)
            whole = frame.to_ndarray(format="rgb24", src_colorspace="itu709")
            references[index] = cv2.resize(whole, (640, 360), interpolation=cv2.INTER_AREA)
    return references, frames


def _painted(picture):
    return (np.abs(picture.astype(int) - _PAINT) <= 4).all(axis=2)


def _has_a_hidden_box(picture, reference):
    return cv2.erode((_painted(picture) & ~_painted(reference)).astype(np.uint8), np.ones((8, 8))).any()


def samples_a_cpu_s(root):
    dataset = _open(root)
    started_s, indices = time.process_time(), np.random.default_rng(0).permutation(len(dataset))[:_LOADED].tolist()
    for index in indices:
        dataset[index]
    return len(indices) / (time.process_time() - started_s)


def compare(ours, theirs, take, episodes):
    """Return both datasets' quality, size and speed of loading, by measure. Frames with a hidden box are left out."""
    (references, frames), datasets = _references(take), [_open(ours), _open(theirs)]
    assert [(len(dataset), dataset.num_episodes) for dataset in datasets] == [(frames, episodes)] * 2
    shown = [n for n in references if not _has_a_hidden_box(_picture(datasets[0], n)[_CONTENT], references[n])]
    assert len(shown) > len(references) / 4, "most frames have a hidden box"

    return {
        "PSNR, dB": [_psnr_db((_picture(dataset, n)[_CONTENT], references[n]) for n in shown) for dataset in datasets],
        "Size, MB": [sum(path.stat().st_size for path in root.rglob("*.*")) / 1e6 for root in (ours, theirs)],
        "Samples loaded in a CPU-s": [samples_a_cpu_s(ours), samples_a_cpu_s(theirs)],
    }


def check_face_is_hidden(root):
    """The planted face's eyes, nose and mouth must be painted over in every frame that has them."""
    dataset, (left, top, right, bottom) = _open(root), (edge // 2 for edge in inputs.FACE_FEATURES)
    for index in filter(inputs.shows_face, range(len(dataset))):
        assert _painted(_picture(dataset, index)[_CONTENT][top:bottom, left:right]).mean() > 0.99, f"frame {index}"


def check_episodes(roots, source, numbers):
    """Together the datasets must hold just these episodes of the G1 source, with their actions and last pictures."""
    expected = {}
    for number in numbers:
        table = pl.read_parquet(source / f"data/chunk-000/episode_{number:06d}.parquet")
        expected[np.array(table["action"].to_list(), np.float32).tobytes()] = number
    for root in roots:
        dataset, rows = _open(root), _rows(root).sort("index")
        assert len(dataset) == len(rows)
        for episode in rows.partition_by("episode_index"):
            number = expected.pop(np.array(episode["action"].to_list(), np.float32).tobytes())
            _psnr_db([(_picture(dataset, episode["index"][-1]), _last_picture(source, number))])
    assert not expected, f"episodes {sorted(expected.values())} are missing"


@cache
def _last_picture(source, number):
    with av.open(str(next(source.rglob(f"episode_{number:06d}.mp4")))) as container:
        container.seek(container.duration)
        *_, last = container.decode(video=0)
        return last.to_ndarray(format="rgb24")


def _rows(root):
    return pl.concat([pl.read_parquet(path) for path in root.glob("**/data/*/*.parquet")], how="diagonal_relaxed")


def share_with_a_hand(root):
    sides = (pl.col(f"valid.observation.hands.{side}.pixels").cast(pl.Boolean) for side in ("left", "right"))
    return _rows(root).select(pl.any_horizontal(sides).mean()).item()


def subtasks_in(root):
    return set(_rows(root)["language_persistent"].explode().struct.field("content"))


def _packets(root):
    """The end of each, since a muxer may put the codec's headers before a packet that it copies."""
    for path in root.rglob("*.mp4"):
        with av.open(str(path)) as container:
            yield from (bytes(packet)[-64:] for packet in container.demux(video=0) if packet.size)


def frames_in(root):
    """Of the videos in a folder."""
    return sum(1 for _ in _packets(root))


def frames_encoded(roots, source):
    """Count the frames whose packet the source does not have."""
    copied = set(_packets(source))
    return sum(packet not in copied for root in roots for packet in _packets(root))
