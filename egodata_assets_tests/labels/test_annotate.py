"""`egodata annotate`: proposals, what people decided about them, and what reaches a model or a release."""

import numpy as np
import polars as pl
import pytest

from benchmarks.steps import matches, record_take
from egodata_assets.capture.privacy.review import Reviewer
from egodata_assets.cli.sorting import PROGRAM
from egodata_assets.core.records.time import Interval
from egodata_assets.labels.steps.annotating import Annotator
from egodata_assets.labels.steps.endpoint import Endpoint
from egodata_assets.pipeline.run import user_programs
from egodata_assets.sources.recorders.sorting.recorder import takes_of
from egodata_assets_tests import factories as make
from egodata_assets_tests import models, prerequisites
from egodata_assets_tests.labels.chat_server import chat_server, completion, step
from egodata_assets_tests.privacy.lakes import contents_of

pytestmark = pytest.mark.usefixtures("without_runs")
KEY = "sk-test-0123456789"


def swinging(frame):
    """A white square that crosses the picture once a second, and stops at each side."""
    picture, left = np.full((48, 64, 3), 40, np.uint8), 20 - 20 * np.cos(np.pi * frame / 20)
    columns = np.arange(64)
    picture[12:36] += (200 * np.minimum(columns - left, left + 22 - columns).clip(0, 1)).astype(np.uint8)[:, None]
    return picture


@pytest.fixture
def take(platform, tmp_path):
    """The capture `k1`, whose three steps begin at 0, 1 and 2 s."""
    platform.program(privacy={"redact": []}, export={"width": 64, "height": 48, "fps": 20})
    platform.ingest(make.video(tmp_path / "take.mp4", 60, 20, size=(64, 48), draw=swinging), id="k1", contributor="c1")


@pytest.fixture
def chat():
    with chat_server(step("push the block")) as server:
        yield server


@pytest.fixture
def annotate(egodata, take, chat):
    def run(*options, status=0):
        (capture,) = egodata("annotate", "--endpoint", chat.url, "--json", *options, status=status).json["captures"]
        return capture["steps"]

    return run


def subtasks_in(platform, release):
    path = platform.folder(release) / "labels/train/subtask.parquet"
    return pl.read_parquet(path).sort("start_ns") if path.exists() else pl.DataFrame({"text": []})


def test_a_simulated_take_is_cut_at_its_true_phases(platform, egodata, tmp_path):
    user_programs().add(PROGRAM)
    true_s, _ = record_take(tmp_path / "take", *takes_of(50)[0])
    platform.ingest(tmp_path / "take")

    steps = egodata("annotate", "--json").json["captures"][0]["steps"]

    assert matches([row["start_s"] for row in steps[1:]], true_s, 0.3) == len(true_s) == len(steps) - 1
    assert [steps[n]["text"] for n in (2, 6)] == ["close the gripper", "open the gripper"]


def test_only_accepted_steps_reach_a_release(platform, egodata, annotate):
    first, *_ = steps = annotate()
    assert [row["start_s"] for row in steps] == pytest.approx([0, 1, 2], abs=0.11)
    assert {(row["origin"], row["status"], row["hindsight"], row["model"]) for row in steps} == {
        ("estimate", "proposed", True, "tiny.gguf")
    }
    egodata("labels", "accept", "k1", first["id"])
    one = platform.build(version="1")
    assert egodata("labels", "accept-steps", "--all", "--json").json[0]["accepted"] == 2

    assert subtasks_in(platform, one)["id"].to_list() == [first["id"]]
    assert "leaves out 2 proposed steps" in (platform.folder(one) / "README.md").read_text()
    assert subtasks_in(platform, platform.build(version="2"))["status"].to_list() == ["accepted"] * 3


def test_a_program_that_takes_estimates_has_them_in_the_loader_and_on_its_card(platform, annotate, chat):
    chat.replies[:] = step("push the block"), step("unclear"), step("pull the block")
    annotate("--take-estimates")

    release = platform.build()

    rows = platform.load(release)[0]["language_persistent"]
    assert [row["content"] for row in rows] == ["push the block", None, "pull the block"]
    card = (platform.folder(release) / "README.md").read_text()
    assert "3 model-labelled subtasks" in card and "2 named by tiny.gguf, 1 with no name" in card


def test_the_programs_that_come_to_take_estimates_by_extending_are_named(egodata, take):
    assert "now take estimates too: hands." in egodata("annotate", "--take-estimates").err


