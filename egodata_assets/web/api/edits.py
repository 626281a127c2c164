"""Previews and applies an edit of the selected episodes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

from egodata_assets.core import decisions
from egodata_assets.core.errors import EgodataError, UsageError, counted
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import Record, digest_of
from egodata_assets.core.records.time import Interval, to_s
from egodata_assets.operations import drop, review_requests, rewording, trim
from egodata_assets.operations.browse.cards import matches_in
from egodata_assets.operations.processing import Process, Runner
from egodata_assets.pipeline.where import Matches
from egodata_assets.web.api.selection import Selection, cards_in
from egodata_assets.web.jobs import Job, Outcome
from egodata_assets.web.routing import Router
from egodata_assets.web.site import Call

router = Router()

MOST_CAPTURES = 5000
_ROWS_SHOWN, _WORDINGS_SHOWN = 50, 200
# What each edit is called while it runs, and afterwards.
_NAMES = {
    "drop": ("Drop episodes", "Dropped {}."),
    "restore": ("Restore episodes", "Restored {}."),
    "trim": ("Trim episodes", "Trimmed {}."),
    "untrim": ("Undo trims", "Undid the trims of {}."),
    "reword": ("Reword the task", "Reworded {}."),
    "send": ("Send to review", "Sent {} to review."),
}


class Edit(Record):
    """An edit of a selection."""

    selection: Selection
    action: Literal["drop", "restore", "trim", "untrim", "reword", "send"]
    task: str = ""
    old: tuple[str, ...] = ()  # the wordings that `task` replaces


class Confirmed(Edit):
    """An edit whose preview a person has seen."""

    digest: str
    why: str = ""


class Selected(Record):
    """A selection alone."""

    selection: Selection


@dataclass
class _Effect:
    """What an edit would do, and the function that does it in a name and for a reason."""

    count: int
    digest: str
    apply: Callable[[Process, str, str], object]
    rows: list[dict[str, Any]] = field(default_factory=list)
    unchanged: dict[str, int] = field(default_factory=dict)  # by the reason
    warnings: list[str] = field(default_factory=list)
    saved_s: float | None = None
    without_right: list[str] = field(default_factory=list)  # captures


@router.post("/edits/preview")
def preview(call: Call, edit: Edit) -> dict[str, Any]:
    """Return what an edit would change. Nothing is recorded."""
    cards = editable_cards(call, edit.selection)
    effect = _effect_of(call.lake, edit, matches_in(cards), call.user)
    ids = {row["capture"] for row in effect.rows[:_ROWS_SHOWN]}
    shown = cards.filter(pl.col("capture").is_in(ids)).select(
        "capture", "episode", "task", "start_s", "length_s", "has_camera"
    )
    about = {(card["capture"], card["episode"]): card for card in shown.iter_rows(named=True)}
    rows = [about.get((row["capture"], row["episode"]), {}) | row for row in effect.rows[:_ROWS_SHOWN]]
    return {key: value for key, value in vars(effect).items() if key != "apply"} | {"rows": rows}


@router.post("/edits/apply")
def apply(call: Call, edit: Confirmed) -> dict[str, Any]:
    """Record an edit, if it still does just what its preview showed."""
    decisions.require_author("An edit", call.user, edit.why or "trim" * (edit.action in ("trim", "untrim")))
    chosen, (title, done) = matches_in(editable_cards(call, edit.selection)), _NAMES[edit.action]

    def work(lake: Lake, runner: Runner, job: Job) -> Outcome:
        effect = _effect_of(lake, edit, chosen, call.user)
        if effect.digest != edit.digest:
            raise EgodataError("These episodes have changed since the preview. Nothing was changed. Try again.")
        copies = effect.apply(runner.process_edited, call.user, edit.why)
        for copy in copies if isinstance(copies, list) else ():
            job.warn(f"{copy} has the same footage, and is left out too. `egodata detach {copy} drop` keeps it.")
        return Outcome(
            done.format(counted(effect.count, "episode")), "/review?kind=sent" if edit.action == "send" else None
        )

    return call.start(title, work)


@router.post("/edits/wordings")
def wordings(call: Call, asked: Selected) -> list[dict[str, Any]]:
    """Return the selection's commonest tasks, with how many episodes have each."""
    cards = editable_cards(call, asked.selection).filter(pl.col("task").is_not_null() | ~pl.col("is_task_unread"))
    every = pl.concat_list(pl.col("task").fill_null(rewording.NO_TASK), pl.col("later_tasks").fill_null([]))
    counts = Counter(cards.select(every.list.unique().explode(empty_as_null=False)).to_series())
    return [{"task": task, "count": count} for task, count in counts.most_common(_WORDINGS_SHOWN)]


