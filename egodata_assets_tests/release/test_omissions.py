"""A build says what its sources had and its export has not, and never loses a robot's state or actions unasked."""

import json

import polars as pl
import pytest

from egodata_assets.core.errors import EgodataError
from egodata_assets.release import versions
from egodata_assets_tests import factories as make

SMALL = {"width": 64, "height": 48}


def robot_take(folder, **tables):
    """Each table is a stream of that kind, with the columns `a` and `b`."""
    streams = {"head": "take.mp4"}
    for name, kind in tables.items():
        streams[name] = {"path": f"{name}.csv", "kind": kind, "clock": "head", "time": {"column": "t", "unit": "ms"}}
    make.capture_folder(folder, {"id": "k1", "program": "teleop", "streams": streams}, frames=6)
    for number, name in enumerate(tables):
        pl.DataFrame({"t": range(0, 200, 10), "a": range(number, 20 + number), "b": 0.5}).write_csv(
            folder / f"{name}.csv"
        )
    return folder


def test_a_program_that_predicts_actions_is_refused_a_release_with_none(platform, tmp_path):
    platform.ingest(robot_take(tmp_path / "take", wrist="force", commands="action"))

    with pytest.raises(EgodataError, match=r"predicts actions, and no capture has an `action`.*are commands, wrist"):
        platform.export("teleop")

    platform.program("teleop", export={"features": {"action": {"stream": "commands"}}})
    platform.judge("k1")
    assert "action" in platform.export("teleop").result.plan.layout.features


@pytest.mark.parametrize(
    "decision",
    [
        {"features": {"action": {"stream": "commands"}, "observation.state": {"stream": "joints"}}},
        {"tables": ["joints"]},
        {"source_features": False},
    ],
)
def test_a_sources_state_is_not_lost_until_the_program_decides(platform, tmp_path, decision):
    export = {"features": {"action": {"stream": "commands"}}}
    platform.program("teleop", export=export)
    platform.ingest(robot_take(tmp_path / "take", joints="state", commands="state"))

    with pytest.raises(EgodataError, match="would lose the state of k1: joints"):
        platform.export("teleop")

    platform.program("teleop", export=export | decision)
    platform.judge("k1")
    omitted = [each.name for each in platform.export("teleop").result.plan.omissions]
    assert omitted == ["joints"] * ("source_features" in decision)


def test_a_state_column_that_cannot_be_read_refuses_the_build(platform, tmp_path):
    from egodata_assets_tests.sources.test_datasets import v21

    root = v21(tmp_path / "set", [0])
    info = json.loads((root / "meta/info.json").read_text())
    info["features"]["observation.state"] = {"dtype": "string", "shape": [1]}
    (root / "meta/info.json").write_text(json.dumps(info))
    (data,) = root.rglob("*.parquet")
    pl.read_parquet(data.read_bytes()).with_columns(pl.lit("a b").alias("observation.state")).write_parquet(data)
    platform.ingest(root)

    with pytest.raises(EgodataError, match=r"would lose the state of .*observation\.state"):
        platform.export("teleop")


def test_the_build_prints_what_the_sources_had_and_the_export_has_not(egodata, platform, tmp_path):
    platform.program("teleop", export=SMALL | {"features": {"action": {"stream": "commands", "fields": ["a"]}}})
    take = robot_take(tmp_path / "take", wrist="force", commands="action")
    (take / "Mara Lopez.bin").write_bytes(b"any")
    platform.ingest(take)

    printed = egodata("release", "build", "teleop", "1").out
    as_json = versions.load(platform.lake, versions.ReleaseName("teleop", "1")).report()

    names = ["b of commands", "wrist", "Mara Lopez.bin"]
    assert [each["name"] for each in as_json["omissions"]] == names
    assert all(name in printed.partition("In the sources, and not in the export")[2] for name in names)
    assert "Mara Lopez.bin" in egodata("show", "k1").out.partition("Not read")[2]
    with_parquet = platform.build("teleop", "2", formats=["parquet"])
    assert [each.name for each in with_parquet.result.plan.omissions] == ["Mara Lopez.bin"]
    assert not [
        path for path in platform.folder(with_parquet).rglob("*.*") if path.is_file() and b"Mara" in path.read_bytes()
    ]


@pytest.mark.parametrize(
    ("provenance", "origin", "disposition"), [("simulation", "sim_truth", "repair"), ("human", "measured", "accept")]
)
def test_a_simulated_stream_cannot_call_itself_measured(platform, tmp_path, provenance, origin, disposition):
    manifest = {"provenance": provenance, "streams": {"head": {"path": "take.mp4", "origin": "measured"}}}

    state = platform.ingest(make.capture_folder(tmp_path / "take", manifest, frames=3))

    assert state.streams[0].origin == origin
    assert [check.disposition for check in state.checks if check.name == "stated_origin"] == [disposition]


def test_an_engines_log_cannot_call_itself_measured(platform, tmp_path):
    session = make.game_session(tmp_path / "s", 6, state={"path": "state.jsonl", "origin": "measured"})

    assert {each.name: each.origin for each in platform.ingest(session).streams}["state"] == "sim_truth"
