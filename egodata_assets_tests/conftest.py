import atexit
import gc
import json
import os
import shutil
import uuid
from dataclasses import dataclass

import absl.logging
import boto3
import pytest
from alembic.script import ScriptDirectory
from hypothesis import settings

from egodata_assets.cli import launcher
from egodata_assets.cli.arguments import build_parser
from egodata_assets.cli.main import main
from egodata_assets.core.lake import Step, open_lake
from egodata_assets.core.records.checks import Check
from egodata_assets.core.records.release import Findings
from egodata_assets.core.runtime import collect_garbage_less_often
from egodata_assets.defs import instance
from egodata_assets.defs.catalog import catalog as catalog_asset
from egodata_assets.defs.resources import LakeResource
from egodata_assets.pipeline.run import CaptureRun, user_programs
from egodata_assets.release import proofs
from egodata_assets.release.proofs.__main__ import main as examine_here
from egodata_assets.sources.readers import isolation
from egodata_assets_tests import models, prerequisites
from egodata_assets_tests.harness import Platform
from egodata_assets_tests.servers import s3_server

for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]  # no test may reach a real account
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.devnull, "HF_HUB_OFFLINE": "1"}
os.environ["HF_HUB_CACHE"] = os.devnull  # a model that this machine happens to have must not change a result
MODEL_VARIABLES = {
    "EGODATA_FACE_MODEL": models.FACES,
    "EGODATA_OBJECT_MODEL": models.OBJECTS,
    "EGODATA_SPEECH_MODEL": models.SPEECH,
    "EGODATA_IMAGE_TEXT_MODEL": models.IMAGE_TEXT,
}
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
collect_garbage_less_often()
absl.logging.PythonHandler.close = lambda _: None  # mlcroissant's would close pytest's own capture
PARSER = build_parser()  # or each command that a test runs would build it
SLOWEST = (
    "ui",
    "notebook",
    "topology",
    "commands",
    "crashes",
    "decisions",
    "traces",
    "review",
    "formats",
    "batches",
    "redaction",
)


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
        "EGODATA_API_KEY",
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


@pytest.fixture
def platform(lake, home):
    return Platform(lake, home)


@pytest.fixture
def forbid_decoding(monkeypatch, request):
    """Call it, and from then on decoding any original video fails the test."""

    def forbid():
        request.getfixturevalue("decode_here")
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
    monkeypatch.setattr("egodata_assets.cli.main.build_parser", lambda *_: PARSER)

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
    monkeypatch.setattr(launcher.Launcher, "process_edited", launcher.Launcher.process)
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


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = prerequisites.chromium(playwright)
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic", "--disable-gpu"])


@pytest.fixture
def new_page(browser):
    """Call it for a page with a profile of its own. A script's error on any of them fails the test."""
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    pages, errors = [], []

    def open_page(**options):
        options.setdefault("reduced_motion", "reduce")  # with no GPU, a spinner keeps a core busy
        pages.append(opened := browser.new_page(viewport={"width": 1280, "height": 800}, **options))
        opened.set_default_timeout(90_000)
        opened.on("pageerror", lambda error: errors.append(error))
        return opened

    yield open_page
    for opened in pages:
        opened.close()
    assert not errors


@pytest.fixture
def page(new_page):
    return new_page()
