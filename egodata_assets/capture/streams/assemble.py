"""Reads each of a capture's files with its reader, and gives the streams their names and clocks.

A reading depends only on bytes and parser settings, so changing a threshold or other metadata decodes nothing again.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import takewhile
from pathlib import PurePosixPath

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest.custody import Custody, files_at, manifest_bytes, recordings_among
from egodata_assets.capture.ingest.datasets import default_keys
from egodata_assets.capture.streams.files import ReadFile, SourceFile, read_chapters, read_file
from egodata_assets.capture.streams.take import MAIN_NAMES, Signal, Take
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import Origin, slug
from egodata_assets.core.records.manifest import Manifest, StreamSource
from egodata_assets.core.records.provenance import ProvenanceKind
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.streams import ARIA_CLOCK, OWN_LABEL, TIMECODE, VIDEO_CLOCK, Stream, Unread
from egodata_assets.sources.readers import (
    hand_tables,
    id_maps,
    image_sequences,
    is_gcsv,
    reader_for,
    reader_named,
    ros,
    sensor_tables,
    sidecar_reader,
    tick_logs,
    video,
)
from egodata_assets.sources.readers.accounting import unread_file
from egodata_assets.sources.readers.base import Reader
from egodata_assets.sources.readers.game_session import ACTIONS, SPARSE_LOGS
from egodata_assets.sources.readers.layouts import Recording, recordings_in
from egodata_assets.sources.readers.outcomes import outcome_of_path
from egodata_assets.sources.readers.rows import column_name

VERSION = 6


type BeforeReading = Callable[[str, Mapping[str, StreamSource], Sequence[SourceFile]], None]


def read_take(lake: Lake, custody: Custody, program: Program, before_reading: BeforeReading = lambda *_: None) -> Take:
    """Read a capture's streams.

    `before_reading` is called for each source with its name, all the sources, and its chapters.
    """
    manifest, arrived = custody.manifest, custody.revision.files
    tick_hz = manifest.engine.tick_hz if manifest.engine else None
    take, sources = Take(manifest, program, default_keys=default_keys(custody.dataset_location)), sources_of(custody)
    for name, source in sources.items():
        reader = _reader_of(name, source, custody)
        if reader is None:
            take.without_reader.append(source.path)
            continue
        files = _files_of(custody, source, reader, _settings(name, source, reader, custody, program))
        before_reading(name, sources, files)
        take.files.append(file := read_chapters(lake, custody.id, files))
        for stream in file.reading.streams:
            signal = _signal(lake, name, source, stream, file, tick_hz if reader is tick_logs.LOG_READER else None)
            if reader is hand_tables.READER:
                take.hand_tables.append(signal)
                continue
            signal = replace(signal, origin=_origin_by_provenance(signal, manifest))
            if signal.name in take.signals or (signal.name != name and signal.name in sources):
                signal = replace(signal, name=f"{name}.{signal.name}")
            take.signals[signal.name] = signal
    present = (path for path in manifest.calibration_paths if path in arrived)
    take.calibrations.update(manifest_bytes(lake, arrived, present))
    lookup = None
    if manifest.engine and (path := manifest.engine.pts_to_tick) and path in arrived:
        table = SourceFile(path, {path: arrived[path]}, tick_logs.LOOKUP_READER, {"tick": program.game.tick})
        file = read_file(lake, custody.id, table)
        take.files.append(file)
        for stream in file.reading.streams:
            lookup = Signal(path, path, stream.kind, stream.clock, Origin.SIM_TRUTH, stream, file, tick_hz, lake)
    take.unread_files.extend(_unread_files(custody, take))
    earlier_states = partial(_states_latest_first, lake, custody.id)
    return replace(take, signals=_with_clocks(take.signals, sources), lookup=lookup, earlier_states=earlier_states)


def _unread_files(custody: Custody, take: Take) -> Iterator[Unread]:
    """Yield the uploaded files that were given to no reader, with the reason."""
    revision = custody.revision
    taken = {*revision.manifests, *take.calibrations}
    for file in take.files:
        is_inside = file.reader.takes_folder and not revision.part
        taken |= {f"{file.path}/{name}" if is_inside else name for name in file.originals}
    for path in (path for path in revision.files if path not in taken):
        if path in take.without_reader:
            yield Unread(name=path, reason="a table needs `time` in the manifest, and pictures `fps`")
        elif path.rpartition("/")[0] not in take.without_reader:
            yield unread_file(path, "the manifest does not list it")
    for folder in (path for path in take.without_reader if path not in revision.files):
        yield Unread(name=folder, reason="a folder of pictures needs `fps` in the manifest")
    yield from (Unread(name=path, reason="it is a link out of the capture") for path in revision.outside_links)
    for pattern in revision.part.passed_over if revision.part else ():
        yield unread_file(pattern, "it is part of no episode")


def _states_latest_first(lake: Lake, capture: str) -> Iterator[CaptureState]:
    log = ledger.states(capture)
    return (lake.require(lake.numbered(log, number), CaptureState) for number in range(lake.last_number(log), 0, -1))


def sources_of(custody: Custody) -> dict[str, StreamSource]:
    """Return the manifest's streams that have arrived. If it lists none, name the uploaded recordings instead."""
    sources = _arrived_sources(custody)
    if custody.manifest.camera_fixed and sources:
        main = next(name for name in (*MAIN_NAMES, *sources) if name in sources)
        sources[main] = sources[main].model_copy(update={"fixed": True})
    return sources