def test_a_rerun_asks_nothing_and_changes_nothing(egodata, annotate, chat):
    assert "3 requests to" in egodata("annotate", "--endpoint", chat.url, "--dry-run").out and not chat.requests
    steps = annotate()
    assert (annotate(), len(chat.requests)) == (steps, 3)
    assert egodata("annotate", "--json").json["captures"][0]["steps"] == steps  # with no model, its names stay


def test_another_model_replaces_open_proposals_and_the_first_can_return(annotate, chat):
    annotate("--model", "a")
    assert [row["model"] for row in annotate("--model", "b")] == ["b"] * 3
    assert ([row["model"] for row in annotate("--model", "a")], len(chat.requests)) == (["a"] * 3, 6)


def test_what_people_decided_stands_through_another_model(egodata, annotate, chat):
    first, second, third = annotate("--take-estimates")
    egodata("labels", "reject", "k1", first["id"])
    egodata("labels", "accept", "k1", second["id"], "--text", "slide it back")
    egodata("labels", "retract", "k1", third["id"], "--why", "no step")

    annotate("--model", "better", "--min-step-s", "1.5")

    rows = egodata("labels", "list", "--json").json
    assert [(row["text"], row["status"]) for row in rows] == [
        ("push the block", "rejected"),
        ("slide it back", "accepted"),
    ]
    assert len(chat.requests) == 3


def test_a_step_gives_way_to_a_persons_label_that_comes_later(platform, annotate):
    annotate("--take-estimates")
    platform.label("k1", "start_s,end_s,text\n0.2,1.3,lift\n")
    assert subtasks_in(platform, platform.build())["text"].to_list() == ["lift", "push the block"]
    assert [row["start_s"] for row in annotate()] == pytest.approx([1.3, 2], abs=0.11)


def test_steps_with_no_name_can_be_named_in_a_sheet(egodata, take, tmp_path):
    egodata("annotate")
    egodata("labels", "list", "--csv", sheet := tmp_path / "steps.csv")
    pl.read_csv(sheet).with_columns(text=pl.Series(["lift", "", ""])).write_csv(sheet)
    egodata("labels", "import", sheet)
    rows = egodata("labels", "list", "--json").json
    assert [(row["origin"], row["status"]) for row in rows] == [
        ("human_label", "unreviewed"),
        *[("estimate", "proposed")] * 2,
    ]


def test_a_proposal_that_a_new_guideline_lacks_holds_no_episode(platform, egodata, annotate):
    first, *_ = annotate("--take-estimates")
    platform.guideline(1, ontology={"subtask": ["slide", "lift"]})
    assert platform.judge("k1").episodes[0].review.verdict == "unverified"
    assert "not in the ontology" in egodata("labels", "accept", "k1", first["id"], status=2).err
    assert egodata("labels", "accept-steps", "k1", "--json").json[0]["accepted"] == 0


def test_a_name_waits_once_what_it_was_made_from_is_hidden(platform, egodata, annotate, chat):
    annotate("--take-estimates")
    egodata("privacy", "hide", "k1", "--during", "0:0.95", "--why", "a letter")
    assert [entry.status for entry in platform.standings("k1")] == ["proposed", "unreviewed", "unreviewed"]
    chat.requests.clear()
    assert {row["status"] for row in annotate()} == {"unreviewed"}
    assert [np.ptp(picture) < 10 for picture in chat.pictures()] == [True] * 3 + [False] * 6


def test_no_name_is_proposed_if_its_frames_are_hidden_meanwhile(platform, egodata, annotate, chat, monkeypatch):
    propose = Annotator.propose

    def hide_first(*arguments):
        Reviewer(platform.lake, "k1", "Rae", "a letter").mark("hide", Interval(start_ns=0, end_ns=10**8), None, None)
        platform.judge("k1")
        return propose(*arguments)

    annotate("--take-estimates", "--model", "a")
    annotate("--model", "b")
    monkeypatch.setattr(Annotator, "propose", hide_first)
    rerun = egodata("annotate", "--endpoint", chat.url, "--model", "a", status=1)  # whose stored answers saw the letter
    assert "has changed meanwhile" in rerun.err
    assert [entry.status for entry in platform.standings("k1")] == ["proposed", "unreviewed", "unreviewed"]


