"""Datasets come from the Hub at a pinned commit, with their licence, and with no more files than are needed."""

import gc
import shutil

import h5py
import numpy as np
import pytest
from huggingface_hub import constants

from egodata import open_project
from egodata_assets.capture.ingest import custody
from egodata_assets.capture.ingest.episode_ranges import parse_episodes
from egodata_assets.capture.ingest.licenses import limit_of
from egodata_assets.core.errors import EgodataError, UsageError
from egodata_assets.core.hub.address import HubAddress, parse_address
from egodata_assets.core.records.rights import Right, Use
from egodata_assets.operations import inspection
from egodata_assets_tests import factories as make
from egodata_assets_tests.hub.ingesting import ingest
from egodata_assets_tests.merging import arms
from egodata_assets_tests.sources.lerobot_sets import CAMERA, FPS, FROM, TO, Draft

ADDRESS = "hf://datasets/ann/cubes"
SHARING = {"vendor_access", "deliver", "publish"}


@pytest.fixture
def cubes(tmp_path):
    return Draft("v2.1").write(tmp_path / "cubes")


def steps_and_videos(hub):
    return sorted(path.rpartition("/")[2] for path in hub.downloads if path.startswith(("data/", "videos/")))


def lacking(lake, capture):
    return set(Right) - set(custody.load(lake, capture).manifest.rights)


@pytest.mark.parametrize(
    ("written", "revision", "path"),
    [
        ("hf://datasets/ann/cubes/", None, ""),
        ("hf://datasets/ann/cubes@v2.1/day 1/a", "v2.1", "day 1/a"),
        ("hf://datasets/ann/cubes@refs/pr/3", "refs/pr/3", ""),
        ("hf://datasets/ann/cubes@fix%2Ffps", "fix/fps", ""),
        ("https://huggingface.co/datasets/ann/cubes?row=3", None, ""),
        ("https://huggingface.co/datasets/ann/cubes/viewer/default/train", None, ""),
        ("hf.co/datasets/ann/cubes/tree/main/day%201", "main", "day 1"),
    ],
)
def test_an_address_is_taken_as_it_is_typed_or_pasted(written, revision, path):
    assert parse_address(written) == HubAddress("ann/cubes", revision, path)


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        ("hf://ann/cubes", f"Write {ADDRESS}$"),
        ("hf://datasets/cubes", "OWNER/NAME"),
        ("hf://datasets/ann/cubes/../b", "OWNER/NAME"),
        ("hf://datasets/ann/cubes@", "OWNER/NAME"),
        ("https://huggingface.co/ann/a-model", "OWNER/NAME"),
    ],
)
def test_a_misspelt_address_is_answered_with_the_right_spelling(written, advice):
    with pytest.raises(UsageError, match=advice):
        parse_address(written)


@pytest.mark.parametrize("written", ["5", "3:3", "4:2", "-1:2", "0:2:1", "a:b", ""])
def test_a_range_of_episodes_that_is_malformed_or_empty_is_refused(written):
    with pytest.raises(UsageError, match="FIRST:END"):
        parse_episodes(written)


def test_overlapping_ranges_download_and_ingest_each_episode_once(lake, hub, cubes):
    hub.add("ann/cubes", cubes)

    first = ingest(lake, ADDRESS, "0:2").captures
    assert steps_and_videos(hub) == [f"episode_00000{n}.{kind}" for n in (0, 1) for kind in ("mp4", "parquet")]
    hub.downloads.clear()
    second = ingest(lake, "hf://datasets/Ann/Cubes", "1:").captures

    assert steps_and_videos(hub) == ["episode_000002.mp4", "episode_000002.parquet"]
    assert (first[1], len({*first, *second})) == (second[0], 3)
    assert "numbered 0 to 2" in ingest(lake, ADDRESS, "3:9").said
    assert [capture[:-9] for capture in ingest(lake, cubes, "2:3").captures] == ["cubes-episode-000002"]


