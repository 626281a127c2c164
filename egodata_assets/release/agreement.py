"""Refuses a release in which the sources of one feature disagree in unit, scale, sign or order."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from egodata_assets import catalog
from egodata_assets.capture.ingest.datasets import DATASET
from egodata_assets.capture.retargeting.retarget import RETARGETING
from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.capture.timeline import view as views
from egodata_assets.core.arrays import Levels
from egodata_assets.core.errors import EgodataError, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.programs.export import FEEDBACK_KEYS
from egodata_assets.core.records.state import CaptureState, Episode
from egodata_assets.core.records.timeline import Layout, View
from egodata_assets.core.units import factor_between
from egodata_assets.curation.demonstration_loading import load_demonstrations, read_each
from egodata_assets.curation.merging.disagreements import Comparison, Disagreement, other_units, unlike_commands
from egodata_assets.curation.merging.joints import Joints, spread_over
from egodata_assets.curation.merging.survey import SAMPLED_EPISODES, valid_rows
from egodata_assets.curation.odd_units import FEWEST_EPISODES, describe_ratio, peaks_of, size_ratios

# Among more sources than this, one would match a mirrored or swapped joint by chance, so only scales are compared.
_MAX_SOURCES_IN_FULL = 12
_OTHER_UNITS = 25  # times the usual size of a state. Degrees are 57 times radians.


@dataclass
class _Source:
    """The episodes of one dataset, or of one device."""

    name: str
    location: str | None  # None unless it is a dataset
    episodes: list[tuple[CaptureState, Episode]] = field(default_factory=list)


def refuse_disagreeing_sources(lake: Lake, program: Program, states: Sequence[CaptureState], layout: Layout) -> None:
    """Compare each source's values with those of the first mapped one, or else the largest, and raise if any differ.

    A source that a person has confirmed in the program is not compared.
    """
    mapped, sources = program.export.datasets, _sources_of(states)
    sources.sort(key=lambda s: (list(mapped).index(s.name) if s.name in mapped else len(mapped), -len(s.episodes)))
    confirmed = {name for name, entry in mapped.items() if entry.confirmed_by}
    for source in sources if STATE in layout.features else ():
        if source.location and source.name not in confirmed and len(source.episodes) >= FEWEST_EPISODES:
            _refuse_mixed_units(lake, source)
    if len(sources) < 2 or not layout.features:
        return
    first, *others = sources
    others = [s for s in others if s.name not in confirmed and not (first.name in confirmed and s.name in mapped)]
    is_ambiguous = len({source.name for source in sources}) < len(sources)

    def label(source: _Source) -> str:
        return source.location if is_ambiguous and source.location else source.name

    reference = _values(lake, first, label(first), layout) if others else {}
    faults = {
        label(source): found
        for source in others
        if (found := [*_compare(reference, _values(lake, source, label(source), layout), len(sources), source)])
    }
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


def _refuse_mixed_units(lake: Lake, source: _Source) -> None:
    """Raise if some episodes of one dataset have a state in other units than the rest."""

    def read(member: tuple[CaptureState, Episode]) -> tuple[str, Levels]:
        state, episode = member
        (demonstration,) = load_demonstrations(lake, state, [episode])
        declared = state.layout and state.layout.features.get(STATE)  # declared units are converted later
        return repr((demonstration.state_names, declared and declared.units)), peaks_of(demonstration, "state")

    alike = defaultdict[str, dict[str, Levels]](dict)
    for (state, episode), (layout, peaks) in zip(source.episodes, read_each(lake, read, source.episodes), strict=True):
        alike[layout][f"episode {episode.id} of {state.id}"] = peaks
    if lines := [
        f"The state of {name} is {describe_ratio(ratio)} the others'."
        for peaks in alike.values()
        for name, ratio in size_ratios(peaks).items()
        if ratio and max(ratio, 1 / ratio) > _OTHER_UNITS
    ]:
        raise EgodataError(
            f"The release is refused, since {source.name} mixes units, such as degrees and radians:\n  "
            f"{some_of(lines, 12, '\n  ')}\nLeave those out with `egodata drop`, or make them a dataset of their own "
            "and use `egodata merge`. If they do agree, put your name under the program's "
            f"`export.datasets.{source.name}.confirmed_by`."
        )


def _sources_of(states: Sequence[CaptureState]) -> list[_Source]:
    """Group the episodes. A game's controls and retargeted motion have no unit of a source to compare."""
    sources: dict[tuple[str, str | None], _Source] = {}
    for state in (state for state in states if not state.manifest.engine and RETARGETING not in state.records):
        name = catalog.plain_keys(state).get(DATASET) or state.manifest.device or "captures"
        source = sources.setdefault((name, state.dataset_location), _Source(name, state.dataset_location))
        source.episodes += [(state, episode) for episode in state.episodes]
    return list(sources.values())


def _values(lake: Lake, source: _Source, label: str, layout: Layout) -> dict[str, Joints]:
    """Return a sample of each feature as the release would have it."""
    keys = [key for key in layout.features if key in (STATE, ACTION) or (source.location and key not in FEEDBACK_KEYS)]
    if not source.location and ACTION not in keys:  # a sensor that declares its unit may simply have lain still
        keys = [key for key in keys if not layout.features[key].units]
    sampled, episodes = spread_over(source.episodes, SAMPLED_EPISODES) if keys else [], dict[str, list[Levels]]()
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
