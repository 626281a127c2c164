"""Stores searches under a name, and finds the episodes that `--where search=NAME` stands for."""

from collections.abc import Mapping
from contextlib import suppress

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture import rights
from egodata_assets.capture.ingest import custody
from egodata_assets.core.errors import BadDataError, EgodataError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import is_name
from egodata_assets.core.records.manifest import manifest_key
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.search import SavedSearch, SearchOrigin
from egodata_assets.core.records.time import HALF_MS_NS
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.installed import user_programs

FOLDER = "decisions/searches"
KEY = "search"
RIGHTS_COLUMNS = ("id", "program", "rights", "withdrawn", "tied")


def log_of(name: str) -> str:
    """Return the key of the log of what was saved under a name. Its last entry is in force."""
    return f"{FOLDER}/{name}"


def names(lake: Lake) -> list[str]:
    """Return the names of the saved searches."""
    return [name for name in lake.store.folders(FOLDER) if is_name(name)]


def latest(lake: Lake, name: str) -> tuple[int, SavedSearch] | None:
    """Return the number and the record of the search in force under a name, if there is one."""
    number = lake.last_number(log_of(name)) if is_name(name) else 0
    return (number, lake.require(lake.numbered(log_of(name), number), SavedSearch)) if number else None


def origin_of(lake: Lake, where: Mapping[str, str]) -> SearchOrigin | None:
    """Return the saved search that a filter names, if it names one."""
    name = next((value.strip() for key, value in where.items() if manifest_key(key) == KEY), "")
    if not (saved := latest(lake, name)):
        return None
    return SearchOrigin(number=saved[0], **saved[1].model_dump(exclude={"moments", "by"}))


def unknown(lake: Lake, name: str) -> EgodataError:
    """Build the error for a name under which nothing is saved."""
    known = f"Those saved are: {some_of(saved, 10)}. " if (saved := names(lake)) else ""
    return EgodataError(f"No search is saved as {name!r}. {known}`egodata search TEXT --save NAME` saves one.")


def rights_of(programs: Programs, name: str) -> set[Right]:
    """Return the rights whose loss keeps a program's capture out of searches."""
    needed = {Right.RECORD, Right.RETAIN}
    with suppress(BadDataError):  # `status` reports broken programs
        needed |= {*program.rights_for()} if (program := programs.find(name)) else set()
    return needed


def lacks_rights(table: pl.DataFrame, programs: Programs) -> pl.Expr:
    """Return an expression that is true for the catalog's captures that rights keep out of every search.

    They lack `record` or `retain`, or have lost a right that their program needs.
    """

    def has(column: str, right: Right) -> pl.Expr:
        return pl.col(column).list.contains(str(right))

    barred = ~(has("rights", Right.RECORD) & has("rights", Right.RETAIN))
    for name in table["program"].unique():
        for right in rights_of(programs, name):
            is_lost = (has("withdrawn", right) | pl.col("tied")) & ~has("rights", right)
            barred |= (pl.col("program") == name) & is_lost
    return barred


def episodes_of(lake: Lake, search: SavedSearch) -> dict[str, frozenset[str] | None]:
    """Return by capture the episodes that hold a search's moments today, or None where all of them do.

    Moments are matched by footage and time, so they outlast trims, cuts and new episode names.
    """
    table = catalog.read(lake, (*RIGHTS_COLUMNS, "rights_until", "footage", "episode_rows", "dropped"))
    spans: dict[tuple[str, str | None], list[tuple[int, int]]] = {}
    for moment in search.moments:
        spans.setdefault((moment.capture, moment.footage), []).append((moment.start_ns, moment.end_ns))
    rows = table.filter(pl.col("id").is_in([capture for capture, _ in spans]), ~lacks_rights(table, user_programs()))
    rows = rows.filter(~pl.col("id").is_in(_newly_barred(lake, rows)))
    chosen: dict[str, frozenset[str] | None] = {}
    for capture, footage, kept, dropped in rows.select("id", "footage", "episode_rows", "dropped").iter_rows():
        bounds = {episode["id"]: (episode["start_ns"], episode["end_ns"]) for episode in (*kept, *dropped)}
        found = spans.get((capture, footage), ())
        if ids := frozenset(name for name, own in bounds.items() if any(_overlaps(own, span) for span in found)):
            chosen[capture] = None if len(ids) == len(bounds) else ids
    return chosen


def _newly_barred(lake: Lake, rows: pl.DataFrame) -> list[str]:
    """Return the captures that have lost a right since their verdict."""
    changed = rows.filter(pl.col("id").is_in([*staleness.expired(rows), *staleness.pending(lake)]))
    programs = user_programs()

    def is_barred(row: tuple[str, ...]) -> bool:
        capture, program = row
        manifest, days = custody.load(lake, capture).manifest, rights.retention_days(programs, program)
        now = rights.eligibility(lake, capture, manifest, (), days)
        return bool({*now.lapsed, *now.withdrawn} & rights_of(programs, program))

    answers = lake.map_by(is_barred, changed.select("id", "program").iter_rows())
    return [capture for (capture, _), is_so in answers.items() if is_so]


def _overlaps(one: tuple[int, int], other: tuple[int, int]) -> bool:
    """Return whether two spans share over a quarter of the shorter one. Neighbouring episodes may overlap slightly."""
    shared_ns = min(one[1], other[1]) - max(one[0], other[0])
    return shared_ns > max(min(one[1] - one[0], other[1] - other[0]) / 4, HALF_MS_NS)
