"""Sends chosen episodes to review."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.core.decisions import require_author
from egodata_assets.core.errors import UsageError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.manifest import person_key
from egodata_assets.core.records.reviews import RequestedEpisode, RequestEntry
from egodata_assets.core.records.rights import Right
from egodata_assets.pipeline.where import Matches
from egodata_assets.review.requests import RequestLog

_COLUMNS = ("id", "footage", "rights", "episode_rows")
_NO_EPISODE = "it is held, dropped or left out, so there is nothing to grade"


@dataclass(frozen=True)
class RequestProposal:
    """The episodes that a request would put into the review queue, and those that it would not."""

    episodes: dict[str, RequestedEpisode] = field(default_factory=dict)  # by id
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by episode or capture
    without_right: set[str] = field(default_factory=set)  # the captures that a grant of `annotate` would let in


def propose_request(lake: Lake, chosen: Matches, *, by: str, table: pl.DataFrame | None = None) -> RequestProposal:
    """Work out what sending the chosen episodes to review would do. `table` is the catalog, if it is at hand."""
    rows = (catalog.read(lake, _COLUMNS) if table is None else table.select(_COLUMNS)).filter(
        pl.col("id").is_in(list(chosen))
    )
    waiting, proposal = RequestLog().waiting(lake), RequestProposal()
    proposal.skipped.update(dict.fromkeys(chosen.keys() - set(rows["id"]), "it has not been judged yet"))
    for capture, footage, may_annotate, spans in _spans(rows):
        own = [request for request in waiting.get(capture, ()) if person_key(request.entry.by) == person_key(by)]
        for name in sorted(spans or [capture] if (ids := chosen[capture]) is None else ids):
            if name not in spans:
                proposal.skipped[name] = _NO_EPISODE
            elif not may_annotate:
                proposal.skipped[name] = "it lacks the right to annotate, which a review needs"
                proposal.without_right.add(capture)
            elif any(request.is_about(footage, *spans[name]) for request in own):
                proposal.skipped[name] = "you have sent it already, and it still waits"
            else:
                start_ns, end_ns = spans[name]
                asked = RequestedEpisode(capture=capture, footage=footage, start_ns=start_ns, end_ns=end_ns)
                proposal.episodes[name] = asked
    return proposal


def send_to_review(
    lake: Lake, chosen: Matches, *, by: str, why: str | None, table: pl.DataFrame | None = None
) -> RequestProposal:
    """Put episodes first in the review queue, until someone grades them or the request is taken back.

    It changes no verdict, and holds no release. If there is nothing to send, it raises `UsageError`.
    """
    by, why = require_author("A request for review", by, why)
    proposal = propose_request(lake, chosen, by=by, table=table)
    if not proposal.episodes:
        reasons = (f"{name}: {reason}" for name, reason in proposal.skipped.items())
        raise UsageError(f"Nothing was sent to review. {some_of(reasons, 3, '; ') or 'No episode was chosen'}.")
    entry = RequestEntry(action="send", episodes=tuple(proposal.episodes.values()), by=by, why=why, at=now())
    lake.append(ledger.REVIEW_REQUESTS, entry)
    return proposal


def _spans(rows: pl.DataFrame) -> Iterator[tuple[str, str | None, bool, dict[str, tuple[int, int]]]]:
    bounds = pl.col("episode_rows").list.eval(pl.struct(pl.element().struct.field("id", "start_ns", "end_ns")))
    slim = rows.select("id", "footage", pl.col("rights").list.contains(str(Right.ANNOTATE)), bounds)
    for capture, footage, may_annotate, episodes in slim.iter_rows():
        yield capture, footage, may_annotate, {row["id"]: (row["start_ns"], row["end_ns"]) for row in episodes}