def test_only_the_steps_of_the_selected_episodes_are_accepted(platform, egodata, tmp_path):
    platform.program(privacy={"redact": []}, export={"width": 64, "height": 48, "fps": 20})
    episodes = [{"start_s": 0, "end_s": 2, "task": "Wipe"}, {"start_s": 2, "end_s": 4, "task": "Dry"}]
    folder = make.with_manifest(tmp_path / "k2", id="k2", episodes=episodes)
    make.video(folder / "take.mp4", 80, 20, size=(64, 48), draw=swinging)
    platform.ingest(folder)
    egodata("annotate")
    egodata("labels", "accept-steps", "--where", "task=Dry")
    rows = egodata("labels", "list", "--json").json
    assert {(row["start_s"] > 1.9, row["status"]) for row in rows} == {(False, "proposed"), (True, "accepted")}


def test_a_model_sees_the_main_camera_wherever_the_program_lists_it(platform, egodata, chat, tmp_path):
    cameras = {"wrist": "wrist", "head": "main"}
    platform.program(privacy={"redact": []}, export={"width": 64, "height": 48, "fps": 20, "cameras": cameras})
    streams = {"head": "head.mp4", "wrist": {"path": "wrist.mp4", "clock": "head"}}
    folder = make.with_manifest(tmp_path / "k2", id="k2", streams=streams)
    make.video(folder / "head.mp4", 60, 20, size=(64, 48), draw=swinging)
    make.video(folder / "wrist.mp4", 60, 20, size=(64, 48), draw=lambda frame: 255 - swinging(frame))
    platform.ingest(folder)
    egodata("annotate", "--endpoint", chat.url)
    assert {np.median(picture) < 128 for picture in chat.pictures()} == {True}


def test_an_endpoint_off_this_machine_gets_nothing_without_vendor_access(egodata, annotate, chat):
    egodata("rights", "withdraw", "--capture", "k1", "vendor_access", "--why", "asked")
    assert "vendor_access" in egodata("annotate", "--endpoint", chat.url, "--remote", status=1).err
    assert not chat.requests
    assert len(annotate()) == 3


def test_a_run_that_is_interrupted_or_gets_garbage_loses_no_answer(egodata, annotate, chat, monkeypatch):
    chat.replies[:] = step("push the block"), completion("?")
    assert [row["text"] for row in annotate(status=1)] == ["push the block", "", ""]
    chat.replies[:], ask = [step("pull the block")], Endpoint.name
    chat.requests.clear()

    def ask_once(*arguments):
        if chat.requests:
            raise KeyboardInterrupt
        return ask(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Endpoint, "name", ask_once)
        egodata("annotate", "--endpoint", chat.url, status=130)
    assert [row["text"] for row in annotate()] == ["push the block", "pull the block", "pull the block"]
    assert len(chat.requests) == 2


def test_the_key_is_never_stored_and_erasure_takes_the_answers(egodata, annotate, home, monkeypatch):
    def stored(text):
        return any(text.encode() in data for data in contents_of(home).values())

    monkeypatch.setenv("EGODATA_API_KEY", KEY)
    annotate()
    egodata("fsck")
    assert stored("push the block") and not stored(KEY)
    egodata("erase", "--contributor", "c1", "--why", "asked", "--yes")
    assert not stored("push the block")


@pytest.mark.slow
def test_siglip_picks_the_term_that_fits_and_abstains_among_wrong_ones(platform, egodata, samples, with_models):
    platform.ingest(samples / "headworn/neon/scene.mp4")

    def names(terms):
        steps = egodata("annotate", "--terms", terms, "--min-step-s", "3", "--json").json["captures"][0]["steps"]
        return {row["text"] for row in steps}

    assert names("look at a phone in a room,wash a plate,fold a shirt") == {"look at a phone in a room"}
    assert names("ride a horse,wash a plate,fold a shirt") == {""}


@pytest.mark.slow
@pytest.mark.parametrize("terms", [(), ("--terms", "slide a square,pour tea")])
def test_smolvlm_names_a_step_on_this_machine(egodata, take, terms):
    folder = prerequisites.model(models.CAPTIONS)
    (row,) = egodata("annotate", "--model", folder, "--min-step-s", "3", "--json", *terms).json["captures"][0]["steps"]
    assert row["text"] in ["", *terms[1].split(",")] if terms else row["text"][0].isalpha()
    assert 0 < row["confidence"] < 1
