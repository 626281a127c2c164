"""Drives the review screen, and the routes behind it."""

import io
import re
import signal
import socket
import sys
from contextlib import contextmanager, suppress

from PIL import Image
from playwright.sync_api import expect

from egodata_assets_tests import factories as make
from egodata_assets_tests.servers import free_ports, running, wait_for
from egodata_assets_tests.web.serving import settle

TWO = "[{start_s: 0, end_s: 1, outcome: success}, {start_s: 1, end_s: 2, outcome: failure}]"


@contextmanager
def review_process(folder, by, role="reviewer"):
    """Runs `egodata review`, and gives its address."""
    (port,) = free_ports(1)

    def answers():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    command = [
        sys.executable,
        "-m",
        "egodata_assets.cli.main",
        "review",
        "--port",
        str(port),
        "--by",
        by,
        "--role",
        role,
    ]
    with running(command, folder / f"{by}.log", stop=signal.SIGINT) as server:
        wait_for(answers, 60, "the review page")
        yield f"http://127.0.0.1:{port}"
    assert (server.returncode, "Traceback" in (folder / f"{by}.log").read_text()) == (0, False)


def decide(app, of, action, status=200, capture="k1", **details):
    """Sends a decision on the capture as it is now."""
    state = app.get("/episode", capture=capture)["state"]
    return app.post("/decide", {"capture": capture, "state": state, "of": of, "action": action} | details, status)


def tools(page):
    return page.get_by_role("complementary", name="Tools")


def told(page):
    """The part of the tools that says what became of the last decision."""
    return tools(page).locator("footer")


def selected(page):
    return tools(page).locator("li[aria-current=true]")


def at(page, name, section=None):
    """Waits until the page shows this episode or capture."""
    expect(page.get_by_title("Open its own page")).to_have_text(name)
    expect(tools(page).get_by_role("tabpanel", name=section)).to_be_visible()
    settle(page)


def press(page, *keys):
    for key in keys:
        settle(page)
        expect(page.get_by_text(re.compile("^saving…$", re.IGNORECASE))).to_have_count(0)
        page.keyboard.press(key)
    settle(page)


def write(page, key, text):
    """Opens the note or a dialog with a key, types into it, and confirms."""
    press(page, key)
    expect(page.locator("input:focus")).to_be_visible()
    page.keyboard.type(text)
    press(page, "Enter")


def choose(page, row, section=None):
    if section:
        tools(page).get_by_role("tab", name=section).click()
    tools(page).locator("li strong", has_text=row).first.click()


def until(page, condition):
    wait_for(lambda: page.evaluate(condition), 60, condition)


def play_to_the_end(page):
    press(page, "Space")
    expect(tools(page)).to_contain_text(re.compile(r"Played (\d+) of \1 frames"))


def drag_over_the_top_left_quarter(page):
    frame = page.locator("video").bounding_box()
    page.mouse.move(frame["x"] + 1, frame["y"] + 1), page.mouse.down()
    page.mouse.move(frame["x"] + frame["width"] / 2, frame["y"] + frame["height"] / 2), page.mouse.up()


def shown_stamp(page):
    until(page, "(video => video.readyState > 1 && !video.seeking)(document.querySelector('video'))")
    picture = page.locator("video").screenshot(style="figcaption, svg, canvas { visibility: hidden }")
    return make.read_stamp(Image.open(io.BytesIO(picture)).convert("RGB"))
