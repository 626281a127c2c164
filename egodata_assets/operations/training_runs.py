"""Imports a run's file, checked against its release and frozen set. It is stored whole or not at all."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import AliasChoices, BeforeValidator, Field

from egodata_assets.core import documents
from egodata_assets.core.documents import Document
from egodata_assets.core.errors import BadDataError, EgodataError, UsageError, counted, nearest, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.store import read_file
from egodata_assets.core.records.base import Name, now, slug
from egodata_assets.core.records.feedback import Metric, TrainingRun, Trial
from egodata_assets.core.records.manifest import suggest_key
from egodata_assets.core.records.release import EvaluationSet, Plan, Split
from egodata_assets.core.records.user_input import Listed, UserInput
from egodata_assets.release import versions
from egodata_assets.release.splits.evaluation import evaluation_sets
from egodata_assets.release.versions import LATEST, Release, ReleaseName
from egodata_assets.reports.feedback import metrics, runs, sheets
from egodata_assets.reports.feedback.predictions import Predictions, score
from egodata_assets.reports.feedback.sheets import Row

_MIN_DIGITS = 12


def _sheet_or_rows(value: object) -> object:
    if isinstance(value, str) or (isinstance(value, list) and all(isinstance(trial, dict) for trial in value)):
        return value
    raise ValueError("must be a sheet's path, or a list with the keys and values of each trial.")


class RunFile(UserInput):
    """The file in which a user describes a training run."""

    name: Name
    release: str = Field(validation_alias=AliasChoices("release", "digest", "release_digest"))
    episodes: Listed | None = None
    evaluation: str | None = None
    closed_loop: bool | None = None
    independent: bool | None = None
    trials: Annotated[Any, BeforeValidator(_sheet_or_rows)] = None
    predictions: Predictions | None = None


@dataclass(frozen=True)
class Imported:
    """The stored run, and what the user should know about it."""

    run: TrainingRun
    number: int  # of this report on the run
    is_new: bool
    warnings: list[str]


def import_run(lake: Lake, location: str, sheet: str | None, by: str, check: Callable[[str], object] = str) -> Imported:
    """Validate and store the run file at `location`. `sheet` is a separate file with its trials.

    `check` is given each file that the run file names, and raises if that may not be read.
    """
    if not by.strip():
        raise UsageError("A report records who made it. Give a name.")
    document = documents.parse(*read_file(location))
    document = replace(document, values={"name": slug(PurePosixPath(document.name).stem)} | document.values)
    run_file = document.validate(RunFile)
    for path in (run_file.trials, run_file.predictions and run_file.predictions.path):
        if isinstance(path, str):
            check(_beside(location, path))
    release, frozen = (
        _find_release(lake, document, run_file.release),
        _find_frozen_set(lake, document, run_file.evaluation),
    )
    plan = release.record.result.plan
    used = None if run_file.episodes is None else _resolve_episodes(document, run_file.episodes, plan)
    held_out = {
        *(episode.id for episode in plan.episodes if episode.split is Split.TEST),
        *(frozen.episodes if frozen else ()),
    }
    run = TrainingRun(
        name=run_file.name,
        program=plan.program,
        version=plan.version,
        digest=plan.digest,
        episodes=used,
        evaluation=run_file.evaluation,
        closed_loop=run_file.closed_loop,
        independent=run_file.independent,
        trials=_trials(_trial_rows(document, location, run_file.trials, sheet), frozen),
        leaked=tuple(episode for episode in used or () if episode in held_out),
        metrics=tuple(_metrics(lake, document, location, run_file.predictions, frozen, release)),
        by=by.strip(),
        at=now(),
    )
    return Imported(*runs.record_run(lake, run), list(_warnings(run, release)))


def _beside(location: str, path: str) -> str:
    folder, slash, _ = location.rpartition("/")
    return path if re.match(r"/|~|\w+://", path) else folder + slash + path.replace("\\", "/")


def _find_release(lake: Lake, document: Document, reference: str) -> Release:
    place = document.place((next(key for key in ("release", "digest", "release_digest") if key in document.values),))
    if reference.endswith(f"@{LATEST}"):
        raise BadDataError(f"{place}: `{LATEST}` changes over time. Give the digest or version that was trained on.")
    if "@" in reference:
        try:
            return versions.load(lake, ReleaseName.parse(reference))
        except EgodataError as error:
            raise BadDataError(f"{place}: {error}") from None
    digits = reference.lower().removeprefix("sha256:")
    if not re.fullmatch(f"[0-9a-f]{{{_MIN_DIGITS},64}}", digits):
        raise BadDataError(
            f"{place}: {reference!r} is not a release. "
            f"Give {_MIN_DIGITS} or more digits of a digest, or PROGRAM@VERSION."
        )
    releases = (versions.load(lake, name) for name in versions.names(lake))
    matches = [release for release in releases if release.record.result.plan.digest.startswith(digits)]
    if len({match.record.result.plan.digest for match in matches}) > 1:
        raise BadDataError(
            f"{place}: {some_of(str(match.name) for match in matches)} all match. Give the whole digest."
        )
    if matches:  # versions with one digest have the same contents
        return min(matches, key=lambda match: (match.approval is None, match.record.at))
    for name in (name for name, erasure in versions.erased(lake).items() if erasure.digest.startswith(digits)):
        raise BadDataError(f"{place}: that is {name}, which was erased. Train on a later version.")
    raise BadDataError(f"{place}: no release has the digest {reference}. Take it from the release's manifest.json.")


def _find_frozen_set(lake: Lake, document: Document, name: str | None) -> EvaluationSet | None:
    known = {candidate.name: candidate for candidate in evaluation_sets(lake)} if name else {}
    if name and name not in known:
        hint = f"The nearest is `{nearest(name, known)}`." if known else "Make one with `egodata release freeze`."
        raise BadDataError(f"{document.place(('evaluation',))}: there is no frozen set {name!r}. {hint}")
    return known.get(name or "")


def _resolve_episodes(document: Document, references: tuple[str, ...], plan: Plan) -> tuple[str, ...]:
    episodes_by_name = {str(split): [episode.id for episode in episodes] for split, episodes in plan.by_split().items()}
    for part in (episode for episode in plan.episodes if episode.part_of):
        episodes_by_name.setdefault(part.part_of, []).append(part.id)
    episodes_by_name |= {episode.id: [episode.id] for episode in plan.episodes}
    faults = [
        f"{document.place(('episodes', n))}: {plan.program}@{plan.version} has no episode or split {reference!r}. "
        f"Give ids as its export has them, such as {plan.episodes[0].id}, or `train`."
        for n, reference in enumerate(references)
        if reference not in episodes_by_name
    ]
    if faults:
        raise BadDataError(some_of(faults, 10, "\n"))
    used = {episode for reference in references for episode in episodes_by_name[reference]}
    return tuple(episode.id for episode in plan.episodes if episode.id in used)


def _trial_rows(
    document: Document, location: str, stated: str | list[Mapping[str, Any]] | None, sheet: str | None
) -> list[Row]:
    if sheet and stated:
        raise BadDataError(f"{document.place(('trials',))}: it has `trials`, and a sheet was given too. Keep one.")
    if not (sheet or isinstance(stated, str)):
        return [Row(document.place(("trials", n)), list(trial.items())) for n, trial in enumerate(stated or ())]
    name, data = read_file(sheet or _beside(location, str(stated)))
    if not (rows := sheets.rows_in(name, data)):
        raise BadDataError(f"{name} has no trials. Give a row for each.")
    return rows


def _trials(rows: list[Row], frozen: EvaluationSet | None) -> tuple[Trial, ...]:
    trials = sheets.trials_of(rows).values()
    for trial, place in trials:
        if trial.episode and not frozen:
            raise BadDataError(f"{place}: `episode` needs a frozen set. Name one under `evaluation`.")
        if trial.episode and frozen and trial.episode not in frozen.episodes:
            raise BadDataError(
                f"{place}: {frozen.name} has no episode {trial.episode!r}. It has {some_of(frozen.episodes)}."
            )
    return tuple(trial for trial, _ in trials)


def _metrics(
    lake: Lake,
    document: Document,
    location: str,
    predictions: Predictions | None,
    frozen: EvaluationSet | None,
    release: Release,
) -> list[Metric]:
    if predictions and not frozen:
        raise BadDataError(f"{document.place(('predictions',))}: they need a frozen set. Name it under `evaluation`.")
    if predictions and frozen:
        return score(lake, frozen, predictions, *read_file(_beside(location, predictions.path)))
    return (
        metrics.unverified("The run gave no `predictions`.")
        if release.record.result.spec["supervision"] == "game"
        else []
    )


def _warnings(run: TrainingRun, release: Release) -> Iterator[str]:
    if run.leaked:
        yield (
            f"It trained on {counted(len(run.leaked), 'test episode')}: {some_of(run.leaked)}. "
            "Results on those episodes are not held-out results."
        )
    if release.state != "approved":
        yield f"{release.name} is {release.state}, and not approved for training."
    for key in sorted({key for trial in run.trials for key in trial.conditions}):
        if suggestion := nearest(key, ("interventions", "failure"), cutoff=0.8) or suggest_key(key):
            yield f"`{key}` is kept as a condition of its own. If it means `{suggestion}`, rename it and import again."
    if conflicting := [trial.id for trial in run.trials if trial.is_success and trial.failure]:
        yield f"These trials have a failure category, but count as successes by their outcome: {some_of(conflicting)}."
