"""Spreads a large release's shards over a deployment's workers, through runs that help the build's own."""

from contextlib import AbstractContextManager
from typing import override

import dagster as dg
from dagster._core.definitions.reconstruct import ReconstructableRepository
from dagster._core.run_coordinator import SubmitRunContext
from pydantic import Field

from egodata_assets.core import settings
from egodata_assets.core.errors import UsageError, counted
from egodata_assets.defs.commands import try_lock
from egodata_assets.defs.instance import CODE_LOCATION, job_origin
from egodata_assets.defs.resources import LakeResource
from egodata_assets.release.shards import running
from egodata_assets.release.shards.running import Workers


class ShardsConfig(dg.Config):
    """The shards to help with."""

    orders: str = Field(description="The key in the lake of a build's list of shards.")


@dg.op
def do_shards(context: dg.OpExecutionContext, config: ShardsConfig, lake: LakeResource) -> None:
    """Export or prove those shards of a version that no other run has taken."""
    with lake.open_in_run() as opened:
        if not running.ORDERS.fullmatch(config.orders):
            raise UsageError("That is not a list of shards. A build launches this job itself: launch `build_release`.")
        count = running.help_with(opened, config.orders, workers_of(context.instance))
    context.log.info(f"This run did {counted(count, 'shard')}.")


@dg.job(
    resource_defs={"lake": LakeResource()},
    description="Does shards of a large version's export or proof. In a deployment, a build launches it.",
    tags={"dagster/priority": "1"},
)
def build_shards() -> None:
    """Help a build."""
    do_shards()


class _DeployedWorkers(Workers):
    """Each run does one shard at a time, and claims it with a lock in Postgres."""

    def __init__(self, instance: dg.DagsterInstance, postgres_url: str) -> None:
        super().__init__()
        self.processes, self._instance, self._postgres_url = 1, instance, postgres_url

    @override
    def recruit(self, orders: str, shards: int) -> None:
        queue = self._instance.get_concurrency_config().run_queue_config
        places = queue.max_concurrent_runs if queue else 0
        code = ReconstructableRepository.for_module(CODE_LOCATION, "defs").get_python_origin()
        # Beside the build's own run. A place is left for captures, unless there are only two.
        for _ in range(min(shards, max(places - 2, int(places == 2)))):
            run = self._instance.create_run_for_job(
                build_shards,
                run_config={"ops": {do_shards.name: {"config": {"orders": orders}}}},
                tags=build_shards.run_tags,
                remote_job_origin=job_origin(build_shards.name),
                job_code_origin=code.get_job_origin(build_shards.name),
            )
            self._instance.run_coordinator.submit_run(SubmitRunContext(run, workspace=None))  # type: ignore[arg-type]

    @override
    def claim(self, shard: str) -> AbstractContextManager[bool]:
        return try_lock(self._postgres_url, shard)


def workers_of(instance: dg.DagsterInstance) -> Workers:
    """Return a deployment's workers, or else this machine's cores."""
    return _DeployedWorkers(instance, url) if (url := settings.postgres_url()) else Workers()
