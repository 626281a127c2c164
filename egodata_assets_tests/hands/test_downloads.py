"""A model from its publisher's site, which is a server on loopback here."""

import hashlib
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from egodata_assets.core.models import registry, web
from egodata_assets.core.models.registry import AbsentModelError, NoModelError, find_model
from egodata_assets.core.models.spec import ModelSpec, WebFile

WEIGHTS = bytes(range(256)) * 1000


@dataclass
class Site:
    status: int = 200
    body: bytes = WEIGHTS
    answers: threading.Event = field(default_factory=threading.Event)
    requests: int = 0


@pytest.fixture
def site(tmp_path, monkeypatch):
    state = Site()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests += 1
            if state.answers.is_set():
                self.send_response(state.status)
                self.end_headers()
                self.wfile.write(state.body)
            state.answers.wait(30)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/assets/tint.tflite"
        spec = ModelSpec("tint", "Acme", "MIT", WebFile(url, hashlib.sha256(WEIGHTS).hexdigest(), len(WEIGHTS)))
        monkeypatch.setattr(registry, "registered_models", lambda: (spec,))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        state.answers.set()
        yield state
        state.answers.set()
        server.shutdown()


def test_a_model_is_downloaded_once(site):
    assert find_model("tint").path.read_bytes() == WEIGHTS
    assert find_model("tint", download=False).path.name == "tint.tflite"
    assert site.requests == 1


def test_fetch_puts_it_into_the_folder_of_models_where_it_is_then_found(site, tmp_path, monkeypatch):
    monkeypatch.setenv("EGODATA_MODELS", str(tmp_path / "models"))
    registry.fetch_model(registry.registered_models()[0])

    assert [find_model("tint").path] == list((tmp_path / "models").iterdir()) == [tmp_path / "models/tint.tflite"]
    assert site.requests == 1


def test_another_file_in_the_folder_of_models_is_refused(site, tmp_path, monkeypatch):
    monkeypatch.setenv("EGODATA_MODELS", str(tmp_path))
    (tmp_path / "tint.tflite").write_bytes(b"other")

    with pytest.raises(NoModelError, match="is not the pinned model"):
        find_model("tint")


@pytest.mark.parametrize(("status", "body", "cause"), [(200, b"a login page", "SHA-256"), (404, b"", "answered 404")])
def test_a_bad_download_is_not_kept(site, tmp_path, status, body, cause):
    site.status, site.body = status, body

    with pytest.raises(AbsentModelError, match=f"{cause}.*Set EGODATA_MODELS to a folder that holds tint.tflite"):
        find_model("tint")
    assert not (tmp_path / "cache").exists()


def test_a_silent_site_is_given_up_on(site, monkeypatch):
    site.answers.clear()
    monkeypatch.setattr(web, "_TIMEOUT_S", 0.05)

    with pytest.raises(AbsentModelError, match="did not answer"):
        find_model("tint")


def test_the_hubs_offline_switch_stops_this_download_too(site, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")

    with pytest.raises(AbsentModelError, match="HF_HUB_OFFLINE is set"):
        find_model("tint")
    assert site.requests == 0
