"""Reads a metadata spreadsheet, and matches its rows to captures."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import consent, custody, headings
from egodata_assets.capture.ingest.amend import Overrides, check_amendment
from egodata_assets.capture.ingest.discover import as_text
from egodata_assets.capture.ingest.headings import FILE_COLUMNS, KNOWN_COLUMNS, PERMISSIONS, Column
from egodata_assets.capture.ingest.implied_episodes import listing_for
from egodata_assets.capture.ingest.rows import SheetRow, read_row
from egodata_assets.core import settings
from egodata_assets.core.errors import BadDataError, UsageError, nearest, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.store import read_file
from egodata_assets.core.names import is_short_name, short_names
from egodata_assets.core.programs import Programs
from egodata_assets.core.programs.columns import IGNORE, OPPOSITES, heading_key
from egodata_assets.core.records.answers import read_answer
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.custody import Amendment, Doubt, Revision
from egodata_assets.core.records.rights import Right
from egodata_assets.core.tables import Cells, tables_in
from egodata_assets.core.workbooks import Gap

# Prefixes of the remarks that make a command fail.
HELD, UNUSED_NO = "Held for a person: ", "A no is not recorded: "
_HEADER_WITHIN = 30  # rows


@dataclass(frozen=True)
class Sheet:
    """A metadata spreadsheet, parsed into rows."""

    name: str
    tables: list[list[Cells]]  # as saved, to be read again with a program's columns
    columns: Mapping[str, str]  # the mappings given with `--column`
    rows: list[SheetRow]
    remarks: list[str]
    remembered: Mapping[str, str] = field(default_factory=dict)  # the mappings taken from programs


@dataclass
class Matches:
    """The overrides that a sheet gives each target, and the rows and targets left unmatched."""

    overrides: dict[str, Overrides] = field(default_factory=dict)  # by target
    unmatched: list[SheetRow] = field(default_factory=list)  # they fit no target
    without_row: list[str] = field(default_factory=list)
    placed_rows: frozenset[str] = frozenset()

    def of(self, target: str) -> Overrides:
        """Return a target's overrides. They always carry `placed_rows`, which may settle its earlier doubts."""
        return replace(self.overrides.get(target, Overrides()), placed_rows=self.placed_rows)

    def held(self) -> list[str]:
        """Return one remark for each doubt, naming the targets that it holds."""
        causes: dict[str, list[str]] = {}
        for target, given in self.overrides.items():
            for message in dict.fromkeys(doubt.message for doubt in given.doubts):
                causes.setdefault(message, []).append(target)
        return [f"{HELD}{some_of(targets)}. {message}" for message, targets in causes.items()]


def read_sheet(location: str, columns: Mapping[str, str] | None = None) -> Sheet:
    """Read a sheet far enough to match it to captures. `with_program_columns` then applies their programs' columns."""
    name, data = read_file(location)
    unread = Sheet(name, tables_in(name, data), columns or {}, [], [])
    top = (row for readings in unread.tables for cells in readings for _, row in cells.rows[:_HEADER_WITHIN])
    present = {heading_key(cell): cell for row in top for cell in row}
    for heading in (heading for heading in unread.columns if heading_key(heading) not in present):
        hint = f" The nearest is {present[meant]!r}." if (meant := nearest(heading_key(heading), present, 0.5)) else ""
        raise UsageError(f"--column names {heading!r}, and {name} has no such heading.{hint}")
    try:
        return _read(unread, {})
    except BadDataError:
        programs = _programs()
        for program in programs.files():
            with suppress(BadDataError):
                return _read(unread, programs.columns(program))
        raise


def with_program_columns(
    sheet: Sheet, targets: Mapping[str, Iterable[str]], program_of: Callable[[str], str], only: str | None = None
) -> tuple[Sheet, set[str]]:
    """Read the sheet again with the column mappings of its captures' programs. Return it and those programs."""
    given = match(sheet, targets).overrides or dict.fromkeys(targets, Overrides())
    names = {only or str(row.values.get("program") or program_of(target)) for target, row in given.items()}
    programs, remembered = _programs(), dict[str, str]()
    names &= programs.files().keys()
    explicit = {heading_key(heading) for heading in sheet.columns}
    for heading, key in (pair for name in sorted(names) for pair in programs.columns(name).items()):
        if remembered.setdefault(heading_key(heading), key) != key and heading_key(heading) not in explicit:
            raise BadDataError(
                f"{sheet.name}: the programs {some_of(sorted(names))} differ about the column `{heading}`. "
                "Give each a sheet of its own, or say what it means with --column."
            )
    return sheet if remembered == sheet.remembered else _read(sheet, remembered), names


