import json
import math

import numpy as np
import pytest
from PIL import Image

from egodata_assets.cli.main import main
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.programs.spec import SplitClaim
from egodata_assets.release.splits.assignment import NO_ASSIGNMENTS, assign
from egodata_assets.release.splits.membership import CaptureIndex, members_of
from egodata_assets.sources.recorders import doom, doom_runs
from egodata_assets_tests.sources.test_doom import rows

DIGESTS = ("frame_digest", "depth_digest", "segmentation_digest", "objects_digest")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    options = ["--scenario", "defend_the_line", "--seconds", "1", "--counterfactuals", "1"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EGODATA_HOME", str(tmp_path_factory.mktemp("home")))
        assert main(["record", "vizdoom", str(folder), *options]) == 0
    original, counterfactual = sorted(folder.iterdir())
    return original, counterfactual


def manifest(folder):
    return json.loads((folder / "session.json").read_text())


def maps(folder, kind):
    return np.array([np.asarray(Image.open(path)) for path in sorted((folder / kind).iterdir())])


def test_a_pair_is_identical_up_to_the_changed_tick_and_differs_after_it(pair):
    original, counterfactual = pair
    provenance = manifest(counterfactual)["provenance"]
    tick = provenance["counterfactual"]["tick"]
    shared = tick - rows(original, "state")[0]["tick"] + 1

    assert provenance["counterfactual"]["of"] == manifest(original)["id"]
    assert [
        (ours["tick"], button)
        for ours, theirs in zip(rows(original, "actions"), rows(counterfactual, "actions"), strict=True)
        for button in ours
        if ours[button] != theirs[button]
    ] == [(tick, provenance["settings"]["changed_button"])]
    for name in ("state", "camera", "objects", "events"):
        ours, theirs = ([row for row in rows(each, name) if row["tick"] <= tick] for each in pair)
        assert ours == theirs
    for kind in ("depth", "segmentation"):
        ours, theirs = (maps(each, kind) for each in pair)
        assert np.array_equal(ours[:shared], theirs[:shared])
        assert not np.array_equal(ours[shared:], theirs[shared:])
    ours, theirs = ({row["tick"]: row["frame_digest"] for row in rows(each, "state")} for each in pair)
    assert min(each for each in ours if ours[each] != theirs[each]) == provenance["settings"]["first_effect_tick"]


def test_each_label_is_one_object_and_depth_is_its_distance_along_the_view(pair):
    folder, errors = pair[0], []
    objects = rows(folder, "objects")
    for camera, depth, labels in zip(
        rows(folder, "camera"), maps(folder, "depth"), maps(folder, "segmentation"), strict=True
    ):
        seen = [thing for thing in objects if thing["tick"] == camera["tick"] and thing["visible"]]
        assert sorted(thing["label"] for thing in seen) == sorted(set(np.unique(labels)) - {0, 1})
        yaw = math.radians(camera["yaw_deg"])
        for thing in seen:
            level = np.median(depth[labels == thing["label"]])
            along = np.subtract(thing["position"], camera["position"]) @ [math.cos(yaw), math.sin(yaw), 0]
            errors.append(level if thing["class"] == "DoomPlayer" else abs(7.4 * level + 3 - along))

    assert len(errors) > 100
    assert np.quantile(errors, 0.95) < 7.4


def test_a_pair_replays_is_never_parted_and_its_depth_reaches_the_loader(pair, platform):
    depth = {"screen": {"stream": "depth", "metres_per_unit": 0.25}}
    platform.program("game", export={"depth": depth}, split={"hold_out": ["session"]})

    states = platform.ingest_all(pair[0].parent)
    release = platform.export("game")

    for state in states:
        (check,) = (check for check in state.checks if check.name == "replay")
        assert (state.disposition, check.disposition, check.observed) == ("accept", "accept", "deterministic")
        assert all(name in check.message for name in ("35 ticks", "position", *DIGESTS))
        assert {stream.origin for stream in state.streams if stream.name in ("depth", "segmentation")} == {"sim_truth"}
    assert states[1].manifest.provenance.counterfactual.of == states[0].id
    assert states[0].manifest.session != states[1].manifest.session
    claim, captures = SplitClaim(hold_out=["session"]), CaptureIndex(platform.lake)
    members = members_of(captures.rows([state.id for state in states]), claim, (), captures)  # with no help from copies
    assert assign(members, claim, NO_ASSIGNMENTS, members.names.clear()).table["group"].to_list() == [0, 0]
    dataset, folders = platform.load(release), {manifest(folder)["id"]: folder for folder in pair}
    assert len(dataset) == 70
    for episode in release.result.plan.episodes:
        loaded = dataset[35 * episode.index + 34]["observation.depth.screen"]
        assert np.array_equal(np.squeeze(loaded), maps(folders[episode.capture], "depth")[34] * 250.0)


def test_a_pair_that_differs_before_the_changed_tick_is_not_written(tmp_path, monkeypatch):
    faithful = doom_runs.open_loop

    def with_a_stray_press(actions):
        first = min(actions)
        return faithful(actions | {first: actions[first] | {"move_forward": not actions[first]["move_forward"]}})

    monkeypatch.setattr(doom_runs, "open_loop", with_a_stray_press)

    with pytest.raises(EgodataError, match=r"already differs on tick \d+. That is no counterfactual"):
        doom.record_session(tmp_path / "out/a", "defend_the_center", 1, 8, {}, doom.Extras(counterfactuals=1))
    assert not list((tmp_path / "out").iterdir())
