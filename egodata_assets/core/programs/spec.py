"""A program's top-level keys, and its sections on streams, thresholds, splits, privacy, labels and review."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, PositiveInt, model_validator

from egodata_assets.core.programs.columns import column_meaning
from egodata_assets.core.programs.curation import CurationPolicy
from egodata_assets.core.programs.export import ExportProfile
from egodata_assets.core.programs.game import GameSchema
from egodata_assets.core.programs.hands import HandsPolicy
from egodata_assets.core.programs.planning import Acceptance, Costs, Target
from egodata_assets.core.programs.transfer import Transfer
from egodata_assets.core.programs.value_types import JoinedManifestKeys, ManifestKey, Share
from egodata_assets.core.records.base import Name, digest_of, is_unset
from egodata_assets.core.records.manifest import WrittenOutcome
from egodata_assets.core.records.privacy import Kind
from egodata_assets.core.records.release import Purpose
from egodata_assets.core.records.reviews import QUESTIONS, Question
from egodata_assets.core.records.rights import Right, Rights, Use
from egodata_assets.core.records.state import Course
from egodata_assets.core.records.time import Rate
from egodata_assets.core.records.user_input import ONE_OR_MORE, UserInput

ANY_ROBOT = "robot"  # the embodiment of the built-in program `teleop`


def _url(written: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9+.-]*://\S+", written):
        raise ValueError(f"is {written!r}, which is not a URL. Write it in full, as in https://example.org/data.")
    return written


class StreamRequest(UserInput):
    """What the capture protocol asks of a stream. What was observed is kept apart, in the checks."""

    required: bool = True
    rate_hz: Rate | None = None
    width: Annotated[int, Field(gt=0)] | None = None
    height: Annotated[int, Field(gt=0)] | None = None
    orientation: Literal["landscape", "portrait"] | None = None
    ranges: dict[str, tuple[float, float]] = {}  # each column's minimum and maximum
    suite: str | None = None  # a Great Expectations suite's JSON file, beside the program
    expectations: tuple[dict[str, JsonValue], ...] = ()  # filled in from the suite's file


class Thresholds(UserInput):
    """The limits that the gates apply."""

    min_frames: Annotated[int, Field(ge=2)] = 2
    min_duration_s: Annotated[float, Field(ge=0)] = 0
    max_duration_s: Annotated[float, Field(gt=0)] | None = None
    gap_s: Annotated[float, Field(gt=0)] = 0.5
    rate_tolerance: Share = 0.05
    interval_tolerance: Annotated[float, Field(ge=0)] = 0.1
    video_length_frames: Annotated[float, Field(ge=0)] = 1
    missing_action_ticks: Annotated[int, Field(ge=0)] = 0
    frozen_s: Annotated[float, Field(gt=0)] = 0.5
    bad_picture_s: Annotated[float, Field(gt=0)] = 1
    dark_level: Annotated[float, Field(ge=0, le=255)] = 20
    max_clipped_share: Share = 0.9
    min_sharpness: Share | None = None
    max_null_share: Share = 0
    max_jitter: Annotated[float, Field(ge=0)] = 0.5
    max_speed_m_s: Annotated[float, Field(gt=0)] = 20
    stuck_s: Annotated[float, Field(gt=0)] = 2
    saturated_samples: Annotated[int, Field(ge=2)] = 10
    sync_ms: Annotated[float, Field(gt=0)] = 20
    sync_mm: Annotated[float, Field(gt=0)] | None = None
    unmeasured_s: Annotated[float, Field(gt=0)] = 30
    action_lag_ticks: Annotated[int, Field(ge=0)] = 0
    video_lag_frames: Annotated[int, Field(ge=0)] = 1
    max_video_lag_ms: Annotated[float, Field(gt=0)] | None = Field(None, exclude_if=lambda limit: limit is None)
    max_latency_ms: Annotated[float, Field(ge=0)] | None = None
    slip_deg: Annotated[float, Field(gt=0)] = 10
    slip_share: Share = 0.02
    reprojection_px: Annotated[float, Field(gt=0)] = 2
    max_lever_m: Annotated[float, Field(gt=0)] = 3
    # These are left out of dumps at their defaults, so that earlier releases keep their digests.
    max_jump_ratio: Annotated[float, Field(ge=2)] = Field(6, exclude_if=lambda ratio: ratio == 6)
    stall_s: Annotated[float, Field(gt=0)] = Field(0.5, exclude_if=lambda seconds: seconds == 0.5)
    action_from_state: bool = Field(False, exclude_if=lambda is_meant: not is_meant)


class Shares(UserInput):
    """The target share of each split."""

    train: Annotated[float, Field(gt=0, le=1)] = 0.8
    validation: Share = 0.1
    test: Share = 0.1

    @model_validator(mode="after")
    def _add_up_to_one(self) -> Self:
        total = self.train + self.validation + self.test
        if abs(total - 1) > 1e-6:
            raise ValueError(f"add up to {total:g}. Give train, validation and test so that they add up to 1.")
        return self


class SplitClaim(UserInput):
    """A program's `split` section: what the held-out splits must not share with train."""

    hold_out: tuple[JoinedManifestKeys, ...] = ("contributor", "session")
    by: Literal["capture", "episode"] = "capture"
    unsupported: Literal["narrow", "exclude", "refuse"] = "narrow"
    shares: Shares = Shares()
    seed: int = 0

    @property
    def keys(self) -> tuple[str, ...]:
        """Return the manifest keys that are held out. A split by episode has none."""
        return self.hold_out if self.by == "capture" else ()


