"""The keys of a program, with their defaults."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, NonNegativeInt, PositiveInt, model_validator

from egodata_assets.core.errors import nearest
from egodata_assets.core.programs.columns import column_meaning
from egodata_assets.core.programs.planning import Acceptance, Costs, Target
from egodata_assets.core.programs.transfer import Transfer
from egodata_assets.core.records.base import Name, digest_of
from egodata_assets.core.records.geometry import Convention, RotationFields, TransformName
from egodata_assets.core.records.manifest import PLAIN_KEYS, Outcome, WrittenOutcome, likely_meant, manifest_key
from egodata_assets.core.records.privacy import Kind
from egodata_assets.core.records.release import Purpose
from egodata_assets.core.records.reviews import QUESTIONS, Question
from egodata_assets.core.records.rights import Right, Rights, Use
from egodata_assets.core.records.state import Course
from egodata_assets.core.records.streams import ActionMeaning
from egodata_assets.core.records.time import Rate
from egodata_assets.core.records.timeline import Codec, Encoding, Sampling
from egodata_assets.core.records.user_input import ONE_OR_MORE, UserInput

MAIN_CAMERA = "main"
CRITERION = re.compile(r"([\w.]+) *(<=|>=|==|!=|<|>) *([\w.+-]+|'[^']*'|\"[^\"]*\")")

Side = Annotated[int, Field(ge=16, le=8192, multiple_of=2)]
Share = Annotated[float, Field(ge=0, le=1)]


FEEDBACK_KEYS = ("next.reward", "next.done", "next.success")


def _manifest_key(written: str) -> str:
    key = manifest_key(written)
    if key not in PLAIN_KEYS and (suggestion := likely_meant(key)):
        raise ValueError(f"is {written!r}, which is not a manifest key. The nearest is `{suggestion}`.")
    return key


def _url(written: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9+.-]*://\S+", written):
        raise ValueError(f"is {written!r}, which is not a URL. Write it in full, as in https://example.org/data.")
    return written


def _manifest_keys(written: str) -> str:
    return "+".join(map(_manifest_key, written.split("+")))


def _feature_key(key: str) -> str:
    if key not in FEEDBACK_KEYS and not re.fullmatch(r"action|observation\.(?!images?\b)[\w.]+|target\.[\w.]+", key):
        raise ValueError("cannot be a feature. Name it `action`, `next.reward`, `target.NAME` or `observation.NAME`.")
    return key


ManifestKey = Annotated[str, AfterValidator(_manifest_key)]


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
    max_latency_ms: Annotated[float, Field(ge=0)] | None = None
    slip_deg: Annotated[float, Field(gt=0)] = 10
    slip_share: Share = 0.02
    reprojection_px: Annotated[float, Field(gt=0)] = 2
    max_lever_m: Annotated[float, Field(gt=0)] = 3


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

    hold_out: tuple[Annotated[str, AfterValidator(_manifest_keys)], ...] = ("contributor", "session")
    by: Literal["capture", "episode"] = "capture"
    unsupported: Literal["narrow", "exclude", "refuse"] = "narrow"
    shares: Shares = Shares()
    seed: int = 0

    @property
    def keys(self) -> tuple[str, ...]:
        """Return the manifest keys that are held out. A split by episode has none."""
        return self.hold_out if self.by == "capture" else ()


class FeatureMap(UserInput):
    """The recipe for one exported feature: its stream, fields, sampling and conversion."""

    stream: str
    fields: tuple[str, ...] = ()  # in export order; by default the source's own choice, or else all
    names: tuple[str, ...] = ()
    unit: str | None = None
    units: dict[str, str] = {}  # by name, where they differ
    meaning: ActionMeaning = ActionMeaning()
    sampling: Sampling | None = None  # None: a fast inertial, force or touch sensor is filtered, and nothing else is
    max_span_s: Annotated[float, Field(gt=0, le=10)] = 0.1  # the longest gap to interpolate across
    frame: str | None = None  # of its fields, where the stream does not say
    rotation: RotationFields | None = None  # which fields are a rotation, where the stream does not say
    rotation_as: Convention | None = None
    transform: TransformName | None = None
    pixels_of: Literal["keypoints", "boxes", "points", "gaze"] | None = None
    camera: str = MAIN_CAMERA  # the camera whose exported picture `pixels_of` refers to
    where: dict[ManifestKey, str] = {}  # applies only to captures with these manifest values
    alternatives: tuple["FeatureMap", ...] = ()  # for other devices

    @model_validator(mode="after")
    def _one_conversion(self) -> Self:
        if self.pixels_of and (self.transform or self.rotation_as):
            raise ValueError("has both `pixels_of` and a pose's conversion. Make a feature of each.")
        if any(alternative.alternatives for alternative in self.alternatives):
            raise ValueError("has alternatives within an alternative. Put them all in one list.")
        return self

    @property
    def choices(self) -> list["FeatureMap"]:
        """Return this mapping and its alternatives, which inherit its `names` unless they give their own."""
        return [
            choice.model_copy(update={"names": choice.names or self.names, "alternatives": ()})
            for choice in (self, *self.alternatives)
        ]


class DepthMap(UserInput):
    """The recipe for one exported depth stream."""

    stream: str
    camera: str = MAIN_CAMERA  # the stream whose pixels it lines up with
    metres_per_unit: Annotated[float, Field(gt=0)] | None = None  # where its format does not say


class GrootProfile(UserInput):
    """The settings of the GR00T export."""

    embodiment_tag: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")] = "new_embodiment"
    checkpoint: str = "nvidia/GR00T-N1.7-3B"
    action_horizon: Annotated[int, Field(ge=1, le=40)] = 16
    groups: dict[Annotated[str, Field(pattern=r"^\w+$")], tuple[str, ...]] = {}  # names in the state and the action
    relative: tuple[str, ...] = ()  # groups of joint targets that the model learns from the current state


class CameraFraming(UserInput):
    """The rectification and crop of one camera's picture."""

    rectify_fov_deg: Annotated[float, Field(ge=5, le=160)] | None = None
    crop: tuple[NonNegativeInt, NonNegativeInt, Annotated[int, Field(ge=2)], Annotated[int, Field(ge=2)]] | None = None


