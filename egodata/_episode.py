"""One episode, with its frames and signals."""

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import polars as pl
from numpy.typing import NDArray

from egodata._calls import call
from egodata_assets.core import progress, settings
from egodata_assets.core.errors import UsageError, counted, some_of
from egodata_assets.core.lake import open_lake
from egodata_assets.core.records.time import to_s
from egodata_assets.operations.episode_data import FoundEpisode, read_frames, read_signals

_MAX_ARRAY_BYTES = 4 * 2**30


class Episode:
    """One attempt at a task. Get one from `Project.episode`.

    `len(episode)` is its number of frames. It describes the episode as it was when you looked it up: after a trim,
    look it up again. Rights and privacy are checked at every read.
    """

    def __init__(self, place: settings.Place, found: FoundEpisode) -> None:
        self._place, self._found = place, found

    @property
    def id(self) -> str:
        """The episode's id, which releases use too."""
        return self._found.episode.id

    @property
    def capture(self) -> str:
        """The id of the recording that it was cut from."""
        return self._found.capture

    @property
    def task(self) -> str | None:
        """Its task, if one is stated."""
        return self._found.episode.task

    @property
    def outcome(self) -> str:
        """Its outcome: `success`, `failure`, `interrupted` or `unknown`."""
        return str(self._found.episode.outcome)

    @property
    def start_s(self) -> float:
        """Its start on the capture's master clock, which labels and `signals` use too."""
        return to_s(self._found.episode.bounds.start_ns)

    @property
    def end_s(self) -> float:
        """Its end on the same clock."""
        return to_s(self._found.episode.bounds.end_ns)

    @property
    def fps(self) -> float:
        """The rate of its frames and signals, which is the program's export rate."""
        return float(self._found.layout.rate_hz)

    @property
    def is_dropped(self) -> bool:
        """Whether a person left it out of releases. It can still be read."""
        return self._found.is_dropped

    @property
    def cameras(self) -> list[str]:
        """The keys of its cameras, such as `observation.images.head`."""
        return list(self._found.layout.cameras)

    @property
    def features(self) -> dict[str, list[str]]:
        """The names of the values in each vector of `signals`, such as the joints of `observation.state`."""
        return {key: list(feature.names) for key, feature in self._found.layout.features.items()}

    def __len__(self) -> int:
        return self._found.episode.steps

    def __repr__(self) -> str:
        holds = some_of([*map(_short, self.cameras), *self.features], 6)
        about = f"{self.task!r}, " * bool(self.task) + "dropped, " * self.is_dropped
        return (
            f"<Episode {self.id} of {self.capture}: {about}{counted(len(self), 'frame')} at {self.fps:g} fps; {holds}>"
        )

    @call
    def signals(self) -> pl.DataFrame:
        """Return a row for each frame: `frame`, `time_s`, a vector for each of `features`, and the masks.

        `valid.KEY` is false where a camera's frame or a vector repeats an earlier sample or is filled with zeros.
        `signals["action"].to_numpy()` gives an array with a row for each frame.
        """
        with open_lake() as lake:
            return read_signals(lake, self._found)

    @call
    def frame(self, index: int, camera: str | None = None) -> NDArray[np.uint8]:
        """Return one redacted RGB frame, with the shape (height, width, 3). A negative index counts from the end.

        `camera` is a key of `cameras` or its last word, and is by default the first.
        """
        if not isinstance(index, int | np.integer) or not -len(self) <= index < len(self):
            raise UsageError(f"Episode {self.id} has no frame {index!r}. Its frames are 0 to {len(self) - 1}.")
        number = int(index) % len(self)
        with open_lake() as lake:
            (picture,) = read_frames(lake, self._found, range(number, number + 1), self._camera(camera))
        return picture

    @call
    def frames(
        self, camera: str | None = None, *, start: int = 0, stop: int | None = None, step: int = 1
    ) -> NDArray[np.uint8]:
        """Return redacted RGB frames as one array, with the shape (frames, height, width, 3).

        `start`, `stop` and `step` work as in a slice. The frames have the export's size, so hand points fit them. More
        than 4 GiB is refused: use `iter_frames` for that.
        """
        key, chosen = self._camera(camera), self._range(start, stop, step)
        width, height = self._found.layout.cameras[key]
        if (size := len(chosen) * height * width * 3) > _MAX_ARRAY_BYTES:
            raise UsageError(
                f"These frames take {size / 2**30:.1f} GiB. Use `iter_frames`, or give a `step` or a `stop`."
            )
        pictures = np.empty((len(chosen), height, width, 3), np.uint8)
        with open_lake() as lake, progress.task("Reading frames", len(chosen)) as advance:
            for row, picture in zip(pictures, read_frames(lake, self._found, chosen, key), strict=True):
                row[:] = picture
                advance(1)
        return pictures

    @call
    def iter_frames(
        self, camera: str | None = None, *, start: int = 0, stop: int | None = None, step: int = 1
    ) -> Iterator[NDArray[np.uint8]]:
        """Yield the same frames as `frames`, one at a time."""
        with ExitStack() as stack:
            lake = stack.enter_context(open_lake())
            pictures = read_frames(lake, self._found, self._range(start, stop, step), self._camera(camera))
            return _then_closing(pictures, stack.pop_all())

    def _range(self, start: int, stop: int | None, step: int) -> range:
        if step < 1:
            raise UsageError(f"`step` is {step}. Give a whole number above 0.")
        return range(len(self))[start:stop:step]

    def _camera(self, name: str | None) -> str:
        if not self.cameras:
            raise UsageError(f"Episode {self.id} has no camera.")
        if key := next((key for key in self.cameras if name in (None, key, _short(key))), None):
            return key
        raise UsageError(f"Episode {self.id} has no camera {name!r}. It has: {', '.join(map(_short, self.cameras))}.")


def _short(key: str) -> str:
    return key.removeprefix("observation.images.")


def _then_closing[T](items: Iterator[T], stack: ExitStack) -> Iterator[T]:
    with stack:
        yield from items
