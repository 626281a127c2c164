"""Gates on what the files contain, with each stream on its own clock."""

import re
from collections.abc import Iterator

from egodata_assets.capture.streams.take import Take
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.programs import MAIN_CAMERA
from egodata_assets.core.records.base import Origin
from egodata_assets.core.records.checks import Disposition, Family
from egodata_assets.core.records.streams import FaultKind
from egodata_assets.core.records.time import to_s
from egodata_assets.gates.channel_order import order_finding, unused_orders
from egodata_assets.gates.subjects import MeasuredTake
from egodata_assets.sources.readers.game_session import ACTIONS, SPARSE_LOGS

GATES = Gates["MeasuredTake"](Family.SIGNAL)
AGAIN = "Record the take again."


def _faults(take: Take, kind: FaultKind) -> Iterator[Finding]:
    for file in take.files:
        if (fault := file.reading.fault) and fault.kind is kind:
            read = file.reading.decoded_samples
            yield Finding(
                False, fault.about(file.path), read, file.reading.declared_samples, evidence=(file.record.location,)
            )


@GATES.gate(Disposition.REJECT, "Ingest a video, or another kind of source that the manual's Sources page lists.")
def recording(measured: MeasuredTake) -> Iterator[Finding]:
    """Each file is a recording of a kind that can be read."""
    yield from _faults(measured.take, FaultKind.NOT_A_RECORDING)
    if known := [file.path for file in measured.take.files if file.reading.streams and file.reader.suffixes]:
        yield Finding(True, f"Read as a recording: {some_of(known)}.", len(known))


@GATES.gate(
    Disposition.REPEAT, "If the device has a complete copy, ingest that with `--id {id}`. If not, record it again."
)
def complete_decoding(measured: MeasuredTake) -> Iterator[Finding]:
    """Every frame and record that a file declares is there, and decodes without an error."""
    yield from _faults(measured.take, FaultKind.DAMAGED)
    for file in measured.take.files:
        if not file.reading.fault and (declared := file.reading.declared_samples) is not None:
            read = file.reading.decoded_samples
            message = f"{file.path}: all {counted(read, 'sample')} decode."
            yield Finding(True, message, read, declared, population="every sample", evidence=(file.record.location,))


@GATES.gate(Disposition.UNVERIFIED, "Take `all_tracks_read` out of the program's required checks.", version=2)
def all_tracks_read(measured: MeasuredTake) -> Iterator[Finding]:
    """Every file, track, topic and column that holds samples was read. The rest stays in the original, and is named."""
    take = measured.take
    unread = [f"{item.file or ''} {item}".lstrip() for item in take.unread if item.holds != "description"]
    if unread:
        yield Finding(None, f"Kept in the original, but not read: {some_of(unread, 12)}.", len(unread), 0)
    elif not take.files or not measured.is_whole or any(file.reading.fault for file in take.files):
        return  # another gate reports what is missing
    elif unlisted := [file.path for file in take.files if not file.reading.is_accounted]:
        yield Finding(None, f"The reader of {some_of(unlisted)} does not list a file's tracks, so some may be unread.")
    else:
        described = some_of(dict.fromkeys(item.name for item in take.unread), 12)
        yield Finding(
            True, "Every track was read." + f" Metadata that was not read: {described}." * bool(described), 0, 0
        )


@GATES.gate(Disposition.QUARANTINE, "Fix the file, then ingest it again with `--id {id}`.")
def valid_rows(measured: MeasuredTake) -> Iterator[Finding]:
    """No file crashes or hangs its reader. Every row of a log parses and has a time, and no two contradict."""
    yield from _faults(measured.take, FaultKind.BAD_ROWS)
    for name, signal in measured.take.signals.items():
        if faults := signal.stream.row_faults:
            single = name == ACTIONS or (signal.stream.one_per_tick and name not in SPARSE_LOGS)
            count = faults.contradicting if single else 0
            message = f"{faults.first_contradiction}. Keep one row for each tick." if count else "every row is valid."
            population = counted(signal.stream.samples, "row")
            yield Finding(not count, f"{signal.file.path}: {message}", count, 0, name, population, signal.evidence)


