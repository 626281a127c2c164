"""Exposes the lake's catalog as Polars tables, and runs SQL over them. Nothing here writes to the lake."""

import json
import re
from collections.abc import Callable, Iterable, Sequence

import polars as pl

from egodata_assets import catalog
from egodata_assets.core.errors import UsageError, nearest
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.curation import score_table
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.installed import user_programs
from egodata_assets.release import latest
from egodata_assets.reports.columns import entries_of, manifest_values
from egodata_assets.reports.funnel import FUNNEL_COLUMNS, Funnel
from egodata_assets.reports.funnel_stages import Stage
from egodata_assets.reports.hands import episode_shares
from egodata_assets.reports.scores import scores_for_sql

_DEFAULT_KEYS = ("task", "contributor", "session", "environment", "device", "protocol_version", "dataset")
_VERDICT_COLUMNS = ("id", "program", "disposition", "reason", "eligible", "blockers", "rights", "privacy", "annotation")
_DETAIL_COLUMNS = ("episodes", "labels", "holding", "repairs", "unverified", "public_id", "arrived_at", "judged_at")
_FILE_READERS = ("read_csv", "read_ipc", "read_json", "read_parquet")  # the table functions of polars
_COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/", re.DOTALL)
_TEXT, _INTEGER = pl.String(), pl.Int64()
_STAGE = pl.col("reached").replace_strict({stage.number: str(stage) for stage in Stage}, return_dtype=_TEXT)
_CAPTURE_COLUMNS = (*_VERDICT_COLUMNS, *_DETAIL_COLUMNS, "duration_ns", "keys")
# The catalog's columns that each table is made from, besides those that tell what is stale.
_READS: dict[str, Sequence[str]] = {
    "captures": _CAPTURE_COLUMNS,
    "episodes": FUNNEL_COLUMNS,
    "dropped": (*FUNNEL_COLUMNS, "dropped"),
    "funnel": FUNNEL_COLUMNS,
    "hands": ("keys", "hands"),
    "scores": score_table.CATALOG_COLUMNS,
}


def _seconds(ns: pl.Expr) -> pl.Expr:
    """Convert to seconds, rounded to the microsecond so that 60 frames at 30 fps are exactly 2."""
    return (ns / NS_PER_S).round(6)


def _captures(funnel: Funnel) -> pl.DataFrame:
    """A row for each capture, with its verdict and a column for each top-level key that any manifest states."""
    rows = funnel.backlog.table
    captures = rows.select(
        *_VERDICT_COLUMNS,
        *_DETAIL_COLUMNS,
        duration_s=_seconds(pl.col("duration_ns")),
        stale=pl.col("id").is_in(list(funnel.backlog.stale)),
    ).with_columns(pl.col("eligible") & ~pl.col("id").is_in(list(funnel.without_rights)))
    stated = _stated(rows["keys"])
    names = dict.fromkeys([*_DEFAULT_KEYS, *sorted(stated.keys() - {"id", "program"})])
    columns = {column.name: column for column in captures}
    for name in names:
        column = name
        while column in columns or (column != name and column in names):
            column = f"stated_{column}"
        columns[column] = stated[name] if name in stated else pl.repeat(None, len(rows), dtype=_TEXT, eager=True)
    return pl.DataFrame(columns)


def _stated(keys: pl.Series) -> dict[str, pl.Series]:
    """Return a column for each key that any manifest states."""
    return (
        {key.name: key for key in keys.str.json_decode(infer_schema_length=None).struct.unnest()} if len(keys) else {}
    )


def _episodes(funnel: Funnel) -> pl.DataFrame:
    """A row for each episode that passed the automated checks, with the last stage of the funnel that it reached."""
    rows, episodes = funnel.backlog.table, entries_of(funnel.backlog.table["episode_rows"])
    stages = funnel.table.select("capture", id="episode", stage=_STAGE).drop_nulls("id")
    keys = manifest_values(rows["keys"], ("contributor", "session", "environment", "device", "dataset"))
    return (
        rows.select("program", capture="id")[episodes["row"]]
        .hstack(episodes.drop("row"))
        .with_columns(duration_s=_seconds(pl.col("end_ns") - pl.col("start_ns")))
        .join(stages, on=("capture", "id"), how="left", maintain_order="left")
        .hstack(keys[episodes["row"]])
        .select("id", "capture", pl.exclude("id", "capture"), is_released=_is_released(funnel))
    )


def _dropped(funnel: Funnel) -> pl.DataFrame:
    """A row for each episode that a person dropped, with who, why and when."""
    rows = funnel.backlog.table.select("program", "dropped", capture="id").filter(pl.col("dropped").list.len() > 0)
    return (
        rows.explode("dropped", empty_as_null=False)
        .unnest("dropped")
        .with_columns(duration_s=_seconds(pl.col("end_ns") - pl.col("start_ns")))
        .select("id", "capture", "program", "task", "outcome", "duration_s", "why", dropped_by="by", dropped_at="at")
        .with_columns(is_released=_is_released(funnel))
    )


def _is_released(funnel: Funnel) -> pl.Expr:
    """Whether an approved version holds the episode, whatever has been decided about it since."""
    rows = pl.concat([funnel.table, funnel.only_in_releases]).select("capture", "episode", "reached")
    rows = rows.filter(pl.col("reached") >= Stage.RELEASED.number)
    return pl.format("{}/{}", "capture", "id").is_in((rows["capture"] + "/" + rows["episode"]).implode())


def _funnel(funnel: Funnel) -> pl.DataFrame:
    """Every recorded second, counted once, with the last stage that it reached and why it stopped there."""
    return funnel.table.with_columns(stage=_STAGE, duration_s=_seconds(pl.col("duration_ns"))).drop("duration_ns")


