"""Searches that people saved under a name."""

from datetime import datetime

from egodata_assets.core.records.base import Record


class SavedMoment(Record):
    """A stretch of footage that a search found."""

    capture: str
    footage: str | None  # another upload under the same id shows something else
    start_ns: int
    end_ns: int
    score: float


class SavedSearch(Record):
    """What a search found when it was saved. It is never run again, so later footage does not enter it."""

    name: str
    text: str | None  # None if it looked for what is like an example
    model: str  # the hash of its weights
    episodes: int
    moments: tuple[SavedMoment, ...]
    by: str
    at: datetime


class SearchOrigin(Record):
    """The saved search that chose a release's episodes."""

    name: str
    number: int  # of the saving under that name, from 1
    text: str | None
    model: str
    episodes: int  # that it found
    at: datetime
