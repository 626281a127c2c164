"""What nobody has verified in a release, for the person who decides on it."""

from collections import Counter
from collections.abc import Iterator

from egodata_assets.core.errors import counted
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.release.versions import Release
from egodata_assets.stages import all_gates


def unverified_in(release: Release) -> Iterator[dict[str, str]]:
    plan, rules = release.record.result.plan, {gate.name: gate.rule for gate in all_gates()}
    captures = counted(len(plan.captures), "capture")
    for kind, count in Counter(kind for each in plan.captures for kind in each.privacy.unverified).items():
        yield {
            "check": kind,
            "in": f"{count:,} of {captures}",
            "what": f"Nothing looked for {kind}: it is not redacted.",
        }
    for check in (each for each in release.checks if each.disposition is Disposition.UNVERIFIED):
        yield {"check": check.stream or check.name, "in": "the release", "what": check.message}
    if unreviewed := sum(each.review is not Verdict.APPROVED for each in plan.episodes):
        episodes = counted(len(plan.episodes), "episode")
        yield {"check": "review", "in": f"{unreviewed:,} of {episodes}", "what": "No reviewer has passed them."}
    for name, count in Counter(name for each in plan.captures for name in each.unverified).most_common():
        if name not in ("privacy_detectors", "semantic_review"):  # which the rows above tell of
            yield {"check": name, "in": f"{count:,} of {captures}", "what": f"Not shown: {rules.get(name, name)}"}
