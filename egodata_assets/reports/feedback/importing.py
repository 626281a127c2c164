"""A run's file: checked against its release and its frozen set, and stored whole or not at all."""

import re
from collections.abc import Iterator, Mapping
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
from egodata_assets.core.records.manifest import likely_meant
from egodata_assets.core.records.release import EvaluationSet, Plan, Split
from egodata_assets.core.records.user_input import Listed, UserInput
from egodata_assets.release import versions
from egodata_assets.release.splits.evaluation import evaluation_sets
from egodata_assets.release.versions import LATEST, Release, ReleaseName
from egodata_assets.reports.feedback import metrics, runs, sheets
from egodata_assets.reports.feedback.predictions import Predictions, score
from egodata_assets.reports.feedback.sheets import Row

_LEAST_DIGITS = 12


def _sheet_or_rows(value: object) -> object:
    if isinstance(value, str) or (isinstance(value, list) and all(isinstance(each, dict) for each in value)):
        return value
    raise ValueError("must be a sheet's path, or a list with the keys and values of each trial.")


class RunFile(UserInput):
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
    run: TrainingRun
    number: int  # of this report on the run
    is_new: bool
    warnings: list[str]


def import_run(lake: Lake, location: str, sheet: str | None, by: str) -> Imported:
    if not by.strip():
        raise UsageError("A report records who made it. Give a name.")
    document = documents.parse(*read_file(location))
    document = replace(document, values={"name": slug(PurePosixPath(document.name).stem)} | document.values)
    stated = document.validate(RunFile)
    release, frozen = _release(lake, document, stated.release), _frozen(lake, document, stated.evaluation)
    plan = release.record.result.plan
    used = None if stated.episodes is None else _used(document, stated.episodes, plan)
    held_out = {*(each.id for each in plan.episodes if each.split is Split.TEST), *(frozen.episodes if frozen else ())}
    run = TrainingRun(
        name=stated.name,
        program=plan.program,
        version=plan.version,
        digest=plan.digest,
        episodes=used,
        evaluation=stated.evaluation,
        closed_loop=stated.closed_loop,
        independent=stated.independent,
        trials=_trials(_rows(document, location, stated.trials, sheet), frozen),
        leaked=tuple(each for each in used or () if each in held_out),
        metrics=tuple(_metrics(lake, document, location, stated.predictions, frozen, release)),
        by=by.strip(),
        at=now(),
    )
    return Imported(*runs.record(lake, run), list(_warnings(run, release)))


def _beside(location: str, path: str) -> tuple[str, bytes]:
    folder, slash, _ = location.rpartition("/")
    return read_file(path if re.match(r"/|~|\w+://", path) else folder + slash + path.replace("\\", "/"))


def _release(lake: Lake, document: Document, written: str) -> Release:
    place = document.place((next(key for key in ("release", "digest", "release_digest") if key in document.values),))
    if written.endswith(f"@{LATEST}"):
        raise BadDataError(f"{place}: `{LATEST}` moves. Give the digest or the version that the run trained on.")
    if "@" in written:
        try:
            return versions.load(lake, ReleaseName.parse(written))
        except EgodataError as error:
            raise BadDataError(f"{place}: {error}") from None
    digits = written.lower().removeprefix("sha256:")
    if not re.fullmatch(f"[0-9a-f]{{{_LEAST_DIGITS},64}}", digits):
        raise BadDataError(
            f"{place}: {written!r} is no release. Give {_LEAST_DIGITS} or more digits of a digest, or PROGRAM@VERSION."
        )
    releases = (versions.load(lake, name) for name in versions.names(lake))
    found = [each for each in releases if each.record.result.plan.digest.startswith(digits)]
    if len({each.record.result.plan.digest for each in found}) > 1:
        raise BadDataError(f"{place}: {some_of(str(each.name) for each in found)} all begin so. Give the whole digest.")
    if found:  # versions with one digest have the same contents
        return min(found, key=lambda each: (each.approval is None, each.record.at))
    for name in (name for name, gone in versions.erased(lake).items() if gone.digest.startswith(digits)):
        raise BadDataError(f"{place}: that is {name}, which was erased. Train on a later version.")
    raise BadDataError(f"{place}: no release has the digest {written}. Take it from the release's manifest.json.")


