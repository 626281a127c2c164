"""People's decisions on a capture's privacy, checked against its state before they are recorded."""

from collections.abc import Sequence
from typing import Any

from egodata_assets.capture import ledger
from egodata_assets.core.errors import EgodataError, UsageError, counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.privacy import Area, PrivacyDecision
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.time import Interval, to_s
from egodata_assets.core.records.timeline import View


class Reviewer:
    def __init__(self, lake: Lake, capture: str, by: str, why: str, state: CaptureState | None = None) -> None:
        """`state` is another program's verdict on it, if the clips that were watched are that program's."""
        if not by.strip() or not why.strip():
            raise UsageError("A privacy decision records who made it and why. Give both.")
        state = state or ledger.current_state(lake, capture)[1]
        if state is None or "view" not in state.records:
            raise EgodataError(f"{capture} has no clip yet. `egodata show {capture}` says why.")
        self._lake, self._by, self._why = lake, by.strip(), why.strip()
        self.state: CaptureState = state
        self.view = lake.pinned(state.records["view"], View).result

    def mark(
        self, action: str, interval: Interval | None, stream: str | None, area: Area | None, kind: str | None = None
    ) -> None:
        """To hide, dismiss, mute or cut."""
        grid = self.view.grid
        if interval and (interval.end_ns <= grid.start_ns or interval.start_ns >= grid.time_ns(grid.steps)):
            span = f"{to_s(grid.start_ns):.3f} s to {to_s(grid.time_ns(grid.steps)):.3f} s"
            raise UsageError(f"{self.state.id} runs from {span}. Give a time within that.")
        if interval is None and action in ("mute", "cut"):
            interval = Interval(start_ns=grid.start_ns - 10**9, end_ns=grid.time_ns(grid.steps) + 10**9)
        self._record(action=action, interval=interval, stream=stream, area=area, kind=kind)

    def judge(self, passed: bool, watched: Sequence[Interval]) -> None:
        """With no intervals, all of it was watched."""
        grid = self.view.grid
        spans = [
            range(*(min(max(grid.first_step_from(t), 0), grid.steps) for t in (w.start_ns, w.end_ns))) for w in watched
        ]
        seen = len({step for span in spans for step in span}) if watched else grid.steps
        if not seen:
            raise UsageError(f"No frame of {self.state.id} is within the times that were watched. Correct them.")
        where = ", ".join(f"{to_s(each.start_ns):g} to {to_s(each.end_ns):g} s" for each in watched)
        population = f"{seen:,} of {counted(grid.steps, 'frame')}" + (f" ({where})" if where else "")
        self._record(action="pass" if passed else "fail", clips=self.state.privacy.clips, population=population)

    def waive(self, kind: str) -> None:
        open_kinds = [*self.state.privacy.unverified, *self.state.privacy.waived]
        if kind not in open_kinds:
            hint = f"Its unverified checks are: {some_of(open_kinds)}." if open_kinds else "None is unverified."
            raise EgodataError(f"{self.state.id} has no unverified check for {kind}. {hint}")
        self._record(action="waive", kind=kind)

    def _record(self, **values: Any) -> None:
        decision = PrivacyDecision(**values, footage=self.state.footage, by=self._by, why=self._why, at=now())
        with ledger.changing(self._lake, self.state.id):
            self._lake.append(ledger.privacy_decisions(self.state.id), decision)
