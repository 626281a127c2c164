"""The stages, labels and releases without Dagster, as tests drive them."""

import json
from pathlib import Path

import yaml

from egodata_assets.capture.annotations.builder import annotations_of
from egodata_assets.capture.ingest import discover
from egodata_assets.capture.ingest.amend import Overrides, amend, parse_overrides
from egodata_assets.capture.ingest.intake import receive
from egodata_assets.core.records.privacy import KINDS, SPEECH
from egodata_assets.core.records.rights import Right
from egodata_assets.labels import guidelines
from egodata_assets.labels.drafts import Options
from egodata_assets.labels.importing import Importer
from egodata_assets.pipeline import staleness
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.release.build import ReleaseBuild, waivers_for
from egodata_assets.release.delivery.sealing import seal
from egodata_assets.release.proofs.__main__ import run_proof
from egodata_assets.release.proofs.loader_checks import ValidationContext
from egodata_assets.release.versions import ReleaseName
from egodata_assets.review.decisions import ReviewService
from egodata_assets_tests.judging import run_gates
from egodata_assets_tests.servers import ROOT


class Platform:
    """The stages without Dagster, for tests about the stages."""

    def __init__(self, lake, home):
        self.lake, self.home = lake, home

    def program(self, name="ego", **keys):
        built_in = ROOT / f"egodata_assets/core/programs/builtin/{name}.yaml"
        values = yaml.safe_load(built_in.read_text()) if built_in.exists() else {}
        values |= {
            key: values.get(key, {}) | value if isinstance(value, dict) else value for key, value in keys.items()
        }
        (self.home / "programs").mkdir(parents=True, exist_ok=True)
        (self.home / f"programs/{name}.yaml").write_text(yaml.safe_dump(values))

    def receive_all(self, source, allow=True, **keys):
        overrides = parse_overrides(keys, "test") | Overrides(rights=dict.fromkeys(Right, True) if allow else {})
        arrivals = discover.find(str(source), self.lake.store.url()).arrivals
        return [receive(self.lake, arrival, overrides, "tester").id for arrival in arrivals]

    def receive(self, source, allow=True, **keys):
        (capture,) = self.receive_all(source, allow, **keys)
        return capture

    def ingest_all(self, source, **keys):
        return [self.judge(capture) for capture in self.receive_all(source, **keys)]

    def ingest(self, source, allow=True, **keys):
        return self.judge(self.receive(source, allow, **keys))

    def run_gates(self, source, **keys):
        """Receive a source and return what its gates find, without encoding a clip or committing a verdict."""
        return run_gates(CaptureRun(self.lake, user_programs(), self.receive(source, **keys)))

    def judge(self, capture):
        return CaptureRun(self.lake, user_programs(), capture).state

    def amend(self, capture, values):
        amend(self.lake, {capture: parse_overrides(values, "test")}, "tester", "a test")
        return self.judge(capture)

    def label(self, capture, content, name="labels.csv", **options):
        """Imports a file, a list of rows, or text. Gives the import's result, and the capture judged again."""
        if isinstance(content, list | dict):
            content, name = json.dumps(content), name.replace(".csv", ".json")
        data = (
            content.read_bytes()
            if isinstance(content, Path)
            else content.encode()
            if isinstance(content, str)
            else content
        )
        importer = Importer(self.lake, user_programs(), "tester", Options(**options), self.judge_all)
        result = importer.take(name, data, capture)
        self.judge_all(result.captures)
        return result

    def judge_all(self, captures):
        return [self.judge(capture) for capture in captures]

    def labels(self, capture):
        return [each.label for each in self.standings(capture)]

    def standings(self, capture):
        return annotations_of(self.lake, self.judge(capture)).labels

    def desk(self, capture, why="a test"):
        return ReviewService(self.lake, self.judge(capture), "Rae", "lead", why)

    def guideline(self, version, program="ego", **keys):
        text = yaml.safe_dump({"program": program, "version": version} | keys).encode()
        impact = guidelines.impact_of(self.lake, user_programs(), "guideline.yaml", text)
        return guidelines.publish(self.lake, impact.guideline, "Lee")

    def export(self, program="ego", version="1", use=None, purpose="main", formats=(), **where):
        """Most tests have no detector, and are not about that, so they waive it."""
        name, waivers = ReleaseName(program, version), waivers_for([*KINDS, SPEECH], "tester", "a test")
        return ReleaseBuild(self.lake, user_programs(), name, where, formats, use, purpose, (), waivers).export()

    def build(self, program="ego", version="1", **options):
        """Sealed, though no proof has run."""
        release = self.export(program, version, **options)
        seal(self.lake, ReleaseName(program, version))
        return release

    def checks(self, release, examination, root=None):
        """Of the release's own folder, or of a copy."""
        with self.lake.new_folder() as answer:
            return run_proof(
                ValidationContext(self.lake, release.result, root or self.folder(release), answer), examination
            )

    def failed_checks(self, release, examination, root=None):
        checks = self.checks(release, examination, root)
        assert checks
        return {check.name for check in checks if check.disposition != "accept"}

    def folder(self, release):
        return Path(self.lake.store.url(release.folder))

    def load(self, release, split="train", **options):
        from lerobot.datasets.lerobot_dataset import LeRobotDataset

        return LeRobotDataset("local/test", root=self.folder(release) / "lerobot" / split, return_uint8=True, **options)


def stale(lake):
    return list(staleness.backlog(lake, user_programs()).stale)
