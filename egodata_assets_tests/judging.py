"""Judges a capture by its gates alone. No clip is encoded."""

from dataclasses import dataclass

from egodata_assets.capture.episodes.cutting import leave_out_faulty
from egodata_assets.capture.timeline.sync.maps import clock_maps
from egodata_assets.core.records.checks import disposition_of, worst
from egodata_assets.stages import STAGES
from egodata_assets.stages.clips import clips
from egodata_assets.stages.episode_bounds import episode_bounds

BEFORE_ENCODING = [stage for stage in STAGES if stage.gates and clips not in (stage, *stage.upstream)]


@dataclass(frozen=True)
class GateResults:
    """The parts of a capture's state that need no clip."""

    checks: list
    left_out: list
    clocks: tuple

    @property
    def disposition(self):
        return disposition_of(self.checks)

    @property
    def reason(self):
        return worst(self.checks).explanation if self.disposition.holds else None


def run_gates(run):
    """Return what the gates find in a `CaptureRun`, without those that judge its clips."""
    checks, left_out = [check for stage in BEFORE_ENCODING for check in run.checks(stage)], []
    if cut := run.result(episode_bounds):
        checks, left_out = leave_out_faulty(cut.episodes, checks)
    assert clips not in run.completed
    return GateResults(checks, left_out, clock_maps(run.timeline, checks))
