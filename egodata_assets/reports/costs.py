"""What an accepted episode and a useful condition cost. A price that was not given is unknown, and never zero."""

import polars as pl

from egodata_assets.core.errors import counted
from egodata_assets.core.programs import Program
from egodata_assets.core.programs.planning import Costs, Price
from egodata_assets.core.records.base import Record
from egodata_assets.reports.coverage import Coverage
from egodata_assets.reports.funnel import Funnel
from egodata_assets.reports.stages import Stage
from egodata_assets.reports.tally import tally_of

PARTS = tuple(name for name in Costs.model_fields if name != "currency")


class Part(Record):
    part: str
    amount: float | None
    is_complete: bool
    working: str


class Spending(Record):
    """`total` and what follows from it are None unless every part is known. `at_least` has those that are."""

    currency: str | None
    parts: tuple[Part, ...]
    accepted_episodes: int
    useful_conditions: int | None  # those with a target that an accepted episode shows; None with no targets
    total: float | None
    per_accepted_episode: float | None
    per_useful_condition: float | None
    at_least: dict[str, float | None]


def spending_of(funnel: Funnel, program: Program, coverage: Coverage) -> Spending:
    rows = funnel.backlog.table.filter(pl.col("program") == program.name)
    copies = rows.filter(pl.col("holding").list.contains("duplicate"))["id"]  # which nobody recorded a second time
    parts = funnel.table.filter(pl.col("program") == program.name, ~pl.col("capture").is_in(copies.implode()))
    tally = tally_of(parts)
    recorded = tally.at(Stage.RECORDED)
    amounts = {
        "fixed": 1,
        "per_hour": recorded.hours or 0,
        "per_capture": parts["capture"].n_unique(),
        "per_attempt": recorded.episodes or 0,
        "per_review": int(parts["reviewed"].sum()),
        "per_rework": int(rows["reworks"].sum()),
    }
    priced = [_part(name, getattr(program.costs, name), amounts, recorded.of_unknown_length) for name in PARTS]
    targeted = [each for each in coverage.conditions if each.target]
    useful = sum(min(each.count, 1 if each.value else each.target or 0) for each in targeted) if targeted else None
    given = [each.amount for each in priced if each.amount is not None]
    known = sum(given) if given else None
    at_least = {
        "total": known,
        "per_accepted_episode": known / tally.accepted if known is not None and tally.accepted else None,
        "per_useful_condition": known / useful if known is not None and useful else None,
    }
    return Spending(
        currency=program.costs.currency,
        parts=tuple(priced),
        accepted_episodes=tally.accepted,
        useful_conditions=useful,
        at_least=at_least,
        **(at_least if all(each.is_complete for each in priced) else dict.fromkeys(at_least)),
    )


def in_words(spending: Spending, figure: str) -> str:
    """One of its three figures."""
    if (amount := spending.at_least[figure]) is None:
        return "unknown"
    return f"{'at least ' * (spending.total is None)}{amount:,.2f} {spending.currency or ''}".strip()


def _part(name: str, price: Price | None, amounts: dict[str, float], unmeasured: int) -> Part:
    if not (rates := price.model_dump(exclude_none=True) if price else {}):
        return Part(part=name, amount=None, is_complete=False, working="No price was given.")
    terms = (
        f"{rate:,g} fixed" if unit == "fixed" else f"{rate:,g} {unit.replace('_', ' ')} × {round(amounts[unit], 4):,}"
        for unit, rate in rates.items()
    )
    lacks_hours = bool(rates.get("per_hour") and unmeasured)
    return Part(
        part=name,
        amount=sum(rate * amounts[unit] for unit, rate in rates.items()),
        is_complete=not lacks_hours,
        working=" + ".join(terms) + f", without {counted(unmeasured, 'capture')} of unknown length" * lacks_hours,
    )
