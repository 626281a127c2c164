"""Labels in six layers. None is ever changed: a later one supersedes it."""

import re
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from egodata_assets.core.records.base import Origin, Record, digest_of
from egodata_assets.core.records.manifest import Outcome


class Layer(StrEnum):
    """The level of detail that a label describes."""

    TASK = "task"
    EPISODE = "episode"
    SUBTASK = "subtask"
    EVENT = "event"
    GEOMETRY = "geometry"
    CONTROL = "control"


class Role(StrEnum):
    """The use that a model may make of a label's text."""

    INPUT = "input"
    TARGET = "target"
    FILTER = "filter"


class Visibility(StrEnum):
    """The visibility of a labelled thing in the picture."""

    VISIBLE = "visible"
    OCCLUDED = "occluded"
    OUT_OF_VIEW = "out_of_view"
    TRACKING_LOST = "tracking_lost"


class ReviewStatus(StrEnum):
    """A label's place in review."""

    UNREVIEWED = "unreviewed"
    PROPOSED = "proposed"  # an estimate of an episode or its steps, which is not used until it is accepted
    NEEDS_REVIEW = "needs_review"
    ACCEPTED = "accepted"
    REJECTED = "rejected"


type Hand = Literal["left", "right", "both"]

SPATIAL_FRAMES = ("operator", "image", "robot_base")
ANNOTATIONS = "annotations"  # the step that stores a capture's labels
ATTEMPT, SUBTASK, FAILURE_ONSET = "attempt", "subtask", "failure_onset"
MOMENTS = (FAILURE_ONSET, "recovery", "takeover")
SPOKEN = ("narration", "transcription")
FREE_TEXT = (*SPOKEN, *MOMENTS, "summary", "gripper", "hand_visibility")  # which no ontology lists
IN_SPACE = ("hand_joints", "pose")  # in metres; every other shape is in the picture
KINDS: dict[Layer, tuple[str, ...]] = {  # the first of each is its default
    Layer.TASK: ("instruction",),
    Layer.EPISODE: (ATTEMPT, "summary"),
    Layer.SUBTASK: (SUBTASK, *SPOKEN),
    Layer.EVENT: ("event", *SPOKEN, *MOMENTS, "state_change", "affordance", "contact", "gripper", "hand_visibility"),
    Layer.GEOMETRY: ("box", "ellipse", "mask", "polygon", "polyline", "keypoints", *IN_SPACE, "affordance"),
    Layer.CONTROL: ("command", "feedback", "force"),
}
_VALUES_PER_POINT = {"box": 4, "ellipse": 4, "mask": 4, "pose": 7, "hand_joints": 3}
_SPATIAL = re.compile(
    r"(?i)\b((left|right)(?![ _-](hand|arm|gripper|wrist|thumb|finger|foot|eye|click|mouse)s?\b(?![ -]side))"
    r"(most|wards?)?|forwards?|backwards?|front|behind|(counter-?|anti-?)?clockwise)\b"
)
_OUTCOMES = {
    Outcome.SUCCESS: r"success(ful(ly)?)?|succeed(ed|s)?|passed|completed?",
    Outcome.FAILURE: r"fail(ed|ure|s)?|unsuccessful|not successful",
    Outcome.INTERRUPTED: r"interrupted|aborted|abandoned|cancell?ed",
    Outcome.UNKNOWN: r"unknown",
}
MIGRATION, REVIEW = "migration", "review"  # the methods of the labels that egodata makes from others
DRAWN = "review page"  # the method of a new episode or label that a reviewer marked
STEPS = "annotate"  # the method of a subtask that `egodata annotate` proposed


def outcome_in(text: str) -> Outcome | None:
    """Return the outcome that text such as "task failed" states, so that it is not taken for a task."""
    word = re.sub(r"^(task|attempt|episode) | (task|attempt|episode)$", "", " ".join(re.findall(r"\w+", text.lower())))
    return next((outcome for outcome, pattern in _OUTCOMES.items() if re.fullmatch(pattern, word)), None)


class Shape(Record):
    """A position or an outline over a span of time. In the picture, points are shares of its upright size."""

    start_ns: int
    end_ns: int
    points: tuple[float, ...]
    visibility: Visibility = Visibility.VISIBLE
    each_point: tuple[Visibility, ...] = ()  # if its points differ in visibility
    rotation_deg: float = 0  # of a box, clockwise about its centre
    runs: tuple[int, ...] = ()  # of a mask: its width and height, then counts of pixels outside and inside it by turns
    moves_on: bool = False  # the labelling tool interpolated it towards the next shape
    keyframe: bool = True  # False if the labelling tool interpolated it
    confidence: float | None = None
    attributes: dict[str, str] = {}


class Method(Record):
    """The tool or model that produced a label."""

    name: str
    model: str | None = None
    settings: dict[str, JsonValue] = {}


