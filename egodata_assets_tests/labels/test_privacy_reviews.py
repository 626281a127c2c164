"""What a privacy reviewer is shown, and what a pass covers."""

import io
import re
import urllib.request
import wave

import av
import numpy as np
import pytest
from playwright.sync_api import expect

from egodata_assets.capture import ledger
from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.core.errors import UsageError
from egodata_assets.core.records.base import now
from egodata_assets.core.records.privacy import PrivacyDecision
from egodata_assets.core.records.time import Interval
from egodata_assets_tests import factories as make
from egodata_assets_tests.web.reviewing import at, choose, play_to_the_end, press, told, until, write
from egodata_assets_tests.web.serving import served

pytestmark = pytest.mark.usefixtures("without_runs")

SAMPLED = {"redact": [], "review_share": 1}


def during(start_s, end_s):
    return Interval(start_ns=round(start_s * 1e9), end_ns=round(end_s * 1e9))


def reviewer(platform, name="Ann"):
    return Reviewer(platform.lake, platform.judge("k1").id, name, "a test")


def status(platform):
    return platform.judge("k1").privacy.status


def stamps_in(data):
    with av.open(io.BytesIO(data)) as container:
        return [make.read_stamp(frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def fetch(url):
    with urllib.request.urlopen(url) as answer:
        return answer.read()


def with_a_tone(path):
    """One second of stamped frames, from 1 on, and of 440 Hz."""
    with av.open(str(path), "w") as container:
        picture, sound = container.add_stream("libx264", rate=30), container.add_stream("pcm_s16le", rate=16000)
        picture.width, picture.height, sound.layout = 128, 96, "mono"
        tone = (8000 * np.sin(np.arange(16000) * 2 * np.pi * 440 / 16000)).astype(np.int16)
        for first in range(0, 16000, 800):
            block = av.AudioFrame.from_ndarray(tone[None, first : first + 800], "s16", "mono")
            block.sample_rate, block.pts = 16000, first
            container.mux(sound.encode(block))
        for number in range(30):
            container.mux(picture.encode(av.VideoFrame.from_ndarray(make.stamp(number + 1), format="rgb24")))
        container.mux(picture.encode())
    return path


def test_what_privacy_cut_is_black_and_silent_on_the_page_and_in_a_preview(egodata, platform, take, tmp_path):
    take.program(export={"audio": True})
    platform.ingest(with_a_tone(tmp_path / "a.mov"), id="k1")
    for cut in (during(0, 0.1), during(0.3, 0.7), during(0.9, 1)):
        reviewer(platform).mark("cut", cut, None, None)
    with served("Bob") as app:  # whose page may have been open before the cuts
        app.request("GET", "/video?capture=k1&state=1", 409)
        app.get("/episode", capture="k1", kind="privacy")
        video = fetch(app.url + "/api/video?capture=k1&camera=observation.images.head&state=1")
        assert stamps_in(video) == [n + 1 if 3 <= n < 9 or 21 <= n < 27 else 0 for n in range(30)]
        sound = fetch(app.url + "/api/sound?capture=k1&state=1")
    with wave.open(io.BytesIO(sound)) as file:
        samples = np.frombuffer(file.readframes(16000), np.int16)
    assert (samples[4800:11200].any(), samples[2000:4000].max() > 7000) == (False, True)

    egodata("privacy", "preview", "k1", tmp_path / "seen")
    assert [(tmp_path / "seen" / name).read_bytes() for name in ("k1.head.mp4", "k1.wav")] == [video, sound]
    assert egodata("fsck").status == 0


def test_a_pass_on_the_page_needs_the_exported_sound_to_have_played(platform, take, tmp_path, page):
    take.program(export={"audio": True}, privacy=SAMPLED, review={"share": 0})
    platform.ingest(with_a_tone(tmp_path / "a.mov"), id="k1")
    with served("Ann") as app:
        page.goto(app.url + "/review"), at(page, "k1")
        page.evaluate("document.querySelectorAll('audio, video').forEach((media) => (media.muted = true))")
        press(page, "Space")
        until(page, "document.querySelector('video').currentTime > 0.95")
        press(page, "y")
        assert status(platform) == "needs_review"
        expect(told(page)).to_contain_text("Play it with its sound")

        page.reload(), at(page, "k1")
        play_to_the_end(page)
        assert page.evaluate("document.querySelector('audio').played.end(0)") == pytest.approx(1, abs=0.05)
        press(page, "y")
        expect(page.get_by_text("Nothing waits for a review")).to_be_visible()
    assert platform.judge("k1").privacy.reviews == ("30 of 30 frames",)


def test_playing_a_fifth_of_a_clip_does_not_lift_a_fail(platform, take, page):
    take.program(review={"share": 0})
    take(seconds=10)
    reviewer(platform).judge(False, [])
    platform.judge("k1")
    with served("Ann") as app:
        page.goto(app.url + "/review"), at(page, "k1"), press(page, "Space")
        until(page, "document.querySelector('video').currentTime > 0.5")
        press(page, "Space", "y")
        expect(told(page)).to_contain_text("Passed what was played")
    assert platform.lake.history(ledger.privacy_decisions("k1"), PrivacyDecision)[-1].action == "pass"
    assert status(platform) == "needs_review"


def test_a_fail_holds_until_its_reviewer_has_passed_all_that_it_was_about(egodata, platform, take):
    take(seconds=1)
    reviewer(platform).judge(False, [during(0.2, 0.6)])
    reviewer(platform, "Bob").judge(True, [])
    assert status(platform) == "needs_review"
    (shown,) = egodata("privacy", "review", "k1", "pass", "--watched", "0:0.4", "--by", "Ann", "--json").json
    assert not shown["eligible"]
    assert "passes 0.200 s to 0.600 s" in shown["privacy_reason"]
    reviewer(platform, "ann").judge(True, [during(0.4, 0.6)])
    assert status(platform) == "redacted"


def test_a_sampled_capture_waits_until_every_frame_that_is_not_cut_has_been_passed(platform, take):
    take.program(privacy=SAMPLED)
    take(seconds=1)
    reviewer(platform).judge(True, [during(0, 0.5)])
    assert "Nobody has watched 15 frames, the first at 0.500 s" in platform.judge("k1").privacy.reason
    reviewer(platform).mark("cut", during(0.8, 1), None, None)
    reviewer(platform, "Bob").judge(True, [during(0.5, 0.8)])
    assert status(platform) == "redacted"


def test_a_fail_outlasts_a_new_encoding_and_the_return_of_the_clip_that_failed(platform, take, tmp_path):
    take(seconds=1)
    reviewer(platform).judge(False, [during(0, 0.2)])
    reviewer(platform).mark("hide", None, None, None)
    reviewer(platform).judge(True, [])
    assert status(platform) == "redacted"
    reviewer(platform).mark("dismiss", None, None, None, "marks")
    assert status(platform) == "needs_review"

    platform.ingest(make.video(tmp_path / "again.mp4", 30, options={"crf": "25"}), id="k1")
    reviewer(platform).judge(True, [during(0, 0.2)])  # the frames that failed may be anywhere in it
    assert status(platform) == "needs_review"
    reviewer(platform).judge(True, [])
    assert status(platform) == "redacted"


@pytest.mark.parametrize(
    ("population", "expected"), [("6 of 30 frames (0 to 0.2 s)", "needs_review"), ("30 of 30 frames", "redacted")]
)
def test_a_pass_with_no_intervals_of_its_own_covers_what_its_population_says(platform, take, population, expected):
    state = take(seconds=1)
    about = {"footage": state.footage, "clips": state.privacy.clips, "by": "Ann", "why": "a test"}
    for action, watched in (("fail", "30 of 30 frames"), ("pass", population)):
        decision = PrivacyDecision(action=action, population=watched, at=now(), **about)
        platform.lake.append(ledger.privacy_decisions("k1"), decision)
    assert status(platform) == expected


def test_another_persons_pass_lifts_a_fail_only_by_naming_it(egodata, platform, take):
    take(seconds=1)
    reviewer(platform).judge(False, []), platform.judge("k1")
    passing = ("privacy", "review", "k1", "pass", "--by", "Bob")
    (fail,) = re.findall(
        r"fail by Ann still holds \(a test\). It is decision (\w+)", " ".join(egodata(*passing).err.split())
    )
    assert "why" in egodata(*passing, "--overrules", fail, status=2).err
    with pytest.raises(UsageError, match="watch and pass every stretch that it failed"):
        reviewer(platform, "Cy").judge(True, [during(0, 0.5)], [fail])
    assert status(platform) == "needs_review"
    assert egodata(*passing, "--overrules", fail, "--why", "a poster", "--json").json[0]["eligible"]


def test_a_fail_is_overruled_on_the_page(platform, take, page):
    take(seconds=1)
    reviewer(platform).judge(False, []), platform.judge("k1")
    with served("Bob") as app:
        page.goto(app.url + "/review"), at(page, "k1"), play_to_the_end(page), press(page, "y")
        expect(told(page)).to_contain_text("Ann failed the whole take")
        choose(page, "Ann failed"), write(page, "o", "a poster")
        at(page, "k1.000")
    assert status(platform) == "redacted"


def test_a_pass_does_not_cover_frames_that_were_cut_while_it_was_watched(platform, take):
    take.program(privacy=SAMPLED)
    take(seconds=1)
    reviewer(platform).mark("cut", during(0.8, 1), None, None)
    reviewer(platform).judge(True, [])
    assert platform.judge("k1").privacy.reviews == ("24 of 30 frames, and the rest are cut",)
    reviewer(platform).mark("dismiss", None, None, None, "marks")
    assert status(platform) == "needs_review"
