import atexit
import gc
import json
import os
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

import absl.logging
import boto3
import pytest
import yaml
from alembic.script import ScriptDirectory
from hypothesis import settings

from egodata_assets.capture.annotations.builder import annotations_of
from egodata_assets.capture.ingest import discover
from egodata_assets.capture.ingest.amend import Overrides, amend, parse_overrides
from egodata_assets.capture.ingest.intake import receive
from egodata_assets.cli import launcher
from egodata_assets.cli.arguments import build_parser
from egodata_assets.cli.main import main
from egodata_assets.core.lake import Step, open_lake
from egodata_assets.core.records.checks import Check
from egodata_assets.core.records.privacy import KINDS, SPEECH
from egodata_assets.core.records.release import Findings
from egodata_assets.core.records.rights import Right
from egodata_assets.core.runtime import collect_garbage_less_often
from egodata_assets.defs import instance
from egodata_assets.defs.catalog import catalog as catalog_asset
from egodata_assets.defs.resources import LakeResource
from egodata_assets.labels import guidelines
from egodata_assets.labels.drafts import Options
from egodata_assets.labels.importing import Importer
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.release import proofs
from egodata_assets.release.build import ReleaseBuild, waivers_for
from egodata_assets.release.delivery.sealing import seal
from egodata_assets.release.proofs.__main__ import main as examine_here
from egodata_assets.release.proofs.__main__ import run_proof
from egodata_assets.release.proofs.loader_checks import ValidationContext
from egodata_assets.release.versions import ReleaseName
from egodata_assets.review.decisions import ReviewService
from egodata_assets.sources.readers import isolation
from egodata_assets_tests import models, prerequisites
from egodata_assets_tests.judging import run_gates
from egodata_assets_tests.servers import ROOT, s3_server

