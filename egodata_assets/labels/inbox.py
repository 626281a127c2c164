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


def receipt_of(entry: Entry) -> str:
    """Return the key of the receipt for this version of a file."""
    return f"{inbox.LABEL_RECEIPTS}/{digest_of(ascii(entry.key), entry.size_bytes, entry.version)[:32]}"


def hints_in(name: str) -> list[str]:
    """Return the names by which to find the capture of rows that name none: the file's, and then its folders'."""
    path = PurePosixPath(name)
    return list(filter(None, [path.name, path.stem.rpartition(".")[0], *reversed(path.parts[1:-1])]))


def survey(lake: Lake, scan: inbox.InboxScan) -> tuple[list[InboxLabelFile], dict[str, str]]:
    """Return the label files to import now, and the faults of those that were tried, by name."""
    if not scan.labels:
        return [], {}
    receipts = {entry.key: entry.size_bytes for entry in lake.store.list(inbox.LABEL_RECEIPTS)}
    final = {entry: receipt_of(entry) for entry in scan.labels}
    lake_digest = "" if receipts.keys() >= {*final.values()} else _lake_digest(lake)
    ready, faults = [], {}
    for entry, receipt in final.items():
        file = InboxLabelFile(entry, receipt, f"{receipt}.{lake_digest}")
        if not (known := next((key for key in (receipt, file.attempt) if key in receipts), None)):
            ready.append(file)
        elif receipts[known]:
            faults[file.name] = lake.require(known, _Fault).text
    return ready, faults


def _lake_digest(lake: Lake) -> str:
    may_annotate = pl.col("rights").list.contains(str(Right.ANNOTATE))
    captures = catalog.read(lake, ("id", "duration_ns", "rights")).with_columns(may_annotate).rows()
    guidelines = [entry.key for entry in lake.store.list("decisions/guidelines")]
    return digest_of(captures, sorted(lake.markers("pending")), guidelines)[:16]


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
