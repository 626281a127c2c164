"""The one reader of CSV text, for sheets and sensor logs alike. It streams, so a file may have any size."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from egodata_assets.core.errors import BadDataError

SEPARATORS = (",", ";", "\t", "|")
MAX_LINE_CHARS = 16 * 2**20
# Given more candidates, a detector takes short Western files for other alphabets. cp1252 is Excel's plain CSV.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SAMPLE_BYTES, _MAX_CHAR_BYTES = 2**15, 4


class TextError(BadDataError):
    """A line that cannot be read as text, or as a row of CSV."""

    def __init__(self, cause: str, line: int) -> None:
        super().__init__(cause, line)
        self.cause, self.line = cause, line

    def __str__(self) -> str:
        return f"line {self.line}: {self.cause}"


def read_lines(file: BinaryIO) -> Iterator[str]:
    """Yield the lines of a seekable file in UTF-8, UTF-16 or Windows-1252, each ending in `\\n`, and close it."""
    number = 1
    try:
        with io.TextIOWrapper(file, _encoding(file), errors="surrogateescape") as text:
            while line := text.readline(MAX_LINE_CHARS + 1):
                if len(line) > MAX_LINE_CHARS:
                    raise TextError(f"it has over {MAX_LINE_CHARS:,} characters. Write one row on each line.", number)
                line.encode()  # raises on bytes that were not text
                yield line
                number += 1
    except UnicodeError:
        raise TextError("the text is not UTF-8, UTF-16 or Windows-1252. Save the file as UTF-8.", number) from None


def read_rows(
    lines: Iterable[str], separator: str, first_line: int = 1, *, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not blank, with the line on which it starts. `strict` refuses a misplaced quote."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise TextError(f"{error}. Check that each quote is closed, and ends its cell.", line) from None


def _encoding(file: BinaryIO) -> str:
    """Show the detector the file's start and its first block that is not ASCII, which may be a million rows down."""
    sample = block = file.read(_SAMPLE_BYTES)
    while block and block.isascii():
        block = file.read(_SAMPLE_BYTES)
    if not block and b"\0" not in sample:  # all ASCII, and no UTF-16
        file.seek(0)
        return "utf-8"
    import chardet

    if block is not sample:
        sample += block
    # With bytes beyond `max_bytes`, the detector knows that the sample may end inside a character.
    max_bytes, sample = len(sample) + _MAX_CHAR_BYTES, sample + file.read(2 * _MAX_CHAR_BYTES)
    file.seek(0)
    detected = chardet.detect(sample, max_bytes=max_bytes, include_encodings=_ENCODINGS, compat_names=False)
    return detected["encoding"] or "utf-8"  # it gives none for text with many control characters
