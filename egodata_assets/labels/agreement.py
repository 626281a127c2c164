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
    """One measure of agreement in one stratum, with its denominator."""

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
    """Return each measure over all labels, and then by layer, by pair of annotators and by manifest key."""
    observations: dict[tuple[str, str], list[Observation]] = {(measure, "all"): [] for measure in DENOMINATORS}
    for capture in captures:
        if not (state := ledger.current_state(lake, capture)[1]) or not state.labelled.labels:
            continue
        policy, keys = programs.get(state.program).review, catalog.plain_keys(state)
        sizes = {
            name: camera.framing.picture.upright_size for name, camera in annotations_of(lake, state).cameras.items()
        }
        manifest_strata = [f"{key}={keys[key]}" for key in strata or policy.strata if key in keys]
        for observation in (
            Agreement(policy, sizes).compare(list(_as_given(LabelHistory.of(lake, capture)))).observations
        ):
            for stratum in (
                "all",
                f"layer={observation.layer}",
                f"annotators={' and '.join(observation.annotators)}",
                *manifest_strata,
            ):
                observations.setdefault((observation.measure, stratum), []).append(observation)
    order = sorted(observations, key=lambda key: (list(DENOMINATORS).index(key[0]), key[1] != "all", key[1]))
    return [_figure(*key, observations[key]) for key in order]


def _as_given(history: LabelHistory) -> Iterator[Label]:
    """Yield the labels as they were before any review, or settling a dispute would raise the agreement."""
    for label in history.live:
        lineage = list(history.lineage(label))
        made = lineage[: lineage.index(history.before(label, MIGRATION, REVIEW))]
        reviewed = [index for index, version in enumerate(made) if version.method.name == REVIEW]
        given = lineage[reviewed[-1] + 1] if reviewed else label
        is_reworded = any(made[n].text != lineage[n + 1].text for n in reviewed)
        yield given if is_reworded else given.model_copy(update={"text": label.text})


def _figure(measure: str, stratum: str, observations: Sequence[Observation]) -> Figure:
    values, about = (
        np.array([observation.value for observation in observations], float),
        (measure, stratum, len(observations)),
    )
    if not len(values):
        return Figure(*about, DENOMINATORS[measure])
    if measure in (BOUNDARY, KEYPOINT):
        mean, median, p95, most = np.round([values.mean(), *np.percentile(values, [50, 95, 100])], 6).tolist()
        return Figure(*about, DENOMINATORS[measure], mean=mean, median=median, p95=p95, max=most)
    return Figure(
        *about, DENOMINATORS[measure], int(values.sum()), round(float(values.mean()), 6), _kappa(observations)
    )


def _kappa(observations: Sequence[Observation]) -> float | None:
    """Return Cohen's kappa. It is not defined where both annotators always chose the same one label."""
    if not (pairs := [observation.texts for observation in observations if observation.texts]):
        return None
    firsts, seconds = (Counter(texts) for texts in zip(*pairs, strict=True))
    by_chance = sum(firsts[text] * seconds[text] for text in firsts) / len(pairs) ** 2
    agreed = sum(first == second for first, second in pairs) / len(pairs)
    return round((agreed - by_chance) / (1 - by_chance), 6) if by_chance < 1 else None
