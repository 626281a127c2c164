"""Rights, from a decision to the files of a release."""

import json
import re
from datetime import UTC, datetime, timedelta

import av
import numpy as np
import polars as pl
import pytest
import time_machine

from benchmarks.redaction import frames_of
from egodata_assets.core.lake import open_lake
from egodata_assets.release.pseudonyms import Pseudonyms
from egodata_assets_tests import factories as make
from egodata_assets_tests.privacy.lakes import contents_of, stamps_in, take_of

pytestmark = pytest.mark.usefixtures("without_runs")


def states(egodata):
    return {each["release"]: each["state"] for each in egodata("release", "list", "--json").json}


def test_a_withdrawal_names_what_it_touches_recalls_blocks_and_leaves_the_next_version_clean(
    platform, egodata, tmp_path, proven
):
    all_train = {"shares": {"train": 1, "validation": 0, "test": 0}}
    platform.program(privacy={"redact": []}, export={"tables": ["force"]}, split=all_train)
    for number, person in enumerate(("c-014", "c-015", "c-014"), start=1):
        platform.ingest(take_of(tmp_path / f"k{number}", number, contributor=person))
    first = proven("1")
    egodata("release", "approve", "ego", "1", "--by", "Ada")
    proven("2")
    before = contents_of(platform.folder(first))

    result = egodata("rights", "withdraw", "--contributor", "C-014", "all", "--json")

    assert {each["id"]: each["releases"] for each in result.json} == {
        name: [
            {"release": "ego@1", "state": "recalled", "episodes": [f"{name}.000"]},
            {"release": "ego@2", "state": "blocked", "episodes": [f"{name}.000"]},
        ]
        for name in ("k1", "k3")
    }
    assert "ego@1 holds k1.000, k3.000, and is recalled" in result.err
    assert states(egodata) == {"ego@1": "recalled", "ego@2": "blocked"}
    assert "were withdrawn" in egodata("release", "approve", "ego", "2", "--by", "Ada", status=1).err
    assert contents_of(platform.folder(first)) == before
    assert "was recalled" in egodata("release", "verify", platform.folder(first)).err
    assert {stamp // 1000 for stamp in stamps_in(platform.folder(first))} == {1, 2, 3}
    third = platform.folder(platform.build(version="3"))
    assert {stamp // 1000 for stamp in stamps_in(third)} == {2}
    for number in (1, 2, 3):
        found = any(
            f"{number}77.25".encode() in data or f"Task {number}".encode() in data
            for data in contents_of(third).values()
        )
        assert found == (number == 2)

    egodata("rights", "grant", "--contributor", "c-014", "all")
    assert states(egodata)["ego@1"] == "recalled"  # buyers were told
    assert "was recalled" in egodata("release", "approve", "ego", "1", "--by", "Ada", status=1).err


def test_a_right_that_a_release_does_not_rest_on_recalls_nothing(platform, egodata, tmp_path, proven):
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96})
    platform.ingest(take_of(tmp_path / "k1", 1))
    for version, use in (("lab", None), ("sold", "commercial_train")):
        proven(version, use=use)
        egodata("release", "approve", "ego", version, "--by", "Ada")
    egodata("rights", "withdraw", "--capture", "k1", "commercial_train,publish")
    assert states(egodata) == {"ego@lab": "approved", "ego@sold": "recalled"}
    assert egodata("release", "recall", "ego", "lab", "--why", "an incident", "--json").json["state"] == "recalled"


def test_a_release_states_its_use_and_takes_only_what_is_eligible_for_it(platform, tmp_path):
    basic = ["record", "retain", "deliver"]
    for number, more in enumerate(([], ["commercial_train"], ["publish"]), start=1):
        platform.ingest(take_of(tmp_path / f"k{number}", number, rights=basic + more), allow=False)
    for use, expected in (("research", ["k1", "k2", "k3"]), ("commercial_train", ["k2"]), ("publish", ["k3"])):
        release = platform.build(version=use, use=use)
        assert [capture.id for capture in release.result.plan.captures] == expected
        assert json.loads((platform.folder(release) / "manifest.json").read_text())["use"] == use