@GATES.gate(Disposition.QUARANTINE, "Name it with `egodata amend {id} --set master=STREAM --why TEXT`.")
def main_camera(measured: MeasuredTake) -> Iterator[Finding]:
    """It is clear which camera is the main one, and `master` names a stream."""
    take = measured.take
    master, intact = take.manifest.master, measured.is_whole and not any(file.reading.fault for file in take.files)
    if master and not take.master and take.signals and intact:
        yield Finding(False, f"`master` is {master!r}, but the streams are {some_of(take.signals, 20)}.", master)
    elif take.camera:
        yield Finding(True, f"The main camera is {take.camera.name}.", take.camera.name)
    elif take.cameras and intact:
        yield Finding(False, f"Any of {some_of(take.cameras)} could be the main camera.", [*take.cameras])


@GATES.gate(Disposition.REPEAT, "Record the take again with that stream enabled.")
def required_streams(measured: MeasuredTake) -> Iterator[Finding]:
    """Each stream that the program requires or exports has samples: a game's actions, and by default a camera."""
    take, program = measured.take, measured.program
    if not measured.is_whole or any(
        file.reading.fault and file.reading.fault.kind is not FaultKind.NO_READER for file in take.files
    ):
        return  # another gate names the cause, and a better upload may bring the stream
    required = [MAIN_CAMERA] if MAIN_CAMERA not in program.streams or not (take.lead or take.cameras) else []
    required += [ACTIONS] if take.manifest.engine else []
    exported = {f"observation.images.{name}": stream for name, stream in program.export.cameras.items()}
    exported |= take.map_streams
    exported |= {key: take.features[key].stream if key in take.features else key for key in program.export.features}
    required += [stream for key, stream in exported.items() if key not in program.export.optional]
    required += [name for name, request in program.streams.items() if request.required]
    present = {name for name, signal in take.signals.items() if signal.stream.samples}
    present |= {MAIN_CAMERA} if take.cameras else set()
    required = list(dict.fromkeys(required))
    absent = [name for name in required if name not in present]
    message = (
        f"Required streams are absent or empty: {', '.join(absent)}." if absent else "Every required stream is present."
    )
    yield Finding(not absent, message, [name for name in required if name in present], [*required])


@GATES.gate(Disposition.REJECT, "Record it with a sensor, or use a program that lists it under `may_be_estimated`.")
def measured_origin(measured: MeasuredTake) -> Iterator[Finding]:
    """A stream under the program's `must_be_measured` is a measurement or a simulator's truth, not an estimate."""
    for name in measured.program.must_be_measured:
        if signal := measured.take.named(name):
            is_measured = signal.origin in (Origin.MEASURED, Origin.SIM_TRUTH)
            message = f"The origin of {signal.name} is `{signal.origin}`" + (
                "." if is_measured else ", and it must be measured."
            )
            yield Finding(is_measured, message, str(signal.origin), str(Origin.MEASURED), signal.name)


@GATES.gate(Disposition.REPAIR)
def stated_origin(measured: MeasuredTake) -> Iterator[Finding]:
    """A stream that the manifest calls `measured` is not simulated or estimated. If it is, it is relabelled."""
    for name, signal in measured.take.signals.items():
        if signal.stated and signal.stated.origin is Origin.MEASURED:
            is_measured = signal.origin is Origin.MEASURED
            verdict = "nothing says otherwise" if is_measured else f"its provenance makes it `{signal.origin}`"
            yield Finding(
                is_measured, f"The manifest calls {name} measured, and {verdict}.", str(signal.origin), stream=name
            )


@GATES.gate(Disposition.REPEAT, AGAIN)
def duration(measured: MeasuredTake) -> Iterator[Finding]:
    """The take has `min_frames`, and lasts between `min_duration_s` and `max_duration_s`."""
    camera, limits = measured.take.lead, measured.program.thresholds
    if camera is None:
        return
    frames, seconds = camera.stream.samples, round(to_s(camera.timing.duration_ns), 3)
    summary = f"{camera.file.path} has {counted(frames, 'frame')} and lasts {seconds:g} s"
    if frames < limits.min_frames:
        yield Finding(
            False, f"{summary}; the program needs {limits.min_frames} frames.", frames, limits.min_frames, camera.name
        )
        return
    too_long = limits.max_duration_s is not None and seconds > limits.max_duration_s
    limit = limits.max_duration_s if too_long else limits.min_duration_s
    passed = not too_long and seconds >= limits.min_duration_s
    message = f"{summary}." if passed else f"{summary}; the program's limit is {limit:g} s."
    yield Finding(passed, message, seconds, limit, camera.name, evidence=camera.evidence)


