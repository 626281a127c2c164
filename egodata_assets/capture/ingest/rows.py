"""Reads one row of a sheet into values and rights, with a doubt for each cell that cannot be understood."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from egodata_assets.capture.ingest.amend import Overrides, parse_overrides
from egodata_assets.capture.ingest.headings import FILE_COLUMNS, PERMISSIONS, Column
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.programs.columns import IGNORE, OPPOSITES, heading_key
from egodata_assets.core.records.answers import CONSENT_KEYS, is_error_value, is_refusal, read_answer, read_consent
from egodata_assets.core.records.base import is_name
from egodata_assets.core.records.custody import Doubt
from egodata_assets.core.records.rights import Right
from egodata_assets.core.workbooks import Gap

_PLACEHOLDER = "<row>"
_NAMING_KEYS = ("id", "contributor", "session", "environment", "device", "authorization")
_NOT_AVAILABLE = re.compile(r"(?i:n/a)|NaN|nan|NULL|null|<NA>")
# Tells a form's reference from an unknown word, such as "no" in another language.
_LIKE_A_REFERENCE = re.compile(r"\d|^\S+[-_/.:]\S+$|(?i:\b(form|policy|agreement|contract|licen[cs]e|terms)\b)")
_ABOUT_CONSENT = re.compile(
    r"(?i)consent|withdr[ae]w(n|al)|withdrew|revoked|opt(ed|s)?[ -]?out|do not (use|publish|share|train)"
    r"|^\W*(refused|declined|denied)\W*$|(refus|declin)\w* to (sign|take part|participate)"
)


@dataclass(frozen=True)
class SheetRow:
    """One row of a sheet, parsed."""

    place: str
    names: tuple[str, ...]  # from each column that may name a file, a folder or a capture
    overrides: Overrides
    says_no: bool = False  # it refuses a right or may do so, other than by leaving it out of a list


def read_row(place: str, columns: Sequence[Column], cells: Sequence[str], unread: Mapping[int, Gap]) -> SheetRow:
    """Parse one row. `unread` says, by column number, why a cell that looks empty is not."""
    given = {column.key: cell for column, cell in zip(columns, cells, strict=False) if cell}
    names = tuple(given[key] for key in (*FILE_COLUMNS, "id") if key in given)
    if any(cells[len(columns) :]):
        message = f"{place}: it has more cells than there are columns. Put quotes around text with commas."
        keys = [_doubt_keys(column) for column in columns if column.key not in ("", IGNORE, "id", *FILE_COLUMNS)]
        # An id in the first two columns cannot have been shifted by a comma in free text.
        has_id = any(column.key == "id" for column in columns[:2]) and is_name(given.get("id", ""))
        doubts = tuple(Doubt(about=about, message=message) for about in keys or [("consent",)])
        return SheetRow(place, names, Overrides({"id": given["id"]} if has_id else {}, doubts=doubts), True)
    if len(given) == 1 and cells[0]:  # a line such as "Day 2", across the whole table
        unread = {number: gap for number, gap in unread.items() if gap is not Gap.MERGED}
    overrides, says_no = Overrides(), False
    for number, column in enumerate(columns):
        cell = cells[number] if number < len(cells) else ""
        try:
            parsed = _read_cell(column, cell, unread.get(number), place)
        except BadDataError as error:
            parsed = Overrides(doubts=(Doubt(about=_doubt_keys(column), message=str(error)),))
        overrides |= parsed
        is_about_permission = column.key in ("", *PERMISSIONS) or column.suspected
        says_no |= bool(parsed.doubts and is_about_permission) or bool(parsed.refused and column.key != "rights")
    return SheetRow(place, names, overrides, says_no or overrides.values.get("rights") == [])


def _doubt_keys(column: Column) -> tuple[str, ...]:
    key = column.suspected or column.key or "consent"
    return tuple(dict.fromkeys(filter(None, [OPPOSITES.get(key, key), heading_key(column.heading)])))


def _read_cell(column: Column, cell: str, gap: Gap | None, place: str) -> Overrides:
    key, where = column.key, f"{place}: `{column.heading}`"
    is_permission = key in PERMISSIONS or bool(column.suspected)
    if key in FILE_COLUMNS:
        return Overrides()
    if not key:
        if read_answer(cell) is False and not cell.isdecimal() and cell != "-":
            raise BadDataError(f"{place}: {cell!r} stands in a column with no heading. Give it one.")
        return Overrides()
    # A blank settles no doubt about a right, since it may be a refusal that was lost.
    answers = frozenset(_doubt_keys(column) if cell or not is_permission else ())
    if key == IGNORE:
        return Overrides(answers=answers)
    if gap is Gap.FORMULA or (gap and is_permission):
        raise BadDataError(f"{where} {gap}.")
    if not cell:
        return Overrides(answers=answers)
    if column.suspected:
        raise BadDataError(
            f"{where} looks like a right or consent, and is not read as one. Say what it means, as in "
            f"{column.mapping(column.suspected)}, or give {column.mapping(IGNORE)}."
        )
    if is_error_value(cell):
        raise BadDataError(f"{where} is {cell}, a spreadsheet's error. Correct that cell.")
    if key in _NAMING_KEYS and (cell.startswith("=") or _NOT_AVAILABLE.fullmatch(cell)):
        raise BadDataError(f"{where} is {cell!r}, which names nothing. Write the value, or leave it empty.")
    if column.is_own and _ABOUT_CONSENT.search(cell) and (is_refusal(cell) or read_consent(cell) == "unclear"):
        raise BadDataError(
            f"{where} is {cell[:80]!r}, which may be a no. Put that in a `consent` column, "
            f"or give {column.mapping(key)} to keep the column as text."
        )
    parsed = _read_permission(key, cell, where) if key in (*Right, *OPPOSITES, *CONSENT_KEYS) else None
    try:
        parsed = _read_value(key, cell) if parsed is None else parsed
    except BadDataError as error:
        raise BadDataError(str(error).replace(_PLACEHOLDER, place)) from None
    return replace(parsed, answers=answers | frozenset(Right if key == "rights" else ()))


@lru_cache(maxsize=4096)  # most columns hold few values, and each is checked against the whole manifest
def _read_value(key: str, cell: str) -> Overrides:
    return parse_overrides({key: cell}, _PLACEHOLDER)


def _read_permission(key: str, cell: str, where: str) -> Overrides:
    if key in CONSENT_KEYS:
        meaning = read_consent(cell)
        is_unknown_word = key == "consent" and meaning == "reference" and not _LIKE_A_REFERENCE.search(cell)
        if meaning == "unclear" or is_unknown_word:
            raise BadDataError(f"{where} is {cell!r}. Write the form's reference, yes or no.")
        return Overrides({key: cell}) | Overrides.refusing(list(Right) if meaning == "no" else ())
    answer = read_answer(cell)
    if answer is None:
        raise BadDataError(f"{where} is {cell!r}. Write yes or no.")
    if key not in OPPOSITES:
        return Overrides(rights={Right(key): answer})
    rights = [right for right in Right if OPPOSITES[key] in (right, "consent")]
    return Overrides.refusing(rights if answer or is_refusal(cell) else ())
