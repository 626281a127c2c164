"""The nightly job that holds the lake to its rights' end dates."""

from functools import partial

import dagster as dg

from egodata_assets.core.errors import EgodataError, counted, some_of
from egodata_assets.defs.history import forget
from egodata_assets.defs.instance import others_at_work
from egodata_assets.defs.resources import LakeResource
from egodata_assets.maintenance.erasure import removal, retention
from egodata_assets.operations.erase import erase_overdue
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import recall


@dg.op
def retain_no_longer(context: dg.OpExecutionContext, lake: LakeResource) -> None:
    """Recall what has lost a right, and erase what a program says to."""
    with lake.open_in_run() as opened:
        staleness.mark_expired(opened)
        for name, (release, _) in recall.enforce(opened, user_programs()).items():
            context.log.warning(f"{name} has lost a right, and is {release.state}.")
        if ordered := [
            overdue.capture for overdue in retention.due_for_erasure(opened, user_programs()) if overdue.is_ordered
        ]:
            if others_at_work(context.instance, own_run=context.run_id):
                context.log.warning("Other runs are under way, so nothing is erased tonight.")
            else:
                with removal.open_lake_for_erasure() as erasable:
                    erased = erase_overdue(erasable, ordered, partial(forget, context.instance))
                context.log.info(f"Erased {counted(len(erased), 'capture')}.")
        if left := retention.due_for_erasure(opened, user_programs()):
            names = some_of((overdue.capture for overdue in left), 20)
            raise EgodataError(
                f"{counted(len(left), 'capture')} may no longer be kept: {names}. "
                "None can be released. Run `egodata erase --due --why TEXT` in a shell, or grant `retain` again "
                "with the job `grant_rights`."
            )


@dg.job(description="Recalls what has lost a right, erases what a program says to, and fails while more is due.")
def enforce_retention() -> None:
    """Enforce expiries and retention."""
    retain_no_longer()
