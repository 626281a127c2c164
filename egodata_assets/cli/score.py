"""The command `score`."""

import shlex
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from egodata_assets.capture.ingest.amend import key_values
from egodata_assets.cli.output import Output
from egodata_assets.core.errors import counted
from egodata_assets.core.lake import open_lake
from egodata_assets.curation import score_table
from egodata_assets.curation.scoring.measures import MEASURES
from egodata_assets.operations import scores

type Entry = Mapping[str, Any]

_ROWS_SHOWN = 10
_REASONS_SHOWN = 3


def score(arguments: Namespace, out: Output) -> int:
    """List episodes worst first, each with its reasons."""
    with open_lake() as lake:
        ranking = scores.rank(lake, key_values(arguments.where, "--where"))
    if ranking.waiting:
        waiting = counted(len(ranking.waiting), "capture")
        out.warn(f"The verdict on {waiting} is out of date, so the scores may change. Run `egodata run`.")
    if out.as_json:
        out.json(score_table.entries(ranking.table))
    else:
        _print(ranking, arguments.all, out)
    return 0


def print_scores(entries: Sequence[Entry] | None, out: Output, most: int | None = None) -> None:
    """Print the scores of a capture's episodes, for `show`. None stands for scores that are out of date."""
    if entries is None:
        out.say("\nIts program has not been scored since it last changed. Run `egodata score`.")
        return
    rows = ((entry["episode"], _figure(entry["score"]), "\n".join(_describe(entry))) for entry in entries[:most])
    out.table(("episode", "score", "what to look at"), rows, "Scores, which are estimates from 0 to 1")


def print_measures(entries: Sequence[Entry], out: Output) -> None:
    """Print what was measured of each scored episode."""
    for entry in (entry for entry in entries if entry["score"] is not None):
        rows = (
            (name, "not measured" if value is None else f"{value:.3g}", MEASURES[name])
            for name, value in entry["measures"].items()
        )
        title = f"Measures of {entry['episode']}, against {counted(entry['peers'], 'other episode')}"
        out.table(("measure", "value", "what it is"), rows, title)


def _figure(score: float | None) -> str:
    return "none" if score is None else f"{score:.2f}"


def _describe(row: Entry, limit: int | None = None) -> list[str]:
    """Return a line for each reason of a row of scores, or one that says why it has none."""
    lines = [f"at {reason['at_s']:.1f} s: {reason['message']}" for reason in row["reasons"][:limit]]
    return lines or [
        f"No score: {score_table.UNSCORED[row['unscored']]}." if row["unscored"] else "Nothing stands out."
    ]


def _print(ranking: scores.Ranking, shows_all: bool, out: Output) -> None:
    table = ranking.table
    scored = table.filter(pl.col("score").is_not_null())
    shown = table if shows_all else scored.head(_ROWS_SHOWN)
    limit = None if shows_all else _REASONS_SHOWN
    out.table(
        ("score", "episode", "capture", "what to look at"),
        (
            (
                _figure(row["score"]),
                row["episode"],
                row["id"],
                "\n".join(_describe(row, limit)),
            )
            for row in shown.iter_rows(named=True)
        ),
    )
    out.say()
    if scored.is_empty():
        out.say("No episode has a score." + " `egodata status` lists the captures." * table.is_empty(), "bold")
    else:
        rest = f" These are the worst {len(shown)}, and --all lists every one." * (len(shown) < len(scored))
        median = scored.select(pl.col("score").median()).item()
        out.say(f"{counted(len(scored), 'episode')} scored, with a median of {median:.2f}.{rest}", "bold")
    for why, count in score_table.count_unscored(table).items():
        out.say(f"{counted(count, 'episode')} without a score: {why}.")
    if ranking.held:
        out.say(f"Held, and so not listed: {counted(len(ranking.held), 'capture')}. `egodata status` says why.")
    if not scored.is_empty():
        worst = scored.row(0, named=True)
        out.say("A score runs from 0 to 1. It is an estimate and no verdict, so watch an episode before you drop it.")
        out.say("\nWatch them:      egodata review, and open Browse")
        out.say(f"Or in Rerun:     egodata view {worst['episode']}")
        out.say(f"Leave it out:    egodata drop {worst['episode']} --why TEXT")
        out.say(f"Keep the best:   egodata release build {shlex.quote(worst['program'])} VERSION --keep 0.7")
