import hashlib
import json
import shutil
import signal
import sys
from pathlib import Path

import dagster as dg
import polars as pl
import pytest
import yaml

from egodata_assets import catalog
from egodata_assets.core.errors import BadDataError, UsageError
from egodata_assets.definitions import defs
from egodata_assets.defs import labels
from egodata_assets.defs.instance import open_instance
from egodata_assets.defs.partitions import captures_in
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import user_programs
from egodata_assets_tests.servers import free_ports, running, wait_for


def steps(*texts):
    return [{"start_s": n / 10, "end_s": (n + 1) / 10, "text": text} for n, text in enumerate(texts)]


def standing(platform, capture="k1"):
    return [(each.label.text, each.status) for each in platform.standings(capture)]


@pytest.mark.slow
def test_a_change_that_touches_5_of_50_captures_backfills_those_through_the_daemon(egodata, platform, take, tmp_path):
    lake, terms = platform.lake, ["reach", "grab", "pinch", "move"]
    platform.guideline(1, ontology={"subtask": terms})
    touched = {"k03": "grab", "k11": "grab", "k20": "pinch", "k38": "move", "k49": "grab"}
    ids = [take(f"k{n:02d}", 0.2).id for n in range(50)]
    platform.label(
        None, [row | {"capture": each} for each in ids for row in steps("reach", touched.get(each, "reach"))]
    )
    catalog.snapshot(lake)
    release = platform.folder(platform.build())

    def digests(folder):
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*") if path.is_file()}

    root = Path(lake.store.url())
    released, before = digests(release.parent), digests(root / "working") | digests(root / "state")
    changes = [{"merge": ["grab", "pinch"], "to": "grasp"}, {"split": "move", "to": ["lift", "carry"]}]
    version = {"program": "ego", "version": 2, "ontology": {"subtask": ["reach", "grasp", "lift", "carry"]}}
    (path := tmp_path / "v2.yaml").write_text(yaml.safe_dump(version | {"changes": changes}))
    preview = egodata("guideline", path, "--json").json
    assert (preview["captures"], preview["releases"]) == ([*touched], [{"release": "ego@1", "captures": [*touched]}])
    assert [each["becomes"] for each in preview["labels"]] == ["grasp", "grasp", "grasp", None, "grasp"]
    assert not staleness.backlog(lake, user_programs()).stale

    videos = [*(root / "raw/objects").rglob("?" * 64), *(root / "working").rglob("clip.mp4")]
    for video in videos:  # so that nothing can decode one
        shutil.move(video, tmp_path / hashlib.sha256(bytes(video)).hexdigest())
    (root / "inbox").mkdir()
    command = [sys.executable, "-m", "egodata_assets.cli.main", "ui", "--port", str(*free_ports(1))]
    with open_instance() as instance, running(command, tmp_path / "ui.log", stop=signal.SIGINT):
        wait_for(lambda: labels.daemon_runs(instance) and instance.all_instigator_state(), 120, "the daemon")
        backfill = egodata("guideline", path, "--apply", "--json").json["backfill"]
        runs = instance.get_runs(dg.RunsFilter(job_name="process_capture"))
        assert {(run.tags.get("dagster/backfill"), run.status.value) for run in runs} == {(backfill, "SUCCESS")}
        assert captures_in(instance, runs) == set(touched)
        after = digests(root / "working") | digests(root / "state")

    added = (path.relative_to(root).parts for path in after.keys() - before.keys())
    written = [parts for parts in added if parts[1] not in ("_changed", "_written")]
    assert {parts[1] for parts in written} == set(touched)
    assert {parts[2] for parts in written if parts[0] == "working"} == {"annotations"}
    assert digests(release.parent) == released
    listed = {(e["capture"], e["text"], e["status"]) for e in egodata("labels", "list", "--json").json if e["start_s"]}
    assert listed - {(each, "reach", "unreviewed") for each in ids} == {
        *((each, "grasp", "unreviewed") for each in touched if each != "k38"),
        ("k38", "move", "needs_review"),
    }


