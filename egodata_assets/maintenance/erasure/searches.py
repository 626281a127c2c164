"""Removes erased captures and people from the search index and from saved searches."""

from collections.abc import Collection

from egodata_assets.core.lake import Lake
from egodata_assets.core.records.search import SavedSearch
from egodata_assets.curation.search import index
from egodata_assets.maintenance.erasure.traces import Traces
from egodata_assets.pipeline import saved_searches


def scrub_searches(lake: Lake, captures: Collection[str], traces: Traces) -> None:
    """Purge the index, and take the captures' moments and the erased names out of every saved search.

    The whole index goes, since other captures' labels may name an erased person. It is rebuilt without the model.
    """
    lake.store.purge(index.FOLDER)
    for name in saved_searches.names(lake):
        log = saved_searches.log_of(name)
        if traces.personal.is_in(name):
            lake.purge(log)
            continue
        for number, search in enumerate(lake.history(log, SavedSearch), start=1):
            moments = tuple(moment for moment in search.moments if moment.capture not in captures)
            text = search.text and traces.personal.replaced(search.text, traces.stand_in)
            if (moments, text) != (search.moments, search.text):
                lake.rewrite(lake.numbered(log, number), search.model_copy(update={"moments": moments, "text": text}))
