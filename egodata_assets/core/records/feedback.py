"""What a team reports back: a training run on one release, and the trials that evaluated its model."""

from datetime import datetime
from typing import Literal

from egodata_assets.core.records.base import Record
from egodata_assets.core.records.manifest import Outcome


class Trial(Record):
    id: str
    outcome: Outcome
    failure: str | None = None  # its category
    interventions: int | None = None  # None if nobody counted
    conditions: dict[str, str] = {}
    episode: str | None = None  # of the frozen set, which it began from
    notes: str | None = None

    @property
    def is_success(self) -> bool:
        """A trial in which a person stepped in is no success of the model's."""
        return self.outcome is Outcome.SUCCESS and not self.interventions

    @property
    def is_known(self) -> bool:
        """Whether anyone can say that the model succeeded or did not."""
        return self.outcome is not Outcome.UNKNOWN or bool(self.interventions)


class Metric(Record):
    """Of a model's predicted traces on a frozen set."""

    name: Literal["action_follow_through", "state_prediction", "revisit_consistency"]
    field: str | None = None
    measure: str  # what the value is, with the settings that it depends on
    value: float | None = None
    baseline: float | None = None  # of predicting that nothing changes
    population: int = 0
    missing: int = 0  # of the population, for want of a prediction
    by_episode: tuple[float | None, ...] = ()  # in the frozen set's order
    unverified: str | None = None  # why there is no value


class TrainingRun(Record):
    name: str
    program: str  # this and the next two are its release's
    version: str
    digest: str
    episodes: tuple[str, ...] | None  # as the release names them; None if the run did not say
    evaluation: str | None = None  # the frozen set whose protocol the trials followed
    closed_loop: bool | None = None  # this and the next are as stated, and None if they were not
    independent: bool | None = None  # of those who trained it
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
    old: str  # this and the next are the whole file
    new: str
    by: str
    at: datetime