def _arrived_sources(custody: Custody) -> dict[str, StreamSource]:
    revision = custody.revision
    if revision.part:
        return {} if custody.missing else {"dataset": StreamSource.model_construct(path=revision.part.recordings[0])}
    if custody.manifest.streams:
        return {
            name: source for name, source in custody.manifest.streams.items() if files_at(source.path, revision.files)
        }
    paths = recordings_among(revision.files, revision.manifests, custody.stated)
    recordings = recordings_in(paths) or [Recording(path) for path in paths if not revision.manifests]
    sources: dict[str, StreamSource] = {}

    def add(name: str, path: str, chapters: Sequence[str] = ()) -> None:
        source = StreamSource.model_construct(path=path, chapters=tuple(chapters))
        sources[f"{name}-{len(sources)}" if name in sources else name] = source

    for recording in recordings:
        add(
            "head" if len(recordings) == 1 else slug(PurePosixPath(recording.path).stem),
            recording.path,
            recording.chapters,
        )
        for path in recording.sidecars:
            stem = hand_tables.KIND if hand_tables.is_hand_table(path) else PurePosixPath(path).stem
            add("imu" if is_gcsv(path) else stem, path)
    return sources


def _reader_of(name: str, source: StreamSource, custody: Custody) -> Reader | None:
    if custody.revision.part:
        return reader_named(custody.revision.part.reader)
    if source.path not in custody.revision.files:
        return image_sequences.READER if source.fps else None
    if source.kind == hand_tables.KIND:
        return hand_tables.READER
    if source.time:
        return sensor_tables.TABLE_READER
    if custody.manifest.engine and PurePosixPath(source.path).suffix.lower() in (".jsonl", ".ndjson", ".json"):
        return tick_logs.LOG_READER
    # The video reader goes by content, and says so if this is no recording.
    return reader_for(source.path) or (video.READER if name in MAIN_NAMES else sidecar_reader(source.path))


def _settings(name: str, source: StreamSource, reader: Reader, custody: Custody, program: Program) -> dict[str, str]:
    settings = {"part": custody.revision.part.name} if custody.revision.part else {}
    if reader.takes_rate and program.source_rate_hz:
        settings["rate_hz"] = str(program.source_rate_hz)
    if reader.takes_channel_order and custody.manifest.channel_order:
        settings["channel_order"] = custody.manifest.channel_order
    if reader.takes_segmentation and (
        named := sorted(filter(None, (s.stream for s in program.export.segmentation.values())))
    ):
        settings[id_maps.KIND] = json.dumps(named)
    if reader in ros.READERS and custody.manifest.time_by_arrival:
        settings["time_by_arrival"] = custody.manifest.time_by_arrival
    if reader.takes_folder_outcome and (outcome := outcome_of_path(custody.revision.source)):
        settings["folder_outcome"] = str(outcome)
    if reader is sensor_tables.TABLE_READER and source.time:
        settings |= source.time.model_dump()
    if reader is image_sequences.READER:
        settings |= {
            "fps": str(source.fps),
            "kind": source.kind if source.kind in image_sequences.LOSSLESS_KINDS else "video",
        }
    if reader is tick_logs.LOG_READER:
        game = program.game
        row_filters = {"agent": game.agent, "view": game.view} if name not in SPARSE_LOGS else {}
        settings |= {
            "tick": game.tick,
            **{key: f"{row_filter.field}={row_filter.value}" for key, row_filter in row_filters.items() if row_filter},
        }
        settings |= {"duration": game.duration_ticks} if game.duration_ticks and name == ACTIONS else {}
    return settings


