"""Browse: filters, counts and searches, and edits of a selection."""

import re
from urllib.parse import urlencode

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from egodata_assets import catalog
from egodata_assets.capture import ledger
from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.core.records.edits import Edit
from egodata_assets.core.records.time import Interval
from egodata_assets.operations.browse.facets import histogram, in_range
from egodata_assets_tests import factories as make
from egodata_assets_tests.sources.lerobot_sets import CAMERA, FPS, Draft, vector
from egodata_assets_tests.web.serving import served

MARKUP = "<img src=x onerror=alert(1)> `egodata run`"
STEPS = 90


@pytest.fixture
def take(platform, tmp_path):
    """Ingests a video at 10 Hz with an episode for each task, each a second longer than the one before."""
    platform.program(privacy={"redact": []}, export={"width": 128, "height": 96, "fps": 10}, source_rate_hz=10)

    def ingest(name, *tasks, allow=True, **keys):
        ends = np.cumsum([0, *range(1, len(tasks) + 1)]).tolist()
        episodes = [{"start_s": ends[n], "end_s": ends[n + 1], "task": task} for n, task in enumerate(tasks)]
        first, manifest = 1000 * len(list(tmp_path.glob("*/take.mp4"))), {"id": name, "episodes": episodes} | keys
        folder = make.capture_folder(tmp_path / name, manifest, frames=10 * ends[-1], fps=10, first=first)
        return platform.ingest(folder, allow)

    return ingest


@pytest.fixture
def app(take, platform, tmp_path):
    take("kitchen", "Wipe the table", "Wipe the table", "Pour water", contributor="Mo", site="Oslo")
    take("garage", "Wiping a bench", MARKUP, contributor="Li", site="Lima")
    take("unlicensed", "Pour water", allow=False, contributor="Li")
    platform.ingest(make.truncate(make.video(tmp_path / "broken.mp4", first=9000)), id="broken")
    with served() as app:
        yield app


def view(app, *pairs, **filters):
    return app.get("/browse", view=urlencode([*pairs, *filters.items()]))


def names(answer):
    return [card["episode"] or card["capture"] for card in answer["cards"]]


def counts(answer, facet):
    return {row["value"]: row["count"] for row in answer["summary"]["facets"][facet]["values"]}


def tasks(platform, capture):
    return [episode.task for episode in platform.judge(capture).episodes]


def edit(app, action, selection, state="done", **values):
    asked = {"action": action, "selection": selection} | values
    preview = app.post("/edits/preview", asked)
    app.finish(app.post("/edits/apply", asked | {"digest": preview["digest"], "why": "a test"}), state)
    return preview


def test_filters_narrow_the_cards_and_each_count_leaves_out_its_own_filter(app):
    assert counts(view(app), "status") == {"ready": 5, "blocked": 1, "held": 1}
    assert names(view(app, status="held")) == ["broken"]

    by_li = view(app, contributor="Li", sort="-length")
    assert names(by_li)[0] == "garage.001"
    assert counts(by_li, "contributor") == {"Mo": 3, "Li": 3, "": 1}
    assert counts(by_li, "status") == {"ready": 2, "blocked": 1}
    assert by_li["summary"]["length_s"] == 4

    assert view(app, ("key.site", "Oslo"), ("key.site", "Lima"), length="2..")["total"] == 3
    assert sorted(names(view(app, ("key.Site", "")))) == ["broken", "unlicensed.000"]
    assert sorted(names(view(app, q="wipes"))) == ["garage.000", "kitchen.000", "kitchen.001"]
    assert sorted(names(view(app, q="LIMA"))) == ["garage.000", "garage.001"]
    assert view(app, q="table water")["total"] == view(app, q=".*")["total"] == 0
    for query, cause in (("stauts=held", "status"), ("length=long", "not a range"), ("sort=size", "sorted")):
        assert cause in app.get("/browse", 400, view=query)["error"]


def test_a_version_gives_its_episodes_and_their_splits(app, platform):
    released = {episode.id: str(episode.split) for episode in platform.export(version="1").result.plan.episodes}

    answer = view(app, release="ego@1")

    assert {card["episode"]: card["split"] for card in answer["cards"]} == released
    assert len(released) == 5
    assert "no release ego@2" in app.get("/browse", 409, view="release=ego@2")["error"]


