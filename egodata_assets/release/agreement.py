"""Refuses a release in which the sources of one feature disagree in unit, scale, sign or order."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.capture.timeline import view as views
from egodata_assets.core.arrays import Levels
from egodata_assets.core.errors import EgodataError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.programs.export import FEEDBACK_KEYS
from egodata_assets.core.records.state import Episode
from egodata_assets.core.records.timeline import Layout, View
from egodata_assets.core.units import factor_between
from egodata_assets.curation.demonstration_loading import PartialState
from egodata_assets.curation.merging.disagreements import Comparison, Disagreement, other_units, unlike_commands
from egodata_assets.curation.merging.joints import Joints, spread_over
from egodata_assets.curation.merging.survey import SAMPLED_EPISODES, valid_rows
from egodata_assets.curation.odd_units import FEWEST_EPISODES, describe_ratio, ratios_of
from egodata_assets.release.selection import Selection

# Among more sources than this, one would match a mirrored or swapped joint by chance, so only scales are compared.
_MAX_SOURCES_IN_FULL = 12
_OTHER_UNITS = 25  # times the usual size of a state. Degrees are 57 times radians.


@dataclass(frozen=True)
class _Source:
    """The episodes of one dataset, or of one device."""

    name: str
    location: str | None  # None unless it is a dataset
    episodes: pl.DataFrame  # each `episode` with its `capture`, and the key of that one's `state`


def refuse_disagreeing_sources(lake: Lake, program: Program, selection: Selection, layout: Layout) -> None:
    """Compare each source's values with those of the first mapped one, or else the largest, and raise if any differ.

    A source that a person has confirmed in the program is not compared.
    """
    if not layout.features:
        return
    mapped, sources = program.export.datasets, _sources_of(selection)
    sources.sort(key=lambda s: (list(mapped).index(s.name) if s.name in mapped else len(mapped), -len(s.episodes)))
    confirmed = {name for name, entry in mapped.items() if entry.confirmed_by}
    datasets = [s for s in sources if s.location and s.name not in confirmed and len(s.episodes) >= FEWEST_EPISODES]
    if datasets and STATE in layout.features:
        peaks = selection.columns("state_layout", "peaks").explode("peaks", empty_as_null=False, keep_nulls=False)
        peaks = peaks.rename({"id": "capture"}).unnest("peaks")
        named = pl.concat(source.episodes.with_columns(source=number) for number, source in enumerate(datasets))
        sized = named.join(peaks, ("capture", "episode"), maintain_order="left")
        for (number,), episodes in sized.group_by("source", maintain_order=True):
            _refuse_mixed_units(datasets[number].name, episodes)
    if len(sources) < 2:
        return
    first, *others = sources
    others = [s for s in others if s.name not in confirmed and not (first.name in confirmed and s.name in mapped)]
    is_ambiguous = len({source.name for source in sources}) < len(sources)

    def label(source: _Source) -> str:
        return source.location if is_ambiguous and source.location else source.name

    reference = _values(lake, first, label(first), layout) if others else {}

    def compared(source: _Source) -> list[tuple[str, Disagreement]]:
        return [*_compare(reference, _values(lake, source, label(source), layout), len(sources), source)]

    faults = {label(source): found for source, found in zip(others, lake.map(compared, others), strict=True) if found}
    if not faults:
        return
    lines = [f"{key} differs in {found.kind}: {found.evidence}." for its in faults.values() for key, found in its[:6]]
    if all(source.location for source in (first, *(s for s in others if label(s) in faults))):
        command = shlex.join(["egodata", "merge", label(first), *faults, "--program", program.name, "--yes"])
        agree = " ".join(f"--agree {shlex.quote(name)}" for name in faults) if not is_ambiguous else "--agree DATASET"
        advice = f"Map them with `{command}`. If they do agree, add `{agree}` to that."
    else:
        advice = (
            "Give the feature an alternative with `where` and a `unit`, `scale` or `fields`, as the manual's "
            "Merging page shows. If they "
            f"do agree, put your name under the program's `export.datasets.{next(iter(faults))}.confirmed_by`."
        )
    raise EgodataError(f"The release is refused, since its sources disagree:\n  {some_of(lines, 12, '\n  ')}\n{advice}")


def _refuse_mixed_units(name: str, episodes: pl.DataFrame) -> None:
    """Raise if some episodes of one dataset have a state in other units than the rest."""
    lines = []
    for _, alike in episodes.group_by("state_layout", maintain_order=True):
        peaks = alike["values"].explode(empty_as_null=False).to_numpy().reshape(len(alike), -1)
        if (ratios := ratios_of(peaks)) is not None:
            odd = np.flatnonzero((ratios > _OTHER_UNITS) | ((ratios > 0) & (ratios < 1 / _OTHER_UNITS)))
            lines += [
                f"The state of episode {episode} of {capture} is {describe_ratio(ratio)} the others'."
                for (capture, episode), ratio in zip(alike["capture", "episode"][odd].rows(), ratios[odd], strict=True)
            ]
    if lines:
        raise EgodataError(
            f"The release is refused, since {name} mixes units, such as degrees and radians:\n  "
            f"{some_of(lines, 12, '\n  ')}\nLeave those out with `egodata drop`, or make them a dataset of their own "
            "and use `egodata merge`. If they do agree, put your name under the program's "
            f"`export.datasets.{name}.confirmed_by`."
        )


def _sources_of(selection: Selection) -> list[_Source]:
    captures = selection.columns("source", "dataset_location", "state").drop_nulls("source").rename({"id": "capture"})
    episodes = selection.episodes.filter(selection.detail("continues").is_null())["capture", "episode"]
    by_source = episodes.join(captures, "capture", maintain_order="left").partition_by(
        "source", "dataset_location", as_dict=True, include_key=False
    )
    return [_Source(name, location, its) for (name, location), its in by_source.items()]


def _values(lake: Lake, source: _Source, label: str, layout: Layout) -> dict[str, Joints]:
    """Return a sample of each feature as the release would have it."""
    keys = [key for key in layout.features if key in (STATE, ACTION) or (source.location and key not in FEEDBACK_KEYS)]
    if not source.location and ACTION not in keys:  # a sensor that declares its unit may simply have lain still
        keys = [key for key in keys if not layout.features[key].units]
    rows_sampled = spread_over(range(len(source.episodes)), SAMPLED_EPISODES) if keys else []
    sampled, episodes = list[tuple[PartialState, Episode]](), dict[str, list[Levels]]()
    for location, name in source.episodes["state", "episode"][rows_sampled].iter_rows() if keys else ():
        state = lake.require(location, PartialState)
        sampled.append((state, next(episode for episode in state.episodes if episode.id == name)))
    for state, episode in sampled:
        view = lake.pinned(state.records["view"], View)
        present = {key: view.result.features[key] for key in keys if key in view.result.features}
        columns = [name for key in present for name in (key, f"valid.{key}")]
        steps = pl.read_parquet(lake.payload(view, views.TABLE), columns=columns or None, glob=False)
        steps, values = steps.slice(episode.first_step, episode.steps), {}
        for key, feature in present.items():
            wanted = layout.features[key]
            factors = [factor_between(feature.units.get(name), wanted.units.get(name)) or 1 for name in wanted.names]
            rows = steps[key].to_numpy()[:, [feature.names.index(name) for name in wanted.names]] * np.array(factors)
            values[key] = np.where(steps[f"valid.{key}"].to_numpy()[:, None], rows, np.nan)
        for key in values:
            episodes.setdefault(key, []).extend(rows for rows in [valid_rows(values, key)] if len(rows))
    tasks = frozenset(episode.task for _, episode in sampled if episode.task)
    return {
        key: Joints(label, names, tuple(rows), (None,) * len(names), tasks)
        for key, rows in episodes.items()
        if rows and (names := layout.features[key].names)
    }


def _compare(
    ours: dict[str, Joints], theirs: dict[str, Joints], sources: int, source: _Source
) -> Iterator[tuple[str, Disagreement]]:
    is_in_full, is_quiet = sources <= _MAX_SOURCES_IN_FULL, True
    for key in (key for key in ours if key in theirs):
        is_robot = key in (STATE, ACTION) and (source.location or ACTION in ours)  # a state alone may be a sensor's
        comparison = Comparison(ours[key], theirs[key])
        found = comparison.disagreements() if is_robot and is_in_full else other_units(ours[key], theirs[key])
        is_quiet &= not found
        yield from ((key, disagreement) for disagreement in found)
    if is_quiet and all(key in side for key in (STATE, ACTION) for side in (ours, theirs)):
        unlike = unlike_commands((ours[ACTION], ours[STATE]), (theirs[ACTION], theirs[STATE]))
        yield from [(ACTION, unlike)] if unlike else []
