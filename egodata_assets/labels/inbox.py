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
    entry: Entry
    receipt: str  # for good
    attempt: str  # for as long as the lake stays as it is

    @property
    def name(self) -> str:
        return as_text(self.entry.key.removeprefix(f"{inbox.INBOX}/"))


def receipt_of(entry: Entry) -> str:
    return f"{inbox.LABEL_RECEIPTS}/{digest_of(ascii(entry.key), entry.size_bytes, entry.version)[:32]}"


def hints_in(name: str) -> list[str]:
    """Return the names by which to find the capture of rows that name none: the file's, and then its folders'."""
    path = PurePosixPath(name)
    return list(filter(None, [path.name, path.stem.rpartition(".")[0], *reversed(path.parts[1:-1])]))


def survey(lake: Lake, found: inbox.InboxScan) -> tuple[list[InboxLabelFile], dict[str, str]]:
    """Those to import now, and what is wrong with the others."""
    if not found.labels:
        return [], {}
    receipts = {entry.key: entry.size_bytes for entry in lake.store.list(inbox.LABEL_RECEIPTS)}
    final = {entry: receipt_of(entry) for entry in found.labels}
    circumstances = "" if receipts.keys() >= {*final.values()} else _circumstances(lake)
    ready, faults = [], {}
    for entry, receipt in final.items():
        dropped = InboxLabelFile(entry, receipt, f"{receipt}.{circumstances}")
        if not (known := next((key for key in (receipt, dropped.attempt) if key in receipts), None)):
            ready.append(dropped)
        elif receipts[known]:
            faults[dropped.name] = lake.require(known, _Fault).text
    return ready, faults


def _circumstances(lake: Lake) -> str:
    may_annotate = pl.col("rights").list.contains(str(Right.ANNOTATE))
    captures = catalog.read(lake, ("id", "duration_ns", "rights")).with_columns(may_annotate).rows()
    guidelines = [entry.key for entry in lake.store.list("decisions/guidelines")]
    return digest_of(captures, sorted(lake.markers("pending")), guidelines)[:16]


def take(lake: Lake, programs: Programs, dropped: InboxLabelFile) -> "Imported":
    """Or why it is no label file. Rows that name no capture go by the file's name, or else by its folder's."""
    from egodata_assets.labels.importing import Importer  # `status` starts sooner without it

    data = lake.store.read(dropped.entry.key) or b""
    try:
        result = Importer(lake, programs, inbox.INBOX).take(
            dropped.name, data, hints=hints_in(dropped.name), inbox=dropped.entry.key
        )
    except BadDataError as error:
        lake.create(dropped.receipt, _receipt(str(error)))
        raise
    lake.create(dropped.attempt if result.waits else dropped.receipt, _receipt(some_of(result.faults, 3, " ")))
    return result


def _receipt(fault: str) -> _Fault | bytes:
    return _Fault(text=fault.encode(errors="replace").decode()) if fault else b""
