"""A release explains itself, and its number says how it differs from the last."""

import hashlib
import json
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egodata_assets.capture import rights
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.lake import open_store
from egodata_assets.core.records.base import now
from egodata_assets.core.records.release import Level
from egodata_assets.core.records.rights import RightsDecision
from egodata_assets.release import approval, changes, folder, proofs, versions
from egodata_assets.release.delivery.sealing import seal
from egodata_assets.release.pseudonyms import Pseudonyms
from egodata_assets.release.versions import ReleaseName
from egodata_assets_tests import factories as make
from egodata_assets_tests.release import planted
from egodata_assets_tests.release.planted import CHASE, DEPTH, SCREEN, STATE


def read(root, name):
    text = (root / name).read_text()
    return list(map(json.loads, text.splitlines())) if name.endswith("l") else json.loads(text)


def test_the_schema_names_every_field_that_the_loader_returns_and_who_reads_it(every_format):
    platform, release = every_format
    fields = {each["name"]: each for each in read(platform.folder(release), "schema.json")["fields"]}
    item = platform.load(release)[0]
    assert item.keys() - fields.keys() == {"timestamp", "frame_index", "episode_index", "index", "task_index"}
    assert all(
        name in item and name in (platform.folder(release) / "data_dictionary.md").read_text() for name in fields
    )
    assert (fields[DEPTH]["units"], fields[DEPTH]["read_by"]) == ("mm", ["lerobot", "rlds", "parquet"])
    assert ("groot" in fields[STATE]["read_by"], "groot" in fields["valid.action"]["read_by"]) == (True, False)


def test_the_card_and_the_dictionary_give_what_a_buyer_must_type_and_match(every_format):
    root = every_format[0].folder(every_format[1])
    assert "modality_config.py --embodiment-tag new_embodiment" in (root / "README.md").read_text()
    assert f"| `{STATE}` | 1 | pose.y | not stated |" in (root / "data_dictionary.md").read_text()


def test_the_card_says_that_generated_video_is_generated(platform, tmp_path):
    streams = {"head": {"path": "take.mp4", "origin": "generated"}}
    platform.program("teleop", predicts=[], must_be_measured=[])
    platform.ingest(make.capture_folder(tmp_path / "c", {"streams": streams}, frames=4), program="teleop")
    card = (platform.folder(platform.build("teleop")) / "README.md").read_text()
    assert "not stretched | generated |" in card
    assert "not measured: observation.images.head" in card


def test_the_compatibility_manifest_and_croissant_state_what_a_buyer_must_match(every_format):
    platform, release = every_format
    root = platform.folder(release)
    stated, croissant = read(root, "compatibility.json"), read(root, "croissant.json")
    assert stated["statistics"]["sha256"] == hashlib.sha256((root / "statistics.json").read_bytes()).hexdigest()
    assert (stated["state"]["names"], stated["cameras"][SCREEN]["width"]) == (["pose.x", "pose.y"], 128)
    assert stated["controller"]["interface"] == "Keys at 30 Hz"
    assert (stated["formats"]["groot"]["embodiment_tag"], stated["formats"]["rlds"]["checkpoint"]) == (
        "new_embodiment",
        None,
    )
    assert (croissant["conformsTo"][-3:], croissant["license"]) == ("1.1", "https://spdx.org/licenses/CC-BY-4.0.html")
    assert [each["name"] for each in croissant["prov:wasDerivedFrom"]] == ["a", "b"]
    assert "record, deliver, retain" in croissant["usageInfo"]["text"]
    assert read(root, "evidence/unverified.json")["release"][-1].startswith(
        "isaac_groot: Isaac-GR00T's own loader did not"
    )


