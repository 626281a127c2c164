"""The lake's inbox as an asset, and the jobs that take uploads from it. An upload's name may be a person's."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import dagster as dg
from pydantic import Field

from egodata_assets.capture.ingest import inbox, tidying, together
from egodata_assets.capture.ingest.discover import Arrival
from egodata_assets.capture.ingest.intake import Received
from egodata_assets.capture.ingest.listing import InboxListing, Known
from egodata_assets.capture.ingest.taken import CannotMoveError
from egodata_assets.core.errors import BadDataError, CannotStoreError, counted, some_of
from egodata_assets.core.lake import Lake, bookmarks
from egodata_assets.core.records.base import Record
from egodata_assets.defs.masking import naming
from egodata_assets.defs.reporting import Metadata, page_link, table
from egodata_assets.defs.resources import LakeResource
from egodata_assets.labels import inbox as label_inbox
from egodata_assets.pipeline.run import user_programs

_ROWS_SHOWN = 200
_COMPLETE = "uploads_complete"

inbox_asset = dg.AssetSpec(
    "inbox",
    description="The uploads that wait in the lake's inbox, with why. `inbox_sensor` keeps it up to date.",
    group_name="inbox",
    kinds={"s3"},
)


@dg.asset_check(asset=inbox_asset.key, name=_COMPLETE)
def uploads_complete(lake: LakeResource) -> dg.AssetCheckResult:
    """No upload waits for its manifest or a file, and no label file has rows that were refused."""
    with lake.open_in_run() as opened:
        scan = inbox.scan_inbox(opened)
        waiting = Waiting().plus(scan.waiting, label_inbox.survey(opened, scan)[1])
    return dg.AssetCheckResult(
        passed=not waiting.counts,
        severity=dg.AssetCheckSeverity.WARN,
        description=waiting.summary,
        metadata=_metadata(waiting),
    )


class Waiting(Record):
    """The uploads that wait, by a digest of their names, and without the files that the reasons name."""

    counts: dict[str, int] = Field(default_factory=dict)  # by reason
    first: dict[str, str] = Field(default_factory=dict)  # the reason, by handle

    def plus(self, waiting: Mapping[str, str], label_faults: Mapping[str, str]) -> "Waiting":
        """Return these, with those of a further scan."""
        reasons = {name: inbox.without_names(reason) for name, reason in waiting.items()}
        reasons |= dict.fromkeys(label_faults, "not all of it was taken")
        shown = list(reasons.items())[: _ROWS_SHOWN - len(self.first)]
        first = self.first | {inbox.handle_of(name): reason for name, reason in shown}
        return Waiting(counts=Counter(self.counts) + Counter(reasons.values()), first=first)

    @property
    def summary(self) -> str:
        """Count them by reason."""
        counts = "; ".join(f"{counted(n, 'upload')}: {reason}" for reason, n in Counter(self.counts).most_common())
        return (
            f"Waiting for {counts}. The `inbox` asset leads to their names."
            if counts
            else "Nothing new is in the inbox."
        )


def inbox_events(waiting: Waiting) -> list[dg.AssetMaterialization | dg.AssetCheckEvaluation]:
    """Return the events that show what waits on the `inbox` asset."""
    description, metadata = waiting.summary, _metadata(waiting)
    return [
        dg.AssetMaterialization(inbox_asset.key, description, metadata),
        dg.AssetCheckEvaluation(
            inbox_asset.key,
            _COMPLETE,
            not waiting.counts,
            metadata,
            severity=dg.AssetCheckSeverity.WARN,
            description=description,
        ),
    ]


def _metadata(waiting: Waiting) -> Metadata:
    rows = ({"upload": handle, "why": reason} for handle, reason in waiting.first.items())
    count = sum(waiting.counts.values())
    return {"dagster/row_count": count, "waiting": table(rows), "with_their_names": page_link("inbox")}


class InboxConfig(dg.Config):
    """What to take from the inbox."""

    name: str = Field(description="A file or folder in the lake's inbox. The sensor gives a digest of its name.")
    more: list[str] = Field(default=[], description="Others to take in the same run.")
    bookmark: str | None = Field(default=None, description="Where the sensor saw them. Leave it out.")
    is_large: bool = Field(default=False, description="Whether the sensor has left it unopened. Leave it out.")


def _listing(lake: Lake, config: InboxConfig) -> InboxListing:
    if config.bookmark is None:
        return InboxListing.of(lake, inbox.INBOX)
    return inbox.listing_of(lake, bookmarks.load_all(lake, config.bookmark))


@dg.op
def take_from_inbox(context: dg.OpExecutionContext, config: InboxConfig, lake: LakeResource) -> None:
    """Copy uploads into the raw tier. One that is refused or fails turns the run red, once the others are in."""
    with lake.open_in_run() as opened:
        failures: list[Exception] = []
        listing, names = _listing(opened, config), None if config.is_large else {config.name, *config.more}

        def take(arrival: Arrival) -> list[Received]:
            with naming(inbox.name_of(arrival), *arrival.files):
                return inbox.take(opened, arrival)

        for _, received in together.ingest_each(opened, inbox.survey(opened, listing, only=names).ready, take):
            if isinstance(received, CannotStoreError):  # a full disk would fail every other upload too
                raise received
            if isinstance(received, Exception):
                failures.append(received)
                continue
            context.log.info(f"The upload is now {some_of(upload.id for upload in received)}.")
            if any(upload.remarks for upload in received):  # they name files
                context.log.warning(
                    "Some of it was passed over. In a shell, `egodata inspect` on the upload says what."
                )
        if config.is_large:
            _put_away(context, opened, listing)
        if failures:
            raise failures[0]


def _put_away(context: dg.OpExecutionContext, lake: Lake, listing: InboxListing) -> None:
    """Have the sensor pass over a large upload that is all taken in, or it would ask for this run again."""
    settled = inbox.survey(lake, listing).settled
    replace(listing, known=Known.read(lake)).remember(settled, however_few=True)
    if tidying.is_due(lake, settled):
        _tidy(context, lake)


def _tidy(context: dg.OpExecutionContext, lake: Lake) -> None:
    try:
        context.log.info(f"Moved {counted(tidying.tidy(lake), 'upload')} to `taken/`.")
    except CannotMoveError:  # its message names a file, and trying again soon would not help
        context.log.warning("Uploads cannot be moved to `taken/`. In a shell, `egodata run` says why.")


@dg.op
def move_taken_uploads(context: dg.OpExecutionContext, lake: LakeResource) -> None:
    """Move the uploads that were taken in out of the inbox."""
    with lake.open_in_run() as opened:
        _tidy(context, opened)


@dg.job(
    description="Moves the uploads that were taken in from `inbox/` to `taken/`, so that they are not listed again."
)
def tidy_inbox() -> None:
    """Tidy the inbox."""
    move_taken_uploads()


@dg.job(description="Copies finished uploads into the raw tier. A capture's id is known only once it is hashed.")
def receive_upload() -> None:
    """Take recordings from the inbox."""
    take_from_inbox()


@dg.op
def take_labels(context: dg.OpExecutionContext, config: InboxConfig, lake: LakeResource) -> None:
    """Import label files from the inbox. What is wrong with one quotes it, so that stays out of the log."""
    with lake.open_in_run() as opened:
        names = {config.name, *config.more}
        for file in label_inbox.survey(opened, inbox.survey(opened, _listing(opened, config), only=names))[0]:
            if names & {file.name, inbox.handle_of(file.name)}:
                added, is_whole = 0, False
                with suppress(BadDataError):  # whose message quotes the file, and is kept in its receipt
                    result = label_inbox.take(opened, user_programs(), file)
                    added, is_whole = sum(tally.added for tally in result.captures.values()), not result.faults
                context.log.info(f"The file added {counted(added, 'label')}.")
                if not is_whole:
                    context.log.warning("Not all of it was taken. The `inbox` asset leads to the reason.")
                if not config.more:
                    break


@dg.job(description="Imports label files from the inbox.")
def receive_labels() -> None:
    """Take labels from the inbox."""
    take_labels()
