"""Reads the lake for a plan with few requests and little memory."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast

from pydantic import model_validator

from egodata_assets.capture.episodes.reviews import REVIEWER
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.reviews import EpisodeReview, Verdict
from egodata_assets.core.records.state import CaptureState, Unexported
from egodata_assets.core.records.streams import Unread
from egodata_assets.core.records.timeline import Layout

_RECORD_CACHE_SIZE = 64
_PART_CACHE_SIZE = 1024


class SlimCaptureState(CaptureState):
    """A capture's state without the large fields that a plan does not read.

    A plan keeps every state in memory at once, so equal parts of different states are one shared object.
    """

    @model_validator(mode="before")
    @classmethod
    def _drop_unused_fields(cls, values: Any) -> Any:
        with suppress(KeyError, TypeError):  # validation then rejects a damaged state in the usual way
            values["checks"] = [
                check
                for check in values["checks"]
                if check["disposition"] != "accept" or check["decided_by"] == REVIEWER
            ]
            values["clocks"] = values["hands"] = values["manifest"]["episodes"] = ()
            values["eligibility"]["grants"] = {}  # the plan reads the current ones
            values["layout"] = values["layout"] and _layout(json.dumps(values["layout"]))
            unread = (item | {"file": None} for item in values.get("unread", ()) if item["holds"] != "description")
            values["unread"] = [_unread(json.dumps(item)) for item in unread]
            values["unexported"] = [_unexported(json.dumps(stream)) for stream in values.get("unexported", ())]
            for episode in values["episodes"]:
                episode["review"] = _review(episode["review"]["verdict"], episode["review"]["reason"])
        return values


_layout = lru_cache(_RECORD_CACHE_SIZE)(Layout.model_validate_json)
_unread = lru_cache(_PART_CACHE_SIZE)(Unread.model_validate_json)
_unexported = lru_cache(_PART_CACHE_SIZE)(Unexported.model_validate_json)


@lru_cache(_RECORD_CACHE_SIZE)
def _review(verdict: Verdict, reason: str | None) -> EpisodeReview:
    return EpisodeReview(verdict=verdict, reason=reason)


class CachedLake(Lake):
    """A lake that caches records and the lengths of logs.

    Logs under the `listed` folders are measured once, when this is created. Any other is measured on first use.
    """

    def __init__(self, lake: Lake, listed: Sequence[str]) -> None:
        super().__init__(lake.store, lake._cleanup)
        self._listed, self._lengths = tuple(f"{folder}/" for folder in listed), dict[str, int]()
        self._read = lru_cache(_RECORD_CACHE_SIZE)(lake.read)
        for entry in (entry for folder in listed for entry in lake.store.list(folder)):
            log, _, name = entry.key.rpartition("/")
            if (stem := name.partition(".")[0]).isdigit():
                self._lengths[log] = max(int(stem), self._lengths.get(log, 0))

    def last_number(self, log: str) -> int:
        """Return the cached number of a log's last entry, or 0 if it is empty."""
        if log not in self._lengths and not log.startswith(self._listed):
            self._lengths[log] = super().last_number(log)
        return self._lengths.get(log, 0)

    def read[R: Record](self, key: str, model: type[R]) -> R | None:
        """Return the record at a key, from the cache if it was read recently."""
        return cast("R | None", self._read(key, model))
