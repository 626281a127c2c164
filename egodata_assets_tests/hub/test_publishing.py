"""A release goes to the Hub privately, whole, over nothing that is someone else's, and on the record."""

import json
import shutil

import pytest

from egodata_assets.capture import rights
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.hub.address import parse_address
from egodata_assets.core.lake import Step, open_lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.checks import Check
from egodata_assets.core.records.release import Findings
from egodata_assets.core.records.rights import RightsDecision
from egodata_assets.operations import releases
from egodata_assets.release import approval, proofs, versions
from egodata_assets.release.hub import card, layout
from egodata_assets.release.versions import ReleaseName
from egodata_assets_tests.harness import Platform
from egodata_assets_tests.hub.ingesting import ingest
from egodata_assets_tests.merging import arms

ADDRESS = "hf://datasets/lab/pick"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Version 1 has a camera and Parquet tables, and version 2 is of another recording, with neither."""
    folder = tmp_path_factory.mktemp("published")
    passed = Findings(checks=(Check(name="opens", family="loader", disposition="accept", message="", rule_version=1),))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EGODATA_HOME", str(folder / "home"))
        with open_lake(str(folder / "home/lake")) as lake:
            platform = Platform(lake, folder / "home")
            for version, cameras, formats in (("1", {"top": 1}, ("lerobot", "parquet")), ("2", {}, ("lerobot",))):
                episodes = arms.demonstrations(int(version), 1, 20)
                platform.ingest(arms.record(folder / version, episodes, cameras=cameras).root, id=f"take-{version}")
                release = platform.export("teleop", version, formats=formats, id=f"take-{version}")
                for proof in proofs.required_proofs(release.result):
                    lake.commit(proofs.record_key(release, proof), Step(proof, 1, {}), Findings, lambda _: passed)
                platform.build("teleop", version, formats=formats, id=f"take-{version}")
                approval.approve(lake, ReleaseName("teleop", version), "Robin")
    return folder / "home"


@pytest.fixture
def lake(built, home):
    shutil.copytree(built, home)
    with open_lake() as opened:
        yield opened


def publish(lake, version="1", address=ADDRESS, **options):
    return releases.publish(lake, "teleop", version, address, "Robin", **options)


def copies(lake, version="1"):
    return [(c.to, c.is_public, c.is_verified) for c in versions.load(lake, ReleaseName("teleop", version)).copies]


def withdraw_publish(lake, capture):
    decision = RightsDecision(action="withdraw", rights=("publish",), by="Robin", at=now())
    rights.decide_for_capture(lake, capture, decision)


def test_a_later_version_takes_lerobots_tag_and_leaves_the_earlier_one_under_its_own(lake, hub):
    first, second = publish(lake, "1").commit, publish(lake, "2").commit

    repository = hub.repositories["lab/pick"]
    assert repository.tags == {"release-1": first, "release-2": second, "v3.0": second}
    assert not [path for path in repository.files if path.endswith(".mp4") or path.startswith("release/parquet/")]
    assert json.loads(repository.files["release/manifest.json"])["version"] == "2"
    assert publish(lake, "1").loading == {"train": 'LeRobotDataset("lab/pick", revision="release-1")'}
    assert (repository.tags["v3.0"], repository.head, copies(lake)) == (second, second, [(ADDRESS, False, True)])


def test_an_earlier_version_replaces_a_later_one_only_once_that_is_recalled(lake, hub):
    publish(lake, "2")
    with pytest.raises(EgodataError, match="has teleop@2, which teleop@1 would replace"):
        publish(lake, "1")
    releases.recall_version(lake, ReleaseName("teleop", "2"), "Robin", "A test")

    published = publish(lake, "1")

    assert hub.repositories["lab/pick"].tags["v3.0"] == published.commit
    assert "teleop@2 was recalled, and is still in the history" in published.remarks[0]


@pytest.mark.parametrize("request_path", ["/commit/main", "/resolve/", "/tag/"])
def test_an_interrupted_upload_is_on_record_and_is_finished_without_sending_a_file_again(lake, hub, request_path):
    hub.refuses = lambda _, path: request_path in path
    with pytest.raises(EgodataError, match="goes on where it stopped"):
        publish(lake)
    repository, hub.refuses = hub.repositories["lab/pick"], lambda *_: False
    assert (copies(lake), repository.tags) == ([(ADDRESS, False, False)], {})
    sent = len(hub.uploads)

    publish(lake)

    assert len(hub.uploads) == sent > 0
    assert (len(repository.commits), set(repository.tags)) == (2, {"release-1", "v3.0"})
    assert copies(lake) == [(ADDRESS, False, True)]


def test_a_public_repository_needs_the_flag_and_the_right(lake, hub):
    repository = hub.create("lab/pick")
    withdraw_publish(lake, "take-1")

    with pytest.raises(EgodataError, match="is public"):
        publish(lake, "2")
    for address in (ADDRESS, "hf://datasets/lab/new"):
        with pytest.raises(EgodataError, match="right to publish"):
            publish(lake, "1", address, is_public=True)
    assert (len(repository.commits), hub.uploads, list(hub.repositories), copies(lake)) == (1, [], ["lab/pick"], [])
    publish(lake, "2", is_public=True)

    assert copies(lake, "2") == [(ADDRESS, True, True)]


def test_making_a_repository_public_is_a_public_delivery_of_every_version_in_it(lake, hub):
    publish(lake, "1")
    publish(lake, "2", is_public=True)

    assert not hub.repositories["lab/pick"].is_private
    assert copies(lake, "1") == copies(lake, "2") == [(ADDRESS, True, True)]


@pytest.mark.parametrize("obstacle", ["right to publish", "commits that this lake did not make", "refs/tags/raw"])
def test_a_repository_stays_private_if_its_history_may_not_be_shown(lake, hub, obstacle):
    publish(lake, "1")
    repository = hub.repositories["lab/pick"]
    if "right" in obstacle:
        withdraw_publish(lake, "take-1")
    elif "refs" in obstacle:
        repository.tags["raw"] = repository.head
    else:
        files = repository.files
        repository.commit(files | {"notes.txt": b"private"})
        repository.commit(files)

    with pytest.raises(EgodataError, match=obstacle):
        publish(lake, "2", is_public=True)

    assert repository.is_private


def test_a_right_that_is_withdrawn_during_the_upload_keeps_the_repository_private(lake, hub, monkeypatch):
    verify = layout.verify
    monkeypatch.setattr(layout, "verify", lambda *given: withdraw_publish(lake, "take-1") or verify(*given))

    with pytest.raises(EgodataError, match="right to publish"):
        publish(lake, is_public=True)

    assert hub.repositories["lab/pick"].is_private


def test_a_repository_that_was_deleted_and_made_again_holds_no_earlier_version(lake, hub):
    publish(lake, "1")
    hub.create("lab/pick")

    publish(lake, "2", is_public=True)

    assert copies(lake, "1") == [(ADDRESS, False, True)]


@pytest.mark.parametrize("path", ["README.md", "data/chunk-000/file-009.parquet"])
@pytest.mark.parametrize("has_a_release", [False, True])
def test_files_that_someone_else_put_in_a_repository_are_never_replaced(lake, hub, path, has_a_release):
    repository = hub.create("lab/pick", is_private=True)
    if has_a_release:
        publish(lake, "1")
    theirs = repository.commit(repository.files | {path: b"theirs"})

    with pytest.raises(EgodataError, match=f"did not publish.*{path}"):
        publish(lake, "2")

    assert (repository.head, copies(lake, "2")) == (theirs, [])


def test_verify_finds_a_changed_file_and_one_that_lerobot_would_load_beside_train(lake, hub):
    publish(lake)
    repository = hub.repositories["lab/pick"]
    repository.commit(repository.files | {"release/splits.json": b"{}", "data/chunk-000/file-009.parquet": b"test"})

    problems = layout.verify(parse_address(ADDRESS)).problems

    assert [problem.partition(":")[0] for problem in problems] == ["splits.json", "data/chunk-000/file-009.parquet"]


def test_ingesting_a_published_release_takes_what_lerobot_would_load(lake, hub):
    publish(lake)
    assert len(ingest(lake, ADDRESS).captures) == 1


def test_publishing_without_a_login_says_how_to_log_in(lake, hub, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")

    with pytest.raises(EgodataError, match="hf auth login"):
        publish(lake)

    assert copies(lake) == []


def test_an_erasure_names_the_repository_that_still_has_the_footage(egodata, without_runs, lake, hub):
    publish(lake)
    erased = egodata("erase", "--capture", "take-1", "--why", "Asked", "--yes", "--json").json
    assert erased["published"] == {"teleop@1": [ADDRESS]}
    assert "teleop@1 was erased, and is still in the history" in publish(lake, "2").remarks[0]


@pytest.mark.parametrize(
    ("stated", "keys"),
    [
        (None, {}),
        ("CC-BY-4.0", {"license": "cc-by-4.0"}),
        ("Acme: evaluation only", {"license": "other", "license_name": "acme-evaluation-only"}),
        (
            "https://a.example/b",
            {"license": "other", "license_name": "see-card", "license_link": "https://a.example/b"},
        ),
    ],
)
def test_the_card_names_the_programs_licence_as_the_hub_spells_it(stated, keys):
    assert card.license_keys(stated) == keys
