"""The episode screen in a browser."""

import io
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from egodata_assets.core.records.time import to_s
from egodata_assets_tests import factories as make
from egodata_assets_tests.web.serving import served, settle

MARKUP = "<b>Wipe</b> `egodata run`"


@pytest.fixture
def episodes(platform, tmp_path, page):
    """Opens the first of two episodes, at 0.5 s. Two cameras at 10 Hz stamp their frames from 0 and from 500."""
    cameras = {"head": "head", "wrist": "wrist"}
    export = {"width": 128, "height": 96, "fps": 10, "cameras": cameras}
    platform.program(privacy={"redact": []}, export=export, source_rate_hz=10)
    streams = {name: {"path": f"{name}.mp4", "clock": "rig"} for name in cameras.values()}
    listed = [{"start_s": 0, "end_s": 3, "task": MARKUP}, {"start_s": 3, "end_s": 4, "task": "Dry"}]
    folder = make.with_manifest(tmp_path / "k1", id="k1", master="head", streams=streams, episodes=listed)
    for first, name in ((0, "head"), (500, "wrist")):
        make.video(folder / f"{name}.mp4", 40, 10, first=first)
    state = platform.ingest(folder)
    steps = [
        {"layer": "subtask", "start_s": n, "end_s": n + 1, "text": text} for n, text in enumerate(("reach", "rub"))
    ]
    platform.label("k1", steps)
    with served() as app:
        page.goto(f"{app.url}/captures/k1?episode={state.episodes[0].id}&t=0.5")
        expect(page.get_by_role("timer")).to_contain_text("frame 5")
        yield state.episodes


def stamps(page):
    page.wait_for_function("[...document.querySelectorAll('video')].every((v) => v.readyState >= 2 && !v.seeking)")
    pictures = (Image.open(io.BytesIO(video.screenshot())) for video in page.locator("video").all())
    return [make.read_stamp(np.asarray(picture.convert("RGB").resize((128, 96)))) for picture in pictures]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_the_cameras_step_together_and_dragged_bounds_wait_until_they_are_saved(page, episodes, platform):
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    page.keyboard.press("ArrowRight")
    assert stamps(page) == [6, 506]
    expect(page).to_have_url(re.compile(r"t=0\.6$"))

    start, end = (page.get_by_role("slider", name=f"{edge} of episode 000") for edge in ("Start", "End"))
    left, right = start.bounding_box(), end.bounding_box()
    second_px = (right["x"] + right["width"] - left["x"]) / 3
    end.hover()
    page.mouse.down()
    page.mouse.move(right["x"] + right["width"] / 2 - second_px / 2, right["y"], steps=3)
    page.mouse.up()
    page.keyboard.press("ArrowLeft")
    assert stamps(page) == [23, 523]
    page.get_by_role("slider", name="End of “reach”").press("ArrowRight")
    unsaved = page.get_by_role("form", name="Unsaved bounds")
    expect(unsaved).to_contain_text("Trim: 0.00 to 2.40 s")
    expect(unsaved).to_contain_text("“rub”: 1.10 to 2.00 s")

    button(page, "Next episode").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Dry")
    expect(unsaved).to_be_hidden()
    assert platform.judge("k1").episodes[0].bounds == episodes[0].bounds
    button(page, "Go back").click()
    button(page, "Save bounds").click()

    expect(unsaved).to_be_hidden()
    assert to_s(platform.judge("k1").episodes[0].bounds.end_ns) == 2.4
    steps = {label.text: (to_s(label.start_ns), to_s(label.end_ns)) for label in platform.labels("k1")}
    assert steps == {"reach": (0, 1.1), "rub": (1.1, 2)}
    end.press("End")
    button(page, "Save bounds").click()
    expect(unsaved).to_be_hidden()
    assert platform.judge("k1").episodes[0].bounds == episodes[0].bounds


def test_an_episode_is_reworded_corrected_and_dropped_and_its_history_says_by_whom(page, episodes, platform):
    button(page, "Reword the task").press("Enter")
    expect(page.get_by_label("Task", exact=True)).to_have_value(MARKUP)
    expect(button(page, "Save")).to_be_disabled()
    page.get_by_label("Task", exact=True).fill("Wipe")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_be_hidden()

    page.get_by_role("tab", name="Manifest").click()
    page.get_by_label("session", exact=True).fill("s1")
    page.get_by_label("outcome", exact=True).fill("great")
    expect(page.get_by_label("outcome", exact=True)).to_have_accessible_description(re.compile("great"))
    page.get_by_label("outcome", exact=True).fill("")
    page.get_by_label("Reason for the correction").fill("From the log")
    button(page, "Save the correction").click()
    expect(page.get_by_role("form", name="Unsaved changes")).to_be_hidden()

    button(page, "Drop").click()
    page.get_by_label("Reason", exact=True).fill(MARKUP)
    page.keyboard.press("Enter")
    expect(button(page, "Restore")).to_be_visible()
    page.get_by_role("tab", name="History").click()

    lines = page.get_by_role("list", name="History").get_by_role("listitem")
    expect(lines.first).to_contain_text(MARKUP)
    expect(lines).to_contain_text(["Ada dropped", "From the log", "Ada reworded", "tester uploaded"])
    state = platform.judge("k1")
    assert (state.manifest.session, state.dropped[0].episode.task, state.episodes[0].task) == ("s1", "Wipe", "Dry")

    page.route("**/api/video*", lambda route: route.fulfill(status=409, json={"error": "It was withdrawn."}))
    page.reload()
    expect(page.get_by_role("alert").first).to_contain_text("The clip cannot be played. It was withdrawn.")


def test_a_capture_with_no_clip_shows_its_checks_and_takes_a_grant(page, platform, tmp_path):
    state = platform.ingest(make.truncate(make.video(tmp_path / "broken.mp4")), allow=False, id="broken")
    with served() as app:
        page.goto(f"{app.url}/captures/broken")
        expect(page.get_by_role("region", name="Player")).to_contain_text("It has no clip")

        button(page, "Grant…").click()
        page.get_by_role("checkbox", name="Retain").check()
        button(page, "Grant 1 right").click()
        expect(page.get_by_role("dialog")).to_be_hidden()
        page.get_by_role("tab", name="Checks").click()
        settle(page)

        expect(page.locator("article")).to_have_count(len(state.checks))
        assert platform.judge("broken").eligibility.held == ("retain",)
        assert page.evaluate("document.documentElement.scrollWidth") == 1280
