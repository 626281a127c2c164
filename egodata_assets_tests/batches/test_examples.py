"""What examples hold, through LeRobot's own loader, against what was planted."""

import re
import runpy

import pyarrow.parquet as pq
import pytest
import torch
from torch.utils.data import DataLoader, default_collate

from egodata_assets import batches
from egodata_assets.batches import VLA, Augmentation, Evaluator, Inputs, Ontology, Resize, Window, WorldModel
from egodata_assets.core.errors import BadDataError, UsageError
from egodata_assets_tests import factories as make
from egodata_assets_tests.batches.planted import DEPTH, FORCE, GAZE, HEAD, SCREEN, STATE
from egodata_assets_tests.release.planted import edit_json
from egodata_assets_tests.servers import ROOT

TENTH, CHUNK = Window(seconds=0.1), VLA(chunk_s=0.1)
BLIND = Inputs(cameras=())
SCRIPT = str(ROOT / "examples/train.py")


def examples_of(release, objective=CHUNK, split="train", **keys):
    return batches.Examples(release, batches.Recipe(version="7", objective=objective, **keys), split)


def stamps(example, group, key=SCREEN):
    frames = zip(example[group][key], example["validity"][group][key], strict=True)
    return [make.read_stamp(frame * 255) if valid.any() else None for frame, valid in frames]


def known(example, key, group="target"):
    """The values, with None where they are masked."""
    values, valid = (each[group][key].flatten().tolist() for each in (example, example["validity"]))
    return [value if is_valid else None for value, is_valid in zip(values, valid, strict=True)]


