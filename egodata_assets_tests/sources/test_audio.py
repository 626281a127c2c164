"""Sound files."""

from types import SimpleNamespace

import av
import numpy as np
import pytest

from egodata_assets.sources.readers import audio


@pytest.mark.parametrize(("kind", "codec"), [("wav", "pcm_s16le"), ("flac", "flac")])
def test_sound_that_ends_between_two_blocks_is_truncated_and_a_streamed_file_is_not(tmp_path, kind, codec):
    def written(to):
        with av.open(to, "w", format=kind) as container:
            stream = container.add_stream(codec, rate=8000, layout="mono")
            noise = np.random.default_rng(0).integers(-9000, 9000, (1, 40_000), np.int16)
            frame = av.AudioFrame.from_ndarray(noise, format="s16", layout="mono")
            frame.sample_rate = 8000
            container.mux([*stream.encode(frame), *stream.encode()])

    written(str(path := tmp_path / "sound"))
    assert not audio.read(path, tmp_path).fault
    with av.open(str(path)) as container:
        cut_at = [packet.pos for packet in container.demux()][2]
    path.write_bytes(path.read_bytes()[:cut_at])
    assert "truncated" in audio.read(path, tmp_path).fault.cause
    with path.open("wb") as file:
        written(SimpleNamespace(write=file.write))
    assert not audio.read(path, tmp_path).fault
