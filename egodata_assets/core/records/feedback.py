"""What a team reports back: a training run on one release, and the trials that evaluated its model."""

from datetime import datetime
from typing import Literal

from egodata_assets.core.records.base import Record
from egodata_assets.core.records.manifest import Outcome


class Trial(Record):
    """One evaluation attempt by a trained model."""

    id: str
    outcome: Outcome
    failure: str | None = None  # its category
    interventions: int | None = None  # None if nobody counted
    conditions: dict[str, str] = {}
    episode: str | None = None  # the episode of the frozen set that it started from
    notes: str | None = None

    @property
    def is_success(self) -> bool:
        """Return whether the trial succeeded with no human intervention."""
        return self.outcome is Outcome.SUCCESS and not self.interventions

    @property
    def is_known(self) -> bool:
        """Return whether the result is known. An intervention makes it a known failure."""
        return self.outcome is not Outcome.UNKNOWN or bool(self.interventions)


class Metric(Record):
    """One score of a model's predicted traces on a frozen set."""

    name: Literal["action_follow_through", "state_prediction", "revisit_consistency"]
    field: str | None = None
    measure: str  # what the value is, with the settings that it depends on
    value: float | None = None
    baseline: float | None = None  # the score of predicting that nothing changes
    population: int = 0
    missing: int = 0  # how many of the population had no prediction
    by_episode: tuple[float | None, ...] = ()  # in the frozen set's order
    unverified: str | None = None  # why there is no value


class TrainingRun(Record):
    """A report of a model's training on one release, and of its evaluation."""

    name: str
    program: str  # with `version` and `digest`, identifies the release
    version: str
    digest: str
    episodes: tuple[str, ...] | None  # as the release names them; None if the run did not say
    evaluation: str | None = None  # the frozen set whose protocol the trials followed
    closed_loop: bool | None = None  # None if not stated, as is `independent`
    independent: bool | None = None  # the evaluators were independent of those who trained it
    trials: tuple[Trial, ...] = ()
    leaked: tuple[str, ...] = ()  # episodes that it trained on, of a test split or of its frozen set
    metrics: tuple[Metric, ...] = ()
    by: str
    at: datetime


class ProgramChange(Record):
    """A proposal that a person accepted."""

    program: str
    version: int  # the new one
    proposal: str  # its id
    change: str
    why: str
    old: str  # the whole file, as is `new`
    new: str
    by: str
    at: datetime
