"""Ingests the episodes of a new dataset several at a time, since each waits for some forty answers from a bucket."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched, groupby

from egodata_assets.capture.ingest.archives import ZipSource
from egodata_assets.capture.ingest.discover import Arrival
from egodata_assets.capture.ingest.finding import discarding_downloads
from egodata_assets.capture.ingest.intake import Received
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.store import REQUESTS_AT_ONCE

type Outcome = list[Received] | Exception

_TRIED_IN_TURN = 2


def ingest_each(
    lake: Lake, arrivals: Sequence[Arrival], ingest: Callable[[Arrival], list[Received]]
) -> Iterator[tuple[Arrival, Outcome]]:
    """Yield each upload in order, with what `ingest` returned or raised.

    Order decides which upload is a duplicate or a later revision. So episodes go together only while those before
    them in their dataset have all become new captures.
    """

    def outcome_of(arrival: Arrival) -> Outcome:
        try:
            return ingest(arrival)
        except Exception as error:
            return error

    if lake.is_local or any(arrival.repository or isinstance(arrival.store, ZipSource) for arrival in arrivals):
        yield from ((arrival, outcome_of(arrival)) for arrival in discarding_downloads(arrivals))
        return
    for _, group in groupby(arrivals, lambda arrival: (id(arrival.store), arrival.key)):
        episodes, is_new = list(group), True
        first = ([arrival] for arrival in episodes[:_TRIED_IN_TURN])
        for some in (*first, *batched(episodes[_TRIED_IN_TURN:], 3 * REQUESTS_AT_ONCE)):
            outcomes = lake.map(outcome_of, some) if is_new else map(outcome_of, some)
            for arrival, outcome in zip(some, outcomes, strict=True):
                is_new = is_new and not isinstance(outcome, Exception) and all(map(_is_new_capture, outcome))
                yield arrival, outcome


def _is_new_capture(received: Received) -> bool:
    return received.is_new_revision and received.revision == 1 and not received.duplicate_of