def _programs() -> Programs:
    return Programs(settings.programs_folder(), ())


def _read(sheet: Sheet, remembered: Mapping[str, str]) -> Sheet:
    name = sheet.name
    mapped = {heading_key(heading): key for heading, key in (*remembered.items(), *sheet.columns.items())}
    tables = [
        [table_cells for cells in readings if (table_cells := _from_header(cells, mapped))] for readings in sheet.tables
    ]
    if not any(tables):
        raise BadDataError(
            f"{name}: no column says which capture a row is about. "
            'Head one `file` or `id`, or name it with --column "HEADING=file".'
        )
    rows, remarks = list[SheetRow](), list[str]()
    for readings, saved in zip(tables, sheet.tables, strict=True):
        title = f"{name}, tab {saved[0].tab}" if len(tables) > 1 else name
        if not readings:
            _refuse_if_it_says_no(saved[0], mapped, title)
            remarks += [f"{title}: it has no `file` or `id` column, and is not read."] * bool(saved[0].rows)
            continue
        table = max(readings, key=lambda cells: (_count_known(cells.rows[0][1], mapped), len(cells.rows[0][1])))
        if table.fault:
            raise BadDataError(table.fault)
        (line, header), *body = table.rows
        if Gap.FORMULA in table.unread.get(line, {}).values():
            raise BadDataError(f"{title}, line {line}: a heading {Gap.FORMULA}.")
        all_formulas = {later: list[str]() for later in table.unread if later > line}
        body = sorted(pair for pair in (all_formulas | dict(body)).items() if pair[1] != header)
        # A formula without a saved value could be any answer.
        marked = [
            ["?" if n in table.unread.get(at, ()) else cell for n, cell in enumerate(cells)] for at, cells in body
        ]
        columns = headings.read_columns(header, marked, mapped, f"{title}, line {line}")
        rows += [read_row(f"{title}, line {line}", columns, cells, table.unread.get(line, {})) for line, cells in body]
        remarks += _remarks(title, columns)
    return replace(sheet, rows=rows, remarks=remarks, remembered=remembered)


def _count_known(cells: Sequence[str], mapped: Mapping[str, str]) -> int:
    return sum(key in KNOWN_COLUMNS for key in headings.keys_of(cells, mapped))


def _from_header(cells: Cells, mapped: Mapping[str, str]) -> Cells | None:
    """Return the rows from the header on, skipping any title or notes above it. Return None without a header."""
    top = [row for _, row in cells.rows[:_HEADER_WITHIN]]
    headers = [n for n, row in enumerate(top) if {*FILE_COLUMNS, "id"}.intersection(headings.keys_of(row, mapped))]
    return (
        replace(cells, rows=cells.rows[max(headers, key=lambda n: _count_known(top[n], mapped)) :]) if headers else None
    )


def _refuse_if_it_says_no(tab: Cells, mapped: Mapping[str, str], title: str) -> None:
    """Raise if a tab that names no files may hold a refusal, which could not be applied to any capture."""
    for position, (_, header) in enumerate(tab.rows[:_HEADER_WITHIN]):
        for number, (heading, key) in enumerate(zip(header, headings.keys_of(header, mapped), strict=True)):
            below = [row[number] for _, row in tab.rows[position + 1 :] if row[number:] and row[number]]
            is_permission = key in PERMISSIONS or (key != IGNORE and headings.suspected_permission(heading, below))
            if is_permission and any(read_answer(cell) is (key in OPPOSITES) or key == "rights" for cell in below):
                raise BadDataError(
                    f"{title}: `{heading}` may hold a no, and no column says which capture a row is about. "
                    "Add a `file` column, "
                    "or record each no with `egodata rights withdraw` and remove the tab."
                )


def _remarks(title: str, columns: Sequence[Column]) -> Iterator[str]:
    if custom := [f"`{column.key}`" for column in columns if column.is_own and not column.suspected]:
        yield f"{title}: not manifest keys or rights, and kept as your own: {some_of(custom, 20)}."
    for column in columns:
        if key := headings.suggestion(column, columns):
            yield f"{title}: `{column.heading}` looks like the {key}. If it is, give {column.mapping(key)}."


