"""Moments, on vectors and texts that are given."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from egodata_assets.core.records.time import NS_PER_S
from egodata_assets.curation.search import index, words
from egodata_assets.curation.search.ranking import Query, best_moments


def episode(capture, cosines, texts=(), number=0):
    """One frame a second, each with this cosine to the query. A text is its words, its span, and true for a task."""
    codes, scales = index.quantized(np.array([[c, np.sqrt(1 - c * c)] for c in cosines], np.float32, ndmin=2))
    frames = [
        {"start_ns": n * NS_PER_S, "end_ns": (n + 1) * NS_PER_S, "at_ns": n * NS_PER_S, "camera": 0, "scale": scales[n]}
        for n in range(len(cosines))
    ]
    texts = [
        {"text": text, "stems": words.indexed(text), "start_ns": a * NS_PER_S, "end_ns": b * NS_PER_S, "is_task": task}
        for text, a, b, task in texts
    ]
    own = {"id": capture, "state": 1, "judged_at": datetime(2026, 1, 1, tzinfo=UTC), "episode": f"{capture}.{number}"}
    return own | {"cameras": ["head"], "codes": codes.tobytes(), "frames": frames, "texts": texts}


def indexed(lake, *captures):
    opened = index.Index.of_model(lake, "model")
    for rows in captures:
        opened.add(pa.RecordBatch.from_pylist(rows, index.SCHEMA))
    opened.flush()
    return index.Index.of_model(lake, "model")


def found(opened, text="", top=10, per_capture=3):
    query = Query(np.array([1, 0], np.float32), words.stems_of(text))
    moments = best_moments(opened.shards, opened.episodes, query, top, per_capture)
    return [(moment.capture, moment.start_ns // NS_PER_S, moment.end_ns // NS_PER_S) for moment in moments]


def test_neighbouring_frames_are_one_moment_and_its_slopes_are_none(lake):
    opened = indexed(lake, [episode("a", [0, 0.1, 0.2, 0.21, 0.2, 0.1, 0, 0.15, 0])])
    assert found(opened) == [("a", 2, 5), ("a", 7, 8)]


def test_one_long_take_does_not_fill_the_list(lake):
    long_take = [episode("long", [0.5, 0, 0.4, 0], number=n) for n in range(9)]
    opened = indexed(lake, long_take, [episode("b", [0.2])], [episode("c", [0.1])])
    assert [name for name, *_ in found(opened, top=4, per_capture=2)] == ["long", "long", "b", "c"]
    assert [name for name, *_ in found(opened, top=6, per_capture=2)] == ["long"] * 4 + ["b", "c"]


def test_tasks_and_labels_count_beside_the_picture(lake):
    opened = indexed(
        lake,
        [episode("labelled", [0.05] * 9, [("Open the drawer", 3, 5, False)])],
        [episode("tasked", [0, 0.05, 0], [("opening drawers", 0, 3, True)])],
        [episode("blind", [], [("open a drawer", 0, 4, True)])],
        [episode("blind-other", [], [("wipe", 0, 4, True)])],
        [episode("other", [0.05], [("open the fridge", 0, 1, True)])],
    )
    assert found(opened, "opens a drawer") == [("labelled", 3, 5), ("tasked", 1, 2), ("blind", 0, 4), ("other", 0, 1)]


def test_the_best_captures_are_those_of_a_plain_sort(lake, monkeypatch):
    monkeypatch.setattr(index, "SHARD_BYTES", 4000)
    cosines = np.random.default_rng(0).permutation(np.linspace(-0.6, 0.6, 40))[:, None] - [0.1, 0, 0.2]
    opened = indexed(lake, *([episode(f"k{n}", row)] for n, row in enumerate(cosines)))
    assert len(opened.shards) > 1
    assert found(opened, top=5) == [(f"k{n}", 1, 2) for n in np.argsort(-cosines[:, 1])[:5]]


def test_a_capture_that_two_searches_indexed_at_once_is_kept_once(lake):
    writers = [index.Index.of_model(lake, "model") for _ in range(2)]
    for writer, other in zip(writers, "bc", strict=True):
        writer.add(pa.RecordBatch.from_pylist([episode("a", [0.3]), episode(other, [0.1])], index.SCHEMA))
        writer.flush()
    opened = index.Index.of_model(lake, "model")
    opened.keep_only(opened.episodes)
    assert [name for name, *_ in found(index.Index.of_model(lake, "model"))] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("query", "text", "share"),
    [
        ("wipes the dishes", "Wiping_dish", 1),
        ("cutting a banana", "cut bananas", 1),
        ("carries a glass", "carry glasses", 1),
        ("adds salt", "adding salt", 1),
        ("cup", "cupboard", 0),
        ("opens (.*) door", "close the door", 0.5),
        ("抽屉", "打开抽屉", 1),
        ("the", "the", 0),
    ],
)
def test_words_match_whatever_their_case_and_ending(query, text, share):
    assert words.shares_found(words.stems_of(query), pl.Series([words.indexed(text)])).tolist() == [share]
