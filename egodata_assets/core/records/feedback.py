"""What a team reports back: a training run on one release, and the trials that evaluated its model."""

from datetime import datetime

from egodata_assets.core.records.base import Record
from egodata_assets.core.records.manifest import Outcome


class Trial(Record):
    id: str
    outcome: Outcome
    failure: str | None = None  # its category
    interventions: int | None = None  # None if nobody counted
    conditions: dict[str, str] = {}

    @property
    def is_success(self) -> bool:
        """A trial in which a person stepped in is no success of the model's."""
        return self.outcome is Outcome.SUCCESS and not self.interventions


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
    by: str
    at: datetime
