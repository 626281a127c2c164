"""Says what an upload or an address holds, before anything is copied."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from egodata_assets.capture.ingest import custody, headings, licenses, sheet
from egodata_assets.capture.ingest.discover import Arrival
from egodata_assets.capture.ingest.intake import peek_manifest
from egodata_assets.capture.ingest.manifests import ResolvedManifest
from egodata_assets.core.errors import BadDataError, EgodataError, UsageError
from egodata_assets.core.lake import open_store
from egodata_assets.core.lake.local import LocalStore
from egodata_assets.core.lake.store import read_file
from egodata_assets.core.media.containers import missing_bytes, open_video
from egodata_assets.core.records.rights import Right
from egodata_assets.core.subprocesses import ProcessDiedError
from egodata_assets.core.tables import tables_in
from egodata_assets.operations.inspection import by_dataset, summarize_dataset
from egodata_assets.operations.sheets import read_metadata
from egodata_assets.operations.uploads.contents import Contents
from egodata_assets.pipeline.run import user_programs
from egodata_assets.sources.readers import reader_for, video
from egodata_assets.sources.readers.isolation import call_in_subprocess

_MOST_LISTED, _MOST_SUMMARIZED, _MOST_TASKS = 100, 10, 5


def preview(contents: Contents) -> dict[str, Any]:
    """Return the datasets, recordings and other files, with the programs that fit and what the files state."""
    arrivals, short = contents.discovery.arrivals, contents.shortened
    stated = {arrival.source: peek_manifest(arrival) for arrival in arrivals}
    datasets = by_dataset(arrivals)
    others = [arrival for arrival in arrivals if arrival.dataset_location not in datasets]
    manifests = [own.manifest for own in stated.values()]
    return {
        "captures": len(arrivals),
        "datasets": [
            _dataset(location, episodes, contents, number < _MOST_SUMMARIZED)
            for number, (location, episodes) in enumerate(datasets.items())
        ],
        "recording_count": len(others),
        "recordings": [_recording(arrival, stated[arrival.source], contents) for arrival in others[:_MOST_LISTED]],
        "fitting_programs": Counter(_program_of(arrival, stated[arrival.source]) for arrival in arrivals),
        "with_task": sum(bool(manifest.task) for manifest in manifests),
        "with_contributor": sum(bool(manifest.contributor) for manifest in manifests),
        "stated_rights": Counter(right for manifest in manifests for right in manifest.rights),
        "tables": list(contents.tables),
        "label_files": list(contents.label_files),
        "unread_count": len(contents.discovery.passed_over),
        "unread": list(map(short, contents.discovery.passed_over[:_MOST_LISTED])),
        "remarks": list(map(short, contents.discovery.remarks[:_MOST_LISTED])),
        "faults": list(map(short, contents.discovery.faults[:_MOST_LISTED])),
        "sheets": [name for name, location in contents.tables.items() if _may_be_a_sheet(location, arrivals)],
    }


def programs_on_offer() -> list[dict[str, Any]]:
    """Return each program that can be read, with what it is for and the rights that its releases need."""
    programs, offered = user_programs(), []
    for name in sorted(programs.files()):
        with suppress(BadDataError):
            program = programs.get(name)
            offered.append(
                {
                    "name": name,
                    "about": (program.task or "") + ", with the keypoints of both hands" * bool(program.hands),
                    "hides": program.privacy.redact,
                    "rights": program.rights_for(),
                    "required": program.required_metadata,
                }
            )
    return offered


def preview_sheet(contents: Contents, name: str, columns: Mapping[str, str]) -> dict[str, Any]:
    """Return a table's headings and how its rows fit the recordings, or why it cannot be read as a sheet."""
    if name not in contents.tables:
        raise UsageError(f"{name} is not among the tables that were found.")
    arrivals = {arrival.source: arrival for arrival in contents.discovery.arrivals}
    about: dict[str, Any] = {"headings": [], "fault": None, "remarks": []}
    try:
        about["headings"] = _headings(contents.tables[name])
        rows = read_metadata(contents.tables[name], [f"{heading}={key}" for heading, key in columns.items()])
        assert rows
        stated = {source: peek_manifest(arrival) for source, arrival in arrivals.items()}
        targets = {
            source: [*sheet.paths_of(source, each.files, each.manifests), *filter(None, [stated[source].manifest.id])]
            for source, each in arrivals.items()
        }
        if targets:
            rows, _ = sheet.with_program_columns(rows, targets, lambda key: _program_of(arrivals[key], stated[key]))
    except EgodataError as error:
        return about | {"fault": str(error)}
    matches = sheet.match(rows, targets)
    unmatched = [f"Unmatched row: {sheet.describe_unmatched(row)}" for row in matches.unmatched if targets]
    remarks = [*matches.held(), *rows.remarks, *unmatched][:_MOST_LISTED]
    return about | {
        "rows": len(rows.rows),
        "with_a_no": sum(bool(row.overrides.refused) for row in rows.rows),
        "without_row": len(matches.without_row),
        "remarks": list(map(contents.shortened, remarks)),
    }