def test_the_launchpad_previews_and_without_a_daemon_backfills_by_itself(platform, take, tmp_path):
    take(), take("k2")
    platform.label("k1", steps("grab")), platform.label("k2", steps("lift"))
    version = {"program": "ego", "version": 1, "changes": [{"rename": "grab", "to": "grasp"}]}
    (path := tmp_path / "v1.yaml").write_text(json.dumps(version))
    with open_instance() as instance:
        for applies in (False, True):
            config = {"ops": {"change_guideline": {"config": {"file": str(path), "by": "Lee", "apply": applies}}}}
            defs.resolve_job_def("apply_guideline").execute_in_process(config, instance=instance)
            assert [*instance.get_materialized_partitions(dg.AssetKey("annotations"))] == ["k1"] * applies
    assert not staleness.backlog(platform.lake, user_programs()).stale


def test_renames_supersede_and_the_rest_goes_to_review(platform, take):
    take()
    platform.guideline(1, ontology={"subtask": ["a", "b", "c", "d"]})
    platform.label("k1", file := steps("a", "b", "c", "d"))
    first = platform.labels("k1")
    platform.desk("k1").accept(first[0].id)
    platform.judge("k1")
    swap = [{"rename": "a", "to": "b"}, {"rename": "b", "to": "a"}]
    others = [{"boundary": "c", "rule": "Starts on contact."}, {"split": "d", "into": ["e", "f"]}]
    platform.guideline(2, ontology={"subtask": [*"abcef"]}, changes=swap + others)
    platform.guideline(3, ontology={"subtask": [*"abgef"]}, changes=[{"rename": "c", "to": "g"}])
    assert staleness.backlog(platform.lake, user_programs()).stale == {"k1": "a new guideline"}

    assert standing(platform) == [("b", "accepted"), ("a", "unreviewed"), ("g", "needs_review"), ("d", "needs_review")]
    assert [(each.supersedes, each.guideline) for each in platform.labels("k1")[:3]] == [
        (first[0].id, 2),
        (first[1].id, 2),
        (first[2].id, 3),
    ]
    assert not platform.label("k1", file).captures["k1"].added
    with pytest.raises(Exception, match="waits for `egodata review`"):
        platform.build()

    *_, bounded, split = platform.labels("k1")
    with pytest.raises(UsageError, match="not in the ontology"):
        platform.desk("k1").accept(split.id)
    platform.desk("k1").accept(split.id, text="f"), platform.desk("k1").accept(bounded.id)
    assert standing(platform)[2:] == [("g", "accepted"), ("f", "accepted")]
    folder = platform.folder(platform.build())
    assert pl.read_parquet(folder / "labels/train/subtask.parquet")["text"].to_list() == [*"bagf"]
    assert json.loads((folder / "labels/guideline.json").read_text())["version"] == 3


def test_the_ontology_refuses_a_new_label_and_puts_an_old_one_in_doubt(platform, take):
    take()
    platform.label("k1", steps("wave"))
    assert platform.guideline(1, ontology={"subtask": ["open zip"], "event": ["slip"]}).captures == ["k1"]
    result = platform.label("k1", steps("slip", "Open zip", "open zip"), name="more.csv")
    assert (
        "item 2: “Open zip” is no subtask in version 1 of the ontology. The nearest is “open zip”" in result.faults[0]
    )
    assert standing(platform) == [("wave", "needs_review"), ("slip", "unreviewed"), ("open zip", "unreviewed")]


@pytest.mark.parametrize(
    ("version", "keys", "says"),
    [
        (1, {"ontology": {"subtask": ["a"]}}, "is published, and never changes"),
        (3, {}, "skips one"),
        (2, {"ontology": {"subtask": ["a"]}}, "“b” is gone"),
        (2, {"changes": [{"rename": "z", "to": "a"}]}, "has no term “z”"),
        (2, {"ontology": {"subtask": ["a"]}, "changes": [{"rename": "b", "to": "c"}]}, "“c” is not in this version"),
        (2, {"changes": [{"rename": "b", "to": "c"}, {"retire": "b"}]}, "changed twice"),
        (2, {"changes": [{"split": "b", "to": "c"}]}, "two or more"),
        (2, {"changes": [{"boundary": "b"}]}, "state the new `rule`"),
    ],
)
def test_a_version_must_state_its_changes(platform, version, keys, says):
    platform.guideline(1, ontology={"subtask": ["a", "b"]})
    with pytest.raises(BadDataError, match=rf"guideline.yaml, line \d+: .*{says}"):
        platform.guideline(version, **keys)
