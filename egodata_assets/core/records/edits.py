"""What people decided about a capture's episodes: trims, drops and new wordings of tasks."""

from datetime import datetime
from typing import Literal

from egodata_assets.core.records.base import Record
from egodata_assets.core.records.time import Interval


class Edit(Record):
    """One entry in a capture's log of edits. Its times are on the master clock of `footage`."""

    action: Literal["trim", "untrim", "drop", "restore", "reword"]
    episode: str | None = None  # its id at the time. With none, the edit is of the whole capture.
    bounds: Interval | None = None  # of that episode. A trim has those from before any trim.
    footage: str | None = None
    kept: Interval | None = None  # by a trim
    video_lag_ms: str | None = None  # as the manifest stated it at a trim
    is_by_name: bool = False  # a trim was undone for this very episode, and not for a selection
    is_by_hand: bool = False  # a person chose the bounds of a trim
    neighbours: dict[str, Interval] = {}  # the episodes that overlapped a dropped one, and were not dropped
    lifts: tuple[int, ...] = ()  # the numbers in the log of the drops that a restore ends altogether
    wordings: dict[str, str] = {}  # by a digest of the old one, which still fits after an erasure has scrubbed names
    replaces: tuple[str, ...] = ()  # the old wordings, for people to read
    amendments: int = 0  # how many there were when tasks were reworded
    by: str
    why: str
    at: datetime
