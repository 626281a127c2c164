"""How a capture came to be: recorded in the world, simulated, or made from other captures."""

from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, JsonValue, model_validator

from egodata_assets.core.records.user_input import Listed, UserInput, lower


class ProvenanceKind(StrEnum):
    """The way in which a capture was produced."""

    HUMAN = "human"
    TELEOPERATION = "teleoperation"
    SIMULATION = "simulation"
    AUGMENTATION = "augmentation"  # recorded trajectories, moved and played again in a simulator
    GENERATION = "generation"  # video from a world model

    @property
    def is_real(self) -> bool:
        """Return whether the capture was recorded in the real world."""
        return self in (ProvenanceKind.HUMAN, ProvenanceKind.TELEOPERATION)

    @property
    def is_derived(self) -> bool:
        """Return whether the capture was made from other captures."""
        return self in (ProvenanceKind.AUGMENTATION, ProvenanceKind.GENERATION)


class Counterfactual(UserInput):
    """The link from a replay with one changed action to its original."""

    of: str  # the capture that began in the same state
    tick: int  # whose action was changed


class Provenance(UserInput):
    """A manifest's `provenance` section: how the capture was produced, and from what."""

    kind: Annotated[ProvenanceKind, BeforeValidator(lower)]
    sources: Listed = ()  # the captures or episodes that it was made from
    generator: str | None = None  # with its version
    seed: int | None = None
    assets: dict[str, str] = {}  # each with its version or checksum
    settings: dict[str, JsonValue] = {}
    counterfactual: Counterfactual | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_word(cls, values: Any) -> Any:
        return {"kind": values} if isinstance(values, str) else values

    @model_validator(mode="after")
    def _sources_are_derived_from(self) -> Self:
        if self.sources and not self.kind.is_derived:
            raise ValueError(f"has `sources`, and its kind is `{self.kind}`. Make it `augmentation` or `generation`.")
        return self
