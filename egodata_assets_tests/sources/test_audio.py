"""Sound files."""

from types import SimpleNamespace

import av
import numpy as np
import pytest

from egodata_assets.sources.readers import audio


def write_noise(to, kind, codec, rate_hz=8000, **options):
    with av.open(to, "w", format=kind, container_options=options) as container:
        stream = container.add_stream(codec, rate=rate_hz, layout="mono")
        noise = np.random.default_rng(0).integers(-9000, 9000, (1, 5 * rate_hz), np.int16)
        frame = av.AudioFrame.from_ndarray(noise, format="s16", layout="mono")
        frame.sample_rate = rate_hz
        container.mux([*stream.encode(frame), *stream.encode()])


def starts_of_blocks(path):
    with av.open(str(path)) as container:
        return sorted({packet.pos for packet in container.demux() if packet.pos})


@pytest.mark.parametrize(
    ("kind", "codec", "rate_hz"),
    [
        ("wav", "pcm_s16le", 8000),
        ("flac", "flac", 8000),
        ("mp3", "libmp3lame", 8000),
        ("mp3", "libmp3lame", 44_100),
        ("ogg", "libopus", 8000),
    ],
)
def test_sound_that_is_cut_is_damaged_and_a_streamed_file_is_not(tmp_path, kind, codec, rate_hz):
    write_noise(str(path := tmp_path / "sound"), kind, codec, rate_hz)
    whole, starts = path.read_bytes(), starts_of_blocks(path)
    assert not audio.read(path, tmp_path).fault

    for cut_at in (starts[len(starts) // 2], len(whole) // 2, len(whole) - 10):
        path.write_bytes(whole[:cut_at])
        try:
            fault = audio.read(path, tmp_path).fault
        except audio.ReadError as error:
            fault = error.fault
        assert fault.kind == "damaged"

    with path.open("wb") as file:
        write_noise(SimpleNamespace(write=file.write), kind, codec, rate_hz)
    assert not audio.read(path, tmp_path).fault


def test_half_an_rf64_file_and_an_ogg_that_ends_in_zeros_are_damaged(tmp_path):
    for kind, codec, options, filler in (("wav", "pcm_s16le", {"rf64": "always"}, b""), ("ogg", "libopus", {}, b"\0")):
        write_noise(str(path := tmp_path / kind), kind, codec, **options)
        assert not audio.read(path, tmp_path).fault

        whole, starts = path.read_bytes(), starts_of_blocks(path)
        path.write_bytes(whole[: starts[len(starts) // 2]] + filler * len(whole))
        assert audio.read(path, tmp_path).fault.kind == "damaged"


def test_an_mp3_that_states_no_length_is_truncated_only_if_it_ends_inside_a_frame(tmp_path):
    write_noise(str(path := tmp_path / "sound"), "mp3", "libmp3lame", write_xing="0", write_id3v1="1")
    assert not audio.read(path, tmp_path).fault

    path.write_bytes(path.read_bytes()[: starts_of_blocks(path)[20] + 30])
    assert "truncated" in audio.read(path, tmp_path).fault.cause
