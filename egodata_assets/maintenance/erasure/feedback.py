"""Removes the names of erased captures and people from training runs and from programs' histories."""

import re
import secrets
from collections.abc import Callable, Collection

from egodata_assets.capture import ledger
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.feedback import ProgramChange, TrainingRun, Trial
from egodata_assets.core.records.manifest import person_key
from egodata_assets.maintenance.erasure.scope import UploadIndex
from egodata_assets.release.pseudonyms import mention_pattern
from egodata_assets.reports.feedback import proposals, runs

type Hide = Callable[[str], str]


def scrub_feedback(lake: Lake, captures: Collection[str]) -> None:
    """Replace the captures' ids and identifying values, except values that a kept capture has too.

    Trials keep their outcomes, which describe the model.
    """
    reports, changes = (lake.store.list(folder, hidden=False) for folder in (runs.FOLDER, proposals.FOLDER))
    if not (reports or changes) or not (present := [capture for capture in captures if ledger.exists(lake, capture)]):
        return
    names = {capture: manifest.identifiers({}).values() for capture, manifest in UploadIndex(lake).manifests.items()}
    kept = {person_key(name) for capture in names.keys() - set(present) for name in names[capture]}
    ids = {*present, *(state.public_id for capture in present if (state := ledger.current_state(lake, capture)[1]))}
    hide = _make_hider(ids | ({person_key(name) for capture in present for name in names[capture]} - kept), kept)

    def is_kept(episode: str) -> bool:
        return ledger.owner_of(lake, episode) not in present if ids & set(ledger.stems_of(episode)) else True

    for entry in reports:
        run = lake.require(entry.key, TrainingRun)
        update = {
            "episodes": run.episodes and tuple(filter(is_kept, run.episodes)),
            "leaked": tuple(episode if is_kept(episode) else hide(episode) for episode in run.leaked),
            "trials": tuple(_scrub_trial(trial, hide, is_kept) for trial in run.trials),
            "by": hide(run.by),
        }
        if (changed := run.model_copy(update=update)) != run:
            lake.rewrite(entry.key, changed)
    for entry in changes:
        change = lake.require(entry.key, ProgramChange)
        texts = {key: hide(getattr(change, key)) for key in ("change", "why", "old", "new", "by")}
        if (hidden := change.model_copy(update=texts)) != change:
            lake.rewrite(entry.key, hidden)


def _make_hider(names: Collection[str], kept: Collection[str]) -> Hide:
    """Return a function that gives each name one random stand-in, so that its trials still form one group."""
    longest_first = sorted(names, key=len, reverse=True)
    stand_ins = [f"erased-{secrets.token_hex(4)}" for _ in longest_first]
    pattern = re.compile("|".join(rf"(?<![^\W_])({mention_pattern(name)})(?![^\W_])" for name in longest_first))

    def hide(text: str) -> str:
        is_kept = person_key(text) in kept  # `rig-1-spare` is not `rig-1`
        return text if is_kept else pattern.sub(lambda match: stand_ins[(match.lastindex or 1) - 1], text)

    return hide


def _scrub_trial(trial: Trial, hide: Hide, is_kept: Callable[[str], bool]) -> Trial:
    texts = {key: hide(text) for key in ("id", "failure", "notes") if (text := getattr(trial, key))}
    texts |= {"episode": hide(trial.episode)} if trial.episode and not is_kept(trial.episode) else {}
    return trial.model_copy(
        update=texts | {"conditions": {key: hide(value) for key, value in trial.conditions.items()}}
    )