class PrivacyPolicy(UserInput):
    """A program's `privacy` section: what is redacted, and how."""

    redact: tuple[Kind, ...] = ()
    speech: Literal["mute", "cut"] | None = None
    padding: Annotated[float, Field(ge=0, le=2)] = 0.25  # of a box's size, on each side
    hold_s: Annotated[float, Field(ge=0.1, le=2)] = 0.4
    face_every_s: Annotated[float, Field(ge=0, le=1)] = 0.2
    others_every_s: Annotated[float, Field(ge=0, le=2)] = 0.5
    max_hidden_share: Share | None = None
    review_share: Share = 0


class Labelling(UserInput):
    """A program's `labels` section: automatic proposals, and the labels that select episodes."""

    assist: tuple[Literal["bounds", "narration", "hands", "gripper"], ...] = ()
    idle_s: Annotated[float, Field(gt=0)] = 2
    language: str | None = None  # of narration; None lets Whisper detect it
    take_estimates: bool = Field(False, exclude_if=lambda takes: not takes)  # proposed steps need no reviewer
    only_with: tuple[str, ...] = ()  # a release takes the episodes that have a label with one of these texts
    without: tuple[str, ...] = ()


class ReviewPolicy(UserInput):
    """A program's `review` section: which episodes people review, and what they check."""

    checks: Annotated[tuple[Question, ...], Field(min_length=1)] = tuple(QUESTIONS)
    strict: tuple[Question, ...] = ("sync",)  # checks that even a minor flaw fails
    share: Share = 1
    strata: tuple[ManifestKey, ...] = ("contributor", "task", "outcome")
    seed: int = 0
    required: Literal["none", "sample", "all"] = "none"
    disagreement: Literal["report", "block"] = "report"
    boundary_s: Annotated[float, Field(ge=0)] = 0.5
    keypoint_px: Annotated[float, Field(ge=0)] = 10


_ROUTES: dict[Course, tuple[Purpose, ...]] = {
    "success": (Purpose.MAIN, Purpose.EVALUATOR),
    "recovered": (Purpose.RECOVERY, Purpose.EVALUATOR),
    "failure": (Purpose.EVALUATOR, Purpose.DIAGNOSTIC),
    "interrupted": (Purpose.MAIN, Purpose.DIAGNOSTIC),
    "unknown": (Purpose.MAIN,),
}
Purposes = Annotated[tuple[Purpose, ...], ONE_OR_MORE]


