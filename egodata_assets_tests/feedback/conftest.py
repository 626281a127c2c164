import numpy as np
import pytest
import yaml

from egodata_assets.release.splits.evaluation import freeze
from egodata_assets_tests.factories import game_session, write_rows

THERE_AND_BACK = [0, 1, 2, 3, 4, 5, 4, 3, 2, 1, 0, 0]


@pytest.fixture
def session(platform, tmp_path):
    """Ingests twelve ticks, in which the player walks five steps out and back."""
    numbers = iter(range(1000))

    def ingest(name, **keys):
        number = next(numbers)
        first, noise = 100 + 64 * number, np.random.default_rng(number).random(12).tolist()
        moves = np.diff(THERE_AND_BACK, append=0).tolist()

        def action(tick):
            return {"tick": tick, "control_vector": [moves[tick - first] * (1 + noise[tick - first])]}

        folder = game_session(tmp_path / name, 12, first_tick=first, action=action, id=name, session_id=name, **keys)
        rows = [{"tick": first + n, "x": x, "zone": "far" if x > 3 else "near"} for n, x in enumerate(THERE_AND_BACK)]
        write_rows(folder / "state.jsonl", rows)
        return platform.ingest(folder)

    return ingest


@pytest.fixture
def frozen(session, platform, proven):
    """Two sessions: one to train on, and the frozen set `caves`."""
    for name, contributor in (("one", "Ana Ruiz"), ("two", "Bo Chen")):
        session(name, contributor=contributor, task="Walk", lighting="bright")
    plan = proven("1", "game").result.plan
    freeze(platform.lake, plan, [plan], "caves", metric="success rate", seed=7, build="1.4", by="Lee")
    return plan


@pytest.fixture
def report(egodata, tmp_path):
    def take(name="run", *options, status=0, **keys):
        path = tmp_path / f"{name}.yaml"
        path.write_text(yaml.safe_dump({"release": "game@1"} | keys, sort_keys=False))
        result = egodata("feedback", "import", path, "--json", *options, status=status)
        return result.err if status else result.json

    return take


def trials(successes, failures, **conditions):
    return [{"outcome": outcome, **conditions} for outcome in ["success"] * successes + ["failure"] * failures]
