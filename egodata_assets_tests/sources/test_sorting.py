import json
import sys
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from egodata_assets.cli import sorting as commands
from egodata_assets.cli.demo import installed
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import open_lake
from egodata_assets.sources.recorders.sorting import recorder
from egodata_assets.sources.recorders.sorting.evaluator import evaluate
from egodata_assets.sources.recorders.sorting.rendering import Camera
from egodata_assets.sources.recorders.sorting.replay import replay_release
from egodata_assets.sources.recorders.sorting.scene import CAMERAS, PARTS, Scene
from egodata_assets.sources.recorders.sorting.script import Mistake, Operator, Plan
from egodata_assets.sources.recorders.sorting.simulation import TIME, UNITS, Simulation, load_mujoco
from egodata_assets_tests import factories as make
from egodata_assets_tests.harness import Platform

SCENE = Scene(seed=7, workstation=1, batch=1, part="red", bin="blue")
IN_BLUE, IN_GREEN, ON_THE_TABLE = 0.2, -0.2, 0.0  # along y


def judged(changes, rows=20):
    """Every part lies on the table but the red one, which rests in the blue bin. A list gives a column's last rows."""
    values = {"blue.y": IN_BLUE, "green.y": IN_GREEN, "red.y": IN_BLUE} | {f"{part}.z": 0.02 for part in PARTS}

    def column(name):
        change = changes.get(name, [])
        last = change if isinstance(change, list) else [change] * rows
        return np.array([values.get(name, 0)] * (rows - len(last)) + last, float)

    poses, contacts = (
        pl.DataFrame({TIME: np.arange(rows) * 50} | {name: column(name) for name in UNITS[table]})
        for table in ("poses", "contacts")
    )
    return evaluate(poses, contacts, "red", "blue")


def test_the_right_part_at_rest_in_the_right_bin_is_a_success():
    found = judged({})
    assert (found.outcome, found.failure_onsets, found.recoveries) == ("success", (), ())


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"red.y": ON_THE_TABLE, "orange.y": IN_BLUE}, "orange block, which is the wrong part"),
        ({"orange.y": IN_BLUE}, "orange block, which is the wrong part"),
        ({"red.y": IN_GREEN}, "green bin, which is the wrong one"),
        ({"red.z": 0.053}, "in no bin"),
        ({"red.left_finger": 3, "red.right_finger": 3}, "still held"),
        ({"red.left_finger": 0.1}, "still held"),
        ({"red.vx": 0.02}, "still moving"),
        ({"red.wz": 1}, "still moving"),
        ({"red.left_finger": [3, 0, 0, 0]}, "has not been at rest"),
        ({"red.vz": [-0.3, 0, 0, 0]}, "has not been at rest"),
    ],
    ids=[
        "wrong part",
        "two parts",
        "wrong bin",
        "rim",
        "held",
        "touched",
        "slides",
        "spins",
        "just freed",
        "just fell",
    ],
)
def test_anything_less_is_a_failure(changes, says):
    found = judged(changes)
    assert found.outcome == "failure"
    assert says in found.terminal_state


def test_a_take_too_short_to_show_rest_is_no_success():
    assert judged({}, rows=5).outcome == "failure"


def played(plan, change=lambda command: command):
    simulation = Simulation(SCENE)
    for command in Operator(simulation).commands(plan):
        simulation.step(change(command))
    tables = simulation.tables()
    return evaluate(tables["poses"], tables["contacts"], SCENE.part, SCENE.bin)


@pytest.mark.parametrize(
    ("mistake", "ends"),
    [(Mistake.WRONG_PICK, "wrong part"), (Mistake.DROP, "in no bin"), (Mistake.INCOMPLETE_RELEASE, "still held")],
)
def test_each_planted_mistake_is_found_in_the_state_and_so_is_its_recovery(mistake, ends):
    failed, recovered = played(Plan(mistake)), played(Plan(mistake, recovers=True))

    assert (failed.outcome, failed.recoveries, recovered.outcome) == ("failure", (), "success")
    assert ends in failed.terminal_state
    for found in (failed, recovered):
        assert [onset.reason for onset in found.failure_onsets] == [mistake.replace("_", " ")]
    (recovery,) = recovered.recoveries
    assert recovery.at_ms > recovered.failure_onsets[0].at_ms


def test_the_outcome_is_not_what_the_script_meant():
    def never_closing(command):
        return np.append(command[:-1], np.float32(0.05))

    assert played(Plan()).outcome == "success"
    assert played(Plan(), never_closing).terminal_state == "The red block is in no bin"


@pytest.mark.parametrize("camera", CAMERAS)
def test_a_pixel_has_the_hue_of_what_mujocos_own_ray_hits(camera):
    simulation = Simulation(SCENE)
    model, data = simulation.model, simulation.data
    picture, view = Camera(model, camera).picture(data), data.camera(camera)
    focal_px, hit, hues = 60 / np.tan(np.radians(model.camera(camera).fovy[0] / 2)), np.zeros(1, np.int32), {}
    for row, column in product(range(0, 120, 3), range(0, 160, 3)):
        ray = view.xmat.reshape(3, 3) @ [column - 79.5, 59.5 - row, -focal_px]
        if load_mujoco().mj_ray(model, data, view.xpos, ray, None, True, -1, hit) > 0:
            drawn, own = picture[row, column], model.geom_rgba[hit[0], :3]
            hues.setdefault(model.body(model.geom_bodyid[hit[0]]).name, []).append(
                drawn / drawn.max() - own / own.max()
            )
    assert hues.keys() >= {"left_finger", "right_finger", "table"} and hues.keys() & PARTS.keys()
    assert np.abs(np.vstack(list(hues.values()))).max() < 0.1


