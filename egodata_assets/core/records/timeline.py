"""A capture on one clock, and on the export grid."""

from operator import not_
from typing import Literal

from pydantic import Field

from egodata_assets.core.errors import some_of
from egodata_assets.core.records.base import Origin, Record, is_unset
from egodata_assets.core.records.calibration import ExportedCamera
from egodata_assets.core.records.streams import ActionMeaning
from egodata_assets.core.records.sync import ClockStep
from egodata_assets.core.records.time import Grid, Interval, Rate

ACTION, STATE = "action", "observation.state"
STEPS_TABLE = "steps.parquet"  # of a view, and of a retargeting
FINGERPRINTS, RETARGETING = "prints", "retargeting"  # the names of two records of a state
EVERY_TICK, TICK_PRESENT = "ticks.action", "ticks.present"
NO_ID = 2**16 - 1  # a pixel of segmentation that is unknown, hidden or outside the picture
type Codec = Literal["h264", "av1"]
type Sampling = Literal["latest", "low_pass", "centred_low_pass", "interpolate"]


class ClockMap(Record):
    """A stream's offset, drift and latency against the master clock. What was not measured is None."""

    stream: str
    clock: str
    offset_s: float | None
    drift_ppm: float | None = None
    residual_p95_s: float | None = None
    method: str
    reference: str | None = None  # the stream that it was measured or tested against
    offset_sigma_s: float | None = None
    residual_median_s: float | None = None
    residual_max_s: float | None = None
    latency_s: float | None = None  # of the joints behind this command, or of this video behind its controls
    steps: tuple[ClockStep, ...] = ()
    gaps: tuple[Interval, ...] = ()
    anomalies: tuple[Interval, ...] = ()


class Feature(Record):
    """The description of a vector that is exported at each step."""

    names: tuple[str, ...]
    stream: str
    origin: Origin
    units: dict[str, str] = {}  # by name, where they are known
    frame: str | None = None
    groups: dict[str, tuple[str, ...]] = {}  # named sets of its names, such as a robot's left arm
    meaning: ActionMeaning | None = None  # of an action
    sampling: Sampling = "latest"
    delay_s: float = 0  # that a causal filter adds
    policy_input: bool = True  # False if any value depends on later samples
    method: str | None = None  # how it was computed
    uncertainty: str | None = None
    varies: tuple[str, ...] = ()  # in a release, which of origin, method, frame and sampling differ by episode
    command_names: tuple[str, ...] = ()  # of the values that are a command's index
    commands: tuple[str, ...] = ()  # what those index in one capture; a release has one vocabulary for all

    def __str__(self) -> str:
        names = some_of((f"{name} in {self.units[name]}" if name in self.units else name for name in self.names), 16)
        sampling_text = {
            "low_pass": f"low-pass filtered, which delays it {self.delay_s * 1000:.0f} ms",
            "centred_low_pass": "low-pass filtered around each step",
            "interpolate": "interpolated",
        }
        warning = not self.policy_input and "rests on later evidence, so it is not a valid policy input"
        varies = self.varies and f"its {' and '.join(self.varies)} differ by episode"
        parts = [
            names,
            self.frame and f"frame {self.frame}",
            sampling_text.get(self.sampling),
            self.method,
            warning,
            varies,
        ]
        return "; ".join(str(part) for part in parts if part)


class View(Record):
    """A capture sampled on the grid. Its table gives each stream's row, time and validity at each step."""

    grid: Grid
    features: dict[str, Feature] = {}
    cameras: dict[str, ExportedCamera] = {}
    origins: dict[str, Origin] = {}  # of cameras and depth
    depths: dict[str, str] = {}  # for each key of depth, its camera's
    segmentations: dict[str, str] = {}  # likewise
    tables: dict[str, str] = {}  # payloads with every row of a stream, by its name
    streams: dict[str, str] = {}  # likewise, of sensors that the program does not ask for
    unexported_fields: tuple[str, ...] = ()  # of the action rows
    faults: tuple[str, ...] = ()  # why a feature could not be made
    content_digest: str


class Encoding(Record):
    """The settings of the video encoder."""

    crf: int
    gop: int
    preset: str


class Copied(Record):
    """The packets that a clip took from its source."""

    codec: Codec
    gop: int  # the most frames from one keyframe to the next
    frames: int  # any others lie at its ends, and were encoded


class Clip(Record):
    """A whole take of one camera, with one frame for each step of the grid."""

    width: int
    height: int
    rate_hz: Rate
    frames: int
    content_box: tuple[int, int, int, int]  # left, top, width and height of the picture within its bars
    encoding: Encoding
    redacted_frames: int = 0
    hidden_share: float = 0  # of the picture, on average
    copied: Copied | None = Field(None, exclude_if=is_unset)  # None if every frame was encoded

    @property
    def codec(self) -> Codec:
        """Return the codec of its packets."""
        return self.copied.codec if self.copied else "h264"

    @property
    def gop(self) -> int:
        """Return how many frames there are from one keyframe to the next."""
        return self.copied.gop if self.copied else self.encoding.gop


class DepthClip(Record):
    """A whole take's depth, with one map for each step of the grid."""

    width: int
    height: int
    beyond_range_share: float = 0  # of its pixels, which are exported as not measured
    fault: str | None = None


class SegmentationClip(Record):
    """A whole take's segmentation, with one map for each step of the grid."""

    origin: Origin
    mapped_steps: int = 0  # the others have no map
    names: int = 0  # how many different ones its ids have
    fault: str | None = None


class Layout(Record):
    """The cameras, rate and features that episodes must have in common to share an export."""

    cameras: dict[str, tuple[int, int]]  # width and height, by key
    rate_hz: Rate
    features: dict[str, Feature]
    depths: dict[str, tuple[int, int]] = {}
    segmentations: dict[str, tuple[int, int]] = Field({}, exclude_if=not_)  # so that other releases keep their digests

    @property
    def maps(self) -> dict[str, tuple[int, int]]:
        """Return the sizes of depth and segmentation, which are both stored as 16-bit PNG."""
        return self.depths | self.segmentations

    @property
    def keys(self) -> list[str]:
        """Return the keys of all cameras, maps and features."""
        return [*self.cameras, *self.maps, *self.features]

    @property
    def ticks_per_step(self) -> int:
        """Return how many engine ticks one step covers, or 1 if ticks are not exported."""
        return len(self.features[TICK_PRESENT].names) if TICK_PRESENT in self.features else 1

    def __str__(self) -> str:
        cameras = ", ".join(f"{key} {w}×{h}" for key, (w, h) in (self.cameras | self.maps).items())
        vectors = "".join(f", {key} [{feature}] ({feature.origin})" for key, feature in self.features.items())
        return f"{cameras or 'No camera,'} at {self.rate_hz} fps{vectors}"
