"""The command `trace`: backwards from an exported frame, or forwards to releases."""

from argparse import Namespace
from collections.abc import Iterator

from egodata_assets.cli.output import Output
from egodata_assets.core.errors import UsageError, counted, some_of
from egodata_assets.core.lake import open_lake
from egodata_assets.core.records.release import Split
from egodata_assets.core.records.time import to_s
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import latest
from egodata_assets.release.versions import ReleaseName
from egodata_assets.reports import trace_forward
from egodata_assets.reports.trace_back import FrameTrace, StreamSample, trace_frame
from egodata_assets.reports.trace_forward import ForwardTrace

_FILES_SHOWN = 3


def trace(arguments: Namespace, out: Output) -> int:
    """Print where an exported frame came from, or which releases use a capture, calibration or guideline."""
    place = (arguments.split and Split(arguments.split), arguments.episode, arguments.frame, arguments.index)
    result: FrameTrace | ForwardTrace
    with open_lake() as lake:
        if "@" in (arguments.name or ""):
            name = latest.resolve(lake, programs := user_programs(), ReleaseName.parse(arguments.name))
            result = trace_frame(lake, programs, name, *place)
        elif any(coordinate is not None for coordinate in place):
            raise UsageError("A frame is one of a release's. Begin with PROGRAM@VERSION, as in ego@1.0.0.")
        elif arguments.calibration:
            result = trace_forward.trace_calibration(lake, user_programs(), arguments.calibration)
        elif arguments.guideline:
            result = trace_forward.trace_guideline(lake, user_programs(), arguments.guideline)
        else:
            result = trace_forward.trace_capture(lake, user_programs(), arguments.capture or arguments.name or "")
        root = lake.store.url()
    if out.as_json:
        out.json(result.model_dump(mode="json"))
    elif isinstance(result, FrameTrace):
        _backwards(result, root, out)
    else:
        _forwards(result, out)
    return 0


def _backwards(frame: FrameTrace, root: str, out: Output) -> None:
    where = f"episode {frame.episode_index} and index {frame.index} of {frame.split}"
    out.say(f"{frame.release} ({frame.state}), {frame.episode}, frame {frame.frame}: {where}", "bold")
    out.say(f"It is step {frame.step} of the capture {frame.capture}, at {to_s(frame.time_ns):.6f} s.")
    if frame.made_from:
        out.say(f"That capture was made from {some_of(frame.made_from)}.")
    for source in (*frame.cameras, *frame.streams):
        out.say(
            f"\n{source.stream}" + f", exported as {', '.join(source.exported_as)}" * bool(source.exported_as), "bold"
        )
        for line in _lines(source, "frame" if source in frame.cameras else "row"):
            out.say(f"  {line}")
    steps = [
        ("upload", None, frame.capture, frame.upload),
        *((step.method, step.version, step.of, step.record) for step in frame.steps),
        ("verdict", None, f"after {counted(frame.amendments, 'amendment')}", frame.verdict),
    ]
    rows = ((*about, record.removeprefix(root).lstrip("/")) for *about, record in steps)
    out.table(("method", "version", "of", "record"), rows, f"Steps, with their records in {root}")


def _lines(source: StreamSample, noun: str) -> Iterator[str]:
    if source.row is not None:
        facts = [f"{noun} {source.row}" + f" of {source.part}" * bool(source.part)]
        facts += [f"{key} {value}" for key in ("line", "tick", "pts") if (value := getattr(source, key)) is not None]
        facts += [] if source.own_time_ns is None else [f"at {to_s(source.own_time_ns):.6f} s on its own clock"]
        yield ", ".join(facts) + "; masked, as repeated or not valid" * (not source.valid)
    if packet := source.packet:
        kind = "a keyframe" if packet.is_keyframe else "decoded with earlier packets"
        yield f"bytes {packet.start_byte} up to {packet.end_byte}, {kind}"
    if source.rows_in_step and source.rows_in_step != (source.row,):
        yield f"rows until the next step: {some_of(map(str, source.rows_in_step), 12)}"
    yield from source.notes
    for original in source.originals[:_FILES_SHOWN]:
        yield f"{original.file}, SHA-256 {original.sha256}\n    {original.location}"
    if more := source.originals[_FILES_SHOWN:]:
        yield f"and {counted(len(more), 'more file')}, which --json lists"


def _forwards(uses: ForwardTrace, out: Output) -> None:
    out.say(f"The {uses.of} is in {counted(len(uses.releases), 'release')}.", "bold")
    rows = (
        (
            release.release,
            release.state,
            len(release.episodes),
            len(release.derived),
            some_of(release.runs),
            some_of(release.episodes) or "None: it only ships the guideline's text.",
        )
        for release in uses.releases
    )
    out.table(("release", "state", "episodes", "of those, derived", "trained on by", "which"), rows)
    if uses.unknown:
        out.say(f"\nToo little is left of these erased releases to tell: {some_of(uses.unknown)}.")
