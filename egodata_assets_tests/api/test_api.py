"""`import egodata`. The notebook's test covers Dagster's runs and a build."""

import os
import re
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas
import polars as pl
import pytest

import egodata as api
from egodata._calls import in_python_terms
from egodata_assets.cli import parallel
from egodata_assets.core import settings
from egodata_assets.core.lake import open_lake
from egodata_assets.operations.loading import local_dataset
from egodata_assets.release.versions import ReleaseName
from egodata_assets_tests import factories as make
from egodata_assets_tests.servers import ROOT

pytestmark = pytest.mark.usefixtures("without_runs", "egodata")


@pytest.fixture
def project(platform, tmp_path):
    """A game of 30 ticks from tick 100, in two episodes. Each frame is stamped with its tick."""
    bounds = [{"start_s": 0.1, "end_s": 0.5, "task": "Dock"}, {"start_s": 0.5, "end_s": 1.0, "task": "Sail"}]
    platform.ingest(make.game_session(tmp_path / "game", episodes=bounds), id="game")
    return api.open_project(by="Rae")


def test_importing_it_imports_nothing_heavy():
    code = "import sys, egodata; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert not {"pydantic", "numpy", "polars", "dagster"} & set(imported.split())
    assert all(getattr(api, name).__doc__ for name in dir(api))


def test_an_episodes_frames_and_signals_are_those_of_its_ticks(project):
    episode, ticks = project.episode("game.001"), range(115, 130)

    signals = episode.signals()

    assert [make.read_stamp(frame) for frame in episode.frames()] == list(ticks)
    assert [make.read_stamp(frame) for frame in episode.iter_frames("screen", start=1, step=6)] == [116, 122, 128]
    assert make.read_stamp(episode.frame(np.int64(-1))) == 129
    assert signals["action"].to_numpy()[:, :2].tolist() == [make.action_at(tick)["control_vector"] for tick in ticks]
    assert signals["time_s"].to_list() == pytest.approx([(tick - 100) / 30 for tick in ticks])
    assert signals["valid.action"].all()
    assert repr(episode) == "<Episode game.001 of game: 'Sail', 15 frames at 30 fps; screen, action>"
    assert project.episodes().select("episode", "frames").rows() == [("game.000", 12), ("game.001", 15)]


def test_a_mistake_is_refused_with_the_next_step(project):
    for call, says in (
        (lambda: project.episode("game"), "has 2 episodes. Name one of them"),
        (lambda: project.episode("game.000").frame(12), "Its frames are 0 to 11"),
        (lambda: project.episode("game.000").frames("wrist"), "It has: screen"),
        (lambda: project.drop(why="all"), "Say which episodes"),
        (lambda: project.drop([0], why="first"), "0 is not an episode"),
        (lambda: project.build("game", 1.1), "Write it in quotes"),
        (lambda: project.ingest("x", allow="trian"), "^`allow` "),
        (lambda: project.ingest("x", episodes=range(0, 9, 2)), "with no step"),
        (lambda: api.open_project(project.lake), "Open it with lake="),
    ):
        with pytest.raises(api.EgodataError, match=says):
            call()


def test_an_episode_in_hand_shows_a_later_mark_and_stops_at_a_withdrawal(project, egodata):
    episode = project.episode("game.000")

    egodata("privacy", "hide", "game", "--why", "A name on screen")
    assert episode.frames().std(axis=(1, 2)).max() < 2

    egodata("rights", "withdraw", "--capture", "game", "retain")
    for read in (episode.frames, episode.iter_frames, episode.signals):
        with pytest.raises(api.EgodataError, match="retain"):
            read()


def test_frames_that_nothing_has_searched_for_faces_are_refused(platform, tmp_path):
    platform.ingest(make.video(tmp_path / "a.mp4"), id="a")
    with pytest.raises(api.EgodataError, match="faces check is unverified"):
        api.open_project().episode("a").frame(0)


def test_an_empty_selection_changes_nothing_and_a_drop_is_recorded_in_the_projects_name(project):
    episodes = project.episodes()

    assert project.drop(episodes.filter(pl.col("task") == "Row"), why="none").is_empty()
    assert project.trim([], apply=True).is_empty()
    assert project.drop(episodes.filter(pl.col("task") == "Dock"), why="It sank")["episode"].to_list() == ["game.000"]

    assert project.sql("SELECT id, dropped_by, why FROM dropped").rows() == [("game.000", "Rae", "It sank")]
    assert project.episode("game.000").is_dropped
    assert project.restore("game.000", why="It floats")["changed"].to_list() == [True]
    assert project.episodes().equals(episodes)