def _hands(funnel: Funnel) -> pl.DataFrame:
    """A row for each episode that was searched for hands, held or not, with the share of its steps that show one."""
    return episode_shares(funnel.backlog.table)


def _releases(funnel: Funnel) -> pl.DataFrame:
    """A row for each version."""
    rows = [
        (
            str(release.name),
            plan.program,
            plan.version,
            funnel.state_of(release),
            latest.current_version(funnel.lake, plan.program) == plan.version,
            plan.digest,
            len(plan.episodes),
            release.path,
        )
        for release in funnel.releases
        for plan in [release.record.result.plan]
    ]
    schema = dict.fromkeys(("release", "program", "version", "state"), _TEXT) | {"latest": pl.Boolean()}
    return pl.DataFrame(rows, schema | {"digest": _TEXT, "episodes": _INTEGER, "path": _TEXT}, orient="row")


def _released(funnel: Funnel) -> pl.DataFrame:
    """A row for each episode of each version, with its split and its `episode_index` in that split's LeRobot export."""
    texts = dict.fromkeys(("release", "episode", "capture", "split", "task"), _TEXT)
    schema = texts | {"episode_index": _INTEGER, "frames": _INTEGER}
    parts = (
        release.record.result.plan.episodes.table.with_columns(
            release=pl.lit(str(release.name)), episode="id", episode_index="index"
        ).select(pl.col(name).cast(dtype) for name, dtype in schema.items())
        for release in funnel.releases
    )
    return pl.concat([pl.DataFrame(schema=schema), *parts])


def _trials(funnel: Funnel) -> pl.DataFrame:
    """A row for each evaluation trial that was reported, with its conditions as JSON."""
    rows = [
        (
            run.name,
            f"{run.program}@{run.version}",
            trial.id,
            str(trial.outcome),
            trial.failure,
            json.dumps(trial.conditions),
            trial.interventions,
        )
        for run in funnel.runs
        for trial in run.trials
    ]
    schema = dict.fromkeys(("run", "release", "trial", "outcome", "failure", "conditions"), _TEXT)
    return pl.DataFrame(rows, schema | {"interventions": _INTEGER}, orient="row")


_BUILT_IN: dict[str, Callable[[Funnel], pl.DataFrame]] = {
    make.__name__.lstrip("_"): make
    for make in (_captures, _episodes, _dropped, _funnel, _hands, _releases, _released, _trials)
} | {"scores": scores_for_sql}


def tables() -> dict[str, Callable[[Funnel], pl.DataFrame]]:
    """Return how to make each table, by its name. Each installed analyzer adds one."""
    from egodata_assets.analyzers.registry import estimators
    from egodata_assets.reports.analyzer_tables import analyzer_table

    analyzers = {f"analyzer_{name}": analyzer_table(analyzer) for name, analyzer in estimators().items()}
    return _BUILT_IN | analyzers


def funnel_for(lake: Lake, names: Iterable[str]) -> Funnel:
    """Return a view of the lake that reads only what these tables need."""
    return Funnel(lake, user_programs(), columns=["id", *(column for name in names for column in _READS.get(name, ()))])


def columns(lake: Lake) -> dict[str, list[str]]:
    """Return each table's columns, by its name. Only those of `captures` depend on what the lake has."""
    empty = Funnel(lake, user_programs(), staleness.Backlog(catalog.SCHEMA.to_frame(), {}, []))
    funnels = {"captures": funnel_for(lake, ["captures"])}
    return {name: make(funnels.get(name, empty)).columns for name, make in tables().items()}


def table(name: str, lake: str | None = None) -> pl.DataFrame:
    """Return one table. `lake` is a folder or s3://bucket/prefix, and defaults to the command line's lake."""
    if name not in tables():
        raise UsageError(f"There is no table {name!r}. The tables are {', '.join(tables())}.")
    with open_lake(lake) as opened:
        return tables()[name](funnel_for(opened, [name]))


def sql(statement: str, lake: str | None = None) -> pl.DataFrame:
    """Run a read-only query in Polars' SQL dialect. Only the tables that it names are read."""
    words = re.findall(r"\w+", statement.lower())
    # Matched anywhere in the text, so that no quote or comment can hide it.
    if reader := next((word for word in words if word in _FILE_READERS), None):
        raise UsageError(f"A query can read only the lake's tables, not files or URLs. Remove `{reader}`.")
    first_word = re.findall(r"\w+", _COMMENT.sub(" ", statement.lower()))[:1]
    if first_word not in (["select"], ["with"], ["table"], ["from"], ["values"]):
        raise UsageError('Queries are read-only. Write one SELECT, as in "SELECT id, disposition FROM captures".')
    with open_lake(lake) as opened:
        funnel = funnel_for(opened, words)
        offered = tables() if any(word.startswith("analyzer_") for word in words) else _BUILT_IN
        named = {name: make(funnel) for name, make in offered.items() if name in words}
    try:
        return pl.SQLContext(named).execute(statement, eager=True)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).splitlines()[0].partition("; valid columns")[0].rstrip(".")
        names = [*tables(), *(column for table in named.values() for column in table.columns)]
        quoted = re.search(r"""["']([^"']+)["']""", cause)
        suggestion = nearest(quoted[1], names, cutoff=0.6) if quoted else None
        hint = f" The nearest is `{suggestion}`." if quoted and suggestion not in (None, quoted[1]) else ""
        raise UsageError(f"The query cannot run: {cause}.{hint} `egodata query` alone lists the tables.") from None
