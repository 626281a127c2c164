"""Reads the microphones of an Aria recording: 7 channels at 48 kHz on Gen 1, and 8 at 16 or 48 kHz on Gen 2."""

from typing import Any

import numpy as np
import pyarrow as pa
from av import AudioFrame
from numpy.typing import NDArray

from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.sources.readers import audio
from egodata_assets.sources.readers.aria_sensors import Sensor


def microphone(configuration: Any) -> Sensor:
    """Return the sensor whose rows have each block's levels, as the rows of any other sound do."""

    def values(sample: Any) -> list[Any]:
        data, record = sample.audio_data_and_record()
        channels = _channels(data, record, configuration)
        count, rate_hz = channels.shape[1], configuration.sample_rate
        # Aria stamps a block with the time of its last sample.
        return [count, record.audio_muted, *audio.levels_of(channels, rate_hz), (count - 1) * NS_PER_S // rate_hz]

    units = {"block_samples": "1", "muted": "1", "rms": "full scale", "peak": "full scale"}
    return Sensor("audio", units, values, other_fields=(*audio.SHAPE_FIELDS, pa.field(audio.BEGAN_BEFORE, pa.int64())))


def mono_block(data: Any, record: Any, configuration: Any) -> AudioFrame:
    """Return a block as the mean of its microphones. FFmpeg would take them for surround sound, and drop one."""
    block = AudioFrame.from_ndarray(_channels(data, record, configuration).mean(axis=0)[None], "fltp", "mono")
    block.sample_rate = configuration.sample_rate
    return block


def _channels(data: Any, record: Any, configuration: Any) -> NDArray[np.float32]:
    """Return a row for each microphone, from -1 to 1. A block that the device marks as muted is silent."""
    values, count = np.array(data.data, np.float32), configuration.num_channels
    if not (values.size and count and configuration.sample_rate and data.max_amplitude > 0):
        raise ValueError("a block of sound is empty")
    scale = 0 if record.audio_muted else 1 / (data.max_amplitude + 1)
    return values.reshape(-1, count).T * np.float32(scale)