def match(sheet: Sheet, targets: Mapping[str, Iterable[str]]) -> Matches:
    """Match rows to targets, given the paths and ids of each.

    A row may use any trailing part of a path, with or without its suffix.
    """
    exact: dict[str, set[str]] = {}
    loose: dict[str, set[str]] = {}
    for target, paths in targets.items():
        for path in paths:
            parts = path.split("/")
            for ending in ("/".join(parts[n:]) for n in range(len(parts))):
                exact.setdefault(ending, set()).add(target)
                for form in (ending, ending.removesuffix(PurePosixPath(ending).suffix)):
                    loose.setdefault(form.casefold(), set()).add(target)

    def fitting(name: str) -> set[str]:
        path = _as_path(name)
        return exact.get(path) or loose.get(path.casefold()) or set() if path else set()

    target_rows, unmatched, matched_tokens = dict[str, list[SheetRow]](), list[SheetRow](), set[str]()
    for row in sheet.rows:
        fits = [(name, candidates) for name in row.names if (candidates := fitting(name))]
        if not fits:
            unmatched.append(row)
            continue
        name, candidates = fits[0]
        for _, others in fits[1:]:  # a folder column can tell two files of one name apart
            candidates = candidates & others or candidates
        stem = PurePosixPath(_as_path(name)).stem.casefold()
        if len(candidates) > 1:
            message = f"{row.place}: {name!r} fits {len(candidates)} captures. Give more of its path."
            row = replace(row, overrides=Overrides(doubts=_doubts_about(row, message, _token(row, stem))))
        else:
            matched_tokens |= {_token(row, stem), _token(row, row.place)}
        for target in candidates:
            target_rows.setdefault(target, []).append(row)
    overrides = {target: _merge_rows(target_rows[target]) for target in targets if target in target_rows}
    return Matches(
        overrides, unmatched, [target for target in targets if target not in target_rows], frozenset(matched_tokens)
    )


def _as_path(name: str) -> str:
    return as_text(name).replace("\\", "/").removeprefix("./").rstrip("/")


def _token(row: SheetRow, mark: str) -> str:
    """Return a digest that identifies a row even after its file name is fixed: its content, and its line or stem."""
    return digest_of(mark, row.overrides.values, row.overrides.rights)[:16]


def _doubts_about(row: SheetRow, message: str, token: str, among: Collection[str] = ()) -> tuple[Doubt, ...]:
    """Return one doubt for each key of a row whose capture is not known."""
    given = row.overrides
    rights = [] if "rights" in given.values or given.refused == set(Right) else list(map(str, given.rights))
    keys = [*given.values, *rights, *(doubt.about[0] for doubt in given.doubts)]
    keys += ["rights"] * (given.refused == set(Right) and not set(PERMISSIONS).intersection(keys))
    keys = [key for key in dict.fromkeys(keys) if key in among or not among]
    return tuple(Doubt(about=(key, token), message=message) for key in keys)


def _merge_rows(rows: Sequence[SheetRow]) -> Overrides:
    """Merge the rows of one capture. Any refusal wins, and a value on which they differ becomes a doubt."""
    merged, first = Overrides(), dict[str, SheetRow]()
    for row in rows:
        for key, value in row.overrides.values.items():
            earlier = first.setdefault(key, row)
            if earlier.overrides.values[key] != value and key != "rights":
                message = f"{row.place} and {earlier.place} differ about `{key}`. Keep one."
                merged |= Overrides(doubts=(Doubt(about=(key,), message=message),))
        merged |= row.overrides
    in_doubt = {doubt.about[0] for doubt in merged.doubts}
    return replace(merged, values={key: value for key, value in merged.values.items() if key not in in_doubt})


def hold_without_row(matches: Matches, allowed: Collection[Right]) -> list[SheetRow]:
    """Hold every file that has no row if an unmatched row may refuse a right, and return such rows."""

    def is_lost(row: SheetRow) -> bool:
        """Return whether the row's refusal matters: a file without a row could have a right that it refuses."""
        refused = row.overrides.refused
        return row.says_no or bool(refused.intersection(allowed)) or bool(refused and matches.without_row)

    lost = [row for row in matches.unmatched if is_lost(row)]
    doubts = list[Doubt]()
    for row in lost:
        message = f"{row.place} may say no and fits no file, and this file has no row. Correct the name, or add a row."
        token = _token(row, row.place)
        doubts += _doubts_about(row, message, token, PERMISSIONS) or [Doubt(about=("consent", token), message=message)]
    matches.overrides |= dict.fromkeys(matches.without_row if doubts else (), Overrides(doubts=tuple(doubts)))
    return lost


