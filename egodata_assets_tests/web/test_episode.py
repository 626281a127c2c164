"""The episode screen's routes: plots, overlays, trims, the manifest, rights and history."""

import numpy as np
import pytest

from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.core.records.time import Interval, to_ns, to_s
from egodata_assets.release import approval
from egodata_assets.release.versions import ReleaseName
from egodata_assets_tests import factories as make
from egodata_assets_tests.hands import planted
from egodata_assets_tests.sources.lerobot_sets import CAMERA, FPS, Draft, vector
from egodata_assets_tests.web.reviewing import decide
from egodata_assets_tests.web.serving import served

ALL_IN_TRAIN = {"shares": {"train": 1, "validation": 0, "test": 0}}


@pytest.fixture
def app(lake):
    with served() as app:
        yield app


@pytest.fixture
def take(platform, tmp_path):
    """Ingests 4 s at 10 Hz, with an episode in each half."""
    export = {"width": 128, "height": 96, "fps": 10}
    platform.program(privacy={"redact": []}, export=export, source_rate_hz=10, split=ALL_IN_TRAIN)

    def ingest(name="k1", seed=0, allow=True, **keys):
        episodes = [{"start_s": 0, "end_s": 2, "task": "Wipe"}, {"start_s": 2, "end_s": 4, "task": "Wipe"}]
        manifest = {"id": name, "contributor": "Mo", "episodes": episodes} | keys
        scene = np.kron(
            np.random.default_rng(seed).integers(30, 220, (12, 32, 3), np.uint8), np.ones((8, 8, 1), np.uint8)
        )
        video = {"frames": 40, "fps": 10, "draw": lambda n: scene[:, 2 * n : 2 * n + 128].copy()}
        return platform.ingest(make.capture_folder(tmp_path / name, manifest, **video), allow)

    return ingest


def shown(app, number, capture="k1"):
    answer = app.get("/capture", capture=capture)
    return {"capture": capture, "state": answer["state"], "episode": answer["verdict"]["episodes"][number]["id"]}


def listed(app, *keys):
    return [tuple(episode[key] for key in keys) for episode in app.get("/capture", capture="k1")["verdict"]["episodes"]]


def robot(platform, tmp_path, state, action, names):
    draft = Draft(lengths=(len(state),))
    draft.remove(CAMERA)
    draft.add("observation.state", lambda row: state[row].tolist(), vector(state.shape[1], names[0]))
    draft.add("action", lambda row: action[row].tolist(), vector(action.shape[1], names[1]))
    platform.program("teleop", source_rate_hz=FPS)
    return platform.ingest(draft.write(tmp_path / "lab")).id


def test_every_joint_is_plotted_and_thinning_loses_no_spike_and_no_gap(app, platform, tmp_path):
    names, times_s = [f"joint{n}" for n in range(26)], np.arange(3000) / FPS
    state = np.sin(times_s[:, None] * (0.1 + np.arange(26) / 50))
    action = np.roll(state, -1, axis=0)[:, ::-1].copy()
    state[1234, 25], state[2000, 3] = 7, np.nan
    capture = robot(platform, tmp_path, state, action, (names, names[::-1]))

    whole = app.get("/episode/plots", capture=capture, group="joints", start_s=0, end_s=300)
    near = app.get("/episode/plots", capture=capture, group="joints", start_s=199, end_s=201)

    assert [plot["name"] for plot in whole["plots"]] == names
    line = whole["plots"][25]["lines"][0]
    assert len(whole["times_s"]) < 1000
    assert max(line["high"]) == 7
    ((first, end),) = line["gaps"]
    assert whole["times_s"][first] <= 200 < whole["times_s"][end]
    rows = np.round(np.array(near["times_s"]) * FPS).astype(int)
    measured, commanded = (np.array(line["low"], float) for line in near["plots"][3]["lines"])
    assert measured == pytest.approx(state[rows, 3], abs=1e-4, nan_ok=True)
    assert commanded == pytest.approx(action[rows, 22], abs=1e-4)


