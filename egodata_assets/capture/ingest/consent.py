"""Finds the refusals that apply to a capture, and the open doubts that could be refusals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from egodata_assets.capture import ledger
from egodata_assets.core import decisions
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.answers import CONSENT_KEYS, is_refusal, read_answer, read_consent, right_named
from egodata_assets.core.records.custody import Amendment, Doubt
from egodata_assets.core.records.rights import Right, RightsDecision
from egodata_assets.core.records.state import CaptureState

_ABOUT_ALL_RIGHTS = (*CONSENT_KEYS, "rights")
_CONSENT_GIVEN = ("consented", "has_consent", "consent_given", "consent_signed", "consent_form", "consent_status")
_CONSENT_ENDED = ("withdrawn", "consent_withdrawn", "consent_revoked", "opt_out", "opted_out", "do_not_use")


def refused_in(values: Mapping[str, Any]) -> set[Right]:
    """Return the rights that a manifest refuses, as with `consent: No` or `publish: false`."""
    refused = set[Right]()
    for key, value in _flat_items(values):
        if (key in (*CONSENT_KEYS, *_CONSENT_GIVEN, "authorization") and read_consent(value) == "no") or (
            key in _CONSENT_ENDED and (read_answer(value) or is_refusal(str(value)))
        ):
            refused.update(Right)
        elif isinstance(value, str | bool) and read_answer(value) is False and (right := right_named(key)):
            refused.add(right)
    return refused


def unclear_in(values: Mapping[str, Any]) -> list[str]:
    """Return a manifest's consent keys whose value is not a yes, a no or a reference."""
    keys = (*CONSENT_KEYS, *_CONSENT_GIVEN)
    return [key for key, value in _flat_items(values) if key in keys and read_consent(value) == "unclear"]


def _flat_items(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    extra = values["extra"] if isinstance(values.get("extra"), dict) else {}
    pairs = (*values.items(), *extra.items())
    return ((key.removeprefix("extra."), value) for key, value in pairs if value not in (None, ""))


@dataclass(frozen=True)
class _Entry:
    by: str
    at: datetime
    doubt: Doubt | None = None
    settles: tuple[str, ...] = ()
    refuses: Right | None = None


def refusals_in(amendments: Sequence[Amendment], grants: Sequence[RightsDecision] = ()) -> set[Right]:
    """Return the rights that stand refused. A grant or a yes through `amend` lifts a refusal; an upload does not."""
    log = [
        _Entry(amendment.by, amendment.at, settles=(right,) * is_yes, refuses=None if is_yes else right)
        for amendment in amendments
        for right, is_yes in _answers_in(amendment).items()
        if not is_yes or amendment.through == "amend"
    ]
    log += [_Entry(grant.by, grant.at, settles=grant.rights) for grant in grants]
    in_force = decisions.restrictions(
        sorted(log, key=lambda entry: entry.at),
        lambda entry: entry.refuses is not None,
        lambda later, entry: entry.refuses in later.settles,
    )
    return {entry.refuses for entry in in_force if entry.refuses}


def _answers_in(amendment: Amendment) -> dict[Right, bool]:
    """Return an amendment's answer for each right.

    Format-1 lakes hold rows whose `rights` list omits a right that `--allow` gave. That counts as a refusal.
    """
    listed = amendment.values.get("rights")
    return {
        right: is_yes and (not isinstance(listed, list) or right in listed)
        for right, is_yes in amendment.rights.items()
    }


def standing_refusals(lake: Lake, capture: str, amendments: Sequence[Amendment]) -> set[Right]:
    """Return the rights that stand refused, after the capture's own grants."""
    if not refusals_in(amendments):
        return set()
    return refusals_in(amendments, [decision for decision in _decisions(lake, capture) if decision.action == "grant"])


def open_doubts(lake: Lake, capture: str, amendments: Sequence[Amendment]) -> list[Doubt]:
    """Return the doubts that no clear answer or rights decision has settled."""
    if not any(amendment.doubts for amendment in amendments):
        return []
    log = []
    for amendment in amendments:
        log.append(_Entry(amendment.by, amendment.at, settles=amendment.settles))
        log += [_Entry(amendment.by, amendment.at, doubt) for doubt in amendment.doubts]
    for decision in _decisions(lake, capture):
        settles = (*decision.rights, *(_ABOUT_ALL_RIGHTS if set(decision.rights) == set(Right) else ()))
        log.append(_Entry(decision.by, decision.at, settles=settles))
    in_force = decisions.restrictions(
        sorted(log, key=lambda entry: entry.at),
        lambda entry: entry.doubt is not None,
        lambda later, entry: bool(entry.doubt and set(later.settles).intersection(entry.doubt.about)),
    )
    return list(dict.fromkeys(entry.doubt for entry in in_force if entry.doubt))


def suspended_rights(lake: Lake, capture: str, doubts: Sequence[Doubt], amendments: Sequence[Amendment]) -> set[Right]:
    """Return the declared rights that are suspended while these doubts are open.

    `vendor_access` always is, since a held take could still go to annotators. Other rights are suspended only by doubts
    from before the first verdict, so that a mistyped cell cannot permanently recall a release.
    """
    first = lake.read(lake.numbered(ledger.states(capture), 1), CaptureState)
    early = (doubt for amendment in amendments if not first or amendment.at < first.at for doubt in amendment.doubts)
    keys = {doubt.about[0] for doubt in early if doubt in doubts}
    return {Right.VENDOR_ACCESS, *(right for right in Right if keys.intersection((right, *_ABOUT_ALL_RIGHTS)))}


def how_to_settle(capture: str, doubts: Sequence[Doubt]) -> str:
    """Return the commands that would settle these doubts."""
    keys = list(dict.fromkeys(doubt.about[0] for doubt in doubts))
    rights = "all" if "rights" in keys else ",".join(right for right in Right if right in keys)
    pairs = " ".join(f"--set {key}=VALUE" for key in keys if key not in (*Right, "rights"))
    commands = [f"`egodata amend {capture} {pairs} --why TEXT`"] * bool(pairs)
    commands += [f"`egodata rights grant --capture {capture} {rights}` (or `withdraw`)"] * bool(rights)
    return " and ".join(commands)


def _decisions(lake: Lake, capture: str) -> list[RightsDecision]:
    return lake.history(ledger.capture_rights(capture), RightsDecision)
