"""The streams and columns of a capture that were read, and that its program does not export."""

import re
from collections.abc import Iterator

import polars as pl

from egodata_assets.analyzers.base import FRAME
from egodata_assets.capture.streams.take import Signal, Take
from egodata_assets.capture.timeline.features import columns_for
from egodata_assets.capture.timeline.native import default_columns
from egodata_assets.core.errors import some_of
from egodata_assets.core.records.hands import Hands
from egodata_assets.core.records.state import Unexported
from egodata_assets.core.records.timeline import View
from egodata_assets.sources.readers import steps

_TIMES = ("time_ns", "header_ns", "arrival_ns", "wall_arrival_ns", "host_time_ns")


def unexported(take: Take, view: View, hands: Hands | None) -> Iterator[Unexported]:
    """Yield the streams that were read but are not exported, and the unexported columns of those that are."""
    exported_whole = {*view.tables, *(camera.name for camera in take.exported_cameras.values())}
    exported_whole |= {name for key, name in take.map_streams.items() if key in (*view.depths, *view.segmentations)}
    exported_whole |= {*(hands.streams if hands else ())}
    for table in (table for table in take.hand_tables if table.name not in exported_whole):
        yield Unexported(
            name=table.name, reason="the hands come from elsewhere" if hands else "the program has no `hands`"
        )
    # A dataset's column may be a stream by itself, and also a part of the state or the action.
    featured = [
        take.signals[feature.stream].stream for feature in view.features.values() if feature.stream in take.signals
    ]
    joined = {column for stream in featured if stream.clock == steps.CLOCK for column in stream.sources}
    for name, signal in take.signals.items():
        is_sound = signal.kind == "audio"
        if name in exported_whole or not signal.stream.samples or signal.kind == "timestamps":
            continue
        if is_sound and take.program.export.audio:
            continue
        keys = [key for key, feature in view.features.items() if feature.stream == name]
        in_parquet = set(default_columns(signal) if name in view.streams else ())
        if not keys and signal.stream.sources and joined.issuperset(signal.stream.sources):
            continue
        if not keys:
            holds = signal.kind if signal.kind in ("state", "action") else "samples"
            if name == "other":  # a dataset's leftover columns; the name alone would say nothing
                name += f" ({some_of(dict.fromkeys(re.sub(r'[.][0-9]+$', '', c) for c in signal.numeric_columns), 6)})"
            is_outranked = hands and signal.camera and signal.stream.label == "hands"
            reason = "the hands come from elsewhere" if is_outranked else _reason(signal)
            yield Unexported(name=name, reason=reason, holds=holds, in_parquet=bool(in_parquet))
        elif not signal.tick_hz:
            exported = {c for key in keys if key in take.features for c in columns_for(signal, take.features[key], key)}
            exported |= {FRAME} if signal.camera else set()  # it only places an analyzer's rows
            if remaining := [
                c
                for c in pl.read_parquet_schema(signal.table)
                if c not in (*exported, *_TIMES, signal.stream.skipped_when)
            ]:
                columns = f"{some_of(remaining, 6)} of {name}"
                yield Unexported(name=columns, reason="no feature has them", in_parquet=in_parquet >= set(remaining))


def _reason(signal: Signal) -> str:
    if signal.stream.picture:
        return "it is not under `export.cameras`"
    keys = {"audio": "`export.audio` is off", "depth": "it is not under `export.depth`"}
    keys["segmentation"] = "it is not under `export.segmentation`"
    return keys.get(signal.kind, "it is not under `export.features` or `export.tables`")