def test_a_vla_example_has_the_planted_history_and_chunk_and_nothing_of_another_episode(game):
    inputs = Inputs(history=Window(seconds=0.2, every_s=0.1), state=(), sensors=(STATE,), sensor_window=TENTH)
    examples = examples_of(game, inputs=inputs)
    assert len(examples) == 60
    for index in (0, 4, 14, 15, 17, 18, 59):
        example, own = examples[index], range(100 + index // 15 * 15, 115 + index // 15 * 15)
        now, target = 100 + index, example["target"]
        assert stamps(example, "observation") == [tick if tick in own else None for tick in (now - 3, now)]
        sensed = examples.restore(STATE, example["observation"][STATE])[example["validity"]["observation"][STATE]]
        assert sensed[::2].tolist() == pytest.approx([tick for tick in range(now - 2, now + 1) if tick in own])
        actions = examples.restore("action", target["action"], target["action.commands"])
        for step, tick in enumerate(range(now, now + 3)):
            is_valid = tick in own and tick not in (105, 106)
            assert all(each[step].all() == is_valid for each in example["validity"]["target"].values())
            if is_valid:
                assert actions[step, :2].tolist() == pytest.approx(make.action_at(tick)["control_vector"])
                assert examples.commands()[target["action.commands"][step]] == make.action_at(tick)["discrete_command"]
            else:
                assert not target["action"][step].any()
    assert examples[17]["context"] == {"instruction": "Shut the door"}
    assert (examples[30]["context"]["instruction"], examples[30]["validity"]["context"]["instruction"]) == ("", False)
    recipe = batches.Recipe(version="7", objective=CHUNK, inputs=inputs)
    wanted = {"program": "game", "episode": "a.001", "frame": 2, "recipe_version": "7", "recipe_digest": recipe.digest}
    assert {key: examples[17]["provenance"][key] for key in wanted} == wanted


@pytest.mark.parametrize(("method", "spread"), [("mean_std", 17.318), ("min_max", 29.5), ("quantiles", 28.91)])
def test_test_is_normalized_by_train_and_a_constant_is_only_shifted(game, method, spread):
    examples = examples_of(game, split="test", inputs=BLIND, normalization=batches.Normalization(vectors=method))
    assert examples[0]["observation"][STATE][0].tolist() == pytest.approx([(5000 - 129.5) / spread, 0], rel=1e-4)


def test_padding_and_bars_are_masked(game):
    padding = batches.Padding(steps="edge", width=4)
    examples = examples_of(game, padding=padding, resize=Resize(width=32, height=32))
    target, validity = examples[14]["target"], examples[14]["validity"]
    assert validity["target"]["action"].tolist() == [[True, True, False, False], [False] * 4, [False] * 4]
    restored = examples.restore("action", target["action"], target["action.commands"])
    assert restored[:, 1].tolist() == pytest.approx([-114] * 3)
    assert validity["observation"][SCREEN][0, 0, :, 0].tolist() == [False] * 4 + [True] * 24 + [False] * 4
    with pytest.raises(UsageError, match="without its commands"):
        examples.restore("action", target["action"])


def test_a_world_model_gets_the_actions_that_lead_to_its_future(game):
    objective = WorldModel(
        future=Window(seconds=0.2, every_s=0.1), features=["observation.smooth"], changes=["target.x"]
    )
    example = examples_of(game, objective, normalization=batches.Normalization(vectors="none"))[10]
    assert (stamps(example, "observation"), stamps(example, "target")) == ([110], [113, None])
    assert known(example, "action", "context")[1::2] == [-110, -111, -112, -113, -114, None]
    assert (known(example, "observation.smooth"), known(example, "target.x.change")) == ([113, None], [3, None])
    assert "reconstructed" in example["provenance"]["sources"]["target"]["observation.smooth"]


def test_windows_at_30000_over_1001_fps_land_on_the_right_frames(human):
    objective = WorldModel(future=Window(seconds=1.001, every_s=0.5005), action=None)
    assert stamps(examples_of(human, objective)[14], "target", HEAD) == [29, 44]


def test_an_evaluator_knows_only_what_was_stated_or_vouched_for(game):
    def targets(complete, key, *indices):
        objective = Evaluator(horizon_s=0.1, takeovers_complete=complete, onsets_complete=complete)
        examples = examples_of(game, objective, inputs=BLIND)
        return [known(examples[index], key)[0] for index in indices]

    assert targets("nowhere", "success", 0, 15, 30, 45) == [1, 0, None, None]
    steps = (2, 3, 5, 6, 12, 15)  # the takeover is on step 6, and the first episode ends with step 14
    assert targets("nowhere", "intervention", *steps) == [None, 1, 1, None, None, None]
    assert targets("where_labelled", "intervention", *steps) == [0, 1, 1, 0, None, None]
    assert targets("everywhere", "intervention", *steps) == [0, 1, 1, 0, None, 0]
    assert targets("everywhere", "failure_onset", 0, 20, 21, 23, 24) == [0, 0, 1, 1, 0]


def test_labels_map_to_classes_and_what_has_none_is_masked(game):
    ontology = Ontology(
        subtasks={"pull": 4}, objects={"cup": 0, "door": 1}, state_changes={"opens": 0}, unmapped="mask"
    )
    objective = WorldModel(future=TENTH, state_changes=True, labels_complete="where_labelled")
    examples = examples_of(game, objective, inputs=Inputs(cameras=(), subtask=True), ontology=ontology)
    given = [(examples[n]["context"]["subtask"], *known(examples[n], "subtask.class", "context")) for n in (5, 6, 16)]
    assert given == [("reach", None), ("pull", 4), ("", None)]  # the last was written with hindsight
    changes = [known(examples[n], "state_changes") for n in (5, 6, 9, 22, 30)]
    assert changes == [[0, 0], [0, 1], [0, 0], [0, None], [None, None]]
    assert re.search("'reach'.*'breaks'", " ".join(examples.notes))
    assert examples_of(game, VLA(chunk_s=0.1, subtask=True), inputs=BLIND)[16]["target"]["subtask"] == "fumble"


def test_a_capture_with_no_label_at_all_shows_no_absence(game):
    objective = WorldModel(future=TENTH, state_changes=True, labels_complete="everywhere")
    keys = {"inputs": BLIND, "ontology": Ontology(state_changes={"opens": 0, "breaks": 1})}
    assert known(examples_of(game, objective, **keys)[30], "state_changes") == [0, 0]
    assert known(examples_of(game, objective, "test", **keys)[0], "state_changes") == [None, None]


def test_depth_keeps_its_values_and_what_was_not_measured_is_masked(extended):
    inputs, resize = Inputs(sensors=[FORCE]), Resize(width=4, height=3)
    examples = examples_of(
        extended, WorldModel(future=TENTH), inputs=inputs, resize=resize, augmentation=Augmentation()
    )
    assert known(examples[0], DEPTH, "observation") == [None, 1, 3, 3] * 3
    assert known(examples[45], DEPTH, "observation") == [None] * 12
    assert known(examples[0], FORCE, "observation") == [None, None]
    assert examples[0]["validity"]["target"][SCREEN][:, 0, 0, 0].tolist() == [True, False, True]  # one is redacted


def test_every_ticks_command_is_a_class_and_an_absent_tick_is_masked(extended):
    examples = examples_of(extended, VLA(chunk_s=2 / 30, action="ticks.action"), inputs=BLIND)
    assert known(examples[2], "ticks.action") == [2, None, 3, 3.5]
    assert known(examples[2], "ticks.action.commands") == [1, None, 1, 2]
    assert examples.restore("ticks.action", *examples[2]["target"].values())[1].tolist() == [3, 1, 3.5, 2]


@pytest.mark.parametrize(
    ("release", "keys", "message"),
    [
        (
            "game",
            {"inputs": Inputs(sensors=["observation.smooth"])},
            "cannot be an input: it was computed from later data",
        ),
        ("game", {"inputs": Inputs(state=["target.x"])}, "cannot be an input: the release declares it a target"),
        ("game", {"inputs": Inputs(sensors=["action"])}, "cannot be an input: it is not an observation"),
        ("game", {"objective": WorldModel(future=TENTH, action="target.x")}, "cannot be an input"),
        ("game", {"inputs": Inputs(cameras=["screen"])}, f"nearest is `{SCREEN}`"),
        ("game", {"ontology": Ontology(tasks={"Open the door": 0})}, "no class for 'Shut the door'"),
        ("game", {"objective": WorldModel(future=TENTH, state_changes=True)}, "no class for 'breaks', 'opens'"),
        ("game", {"padding": batches.Padding(width=1)}, "has 2 numbers"),
        ("game", {"split": "validation"}, "Take one of: train, test"),
        ("human", {"rounding": "up"}, "has no `action`"),
        ("human", {"rounding": "up", "objective": WorldModel(future=TENTH)}, "has no `action`.*to None"),
        ("human", {"rounding": "up", "objective": Evaluator(horizon_s=1)}, "has no success, failure"),
        ("human", {"inputs": Inputs(subtask=True)}, "cannot be an input.*1 subtask written with hindsight"),
        ("extended", {"inputs": Inputs(sensors=[GAZE]), "augmentation": Augmentation(crop=0.1)}, "is in pixels"),
        ("extended", {"objective": WorldModel(future=TENTH, frames=[], features=[FORCE])}, "no step of train is valid"),
    ],
)
def test_a_leak_or_a_missing_target_is_refused_with_the_reason(request, release, keys, message):
    with pytest.raises(UsageError, match=message):
        examples_of(request.getfixturevalue(release), **keys)


@pytest.mark.parametrize("lost", ["videos/*/*/*", "data/*/*", "meta/episodes/*/*", "meta/tasks.*", "meta/info.json"])
def test_a_missing_file_is_named_and_never_fetched(game, tmp_path, monkeypatch, lost):
    for module in ("lerobot_dataset", "dataset_metadata"):
        monkeypatch.setattr(f"lerobot.datasets.{module}.snapshot_download", lambda *_, **__: pytest.fail("the Hub"))
    copy = make.writable_copy(game, tmp_path / "copy")
    (file,) = (copy / "lerobot/train").glob(lost)
    file.unlink()
    with pytest.raises(BadDataError, match=f"{file.name}.*release verify"):
        examples_of(copy)


def test_a_release_that_failed_its_proof_or_whose_path_is_a_pattern_is_refused(game, tmp_path):
    copy = make.writable_copy(game, tmp_path / "v[1]")
    with pytest.raises(UsageError, match="Rename the folder"):
        examples_of(copy)
    copy = copy.rename(tmp_path / "v1")
    edit_json(copy / "manifest.json", lambda manifest: manifest["failed_checks"].append("Frame 3 is wrong."))
    with pytest.raises(UsageError, match=r"failed its proof.*Frame 3 is wrong"):
        examples_of(copy)


def test_a_table_that_is_cut_short_is_refused(game, tmp_path):
    copy = make.writable_copy(game, tmp_path / "copy")
    (file,) = copy.glob("lerobot/train/data/*/*")
    pq.write_table(pq.read_table(file).slice(0, 15), file)
    with pytest.raises(BadDataError, match="lack some episodes"):
        examples_of(copy)
    make.truncate(file)
    with pytest.raises(BadDataError, match=f"{file.name} cannot be read"):
        examples_of(copy)


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_augmentation_follows_from_seed_epoch_and_index_whatever_the_workers(game):
    examples = examples_of(game, augmentation=Augmentation(seed=3, crop=0.1))
    indices = [7, 40, 8, 22]
    workers = DataLoader(examples, 2, sampler=indices, num_workers=2, persistent_workers=True, timeout=60)
    epochs = []
    for epoch in (0, 1):
        examples.set_epoch(epoch)
        epochs.append(torch.stack([examples[index]["observation"][SCREEN] for index in indices]))
        assert torch.equal(torch.cat([batch["observation"][SCREEN] for batch in workers]), epochs[-1])
    reseeded = examples_of(game, augmentation=Augmentation(seed=4, crop=0.1))[7]["observation"][SCREEN]
    assert not torch.equal(*epochs) and not torch.equal(reseeded, epochs[0][0])


def test_augmentation_is_one_for_a_window_leaves_actions_alone_and_is_off_outside_train(game):
    def both(split):
        keys = {"objective": WorldModel(future=TENTH), "split": split, "inputs": Inputs(history=TENTH)}
        return [examples_of(game, augmentation=each, **keys)[8] for each in (None, Augmentation(brightness=0.5))]

    plain, augmented = both("train")
    before, after = (torch.cat([each["observation"][SCREEN], each["target"][SCREEN]]) for each in (plain, augmented))
    lit = after[:, 0, 36, 80]  # a block that is white from tick 64 to 127
    assert lit.std() < 0.005 < abs(lit[0] - before[0, 0, 36, 80])
    assert torch.equal(plain["context"]["action"], augmented["context"]["action"])
    assert [make.read_stamp((frame > frame.mean()) * 255) for frame in after] == list(range(106, 112))
    plain, augmented = both("test")
    assert torch.equal(plain["observation"][SCREEN], augmented["observation"][SCREEN])


@pytest.mark.parametrize("objective", ["vla", "world", "evaluator"])
def test_changing_masked_targets_changes_no_loss_or_gradient(game, objective):
    script = runpy.run_path(SCRIPT)
    examples = batches.Examples(game, script["recipe_for"](objective))
    batch = default_collate([examples[index] for index in (2, 14, 31)])
    model = script["Tiny"](examples, batch)

    def outcome(changed):
        targets = {
            key: target.masked_fill(changed(batch["validity"]["target"][key]), torch.nan if "." not in key else 2)
            for key, target in batch["target"].items()
        }
        loss = script["loss_of"](model, batch | {"target": targets})
        return torch.cat([each.flatten() for each in (loss, *torch.autograd.grad(loss, model.parameters()))])

    assert not any(valid.all() for valid in batch["validity"]["target"].values())
    assert torch.equal(outcome(torch.logical_not), outcome(torch.zeros_like))
    assert not torch.equal(outcome(torch.clone), outcome(torch.zeros_like))


@pytest.mark.parametrize("objective", ["vla", "world", "evaluator"])
def test_the_example_trains_and_its_loss_falls(game, objective, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [SCRIPT, str(game), objective, "--steps", "12", "--batch-size", "8"])
    runpy.run_path(SCRIPT, run_name="__main__")
    before, after = map(float, re.findall(r"\d+\.\d+", capsys.readouterr().out))
    assert after < 0.9 * before
