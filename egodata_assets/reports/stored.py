"""The nightly report in the lake. It names people and captures, so only the latest is kept, and it has no pictures."""

from egodata_assets.core.lake import Lake
from egodata_assets.reports.pages import write_report
from egodata_assets.reports.report import Report

FOLDER = "working/_reports"


def keep(lake: Lake, report: Report) -> str:
    """Gives its folder in the lake."""
    place = f"{FOLDER}/{report.at:%Y%m%dT%H%M%S.%f}"
    with lake.new_folder() as folder:
        write_report(report, folder, pictures_from=None)
        lake.store.create_folder(place, folder, lake.scratch)
    for entry in lake.store.list(FOLDER):
        if entry.key < place:
            lake.store.delete(entry.key)
    return place
