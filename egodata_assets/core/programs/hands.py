"""The keys under a program's `hands`."""

from typing import Annotated, Literal

from egodata_assets.core.programs.value_types import Share
from egodata_assets.core.records.user_input import ONE_OR_MORE, UserInput

type Tracker = Literal["device", "table", "estimator"]


class HandsPolicy(UserInput):
    """A program's `hands` section. A program that has one exports both hands at every step."""

    sources: Annotated[tuple[Tracker, ...], ONE_OR_MORE] = ("device", "table", "estimator")  # best first, after labels
    min_share: Share = 0.3  # of an episode's steps, with a hand in view
