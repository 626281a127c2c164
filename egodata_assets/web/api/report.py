"""Answers the Report screen, and finds the episodes behind its numbers for Browse."""

from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, cast

import polars as pl

from egodata_assets.core.records.base import Record
from egodata_assets.pipeline.run import user_programs
from egodata_assets.pipeline.where import Matches
from egodata_assets.reports import cache, figures
from egodata_assets.reports.funnel import Funnel
from egodata_assets.reports.report import current_releases, make_report
from egodata_assets.web.routing import Router
from egodata_assets.web.site import Call

router = Router()

_MOST_TOKENS, _MOST_RETAKES = 16, 500


class Scope(Record):
    """One program, or by default the whole lake."""

    program: str | None = None


@dataclass
class _Answer:
    making: Lock = field(default_factory=Lock)  # those who ask for the same wait for one another, and nobody else does
    value: Any = None


@dataclass
class _Kept:
    """What has been worked out from the lake as it is now. Any change to a report's inputs empties it."""

    lock: Lock = field(default_factory=Lock)
    inputs: str = ""
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    answers: dict[object, _Answer] = field(default_factory=dict)


def kept[T](call: Call, key: object, make: Callable[[Funnel, str], T]) -> T:
    """Return what `make` works out from the funnel and the digest of its inputs, once for as long as those stand."""
    known, programs, backlog = call.site.shared(_Kept), user_programs(), call.backlog()
    inputs = cache.inputs_digest(call.lake, programs, backlog)
    with known.lock:
        if inputs != known.inputs:
            known.inputs, known.tables, known.answers = inputs, {}, {}
        for token in [token for token in known.answers if isinstance(token, str)][:-_MOST_TOKENS]:
            del known.answers[token]
        answer, tables = known.answers.setdefault(key, _Answer()), known.tables
    with answer.making:
        if answer.value is None:
            answer.value = make(Funnel(call.lake, programs, backlog, tables), inputs)
        return cast("T", answer.value)


@router.get("/report")
def report(call: Call, scope: Scope) -> dict[str, Any]:
    """Return the report. Its versions come by name, since their acceptance is slow to work out."""

    def make(funnel: Funnel, inputs: str) -> dict[str, Any]:
        stored = None if scope.program else cache.find_cached(call.lake, inputs)
        made = stored.report if stored else make_report(funnel, scope.program, with_releases=False)
        programs = {*funnel.backlog.table["program"].unique(), *(section.program for section in made.programs)}
        programs |= {
            name for name in funnel.programs.files() if (p := funnel.program(name)) and programs & {*p.draws_on}
        }
        shown = [name for section in made.programs for name in current_releases(call.lake, section.program)]
        return made.model_dump(mode="json", exclude={"releases", "recapture"}) | {
            "releases": list(map(str, shown)),
            "recapture": made.recapture[:_MOST_RETAKES],
            "retakes": len(made.recapture),
            "all_programs": sorted(programs),
        }

    return kept(call, scope, make)


def episodes_behind(call: Call, token: str) -> tuple[Matches, str]:
    """Return the episodes that a number of the report counts, and a title for them."""
    return kept(call, token, lambda funnel, _: figures.episodes_behind(funnel, token))