for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]  # no test may reach a real account
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.devnull, "HF_HUB_OFFLINE": "1"}
os.environ["HF_HUB_CACHE"] = os.devnull  # a model that this machine happens to have must not change a result
MODEL_VARIABLES = {
    "EGODATA_FACE_MODEL": models.FACES,
    "EGODATA_OBJECT_MODEL": models.OBJECTS,
    "EGODATA_SPEECH_MODEL": models.SPEECH,
}
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
collect_garbage_less_often()
absl.logging.PythonHandler.close = lambda _: None  # mlcroissant's would close pytest's own capture
PARSER = build_parser()  # or each command that a test runs would build it
SLOWEST = ("ui", "topology", "commands", "crashes", "decisions", "traces", "review", "formats", "batches", "redaction")


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that the workers end together."""
    rank = {f"test_{name}.py": number for number, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: rank.get(item.path.name, len(rank)))


def pytest_collection_finish():
    gc.freeze()  # no later collection need walk all that has been imported


def pytest_sessionfinish():
    gc.freeze()  # nor the five that pytest makes as it exits
    atexit.register(gc.unfreeze)  # or native libraries report their types as leaked


def pytest_terminal_summary(terminalreporter):
    prerequisites.report_skips(terminalreporter)


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    os.environ["HF_HOME"] = str(tmp_path_factory.mktemp("huggingface"))


@pytest.fixture(scope="session", autouse=True)
def migrations_loaded_once():
    """Each time that Dagster opens a database, it would import its hundred migration scripts again."""
    load, loaded = ScriptDirectory.from_config, {}

    def load_once(config):
        if (file := config.config_file_name, folder := config.get_main_option("script_location")) not in loaded:
            loaded[file, folder] = load(config)
        return loaded[file, folder]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ScriptDirectory, "from_config", load_once)
        yield


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("EGODATA_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("EGODATA_CORES", "1")  # the other tests have the rest
    for name in (
        "EGODATA_LAKE",
        "EGODATA_DEBUG",
        "EGODATA_GROOT",
        "EGODATA_PARTITIONED_CHECKS",
        "DAGSTER_HOME",
        *MODEL_VARIABLES,
        "EGODATA_MODELS",
        "EGODATA_ERASURE_PROFILE",
        "EGODATA_WEBHOOK_URL",
    ):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def samples():
    return prerequisites.samples_folder()


@pytest.fixture(scope="session")
def cases(samples):
    """Inputs with the traits of public bug reports."""
    return samples.parent / "cases"


@pytest.fixture
def with_models(home, monkeypatch):
    """Without it no test has a face model, since the hub is off."""
    for name, path in MODEL_VARIABLES.items():
        monkeypatch.setenv(name, str(prerequisites.model(path)))


@pytest.fixture(scope="session")
def s3_environment(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as environment:
        yield environment


@dataclass
class Bucket:
    client: object
    prefix: str

    def url(self, key=""):
        return f"s3://egodata/{self.prefix}/{key}"

    def upload(self, path, key):
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            inner = f"/{file.relative_to(path)}" if path.is_dir() else ""
            if file.is_file():
                self.client.upload_file(str(file), "egodata", f"{self.prefix}/{key}{inner}")


@pytest.fixture
def bucket(s3_environment, monkeypatch):
    for name, value in s3_environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(boto3, "DEFAULT_SESSION", None)
    return Bucket(boto3.client("s3"), uuid.uuid4().hex)


@pytest.fixture
def lake(home):
    with open_lake() as opened:
        yield opened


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


@pytest.fixture
def platform(lake, home):
    return Platform(lake, home)


@pytest.fixture
def forbid_decoding(monkeypatch):
    """Call it, and from then on decoding any original video fails the test."""

    def forbid():
        monkeypatch.setattr(isolation._CHILD, "call", lambda work, **_: work())
        monkeypatch.setattr("egodata_assets.sources.readers.video._decode", lambda *_: pytest.fail("it was decoded"))

    return forbid


@pytest.fixture
def decode_here(monkeypatch):
    """Readers and analyzers run in the test's own process, so that its patches reach them."""
    monkeypatch.setattr(isolation._CHILD, "call", lambda work, **_: work())


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="session")
def empty_history(tmp_path_factory):
    """Dagster takes longer to make its tables than most tests take."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EGODATA_HOME", str(tmp_path_factory.mktemp("empty")))
        with instance.open_instance() as opened:
            opened.all_logs("a-run")
        return instance.dagster_home()


@pytest.fixture
def egodata(capfd, empty_history, monkeypatch):
    def open_instance(plain=instance.open_instance):
        if not instance.dagster_home().exists():
            shutil.copytree(empty_history, instance.dagster_home(), ignore=shutil.ignore_patterns("a-run*"))
        return plain()

    monkeypatch.setattr(instance, "open_instance", open_instance)
    monkeypatch.setattr("egodata_assets.cli.main.build_parser", lambda: PARSER)

    def run(*arguments, status=0):
        capfd.readouterr()
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            code = exit.code
        result = Result(code, *capfd.readouterr())
        assert status in (result.status, None), result.out + result.err
        assert "Traceback" not in result.out + result.err
        assert "fault in egodata itself" not in result.err
        return result

    return run


@pytest.fixture
def without_runs(monkeypatch):
    """Have commands process captures and update the catalog with no Dagster run, for tests that are not about runs.

    Recording a run and its checks costs several times as much as a tiny capture does.
    """

    def process_batch(command, instance, captures):
        with open_lake() as lake:
            for capture in captures:
                _ = CaptureRun(lake, user_programs(), capture).state
        return {}

    monkeypatch.setattr(launcher, "_process_batch", process_batch)
    monkeypatch.setattr(launcher.Launcher, "update_catalog", lambda _: catalog_asset(LakeResource()))


@pytest.fixture
def proven(platform):
    """Builds a version, and records that its proofs passed. They take seconds, and have tests of their own."""
    check = Check(name="loader_opens", family="loader", disposition="accept", message="", rule_version=1)

    def build(version, program="ego", **options):
        release = platform.export(program, version, **options)
        for name in proofs.required_proofs(release.result):
            platform.lake.commit(
                proofs.record_key(release, name), Step(name, 1, {}), Findings, lambda _: Findings(checks=(check,))
            )
        return platform.build(program, version, **options)

    return build


@pytest.fixture(autouse=True)
def proofs_in_this_process(monkeypatch):
    """The real proofs, without importing PyTorch and Great Expectations anew."""
    apart = proofs.run_in_subprocess

    def run(arguments, environment):
        return (
            apart(arguments, environment) if {"format-rlds", proofs.ISAAC} & {*arguments} else examine_here(arguments)
        )

    monkeypatch.setattr(proofs, "run_in_subprocess", run)


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = prerequisites.chromium(playwright)
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic", "--disable-gpu"])
        opened, errors = browser.new_page(viewport={"width": 1400, "height": 900}), []
        opened.set_default_timeout(90_000)
        opened.on("pageerror", lambda error: errors.append(error))
        yield opened
        browser.close()
    assert not errors
