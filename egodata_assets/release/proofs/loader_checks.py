"""The gates that judge one split of an export after its loader has read it back."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from egodata_assets.core.errors import some_of
from egodata_assets.core.gates import Finding, Gates
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.release import Contents

if TYPE_CHECKING:
    from egodata_assets.core.programs import Program

GATES = Gates["LoadedSplit"](Family.LOADER)
ADVICE = "Build a new version; this one cannot be approved."


@dataclass(frozen=True)
class ValidationContext:
    """The inputs of a proof."""

    lake: Lake
    contents: Contents
    folder: Path  # the release, on this machine
    output: Path  # what is written here goes into the release's evidence

    @cached_property
    def program(self) -> "Program":
        """Return the program as it was when the release was built."""
        from egodata_assets.core.programs import Program

        return Program.model_validate(self.contents.spec)


@dataclass
class LoadedSplit:
    """The faults found while reading one split back, by kind of test."""

    title: str  # the format and the split
    population: str = ""
    worst_pixel_error: float = 0
    faults: dict[str, list[str]] = field(default_factory=lambda: {"opens": []})  # for each kind that was tried

    def record(self, kind: str, *faults: str | None) -> None:
        """Record that a kind of test ran, with the faults that it found."""
        self.faults.setdefault(kind, []).extend(filter(None, faults))

    def findings(self, kind: str, passed_message: str) -> Iterator[Finding]:
        """Yield the finding for a kind of test, if it ran. No pass is claimed for a split that did not open in full."""
        if (faults := self.faults.get(kind)) is None or (not faults and self.faults["opens"]):
            return
        message = f"{self.title}: {some_of(faults, 3, '; ') if faults else passed_message}."
        yield Finding(not faults, message, len(faults), 0, stream=self.title, population=self.population)


@GATES.gate(Disposition.REJECT, ADVICE)
def loader_opens(report: LoadedSplit) -> Iterator[Finding]:
    """The format's consumer opens the split, and returns the planned episodes, in order and at their lengths."""
    return report.findings("opens", "it opens, with the planned episodes and frames")


@GATES.gate(Disposition.REJECT, ADVICE)
def loader_pixels(report: LoadedSplit) -> Iterator[Finding]:
    """Each frame is within 8 levels of the clip's on average, and is no closer to a neighbouring frame or to another
    camera's. Depth and segmentation are equal."""
    return report.findings("pixels", f"every frame matches, at worst {report.worst_pixel_error:.2f} levels off")


@GATES.gate(Disposition.REJECT, ADVICE)
def loader_values(report: LoadedSplit) -> Iterator[Finding]:
    """On every step, features, masks, times and indices equal the canonical ones, and values have their names."""
    return report.findings("values", "every value, mask, time and name is equal")


@GATES.gate(Disposition.REJECT, ADVICE)
def loader_tasks(report: LoadedSplit) -> Iterator[Finding]:
    """Each step has its episode's task, and in LeRobot the subtask and narration that its labels give it."""
    return report.findings("tasks", "every step has the right task and language")


@GATES.gate(Disposition.REJECT, ADVICE)
def loader_windows(report: LoadedSplit) -> Iterator[Finding]:
    """A window at either end of an episode reads nothing of the next, and its padding is masked."""
    return report.findings("windows", "no window leaves its episode")


@GATES.gate(Disposition.REJECT, ADVICE)
def loader_statistics(report: LoadedSplit) -> Iterator[Finding]:
    """Statistics agree with a second count over the valid steps of train, and other splits have the same."""
    return report.findings("statistics", "its statistics are those of train")


def unverified_check(title: str, why: str) -> Check:
    """Return an unverified check for a loader that did not run."""
    return loader_opens.check(Finding(None, f"{title}: {why}.", stream=title), False, "")


def describe_error(error: Exception) -> str:
    """Return an exception's type and message on one short line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
