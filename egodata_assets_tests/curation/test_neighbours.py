"""The nearest neighbours of an index in sections, against a comparison of every pair."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from egodata_assets.curation import neighbours
from egodata_assets.curation.neighbours import Reach, VectorIndex


@pytest.mark.parametrize("most_per_tree", [10**6, 0], ids=["trees", "cells"])
def test_a_noisy_copy_of_a_vector_finds_it_in_any_section(monkeypatch, most_per_tree):
    monkeypatch.setattr(neighbours, "MOST_ROWS_PER_SECTION", 8000)
    monkeypatch.setattr(neighbours, "MOST_ROWS_PER_TREE", most_per_tree)
    chance = np.random.default_rng(0)
    vectors = chance.normal(size=(20_000, 19))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    rows, captures = np.column_stack([np.arange(len(vectors)), vectors]), np.arange(len(vectors)) // 10
    queries = np.vstack([vectors[::100] + chance.normal(0, 0.04, (200, 19)), np.full((1, 19), 9)])
    pieces = list(zip(np.split(rows, 5), np.split(captures, 5), strict=True))

    near, far = VectorIndex(lambda: pieces, Reach(1, 4, 0.5, 0, 10)).nearest([queries[:-1], queries[-1:]])

    true = cdist(queries[:-1], vectors)
    is_found = near.rows[:, 0] == true.argmin(axis=1)
    assert is_found.mean() >= (1 if most_per_tree else 0.97)
    assert np.allclose(near.distances[is_found, 0], true.min(axis=1)[is_found], atol=1e-4)
    assert (near.facts[is_found, 0, 0] == near.rows[is_found, 0]).all()
    assert (near.captures[is_found, 0] == near.rows[is_found, 0] // 10).all()
    assert np.isinf(far.distances).all()