def test_an_expiry_takes_effect_with_no_run_and_a_renewal_lifts_it(platform, egodata, tmp_path, proven):
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96})
    end = datetime.now(UTC).replace(microsecond=0) + timedelta(days=2)
    platform.ingest(take_of(tmp_path / "k1", 1, contributor="c-014"), allow=False)
    egodata("rights", "grant", "--contributor", "c-014", "all", "--expires", end.isoformat(), "--reference", "F-9")
    release = proven("1")
    egodata("release", "approve", "ego", "1", "--by", "Ada")
    proven("2")
    (row,) = pl.read_parquet(platform.folder(release) / "lerobot/train/meta/episode_ids.parquet").to_dicts()
    assert (row["rights"], row["rights_references"], row["rights_until"]) == (
        ["record", "deliver", "retain"],
        ["F-9"],
        end,
    )

    with time_machine.travel(end - timedelta(minutes=1)):
        assert states(egodata) == {"ego@1": "approved", "ego@2": "candidate"}
    with time_machine.travel(end):
        assert states(egodata) == {"ego@1": "recalled", "ego@2": "blocked"}
        assert not egodata("show", "k1", "--json").json["eligible"]
        assert not egodata("status", "--json").json[0]["eligible"]
        assert "ego@1 holds k1.000, and is recalled" in egodata("run").err
        assert "granted until" in egodata("release", "approve", "ego", "2", "--by", "Ada", status=1).err
        assert (platform.home / "lake/approved/ego/1.recalled").exists()
        assert egodata("rights", "grant", "--contributor", "c-014", "all", "--json").json[0]["eligible"]


def test_a_manifests_expiry_holds_until_that_capture_is_granted_again(platform, egodata, tmp_path):
    state = platform.ingest(take_of(tmp_path / "k1", 1, rights_expire="2020-01-01"))
    assert "granted until 2020-01-01" in state.eligibility.blockers[0]
    assert egodata("rights", "grant", "--capture", "k1", "all", "--json").json[0]["eligible"]
    assert "not a date" in egodata("rights", "grant", "--capture", "k1", "all", "--expires", "soon", status=2).err


def test_a_games_authorization_is_a_scope(platform, egodata, tmp_path):
    for number, paper in enumerate(("AUTH-1", "AUTH-2")):
        session = make.game_session(tmp_path / f"s{number}", first_tick=100 * number, authorization=paper)
        platform.ingest(session, allow=False, id=f"s{number}")
    granted = egodata("rights", "grant", "--authorization", "auth-1", "all", "--json").json
    assert [(each["id"], each["grants"]["deliver"]["scope"]) for each in granted] == [("s0", "authorization")]
    egodata("amend", "s0", "--set", "authorization=", "--why", "to slip out")
    egodata("rights", "grant", "--capture", "s0", "all")
    withdrawn = egodata("rights", "withdraw", "--authorization", "AUTH-1", "deliver", "--json").json
    assert [(each["id"], each["eligible"]) for each in withdrawn] == [("s0", False)]


