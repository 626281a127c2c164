"""Reads a capture's privacy decisions without those that people took back."""

from collections.abc import Sequence

from egodata_assets.capture.annotations.reviews import is_same_person
from egodata_assets.core.decisions import is_person
from egodata_assets.core.records.privacy import PrivacyDecision


def taken_back(log: Sequence[PrivacyDecision]) -> dict[str, PrivacyDecision]:
    """Return, by the id of each decision that was taken back, the entry that did so."""
    return {
        key: entry for entry in log if entry.action == "take_back" and is_person(entry.by) for key in entry.overrules
    }


def not_taken_back(log: Sequence[PrivacyDecision]) -> list[PrivacyDecision]:
    """Return a log as if what was taken back had never been decided.

    Taking back names a decision, and no time or area, so it cannot reach what anything else hides there.
    """
    ended = taken_back(log)
    return [entry for entry in log if entry.action != "take_back" and not (ended and entry.id in ended)]


def fails_that_others_took_back(log: Sequence[PrivacyDecision]) -> list[PrivacyDecision]:
    """Return the fails that another than their reviewer took back. Somebody must still watch what they were about."""
    ended = taken_back(log)
    return [fail for fail in log if fail.action == "fail" and not is_same_person(fail, ended.get(fail.id, fail))]
