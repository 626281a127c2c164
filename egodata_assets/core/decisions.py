"""The one rule for what people decide.

A decision that restricts (a no, a withdrawal, an erasure, a hide, a mute, a cut, a rejection, a drop, a held-out split)
holds until a named person lifts that very decision. A correction holds until a named person replaces it. Where new
input makes a decision's meaning unclear, the capture waits for a person.

Decisions are kept in logs that only grow. Each kind says what restricts and what lifts what, and reads its log through
these functions, so that no kind can fall back on "the last entry wins".
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Protocol

from egodata_assets.core.errors import UsageError

EGODATA = "egodata"  # the author of what only relays or enforces a person's decision
INBOX = "inbox"  # the author of what arrives with nobody watching. It may restrict, and it lifts nothing


class Decision(Protocol):
    """An entry in a log of decisions."""

    @property
    def by(self) -> str:
        """Return who made the decision."""


def is_person(by: str) -> bool:
    """Return whether an author may lift a restriction. A blank name and the inbox may not."""
    return by.strip() not in ("", INBOX)


def require_author(what: str, by: str, why: str | None) -> tuple[str, str]:
    """Return the trimmed name and reason for a decision, or raise UsageError. `what` is such as "A waiver"."""
    if not by.strip() or not (why or "").strip():
        raise UsageError(f"{what} records who made it and why. Give both.")
    if not is_person(by):
        raise UsageError(f"{what} names a person, and {by!r} stands for an upload. Give --by NAME.")
    return by.strip(), (why or "").strip()


def restrictions[D: Decision](
    log: Sequence[D], restricts: Callable[[D], bool], lifts: Callable[[D, D], bool]
) -> list[D]:
    """Return the restrictions that hold. `lifts(later, restriction)` says if `later` undoes that very one."""
    return [
        decision
        for position, decision in enumerate(log)
        if restricts(decision)
        and not any(is_person(later.by) and lifts(later, decision) for later in log[position + 1 :])
    ]


def corrections[D: Decision, Subject: Hashable](
    log: Iterable[D], subjects: Callable[[D], Iterable[Subject]], is_correction: Callable[[D], bool]
) -> dict[Subject, D]:
    """Return the entry in force for each subject. What comes with an upload never replaces a person's correction."""
    in_force: dict[Subject, D] = {}
    for entry in log:
        for subject in subjects(entry):
            is_corrected = subject in in_force and is_correction(in_force[subject])
            if not is_corrected or (is_correction(entry) and is_person(entry.by)):
                in_force[subject] = entry
    return in_force
