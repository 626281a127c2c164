"""Where models are found, and what happens when the hub is slow."""

import shutil
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from egodata_assets.core.models import hub
from egodata_assets.core.models.builtin import DETR, YUNET
from egodata_assets_tests import factories as make
from egodata_assets_tests import models, prerequisites

pytestmark = pytest.mark.usefixtures("without_runs")

FILE = "face_detection_yunet_2023mar.onnx"


@dataclass
class Hub:
    answers: threading.Event = field(default_factory=threading.Event)
    requests: list[str] = field(default_factory=list)


@pytest.fixture
def local_hub(tmp_path, monkeypatch):
    """Serves YuNet on loopback, and holds each answer back while `answers` is clear."""
    state, weights = Hub(), prerequisites.model(models.FACES).read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            state.requests.append(self.path)
            state.answers.wait(30)
            self.send_response(200 if self.path.endswith(FILE) else 404)
            self.send_header("X-Repo-Commit", YUNET.source.revision)
            self.send_header("ETag", f'"{YUNET.source.sha256}"')
            self.send_header("Content-Length", str(len(weights)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(weights)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        changed = {"ENDPOINT": endpoint, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_OFFLINE": False}
        for name, value in (changed | {"HF_HUB_CACHE": str(tmp_path / "cache")}).items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(hub, "_timed_out_at", {})
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        state.answers.set()
        yield state
        state.answers.set()
        server.shutdown()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "models").mkdir()
    monkeypatch.setenv("EGODATA_MODELS", str(tmp_path / "models"))
    return tmp_path / "models"


def listed(egodata, name, status=0):
    return next(row for row in egodata("models", "list", "--json", status=status).json if row["name"] == name)


def test_a_process_that_once_found_the_hub_slow_redacts_when_it_answers(egodata, tmp_path, local_hub, monkeypatch):
    local_hub.answers.clear()
    with monkeypatch.context() as impatient:
        impatient.setattr(hub, "_TIMEOUT_S", 0.1)
        impatient.setattr(hub, "_SHORT_TIMEOUT_S", 0.1)
        (state,) = egodata("ingest", make.video(tmp_path / "a.mp4", 4), "--allow", "all", "--json").json
    assert state["privacy"] == "unverified"
    assert "the hub did not answer" in egodata("show", "a").out

    local_hub.answers.set()
    monkeypatch.setattr(hub, "_SHORT_TIMEOUT_S", 10)  # the machine may be busy
    assert [state["privacy"] for state in egodata("run", "--json").json] == ["redacted"]


def test_a_model_in_the_folder_is_used_and_the_hub_is_not_asked(egodata, tmp_path, folder, local_hub):
    shutil.copy(prerequisites.model(models.FACES), folder / FILE)
    (state,) = egodata("ingest", make.video(tmp_path / "a.mp4", 4), "--allow", "all", "--json").json
    assert (state["privacy"], local_hub.requests) == ("redacted", [])


def test_a_file_in_the_folder_with_another_hash_is_refused(platform, egodata, tmp_path, folder, local_hub):
    shutil.copy(prerequisites.model(models.CENTERFACE), folder / FILE)
    privacy = platform.ingest(make.video(tmp_path / "a.mp4", 4)).privacy
    assert privacy.status == "unverified"
    for said in (
        privacy.reason,
        listed(egodata, "yunet", status=1)["problem"],
        egodata("models", "fetch", "--json", status=1).json[0]["problem"],
    ):
        assert f"{folder / FILE} is not the pinned model" in said


def test_the_variable_of_one_model_wins_over_the_folder(egodata, folder, monkeypatch):
    shutil.copy(prerequisites.model(models.FACES), folder / FILE)
    monkeypatch.setenv("EGODATA_FACE_MODEL", str(prerequisites.model(models.CENTERFACE)))
    assert listed(egodata, "yunet")["path"] == str(models.CENTERFACE)


def test_a_model_of_several_files_lies_under_its_owner_and_name_and_must_be_whole(egodata, folder):
    assert listed(egodata, "detr")["status"] == "absent"
    (own := folder / "facebook/detr-resnet-50").mkdir(parents=True)
    (own / "model.safetensors").symlink_to(prerequisites.model(models.OBJECTS) / "model.safetensors")
    assert "lacks config.json" in listed(egodata, "detr", status=1)["problem"]
    (own / "config.json").symlink_to(prerequisites.model(models.OBJECTS) / "config.json")
    row = listed(egodata, "detr")
    assert (row["path"], row["sha256"]) == (str(own / "model.safetensors"), DETR.source.sha256)


def test_fetch_puts_what_the_programs_use_into_the_folder(egodata, folder, local_hub):
    assert (listed(egodata, "yunet")["status"], local_hub.requests) == ("absent", [])
    assert [row["name"] for row in egodata("models", "fetch", "--json").json] == ["yunet"]
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {FILE: models.FACES.read_bytes()}


def test_fetch_fails_when_there_is_no_hub(egodata):
    assert "Not fetched: yunet" in egodata("models", "fetch", "faces", status=1).err


def test_fetch_refuses_an_unknown_name(egodata):
    assert "Choose from yunet, detr" in egodata("models", "fetch", "yolo", status=2).err
