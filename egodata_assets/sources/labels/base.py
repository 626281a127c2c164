"""The declaration of a label format, and what a file says before it is matched to a capture."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from functools import cached_property
from typing import Any

from egodata_assets.core.documents import decode_text, encoding_of
from egodata_assets.core.errors import BadDataError, some_of
from egodata_assets.core.tables import Cells, decode_saved_text, tables_in

LAYOUT_ERRORS = (TypeError, ValueError, OverflowError, AttributeError, LookupError)
_HEAD_BYTES = 2**14
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]?\d(?:[.,]\d{1,9})?)")
_LONGEST_S = 10**8


class RowError(Exception):
    """A row that cannot be a label. The rest of its file is still read."""


@dataclass(frozen=True)
class Frame:
    """A time given as a frame's number."""

    number: int  # from 0, in the video that was labelled


type When = Fraction | Frame | None  # seconds or a frame; None is the video's start, or its end


@dataclass(frozen=True)
class Outline:
    """A shape as a file gives it, for one stretch of time."""

    start: When
    end: When
    points: tuple[float, ...]
    fields: dict[str, Any] = field(default_factory=dict)  # of `Shape`
    turns_about_its_corner: bool = False


@dataclass(frozen=True)
class Draft:
    """A label as a file gives it."""

    place: str  # in its file
    video: str | None  # a capture's id, or the name of a video
    start: When
    end: When
    fields: dict[str, Any]  # of `Label`
    outlines: tuple[Outline, ...] = ()
    size: tuple[float, float] | None = None  # that its points are out of; None is the video's own pixels
    key: str | None = None  # what its tool calls it
    work: str | None = None  # the name of the `Work` that it is part of
    fingerprint: str | None = None  # equal for what a tool exports unchanged
    blank: frozenset[str] = frozenset()  # fields whose cells are empty
    lacks_end: bool = False  # its table has no column for one, so a label that it corrects keeps its own


@dataclass(frozen=True)
class Work:
    """An annotation or a task in a tool, read whole. Its next export takes this one's place."""

    place: str
    video: str | None
    name: str
    saved: str | None  # when, as text that sorts


@dataclass
class LabelFile:
    """What was read from a label file: its drafts, its faults and remarks on what was passed over."""

    name: str
    format: str = ""
    drafts: list[Draft] = field(default_factory=list)
    works: list[Work] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    is_corpus: bool = False  # it may well cover videos that the lake does not have
    on_master_clock: bool = False  # or else its seconds count from the video's first frame
    members: dict[str, "LabelFile"] = field(default_factory=dict)  # of a ZIP, by path. It has all their drafts too.

    def remark_on_unread(self, what: str, names: Iterable[str]) -> None:
        """Note the columns, keys or the like that were passed over, if there are any."""
        if listed := sorted(set(names)):
            self.remarks.append(f"{self.name}: passed over {what}: {some_of((f'`{name}`' for name in listed), 20)}.")

    @contextmanager
    def row(self, place: str) -> Iterator[None]:
        """Note an error in this block as a fault of the row at `place`, and go on with the file."""
        try:
            yield
        except RowError as error:
            self.faults.append(f"{self.name}, {place}: {str(error).rstrip('.')}.")
        except KeyError as error:
            self.faults.append(f"{self.name}, {place}: it has no {error}. Export it again from its tool.")
        except LAYOUT_ERRORS:
            self.faults.append(f"{self.name}, {place}: it is not laid out as {self.format} is. Export it again.")


@dataclass(frozen=True)
class LabelInput:
    """A file to be read. Each view of it is made once, however many formats look at it."""

    name: str
    data: bytes
    fps: Fraction | None = None  # from `--fps`

    @cached_property
    def head(self) -> str:
        """Return its first few thousand characters, without leading blanks. This never fails."""
        return self.data[:_HEAD_BYTES].decode(encoding_of(self.data), "ignore").lstrip()

    @cached_property
    def text(self) -> str:
        """Return its text, with `\\n` for any line ending."""
        return decode_saved_text(self.name, self.data)

    @cached_property
    def tables(self) -> list[list[Cells]]:
        """Return its tables as `tables_in` does, or none if it is JSON or XML."""
        return [] if self.head.startswith(("{", "[", "<")) else tables_in(self.name, self.data)

    @property
    def json(self) -> Any:
        """Return its value if it is one JSON object or list, and otherwise None."""
        return self._parsed_json[0]

    @property
    def json_error(self) -> BadDataError | None:
        """Return why it is not one JSON value, if it starts like one."""
        return self._parsed_json[1]

    @cached_property
    def _parsed_json(self) -> tuple[Any, BadDataError | None]:
        if not self.head.startswith(("{", "[")):
            return None, None
        try:
            return json.loads(decode_text(self.name, self.data)), None
        except BadDataError as error:
            return None, error
        except RecursionError:
            return None, BadDataError(f"{self.name}: nested too deeply. Check that it is the right file.")
        except ValueError as error:
            place = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            return None, BadDataError(f"{self.name}{place}: not valid JSON: {error}. Export the labels again.")


@dataclass(frozen=True)
class LabelFormat:
    """A format of label files. Another package adds one through the entry points `egodata.label_formats`."""

    name: str  # stored with each label as its method, so it must not change
    suffixes: tuple[str, ...]  # of the files to look at in the inbox and in a ZIP
    recognizes: Callable[[LabelInput], bool]
    read: Callable[[LabelInput, LabelFile], None]  # adds drafts, and raises `BadDataError` to refuse the whole file
    # The inbox shows only a file's first bytes. This is for a format whose `recognizes` needs them all.
    recognizes_head: Callable[[LabelInput], bool] | None = None


def seconds(value: object, name: str, *, decimal_comma: bool = False) -> Fraction:
    """Parse seconds from a number, or from `01:02:03.5`. `name` is the field's, for the error."""
    text = str(value).strip()
    if clock := _CLOCK.fullmatch(text):
        return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + Fraction(clock[3].replace(",", "."))
    try:
        number = Decimal(text.replace(",", ".") if decimal_comma else text)
    except InvalidOperation:
        number = Decimal("nan")
    if not number.is_finite() or not 0 <= number <= _LONGEST_S or "_" in text:
        raise RowError(f"`{name}` is {text[:40]!r}, not a time. Write seconds from 0, as in 2.5 or 00:00:02.5")
    return Fraction(round(number * 10**9), 10**9)


def number(value: object, name: str) -> float:
    """Parse a finite number. `name` is the field's, for the error."""
    try:
        if abs(parsed := float(str(value))) < 1e9:
            return parsed
    except ValueError:
        pass
    raise RowError(f"`{name}` is {str(value)[:40]!r}, not a number. Correct it")


def whole(value: object, name: str, least: int = 0) -> int:
    """Parse a whole number of at least `least`. `name` is the field's, for the error."""
    if (parsed := number(value, name)) != int(parsed) or parsed < least:
        raise RowError(f"`{name}` is {value}, and must be a whole number from {least}. Correct it")
    return int(parsed)