def test_a_proven_folder_has_its_evidence_and_names_no_person_no_file_and_no_server(platform, lake, tmp_path):
    platform.program("teleop", predicts=[])
    take = make.video(tmp_path / "ada_lovelace_kitchen.mp4")
    state = platform.ingest(take, id="good", contributor="Ada Example", program="teleop")
    platform.ingest(make.truncate(make.video(tmp_path / "c.mp4")), id="grace-hopper", program="teleop")
    release, name = platform.export("teleop"), ReleaseName("teleop", "1")
    root = platform.folder(release)
    assert (versions.load(lake, name).state, (root / "SHA256SUMS").exists()) == ("unproven", False)

    proofs.run_proofs(lake, release, proofs.required_proofs(release.result))
    seal(lake, name)

    assert (versions.load(lake, name).state, folder.verify(open_store(str(root))).problems) == ("candidate", [])
    checks = read(root, "evidence/checks.jsonl")
    assert [(each["name"], each["disposition"]) for each in checks] == [(c.name, c.disposition) for c in state.checks]
    assert next(each["observed"] for each in checks if each["name"] == "complete_decoding") == 30
    original = Pseudonyms.of(lake).name("sha256", hashlib.sha256(take.read_bytes()).hexdigest())
    assert read(root, "evidence/lineage.jsonl")[0]["originals"] == [original]
    assert read(root, "evidence/sync.jsonl")[0]["offset_s"] == 0
    assert [each["code"] for each in read(root, "evidence/excluded.json")] == ["repeat"]
    assert "loader_pixels" in {each["name"] for each in read(root, "evidence/release_checks.json")}
    validation = read(root, "evidence/expectations/train_steps.json")
    assert validation["success"]
    assert 30 in [result["result"].get("observed_value") for result in validation["results"]]
    assert not list((root / "evidence").rglob("*.html"))
    everything = b"".join(path.read_bytes().lower() for path in root.rglob("*") if path.is_file())
    assert not re.search(rb"ada example|lovelace|hopper|" + re.escape(str(tmp_path).lower().encode()), everything)


def test_a_build_that_dies_while_it_seals_is_unproven_and_the_next_finishes_it(
    platform, lake, tmp_path, proven, monkeypatch
):
    platform.ingest(make.game_session(tmp_path / "s"))
    name, create = ReleaseName("game", "1"), lake.create
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            lake, "create", lambda key, content: 1 / 0 if key.endswith("/manifest.json") else create(key, content)
        )
        proven("1", "game")
    assert versions.load(lake, name).state == "unproven"
    seal(lake, name)
    release = versions.load(lake, name)
    assert (release.state, folder.verify(open_store(release.path)).problems) == ("candidate", [])


def test_diff_names_each_change_and_approval_needs_a_number_that_fits_it(platform, lake, egodata, proven, tmp_path):
    def diff(old, new):
        report = egodata("release", "diff", "game", old, new, "--json").json
        return [(each["level"], each["what"], *each["episodes"]) for each in report["changes"]], report["version_fits"]

    for name, tick in (("a", 100), ("b", 900)):
        platform.ingest(make.game_session(tmp_path / name, 10, first_tick=tick), id=name, session="s")
    proven("1.0.0", "game")
    approval.approve(lake, ReleaseName("game", "1.0.0"), "Robin")
    platform.amend("a", {"task": "Dock"})
    proven("1.0.1", "game")
    assert diff("1.0.0", "1.0.1") == ([("patch", "1 episode with a changed task or outcome", "a.000")], True)
    platform.ingest(make.game_session(tmp_path / "c", 10, first_tick=5000), id="c", session="s")
    proven("1.0.2", "game", formats=["parquet"])
    assert diff("1.0.1", "1.0.2") == (
        [("minor", "1 format added: parquet"), ("minor", "1 episode added", "c.000")],
        False,
    )
    rights.decide_for_capture(lake, "b", RightsDecision(action="withdraw", rights="deliver", by="x", at=now()))
    platform.judge("b")
    proven("1.1.0", "game")
    assert diff("1.0.0", "1.1.0")[0][0] == ("major", "1 episode removed", "b.000")

    with pytest.raises(EgodataError, match=r"is too low for its major change since 1.0.0 .*Build it as 2.0.0"):
        approval.approve(lake, ReleaseName("game", "1.1.0"), "Robin")
    root = platform.folder(proven("2.0.0", "game"))
    approval.approve(lake, ReleaseName("game", "2.0.0"), "Robin")
    assert diff("1.1.0", "2.0.0") == ([], True)
    assert [each["version"] for each in read(root, "history.json")["versions"]] == ["1.0.0", "1.0.1", "1.0.2", "1.1.0"]
    assert "major: 1 episode removed" in (root / "README.md").read_text()
    assert not any(b"b.000" in path.read_bytes() for path in root.rglob("*") if path.is_file())