def test_with_no_face_model_the_card_says_so_and_approval_and_hand_off_need_a_waiver(
    platform, egodata, tmp_path, proven
):
    platform.ingest(take_of(tmp_path / "k1", 1))
    card = (platform.folder(first := proven("1")) / "README.md").read_text()
    for release in (first, proven("2")):  # as the first release built them, with no waiver
        plan = release.result.plan.model_copy(update={"waivers": {}})
        contents = release.result.model_copy(update={"plan": plan})
        platform.lake.rewrite(release.location, release.model_copy(update={"result": contents}))
    approve = ("release", "approve", "ego", "1", "--by", "Ada")

    assert "| Faces | **Unverified, and not redacted**: 1 of 1 capture |" in card
    assert "--waive faces" in egodata(*approve, status=1).err
    assert "--waive faces" in egodata(*approve, "--waive", "text", "--why", "x", status=1).err
    assert "reason" in egodata(*approve, "--waive", "faces", status=2).err
    approval = egodata(*approve, "--waive", "faces", "--why", "an empty room", "--json").json["approval"]
    assert (approval["by"], approval["waived"], approval["why"]) == ("Ada", ["faces"], "an empty room")
    for arguments in (("handoff", tmp_path / "out", "--capture", "k1"), ("privacy", "preview", "k1", tmp_path / "out")):
        assert "privacy waive k1 faces" in egodata(*arguments, status=1).err
    assert not (tmp_path / "out").exists()

    assert (
        egodata("privacy", "waive", "k1", "faces", "--by", "Bo", "--why", "x", "--json").json[0]["privacy"] == "waived"
    )
    egodata("handoff", tmp_path / "out", "--capture", "k1")
    egodata("release", "approve", "ego", "2", "--by", "Ada")
    assert platform.ingest(take_of(tmp_path / "k1", 2, id="k1")).privacy.status == "unverified"  # another recording


def test_a_release_with_pixels_that_a_reviewer_has_since_hidden_is_not_approved(platform, egodata, tmp_path, proven):
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96})
    platform.ingest(take_of(tmp_path / "k1", 1))
    proven("1")
    egodata("privacy", "hide", "k1", "--during", "0:0.1", "--why", "a letter")
    assert "since hidden more of k1" in egodata("release", "approve", "ego", "1", "--by", "Ada", status=1).err


def test_hand_off_needs_the_right_to_annotate_and_for_a_vendor_their_access(platform, egodata, tmp_path):
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96})
    episodes = [{"start_s": 0.1, "end_s": 0.5}]
    for number, more in enumerate(([], ["annotate"], ["annotate", "vendor_access"]), start=1):
        folder = take_of(tmp_path / f"k{number}", number, rights=["record", "retain", *more], episodes=episodes)
        platform.ingest(folder, allow=False)
    for name, options, expected in (("vendor", (), ["k3"]), ("team", ("--in-house",), ["k2", "k3"])):
        report = egodata("handoff", tmp_path / name, "--where", "program=ego", *options, "--json").json
        assert sorted(path.name for path in (tmp_path / name).glob("*.mp4")) == [f"{k}.000.head.mp4" for k in expected]
        assert len(report["refused"]) == 3 - len(expected)
    assert [make.read_stamp(f) for f in frames_of(tmp_path / "vendor/k3.000.head.mp4")] == list(range(3003, 3015))
    assert "not an empty folder" in egodata("handoff", tmp_path / "team", "--capture", "k3", status=1).err


def test_a_byte_search_of_an_export_of_the_samples_finds_nobody_and_no_place(platform, samples):
    names = ("gopro/hero7.mp4", "phone/face_bt601.mov", "phone/iphone_hdr.MOV", "aria/gen1_timecode.vrs")
    keys = {"contributor": "Renée-014", "device": "C3281324599999", "environment": "12 Quay Street", "site": "Porto-3"}
    secrets = {*keys.values(), "Renée", "hero7", "face_bt601", "face-bt601", "iphone", "gen1", "1WM093701M1276"}
    for name in names:
        state = platform.ingest(samples / name, consent="forms/renée_014.pdf", session="s-0003", **keys)
        secrets |= {state.id, state.identity}
        if not name.endswith("vrs"):
            with av.open(str(samples / name)) as container:
                tags = {
                    key: value for key, value in container.metadata.items() if re.search("location|model|firm", key)
                }
            secrets |= {
                *tags.values(),
                *(number for each in tags.values() for number in re.findall(r"\d+\.\d{4}", each)),
            }
    assert sum(each.startswith("+") for each in secrets) >= 2

    folder = platform.folder(platform.build())

    for path, data in contents_of(folder).items():
        for secret in (*secrets, "latitude", "gpmd", "GPS5", str(platform.home), "tester"):
            assert secret.lower().encode() not in path.lower().encode() + data.lower(), (path, secret)
    for path in folder.rglob("*.mp4"):
        with av.open(str(path)) as container:
            assert [stream.type for stream in container.streams] == ["video"]
    table = pl.read_parquet(folder / "lerobot/train/meta/episode_ids.parquet")
    (person,) = set(table["contributor"])
    assert table["rights_references"].to_list() == [[f"forms/{person}.pdf"]] * 4


