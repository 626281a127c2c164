"""Writes videos and tables as shards: files that fill to a size and then roll over."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from egodata_assets.core.media.splice import Shard, pieces_of
from egodata_assets.core.records.timeline import Codec
from egodata_assets.release.footage import DepthFootage, Footage

_MAPS_AT_A_TIME = 256
_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])  # as Hugging Face's `datasets` stores one


class VideoShards:
    """The video files of one camera."""

    def __init__(self, path_of: Callable[[int], Path], file_mb: float, codec: Codec = "h264") -> None:
        self._path_of, self._file_bytes, self._codec = path_of, file_mb * 2**20, codec
        self._files = 0
        self._shard: Shard | None = None

    def add(self, footage: Footage, scratch: Path) -> tuple[int, range]:
        """Append an episode, and return its file's number and its frames in that file. It never spans two files."""
        splice, shard = pieces_of(footage.video, footage.clip, footage.frames, scratch, self._codec), self._shard
        expected_bytes = footage.video.stat().st_size * len(footage.frames) / footage.clip.frames
        if not shard or not shard.takes(splice.header) or shard.size_bytes + expected_bytes > self._file_bytes:
            self.close()
            self._shard = shard = Shard(self._path_of(self._files), footage.clip.rate_hz, splice.header)
            self._files += 1
        first = shard.frames
        for piece in splice.pieces:
            shard.append(*piece)
        return self._files - 1, range(first, shard.frames)

    def close(self) -> None:
        """Close the current file."""
        shard, self._shard = self._shard, None
        if shard:
            shard.close()


class TableShards:
    """The Parquet files of a table of steps."""

    def __init__(self, path_of: Callable[[int], Path], file_mb: float) -> None:
        self._path_of, self._file_bytes = path_of, file_mb * 2**20
        self._files = self._size_bytes = 0
        self._writer: pq.ParquetWriter | None = None

    def add(self, table: pa.Table, depths: Mapping[str, DepthFootage]) -> int:
        """Append an episode's steps, and return their file's number. Depth maps are large, so are read in batches."""
        batch_size = _MAPS_AT_A_TIME if depths else len(table)
        for first in range(0, len(table), batch_size):
            steps, rows = range(len(table))[first : first + batch_size], table.slice(first, batch_size)
            for key, maps in depths.items():
                rows = rows.append_column(key, pa.array([{"bytes": png} for png in maps.pngs(steps)], _IMAGE))
            if self._writer is None or (not first and self._size_bytes + rows.nbytes > self._file_bytes):
                self.close()
                self._path_of(self._files).parent.mkdir(parents=True, exist_ok=True)
                self._writer, self._size_bytes = pq.ParquetWriter(self._path_of(self._files), rows.schema), 0
                self._files += 1
            self._writer.write_table(rows)
            self._size_bytes += rows.nbytes
        return self._files - 1

    def close(self) -> None:
        """Close the current file."""
        writer, self._writer = self._writer, None
        if writer:
            writer.close()


def close_all(*shards: VideoShards | TableShards) -> None:
    """Close all of these shards, even if closing one fails."""
    with ExitStack() as stack:
        for shard in shards:
            stack.callback(shard.close)
