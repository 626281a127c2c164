"""A lake with one small robot dataset, in which one episode is plainly bad."""

import shutil

import numpy as np
import pytest

from egodata_assets.core.lake import open_lake
from egodata_assets_tests.harness import Platform
from egodata_assets_tests.sources.lerobot_sets import CAMERA, Draft, vector

EPISODES, BAD = 14, 3
JOINTS = ["shoulder", "elbow", "wrist"]


def reach(number):
    """Return the actions of a reach. The bad one idles for five seconds, then goes the other way."""
    random = np.random.default_rng(number)
    progress = (1 - np.cos(np.linspace(0, np.pi, 28 + number % 5)))[:, None] / 2
    path = random.normal(0, 0.03, 3) + progress * (np.array([1, -0.6, 0.8]) + random.normal(0, 0.03, 3))
    return np.vstack([path[:1].repeat(50, 0), 2 * path[0] - path]) if number == BAD else path


def write_dataset(root):
    actions = [reach(number) for number in range(EPISODES)]
    states = np.vstack([np.vstack([own[:1], 0.7 * own[:-1] + 0.3 * own[1:]]) for own in actions])
    draft = Draft(lengths=tuple(map(len, actions)), tasks=("Reach",) * 2)
    draft.remove(CAMERA)
    draft.add("action", np.vstack(actions).tolist().__getitem__, vector(3, JOINTS))
    draft.add("observation.state", states.tolist().__getitem__, vector(3, JOINTS))
    return draft.write(root)


@pytest.fixture(scope="session")
def scored_home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EGODATA_HOME", str(folder / "home"))
        patch.delenv("EGODATA_LAKE", raising=False)
        with open_lake() as lake:
            states = Platform(lake, folder / "home").ingest_all(write_dataset(folder / "reach"))
    assert [len(state.episodes) for state in states] == [1] * EPISODES, [state.reason for state in states]
    return folder / "home", [state.id for state in states]


@pytest.fixture
def captures(scored_home, home):
    """Put a copy of that lake in the test's home, and return its captures in the dataset's order."""
    shutil.copytree(scored_home[0], home)
    return scored_home[1]
