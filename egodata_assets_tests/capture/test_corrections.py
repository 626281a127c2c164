"""A correction stays with what it was about, and an episode keeps its name."""

import json

import pytest

from egodata_assets.capture.ingest import custody
from egodata_assets.core.errors import BadDataError
from egodata_assets_tests import factories as make

pytestmark = pytest.mark.usefixtures("without_runs")

REACH = {"start_s": 0.3, "end_s": 0.6, "task": "Reach"}
POUR = {"start_s": 0.7, "end_s": 1.0, "task": "Pour", "outcome": "success"}
LOOK = {"start_s": 0, "end_s": 0.2, "task": "Look"}


@pytest.fixture
def upload(platform, tmp_path):
    """Uploads the take `k` with this manifest. With `trimmed`, its video lacks that many frames at the start."""
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96})

    def write(episodes, trimmed=0, **keys):
        manifest = {"id": "k", "episodes": episodes} | keys
        return make.capture_folder(tmp_path / "k", manifest, frames=36 - trimmed, first=trimmed)

    def ingest(*arguments, given=None, **keys):
        return platform.ingest(write(*arguments, **keys), **given or {})

    ingest.write = write
    return ingest


def names(state):
    return {episode.task: episode.id.removeprefix("k.") for episode in state.episodes}


def outcomes(state):
    return {episode.task: episode.outcome for episode in state.episodes}


def moved(episode, seconds):
    return episode | {key: round(episode[key] + seconds, 3) for key in ("start_s", "end_s")}


def test_corrections_outlast_an_upload_and_show_says_which_are_in_force(egodata, upload):
    egodata("ingest", upload.write([REACH, POUR]))
    egodata("amend", "k", "--set", "episodes.1.outcome=failure", "--set", "episodes.0.end_s=0.5", "--why", "Watched")

    result = egodata("ingest", upload.write([REACH, POUR], mount="head"), "--set", "episodes.1.outcome=success")

    shown = egodata("show", "k", "--json").json
    assert [(each["end_s"], each["outcome"]) for each in shown["episodes"]] == [(0.5, "unknown"), (1.0, "failure")]
    assert "k keeps a person's correction of `episodes.1.outcome`" in result.err
    assert [each["what"] for each in shown["history"] if each["event"] == "amendment"] == [
        "episodes.1.outcome=failure (in force, as episodes.001.outcome), "
        "episodes.0.end_s=0.5 (in force, as episodes.000.end_s)",
        "episodes.1.outcome=success (overruled by a correction)",
    ]


def test_a_new_first_episode_takes_no_label_and_no_name_from_another(egodata, upload, tmp_path):
    egodata("ingest", upload.write([REACH, POUR]), "--allow", "all")
    (tmp_path / "labels.json").write_text(
        json.dumps([{"layer": "episode", "episode": "000", "text": "failure", "start_s": None}])
    )
    egodata("labels", "import", tmp_path / "labels.json", "--capture", "k")

    (shown,) = egodata("ingest", upload.write([LOOK, REACH, POUR]), "--json").json

    assert [(each["id"], each["task"], each["start_s"], each["outcome"]) for each in shown["episodes"]] == [
        ("k.002", "Look", 0, "unknown"),
        ("k.000", "Reach", 0.3, "failure"),
        ("k.001", "Pour", 0.7, "success"),
    ]


def test_names_and_corrections_follow_episodes_that_are_reordered_moved_and_removed(platform, upload):
    upload([REACH, POUR])
    platform.amend("k", {"episodes.1.outcome": "failure"})
    state = upload([moved(POUR, 0.04), moved(REACH, -0.04)])
    assert (names(state), outcomes(state)["Pour"]) == ({"Pour": "001", "Reach": "000"}, "failure")
    state = upload([LOOK, POUR])
    assert (names(state), outcomes(state)) == ({"Look": "002", "Pour": "001"}, {"Look": "unknown", "Pour": "failure"})
    state = platform.amend("k", {"episodes": json.dumps([POUR, REACH])})
    assert (names(state), outcomes(state)["Pour"]) == ({"Pour": "001", "Reach": "000"}, "success")


def test_an_episode_is_amended_by_its_name_as_well_as_by_its_position(platform, upload):
    upload([REACH])
    upload([LOOK, REACH])
    state = platform.amend("k", {"episodes.000.outcome": "failure", "episodes.0.outcome": "interrupted"})
    assert outcomes(state) == {"Look": "interrupted", "Reach": "failure"}


