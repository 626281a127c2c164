"""Aria's microphones, against what projectaria-tools reads from the same file."""

from types import SimpleNamespace

import av
import numpy as np
import polars as pl
import pytest

from egodata_assets.capture.timeline.sync.signals import Modality, sync_signals
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.sources.readers import aria, aria_sound
from egodata_assets_tests.privacy.test_redaction import sound_of

RATE_HZ = 16_000


@pytest.fixture(scope="module")
def recording(samples):
    """The file, its samples with a column for each microphone, and the times of those and of the first frame."""
    from projectaria_tools.core import data_provider

    provider = data_provider.create_vrs_data_provider(str(path := samples / "aria/gen2_hands.vrs"))
    microphones, camera = map(provider.get_stream_id_from_label, ("mic", "camera-rgb"))
    blocks = [provider.get_audio_data_by_index(microphones, n) for n in range(provider.get_num_data(microphones))]
    return SimpleNamespace(
        path=path,
        samples=np.concatenate([data.data for data, _ in blocks]).reshape(-1, 8),
        times_ns=np.concatenate([record.capture_timestamps_ns for _, record in blocks]),
        first_frame_ns=provider.get_image_data_by_index(camera, 0)[1].capture_timestamp_ns,
    )


def test_each_block_has_its_level_and_its_start(recording, tmp_path):
    reading = aria.read(recording.path, tmp_path)
    table = pl.read_parquet(tmp_path / next(each for each in reading.streams if each.kind == "audio").table)
    assert table["peak"].to_list() == pytest.approx(np.abs(recording.samples).reshape(15, -1).max(axis=1) / 2**15)
    assert (table["time_ns"] - table["began_before_ns"]).to_list() == recording.times_ns[::320].tolist()
    assert not any("mic" in unread.name for unread in reading.unread)


def test_it_leaves_only_when_asked_and_then_starts_at_the_first_frame(platform, recording):
    platform.program(privacy={"redact": []})
    capture = platform.ingest(recording.path, id="walk").id
    assert not (platform.folder(platform.export()) / "audio").exists()
    platform.program(privacy={"redact": [], "speech": "mute"}, export={"audio": True})
    assert platform.judge(capture).privacy.unverified == ()

    written = sound_of(platform.folder(platform.export(version="2")) / "audio/train/walk.000.wav")

    first = np.searchsorted(recording.times_ns, recording.first_frame_ns)
    expected = recording.samples.mean(axis=1)
    assert min(np.abs(written[:4000] - expected[start:][:4000]).max() for start in (first - 1, first)) <= 0.5


def test_gen1_is_32_bits_and_a_block_that_the_wearer_muted_is_silent():
    data = SimpleNamespace(data=[2**30, 0, 0, 0, 0, 0, 2**30] * 4, max_amplitude=2**31 - 1)
    configuration = SimpleNamespace(num_channels=7, sample_rate=48_000)
    heard, muted = (aria_sound.mono_block(data, SimpleNamespace(audio_muted=n), configuration) for n in (0, 1))
    assert heard.to_ndarray()[0].tolist() == pytest.approx([1 / 7] * 4)
    assert not muted.to_ndarray().any()


def test_speech_as_quiet_as_a_bystanders_is_muted(platform, recording, samples, monkeypatch):
    with av.open(str(samples / "headworn/neon/scene.mp4")) as container:
        resampler = av.AudioResampler("flt", "mono", RATE_HZ)
        heard = [each.to_ndarray()[0] for block in container.decode(audio=0) for each in resampler.resample(block)]
    speech = np.concatenate(heard)[30_400:76_800]
    quiet = (speech / speech.std() * 8).round().astype(np.int16)  # a quiet room has about 6 on this device
    monkeypatch.setattr("egodata_assets.capture.privacy.sound.samples_of", lambda *_: quiet.copy())
    platform.program(privacy={"redact": [], "speech": "mute"}, export={"audio": True})
    platform.ingest(recording.path, id="walk")
    assert not sound_of(platform.folder(platform.export()) / "audio/train/walk.000.wav").any()


def test_sync_gets_its_loudness_from_the_first_sample_on(platform, recording):
    take = CaptureRun(platform.lake, user_programs(), platform.receive(recording.path)).timeline.take
    (sound,) = (each for each in sync_signals(take) if each.sense is Modality.SOUND)
    rows, stamps_ns = sound.signal.stamps
    trace = sound.trace(rows, (stamps_ns - recording.times_ns[0]) / 1e9)
    assert trace.edges_s == pytest.approx(np.arange(300) / 1000, abs=1e-5)
