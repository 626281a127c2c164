"""Takes one capture through its stages, judges it, and commits its state.

Every stage works from the lake alone. So any subset of the Dagster assets sees the same verdict as a whole run,
and a stage whose record exists costs nothing.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from egodata_assets.capture import clips, episodes, ledger, rights
from egodata_assets.capture.ingest import custody
from egodata_assets.capture.signals import gates as signal_gates
from egodata_assets.capture.signals import take as takes
from egodata_assets.capture.timelines import gates as sync_gates
from egodata_assets.capture.timelines import view as views
from egodata_assets.capture.timelines.clocks import Timeline, build_timeline
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.gates import Gate
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.programs import Program, Programs
from egodata_assets.core.records.base import digest_of, is_name, now
from egodata_assets.core.records.checks import Check, disposition_of
from egodata_assets.core.records.state import CaptureState, LeftOut
from egodata_assets.core.records.timeline import Clip, Layout, View
from egodata_assets.sources.readers import READERS

GATES: Sequence[Gate[Any]] = [
    *custody.GATES.declared,
    *signal_gates.GATES.declared,
    *sync_gates.GATES.declared,
    *episodes.GATES.declared,
]


def pipeline_digest() -> str:
    """Changes with the version of any reader, stage or gate, which makes every capture stale."""
    stages = [takes.VERSION, views.VERSION, clips.VERSION, episodes.VERSION]
    return digest_of(stages, {r.name: r.version for r in READERS}, {gate.name: gate.version for gate in GATES})


def user_programs() -> Programs:
    return Programs(settings.programs_folder(), [gate.name for gate in GATES])


class CaptureRun:
    def __init__(self, lake: Lake, programs: Programs, capture: str) -> None:
        if not is_name(capture) or not ledger.exists(lake, capture):
            raise EgodataError(f"There is no capture {capture!r} in {lake.store.url()}. `egodata status` lists them.")
        self.lake, self.programs, self.id = lake, programs, capture
        # Both before any input is read: what changes after this has a marker that is not removed.
        self._pending = lake.markers("pending", capture).get(capture, [])
        self._last_number, self._last_state = ledger.current_state(lake, capture)
        self.custody = custody.claim_identity(lake, custody.load(lake, capture))
        self.program_name = self.custody.manifest.program or self.custody.default_program
        self._named_program = programs.find(self.program_name)
        self.program: Program = self._named_program or programs.get(self.custody.default_program)

    @cached_property
    def take(self) -> takes.Take:
        if self.custody.is_duplicate:  # its owner has been measured
            return takes.Take(self.custody.manifest, [], [], {}, None)
        return takes.read_take(self.lake, self.custody)

    @cached_property
    def timeline(self) -> Timeline:
        return build_timeline(self.take)

    @cached_property
    def view(self) -> Derived[View] | None:
        return views.build_view(self.lake, self.id, self.timeline, self.program.export)

    @cached_property
    def clip(self) -> Derived[Clip] | None:
        camera, view = self.take.camera, self.view
        return clips.build_clip(self.lake, self.id, camera, view, self.program.export) if camera and view else None

    @cached_property
    def _cut(self) -> episodes.Cut | None:
        min_frames = self.program.thresholds.min_frames
        return episodes.cut(self.id, self.custody.manifest, self.view.result.grid, min_frames) if self.view else None

    @cached_property
    def _judged(self) -> tuple[list[Check], list[LeftOut]]:
        required = self.program.required_checks
        unknown = None if self._named_program else self.programs.unknown(self.program_name)
        checks = custody.GATES.judge(custody.Intake(self.custody, self.program, unknown), required, self.id)
        if self.custody.is_duplicate:
            return checks, []
        is_whole = not (self.custody.stated.faults or self.custody.missing) and bool(
            self.take.files or self.take.without_reader
        )
        measured = signal_gates.Measured(self.take, self.program, is_whole)
        checks += signal_gates.GATES.judge(measured, required, self.id)
        checks += sync_gates.GATES.judge(sync_gates.Aligned(measured, self.timeline, self.view), required, self.id)
        if self._cut:
            checks += episodes.GATES.judge(self._cut, required, self.id)
            return episodes.leave_out_faulty(self._cut.episodes, checks)
        if not disposition_of(checks).holds:
            checks.append(sync_gates.nothing_to_export(self.id))
        return checks, []

    @cached_property
    def state(self) -> CaptureState:
        """The verdict, committed to the lake."""
        state, lake = self._judged_state(), self.lake
        if self._last_state and self._last_state.same_as(state):
            state = self._last_state
        elif not lake.create(lake.numbered(ledger.states(self.id), self._last_number + 1), state):
            # Another run got there first, and may have seen other decisions. Judge again on top of its state.
            return CaptureRun(lake, self.programs, self.id).state
        lake.mark("changed", self.id)
        for marker in self._pending:
            lake.store.delete(marker)
        return state

    def _judged_state(self) -> CaptureState:
        checks, left_out = self._judged
        disposition = disposition_of(checks)
        view, clip = self.view, self.clip
        skipped = {each.episode for each in left_out}
        records = {f"file:{file.path}": file.record.location for file in self.take.files}
        records |= {"revision": self.custody.location}
        layout = None
        if view and clip:
            records |= {"view": view.location, "clip": clip.location}
            size = clip.result
            camera = f"observation.images.{self.program.export.camera}"
            layout = Layout(
                camera=camera, width=size.width, height=size.height, rate_hz=size.rate_hz, features=view.result.features
            )
        return CaptureState(
            id=self.id,
            revision=self.custody.number,
            identity=self.custody.revision.identity,
            amendments=self.custody.amendments,
            program=self.program_name,
            program_digest=self._named_program.digest if self._named_program else "",
            pipeline_digest=pipeline_digest(),
            manifest=self.custody.manifest,
            disposition=disposition,
            checks=tuple(checks),
            eligibility=rights.eligibility(self.lake, self.id, self.custody.manifest, self.program.rights),
            streams=tuple(signal.summary() for signal in self.take.signals.values()),
            clocks=tuple(self.timeline.clock_maps()),
            device={key: value for file in self.take.files for key, value in file.reading.device.items()},
            duration_ns=self.take.camera.timing.duration_ns if self.take.camera else None,
            footage=self.take.camera.file.original.sha256 if self.take.camera else None,
            episodes=tuple(e for e in self._cut.episodes if e.id not in skipped)
            if self._cut and not disposition.holds
            else (),
            left_out=tuple(left_out),
            layout=layout,
            records=records,
            at=now(),
        )
