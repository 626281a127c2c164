"""The lists of held captures and of waiting uploads, and their next steps."""

import os

import pytest
from playwright.sync_api import expect

from egodata_assets.capture import ledger
from egodata_assets.core.records.release import Excluded
from egodata_assets.operations.held.units import CHECKS_BY_UNIT
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release.delivery.evidence import exclusion_reason
from egodata_assets.reports.funnel import Funnel
from egodata_assets.stages import all_gates
from egodata_assets_tests import factories as make
from egodata_assets_tests.sources.lerobot_sets import CAMERA, FPS, Draft, vector
from egodata_assets_tests.web.serving import served


@pytest.fixture
def take(platform, tmp_path):
    """Ingests a tiny video under an id."""
    small = {"export": {"width": 128, "height": 96}, "privacy": {"redact": []}}
    platform.program("ego", **small)
    platform.program("strict", extends="ego", required_metadata=["session"])

    def ingest(capture, manifest=None, allow=True, **video):
        folder = make.capture_folder(tmp_path / capture, {"id": capture} | (manifest or {}), **video)
        return platform.ingest(folder, allow)

    return ingest


@pytest.fixture
def played(platform, tmp_path):
    """Ingests a game session that `legal_actions` quarantines."""
    platform.program("game", game={"legal_commands": ["fire"]})
    return lambda capture, tick=100: platform.ingest(
        make.game_session(tmp_path / capture, 6, first_tick=tick), id=capture
    )


def causes_in(app, **params):
    return {cause["id"]: cause["count"] for cause in app.get("/held", **params)["causes"]}


def step(app, name, cause, status=200, **more):
    body = {"step": name, "cause": cause, "shown": app.get("/held", cause=cause)["shown"], "why": "Seen"} | more
    answer = app.post("/held/step", body, status)
    return app.finish(answer["job"]) if "job" in answer else answer


def state_of(lake, capture):
    return ledger.current_state(lake, capture)[1]


