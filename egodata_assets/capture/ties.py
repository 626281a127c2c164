"""Restrictions that a capture inherits from another capture with the same footage."""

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


def history(lake: Lake, capture: str) -> list[Tie]:
    """Return all of a capture's ties, oldest first."""
    return lake.history(ledger.ties(capture), Tie)


def ties_in_force(log: Sequence[Tie]) -> list[Tie]:
    """Return the ties in force. A later tie to the same source replaces an earlier one, and a `detach` ends it."""
    return decisions.restrictions(log, lambda tie: tie.restricts, lambda later, tie: later.subject == tie.subject)


def explain(tie: Tie, capture: str) -> str:
    """Return the message for a tie. It does not name the other capture, which may be erased later."""
    link = {"withdrawal": "for which ", "erasure": "that "}.get(tie.kind, "in which ")
    next_step = _NEXT_STEP[tie.kind].replace("{id}", capture)
    return (
        f"it has {tie.evidence} as a capture {link}{_WHAT_HAPPENED[tie.kind]}. "
        f"{next_step}, run: egodata detach {capture} {tie.kind} --why TEXT"
    )
