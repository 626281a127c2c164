"""Restrictions that a capture inherits from another capture with the same footage."""

import re
from collections.abc import Sequence

from egodata_assets.capture import ledger
from egodata_assets.core import decisions
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.rights import Tie, TieKind

_WHAT_HAPPENED: dict[TieKind, str] = {
    "withdrawal": "rights were withdrawn or refused",
    "erasure": "was erased",
    "marks": "a person hid, muted, cut or failed something",
    "rejection": "a reviewer rejected something",
    "drop": "a person dropped an episode",
    "correction": "a person corrected the manifest",
}
_NEXT_STEP: dict[TieKind, str] = {
    "withdrawal": "If it is other footage",
    "erasure": "If this one may stay",
    "marks": "Watch it with `egodata privacy preview {id} FOLDER` and hide what it needs. Then",
    "rejection": "If this one is sound",
    "drop": "If this one should stay",
    "correction": "To keep those corrections, ingest it with that capture's `--id`. Or make them here too, and then",
}
_IN_GENERAL: dict[TieKind, str] = {
    "withdrawal": "a right to matching footage was withdrawn or refused",
    "erasure": "matching footage was erased",
    "marks": "a person hid, muted, cut or failed matching footage",
    "rejection": "a reviewer rejected matching footage",
    "drop": "a person dropped matching footage",
    "correction": "a person corrected the manifest of matching footage",
}
_OF_ITS_OWN_RIGHTS = re.compile("the rights? to |so its rights are not known|is made from it in turn")


def history(lake: Lake, capture: str) -> list[Tie]:
    """Return all of a capture's ties, oldest first."""
    return lake.history(ledger.ties(capture), Tie)


def ties_in_force(log: Sequence[Tie]) -> list[Tie]:
    """Return the ties in force. A later tie to the same source replaces an earlier one, and a `detach` ends it."""
    return decisions.restrictions(log, lambda tie: tie.restricts, lambda later, tie: later.subject == tie.subject)


def explain(tie: Tie, capture: str) -> str:
    """Return the message for a tie. It does not name the other capture, which may be erased later."""
    next_step = _NEXT_STEP[tie.kind].replace("{id}", capture)
    return (
        f"it has {tie.evidence} {_as_a_capture(tie.kind)} "
        f"{next_step}, run: egodata detach {capture} {tie.kind} --why TEXT"
    )


def cause_in(blockers: str) -> str | None:
    """Return, in words that name nobody, the tie that a capture's blockers explain, unless it also lacks a right."""
    causes = (words for kind, words in _IN_GENERAL.items() if _as_a_capture(kind) in blockers)
    return None if _OF_ITS_OWN_RIGHTS.search(blockers) else next(causes, None)


def _as_a_capture(kind: TieKind) -> str:
    link = {"withdrawal": "for which ", "erasure": "that "}.get(kind, "in which ")
    return f"as a capture {link}{_WHAT_HAPPENED[kind]}."