def test_joints_with_other_names_are_paired_by_their_motion_and_the_rest_stand_alone(app, platform, tmp_path):
    waves = np.sin(np.arange(201)[:, None] / FPS * np.array([0.7, 1.9, 3.1]))
    names = (["knee", "hip"], ["a", "b", "horn"])
    capture = robot(platform, tmp_path, waves[:-1, [1, 0]], waves[1:], names)
    plots = app.get("/episode/plots", capture=capture, group="joints", start_s=0, end_s=20)["plots"]
    assert [(plot["name"], len(plot["lines"])) for plot in plots] == [("knee / b", 2), ("hip / a", 2), ("horn", 1)]


def test_hands_and_masks_are_where_the_clip_has_them_until_a_right_is_withdrawn(app, platform, lake, tmp_path):
    planted.program(platform)
    points = planted.crossing(8)
    planted.take(tmp_path / "in", points, seen=[0, 1, 2, 3, 4, 6, 7])
    state = planted.ingest(platform, tmp_path / "in", id="k1")
    during = Interval(start_ns=to_ns(0.1), end_ns=to_ns(0.2))
    Reviewer(lake, "k1", "Rae", "A letter", state).mark("hide", during, None, (0, 0, 0.125, 0.125))
    platform.judge("k1")

    chunk = app.get("/episode/overlays/chunk", capture="k1", first=0)

    assert chunk["hands"]["right"][2] == pytest.approx(planted.pixels_of(points)[2].ravel() + 0.5, abs=0.06)
    assert (chunk["hands"]["right"][5], set(chunk["hands"]["left"])) == (None, {None})
    (masks,) = chunk["masks"]
    assert masks["is_by_hand"]
    assert [row[0] for row in masks["rows"]] == [3, 4, 5]
    assert masks["rows"][0][1:] == pytest.approx([0, 0, planted.SIZE[0] / 8, planted.SIZE[1] / 8], abs=2)
    assert app.get("/episode/overlays", capture="k1")["hidden"] == [
        {"text": "hidden by a person", "start_s": 0.1, "end_s": 0.2}
    ]

    app.finish(app.post("/rights", {"captures": ["k1"], "action": "withdraw", "rights": ["record"], "why": "Asked"}))
    for path in ("/overlays", "/overlays/chunk", "/signals", "/plots"):
        asked = {"/overlays/chunk": {"first": 0}, "/plots": {"group": "picture", "start_s": 0, "end_s": 1}}
        assert "withdrawn" in app.get(f"/episode{path}", 409, capture="k1", **asked.get(path, {}))["error"]
    details = app.get("/episode", capture="k1")
    assert (details["timeline"], details["without_pictures"]) == (None, None)


def test_a_trim_to_given_bounds_lands_on_frames_and_can_be_taken_back(egodata, take, platform, without_runs):
    episode = take().episodes[1].id

    def trim(*options, **expected):
        return egodata("trim", episode, *options, "--apply", **expected)

    def bounds():
        now = platform.judge("k1").episodes[1]
        return to_s(now.bounds.start_ns), to_s(now.bounds.end_ns), now.steps, now.trimmed_from is not None

    trim("--start-s", "2.25")
    trim("--end-s", "3.5")
    assert bounds() == (2.3, 3.5, 12, True)
    for options in (("--start-s", "1.8"), ("--end-s", "9"), ("--end-s", "nan"), ("--start-s", "3.5")):
        trim(*options, status=2)
    assert "one episode" in egodata("trim", "k1", "--end-s", "1", status=2).err
    trim("--start-s", "2", "--end-s", "4")
    assert bounds() == (2, 4, 20, False)


def test_a_trim_by_hand_holds_over_bounds_that_a_person_set_before_and_not_after(app, take, platform):
    take()
    platform.amend("k1", {"episodes.0.start_s": "0.2", "episodes.0.end_s": "1.9"})
    app.post("/episode/trim", shown(app, 0) | {"start_s": 0.5, "end_s": 1.5})
    assert listed(app, "start_s", "end_s")[0] == (0.5, 1.5)

    platform.amend("k1", {"episodes.0.end_s": "1.8"})

    assert listed(app, "start_s", "end_s")[0] == (0.5, 1.8)


