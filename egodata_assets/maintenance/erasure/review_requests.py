"""Takes erased captures out of the requests for review."""

from collections.abc import Collection

from egodata_assets.capture import ledger
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.reviews import RequestEntry


def scrub_requests(lake: Lake, captures: Collection[str]) -> None:
    """Rewrite each entry without the captures' episodes. One that is left with none loses its note too."""
    for number, entry in enumerate(lake.history(ledger.REVIEW_REQUESTS, RequestEntry), 1):
        if (kept := tuple(episode for episode in entry.episodes if episode.capture not in captures)) != entry.episodes:
            scrubbed = entry.model_copy(update={"episodes": kept, "why": entry.why if kept else None})
            lake.rewrite(lake.numbered(ledger.REVIEW_REQUESTS, number), scrubbed)
