"""Erases captures and people from the lake: on request, or when a program's retention ends."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from egodata_assets.capture import ledger, rights, ties
from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.release_decisions import Delivery
from egodata_assets.core.records.rights import Right, RightsDecision
from egodata_assets.maintenance.erasure import records, removal, retention
from egodata_assets.maintenance.erasure.scope import Scope, scope_of
from egodata_assets.operations.processing import Process
from egodata_assets.pipeline import selection, staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import recall
from egodata_assets.release.versions import ReleaseName

type Forget = Callable[[Scope], None]  # removes what an erasure covers from the history of runs


@dataclass(frozen=True)
class ErasureRequest:
    """An order to erase one capture, all of one contributor's, or all that are past their retention."""

    by: str
    why: str
    capture: str | None = None
    contributor: str | None = None
    due: bool = False
    shared: Literal["ask", "erase", "keep"] = "ask"  # what becomes of files that hold other captures too

    def __post_init__(self) -> None:
        if not (
            self.by.strip() and self.why.strip() and (self.due or (self.capture or self.contributor or "").strip())
        ):
            raise UsageError("An erasure records whose data it removes, who ordered it and why. Give all three.")


@dataclass(frozen=True)
class Remainder:
    """What an erasure left, for a person to look at."""

    copies: list[str]  # of the erased footage
    similar_names: list[str]  # captures that name someone else, or spell the name otherwise
    still_named_in: list[str]
    published: dict[str, list[str]]  # where each erased release was delivered


def finish_interrupted(lake: Lake, forget: Forget) -> list[Scope]:
    """Finish the erasures that were stopped half way, and return them."""
    interrupted = removal.unfinished(lake)
    for scope in interrupted:
        removal.erase(lake, scope, forget)
    return interrupted


def plan_erasure(lake: Lake, request: ErasureRequest, finished: list[Scope]) -> Scope:
    """Return all that the request would remove. `finished` is what `finish_interrupted` has just removed."""
    contributor = request.contributor
    if request.due:
        captures = [overdue.capture for overdue in retention.due_for_erasure(lake, user_programs())]
    elif contributor:
        captures = selection.captures_belonging_to(lake, "contributor", contributor)
    elif any(request.capture in scope.captures for scope in finished):
        captures = []
    else:
        captures = [selection.resolve(lake, request.capture or "")]
    scope = scope_of(lake, captures, contributor, request.shared, request.by.strip(), request.why)
    if scope.is_empty and contributor and not (finished or _was_erased(lake, contributor)):
        nearest = selection.nearest_names(lake, "contributor", contributor)
        hint = f" The nearest names are {', '.join(map(repr, nearest))}." if nearest else ""
        raise EgodataError(f"No capture or upload names the contributor {contributor!r}. Nothing was erased.{hint}")
    return scope


def erase(lake: Lake, request: ErasureRequest, scope: Scope, forget: Forget, process: Process) -> Remainder:
    """Remove what `plan_erasure` found. It cannot be undone. An empty scope removes what earlier commands left."""
    touched: set[str] = set()
    if contributor := request.contributor:
        if not scope.is_empty:
            withdrawal = RightsDecision(action="withdraw", rights=tuple(Right), by=scope.by, why="erasure", at=now())
            rights.decide_for_many(lake, ledger.contributor_rights(contributor), scope.captures, withdrawal)
        touched = set(selection.affected_by_name(lake, "contributor", contributor))
    removal.erase(lake, scope, forget)
    still_named_in = list(records.remaining_mentions(lake, scope.traces))
    logs = lake.map_by(lambda capture: ties.history(lake, capture), staleness.pending(lake))
    tied = {capture: log for capture, log in logs.items() if log}
    process(list(tied))
    copies = [capture for capture, log in tied.items() if ties.ties_in_force(log)]
    deliveries = {name: lake.history(ReleaseName.parse(name).deliveries, Delivery) for name in scope.releases}
    published = {name: sorted({copy.to for copy in log}) for name, log in deliveries.items() if log}
    return Remainder(copies, sorted(touched - set(scope.captures)), still_named_in, published)


def erase_overdue(lake: Lake, captures: list[str], forget: Forget) -> list[str]:
    """Erase captures that are past their retention, and return those that went.

    With nobody to ask, a capture whose files also hold one that may be kept is left for a person.
    """
    why = "It was past its program's `retention_days`."
    while captures and (scope := scope_of(lake, captures, None, "ask", recall.AUTOMATIC, why)).sharers:
        captures = [capture for capture in captures if capture not in scope.sharing]
    if captures:
        removal.erase(lake, scope, forget)
    return captures


def _was_erased(lake: Lake, contributor: str) -> bool:
    decisions = lake.history(ledger.contributor_rights(contributor), RightsDecision)
    return any(decision.why == "erasure" for decision in decisions)
