import pytest

from egodata_assets_tests import factories as make

STATE = [{"tick": tick, "pose": {"x": tick}, "frame_digest": f"f{tick}"} for tick in range(100, 104)]
DRIFTED = [*STATE[:2], *(row | {"pose": {"x": 0.5}} for row in STATE[2:])]
INSTRUMENTED = {"architecture": "instrumented_replay"}
COUNTERFACTUAL = {"provenance": {"kind": "simulation", "counterfactual": {"of": "a", "tick": 101}}}
ORIGINAL = {"provenance": {"kind": "simulation", "settings": {"counterfactuals": ["b"]}}}
CASES = {
    "equal": (STATE, INSTRUMENTED, "accept", "is deterministic: replay.jsonl equals it on all 4 ticks, in frame_d"),
    "no digests": (
        [{"pose": {"x": float(row["tick"])}, "tick": row["tick"]} for row in STATE],
        {},
        "accept",
        "Its pictures were not compared",
    ),
    "differs": (DRIFTED, {}, "unverified", 'is a log. replay.jsonl first differs from it on tick 102: `pose` was {"x"'),
    "differs, instrumented": (DRIFTED, INSTRUMENTED, "quarantine", "on tick 102"),
    "differs, an original": (DRIFTED, ORIGINAL, "quarantine", "the original of a counterfactual"),
    "another picture": ([*STATE[:3], STATE[3] | {"frame_digest": "x"}], COUNTERFACTUAL, "quarantine", "`frame_digest`"),
    "partial": (STATE[:3], COUNTERFACTUAL, "unverified", "replay.jsonl has no row for tick 103"),
    "only ticks": ([{"tick": row["tick"]} for row in STATE], {}, "unverified", "none of the fields of its state"),
    "empty": ([], {}, "unverified", "replay.jsonl has no rows"),
    "absent": (None, COUNTERFACTUAL, "unverified", "a log, not replayed"),
    "itself": (None, {"replay": "state.jsonl"}, "unverified", "not a second run's"),
}


def judged(platform, folder, replayed, keys):
    make.game_session(folder, 4, **keys, **({} if replayed is None else {"replay": "replay.jsonl"}))
    make.write_rows(folder / "state.jsonl", STATE)
    if replayed is not None:
        make.write_rows(folder / "replay.jsonl", replayed)
    state = platform.ingest(folder)
    return state, [check for check in state.checks if check.name == "replay"]


@pytest.mark.parametrize(("replayed", "keys", "disposition", "says"), CASES.values(), ids=CASES)
def test_a_session_is_deterministic_only_if_its_replay_equals_it(platform, tmp_path, replayed, keys, disposition, says):
    state, (check,) = judged(platform, tmp_path / "session", replayed, keys)

    assert says in check.message
    assert (check.disposition, check.observed) == (disposition, "deterministic" if disposition == "accept" else "log")
    assert state.disposition == ("quarantine" if disposition == "quarantine" else "accept"), state.reason


def test_nothing_is_said_of_an_ordinary_session_even_if_it_names_its_engines_own_replay(platform, tmp_path):
    state, checks = judged(platform, tmp_path / "session", None, {"replay": "match.dem"})
    assert (state.disposition, checks) == ("accept", [])
