"""A withdrawal holds for the person and the footage, whatever either is called later."""

import shutil

import pytest

from egodata_assets.capture import rights
from egodata_assets.capture.ingest.amend import Overrides, amend
from egodata_assets.capture.ingest.discover import find
from egodata_assets.capture.ingest.intake import receive
from egodata_assets.core.records.rights import Right
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import withdrawals
from egodata_assets_tests import factories as make
from egodata_assets_tests.privacy.lakes import contents_of, stamps_in, take_of

pytestmark = pytest.mark.usefixtures("without_runs")

LOSSY = {"preset": "veryfast", "crf": "30"}


@pytest.fixture(autouse=True)
def small_exports(platform):
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96})


def released(platform, version):
    """The number of each take that has a frame in a new version."""
    return {stamp // 1000 for stamp in stamps_in(platform.folder(platform.build(version=version)))}


def reencoded(path, number):
    return make.video(path, first=1000 * number, options=LOSSY)


def is_eligible(egodata, capture):
    return egodata("show", capture, "--json").json["eligible"]


def test_copies_in_an_archive_stay_out_after_their_originals_are_revised_or_erased(platform, egodata, tmp_path):
    for number in (1, 2, 3, 4):
        platform.ingest(take_of(tmp_path / f"k{number}", number, contributor=f"person-{number}"))
    for number in (1, 2, 3):
        egodata("rights", "withdraw", "--contributor", f"person-{number}", "all")
    (archive := tmp_path / "archive").mkdir()
    for number in (1, 2):
        shutil.copy(tmp_path / f"k{number}/take.mp4", archive / f"old{number}.mp4")
    reencoded(archive / "old3.mp4", 3)
    make.video(archive / "other.mp4", first=5000)
    ingested = egodata("ingest", archive, "--allow", "all", "--json").json
    assert [each["eligible"] for each in ingested] == [False, False, False, True]

    platform.ingest(take_of(tmp_path / "k1", 6, id="k1", contributor="person-1"))
    egodata("erase", "--contributor", "person-2", "--shared", "keep", "--why", "asked", "--yes")
    egodata("amend", "--where", "contributor=", "--set", "task=Sort", "--why", "the archive's index")

    assert released(platform, "1") == {4, 5}
    assert "rights were withdrawn" in egodata("handoff", tmp_path / "out", "--capture", "old2", status=1).err


@pytest.mark.parametrize("is_reencoded", [False, True])
def test_a_withdrawal_covers_a_revision_that_was_replaced_before_its_copy_came(
    platform, egodata, tmp_path, is_reencoded
):
    platform.ingest(take_of(tmp_path / "first", 1, contributor="ann"))
    platform.ingest(take_of(tmp_path / "second", 2, id="k1", contributor="ann"))
    platform.ingest(take_of(tmp_path / "k3", 3))
    egodata("rights", "withdraw", "--contributor", "ann", "all")
    platform.ingest(reencoded(tmp_path / "copy.mp4", 1) if is_reencoded else tmp_path / "first/take.mp4", id="copy")
    assert released(platform, "1") == {3}


def test_a_near_copy_stays_out_after_erasure_and_a_new_capture_under_the_erased_id(platform, egodata, tmp_path):
    platform.ingest(take_of(tmp_path / "k1", 1, id="kitchen-ann", contributor="annika"))
    platform.ingest(reencoded(tmp_path / "copy.mp4", 1), id="copy")
    egodata("erase", "--contributor", "annika", "--why", "asked", "--yes")
    assert not any(b"kitchen-ann" in data for data in contents_of(platform.home / "lake").values())
    platform.ingest(take_of(tmp_path / "k2", 2, id="kitchen-ann"))
    platform.ingest(make.video(tmp_path / "again.mp4", first=1000, size=(96, 72)), id="copy-of-the-copy")
    assert released(platform, "1") == {2}


def test_a_copy_follows_a_new_grant_at_its_source_and_no_grant_of_its_own(platform, egodata, tmp_path, proven):
    platform.ingest(reencoded(tmp_path / "copy.mp4", 1), id="copy")
    proven("1")
    egodata("release", "approve", "ego", "1", "--by", "Ada")
    platform.ingest(take_of(tmp_path / "k1", 1, contributor="ann"))

    said = egodata("rights", "withdraw", "--contributor", "ann", "all").err

    assert "copies of the footage: copy" in said and "and is recalled" in said
    assert not egodata("rights", "grant", "--capture", "copy", "all", "--json").json[0]["eligible"]
    egodata("rights", "grant", "--contributor", "ann", "all")
    assert is_eligible(egodata, "copy")


def test_a_capture_that_a_person_detached_stays_detached_through_erasure(platform, egodata, tmp_path):
    platform.ingest(take_of(tmp_path / "k1", 1, contributor="ann"))
    platform.ingest(reencoded(tmp_path / "copy.mp4", 1), id="copy")
    assert "nothing to detach" in egodata("detach", "copy", "withdrawal", "--why", "x", status=1).err
    egodata("rights", "withdraw", "--contributor", "ann", "all")
    assert "nothing to detach" in egodata("detach", "k1", "withdrawal", "--why", "x", status=1).err
    assert egodata("detach", "copy", "withdrawal", "--why", "another take", "--json").json[0]["eligible"]
    egodata("erase", "--contributor", "ann", "--why", "asked", "--yes")
    assert released(platform, "1") == {1}


def test_erasing_one_capture_makes_its_near_copy_wait_and_recalls_nothing(platform, egodata, tmp_path, proven):
    platform.ingest(take_of(tmp_path / "k1", 1))
    proven("1")
    egodata("release", "approve", "ego", "1", "--by", "Ada")
    platform.ingest(reencoded(tmp_path / "junk.mp4", 1), id="junk")
    egodata("erase", "--capture", "junk", "--why", "a bad upload", "--yes")
    assert "egodata detach k1 erasure" in egodata("release", "build", "ego", "2", status=1).err
    assert egodata("release", "list", "--json").json[0]["state"] == "approved"
    assert egodata("detach", "k1", "erasure", "--why", "the good one", "--json").json[0]["eligible"]


@pytest.mark.parametrize("name", ["c014", "someone else"])
def test_an_upload_under_another_name_lifts_no_withdrawal_and_erasure_still_finds_it(platform, egodata, tmp_path, name):
    platform.ingest(take_of(tmp_path / "k1", 1, contributor="c-014"))
    egodata("rights", "withdraw", "--contributor", "c-014", "all")
    (again,) = egodata("ingest", take_of(tmp_path / "k1", 1, contributor=name), "--allow", "all", "--json").json
    assert (again["revision"], again["rights"]) == (2, [])
    erased = egodata("erase", "--contributor", "c-014", "--why", "asked", "--yes", "--json").json
    assert erased["captures"] == ["k1"]


def test_neither_an_option_nor_an_amendment_of_the_contributor_lifts_a_withdrawal(platform, egodata, tmp_path):
    assert "holds for those that come" in egodata("rights", "withdraw", "--contributor", "ann", "all").err
    assert not platform.ingest(take_of(tmp_path / "k1", 1, contributor="ann"), contributor="bo").eligibility.held
    platform.ingest(take_of(tmp_path / "k2", 2, contributor="ann"))
    assert "egodata detach k2 withdrawal" in platform.amend("k2", {"contributor": "bo"}).blockers[0]
    assert egodata("detach", "k2", "withdrawal", "--why", "a slip in the manifest", "--json").json[0]["eligible"]


def test_a_later_withdrawal_spares_what_a_person_gave_to_another_and_holds_what_an_upload_did(
    platform, egodata, tmp_path
):
    for number in (1, 2, 3):
        platform.ingest(take_of(tmp_path / f"k{number}", number, contributor="ann"))
    platform.amend("k2", {"contributor": "bo"})
    platform.ingest(take_of(tmp_path / "k3", 3, contributor="bo"))
    assert egodata("erase", "--contributor", "ann", "--why", "asked", "--yes", "--json").json["captures"] == ["k1"]
    assert released(platform, "1") == {2}


def test_a_new_take_under_another_spelling_of_a_withdrawn_name_waits(platform, egodata, tmp_path):
    egodata("rights", "withdraw", "--contributor", "c-014", "all")
    for number, name in enumerate(("C 14", "c014", "c-015", "c-140"), start=1):
        platform.ingest(take_of(tmp_path / f"k{number}", number, contributor=name))
    assert released(platform, "1") == {3, 4}


def test_a_sheets_no_outlasts_uploads_and_wider_grants_and_reaches_copies(platform, egodata, lake, tmp_path):
    (arrival,) = find(str(take_of(tmp_path / "k1", 1, contributor="ann")), lake.store.url()).arrivals
    receive(lake, arrival, Overrides(rights=dict.fromkeys(Right, True) | {Right.DELIVER: False}), "tester")
    platform.ingest(tmp_path / "k1")
    platform.ingest(reencoded(tmp_path / "copy.mp4", 1), id="copy")
    egodata("rights", "grant", "--contributor", "ann", "all")
    assert not is_eligible(egodata, "k1") and not is_eligible(egodata, "copy")
    egodata("rights", "grant", "--capture", "k1", "deliver")
    assert is_eligible(egodata, "k1") and is_eligible(egodata, "copy")


def test_a_person_may_correct_a_sheets_no_with_a_yes(platform, lake, tmp_path):
    platform.ingest(take_of(tmp_path / "k1", 1))
    for is_yes in (False, True):
        amend(lake, {"k1": Overrides(rights={Right.DELIVER: is_yes})}, "Ada", "the form")
        assert platform.judge("k1").eligibility.eligible == is_yes


def test_a_withdrawal_that_matches_nobody_fails_and_gives_the_nearest_names(platform, egodata, tmp_path):
    for number, name in enumerate(("maria.lopez", "wei.chen"), start=1):
        platform.ingest(take_of(tmp_path / f"k{number}", number, contributor=name))
    said = egodata("rights", "withdraw", "--contributor", "mario.lopes", "all", status=1).err
    assert "Nothing was withdrawn" in said and "The nearest are: maria.lopez, wei.chen." in said
    assert not platform.ingest(take_of(tmp_path / "k3", 3, contributor="mario.lopes")).eligibility.held


@pytest.mark.parametrize(
    ("options", "right", "state"),
    [(["--public"], "publish", "recalled"), ([], "publish", "approved"), ([], "deliver", "recalled")],
)
def test_a_recall_follows_what_was_done_with_a_version(platform, egodata, tmp_path, proven, options, right, state):
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96}, rights=["record", "retain"])
    platform.ingest(take_of(tmp_path / "k1", 1))
    proven("1")
    egodata("release", "approve", "ego", "1", "--by", "Ada")
    egodata("release", "publish", "ego", "1", tmp_path / "site", *options)
    said = egodata("rights", "withdraw", "--capture", "k1", right).err
    assert egodata("release", "list", "--json").json[0]["state"] == state
    assert ("ego@1 holds k1.000" in said and "It was published to" in said) == (state == "recalled")


