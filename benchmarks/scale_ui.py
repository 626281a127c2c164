"""Dagster's own UI, in Chromium, over a history in which every capture has had a run."""

import os
import socket
import sqlite3
import sys
import time
from contextlib import closing, suppress
from signal import SIGTERM

from egodata_assets.core import settings
from egodata_assets_tests import prerequisites
from egodata_assets_tests.servers import free_ports, running, wait_for

LONGEST_WAIT_S = 120
_ID = "printf('%08x', n) || substr(run_id, 9)"
_OWN = f"replace(replace({{}}, :capture, name), run_id, {_ID})"
_LESS_METADATA = (
    "json_replace(event, '$.dagster_event.event_specific_data.materialization.metadata_entries', json('[]'))"
)
_CLONED = {
    "runs.db": (
        f"""insert into runs (run_id, snapshot_id, pipeline_name, status, run_body, partition, partition_set,
            create_timestamp, update_timestamp, start_time, end_time)
        select {_ID}, snapshot_id, pipeline_name, status, {_OWN.format("run_body")}, name, partition_set,
            create_timestamp, update_timestamp, start_time, end_time from runs cross join names where run_id = :run""",
        f"""insert into run_tags (run_id, key, value) select {_ID}, key, replace(value, :capture, name)
        from run_tags cross join names where run_id = :run""",
    ),
    "runs/index.db": (
        f"""create temp table model as select *, {_LESS_METADATA} as light from event_logs
        where run_id = :run and asset_key is not null""",
        # Numbered below the real run's, which so stays the latest.
        f"""insert into event_logs (id, run_id, event, dagster_event_type, timestamp, step_key, asset_key, partition)
        select 100 * (n - :size) + id - 100, {_ID}, {_OWN.format("light")}, dagster_event_type, timestamp, step_key,
            asset_key, name from names cross join model""",
        f"""insert into asset_check_executions (id, asset_key, check_name, run_id, execution_status)
        select 100 * (n - :size) + id - 100, asset_key, check_name, {_ID}, execution_status
        from names cross join asset_check_executions where run_id = :run""",
    ),
}


def add_history(capture, names):
    """Clones one real run: its row, its tags, and its materializations and checks less their metadata."""
    history, names = settings.home() / "dagster/history", list(enumerate(names))
    with closing(sqlite3.connect(history / "runs.db")) as runs:
        ((run,),) = runs.execute("select run_id from runs where partition = ?", [capture])
    for file, statements in _CLONED.items():
        with closing(sqlite3.connect(history / file)) as database, database:
            database.execute("pragma cache_size = -500000")
            database.execute("create temp table names (n, name)")
            database.executemany("insert into names values (?, ?)", names)
            for statement in statements:
                database.execute(statement, {"run": run, "capture": capture, "size": len(names)})


def pages(size):
    """Each with its path, and words that it shows once it has its answer."""
    return {
        "the catalog asset": ("/assets/catalog", "held_with_contact_sheets"),
        "the list of assets": ("/assets", "raw_captures"),
        "the graph of assets": ("/assets/episodes?view=lineage", "annotations"),
        "the runs": ("/runs", "process_capture"),
        "an asset's partitions": ("/assets/episodes?view=partitions", f"Materialized ({size + 1})"),
        "an asset's checks": ("/assets/episodes?view=checks", "semantic"),
        "the sensors": ("/automation", "inbox_sensor"),
    }


def visit(size):
    """Yields each page, the seconds until it showed its answer, and its slowest GraphQL query with its seconds."""
    from playwright.sync_api import Error, sync_playwright

    def answers():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    (port,), home = free_ports(1), settings.home() / "dagster"
    command = [sys.executable, "-m", "dagster_webserver", "-m", "egodata_assets.definitions", "-h", "127.0.0.1"]
    environment = os.environ | {"DAGSTER_HOME": str(home)}
    server = running([*command, "-p", str(port)], home / "ui.log", SIGTERM, env=environment, cwd=home)
    with server, sync_playwright() as playwright:
        wait_for(answers, 300, "the UI")
        browser = playwright.chromium.launch(executable_path=prerequisites.chromium(playwright), args=["--disable-gpu"])
        for name, (path, words) in pages(size).items():
            page, asked, began_s = browser.new_page(viewport={"width": 1400, "height": 900}), {}, time.perf_counter()
            page.on("request", lambda each, asked=asked: asked.update({each: None} if "graphql" in each.url else {}))
            for event in ("requestfinished", "requestfailed"):
                page.on(event, lambda each, asked=asked: each in asked and asked.update({each: each.timing}))
            try:
                page.goto(f"http://127.0.0.1:{port}{path}")
                page.get_by_text(words).first.wait_for(timeout=LONGEST_WAIT_S * 1000)
                shown_s = time.perf_counter() - began_s
            except Error:
                shown_s = None
                page.screenshot(path=home / f"{name}.png")
            first = list(asked)
            while not all(map(asked.get, first)) and time.perf_counter() - began_s < LONGEST_WAIT_S:
                page.wait_for_timeout(200)
            took_s = {each: asked[each]["responseEnd"] / 1000 if asked[each] else float("inf") for each in first}
            slowest = max(first, key=took_s.get)
            yield name, shown_s, slowest.post_data_json["operationName"], took_s[slowest]
            page.close()
        browser.close()


def main(size):
    shown = []
    for name, shown_s, query, query_s in visit(size):
        when = f"shown in {shown_s:.1f} s" if shown_s else f"NOT SHOWN in {LONGEST_WAIT_S} s"
        print(f"  UI, {name}: {when}; its slowest query, {query}, took {query_s:.1f} s", flush=True)
        shown.append(shown_s)
    return all(shown)


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1])))
