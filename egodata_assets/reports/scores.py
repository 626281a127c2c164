"""The scores in a report, and as tables for SQL."""

import polars as pl

from egodata_assets.core.errors import StorageError
from egodata_assets.core.records.base import Record
from egodata_assets.core.records.release import ScoreReason
from egodata_assets.curation import score_table
from egodata_assets.reports.funnel import Funnel

_BINS, _WORST_SHOWN = 10, 20
TENTH = (pl.col("score") * _BINS).floor().clip(0, _BINS - 1)


class ScoredEpisode(Record):
    """An episode with its score, and the reasons for it."""

    episode: str
    capture: str
    task: str | None
    score: float
    reasons: tuple[ScoreReason, ...]


class ScoreSummary(Record):
    """How a program's scores are spread, and its worst episodes."""

    note: str = ""  # why it has no scores
    scored: int = 0
    median: float | None = None
    histogram: tuple[int, ...] = ()  # episodes in each tenth, from 0 to 1
    unscored: dict[str, int] = {}  # episodes, by why they have no score
    worst: tuple[ScoredEpisode, ...] = ()

    @property
    def bins(self) -> list[tuple[str, int]]:
        """Return each range of scores in words, with its count."""
        return [(f"{n / _BINS:.1f} to {(n + 1) / _BINS:.1f}", count) for n, count in enumerate(self.histogram)]


def summarize_scores(scores: score_table.ProgramScores | None) -> ScoreSummary:
    """Return the summary of a program's scores, which are computed and stored if they are not current."""
    if scores is None or not scores.is_measurable:
        return ScoreSummary(note="No episode has a state or an action, so none has a score.")
    try:
        return summary_of_table(scores.table(store=True))
    except StorageError as error:
        return ScoreSummary(note=f"The episodes could not be scored: {error}")


def summary_of_table(table: pl.DataFrame) -> ScoreSummary:
    """Return the summary of a table of scores, which is sorted worst first."""
    scored = table.head(table["score"].count())
    tenths = scored.select(TENTH).to_series()
    worst = scored.head(_WORST_SHOWN).select("episode", "task", "score", "reasons", capture="id")
    return ScoreSummary(
        scored=len(scored),
        median=scored.select(pl.col("score").median()).item(),
        histogram=tuple(int((tenths == n).sum()) for n in range(_BINS)),
        unscored=score_table.count_unscored(table),
        worst=tuple(map(ScoredEpisode.model_validate, worst.to_dicts())),
    )


def scores_for_sql(funnel: Funnel) -> pl.DataFrame:
    """A row for each episode that is not held, worst first, with its score, reasons and a column for each measure."""
    return flattened(score_table.worst_first(*(scores.table(store=False) for scores in funnel.scores.values())))


def flattened(table: pl.DataFrame) -> pl.DataFrame:
    """Return a table of scores with a column for each measure, and the main reason in columns of its own."""
    main = pl.col("reasons").list.first().struct
    return table.select(
        "episode",
        pl.col("id").alias("capture"),
        *("program", "task", "score", "unscored", "peers"),
        main.field("measure").alias("main_reason"),
        main.field("at_s"),
        pl.col("reasons").list.eval(pl.element().struct.field("message")),
        "measures",
    ).unnest("measures")
