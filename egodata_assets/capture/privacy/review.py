"""Validates and records people's privacy decisions about a capture."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from egodata_assets.capture import ledger
from egodata_assets.capture.episodes.cutting import steps_outside
from egodata_assets.capture.privacy.log import not_taken_back
from egodata_assets.capture.privacy.reviewed import (
    covers,
    extent_of,
    fails_against,
    is_review_of,
    is_still_cut,
    steps_within,
)
from egodata_assets.core.arrays import Flags, runs_of
from egodata_assets.core.errors import EgodataError, UsageError, counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.manifest import person_key
from egodata_assets.core.records.privacy import Area, PrivacyDecision
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Interval, to_s
from egodata_assets.core.records.timeline import View


class Reviewer:
    """Records one person's privacy decisions about one capture."""

    def __init__(
        self,
        lake: Lake,
        capture: str,
        by: str,
        why: str,
        state: CaptureState | None = None,
        check: Callable[[PrivacyDecision], None] | None = None,
    ) -> None:
        """Load the capture. Give `state` if the clips watched are from an earlier state or another program.

        `check` sees each decision before it is recorded, and may refuse it by raising.
        """
        if not by.strip() or not why.strip():
            raise UsageError("A privacy decision records who made it and why. Give both.")
        state = state or ledger.current_state(lake, capture)[1]
        if state is None or "view" not in state.records:
            raise EgodataError(f"{capture} has no clip yet. `egodata show {capture}` says why.")
        self._lake, self._by, self._why = lake, by.strip(), why.strip()
        self._check = check
        self.recorded: list[str] = []  # the ids of its decisions
        self.state: CaptureState = state
        self.view = lake.pinned(state.records["view"], View).result

    def mark(
        self, action: str, interval: Interval | None, stream: str | None, area: Area | None, kind: str | None = None
    ) -> None:
        """Record a `hide`, `dismiss`, `mute` or `cut`. Without an interval, it covers the whole take."""
        grid = self.view.grid
        if interval and (interval.end_ns <= grid.start_ns or interval.start_ns >= grid.time_ns(grid.steps)):
            span = f"{to_s(grid.start_ns):.3f} s to {to_s(grid.time_ns(grid.steps)):.3f} s"
            raise UsageError(f"{self.state.id} runs from {span}. Give a time within that.")
        if interval is None and action in ("mute", "cut"):
            interval = Interval(start_ns=grid.start_ns - 10**9, end_ns=grid.time_ns(grid.steps) + 10**9)
        self._record(action=action, interval=interval, stream=stream, area=area, kind=kind)

    def judge(self, passed: bool, watched: Sequence[Interval], overrules: Sequence[str] = ()) -> None:
        """Pass or fail the `watched` times, or the whole take if there are none.

        A person's passes of the same clips add up. `overrules` has the ids of other people's fails that a pass lifts.
        """
        grid, privacy = self.view.grid, self.state.privacy
        is_judged = steps_within(watched, grid)
        if not is_judged.any():
            raise UsageError(f"No frame of {self.state.id} is within the times that were watched. Correct them.")
        is_cut = np.zeros(grid.steps, bool)
        if passed:
            is_cut = ~steps_outside(privacy.cuts, np.arange(grid.steps), grid)
            is_judged = (is_judged | self._passed_before()) & ~is_cut
        population, extent = f"{int(is_judged.sum()):,} of {counted(grid.steps, 'frame')}", list[Interval]()
        if not (is_judged | is_cut).all():
            extent = self._intervals(is_judged | is_cut)
            spans = (f"{to_s(span.start_ns):g} to {to_s(span.end_ns):g} s" for span in self._intervals(is_judged))
            population += f" ({', '.join(spans)})"
        elif is_cut.any():
            population += ", and the rest are cut"
        about = {"clips": privacy.clips, "population": population, "watched": extent, "overrules": overrules}
        review = self._decision(action="pass" if passed else "fail", cuts=privacy.cuts if passed else (), **about)
        fails = {fail.id: fail for fail in self.fails()} if overrules else {}
        for decision in overrules:
            if decision not in fails:
                known = f"Those that hold are: {some_of(fails)}." if fails else "None holds."
                raise UsageError(f"{self.state.id} has no fail {decision!r} to overrule. {known}")
            if not covers(review, fails[decision]):
                raise UsageError(f"To overrule decision {decision}, watch and pass every stretch that it failed.")
        self._append(review)

    def fails(self) -> list[PrivacyDecision]:
        """Return the fails that hold these clips now."""
        return fails_against(self._log(), self.state.privacy.clips)

    def _log(self) -> list[PrivacyDecision]:
        return not_taken_back(self._lake.history(ledger.privacy_decisions(self.state.id), PrivacyDecision))

    def _passed_before(self) -> Flags:
        """Flag the steps that this person has passed since the last fail."""
        is_passed, privacy = np.zeros(self.view.grid.steps, bool), self.state.privacy
        for decision in self._log():
            is_own = person_key(decision.by) == person_key(self._by)
            if decision.action == "fail":
                is_passed[:] = False
            elif is_own and is_review_of(decision, privacy.clips) and is_still_cut(decision, privacy.cuts):
                is_passed |= steps_within(extent_of(decision), self.view.grid)
        return is_passed

    def _intervals(self, steps: Flags) -> list[Interval]:
        time_ns = self.view.grid.time_ns
        return [Interval(start_ns=time_ns(first), end_ns=time_ns(end)) for first, end in runs_of(steps).tolist()]

    def waive(self, kind: str) -> None:
        """Record that a kind of private content may go unchecked in this capture."""
        open_kinds = [*self.state.privacy.unverified, *self.state.privacy.waived]
        if kind not in open_kinds:
            hint = f"Its unverified checks are: {some_of(open_kinds)}." if open_kinds else "None is unverified."
            raise EgodataError(f"{self.state.id} has no unverified check for {kind}. {hint}")
        self._record(action="waive", kind=kind)

    def _record(self, **values: Any) -> None:
        self._append(self._decision(**values))

    def _decision(self, **values: Any) -> PrivacyDecision:
        return PrivacyDecision(**values, footage=self.state.footage, by=self._by, why=self._why, at=now())

    def _append(self, decision: PrivacyDecision) -> None:
        if self._check:
            self._check(decision)
        with ledger.changing(self._lake, self.state.id):
            self._lake.append(ledger.privacy_decisions(self.state.id), decision)
        self.recorded.append(decision.id)