def editable_cards(call: Call, selection: Selection) -> pl.DataFrame:
    """Return the selected cards, or raise if they are of more captures than one edit takes."""
    cards = cards_in(call, selection)
    if (captures := cards["capture"].n_unique()) > MOST_CAPTURES:
        raise UsageError(f"That is {captures:,} captures, and one edit takes {MOST_CAPTURES:,}. Narrow the selection.")
    return cards


def _effect_of(lake: Lake, edit: Edit, chosen: Matches, user: str) -> _Effect:
    if edit.action == "send":
        return _sending(lake, chosen, user)
    if edit.action == "reword":
        return _rewording(lake, edit, chosen)
    if edit.action in ("trim", "untrim"):
        return _trimming(lake, chosen, undo=edit.action == "untrim")
    return _dropping(lake, chosen, restores=edit.action == "restore")


def _dropping(lake: Lake, chosen: Matches, *, restores: bool) -> _Effect:
    drop.refuse_if_outdated(lake, chosen)
    proposal = (drop.propose_restores if restores else drop.propose_drops)(lake, chosen)
    changed = [target for target in proposal.targets if target.changes]
    same = _count(chosen) - len(changed)
    return _Effect(
        len(changed),
        digest_of([(capture, edit.model_dump(mode="json", exclude={"at"})) for capture, edit in proposal.edits]),
        lambda process, by, why: drop.apply_drops(lake, process, proposal, by=by, why=why),
        [{"capture": target.capture, "episode": target.episode} for target in changed],
        {"It is not dropped." if restores else "It is dropped already.": same} if same > 0 else {},
        [
            f"{name} has {len(episodes):,} of these, and can then no longer be approved or published."
            for name, episodes in proposal.releases.items()
        ],
    )


def _trimming(lake: Lake, chosen: Matches, *, undo: bool) -> _Effect:
    is_one = _count(chosen) == 1  # only then may it outweigh a reviewer's verdict
    proposal = trim.propose_trims(lake, chosen, undo=undo, by_name=is_one)
    trims = sorted(proposal.trims, key=lambda item: -abs(item.saved_s))
    unchanged = {
        reason.replace("Name it", "Select it alone").replace(" `egodata show` says why.", ""): len(items)
        for reason, items in proposal.left_alone.items()
    }
    left_alone = (pair for pairs in proposal.left_alone.values() for pair in pairs)
    explained = sum(1 if episode else _count({capture: chosen[capture]}) for capture, episode in left_alone)
    if (rest := _count(chosen) - len(trims) - explained) > 0:
        unchanged["It is not trimmed." if undo else "It has no idle start or end, or is dropped."] = rest
    return _Effect(
        len(trims),
        digest_of([(item.episode, item.footage, item.after) for item in trims]),
        lambda process, by, why: trim.apply_trims(lake, process, trims, by=by, why=why.strip() or None),
        [
            {
                "capture": item.capture,
                "episode": item.episode,
                "before": _seconds(item.before),
                "after": _seconds(item.after),
            }
            for item in trims
        ],
        unchanged,
        saved_s=proposal.saved_s,
    )


def _rewording(lake: Lake, edit: Edit, chosen: Matches) -> _Effect:
    proposal = rewording.propose_task(lake, chosen, edit.task, edit.old)
    more = counted(proposal.other_parts, "unselected part")
    return _Effect(
        len(proposal.episodes),
        digest_of(proposal.wordings, {capture: change.values for capture, change in proposal.amendments.items()}),
        lambda process, by, why: rewording.apply_task(lake, process, proposal, by=by, why=why),
        [{"capture": capture, "episode": episode} for capture, episode in proposal.episodes],
        dict(proposal.left_alone),
        [f"The parts that a privacy cut leaves share a task, so this also rewords {more}."]
        * bool(proposal.other_parts),
    )


def _sending(lake: Lake, chosen: Matches, user: str) -> _Effect:
    proposal = review_requests.propose_request(lake, chosen, by=user)
    return _Effect(
        len(proposal.episodes),
        digest_of(proposal.episodes),
        lambda _, by, why: review_requests.send_to_review(lake, chosen, by=by, why=why),
        [{"capture": asked.capture, "episode": episode} for episode, asked in proposal.episodes.items()],
        {f"{reason.capitalize()}.": count for reason, count in Counter(proposal.skipped.values()).items()},
        without_right=sorted(proposal.without_right),
    )


def _count(chosen: Matches) -> int:
    return sum(len(ids) if ids else 1 for ids in chosen.values())


def _seconds(interval: Interval) -> tuple[float, float]:
    return to_s(interval.start_ns), to_s(interval.end_ns)