@given(st.lists(st.floats(0, 1e5) | st.sampled_from([0.1, 0.3, 2.0, 15.0]), min_size=1, max_size=30), st.booleans())
def test_a_bar_filters_to_exactly_what_it_counts(lengths, is_share):
    values = np.array([*lengths, np.nan]) / (max(*lengths, 1) if is_share else 1)

    bins = histogram(values, is_share=is_share)

    assert sum(bar.count for bar in bins) == len(lengths)
    assert [bar.count for bar in bins] == [in_range(values, bar.range, "length").sum() for bar in bins]


def test_the_catalog_in_memory_follows_the_lake(app, take, platform, lake):
    catalog.snapshot(lake)
    assert view(app)["total"] == 7
    take("attic", "Dust"), take("zoo", "Feed"), platform.amend("garage", {"site": "Quito"})

    assert names(view(app, q="quito")) == ["garage.000", "garage.001"]
    assert catalog.read(lake)["id"].to_list() == ["attic", "broken", "garage", "kitchen", "unlicensed", "zoo"]
    catalog.snapshot(lake)
    assert view(app)["total"] == 9


def test_a_search_of_pictures_that_are_not_indexed_can_still_be_narrowed(app):
    answer = view(app, like="kitchen.001", contributor="Mo")

    assert (answer["total"], answer["summary"]["search"]["to_embed"]) == (0, 1)
    assert counts(answer, "contributor") == {"Mo": 3, "Li": 3, "": 1}
    assert answer["summary"]["titles"] == {"like": "kitchen.001"}


def test_rewording_one_episode_leaves_its_neighbour_with_the_same_task(app, platform):
    edit(app, "reword", {"cards": [["kitchen", "kitchen.001"]]}, task="Dry it", old=["Wipe the table"])
    assert tasks(platform, "kitchen") == ["Wipe the table", "Dry it", "Pour water"]

    preview = edit(app, "reword", {"view": "contributor=Mo"}, task="Clean", old=["Wipe the table", "Dry it"])

    assert preview["count"] == 2
    assert tasks(platform, "kitchen") == ["Clean", "Clean", "Pour water"]


def test_a_wording_that_one_episode_is_given_does_not_undo_its_neighbours_rewording(app, platform):
    edit(app, "reword", {"cards": [["kitchen", "kitchen.002"]]}, task="Fill a glass", old=["Pour water"])
    edit(app, "reword", {"cards": [["kitchen", "kitchen.000"]]}, task="Pour water", old=["Wipe the table"])

    assert tasks(platform, "kitchen") == ["Pour water", "Wipe the table", "Fill a glass"]


def test_rewording_shows_the_other_parts_that_it_changes_and_the_episodes_that_it_cannot(take, platform, lake):
    take("kitchen", "Wipe", "Wipe", "Wipe")
    Reviewer(lake, "kitchen", "Rae", "A face").mark("cut", Interval(start_ns=42 * 10**8, end_ns=46 * 10**8), None, None)
    platform.label("kitchen", [{"layer": "task", "text": "Wipe", "start_s": 0, "end_s": 1}])
    chosen = {"cards": [["kitchen", "kitchen.000"], ["kitchen", "kitchen.002.cut1"]]}

    with served() as app:
        preview = edit(app, "reword", chosen, task="Dry", old=["Wipe"])

    assert [row["episode"] for row in preview["rows"]] == ["kitchen.002.cut1", "kitchen.002.cut2"]
    assert "1 unselected part" in preview["warnings"][0]
    assert list(preview["unchanged"].values()) == [1]
    assert tasks(platform, "kitchen") == ["Wipe", "Wipe", "Dry", "Dry"]


def test_rewording_everything_keeps_the_unseen_task_of_a_held_dataset_episode(platform, tmp_path):
    draft = Draft(lengths=(STEPS,))
    draft.remove(CAMERA)
    draft.add("observation.state", lambda row: [0.5, 0.5], vector(2))
    platform.program("teleop", source_rate_hz=FPS)
    platform.ingest(draft.write(tmp_path / "lab"))
    everything = {"selection": {"view": ""}}

    with served() as app:
        assert counts(view(app), "status") == {"held": 1}
        assert app.post("/edits/wordings", everything) == []
        preview = app.post("/edits/preview", everything | {"action": "reword", "task": "Wave", "old": [""]})

    assert (preview["count"], list(preview["unchanged"].values())) == (0, [1])


