"""Trims, drops, bulk edits and task wordings, through the commands."""

import json

import numpy as np
import polars as pl
import pytest

from egodata_assets.core.names import is_short_name
from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.defs import instance
from egodata_assets.operations.tasks import _letters
from egodata_assets.release.built_episodes import check_built_episodes
from egodata_assets.release.errors import ReleaseBlockedError
from egodata_assets_tests import factories as make
from egodata_assets_tests.sources.lerobot_sets import CAMERA, FPS, Draft, vector

STEPS = 90
MOVES = ((47, 70), (0, 89), (0, 0))  # the steps between which each episode's joints move


def joints(row):
    episode, step = divmod(row, STEPS)
    first, last = MOVES[episode]
    share = np.interp(step, [first, last], [0, 1]) if last else np.random.default_rng(row).normal(0, 0.004)
    return [0.5 + share * (1 + episode), 0.3 - share**2]


@pytest.fixture
def robot(platform, tmp_path, without_runs):
    """Ingest a dataset and return its captures. The first episode idles for 4.7 s, and the third always."""

    def ingest(episodes=3, *, video=False, tasks=("Pick cube.", "pick  cube"), change=lambda draft: None):
        draft = Draft(lengths=(STEPS,) * episodes, tasks=tasks)
        if not video:
            draft.remove(CAMERA)
        draft.add("observation.state", joints, vector(2))
        draft.add("action", lambda row: [value + 0.01 for value in joints(row + (row % STEPS < STEPS - 1))])
        draft.add("next.done", lambda row: row % STEPS == STEPS - 1, vector(1, dtype="bool"))
        change(draft)
        platform.program("teleop", source_rate_hz=FPS, split={"shares": {"train": 1, "validation": 0, "test": 0}})
        states = platform.ingest_all(draft.write(tmp_path / "lab"), outcome="success")
        assert [state.reason for state in states] == [None] * episodes
        return [state.id for state in states]

    return ingest


@pytest.fixture
def take(platform, tmp_path, without_runs):
    """A plain video of two episodes, whose picture moves from 2 s to 3 s and from 6 s to 7 s."""
    scene = np.kron(np.random.default_rng(0).integers(30, 220, (6, 32, 3), np.uint8), np.ones((8, 8, 1), np.uint8))
    lefts = np.cumsum([2 * (20 <= n < 30 or 60 <= n < 70) for n in range(90)])
    platform.program(thresholds={"frozen_s": 99}, source_rate_hz=10)
    episodes = [{"start_s": 0, "end_s": 4.5, "task": "Wipe"}, {"start_s": 4.5, "end_s": 9, "task": "Dry"}]

    def ingest(name="k1", **options):
        folder = make.with_manifest(tmp_path / name, id=name, episodes=episodes)
        draw = {"draw": lambda n: scene[:, lefts[n] : lefts[n] + 64].copy(), "size": (64, 48)}
        make.video(folder / "take.mp4", 90, 10, **draw, **options)
        return platform.ingest(folder)

    assert ingest().reason is None
    return ingest


def bounds(egodata, capture):
    return [(episode["start_s"], episode["end_s"]) for episode in egodata("show", capture, "--json").json["episodes"]]


def tasks(egodata):
    return {row["task"]: row["episodes"] for row in egodata("tasks", "--json").json}


def test_a_trim_reaches_the_loader_and_changes_only_the_bounds(egodata, platform, robot, forbid_decoding):
    (capture,) = robot(1, video=True)
    before = platform.judge(capture)
    forbid_decoding()

    (proposed,) = egodata("trim", "--json").json
    assert platform.judge(capture) == before
    assert egodata("trim", "--apply", "--by", "Ana", "--json").json == [proposed]

    assert proposed == {"episode": before.episodes[0].id, "capture": capture} | {
        "start_s": pytest.approx(4.45, abs=0.2),
        "end_s": pytest.approx(7.65, abs=0.2),
    }
    after, kept = platform.judge(capture), {"id", "task", "outcome", "course"}
    assert after.records == before.records
    assert after.episodes[0].model_dump(include=kept) == before.episodes[0].model_dump(include=kept)
    loaded = platform.load(platform.build("teleop"))
    first, end = (round(proposed[edge] * FPS) for edge in ("start_s", "end_s"))
    assert [make.read_stamp(loaded[n][CAMERA]) for n in (0, len(loaded) - 1)] == [first, end - 1]
    rows = [loaded[n] for n in range(len(loaded))]
    assert np.array([row["observation.state"] for row in rows]) == pytest.approx(
        np.array([*map(joints, range(first, end))])
    )
    assert [float(row["next.done"]) for row in rows] == [0] * (end - first - 1) + [1]


