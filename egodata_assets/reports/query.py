"""The lake's catalog as polars tables, and SQL over them. Nothing here writes to the lake."""

import json
import re
from collections.abc import Callable

import polars as pl

from egodata_assets.core.errors import UsageError, nearest
from egodata_assets.core.lake import open_lake
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import latest
from egodata_assets.reports.funnel import Funnel
from egodata_assets.reports.stages import Stage

_ALWAYS = ("task", "contributor", "session", "environment", "device", "protocol_version")
_OF_A_CAPTURE = ("id", "program", "disposition", "reason", "eligible", "blockers", "rights", "privacy", "annotation")
_COUNTED = ("episodes", "labels", "holding", "repairs", "unverified", "public_id", "arrived_at", "judged_at")
_FILE_READERS = ("read_csv", "read_ipc", "read_json", "read_parquet")  # the table functions of polars
_COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/", re.DOTALL)
_TEXT, _WHOLE = pl.String(), pl.Int64()


def _seconds(ns: pl.Expr) -> pl.Expr:
    """To the microsecond, or 60 frames at 30 fps would be just under 2."""
    return (ns / NS_PER_S).round(6)


def _captures(funnel: Funnel) -> pl.DataFrame:
    """A row for each capture, with its verdict and a column for each plain key of any manifest."""
    rows = funnel.backlog.table
    own = rows.select(
        *_OF_A_CAPTURE,
        *_COUNTED,
        duration_s=_seconds(pl.col("duration_ns")),
        stale=pl.col("id").is_in(list(funnel.backlog.stale)),
    ).with_columns(pl.col("eligible") & ~pl.col("id").is_in(list(funnel.lapsed)))
    keys = [json.loads(each) for each in rows["keys"]]
    names = dict.fromkeys([*_ALWAYS, *sorted({name for each in keys for name in each} - {"id", "program"})])
    for name in names:
        column = name
        while column in own or (column != name and column in names):
            column = f"stated_{column}"
        own = own.with_columns(pl.Series(column, [each.get(name) for each in keys], _TEXT))
    return own


def _episodes(funnel: Funnel) -> pl.DataFrame:
    """A row for each episode that passed the automated checks, with the last stage of the funnel that it reached."""
    rows = funnel.backlog.table.filter(pl.col("episodes") > 0).select("program", "episode_rows", capture="id")
    stages = _funnel(funnel).select("capture", "stage", id="episode")
    keys = _captures(funnel).select("contributor", "session", "environment", "device", capture="id")
    return (
        rows.explode("episode_rows", empty_as_null=False)
        .unnest("episode_rows")
        .with_columns(duration_s=_seconds(pl.col("end_ns") - pl.col("start_ns")))
        .join(stages, on=("capture", "id"), how="left", maintain_order="left")
        .join(keys, on="capture", how="left", maintain_order="left")
        .select("id", "capture", pl.exclude("id", "capture"))
    )


def _funnel(funnel: Funnel) -> pl.DataFrame:
    """Every recorded second, once: the stage that it reached, and why it came no further."""
    stage = pl.col("reached").replace_strict({each.number: str(each) for each in Stage}, return_dtype=_TEXT)
    return funnel.table.with_columns(stage=stage, duration_s=_seconds(pl.col("duration_ns"))).drop("duration_ns")


def _releases(funnel: Funnel) -> pl.DataFrame:
    """A row for each version."""
    rows = [
        (
            str(each.name),
            plan.program,
            plan.version,
            funnel.state_of(each),
            latest.pointed_at(funnel.lake, plan.program) == plan.version,
            plan.digest,
            len(plan.episodes),
            each.path,
        )
        for each in funnel.releases
        for plan in [each.record.result.plan]
    ]
    schema = dict.fromkeys(("release", "program", "version", "state"), _TEXT) | {"latest": pl.Boolean()}
    return pl.DataFrame(rows, schema | {"digest": _TEXT, "episodes": _WHOLE, "path": _TEXT}, orient="row")


def _released(funnel: Funnel) -> pl.DataFrame:
    """A row for each episode of each version, with its split and its `episode_index` in that split's LeRobot export."""
    rows = [
        (str(release.name), each.id, each.capture, str(each.split), each.task, each.index, each.frames)
        for release in funnel.releases
        for each in release.record.result.plan.episodes
    ]
    schema = dict.fromkeys(("release", "episode", "capture", "split", "task"), _TEXT)
    return pl.DataFrame(rows, schema | {"episode_index": _WHOLE, "frames": _WHOLE}, orient="row")


def _trials(funnel: Funnel) -> pl.DataFrame:
    """A row for each evaluation trial that was reported, with its conditions as JSON."""
    rows = [
        (
            run.name,
            f"{run.program}@{run.version}",
            e.id,
            str(e.outcome),
            e.failure,
            json.dumps(e.conditions),
            e.interventions,
        )
        for run in funnel.runs
        for e in run.trials
    ]
    schema = dict.fromkeys(("run", "release", "trial", "outcome", "failure", "conditions"), _TEXT)
    return pl.DataFrame(rows, schema | {"interventions": _WHOLE}, orient="row")


TABLES: dict[str, Callable[[Funnel], pl.DataFrame]] = {
    make.__name__.lstrip("_"): make for make in (_captures, _episodes, _funnel, _releases, _released, _trials)
}


def table(name: str, lake: str | None = None) -> pl.DataFrame:
    """`lake` is a folder or s3://bucket/prefix, and by default the one that commands use."""
    if name not in TABLES:
        raise UsageError(f"There is no table {name!r}. The tables are {', '.join(TABLES)}.")
    with open_lake(lake) as opened:
        return TABLES[name](Funnel(opened, user_programs()))


def sql(statement: str, lake: str | None = None) -> pl.DataFrame:
    """In the SQL of polars. Only the tables that it names are read."""
    words = re.findall(r"\w+", statement.lower())
    # Wherever the word stands, so that no quote or comment can hide it.
    if reader := next((each for each in words if each in _FILE_READERS), None):
        raise UsageError(f"A query reads the lake's tables, and no file or address. Take `{reader}` out.")
    first = re.findall(r"\w+", _COMMENT.sub(" ", statement.lower()))[:1]
    if first not in (["select"], ["with"], ["table"], ["from"], ["values"]):
        raise UsageError('A query only reads. Write one SELECT, as in "SELECT id, disposition FROM captures".')
    with open_lake(lake) as opened:
        funnel = Funnel(opened, user_programs())
        tables = {name: make(funnel) for name, make in TABLES.items() if name in words}
    try:
        return pl.SQLContext(tables).execute(statement, eager=True)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).splitlines()[0].partition("; valid columns")[0].rstrip(".")
        known = [*TABLES, *(column for each in tables.values() for column in each.columns)]
        named = re.search(r"""["']([^"']+)["']""", cause)
        meant = nearest(named[1], known, cutoff=0.6) if named else None
        hint = f" The nearest is `{meant}`." if named and meant not in (None, named[1]) else ""
        raise UsageError(f"The query cannot run: {cause}.{hint} `egodata query` alone lists the tables.") from None