def _files_of(custody: Custody, source: StreamSource, reader: Reader, settings: dict[str, str]) -> list[SourceFile]:
    arrived = custody.revision.files
    if reader.takes_folder:
        inside = arrived if custody.revision.part else files_at(source.path, arrived)
        originals = {name: checksum for name, checksum in inside.items() if name not in custody.revision.manifests}
        title = custody.revision.source.rpartition("/")[2] if custody.revision.part else source.path
        return [SourceFile(title, originals, reader, settings)]
    paths = (source.path, *takewhile(arrived.__contains__, source.chapters if reader is video.READER else ()))
    return [SourceFile(path, {path: arrived[path]}, reader, settings) for path in paths]


def _signal(
    lake: Lake, name: str, source: StreamSource, stream: Stream, file: ReadFile, tick_hz: Fraction | None
) -> Signal:
    if stream.label == OWN_LABEL:
        units = stream.units | {column_name(column): unit for column, unit in source.units.items()}
        stream = stream.model_copy(
            update={"kind": source.kind or stream.kind, "units": units, "frame": source.frame or stream.frame}
        )
    from_engine = tick_hz is not None and name != ACTIONS
    # A manifest can call a measurement a guess, but not a device's estimate a measurement.
    stated = source.origin if stream.origin is Origin.MEASURED and source.origin is not Origin.MEASURED else None
    return Signal(
        name=name if stream.label == OWN_LABEL else stream.label,
        source=name,
        kind=name if tick_hz else stream.kind,
        clock=stream.clock if tick_hz else f"{name}.{stream.clock}",
        origin=stated or (Origin.SIM_TRUTH if from_engine else stream.origin),
        stream=stream,
        file=file,
        tick_hz=tick_hz,
        lake=lake,
        stated=source,
    )


def _origin_by_provenance(signal: Signal, manifest: Manifest) -> Origin:
    """Return a stream's origin. Simulated or generated data is never `measured`, whatever its file says."""
    provenance_kind = manifest.provenance and manifest.provenance.kind
    if provenance_kind is ProvenanceKind.GENERATION:
        return Origin.GENERATED if signal.stream.picture or signal.kind in ("depth", "audio") else Origin.ESTIMATE
    # A game's picture and its player's presses are real, and its engine's logs are truth already.
    is_simulated = provenance_kind and not provenance_kind.is_real and not manifest.engine
    return Origin.SIM_TRUTH if is_simulated and signal.origin is Origin.MEASURED else signal.origin


def _with_clocks(signals: dict[str, Signal], sources: dict[str, StreamSource]) -> dict[str, Signal]:
    """Assign the streams' clocks. Files share one only if both name the same clock, or one names the other."""
    of_source = {signal.source: signal.clock for signal in reversed(signals.values())}
    by_name = of_source | {name: signal.clock for name, signal in signals.items()}
    # A recording's timecode is a second clock to map onto, not another name for its own.
    recorders = {s.source: s.file.reading for s in signals.values() if s.stream.picture or s.kind == "audio"}
    stated = {
        of_source[name]: source.clock
        for name, source in sources.items()
        if source.clock and name in of_source
        if name not in recorders or source.clock not in (TIMECODE, *recorders[name].other_clocks)
    }
    # A sidecar is on the clock of the one recording that it can have been computed from.
    for sidecar_clock, recording_clock in ((ARIA_CLOCK, ARIA_CLOCK), (VIDEO_CLOCK, "presentation")):
        owners = {s.source for s in signals.values() if s.stream.clock == recording_clock and s.stream.picture}
        if len(owners) == 1:
            stated = {s.clock: next(iter(owners)) for s in signals.values() if s.stream.clock == sidecar_clock} | stated

    def resolved(clock: str) -> str:
        for _ in sources:  # bounded, in case the names form a cycle
            if clock not in stated or by_name.get(stated[clock]) == clock:
                break
            clock = by_name.get(stated[clock]) or stated[clock]
        return clock

    clocks = {name: signal.clock if signal.tick_hz else resolved(signal.clock) for name, signal in signals.items()}
    # Drop the source's prefix from a clock's name where that leaves it unique.
    short = {
        clock: clock.partition(".")[2] if clock.partition(".")[0] in sources else clock for clock in clocks.values()
    }
    names = {
        clock: name if name != "own" and list(short.values()).count(name) == 1 else clock
        for clock, name in short.items()
    }
    return {name: replace(signal, clock=names[clocks[name]] or clocks[name]) for name, signal in signals.items()}
