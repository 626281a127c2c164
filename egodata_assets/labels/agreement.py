"""How far annotators agree, over many captures. Each measure stands alone, with its denominator."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.annotations.agreement import BOUNDARY, DENOMINATORS, KEYPOINT, Agreement, Observation
from egodata_assets.capture.annotations.builder import annotations_of
from egodata_assets.capture.annotations.history import LabelHistory
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.labels import MIGRATION, REVIEW, Label


@dataclass(frozen=True)
class Figure:
    measure: str
    stratum: str
    denominator: int
    of: str
    count: int | None = None  # this and the next are for a measure that counts
    rate: float | None = None
    kappa: float | None = None
    mean: float | None = None  # this and the rest are for a distance
    median: float | None = None
    p95: float | None = None
    max: float | None = None


def figures(lake: Lake, programs: Programs, captures: Sequence[str], strata: Sequence[str] = ()) -> list[Figure]:
    """Over all, and then by layer, by pair of annotators and by each manifest key. No denominator, no figure."""
    found: dict[tuple[str, str], list[Observation]] = {(measure, "all"): [] for measure in DENOMINATORS}
    for capture in captures:
        if not (state := ledger.current_state(lake, capture)[1]) or not state.labelled.labels:
            continue
        policy, keys = programs.get(state.program).review, catalog.plain_keys(state)
        sizes = {name: each.framing.picture.upright_size for name, each in annotations_of(lake, state).cameras.items()}
        own = [f"{key}={keys[key]}" for key in strata or policy.strata if key in keys]
        for each in Agreement(policy, sizes).compare(list(_as_given(LabelHistory.of(lake, capture)))).observations:
            for stratum in ("all", f"layer={each.layer}", f"annotators={' and '.join(each.annotators)}", *own):
                found.setdefault((each.measure, stratum), []).append(each)
    order = sorted(found, key=lambda key: (list(DENOMINATORS).index(key[0]), key[1] != "all", key[1]))
    return [_figure(*key, found[key]) for key in order]


def _as_given(history: LabelHistory) -> Iterator[Label]:
    """Before any reviewer corrected or rejected them, or settling a dispute would raise the agreement."""
    for label in history.live:
        lineage = list(history.lineage(label))
        made = lineage[: lineage.index(history.before(label, MIGRATION, REVIEW))]
        reviewed = [index for index, each in enumerate(made) if each.method.name == REVIEW]
        given = lineage[reviewed[-1] + 1] if reviewed else label
        is_reworded = any(made[n].text != lineage[n + 1].text for n in reviewed)
        yield given if is_reworded else given.model_copy(update={"text": label.text})


def _figure(measure: str, stratum: str, observations: Sequence[Observation]) -> Figure:
    values, about = np.array([each.value for each in observations], float), (measure, stratum, len(observations))
    if not len(values):
        return Figure(*about, DENOMINATORS[measure])
    if measure in (BOUNDARY, KEYPOINT):
        mean, median, p95, most = np.round([values.mean(), *np.percentile(values, [50, 95, 100])], 6).tolist()
        return Figure(*about, DENOMINATORS[measure], mean=mean, median=median, p95=p95, max=most)
    return Figure(
        *about, DENOMINATORS[measure], int(values.sum()), round(float(values.mean()), 6), _kappa(observations)
    )


def _kappa(observations: Sequence[Observation]) -> float | None:
    """Cohen's. It is not defined where both always chose one and the same label."""
    if not (pairs := [each.texts for each in observations if each.texts]):
        return None
    firsts, seconds = (Counter(texts) for texts in zip(*pairs, strict=True))
    by_chance = sum(firsts[text] * seconds[text] for text in firsts) / len(pairs) ** 2
    agreed = sum(first == second for first, second in pairs) / len(pairs)
    return round((agreed - by_chance) / (1 - by_chance), 6) if by_chance < 1 else None
