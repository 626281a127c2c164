"""The command `search`, with a SigLIP of a few random weights: these tests are about what may answer, not how well."""

import json
from pathlib import Path

import numpy as np
import pytest

from egodata_assets.core.lake import open_lake
from egodata_assets.core.models.image_text import ImageTextModel
from egodata_assets.curation.search import embeddings, index
from egodata_assets.maintenance.integrity import garbage
from egodata_assets.operations import rights
from egodata_assets.operations import search as operations
from egodata_assets.operations.processing import process_later
from egodata_assets_tests import factories as make
from egodata_assets_tests.harness import Platform
from egodata_assets_tests.web.serving import served

pytestmark = pytest.mark.usefixtures("without_runs")


@pytest.fixture(scope="session")
def tiny_siglip(tmp_path_factory):
    import tokenizers
    import torch
    import transformers

    torch.manual_seed(0)
    tower = {"hidden_size": 256, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    text = tower | {"vocab_size": 2, "max_position_embeddings": 4, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.SiglipConfig(text_config=text, vision_config=tower | {"image_size": 32})
    transformers.SiglipModel(config).save_pretrained(folder := tmp_path_factory.mktemp("siglip"))
    tokenizers.Tokenizer(tokenizers.models.WordLevel({"</s>": 0, "?": 1}, "?")).save(str(folder / "tokenizer.json"))
    return folder


@pytest.fixture
def embedded(tiny_siglip, home, monkeypatch):
    """The pictures that the model has been shown."""
    monkeypatch.setenv("EGODATA_IMAGE_TEXT_MODEL", str(tiny_siglip))
    shown, embed = [], ImageTextModel.embed_pictures

    def watched(model, pictures):
        shown.extend(pictures := list(pictures))
        return embed(model, pictures)

    monkeypatch.setattr(ImageTextModel, "embed_pictures", watched)
    return shown


@pytest.fixture
def take(platform, embedded, tmp_path):
    """Ingests three seconds at 10 Hz, which are three sampled frames."""

    def ingest(name, **keys):
        platform.program(privacy={"redact": []}, export={"width": 128, "height": 96, "fps": 10})
        first = 1000 * len(list(tmp_path.glob("*.mp4")))
        return platform.ingest(make.video(tmp_path / f"{name}.mp4", 30, 10, first=first), id=name, **keys)

    return ingest


def captures(result):
    return {moment["capture"] for moment in result.json}


def in_index(lake):
    return b"".join(lake.store.read(entry.key) for entry in lake.store.list(index.FOLDER))


def with_two_attempts(platform, capture):
    rows = "layer,kind,text,start_s,end_s\nepisode,attempt,,0,1.5\nepisode,attempt,,1.5,3\n"
    platform.label(capture, rows + "subtask,subtask,open the drawer,2,3\n")
    return platform.judge(capture).episodes


def test_a_label_is_found_and_nothing_is_embedded_twice(platform, take, egodata, embedded):
    take("take-one")
    first = egodata("search", "opens a drawer", "--json")
    _, second = with_two_attempts(platform, "take-one")

    again = egodata("search", "opens a drawer", "--json")

    assert "up to 3 frames of 1 capture" in first.err
    assert (len(embedded), again.err) == (3, "")
    best = again.json[0]
    assert best == {"episode": second.id, "capture": "take-one", "start_s": 2, "end_s": 3, "score": best["score"]}


def test_frames_that_barely_differ_are_skipped():
    grey, groups = np.full((96, 128, 3), 100, np.uint8), []
    with_object = grey.copy()
    with_object[40:48, 40:48] = 200
    pictures = {0: grey, 1: grey + 3, 2: with_object, 3: with_object, 5: with_object}  # step 4 is cut
    frames = (embeddings.RedactedFrame(step, 0, rgb) for step, rgb in pictures.items())
    assert len(list(embeddings._changed_pictures(frames, groups, 1, lambda _: None))) == 3
    assert groups == [[0, 1], [2, 3], [5]]


def test_an_interrupted_search_goes_on_where_it_stopped(lake, take, embedded, monkeypatch):
    take("take-one")
    monkeypatch.setattr(embeddings, "_FRAMES_PER_CHUNK", 2)
    embed, announced = embeddings.CaptureEmbeddings.embed, []

    def interrupted(*arguments):
        embed(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(embeddings.CaptureEmbeddings, "embed", interrupted)
        operations.search(lake, "a cup")

    assert [item.code for item in operations.search(lake, "a cup", embeds=False).unsearched] == ["not_embedded"]
    assert operations.search(lake, "a cup", announce=announced.append).moments
    assert (announced, len(embedded)) == ([operations.Workload(captures=1, frames=1)], 3)


def test_what_a_person_hid_or_cut_no_longer_answers(lake, take, egodata, embedded):
    take("take-one")
    egodata("search", "a cup")
    old = {
        entry.key for folder in (embeddings.folder_of("take-one"), index.FOLDER) for entry in lake.store.list(folder)
    }
    embedded.clear()
    egodata("privacy", "hide", "take-one", "--why", "a letter")
    egodata("privacy", "cut", "take-one", "--during", "0:1", "--why", "a name")

    moments = egodata("search", "a cup", "--json").json

    assert [(moment["start_s"], moment["end_s"]) for moment in moments] == [(1, 3)]
    assert [np.ptp(picture) < 10 for picture in embedded] == [True]
    assert not any(map(lake.store.entry, old))


def test_captures_that_cannot_be_searched_are_named(platform, take, egodata, tmp_path):
    for name in ("take-one", "take-two", "dropped"):
        take(name)
    take("no-rights", allow=False)
    (tmp_path / "broken.mp4").write_bytes(b"no video")
    platform.ingest(tmp_path / "broken.mp4", id="broken")
    platform.receive(make.video(tmp_path / "new.mp4", first=9000), id="new")
    egodata("search", "a cup")
    egodata("drop", "dropped", "--why", "a test")

    result = egodata("search", "--like", "take-one", "--json")

    assert captures(result) == {"take-two"}
    for said in ("(dropped): every episode", "(no-rights): a right", "(broken): held", "(new): waiting"):
        assert said in result.err
    assert "cannot be the example" in egodata("search", "--like", "dropped", status=1).err


def test_a_withdrawal_counts_before_any_run(lake, take, egodata):
    take("take-one", contributor="c-014"), take("take-two")
    egodata("search", "a cup", "--save", "cups")

    rights.decide(lake, "contributor", "c-014", rights.make_decision("withdraw", "all", "Rae", "asked"), process_later)

    assert not lake.store.list(embeddings.folder_of("take-one"))
    assert (b"take-one" in in_index(lake), b"take-two" in in_index(lake)) == (False, True)
    assert captures(egodata("search", "a cup", "--json")) == {"take-two"}
    assert captures(egodata("review", "--where", "search=cups", "--json")) == {"take-two"}


def test_erasure_reaches_the_vectors_the_index_and_saved_searches(lake, take, egodata, embedded):
    take("take-one", contributor="Maria Okafor"), take("take-two")
    egodata("search", "a cup of Maria Okafor", "--save", "cups")

    egodata("erase", "--contributor", "Maria Okafor", "--why", "asked", "--yes")

    assert captures(egodata("search", "a cup", "--json")) == {"take-two"}
    stored = b"".join(entry.key.encode() + lake.store.read(entry.key) for entry in lake.store.list())
    assert (b"take-one" in stored, b"Okafor" in stored, len(embedded)) == (False, False, 6)
    assert captures(egodata("review", "--where", "search=cups", "--json")) == {"take-two"}
    egodata("fsck")


def test_a_saved_search_selects_its_episodes_and_no_later_ones(platform, take, egodata, tmp_path):
    take("take-one")
    _, second = with_two_attempts(platform, "take-one")
    egodata("search", "opens a drawer", "--top", "1", "--save", "drawers")
    where = ("--where", "search=drawers")
    release = platform.build(search="drawers")
    take("take-two", task="open a drawer")

    assert [item["episode"] for item in egodata("review", *where, "--json").json] == [second.id]
    assert [row["episode"] for row in egodata("handoff", tmp_path / "a", *where, "--json").json["videos"]] == [
        second.id
    ]
    egodata("labels", "export", tmp_path / "b", *where)
    assert [task["data"]["frames"] for task in json.loads((tmp_path / "b/tasks.json").read_text())] == [15]
    assert [episode.id for episode in release.result.plan.episodes] == [second.id]
    assert platform.export(search="drawers").result.plan.digest == release.result.plan.digest
    assert "a search for “opens a drawer”" in (platform.folder(release) / "README.md").read_text()
    assert "--replace" in egodata("search", "a cup", "--save", "drawers", status=1).err
    assert "Those saved are: drawers" in egodata("review", "--list", "--where", "search=../x", status=1).err


def test_a_damaged_index_is_reported_and_rebuilt_without_the_model(lake, take, egodata, embedded):
    take("take-one")
    before = egodata("search", "a cup", "--json").json
    (entry,) = lake.store.list(index.FOLDER)
    (path := Path(lake.store.url(entry.key))).chmod(0o644)
    path.write_bytes(path.read_bytes()[:-100])

    assert entry.key in egodata("fsck", "--json", status=1).out
    assert (egodata("search", "a cup", "--json").json, len(embedded)) == (before, 3)
    egodata("fsck")


@pytest.mark.parametrize("arguments", [(), (" ",), ("a cup", "--like", "k1"), ("a cup", "--save", "a/b")])
def test_a_search_that_makes_no_sense_is_refused(egodata, arguments):
    assert "error" in egodata("search", *arguments, status=2).err


@pytest.mark.slow
def test_a_lake_in_a_bucket_is_searched_and_forgets(bucket, home, embedded, egodata, monkeypatch, tmp_path):
    monkeypatch.setenv("EGODATA_LAKE", bucket.url("lake"))
    with open_lake() as lake:
        platform = Platform(lake, home)
        platform.program(privacy={"redact": []}, export={"width": 128, "height": 96})
        for number, name in enumerate(("take-one", "take-two")):
            platform.ingest(make.video(tmp_path / f"{name}.mp4", first=1000 * number), id=name)
        assert len(operations.search(lake, "a cup").moments) == 2
        egodata("rights", "withdraw", "--capture", "take-one", "all", "--why", "asked")
        assert [moment.capture for moment in operations.search(lake, "a cup").moments] == ["take-two"]
        assert b"take-one" not in in_index(lake)
        assert not list(lake.scratch.rglob("*.npy"))


def test_gc_removes_the_vectors_that_a_withdrawal_left(lake, take, egodata, monkeypatch):
    take("take-one"), take("take-two")
    egodata("search", "a cup")
    monkeypatch.setattr(rights, "forget_withdrawn", lambda *_: None)
    egodata("rights", "withdraw", "--capture", "take-one", "all", "--why", "asked")
    withdrawn = [item.key for item in garbage.find(lake, 0).garbage if item.kind == "withdrawn vectors"]
    assert withdrawn == [embeddings.folder_of("take-one")]


def test_the_web_app_searches_pictures_only_after_a_person_has_had_them_indexed(take, embedded):
    example, other, _ = take("a", site="Oslo"), take("b", site="Oslo"), take("c")
    view = f"like={example.episodes[0].id}&key.site=Oslo"

    with served() as app:
        before = app.get("/browse", view=view)
        assert (before["total"], before["summary"]["search"]["to_embed"], embedded) == (0, 2, [])
        app.finish(app.post("/browse/embed", {"view": view}))

        assert [card["capture"] for card in app.get("/browse", view=view)["cards"]] == [other.id]
        by_text = app.get("/browse", view="see=a+drawer")
        assert (by_text["total"], by_text["summary"]["search"]["to_embed"]) == (2, 1)
