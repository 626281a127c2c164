"""Lists people's decisions in bulk, so that a plan can tell whose rights must be worked out again."""

from collections import Counter
from pathlib import Path

import polars as pl

from egodata_assets.capture import ledger
from egodata_assets.core.lake import Lake

_LISTED = ("decisions/captures", "decisions/contributors", "decisions/authorizations", "decisions/spellings")


class DecisionLogs:
    """The length of every log of decisions on captures and people, at one moment."""

    def __init__(self, lake: Lake, states: pl.DataFrame) -> None:
        """`states` has each capture's `id`, and the number of its `state`."""
        self.lengths: dict[str, int] = {}
        for entry in (entry for entries in lake.map(lake.store.list, _LISTED) for entry in entries):
            log, _, name = entry.key.rpartition("/")
            if (stem := name.partition(".")[0]).isdigit():
                self.lengths[log] = max(int(stem), self.lengths.get(log, 0))
        counts = Counter[str]()
        for log, length in self.lengths.items():
            counts[_folder_of(log)] += length
        decided = pl.DataFrame([list(counts), list(counts.values())], {"folder": pl.String, "entries": pl.Int64})
        self._entries = pl.concat([decided, states.select(folder=ledger.states("") + pl.col("id"), entries="state")])

    def counted(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the `decisions` and the `logged` that rows with these `id` and `logs` would have now."""
        own = rows.select(folder=pl.lit(f"{_LISTED[0]}/") + pl.col("id"))
        own = own.join(self._entries, "folder", "left", maintain_order="left")
        others = rows.select(folder="logs").with_row_index().explode("folder", empty_as_null=False)
        sums = others.join(self._entries, "folder").group_by("index").agg(logged=pl.col("entries").sum())
        every = own.select(decisions="entries").with_row_index().join(sums, "index", "left", maintain_order="left")
        return every.drop("index").fill_null(0)


class RecordingLake(Lake):
    """A lake that answers from a listing of the decisions, and notes which logs one capture's row rests on."""

    def __init__(self, lake: Lake, logs: DecisionLogs, capture: str) -> None:
        vars(self).update(vars(lake))
        self._lake, self._logs, self._lengths = lake, logs, dict[str, int]()
        self._own = (f"{_LISTED[0]}/{capture}", ledger.states(capture))

    @property
    def scratch(self) -> Path:
        """Return the work folder of the lake that this one stands for."""
        return self._lake.scratch

    @property
    def consulted(self) -> list[str]:
        """Return the folders of decisions and states that were looked at, apart from the capture's own."""
        logs = (log for log in self._lengths if log.startswith((*_LISTED, ledger.states(""))))
        return sorted(set(map(_folder_of, logs)).difference(self._own))

    def last_number(self, log: str) -> int:
        """Return the number of a log's last entry, or 0 if it is empty."""
        if log not in self._lengths:
            self._lengths[log] = self._logs.lengths.get(log, 0) if log.startswith(_LISTED) else super().last_number(log)
        return self._lengths[log]


def _folder_of(log: str) -> str:
    return "/".join(log.split("/")[:3])