def test_of_packed_files_only_those_with_a_chosen_episode_are_downloaded(lake, hub, tmp_path):
    draft = Draft()
    draft.cuts = [draft.starts[2]]
    draft.episodes[2] |= {"data/file_index": 1, f"videos/{CAMERA}/file_index": 1, FROM: 0.0, TO: 7 / FPS}
    draft.videos = {f"{CAMERA}/chunk-000/file-000": {"frames": 14}, f"{CAMERA}/chunk-000/file-001": {"frames": 7}}
    hub.add("ann/cubes", draft.write(tmp_path / "cubes"))

    chosen = ingest(lake, ADDRESS, "0:2").captures

    assert steps_and_videos(hub) == ["file-000.mp4", "file-000.parquet"]
    assert ingest(lake, ADDRESS).captures[:2] == chosen
    assert len(steps_and_videos(hub)) == 4


def test_an_episode_that_runs_on_into_the_next_file_is_taken_whole(lake, tmp_path):
    draft = Draft()
    draft.cuts = [3]
    for row in draft.episodes[1:]:
        row["data/file_index"] = 1

    (capture,) = ingest(lake, draft.write(tmp_path / "cubes"), "0:1").captures

    assert "data/chunk-000/file-001.parquet" in custody.load(lake, capture).revision.files


def test_episodes_of_another_format_are_counted_in_the_order_of_their_names(lake, hub, tmp_path):
    (tmp_path / "cubes").mkdir()
    for number in (1, 2, 10):
        with h5py.File(tmp_path / f"cubes/episode_{number}.hdf5", "w") as file:
            file["action"] = file["observations/qpos"] = np.full((5, 14), float(number))
    shutil.make_archive(tmp_path / "zipped/cubes", "zip", tmp_path / "cubes")
    hub.add("ann/cubes", tmp_path / "zipped")

    (capture,) = ingest(lake, ADDRESS, "2:").captures

    assert list(custody.load(lake, capture).revision.files) == ["episode_10.hdf5"]


def test_a_download_with_other_bytes_than_the_hub_lists_is_not_ingested(lake, hub, cubes):
    hub.add("ann/cubes", cubes)
    files, video = hub.repositories["ann/cubes"].files, f"videos/chunk-000/{CAMERA}/episode_000000.mp4"
    hub.refuses = lambda method, path: (
        method == "HEAD" and path.endswith(video) and files.update({video: files[video][::-1]})
    )

    outcome = ingest(lake, ADDRESS, "0:1")

    assert (outcome.captures, "other bytes than the Hub lists" in outcome.said) == ([], True)


def test_a_revision_is_pinned_and_a_later_one_adds_only_its_new_episodes(lake, hub, tmp_path):
    first = hub.add("ann/cubes", Draft(lengths=(6, 8)).write(tmp_path / "first"))
    hub.repositories["ann/cubes"].tags["v3.0"] = first
    second = hub.add("ann/cubes", Draft(lengths=(6, 8, 7)).write(tmp_path / "second"))

    old = ingest(lake, f"{ADDRESS}@v3.0").captures
    keys = custody.load(lake, old[0]).plain_keys
    new = ingest(lake, ADDRESS).captures

    assert (keys["dataset"], keys["dataset_commit"], keys["dataset_license"]) == ("ann/cubes", first, "apache-2.0")
    assert (len(old), new[:2], len(new)) == (2, old, 3)
    assert custody.load(lake, new[2]).plain_keys["dataset_commit"] == second


def test_two_owners_datasets_of_one_name_are_kept_apart(lake, hub, cubes):
    commits = [hub.add("ann/cubes", cubes), hub.add("ben/cubes", cubes, "mit")]

    captures = [ingest(lake, f"hf://datasets/{owner}/cubes", "0:1").captures[0] for owner in ("ann", "ben")]

    assert [custody.load(lake, capture).plain_keys["dataset_commit"] for capture in captures] == commits