def test_a_person_clears_the_held_list_and_finds_a_settled_capture_again(take, played, lake, home, page):
    take("gap", {"outcome": "success"}, pts=[*range(30), *range(60, 90)])
    played("a"), played("b", 200)
    take("unnamed", {"program": "strict", "task": "Run `egodata run`"}, first=300)
    os.utime(make.video(home / "lake/inbox/monday/take.mp4", 4, first=400), (0, 0))
    dialog, card = page.get_by_role("dialog"), page.get_by_role("article")

    def confirm(name):
        dialog.get_by_label("Reason").fill("Run `egodata run` <b>now</b>")
        dialog.get_by_role("button", name=name).click()

    with served() as app:
        page.goto(f"{app.url}/held?cause=check:longest_gap")
        expect(card).to_contain_text("Value1.033 sLimit0.5 s")
        page.wait_for_function("() => document.querySelector('[data-fault=true] img')?.naturalWidth > 0")
        card.get_by_role("button", name="Keep the good part").click()
        confirm("Keep")
        expect(page.get_by_text("None is left here")).to_be_visible()

        page.get_by_role("link", name="Required metadata").first.click()
        expect(card).to_contain_text("Run `egodata run`")  # its task, which stays text
        expect(card.get_by_role("link", name="the manifest editor")).to_have_attribute(
            "href", "/captures/unnamed?tab=manifest"
        )
        card.get_by_role("button", name="Fill in metadata").click()
        dialog.get_by_label("Session").fill("s-1")
        confirm("Fill in")
        expect(dialog).to_be_hidden()

        page.get_by_role("link", name="Legal actions").first.click()
        page.get_by_role("group", name="For the whole group").get_by_role("button", name="Let it pass").click()
        confirm("Let them pass (2)")
        expect(page.get_by_role("heading", name="Nothing is held")).to_be_visible()
        page.get_by_label("Find a capture").fill("b")
        expect(card).to_contain_text("Ada let legal actions pass")
        expect(card).to_contain_text("“Run `egodata run` <b>now</b>”")
        card.get_by_role("button", name="Take back").click()
        confirm("Take back")
        expect(card.get_by_role("button", name="Reject")).to_be_visible()

        page.get_by_role("tab", name="Inbox").click()
        expect(page.get_by_role("row", name="monday")).to_contain_text("Its manifest has not arrived")
        page.get_by_role("link", name="Ingest it as it is").click()
        page.get_by_role("button", name="Look inside").click()
        page.get_by_role("button", name="Ingest 1 recording").click()
        expect(page.get_by_text("1 capture passed, but cannot be released")).to_be_visible()
        assert app.get("/inbox")["uploads"] == []

    kept = [(e.bounds.start_ns // 10**8, e.bounds.end_ns // 10**8, e.outcome) for e in state_of(lake, "gap").episodes]
    assert kept == [(0, 9, "unknown"), (20, 30, "success")]  # the gap begins at frame 29
    assert state_of(lake, "unnamed").manifest.session == "s-1"
    assert [state_of(lake, capture).disposition.holds for capture in "ab"] == [False, True]


def test_a_step_reaches_only_the_states_that_were_shown(played, platform, lake):
    played("a"), played("b", 200)
    with served() as app:
        shown = app.get("/held")["shown"]
        platform.amend("b", {"task": "Changed meanwhile"}), platform.judge("b")
        step(app, "reject", "check:legal_actions", 400, shown={"a": shown["a"]}, why=" ")
        job = step(app, "reject", "check:legal_actions", shown=shown)

        assert job["message"] == "Rejected a."
        assert job["errors"] == ["b is left as it was. It has changed since it was shown. Look at it again."]
        assert causes_in(app) == {"check:legal_actions": 1, "settled": 1}
        (item,) = app.get("/held", capture="b")["items"]
        assert item["program_file"]["keys"] == ["game.legal_commands", "streams.actions.ranges"]
        assert item["program_file"]["path"] == str(platform.home / "programs/game.yaml")


def test_what_passes_and_cannot_be_released_is_listed_and_a_no_is_kept_out_of_the_group(take, platform, lake, tmp_path):
    platform.program("faces", extends="ego", privacy={"redact": ["faces"]})  # with no model, nothing can look
    take("ungranted", allow=False, frames=4), take("said-no", {"publish": "no"}, False, frames=4, first=50)
    take("unchecked", {"program": "faces"}, frames=4, first=100)
    take("unnamed", {"program": "strict"}, frames=4, first=150)
    platform.receive(make.video(tmp_path / "new.mp4", 4, first=200))

    with served() as app:
        assert causes_in(app) == {"check:required_metadata": 1, "rights": 1, "refused": 1, "unchecked": 1, "run": 1}
        assert list(app.get("/held", cause="rights")["shown"]) == ["ungranted"]
        assert app.get("/held", cause="unchecked")["items"][0]["frames"] == []
        assert "must be mended" in step(app, "pass", "check:required_metadata", 400)["error"]
        assert "Nothing changed" in step(app, "amend", "check:required_metadata", 400, values={"session": ""})["error"]

        step(app, "amend", "check:required_metadata", values={"program": "ego"})
        step(app, "waive", "unchecked")
        app.finish(app.post("/run"))

        assert causes_in(app) == {"rights": 1, "refused": 1, "settled": 1}
    assert state_of(lake, "unchecked").privacy.waived == {"faces": "Ada"}


def test_a_copy_of_withdrawn_footage_and_a_required_review_each_have_their_step(take, platform, lake, tmp_path):
    platform.program("checked", extends="ego", review={"required": "sample"})
    take("sampled", {"program": "checked"}, frames=4, first=100), take("original", frames=4)
    make.video(tmp_path / "copy/take.mp4", 4), make.video(tmp_path / "copy/other.mp4", 4, first=50)
    make.with_manifest(
        tmp_path / "copy", id="copy", streams={"head": {"path": "take.mp4"}, "side": {"path": "other.mp4"}}
    )
    platform.ingest(tmp_path / "copy")

    with served() as app:
        app.finish(
            app.post("/rights", {"captures": ["original"], "action": "withdraw", "rights": ["deliver"], "why": "Asked"})
        )
        assert causes_in(app) == {"refused": 1, "copy": 1, "review": 1}
        stopped = dict(Funnel(lake, user_programs()).table.filter(episodes=1).select("capture", "reason").iter_rows())
        assert (stopped["original"], stopped["copy"]) == (
            "rights",
            "a right to matching footage was withdrawn or refused",
        )
        step(app, "detach", "copy")

        assert causes_in(app) == {"refused": 1, "review": 1}


def test_a_release_says_that_a_copy_was_dropped_and_not_that_it_lacks_a_right():
    tie = "it has the same video as a capture in which a person dropped an episode. If this one should stay, run: …"
    assert exclusion_reason(Excluded(capture="a", code="rights", reason=tie)) == "A person dropped matching footage"
    both = Excluded(capture="a", code="rights", reason=f"{tie}; the right to deliver was not granted")
    assert exclusion_reason(both) == "A right that the program needs is absent"


def test_every_check_that_is_given_a_unit_exists():
    assert {name for names in CHECKS_BY_UNIT.values() for name in names} <= {gate.name for gate in all_gates()}


def test_an_imported_episode_cannot_be_recorded_again_and_a_grant_beyond_its_licence_is_warned_of(
    platform, played, tmp_path
):
    platform.program("teleop", source_rate_hz=FPS, required_metadata=["site"])
    draft = Draft(lengths=(8,))
    draft.remove(CAMERA)
    draft.add("observation.state", lambda row: [row / 2, -row / 3], vector(2))
    root = draft.write(tmp_path / "lab")
    (root / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    imported = platform.ingest(root, False, dataset="lab").id
    played("own")

    def offered(capture):
        (item,) = (each for each in app.get("/held", capture=capture)["items"] if each["cause"].startswith("check:"))
        return {"repeat", "reject"}.intersection(item["steps"])

    def warnings(right):
        job = app.finish(app.post("/rights", {"captures": [imported], "action": "grant", "rights": [right]}))
        return [text for text in job["warnings"] if "cc-by-nc-4.0" in text]

    with served() as app:
        assert (offered(imported), offered("own")) == ({"reject"}, {"reject", "repeat"})
        assert [app.get("/episode", capture=each)["is_imported"] for each in (imported, "own")] == [True, False]
        assert warnings("retain") == []
        (warning,) = warnings("commercial_train")
        assert warning.endswith("It gets commercial_train on your word alone.")


def test_the_folders_of_a_dataset_in_the_inbox_wait_as_one(home):
    Draft().write(home / "lake/inbox/lab/arm")

    with served() as app:
        assert [(upload["name"], upload["needs_manifest"]) for upload in app.get("/inbox")["uploads"]] == [
            ("lab/arm", True)
        ]
