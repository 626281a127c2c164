"""A studio's own schema, with controls that outrun the video."""

import json

import polars as pl
import pytest

from egodata_assets_tests import factories as make

SCHEMA = {
    "tick": "simStep",
    "agent": {"field": "player", "value": "p1"},
    "command": "verb",
    "duration_ticks": "held",
    "cutscene": "cinematic",
}


def verb_at(tick):
    return "jump" if tick % 7 == 1 else "run"


def studio_session(folder):
    ticks = [n * 60 // 24 for n in range(48)]
    make.game_session(
        folder,
        120,
        first_tick=0,
        tick_hz=60,
        fps=24,
        telemetry="telemetry.jsonl",
        events="events.jsonl",
        views={"chase": "chase.mp4"},
    )
    make.video(folder / "chase.mp4", 48, 24, first=5000)
    actions = [
        {"simStep": t, "player": p, "stick": {"x": t * sign}, "verb": verb_at(t)}
        for t in range(100)
        for p, sign in (("p1", 1), ("p2", -1))
    ]
    make.write_rows(
        folder / "actions.jsonl",
        [*actions, {"simStep": 100, "player": "p1", "stick": {"x": 0.5}, "verb": "crouch", "held": 20}],
    )
    make.write_rows(folder / "state.jsonl", [{"simStep": t, "hp": 100 - t} for t in range(0, 120, 10)])
    make.write_rows(
        folder / "telemetry.jsonl", [{"simStep": t, "cinematic": 50 <= t < 60, "rtt_ms": 31} for t in range(120)]
    )
    make.write_rows(folder / "events.jsonl", [{"simStep": 33, "what": "door"}])
    pl.DataFrame({"frame_index": range(48), "simStep": ticks}).write_parquet(folder / "lut.parquet")
    return folder, ticks


def test_60_hz_controls_with_24_fps_video_lose_no_press_and_every_layer_reaches_the_release(platform, tmp_path):
    features = {
        "action": {"stream": "actions", "fields": ["stick.x", "verb"]},
        "observation.state": {"stream": "state"},
    }
    platform.program("game", game=SCHEMA, export={"features": features})
    folder, ticks = studio_session(tmp_path / "s")
    state = platform.ingest(folder, id="s")
    assert state.disposition == "accept", state.reason

    release = platform.build("game")

    dataset = platform.load(release)
    commands, carried = dataset.features["action"]["info"]["commands"], []
    for step, tick in enumerate(ticks):
        item = dataset[step]
        assert [make.read_stamp(item[f"observation.images.{view}"]) for view in ("screen", "chase")] == [
            tick,
            5000 + step,
        ]
        assert item["action"].tolist() == item["ticks.action"][:2].tolist()
        assert bool(item["valid.action"]) == (not 50 <= tick < 60)
        assert (item["observation.state"].item(), bool(item["valid.observation.state"])) == (
            100 - tick // 10 * 10,
            tick % 10 == 0,
        )
        slots = zip(item["ticks.action"].reshape(3, 2).tolist(), item["ticks.present"], strict=True)
        carried += [(x, commands[int(verb)]) for (x, verb), present in slots if present]
    assert carried == [(tick, verb_at(tick)) for tick in range(100)] + [(0.5, "crouch")] * 20
    tables = platform.folder(release) / "tables/train"
    (event,) = pl.read_parquet(tables / "events/s.000.parquet").to_dicts()
    assert (event["frame_index"], event["tick"], json.loads(event["row"])["what"]) == (13, 33, "door")
    assert len(pl.read_parquet(tables / "telemetry/s.000.parquet")) == 120


def test_with_no_agent_chosen_two_players_are_not_merged(platform, tmp_path):
    platform.program("game", game=SCHEMA | {"agent": None})
    assert "lines 1 and 2 differ for tick 0" in platform.ingest(studio_session(tmp_path / "s")[0]).reason


def test_shared_and_nested_fields_references_and_a_slower_renderer_are_healthy(platform, tmp_path):
    logs = {name: f"{name}.jsonl" for name in ("events", "objects", "telemetry")}
    folder = make.game_session(tmp_path / "s", 60, first_tick=0, tick_hz=60, **logs)
    make.write_rows(folder / "state.jsonl", [{"tick": t, "body": {"hp": 5 if 10 <= t < 20 else 9}} for t in range(60)])
    make.write_rows(folder / "events.jsonl", [{"tick": 10, "event_type": "damage"}, {"tick": 20, "event_type": "heal"}])
    make.write_rows(folder / "telemetry.jsonl", [{"tick": t, "frame_time_ms": 33.3} for t in range(60)])
    objects = [{"object_id": 1, "class": "imp", "target": {"object_id": 2}}, {"object_id": 2, "class": "player"}]
    make.write_rows(folder / "objects.jsonl", [{"tick": 0} | each for each in objects])
    required = ["events_reconcile", "object_identity", "frame_times"]
    platform.program("game", game={"events": {"damage": "body", "heal": "body"}}, required_checks=required)
    assert platform.ingest(folder, id="s").disposition == "accept"
    platform.program("game", game={"events": {"explode": "bdoy"}})
    assert "there is no `bdoy`" in platform.judge("s").reason


@pytest.mark.parametrize(
    ("tick_hz", "uneven"),
    [(60, [2 * n + (n == 10) for n in range(30)]), (30, [n - (n == 10) for n in range(30)])],
    ids=["a late frame", "a tick drawn twice"],
)
def test_an_uneven_frame_loses_no_press_and_shares_a_release_with_an_even_session(platform, tmp_path, tick_hz, uneven):
    for name, ticks in (("even", None), ("uneven", uneven)):
        session = make.game_session(tmp_path / name, tick_hz, first_tick=0, tick_hz=tick_hz, frame_ticks=ticks)
        assert platform.ingest(session, id=name, session="one").disposition == "accept"

    dataset = platform.load(platform.build("game"))

    commands = dataset.features["action"]["info"]["commands"]
    carried = [
        (-minus_tick, commands[int(command)])
        for item in dataset
        for (_, minus_tick, command), present in zip(
            item["ticks.action"].reshape(-1, 3).tolist(), item["ticks.present"], strict=True
        )
        if present
    ]
    assert carried == 2 * [(tick, make.action_at(tick)["discrete_command"]) for tick in range(tick_hz)]
