"""A program's ontology and guideline, version by version, and what each version does to earlier labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from egodata_assets.core.records.base import Name, Record
from egodata_assets.core.records.labels import Layer
from egodata_assets.core.records.user_input import ONE_OR_MORE, UserInput


def _terms_with_meanings(value: object) -> object:
    if isinstance(value, list) and all(isinstance(term, str) for term in value):
        return dict.fromkeys(value, "")
    return {term: meaning or "" for term, meaning in value.items()} if isinstance(value, dict) else value


Terms = Annotated[tuple[str, ...], ONE_OR_MORE]


class Change(UserInput):
    """One change to an ontology's terms: a rename, merge, split, new boundary rule or retirement."""

    rename: Terms = ()
    merge: Terms = ()
    split: Terms = ()
    boundary: Terms = ()
    retire: Terms = ()
    to: Terms = ()
    rule: str | None = None
    layer: Layer | None = None  # None: every layer that has the term

    @model_validator(mode="before")
    @classmethod
    def _into_is_to(cls, values: Any) -> Any:
        lacks_to = isinstance(values, dict) and "to" not in values
        return {"to" if key == "into" else key: value for key, value in values.items()} if lacks_to else values

    @model_validator(mode="after")
    def _one_change(self) -> Self:
        if sum(map(bool, (self.rename, self.merge, self.split, self.boundary, self.retire))) != 1:
            raise ValueError("needs exactly one of rename, merge, split, boundary and retire, as in `rename: a`.")
        if (self.rename or self.merge) and (len(self.to) != 1 or len(self.rename) > 1):
            raise ValueError("must have one term under `to`, and a rename one term before it.")
        if self.split and (len(self.split) > 1 or len(self.to) < 2):
            raise ValueError("must split one term, and list two or more under `to`.")
        if self.boundary and not self.rule:
            raise ValueError("must state the new `rule`.")
        if (self.boundary or self.retire) and self.to:
            raise ValueError("cannot have `to`. State a rename as a change of its own.")
        return self

    @property
    def terms(self) -> tuple[str, ...]:
        """Return the old terms that the change applies to."""
        return (*self.rename, *self.merge, *self.split, *self.boundary, *self.retire)

    def is_about(self, layer: Layer, text: str) -> bool:
        """Return whether the change applies to a term of a layer."""
        return text in self.terms and self.layer in (None, layer)

    def __str__(self) -> str:
        terms, to = (", ".join(f"“{term}”" for term in side) for side in (self.terms, self.to))
        if self.boundary:
            return f"new boundary rule for {terms}: {self.rule}"
        verb = "rename" if self.rename else "merge" if self.merge else "split"
        return f"retire {terms}" if self.retire else f"{verb} {terms} to {to}"


class Guideline(UserInput):
    """One version of a program's labelling guidance and ontology, with its changes from the last."""

    program: Name
    version: Annotated[int, Field(ge=1)]
    guidance: str | None = None
    ontology: dict[
        Layer, Annotated[dict[str, str], BeforeValidator(_terms_with_meanings)]
    ] = {}  # each term with its meaning
    changes: tuple[Change, ...] = ()

    def lacks(self, layer: Layer, text: str) -> bool:
        """Return whether a layer's ontology is missing a term. A layer with no ontology accepts any text."""
        return layer in self.ontology and text not in self.ontology[layer]


class PublishedGuideline(Record):
    """A guideline, with who published it and when."""

    guideline: Guideline
    by: str
    at: datetime


@dataclass(frozen=True)
class LabelMigration:
    """The effect of later guidelines on a label's text."""

    text: str
    version: int | None  # the guideline version that gave it this text
    doubts: tuple[tuple[int, str], ...]  # why a person must look at it, each with its version
    is_listed: bool

    @property
    def doubt(self) -> str | None:
        """Return every reason why a person must review the label, or None."""
        return self._doubts_until(None)

    @property
    def earlier_doubt(self) -> str | None:
        """Return the reasons up to `version`, which a label saved under that version would no longer raise."""
        return self._doubts_until(self.version)

    def _doubts_until(self, last: int | None) -> str | None:
        return "; ".join(f"version {n}: {why}" for n, why in self.doubts if last is None or n <= last) or None


def migration_of(layer: Layer, text: str, version: int | None, history: Sequence[Guideline]) -> LabelMigration:
    """Apply the guidelines after `version` to a term. A version's changes apply at once, so two terms can swap."""
    doubts = []
    for guideline in history[version or 0 :]:
        changes = [change for change in guideline.changes if change.is_about(layer, text)]
        renamed = next((change.to[0] for change in changes if change.rename or change.merge), text)
        changes += [change for change in guideline.changes if change.boundary and change.is_about(layer, renamed)]
        doubts += [
            (guideline.version, str(change)) for change in dict.fromkeys(changes) if not (change.rename or change.merge)
        ]
        if renamed != text:
            text, version = renamed, guideline.version
    return LabelMigration(text, version, tuple(doubts), not (history and history[-1].lacks(layer, text)))


def guideline_problems(new: Guideline, last: Guideline | None) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Yield each problem in a new version, with its key in the file. Every dropped term needs a change."""
    for number, change in enumerate(new.changes):
        layers = [change.layer] if change.layer else list(Layer)
        for term in change.terms:
            old_layers = [layer for layer in layers if last and term in last.ontology.get(layer, ())]
            is_new = change.boundary and any(term in new.ontology.get(layer, ()) for layer in layers)
            if last and not old_layers and not is_new and any(layer in last.ontology for layer in layers):
                yield ("changes", number), f"version {last.version} has no term “{term}”. Check its spelling."
            for target in change.to:
                target_layers = old_layers or [layer for layer in layers if layer in new.ontology]
                if target_layers and (any if old_layers else all)(new.lacks(layer, target) for layer in target_layers):
                    yield ("changes", number), f"“{target}” is not in this version's ontology. Add it."
            others = (earlier for earlier in new.changes[:number] if not earlier.boundary and not change.boundary)
            if any(other.is_about(layer, term) for other in others for layer in layers):
                yield ("changes", number), f"“{term}” is changed twice. Keep one change."
    for layer, terms in last.ontology.items() if last else ():
        for term in terms:
            if new.lacks(layer, term) and not any(
                other.is_about(layer, term) and not other.boundary for other in new.changes
            ):
                yield ("ontology", layer), f"“{term}” is gone. Under `changes`, rename, merge, split or retire it."
