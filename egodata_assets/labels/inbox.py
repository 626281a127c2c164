"""Label files in the lake's inbox. One that waits for a capture is tried again when the lake's captures change."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture.ingest import inbox
from egodata_assets.capture.ingest.discover import as_text
from egodata_assets.core.errors import BadDataError, some_of
from egodata_assets.core.lake import Entry, Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import Record, digest_of
from egodata_assets.core.records.rights import Right

if TYPE_CHECKING:
    from egodata_assets.labels.importing import Imported

_MOST_MARKERS = 1000
_MOST_CATALOG_BYTES = 2**20


class _Fault(Record):
    text: str


@dataclass(frozen=True)
class InboxLabelFile:
    """A label file in the inbox, with the keys of its receipts."""

    entry: Entry
    receipt: str  # stored once nothing later can change the result
    attempt: str  # stored while it waits; the key changes with the lake's captures

    @property
    def name(self) -> str:
        """Return its path within the inbox."""
        return as_text(self.entry.key.removeprefix(f"{inbox.INBOX}/"))


def hints_in(name: str) -> list[str]:
    """Return the names by which to find the capture of rows that name none: the file's, and then its folders'."""
    path = PurePosixPath(name)
    return list(filter(None, [path.name, path.stem.rpartition(".")[0], *reversed(path.parts[1:-1])]))


def survey(lake: Lake, scan: inbox.InboxScan) -> tuple[list[InboxLabelFile], dict[str, str]]:
    """Return the label files to import now, and the faults of those that were tried, by name."""
    if not scan.labels:
        return [], {}
    final = {entry: inbox.label_receipt(entry) for entry in scan.labels}
    stored = dict(zip(final, lake.map(lake.store.entry, final.values()), strict=True))
    lake_digest = "" if all(stored.values()) else _lake_digest(lake)
    files = [InboxLabelFile(entry, receipt, f"{receipt}.{lake_digest}") for entry, receipt in final.items()]

    def fault_of(file: InboxLabelFile) -> str | None:
        if not (receipt := stored[file.entry] or lake.store.entry(file.attempt)):
            return None
        return lake.require(receipt.key, _Fault).text if receipt.size_bytes else ""

    faults = dict(zip(files, lake.map(fault_of, files), strict=True))
    return [file for file in files if faults[file] is None], {file.name: text for file, text in faults.items() if text}


def _lake_digest(lake: Lake) -> str:
    """Return a digest of what label files wait for. Of a backlog it sees the start, which changes in time."""
    may_annotate = pl.col("rights").list.contains(str(Right.ANNOTATE))
    stored = catalog.snapshot_entries(lake)
    if is_large := sum(entry.size_bytes for entry in stored) > _MOST_CATALOG_BYTES:  # so any change counts
        captures: list[object] = [*stored]
    else:
        table = catalog.read_briefly(lake, ("id", "duration_ns", "rights"))
        captures = [] if table is None else [*table.with_columns(may_annotate).rows()]
    guidelines = [entry.key for entry in lake.store.list("decisions/guidelines")]
    pending = lake.markers_after("pending", "", _MOST_MARKERS)[0]
    changed = lake.markers_after("changed", "", _MOST_MARKERS)[0]
    unread = [changed] if is_large or sum(map(len, changed.values())) > catalog.MOST_READ_BRIEFLY else []
    return digest_of(captures, sorted(pending), guidelines, *unread)[:16]


def take(lake: Lake, programs: Programs, file: InboxLabelFile) -> "Imported":
    """Import a file and store its receipt. Raise `BadDataError`, after storing that, if it cannot be read at all."""
    from egodata_assets.labels.importing import Importer  # `status` starts sooner without it

    data = lake.store.read(file.entry.key) or b""
    try:
        result = Importer(lake, programs, inbox.INBOX).take(
            file.name, data, hints=hints_in(file.name), inbox=file.entry.key
        )
    except BadDataError as error:
        lake.create(file.receipt, _receipt(str(error)))
        raise
    lake.create(file.attempt if result.waits else file.receipt, _receipt(some_of(result.faults, 3, " ")))
    return result


def _receipt(fault: str) -> _Fault | bytes:
    return _Fault(text=fault.encode(errors="replace").decode()) if fault else b""
