"""Removes erased captures' rows from a label file and keeps all others, even if the file cannot be imported."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from xml.etree import ElementTree

import polars as pl

from egodata_assets import catalog
from egodata_assets.core.csv_text import SEPARATORS
from egodata_assets.core.documents import encoding_of
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.mentions import Mentions, is_ordinary
from egodata_assets.core.workbooks import read_workbook
from egodata_assets.labels.targets import Directory
from egodata_assets.maintenance.erasure.traces import Traces
from egodata_assets.sources.labels import archives, read_labels, subtitles

_CAPTURE_COLUMN = re.compile(r"(?i)\W*(capture|video|clip|file|recording)([\W_]*(id|uid|url|name|upload))?\W*")
_HEADING = re.compile(r"(?i)\W*(start|end|stop|text|narration|label)([\W_].*)?")
_HEADER_WITHIN_ROWS = 10
_ERASED_VIDEOS = "\0"  # no capture has this id


class RowOwners:
    """A resolver of who owns a row: True for an erased capture, False for a kept one, and None if unknown."""

    def __init__(self, traces: Traces, kept: dict[str, Collection[str]], contributor: Mentions) -> None:
        """Index the captures. `kept` gives the file names of each capture that remains."""
        rows = [(capture, capture, list(map(catalog.normalised_video_name, files))) for capture, files in kept.items()]
        rows += [(capture, capture, []) for capture in traces.ids]
        rows.append((_ERASED_VIDEOS, _ERASED_VIDEOS, list(traces.videos)))
        schema = {"id": pl.String(), "public_id": pl.String(), "files": pl.List(pl.String())}
        table = pl.DataFrame(rows, schema, orient="row").with_columns(disposition=pl.lit("accept"))
        self._directory, self._erased = Directory(table, ()), {*traces.ids, _ERASED_VIDEOS}
        self._traces = traces
        distinctive = (capture for capture in traces.ids if not is_ordinary(capture))
        self._names = (contributor, Mentions(distinctive, [*traces.spared, *kept]))
        self.of_name = lru_cache(maxsize=2**14)(self._of_name)

    def _of_name(self, name: str) -> bool | None:
        """Return the owner of a capture's id or a video's name, whether or not it is in the lake."""
        if captures := self._directory.captures(name.strip()):
            return captures <= self._erased
        return True if any(names.is_in(name) for names in self._names) else None

    def of_row(self, named: Sequence[str], cells: Iterable[str]) -> bool | None:
        """Return a row's owner from `named`, its capture columns, or failing that from cells that look like names."""
        if named := [cell for cell in named if cell.strip()]:
            answers = set(map(self.of_name, named))
            return True in answers and False not in answers
        answers = {self.of_name(cell) for cell in cells if re.fullmatch(r"\S*[^\W\d]\S*|.+\.\w{3,4}", cell.strip())}
        return False if False in answers else True if True in answers else None

    def scrub_text(self, text: str) -> str:
        """Replace the erased names in a text with stand-ins."""
        return self._traces.scrub_text(text)


def without_erased_rows(name: str, data: bytes, owners: RowOwners, is_erased: bool | None) -> bytes | None:
    """Return what remains of a file, or None if nothing does. `is_erased` decides rows that name no capture."""
    if is_erased and _is_about_one_video(name, data, owners):
        return None
    row_filter = _RowFilter(owners, is_erased)
    kept = row_filter.file(name, data)
    if not row_filter.kept_rows and (row_filter.erased_rows or is_erased):
        return None
    return kept if row_filter.erased_rows or row_filter.is_scrubbed else data


def _is_about_one_video(name: str, data: bytes, owners: RowOwners) -> bool:
    """Return whether this is a tool's export of one unknown video, which an import matches by the file's name."""
    with suppress(BadDataError):
        file = read_labels(name, data)
        videos = {*(draft.video for draft in file.drafts), *(work.video for work in file.works)} - {None}
        is_from_a_tool = not (file.on_master_clock or file.is_corpus or file.faults)
        return is_from_a_tool and len(videos) == 1 and owners.of_name(str(videos.pop())) is None
    return False


