"""What a reader found in one file.

Each stream has a Parquet table with one row for each sample, in the file's own order. Its time column is
`time_ns` (null where the device gave none) or, for an engine's streams, `tick`.
"""

from enum import StrEnum
from fractions import Fraction
from operator import not_
from typing import Any, Literal

from pydantic import Field, model_validator

from egodata_assets.core.records.base import Origin, Record
from egodata_assets.core.records.calibration import Rig
from egodata_assets.core.records.geometry import Convention
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.time import Rate

TIMECODE = "timecode"
OWN_LABEL = "own"  # the label of a file's main stream, which takes the manifest's name for the file
ARIA_CLOCK = "DEVICE_TIME"
VIDEO_CLOCK = "the video's"  # of a sidecar that was computed from the main camera's file


class Picture(Record):
    """The stored format of a camera's frames."""

    width: int
    height: int
    codec: str
    pixel_format: str
    pixel_aspect: Rate = Fraction(1)
    mirrored: bool = False  # flip left to right, before turning
    turn_cw_deg: int = 0  # makes it upright
    matrix: str | None = None  # None when the file does not say
    full_range: bool = False
    hdr: Literal["hlg", "pq"] | None = None

    @property
    def upright_size(self) -> tuple[int, int]:
        """Return the width and height after making the pixels square and turning the picture upright."""
        width = round(self.width * self.pixel_aspect)
        return (self.height, width) if self.turn_cw_deg in (90, 270) else (width, self.height)


class ChannelOrder(Record):
    """The order of a camera's colours, where its file does not state it. A JPEG made by OpenCV from RGB is `bgr`."""

    order: Literal["rgb", "bgr"]
    assumed_because: str | None = None  # None if the manifest states it


class RowFaults(Record):
    """Counts of rows in a tick log, each with the line of the first."""

    out_of_order: int = 0
    repeated: int = 0
    contradicting: int = 0
    first_out_of_order_line: int | None = None
    first_contradiction: str | None = None


class ActionMeaning(Record):
    """The meaning of an action's numbers. A field that is None was not declared."""

    kind: (
        Literal[
            "joint_position",
            "joint_velocity",
            "end_effector_pose",
            "end_effector_increment",
            "gripper",
            "button",
            "axis",
        ]
        | None
    ) = None
    reference: Literal["absolute", "current_state", "previous_target"] | None = None
    rotation: Literal["none"] | Convention | None = None
    gripper: Literal["none", "open_high", "closed_high"] | None = None


class TaskChange(Record):
    """A task, and the time from which it applies."""

    time_ns: int  # from the first step
    task: str


class Stream(Record):
    """One stream of samples in a file, whose rows are in the payload named by `table`."""

    label: str  # within its file
    kind: str
    origin: Origin = Origin.MEASURED
    clock: str
    samples: int
    table: str
    resolution_ns: int = 0  # the unit to which the file rounds its timestamps
    timed_within_ns: int = 0  # the uncertainty of its times, if they were inferred
    declared_rate_hz: Rate | None = None
    shot_rate_hz: Rate | None = None  # of slow motion or time lapse, whose timeline is not real time
    is_time_lapse: bool = False
    units: dict[str, str] = {}
    frame: str | None = None
    picture: Picture | None = None
    channels: ChannelOrder | None = None
    row_faults: RowFaults | None = None
    one_per_tick: bool = True
    has_arrival: bool = False  # its table has `arrival_ns`, on the same clock
    rate_is_assumed: bool = False  # its format has neither times nor a rate
    exports_as: dict[str, tuple[str, ...]] = {}  # the features that its source dataset defines, with their columns
    groups: dict[str, tuple[str, ...]] = {}  # named sets of columns, such as a robot's left arm
    meaning: ActionMeaning | None = None
    hindsight: bool = False  # computed afterwards, from the whole take
    distortion_model: str | None = None  # of a ROS camera info
    skipped_when: str | None = None  # a column that is not zero where a command was logged, and not sent
    undecoded: int = 0  # messages of its topic that do not decode, and have no row
    metres_per_unit: float | None = None  # of depth, where its format fixes that
    classes: dict[int, str] = Field({}, exclude_if=not_)  # of segmentation, where its format names its ids
    sources: tuple[str, ...] = ()  # the columns, topics, tracks or files that it holds, as the container names them


class Unread(Record):
    """A column, topic, track, attribute or file that was not read, and exists only in the original."""

    name: str
    reason: str = ""
    file: str | None = None  # the file that contains it, once that is known
    # A description, such as an encoder's tag or a table of statistics, is metadata and holds no samples.
    holds: Literal["samples", "state", "action", "description"] = "samples"

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        """Accept the single line of text that format 1 stored."""
        return {"name": value} if isinstance(value, str) else value

    def __str__(self) -> str:
        return f"{self.name} ({self.reason})" if self.reason else self.name


class FaultKind(StrEnum):
    """The kind of failure to read a file."""

    NOT_A_RECORDING = "not_a_recording"
    DAMAGED = "damaged"
    BAD_ROWS = "bad_rows"
    NO_READER = "no_reader"


class Fault(Record):
    """The reason why a file could not be read to its end. Whoever reports it adds the file's name."""

    kind: FaultKind
    cause: str
    line: int | None = None

    def about(self, path: str) -> str:
        """Return the message, beginning with the file's path and the line, if known."""
        return f"{path}, line {self.line}: {self.cause}" if self.line else f"{path}: {self.cause}"


class Reading(Record):
    """Everything that a reader found in one file."""

    streams: tuple[Stream, ...] = ()
    fault: Fault | None = None
    declared_samples: int | None = None  # like `decoded_samples`, this does not count telemetry
    decoded_samples: int = 0
    unread: tuple[Unread, ...] = ()
    used: dict[str, str] = {}  # parts in no stream, with what each supplied, such as "the task" or "the times"
    repairs: tuple[str, ...] = ()  # what its metadata gets wrong, each with how it was read instead
    lost_cameras: dict[str, Fault] = {}  # by label, those that could not be decoded or paired while others could
    is_accounted: bool = False  # all that the container declares is in `sources`, `used` or `unread`
    device: dict[str, str] = {}
    calibration: str | None = None  # a payload's name
    rig: Rig | None = None
    other_clocks: dict[str, tuple[tuple[int, int], ...]] = {}  # by name: pairs of (file's clock, that clock)
    tasks: tuple[TaskChange, ...] = ()
    outcome: Outcome | None = None

    @property
    def status(self) -> str:
        """Return `complete`, `partial` if a fault left some streams, or `failed`."""
        return "complete" if not self.fault else "partial" if self.streams else "failed"