def test_of_the_parts_that_a_privacy_cut_leaves_only_the_outer_edges_move(app, take, platform, lake):
    state = take(episodes=[{"start_s": 0, "end_s": 4, "outcome": "success"}])
    Reviewer(lake, "k1", "Rae", "A letter", state).mark(
        "cut", Interval(start_ns=to_ns(1.5), end_ns=to_ns(2)), None, None
    )
    platform.judge("k1")

    app.post("/episode/trim", shown(app, 0) | {"start_s": 0.3})
    app.post("/episode/trim", shown(app, 1) | {"end_s": 3.6})

    app.post("/episode/trim", shown(app, 0) | {"end_s": 1.4}, 400)
    app.post("/episode/trim", shown(app, 1) | {"start_s": 2.2}, 400)
    app.post("/episode/outcome", shown(app, 0) | {"outcome": "failure"}, 409)
    assert listed(app, "start_s", "end_s", "outcome") == [(0.3, 1.5, "interrupted"), (2, 3.6, "success")]
    app.post("/episode/trim", shown(app, 1))
    assert listed(app, "start_s", "end_s") == [(0, 1.5), (2, 4)]


def test_signals_are_shown_while_the_pictures_wait_for_a_privacy_check(app, platform, tmp_path):
    platform.program("game", privacy={"redact": ["faces"]})
    platform.ingest(make.game_session(tmp_path / "session"), id="k1")

    details = app.get("/episode", capture="k1")

    assert (details["timeline"], details["without_pictures"]["cameras"]) == (None, [])
    assert "unverified" in app.get("/episode/overlays", 409, capture="k1")["error"]
    command = app.get("/episode/plots", capture="k1", group="action", start_s=0, end_s=1)["plots"][-1]
    pressed = [command["commands"][int(value)] for value in command["lines"][0]["low"]]
    assert pressed == [make.action_at(tick)["discrete_command"] for tick in range(100, 130)]


def test_an_edit_is_refused_if_it_changes_nothing_or_the_frames_are_no_longer_those_shown(app, take, platform):
    take()
    first, second = shown(app, 0), shown(app, 1)
    for path, values in (
        ("trim", {"end_s": 2}),
        ("outcome", {"outcome": "unknown"}),
        ("task", {"old": "Wipe", "task": "Wipe "}),
    ):
        assert "Nothing was changed" in app.post(f"/episode/{path}", first | values, 400)["error"]

    platform.amend("k1", {"episodes.0.end_s": "1.5"})

    assert "changed it" in app.post("/episode/drop", first | {"action": "drop", "why": "Blurred"}, 409)["error"]
    app.post("/episode/drop", second | {"action": "drop", "why": "Blurred"})
    assert listed(app, "status") == [("kept",), ("dropped",)]
    timeline = app.get("/episode", capture="k1", episode=second["episode"])["timeline"]
    assert (timeline["first"], timeline["end"]) == (20, 40)


def test_an_outcome_and_a_task_reach_one_episode_whether_a_label_or_the_manifest_gives_it(app, take, platform):
    take()
    platform.label("k1", [{"layer": "episode", "start_s": 2, "end_s": 3.8, "text": "success"}])

    app.post("/episode/outcome", shown(app, 0) | {"outcome": "interrupted"})
    app.post("/episode/outcome", shown(app, 1) | {"outcome": "failure"})
    app.post("/episode/task", shown(app, 0) | {"old": "Wipe", "task": "Dry"})

    assert listed(app, "bounds_from", "outcome", "task") == [
        ("manifest", "interrupted", "Dry"),
        ("labels", "failure", "Wipe"),
    ]


