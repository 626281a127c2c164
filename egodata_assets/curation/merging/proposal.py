"""Proposes a program's settings for a set of datasets. The first dataset's names, order and units are the layout."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.core.errors import UsageError, some_of
from egodata_assets.core.geometry.framing import even
from egodata_assets.core.programs import Program
from egodata_assets.core.programs.export import FEEDBACK_KEYS, DatasetMap
from egodata_assets.core.programs.spec import ANY_ROBOT
from egodata_assets.core.records.time import as_rate
from egodata_assets.curation.merging.answers import ABOUT_VALUES, Answer, Choice, Question, answers_of
from egodata_assets.curation.merging.cameras import CameraMapping, map_cameras, stated_cameras
from egodata_assets.curation.merging.disagreements import in_step_with
from egodata_assets.curation.merging.joints import Joints, follows
from egodata_assets.curation.merging.survey import Survey
from egodata_assets.curation.merging.vectors import Vectors, as_feature_map, map_vectors, with_evident_units
from egodata_assets.curation.merging.views import CameraView

type Look = Callable[[str, str], CameraView]  # given a dataset and its camera

_CAMERA = "observation.images."


@dataclass(frozen=True)
class DatasetProposal:
    """How one dataset goes onto the layout."""

    survey: Survey
    cameras: CameraMapping
    vectors: Vectors
    entry: DatasetMap
    is_changed: bool  # the program does not have this entry yet

    @property
    def questions(self) -> list[Question]:
        """Return what is unclear about it."""
        return [*self.cameras.questions, *self.vectors.questions]

    @property
    def keys(self) -> set[str]:
        """Return the cameras and features that every sampled episode of it would export."""
        survey = self.survey
        cameras = {_CAMERA + name for name, camera in self.entry.cameras.items() if survey.is_in_every_episode(camera)}
        return cameras | {key for key in survey.streams if survey.is_in_every_episode(key)} - set(self.entry.without)


@dataclass
class Proposal:
    """The mapping of every dataset, the settings that it makes, and what is still unclear."""

    datasets: list[DatasetProposal] = field(default_factory=list)
    settings: dict[tuple[str, ...], Any] = field(default_factory=dict)  # by their path in the program
    notes: list[str] = field(default_factory=list)  # on the settings that all datasets share
    questions: list[Question] = field(default_factory=list)

    @property
    def is_inferred(self) -> bool:
        """Return whether anything new in it rests on values or pictures, which a person should look over."""
        return any(
            dataset.cameras.is_inferred or any(mapping.is_inferred for mapping in dataset.vectors.mappings.values())
            for dataset in self.datasets
            if dataset.is_changed
        )


def propose(program: Program, surveys: Sequence[Survey], look: Look, answers: Sequence[Answer], by: str) -> Proposal:
    """Map each dataset onto those before it. What the program already says stays, unless an answer changes it."""
    proposal, profile = Proposal(), program.export
    layout: dict[str, Joints] = {}
    members = {  # of each of the layout's cameras: a dataset, and its name for that camera
        target: list[tuple[str, str]]() for entry in profile.datasets.values() for target in entry.cameras
    }
    for survey in surveys:
        old = profile.datasets.get(survey.name, DatasetMap())
        about_values = [answer for answer in answers if answer.option in ABOUT_VALUES]
        own = answers_of(about_values, survey.name, *ABOUT_VALUES)
        if not proposal.datasets and surveys[1:] and answers_of(own, survey.name, "agree"):
            raise UsageError(f"--agree: {survey.name} is the layout. Name the dataset that agrees with it.")
        if old.confirmed_by and not old.features:
            about_values.append(Answer("agree", survey.name))
        keys = [key for key in (STATE, ACTION) if key in old.features or key not in profile.features]
        vectors = map_vectors(survey, layout, keys, old.features, about_values)
        cameras = _cameras(survey, old.cameras or profile.cameras, members, look, answers, is_new=not old.cameras)
        for camera, target in cameras.targets.items():
            if target:
                members.setdefault(target, []).append((survey.name, camera))
        for key, mapping in vectors.mappings.items():
            if key not in layout:
                layout[key] = mapping.mapped
                vectors.mappings[key] = mapping if key in old.features else with_evident_units(mapping)
        further = (key for key in survey.streams if key not in (*layout, *old.without, *FEEDBACK_KEYS))
        layout |= {key: joints for key in further if (joints := survey.joints(key))}
        rates = answers_of(answers, survey.name, "rate")
        changed = {key for key in vectors.mappings for a in own if a.is_about(key) and a.option != "agree"}
        entry = DatasetMap(
            cameras={t: camera for t in members for camera, target in cameras.targets.items() if target == t},
            features=old.features
            | {
                key: as_feature_map(mapping, survey.streams[key].label)
                for key, mapping in vectors.mappings.items()
                if key in changed or key not in old.features
            },
            without=old.without if old.features else tuple(dict.fromkeys((*old.without, *vectors.without))),
            source_rate_hz=_rate_of(rates[-1]) if rates else old.source_rate_hz,
            confirmed_by=old.confirmed_by,
        )
        entry = _with_meanings(entry, old, survey, surveys[0])
        if own and proposal.datasets and (entry.features != old.features or not old.confirmed_by):
            entry = entry.model_copy(update={"confirmed_by": by})
        proposal.datasets.append(DatasetProposal(survey, cameras, vectors, entry, entry != old))
        proposal.questions += proposal.datasets[-1].questions
        proposal.settings |= _entry_settings(survey.name, entry, old)
    if any(dataset.is_changed for dataset in proposal.datasets) or answers_of(answers, "", "fps"):
        _settle_rate(proposal, program, layout, answers_of(answers, "", "fps"))
        _settle_size(proposal, program)
        _settle_optional(proposal, program)
        _settle_robot(proposal, program)
    return proposal


def _cameras(
    survey: Survey,
    written: Mapping[str, str],
    members: Mapping[str, Sequence[tuple[str, str]]],
    look: Look,
    answers: Sequence[Answer],
    *,
    is_new: bool,
) -> CameraMapping:
    """Map a dataset's cameras. `written` is what the program says, and for a mapped dataset it leaves the rest out."""
    stated = stated_cameras(list(survey.cameras), answers_of(answers, survey.name, "camera"))
    targets = {camera: target for target, camera in written.items() if camera in survey.cameras or not is_new}
    kept: dict[str, str | None] = {} if is_new else {camera: None for camera in survey.cameras if camera not in targets}
    kept |= {camera: target for camera, target in targets.items() if target not in stated.values()}
    layout = {}
    views = [CameraView(survey.name, camera) for camera in survey.cameras]
    if members and survey.cameras.keys() - {*kept, *stated}:
        layout = {target: [look(*member) for member in its] for target, its in members.items()}
        views = [look(survey.name, camera) for camera in survey.cameras]
    mapping = map_cameras(layout, views, kept | stated)
    mapping.evidence |= dict.fromkeys(kept.keys() - stated.keys(), "as the program has it")
    if survey.cameras and not mapping.questions and not any(mapping.targets.values()):
        raise UsageError(f"--camera leaves out every camera of {survey.name}. Keep one.")
    return mapping