def describe_unmatched(row: SheetRow) -> str:
    """Return the remark for a row that matches no capture."""
    return f"{row.place}: {''.join(row.names[:1])!r} fits no capture."


def paths_of(source: str, files: Iterable[str], manifests: Collection[str]) -> list[str]:
    """Return the paths by which a row may name a capture: its source, or any of its files."""
    folder = source if manifests else source.rpartition("/")[0]
    return [source, *(f"{folder}/{name}" for name in files)]


def for_captures(lake: Lake, sheet: Sheet, captures: Iterable[str]) -> tuple[Sheet, Matches, set[str]]:
    """Match a sheet to captures in the lake. Return the sheet, the matches and the captures' programs."""
    uploads = lake.map_by(lambda capture: lake.history(ledger.revisions(capture), Revision)[-1], captures)
    targets = {capture: [capture, *paths_of(r.source, r.files, r.manifests)] for capture, r in uploads.items()}

    # A short name counts only where it is nothing's id or path, so that it never makes one of those ambiguous.
    unplaced: dict[str, set[str]] = {}
    for name in (name for row in match(sheet, targets).unmatched for name in row.names):
        unplaced.setdefault(_dashed(name), set()).add(_as_path(name))
    for capture, public in lake.map_by(lambda one: _public_names(lake, one), targets if unplaced else ()).items():
        names = (*short_names(capture), *public)
        targets[capture] += (written for name in names for written in unplaced.get(_dashed(name), ()))

    def program_of(capture: str) -> str:
        loaded = custody.load(lake, capture)
        return loaded.manifest.program or loaded.default_program

    sheet, programs = with_program_columns(sheet, targets, program_of)
    return sheet, match(sheet, targets), programs


def _dashed(name: str) -> str:
    return "-".join(name.casefold().replace("_", " ").split())


def _public_names(lake: Lake, capture: str) -> list[str]:
    """Return a capture's id in exports, and its episode's if it has just one."""
    state = ledger.current_state(lake, capture)[1]
    if not state:
        return []
    return [state.public_id, *(episode.id for episode in state.episodes if state.attempts == 1)]


def amendments_from(lake: Lake, sheet: Sheet, captures: Iterable[str]) -> tuple[dict[str, Overrides], list[str]]:
    """Return each capture's overrides, and remarks. A bad row holds only its own captures."""
    sheet, matches, _ = for_captures(lake, sheet, captures)
    public = lake.map_by(lambda capture: _public_names(lake, capture), matches.overrides)
    matches.overrides = {
        capture: _validated_row(lake, capture, row, sheet, public[capture])
        for capture, row in matches.overrides.items()
    }
    unmatched = [
        UNUSED_NO * bool(row.says_no or row.overrides.refused) + describe_unmatched(row) for row in matches.unmatched
    ]
    if not matches.overrides:
        raise BadDataError(f"Nothing was amended.\n{some_of(unmatched or [f'{sheet.name} has no rows.'], 20, '\n')}")
    changes = {capture: matches.of(capture) for capture in matches.overrides}
    open_doubts = lake.map_by(
        lambda one: consent.open_doubts(lake, one, lake.history(ledger.amendments(one), Amendment)), matches.without_row
    )
    for capture, doubts in open_doubts.items():
        if freed := matches.of(capture).against(doubts):
            changes[capture] = freed
    return changes, [*sheet.remarks, *unmatched, *matches.held()]


def _validated_row(lake: Lake, capture: str, row: Overrides, sheet: Sheet, other_names: Collection[str]) -> Overrides:
    """Return the row, or only its refusals and some doubts if it would make the capture's manifest invalid."""
    before = custody.load(lake, capture)
    if (written := str(row.values.get("id", capture))) != capture and (
        written in other_names or is_short_name(written, capture)
    ):  # it names the capture, and does not rename it
        row = replace(row, values={key: value for key, value in row.values.items() if key != "id"})
    try:
        listing = listing_for(lake, before, row.values, "")
        after = custody.load(lake, capture, [*listing, row.as_amendment("amend", "", "", before.number)])
        check_amendment(before, after, row)
    except BadDataError as error:
        keys = ["id"] if row.values.get("id", capture) != capture else sorted(row.values.keys() - {"id"})
        doubts = [Doubt(about=(key,), message=f"Its row in {sheet.name} is not used: {error}") for key in keys]
        return Overrides.refusing(row.refused) | Overrides(doubts=(*row.doubts, *doubts))
    return row