class RowChoice(UserInput):
    """A filter that selects a log's rows by the value of one field."""

    field: str
    value: str


def _criterion(text: str) -> str:
    if not CRITERION.fullmatch(text):
        raise ValueError(f"is {text!r}. Write a field, a comparison and a value, as in `health > 0`.")
    return text


class GameSchema(UserInput):
    """A program's `game` section: the studio's field names, and how the game responds to actions."""

    tick: str = "tick"
    agent: RowChoice | None = None
    view: RowChoice | None = None
    command: str = "discrete_command"
    duration_ticks: str | None = None
    legal_commands: tuple[str, ...] = ()
    cutscene: str = "cutscene"
    state_fields: tuple[str, ...] = ()
    object_id: str = "object_id"
    object_class: str = "class"
    fov_deg: str = "fov_deg"
    focal_px: str = "fx_px"
    frame_time_ms: str = "frame_time_ms"
    event_type: str = "event_type"
    events: dict[str, str] = {}  # the state field that each changes
    effects: dict[str, str] = {}  # for a state field, the control or command that changes it
    yaw: str | None = None
    response_ticks: Annotated[int, Field(ge=0, le=60)] = 1  # from an action's tick to the first that shows a turn
    animation_ticks: Annotated[int, Field(ge=0, le=60)] | None = None  # and to the first that shows an animation
    effect_ticks: Annotated[int, Field(ge=0, le=10_000)] = 2
    success: tuple[Annotated[str, AfterValidator(_criterion)], ...] = ()
    episode_starts: tuple[str, ...] = ("episode_start",)
    episode_ends: dict[str, WrittenOutcome] = {"episode_end": Outcome.UNKNOWN}  # unless its row has an `outcome`


