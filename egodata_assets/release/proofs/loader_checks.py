"""One split in one consumer: what was found, and the gates that judge it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from egodata_assets.core.errors import some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.release import Contents

GATES = Gates["LoadedSplit"](Family.LOADER)
ADVICE = "Build a new version; this one cannot be approved."


@dataclass(frozen=True)
class ValidationContext:
    """What an examination gets."""

    lake: Lake
    contents: Contents
    folder: Path  # the release, on this machine
    answer: Path  # what is written here goes into the release's evidence

    @cached_property
    def program(self) -> Program:
        return Program.model_validate(self.contents.spec)


@dataclass
class LoadedSplit:
    title: str  # the format and the split
    population: str = ""
    worst_pixel_error: float = 0
    faults: dict[str, list[str]] = field(default_factory=lambda: {"opens": []})  # for each kind that was tried

    def tried(self, kind: str, *faults: str | None) -> None:
        self.faults.setdefault(kind, []).extend(filter(None, faults))

    def findings(self, kind: str, fine: str) -> Iterator[Finding]:
        if (faults := self.faults.get(kind)) is None or (not faults and self.faults["opens"]):
            return
        message = f"{self.title}: {some_of(faults, 3, '; ') if faults else fine}."
        yield Finding(not faults, message, len(faults), 0, stream=self.title, population=self.population)


@GATES.gate(Disposition.REJECT, ADVICE)
def loader_opens(trial: LoadedSplit) -> Iterator[Finding]:
    """The format's consumer opens the split, and returns the planned episodes, in order and at their lengths."""
    return trial.findings("opens", "it opens, with the planned episodes and frames")


@GATES.gate(Disposition.REJECT, ADVICE)
def loader_pixels(trial: LoadedSplit) -> Iterator[Finding]:
    """Each frame is within 8 levels of the clip's on average, and is no closer to a neighbouring frame or to another
    camera's. Depth is equal."""
    return trial.findings("pixels", f"every frame is the right one, at worst {trial.worst_pixel_error:.2f} levels off")


@GATES.gate(Disposition.REJECT, ADVICE)
def loader_values(trial: LoadedSplit) -> Iterator[Finding]:
    """On every step, features, masks, times and indices equal the canonical ones, and values have their names."""
    return trial.findings("values", "every value, mask, time and name is equal")


@GATES.gate(Disposition.REJECT, ADVICE)
def loader_tasks(trial: LoadedSplit) -> Iterator[Finding]:
    """Each step has its episode's task, and in LeRobot the subtask and narration that its labels give it."""
    return trial.findings("tasks", "every step has the right words")


@GATES.gate(Disposition.REJECT, ADVICE)
def loader_windows(trial: LoadedSplit) -> Iterator[Finding]:
    """A window at either end of an episode reads nothing of the next, and its padding is masked."""
    return trial.findings("windows", "no window leaves its episode")


@GATES.gate(Disposition.REJECT, ADVICE)
def loader_statistics(trial: LoadedSplit) -> Iterator[Finding]:
    """Statistics agree with a second count over the valid steps of train, and other splits have the same."""
    return trial.findings("statistics", "its statistics are those of train")


def unverified(title: str, why: str) -> Check:
    return loader_opens.check(Finding(None, f"{title}: {why}.", stream=title), False, "")


def said(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
