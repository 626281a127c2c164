"""Finds the layout of features that a release's episodes share, or the incompatible groups that they fall into."""

import json
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NoReturn

import polars as pl

from egodata_assets import catalog
from egodata_assets.capture.retargeting import retarget
from egodata_assets.capture.streams.take import ACTION
from egodata_assets.core.errors import counted, some_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import digest_of, weakest
from egodata_assets.core.records.hands import is_hand_key
from egodata_assets.core.records.release import CompatibleGroup
from egodata_assets.core.records.timeline import EVERY_TICK, TICK_PRESENT, Feature, Layout
from egodata_assets.core.units import factor_between
from egodata_assets.release.errors import MixedCapturesError
from egodata_assets.release.selection import Cohort

type LayoutUses = Sequence[tuple[Layout, int]]  # each with the number of captures that have it

MAY_VARY = ("origin", "method", "frame", "sampling")  # may differ between devices mapped to one feature


def refuse_mixed_architectures(program: Program, cohorts: Sequence[Cohort]) -> None:
    """Raise if game sessions use different capture architectures, unless the program allows that.

    Sessions that state no architecture count as one more kind.
    """
    groups: dict[str, list[str]] = {}
    for cohort in cohorts:
        if cohort.traits.architecture is not None:
            groups.setdefault(cohort.traits.architecture, []).extend(cohort.captures)
    if len(groups) > 1 and not program.mix_architectures:
        groups = {name: sorted(ids) for name, ids in groups.items()}
        lines = (
            f"{name or 'Not stated'}: {some_of(ids)} (--where architecture={name})" for name, ids in groups.items()
        )
        raise MixedCapturesError(
            "These sessions were captured in different ways, so their timing differs:\n  "
            + "\n  ".join(lines)
            + "\nPick one, or give the program `mix_architectures: true`.",
            [
                CompatibleGroup(what=f"Architecture: {name or 'not stated'}", captures=ids)
                for name, ids in groups.items()
            ],
        )


def compatible_groups(program: Program, uses: LayoutUses, *, is_mixture: bool) -> list[list[int]]:
    """Return the positions of the layouts that can share an export. A mixture has several kinds of provenance."""
    profile = program.export
    shared = {*profile.may_lack, *(key for key, mapping in profile.features.items() if mapping.alternatives)}
    shared |= {*retarget.KEYS} if program.transfer.embodiment else set()
    shared |= {key for dataset in profile.datasets.values() for key in dataset.features}
    layouts = _in_common_units(program, uses)
    if program.hands:
        shared |= {key for layout in layouts.values() for key in layout.features if is_hand_key(key)}
    shapes = {layout_id: _layout_signature(layout, shared, is_mixture) for layout_id, layout in layouts.items()}
    optional = {
        key: signature[key] for signature in reversed(shapes.values()) for key in profile.may_lack if key in signature
    }
    digests = {layout_id: digest_of(optional | signature) for layout_id, signature in shapes.items()}
    groups: dict[str, list[int]] = {}
    for position, (layout, _) in enumerate(uses):
        groups.setdefault(digests[id(layout)], []).append(position)
    return list(groups.values())


def common_layout(lake: Lake, program: Program, cohorts: Sequence[Cohort]) -> Layout | None:
    """Return the captures' shared layout, with every optional key that any has. Raise if they are incompatible."""
    uses, is_mixture = _uses_of(cohorts), len({cohort.traits.made_by for cohort in cohorts}) > 1
    if len(groups := compatible_groups(program, uses, is_mixture=is_mixture)) > 1:
        _refuse_mixed_layouts(lake, program, [[cohorts[position] for position in group] for group in groups])
    layouts = list(_in_common_units(program, uses).values())
    if not layouts:
        return None
    layouts.sort(key=lambda layout: -layout.ticks_per_step)  # the layout with the most ticks per step comes first
    keys = dict.fromkeys(key for layout in layouts for key in layout.features)
    return Layout(
        cameras={key: size for layout in layouts for key, size in layout.cameras.items()},
        depths={key: size for layout in layouts for key, size in layout.depths.items()},
        segmentations={key: size for layout in layouts for key, size in layout.segmentations.items()},
        rate_hz=layouts[0].rate_hz,
        features={
            key: _merge_features(key, [layout.features[key] for layout in layouts if key in layout.features])
            for key in keys
        },
    )


def _refuse_mixed_layouts(lake: Lake, program: Program, groups: Sequence[Sequence[Cohort]]) -> NoReturn:
    named = [(group[0].layout, sorted(name for cohort in group for name in cohort.captures)) for group in groups]
    rows = catalog.read(lake, ("id", "keys", "dataset_location"))
    rows = rows.filter(pl.col("id").is_in([name for _, ids in named for name in ids]))
    keys = {capture: json.loads(text) for capture, text in rows["id", "keys"].iter_rows()}
    overall, locations = _count_pairs(keys.values()), dict(rows["id", "dataset_location"].iter_rows())
    lines = [f"{layout}: {some_of(ids)}{_where_hint([keys[name] for name in ids], overall)}" for layout, ids in named]
    datasets = {locations[name]: keys[name].get("dataset") for _, ids in named for name in ids}
    raise MixedCapturesError(
        "These episodes have different features, and cannot share an export:\n  "
        + "\n  ".join(lines)
        + "\nPick one group with --where KEY=VALUE. `egodata amend` can add such a key to its captures."
        + _merge_hint(program, datasets),
        [CompatibleGroup(what=str(layout), captures=ids) for layout, ids in named],
    )


