"""Compares a device's sync checks with other devices', and proposes a program change that would catch it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median

from egodata_assets.core.programs import Program
from egodata_assets.core.records.checks import Check, Disposition, Family
from egodata_assets.core.records.state import CaptureState
from egodata_assets.reports.coverage import normalize_value
from egodata_assets.reports.feedback.proposals import Edit, Proposal
from egodata_assets.reports.feedback.training import Training

_LIMITS = {  # each check's threshold in the program, and its unit
    "sync_residual": ("sync_ms", "ms"),
    "one_clock": ("sync_ms", "ms"),
    "command_latency": ("max_latency_ms", "ms"),
    "action_lag": ("action_lag_ticks", "ticks"),
    "video_lag": ("video_lag_frames", "frames"),
}
_MIN_SHARE_GAP = 0.25  # how far the device's share of captures must exceed the other devices'

type Captures = Sequence[Sequence[Check]]


@dataclass(frozen=True)
class SyncAnomaly:
    """One way in which a device's sync is worse than the other devices'."""

    description: str
    proposal: Proposal | None = None


@dataclass(frozen=True)
class SyncEvidence:
    """The sync checks of a run's training captures, by device."""

    training: Training
    program: Program
    _anomalies: dict[str, list[SyncAnomaly]] = field(default_factory=dict)

    @cached_property
    def _checks(self) -> list[tuple[str, list[Check]]]:
        """Return each capture's device and sync checks, as they were when the release was built."""
        return [
            (normalize_value(device), [check for check in state.checks if check.family is Family.SYNC])
            for device, capture in self.training.captures_by_device()
            for state in [self.training.lake.require(capture.state, CaptureState)]
        ]

    def anomalies(self, device: str) -> list[SyncAnomaly]:
        """Return the ways in which this device's sync is worse than the others'."""
        if device not in self._anomalies:
            captures = [checks for name, checks in self._checks if name == normalize_value(device)]
            others = [checks for name, checks in self._checks if name != normalize_value(device)]
            self._anomalies[device] = (
                [*self._larger_errors(captures, others), *self._more_often_flagged(captures, others)]
                if captures and others
                else []
            )
        return self._anomalies[device]

    def _larger_errors(self, captures: Captures, others: Captures) -> Iterator[SyncAnomaly]:
        for name, (key, unit) in _LIMITS.items():
            errors, other_errors = _worst_errors(captures, name), _worst_errors(others, name)
            if not errors or not other_errors:
                continue
            device_median, others_median = median(errors), median(other_errors)
            if device_median <= others_median * 2:
                continue
            description = f"`{name}` is {device_median:g} {unit} at the median of its {len(errors)} measured captures"
            limit = round((device_median + others_median) / 2, 1) if unit == "ms" else int(others_median)
            current, proposal = getattr(self.program.thresholds, key), None
            if (limit or unit != "ms") and (current is None or limit < current):
                over, others_over = (sum(error > limit for error in side) for side in (errors, other_errors))
                proposal = Proposal(
                    words=f"Set `thresholds.{key}` to {limit:g}. "
                    f"{over} of its and {others_over} other training captures measured more.",
                    edits=(Edit(path=("thresholds", key), value=limit),),
                )
            yield SyncAnomaly(
                f"{description}, and {others_median:g} {unit} in {len(other_errors)} of other devices.", proposal
            )

    def _more_often_flagged(self, captures: Captures, others: Captures) -> Iterator[SyncAnomaly]:
        for disposition, verb in ((Disposition.UNVERIFIED, "unverified"), (Disposition.REPAIR, "repaired")):
            flagged, others_flagged = (
                Counter(
                    name
                    for checks in side
                    for name in {check.name for check in checks if check.disposition is disposition}
                )
                for side in (captures, others)
            )
            for name in sorted(
                name
                for name in flagged
                if flagged[name] / len(captures) - others_flagged[name] / len(others) >= _MIN_SHARE_GAP
            ):
                required, proposal = self.program.required_checks, None
                if disposition is Disposition.UNVERIFIED and name not in required:
                    proposal = Proposal(
                        words=f"Add `{name}` to `required_checks`. A capture on which it cannot run is then held, as "
                        f"{flagged[name] + others_flagged[name]} of these {len(captures) + len(others)} "
                        "training captures would be.",
                        edits=(Edit(path=("required_checks",), value=[*required, name]),),
                    )
                counts = (
                    f"{flagged[name]} of its {len(captures)} captures, "
                    f"and {others_flagged[name]} of {len(others)} of other devices"
                )
                yield SyncAnomaly(f"`{name}` is {verb} in {counts}.", proposal)


def _worst_errors(captures: Captures, name: str) -> list[float]:
    """Return the check's largest absolute value in each capture where it measured one."""
    errors_by_capture = (
        [abs(check.observed) for check in checks if check.name == name and isinstance(check.observed, int | float)]
        for checks in captures
    )
    return [max(errors) for errors in errors_by_capture if errors]
