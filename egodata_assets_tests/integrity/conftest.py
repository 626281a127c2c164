import shutil

import pytest
import yaml

from egodata_assets import catalog
from egodata_assets.capture import ledger, rights
from egodata_assets.capture.ingest import inbox
from egodata_assets.core.errors import BadDataError
from egodata_assets.core.lake import Step, open_lake
from egodata_assets.core.records.base import now
from egodata_assets.core.records.checks import Check
from egodata_assets.core.records.release import Findings
from egodata_assets.core.records.rights import RightsDecision
from egodata_assets.labels import inbox as label_inbox
from egodata_assets.operations.training_runs import import_run
from egodata_assets.pipeline.run import user_programs
from egodata_assets.release import approval, proofs
from egodata_assets.release.splits.evaluation import freeze
from egodata_assets.release.versions import ReleaseName
from egodata_assets.reports import stored
from egodata_assets.reports.funnel import Funnel
from egodata_assets.reports.report import make_report
from egodata_assets_tests import factories as make
from egodata_assets_tests.harness import Platform


def small_program(platform):
    platform.program(privacy={"redact": []}, export={"width": 64, "height": 48})


def passed(folder):
    (folder / "proof.txt").write_text(folder.name)
    return Findings(
        checks=(Check(name="loader_opens", family="loader", disposition="accept", message="", rule_version=1),)
    )


@pytest.fixture(scope="session")
def used_home(tmp_path_factory):
    """`k1` and `k2` are in the approved ego@1, `k2` in two chapters. `late` came after it, and has lost a right."""
    root = tmp_path_factory.mktemp("used")
    home, name = root / "home", ReleaseName("ego", "1")
    with pytest.MonkeyPatch.context() as patch, open_lake(str(home / "lake")) as lake:
        patch.setenv("EGODATA_HOME", str(home))
        patch.setattr(inbox, "SETTLE_S", 0)
        small_program(platform := Platform(lake, home))
        platform.guideline(1, ontology={"subtask": ["reach"]})
        platform.ingest(make.video(root / "sources/one.mp4", 9), id="k1", task="Zip", contributor="Ana Ruiz")
        platform.label("k1", [{"start_s": 0, "end_s": 0.1, "text": "reach"}])
        platform.desk("k1").accept(platform.labels("k1")[0].id)
        platform.judge("k1")
        make.video(root / "sources/k2/2.mp4", 5, first=705)
        streams = {"head": {"path": "take.mp4", "chapters": ["2.mp4"]}}
        manifest = {"id": "k2", "task": "Fold", "contributor": "Bo Chen", "streams": streams}
        platform.ingest(make.capture_folder(root / "sources/k2", manifest, frames=5, first=700))
        catalog.snapshot(lake)
        release = platform.export()
        for each in proofs.required_proofs(release.result):
            lake.commit(proofs.record_key(release, each), Step(each, 1, {}), Findings, passed)
        plan = platform.build().result.plan
        approval.approve(lake, name, "Robin")
        freeze(lake, plan, [plan], "caves", metric="success rate", seed=7, build="1.4", by="Lee")
        run = {"release": "ego@1", "evaluation": "caves", "trials": [{"outcome": "success", "notes": "by Bo Chen"}]}
        (root / "run.yaml").write_text(yaml.safe_dump(run))
        import_run(lake, str(root / "run.yaml"), None, "Lee")

        manifest = {"id": "late", "task": "Pour", "contributor": "Cy Okafor", "rights": "all"}
        make.capture_folder(home / "lake/inbox/monday", manifest, frames=9, first=3000)
        (home / "lake/inbox/labels").mkdir()
        (home / "lake/inbox/labels/bad.csv").write_text("no,labels\nin,here\n")
        found = inbox.scan_inbox(lake)
        inbox.take(lake, *found.ready)
        with pytest.raises(BadDataError):
            label_inbox.take(lake, user_programs(), *label_inbox.survey(lake, found)[0])
        withdrawal = RightsDecision(action="withdraw", rights="publish", by="Cy", at=now())
        rights.decide_for_many(lake, ledger.contributor_rights("Cy Okafor"), ["late"], withdrawal)
        platform.judge("late")
        catalog.snapshot(lake)
        stored.store_report(lake, make_report(Funnel(lake, user_programs())))
    return home


@pytest.fixture
def used(used_home, home):
    """A copy of it."""
    shutil.copytree(used_home, home)
    with open_lake() as lake:
        yield Platform(lake, home)


def files_of(platform):
    root = platform.home / "lake"
    found = {path.relative_to(root).as_posix(): path for path in sorted(root.rglob("*")) if path.is_file()}
    return {key: path for key, path in found.items() if not key.startswith(("tmp/", "inbox/"))}


def one(platform, pattern):
    """The key and the path of the only file that fits."""
    (path,) = (platform.home / "lake").glob(pattern)
    return path.relative_to(platform.home / "lake").as_posix(), path


def flipped(data, bit):
    changed = bytearray(data)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


def flip(path, bit=None):
    data = path.read_bytes()
    path.chmod(0o644)
    path.write_bytes(flipped(data, 4 * len(data) if bit is None else bit))
