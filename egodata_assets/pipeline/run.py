"""Takes one capture through its stages, judges it, and commits its state.

Every stage works from the lake alone. So any subset of the Dagster assets sees the same verdict as a whole run,
and a stage whose record exists costs nothing.
"""

from functools import cache, cached_property
from hashlib import sha256
from typing import Any

from egodata_assets.capture import clips, depth, fingerprints, ledger, recordings, rights, unexported
from egodata_assets.capture.annotations import builder
from egodata_assets.capture.annotations.builder import AnnotationBuilder
from egodata_assets.capture.episodes import bounds, cutting, reviews
from egodata_assets.capture.ingest import custody
from egodata_assets.capture.privacy import stage
from egodata_assets.capture.privacy.stage import Redaction
from egodata_assets.capture.privacy.verdict import privacy_of
from egodata_assets.capture.restrictions import restrictions_on
from egodata_assets.capture.retargeting import retarget
from egodata_assets.capture.streams import assemble
from egodata_assets.capture.streams.files import JOIN_VERSION
from egodata_assets.capture.streams.take import ACTION, Take
from egodata_assets.capture.timeline import view as views
from egodata_assets.capture.timeline.build import build_timeline
from egodata_assets.capture.timeline.clocks import Timeline
from egodata_assets.capture.timeline.geometry.camera_rig import CameraRig
from egodata_assets.capture.timeline.sync import comparison
from egodata_assets.capture.timeline.sync.maps import clock_maps
from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.gates import Gate, Gates
from egodata_assets.core.lake import Derived, Lake
from egodata_assets.core.media import probe
from egodata_assets.core.plugins import load_plugins
from egodata_assets.core.programs import Program, Programs
from egodata_assets.core.records.base import digest_of, is_name, now
from egodata_assets.core.records.checks import Check, Family, disposition_of
from egodata_assets.core.records.custody import IdentityClaim
from egodata_assets.core.records.embodiment import Retargeting
from egodata_assets.core.records.labels import Layer
from egodata_assets.core.records.reviews import Review
from egodata_assets.core.records.rights import Eligibility, Right
from egodata_assets.core.records.state import CaptureState, Episode, LabelSummary, LeftOut
from egodata_assets.core.records.timeline import Clip, Layout, View
from egodata_assets.gates import (
    arrival_times,
    clocks,
    dataset_advice,
    datasets,
    expectations,
    files,
    game,
    game_lag,
    geometry,
    picture,
    privacy,
    privacy_marks,
    privacy_review,
    rejection,
    replay,
    robot,
    sensors,
    timing,
    topics,
)
from egodata_assets.gates import custody as custody_gates
from egodata_assets.gates import depth as depth_gates
from egodata_assets.gates import episodes as episode_gates
from egodata_assets.gates import labels as label_gates
from egodata_assets.gates.custody import Intake
from egodata_assets.gates.subjects import AlignedTake, MeasuredTake
from egodata_assets.sources.readers import readers

_PRIVACY_GATES = (privacy.GATES, privacy_marks.GATES, privacy_review.GATES)


@cache
def _timeline_gates() -> list[Gates[AlignedTake]]:
    """Those that see the whole take on its master clock, which is also what a plug-in's gates get."""
    return [
        *(
            each.GATES
            for each in (
                picture,
                sensors,
                topics,
                expectations,
                clocks,
                arrival_times,
                game_lag,
                timing,
                geometry,
                game,
                replay,
            )
        ),
        *load_plugins("egodata.gates", Gates),
    ]


def all_gates() -> list[Gate[Any]]:
    families: list[Gates[Any]] = [
        custody_gates.GATES,
        files.GATES,
        datasets.GATES,
        *_timeline_gates(),
        depth_gates.GATES,
        *_PRIVACY_GATES,
        episode_gates.GATES,
        robot.GATES,
        rejection.GATES,
        label_gates.GATES,
    ]
    return [gate for family in families for gate in family.declared]


