"""Decides when the uploads that were taken in leave the inbox, and which of them stay."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from egodata_assets.capture.ingest import inbox, listing, taken
from egodata_assets.capture.ingest.listing import InboxListing
from egodata_assets.core.lake import Entry, Lake


def is_due(lake: Lake, settled: Mapping[str, Sequence[Entry]], *, is_whole: bool = True) -> bool:
    """Return whether a scan has met enough uploads that were taken in, and may move, to be worth moving them."""
    movable = _movable(settled) if taken.may_move(lake) else {}
    return listing.are_many(len(movable), sum(map(len, movable.values())), is_whole=is_whole)


def tidy(lake: Lake, *, if_due: bool = False) -> int:
    """Move every upload that was taken in to `taken/`, and return how many moved."""
    whole = InboxListing.of(lake, inbox.INBOX)
    settled = inbox.survey(lake, whole, remember=True).settled
    if not taken.may_move(lake) or (if_due and not is_due(lake, settled)):
        return 0
    targets = {entry.link_target for entry in whole.entries if entry.link_target}
    unlinked = {
        key: files
        for key, files in _movable(settled).items()
        if not targets or targets.isdisjoint(str(Path(lake.store.url(entry.key))) for entry in files)
    }
    staying = set(inbox.reused_folders(lake, unlinked, whole.entries))  # in `taken/`, two captures' files would mix
    staying |= {key for key, files in unlinked.items() if any(inbox.may_still_grow(lake, entry) for entry in files)}
    moved = taken.move(lake, {key: files for key, files in unlinked.items() if key not in staying})
    whole.forget(moved)
    return len(moved)


def _movable(settled: Mapping[str, Sequence[Entry]]) -> dict[str, Sequence[Entry]]:
    """A link may not work from another place, so an upload with one stays."""
    return {key: files for key, files in settled.items() if files and not any(entry.link_target for entry in files)}
