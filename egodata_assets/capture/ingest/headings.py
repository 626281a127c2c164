"""Maps a sheet's headings to manifest keys, and spots unknown columns that may be about consent."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from egodata_assets.core.errors import BadDataError, UsageError, nearest
from egodata_assets.core.programs.columns import IGNORE, OPPOSITES, column_meaning, heading_key
from egodata_assets.core.records.answers import CONSENT_KEYS, read_answer, read_consent
from egodata_assets.core.records.manifest import EpisodeBounds, Manifest, suggest_key
from egodata_assets.core.records.rights import Right

FILE_COLUMNS = (  # in order of preference
    "file", "filename", "file_name", "path", "filepath", "file_path", "key", "s3_key", "url", "uri",
    "source", "recording", "video", "video_file", "clip", "folder", "capture",
)  # fmt: skip
PERMISSIONS = (*map(str, Right), "rights", *CONSENT_KEYS, *OPPOSITES)
KNOWN_COLUMNS = (*FILE_COLUMNS, *Manifest.model_fields, *PERMISSIONS)
_OF_AN_EPISODE = re.compile(rf"episodes[._](\d+)[._]({'|'.join(EpisodeBounds.model_fields)})")
_SYNONYMS = {"operator": "contributor", "participant": "contributor", "instruction": "task", "allow": "rights"}
# The word stems that suggest each permission. The first match wins.
_PERMISSION_STEMS = {
    "commercial_train": "commerc|train(ing|able)?$",
    "publish": "publi",
    "vendor_access": "vendor|third|subcontr",
    "annotate": "annotat(e|ion)",
    "deliver": "deliver|shar(e|ing)|(re)?distribut|sell|resale",
    "retain": "retain|retention|keep",
    "record": "record",
    "rights": "rights",
    "consent": "consent|einwillig|permi(ss|t)|opt(ed)?(in|out)?$|waiver|release|gdpr|agree|authori[sz]|allow|licen[cs]|"
    "withdr|revok|refus|declin|usage|use$|exclude|restrict|erase|delete|sign(ed|ature)|approv",
}
_SURELY_A_PERMISSION = re.compile(r"commerc|consent|einwillig|permission|(^|_)(rights|opt(ed)?_?(in|out))|withdr|revok")
_USE_LIMIT = re.compile(r"(?i)\b(non.?commercial|nc|research|academic|internal)\b")
_DETAIL_SUFFIX = re.compile(r"(^|_)(date|time|timestamp|version|url|link|language|at|on|by|holder|owner)$")
_EXPIRY = re.compile(r"expir|until|(^|_)ends?(_|$)")
_NEGATIVE = re.compile(
    r"(^|_)(no[nt]?|don'?t|(opt(ed)?_?)?out)(_|$)|withdr|revok|refus|declin|exclude|restrict|erase|delete"
)
_SUGGESTED_KEYS = {
    "contributor": re.compile(
        r"^((data_)?(worker|person|subject|wearer|collector|demonstrator|(tele)?operator|participant|contributor|user|"
        r"volunteer|performer|actor|employee|player)(_?(id|name|code|number|no|#|e?_?mail))?|(recorded|filmed|collected)_by)$"
    ),
    "task": re.compile(
        r"^(task|activity|action|instruction|prompt|goal|description|skill|job|scenario)s?(_(name|text|description|performed))?$"
    ),
}


@dataclass(frozen=True)
class Column:
    """One column of a sheet, and the key that it maps to."""

    heading: str
    key: str  # empty if it has no heading
    is_mapped: bool = False
    suspected: str | None = None  # the permission that an unmapped column appears to be about

    @property
    def is_own(self) -> bool:
        """Return whether this is a custom column: it has a heading that is neither known nor mapped."""
        is_known = self.key in KNOWN_COLUMNS or _OF_AN_EPISODE.fullmatch(self.key)
        return bool(self.key) and not is_known and not self.is_mapped

    def mapping(self, key: str) -> str:
        """Return the `--column` option that maps this column to `key`, quoted for a shell."""
        pair = f"{self.heading}={key}"
        return f"--column {shlex.quote(pair)}" if re.search(r'["$`\\!]', pair) else f'--column "{pair}"'


def parse_columns(options: Iterable[str]) -> dict[str, str]:
    """Return the meaning of each heading that `--column` names."""
    columns: dict[str, str] = {}
    for option in options:
        heading, _, written = option.rpartition("=")
        if not heading.strip():
            raise UsageError(f'--column {option!r} must be HEADING=KEY, as in --column "Worker ID=contributor".')
        try:
            key = column_meaning(written)
        except ValueError as error:
            raise UsageError(f"--column {heading.strip()!r} {error}") from None
        if any(heading_key(other) == heading_key(heading) and meant != key for other, meant in columns.items()):
            raise UsageError(f"--column gives {heading.strip()!r} twice. Keep one.")
        columns[heading.strip()] = key
    return columns


def keys_of(headings: Sequence[str], mapped: Mapping[str, str]) -> list[str]:
    """Return the key of each heading. `mapped` holds the user's own mappings, by `heading_key`."""
    written = [heading_key(heading) for heading in headings]
    taken = {mapped.get(key, key) for key in written}

    def meaning(key: str) -> str:
        if field := _OF_AN_EPISODE.fullmatch(key):
            return f"episodes.{field[1]}.{field[2]}"
        key = key.removeprefix("right_to_").removeprefix("right_")
        return other if (other := _SYNONYMS.get(key)) and other not in taken else key

    return [mapped.get(key) or meaning(key) for key in written]


