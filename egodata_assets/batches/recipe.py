"""The recipe: every setting that decides what an example holds, as one frozen value."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveInt,
    ValidationError,
    model_validator,
)

from egodata_assets.core.documents import explain
from egodata_assets.core.errors import UsageError
from egodata_assets.core.records.base import Record, digest_of


def _as_seconds(value: object) -> Fraction:
    try:
        # The limit turns the float 1 / 30 back into a thirtieth.
        seconds = Fraction(str(value)).limit_denominator(10**6)
    except (ValueError, ZeroDivisionError):
        seconds = Fraction(0)
    if not 0 < seconds <= 3600:
        raise ValueError(f"is {value!r}, not a time above 0 and up to an hour. Write it like 0.5 or '1001/30000'.")
    return seconds


def _one_class_each(pairs: tuple[tuple[str, int], ...]) -> tuple[tuple[str, int], ...]:
    if len(dict(pairs)) != len(pairs):
        raise ValueError("has a term twice. Give each one class.")
    return tuple(sorted(pairs))


Seconds = Annotated[Fraction, PlainValidator(_as_seconds), PlainSerializer(str)]
Share = Annotated[float, Field(ge=0, lt=1)]
# Written as a mapping but stored as a tuple of pairs, so that it cannot change once the digest is taken.
Classes = Annotated[
    tuple[tuple[str, NonNegativeInt], ...],
    BeforeValidator(lambda value: tuple(value.items()) if isinstance(value, Mapping) else value),
    AfterValidator(_one_class_each),
    PlainSerializer(lambda pairs: dict(pairs)),
]
type Rounding = Literal["refuse", "nearest", "up", "down"]
# Where the user guarantees that every event of a kind was labelled. Only there does a missing label mean no event.
type Complete = Literal["nowhere", "where_labelled", "everywhere"]


class _Setting(Record):
    """A part of a recipe, which raises `UsageError` for an invalid value."""

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            faults = " ".join(explain(type(self), fault) for fault in error.errors())
            raise UsageError(f"{type(self).__name__}: {faults}") from None


class Window(_Setting):
    """A span of time, sampled at every step or every `every_s` seconds."""

    seconds: Seconds
    every_s: Seconds | None = None  # None takes every step

    @model_validator(mode="after")
    def _divides_evenly(self) -> Self:
        if self.every_s and self.seconds % self.every_s:
            raise ValueError(f"{float(self.seconds):g} s is no multiple of {float(self.every_s):g} s. Change one.")
        return self


class Inputs(_Setting):
    """The cameras, state, sensors and labels that the model is given."""

    cameras: tuple[str, ...] | None = None  # None takes every `observation.*` picture, depth included
    state: tuple[str, ...] | None = None  # None takes `observation.state`, if there is one
    history: Window | None = None  # of cameras and state; None is the present step alone
    sensors: tuple[str, ...] = ()
    sensor_window: Window | None = None
    subtask: bool = False


class VLA(_Setting):
    """The objective of a vision-language-action model: predict the next `chunk_s` seconds of actions."""

    kind: Literal["vla"] = "vla"
    chunk_s: Seconds
    action: str = "action"
    subtask: bool = False  # also predict the current subtask


class WorldModel(_Setting):
    """The objective of a world model: predict future frames, features or state changes."""

    kind: Literal["world"] = "world"
    future: Window
    action: str | None = "action"  # None predicts without actions
    frames: tuple[str, ...] | None = None  # None predicts the cameras that it observes
    features: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()  # features to predict as a difference from their present value
    state_changes: bool = False  # predict the `state_change` labels
    labels_complete: Complete = "nowhere"
    redacted_frames: Literal["mask", "keep"] = "mask"


class Evaluator(_Setting):
    """The objective of an evaluator: predict success, and failure onsets and takeovers within `horizon_s`."""

    kind: Literal["evaluator"] = "evaluator"
    horizon_s: Seconds
    takeovers_complete: Complete = "nowhere"
    onsets_complete: Complete = "nowhere"


class Resize(_Setting):
    """The size of every picture, reached by padding with bars or by stretching."""

    width: PositiveInt
    height: PositiveInt
    fit: Literal["pad", "stretch"] = "pad"


class Normalization(_Setting):
    """The scaling of vectors, pictures and depth. Statistics always come from the train split."""

    vectors: Literal["mean_std", "quantiles", "min_max", "none"] = "mean_std"
    pictures: Literal["unit", "mean_std"] = "unit"
    depth: Literal["m", "mm"] = "m"


class Padding(_Setting):
    """The filling of steps outside the episode, and the width that vectors are padded to."""

    steps: Literal["zeros", "edge"] = "zeros"  # what a step outside the episode holds; it is masked either way
    width: PositiveInt | None = None  # of every vector


class Ontology(_Setting):
    """The class number of each label text, and what happens to a text that has none."""

    tasks: Classes = ()
    subtasks: Classes = ()
    objects: Classes = ()
    state_changes: Classes = ()
    unmapped: Literal["refuse", "mask"] = "refuse"


class Augmentation(_Setting):
    """Random colour jitter and cropping for the train split.

    There is no flip or rotation, since either would change what an action means.
    """

    seed: NonNegativeInt = 0
    brightness: Share = 0.2
    contrast: Share = 0.2
    saturation: Share = 0.2
    crop: Annotated[float, Field(ge=0, le=0.5)] = 0  # the fraction cut from the width and height


class Recipe(_Setting):
    """Every setting that decides what an example holds."""

    version: Annotated[str, Field(min_length=1)]  # the user's own name for it
    rules: Literal[1] = 1  # rises when the same recipe would give other examples
    objective: Annotated[VLA | WorldModel | Evaluator, Field(discriminator="kind")]
    inputs: Inputs = Inputs()
    rounding: Rounding = "refuse"
    resize: Resize | None = None
    normalization: Normalization = Normalization()
    padding: Padding = Padding()
    ontology: Ontology = Ontology()
    augmentation: Augmentation | None = None

    @property
    def digest(self) -> str:
        """Return a hash of every setting."""
        return digest_of(self)
