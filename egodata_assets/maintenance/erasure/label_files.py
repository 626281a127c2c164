"""Takes the erased captures' rows out of a label file, whether or not it can be imported, and keeps all others."""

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

_NAMES_A_CAPTURE = re.compile(r"(?i)\W*(capture|video|clip|file|recording)([\W_]*(id|uid|url|name|upload))?\W*")
_HEADING = re.compile(r"(?i)\W*(start|end|stop|text|narration|label)([\W_].*)?")
_HEADER_WITHIN_ROWS = 10
_THEIRS = "\0"  # no capture has this id


class Owners:
    """Says whose a row is: True for an erased capture's, False for another's, and None if it does not say."""

    def __init__(self, traces: Traces, kept: dict[str, Collection[str]], contributor: Mentions) -> None:
        """`kept` has the names of each remaining capture's files."""
        rows = [(capture, capture, list(map(catalog.name_of_video, files))) for capture, files in kept.items()]
        rows += [(capture, capture, []) for capture in traces.ids]
        rows.append((_THEIRS, _THEIRS, list(traces.videos)))
        schema = {"id": pl.String(), "public_id": pl.String(), "files": pl.List(pl.String())}
        table = pl.DataFrame(rows, schema, orient="row").with_columns(disposition=pl.lit("accept"))
        self._directory, self._erased = Directory(table, ()), {*traces.ids, _THEIRS}
        self._traces = traces
        telling = (capture for capture in traces.ids if not is_ordinary(capture))
        self._names = (contributor, Mentions(telling, [*traces.spared, *kept]))
        self.of_name = lru_cache(maxsize=2**14)(self._of_name)

    def _of_name(self, written: str) -> bool | None:
        """Of a capture's id or a video's name, in the lake or not."""
        if captures := self._directory.captures(written.strip()):
            return captures <= self._erased
        return True if any(names.is_in(written) for names in self._names) else None

    def of_row(self, named: Sequence[str], cells: Iterable[str]) -> bool | None:
        """`named` are the cells that say which capture it is about. With none, any cell that is one word may."""
        if named := [cell for cell in named if cell.strip()]:
            answers = set(map(self.of_name, named))
            return True in answers and False not in answers
        answers = {self.of_name(cell) for cell in cells if re.fullmatch(r"\S*[^\W\d]\S*|.+\.\w{3,4}", cell.strip())}
        return False if False in answers else True if True in answers else None

    def hidden(self, text: str) -> str:
        return self._traces.hidden(text)


def without_theirs(name: str, data: bytes, owners: Owners, is_theirs: bool | None) -> bytes | None:
    """Return what stays of a file, or None if nothing does. `is_theirs` holds for rows that name no capture."""
    if is_theirs and _is_about_one_video(name, data, owners):
        return None
    sieve = _Sieve(owners, is_theirs)
    kept = sieve.file(name, data)
    if not sieve.others and (sieve.theirs or is_theirs):
        return None
    return kept if sieve.theirs or sieve.is_reworded else data


def _is_about_one_video(name: str, data: bytes, owners: Owners) -> bool:
    """A tool may call its one video anything, and an import then goes by the file's name."""
    with suppress(BadDataError):
        file = read_labels(name, data)
        videos = {*(draft.video for draft in file.drafts), *(work.video for work in file.works)} - {None}
        is_from_a_tool = not (file.on_master_clock or file.is_corpus or file.faults)
        return is_from_a_tool and len(videos) == 1 and owners.of_name(str(videos.pop())) is None
    return False


