"""`trace`: backwards from an exported frame, or forwards to releases."""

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
from egodata_assets.reports.trace_back import FrameTrace, Source, trace_frame
from egodata_assets.reports.trace_forward import Uses

_FILES_SHOWN = 3


def trace(arguments: Namespace, out: Output) -> int:
    place = (arguments.split and Split(arguments.split), arguments.episode, arguments.frame, arguments.index)
    found: FrameTrace | Uses
    with open_lake() as lake:
        if "@" in (arguments.name or ""):
            name = latest.resolve(lake, programs := user_programs(), ReleaseName.parse(arguments.name))
            found = trace_frame(lake, programs, name, *place)
        elif any(each is not None for each in place):
            raise UsageError("A frame is one of a release's. Begin with PROGRAM@VERSION, as in ego@1.0.0.")
        elif arguments.calibration:
            found = trace_forward.of_calibration(lake, user_programs(), arguments.calibration)
        elif arguments.guideline:
            found = trace_forward.of_guideline(lake, user_programs(), arguments.guideline)
        else:
            found = trace_forward.of_capture(lake, user_programs(), arguments.capture or arguments.name or "")
        root = lake.store.url()
    if out.as_json:
        out.json(found.model_dump(mode="json"))
    elif isinstance(found, FrameTrace):
        _backwards(found, root, out)
    else:
        _forwards(found, out)
    return 0


def _backwards(found: FrameTrace, root: str, out: Output) -> None:
    where = f"episode {found.episode_index} and index {found.index} of {found.split}"
    out.say(f"{found.release} ({found.state}), {found.episode}, frame {found.frame}: {where}", "bold")
    out.say(f"It is step {found.step} of the capture {found.capture}, at {to_s(found.time_ns):.6f} s.")
    if found.made_from:
        out.say(f"That capture was made from {some_of(found.made_from)}.")
    for source in (*found.cameras, *found.streams):
        out.say(
            f"\n{source.stream}" + f", exported as {', '.join(source.exported_as)}" * bool(source.exported_as), "bold"
        )
        for line in _lines(source, "frame" if source in found.cameras else "row"):
            out.say(f"  {line}")
    steps = [
        ("upload", None, found.capture, found.upload),
        *((each.method, each.version, each.of, each.record) for each in found.steps),
        ("verdict", None, f"after {counted(found.amendments, 'amendment')}", found.verdict),
    ]
    rows = ((*about, record.removeprefix(root).lstrip("/")) for *about, record in steps)
    out.table(("method", "version", "of", "record"), rows, f"Steps, with their records in {root}")


def _lines(source: Source, noun: str) -> Iterator[str]:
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
    for each in source.originals[:_FILES_SHOWN]:
        yield f"{each.file}, SHA-256 {each.sha256}\n    {each.location}"
    if more := source.originals[_FILES_SHOWN:]:
        yield f"and {counted(len(more), 'more file')}, which --json lists"


def _forwards(found: Uses, out: Output) -> None:
    out.say(f"The {found.of} is in {counted(len(found.releases), 'release')}.", "bold")
    rows = (
        (
            each.release,
            each.state,
            len(each.episodes),
            len(each.derived),
            some_of(each.runs),
            some_of(each.episodes) or "None: it only ships the guideline's text.",
        )
        for each in found.releases
    )
    out.table(("release", "state", "episodes", "of those, derived", "trained on by", "which"), rows)
    if found.unknown:
        out.say(f"\nToo little is left of these erased releases to tell: {some_of(found.unknown)}.")
