"""Feedback from the Launchpad. Its files name people and places, so Dagster's log gets only counts."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
from pydantic import Field

from egodata_assets.core.errors import EgodataError, StorageError, counted
from egodata_assets.defs.launchpad import blank, launchpad_job, locate
from egodata_assets.defs.resources import LakeResource
from egodata_assets.operations import feedback, training_runs


@contextmanager
def _without_the_reason(message: str) -> Iterator[None]:
    """Replace a refusal, which may quote a file, with `message`. The log keeps neither it nor its context."""
    try:
        yield
    except StorageError:
        raise
    except EgodataError:
        raise EgodataError(message) from None


class FeedbackConfig(dg.Config):
    """A report of a training run."""

    file: str = Field(description="The run's YAML or JSON file, as a path or an s3:// URL.")
    by: str = Field(description="Who reports it.")
    trials: str | None = Field(default=None, description="A sheet of trials, if the file names none.")


@dg.op
def take_feedback(context: dg.OpExecutionContext, config: FeedbackConfig, lake: LakeResource) -> None:
    """Import a training run and its trials."""
    refusal = (
        "Nothing was imported. The reason may quote the file, so only `egodata feedback import` in a shell gives it."
    )
    with lake.open_in_run() as opened:
        file, trials = locate(config.file), locate(config.trials) if config.trials else None
        with _without_the_reason(refusal):
            imported = training_runs.import_run(opened, file, trials, config.by, check=locate)
    run = imported.run
    done = "was imported" if imported.is_new else "had been imported already"
    context.log.info(f"A run on {run.program}@{run.version} {done}, with {counted(len(run.trials), 'trial')}.")
    if run.leaked:
        context.log.warning(f"It trained on {counted(len(run.leaked), 'test episode')}.")


import_feedback = launchpad_job(
    "import_feedback", take_feedback, blank("file", "by"), "Records a training run, and the trials of its model."
)


class ProposalConfig(dg.Config):
    """A proposal of the collection plan."""

    program: str = Field(description="The program's name, such as ego.")
    proposal: str = Field(description='Its id in the collection plan, in quotes, such as "3fa85f64".')
    by: str = Field(description="Who accepts it.")
    why: str | None = Field(default=None, description="By default, the plan's reason.")
    run: str | None = Field(default=None, description="Whose plan it is in. By default, the last to report trials.")


@dg.op
def change_program(context: dg.OpExecutionContext, config: ProposalConfig, lake: LakeResource) -> None:
    """Write a program's next version, with a proposal in it."""
    refusal = (
        "Nothing was changed. The reason may quote the program, so only `egodata feedback accept` in a shell gives it."
    )
    with lake.open_in_run() as opened, _without_the_reason(refusal):
        accepted = feedback.accept_proposal(opened, config.program, config.proposal, config.by, config.why, config.run)
    context.log.info(f"{accepted.change.program} is now version {accepted.change.version}.")


accept_proposal = launchpad_job(
    "accept_proposal",
    change_program,
    blank("program", "proposal", "by"),
    "Makes a change that the collection plan proposes, as the program's next version.",
)
