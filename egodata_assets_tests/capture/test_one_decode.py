"""A clip that is made of the frames kept from the first decode is the clip that a second decode gives."""

import os
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import polars as pl
import pytest

from benchmarks.redaction import frames_of
from egodata_assets.analyzers.quality import Quality
from egodata_assets.capture import clips
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.media import scaled_frames
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.stages.streams import streams
from egodata_assets_tests import factories as make
from egodata_assets_tests.capture.test_analyzers import work as work
from egodata_assets_tests.sources.test_ros import MS, jpeg_image, mcap

SMALL = {"width": 64, "height": 48}


def noise(number, size=(160, 80)):
    return np.random.default_rng(number).integers(0, 256, (size[1], size[0], 3), np.uint8)


def wide(folder, **options):
    return make.video(folder / "a.mp4", 8, size=(160, 80), draw=noise, **options)


def turned(folder):
    make.set_display_matrix(path := wide(folder), 0, 1, -1, 0)
    return path


def bag(folder, sizes=((160, 80),) * 8):
    times_ns = [33 * MS * n for n in range(len(sizes))]
    images = [("/camera", at, jpeg_image(at, noise(n, sizes[n]))) for n, at in enumerate(times_ns)]
    return mcap(folder / "a.mcap", images)


SOURCES = {
    "bt709": lambda folder: wide(folder, tags={"colorspace": 1}),
    "turned": turned,
    "hdr": lambda folder: wide(folder, pix_fmt="yuv420p10le", tags={"color_trc": 18, "colorspace": 9}),
    "dropped frames": lambda folder: wide(folder, pts=[0, 1, 2, 5, 6, 7, 8, 9], time_base=Fraction(1, 30)),
    "60 fps": lambda folder: wide(folder, fps=60),
    "jpeg": bag,
}


def clip_of(run):
    """Gives its pictures and their histograms, and removes it from the lake."""
    (clip,) = run.clips.values()
    with av.open(str(run.lake.payload(clip, clips.VIDEO))) as container:
        pictures = [frame.to_ndarray().tobytes() for frame in container.decode(video=0)]
    run.lake.store.delete(clip.location)
    return pictures, pl.read_parquet(run.lake.payload(clip, clips.HISTOGRAMS)).rows()


def run_of(platform, capture):
    return CaptureRun(platform.lake, user_programs(), capture)


def open_frame_files():
    targets = []
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            targets.append(os.fspath(link.readlink()))
    return [target for target in targets if ".yuv" in target]


@pytest.mark.parametrize("kind", SOURCES)
def test_kept_frames_give_the_clip_that_decoding_gives(platform, tmp_path, monkeypatch, decode_here, kind):
    platform.program(export=SMALL)
    capture = platform.receive(SOURCES[kind](tmp_path), program="ego")
    with monkeypatch.context() as patches:
        patches.setattr(clips, "_decoder", lambda *_: pytest.fail("it was decoded again"))
        kept = clip_of(run_of(platform, capture))

    assert kept == clip_of(run_of(platform, capture))


def test_a_video_that_is_scaled_down_is_decoded_once_even_with_faces_hidden(platform, tmp_path, with_models, work):
    platform.program(export=SMALL)

    assert "findings:faces:head" in platform.ingest(wide(tmp_path)).records
    assert work == {"decoded": 8, "encoded": 1}


def test_a_take_whose_frames_do_not_fit_on_the_disk_is_decoded_again(platform, tmp_path, monkeypatch, work):
    monkeypatch.setattr(scaled_frames, "MAX_BYTES", 3 * 64 * 48)
    platform.program(export=SMALL)

    assert platform.ingest(wide(tmp_path)).episodes
    assert work == {"decoded": 16, "encoded": 1}


def test_the_frames_of_a_camera_that_changes_its_size_are_not_kept(platform, tmp_path, decode_here):
    platform.program(export=SMALL)
    run = run_of(platform, platform.receive(bag(tmp_path, [(160, 80)] * 7 + [(96, 96)]), program="ego"))

    assert run.result(streams)
    assert not open_frame_files()


def test_unredacted_frames_have_no_name_on_the_disk_and_end_with_their_run(platform, tmp_path, decode_here):
    platform.program(export=SMALL)
    run = run_of(platform, platform.receive(wide(tmp_path)))

    run.result(streams)
    assert [target.endswith("(deleted)") for target in open_frame_files()] == [True]
    assert run.state.episodes
    assert not open_frame_files()


@pytest.mark.slow
def test_analyzers_give_the_same_rows_on_one_core_as_on_several(platform, samples, monkeypatch, with_models):
    capture, tables = platform.receive(samples / "headworn/faces.mp4"), []
    for cores in ("1", "4"):
        monkeypatch.setenv("EGODATA_CORES", cores)
        records = run_of(platform, capture).take.camera.analyses
        faces = platform.lake.store.list(f"working/{capture}/find_faces")
        tables.append({name: record.files for name, record in records.items()})
        tables.append([platform.lake.fetch(entry.key).read_bytes() for entry in faces if "boxes" in entry.key])
        for entry in list(platform.lake.store.list(f"working/{capture}")):
            platform.lake.store.delete(entry.key)

    assert all(tables)
    assert tables[:2] == tables[2:]


def test_an_analyzer_that_fails_in_its_thread_is_named_with_its_frame(platform, tmp_path, monkeypatch, decode_here):
    monkeypatch.setenv("EGODATA_CORES", "2")
    monkeypatch.setattr(Quality, "process", lambda self, frame: [{"width": 1 // (frame.index - 3)}])

    with pytest.raises(EgodataError, match=r"`quality` failed at frame 3 \(ZeroDivisionError"):
        platform.ingest(make.video(tmp_path / "a.mp4", 30))


@pytest.mark.parametrize("steps", [[0], [3, 4], [1, 8], range(9)], ids=str)
def test_a_patched_clip_has_new_pictures_only_around_its_new_rectangles(platform, tmp_path, decode_here, steps):
    run = run_of(platform, platform.receive(make.video(tmp_path / "a.mp4", 9, size=(160, 80), draw=noise)))
    ((key, before),) = run.clips.items()
    camera, hidden = run.take.exported_cameras[key], np.array([[step, 200, 200, 264, 264] for step in steps])
    arguments = (camera, run.view, run.camera_rig.framing(camera), before.result.encoding, None, hidden)

    after = clips.build_clip(run.lake, run.id, *arguments, clips.PaintedClip(before, hidden[:0]))

    old, new = (list(frames_of(run.lake.payload(clip, clips.VIDEO))) for clip in (before, after))
    assert [n for n, picture in enumerate(new) if picture[204:260, 204:260].std() < 5] == list(steps)
    is_same = [np.array_equal(*pair) for pair in zip(old, new, strict=True)]
    assert all(same for n, same in enumerate(is_same) if n // 2 not in {step // 2 for step in steps})
    assert max(np.abs(a[:190].astype(int) - b[:190]).mean() for a, b in zip(old, new, strict=True)) < 4
    histograms = pl.read_parquet(run.lake.payload(after, clips.HISTOGRAMS))
    run.lake.store.delete(after.location)
    whole = clips.build_clip(run.lake, run.id, *arguments)
    assert after.result == whole.result
    assert histograms.equals(pl.read_parquet(run.lake.payload(whole, clips.HISTOGRAMS)))