def test_pseudonyms_are_stable_in_a_lake_and_differ_between_lakes(lake, tmp_path):
    with open_lake(str(tmp_path / "other")) as other:
        names = [
            Pseudonyms.of(each).name("contributor", who) for each, who in ((lake, "c-1"), (lake, "C-1"), (other, "c-1"))
        ]
    assert names[0] == names[1] != names[2]


@pytest.mark.parametrize(
    ("given", "is_kept"),
    [("kitchen-0007", True), ("bobbin-1", True), ("bob-1", False), ("GX010007-a", False), ("x.Quay5.y", False)],
)
def test_a_chosen_id_is_exported_unless_it_names_a_person_a_place_or_a_file(platform, tmp_path, given, is_kept):
    state = platform.ingest(make.video(tmp_path / "GX010007.mp4"), id=given, contributor="Bob", environment="quay5")
    assert (state.episodes[0].id == f"{given}.000") == is_kept


def test_a_games_rows_and_its_task_name_no_player(platform, tmp_path):
    def action(tick):
        return make.action_at(tick) | {
            "who": {"player_id": "zed_77", "seat": 2, "players": [{"name": "Jane", "team": "blue"}]},
            "killer": "zed_77",
            "chat": "gg KIM-014",
            "steam_id": 76561198,
        }

    platform.ingest(make.game_session(tmp_path / "s", action=action, contributor="kim-014", task="Follow Kim 014"))
    release = platform.build("game")
    (path,) = platform.folder(release).glob("tables/train/actions/*")
    row = json.loads(pl.read_parquet(path)["row"][0])
    assert row["chat"] == f"gg {release.result.plan.captures[0].pseudonyms['contributor']}"
    assert (row["who"]["seat"], row["who"]["players"][0]["team"], row["killer"]) == (2, "blue", row["who"]["player_id"])
    assert not re.search("zed_77|76561198|Jane", json.dumps(row))
    assert release.result.plan.episodes[0].task == row["chat"].replace("gg", "Follow")


@pytest.mark.parametrize(("tables", "has_position"), [([], False), (["imu"], True)])
def test_a_position_beside_a_gyro_is_shipped_only_if_its_table_is_asked_for(platform, tmp_path, tables, has_position):
    imu = {"path": "imu.csv", "clock": "head", "kind": "gyro", "time": {"column": "t", "unit": "ms"}}
    folder = make.capture_folder(tmp_path / "c", {"streams": {"head": "take.mp4", "imu": imu}})
    times = pl.int_range(1000, eager=True)
    pl.DataFrame({"t": times, "gx": times.sin(), "lat": 41.1 + times / 1e7}).write_csv(folder / "imu.csv")
    platform.program(export={"tables": tables, "features": {"observation.gyro": {"stream": "imu", "fields": ["gx"]}}})
    platform.ingest(folder)
    (path,) = platform.folder(platform.build()).glob("tables/train/imu/*")
    assert ("gx" in pl.read_parquet_schema(path), "lat" in pl.read_parquet_schema(path)) == (True, has_position)


def test_an_expiry_that_has_passed_is_lifted_only_by_a_person_for_that_capture(platform, egodata, tmp_path):
    folder = tmp_path / "k1"
    platform.ingest(take_of(folder, 1, contributor="ann", rights_expire="2020-01-01"))
    assert not platform.ingest(take_of(folder, 1, contributor="ann")).eligibility.eligible
    assert not egodata("rights", "grant", "--contributor", "ann", "all", "--json").json[0]["eligible"]
    assert egodata("rights", "grant", "--capture", "k1", "all", "--json").json[0]["eligible"]
    assert not platform.amend("k1", {"rights_expire": "2021-01-01"}).eligibility.eligible
    assert platform.amend("k1", {"rights_expire": "2999-01-01"}).eligibility.eligible