def _with_meanings(entry: DatasetMap, old: DatasetMap, survey: Survey, first: Survey) -> DatasetMap:
    """Keep what a person wrote of a feature besides its conversion, and what a source says that its action means."""
    features = dict(entry.features)
    for key, feature in features.items():
        if key in old.features:
            conversion = {"fields", "names", "units", "scale", "offset"}
            changes = {name: getattr(feature, name) for name in conversion} | {"unit": None}
            features[key] = feature if feature is old.features[key] else old.features[key].model_copy(update=changes)
        elif meaning := next((s.streams[key].meaning for s in (survey, first) if key in s.streams), None):
            features[key] = feature.model_copy(update={"meaning": meaning}) if key == ACTION else feature
    return entry.model_copy(update={"features": features})


def _entry_settings(name: str, entry: DatasetMap, old: DatasetMap) -> dict[tuple[str, ...], Any]:
    """Return only what has changed, so that the rest keeps its comments."""
    new, before = (mapping.model_dump(mode="json", exclude_defaults=True) for mapping in (entry, old))
    path = ("export", "datasets", name)
    settings: dict[tuple[str, ...], Any] = {}
    for key, value in new.items():
        if key == "features":
            settings |= {(*path, key, k): v for k, v in value.items() if v != before.get(key, {}).get(k)}
        elif value != before.get(key):
            settings[(*path, key)] = value
    return settings


def _rate_of(answer: Answer) -> Fraction:
    try:
        return as_rate(answer.value)
    except ValueError:
        raise UsageError(f"{answer}: give a rate in Hz, such as 30 or 30000/1001.") from None


def _hz(rate: Fraction) -> str:
    return f"{float(rate):g}"


