"""The commands as their users run them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

from egodata_assets.defs.instance import open_instance
from egodata_assets.release import proofs
from egodata_assets.release.proofs import run_in_subprocess
from egodata_assets_tests import factories as make
from egodata_assets_tests.test_docs import example

FORMATS = ("--format", "groot", "--format", "rlds", "--format", "parquet")


def by_id(result):
    return {capture["id"]: capture for capture in result.json}


def run_count():
    with open_instance() as instance:
        return instance.get_runs_count()


@pytest.mark.slow
def test_from_a_video_to_an_approved_release(egodata, tmp_path, with_models):
    manifest = {"id": "kitchen", "task": "Pack", "episodes": [{"start_s": 0.2, "end_s": 0.9, "outcome": "failure"}]}
    (capture,) = egodata("ingest", make.capture_folder(tmp_path / "c", manifest), "--json").json
    assert (
        capture.items()
        >= {"id": "kitchen", "program": "ego", "disposition": "accept", "eligible": False, "labels": []}.items()
    )
    assert (
        capture["streams"][0].items()
        >= {"name": "head", "kind": "video", "samples": 30, "rate_hz": 30, "origin": "measured"}.items()
    )
    assert (
        capture["clocks"][0].items()
        >= {"stream": "head", "offset_s": 0, "drift_ppm": None, "residual_p95_s": None}.items()
    )
    assert (
        capture["episodes"][0].items() >= {"start_s": 0.2, "end_s": 0.9, "task": "Pack", "outcome": "failure"}.items()
    )
    assert capture["checks"][0].keys() >= {"name", "disposition", "observed", "threshold", "message"}

    refusal = egodata("release", "build", "ego", "1.0.0", status=1).err
    egodata(*refusal.partition("run: egodata ")[2].split())
    release = egodata("release", "build", "ego", "1.0.0", "--json").json

    assert (release["state"], release["excluded"]) == ("candidate", [])
    assert release["episodes"][0].items() >= {"index": 0, "capture": "kitchen", "split": "train", "frames": 21}.items()
    assert (Path(release["exports"]["lerobot"]["train"]) / "meta/info.json").is_file()
    assert egodata("release", "build", "ego", "1.0.0", "--json").json == release
    assert egodata("release", "verify", release["path"], "--json").json["ok"]
    approved = egodata("release", "approve", "ego", "1.0.0", "--by", "Robin", "--json").json
    assert (approved["state"], approved["approval"]["by"], approved["approval"]["digest"]) == (
        "approved",
        "Robin",
        release["digest"],
    )
    assert "approved" in egodata("status").out

    egodata("amend", "kitchen", "--set", "task=Unpack", "--why", "wrong form")
    assert "A version never changes" in egodata("release", "build", "ego", "1.0.0", status=1).err
    assert "and is recalled" in egodata("rights", "withdraw", "--capture", "kitchen", "all").err
    (Path(release["path"]) / "README.md").write_text("changed")
    assert "README.md: changed" in egodata("release", "verify", release["path"], status=1).err


def test_each_bad_capture_of_a_batch_gets_a_clear_message_and_the_others_go_through(egodata, home, tmp_path):
    batch = tmp_path / "batch"
    make.video(batch / "good.mp4")
    (batch / "empty.mp4").touch()
    (batch / "notes.txt").write_text("hello")
    make.truncate(make.video(batch / "cut.mp4", first=100))
    make.capture_folder(batch / "sum", {"streams": {"head": {"path": "take.mp4", "sha256": "f" * 64}}}, first=200)
    make.capture_folder(batch / "yaml", "task: a\n  b: [", first=300)
    make.capture_folder(batch / "escape", {"id": "../x"}, first=400)

    result = egodata("ingest", batch, "--allow", "all", "--json")

    found = {capture["id"].rpartition("-")[0]: capture for capture in result.json}
    for name, (disposition, says) in {
        "empty": ("reject", "empty.mp4: the file is empty. Ingest a video"),
        "cut": ("repeat", "cut.mp4: it is truncated"),
        "sum": ("quarantine", "take.mp4: wrong checksum"),
        "yaml": ("quarantine", "capture.yaml, line 2: not valid YAML"),
        "escape": ("quarantine", "capture.yaml, line 1: `id` is '../x'"),
    }.items():
        assert (found[name]["disposition"], says in found[name]["reason"]) == (disposition, True)
        assert says in egodata("show", name).out
    assert (found["good"]["disposition"], found["good"]["eligible"]) == ("accept", True)
    assert "notes.txt: passed over" in result.err
    assert not list(tmp_path.rglob("x"))
    assert by_id(egodata("status", "--json")).keys() == by_id(result).keys()


def test_a_second_run_decodes_nothing_even_without_dagsters_history(egodata, home, tmp_path, forbid_decoding):
    first = egodata("ingest", make.game_session(tmp_path / "s"), "--json").json
    forbid_decoding()
    runs = run_count()
    assert egodata("ingest", tmp_path / "s", "--json").json == first
    assert (egodata("run", "--json").json, run_count()) == ([], runs)

    shutil.rmtree(home / "dagster")
    egodata("init")
    program = home / "programs/game.yaml"
    program.write_text(program.read_text().replace("min_frames: 2", "min_frames: 50"))
    assert egodata("status", "--json").json[0]["stale"]
    assert egodata("run", "--json").json[0]["disposition"] == "repeat"
    egodata("init")
    assert "min_frames: 50" in program.read_text()


def test_a_broken_program_stops_only_its_own_captures(egodata, home, tmp_path):
    egodata("init")
    (home / "programs/game.yaml").write_text("tresholds: {}\n")
    result = egodata("ingest", make.game_session(tmp_path / "s"), make.video(tmp_path / "a.mp4"), "--json", status=1)
    assert [capture["disposition"] for capture in result.json] == ["unverified", "accept"]
    assert "game.yaml, line 1: `tresholds` is not a known key. The nearest is `thresholds`" in result.err
    (home / "programs/game.yaml").unlink()
    assert [capture["disposition"] for capture in egodata("run", "--json").json] == ["accept"]


@pytest.mark.usefixtures("without_runs")
def test_amend_records_who_and_why_for_the_captures_chosen(egodata, tmp_path, forbid_decoding):
    for n, device in enumerate(("hero8", "hero8", "aria")):
        egodata("ingest", make.video(tmp_path / f"{n}.mp4", first=n), "--id", f"c{n}", "--set", f"device={device}")
    forbid_decoding()

    assert by_id(
        egodata(
            "amend",
            "--where",
            "device=hero8",
            "--set",
            "mount=chest",
            "--why",
            "per the log",
            "--by",
            "Robin",
            "--json",
        )
    ).keys() == {"c0", "c1"}
    (tmp_path / "fix.csv").write_text("file,task\n2.mp4,Zip\ngone.mp4,Zip\n")
    assert (
        "line 3: 'gone.mp4' fits no capture"
        in egodata("amend", "--metadata", tmp_path / "fix.csv", "--why", "late sheet").err
    )

    shown = egodata("show", "c1", "--json").json
    assert shown["manifest"]["mount"] == "chest"
    assert {"event": "amendment", "by": "Robin", "why": "per the log"}.items() <= shown["history"][-2].items()
    assert egodata("show", "c2", "--json").json["episodes"][0]["task"] == "Zip"


@pytest.mark.usefixtures("without_runs")
def test_a_contributors_rights_reach_all_their_captures(egodata, tmp_path):
    egodata(
        "ingest", make.video(tmp_path / "a.mp4"), make.video(tmp_path / "b.mp4", first=9), "--set", "contributor=c-1"
    )
    assert [c["eligible"] for c in egodata("rights", "grant", "--contributor", "c-1", "all", "--json").json] == [
        True,
        True,
    ]
    egodata("rights", "withdraw", "--contributor", "c-1", "deliver")
    egodata("ingest", tmp_path / "a.mp4", "--allow", "all")
    assert [capture["eligible"] for capture in egodata("status", "--json").json] == [False, False]


@pytest.mark.usefixtures("without_runs")
def test_a_sheets_no_beats_allow_and_earlier_grants_until_a_new_grant(egodata, tmp_path):
    (tmp_path / "s.csv").write_text("file,deliver\na.mp4,no\n")
    egodata("rights", "grant", "--contributor", "c", "all")
    options = ("--id", "a", "--set", "contributor=c", "--allow", "all", "--metadata", tmp_path / "s.csv", "--json")
    assert not egodata("ingest", make.video(tmp_path / "a.mp4"), *options).json[0]["eligible"]
    assert egodata("rights", "grant", "--capture", "a", "deliver", "--json").json[0]["eligible"]


def test_two_sources_with_one_id_do_not_become_one_capture(egodata, tmp_path):
    for n in range(2):
        make.capture_folder(tmp_path / f"batch/{n}", {"id": "take1"}, first=n)
    result = egodata("ingest", tmp_path / "batch", "--json", status=1)
    assert [capture["revision"] for capture in result.json] == [1]
    assert "Give each capture an id of its own" in result.err


def test_a_narrow_terminal_still_shows_each_verdict_and_what_to_do(egodata, tmp_path, monkeypatch):
    monkeypatch.setattr("egodata_assets.cli.output._PIPE_WIDTH", 80)
    shown = egodata("ingest", make.truncate(make.video(tmp_path / f"{'long-name-' * 7}.mp4"))).out
    assert "repeat" in shown.split()
    assert "If the device has a complete copy" in " ".join(shown.split())


@pytest.mark.usefixtures("without_runs")
def test_links_that_are_not_followed_are_named_and_a_lake_beside_the_data_hides_nothing(egodata, tmp_path, monkeypatch):
    monkeypatch.setenv("EGODATA_LAKE", str(tmp_path / "disk"))
    make.video(tmp_path / "disk/day1/a.mp4")
    (tmp_path / "disk/more").symlink_to(tmp_path, target_is_directory=True)
    (tmp_path / "disk/z.mp4").symlink_to("gone.mp4")
    for _ in range(2):
        result = egodata("ingest", tmp_path / "disk", "--json")
        assert (len(result.json), result.err.count("passed over")) == (1, 2)


def test_inspect_drafts_a_manifest_that_ingests_and_touches_no_lake(egodata, home, samples, tmp_path):
    folder = make.writable_copy(samples / "headworn/neon", tmp_path / "neon")
    (report,) = egodata("inspect", folder, "--json").json
    assert {stream["name"]: stream["samples"] for stream in report["streams"]}.items() >= {
        "head": 144,
        "imu": 539,
    }.items()
    assert not home.exists()
    (folder / "capture.yaml").write_text(report["draft"])
    (capture,) = egodata("ingest", folder, "--json").json
    assert (capture["id"], capture["disposition"], capture["eligible"]) == (report["id"], "repair", False)


def test_another_package_adds_a_reader_and_a_gate(tmp_path):
    (tmp_path / "site/extra-1.dist-info").mkdir(parents=True)
    (tmp_path / "site/extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    entry_points = "[egodata.readers]\nbeats = extra:READER\n[egodata.gates]\npulse = extra:GATES\n"
    (tmp_path / "site/extra-1.dist-info/entry_points.txt").write_text(entry_points)
    (tmp_path / "site/extra.py").write_text(example("extending.md", "python"))
    (tmp_path / "a.beats").write_text("60\n61\n300\n")
    command = [sys.executable, "-m", "egodata_assets.cli.main", "ingest", tmp_path / "a.beats", "--json"]
    done = subprocess.run(
        command, capture_output=True, check=True, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    )
    (capture,) = json.loads(done.stdout)
    assert (capture["streams"][0]["samples"], capture["disposition"]) == (3, "quarantine")
    assert "The highest pulse is 300" in capture["reason"]


@pytest.mark.slow
def test_an_archive_on_s3_comes_in_with_its_spreadsheet_resumes_and_is_released(egodata, bucket, tmp_path, monkeypatch):
    from egodata_assets.core.lake.s3 import S3Store

    monkeypatch.setenv("EGODATA_LAKE", bucket.url("lake"))
    for n, name in enumerate(("day 1/a.mp4", "day 1/b.MOV", "day2/c.mp4")):
        make.video(tmp_path / "archive" / name, first=100 * n)
    bucket.upload(tmp_path / "archive", "archive")
    book = openpyxl.Workbook()
    for row in [
        ["File", "Operator", "Task", "Rights"],
        ["a.mp4", "p1", "Pack", "all"],
        ["day 1/b.MOV", "p2", "Zip", "record; retain"],
        ["lost.mp4", "p3", "Pack", "all"],
    ]:
        book.active.append(row)
    book.save(tmp_path / "sheet.xlsx")
    command = ("ingest", bucket.url("archive"), "--metadata", tmp_path / "sheet.xlsx", "--json")
    fetched, chunks = [], S3Store.chunks

    def interrupted_once(store, key):
        fetched.extend([key] if store.prefix.endswith("archive/") else [])
        if len(fetched) == 3 and key == fetched[-1]:
            raise KeyboardInterrupt
        return chunks(store, key)

    monkeypatch.setattr(S3Store, "chunks", interrupted_once)
    egodata(*command, status=130)
    result = egodata(*command)

    assert fetched == ["day 1/a.mp4", "day 1/b.MOV", "day2/c.mp4", "day2/c.mp4"]
    assert [(c["manifest"].get("contributor"), c["episodes"][0]["task"], c["eligible"]) for c in result.json] == [
        ("p1", "Pack", True),
        ("p2", "Zip", False),
        (None, None, False),
    ]
    assert "Unmatched row: sheet.xlsx, line 4: 'lost.mp4'" in result.err
    assert f"Unmatched file: {bucket.url('archive/day2/c.mp4')}" in result.err
    release = egodata("release", "build", "ego", "1", "--waive", "faces", "--why", "x", "--json").json
    assert (release["state"], len(release["episodes"]), len(release["excluded"])) == ("candidate", 1, 2)
    assert egodata("release", "verify", release["path"], "--json").json["ok"]
    assert (
        egodata("release", "approve", "ego", "1", "--by", "Robin", "--waive", "faces", "--why", "x", "--json").json[
            "state"
        ]
        == "approved"
    )


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        ("ingest a.mp4 --id ../x", 2, "cannot be a name"),
        ("ingest a.mp4 --allow delivr", 2, "The nearest is `deliver`"),
        ("ingest a.mp4 --set task", 2, "must be KEY=VALUE"),
        ("ingest a.mp4 --set contributer=x", 2, "The nearest is `contributor`"),
        ("ingest . --id one", 2, "these sources hold 2"),
        ("ingest a.mp4 --program egoo", 1, "The nearest is `ego`"),
        ("ingest a.mp4 --metadata none.csv", 1, "none.csv: no such file"),
        ("ingest gone.mp4", 1, "gone.mp4: no such file or folder"),
        ("show ../../etc", 1, "There is no capture"),
        ("amend --set task=x --why y", 2, "Say which captures"),
        ("amend nobody --set task=x --why y", 1, "There is no capture 'nobody'"),
        ("rights grant --capture nobody all", 1, "There is no capture 'nobody'"),
        ("release build ego ../1", 2, "cannot be a version"),
        ("release build ego 1", 1, "would be empty"),
        ("release build ego 1 --format rlsd", 2, "no format 'rlsd'"),
        ("release approve ego 1 --by Robin", 1, "There is no release ego@1"),
        ("release verify .", 1, "has no SHA256SUMS"),
        ("frobnicate", 2, "has no command"),
    ],
)
def test_a_command_that_cannot_work_says_why_with_the_right_status(
    egodata, home, tmp_path, monkeypatch, arguments, status, says
):
    make.video(tmp_path / "work/a.mp4")
    make.video(tmp_path / "work/b.mp4", first=9)
    monkeypatch.chdir(tmp_path / "work")
    assert says in egodata(*arguments.split(), status=status).err
    assert not (home / "lake/raw").exists()


def test_peoples_text_is_neither_markup_nor_a_control_sequence(egodata, tmp_path):
    task = "[red]x[/oops] \x1b[2J"
    egodata("ingest", make.video(tmp_path / "-[a]*: 100%.mp4"), "--id", "a", "--set", f"task={task}")
    assert r"[red]x[/oops] \x1b[2J" in egodata("show", "a").out
    assert egodata("show", "a", "--json").json["episodes"][0]["task"] == task


def test_json_is_alone_on_standard_output_though_native_code_prints(samples):
    command = [sys.executable, "-m", "egodata_assets.cli.main", "ingest", samples / "aria/not_aria.vrs", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (json.loads(done.stdout)[0]["disposition"], done.stderr) == ("reject", "")


@pytest.mark.parametrize(
    ("module", "absent"), [("cli.main", ["pydantic", "numpy"]), ("cli.status", ["dagster"]), ("definitions", [])]
)
def test_slow_imports_stay_out_of_the_way(module, absent):
    code = f"import sys, egodata_assets.{module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {*loaded} & {*absent, "torch", "lerobot", "great_expectations"}


@pytest.mark.slow
@pytest.mark.parametrize("formats", [(), FORMATS], ids=["lerobot", "all"])
def test_the_demo_shows_every_disposition_and_ends_with_a_proven_release(egodata, monkeypatch, formats):
    if formats:
        monkeypatch.setattr(proofs, "run_in_subprocess", run_in_subprocess)
    else:
        monkeypatch.setattr("egodata_assets.cli.demo._TICKS", 70)  # sessions of 2 s, and not 6
    result = egodata("demo", "--json", *formats)
    assert list(result.json["exports"]) == ["lerobot", *["groot", "groot_lerobot", "rlds", "parquet"] * bool(formats)]
    unproven = {c["stream"] for c in result.json["checks"] if c["family"] == "loader" and c["disposition"] != "accept"}
    assert unproven == ({"isaac_groot"} if formats else set())
    assert (result.json["state"], set(result.json["exports"]["lerobot"])) == ("candidate", {"train", "test"})
    assert "on purpose" in result.err
    assert {name: capture["disposition"] for name, capture in by_id(egodata("status", "--json")).items()} == {
        **{f"demo-clean-{n}": "accept" for n in range(1, 5)},
        "demo-shuffled": "repair",
        "demo-unbounded": "unverified",
        "demo-incomplete": "quarantine",
        "demo-truncated": "repeat",
        "demo-guessed": "reject",
    }
    again = egodata("demo", *formats).out
    assert f'root="{result.json["exports"]["lerobot"]["train"]}"' in again
    assert "egodata ui" in again
