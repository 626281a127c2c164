"""Lists what has not been verified in a release, for the person who approves it."""

from collections.abc import Iterator

import polars as pl

from egodata_assets.core.errors import counted
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.release.versions import Release
from egodata_assets.stages import all_gates

_NAMES = pl.List(pl.String())


def unverified_in(release: Release) -> Iterator[dict[str, str]]:
    """Yield a row for each thing that is unverified: the check, how much it affects, and what it means."""
    plan, rules = release.record.result.plan, {gate.name: gate.rule for gate in all_gates()}
    captures = counted(len(plan.captures), "capture")
    kinds = plan.captures.table["privacy"].str.json_decode(pl.Struct({"unverified": _NAMES})).struct.field("unverified")
    for kind, count in _counts(kinds):
        yield {
            "check": kind,
            "in": f"{count:,} of {captures}",
            "what": f"Nothing looked for {kind}: it is not redacted.",
        }
    for check in (check for check in release.checks if check.disposition is Disposition.UNVERIFIED):
        yield {"check": check.stream or check.name, "in": "the release", "what": check.message}
    if unreviewed := (plan.episodes.table["review"] != Verdict.APPROVED).sum():
        episodes = counted(len(plan.episodes), "episode")
        yield {"check": "review", "in": f"{unreviewed:,} of {episodes}", "what": "No reviewer has passed them."}
    checks = _counts(plan.captures.table["unverified"].str.json_decode(_NAMES))
    for name, count in sorted(checks, key=lambda pair: -pair[1]):
        if name not in ("privacy_detectors", "semantic_review"):  # the rows above cover these
            yield {"check": name, "in": f"{count:,} of {captures}", "what": f"Not verified: {rules.get(name, name)}"}


def _counts(lists: pl.Series) -> list[tuple[str, int]]:
    """Count the names in some lists, in the order in which they first appear."""
    names = lists.explode(empty_as_null=False, keep_nulls=False).to_frame("name")
    return names.group_by("name", maintain_order=True).len().rows()
