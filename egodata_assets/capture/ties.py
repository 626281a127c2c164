"""What holds for a capture because people decided it about another that has the same footage."""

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
    "correction": "a person corrected the manifest",
}
_IF_SO: dict[TieKind, str] = {
    "withdrawal": "If it is other footage",
    "erasure": "If this one may stay",
    "marks": "Watch it with `egodata privacy preview {id} FOLDER` and hide what it needs. Then",
    "rejection": "If this one is sound",
    "correction": "To keep those corrections, ingest it with that capture's `--id`. Or make them here too, and then",
}


def history(lake: Lake, capture: str) -> list[Tie]:
    return lake.history(ledger.ties(capture), Tie)


def standing(log: Sequence[Tie]) -> list[Tie]:
    """A later tie to the same source relays what people have decided there since, and a `detach` ends it."""
    return decisions.restrictions(log, lambda tie: tie.restricts, lambda later, tie: later.subject == tie.subject)


def explain(tie: Tie, capture: str) -> str:
    """It names no other capture, as that one may be erased while this text is kept."""
    link = {"withdrawal": "for which ", "erasure": "that "}.get(tie.kind, "in which ")
    if_so = _IF_SO[tie.kind].replace("{id}", capture)
    return (
        f"it has {tie.evidence} as a capture {link}{_WHAT_HAPPENED[tie.kind]}. "
        f"{if_so}, run: egodata detach {capture} {tie.kind} --why TEXT"
    )