def _program_of(arrival: Arrival, stated: ResolvedManifest) -> str:
    return stated.manifest.program or custody.default_program(arrival.files, arrival.manifests, stated, arrival.part)


def _dataset(location: str, episodes: Sequence[Arrival], contents: Contents, is_summarized: bool) -> dict[str, Any]:
    limit = licenses.limit_of(episodes[0].license, is_from_hub=bool(episodes[0].repository))
    about = {
        "name": contents.shortened(location),
        "episodes": len(episodes),
        "license": episodes[0].license,
        "withheld": [right for right in Right if right in limit.rights],
        "why_withheld": limit.why,
    }
    try:
        summary = summarize_dataset(location, episodes) if is_summarized else {}
    except BadDataError as error:
        return about | {"faults": [contents.shortened(str(error))]}
    about |= {key: summary.get(key) for key in ("format", "robot_type", "rate_hz", "cameras")}
    return about | {
        "tasks": [task["task"] for task in summary.get("tasks", ())[:_MOST_TASKS]],
        "task_count": len(summary.get("tasks", ())),
        "features": {key: len(values) for key, values in summary.get("features", {}).items()},
        "faults": list(map(contents.shortened, summary.get("faults", ())[:_MOST_TASKS])),
    }


def _recording(arrival: Arrival, stated: ResolvedManifest, contents: Contents) -> dict[str, Any]:
    main = next((name for name in arrival.files if reader_for(name)), None)
    reader, name = reader_for(main or ""), contents.shortened(arrival.source)
    about = {
        "name": name,
        "kind": "game session"
        if stated.is_session
        else arrival.part.reader
        if arrival.part
        else reader and reader.name,
        "with": [path for path in arrival.files if path != name.rpartition("/")[2]][:_MOST_LISTED],
        "size_bytes": sum(entry.size_bytes for entry in arrival.files.values()),
        "faults": list(stated.faults),
    }
    if main and reader is video.READER and isinstance(arrival.store, LocalStore):  # any other would be downloaded
        with suppress(ProcessDiedError):
            about |= call_in_subprocess(partial(_header_of, arrival.store.root / arrival.files[main].key), 0)
    return about


def _header_of(path: Path) -> dict[str, Any]:
    """Return what a video's header states. Nothing is decoded, so the verdict may say otherwise."""
    try:
        with open_video(path) as container:
            stream = container.streams.video[0]
            size = f"{stream.codec_context.width}×{stream.codec_context.height}"
            length_s = container.duration and container.duration / 1e6
    except Exception:  # FFmpeg raises many types
        return {"warning": "It does not open as a video."}
    return {"picture": size, "length_s": length_s, "warning": "It is cut short." if missing_bytes(path) else None}


def _headings(location: str) -> list[str]:
    """Return the cells of a table's likeliest header: the first of its top rows that has the most."""
    tops = (row for table in tables_in(*read_file(location)) for cells in table for _, row in cells.rows[:10])
    return list(dict.fromkeys(filter(None, max(tops, key=lambda row: sum(map(bool, row)), default=[]))))[:_MOST_LISTED]


def _may_be_a_sheet(location: str, arrivals: Sequence[Arrival]) -> bool:
    """Return whether a table may be about the recordings. Only a table of numbers, as a sensor writes, is not.

    It errs towards yes, since a sheet that is passed over may hold somebody's no.
    """
    if not arrivals or not location.lower().endswith((".csv", ".tsv")):
        return True
    folder, _, name = location.rpartition("/")
    lines = next(open_store(folder or "/").chunks(name), b"")[:20_000].decode(errors="replace").splitlines()
    keys = headings.keys_of(re.split(r"[,;\t]", lines[0].replace('"', "")) if lines else [], {})
    is_numeric = all(re.fullmatch(r"[-+\d.,;\s\"eE]*", line) for line in lines[-4:-1]) and len(lines) > 4
    return not is_numeric or not {*headings.FILE_COLUMNS, *headings.PERMISSIONS}.isdisjoint(keys)
