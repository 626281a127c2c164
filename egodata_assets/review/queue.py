"""What waits for a reviewer, from the catalog alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from egodata_assets import catalog
from egodata_assets.core.errors import counted
from egodata_assets.core.programs import Programs
from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.core.records.checks import Disposition
from egodata_assets.core.records.reviews import Verdict
from egodata_assets.pipeline import review_sample
from egodata_assets.pipeline.where import Matches

type Kind = Literal["quarantine", "privacy", "labels", "episode"]

PICKED = "picked by a reviewer, outside the sample"


@dataclass(frozen=True)
class Item:
    """One thing that a reviewer can look at."""

    kind: Kind
    capture: str
    episode: str | None
    reason: str
    population: str = "all that were asked for"


def policy_of(programs: Programs, name: str) -> ReviewPolicy:
    """Return a program's review policy, or the default one if the program does not exist."""
    return program.review if (program := programs.find(name)) else ReviewPolicy()


def queue(table: pl.DataFrame, programs: Programs, capture: str | None = None) -> list[Item]:
    """Return what waits for a reviewer. For one capture, return all that there is to see, whether it waits or not."""
    rows = table.filter(pl.col("id") == capture) if capture else table
    settled = [Disposition.REPEAT, Disposition.REJECT] if capture else []  # perhaps by a reviewer, who can be overruled
    held = rows.filter(pl.col("disposition").is_in([Disposition.QUARANTINE, *settled]))
    items = [
        Item("quarantine", capture_id, None, reason) for capture_id, reason in held.select("id", "reason").iter_rows()
    ]
    unresolved = dict(catalog.privacy_queue(rows).select("id", "reason").iter_rows())
    for capture_id, status, reason in rows.select("id", "privacy", "privacy_reason").iter_rows():
        if capture or capture_id in unresolved:
            items.append(Item("privacy", capture_id, None, reason or f"Its privacy is {status}."))
    for capture_id, to_review, disputes in rows.select("id", "labels_to_review", "disputes").iter_rows():
        if capture or to_review or disputes:
            reason = f"{counted(to_review, 'label')} to review, and {counted(disputes, 'open disagreement')}."
            items.append(Item("labels", capture_id, None, reason))
    for program in rows["program"].unique(maintain_order=True):
        drawn = review_sample.draw(table.filter(pl.col("program") == program), policy_of(programs, program))
        sampled = {draw.episode: draw.population for draw in drawn if draw.is_sampled}
        for capture_id, episodes in rows.filter(pl.col("program") == program).select("id", "episode_rows").iter_rows():
            for name, verdict in ((episode["id"], episode["review"]) for episode in episodes):
                if capture or verdict == Verdict.NEEDS_REVIEW or (name in sampled and verdict == Verdict.UNVERIFIED):
                    population = sampled.get(name, PICKED)
                    items.append(Item("episode", capture_id, name, f"It is {verdict}.", population))
    return items


def narrowed(items: Sequence[Item], table: pl.DataFrame, chosen: Matches) -> list[Item]:
    """Return the part of a queue that is about the chosen captures and episodes, with every one of those episodes."""
    kept = [item for item in items if item.capture in chosen and not item.episode]
    queued = {(item.capture, item.episode): item for item in items}
    for capture, episodes in table.filter(pl.col("id").is_in(list(chosen))).select("id", "episode_rows").iter_rows():
        for name, verdict in ((episode["id"], episode["review"]) for episode in episodes):
            if (ids := chosen[capture]) is None or name in ids:
                kept.append(queued.get((capture, name)) or Item("episode", capture, name, f"It is {verdict}.", PICKED))
    return kept