def test_a_version_is_recalled_when_the_right_to_its_labels_is_withdrawn(platform, egodata, tmp_path, proven):
    for number in (1, 2):
        platform.ingest(take_of(tmp_path / f"k{number}", number))
    platform.label("k1", "start_s,end_s,text\n0.1,0.5,lift the cup\n")
    proven("1")
    egodata("release", "approve", "ego", "1", "--by", "Ada")
    for capture, state in (("k2", "approved"), ("k1", "recalled")):
        egodata("rights", "withdraw", "--capture", capture, "annotate")
        assert egodata("release", "list", "--json").json[0]["state"] == state


@pytest.mark.parametrize("kind", ["marks", "rejection"])
def test_a_copy_waits_for_what_was_hidden_or_rejected_in_its_original(platform, egodata, lake, tmp_path, kind):
    platform.ingest(take_of(tmp_path / "k1", 1))
    platform.ingest(reencoded(tmp_path / "copy.mp4", 1), id="copy")
    if kind == "marks":
        egodata("privacy", "cut", "k1", "--during", "0.2:0.5", "--why", "a letter")
    else:
        platform.desk("k1").grade("k1.000", {"task_fidelity": "bad"}, user_programs().get("ego").review, "all")
    withdrawals.propagate_restrictions(lake)
    assert f"egodata detach copy {kind}" in platform.judge("copy").blockers[0]
    rights.detach(lake, "copy", kind, "Ada", "I watched it")
    assert withdrawals.propagate_restrictions(lake) == [] and not platform.judge("copy").blockers


