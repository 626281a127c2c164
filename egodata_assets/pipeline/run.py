"""Runs one capture through the declared stages, and commits its state.

Every stage works from the lake alone, so a stage whose records exist costs almost nothing.
"""

from functools import cached_property
from typing import Any

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import custody
from egodata_assets.capture.ingest.datasets import DATASET
from egodata_assets.capture.streams.take import Take
from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.capture.timeline.geometry.camera_rig import CameraRig
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.programs import Program, Programs
from egodata_assets.core.records.base import is_name
from egodata_assets.core.records.checks import Check
from egodata_assets.core.records.custody import IdentityClaim
from egodata_assets.core.records.state import CaptureState
from egodata_assets.core.records.timeline import Clip, View
from egodata_assets.pipeline import versions
from egodata_assets.pipeline.installed import user_programs as user_programs
from egodata_assets.pipeline.verdict import build_state
from egodata_assets.stages import STAGES
from egodata_assets.stages.base import Stage
from egodata_assets.stages.clips import clips
from egodata_assets.stages.context import Capture
from egodata_assets.stages.streams import streams
from egodata_assets.stages.timelines import timelines


class CaptureRun:
    """One pass over one capture. Each stage runs at most once, when its result or a later one is first asked for."""

    def __init__(self, lake: Lake, programs: Programs, capture: str, judged_by: Program | None = None) -> None:
        """`judged_by` takes the place of the capture's own program. Its verdict comes from `judged_state`."""
        if not is_name(capture) or not ledger.exists(lake, capture):
            raise EgodataError(f"There is no capture {capture!r} in {lake.store.url()}. `egodata status` lists them.")
        self.lake, self.programs, self.id = lake, programs, capture
        # Both before any input is read: what changes after this has a marker that is not removed.
        self._pending = lake.markers("pending", capture).get(capture, [])
        self._last_number, self._last_state = ledger.current_state(lake, capture)
        self.custody = custody.claim_identity(lake, custody.load(lake, capture))
        self.program_name = self.custody.manifest.program or self.custody.default_program
        self._own_program = programs.find(self.program_name)
        program = judged_by or self._own_program or programs.get(self.custody.default_program)
        self.program = program.for_dataset(self.custody.plain_keys.get(DATASET))
        unknown = None if self._own_program else programs.unknown(self.program_name)
        last = self._last_state
        has_new_code = bool(last and last.pipeline_digest != versions.code_digest(last.uses))
        self.capture = Capture(
            lake, capture, self.custody, self.program, self.program_name, unknown, last, has_new_code
        )

    @property
    def completed(self) -> list[Stage[Any]]:
        """Return the stages that have run, in order. One that was skipped is not among them."""
        return list(self.capture.results)

    def result[T](self, stage: Stage[T]) -> T | None:
        """Run a stage and those that it depends on. Return None if it, or one of its inputs, had nothing to do."""
        if stage not in self.capture.results:
            inputs = [self.result(earlier) for earlier in stage.inputs]
            if all(value is not None for value in inputs):
                self.capture.results[stage] = stage.compute(self.capture, *inputs)
        return self.capture.result_of(stage)

    def checks(self, stage: Stage[Any]) -> list[Check]:
        """Run a stage, and return what its gates found, with reviewers' decisions applied."""
        self.result(stage)
        return self.capture.checks_of(stage)

    @cached_property
    def state(self) -> CaptureState:
        """Run every stage, commit the verdict to the lake, and return it."""
        state, lake = self.judged_state(), self.lake
        if not ledger.exists(lake, self.id):
            raise EgodataError(
                f"{self.id} was erased during its run. Run `egodata erase --due` to remove what that wrote."
            )
        if state.public_id not in (self.id, self._last_state and self._last_state.public_id):
            lake.create(ledger.public_name(state.public_id), IdentityClaim(capture=self.id))
        if self._last_state and self._last_state.same_as(state):
            state = self._last_state
        elif not lake.create(lake.numbered(ledger.states(self.id), self._last_number + 1), state):
            # Another run got there first, and may have seen other decisions. Judge again on top of its state.
            return CaptureRun(lake, self.programs, self.id).state
        lake.mark("changed", self.id)
        for marker in self._pending:
            lake.store.delete(marker)
        return state

    def judged_state(self) -> CaptureState:
        """Run every stage, and return the verdict without committing it."""
        try:
            for stage in STAGES:
                self.result(stage)
        finally:
            self.capture.analysis.drop_scaled_frames()  # if no clip was made of them
        return build_state(self.capture, self._own_program)

    @property
    def take(self) -> Take:
        """Return its streams. A duplicate has none."""
        measured = self.result(streams)
        return measured.take if measured else Take(self.custody.manifest, self.program)

    @property
    def timeline(self) -> Timeline:
        """Return its streams on the master clock."""
        aligned = self.result(timelines)
        return aligned.timeline if aligned else Timeline(self.take)

    @property
    def camera_rig(self) -> CameraRig:
        """Return its cameras' calibrations and framings."""
        aligned = self.result(timelines)
        return aligned.camera_rig if aligned else CameraRig.of(self.take)

    @property
    def view(self) -> Derived[View] | None:
        """Return its table of steps, if it has any on the export grid."""
        aligned = self.result(timelines)
        return aligned.view if aligned else None

    @property
    def clips(self) -> dict[str, Derived[Clip]]:
        """Return each camera's clip, by its key in an export."""
        redaction = self.result(clips)
        return {key: camera.clip for key, camera in redaction.cameras.items()} if redaction else {}