@GATES.gate(Disposition.REPEAT, "Change the camera's settings or how it is held, and record the take again.")
def size(measured: MeasuredTake) -> Iterator[Finding]:
    """The upright picture has at least the `width` and `height`, and the `orientation`, that the program requests."""
    for signal, picture, request in measured.pictures():
        width, height = picture.upright_size
        shape = "landscape" if width > height else "portrait" if height > width else request.orientation
        passed = (
            width >= (request.width or 0) and height >= (request.height or 0) and request.orientation in (None, shape)
        )
        min_size = f"{request.width or 'any'}×{request.height or 'any'}" if request.width or request.height else None
        requested = " ".join(filter(None, [min_size, request.orientation])) or None
        message = f"{signal.file.path}: {signal.name} is {width}×{height}" + (
            "." if passed else f", and {requested} was requested."
        )
        yield Finding(passed, message, f"{width}×{height}", requested, signal.name, evidence=signal.evidence)


@GATES.gate(Disposition.REPAIR)
def orientation(measured: MeasuredTake) -> Iterator[Finding]:
    """Frames are stored upright. If the file says that they are not, they are rotated for export."""
    for signal, picture, _ in measured.pictures():
        fixes = ["mirrored"] * picture.mirrored + [f"turned {picture.turn_cw_deg}° clockwise"] * bool(
            picture.turn_cw_deg
        )
        message = (
            f"Frames are {' and '.join(fixes)} for export, as the file says."
            if fixes
            else "The file asks for no rotation."
        )
        yield Finding(not fixes, message, picture.turn_cw_deg, 0, signal.name, evidence=signal.evidence)


@GATES.gate(Disposition.REPAIR, version=2)
def colour(measured: MeasuredTake) -> Iterator[Finding]:
    """The file or the manifest names the colour matrix and the channel order, and it is SDR. HDR is tone-mapped."""
    yield from unused_orders(measured.take)
    for signal, picture, _ in measured.pictures():
        levels = "full" if picture.full_range else "limited"
        observed = f"{picture.hdr or 'sdr'}, {picture.matrix or 'untagged'}, {levels} range"
        if signal.stream.channels:
            yield order_finding(signal, signal.stream.channels, measured.take)
        elif picture.hdr:
            yield Finding(
                False, f"{picture.hdr.upper()} HDR is tone-mapped to SDR for export.", observed, "sdr", signal.name
            )
        elif picture.matrix:
            yield Finding(True, f"Colours are {observed}.", observed, "sdr", signal.name)
        else:
            yield Finding(
                None,
                "The file names no colour matrix. It is read as BT.601, as FFmpeg does.",
                observed,
                "sdr",
                signal.name,
            )


@GATES.gate(Disposition.REPEAT, "Set the device to the requested rate, and record the take again.")
def effective_rate(measured: MeasuredTake) -> Iterator[Finding]:
    """A stream's rate, not counting gaps, is within `rate_tolerance` of the `rate_hz` that the program requests."""
    tolerance = measured.program.thresholds.rate_tolerance
    for signal, request in measured.requests():
        rate_hz = signal.timing.rate_apart_from_gaps_hz(measured.program.thresholds.gap_s)
        if rate_hz:
            requested = float(request.rate_hz) if request.rate_hz else None
            passed = requested is None or abs(rate_hz / requested - 1) <= tolerance
            message = f"{signal.name} runs at {rate_hz:.2f} Hz" + (
                "." if passed else f", and {requested:g} Hz was requested."
            )
            yield Finding(passed, message, round(rate_hz, 3), requested, signal.name, evidence=signal.evidence)


@GATES.gate(Disposition.REPAIR)
def constant_rate(measured: MeasuredTake) -> Iterator[Finding]:
    """Frame intervals are within `interval_tolerance` of the usual one. If not, repeated frames are masked."""
    tolerance = measured.program.thresholds.interval_tolerance
    for signal, _, _ in measured.pictures():
        timing = signal.timing
        if timing.period_ns:
            furthest = max(timing.longest_ns - timing.period_ns, timing.period_ns - timing.shortest_ns)
            share = max(furthest - signal.stream.resolution_ns, 0) / timing.period_ns
            message = f"Frames are {timing.shortest_ns / 1e6:.1f} to {timing.longest_ns / 1e6:.1f} ms apart."
            fix = "" if share <= tolerance else " Each step takes the latest frame, and a repeated one is masked."
            yield Finding(not fix, message + fix, round(share, 3), tolerance, signal.name, evidence=signal.evidence)


