"""The lake as a plan reads it: once, and in few requests."""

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

_RECORDS_HELD = 64
_PARTS_HELD = 1024


class LightState(CaptureState):
    """Less the bulk that a plan does not read, since it holds every state at once. Like parts are one object."""

    @model_validator(mode="before")
    @classmethod
    def _lightened(cls, values: Any) -> Any:
        with suppress(KeyError, TypeError):  # a damaged one is then refused as any other record is
            values["checks"] = [
                each for each in values["checks"] if each["disposition"] != "accept" or each["decided_by"] == REVIEWER
            ]
            values["clocks"] = values["manifest"]["episodes"] = ()
            values["eligibility"]["grants"] = {}  # they are read afresh
            values["layout"] = values["layout"] and _layout(json.dumps(values["layout"]))
            unread = (each | {"file": None} for each in values.get("unread", ()) if each["holds"] != "description")
            values["unread"] = [_unread(json.dumps(each)) for each in unread]
            values["unexported"] = [_unexported(json.dumps(each)) for each in values.get("unexported", ())]
            for each in values["episodes"]:
                each["review"] = _review(each["review"]["verdict"], each["review"]["reason"])
        return values


_layout = lru_cache(_RECORDS_HELD)(Layout.model_validate_json)
_unread = lru_cache(_PARTS_HELD)(Unread.model_validate_json)
_unexported = lru_cache(_PARTS_HELD)(Unexported.model_validate_json)


@lru_cache(_RECORDS_HELD)
def _review(verdict: Verdict, reason: str | None) -> EpisodeReview:
    return EpisodeReview(verdict=verdict, reason=reason)


class CachedLake(Lake):
    """The logs under `listed` are as long as they were when it was made, and any other as when it was first read."""

    def __init__(self, lake: Lake, listed: Sequence[str]) -> None:
        super().__init__(lake.store, lake._cleanup)
        self._listed, self._lengths = tuple(f"{folder}/" for folder in listed), dict[str, int]()
        self._read = lru_cache(_RECORDS_HELD)(lake.read)
        for entry in (entry for folder in listed for entry in lake.store.list(folder)):
            log, _, name = entry.key.rpartition("/")
            if (stem := name.partition(".")[0]).isdigit():
                self._lengths[log] = max(int(stem), self._lengths.get(log, 0))

    def last_number(self, log: str) -> int:
        if log not in self._lengths and not log.startswith(self._listed):
            self._lengths[log] = super().last_number(log)
        return self._lengths.get(log, 0)

    def read[R: Record](self, key: str, model: type[R]) -> R | None:
        return cast("R | None", self._read(key, model))