class ExportProfile(UserInput):
    """A program's `export` section: the cameras, features and encoding of its releases."""

    camera: Annotated[str, Field(pattern=r"^\w+$")] = "head"
    cameras: dict[Annotated[str, Field(pattern=r"^\w+$")], str] = {}
    all_cameras: bool = False
    source_features: bool = True
    tables: tuple[str, ...] = ()
    audio: bool = False
    width: Side | None = None
    height: Side | None = None
    max_side: Side = 640
    fps: Annotated[Rate | None, BeforeValidator(lambda value: None if value == "native" else value)] = None
    framing: dict[str, CameraFraming] = {}  # by a camera's stream
    crf: Annotated[int, Field(ge=1, le=51)] = 21
    gop: Annotated[int, Field(ge=1, le=30)] = 2
    preset: Literal["ultrafast", "superfast", "veryfast", "faster", "fast", "medium"] = "superfast"
    video_file_mb: Annotated[float, Field(gt=0)] = 200
    data_file_mb: Annotated[float, Field(gt=0)] = 100
    features: dict[Annotated[str, AfterValidator(_feature_key)], FeatureMap] = {}
    depth: dict[Annotated[str, Field(pattern=r"^\w+$")], DepthMap] = {}
    optional: tuple[str, ...] = ()  # keys that are masked in a capture that lacks them
    commands: tuple[str, ...] = ()
    codec: Codec = "h264"  # of the LeRobot export
    groot: GrootProfile = GrootProfile()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.width is None) != (self.height is None):
            raise ValueError("gives only one of width and height. Give both, or neither to keep the source's size.")
        actions = self.features["action"].choices if "action" in self.features else []
        if any(action.sampling not in (None, "latest") for action in actions):
            raise ValueError(
                "would filter or interpolate `action`, making commands that nobody gave. Remove `sampling`."
            )
        mapped = [*self.features, *self.depth_maps, *(f"observation.images.{name}" for name in self.cameras)]
        mapped += ["action", "observation.state", *FEEDBACK_KEYS] * self.source_features
        for key in (key for key in self.optional if key not in mapped):
            hint = f"The nearest is `{nearest(key, mapped)}`." if mapped else "Map it under `features`."
            raise ValueError(f"has `{key}` under `optional`, and does not map it. {hint}")
        for key in self.features.keys() & self.depth_maps.keys():
            raise ValueError(f"has `{key}` both as a feature and as depth. Rename one.")
        return self

    @property
    def may_lack(self) -> tuple[str, ...]:
        """Return the keys that a capture may lack: `optional`, and the reward keys, which many sources omit."""
        return (*self.optional, *FEEDBACK_KEYS)

    @property
    def depth_maps(self) -> dict[str, DepthMap]:
        """Return the depth streams by their key in an export."""
        return {f"observation.depth.{name}": depth for name, depth in self.depth.items()}

    @property
    def encoding(self) -> Encoding:
        """Return the video encoder's settings."""
        return Encoding(crf=self.crf, gop=self.gop, preset=self.preset)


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
    transfer: Transfer = Transfer()
    labels: Labelling = Labelling()
    review: ReviewPolicy = ReviewPolicy()
    game: GameSchema = GameSchema()
    split: SplitClaim = SplitClaim()
    export: ExportProfile = ExportProfile()
    # These are excluded from dumps, so they change no digest and reach no release.
    version: PositiveInt = Field(1, exclude=True)
    columns: dict[str, Annotated[str, AfterValidator(column_meaning)]] = Field({}, exclude=True)  # by a sheet's heading
    coverage: dict[Annotated[str, AfterValidator(_manifest_keys)], Target] = Field({}, exclude=True)
    costs: Costs = Field(Costs(), exclude=True)
    acceptance: Acceptance = Field(Acceptance(), exclude=True)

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

    @property
    def robot(self) -> str | None:
        """Return the embodiment that the program's actions are for."""
        return self.transfer.embodiment or self.embodiment

    @property
    def digest(self) -> str:
        """Return a digest of the program, without the keys that are excluded from dumps."""
        return digest_of(self)
