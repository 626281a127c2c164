"""`inspect`: reads a source into a lake that is thrown away, so that it sees just what `ingest` would.

A robot dataset gets one summary instead, for which no video is decoded.
"""

import shlex
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from egodata_assets.capture.ingest import custody, finding
from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.discover import Arrival
from egodata_assets.capture.ingest.episode_ranges import parse_episodes
from egodata_assets.capture.ingest.intake import receive
from egodata_assets.capture.streams.assemble import read_take, sources_of
from egodata_assets.capture.streams.files import SourceFile, reader_input
from egodata_assets.cli.output import Output
from egodata_assets.cli.reports import print_unread
from egodata_assets.core import settings
from egodata_assets.core.errors import BadDataError, EgodataError, counted, some_of
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.core.records.streams import Reading
from egodata_assets.core.subprocesses import ProcessDiedError
from egodata_assets.curation.merging.joints import number_text
from egodata_assets.curation.merging.survey import skim_into
from egodata_assets.operations.inspection import by_dataset, summarize_dataset, worth_downloading
from egodata_assets.pipeline.run import user_programs
from egodata_assets.sources.readers.isolation import call_in_subprocess

_MAX_ROWS = 60
_TO_FILL_IN = ("task", "contributor", "session", "environment", "device")


def inspect(arguments: Namespace, out: Output) -> int:
    """Print the streams that a source holds, and a draft of its manifest."""
    discovery = finding.find(arguments.source, settings.lake_location(), parse_episodes(arguments.episodes))
    for remark in (*discovery.remarks, *discovery.faults):
        out.warn(remark)
    if not discovery.arrivals:
        raise EgodataError(f"{arguments.source}: it holds no recording. The manual's Sources page lists what is read.")
    datasets, summaries = by_dataset(discovery.arrivals), {}
    for location, episodes in datasets.items():
        with suppress(BadDataError):  # no episode can be read, and each one's report says why
            summaries[location] = summarize_dataset(location, episodes)
    others = [arrival for arrival in discovery.arrivals if arrival.dataset_location not in summaries]
    readable = {arrival.source for arrival in worth_downloading(discovery.arrivals if out.as_json else others)}
    if unread := len(discovery.arrivals if out.as_json else others) - len(readable):
        out.warn(f"{counted(unread, 'capture')} not read, to keep the download small. Name one, or use --episodes.")
    others = [arrival for arrival in others if arrival.source in readable]
    for path in discovery.passed_over:
        out.warn(f"{path}: not part of any capture. List it under `streams` in a manifest to make it one.")
    if out.as_json:
        reports: list[dict[str, Any]] = [
            _report(arrival, arrival.dataset_location in summaries)
            if arrival.source in readable
            else {"source": arrival.source, "is_downloaded": False}
            for arrival in discovery.arrivals
        ]
        firsts = {datasets[location][0].source: summary for location, summary in summaries.items()}
        out.json([report | {"summary": firsts.get(report["source"])} for report in reports])
        return 0
    for summary in summaries.values():
        _print_summary(summary, out)
    for report in map(_report, others):
        out.say(report["source"], "bold")
        for line in (*report["faults"], *(f"{key}: {value}" for key, value in report["device"].items())):
            out.say(line)
        columns = ("name", "kind", "samples", "rate_hz", "clock", "origin", "frame")
        rows = (
            [*(stream[key] for key in columns), ", ".join(dict.fromkeys(stream["units"].values()))]
            for stream in report["streams"]
        )
        out.table((*columns, "units"), rows)
        print_unread(report, out)
        if report["draft"]:
            out.say(f"\n# A draft of capture.yaml\n{report['draft']}")
    return 0


