"""How quickly the web app shows and filters a lake of 100,000 episodes, in Chromium. `make browsing` runs it.

    python -m benchmarks.browsing [EPISODES]

Eight real G1 episodes go through the pipeline. Each clone is a capture of its own, with one of those clips, and with
a seeded task, contributor, site, score and split. Every count on the page is compared with what was seeded.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

from benchmarks.real_clips import SAMPLES
from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.ingest import discover
from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.intake import receive
from egodata_assets.core.lake import Step, open_lake
from egodata_assets.core.lake.checksums import json_with_checksum
from egodata_assets.core.records.release import Contents, History, PinnedCapture, ReleasedEpisode, Split
from egodata_assets.core.records.rights import Right
from egodata_assets.core.records.rows import Rows
from egodata_assets.curation import score_table
from egodata_assets.operations.releases import BuildOptions
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.release import plan_tables
from egodata_assets.release.versions import ReleaseName, save_outline
from egodata_assets_tests import prerequisites
from egodata_assets_tests.servers import free_ports, running

DATASET, MODELS, RUNS = SAMPLES / "robot/g1_bottle_40", 8, 5
FIRST_SCREEN_S, FILTER_S = 1.5, 0.3
VERSION = ReleaseName("teleop", "1.0.0")
THINGS = ("bottle", "cup", "sponge", "towel", "bowl", "spoon", "box", "brush", "lid", "can")
# Resolves with the page's own clock, at the frame after which the count and the visible pictures are there.
SHOWN = """async ([heading, withPictures]) => {
  const frame = () => new Promise(requestAnimationFrame);
  const visible = () => [...document.querySelectorAll("li img")].filter((image) => image.y < innerHeight);
  const count = () => document.querySelector("main h2:not(dialog *)")?.textContent;
  const isShown = () => count() === heading && !document.querySelector("[inert]")
    && (!withPictures || (visible().length >= 4 && visible().every((image) => image.naturalWidth)));
  while (!isShown()) {
    await frame();
    if (performance.now() - (window.askedAt ?? 0) > 30000) throw new Error(`It never showed ${heading}`);
  }
  await frame();
  return (performance.now() - (window.askedAt ?? 0)) / 1000;
}"""
NOTE_EACH_ACTION = """for (const kind of ["click", "input"])
  addEventListener(kind, () => (window.askedAt = performance.now()), true);"""


def seeded(size):
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "id": [f"k{number:07d}" for number in range(size)],
            "model": np.arange(size) % MODELS,
            "task": [f"Put the {THINGS[n % 10]} on shelf {n // 10}" for n in random.zipf(1.3, size) % 500],
            "contributor": [f"operator-{n}" for n in random.integers(0, size // 20, size)],
            "site": [f"site-{n}" for n in random.integers(0, 12, size)],
            "score": random.beta(5, 2, size).round(4),
            "split": random.choice(list(map(str, Split)), size, p=[0.8, 0.1, 0.1]),
        }
    )


def fill(lake, truth):
    """Write each clone's records, the catalog, the scores and one version."""
    root, rights = Path(lake.store.url()), Overrides(rights=dict.fromkeys(Right, True))
    arrivals = discover.find(str(DATASET), lake.store.url()).arrivals[:MODELS]
    states = [
        CaptureRun(lake, user_programs(), receive(lake, arrival, rights, "Robin").id).state for arrival in arrivals
    ]
    planned, models = BuildOptions().start(lake, VERSION).planned, catalog.snapshot(lake)[1]
    texts = [state.model_dump_json() for state in states]
    for name, model in truth.select("id", "model").iter_rows():
        text = (
            texts[model].replace(f'"id":"{states[model].id}"', f'"id":"{name}"').replace(states[model].public_id, name)
        )
        for log, data in ((ledger.states(name), json_with_checksum(text.encode())), (ledger.revisions(name), b"")):
            (root / log).mkdir(parents=True)
            (root / lake.numbered(log, 1)).write_bytes(data)
    episode = pl.col("episode_rows").list.first().struct.with_fields(id=pl.col("id") + ".000", task="task")
    keys = pl.struct("id", "program", "contributor", "site", dataset=pl.lit("g1_bottle")).struct.json_encode()
    rows = truth.join(models.drop("id").with_row_index("model"), "model", maintain_order="left")
    rows = rows.with_columns(episode_rows=pl.concat_list(episode), keys=keys, public_id="id").select(catalog.ALL)
    catalog.write_table(lake, lake.numbered(catalog.SNAPSHOTS, 2, ".parquet"), rows.cast(catalog.SCHEMA))

    (program,) = score_table.by_program(lake, user_programs(), models)
    measured = program.table(store=False).select("program", "unscored", "peers", "reasons", "measures")
    scores = truth.join(measured.with_row_index("model"), "model").with_columns(episode=pl.col("id") + ".000")
    (program,) = score_table.by_program(lake, user_programs())
    catalog.write_table(lake, program.key, scores.select(tuple(score_table.SCHEMA)))

    plan, names = planned.plan, truth.select(capture="id", split="split")
    captures = plan.captures.table.head(1).drop("id").join(truth.select("id"), how="cross")
    episodes = plan.episodes.table.head(1).drop("capture", "split").join(names, how="cross")
    clones = {
        "captures": Rows.in_table(PinnedCapture, captures),
        "episodes": Rows.in_table(ReleasedEpisode, episodes.with_columns(id=pl.col("capture") + ".000").sort("split")),
    }
    rest = {"spec": {}, "written": {}, "leakage": planned.leakage, "history": History(), "limitations": ()}
    contents = Contents(plan=plan_tables.stored(lake, plan.model_copy(update=clones)), **rest)
    step = Step("release", 1, {"plan": plan.digest})
    save_outline(lake, lake.commit(VERSION.record, step, Contents, lambda _: contents))


