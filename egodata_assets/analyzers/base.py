"""What an analyzer is. The built-in ones and those of other packages share this interface."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import pyarrow as pa

from egodata_assets.analyzers.frames import FrameViews, Pixels
from egodata_assets.core.geometry.framing import Framing, even
from egodata_assets.core.models.registry import LocalModel
from egodata_assets.core.models.spec import ModelSpec
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.streams import Picture

FRAME = "frame"  # the first column of every analyzer's table

type Row = Mapping[str, Any]


@dataclass(frozen=True)
class Camera:
    """A camera, and the part that it plays in its take."""

    picture: Picture
    rate_hz: float
    framing: Framing | None  # how it is exported, if it is
    is_judged: bool  # some gate looks at its pictures
    has_companions: bool  # the take has something else that its motion can be compared with
    is_fixed: bool = False  # the manifest says that it never moves
    has_packets: bool = False  # that its clip could copy


class Analysis(Record):
    """The summary of one analyzer's table."""

    rows: int


@dataclass(frozen=True)
class Frame:
    """One frame, as one analyzer asked for it."""

    index: int  # its row in the camera's table
    time_s: float  # since the camera's first frame
    starts_file: bool  # it is the first of the take, or of one of its chapters
    is_last: bool
    views: FrameViews
    analyzer: "Analyzer"

    @cached_property
    def pixels(self) -> Pixels:
        """Return it in the analyzer's `pixel_format` and size. Other analyzers share the array, so it is read-only."""
        if self.analyzer.pixel_format == "luma":
            return self.views.luma
        return self.views.upright(self.analyzer.size, self.analyzer.pixel_format)


class Analyzer(ABC):
    """Measures one camera's frames, in order, and yields the rows of a table.

    A row belongs to the frame that is being processed, unless its `frame` names another.
    """

    name: ClassVar[str]
    version: ClassVar[int]  # raise it when the results change
    usable_versions: ClassVar[tuple[int, ...]] = ()  # earlier ones whose stored results are kept, to save a decode
    columns: ClassVar[Mapping[str, pa.DataType]]
    # `rgb24` and `gray` are upright and in SDR. `luma` is the file's own plane, as it is stored and at its size.
    pixel_format: ClassVar[Literal["rgb24", "gray", "luma"]] = "rgb24"
    max_side: ClassVar[int | None] = None  # pixels. A smaller picture is not enlarged.
    rate_hz: ClassVar[float | None] = None  # None is every frame
    models: ClassVar[tuple[ModelSpec, ...]] = ()
    right: ClassVar[Right | None] = None  # without which it does not see a capture
    hindsight: ClassVar[bool] = False  # a row may depend on later frames
    # It may run beside the decoder, in a thread that it shares with the analyzers that have the same `models`.
    runs_in_thread: ClassVar[bool] = False
    # How the result is stored. Only built-in analyzers differ.
    table: ClassVar[str] = "table.parquet"
    record: ClassVar[type[Record]] = Analysis

    def __init__(self, camera: Camera, settings: Any, models: Mapping[str, LocalModel]) -> None:
        self.camera, self.settings, self.local_models = camera, settings, models
        self.start()

    @classmethod
    def method(cls) -> str:
        """Return the name of the folder that its records go in."""
        return f"analyze_{cls.name}"

    @classmethod
    def declaration(cls) -> list[object]:
        """Return what it asks for and writes. A change to that is a new version, too."""
        return [cls.pixel_format, cls.max_side, cls.rate_hz, {name: str(kind) for name, kind in cls.columns.items()}]

    @classmethod
    def applies_to(cls, camera: Camera) -> bool:
        """Return whether it runs on a camera. By default it runs on those that are exported."""
        return camera.framing is not None

    @classmethod
    def settings_for(cls, camera: Camera, program: Program) -> Any:
        """Return all that its results depend on, besides the frames, the models and its declaration."""
        return {}

    @cached_property
    def size(self) -> tuple[int, int]:
        """Return the width and height of the upright frames that it gets."""
        width, height = self.camera.picture.upright_size
        scale = min(1, (self.max_side or max(width, height)) / max(width, height))
        return even(width * scale), even(height * scale)

    def start(self) -> None:  # noqa: B027
        """Prepare for one camera. `self.local_models[NAME].path` is each model's file."""

    @abstractmethod
    def process(self, frame: Frame) -> Iterable[Row]:
        """Yield the rows that are known after this frame. A column that a row leaves out is null."""

    def finish(self) -> Iterable[Row]:
        """Yield the rows that were held back, each with its `frame`."""
        return ()

    def summarize(self, folder: Path, rows: int) -> Record:
        """Return the record to store with the table. Other files that it writes into `folder` are stored too."""
        return Analysis(rows=rows)
