"""Reuses the last stored report while its inputs are unchanged, since a new one reads the whole catalog."""

from egodata_assets import catalog
from egodata_assets.capture.ingest import inbox
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import Record, digest_of, now
from egodata_assets.curation.scoring import measures
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.versions import pipeline_digest
from egodata_assets.release import versions
from egodata_assets.reports import stored
from egodata_assets.reports.capture_evidence import MAX_AGE
from egodata_assets.reports.report import Report

_INDEX_FILE = "inputs.json"
_IN_THE_CATALOG = ("captures", "contributors", "authorizations")  # decisions that make a capture stale


class CachedReport(Record):
    """A stored report, and its folder in the lake."""

    folder: str
    report: Report


def inputs_digest(lake: Lake, programs: Programs, backlog: staleness.Backlog | None = None) -> str:
    """Return a digest of a report's inputs. Call it before building the report, so that no change is missed."""
    decisions = (f"decisions/{name}" for name in lake.store.folders("decisions") if name not in _IN_THE_CATALOG)
    folders = ("state/_pending", "state/_changed", "approved", "working/_releases", *decisions)
    backlog = backlog or staleness.backlog(lake, programs, columns=staleness.STALENESS_COLUMNS)
    return digest_of(
        [(entry.key, entry.version) for folder in folders for entry in lake.store.list(folder)],
        catalog.STORED.revision(lake).number,
        (len(backlog.table), int(backlog.table["state"].sum()), backlog.stale, backlog.program_faults),
        list(map(str, versions.names(lake))),
        {name: path.read_bytes().hex() for name, path in programs.files().items()},
        inbox.incomplete(lake),
        pipeline_digest(),
        (measures.VERSION, measures.LOADING_VERSION),
        Report.model_json_schema(),
    )


def find_cached(lake: Lake, inputs: str) -> CachedReport | None:
    """Return the stored report for this digest of inputs, unless there is none or it is over a week old."""
    for entry in lake.store.list(stored.FOLDER):
        if entry.key.endswith(f"/{inputs}.{_INDEX_FILE}") and (cached := lake.read(entry.key, CachedReport)):
            return cached if now() - cached.report.at < MAX_AGE else None
    return None


def store_cached(lake: Lake, report: Report, inputs: str) -> CachedReport:
    """Store a report under a digest of its inputs.

    The cache entry lies beside the report's record, so whatever removes one removes the other.
    """
    cached = CachedReport(folder=stored.store_report(lake, report), report=report)
    lake.create(f"{cached.folder.rpartition('/')[0]}/{inputs}.{_INDEX_FILE}", cached)
    return cached