def test_without_mujoco_the_error_names_the_extra(egodata, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    assert "`robots` extra" in egodata("record", "sorting", tmp_path / "sessions", status=1).err
    assert not (tmp_path / "sessions").exists()


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A success and a drop at two workstations, as their states and an evaluator set."""
    root = tmp_path_factory.mktemp("sorting")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EGODATA_HOME", str(root / "home"))
        patch.delenv("EGODATA_LAKE", raising=False)
        program = installed(commands.PROGRAM)
        for n, plan in enumerate((Plan(), Plan(Mistake.DROP)), start=1):
            scene = SCENE.model_copy(update={"seed": n, "workstation": n, "batch": n})
            keys = {"id": f"take-{n}", "session": f"s-{n}", "program": program}
            recorder.record_take(root / f"takes/{n}", scene, plan, keys)
        with open_lake() as lake:
            platform = Platform(lake, root / "home")
            states = platform.ingest_all(root / "takes")
            return states, platform.folder(platform.build(program, purpose="evaluator", formats=["groot"]))


def test_a_take_passes_the_gates_and_says_how_it_was_made(released):
    (success, drop), _ = released

    assert (success.disposition, drop.disposition) == ("accept", "accept")
    assert {stream.name: stream.origin for stream in drop.streams} == dict.fromkeys((*CAMERAS, *UNITS), "sim_truth")
    assert drop.manifest.task == "Put the red block into the blue bin"
    assert [moment.reason for moment in drop.manifest.episodes[0].failure_onset] == ["drop"]
    provenance = drop.manifest.provenance
    assert (provenance.kind, provenance.seed, set(provenance.assets)) == ("simulation", 2, {"arm.xml", "scene.xml"})
    assert load_mujoco().__version__ in provenance.generator


def test_replaying_the_exported_actions_gives_the_recorded_outcomes(released):
    replayed = replay_release(released[1])

    assert {(each.export, each.found.outcome) for each in replayed} == {
        (export, outcome) for export in ("lerobot", "groot", "groot_lerobot") for outcome in ("success", "failure")
    }
    assert all(each.agrees and each.has_same_joints for each in replayed)


def test_a_changed_action_replays_to_another_outcome(released, tmp_path):
    folder = make.writable_copy(released[1], tmp_path / "release")
    for file in folder.glob("groot/*/data/*/*.parquet"):
        steps = pl.read_parquet(file)
        actions = np.array(steps["action"].to_list(), np.float32)
        actions[45:55, -1] = 0.05  # the gripper opens in mid-air
        steps.with_columns(action=actions).write_parquet(file)

    replayed = replay_release(folder)

    assert [(each.export, each.episode) for each in replayed if not each.agrees] == [("groot", "take-1.000")]
    assert {each.export for each in replayed if not each.has_same_joints} == {"groot"}
    with pytest.raises(EgodataError, match=r"take-1\.000 in groot is recorded as a success .* replays as a failure"):
        commands._refuse_disagreement(replayed)


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"seed": 99}, "recorded checksums"),
        ({"settings": {}}, "no usable `workstation`"),
        ({"generator": "x"}, "not made by"),
    ],
)
def test_a_scene_that_cannot_be_rebuilt_is_not_replayed(released, tmp_path, change, says):
    manifest = json.loads((released[1] / "manifest.json").read_text())
    manifest["captures"][0]["provenance"] |= change
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))

    with pytest.raises(EgodataError, match=says):
        replay_release(tmp_path)


def test_record_writes_a_session_once(egodata, monkeypatch, tmp_path, home):
    monkeypatch.setattr(recorder, "takes_of", lambda _: [(SCENE, Plan(Mistake.DROP))])

    (session,) = egodata("record", "sorting", tmp_path / "sessions", "--seed", 4, "--json").json

    manifest = json.loads(Path(session, "take-1/capture.json").read_text())
    assert (manifest["session"], manifest["program"]) == ("sorting-4", "sorting")
    assert (home / "programs/sorting.yaml").exists()
    assert "exists already" in egodata("record", "sorting", tmp_path / "sessions", "--seed", 4, status=1).err


@pytest.mark.slow
def test_the_demo_goes_from_recording_to_releases_that_replay(egodata):
    result = egodata("demo", "sorting", "--json")

    report = result.json
    assert (report["state"], list(report["exports"])) == ("candidate", ["lerobot", "groot", "groot_lerobot"])
    assert [set(splits) for splits in report["exports"].values()] == [{"train", "test"}] * 3
    leakage = [check for check in report["checks"] if check["family"] == "leakage"]
    assert {check["disposition"] for check in leakage} == {"accept"}
    assert [check["name"] for check in leakage].count("held_out") == 3
    assert all(key in report["claim"] for key in ("session", "objects", "workstation"))
    assert (len(report["episodes"]), len(report["excluded"])) == (6, 12)
    assert "6 of 6" in result.err and "18 of 18" in result.err
    assert {capture["disposition"] for capture in egodata("status", "--json").json} == {"accept"}
    again = egodata("demo", "sorting").out
    assert report["path"] in again
    assert "sorting@1.0.0-evaluator: candidate" in again