def _frozen(lake: Lake, document: Document, name: str | None) -> EvaluationSet | None:
    known = {each.name: each for each in evaluation_sets(lake)} if name else {}
    if name and name not in known:
        hint = f"The nearest is `{nearest(name, known)}`." if known else "Make one with `egodata release freeze`."
        raise BadDataError(f"{document.place(('evaluation',))}: there is no frozen set {name!r}. {hint}")
    return known.get(name or "")


def _used(document: Document, written: tuple[str, ...], plan: Plan) -> tuple[str, ...]:
    meanings = {str(split): [each.id for each in own] for split, own in plan.by_split().items()}
    for each in (each for each in plan.episodes if each.part_of):
        meanings.setdefault(each.part_of, []).append(each.id)
    meanings |= {each.id: [each.id] for each in plan.episodes}
    faults = [
        f"{document.place(('episodes', n))}: {plan.program}@{plan.version} has no episode or split {each!r}. "
        f"Give ids as its export has them, such as {plan.episodes[0].id}, or `train`."
        for n, each in enumerate(written)
        if each not in meanings
    ]
    if faults:
        raise BadDataError(some_of(faults, 10, "\n"))
    used = {episode for each in written for episode in meanings[each]}
    return tuple(each.id for each in plan.episodes if each.id in used)


def _rows(
    document: Document, location: str, stated: str | list[Mapping[str, Any]] | None, sheet: str | None
) -> list[Row]:
    if sheet and stated:
        raise BadDataError(f"{document.place(('trials',))}: it has `trials`, and a sheet was given too. Keep one.")
    if not (sheet or isinstance(stated, str)):
        return [Row(document.place(("trials", n)), list(each.items())) for n, each in enumerate(stated or ())]
    name, data = read_file(sheet) if sheet else _beside(location, str(stated))
    if not (rows := sheets.rows_in(name, data)):
        raise BadDataError(f"{name} has no trials. Give a row for each.")
    return rows


def _trials(rows: list[Row], frozen: EvaluationSet | None) -> tuple[Trial, ...]:
    trials = sheets.trials_of(rows).values()
    for trial, place in trials:
        if trial.episode and not frozen:
            raise BadDataError(f"{place}: `episode` is one of a frozen set's. Name that under `evaluation`.")
        if trial.episode and frozen and trial.episode not in frozen.episodes:
            raise BadDataError(
                f"{place}: {frozen.name} has no episode {trial.episode!r}, but {some_of(frozen.episodes)}."
            )
    return tuple(trial for trial, _ in trials)


def _metrics(
    lake: Lake, document: Document, location: str, asked: Predictions | None, frozen: EvaluationSet | None, of: Release
) -> list[Metric]:
    if asked and not frozen:
        raise BadDataError(f"{document.place(('predictions',))}: they are of a frozen set. Name it under `evaluation`.")
    if asked and frozen:
        return score(lake, frozen, asked, *_beside(location, asked.path))
    return (
        metrics.unverified("The run gave no `predictions`.") if of.record.result.spec["supervision"] == "game" else []
    )


def _warnings(run: TrainingRun, release: Release) -> Iterator[str]:
    if run.leaked:
        yield (
            f"It trained on {counted(len(run.leaked), 'test episode')}: {some_of(run.leaked)}. "
            "No result on those is a held-out one."
        )
    if release.state != "approved":
        yield f"{release.name} is {release.state}, and not approved for training."
    for key in sorted({key for each in run.trials for key in each.conditions}):
        if meant := nearest(key, ("interventions", "failure"), cutoff=0.8) or likely_meant(key):
            yield f"`{key}` is kept as a condition of its own. If it means `{meant}`, rename it and import again."
    if odd := [each.id for each in run.trials if each.is_success and each.failure]:
        yield f"These trials have a failure category, and count as the successes that they state: {some_of(odd)}."
