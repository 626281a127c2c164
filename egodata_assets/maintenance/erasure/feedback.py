"""Takes what names erased captures and their people out of the reports on training runs, and programs' histories."""

import re
import secrets
from collections.abc import Callable, Collection

from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import custody
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.feedback import ProgramChange, TrainingRun, Trial
from egodata_assets.core.records.manifest import person_key
from egodata_assets.maintenance.erasure.scope import Holdings
from egodata_assets.release.pseudonyms import mention_of
from egodata_assets.reports.feedback import proposals, runs

type Hide = Callable[[str], str]


def out_of_feedback(lake: Lake, captures: Collection[str]) -> None:
    """Trials keep their outcomes, which are the model's. A name that another capture has too is not theirs alone."""
    reports, changes = (lake.store.list(each, hidden=False) for each in (runs.FOLDER, proposals.FOLDER))
    if not (reports or changes) or not (present := [each for each in captures if ledger.exists(lake, each)]):
        return
    names = {each: custody.load(lake, each).manifest.identifiers({}).values() for each in Holdings(lake).revisions}
    kept = {person_key(name) for each in names.keys() - set(present) for name in names[each]}
    ids = {*present, *(state.public_id for each in present if (state := ledger.current_state(lake, each)[1]))}
    hide = _hiding(ids | ({person_key(name) for each in present for name in names[each]} - kept), kept)

    def is_kept(episode: str) -> bool:
        return ledger.owner_of(lake, episode) not in present if ids & set(ledger.stems_of(episode)) else True

    for entry in reports:
        run = lake.require(entry.key, TrainingRun)
        update = {
            "episodes": run.episodes and tuple(filter(is_kept, run.episodes)),
            "leaked": tuple(each if is_kept(each) else hide(each) for each in run.leaked),
            "trials": tuple(_trial(each, hide, is_kept) for each in run.trials),
            "by": hide(run.by),
        }
        if (changed := run.model_copy(update=update)) != run:
            lake.rewrite(entry.key, changed)
    for entry in changes:
        change = lake.require(entry.key, ProgramChange)
        texts = {key: hide(getattr(change, key)) for key in ("change", "why", "old", "new", "by")}
        if (hidden := change.model_copy(update=texts)) != change:
            lake.rewrite(entry.key, hidden)


def _hiding(names: Collection[str], kept: Collection[str]) -> Hide:
    """Each name gets a stand-in that nothing leads back from, so that its trials still count as one group."""
    longest_first = sorted(names, key=len, reverse=True)
    stand_ins = [f"erased-{secrets.token_hex(4)}" for _ in longest_first]
    pattern = re.compile("|".join(rf"(?<![^\W_])({mention_of(name)})(?![^\W_])" for name in longest_first))

    def hide(text: str) -> str:
        is_another = person_key(text) in kept  # `rig-1-spare` is not `rig-1`
        return text if is_another else pattern.sub(lambda found: stand_ins[(found.lastindex or 1) - 1], text)

    return hide


def _trial(trial: Trial, hide: Hide, is_kept: Callable[[str], bool]) -> Trial:
    texts = {key: hide(text) for key in ("id", "failure", "notes") if (text := getattr(trial, key))}
    texts |= {"episode": hide(trial.episode)} if trial.episode and not is_kept(trial.episode) else {}
    return trial.model_copy(update=texts | {"conditions": {key: hide(each) for key, each in trial.conditions.items()}})
