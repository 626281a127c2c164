"""A program's `game` section: how to read an engine's logs."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from egodata_assets.core.records.manifest import Outcome, WrittenOutcome
from egodata_assets.core.records.user_input import UserInput

CRITERION = re.compile(r"([\w.]+) *(<=|>=|==|!=|<|>) *([\w.+-]+|'[^']*'|\"[^\"]*\")")


class RowChoice(UserInput):
    """A filter that selects a log's rows by the value of one field."""

    field: str
    value: str


def _criterion(text: str) -> str:
    if not CRITERION.fullmatch(text):
        raise ValueError(f"is {text!r}. Write a field, a comparison and a value, as in `health > 0`.")
    return text


class GameSchema(UserInput):
    """A program's `game` section: the studio's field names, and how the game responds to actions."""

    tick: str = "tick"
    agent: RowChoice | None = None
    view: RowChoice | None = None
    command: str = "discrete_command"
    duration_ticks: str | None = None
    legal_commands: tuple[str, ...] = ()
    cutscene: str = "cutscene"
    state_fields: tuple[str, ...] = ()
    object_id: str = "object_id"
    object_class: str = "class"
    fov_deg: str = "fov_deg"
    focal_px: str = "fx_px"
    frame_time_ms: str = "frame_time_ms"
    event_type: str = "event_type"
    events: dict[str, str] = {}  # the state field that each changes
    effects: dict[str, str] = {}  # for a state field, the control or command that changes it
    yaw: str | None = None
    response_ticks: Annotated[int, Field(ge=0, le=60)] = 1  # from an action's tick to the first that shows a turn
    animation_ticks: Annotated[int, Field(ge=0, le=60)] | None = None  # and to the first that shows an animation
    effect_ticks: Annotated[int, Field(ge=0, le=10_000)] = 2
    success: tuple[Annotated[str, AfterValidator(_criterion)], ...] = ()
    episode_starts: tuple[str, ...] = ("episode_start",)
    episode_ends: dict[str, WrittenOutcome] = {"episode_end": Outcome.UNKNOWN}  # unless its row has an `outcome`
