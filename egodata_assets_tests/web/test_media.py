"""What the app shows of a capture's pictures, and when it refuses to."""

import io
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from egodata_assets.capture import ledger
from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.capture.privacy.viewing import stored_video
from egodata_assets.core.records.time import Interval, to_ns
from egodata_assets.operations import rights
from egodata_assets.operations.processing import process_later
from egodata_assets_tests import factories as make
from egodata_assets_tests.servers import wait_for
from egodata_assets_tests.web.serving import served

MEDIA = ("/frame", "/video", "/clip")


@pytest.fixture
def ingest(platform, tmp_path):
    def ingest(**program):
        platform.program(**{"privacy": {"redact": []}, "export": {"width": 128, "height": 96}} | program)
        return platform.ingest(make.video(tmp_path / "take.mp4", 60), id="take")

    return ingest


def frame_number(app, at_s):
    jpeg = app.request("GET", "/frame", params={"capture": "take", "at_s": at_s}).content
    return make.read_stamp(np.asarray(Image.open(io.BytesIO(jpeg))))


def refusals(app):
    return {app.get(path, 409, capture="take")["error"] for path in MEDIA}


def test_a_thumbnail_is_the_frame_at_its_time_and_never_one_that_was_cut(ingest, platform, lake):
    state = ingest()
    with served() as app:
        assert [frame_number(app, at_s) for at_s in (-5, 0, 0.5, 1.1, 99)] == [0, 0, 15, 33, 59]

        Reviewer(lake, "take", "Rae", "A letter", state).mark(
            "cut", Interval(start_ns=to_ns(1), end_ns=to_ns(1.5)), None, None
        )
        assert "waits for a run" in refusals(app).pop()
        platform.judge("take")

        assert frame_number(app, 1.1) == 29
        with av.open(io.BytesIO(app.request("GET", "/video", params={"capture": "take"}).content)) as video:
            is_black = [frame.to_ndarray(format="gray").max() < 20 for frame in video.decode(video=0)]
        assert np.flatnonzero(is_black).tolist() == [0, *range(30, 45)]  # the stamp of 0 is black too


def test_a_clip_is_served_in_ranges(ingest):
    ingest()
    with served() as app:
        whole = app.request("GET", "/video?capture=take")

        for asked, expected in (("10-19", whole.content[10:20]), ("100-", whole.content[100:])):
            assert app.request("GET", "/video?capture=take", 206, {"Range": f"bytes={asked}"}).content == expected
        app.request("GET", "/video?capture=take", 416, {"Range": f"bytes={len(whole.content)}-"})
        assert whole.headers["Cache-Control"] == "no-store"
        for wrong in ({"capture": "../take"}, {"capture": "take", "camera": "view"}):
            assert app.get("/video", 400, **wrong)["error"]


def test_nothing_is_shown_of_a_capture_that_nothing_redacted(ingest):
    ingest(privacy={"redact": ["faces"]})
    with served() as app:
        assert "faces check is unverified" in refusals(app).pop()


def test_a_withdrawal_hides_a_thumbnail_that_was_shown_before(ingest, platform, lake):
    ingest()
    with served() as app:
        assert frame_number(app, 1) == 30

        rights.decide_for_captures(
            lake, ["take"], rights.make_decision("withdraw", "all", "Rae", "Asked"), process_later
        )

        assert refusals(app)
        platform.judge("take")
        assert "withdrawn" in refusals(app).pop()


def test_what_a_person_wants_hidden_is_in_no_thumbnail_and_plays_only_to_be_mended(ingest, platform, lake, tmp_path):
    ingest()
    make.video(tmp_path / "copy/take.mp4", 60), make.video(tmp_path / "copy/other.mp4", 60, first=100)
    streams = {"head": {"path": "take.mp4"}, "side": {"path": "other.mp4"}}
    platform.ingest(make.with_manifest(tmp_path / "copy", id="copy", master="head", streams=streams))
    with served() as app:
        app.request("GET", "/frame?capture=copy")
        app.post("/decide", {"capture": "take", "state": 1, "of": "privacy", "action": "fail", "note": "A face shows"})
        wait_for(lambda: lake.last_number(ledger.states("copy")) == 2 and not lake.markers("pending"), 60, "the copy")

        for capture, why in (("take", "a review failed"), ("copy", "hid, muted, cut or failed")):
            assert all(why in app.get(path, 409, capture=capture)["error"] for path in ("/frame", "/clip"))
            app.request("GET", "/video", params={"capture": capture})

        Reviewer(lake, "take", "Ada", "It is a doll", platform.judge("take")).judge(True, [])
        platform.judge("take")
        assert frame_number(app, 1) == 30


def test_a_damaged_clip_is_named_as_such(ingest, lake):
    state = ingest()
    path = Path(lake.store.url(stored_video(lake, state, next(iter(state.layout.cameras))).key))
    path.unlink(), path.write_bytes(b"\0" * 100)
    with served() as app:
        assert all("damaged" in app.get(route, 409, capture="take")["error"] for route in ("/frame", "/video"))
