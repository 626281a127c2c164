"""Takes whose every frame and row says whose it is, and searches for those in a folder."""

import io
from contextlib import suppress

import av
import polars as pl

from egodata_assets_tests import factories as make


def take_of(folder, number, **keys):
    """Its frames are stamped from 1000 times its number, and each force is NUMBER77.25 or a little more."""
    force = {"path": "force.csv", "clock": "head", "kind": "force", "time": {"column": "t", "unit": "ms"}}
    manifest = {"id": f"k{number}", "task": f"Task {number}", "streams": {"head": "take.mp4", "force": force}}
    make.capture_folder(folder, manifest | keys, first=1000 * number)
    forces = [100 * number + 77.25 + n % 7 for n in range(1000)]
    pl.DataFrame({"t": range(1000), "fz": forces}).write_csv(folder / "force.csv")
    return folder


def unpacked(data):
    """A Parquet file is compressed, so its values are added as text."""
    return data + repr(pl.read_parquet(data).to_dicts()).encode() if data.startswith(b"PAR1") else data


def contents_of(folder):
    return {str(path.relative_to(folder)): unpacked(path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


def stamps_of(files):
    stamps = set()
    for data in (data for data in files if data[4:8] == b"ftyp"):
        with suppress(av.FFmpegError), av.open(io.BytesIO(data)) as container:
            stamps |= {make.read_stamp(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)}
    return stamps


def stamps_in(folder):
    return stamps_of(contents_of(folder).values())
