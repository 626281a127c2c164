"""No step waits for one request after another in proportion to the lake."""

import threading
import traceback
from collections import Counter
from contextlib import contextmanager

from egodata_assets import catalog
from egodata_assets.capture.ingest import inbox, tidying
from egodata_assets.core.lake import Lake
from egodata_assets.core.lake.local import LocalStore
from egodata_assets.defs.launchpad import CountingReporter
from egodata_assets.labels.importing import Importer
from egodata_assets.maintenance.erasure import records, removal, retention
from egodata_assets.maintenance.erasure.scope import scope_of
from egodata_assets.operations import amend, drop, rights
from egodata_assets.operations.ingest import update_lake
from egodata_assets.operations.processing import process_later
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.release import recall
from egodata_assets.release.built_episodes import check_built_episodes, current_states
from egodata_assets.release.plan import make_plan
from egodata_assets.review.live_queue import LiveQueue
from egodata_assets_tests import factories as make

REQUESTS = ("entry", "list", "page", "folders", "read", "chunks", "create", "delete", "purge", "rewrite", "move")


@contextmanager
def serial_requests(monkeypatch):
    """Counts, by the line that makes them, the requests that no `Lake.map` or other thread would overlap."""
    counts, depth, plain_map = Counter(), [0], Lake.map

    def overlapping(lake, function, items):
        items = list(items)
        depth[0] += 1
        try:
            return plain_map(lake, function, items)
        finally:
            depth[0] -= 1

    def counting(request):
        def counted(*given, **options):
            if not depth[0] and threading.current_thread() is threading.main_thread():
                ours = [f for f, _ in traceback.walk_stack(None) if "/egodata_assets/" in f.f_code.co_filename]
                counts[" < ".join(frame.f_code.co_name for frame in ours[:6])] += 1
            return request(*given, **options)

        return counted

    with monkeypatch.context() as patch:
        patch.setattr(Lake, "map", overlapping)
        for name in REQUESTS:
            patch.setattr(LocalStore, name, counting(getattr(LocalStore, name)))
        yield counts


def test_no_step_makes_more_serial_requests_in_a_larger_lake(platform, egodata, home, monkeypatch):
    monkeypatch.setattr(inbox, "SETTLE_S", 0)
    platform.program(privacy={"redact": []}, export={"width": 64, "height": 48})
    lake, programs, captures, plans = platform.lake, user_programs(), [], []

    def decide(action):
        return rights.decide(
            lake, "contributor", "Ana", rights.make_decision(action, "publish", "Robin"), process_later
        )

    def erase(capture):
        removal.erase(lake, scope := scope_of(lake, [capture], None, "ask", "Robin", "asked"))
        return list(records.remaining_mentions(lake, scope.traces))

    def amend_all():
        values = {"by": "Robin", "why": "late", "values": {"site": captures[0]}, "where": {"program": "ego"}}
        return amend.amend_captures(lake, CountingReporter(), process_later, **values)

    steps = {
        "plan": lambda: plans.append(make_plan(lake, programs, "ego", "1", {}, {}).plan),
        "the checks before approval": lambda: check_built_episodes(
            lake, None, plans[-1], current_states(lake, plans[-1])
        ),
        "labels import": lambda: Importer(lake, programs, "Robin").take(
            "a.csv", b"start_s,end_s,text\n0,0.1,x\n", captures[-1]
        ),
        "amend": amend_all,  # which leaves every capture pending
        "status": lambda: egodata("status"),
        "run": lambda: update_lake(lake, CountingReporter(), process_later),
        "the move of uploads": lambda: tidying.tidy(lake),
        "drop": lambda: drop.propose_drops(lake, dict.fromkeys(captures)),
        "withdrawal": lambda: decide("withdraw"),
        "grant": lambda: decide("grant"),
        "recall": lambda: recall.missing_rights(lake, programs, captures, ["deliver"]),
        "retention": lambda: retention.due_for_erasure(lake, programs),
        "the review queue": lambda: LiveQueue().items(lake, catalog.read(lake)),
        "fsck": lambda: egodata("fsck"),
        "gc": lambda: egodata("gc"),
        "erasure": lambda: erase(captures.pop(0)),
    }

    def grow_and_count(names):
        for name in names:
            manifest = {"id": name, "task": "Pack", "contributor": "Ana" if captures else "Bo Chen", "rights": "all"}
            make.capture_folder(home / "lake/inbox" / name, manifest, frames=6, first=ord(name) * 7)
            inbox.take(lake, *inbox.scan_inbox(lake).ready)
            captures.append(name)
        for capture in captures:
            _ = CaptureRun(lake, programs, capture).state
        catalog.update(lake)
        counts = {}
        for name, step in steps.items():
            with serial_requests(monkeypatch) as counts[name]:
                step()
        return counts

    small, large = grow_and_count("abc"), grow_and_count("defghijk")

    assert sum(count.total() for count in small.values()) > 100
    growth = {name: large[name] - small[name] for name in steps}
    grown = [(name, place) for name, more in growth.items() for place in more if more[place] >= 7]
    assert grown == []
