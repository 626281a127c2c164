"""Makes a capture's rows of the search index: each episode's vectors, tasks and labels."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from egodata_assets.capture.annotations.builder import annotations_of
from egodata_assets.capture.episodes.reviews import is_within
from egodata_assets.core.records.labels import ATTEMPT, Label, Layer
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.state import Episode
from egodata_assets.core.records.time import NS_PER_S, Grid
from egodata_assets.curation.search import words
from egodata_assets.curation.search.embeddings import CaptureEmbeddings
from egodata_assets.curation.search.index import quantized

type Row = dict[str, Any]
type _Vector = tuple[tuple[int, ...], NDArray[np.float16]]

_SHORTEST_LABEL_NS = NS_PER_S


def rows_of(embeddings: CaptureEmbeddings, state_number: int) -> list[Row]:
    """Return a row for each episode. Every chunk must be stored. Labels count only with the right to annotate."""
    state, grid = embeddings.state, embeddings.view.grid
    by_camera: dict[str, list[_Vector]] = {}
    for chunk in embeddings.chunks:
        by_camera.setdefault(chunk.camera, []).extend(embeddings.read(chunk))
    current = annotations_of(embeddings.lake, state).labels if Right.ANNOTATE in state.eligibility.held else ()
    labels = [entry.label for entry in current if entry.is_usable and entry.label.layer is not Layer.CONTROL]
    rows = []
    for episode in state.episodes:
        pictures = [
            picture
            for number, vectors in enumerate(by_camera.values())
            for picture in _pictures(episode, number, vectors, grid)
        ]
        codes, scales = quantized(np.array([vector for _, vector in pictures], np.float32, ndmin=2))
        rows.append(
            {
                "id": state.id,
                "state": state_number,
                "judged_at": state.at,
                "episode": episode.id,
                "cameras": list(by_camera),
                "codes": codes.tobytes(),
                "frames": [frame | {"scale": scale} for (frame, _), scale in zip(pictures, scales, strict=False)],
                "texts": list(_texts(episode, labels, grid)),
            }
        )
    return rows


def _pictures(
    episode: Episode, camera: int, vectors: Sequence[_Vector], grid: Grid
) -> Iterator[tuple[Row, NDArray[np.float16]]]:
    """Yield in order the vectors with a sampled frame in the episode, each with the span that it stands for there."""
    own = episode.step_range
    near = (item for item in vectors if item[0][0] < own.stop and item[0][-1] >= own.start)
    inside = [(kept, vector) for steps, vector in near if (kept := [step for step in steps if step in own])]
    inside.sort(key=lambda item: item[0])
    edges = [own.start, *((before[-1] + after[0] + 1) // 2 for (before, _), (after, _) in pairwise(inside)), own.stop]
    for (steps, vector), (first, end) in zip(inside, pairwise(edges), strict=False):
        span = {"start_ns": grid.time_ns(first), "end_ns": grid.time_ns(end), "at_ns": grid.time_ns(steps[0])}
        yield span | {"camera": camera}, vector


def _texts(episode: Episode, labels: Sequence[Label], grid: Grid) -> Iterator[Row]:
    def row(text: str, objects: Sequence[str], start_ns: int, end_ns: int, *, is_task: bool) -> Row:
        stems = words.indexed(" ".join((text, *objects)))
        return {"text": text, "stems": stems, "start_ns": start_ns, "end_ns": end_ns, "is_task": is_task}

    first_ns, last_ns = grid.time_ns(episode.first_step), grid.time_ns(episode.first_step + episode.steps)
    tasks = sorted(({0: episode.task or ""} | episode.later_tasks).items())
    edges = [*(grid.time_ns(episode.first_step + step) for step, _ in tasks), last_ns]
    for (_, task), (start_ns, end_ns) in zip(tasks, pairwise(edges), strict=True):
        if task or episode.objects:
            yield row(task or ", ".join(episode.objects), episode.objects, start_ns, end_ns, is_task=True)
    for label in labels:
        text = label.text or label.reason or ", ".join(label.objects)
        if text and label.layer is not Layer.TASK and label.kind != ATTEMPT and is_within(label, episode.bounds):
            padding_ns = max(_SHORTEST_LABEL_NS - (label.end_ns - label.start_ns), 0) // 2
            start_ns, end_ns = max(label.start_ns - padding_ns, first_ns), min(label.end_ns + padding_ns, last_ns)
            if start_ns < end_ns:
                yield row(text, label.objects, start_ns, end_ns, is_task=label.layer is Layer.EPISODE)