@pytest.mark.parametrize("lag_ms", [400, -400])
def test_a_trim_keeps_the_same_rows_when_a_lag_is_removed(egodata, platform, robot, lag_ms):
    (capture,) = robot(1, video=True)
    egodata("trim", "--apply")
    (before,) = platform.judge(capture).episodes

    (after,) = platform.amend(capture, {"video_lag_ms": str(lag_ms)}).episodes

    assert (after.first_step, after.steps) == (before.first_step + lag_ms * FPS // 1000, before.steps)


@pytest.mark.parametrize(("export", "keys"), [({"fps": 5}, {}), ({}, {"video_lag_ms": "300"})])
def test_a_reward_and_an_end_survive_a_lower_rate_and_a_removed_lag(platform, tmp_path, export, keys):
    draft = Draft(lengths=(20,))
    draft.add("next.reward", lambda row: {7: -1.0, 19: 5.0}.get(row, 0.0), vector(1))
    draft.add("next.done", lambda row: row == 19, vector(1, dtype="bool"))
    platform.program("teleop", export=export)
    platform.ingest(draft.write(tmp_path / "lab"), **keys)

    steps = pl.read_parquet(platform.folder(platform.export("teleop")) / "lerobot/train/data/*/*")

    rewards, ends = (np.ravel(steps[key].to_list()).tolist() for key in ("next.reward", "next.done"))
    assert (len(steps), [*filter(None, rewards)], rewards[-1]) == (10 if export else 17, [-1, 5], 5)
    assert ends == [0] * (len(steps) - 1) + [1]


def test_a_trim_that_was_undone_by_name_stays_undone(egodata, robot):
    (capture,) = robot(1)
    egodata("trim", "--apply")
    egodata("trim", capture, "--undo")
    assert (egodata("trim", "--json").json, len(egodata("trim", capture, "--json").json)) == ([], 1)


@pytest.mark.parametrize("grade", ["good", "bad"])
def test_a_trim_of_many_undoes_no_review(egodata, platform, robot, grade):
    (capture,) = robot(1)
    platform.program("teleop", source_rate_hz=FPS, review={"checks": ["task_fidelity"]})
    (episode,) = platform.judge(capture).episodes
    platform.desk(capture).grade(episode.id, {"task_fidelity": grade}, ReviewPolicy(checks=["task_fidelity"]), "all")
    platform.judge(capture)
    assert (egodata("trim", "--json").json, len(egodata("trim", capture, "--json").json)) == ([], 1)


def test_merging_a_rewritten_dataset_names_only_the_captures_whose_episodes_are_gone(egodata, robot, tmp_path):
    _, last = robot(2)
    for path in (tmp_path / "lab").glob("data/*/*"):
        pl.read_parquet(path).write_parquet(path, compression="gzip")
    for path in (tmp_path / "lab").glob("meta/episodes/*/*"):
        pl.read_parquet(path).head(1).write_parquet(path)
    assert f"changed or gone: {last}." in egodata("merge", tmp_path / "lab", "--program", "teleop", "--yes").err


def test_restoring_by_a_filter_exempts_no_other_episode_from_a_share(egodata, platform, robot):
    captures = robot(2)
    egodata("drop", captures[0], "--why", "bumped the table")
    egodata("restore", "--where", "dataset=lab", "--why", "it is fine")
    assert [platform.judge(capture).episodes[0].is_restored for capture in captures] == [True, False]


def test_a_dataset_is_not_renamed_away_from_its_mapping(egodata, platform, robot):
    robot(1)
    rename = ("amend", "--where", "dataset=lab", "--set", "dataset=anon", "--why", "private")
    platform.program("teleop", export={"datasets": {"lab": {"confirmed_by": "Ana"}}})
    assert "export.datasets" in egodata(*rename, status=1).err
    platform.program("teleop", export={"datasets": {"anon": {"confirmed_by": "Ana"}}})
    egodata(*rename)


def test_a_trim_is_taken_once_and_can_be_undone(egodata, platform, robot):
    idler, _, still = robot()
    said = egodata("trim", "--apply", "--by", "Ana")
    assert "Trimmed 1 of 3 episodes" in said.out
    assert still in said.err
    trimmed = platform.judge(idler)

    assert egodata("trim", "--apply", "--json").json == []
    assert platform.judge(idler) == trimmed

    egodata("trim", "--undo", "--by", "Bo")
    assert bounds(egodata, idler) == bounds(egodata, still) == [(0, 9)]
    history = egodata("show", idler, "--json").json["history"]
    assert [(e["event"], e["by"]) for e in history if "trim" in e["event"]] == [("trim", "Ana"), ("untrim", "Bo")]


def test_scattered_captures_are_trimmed_in_one_run(egodata, platform, tmp_path, monkeypatch):
    monkeypatch.setattr("egodata_assets.cli.editor.MOST_WITHOUT_DAGSTER", 1)
    draft = Draft(lengths=(STEPS,) * 3)
    draft.remove(CAMERA)
    draft.add("action", lambda row: [value + row // STEPS for value in joints(row % (2 * STEPS))])
    platform.program("teleop", source_rate_hz=FPS)
    platform.ingest_all(draft.write(tmp_path / "lab"))

    trims = egodata("trim", "--apply", "--json").json

    assert [bool(platform.judge(trim["capture"]).episodes[0].trimmed_from) for trim in trims] == [True, True]
    with instance.open_instance() as history:
        assert sorted(run.job_name for run in history.get_runs()) == ["apply_edits", "update_catalog"]


def test_a_bound_that_a_person_sets_wins_over_a_trim(egodata, robot):
    (capture,) = robot(1)
    (trim,) = egodata("trim", "--apply", "--json").json

    egodata("amend", "episode_000000", "--set", "episodes.0.start_s=0", "--why", "the wait matters")
    assert bounds(egodata, capture) == [(0, trim["end_s"])]

    egodata("trim", "--undo")
    assert egodata("trim", "--apply", "--json").json == []
    (episode,) = egodata("show", capture, "--json").json["episodes"]
    assert (episode["id"], episode["task"], episode["outcome"]) == (trim["episode"], "Pick cube.", "success")


def test_a_trim_keeps_a_late_reward_and_an_early_label(egodata, platform, robot):
    (capture,) = robot(1, change=lambda draft: draft.add("next.reward", lambda row: float(row >= 85), vector(1)))
    platform.label(capture, "start_s,end_s,text\n2,2.5,looks at the cube\n")
    (trim,) = egodata("trim", "--json").json
    assert (trim["start_s"], trim["end_s"]) == (2, 9)


def test_each_episode_of_a_plain_video_is_trimmed_by_its_picture(egodata, take):
    assert [row["episode"] for row in egodata("trim", "--where", "task=Dry", "--json").json] == ["k1.001"]
    egodata("trim", "--apply")
    assert np.ravel(bounds(egodata, "k1")) == pytest.approx([1.7, 3.6, 5.7, 7.6], abs=0.21)


def test_assisted_bounds_find_the_idle_start_of_a_datasets_episode(egodata, platform, robot):
    (capture,) = robot(1)
    (trim,) = egodata("trim", "--json").json
    platform.program("teleop", source_rate_hz=FPS, labels={"assist": ["bounds"]})

    (label,) = platform.labels(capture)
    platform.desk(capture).accept(label.id)

    (episode,) = platform.judge(capture).episodes
    assert (episode.id, episode.bounds.start_ns / 1e9, episode.outcome) == (trim["episode"], trim["start_s"], "success")


def test_a_drop_is_told_everywhere_and_blocks_a_built_version_until_it_is_restored(egodata, platform, robot, tmp_path):
    first, *_ = robot(2)
    built = platform.build("teleop", "1.0.0").result.plan

    assert "teleop@1.0.0" in egodata("drop", "episode_000000", "--why", "bumped the table", "--by", "Ana").err

    for command in (["show", first], ["status"], ["query", "SELECT dropped_by, why FROM dropped"]):
        assert "Ana" in (said := egodata(*command, "--json").out)
        assert "bumped the table" in said
    with pytest.raises(ReleaseBlockedError, match="Ana dropped it"):
        check_built_episodes(platform.lake, None, built, [platform.judge(first)])
    release = platform.build("teleop", "2.0.0")
    assert first not in release.result.plan.pinned
    assert "An episode that a person dropped | 1" in (platform.folder(release) / "README.md").read_text()
    assert "dropped by a person" in egodata("release", "diff", "teleop", "1.0.0", "2.0.0", "--json").out
    assert "dropped by a person" in egodata("report", "--out", tmp_path / "report", "--json").out

    egodata("restore", first, "--why", "it is fine", "--by", "Bo")
    check_built_episodes(platform.lake, None, built, [state := platform.judge(first)])
    assert state.episodes[0].is_restored
    assert not state.restricted


def test_a_drop_follows_its_frames_when_the_take_is_cut_again(egodata, platform, take):
    egodata("trim", "--apply")
    egodata("drop", "k1.001", "--why", "wrong cloth")
    recut = "[{id: a, start_s: 0, end_s: 5}, {id: b, start_s: 5, end_s: 6.5}, {id: c, start_s: 6.5, end_s: 9}]"
    assert [episode.id for episode in platform.amend("k1", {"episodes": recut}).episodes] == ["k1.a"]

    egodata("restore", "k1.c", "--why", "that part is fine")
    assert [drop.episode.id for drop in platform.judge("k1").dropped] == ["k1.b"]

    platform.program("drawn", draws_on=["ego"], thresholds={"frozen_s": 99}, source_rate_hz=10)
    drawn = egodata("show", "k1", "--program", "drawn", "--json").json
    assert [drop["episode"] for drop in drawn["dropped"]] == ["k1.b"]


def test_a_drop_holds_the_same_episode_in_a_dataset_under_another_name(egodata, platform, robot, tmp_path):
    robot(2, video=True)
    egodata("drop", "1", "--why", "bumped the table")
    for path in (copy := make.writable_copy(tmp_path / "lab", tmp_path / "other")).glob("data/*/*"):
        pl.read_parquet(path).write_parquet(path, compression="gzip")

    reports = egodata("ingest", copy, "--allow", "all", "--json").json

    assert [any("dropped" in blocker for blocker in report["blockers"]) for report in reports] == [False, True]


def test_an_ambiguous_name_drops_nothing(egodata, platform, take):
    take("k2", options={"crf": "30"})
    refusal = egodata("drop", "k1.000", "001", "--why", "x", status=1).err
    assert "k1.001" in refusal
    assert "k2.001" in refusal
    assert not platform.judge("k1").dropped


@pytest.mark.parametrize(
    ("written", "fits"),
    [
        *((name, True) for name in ("13", "episode 13", "episode_000013.mp4", "lab/episode_000013", "8829ffb4")),
        *((name, False) for name in ("3", "1", "episode", "lab", "other/episode_000013", "", "-")),
    ],
)
def test_short_names(written, fits):
    assert is_short_name(written, "lab-episode-000013-8829ffb4") is fits


def test_a_short_name_is_not_enough_to_withdraw_a_right(egodata, robot):
    (capture,) = robot(1)
    assert egodata("show", "0", "--json").json["id"] == capture
    assert (
        f"Did you mean {capture}?" in egodata("rights", "withdraw", "--capture", "0", "all", "--why", "x", status=1).err
    )


def test_where_finds_what_show_shows(egodata, platform, robot):
    _, second, _ = robot()
    egodata("amend", "--where", "task=Pick cube.", "--set", "task=Lift", "--why", "clearer")
    assert tasks(egodata) == {"Lift": 2, "pick  cube": 1}

    for pair in ("task=pick  cube", "episode=1", f"public_id={platform.judge(second).public_id}"):
        wanted = ("--where", pair, "--where", "verdict=accept", "--where", "review=Unverified")
        assert [row["task"] for row in egodata("tasks", *wanted, "--json").json] == ["pick  cube"]
    assert list(platform.build("teleop", task="pick  cube").result.plan.pinned) == [second]
    assert (
        "No capture has task=." in egodata("amend", "--where", "task=", "--set", "task=x", "--why", "x", status=1).err
    )
    assert "The nearest task is 'Lift'" in egodata("trim", "--where", "task=lift", status=1).err


def test_an_edit_by_an_episodes_value_leaves_the_takes_other_episodes(egodata, platform, take):
    egodata("amend", "--where", "task=Dry", "--set", "task=Dry it", "--set", "outcome=failure", "--why", "seen")
    shown = [(episode.task, episode.outcome) for episode in platform.judge("k1").episodes]
    assert shown == [("Wipe", "unknown"), ("Dry it", "failure")]
    assert [episode.id for episode in platform.build(task="Wipe").result.plan.episodes] == ["k1.000"]


def test_an_episode_with_a_task_of_its_own_is_not_dropped_by_its_takes(egodata, platform, take):
    platform.amend("k1", {"task": "Wipe"})
    assert [row["episode"] for row in egodata("drop", "--where", "task=Wipe", "--why", "x", "--json").json] == [
        "k1.000"
    ]


def test_a_sheet_may_use_short_names_and_set_a_datasets_bounds(egodata, platform, robot, tmp_path):
    first, second = robot(2)
    (sheet := tmp_path / "fixes.csv").write_text(
        "id,outcome,episodes.0.start_s\nlab-episode-000000,,4.7\nEpisode_000001,failure,\n"
    )
    egodata("amend", "--metadata", sheet, "--why", "watched them")
    assert bounds(egodata, first) == [(4.7, 9)]
    assert platform.judge(second).episodes[0].outcome == "failure"


def test_wordings_are_unified_in_the_export_also_within_an_episode(egodata, platform, robot):
    def change_task(draft):
        draft.add(
            "task_index", lambda row: 0 if row < STEPS else 2 if row < STEPS + 40 else 1 if row < 2 * STEPS else 0
        )

    robot(tasks=("Pick cube.", "pick  cube", "Open the lid"), change=change_task)
    listed = egodata("tasks", "--json").json
    assert json.dumps(listed[:2]) == json.dumps(
        [{"task": task, "episodes": n, "group": "Pick cube."} for task, n in (("Pick cube.", 2), ("pick  cube", 1))]
    )

    egodata("tasks", "--unify")
    egodata("amend", "--where", "task=Open the lid", "--set", "task=Open it", "--why", "shorter")

    table = pl.read_parquet(platform.folder(platform.build("teleop")) / "lerobot/train/meta/tasks.parquet")
    assert sorted(table.drop("task_index").to_series()) == ["Open it", "Pick cube."]


def test_a_later_correction_wins_over_a_new_wording(egodata, robot):
    (capture,) = robot(1)
    egodata("tasks", "--from", "Pick cube.", "--to", "Lift")
    egodata("amend", capture, "--set", "task=Pick cube.", "--why", "it was right")
    assert tasks(egodata) == {"Pick cube.": 1}


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("Pick up the cube.", " pick_up  the CUBE", True),
        ("Move 1.5 cm", "Move 15 cm", False),
        ("Turn -90°", "Turn 90°", False),
        ("Press 1 2", "Press 12", False),
        ("拿起方块。", "拿起方块", True),
        ("拿起方块", "放下方块", False),
    ],
)
def test_wordings_are_grouped_only_if_they_say_the_same(one, other, is_same):
    assert (_letters(one) == _letters(other)) is is_same
