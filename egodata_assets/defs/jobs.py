"""The Launchpad's jobs for decisions on captures. `pending_sensor` then processes the captures that they touch."""

from typing import Literal

import dagster as dg
from pydantic import Field

from egodata_assets.core.errors import UsageError, counted, some_of
from egodata_assets.defs.launchpad import CountingReporter, blank, launchpad_job, locate
from egodata_assets.defs.masking import naming
from egodata_assets.defs.resources import LakeResource
from egodata_assets.operations import amend, rights
from egodata_assets.operations.processing import process_later
from egodata_assets.release.recall import Affected


class AmendConfig(dg.Config):
    """A correction of metadata."""

    by: str = Field(description="Who makes the correction.")
    why: str = Field(description="Why it is needed.")
    capture: str | None = Field(default=None, description="One capture's id.")
    where: dict[str, str] = Field(default={}, description="Or every capture with these manifest values.")
    set: dict[str, str] = Field(default={}, description="The new values. An empty one removes its key.")
    metadata: str | None = Field(default=None, description="A spreadsheet of new values, as a path or an s3:// URL.")


@dg.op
def record_amendment(context: dg.OpExecutionContext, config: AmendConfig, lake: LakeResource) -> None:
    """Record a correction of metadata."""
    remarks = CountingReporter()
    with lake.open_in_run() as opened:
        amended = amend.amend_captures(
            opened,
            remarks,
            process_later,
            by=config.by,
            why=config.why,
            values=config.set,
            capture=config.capture or None,
            where=config.where,
            metadata=locate(config.metadata) if config.metadata else None,
        )
    if count := remarks.warnings + remarks.errors:
        context.log.warning(
            f"The sheet drew {counted(count, 'remark')}, which quote it. "
            "In a shell, `egodata amend --metadata` prints them."
        )
    _log_affected(context, amended.affected)
    context.log.info(f"Amended {len(amended.changed)} of {len(amended.captures)} captures.")


amend_captures = launchpad_job(
    "amend_captures",
    record_amendment,
    blank("capture", "by", "why") | {"set": {}},
    "Corrects metadata, with who and why. The captures are then judged again, and no video is decoded.",
)


class RightsConfig(dg.Config):
    """A decision on rights. Dagster stores it, so it has no place for a contributor's name."""

    capture: str = Field(default="", description="One capture's id, to decide on that capture alone.")
    contributor: str = Field(
        default="",
        description="Or, to decide on all of a person's captures: the id of one of them, or the person's pseudonym "
        "in a release. Never their name, which Dagster would store.",
    )
    rights: str = Field(description="Rights with commas between them, such as annotate,publish, or all.")
    by: str = Field(description="Who records the decision.")
    why: str | None = Field(default=None, description="The reason.")
    reference: str | None = Field(default=None, description="The form or ticket that it rests on.")
    expires: str | None = Field(default=None, description='For a grant: its last day, in quotes, such as "2030-12-31".')


def _decide(
    context: dg.OpExecutionContext, action: Literal["grant", "withdraw"], config: RightsConfig, lake: LakeResource
) -> None:
    with lake.open_in_run() as opened:
        if bool(config.capture) == bool(config.contributor):
            raise UsageError("Say whose rights these are: fill in either `capture` or `contributor`.")
        if config.expires and action == "withdraw":
            raise UsageError("A withdrawal has no end. Remove `expires`.")
        decision = rights.make_decision(
            action, config.rights, config.by, config.why or None, config.reference or None, config.expires or None
        )
        scope = "capture" if config.capture else "contributor"
        name = config.capture or rights.contributor_behind(opened, config.contributor)
        with naming(*[name] * (scope == "contributor")):
            change = rights.decide(opened, scope, name, decision, process_later)
    context.log.info(f"It applies to {counted(len(change.reached), 'capture')}: {some_of(change.reached, 20)}.")
    if change.spared:
        context.log.warning(
            f"Not withdrawn, as a person has said they are someone else's: {some_of(change.spared, 20)}."
        )
    _log_affected(context, change.affected)


@dg.op
def record_grant(context: dg.OpExecutionContext, config: RightsConfig, lake: LakeResource) -> None:
    """Record that rights were given."""
    _decide(context, "grant", config, lake)


@dg.op
def record_withdrawal(context: dg.OpExecutionContext, config: RightsConfig, lake: LakeResource) -> None:
    """Record that rights were taken back, and recall the releases that rest on them."""
    _decide(context, "withdraw", config, lake)


grant_rights = launchpad_job(
    "grant_rights",
    record_grant,
    blank("capture", "contributor", "rights", "by", "reference"),
    "Grants rights to one capture, or to all of one person's.",
)
withdraw_rights = launchpad_job(
    "withdraw_rights",
    record_withdrawal,
    blank("capture", "contributor", "rights", "by", "why"),
    "Withdraws rights from one capture, or from all of one person's, and recalls the releases that rest on them.",
)


def _log_affected(context: dg.OpExecutionContext, affected: Affected) -> None:
    for name, (release, _) in affected.items():
        context.log.warning(f"{name} has lost a right, and is {release.state_if_rights_lost}.")
