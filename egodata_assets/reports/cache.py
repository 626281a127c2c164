"""A report reads the whole catalog, so the last one stands while nothing that it was made from has changed."""

from datetime import timedelta

from egodata_assets import catalog
from egodata_assets.capture.ingest import inbox
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import Record, digest_of, now
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import pipeline_digest
from egodata_assets.release import versions
from egodata_assets.reports import stored
from egodata_assets.reports.report import Report

# Whether a release's originals are still there is in a report too, and their loss leaves no marker.
STANDS_FOR = timedelta(days=7)
_NOTE = "inputs.json"
_IN_THE_CATALOG = ("captures", "contributors", "authorizations")  # decisions that make a capture stale


class CachedReport(Record):
    folder: str
    report: Report


def inputs_of(lake: Lake, programs: Programs) -> str:
    """Take it before the report is made, so that a change in between is not missed."""
    decisions = (f"decisions/{name}" for name in lake.store.folders("decisions") if name not in _IN_THE_CATALOG)
    folders = ("state/_pending", "state/_changed", "approved", "working/_releases", *decisions)
    backlog = staleness.backlog(lake, programs, columns=staleness.STALENESS)
    return digest_of(
        [(entry.key, entry.version) for folder in folders for entry in lake.store.list(folder)],
        lake.last_number(catalog.SNAPSHOTS),
        (len(backlog.table), int(backlog.table["state"].sum()), backlog.stale, backlog.program_faults),
        list(map(str, versions.names(lake))),
        {name: path.read_bytes().hex() for name, path in programs.files().items()},
        inbox.incomplete(lake),
        pipeline_digest(),
        Report.model_json_schema(),
    )


def kept_for(lake: Lake, inputs: str) -> CachedReport | None:
    for entry in lake.store.list(stored.FOLDER):
        if entry.key.endswith(f"/{inputs}.{_NOTE}") and (kept := lake.read(entry.key, CachedReport)):
            return kept if now() - kept.report.at < STANDS_FOR else None
    return None


def keep(lake: Lake, report: Report, inputs: str) -> CachedReport:
    """The note lies beside the report's record, so that whatever removes one removes the other."""
    kept = CachedReport(folder=stored.keep(lake, report), report=report)
    lake.create(f"{kept.folder.rpartition('/')[0]}/{inputs}.{_NOTE}", kept)
    return kept
