"""Finds the built versions that have some captures, so that a person sees what a decision on them would reach."""

from collections.abc import Collection

from egodata_assets.core.lake import Lake
from egodata_assets.release import versions
from egodata_assets.release.versions import ReleaseName, ReleaseSummary


def releases_with(lake: Lake, captures: Collection[str]) -> dict[ReleaseName, ReleaseSummary]:
    """Return the versions that have any of these captures."""
    wanted = set(captures)
    summaries = ((name, versions.load_summary(lake, name)) for name in versions.names(lake))
    return {name: summary for name, summary in summaries if not wanted.isdisjoint(summary.captures)}
