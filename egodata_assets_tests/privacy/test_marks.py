"""What a person hid, muted or cut is never released because the footage under it has changed."""

import numpy as np
import pytest
from PIL import Image

from benchmarks.redaction import frames_of
from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.programs.spec import ReviewPolicy
from egodata_assets.core.records.time import Interval
from egodata_assets_tests import factories as make
from egodata_assets_tests.privacy.lakes import stamps_in

pytestmark = pytest.mark.usefixtures("without_runs")


@pytest.fixture(autouse=True)
def small_exports(platform):
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96, "all_cameras": True})


def shown(platform, version):
    (path,) = platform.folder(platform.build(version=version)).rglob("*.mp4")
    return [make.read_stamp(frame) for frame in frames_of(path) if np.ptp(frame) > 100]


def test_a_trimmed_copy_waits_until_a_person_has_marked_and_passed_it(platform, egodata, tmp_path):
    platform.ingest(make.video(tmp_path / "a/take.mp4", 60, first=1000), id="k1")
    egodata("privacy", "hide", "k1", "--during", "1:1.4", "--why", "a letter")
    assert shown(platform, "1") == [*range(1000, 1030), *range(1042, 1060)]

    trimmed = make.video(tmp_path / "b/take.mp4", 40, first=1020)
    (state,) = egodata("ingest", trimmed, "--id", "k1", "--json").json

    assert (state["privacy"], state["eligible"]) == ("needs_review", False)
    assert "may no longer cover" in egodata("release", "build", "ego", "2", status=1).err
    egodata("privacy", "dismiss", "k1", "--kind", "marks", "--why", "the take was trimmed")
    egodata("privacy", "hide", "k1", "--during", "0.3334:0.7333", "--why", "the letter")
    egodata("privacy", "review", "k1", "pass")
    assert shown(platform, "2") == [*range(1020, 1030), *range(1042, 1060)]


@pytest.mark.parametrize("mark", [("cut", "--during", "0.2:0.4"), ("hide", "--box", "0,0,40,40")])
def test_marks_hold_through_a_new_manifest_and_wait_after_a_new_encoding(platform, egodata, tmp_path, mark):
    platform.ingest(make.capture_folder(tmp_path / "k1", {"id": "k1"}))
    egodata("privacy", mark[0], "k1", *mark[1:], "--why", "a letter")
    renamed = platform.ingest(make.capture_folder(tmp_path / "k1", {"id": "k1", "streams": {"cam": "take.mp4"}}))
    assert [check.disposition for check in renamed.checks if check.name == "marks_in_place"] == ["accept"]
    assert platform.ingest(make.capture_folder(tmp_path / "k1", {"id": "k1"}, size=(160, 120))).blockers
    assert egodata("privacy", "review", "k1", "pass", "--json").json[0]["eligible"]


@pytest.mark.parametrize("change", ["another file", "swapped names"])
def test_a_mark_in_a_second_camera_waits_when_that_camera_changes(platform, egodata, tmp_path, change):
    streams = {"head": "take.mp4"} | {name: {"path": f"{name}.mp4", "clock": "head"} for name in ("left", "right")}
    folder = make.capture_folder(tmp_path / "k1", {"id": "k1", "streams": streams})
    make.video(folder / "left.mp4", first=1000)
    make.video(folder / "right.mp4", first=2000)
    platform.ingest(folder)
    egodata("privacy", "hide", "k1", "--camera", "left", "--why", "a visitor")
    assert {stamp // 1000 for stamp in stamps_in(platform.folder(platform.build()))} & {1, 2} == {2}
    if change == "another file":
        make.video(folder / "left.mp4", first=3000)
    else:
        make.with_manifest(folder, id="k1", streams=streams | {"left": streams["right"], "right": streams["left"]})
    assert platform.ingest(folder).privacy.status == "needs_review"


@pytest.mark.parametrize("decision", ["hide", "rejection"])
def test_an_approved_version_is_not_published_after_a_person_has_objected(
    platform, egodata, tmp_path, proven, decision
):
    platform.ingest(make.video(tmp_path / "take.mp4"), id="k1")
    proven("1")
    egodata("release", "approve", "ego", "1", "--by", "Ada")
    if decision == "hide":
        egodata("privacy", "hide", "k1", "--during", "0:0.2", "--why", "a letter")
        assert "since hidden" in egodata("release", "show", "ego", "latest", status=1).err
    else:
        platform.desk("k1").grade("k1.000", {"task_fidelity": "bad"}, ReviewPolicy(), "all")
    assert "cannot be published" in egodata("release", "publish", "ego", "1", tmp_path / "buyer", status=1).err


def test_a_build_notices_a_mark_whose_pending_marker_was_lost(platform, lake, tmp_path):
    platform.ingest(make.video(tmp_path / "take.mp4"), id="k1")
    Reviewer(lake, "k1", "Rae", "a letter").mark("hide", None, "head", None)
    lake.purge("state/_pending")
    with pytest.raises(EgodataError, match="waits for a run"):
        platform.export()
    assert list(lake.markers("pending")) == ["k1"]


def test_a_mark_waits_when_a_folder_of_pictures_gets_another_rate(platform, lake, tmp_path):
    (tmp_path / "k1/frames").mkdir(parents=True)
    for number in range(12):
        Image.fromarray(make.stamp(number)).save(tmp_path / f"k1/frames/{number}.png")
    platform.ingest(make.with_manifest(tmp_path / "k1", id="k1", streams={"head": {"path": "frames", "fps": 30}}))
    Reviewer(lake, "k1", "Rae", "a letter").mark("cut", Interval(start_ns=0, end_ns=10**8), None, None)
    assert not platform.amend("k1", {"task": "Pack"}).blockers
    assert platform.amend("k1", {"streams.head.fps": "15"}).privacy.status == "needs_review"