def test_a_correction_names_each_faulty_key_and_never_overwrites_another_unseen(app, take, platform):
    take(site="Oslo")
    stated = app.get("/capture/manifest", capture="k1")["values"]
    assert (stated["site"], stated["episodes.1.start_s"]) == ("Oslo", "2")

    def preview(**values):
        return app.post("/capture/manifest/preview", {"capture": "k1", "values": values})

    assert preview(**stated)["changes"] is False  # each value's text sets that same value
    assert set(preview(attempt="two", site="Lima", program="nope", rights="all")["faults"]) == {
        "attempt",
        "program",
        "rights",
    }
    assert preview(**{"episodes.1.start_s": "4.5", "episodes.1.end_s": "5"})["faults"] == {}
    assert preview(contributer="Li")["nearest"] == {"contributer": "contributor"}

    platform.amend("k1", {"site": "Bern"})
    correction = {"capture": "k1", "values": {"site": "Lima"}, "shown": {"site": "Oslo"}, "why": "The log"}
    assert "has changed" in app.post("/capture/manifest", correction, 400)["error"]
    assert platform.judge("k1").manifest.extra["site"] == "Bern"


def test_the_history_names_a_label_only_while_labels_may_be_shown(app, take, platform):
    def accepted():
        return [line["detail"] for line in app.get("/capture/history", capture="k1") if "accepted a" in line["title"]]

    take()
    platform.label("k1", [{"layer": "subtask", "start_s": 0.5, "end_s": 1.5, "text": "Lift <b>it</b>"}])
    (label,) = app.get("/episode", capture="k1")["labels"]
    decide(app, "label", "accept", target=label["id"])
    assert accepted() == ["“Lift <b>it</b>”, 0.50 to 1.50 s"]

    app.finish(app.post("/rights", {"captures": ["k1"], "action": "withdraw", "rights": ["annotate"], "why": "Asked"}))
    assert ["Lift" in detail for detail in accepted()] == [False]


def test_a_program_that_cannot_be_read_keeps_only_its_own_items_from_review(app, take, platform, home):
    def listed():
        queue = app.get("/review/queue")
        return {item["capture"] for item in queue["items"]}, len(queue["program_faults"])

    platform.program("other", extends="ego")
    take(), take("a2", seed=1, program="other")
    path = home / "programs/other.yaml"
    text = path.read_text()
    assert listed() == ({"k1", "a2"}, 0)

    path.write_text("a: [")
    assert listed() == ({"k1"}, 1)
    assert app.post("/review/deal", {"seat": "one"})["item"]["capture"] == "k1"
    assert app.get("/episode", capture="k1", kind="episode")["refusal"] is None
    path.write_text(text)
    assert listed() == ({"k1", "a2"}, 0)


def test_what_would_recall_a_release_says_so_first_and_the_history_has_it(app, take, proven, lake):
    take(), take("k2", seed=1, contributor="Li"), take("k3", seed=2, allow=False)
    proven("1")
    approval.approve(lake, ReleaseName("ego", "1"), "Robin")
    refusal = app.post("/capture/manifest/preview", {"capture": "k1", "values": {"consent": "No"}})
    assert (len(refusal["lost_rights"]), refusal["recalls"]) == (7, ["ego@1"])
    assert app.post("/rights/summary", {"captures": ["k1", "k2"]})["names"] == {}
    whose = {"captures": ["k3"], "scope": "contributor"}
    summary = app.post("/rights/summary", whose)
    assert (summary["captures"], summary["held"]["record"]) == (2, 1)
    assert [(release["name"], release["state"]) for release in summary["releases"]] == [("ego@1", "approved")]

    job = app.finish(app.post("/rights", whose | {"action": "withdraw", "rights": ["retain"], "why": "By email"}))

    assert job["warnings"] == ["ego@1 is recalled."]
    history = app.get("/capture/history", capture="k1")
    assert [(line["by"], line["title"]) for line in history[:3]] == [
        ("egodata", "recalled ego@1"),
        ("Ada", "withdrew rights"),
        ("Robin", "approved ego@1"),
    ]
    assert (history[1]["why"], history[-1]["title"]) == ("By email", "uploaded 2 files")
    grant = {"captures": ["k1", "k2"], "action": "grant", "rights": ["retain"]}
    assert app.post("/rights", grant | {"expires": "2001-01-01"}, 400)
    (warning,) = app.finish(app.post("/rights", grant))["warnings"]
    assert warning.startswith("k1 is still kept out")