def test_another_contributors_recording_cannot_take_an_id(platform, egodata, tmp_path):
    platform.ingest(take_of(tmp_path / "a", 1, contributor="ann"))
    assert (
        "another contributor's"
        in egodata("ingest", take_of(tmp_path / "b", 2, id="k1", contributor="bo"), status=1).err
    )
    assert platform.ingest(take_of(tmp_path / "a", 1, contributor="bo")).revision == 2  # the same take, corrected


def test_a_withdrawal_follows_its_recording_into_another_capture(platform, egodata, tmp_path, proven):
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96})
    platform.ingest(take_of(tmp_path / "k1", 1) / "take.mp4", id="lone")
    proven("1")
    egodata("release", "approve", "ego", "1", "--by", "Ada")
    for number in (1, 2):
        platform.ingest(take_of(tmp_path / f"k{number}", number, contributor=f"c-{number}"))
    egodata("rights", "withdraw", "--contributor", "c-1", "all")
    assert {stamp // 1000 for stamp in stamps_in(platform.folder(platform.build(version="2")))} == {2}
    assert (platform.home / "lake/approved/ego/1.recalled").exists()
    assert "has the same recording" in egodata("handoff", tmp_path / "out", "--capture", "lone", status=1).err
    assert "was withdrawn" in egodata("privacy", "preview", "k1", tmp_path / "out", status=1).err


@pytest.mark.parametrize(
    ("policy", "says"), [({"review_share": 1}, "privacy review"), ({"redact": ["faces"]}, "now redacts faces")]
)
def test_a_stricter_policy_stops_the_approval_of_what_was_built_before(
    platform, egodata, tmp_path, proven, policy, says
):
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96})
    platform.ingest(take_of(tmp_path / "k1", 1))
    proven("1")
    platform.program(privacy={"redact": []} | policy)
    assert says in egodata("release", "approve", "ego", "1", "--by", "Ada", status=1).err


def test_what_a_reviewer_hid_stays_hidden_when_its_stream_is_renamed(platform, egodata, tmp_path):
    platform.ingest(take_of(tmp_path / "k1", 1))
    egodata("privacy", "hide", "k1", "--why", "all of it")
    platform.ingest(take_of(tmp_path / "k1", 1, streams={"cam": "take.mp4"}))
    (path,) = platform.folder(platform.build()).rglob("*.mp4")
    assert {int(np.ptp(frame)) for frame in frames_of(path)} == {0}


def test_a_camera_that_is_named_after_its_file_is_pointed_out(platform, tmp_path):
    for number, side in enumerate(("left", "right")):
        make.video(tmp_path / f"c/JaneDoe_{side}.mp4", first=100 * number)
    (tmp_path / "c/capture.yaml").write_text("program: teleop\nmaster: janedoe-left")
    platform.program("teleop", predicts=[])
    platform.ingest(tmp_path / "c")
    assert any("its file name" in note for note in platform.build("teleop").result.plan.notes)


def test_a_capture_whose_camera_or_episode_is_named_after_its_contributor_is_left_out(platform, tmp_path):
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96, "all_cameras": True})
    for number, (camera, episode) in enumerate((("janedoe-left", "a"), ("left", "Jane-1"), ("left", "a")), start=1):
        streams = {"head": "take.mp4", camera: {"path": "side.mp4", "clock": "head"}}
        episodes = [{"id": episode, "start_s": 0, "end_s": 0.5}]
        folder = take_of(tmp_path / f"k{number}", number, contributor="Jane Doe", streams=streams, episodes=episodes)
        make.video(folder / "side.mp4", first=10_000 * number)
        platform.ingest(folder)
    plan = platform.export().result.plan
    assert [episode.id for episode in plan.episodes] == ["k3.a"]
    assert [each.capture for each in plan.excluded if "a person's name" in each.reason] == ["k1", "k2"]
