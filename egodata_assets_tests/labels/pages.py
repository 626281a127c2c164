"""The review page, served for named reviewers, and the keys that drive it."""

import threading
from contextlib import contextmanager

import uvicorn
from egodata_assets.web.review_api import ReviewApi

from egodata_assets.core.errors import explain
from egodata_assets.core.lake import open_lake
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.web import review_server
from egodata_assets_tests.servers import wait_for


@contextmanager
def page_of(reviewer):
    """Gives its address. Like a process of its own, it shares only the lake's files, but it judges without Dagster."""
    with review_server.listen(0) as listening, open_lake() as lake:

        def process(captures):
            return [CaptureRun(lake, user_programs(), capture).state for capture in captures]

        app = review_server.application(ReviewApi(lake, reviewer, "reviewer", process), explain)
        running = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", timeout_graceful_shutdown=2))
        url = f"http://127.0.0.1:{listening.getsockname()[1]}/"
        thread = threading.Thread(target=running.run, args=([listening],))
        thread.start()
        try:
            yield url
        finally:
            running.should_exit = True
            thread.join()


def press(page, *keys):
    for key in keys:
        page.wait_for_selector("body[aria-busy=false]")
        page.keyboard.press(key)
    page.wait_for_selector("body[aria-busy=false]")


def note(page, text):
    press(page, "n")
    page.keyboard.type(text)
    press(page, "Enter")


def choose(page, row):
    press(page)
    page.locator("#rows li strong", has_text=row).first.click()


def until(page, condition):
    wait_for(lambda: page.evaluate(condition), 60, condition)


def play_to_the_end(page):
    press(page, "Space")
    until(page, "/played (\\d+) of \\1 /.test(document.querySelector('#position').textContent)")


def second_tab(page):
    return page.context.browser.new_page(viewport=page.viewport_size)
