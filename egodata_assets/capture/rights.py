"""Who may do what with a capture. A right that was not granted is absent."""

from collections.abc import Collection

from egodata_assets.capture import ledger
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.custody import Amendment
from egodata_assets.core.records.manifest import Manifest
from egodata_assets.core.records.rights import Eligibility, Right, RightsDecision
from egodata_assets.core.records.state import CaptureState


def decide_for_capture(lake: Lake, capture: str, decision: RightsDecision) -> None:
    with ledger.changing(lake, capture):
        lake.append(ledger.capture_rights(capture), decision)


def decide_for_contributor(lake: Lake, contributor: str, captures: Collection[str], decision: RightsDecision) -> None:
    """Holds for the contributor's `captures` so far, and for all that arrive later."""
    with ledger.changing(lake, *captures):
        lake.append(ledger.contributor_rights(contributor), decision)


def eligibility(lake: Lake, capture: str, manifest: Manifest, needed: Collection[Right]) -> Eligibility:
    """A withdrawal beats everything but a later grant to the same capture or contributor that it named."""
    own = f"--capture {capture}"
    logs = {own: ledger.capture_rights(capture)}
    if contributor := manifest.contributor or _former_contributor(lake, capture):
        logs["--contributor ID"] = ledger.contributor_rights(contributor)  # blockers reach Dagster, which holds no ids
    amendments = lake.history(ledger.amendments(capture), Amendment)
    answers = {right: (allowed, each.at) for each in amendments for right, allowed in each.rights.items()}
    refused_at = {right: at for right, (allowed, at) in answers.items() if not allowed}
    granted = set(manifest.rights)
    withdrawn: dict[str, set[Right]] = {}
    for scope, log in logs.items():
        latest = {right: decision for decision in lake.history(log, RightsDecision) for right in decision.rights}
        if scope == own or manifest.contributor:
            granted |= {
                right for right, d in latest.items() if d.action == "grant" and d.at >= refused_at.get(right, d.at)
            }
        withdrawn[scope] = {right for right, decision in latest.items() if decision.action == "withdraw"}
    barred = set[Right]().union(*withdrawn.values())
    blockers = [
        _blocker(rights & set(needed), "withdrawn", "If consent is given again", scope)
        for scope, rights in withdrawn.items()
    ]
    blockers.append(_blocker(set(needed) - granted - barred, "not granted", "With consent", own))
    return Eligibility(held=tuple(granted - barred), blockers=tuple(filter(None, blockers)))


def _former_contributor(lake: Lake, capture: str) -> str | None:
    """Dropping the name from a manifest is no way out of that person's withdrawal."""
    states = reversed(lake.history(ledger.states(capture), CaptureState))
    return next((state.manifest.contributor for state in states if state.manifest.contributor), None)


def _blocker(rights: set[Right], what: str, when: str, scope: str) -> str | None:
    names = [right for right in Right if right in rights]
    if not names:
        return None
    subject = f"the right to {names[0]} was" if len(names) == 1 else f"the rights to {', '.join(names)} were"
    return f"{subject} {what}. {when}, run: egodata rights grant {scope} {','.join(names)}"