def heading(truth, *filters):
    count = len(truth.filter(True, *filters))
    return f"{count:,} episode{'s' * (count != 1)}"


def filter_times(page, truth):
    """Add one filter after another, as a person narrows a view, and yield how long each took to answer."""
    sidebar, task = page.get_by_role("complementary", name="Filters"), truth["task"].mode()[0]
    is_train, has_word, is_task = pl.col("split") == "train", pl.col("task").str.contains("cup"), pl.col("task") == task
    is_good, at_site = pl.col("score") >= 0.95, pl.col("site") == "site-3"

    def shown(*filters):
        return page.evaluate(SHOWN, [heading(truth, *filters), False])

    sidebar.get_by_label("Train").click()
    yield "a split", shown(is_train)
    page.get_by_role("button", name="Score 0.95 or more").click()
    yield "a bar of the scores", shown(is_train, is_good)
    sidebar.get_by_label("Filter by a manifest key").select_option("site")
    sidebar.get_by_role("group", name="site").get_by_role("button").click()
    page.get_by_role("dialog").get_by_label("site-3").click()
    yield "a manifest key", shown(is_train, is_good, at_site)
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Clear", exact=True).click()
    yield "no filter again", shown()
    page.get_by_role("searchbox").fill("cups")
    page.keyboard.press("Enter")
    yield "a word", shown(has_word)
    sidebar.get_by_label(task).click()
    yield "a task", shown(has_word, is_task)


def measure(url, truth, started_s):
    times = {}
    with sync_playwright() as playwright:
        chromium = prerequisites.chromium(playwright)
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic", "--disable-gpu"])
        for run in range(RUNS + 1):
            page = browser.new_page(viewport={"width": 1280, "height": 800})  # with an empty cache
            page.add_init_script(NOTE_EACH_ACTION)
            # Another order each time, so that the server has none of the pictures ready.
            sort = ("name", "-name", "score", "-score", "task", "-task")[run]
            page.goto(f"{url}/browse?sort={sort}", wait_until="commit")
            first_s = page.evaluate(SHOWN, [heading(truth), True])
            if run:
                times.setdefault("the first screen", []).append(first_s)
            else:
                print(f"From the start of the server to its first screen: {time.monotonic() - started_s:.1f} s")
            for name, seconds in filter_times(page, truth):
                times.setdefault(name, []).append(seconds)
            page.close()
    return times


def main(size):
    truth = seeded(size)
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(EGODATA_HOME=home, EGODATA_LAKE=f"{home}/lake")
        with open_lake() as lake:
            fill(lake, truth)
        (port,), log, started_s = free_ports(1), Path(home, "server.log"), time.monotonic()
        with running([sys.executable, "-m", "egodata_assets.cli.main", "review", "--port", str(port)], log) as server:
            while "Reviewing" not in log.read_text():
                assert server.poll() is None, log.read_text()
                time.sleep(0.05)
            times = measure(f"http://127.0.0.1:{port}", truth, started_s)
            peak_kb = int(Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    for name, seconds in times.items():
        print(f"{name:22} median {statistics.median(seconds) * 1000:5.0f} ms, slowest {max(seconds) * 1000:5.0f} ms")
    print(f"The server's peak memory: {peak_kb / 1024:,.0f} MB")
    limits = dict.fromkeys(times, FILTER_S) | {"the first screen": FIRST_SCREEN_S}
    return any(statistics.median(seconds) > limits[name] for name, seconds in times.items())


if __name__ == "__main__":
    if not DATASET.is_dir():
        sys.exit(f"It needs the G1 episodes in {DATASET}. Set EGODATA_SAMPLES.")
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 100_000))
