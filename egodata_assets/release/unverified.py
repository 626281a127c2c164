"""Lists what has not been verified in a release, for the person who approves it."""

from collections import Counter
from collections.abc import Iterator

from egodata_assets.core.errors import counted
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.release.versions import Release
from egodata_assets.stages import all_gates


def unverified_in(release: Release) -> Iterator[dict[str, str]]:
    """Yield a row for each thing that is unverified: the check, how much it affects, and what it means."""
    plan, rules = release.record.result.plan, {gate.name: gate.rule for gate in all_gates()}
    captures = counted(len(plan.captures), "capture")
    for kind, count in Counter(kind for capture in plan.captures for kind in capture.privacy.unverified).items():
        yield {
            "check": kind,
            "in": f"{count:,} of {captures}",
            "what": f"Nothing looked for {kind}: it is not redacted.",
        }
    for check in (check for check in release.checks if check.disposition is Disposition.UNVERIFIED):
        yield {"check": check.stream or check.name, "in": "the release", "what": check.message}
    if unreviewed := sum(episode.review is not Verdict.APPROVED for episode in plan.episodes):
        episodes = counted(len(plan.episodes), "episode")
        yield {"check": "review", "in": f"{unreviewed:,} of {episodes}", "what": "No reviewer has passed them."}
    for name, count in Counter(name for capture in plan.captures for name in capture.unverified).most_common():
        if name not in ("privacy_detectors", "semantic_review"):  # the rows above cover these
            yield {"check": name, "in": f"{count:,} of {captures}", "what": f"Not verified: {rules.get(name, name)}"}
