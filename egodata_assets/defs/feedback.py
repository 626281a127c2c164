"""Feedback from the Launchpad. Its files name people and places, so Dagster's log gets only counts."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
from pydantic import Field

from egodata_assets.core.errors import EgodataError, StorageError, counted
from egodata_assets.defs.resources import LakeResource
from egodata_assets.pipeline.run import user_programs
from egodata_assets.reports.feedback import importing, plan
from egodata_assets.reports.funnel import Funnel


@contextmanager
def _outcome() -> Iterator[list[bool]]:
    """Holds a mark if the work was refused. An error raised meanwhile would carry the first into the log."""
    refused: list[bool] = []
    try:
        yield refused
    except StorageError:
        raise
    except EgodataError:
        refused.append(True)


class FeedbackConfig(dg.Config):
    file: str = Field(description="The run's YAML or JSON file, as a path or an s3:// URL.")
    by: str = Field(description="Who reports it.")
    trials: str | None = Field(default=None, description="A sheet of trials, if the file names none.")


@dg.op
def take_feedback(context: dg.OpExecutionContext, config: FeedbackConfig, lake: LakeResource) -> None:
    with lake.open_in_run() as opened:
        with _outcome() as refused:
            imported = importing.import_run(opened, config.file, config.trials, config.by)
        if refused:
            command = f"egodata feedback import {config.file}" + (f" --trials {config.trials}" if config.trials else "")
            raise EgodataError(f"Nothing was imported. `{command}` says why: the reason may quote the file.")
    run = imported.run
    done = "was imported" if imported.is_new else "had been imported already"
    context.log.info(f"A run on {run.program}@{run.version} {done}, with {counted(len(run.trials), 'trial')}.")
    if run.leaked:
        context.log.warning(f"It trained on {counted(len(run.leaked), 'test episode')}.")


@dg.job(description="Records a training run, and the trials of its model.")
def import_feedback() -> None:
    take_feedback()


class ProposalConfig(dg.Config):
    program: str = Field(description="The program's name, such as ego.")
    proposal: str = Field(description='Its id in the collection plan, in quotes, such as "3fa85f64".')
    by: str = Field(description="Who accepts it.")
    why: str | None = Field(default=None, description="By default, the plan's reason.")
    run: str | None = Field(default=None, description="Whose plan it is in. By default, the last to report trials.")


@dg.op
def change_program(context: dg.OpExecutionContext, config: ProposalConfig, lake: LakeResource) -> None:
    with lake.open_in_run() as opened:
        with _outcome() as refused:
            funnel = Funnel(opened, user_programs())
            change = plan.accept(funnel, config.program, config.proposal, config.by, config.why, config.run)
        if refused:
            command = f"egodata feedback accept {config.program} {config.proposal} --by NAME"
            raise EgodataError(f"Nothing was changed. `{command}` says why: the reason may quote the program.")
    context.log.info(f"{change.program} is now version {change.version}.")


@dg.job(description="Makes a change that the collection plan proposes, as the program's next version.")
def accept_proposal() -> None:
    change_program()
