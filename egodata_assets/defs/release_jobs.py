"""The Launchpad's jobs for releases. Each does all its work in its own run."""

import dagster as dg
from pydantic import Field

from egodata_assets.core.errors import EgodataError
from egodata_assets.defs import releases as assets
from egodata_assets.defs.captures import process_in_run
from egodata_assets.defs.launchpad import blank, launchpad_job, locate
from egodata_assets.defs.partitions import RELEASES
from egodata_assets.defs.resources import LakeResource
from egodata_assets.operations import releases
from egodata_assets.operations.releases import BuildOptions
from egodata_assets.release.versions import ReleaseName


class VersionConfig(dg.Config):
    """The name of a version."""

    program: str = Field(description="The program's name, such as ego.")
    version: str = Field(description='The version, in quotes, such as "1.0.0".')


class BuildRequest(VersionConfig, assets.BuildConfig):
    """A version to build, with its options."""


class ApprovalRequest(VersionConfig, assets.ApprovalConfig):
    """A version to approve."""


class DecisionRequest(VersionConfig):
    """A decision on a version."""

    by: str = Field(description="Who decides.")
    why: str = Field(description="The reason.")


class PublishRequest(VersionConfig):
    """A version to copy to a buyer."""

    destination: str = Field(description="A folder or s3://bucket/prefix for it alone, or hf://datasets/OWNER/NAME.")
    by: str = Field(description="Who publishes it.")
    public: bool = Field(default=False, description="Anyone can read it there, which needs the right `publish`.")


@dg.op(pool=assets.BUILD_POOL)
def build_version(context: dg.OpExecutionContext, config: BuildRequest, lake: LakeResource) -> None:
    """Process a program's stale captures, then split, export and prove one version."""
    with lake.open_in_run() as opened:

        def build(name: ReleaseName, options: BuildOptions) -> None:
            context.instance.add_dynamic_partitions(RELEASES, [str(name)])
            assets.build_version(context, opened, name, options, assets.WHOLE_BUILD)

        name, process = ReleaseName(config.program, config.version), process_in_run(context, lake, opened)
        release = releases.build(opened, name, config.options(opened), process, build)
        if release.failures:
            raise EgodataError(f"{name} failed its proof: {release.failures[0].explanation}")
        if warning := releases.numbering_warning(opened, release):
            context.log.warning(warning)
    context.log.info(f"{name} is {release.state}, at {release.path}.")


@dg.op
def approve_version(context: dg.OpExecutionContext, config: ApprovalRequest, lake: LakeResource) -> None:
    """Approve a version in a person's name."""
    with lake.open_in_run() as opened:
        assets.refuse_in_a_deployment()
        name, process = ReleaseName(config.program, config.version), process_in_run(context, lake, opened)
        releases.approve(opened, name, config.by, process, config.waive, config.why)
        context.instance.add_dynamic_partitions(RELEASES, [str(name)])
        assets.show_decision(context, opened, name)
    context.log.info(f"{name} is approved.")


@dg.op
def reject_version(context: dg.OpExecutionContext, config: DecisionRequest, lake: LakeResource) -> None:
    """Turn a version down. `release_sensor` then shows it as red."""
    with lake.open_in_run() as opened:
        assets.refuse_in_a_deployment()
        release = releases.reject(opened, ReleaseName(config.program, config.version), config.by, config.why)
    context.log.info(f"{release.name} is rejected.")


@dg.op
def recall_version(context: dg.OpExecutionContext, config: DecisionRequest, lake: LakeResource) -> None:
    """Take an approved version back. `release_sensor` then shows it as red."""
    with lake.open_in_run() as opened:
        assets.refuse_in_a_deployment()
        release = releases.recall_version(opened, ReleaseName(config.program, config.version), config.by, config.why)
    context.log.info(f"{release.name} is recalled. Its files are as they were: tell those who have a copy.")
    for delivery in release.copies:
        context.log.warning(f"It was published to {delivery.to}")


@dg.op
def move_latest(context: dg.OpExecutionContext, config: DecisionRequest, lake: LakeResource) -> None:
    """Point `latest` at an approved version."""
    with lake.open_in_run() as opened:
        assets.refuse_in_a_deployment()
        name = releases.point_latest(opened, config.program, config.version, config.by, config.why)
    context.log.info(f"`latest` is {name}.")


@dg.op
def publish_version(context: dg.OpExecutionContext, config: PublishRequest, lake: LakeResource) -> None:
    """Copy an approved version to a buyer, and verify it there."""
    with lake.open_in_run() as opened:
        assets.refuse_in_a_deployment()
        published = releases.publish(
            opened, config.program, config.version, locate(config.destination), config.by, is_public=config.public
        )
    digest = published.verification.checksum_list_sha256
    context.log.info(f"{published.name} is verified at {published.to}. Its SHA256SUMS has SHA-256 {digest}.")


_VERSION, _DECISION = blank("program", "version"), blank("program", "version", "by", "why")
JOBS = [
    launchpad_job(
        "build_release",
        build_version,
        _VERSION,
        "Processes a program's stale captures, then splits, exports and proves one version.",
    ),
    launchpad_job(
        "approve_release",
        approve_version,
        _VERSION | blank("by"),
        "Approves a proven version, in the name of the person under `by`.",
    ),
    launchpad_job("reject_release", reject_version, _DECISION, "Turns a version down for good, with who and why."),
    launchpad_job("recall_release", recall_version, _DECISION, "Takes an approved version back, with who and why."),
    launchpad_job(
        "point_latest",
        move_latest,
        _DECISION,
        "Points a program's `latest` at an approved version, such as an earlier one.",
    ),
    launchpad_job(
        "publish_release",
        publish_version,
        _VERSION | blank("destination", "by"),
        "Copies an approved version to a buyer, if its rights allow, and verifies it there.",
    ),
]