def _print_summary(summary: dict[str, Any], out: Output) -> None:
    out.say(summary["source"], "bold")
    stated = {"Robot": summary["robot_type"], "Licence": summary["license"]}
    rate = f" at {summary['rate_hz']:g} Hz" + " (assumed)" * summary["rate_is_assumed"] if summary["rate_hz"] else ""
    steps = ", of {least:,} to {most:,} steps".format(**summary["steps"]) if summary["steps"] else ""
    out.say(f"{summary['format'] or 'A dataset'}: {counted(summary['episodes'], 'episode')}{rate}{steps}.")
    out.say(" ".join(f"{name}: {value or 'not stated'}." for name, value in stated.items()))
    if summary["commit"]:
        out.say(f"Commit on the Hub: {summary['commit']}.")
    if summary["episodes_read"] < summary["episodes"]:
        what = "Lengths, tasks and ranges" if summary["tasks_are_sampled"] else "Lengths and ranges"
        out.say(f"{what} are those of {counted(summary['episodes_read'], 'episode')}.")
    tasks = summary["tasks"]
    out.table(("episodes", "task"), ((task["episodes"], task["task"]) for task in tasks[:_MAX_ROWS]))
    if tasks[_MAX_ROWS:]:
        out.say(f"--json has {counted(len(tasks) - _MAX_ROWS, 'more task')}.")
    out.table(("camera", "width", "height"), (list(camera.values()) for camera in summary["cameras"]))
    for key, values in summary["features"].items():
        rows = ((value["name"], *map(number_text, (value["min"], value["max"])), value["unit"]) for value in values)
        out.table(("name", "min", "max", "unit"), islice(rows, _MAX_ROWS), key)
        if values[_MAX_ROWS:]:
            out.say(f"--json has {counted(len(values) - _MAX_ROWS, 'more value')}.")
    print_unread(summary, out)
    if summary["faults"]:
        out.warn(f"{counted(len(summary['faults']), 'episode')} left out: {some_of(summary['faults'], 3, ' ')}")
    out.say(f"\nNo video was decoded. `egodata check {shlex.quote(summary['source'])}` looks for faults.")


def _skim(lake: Lake, capture: str, _name: str, _sources: object, files: Sequence[SourceFile]) -> None:
    """Store a reading that decodes one frame of each camera, which the throwaway lake then takes as the whole."""
    for file in files:

        def read(into: Path, file: SourceFile = file) -> Reading:
            with reader_input(lake, file.reader, file.originals) as path:
                return call_in_subprocess(partial(skim_into, file.reader.name, path, into, file.settings), 0)

        with suppress(ProcessDiedError):  # reading it in full then reports that
            lake.derive(capture, file.step, Reading, read)


def _report(arrival: Arrival, skims: bool = False) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, open_lake(folder) as lake:
        upload = custody.load(lake, receive(lake, arrival, Overrides(), settings.user_name()).id)
        program = user_programs().get(upload.default_program)
        take = read_take(lake, upload, program, *[partial(_skim, lake, upload.id)] * skims)
        faults = [file.reading.fault.about(file.path) for file in take.files if file.reading.fault]
        return {
            "source": arrival.source,
            "id": upload.id,
            "faults": [*upload.stated.faults, *(f"{path} is listed, and missing." for path in upload.missing), *faults],
            "device": take.device,
            "streams": [signal.summary().model_dump(mode="json") for signal in take.signals.values()],
            "used": {file.path: file.reading.used for file in take.files},
            "unread": [item.model_dump(mode="json") for item in take.unread],
            "draft": None if arrival.manifests or arrival.part or not take.signals else _draft(upload, take.device),
        }


def _draft(upload: custody.Custody, device: dict[str, str]) -> str:
    """Return a manifest of only what was read. What a person must state is left empty, and no right is granted."""
    streams = {
        name: {"path": source.path, "sha256": upload.revision.files[source.path].sha256}
        | ({"chapters": list(source.chapters)} if source.chapters else {})
        for name, source in sources_of(upload).items()
    }
    values = {"id": upload.id, "program": upload.default_program, **dict.fromkeys(_TO_FILL_IN)}
    return yaml.safe_dump(
        values | {"firmware": device.get("firmware"), "rights": [], "streams": streams},
        sort_keys=False,
        allow_unicode=True,
    )
