"""Stores the nightly report in the lake. It names people, so only the latest is kept, without pictures."""

from pathlib import Path

from egodata_assets.core.lake import Lake, Step
from egodata_assets.core.records.base import Record
from egodata_assets.reports.pages import write_report
from egodata_assets.reports.report import Report

FOLDER = "working/_reports"


def store_report(lake: Lake, report: Report) -> str:
    """Store a report, delete older ones, and return its folder in the lake."""
    prefix = f"{FOLDER}/{report.at:%Y%m%dT%H%M%S.%f}"

    def write(folder: Path) -> Record:
        write_report(report, folder, pictures_from=None)
        return Record()

    record = lake.commit(f"{prefix}/record.json", Step("report", 1, {}), Record, write)
    for entry in reversed(lake.store.list(FOLDER)):  # delete a record before its files
        if entry.key < prefix:
            lake.store.delete(entry.key)
    return record.folder