def test_a_new_episode_does_not_take_the_name_that_a_label_gave_to_another(platform, upload):
    upload([REACH])
    platform.label("k", [{"layer": "episode", "episode": "001", "text": "Look", "start_s": 0, "end_s": 0.2}])
    assert names(upload([REACH, POUR])) == {"Look": "001", "Reach": "000", "Pour": "002"}


def test_ids_that_are_dealt_out_again_move_neither_a_label_nor_a_correction(platform, upload):
    def numbered(*episodes):
        return [episode | {"id": f"e{number}"} for number, episode in enumerate(episodes)]

    upload(numbered(REACH, POUR))
    platform.label("k", [{"layer": "episode", "episode": "e0", "text": "failure", "start_s": None}])
    state = upload(numbered(LOOK, REACH, POUR))
    assert outcomes(state) == {"Look": "unknown", "Reach": "failure", "Pour": "success"}
    platform.amend("k", {"episodes.e2.outcome": "failure"})
    assert "`episodes.e2.outcome` was amended" in upload(numbered(POUR, LOOK, REACH)).reason


@pytest.mark.parametrize(
    ("episodes", "settling", "expected"),
    [
        ([REACH], {"episodes.001.outcome": ""}, ["unknown"]),
        (
            [REACH, POUR | {"end_s": 0.85}, POUR | {"start_s": 0.85}],
            {"episodes.2.outcome": "failure"},
            ["unknown", "success", "failure"],
        ),
        ([POUR | {"start_s": 0.3}], {"episodes": "[{start_s: 0.3, end_s: 1, outcome: failure}]"}, ["failure"]),
    ],
    ids=["removed", "divided", "joined"],
)
def test_a_correction_whose_episode_is_unclear_holds_the_capture_until_it_is_amended(
    platform, upload, episodes, settling, expected
):
    upload([REACH, POUR])
    platform.amend("k", {"episodes.1.outcome": "failure"})
    assert "`episodes.001.outcome` was amended to 'failure'" in upload(episodes).reason
    upload(episodes, mount="head")
    assert platform.amend("k", {"episodes.0.objects": "cup"}).disposition == "quarantine"
    assert [episode.outcome for episode in platform.amend("k", settling).episodes] == expected


def test_a_correction_comes_back_with_its_episode_after_a_broken_manifest(platform, upload, tmp_path):
    upload([REACH, POUR])
    platform.amend("k", {"episodes.1.outcome": "failure"})
    (tmp_path / "k/capture.yaml").write_text("id: k\nepisodes: [oops\n")
    assert platform.ingest(tmp_path / "k").disposition == "quarantine"
    assert outcomes(upload([POUR, LOOK])) == {"Pour": "failure", "Look": "unknown"}


@pytest.mark.parametrize(
    ("values", "settling", "end_s"),
    [
        ({"episodes.0.end_s": "0.5"}, {"episodes.000.end_s": "0.3"}, 0.3),
        ({"episodes.0.end_s": "0.5"}, {"episodes.000.end_s": ""}, 0.4),
        ({"episodes": "[{start_s: 0.3, end_s: 0.5}]"}, {"episodes": "[{start_s: 0.3, end_s: 0.5}]"}, 0.5),
        ({"episodes": "[{start_s: 0.3, end_s: 0.5}]"}, {"episodes": ""}, 0.4),
        ({"episodes.0.outcome": "failure"}, {"episodes.000.outcome": "failure"}, 0.4),
    ],
)
def test_corrections_wait_for_a_person_when_a_trimmed_copy_replaces_the_footage(
    platform, upload, values, settling, end_s
):
    upload([REACH, POUR])
    platform.amend("k", values)
    assert upload([moved(REACH, -0.2), moved(POUR, -0.2)], trimmed=6).disposition == "quarantine"
    first = platform.amend("k", settling).episodes[0]
    assert first.bounds.end_ns / 1e9 == end_s
    assert first.id == "k.000" or settling == {"episodes": ""}  # that list's episode is not known to be the upload's


def test_an_outcome_holds_over_a_better_copy_with_the_same_episodes(platform, upload, tmp_path):
    upload([REACH, POUR])
    platform.amend("k", {"episodes.1.outcome": "failure"})
    state = platform.ingest(make.video(tmp_path / "better.mp4", 36, options={"crf": "5"}), id="k")
    assert (state.revision, outcomes(state)["Pour"]) == (2, "failure")


