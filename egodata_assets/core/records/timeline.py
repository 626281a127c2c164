"""A capture on one clock, and on the export grid."""

from egodata_assets.core.records.base import Origin, Record, digest_of
from egodata_assets.core.records.time import Grid, Rate


class ClockMap(Record):
    """Where a stream lies on the master clock. What was not measured is None."""

    stream: str
    clock: str
    offset_s: float | None
    drift_ppm: float | None = None
    residual_p95_s: float | None = None
    method: str


class Feature(Record):
    """A vector for each step."""

    names: tuple[str, ...]
    stream: str
    origin: Origin
    has_command: bool = False  # its last value is a command's index, in a vocabulary that the release fixes


class View(Record):
    """The grid's table: for each step and stream, the row taken, its time and its validity."""

    grid: Grid
    features: dict[str, Feature] = {}
    commands: tuple[str, ...] = ()
    unexported_fields: tuple[str, ...] = ()  # of the action rows
    faults: tuple[str, ...] = ()  # why a feature could not be made
    content_digest: str


class Encoding(Record):
    crf: int
    gop: int
    preset: str


class Clip(Record):
    """A whole take of one camera, with one frame for each step of the grid."""

    width: int
    height: int
    rate_hz: Rate
    frames: int
    content_box: tuple[int, int, int, int]  # left, top, width and height of the picture within its bars
    encoding: Encoding


class Layout(Record):
    """What episodes must have in common to share an export."""

    camera: str
    width: int
    height: int
    rate_hz: Rate
    features: dict[str, Feature]

    @property
    def signature(self) -> str:
        """Equal for layouts that differ only in the order of a feature's fields, which an export evens out."""
        features = {key: (sorted(f.names), f.origin, f.has_command) for key, f in self.features.items()}
        return digest_of(self.camera, self.width, self.height, str(self.rate_hz), features)

    def __str__(self) -> str:
        vectors = "".join(
            f", {key} [{', '.join(feature.names)}] ({feature.origin})" for key, feature in self.features.items()
        )
        return f"{self.camera} {self.width}×{self.height} at {self.rate_hz} fps{vectors}"