def test_good_labels_go_in_and_a_bad_row_is_raised_afterwards(project):
    rows = pandas.DataFrame({"start_s": [0.2, 0.6, 99], "end_s": [0.4, np.nan, 100], "text": ["turn", "bump", "late"]})

    with pytest.raises(api.IncompleteError, match="line 3") as raised:
        project.add_labels(rows, capture="game", annotator="ana")
    again = project.add_labels([{"capture": "game", "start_s": np.float64(0.6), "text": "bump"}], annotator="ana")

    expected = [("subtask", 0.2, 0.4, "turn", "ana"), ("event", 0.6, 0.6, "bump", "ana")]
    for table in (raised.value.result, again, project.labels()):
        assert table.select("layer", "start_s", "end_s", "text", "annotator").rows() == expected


def test_two_projects_share_nothing_with_each_other_or_with_the_environment(home, tmp_path, monkeypatch):
    monkeypatch.setenv("EGODATA_LAKE", str(tmp_path / "other lake"))
    monkeypatch.chdir(tmp_path)
    projects, environment = {name: api.open_project(name) for name in "ab"}, dict(os.environ)
    (tmp_path / "own.yaml").write_text("extends: game\n")
    sources = {name: make.game_session(tmp_path / f"game-{name}") for name in projects}
    monkeypatch.chdir(sources["a"])

    def ingest(name):
        program = tmp_path / "own.yaml" if name == "a" else None
        return projects[name].ingest(sources[name], allow="all", program=program, manifest={"id": name})

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(ingest, projects))

    assert [p.captures().select("capture", "program").rows() for p in projects.values()] == [
        [("a", "own")],
        [("b", "game")],
    ]
    assert [path.relative_to(tmp_path).parts[0] for path in tmp_path.glob("**/programs/own.yaml")] == ["a"]
    assert not home.exists() and not (tmp_path / "other lake").exists()
    assert {name: os.environ[name] for name in environment} == environment
    assert repr(projects["b"]) == f"<Project {tmp_path / 'b'}: 1 capture, 1 episode, 0 releases>"


def test_worker_processes_work_in_their_callers_project(monkeypatch, tmp_path):
    monkeypatch.setenv("EGODATA_CORES", "2")
    monkeypatch.setattr(parallel, "WORTH_A_WORKER_S", 1e-12)
    monkeypatch.setattr(parallel, "most_processes", lambda: 2)

    def wait_for_the_worker(item):
        return time.sleep(0.2)

    with settings.working_in(settings.Place(tmp_path, "s3://own/lake")):
        results = [
            done.result() for _, done in parallel.parallel_map(["EGODATA_LAKE"] * 4, wait_for_the_worker, os.getenv)
        ]

    assert set(filter(None, results)) == {"s3://own/lake"}


def test_a_bad_source_stops_no_other_and_a_held_one_is_a_warning_at_the_callers_line(tmp_path):
    sources = [tmp_path / "missing", make.truncate(make.video(tmp_path / "cut.mp4"))]

    with warnings.catch_warnings(record=True) as caught, pytest.raises(api.IncompleteError, match="missing") as raised:
        warnings.simplefilter("always", api.EgodataWarning)
        api.open_project().ingest(sources, allow="all")

    assert raised.value.result["disposition"].to_list() == ["repeat"]
    assert [w.filename for w in caught if "1 of 1 capture held" in str(w.message)] == [__file__]


def test_a_release_is_copied_out_whole_and_is_refused_once_it_has_lost_a_right(project, proven, egodata, tmp_path):
    proven("1", "game")
    release = project.release("game", "1")
    with open_lake() as lake:
        copy, original = (local_dataset(lake, ReleaseName("game", "1"), "train", into) for into in (tmp_path, None))
    files = [
        {p.relative_to(root): p.read_bytes() for p in root.rglob("*.*") if p.is_file()} for root in (copy, original)
    ]
    assert files[0] == files[1] != {}
    assert repr(release) == "<Release game@1: candidate, 2 episodes (2 train)>"
    assert Path(release.report).is_file()

    egodata("rights", "withdraw", "--capture", "game", "all")

    with pytest.raises(api.EgodataError, match="game@1 is blocked"):
        release.load()


def test_advice_is_reworded_only_where_the_api_has_the_same():
    message = "Run `egodata run`, add --why TEXT, or `egodata amend --where a=b`. See “x --by y” and /a/--set.mp4."
    assert in_python_terms(message) == message.replace("egodata run", "project.run()").replace("--why", "`why`")


def test_the_guide_calls_only_what_exists():
    guide = (ROOT / "docs/how-to/python.md").read_text()
    owners = {"egodata": api, "project": api.Project, "episode": api.Episode, "release": api.Release}
    calls = re.findall(rf"(?<![\w./])({'|'.join(owners)})\.(\w+)", guide)
    assert calls and [call for call in calls if not hasattr(owners[call[0]], call[1])] == []