class Label(Record):
    """One annotation of a span or a moment of a capture."""

    id: str = ""
    layer: Layer
    kind: str
    text: str
    start_ns: int  # on the master clock
    end_ns: int  # exclusive, or equal for a moment
    stream: str | None = None  # the camera of a shape, or what a control label links to
    objects: tuple[str, ...] = ()
    hand: Hand | None = None
    visibility: Visibility | None = None
    frame: str | None = None  # of its spatial words, or of its points in space
    shapes: tuple[Shape, ...] = ()
    attributes: dict[str, str] = {}
    episode: str | None = None  # for an attempt, as are the next three
    outcome: Outcome | None = None
    terminal_state: str | None = None
    retries: str | None = None
    reason: str | None = None
    role: Role = Role.TARGET
    hindsight: bool | None = None  # whether its writer knew the outcome; None if nobody said
    origin: Origin = Origin.HUMAN_LABEL
    method: Method
    confidence: Annotated[float, Field(ge=0, le=1)] | None = None
    annotator: str | None = None
    guideline: int | None = None  # the version of the ontology and guideline that it follows
    doubt: str | None = None  # a pending review, inherited from the label that it supersedes
    footage: str | None = None
    supersedes: str | None = None

    @model_validator(mode="after")
    def _means_one_thing(self) -> Self:
        if self.kind not in KINDS[self.layer]:
            raise ValueError(f"a label of the {self.layer} layer is one of: {', '.join(KINDS[self.layer])}")
        if self.end_ns < self.start_ns:
            raise ValueError("it ends before it starts. Correct its times")
        if self.end_ns == self.start_ns and self.layer in (Layer.TASK, Layer.EPISODE):
            raise ValueError(f"a label of the {self.layer} layer needs a duration. Give it an end after its start")
        if self.hindsight and self.role is Role.INPUT:
            raise ValueError(
                "it was written with knowledge of the outcome, so it cannot be a model's input. "
                "Give it the role `target` or `filter`"
            )
        if self.origin is Origin.MEASURED and self.layer is not Layer.CONTROL:
            raise ValueError(
                f"a {self.kind} label is inferred, and cannot be stored as measured. Give it the origin `estimate` or "
                "`human_label`, or link to the sensor with a label of the control layer"
            )
        if self.layer is Layer.CONTROL and not self.stream:
            raise ValueError("a control label links to a recorded stream. Name it under `stream`, or use `contact`")
        if self.layer is Layer.GEOMETRY and not self.shapes:
            raise ValueError("a geometry label needs `points`")
        if self.kind in IN_SPACE and not self.frame:
            raise ValueError(f"a {self.kind} label needs the `frame` that its points are in")
        if self.frame not in (None, *SPATIAL_FRAMES) and self.kind not in IN_SPACE:
            raise ValueError(f"its spatial frame is {self.frame!r}, and must be one of: {', '.join(SPATIAL_FRAMES)}")
        size = _VALUES_PER_POINT.get(self.kind, 2)
        for count in {len(shape.points) for shape in self.shapes}:
            if not count or count % size or (size > 3 and count != size):
                raise ValueError(
                    f"it has {count} numbers for its points, and a {self.kind} takes them {size} at a time"
                )
        return self

    def named(self) -> "Label":
        """Return a copy with an id made from its content, so that repeating it under a new guideline adds nothing."""
        content = self.model_dump(exclude={"id", "guideline", "footage"}, exclude_defaults=True)
        return self.model_copy(update={"id": digest_of(content)[:16]})

    def superseded_with(self, **changes: Any) -> "Label":
        """Return a new label that supersedes this one, with some fields changed."""
        return Label.model_validate(dict(self) | changes | {"supersedes": self.id}).named()

    @property
    def is_term(self) -> bool:
        """Return whether the text is of a kind that an ontology governs."""
        return self.kind not in FREE_TEXT and bool(self.text)

    @property
    def title(self) -> str:
        """Return the text to show: the label's own, or else its outcome or kind."""
        return self.text or str(self.outcome or self.kind)

    @property
    def lacks_a_frame(self) -> bool:
        """Return whether the text has a direction but no `frame`. `left hand` names a hand, and needs none."""
        return (
            not self.frame and self.kind != "transcription" and _SPATIAL.search(self.text.replace("_", " ")) is not None
        )


class Entry(Record):
    """The link from an item in a label source to the label that it became."""

    label: str | None  # None if it came back as it was sent
    fingerprint: str | None


class Source(Record):
    """The origin of a batch of labels, so that a later file from there can replace them."""

    name: str  # of a file, or of an annotation in a tool
    digest: str  # of the file, and of the options that it was read with
    entries: dict[str, Entry] = {}  # by what the source calls each
    saved: str | None = None  # when its tool last saved it
    is_whole: bool = True  # with this batch, all of the file is in
    inbox: str | None = None


class LabelBatch(Record):
    """One entry in a capture's label log: labels added, and labels retracted."""

    labels: tuple[Label, ...] = ()
    retracts: tuple[str, ...] = ()
    undoes: tuple[str, ...] = ()  # labels that reviewers made and took back. What they superseded is in force again
    source: Source | None = None
    by: str
    why: str
    at: datetime


class LabelWithStatus(Record):
    """A label in force, with its review status."""

    label: Label
    status: ReviewStatus
    why: str | None = None  # why it needs a review
    repeats: str | None = None  # another annotator's label of the same thing, which exports use instead
    judged_as: str  # its id before any renaming, under which reviews know it
    number: int = 0  # of an attempt, among all that the capture has had; it stays when the label is superseded

    @property
    def is_usable(self) -> bool:
        """Return whether exports may use the label: it is accepted or unreviewed, and is not a repeat."""
        return self.status in (ReviewStatus.UNREVIEWED, ReviewStatus.ACCEPTED) and not self.repeats


class Dispute(Record):
    """A disagreement between annotators' labels over a span of time."""

    measure: str
    labels: tuple[str, ...]
    start_ns: int
    end_ns: int
    message: str
