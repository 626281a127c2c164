"""A capture's labels as they were appended, and those of them that are in force."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from egodata_assets.capture import ledger
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.guidelines import Guideline, PublishedGuideline, migration_of
from egodata_assets.core.records.labels import ATTEMPT, MIGRATION, Label, LabelBatch, Method


@dataclass(frozen=True)
class LabelHistory:
    """Every batch of labels that was appended for a capture."""

    batches: Sequence[LabelBatch]

    @classmethod
    def of(cls, lake: Lake, capture: str) -> "LabelHistory":
        """Load a capture's label history."""
        return cls(lake.history(ledger.labels(capture), LabelBatch))

    @cached_property
    def every(self) -> dict[str, Label]:
        """Return all labels by id, oldest first."""
        return {label.id: label for batch in self.batches for label in batch.labels}

    @cached_property
    def arrivals(self) -> dict[str, datetime]:
        """Return when each label was first appended, by id."""
        return {label.id: batch.at for batch in reversed(self.batches) for label in batch.labels}

    @cached_property
    def undone(self) -> set[str]:
        """Return the ids of the labels that reviewers took back, and have not made again."""
        undone: set[str] = set()
        for batch in self.batches:
            undone.difference_update(label.id for label in batch.labels)
            undone.update(batch.undoes)
        return undone

    @cached_property
    def gone(self) -> set[str]:
        """Return the ids of the labels that were superseded, retracted or undone."""
        made = (label for label in self.every.values() if label.id not in self.undone)
        superseded = {label.supersedes for label in made if label.supersedes}
        return superseded | self.undone | {label_id for batch in self.batches for label_id in batch.retracts}

    @cached_property
    def live(self) -> list[Label]:
        """Return the labels in force."""
        return [label for label in self.every.values() if label.id not in self.gone]

    def lineage(self, label: Label) -> Iterator[Label]:
        """Yield a label, and then each label that it supersedes, newest first."""
        current: Label | None = label
        while current:
            yield current
            current = self.every.get(current.supersedes or "")

    @cached_property
    def heirs(self) -> dict[str, list[Label]]:
        """Return, for each label's id, the labels in force that descend from it, itself included."""
        descendants: dict[str, list[Label]] = {}
        for label in self.live:
            for earlier in self.lineage(label):
                descendants.setdefault(earlier.id, []).append(label)
        return descendants

    @cached_property
    def attempt_numbers(self) -> dict[str, int]:
        """Number the attempt labels. One inherits the number of a label that it supersedes or mostly overlaps."""
        numbers: dict[str, int] = {}
        for label in (logged for logged in self.every.values() if logged.kind == ATTEMPT):
            overlaps = {key: _overlap(label, self.every[key]) for key in numbers}
            closest = max(overlaps, key=overlaps.__getitem__, default="")
            earlier = (
                label.supersedes if label.supersedes in numbers else closest if overlaps.get(closest, 0) > 0.5 else None
            )
            numbers[label.id] = numbers[earlier] if earlier else max(numbers.values(), default=-1) + 1
        return numbers

    def before(self, label: Label, *methods: str) -> Label:
        """Return a label as it was before these methods changed it."""
        lineage = list(self.lineage(label))
        return next((version for version in lineage if version.method.name not in methods), lineage[-1])


def _overlap(one: Label, other: Label) -> float:
    shared_ns = min(one.end_ns, other.end_ns) - max(one.start_ns, other.start_ns)
    return shared_ns / (max(one.end_ns, other.end_ns) - min(one.start_ns, other.start_ns))


def guidelines_of(lake: Lake, program: str) -> list[Guideline]:
    """Return every published version of a program's guideline, oldest first."""
    return [published.guideline for published in lake.history(ledger.guidelines(program), PublishedGuideline)]


def migrate_labels(lake: Lake, capture: str, guidelines: Sequence[Guideline]) -> LabelHistory:
    """Supersede each label whose term was renamed or merged, and return the history. Repeating this is harmless."""
    history, renamed = LabelHistory.of(lake, capture), []
    for label in (live for live in history.live if live.is_term):
        migration = migration_of(label.layer, label.text, label.guideline, guidelines)
        if migration.text != label.text:
            method = Method(name=MIGRATION, model=label.method.model, settings={"from": label.text})
            doubt = "; ".join(filter(None, [label.doubt, migration.earlier_doubt])) or None
            renamed.append(
                label.superseded_with(text=migration.text, guideline=migration.version, doubt=doubt, method=method)
            )
    if not renamed:
        return history
    batch = LabelBatch(labels=tuple(renamed), by=MIGRATION, why=f"Guideline version {len(guidelines)}.", at=now())
    lake.append(ledger.labels(capture), batch)
    return LabelHistory([*history.batches, batch])
