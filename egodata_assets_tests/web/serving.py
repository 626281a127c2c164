"""The web app on a free port, and a client of its API."""

import threading
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from urllib.parse import quote

import requests

from egodata_assets import catalog
from egodata_assets.core.lake import open_lake
from egodata_assets.operations import releases
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.release import withdrawals
from egodata_assets.web import server
from egodata_assets.web.site import Options, Site
from egodata_assets_tests.servers import wait_for


@dataclass
class RunnerWithoutDagster:
    """Does the real work, and records no run, which costs several times as much as a tiny capture does."""

    failed: list = field(default_factory=list)

    def process(self, ids, *, updates_catalog=True):
        with open_lake() as lake:
            for capture in ids:
                _ = CaptureRun(lake, user_programs(), capture).state
            if ids and updates_catalog:
                self.process(withdrawals.propagate_restrictions(lake), updates_catalog=False)
                self.update_catalog()

    def process_edited(self, ids):
        self.process(ids)

    def update_catalog(self):
        with open_lake() as lake:
            catalog.snapshot(lake)

    def build(self, name, options):
        with open_lake() as lake:
            releases.export(options.start(lake, name), options)
            releases.prove(lake, name)

    def show_approval(self, name):
        pass


@dataclass
class App:
    url: str  # with no slash at its end
    user: str

    def request(self, method, path, status=200, headers=None, **options):
        headers = {"X-Egodata-User": quote(self.user)} | (headers or {})
        answer = requests.request(method, f"{self.url}/api{path}", headers=headers, timeout=120, **options)
        assert answer.status_code == status, answer.text
        return answer

    def get(self, path, status=200, **params):
        return self.request("GET", path, status, params=params).json()

    def post(self, path, body=None, status=200):
        return self.request("POST", path, status, json=body or {}).json()

    def finish(self, job, state="done"):
        """Wait for a job, and return how it ended."""

        def latest():
            return next(listed for listed in self.get("/jobs") if listed["id"] == job["id"])

        wait_for(lambda: latest()["state"] in ("done", "failed"), 180, job["title"])
        assert latest()["state"] == state, latest()
        return latest()


@contextmanager
def served(user="Ada", **options):
    """Serves the lake of the environment. Like a process of its own, it shares only the lake's files with others."""
    with server.listen(0) as listening, open_lake() as lake:
        site = Site(lake, lambda _: nullcontext(RunnerWithoutDagster()), Options(user=user, **options))
        running = server.server_for(site)
        thread = threading.Thread(target=running.run, args=([listening],))
        app = App(f"http://127.0.0.1:{listening.getsockname()[1]}", user or "Ada")
        thread.start()
        try:
            yield app
        finally:
            running.should_exit = True
            thread.join()
            wait_for(lambda: all(job.ended_s for job in site.upkeep.of("")), 180, "the server's own work")


def settle(page):
    """Wait until the page has no request under way."""
    page.wait_for_selector("main[aria-busy=false]", state="attached")
