import json
from itertools import pairwise


def rows(folder, name):
    return [json.loads(line) for line in (folder / f"{name}.jsonl").read_text().splitlines()]


def test_the_recorder_writes_every_layer_on_the_tick_and_the_same_seed_plays_the_same(
    egodata, platform, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name in ("a", "b"):
        egodata("record", "vizdoom", name, "--seconds", 4, "--seed", 5)
    session = tmp_path / "a/defend_the_center-5"

    state = platform.ingest(session)

    assert (state.disposition, state.program) == ("accept", "game")
    counts = {stream.name: stream.samples for stream in state.streams}
    assert counts.items() >= dict.fromkeys(["video", "actions", "state", "camera", "telemetry"], 140).items()
    assert counts["objects"] > 140
    assert counts["events"] > 0
    assert rows(session, "state") == rows(tmp_path / "b/defend_the_center-5", "state")
    # A tick's action turns the player between that tick and the next.
    for action, (before, after) in zip(rows(session, "actions"), pairwise(rows(session, "state")), strict=False):
        turned = (after["yaw_deg"] - before["yaw_deg"] + 180) % 360 - 180
        assert (turned > 0, turned < 0) == (action["turn_left"], action["turn_right"])
    assert {path.name for path in tmp_path.iterdir()} == {"a", "b", "home"}
    assert [path.name for path in (tmp_path / "a").iterdir()] == [session.name]