def test_swapped_joints_are_a_major_change_and_a_new_threshold_is_a_patch(platform, tmp_path):
    def plan(version, fields, **keys):
        platform.program("game", export={"features": {STATE: {"stream": "state", "fields": fields}}}, **keys)
        platform.judge("a")
        return platform.export("game", version).result

    platform.ingest(make.game_session(tmp_path / "a", 10), id="a")
    first = plan("1", ["pose.x", "pose.y"])
    assert changes.between(first, plan("2", ["pose.y", "pose.x"]))[0].what == f"{STATE} differs in its names"
    stricter = changes.between(first, plan("3", ["pose.x", "pose.y"], thresholds={"gap_s": 0.4}))
    assert [(each.level, each.what) for each in stricter] == [("patch", "changed settings: thresholds.gap_s")]


def test_a_camera_that_groot_loses_another_licence_and_another_groot_setting_are_major(platform, tmp_path):
    export = {
        "cameras": {"screen": "main", "chase": "chase"},
        "optional": [CHASE],
        "features": {STATE: {"stream": "state", "fields": ["pose"]}},
    }
    platform.program("game", export=export, license="CC-BY-4.0")
    platform.ingest(planted.session(tmp_path / "a", 200, 4, []), id="a", session="s")
    first = platform.export("game", "1", formats=["groot"]).result
    export |= {"groot": {"action_horizon": 2}}
    platform.program("game", export=export, license="CC-BY-NC-4.0", controller="Keys")
    platform.judge("a")
    platform.ingest(make.game_session(tmp_path / "b", 4, first_tick=900), id="b", session="s")

    second = platform.export("game", "2", formats=["groot"]).result

    assert [(each.level, each.what) for each in changes.between(first, second)] == [
        ("major", f"in groot, 1 feature removed: {CHASE}"),
        ("major", f"in groot_lerobot, 1 feature removed: {CHASE}"),
        ("major", "changed settings: license, export.groot"),
        ("minor", "1 episode added"),
        ("patch", "changed settings: controller"),
    ]


@given(st.tuples(*[st.integers(0, 12)] * 3), st.sampled_from(Level))
def test_the_suggested_number_fits_its_change_and_no_greater_one(number, level):
    old = ".".join(map(str, number))
    new = changes.needed_version(old, level)
    fitting = [each for each in Level if changes.is_sufficient_bump(old, new, each)]
    assert fitting == list(Level)[: 3 if level != "patch" and not number[0] else list(Level).index(level) + 1]
    assert (changes.is_sufficient_bump(new, old, level), changes.is_sufficient_bump(old, "pilot", level)) == (
        None,
        None,
    )


def test_the_same_inputs_give_the_same_digest_and_tables_in_every_format(every_format, platform, tmp_path):
    (tmp_path / "home/lake/decisions").mkdir(parents=True, exist_ok=True)
    shutil.copy(every_format[0].home / "lake/decisions/pseudonym-key.json", tmp_path / "home/lake/decisions")
    first, again = every_format[1], planted.release(platform, tmp_path)
    assert again.result.plan.digest == first.result.plan.digest
    tables = [name for name in first.files if name.endswith(".parquet") or "stat" in name]
    assert [again.files[name] for name in tables] == [first.files[name] for name in tables]