def pipeline_digest() -> str:
    """Changes with the version of any reader, stage or gate, which makes every capture stale."""
    stages = [
        probe.VERSION,
        assemble.VERSION,
        JOIN_VERSION,
        comparison.VERSION,
        views.VERSION,
        clips.VERSION,
        depth.VERSION,
        fingerprints.VERSION,
        *stage.VERSIONS,
        *builder.VERSIONS,
        cutting.VERSION,
        retarget.VERSION,
        rights.VERSION,
    ]
    return digest_of(stages, {r.name: r.version for r in readers()}, {gate.name: gate.version for gate in all_gates()})


def user_programs() -> Programs:
    return Programs(
        settings.programs_folder(), [gate.name for gate in all_gates() if gate.family is not Family.ANNOTATION]
    )


class CaptureRun:
    def __init__(self, lake: Lake, programs: Programs, capture: str, drawn_by: Program | None = None) -> None:
        """`drawn_by` judges it in place of its own program. Such a verdict is no `state`."""
        if not is_name(capture) or not ledger.exists(lake, capture):
            raise EgodataError(f"There is no capture {capture!r} in {lake.store.url()}. `egodata status` lists them.")
        self.lake, self.programs, self.id = lake, programs, capture
        # Both before any input is read: what changes after this has a marker that is not removed.
        self._pending = lake.markers("pending", capture).get(capture, [])
        self._last_number, self._last_state = ledger.current_state(lake, capture)
        self.custody = custody.claim_identity(lake, custody.load(lake, capture))
        self.program_name = self.custody.manifest.program or self.custody.default_program
        self._named_program = programs.find(self.program_name)
        self.program: Program = drawn_by or self._named_program or programs.get(self.custody.default_program)

    @cached_property
    def take(self) -> Take:
        if self.custody.is_duplicate:  # its owner has been measured
            return Take(self.custody.manifest, self.program)
        return assemble.read_take(self.lake, self.custody, self.program)

    @cached_property
    def timeline(self) -> Timeline:
        return build_timeline(self.lake, self.id, self.take)

    @cached_property
    def camera_rig(self) -> CameraRig:
        return CameraRig.of(self.take)

    @cached_property
    def view(self) -> Derived[View] | None:
        return views.build_view(self.lake, self.id, self.timeline, self.camera_rig)

    @cached_property
    def retargeting(self) -> Derived[Retargeting] | None:
        return retarget.retarget(self.lake, self.id, self.timeline, self.camera_rig, self.view) if self.view else None

    @cached_property
    def redaction(self) -> Redaction | None:
        if not self.view:
            return None
        return Redaction(self.lake, self.id, self.timeline, self.camera_rig, self.view, self._earlier)

    @property
    def _earlier(self) -> dict[str, str]:
        return self._last_state.records if self._last_state else {}

    @property
    def clips(self) -> dict[str, Derived[Clip]]:
        """By each camera's key in an export."""
        return {key: each.clip for key, each in self.redaction.cameras.items()} if self.redaction else {}

    @cached_property
    def public_id(self) -> str:
        return custody.public_id(self.lake, self.custody, self.take.device)

    @cached_property
    def _eligibility(self) -> Eligibility:
        needed, days = self.program.rights_for(), self.program.retention_days
        return rights.eligibility(self.lake, self.id, self.custody.manifest, needed, days)

    @cached_property
    def _reviews(self) -> list[Review]:
        return self.lake.history(ledger.reviews(self.id), Review)

    @cached_property
    def _attempts(self) -> list[bounds.Attempt]:
        return bounds.stated(self.timeline, self.view.result.grid) if self.view else []

    @cached_property
    def annotating(self) -> AnnotationBuilder | None:
        if not self.view or not self.redaction:
            return None
        return AnnotationBuilder(
            self.lake,
            self.id,
            self.timeline,
            self.camera_rig,
            self.view,
            self._reviews,
            may_annotate=Right.ANNOTATE in self._eligibility.held,
            has_bounds=self._attempts[0].source != "whole take",
            faults=[stretch for check in self._measured if check.holds for stretch in check.stretches],
            silenced=[*self.redaction.intervals_to("mute"), *self.redaction.intervals_to("cut")],
            earlier=self._earlier,
            program=self.program_name,
        )

    @cached_property
    def _cut(self) -> cutting.Cut | None:
        if not self.annotating:
            return None
        labels, grid = self.annotating.result.labels, self.annotating.view.result.grid
        usable = labels if self.annotating.may_annotate else cutting.without_words(labels)
        return cutting.cut(self.public_id, self.take, grid, bounds.with_labels(self._attempts, usable), usable)

    def _on_show(self) -> reviews.ReviewedContent:
        """Not the encoder's settings, nor the features: a new export profile asks for no new review."""
        placed = self.timeline.placed.values()
        return reviews.ReviewedContent(
            recording=self.custody.revision.identity,
            clocks=digest_of(sorted(sha256(each.times_ns.tobytes()).hexdigest() for each in placed)),
            picture=digest_of([clip.inputs["hidden"] for clip in self.clips.values()], self.program.export.framing),
            footage=self.take.footage,
        )

    def _released(self, left_out: list[LeftOut]) -> tuple[list[Episode], list[LeftOut]]:
        """The episodes that no fault touches, without the intervals that privacy cuts."""
        if not self._cut or not self.redaction or not self.annotating:
            return [], left_out
        cuts, skipped = self.redaction.intervals_to("cut"), {each.episode for each in left_out}
        parts = {
            each.id: cutting.without(each, cuts, self._cut.grid, self._cut.min_frames)
            for each in self._cut.episodes
            if each.id not in skipped
        }
        emptied = [
            LeftOut(episode=each.id, reason="Privacy cuts all of it.", bounds=each.bounds)
            for each in self._cut.episodes
            if parts.get(each.id) == []
        ]
        about = (self._on_show(), self.annotating.result.labels, self._reviews, self.program.review)
        return [reviews.reviewed(part, *about) for own in parts.values() for part in own], [*left_out, *emptied]

    @cached_property
    def _measured(self) -> list[Check]:
        """All that does not depend on episodes."""
        required = self.program.required_checks
        unknown = None if self._named_program else self.programs.unknown(self.program_name)
        checks = custody_gates.GATES.judge(Intake(self.custody, self.program, unknown), required, self.id)
        if self.custody.is_duplicate:
            return checks
        is_whole = not (self.custody.stated.faults or self.custody.missing) and bool(
            self.take.files or self.take.without_reader
        )
        measured = MeasuredTake(self.take, self.program, is_whole)
        checks += files.GATES.judge(measured, required, self.id)
        checks += datasets.GATES.judge(measured, required, self.id)
        aligned = AlignedTake(measured, self.timeline, self.camera_rig, self.view)
        checks += [check for family in _timeline_gates() for check in family.judge(aligned, required, self.id)]
        if self.redaction:
            checks += depth_gates.GATES.judge(self.redaction.depths, required, self.id)
            checks += [check for family in _PRIVACY_GATES for check in family.judge(self.redaction, (), self.id)]
        return self._settled(checks)

    def _settled(self, checks: list[Check]) -> list[Check]:
        return reviews.settled(checks, self.custody.revision.identity, self._reviews)

    @cached_property
    def _judged(self) -> tuple[list[Check], list[LeftOut]]:
        checks = list(self._measured)
        if self._cut and self.view:
            required, has_actions = self.program.required_checks, ACTION in self.view.result.features
            checks += self._settled(episode_gates.GATES.judge(self._cut, required, self.id))
            followed = robot.RetargetedTake(
                self.lake, self.take, self.retargeting, has_actions, self._cut.grid, self._cut.episodes
            )
            checks += self._settled(robot.GATES.judge(followed, required, self.id))
            settled = rejection.ReviewedChecks(checks, self.custody.revision.identity, self._reviews)
            checks += self._settled(rejection.GATES.judge(settled, (), self.id))
            return cutting.leave_out_faulty(self._cut.episodes, checks)
        if not disposition_of(checks).holds:
            checks.append(timing.nothing_to_export(self.id))
        return checks, []

    @cached_property
    def state(self) -> CaptureState:
        """The verdict, committed to the lake."""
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

    @property
    def _embodiment(self) -> str | None:
        """Of whoever or whatever made the take, which no program that draws on it changes."""
        if (found := self.retargeting and self.retargeting.result) and found.source:
            return {"hand": "human", "actions": found.embodiment}.get(found.source, found.source)
        return (self._named_program or self.program).embodiment

    def _labelled(self, episodes: list[Episode]) -> LabelSummary:
        if not self.annotating:
            return LabelSummary()
        labels = self.annotating.result.labels if self.annotating.may_annotate else ()
        subtasks = [each.label for each in labels if each.is_usable and each.label.layer is Layer.SUBTASK]
        stages = {
            episode.id: own
            for episode in episodes
            if (own := tuple(sorted({s.text for s in subtasks if s.is_term and reviews.is_within(s, episode.bounds)})))
        }
        return self.annotating.summary.model_copy(update={"stages": stages})

    def judged_state(self) -> CaptureState:
        checks, left_out = self._judged
        disposition = disposition_of(checks)
        view, lead, policy = self.view, self.take.lead, self.program.privacy
        released, left_out = ([], left_out) if disposition.holds else self._released(left_out)
        records = {f"file:{file.path}": file.record.location for file in self.take.files}
        records |= {"revision": self.custody.location} | (self.redaction.records if self.redaction else {})
        if self.annotating:
            checks = [
                *checks,
                *label_gates.GATES.judge(label_gates.LabelledTake(self.annotating, released), (), self.id),
            ]
            records |= self.annotating.records
        if is_imported := dataset_advice.is_imported(self.custody, self.take):
            checks = [dataset_advice.advised(check, self.id) for check in checks]
        layout = None
        if view:
            records["view"] = view.location
            records[fingerprints.FINGERPRINTS] = fingerprints.build_fingerprints(
                self.lake, self.id, self.timeline, view
            ).location
            sizes = {key: (clip.result.width, clip.result.height) for key, clip in self.clips.items()}
            features = {key: each.model_copy(update={"commands": ()}) for key, each in view.result.features.items()}
            if self.retargeting:
                records[retarget.RETARGETING] = self.retargeting.location
                features |= self.retargeting.result.features
            depths = {key: sizes[camera] for key, camera in view.result.depths.items()}
            layout = Layout(cameras=sizes, rate_hz=view.result.grid.rate_hz, features=features, depths=depths)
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
            eligibility=self._eligibility,
            privacy=privacy_of(self.redaction, checks, bool(policy.redact or policy.speech)),
            public_id=self.public_id,
            streams=tuple(signal.summary() for signal in self.take.signals.values()),
            unread=tuple(self.take.unread),
            unexported=tuple(unexported.unexported(self.take, view.result) if view and not view.result.faults else ()),
            clocks=clock_maps(self.timeline, checks),
            device=self.take.device,
            is_imported=is_imported,
            embodiment=self.custody.manifest.plain().get("embodiment") or self._embodiment,
            duration_ns=lead.timing.duration_ns if lead else None,
            footage=self.take.footage,
            recordings=tuple(sorted(recordings.hashes_of(self.custody.revision))),
            restricted=restrictions_on(self.lake, self.id),
            episodes=tuple(released),
            left_out=tuple(left_out),
            attempts=len(self._cut.episodes if self._cut else self.custody.manifest.episodes) or 1,
            labelled=self._labelled(released),
            layout=layout,
            records=records,
            arrived_at=self.custody.revision.at,
            at=now(),
        )
