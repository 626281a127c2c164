"""A dataset goes from the Hub, through `trim` and a build, back to it, and LeRobot loads it from there by name."""

import json

import numpy as np
from huggingface_hub import DatasetCard

from egodata_assets_tests import factories as make
from egodata_assets_tests.merging import arms

IDLE_STEPS = 30


def test_lerobot_loads_by_name_what_came_from_the_hub_and_was_trimmed(
    egodata, without_runs, hub, tmp_path, monkeypatch
):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    for name in ("dataset_metadata.HF_LEROBOT_HOME", "dataset_metadata.HF_LEROBOT_HUB_CACHE"):
        monkeypatch.setattr(f"lerobot.datasets.{name}", tmp_path / "lerobot")
    monkeypatch.setattr("lerobot.datasets.lerobot_dataset.HF_LEROBOT_HUB_CACHE", tmp_path / "lerobot")
    episodes = arms.demonstrations(seed=1, count=6, steps=30, idle=IDLE_STEPS)
    root = arms.record(tmp_path / "pick", episodes, cameras={"top": 1}, version="v2.1").root
    for seed, (video, poses) in enumerate(zip(sorted(root.rglob("*.mp4")), episodes, strict=True)):
        pictures = [arms.picture(arms.scenery(seed), pose, False) for pose in poses]  # or all are near-duplicates
        make.video(video, len(poses), arms.FPS, size=(64, 48), draw=pictures.__getitem__)
    commit = hub.add("ann/pick", root, "cc-by-4.0")

    egodata("ingest", "hf://datasets/ann/pick", "--episodes", "0:5", "--allow", "all")
    egodata("trim", "--apply")
    egodata("release", "build", "teleop", "1.0.0")
    egodata("release", "approve", "teleop", "1.0.0", "--by", "Robin")
    published = egodata("release", "publish", "teleop", "1.0.0", "hf://datasets/lab/pick", "--json").json

    repository = hub.repositories["lab/pick"]
    assert (repository.is_private, published["is_public"], published["commit"]) == (True, False, repository.head)
    assert published["loading"]["train"] == 'LeRobotDataset("lab/pick")'
    assert len(published["loading"]) > 1
    sources = {}
    for split, call in published["loading"].items():
        dataset = eval(call, {"LeRobotDataset": LeRobotDataset})
        assert dataset[len(dataset) - 1]["observation.images.top"].shape == (3, 48, 64)
        states, indices = (np.array(dataset.hf_dataset[key][:]) for key in ("observation.state", "episode_index"))
        for rows in (states[indices == index] for index in range(dataset.num_episodes)):
            (source,) = (n for n, each in enumerate(episodes) if np.allclose(each.max(0), rows.max(0), atol=1e-4))
            assert source not in sources
            assert len(rows) < len(episodes[source]) - IDLE_STEPS / 2
            sources[source] = split
    assert sorted(sources) == [0, 1, 2, 3, 4]
    card = DatasetCard(repository.files["README.md"].decode())
    assert (card.data.license, "LeRobot" in card.data.tags) == (None, True)
    assert ("| ann/pick | cc-by-4.0 |" in card.text, commit in card.text) == (True, True)
    assert json.loads(repository.files["release/manifest.json"])["credits"][0]["commit"] == commit
    assert egodata("release", "verify", "hf://datasets/lab/pick", "--json").json["ok"]
    recalled = egodata("release", "recall", "teleop", "1.0.0", "--why", "A test")
    assert "It was published to hf://datasets/lab/pick" in recalled.out
    assert egodata("release", "verify", "hf://datasets/lab/pick@release-1.0.0", "--json").json["recalled"]
