"""A spreadsheet of metadata: its columns as manifest keys and rights, and its rows matched to captures."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest.amend import Overrides, parse_overrides
from egodata_assets.capture.ingest.discover import as_text
from egodata_assets.core.errors import BadDataError, nearest, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.store import read_file
from egodata_assets.core.records.custody import Revision
from egodata_assets.core.records.manifest import Manifest, likely_meant, manifest_key
from egodata_assets.core.records.rights import Right
from egodata_assets.core.tables import Cells, tables_in

FILE_COLUMNS = (  # in order of preference
    "file", "filename", "file_name", "path", "filepath", "file_path", "key", "s3_key", "url", "uri",
    "source", "recording", "video", "video_file", "clip", "folder", "capture",
)  # fmt: skip
_KNOWN_COLUMNS = (*FILE_COLUMNS, *Manifest.model_fields, *Right)
_OTHER_HEADINGS = {"operator": "contributor", "participant": "contributor", "instruction": "task", "allow": "rights"}
_YES = ("yes", "y", "true", "1", "x", "granted", "✓", "✔")
_NO = ("no", "n", "false", "0", "-")


@dataclass(frozen=True)
class Row:
    place: str
    names: tuple[str, ...]  # from each column that may name a file, a folder or a capture
    overrides: Overrides
    fault: str | None = None


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: list[Row]
    remarks: list[str]


@dataclass
class Matches:
    overrides: dict[str, Overrides] = field(default_factory=dict)  # by target
    refused: dict[str, str] = field(default_factory=dict)  # targets whose row cannot be used, and why
    unmatched_rows: list[str] = field(default_factory=list)
    without_row: list[str] = field(default_factory=list)


def read_sheet(location: str) -> Sheet:
    name, data = read_file(location)
    tables = [[found for cells in readings if (found := _from_header(cells))] for readings in tables_in(name, data)]
    if not any(tables):
        raise BadDataError(f"{name}: no column says which capture a row is about. Head one `file` or `id`.")
    rows, remarks = (
        [],
        [f"{name}: tab {n + 1} has no `file` or `id` column, and is not read." for n, t in enumerate(tables) if not t],
    )
    for readings in filter(None, tables):
        table = max(readings, key=lambda cells: (_known_headings(cells.rows[0][1]), len(cells.rows[0][1])))
        if table.fault:
            raise BadDataError(table.fault)
        title = f"{name}, tab {table.tab}" if len(tables) > 1 else name
        (line, headings), *body = table.rows
        keys = _keys_of(headings, f"{title}, line {line}")
        rows += [_row(f"{title}, line {line}", keys, cells) for line, cells in body if cells != headings]
        if own := [_described(key) for key in keys if key and key not in _KNOWN_COLUMNS]:
            remarks.append(f"{title}: not manifest keys or rights, and kept as your own: {some_of(own, 20)}.")
    return Sheet(name, rows, remarks)


def _keys_of(headings: list[str], place: str) -> list[str]:
    keys = [_key_of(heading, headings) for heading in headings]
    for heading, key in zip(headings, keys, strict=True):
        if key and keys.count(key) > 1:
            raise BadDataError(f"{place}: two columns mean `{key}`. Keep one.")
        if key not in _KNOWN_COLUMNS and (meant := likely_meant(key)):
            raise BadDataError(f"{place}: `{heading}` is not a known column. The nearest is `{meant}`.")
    return keys


def _described(own_key: str) -> str:
    right = nearest(own_key, Right, cutoff=0.85)
    return f"`{own_key}` (not the right `{right}`)" if right else f"`{own_key}`"


def match(sheet: Sheet, targets: Mapping[str, Iterable[str]]) -> Matches:
    """`targets` gives each one's paths and ids. A row names one by any ending of these, with or without its suffix."""
    exact: dict[str, set[str]] = {}
    loose: dict[str, set[str]] = {}
    for target, paths in targets.items():
        for path in paths:
            parts = path.split("/")
            for ending in ("/".join(parts[n:]) for n in range(len(parts))):
                exact.setdefault(ending, set()).add(target)
                for form in (ending, ending.removesuffix(PurePosixPath(ending).suffix)):
                    loose.setdefault(form.casefold(), set()).add(target)

    def fitting(name: str) -> list[str]:
        path = as_text(name).replace("\\", "/").removeprefix("./").rstrip("/")
        return sorted(exact.get(path) or loose.get(path.casefold()) or ()) if path else []

    matches, places = Matches(), dict[str, str]()
    for row in sheet.rows:
        name, found = next(
            ((name, found) for name in row.names if (found := fitting(name))), ("".join(row.names[:1]), [])
        )
        if len(found) != 1:
            cause = f"fits {some_of(found)}. Give more of its path." if found else "fits no capture."
            matches.unmatched_rows.append(f"{row.place}: {name!r} {cause}")
            continue
        (target,) = found
        before = matches.overrides.get(target, Overrides())
        if row.fault:
            matches.refused[target] = row.fault
        elif before | row.overrides != row.overrides | before:
            matches.refused[target] = f"{row.place} and {places[target]} differ about {name!r}. Keep one."
        else:
            matches.overrides[target], places[target] = before | row.overrides, row.place
    matches.without_row = [target for target in targets if target not in (matches.overrides | matches.refused)]
    matches.overrides = {target: given for target, given in matches.overrides.items() if target not in matches.refused}
    return matches