class Program(UserInput):
    """The specification of a data collection: its streams, thresholds, rights, splits and export."""

    name: Name
    extends: Name | None = None  # the program whose keys it starts from
    draws_on: Annotated[tuple[Name, ...], ONE_OR_MORE] = ()  # programs whose captures it takes too
    supervision: Literal["egocentric", "handheld", "teleoperation", "game"] = "egocentric"
    task: str | None = None
    environment: str | None = None
    embodiment: str | None = None
    observes: tuple[str, ...] = ()
    predicts: tuple[str, ...] = ()
    must_be_measured: tuple[str, ...] = ()
    may_be_estimated: tuple[str, ...] = ()
    evaluation_claim: str | None = None
    controller: str | None = None  # what takes the actions
    limitations: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    license: str | None = None
    creator: Annotated[tuple[str, ...], ONE_OR_MORE] = ()  # the organisations that a release credits
    url: Annotated[str, AfterValidator(_url)] | None = None  # the dataset's page
    streams: dict[str, StreamRequest] = {}
    required_metadata: tuple[ManifestKey, ...] = ()
    required_checks: tuple[str, ...] = ()
    analyzers: Annotated[tuple[str, ...], ONE_OR_MORE] = ()  # whose tables become streams
    thresholds: Thresholds = Thresholds()
    rights: Rights = (Right.RECORD, Right.DELIVER, Right.RETAIN)
    use: Use = Use.RESEARCH
    retention_days: Annotated[float, Field(gt=0, le=36_500)] | None = None
    erase_after_retention: bool = False
    privacy: PrivacyPolicy = PrivacyPolicy()
    source_rate_hz: Rate | None = None
    default_outcome: WrittenOutcome | None = None
    mix_architectures: bool = False
    routes: dict[Course, Purposes] = {}
    hands: HandsPolicy | None = Field(None, exclude_if=is_unset)
    transfer: Transfer = Transfer()
    labels: Labelling = Labelling()
    review: ReviewPolicy = ReviewPolicy()
    game: GameSchema = GameSchema()
    split: SplitClaim = SplitClaim()
    export: ExportProfile = ExportProfile()
    # These are excluded from dumps, so they change no digest and reach no release.
    version: PositiveInt = Field(1, exclude=True)
    columns: dict[str, Annotated[str, AfterValidator(column_meaning)]] = Field({}, exclude=True)  # by a sheet's heading
    coverage: dict[JoinedManifestKeys, Target] = Field({}, exclude=True)
    costs: Costs = Field(Costs(), exclude=True)
    acceptance: Acceptance = Field(Acceptance(), exclude=True)
    curation: CurationPolicy = Field(CurationPolicy(), exclude=True)  # a plan records the share that it used

    @model_validator(mode="after")
    def _measured_or_estimated(self) -> Self:
        for name in sorted(set(self.must_be_measured) & set(self.may_be_estimated)):
            raise ValueError(f"`{name}` is under both must_be_measured and may_be_estimated. Keep one.")
        return self

    def rights_for(self, use: Use | None = None) -> tuple[Right, ...]:
        """Return the rights that a capture needs for a use, by default the program's own."""
        return tuple(right for right in Right if right in (*self.rights, *(use or self.use).rights))

    def route(self, course: Course, has_actions: bool) -> tuple[Purpose, ...]:
        """Return the sets that take an episode with this course.

        Unless `routes` says otherwise, data for imitation learning keeps failures and recoveries out of the main set.
        Plain video keeps them in.
        """
        is_for_imitation = has_actions or self.supervision in ("teleoperation", "handheld")
        return self.routes.get(
            course, tuple(dict.fromkeys((*[Purpose.MAIN] * (not is_for_imitation), *_ROUTES[course])))
        )

    def for_dataset(self, name: str | None) -> "Program":
        """Return the program as it applies to the captures of one source dataset."""
        if not (dataset := self.export.datasets.get(name or "")):
            return self
        profile = self.export
        changes = {
            "cameras": dataset.cameras or profile.cameras,
            "features": profile.features | dataset.features,
            "without": (*profile.without, *dataset.without),
        }
        rate_hz = dataset.source_rate_hz or self.source_rate_hz
        return self.model_copy(update={"export": profile.model_copy(update=changes), "source_rate_hz": rate_hz})

    @property
    def robot(self) -> str | None:
        """Return the embodiment that the program's actions are for."""
        return self.transfer.embodiment or self.embodiment

    @property
    def digest(self) -> str:
        """Return a digest of the program, without the keys that are excluded from dumps."""
        return digest_of(self)
