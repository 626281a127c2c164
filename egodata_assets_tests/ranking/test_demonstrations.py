import numpy as np
import pyarrow.parquet as pq

from egodata_assets.capture.timeline.view import write_steps
from egodata_assets.core.records.state import Episode
from egodata_assets.core.records.time import Grid, Interval
from egodata_assets.core.records.timeline import Feature
from egodata_assets.curation.demonstration_loading import load_demonstrations
from egodata_assets.curation.demonstrations import demonstrations_of, in_common_units
from egodata_assets.operations.scores import rank
from egodata_assets_tests.embodiment import planted
from egodata_assets_tests.embodiment.test_retargeting import steps_of


def cut(tmp_path, values, masks=None, commands=(), first=0, units=None):
    """Return the episode from `first` to the end of a take of four steps, which starts at 2 s and runs at 10 Hz."""
    columns, features = {}, {}
    for key, by_name in values.items():
        columns[key] = np.array(list(by_name.values()), np.float32).T.copy()
        columns[f"valid.{key}"] = np.array((masks or {}).get(key, [1] * 4), bool)
        own = tuple(name for name in commands if name in by_name)
        features[key] = Feature(
            names=tuple(by_name), stream=key, origin="measured", command_names=own, units=units or {}
        )
    write_steps(columns, tmp_path / "steps.parquet")
    bounds = Interval(start_ns=0, end_ns=1)
    episode = Episode(id="k.0", bounds=bounds, first_step=first, steps=4 - first, task="Pick", outcome="unknown")
    grid = Grid(rate_hz=10, start_ns=2 * 10**9, steps=4)
    return demonstrations_of(grid, features, pq.read_table(tmp_path / "steps.parquet"), [episode], "k", None)[0]


def test_a_demonstration_has_only_the_steps_within_its_bounds(tmp_path):
    demonstration = cut(tmp_path, {"action": {"elbow": [1, 2, 3, 4]}}, first=1)
    assert (demonstration.action.tolist(), demonstration.start_s) == ([[2], [3], [4]], 2.1)
    assert demonstration.state.shape == (3, 0)


def test_a_step_is_valid_where_both_state_and_action_are(tmp_path):
    values = {"action": {"elbow": [1, 2, 3, 4]}, "observation.state": {"elbow": [0, 1, 2, 3]}}
    demonstration = cut(tmp_path, values, {"action": [0, 1, 1, 1], "observation.state": [1, 1, 0, 1]})
    assert demonstration.valid.tolist() == [False, True, False, True]


def test_another_observation_follows_the_state_and_keeps_its_last_value_where_it_is_masked(tmp_path):
    values = {
        "observation.environment_state": {"x": [0, 7, 0, 9]},
        "observation.state": {"elbow": [0, 1, 2, 3]},
        "next.reward": {"reward": [0, 0, 0, 1]},
    }
    demonstration = cut(tmp_path, values, {"observation.environment_state": [0, 1, 0, 1]})
    assert demonstration.state_names == ("elbow", "observation.environment_state.x")
    assert demonstration.state.tolist() == [[0, 7], [1, 7], [2, 7], [3, 9]]
    assert demonstration.valid.all()


def test_the_index_of_a_command_is_not_taken_for_a_quantity(tmp_path):
    demonstration = cut(tmp_path, {"action": {"turn": [1, 2, 3, 4], "command": [5, 0, 5, 0]}}, commands=["command"])
    assert (demonstration.action_names, demonstration.action.tolist()) == (("turn",), [[1], [2], [3], [4]])


def test_values_in_another_declared_unit_are_scored_in_the_commonest(tmp_path):
    takes = [
        cut(tmp_path, {"action": {"x": [0, size, 0, 0], "grip": [1] * 4}}, units={"x": unit} if unit else {})
        for size, unit in ((2000, "mm"), (2, "m"), (2, "m"), (2, None))
    ]
    assert np.allclose([each.action[1] for each in in_common_units(takes)], [2, 1])


def test_a_retargeted_take_has_the_robots_actions(platform, tmp_path):
    planted.program(platform, "so101")
    state = platform.ingest(planted.take(tmp_path / "take", *planted.pick_and_place("so101")))
    stored = steps_of(platform, state)

    (demonstration,) = load_demonstrations(platform.lake, state, state.episodes)

    assert np.array_equal(demonstration.action, stored["action"].to_numpy())
    assert np.array_equal(demonstration.valid, stored["valid.action"] & stored["valid.observation.state"])
    assert rank(platform.lake, {}).table["unscored"].to_list() != ["no_state_or_action"]