@dataclass
class _RowFilter:
    """A filter for one file, which counts the rows that it drops and keeps."""

    owners: RowOwners
    is_erased: bool | None
    erased_rows: int = 0
    kept_rows: int = 0
    is_scrubbed: bool = False

    def keeps(self, is_erased: bool | None) -> bool:
        is_dropped = bool(self.is_erased if is_erased is None else is_erased)
        self.erased_rows, self.kept_rows = self.erased_rows + is_dropped, self.kept_rows + (not is_dropped)
        return not is_dropped

    def _owner(self, named: Sequence[str], cells: Iterable[str]) -> bool | None:
        """Return a row's owner. In a kept capture's file, a mention outside the capture columns does not count."""
        return self.owners.of_row(named, () if self.is_erased is False else cells)

    def scrub_text(self, text: str) -> str:
        scrubbed = self.owners.scrub_text(text)
        self.is_scrubbed |= scrubbed != text
        return scrubbed

    def file(self, name: str, data: bytes) -> bytes:
        if data.startswith(b"PK"):
            with suppress(BadDataError, zipfile.BadZipFile, KeyError, ValueError, OSError, SyntaxError):
                archive = archives.unpack(name, data)
                return self._archive(archive) if archive else self._workbook(name, data)
            return data
        encoding = encoding_of(data)
        try:
            text = data.decode(encoding)
        except UnicodeError:
            text = data.decode(encoding := "latin-1")  # round-trips every byte
        head = text.lstrip()[:4096]
        if head.startswith("<"):
            return self._xml(text).encode(encoding, "xmlcharrefreplace")
        if subtitles.has_cues(head) or name.lower().endswith((".srt", ".vtt")):
            return self.scrub_text(text).encode(encoding)
        return (self._json(text) if head.startswith(("{", "[")) else self._table(text)).encode(encoding)

    # Rows of cells

    def _row_mask(self, rows: Sequence[Sequence[str]]) -> list[bool]:
        header = next((n for n, row in enumerate(rows[:_HEADER_WITHIN_ROWS]) if any(map(_is_heading, row))), -1)
        columns = [n for n, cell in enumerate(rows[header] if header >= 0 else ()) if _CAPTURE_COLUMN.fullmatch(cell)]
        kept, last = [], None
        for number, row in enumerate(rows):
            if number <= header or not any(cell.strip() for cell in row):
                kept.append(True)
                continue
            owner = self._owner([row[n] for n in columns if n < len(row)], row)
            is_a_fragment = header >= 0 and len(row) < len(rows[header]) - 1  # the rest of a cell that lacks its quotes
            last = last if owner is None and is_a_fragment else owner
            kept.append(self.keeps(last))
        return kept

    def _table(self, text: str) -> str:
        """Filter delimited text, leaving the formatting of kept rows as it is."""
        lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)
        separator = max(
            SEPARATORS, key=lambda separator: sum(separator in line for line in lines[:_HEADER_WITHIN_ROWS])
        )
        rows, raw_rows, first = [], [], 0
        while first < len(lines):
            reader = csv.reader((lines[n] for n in range(first, len(lines))), delimiter=separator, strict=True)
            try:
                row, length = next(reader), reader.line_num
            except csv.Error:  # an unclosed quote must not swallow other people's rows
                row, length = lines[first].replace('"', "").strip().split(separator), 1
            rows.append(row)
            raw_rows.append("".join(lines[first : (first := first + length)]))
        return "".join(self.scrub_text(row) for row, kept in zip(raw_rows, self._row_mask(rows), strict=True) if kept)

    def _workbook(self, name: str, data: bytes) -> bytes:
        """Write the rows that stay to a new workbook, so that no comment or property keeps what was removed."""
        import openpyxl

        book, saved = openpyxl.Workbook(), io.BytesIO()
        book.remove(book.worksheets[0])
        for old in read_workbook(name, data):
            sheet, removed = book.create_sheet(re.sub(r"[][]", "", self.scrub_text(old.title))[:31]), 0
            texts = [["" if cell.value is None else str(cell.value) for cell in row] for row in old.rows.values()]
            for (number, row), is_kept in zip(old.rows.items(), self._row_mask(texts), strict=True):
                removed += not is_kept
                for column, cell in enumerate(row if is_kept else (), start=1):
                    if cell.value is not None:
                        written = sheet.cell(number - removed, column, cell.value)
                        written.number_format = cell.number_format
                        if isinstance(cell.value, str):
                            written.value, written.data_type = self.scrub_text(cell.value), "s"
        properties = openpyxl.load_workbook(io.BytesIO(data), read_only=True).properties
        book.properties.creator = self.scrub_text(properties.creator or "")
        book.properties.lastModifiedBy = self.scrub_text(properties.lastModifiedBy or "")
        book.save(saved)
        return saved.getvalue()

    # JSON

    def _json(self, text: str) -> str:
        try:
            values = json.loads(text)
        except (ValueError, RecursionError):
            return "".join(self._json_pieces(text))
        if isinstance(values, dict) and (
            named := [name for name in _capture_names_in(values, depth=2) if name.strip()]
        ):
            return self._piece(values, text) if self.keeps(self.owners.of_row(named, ())) else ""
        return json.dumps(self._scrub_json(self._pruned(values)), indent=1)

    def _pruned(self, values: Any) -> Any:
        """Filter a list of rows or tasks, an object keyed by video as in Ego4D, or an object that wraps either."""
        if isinstance(values, list):
            return [item for item in values if not isinstance(item, dict | list) or self._keeps_item(item)]
        if not isinstance(values, dict):
            return values
        owners = {key: self.owners.of_name(key) for key, value in values.items() if isinstance(value, dict | list)}
        return {
            key: self._pruned(value) if owners.get(key) is None else value
            for key, value in values.items()
            if owners.get(key) is None or self.keeps(owners[key])
        }

    def _keeps_item(self, item: Any) -> bool:
        return self.keeps(self._owner(list(_capture_names_in(item, depth=3)), _texts_in(item)))

    def _json_pieces(self, text: str) -> Iterator[str]:
        """Filter JSON Lines or a damaged list, object by object. One that cannot be parsed is matched as text."""
        decoder, done = json.JSONDecoder(), 0
        while (start := text.find("{", done)) >= 0:
            yield self.scrub_text(text[done:start])
            try:
                item, done = decoder.raw_decode(text, start)
            except (ValueError, RecursionError):
                indent = re.escape(re.split(r"[^ \t]", text[text.rfind("\n", 0, start) + 1 :], maxsplit=1)[0])
                following = re.compile(rf"\n(?={indent}\{{)").search(text, start)
                done = following.start() if following else len(text)
                pairs = re.findall(r'"([^"]*)"\s*:\s*"([^"]*)', text[start:done])
                item = [{key: value} for key, value in pairs]
            if self._keeps_item(item):
                yield self._piece(item, text[start:done])
            elif rest := re.compile(r"[ \t]*,?[ \t]*\r?\n?").match(text, done):
                done = rest.end()
        yield self.scrub_text(text[done:])

    def _piece(self, item: Any, source: str) -> str:
        if isinstance(item, dict):
            return source if (scrubbed := self._scrub_json(item)) == item else json.dumps(scrubbed)
        return self.scrub_text(source)

    def _scrub_json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._scrub_json(child) for key, child in value.items()}
        if isinstance(value, list):
            return list(map(self._scrub_json, value))
        return self.scrub_text(value) if isinstance(value, str) else value

    # CVAT

    def _xml(self, text: str) -> str:
        try:
            root = None if "<!DOCTYPE" in text else ElementTree.fromstring(re.sub(r"^\s*<\?xml[^>]*>", "", text))
        except ElementTree.ParseError:
            root = None
        tasks = None if root is None else root.find("meta/project/tasks")
        if root is None or tasks is None:
            video = re.search(r"<source>([^<]+)<", text) or re.search(r"<name>([^<]+)<", text)
            return self.scrub_text(text) if self.keeps(self.owners.of_name(video[1]) if video else None) else ""
        for task in list(tasks):  # a project's export has several videos
            if not self.keeps(self.owners.of_row([task.findtext("source") or task.findtext("name") or ""], ())):
                tasks.remove(task)
                for element in [child for child in root if child.get("task_id") == task.findtext("id")]:
                    root.remove(element)
        return self.scrub_text(ElementTree.tostring(root, "unicode"))

    def _archive(self, archive: archives.Archive) -> bytes:
        """Filter each file as if it lay beside the ZIP. Pictures and files that cannot be unpacked are dropped."""
        with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as output:
            for path, data in archive.files:
                owners = map(self.owners.of_name, archives.names_in(path))
                row_filter = _RowFilter(
                    self.owners, next((owner for owner in owners if owner is not None), self.is_erased)
                )
                kept = row_filter.file(path, data)
                if row_filter.kept_rows or not (row_filter.erased_rows or row_filter.is_erased):
                    output.writestr(self.scrub_text(path), kept)
                    self.erased_rows, self.kept_rows = (
                        self.erased_rows + row_filter.erased_rows,
                        self.kept_rows + max(row_filter.kept_rows, 1),
                    )
                else:
                    self.erased_rows += 1
                self.is_scrubbed |= row_filter.is_scrubbed
        return saved.getvalue()


def _is_heading(cell: str) -> bool:
    return len(cell.split()) < 3 and bool(_CAPTURE_COLUMN.fullmatch(cell) or _HEADING.fullmatch(cell))


def _capture_names_in(value: Any, depth: int) -> Iterator[str]:
    """Yield the values that name an object's capture. Label Studio has them under `data`."""
    if isinstance(value, list):
        yield from (name for item in value for name in _capture_names_in(item, depth))
    elif isinstance(value, dict) and depth:
        for key, child in value.items():
            if isinstance(child, str | int) and _CAPTURE_COLUMN.fullmatch(key):
                yield str(child)
            elif isinstance(child, dict) and key in ("data", "task"):
                yield from _capture_names_in(child, depth if key == "task" else depth - 1)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(child)
    elif isinstance(value, str):
        yield value