def test_no_value_given_at_ingest_replaces_a_correction(platform, upload):
    upload([REACH, POUR], task="Pack", lighting="dim")
    platform.amend("k", {"task": "Pack", "extra.lighting": "bright", "episodes.1.outcome": "failure"})
    given = {"task": "Zip", "lighting": "dark", "mount": "chest", "episodes": json.dumps([LOOK, POUR])}
    state = upload([REACH], task="Fold", given=given)
    assert (state.manifest.task, state.manifest.extra, state.manifest.mount) == (
        "Pack",
        {"lighting": "bright"},
        "chest",
    )
    assert outcomes(state) == {"Look": "unknown", "Pour": "failure"}


def test_a_corrected_list_holds_and_a_check_says_that_the_uploads_is_not_used(platform, upload):
    upload([REACH])
    platform.amend("k", {"episodes": json.dumps([POUR])})
    state = upload([REACH, LOOK])
    assert list(names(state)) == ["Pour"]
    assert [check.disposition for check in state.checks if check.name == "amendments_placed"] == ["unverified"]


def test_an_upload_cannot_set_a_takes_corrected_outcome_aside_by_listing_episodes(platform, upload):
    upload([])
    platform.amend("k", {"outcome": "failure"})
    assert outcomes(upload([REACH])) == {"Reach": "failure"}
    assert "given an episode another outcome" in upload([REACH, POUR]).reason
    assert outcomes(platform.amend("k", {"outcome": "failure"})) == {"Reach": "failure", "Pour": "success"}


def test_a_correction_follows_its_event(platform, upload):
    remount = {"kind": "remount", "at_s": 0.5}
    upload([], events=[remount])
    platform.amend("k", {"events.0.note": "Strap slipped"})
    state = upload([], events=["restart", remount | {"at_s": 0.6}])
    assert [(event.kind, event.note) for event in state.manifest.events] == [
        ("restart", None),
        ("remount", "Strap slipped"),
    ]
    assert "no longer lists the event" in upload([], events=["restart", {"kind": "stop", "at_s": 0.6}]).reason
    assert platform.amend("k", {"events.0.note": ""}).disposition == "accept"


def test_a_correction_follows_its_stream_and_a_checksum_lapses_only_with_its_file(platform, lake, upload, tmp_path):
    def head(name="head", **more):
        return {name: {"path": "take.mp4"} | more}

    sha256 = custody.load(lake, upload([], streams=head(sha256="0" * 64)).id).revision.files["take.mp4"].sha256
    platform.amend("k", {"streams.head.sha256": sha256, "streams.head.stabilised": "true"})
    state = upload([], streams=head("main", sha256="0" * 64))
    assert (state.disposition, state.manifest.streams["main"].stabilised) == ("accept", True)
    source = upload([], trimmed=3, streams=head()).manifest.streams["head"]
    assert (source.sha256, source.stabilised) == (None, True)
    assert "no longer lists that stream" in upload([], trimmed=6, streams=head("main")).reason
    assert platform.amend("k", {"streams.head.stabilised": ""}).disposition == "accept"


def test_an_amendment_to_an_episode_that_is_gone_is_refused(platform, upload):
    upload([REACH, POUR])
    upload([REACH])
    with pytest.raises(BadDataError, match="has nothing at"):
        platform.amend("k", {"episodes.001.outcome": "failure"})


def test_the_ids_in_a_stored_verdict_are_kept_however_they_were_chosen(platform, lake, upload, monkeypatch):
    upload([REACH, POUR])
    with monkeypatch.context() as by_position:
        by_position.setattr("egodata_assets.capture.ingest.overlay.Overlay._write_names", lambda _: None)
        stored = names(upload([LOOK, REACH, POUR]))
    assert stored == names(platform.judge("k")) == {"Look": "000", "Reach": "001", "Pour": "002"}
    assert names(upload([POUR, REACH])) == {"Pour": "002", "Reach": "001"}


def test_episodes_cut_by_an_engines_events_keep_their_names(platform, tmp_path):
    folder = make.game_session(tmp_path / "s", 60, events="events.jsonl")

    def ingest(*attempts):
        rows = [
            {"tick": tick, "event_type": name}
            for ticks in attempts
            for tick, name in zip(ticks, ("episode_start", "episode_end"), strict=True)
        ]
        make.write_rows(folder / "events.jsonl", rows)
        return {episode.first_step: episode.id for episode in platform.ingest(folder, id="s").episodes}

    assert ingest((120, 130), (140, 150)) == {20: "s.000", 40: "s.001"}
    assert ingest((102, 110), (121, 130), (140, 150)) == {2: "s.002", 21: "s.000", 40: "s.001"}
    assert ingest((140, 150), (152, 158)) == {40: "s.001", 52: "s.003"}
    state = platform.amend("s", {"episodes": "[{start_s: 1.7, end_s: 2}]"})
    assert [episode.id for episode in state.episodes] == ["s.003"]