def test_an_interrupted_ingest_goes_on_and_leaves_no_download_behind(lake, hub, cubes, monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    hub.add("ann/cubes", cubes)
    hub.refuses = lambda method, path: method == "GET" and path.endswith("episode_000001.mp4")
    with pytest.raises(EgodataError, match="goes on where it stopped"):
        ingest(lake, ADDRESS)
    hub.refuses = lambda *_: False

    assert len(ingest(lake, ADDRESS).captures) == 3

    gc.collect()
    assert len(steps_and_videos(hub)) == 6
    assert not [*lake.scratch.rglob("*.*"), *(tmp_path / "cache").rglob("*")]


def test_a_folder_or_a_file_of_a_repository_has_the_repositorys_licence(lake, hub, tmp_path):
    Draft(lengths=(6,)).write(tmp_path / "all/day 1")
    Draft(lengths=(7,)).write(tmp_path / "all/day 2")
    make.video(tmp_path / "all/clips/a.mp4", 3)
    hub.add("ann/cubes", tmp_path / "all", "cc-by-nc-4.0")

    captures = [ingest(lake, f"{ADDRESS}/{path}").captures[0] for path in ("day 2", "clips/a.mp4")]

    assert [custody.load(lake, c).plain_keys["dataset"] for c in captures] == ["ann/cubes/day 2", "ann/cubes"]
    assert [lacking(lake, capture) for capture in captures] == [{"commercial_train"}] * 2
    assert not any(path.startswith("day 1") for path in hub.downloads)


@pytest.mark.parametrize(
    ("options", "address", "cause"),
    [
        ({}, "hf://datasets/ann/balls", "no such dataset on the Hub, or it is private"),
        ({"is_private": True}, ADDRESS, "or it is private. Check the name, or log in"),
        ({"is_gated": True}, ADDRESS, "is gated. Accept its terms"),
        ({}, f"{ADDRESS}@v9", "no such branch, tag or commit"),
        ({}, f"{ADDRESS}/day", "no such file or folder"),
    ],
)
def test_a_dataset_that_cannot_be_had_is_explained(lake, hub, cubes, monkeypatch, options, address, cause):
    hub.add("ann/cubes", cubes, **options)
    monkeypatch.delenv("HF_TOKEN")

    outcome = ingest(lake, address)

    assert (outcome.captures, cause in outcome.said) == ([], True), outcome.said


def test_offline_the_hub_is_not_asked(egodata, hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "HF_HUB_OFFLINE is set" in egodata("inspect", ADDRESS, status=1).err


@pytest.mark.parametrize(
    ("stated", "on_the_hub", "elsewhere"),
    [
        ("apache-2.0", set(), set()),
        ("CC BY-SA 4.0, mit", set(), set()),
        ("cc-by-nc-sa-4.0", {"commercial_train"}, {"commercial_train"}),
        ("mit, CC-BY-NC-4.0", {"commercial_train"}, {"commercial_train"}),
        ("cc-by-nd-4.0", SHARING, SHARING),
        ("cc-by-nc-nd-4.0", {"commercial_train", *SHARING}, {"commercial_train", *SHARING}),
        ("acme-non-commercial", {"commercial_train", *SHARING}, {"commercial_train"}),
        ("other", {"commercial_train", *SHARING}, set()),
        (None, {"commercial_train", "publish"}, set()),
    ],
)
def test_a_licence_withholds_what_it_forbids_or_does_not_give(stated, on_the_hub, elsewhere):
    assert [limit_of(stated, is_from_hub=where).rights for where in (True, False)] == [on_the_hub, elsewhere]


def test_allow_all_leaves_out_what_the_licence_forbids_until_that_right_is_named(lake, hub, cubes):
    (cubes / "LICENSE").write_text("Attribution-NonCommercial 4.0 International")
    hub.add("ann/cubes", cubes, "mit")

    outcome = ingest(lake, ADDRESS, "0:2")
    assert outcome.said.count("does not give commercial_train") == 1
    assert lacking(lake, outcome.captures[0]) == {"commercial_train"}
    named = ingest(lake, ADDRESS, "0:2", allow="all,commercial_train")

    assert (lacking(lake, named.captures[0]), "on your word" in named.said) == (set(), True)


def test_every_way_to_give_a_right_that_the_licence_forbids_says_so(egodata, without_runs, platform, hub, tmp_path):
    hub.add("ann/cubes", arms.record(tmp_path / "a", arms.demonstrations(1, 1, 20)).root, "cc-by-nc-4.0")
    listed = ingest(platform.lake, ADDRESS, allow="", rights="all")
    (capture,) = listed.captures
    (sheet := tmp_path / "rights.csv").write_text(f"id,commercial_train\n{capture},yes\n")

    amended = egodata("amend", "--metadata", sheet, "--why", "Permission")
    granted = egodata("rights", "grant", "--capture", capture, "all")

    for said in (listed.said, amended.err, granted.err):
        assert "It gets commercial_train on your word alone" in " ".join(said.split())
    notes = platform.export("teleop", use=Use.COMMERCIAL_TRAIN).result.plan.notes
    assert any("It has commercial_train by a separate grant" in note for note in notes)


def test_a_gated_dataset_is_not_passed_on_under_allow_all(lake, hub, cubes):
    hub.add("ann/cubes", cubes, is_gated=True)
    assert lacking(lake, ingest(lake, ADDRESS, "0:1").captures[0]) == {"commercial_train", *SHARING}


def test_a_licence_that_has_tightened_is_reported_against_the_rights_given_before(lake, hub, cubes):
    hub.add("ann/cubes", cubes)
    ingest(lake, ADDRESS, "0:2")
    hub.add("ann/cubes", cubes, "cc-by-nc-4.0")

    assert ingest(lake, ADDRESS, "0:2", allow="").said.count("were given commercial_train before") == 1


def test_inspect_downloads_one_episodes_video_and_stays_within_its_limit(egodata, hub, cubes, monkeypatch):
    commit = hub.add("ann/cubes", cubes)

    shown = egodata("inspect", ADDRESS).out
    assert ("3 episodes at 10 Hz, of 6 to 8 steps" in shown, commit in shown) == (True, True)
    monkeypatch.setattr(inspection, "MAX_DOWNLOAD_BYTES", 0)
    reports = egodata("inspect", ADDRESS, "--json").json

    assert (len(reports), reports[0]["summary"]["episodes"], reports[0]["summary"]["episodes_read"]) == (3, 3, 1)
    assert {name for name in steps_and_videos(hub) if name.endswith(".mp4")} == {"episode_000000.mp4"}


def test_check_takes_some_episodes_from_the_hub(egodata, hub, tmp_path):
    hub.add("ann/cubes", arms.record(tmp_path / "a", arms.demonstrations(1, 3, 20), version="v2.1").root)

    report = egodata("check", ADDRESS, "--episodes", "1:2", "--json", status=None).json

    assert (report["episodes"], report["faults"]) == (["episode-000001"], [])
    assert steps_and_videos(hub) == ["episode_000001.parquet"]


def test_merge_heeds_the_licence_of_a_dataset_on_the_hub_and_of_one_in_the_lake(
    egodata, without_runs, lake, hub, tmp_path
):
    for seed, owner in enumerate(("ann", "ben")):
        hub.add(f"{owner}/pick", arms.record(tmp_path / owner, arms.demonstrations(seed, 3, 20)).root, "cc-by-nc-4.0")
    ingest(lake, "hf://datasets/ann/pick", "0:2", allow="")
    options = ("--program", "lab", "--allow", "all", "--yes", "--json")

    captures = egodata("merge", "ann/pick", *options).json["captures"]
    captures += egodata("merge", "hf://datasets/ben/pick", "--episodes", "1:", *options).json["captures"]

    assert [lacking(lake, capture["id"]) for capture in captures] == [{"commercial_train"}] * 4


def test_python_ingests_a_range_of_episodes_from_the_hub(hub, cubes, egodata, without_runs):
    hub.add("ann/cubes", cubes)

    captures = open_project().ingest(ADDRESS, episodes=range(1, 2), allow="all")

    assert len(captures) == 1
    assert steps_and_videos(hub) == ["episode_000001.mp4", "episode_000001.parquet"]