def _uses_of(cohorts: Sequence[Cohort]) -> LayoutUses:
    return [(cohort.layout, len(cohort.captures)) for cohort in cohorts]


def _in_common_units(program: Program, uses: LayoutUses) -> dict[int, Layout]:
    """Return each layout, by its `id`, with the units that its values are converted to. Equal layouts are one object.

    Of the units that the captures declare for a value, the program's own wins, or else the one that most have.
    """
    layouts, profile = {id(layout): layout for layout, _ in uses}, program.export
    declared: dict[tuple[str, str], Counter[str]] = {}
    for layout, count in uses:
        for key, feature in layout.features.items():
            for name, unit in feature.units.items():
                declared.setdefault((key, name), Counter())[unit] += count
    merged = {key for dataset in profile.datasets.values() for key in dataset.features}
    if not merged and all(len(units) == 1 for units in declared.values()):
        return layouts

    def common_unit(key: str, name: str, unit: str | None) -> str | None:
        units, mapping = declared.get((key, name), Counter()), profile.features.get(key)
        wanted = mapping and mapping.units.get(name, mapping.unit)
        common = max(sorted(units), key=lambda other: (other == wanted, units[other]), default=None)
        # A merge has shown that its datasets share a unit, even if only one of them declares it.
        return common if factor_between(unit, common) or (key in merged and not unit) else unit

    def converted(key: str, feature: Feature) -> Feature:
        units = {name: unit for name in feature.names if (unit := common_unit(key, name, feature.units.get(name)))}
        return feature if units == feature.units else feature.model_copy(update={"units": units})

    return {
        layout_id: layout.model_copy(update={"features": {k: converted(k, f) for k, f in layout.features.items()}})
        for layout_id, layout in layouts.items()
    }


def conversion_notes(layout: Layout, cohorts: Sequence[Cohort]) -> Iterator[str]:
    """Yield a note for each feature that some captures have in another declared unit than the release."""
    counts = Counter[tuple[str, str, str]]()
    for own, captures in _uses_of(cohorts):
        pairs = {
            (key, unit, wanted)
            for key, feature in own.features.items()
            for name, unit in feature.units.items()
            if factor_between(unit, wanted := layout.features[key].units.get(name, unit)) != 1
        }
        counts.update(dict.fromkeys(pairs, captures))
    for (key, unit, wanted), count in sorted(counts.items()):
        yield f"In {counted(count, 'capture')}, `{key}` is converted from {unit} to {wanted}."


def _merge_hint(program: Program, names: Mapping[str | None, str | None]) -> str:
    """Return the command that maps captures onto one layout, given their datasets' names by location."""
    if None in names or len(names) < 2:
        return ""
    sources = names.values() if len(set(names.values())) == len(names) else names
    command = shlex.join(["egodata", "merge", *map(str, sources), "--program", program.name])
    return f" Or map the datasets onto one layout with `{command}`."


def _layout_signature(layout: Layout, shared: Collection[str], is_mixture: bool) -> dict[str, object]:
    """Return what must be equal in a shared export. The order of fields and the ticks per step may differ."""
    shapes: dict[str, object] = {"rate": str(layout.rate_hz), **layout.cameras, **layout.maps}
    for key, feature in layout.features.items():
        if key not in (EVERY_TICK, TICK_PRESENT):
            frame = feature.frame if key == ACTION or key not in shared else None
            derivation = (
                None if key in shared else (is_mixture or feature.origin, feature.sampling, feature.policy_input)
            )
            shapes[key] = (sorted(feature.names), feature.units, feature.meaning, frame, derivation)
    return shapes


def _merge_features(key: str, features: Sequence[Feature]) -> Feature:
    """Merge one feature of several layouts, so that it claims no more than the weakest of them."""
    first = features[0]
    varies = tuple(name for name in MAY_VARY if len({getattr(feature, name) for feature in features}) > 1)
    return first.model_copy(
        update={
            "varies": varies,
            "origin": weakest(feature.origin for feature in features),
            "frame": None if "frame" in varies else first.frame,
            "sampling": next((feature.sampling for feature in features if feature.sampling != "latest"), "latest"),
            **{
                name: next(filter(None, (getattr(feature, name) for feature in features)), None)
                for name in ("method", "uncertainty")
            },
            **({"method": None} if "method" in varies and is_hand_key(key) else {}),  # the card lists each source
            "delay_s": max(feature.delay_s for feature in features),
            "policy_input": all(feature.policy_input for feature in features),
        }
    )


def _count_pairs(keys: Iterable[Mapping[str, str]]) -> Counter[tuple[str, str]]:
    return Counter(pair for own in keys for pair in own.items())


def _where_hint(group: Sequence[Mapping[str, str]], overall: Mapping[tuple[str, str], int]) -> str:
    """Return a `--where` hint that selects exactly the captures with these keys, or nothing if there is none."""
    inside = _count_pairs(group)
    selectors = [
        pair for pair, count in inside.items() if count == overall[pair] == len(group) and pair[0] != "contributor"
    ]
    preferred = sorted(selectors, key=lambda pair: (pair[0] not in ("environment", "device"), len(pair[1].split())))
    return f" (--where {json.dumps('='.join(preferred[0]), ensure_ascii=False)})" if preferred else ""