def test_a_drop_leaves_the_search_for_near_copies_to_a_run_or_a_build_and_a_withdrawal_does_not(
    platform, egodata, tmp_path, monkeypatch
):
    monkeypatch.setattr(withdrawals, "_MOST_SEARCHED_AT_ONCE", 2)
    for number in (1, 2, 3, 4):
        platform.ingest(take_of(tmp_path / f"k{number}", number))
    for number in (1, 2, 3):
        platform.ingest(reencoded(tmp_path / f"copy{number}.mp4", number), id=f"copy{number}")
    platform.ingest(shutil.copy(tmp_path / "k1/take.mp4", tmp_path / "same.mp4"), id="same", task="Another")

    assert "once `egodata run` or a build has looked" in egodata("drop", "k1", "--why", "blurred").err
    assert (is_eligible(egodata, "same"), is_eligible(egodata, "copy1")) == (False, True)
    egodata("run")
    assert egodata("show", "copy1", "--json").json.items() >= {"eligible": False, "stale": False}.items()

    egodata("drop", "k2", "--why", "blurred")
    assert released(platform, "1") == {3, 4}

    egodata("rights", "withdraw", "--capture", "k3", "all")
    assert not is_eligible(egodata, "copy3")


def test_a_second_upload_of_a_corrected_take_with_no_id_waits_and_another_take_does_not(platform, lake, tmp_path):
    first = platform.ingest(make.capture_folder(tmp_path / "take", {"outcome": "success"}, first=1000))
    platform.amend(first.id, {"outcome": "failure"})
    again = platform.ingest(make.capture_folder(tmp_path / "take", {"outcome": "success"}, first=1000, options=LOSSY))
    platform.ingest(make.capture_folder(tmp_path / "take", {"outcome": "success"}, first=2000))
    assert withdrawals.propagate_restrictions(lake) == [again.id]
    assert f"egodata detach {again.id} correction" in platform.judge(again.id).blockers[0]


def test_a_file_that_a_capture_once_had_by_mistake_waits_and_loses_no_right(platform, egodata, tmp_path):
    platform.ingest(take_of(tmp_path / "wrong", 2, id="k1", contributor="ann"))
    platform.ingest(take_of(tmp_path / "k1", 1, contributor="ann"))
    platform.ingest(take_of(tmp_path / "k2", 2, contributor="bo"))
    _, theirs = egodata("rights", "withdraw", "--contributor", "ann", "all", "--json").json
    assert (theirs["id"], theirs["eligible"], len(theirs["rights"])) == ("k2", False, 7)


def test_a_withdrawal_names_the_captures_that_a_correction_has_taken_out_of_it(platform, egodata, tmp_path):
    for number in (1, 2):
        platform.ingest(take_of(tmp_path / f"k{number}", number, contributor="maria"))
    platform.amend("k1", {"contributor": "W-17"})
    said = egodata("rights", "withdraw", "--contributor", "maria", "all").err
    assert "This affects 1 episode: k2.000." in said and "someone else's: k1." in said
