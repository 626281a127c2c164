"""`inspect`: reads a source into a lake that is thrown away, so that it sees just what `ingest` would."""

import tempfile
from argparse import Namespace
from typing import Any

import yaml

from egodata_assets.capture.ingest import custody, discover
from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.discover import Arrival
from egodata_assets.capture.ingest.intake import receive
from egodata_assets.capture.streams.assemble import read_take, sources_of
from egodata_assets.cli.output import Output
from egodata_assets.cli.reports import print_unread
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import open_lake
from egodata_assets.pipeline.run import user_programs

_TO_FILL_IN = ("task", "contributor", "session", "environment", "device")


def inspect(arguments: Namespace, out: Output) -> int:
    """Print the streams that a source holds, and a draft of its manifest."""
    discovery = discover.find(arguments.source, settings.lake_location())
    for remark in (*discovery.remarks, *discovery.faults):
        out.warn(remark)
    if not discovery.arrivals:
        raise EgodataError(f"{arguments.source}: it holds no recording. docs/sources.md lists the kinds that are read.")
    reports = [_report(arrival) for arrival in discovery.arrivals]
    for path in discovery.passed_over:
        out.warn(f"{path}: not part of any capture. List it under `streams` in a manifest to make it one.")
    if out.as_json:
        out.json(reports)
        return 0
    for report in reports:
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


def _report(arrival: Arrival) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, open_lake(folder) as lake:
        upload = custody.load(lake, receive(lake, arrival, Overrides(), settings.user_name()).id)
        take = read_take(lake, upload, user_programs().get(upload.default_program))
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