@dataclass
class _Sieve:
    owners: Owners
    is_theirs: bool | None
    theirs: int = 0
    others: int = 0
    is_reworded: bool = False

    def keeps(self, is_theirs: bool | None) -> bool:
        goes = bool(self.is_theirs if is_theirs is None else is_theirs)
        self.theirs, self.others = self.theirs + goes, self.others + (not goes)
        return not goes

    def _owner(self, named: Sequence[str], cells: Iterable[str]) -> bool | None:
        """In a file that is about another's capture, their name in some cell does not make the row theirs."""
        return self.owners.of_row(named, () if self.is_theirs is False else cells)

    def hidden(self, text: str) -> str:
        hidden = self.owners.hidden(text)
        self.is_reworded |= hidden != text
        return hidden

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
            text = data.decode(encoding := "latin-1")  # which gives every byte back
        head = text.lstrip()[:4096]
        if head.startswith("<"):
            return self._xml(text).encode(encoding, "xmlcharrefreplace")
        if subtitles.has_cues(head) or name.lower().endswith((".srt", ".vtt")):
            return self.hidden(text).encode(encoding)
        return (self._json(text) if head.startswith(("{", "[")) else self._table(text)).encode(encoding)

    # Rows of cells

    def _kept_rows(self, rows: Sequence[Sequence[str]]) -> list[bool]:
        top = next((n for n, row in enumerate(rows[:_HEADER_WITHIN_ROWS]) if any(map(_is_heading, row))), -1)
        columns = [n for n, cell in enumerate(rows[top] if top >= 0 else ()) if _NAMES_A_CAPTURE.fullmatch(cell)]
        kept, last = [], None
        for number, row in enumerate(rows):
            if number <= top or not any(cell.strip() for cell in row):
                kept.append(True)
                continue
            owner = self._owner([row[n] for n in columns if n < len(row)], row)
            is_a_fragment = top >= 0 and len(row) < len(rows[top]) - 1  # the rest of a cell that lacks its quotes
            last = last if owner is None and is_a_fragment else owner
            kept.append(self.keeps(last))
        return kept

    def _table(self, text: str) -> str:
        """The rows that stay keep their very bytes."""
        lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)
        separator = max(SEPARATORS, key=lambda each: sum(each in line for line in lines[:_HEADER_WITHIN_ROWS]))
        rows, written, first = [], [], 0
        while first < len(lines):
            reader = csv.reader((lines[n] for n in range(first, len(lines))), delimiter=separator, strict=True)
            try:
                row, length = next(reader), reader.line_num
            except csv.Error:  # a quote that is not closed must not take other people's rows with it
                row, length = lines[first].replace('"', "").strip().split(separator), 1
            rows.append(row)
            written.append("".join(lines[first : (first := first + length)]))
        return "".join(self.hidden(row) for row, kept in zip(written, self._kept_rows(rows), strict=True) if kept)

    def _workbook(self, name: str, data: bytes) -> bytes:
        """Write the rows that stay to a new workbook, so that no comment or property keeps what was removed."""
        import openpyxl

        book, saved = openpyxl.Workbook(), io.BytesIO()
        book.remove(book.worksheets[0])
        for old in read_workbook(name, data):
            sheet, removed = book.create_sheet(re.sub(r"[][]", "", self.hidden(old.title))[:31]), 0
            texts = [["" if cell.value is None else str(cell.value) for cell in row] for row in old.rows.values()]
            for (number, row), is_kept in zip(old.rows.items(), self._kept_rows(texts), strict=True):
                removed += not is_kept
                for column, cell in enumerate(row if is_kept else (), start=1):
                    if cell.value is not None:
                        written = sheet.cell(number - removed, column, cell.value)
                        written.number_format = cell.number_format
                        if isinstance(cell.value, str):
                            written.value, written.data_type = self.hidden(cell.value), "s"
        properties = openpyxl.load_workbook(io.BytesIO(data), read_only=True).properties
        book.properties.creator = self.hidden(properties.creator or "")
        book.properties.lastModifiedBy = self.hidden(properties.lastModifiedBy or "")
        book.save(saved)
        return saved.getvalue()

    # JSON

    def _json(self, text: str) -> str:
        try:
            values = json.loads(text)
        except (ValueError, RecursionError):
            return "".join(self._json_pieces(text))
        if isinstance(values, dict) and (named := [each for each in _named_in(values, depth=2) if each.strip()]):
            return self._piece(values, text) if self.keeps(self.owners.of_row(named, ())) else ""
        return json.dumps(self._hidden_json(self._pruned(values)), indent=1)

    def _pruned(self, values: Any) -> Any:
        """A list of rows or tasks, an object by video as Ego4D's is, or an object around either."""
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
        return self.keeps(self._owner(list(_named_in(item, depth=3)), _texts_in(item)))

    def _json_pieces(self, text: str) -> Iterator[str]:
        """Of JSON Lines, or of a list that is damaged: each object that can be read, and each line that cannot."""
        decoder, done = json.JSONDecoder(), 0
        while (start := text.find("{", done)) >= 0:
            yield self.hidden(text[done:start])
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
        yield self.hidden(text[done:])

    def _piece(self, item: Any, written: str) -> str:
        if isinstance(item, dict):
            return written if (hidden := self._hidden_json(item)) == item else json.dumps(hidden)
        return self.hidden(written)

    def _hidden_json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._hidden_json(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self._hidden_json, value))
        return self.hidden(value) if isinstance(value, str) else value

    # CVAT

    def _xml(self, text: str) -> str:
        try:
            root = None if "<!DOCTYPE" in text else ElementTree.fromstring(re.sub(r"^\s*<\?xml[^>]*>", "", text))
        except ElementTree.ParseError:
            root = None
        tasks = None if root is None else root.find("meta/project/tasks")
        if root is None or tasks is None:
            video = re.search(r"<source>([^<]+)<", text) or re.search(r"<name>([^<]+)<", text)
            return self.hidden(text) if self.keeps(self.owners.of_name(video[1]) if video else None) else ""
        for task in list(tasks):  # a project's export has several videos
            if not self.keeps(self.owners.of_row([task.findtext("source") or task.findtext("name") or ""], ())):
                tasks.remove(task)
                for element in [each for each in root if each.get("task_id") == task.findtext("id")]:
                    root.remove(element)
        return self.hidden(ElementTree.tostring(root, "unicode"))

    def _archive(self, archive: archives.Archive) -> bytes:
        """Each file is sifted as if it lay beside the ZIP. Pictures, and what cannot be unpacked, are not kept."""
        with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as written:
            for path, data in archive.files:
                owners = map(self.owners.of_name, archives.names_in(path))
                sieve = _Sieve(self.owners, next((each for each in owners if each is not None), self.is_theirs))
                kept = sieve.file(path, data)
                if sieve.others or not (sieve.theirs or sieve.is_theirs):
                    written.writestr(self.hidden(path), kept)
                    self.theirs, self.others = self.theirs + sieve.theirs, self.others + max(sieve.others, 1)
                else:
                    self.theirs += 1
                self.is_reworded |= sieve.is_reworded
        return saved.getvalue()


def _is_heading(cell: str) -> bool:
    return len(cell.split()) < 3 and bool(_NAMES_A_CAPTURE.fullmatch(cell) or _HEADING.fullmatch(cell))


def _named_in(value: Any, depth: int) -> Iterator[str]:
    """The values that say which capture an object is about. Label Studio has them under `data`."""
    if isinstance(value, list):
        yield from (name for item in value for name in _named_in(item, depth))
    elif isinstance(value, dict) and depth:
        for key, each in value.items():
            if isinstance(each, str | int) and _NAMES_A_CAPTURE.fullmatch(key):
                yield str(each)
            elif isinstance(each, dict) and key in ("data", "task"):
                yield from _named_in(each, depth if key == "task" else depth - 1)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)
    elif isinstance(value, str):
        yield value
