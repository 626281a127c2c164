"""A home that the first release wrote opens whole, and means what it meant then."""

import json
import tarfile

import pytest

from benchmarks.redaction import frames_of

VERDICT = ("program", "disposition", "revision", "identity", "public_id", "manifest", "duration_s", "left_out")
RIGHTS = ("eligible", "rights", "grants", "privacy")


@pytest.fixture
def said(samples, home):
    """What the version that wrote the home said of it."""
    with tarfile.open(samples.parent / "lakes/format-1.tar.gz") as archive:
        archive.extractall(home.parent, filter="data")
    return json.loads((home / "said.json").read_text())


def assert_as_said(egodata, said):
    assert sorted(each["id"] for each in egodata("status", "--json").json) == sorted(said["show"])
    for capture, then in said["show"].items():
        now = egodata("show", capture, "--json").json
        for key in (*VERDICT, *RIGHTS, "annotation"):
            assert now[key] == then[key], (capture, key)
        for key in ("episodes", "labels"):
            assert [{name: item[name] for name in old} for item, old in zip(now[key], then[key], strict=True)] == then[
                key
            ], (capture, key)


def test_format_1_has_the_same_captures_and_release_before_and_after_a_run(said, egodata):
    for _ in ("as it was written", "judged again"):
        assert_as_said(egodata, said)
        release = egodata("release", "show", "small", "1.0.0", "--json").json
        assert release["state"] == "approved"
        assert {key: release[key] for key in said["release"]} == said["release"]
        egodata("release", "verify", release["path"])
        egodata("fsck")
        egodata("run")


def test_format_1_is_judged_again_with_no_video_decoded_or_encoded(said, platform, forbid_decoding, monkeypatch):
    forbid_decoding()
    monkeypatch.setattr("egodata_assets.capture.clips.encoder", lambda *_: pytest.fail("a clip was encoded"))

    states = platform.judge_all(said["show"])

    assert [state.disposition for state in states] == [then["disposition"] for then in said["show"].values()]
    assert all(any(name.startswith("analysis:quality") for name in s.records) for s in states if s.episodes)


def test_a_new_version_of_format_1_keeps_its_splits_its_hidden_box_and_its_withdrawal(said, egodata, platform):
    release = egodata(*["release", "build", "small", "1.1.0", "--waive", "faces", "--why", "generated", "--json"]).json

    assert (release["state"], release["digest"]) == ("candidate", said["release"]["digest"])
    for key in ("id", "split", "task", "frames"):
        assert [each[key] for each in release["episodes"]] == [each[key] for each in said["release"]["episodes"]]
    assert {each["capture"]: each["code"] for each in release["excluded"]}["take-10e"] == "rights"
    for split, folder in release["exports"]["lerobot"].items():
        (video,) = platform.home.joinpath(folder).rglob("*.mp4")
        owners = [e["capture"] for e in release["episodes"] if e["split"] == split for _ in range(e["frames"])]
        is_flat = [frame[64:106, 44:96].std() < 3 for frame in frames_of(video)]
        assert is_flat == [owner == "take-10b" for owner in owners]
