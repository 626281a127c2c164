"""The cost of an accepted episode and of a useful condition. A missing price is unknown, and never zero."""

import polars as pl

from egodata_assets.core.errors import counted
from egodata_assets.core.programs import Program
from egodata_assets.core.programs.planning import Costs, Price
from egodata_assets.core.records.base import Record
from egodata_assets.reports.coverage import Coverage
from egodata_assets.reports.funnel import Funnel
from egodata_assets.reports.funnel_stages import Stage
from egodata_assets.reports.tally import tally_of

PARTS = tuple(name for name in Costs.model_fields if name != "currency")


class CostPart(Record):
    """One part of a program's cost, with its arithmetic in `working`."""

    part: str
    amount: float | None
    is_complete: bool
    working: str


class CostSummary(Record):
    """A program's costs.

    `total` and the two unit costs are None unless every part is complete. `at_least` gives the same three figures from
    the known parts alone.
    """

    currency: str | None
    parts: tuple[CostPart, ...]
    accepted_episodes: int
    useful_conditions: int | None  # targets that at least one accepted episode counts towards; None with no targets
    total: float | None
    per_accepted_episode: float | None
    per_useful_condition: float | None
    at_least: dict[str, float | None]


def summarize_costs(funnel: Funnel, program: Program, coverage: Coverage) -> CostSummary:
    """Apply the program's prices to what was recorded, reviewed and uploaded again."""
    rows = funnel.backlog.table.select("id", "program", "holding", "reworks").filter(program=program.name)
    copies = rows.filter(pl.col("holding").list.contains("duplicate"))["id"]  # a copy cost nothing to record
    funnel_rows = funnel.table.lazy().filter(
        pl.col("program") == program.name, ~pl.col("capture").is_in(copies.implode())
    )
    tally = tally_of(funnel_rows)
    # A capture's rows lie together.
    captures, reviews = funnel_rows.select(pl.col("capture").rle().len(), pl.col("reviewed").sum()).collect().row(0)
    recorded = tally.at(Stage.RECORDED)
    quantities = {
        "fixed": 1,
        "per_hour": recorded.hours or 0,
        "per_capture": captures,
        "per_attempt": recorded.episodes or 0,
        "per_review": reviews,
        "per_rework": int(rows["reworks"].sum()),
    }
    parts = [_price_part(name, getattr(program.costs, name), quantities, recorded.of_unknown_length) for name in PARTS]
    targeted = [condition for condition in coverage.conditions if condition.target]
    useful = (
        sum(min(condition.count, 1 if condition.value else condition.target or 0) for condition in targeted)
        if targeted
        else None
    )
    known_amounts = [part.amount for part in parts if part.amount is not None]
    known_total = sum(known_amounts) if known_amounts else None
    at_least = {
        "total": known_total,
        "per_accepted_episode": known_total / tally.accepted if known_total is not None and tally.accepted else None,
        "per_useful_condition": known_total / useful if known_total is not None and useful else None,
    }
    return CostSummary(
        currency=program.costs.currency,
        parts=tuple(parts),
        accepted_episodes=tally.accepted,
        useful_conditions=useful,
        at_least=at_least,
        **(at_least if all(part.is_complete for part in parts) else dict.fromkeys(at_least)),
    )


def format_cost(spending: CostSummary, figure: str) -> str:
    """Format `total`, `per_accepted_episode` or `per_useful_condition`, as "at least" if a part is unknown."""
    if (amount := spending.at_least[figure]) is None:
        return "unknown"
    return f"{'at least ' * (spending.total is None)}{amount:,.2f} {spending.currency or ''}".strip()


def _price_part(name: str, price: Price | None, quantities: dict[str, float], unknown_lengths: int) -> CostPart:
    if not (rates := price.model_dump(exclude_none=True) if price else {}):
        return CostPart(part=name, amount=None, is_complete=False, working="No price was given.")
    terms = (
        f"{rate:,g} fixed"
        if unit == "fixed"
        else f"{rate:,g} {unit.replace('_', ' ')} × {round(quantities[unit], 4):,}"
        for unit, rate in rates.items()
    )
    lacks_hours = bool(rates.get("per_hour") and unknown_lengths)
    return CostPart(
        part=name,
        amount=sum(rate * quantities[unit] for unit, rate in rates.items()),
        is_complete=not lacks_hours,
        working=" + ".join(terms) + f", without {counted(unknown_lengths, 'capture')} of unknown length" * lacks_hours,
    )
