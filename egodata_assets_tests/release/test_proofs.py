"""The proofs pass a right release, and fail each kind of wrong one."""

import pandas as pd
import polars as pl
import pytest

from egodata_assets.core.records.release import Findings
from egodata_assets.release import proofs
from egodata_assets.release.proofs import run_in_subprocess
from egodata_assets_tests import factories as make
from egodata_assets_tests.release.planted import CHASE, DEPTH, SCREEN, STATE, edit_json

DATA, EPISODES = "data/chunk-000/file-000.parquet", "meta/episodes/chunk-000/file-000.parquet"
GROOT_DATA, STEPS = "data/chunk-000/episode_000002.parquet", "steps/part-00000.parquet"


@pytest.fixture
def failing(every_format, tmp_path):
    platform, release = every_format

    def after(examination, folder, damage):
        copy = make.writable_copy(platform.folder(release), tmp_path / "copy")
        damage(copy / folder)
        return platform.failed_checks(release, examination, copy)

    return after


def rewrite(name, edit):
    return lambda root: edit(pl.read_parquet(root / name)).write_parquet(root / name)


def change(name, *columns):
    return rewrite(name, lambda table: table.with_columns(*columns))


def swap(root, first, second):
    (root / first).rename(root / "other")
    (root / second).rename(root / first)
    (root / "other").rename(root / second)


def swap_cameras(folder):
    return lambda root: swap(root / folder, SCREEN, CHASE)


def swap_tasks(root):
    pd.DataFrame({"task_index": [0, 1]}, index=["Sail «über»", "Dock"]).to_parquet(root / "meta/tasks.parquet")


def restate(name, figure, by, key=STATE):
    def edit(values):
        values[key][figure][0] = by(values[key][figure][0])

    return lambda root: edit_json(root / name, edit)


def drop_a_row(name):
    return rewrite(name, lambda table: table.filter(pl.col("frame_index") != 7))


def shift_video(root):
    times = (pl.col(f"videos/{SCREEN}/{end}_timestamp") + pl.Series([1 / 30, 0]) for end in ("from", "to"))
    change(EPISODES, *times)(root)


def move_an_episode_to_another_file(root):
    rows = pl.read_parquet(root / DATA)
    for number in range(2):
        rows.filter(pl.col("episode_index") == number).write_parquet(
            root / DATA.replace("file-000", f"file-00{number}")
        )


NO_B_FRAMES = {"bf": "0"}
SWAPPED_JOINTS = pl.col("action").arr.reverse()


@pytest.mark.parametrize(
    "examination",
    ["expectations", "croissant", "format-lerobot", "format-groot", "format-groot_lerobot", "format-parquet"],
)
def test_a_right_release_passes(every_format, examination):
    platform, release = every_format
    assert examination in proofs.required_proofs(release.result)
    assert platform.failed_checks(release, examination) == set()


def test_a_proof_runs_in_a_process_of_its_own(every_format, tmp_path):
    platform, release = every_format
    arguments = [platform.lake.store.url(), release.location, str(platform.folder(release)), str(tmp_path)]
    run_in_subprocess([*arguments, "format-parquet"], {})
    findings = Findings.model_validate_json((tmp_path / "format-parquet" / proofs.FINDINGS).read_bytes())
    assert {check.disposition for check in findings.checks} == {"accept"}


def test_a_proof_records_its_loader_and_its_population(every_format):
    platform, release = every_format
    checks = [each for each in platform.checks(release, "format-lerobot") if each.stream == "lerobot/train"]
    assert [each.name.removeprefix("loader_") for each in checks] == [
        "opens",
        "pixels",
        "values",
        "tasks",
        "windows",
        "statistics",
    ]
    assert checks[0].population.startswith("all 27 steps, with the pictures of 27; lerobot 0.7")