def read_columns(
    headings: Sequence[str], rows: Sequence[Sequence[str]], mapped: Mapping[str, str], place: str
) -> list[Column]:
    """Interpret a sheet's headings. Raise `BadDataError` for a repeated key or a likely misspelling."""
    keys, columns = keys_of(headings, mapped), []
    for number, (heading, key) in enumerate(zip(headings, keys, strict=True)):
        column = Column(heading, key, heading_key(heading) in mapped)
        if column.is_own:
            cells = [row[number] for row in rows if row[number:] and row[number]]
            column = Column(heading, key, suspected=suspected_permission(heading, cells))
        if key not in ("", IGNORE, *Right, *OPPOSITES) and keys.count(key) > 1:
            raise BadDataError(f"{place}: two columns mean `{key}`. Keep one.")
        if column.is_own and not column.suspected and (meant := suggest_key(key)):
            raise BadDataError(
                f"{place}: `{heading}` is not a known column. The nearest is `{meant}`. "
                f"Correct it, or give {column.mapping(meant)}."
            )
        columns.append(column)
    return columns


def suspected_permission(heading: str, cells: Sequence[str]) -> str | None:
    """Return the permission key that a custom column may stand for, if it could hold a refusal.

    The cells count too: `Delivered` is suspected if it holds yes or no, and not if it holds dates.
    """
    key = heading_key(re.sub("(?<=[a-z])(?=[A-Z])", " ", heading))  # as in HasConsent
    words = re.findall(r"[^\W_]+", key)
    candidates = (
        permission for permission, stems in _PERMISSION_STEMS.items() if any(re.match(stems, word) for word in words)
    )
    misspelt = nearest(key, [known for known in (*map(str, Right), "rights", "consent") if known[0] == key[:1]], 0.8)
    if not (permission := next(candidates, None) or misspelt):
        return None
    is_sure = _SURELY_A_PERMISSION.search(key)
    if is_sure and _EXPIRY.search(key):
        return "rights_expire"
    is_negative = _NEGATIVE.search(key)
    if (is_sure and (is_negative or not _DETAIL_SUFFIX.search(key))) or _holds_answers(cells) or _holds_limits(cells):
        return f"not_{'consent' if permission == 'rights' else permission}" if is_negative else permission
    return None


def suggestion(column: Column, columns: Sequence[Column]) -> str | None:
    """Return `contributor` or `task`, if the sheet has no such column and this one looks like it."""
    absent = (key for key in _SUGGESTED_KEYS if all(other.key != key for other in columns))
    return next((key for key in absent if column.is_own and _SUGGESTED_KEYS[key].match(column.key)), None)


def _holds_limits(cells: Sequence[str]) -> bool:
    return any(map(_USE_LIMIT.search, cells))


def _holds_answers(cells: Sequence[str]) -> bool:
    """Return whether the cells hold yes/no answers. A 0, 1 or dash among counts or dates is not an answer."""
    signs = [cell for cell in cells if cell in ("0", "1", "-")]
    words = (cell for cell in cells if cell not in signs)
    return len(signs) == len(cells) > 0 or any(
        read_answer(w) is not None or read_consent(w) == "unclear" for w in words
    )
