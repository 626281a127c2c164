"""Lists the wordings of tasks, and replaces some with others."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import custody
from egodata_assets.capture.ingest.amend import Overrides, amend
from egodata_assets.core import decisions
from egodata_assets.core.errors import EgodataError, UsageError, nearest
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.base import digest_of, now
from egodata_assets.core.records.edits import Edit
from egodata_assets.operations.processing import Process
from egodata_assets.pipeline.where import Matches, same_text

# A sign or a decimal point in a number is part of what the task says, and so is a symbol such as + or °.
_IN_A_NUMBER = re.compile(r"((?<=\d)[.,:/-](?=\d)|(?<![\w-])-(?=\d)|[%#])")


@dataclass(frozen=True)
class Wording:
    """One way in which a task is written, and the episodes that have it on any of their frames."""

    task: str | None
    episodes: tuple[str, ...]
    captures: tuple[str, ...]
    group: str | None  # the commonest of the wordings that differ from it only in case, spacing or punctuation


@dataclass(frozen=True)
class Rewording:
    """One wording, and what is to replace it."""

    old: Wording
    new: str


def list_wordings(lake: Lake, chosen: Matches) -> list[Wording]:
    """Return the wordings of the chosen episodes, those of one group together, and the largest group first."""
    users: dict[str | None, dict[str, str]] = {}
    for capture, episodes in catalog.read(lake, ("id", "episode_rows")).iter_rows():
        for episode in episodes if capture in chosen else ():
            if (ids := chosen[capture]) is None or episode["id"] in ids:
                for task in (episode["task"], *episode["later_tasks"]):
                    users.setdefault(task, {})[episode["id"]] = capture
    groups: dict[str | None, list[str | None]] = {}
    for task in sorted(users, key=lambda task: (-len(users[task]), _untidiness(task or ""), task or "")):
        groups.setdefault(task and _letters(task), []).append(task)
    return [
        Wording(task, tuple(users[task]), tuple(dict.fromkeys(users[task].values())), group[0])
        for group in sorted(groups.values(), key=lambda group: -sum(len(users[task]) for task in group))
        for task in group
    ]


def propose_unifying(wordings: Sequence[Wording]) -> list[Rewording]:
    """Propose to give every group its commonest wording."""
    return [
        Rewording(wording, wording.group) for wording in wordings if wording.group and wording.task != wording.group
    ]


def propose_rewording(wordings: Sequence[Wording], old: Collection[str], new: str) -> list[Rewording]:
    """Propose to replace each of the `old` wordings with `new`. With none given, those of its own group are meant."""
    if not (new := new.strip()):
        raise UsageError("The new wording is empty. Give it as --to TEXT.")
    tasks = [wording.task for wording in wordings if wording.task]
    for text in (text for text in old if not any(same_text(text, task) for task in tasks)):
        hint = f"The nearest is {meant!r}." if (meant := nearest(text, tasks)) else "`egodata tasks` lists them."
        raise EgodataError(f"No episode has the task {text!r}. {hint} Nothing was changed.")
    return [
        Rewording(wording, new)
        for wording in wordings
        if wording.task and wording.task != new
        if (any(same_text(text, wording.task) for text in old) if old else _letters(wording.task) == _letters(new))
    ]


def apply_rewordings(lake: Lake, process: Process, rewordings: Sequence[Rewording], *, by: str, why: str) -> None:
    """Record the new wordings for every capture that has an old one, and bring those up to date."""
    by_capture: dict[str, dict[str, str]] = {}
    for rewording in rewordings:
        for capture in rewording.old.captures:
            by_capture.setdefault(capture, {})[rewording.old.task or ""] = rewording.new
    record_wordings(lake, by_capture, by, why)
    process(list(by_capture))


def record_wordings(lake: Lake, by_capture: Mapping[str, dict[str, str]], by: str, why: str) -> None:
    """Record new wordings by old. A manifest's own `task` is amended too, since splits and filters read it."""
    by, why = decisions.require_author("A new wording", by, why)
    stated = {capture: custody.load(lake, capture).manifest.task or "" for capture in by_capture}
    new = {capture: by_capture[capture].get(task) for capture, task in stated.items()}
    amend(lake, {capture: Overrides({"task": task}) for capture, task in new.items() if task}, by, why)
    with ledger.changing(lake, *by_capture):
        for capture, wordings in by_capture.items():
            edit = Edit(
                action="reword",
                wordings={digest_of(old): task for old, task in wordings.items()},
                replaces=tuple(wordings),
                amendments=lake.last_number(ledger.amendments(capture)),
                by=by,
                why=why,
                at=now(),
            )
            lake.append(ledger.edits(capture), edit)


def _letters(task: str) -> str:
    """Return what is left of a wording without its case, spacing and punctuation."""
    parts = _IN_A_NUMBER.split(unicodedata.normalize("NFKC", task).casefold())
    parts[::2] = ("".join(" " if _is_filler(character) else character for character in part) for part in parts[::2])
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join("".join(parts).split())) or task


def _is_filler(character: str) -> bool:
    return unicodedata.category(character)[0] in "PZC"


def _untidiness(task: str) -> tuple[bool, bool, bool]:
    return task != " ".join(task.split()) or "_" in task, task.isupper(), not task[:1].isupper()