def test_an_edit_is_refused_if_it_would_no_longer_do_what_was_shown(app, take, platform):
    everything = {"action": "drop", "selection": {"view": "q=pour", "count": 2}}
    confirmed = everything | {"digest": app.post("/edits/preview", everything)["digest"], "why": "Spilt"}
    platform.amend("kitchen", {"episodes.002.start_s": "4"})

    assert "changed since the preview" in app.finish(app.post("/edits/apply", confirmed), "failed")["message"]
    take("cellar", "Pour wine")
    assert "now has 3" in app.post("/edits/apply", confirmed, 409)["error"]
    assert view(app, status="dropped")["total"] == 0


def test_a_trim_is_previewed_applied_and_undone(platform, tmp_path, lake):
    def joints(row):
        return [np.interp(row, [47, 70], [0.5, 1.5]), np.interp(row, [47, 70], [0.3, -0.7])]

    draft = Draft(lengths=(STEPS,))
    draft.remove(CAMERA)
    draft.add("observation.state", joints, vector(2))
    draft.add("action", lambda row: joints(row + 1))
    draft.add("next.done", lambda row: row == STEPS - 1, vector(1, dtype="bool"))
    platform.program("teleop", source_rate_hz=FPS)
    platform.ingest(draft.write(tmp_path / "lab"))

    with served() as app:
        preview = edit(app, "trim", {"view": ""})
        (card,) = view(app)["cards"]
        assert [card["start_s"], card["start_s"] + card["length_s"]] == pytest.approx(preview["rows"][0]["after"])
        assert 4 < card["start_s"] <= 4.7
        assert not card["has_camera"]
        edit(app, "untrim", {"view": ""})
        assert view(app)["cards"][0]["length_s"] == STEPS / FPS


def test_a_person_finds_episodes_plays_one_and_acts_on_them(app, page, platform, lake):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(app.url)
    cards, dialog = (
        page.get_by_role("list", name="Episodes", exact=True).get_by_role("listitem"),
        page.get_by_role("dialog"),
    )
    expect(cards).to_have_count(7)
    expect(cards.get_by_text(MARKUP)).to_be_visible()

    page.get_by_role("group", name="Contributor").get_by_label("Mo").click()
    page.get_by_role("button", name=re.compile("^Length 3 s or more")).click()
    expect(cards).to_have_count(1)
    page.reload()
    cards.hover()
    expect(cards.locator("img")).to_have_js_property("naturalWidth", 128)
    expect(cards.locator("video")).to_have_js_property("paused", False)
    assert cards.locator("video").evaluate("video => video.currentTime") >= 3

    page.get_by_role("button", name="Remove the filter Length").click()
    expect(cards).to_have_count(3)
    cards.nth(0).get_by_role("checkbox").click()
    cards.nth(1).get_by_role("link").first.click(modifiers=["Shift"])
    page.get_by_role("button", name="Reword").click()
    expect(dialog.get_by_label("New task")).to_have_value("Wipe the table")
    dialog.get_by_label("New task").fill("Clean the table")
    dialog.get_by_role("button", name="Reword 2 episodes").click()
    expect(cards.get_by_text("Clean the table")).to_have_count(2)

    page.get_by_role("button", name="Select all").click()
    cards.nth(0).get_by_role("checkbox").click()
    page.get_by_role("button", name="Drop", exact=True).click()
    expect(dialog.get_by_role("listitem")).to_have_count(2)
    dialog.get_by_label("Why").fill("Too dark")
    dialog.get_by_role("button", name="Drop 2 episodes").click()
    expect(cards.get_by_text("dropped", exact=True)).to_have_count(2)
    assert tasks(platform, "kitchen") == ["Clean the table"]
    assert {(e.by, e.why) for e in lake.history(ledger.edits("kitchen"), Edit)[1:]} == {("Ada", "Too dark")}

    page.get_by_role("group", name="Status").get_by_label("Dropped").click()
    expect(cards).to_have_count(2)
    page.get_by_role("button", name="Select all").click()
    page.get_by_role("button", name="Restore").click()
    dialog.get_by_label("Why").fill("Light enough")
    dialog.get_by_role("button", name="Restore 2 episodes").click()
    expect(page.get_by_text("No episode fits")).to_be_visible()

    page.get_by_role("button", name="Clear the filters").click()
    page.get_by_role("searchbox").fill("bench")
    expect(cards).to_have_count(1)
    cards.get_by_role("checkbox").click()
    page.get_by_role("button", name="Send to review").click()
    dialog.get_by_role("textbox").fill("Is that a bench?")
    dialog.get_by_role("button", name="Send 1 episode").click()
    expect(page.get_by_text("Sent 1 episode to review.")).to_be_visible()
    assert [url for url in asked if not url.startswith((app.url, "data:"))] == []