@GATES.gate(
    Disposition.QUARANTINE,
    "Record at normal speed, or accept a time lapse in `egodata review`. For a dataset, give `source_rate_hz`.",
    version=2,
)
def real_time(measured: MeasuredTake) -> Iterator[Finding]:
    """A video runs in real time, and is not a time lapse. Slow motion and an assumed rate are unverified."""
    if (lead := measured.take.lead) and lead.stream.rate_is_assumed:
        rate = float(lead.stream.declared_rate_hz or 0)
        yield Finding(
            None, f"The source states no rate. {rate:g} Hz is assumed, until the program gives `source_rate_hz`.", rate
        )
        return
    for signal, _, _ in measured.pictures():
        shot, plays = signal.stream.shot_rate_hz, signal.timing.rate_hz
        if signal.stream.is_time_lapse:
            speed, seconds = round(plays / shot, 2) if shot and plays else None, to_s(signal.timing.duration_ns)
            how = (
                f": {seconds * speed:,.1f} s pass in {seconds:,.1f} s"
                if speed
                else ", at a speed that it does not state"
            )
            yield Finding(
                False, f"{signal.file.path} is a time lapse{how}.", speed, 1, signal.name, evidence=signal.evidence
            )
        elif shot and plays and not 2 / 3 < shot / plays < 1.5:
            message = (
                f"It was shot at {float(shot):g} fps and plays at {plays:.0f} fps, so it may not run in real time."
            )
            yield Finding(None, message, float(shot), round(plays, 3), signal.name, evidence=signal.evidence)
        else:
            yield Finding(True, "The file is not marked as slow motion or time lapse.", stream=signal.name)


@GATES.gate(Disposition.QUARANTINE, "Export the video again from its source, and ingest it with `--id {id}`.")
def monotonic_time(measured: MeasuredTake) -> Iterator[Finding]:
    """Each frame's timestamp is later than the one before."""
    for signal, _, _ in measured.pictures():
        stalls = signal.timing.not_after_the_last
        message = (
            f"time stands still or runs back at frame {stalls[0]}." if len(stalls) else "timestamps always increase."
        )
        population = counted(signal.stream.samples, "frame")
        yield Finding(
            not len(stalls), f"{signal.file.path}: {message}", len(stalls), 0, signal.name, population, signal.evidence
        )


@GATES.gate(Disposition.REPAIR)
def row_order(measured: MeasuredTake) -> Iterator[Finding]:
    """Rows are in time order, and none is repeated exactly. If not, they are sorted and read once."""
    used = {signal.name for signal in measured.recorded()}
    for name, signal in measured.take.signals.items():
        if faults := signal.stream.row_faults:
            late, repeated = faults.out_of_order, 0 if name in SPARSE_LOGS else faults.repeated
        elif name in used and not signal.stream.picture:
            late, repeated = len(signal.timing.not_after_the_last), 0
        else:
            continue
        line = f" (the first is line {faults.first_out_of_order_line})" if faults and late else ""
        fixes = [f"{counted(late, 'row')} out of order{line}"] * bool(late)
        fixes += [f"{counted(repeated, 'row')} repeated exactly"] * bool(repeated)
        message = f"has {' and '.join(fixes)}. Rows are read once each, in time order." if fixes else "is in order."
        yield Finding(not fixes, f"{signal.file.path} {message}", late + repeated, 0, name, evidence=signal.evidence)


@GATES.gate(
    Disposition.UNVERIFIED,
    "Use `egodata amend {id}` to list only the finished `episodes`, or record it again.",
    version=2,
)
def clean_stop(measured: MeasuredTake) -> Iterator[Finding]:
    """A take stopped by heat, the battery or a full card has episode bounds, as its last attempt may be cut off."""
    manifest = measured.take.manifest
    if reason := manifest.stop_reason:
        forced = re.search("heat|therm|temperature|battery|power|full(?!y)", reason.lower()) and not manifest.episodes
        message = f"It stopped for {reason!r}" + (", so its last attempt may be unfinished." if forced else ".")
        yield Finding(None if forced else True, message, reason)