def _settle_rate(proposal: Proposal, program: Program, layout: Mapping[str, Joints], given: Sequence[Answer]) -> None:
    """Choose the lowest rate, which invents no frame. Ask where a rate is unknown, or dropping steps may do harm."""
    rates, assumed = {}, []
    for dataset in proposal.datasets:
        (rate, is_assumed), stated = dataset.survey.rate, dataset.entry.source_rate_hz or program.source_rate_hz
        if dataset.entry.source_rate_hz and not is_assumed and rate != stated:
            raise UsageError(f"--rate: {dataset.survey.name} states its own rate. Use --fps for the release's.")
        if rate:
            rates[dataset.survey.name] = stated if is_assumed and stated else rate
            assumed += [dataset.survey.name] * (is_assumed and not stated)
    listed = ", ".join(f"{name} {_hz(rate)} Hz" for name, rate in rates.items())
    fps, lowest = program.export.fps, min(rates.values(), default=None)
    if (assumed and len(assumed) < len(rates)) or (assumed and len(set(rates.values())) > 1):
        for name in assumed:
            guesses = dict.fromkeys((rates[name], *rates.values()))
            choices = tuple(Choice(f"{_hz(rate)} Hz", (Answer("rate", name, str(rate)),)) for rate in guesses)
            text = f"At what rate was {name} recorded? Its format states none, and {_hz(rates[name])} Hz is a guess."
            proposal.questions.append(Question(name, text, choices))
        return
    proposal.notes += [f"No dataset states a rate, so {listed} is assumed. --rate states it."] * bool(assumed)
    if given:
        fps = _rate_of(given[-1])
    elif lowest and (lowest < fps if fps else len(set(rates.values())) > 1):
        action, state = layout.get(ACTION), layout.get(STATE)
        are_targets = action and state and follows(in_step_with(action, state), state).mean() > 0.5
        is_new = any(rates.get(d.survey.name) == lowest and d.is_changed for d in proposal.datasets)
        if (fps and is_new) or (not fps and action and not are_targets):
            why = f"The program has {_hz(fps)}" if fps else "Actions that are increments do not survive dropped steps"
            choices = (
                Choice("drop steps of the faster ones", (Answer("fps", value=str(lowest)),)),
                Choice(
                    "repeat steps of the slower ones, masked", (Answer("fps", value=str(fps or max(rates.values()))),)
                ),
            )
            proposal.questions.append(Question("", f"Which rate should the release have? {why}: {listed}.", choices))
            return
        fps = fps or lowest
    if fps and fps != program.export.fps:
        proposal.settings["export", "fps"] = int(fps) if fps.denominator == 1 else str(fps)
    if fps and set(rates.values()) - {fps}:
        is_uneven = any((rate / fps).denominator != 1 for rate in rates.values())
        uneven = " That is no whole share of each, so some steps are unevenly spaced." * is_uneven
        proposal.notes.append(f"The release has {_hz(fps)} fps, from {listed}.{uneven}")


def _settle_size(proposal: Proposal, program: Program) -> None:
    """Choose the smallest picture, if any camera's size differs between datasets."""
    sizes: dict[str, set[tuple[int, int]]] = {}
    for dataset in proposal.datasets:
        for target, camera in dataset.entry.cameras.items():
            crop = program.export.framing[camera].crop if camera in program.export.framing else None
            if size := crop[2:] if crop else dataset.survey.cameras.get(camera):
                shrink = min(1, program.export.max_side / max(size))
                sizes.setdefault(target, set()).add((even(size[0] * shrink), even(size[1] * shrink)))
    differing = sorted({size for its in sizes.values() if len(its) > 1 for size in its}, key=lambda s: (s[0] * s[1], s))
    if differing and not program.export.width:
        width, height = (max(side, 16) for side in differing[0])
        proposal.settings |= {("export", "width"): width, ("export", "height"): height}
        listed = some_of(f"{w}×{h}" for w, h in differing)
        proposal.notes.append(f"Pictures are {width}×{height}, the smallest of {listed}. None is stretched or cropped.")


def _settle_optional(proposal: Proposal, program: Program) -> None:
    """Make optional whatever some dataset lacks, so that it is masked there and lost nowhere."""
    if any(dataset.cameras.questions for dataset in proposal.datasets):
        return
    anywhere = {
        key
        for dataset in proposal.datasets
        for key in (*(_CAMERA + name for name in dataset.entry.cameras), *dataset.survey.streams)
        if key not in (*dataset.entry.without, *program.export.features, *program.export.may_lack)
    }
    lacking = {key: [d.survey.name for d in proposal.datasets if key not in d.keys] for key in sorted(anywhere)}
    if added := [key for key, datasets in lacking.items() if datasets]:
        proposal.settings["export", "optional"] = [*program.export.optional, *added]
    for key in added:
        filled = "black" if key.startswith(_CAMERA) else "zero"
        proposal.notes.append(f"{key} is {filled} and masked where it is absent, in {some_of(lacking[key])}.")


def _settle_robot(proposal: Proposal, program: Program) -> None:
    """Name the robot once, where the datasets spell one robot in several ways."""
    types = list(dict.fromkeys(filter(None, (dataset.survey.robot_type for dataset in proposal.datasets))))
    if len(types) < 2 or program.robot not in (None, ANY_ROBOT):
        return
    if len({re.sub(r"[\W_]|follower|arm", "", name.lower()) for name in types}) == 1:
        proposal.settings[("embodiment",)] = types[0]
        proposal.notes.append(f"The robot is {types[0]}, which is also spelt {some_of(types[1:])}.")
    else:
        proposal.notes.append(f"The robots are {some_of(types)}. A release lists all, unless `embodiment` names one.")
