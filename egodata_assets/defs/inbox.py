"""The lake's inbox as an asset, and the jobs that take uploads from it. An upload's name may be a person's."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

import dagster as dg
from pydantic import Field

from egodata_assets.capture.ingest import inbox
from egodata_assets.core.errors import BadDataError, counted, some_of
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
        reasons = masked_reasons(scan.waiting, label_inbox.survey(opened, scan)[1])
    return dg.AssetCheckResult(
        passed=not reasons,
        severity=dg.AssetCheckSeverity.WARN,
        description=summary(reasons),
        metadata=_metadata(reasons),
    )


def masked_reasons(waiting: Mapping[str, str], label_faults: Mapping[str, str]) -> dict[str, str]:
    """Return why each upload waits, by a digest of its name, and without the files that the reason names."""
    reasons = {name: inbox.without_names(reason) for name, reason in waiting.items()}
    reasons |= dict.fromkeys(label_faults, "not all of it was taken")
    return {inbox.handle_of(name): reason for name, reason in reasons.items()}


def summary(reasons: Mapping[str, str]) -> str:
    """Count the uploads that wait, by reason."""
    counts = "; ".join(f"{counted(n, 'upload')}: {reason}" for reason, n in Counter(reasons.values()).most_common())
    return (
        f"Waiting for {counts}. The `inbox` asset leads to their names." if counts else "Nothing new is in the inbox."
    )


def inbox_events(reasons: Mapping[str, str]) -> list[dg.AssetMaterialization | dg.AssetCheckEvaluation]:
    """Return the events that show what waits on the `inbox` asset."""
    description, metadata = summary(reasons), _metadata(reasons)
    return [
        dg.AssetMaterialization(inbox_asset.key, description, metadata),
        dg.AssetCheckEvaluation(
            inbox_asset.key,
            _COMPLETE,
            not reasons,
            metadata,
            severity=dg.AssetCheckSeverity.WARN,
            description=description,
        ),
    ]


def _metadata(reasons: Mapping[str, str]) -> Metadata:
    rows = ({"upload": handle, "why": reason} for handle, reason in list(reasons.items())[:_ROWS_SHOWN])
    return {"dagster/row_count": len(reasons), "waiting": table(rows), "with_their_names": page_link("inbox")}


class InboxConfig(dg.Config):
    """What to take from the inbox."""

    name: str = Field(description="A file or folder in the lake's inbox. The sensor gives a digest of its name.")
    more: list[str] = Field(default=[], description="Others to take in the same run, such as a dataset's episodes.")


@dg.op
def take_from_inbox(context: dg.OpExecutionContext, config: InboxConfig, lake: LakeResource) -> None:
    """Copy uploads into the raw tier. One that is refused fails the run, once the others are in."""
    with lake.open_in_run() as opened:
        refusals: list[BadDataError] = []
        for arrival in inbox.find_ready(opened, config.name, *config.more):
            try:
                with naming(inbox.name_of(arrival), *arrival.files):
                    received = inbox.take(opened, arrival)
            except BadDataError as error:
                refusals.append(error)
                continue
            context.log.info(f"The upload is now {some_of(upload.id for upload in received)}.")
            if any(upload.remarks for upload in received):  # they name files
                context.log.warning(
                    "Some of it was passed over. In a shell, `egodata inspect` on the upload says what."
                )
        if refusals:
            raise refusals[0]


@dg.job(description="Copies finished uploads into the raw tier. A capture's id is known only once it is hashed.")
def receive_upload() -> None:
    """Take recordings from the inbox."""
    take_from_inbox()


@dg.op
def take_labels(context: dg.OpExecutionContext, config: InboxConfig, lake: LakeResource) -> None:
    """Import label files from the inbox. What is wrong with one quotes it, so that stays out of the log."""
    with lake.open_in_run() as opened:
        for file in label_inbox.survey(opened, inbox.scan_inbox(opened))[0]:
            if {config.name, *config.more} & {file.name, inbox.handle_of(file.name)}:
                added, is_whole = 0, False
                with suppress(BadDataError):  # whose message quotes the file, and is kept in its receipt
                    result = label_inbox.take(opened, user_programs(), file)
                    added, is_whole = sum(tally.added for tally in result.captures.values()), not result.faults
                context.log.info(f"The file added {counted(added, 'label')}.")
                if not is_whole:
                    context.log.warning("Not all of it was taken. The `inbox` asset leads to the reason.")


@dg.job(description="Imports one label file from the inbox.")
def receive_labels() -> None:
    """Take labels from the inbox."""
    take_labels()