def amendments_from(lake: Lake, sheet: Sheet, captures: Iterable[str]) -> tuple[dict[str, Overrides], list[str]]:
    """Rows for captures that are in the lake, and remarks on what was not used. One bad row refuses the sheet."""
    uploads = {capture: lake.history(ledger.revisions(capture), Revision)[-1] for capture in captures}
    matches = match(sheet, {c: [c, *paths_of(r.source, r.files, r.manifests)] for c, r in uploads.items()})
    if matches.refused or not matches.overrides:
        faults = matches.refused.values() or matches.unmatched_rows or [f"{sheet.name} has no rows."]
        raise BadDataError(f"Nothing was amended.\n{some_of(faults, 20, '\n')}")
    return matches.overrides, [*sheet.remarks, *matches.unmatched_rows]


def paths_of(source: str, files: Iterable[str], manifests: Collection[str]) -> list[str]:
    """What a row may call a capture: any of its files, or the folder of its manifest."""
    folder = source if manifests else source.rpartition("/")[0]
    return [source, *(f"{folder}/{name}" for name in files)]


def _key_of(heading: str, headings: Iterable[str] = ()) -> str:
    key = manifest_key(heading.rstrip("?:*").replace(".", " ")).removeprefix("right_to_").removeprefix("right_")
    other = _OTHER_HEADINGS.get(key)
    return other if other and other not in map(manifest_key, headings) else key


def _known_headings(headings: list[str]) -> int:
    return sum(_key_of(heading) in _KNOWN_COLUMNS for heading in headings)


def _from_header(cells: Cells) -> Cells | None:
    """The rows from the header on. A title or notes may stand above it."""
    top = [row for _, row in cells.rows[:30]]
    headers = [n for n, row in enumerate(top) if any(_key_of(cell) in (*FILE_COLUMNS, "id") for cell in row)]
    return replace(cells, rows=cells.rows[max(headers, key=lambda n: _known_headings(top[n])) :]) if headers else None


def _row(place: str, keys: list[str], cells: list[str]) -> Row:
    given = {key: cell for key, cell in zip(keys, cells, strict=False) if key and cell}
    names = (*(given.pop(key) for key in FILE_COLUMNS if key in given), *filter(None, [given.get("id")]))
    answers = {right: given.pop(right) for right in Right if right in given}
    try:
        if any(cells[len(keys) :]):
            raise BadDataError(
                f"{place}: it has more cells than there are columns. Put quotes around text with commas."
            )
        for right, answer in answers.items():
            if answer.casefold() not in (*_YES, *_NO):
                raise BadDataError(f"{place}: `{right}` is {answer!r}. Write yes or no.")
        rights = {right: answer.casefold() in _YES for right, answer in answers.items()}
        return Row(place, names, parse_overrides(given, place) | Overrides(rights=rights))
    except BadDataError as error:
        return Row(place, names, Overrides(), str(error))
