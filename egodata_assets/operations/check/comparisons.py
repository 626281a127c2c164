"""Finds what shows only when a source's episodes are compared: copies, odd ones out, and values that never move."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from egodata_assets.core.errors import some_of
from egodata_assets.curation.demonstrations import Demonstration
from egodata_assets.curation.duplicates import find_copies
from egodata_assets.curation.odd_units import describe_ratio, peaks_of, size_ratios
from egodata_assets.operations.check.examination import Examination
from egodata_assets.operations.check.problems import Problem, fault, warning

type Examinations = Mapping[str, Examination]  # by name

_MIN_PEERS = 3
_OTHER_UNITS = 10  # times the usual size. Degrees are 57 times radians.
_SHORT_S, _SHORT_SHARE = 2, 0.2


def compare(examinations: Examinations) -> Iterator[Problem]:
    """Yield the problems that no single capture shows. Only episodes of one dataset are expected to be alike."""
    yield from _copies(examinations)
    by_dataset: dict[str, dict[str, Examination]] = defaultdict(dict)
    for name, examination in examinations.items():
        if examination.episodes and (dataset := examination.keys.get("dataset")):
            by_dataset[dataset][name] = examination
    for members in by_dataset.values():
        layouts = {name: _layout_of(examination) for name, examination in members.items()}
        usual = Counter(layouts.values()).most_common(1)[0][0]
        for name in (name for name, layout in layouts.items() if layout != usual and not members[name].is_held):
            has, others = (
                [part for part in a if part not in b] for a, b in ((layouts[name], usual), (usual, layouts[name]))
            )
            message = f"It has {some_of(has) or 'nothing'} where most have {some_of(others) or 'nothing'}."
            yield fault("mixed_layouts", message, name)
        alike = {name: examination for name, examination in members.items() if layouts[name] == usual}
        demonstrations = [episode.demonstration for examination in alike.values() for episode in examination.episodes]
        yield from _constant_values(demonstrations)
        if len(demonstrations) >= _MIN_PEERS:
            yield from (*_other_units(demonstrations), *_other_actions(alike), *_short(demonstrations))
            yield from _still_actions(demonstrations)
    for examination in examinations.values():
        for episode in (episode for episode in examination.episodes if not (episode.active_s or episode.is_held)):
            yield warning("idle_episodes", "Nothing moves in it.", episode.demonstration.id)


def _copies(examinations: Examinations) -> Iterator[Problem]:
    owners, searched = dict[str, str](), {}
    for name, examination in examinations.items():
        if examination.identity and (owner := owners.setdefault(examination.identity, name)) != name:
            yield fault("duplicate", f"It is a byte-for-byte duplicate of {owner}.", name)
        elif examination.fingerprints:
            searched[name] = examination.fingerprints
    copies = find_copies(list(searched), searched.__getitem__, finds_altered=False).copies if len(searched) > 1 else []
    for copy in sorted(copies, key=lambda copy: copy.captures[::-1]):
        yield warning("near_duplicates", f"It repeats {copy.captures[0]}: {copy.evidence}.", copy.captures[1])


def _layout_of(examination: Examination) -> tuple[str, ...]:
    first = examination.episodes[0].demonstration
    cameras = [f"{name} at {picture.width}x{picture.height}" for name, picture in sorted(examination.cameras.items())]
    widths = (f"{len(first.state_names)} values of state", f"{len(first.action_names)} values of action")
    return (*cameras, *widths)


def _constant_values(demonstrations: Sequence[Demonstration]) -> Iterator[Problem]:
    first = demonstrations[0]
    for key, names in (("state", first.state_names), ("action", first.action_names)):
        tables = [getattr(each, key)[each.valid] for each in demonstrations if each.valid.any()]
        extremes = np.array([extreme for table in tables for extreme in (table.min(axis=0), table.max(axis=0))])
        if tables and (
            constant := [name for name, span in zip(names, np.ptp(extremes, axis=0), strict=True) if not span]
        ):
            message = f"{len(constant)} of {len(names)} values of the {key} never change: {some_of(constant, 4)}."
            yield warning("constant_values", message)


def _other_units(demonstrations: Sequence[Demonstration]) -> Iterator[Problem]:
    for key in ("state", "action"):
        peaks = {each.id: peaks_of(each, key) for each in demonstrations if each.valid.any()}
        for episode, ratio in size_ratios(peaks).items():
            if ratio > _OTHER_UNITS or (key == "state" and 0 < ratio < 1 / _OTHER_UNITS):
                yield fault("mixed_units", f"The values of its {key} are {describe_ratio(ratio)} the others'.", episode)


def _other_actions(members: Examinations) -> Iterator[Problem]:
    """An action that is the next state is sound only if the other episodes' are too."""
    notes = {
        name: check
        for name, examination in members.items()
        for check in examination.checks
        if check.name == "action_copies_state" and check.advice and not check.holds
    }
    if 2 * len(notes) < len(members):
        for name, check in notes.items():
            yield fault("mixed_actions", f"{check.message} Most episodes have commands.", name, check.stretches)


def _still_actions(demonstrations: Sequence[Demonstration]) -> Iterator[Problem]:
    """A constant action is sound for some robots, but not where the other episodes' actions change."""
    usable = [each for each in demonstrations if each.valid.sum() > _SHORT_S * each.rate_hz and each.action_names]
    still = [each for each in usable if not np.ptp(each.action[each.valid], axis=0).any()]
    if 2 * len(still) < len(usable):
        yield from (fault("frozen_action", "Its action never changes, and the others' do.", each.id) for each in still)


def _short(demonstrations: Sequence[Demonstration]) -> Iterator[Problem]:
    usual_s = float(np.median([each.steps / each.rate_hz for each in demonstrations]))
    for demonstration in demonstrations:
        if (seconds := demonstration.steps / demonstration.rate_hz) < min(_SHORT_S, _SHORT_SHARE * usual_s):
            yield warning(
                "short_episodes", f"It lasts {seconds:.1f} s, and most last {usual_s:.1f} s.", demonstration.id
            )
