"""Decides which of a dataset's columns is which joint of the layout: by name, or else by how each moves."""

from dataclasses import dataclass

import numpy as np
import scipy  # its parts load when they are first used

from egodata_assets.core.arrays import Levels
from egodata_assets.curation.merging import names
from egodata_assets.curation.merging.disagreements import cycles_of
from egodata_assets.curation.merging.joints import Joints
from egodata_assets.curation.merging.units import COMMON_CONVERSIONS

_FORBIDDEN, _WORST, _MIRROR_PENALTY = 100.0, 2.0, 0.15


@dataclass(frozen=True)
class Order:
    """The source's column for each joint of the layout, each with its evidence."""

    columns: list[int]
    evidence: list[str]
    doubt: str | None = None  # why it is only a guess


def order_of(reference: Joints, source: Joints) -> Order:
    """Match a source's columns to the reference's joints. It has at least as many."""
    count, named = len(reference.names), names.matches_by_name(reference.names, source.names)
    is_only_counted = names.is_unnamed(reference.names)
    spare = [column for column in names.usual_order(source.names) if column not in named.values()]
    open_joints = [joint for joint in names.usual_order(reference.names) if joint not in named]
    by_place = named | dict(zip(open_joints, spare, strict=False))
    columns = [by_place[joint] for joint in range(count)]
    evidence = ["name" if joint in named else "the only one left" for joint in range(count)]
    if len(source.names) > count:
        unused = ", ".join(name for column, name in enumerate(source.names) if column not in columns)
        return Order(columns, evidence, f"it has {len(source.names)} values for {count}, so {unused} would be left out")
    if len(open_joints) < 2 and not is_only_counted:
        return Order(columns, evidence)
    fixed = [] if is_only_counted else list(named)
    costs = _costs(reference, source.reordered(columns), fixed)
    best, moved = scipy.optimize.linear_sum_assignment(costs - 0.03 * np.eye(count))[1].tolist(), list(range(count))
    for cycle in cycles_of(best):
        before, after = costs[cycle, cycle].mean(), costs[cycle, [best[joint] for joint in cycle]].mean()
        if after < 0.5 * before and before - after > (0.2 if reference.is_moving[cycle].any() else 0.8):
            moved = [best[joint] if joint in cycle else column for joint, column in enumerate(moved)]
    costs, free = costs[:, moved], [joint for joint in range(count) if joint not in fixed]
    is_moved = moved != list(range(count))
    for joint in free:
        evidence[joint] = "range and motion" if is_moved else "place, range and motion" if not named else "place"
    among = costs[np.ix_(free, free)]
    own = np.diag(among)
    doubt = None
    if is_moved:
        swapped, kept = among + among.T + _WORST * np.eye(len(free)), own[:, None] + own
        if own.max() > 0.5 or (swapped < 1.5 * kept + 0.05).any():
            doubt = "their names do not tell, and their motion suggests another order without settling it"
    elif len(open_joints) > 1 and own.mean() > 0.6 * among[~np.eye(len(free), dtype=bool)].mean():
        doubt = "their names do not tell, and their ranges and motion do not tell the joints apart"
    return Order([columns[joint] for joint in moved], evidence, doubt)


def _costs(reference: Joints, source: Joints, fixed: list[int]) -> Levels:
    """Return each joint's misfit with each column, in whichever common unit suits all joints of its kind best."""
    ours, widths = reference.outline, reference.outline.widths(reference.kinds)[:, None]
    by_unit = [
        np.minimum(
            ours.distances(outline) / widths, ours.distances(outline.converted(-1)) / widths + _MIRROR_PENALTY
        ).clip(max=_WORST)
        for outline in (source.outline.converted(*conversion) for conversion in COMMON_CONVERSIONS)
    ]
    costs = np.empty_like(by_unit[0])
    for kind in set(reference.kinds):
        rows = [other == kind for other in reference.kinds]
        costs[rows] = min(
            (table[rows] for table in by_unit), key=lambda part: part[scipy.optimize.linear_sum_assignment(part)].sum()
        )
    costs[fixed, :] = costs[:, fixed] = _FORBIDDEN
    costs[fixed, fixed] = 0
    return costs
