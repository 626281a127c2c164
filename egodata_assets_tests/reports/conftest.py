import pytest

from egodata_assets.core.records.reviews import QUESTIONS
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import approval
from egodata_assets.release.versions import ReleaseName
from egodata_assets_tests.factories import game_session

FIRST_TICKS = {name: 100 + 3001 * number for number, name in enumerate("abcdefghij")}


@pytest.fixture
def played(platform, tmp_path):
    """Writes a session of two seconds, with an episode for each pair of bounds."""
    platform.program("game", split={"shares": {"train": 1, "validation": 0, "test": 0}})

    def write(name, *bounds, gap=(), **keys):
        first = FIRST_TICKS[name]

        def action(tick):
            return {"tick": tick, "control_vector": [tick * tick % 17, tick * first % 13]}

        episodes = [{"start_s": start, "end_s": end, "outcome": "success"} for start, end in bounds or [(0, 2)]]
        keys = {"id": name, "session_id": name, "task": "Dock", "episodes": episodes} | keys
        without = [first + tick for tick in gap]
        return game_session(tmp_path / name, 60, first_tick=first, action=action, without_actions=without, **keys)

    return write


@pytest.fixture
def approved(proven, lake):
    def approve(version, **options):
        release = proven(version, "game", **options)
        approval.approve(lake, ReleaseName("game", version), "Robin")
        return release

    return approve


@pytest.fixture
def grade(platform):
    def review(episode, **grades):
        capture, policy = episode.partition(".")[0], user_programs().get("game").review
        platform.desk(capture).grade(episode, dict.fromkeys(QUESTIONS, "good") | grades, policy, "all")
        platform.judge(capture)

    return review


@pytest.fixture
def report(egodata, tmp_path):
    return lambda *arguments: egodata("report", *arguments, "--out", tmp_path / "report", "--json").json


@pytest.fixture
def feedback(egodata, tmp_path):
    def take(text):
        (tmp_path / "run.yaml").write_text(text)
        egodata("feedback", "import", tmp_path / "run.yaml")

    return take