@pytest.mark.parametrize(
    ("folder", "damage", "gate"),
    [
        ("lerobot/train", shift_video, "pixels"),
        ("lerobot/train", swap_cameras("videos"), "pixels"),
        ("lerobot/train", change(DATA, pl.col(DEPTH).reverse()), "pixels"),
        ("lerobot/train", change(DATA, SWAPPED_JOINTS), "values"),
        ("lerobot/train", change(DATA, pl.col("action").shift(1).backward_fill()), "values"),
        (
            "lerobot/train",
            lambda root: edit_json(root / "meta/info.json", lambda i: i["features"][STATE]["names"].reverse()),
            "values",
        ),
        ("lerobot/train", move_an_episode_to_another_file, "values"),
        ("lerobot/train", swap_tasks, "tasks"),
        ("lerobot/train", drop_a_row(DATA), "opens"),
        ("lerobot/train", lambda root: next(root.glob("videos/*/*/*.mp4")).write_bytes(b"gone"), "opens"),
        ("lerobot/train", restate("meta/stats.json", "std", lambda std: std * 1.01), "statistics"),
        ("lerobot/train", restate("meta/stats.json", "q50", lambda median: median + 1), "statistics"),
        ("lerobot/train", restate("meta/stats.json", "mean", lambda _: [[0.9]], SCREEN), "statistics"),
        ("lerobot/test", restate("meta/stats.json", "max", lambda _: 5009), "statistics"),
        ("groot/train", swap_cameras("videos/chunk-000"), "pixels"),
        (
            "groot/train",
            lambda root: make.video(
                root / f"videos/chunk-000/{SCREEN}/episode_000002.mp4", 15, first=116, options=NO_B_FRAMES
            ),
            "pixels",
        ),
        (
            "groot/train",
            lambda root: make.video(
                root / f"videos/chunk-000/{SCREEN}/episode_000002.mp4", 16, first=115, options=NO_B_FRAMES
            ),
            "opens",
        ),
        ("groot/train", change(GROOT_DATA, SWAPPED_JOINTS), "values"),
        ("groot/train", drop_a_row(GROOT_DATA), "opens"),
        ("groot/train", restate("meta/stats.json", "min", lambda least: least - 1), "statistics"),
        ("groot/train", lambda root: (path := root / "meta/tasks.jsonl").write_text(path.read_text() + "\n"), "opens"),
        ("parquet/train", swap_cameras("videos"), "pixels"),
        ("parquet/train", change(STEPS, (pl.col(f"frame.{SCREEN}") - 1).clip(0)), "pixels"),
        ("parquet/train", change(STEPS, SWAPPED_JOINTS), "values"),
        ("parquet/train", change("streams/state/a.000.parquet", pl.col("time_ns") + 40_000_000), "values"),
        ("parquet/train", drop_a_row(STEPS), "opens"),
        ("parquet/train", restate("statistics.json", "mean", lambda mean: mean + 0.1), "statistics"),
    ],
)
def test_a_loaders_proof_fails_on_damage(failing, folder, damage, gate):
    assert failing(f"format-{folder.partition('/')[0]}", folder, damage) == {f"loader_{gate}"}


def test_a_window_that_reads_into_another_episode_fails_the_proof(failing, monkeypatch):
    from lerobot.datasets import dataset_reader

    windows = dataset_reader.delta_window
    monkeypatch.setattr(dataset_reader, "delta_window", lambda at, steps, first, end: windows(at, steps, 0, end))
    assert failing("format-lerobot", "lerobot", lambda _: None) == {"loader_windows"}


@pytest.mark.parametrize("damage", [change(DATA, SWAPPED_JOINTS), lambda root: (root / DATA).unlink()])
def test_croissants_records_show_damage(failing, damage):
    assert failing("croissant", "lerobot/train", damage) == {"croissant_records"}


@pytest.mark.parametrize(
    "damage",
    [
        drop_a_row(DATA),
        change(DATA, pl.col("timestamp") * 1.001),
        change(DATA, pl.col("action") / 0),
        change(DATA, pl.lit(2).alias("task_index")),
        rewrite(EPISODES, lambda table: table.reverse()),
        lambda root: make.truncate(root / DATA),
    ],
)
def test_the_expectations_fail_on_damage(failing, damage):
    assert failing("expectations", "lerobot/train", damage) == {"table_expectations"}
