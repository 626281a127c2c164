"""The nightly report in the lake. It names people and captures, so only the latest is kept, and it has no pictures."""

from pathlib import Path

from egodata_assets.core.lake import Lake, Step
from egodata_assets.core.records.base import Record
from egodata_assets.reports.pages import write_report
from egodata_assets.reports.report import Report

FOLDER = "working/_reports"


def keep(lake: Lake, report: Report) -> str:
    """Gives its folder in the lake."""
    place = f"{FOLDER}/{report.at:%Y%m%dT%H%M%S.%f}"

    def write(folder: Path) -> Record:
        write_report(report, folder, pictures_from=None)
        return Record()

    record = lake.commit(f"{place}/record.json", Step("report", 1, {}), Record, write)
    for entry in reversed(lake.store.list(FOLDER)):  # a record before its files
        if entry.key < place:
            lake.store.delete(entry.key)
    return record.folder
