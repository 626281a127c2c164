"""How a device's sync checks differ from the other devices', and the change to the program that would hold it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median

from egodata_assets.core.programs import Program
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.state import CaptureState
from egodata_assets.reports.coverage import same_value
from egodata_assets.reports.feedback.proposals import Edit, Proposal
from egodata_assets.reports.feedback.training import Training

_LIMITS = {  # the threshold that each check answers to, and its unit
    "sync_residual": ("sync_ms", "ms"),
    "one_clock": ("sync_ms", "ms"),
    "command_latency": ("max_latency_ms", "ms"),
    "action_lag": ("action_lag_ticks", "ticks"),
    "video_lag": ("video_lag_frames", "frames"),
}
_MARKED = 0.25  # by which its share of captures must pass the other devices'

type Captures = Sequence[Sequence[Check]]


@dataclass(frozen=True)
class Sign:
    words: str
    proposal: Proposal | None = None


@dataclass(frozen=True)
class SyncEvidence:
    training: Training
    program: Program
    _signs: dict[str, list[Sign]] = field(default_factory=dict)

    @cached_property
    def _checks(self) -> list[tuple[str, list[Check]]]:
        """As they were when the release was built."""
        return [
            (same_value(device), [each for each in state.checks if each.family is Family.SYNC])
            for device, capture in self.training.captures_by_device()
            for state in [self.training.lake.require(capture.state, CaptureState)]
        ]

    def of(self, device: str) -> list[Sign]:
        if device not in self._signs:
            own = [checks for each, checks in self._checks if each == same_value(device)]
            others = [checks for each, checks in self._checks if each != same_value(device)]
            self._signs[device] = [*self._measured(own, others), *self._marked(own, others)] if own and others else []
        return self._signs[device]

    def _measured(self, own: Captures, others: Captures) -> Iterator[Sign]:
        for name, (key, unit) in _LIMITS.items():
            ours, theirs = _worst(own, name), _worst(others, name)
            if not ours or not theirs or (typical := median(ours)) <= (usual := median(theirs)) * 2:
                continue
            words = f"`{name}` is {typical:g} {unit} at the median of its {len(ours)} measured captures"
            limit = round((typical + usual) / 2, 1) if unit == "ms" else int(usual)
            present, proposal = getattr(self.program.thresholds, key), None
            if (limit or unit != "ms") and (present is None or limit < present):
                held = f"{sum(each > limit for each in ours)} of its and {sum(each > limit for each in theirs)} other"
                proposal = Proposal(
                    words=f"Set `thresholds.{key}` to {limit:g}. {held} training captures measured more.",
                    edits=(Edit(path=("thresholds", key), value=limit),),
                )
            yield Sign(f"{words}, and {usual:g} {unit} in {len(theirs)} of other devices.", proposal)

    def _marked(self, own: Captures, others: Captures) -> Iterator[Sign]:
        for disposition, how in ((Disposition.UNVERIFIED, "unverified"), (Disposition.REPAIR, "repaired")):
            ours, theirs = (
                Counter(name for checks in side for name in {c.name for c in checks if c.disposition is disposition})
                for side in (own, others)
            )
            for name in sorted(name for name in ours if ours[name] / len(own) - theirs[name] / len(others) >= _MARKED):
                required, proposal = self.program.required_checks, None
                if disposition is Disposition.UNVERIFIED and name not in required:
                    proposal = Proposal(
                        words=f"Add `{name}` to `required_checks`. A capture on which it cannot run is then held, as "
                        f"{ours[name] + theirs[name]} of these {len(own) + len(others)} training captures would be.",
                        edits=(Edit(path=("required_checks",), value=[*required, name]),),
                    )
                counts = (
                    f"{ours[name]} of its {len(own)} captures, and {theirs[name]} of {len(others)} of other devices"
                )
                yield Sign(f"`{name}` is {how} in {counts}.", proposal)


def _worst(captures: Captures, name: str) -> list[float]:
    """For each capture in which the check measured something."""
    found = (
        [abs(each.observed) for each in checks if each.name == name and isinstance(each.observed, int | float)]
        for checks in captures
    )
    return [max(each) for each in found if each]
