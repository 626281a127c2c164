"""Where each detector's model comes from: a file that the user names, a pinned one on the hub, or its own package."""

import hashlib
import os
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from threading import Thread

from egodata_assets.core.records.privacy import SPEECH, Model

FACE_MODEL, OBJECT_MODEL, SPEECH_MODEL = "EGODATA_FACE_MODEL", "EGODATA_OBJECT_MODEL", "EGODATA_SPEECH_MODEL"
NARRATION = "narration"
_HUB_ANSWERS_WITHIN_S = 5


class NoModelError(Exception):
    """Why a detector cannot run, and what would let it."""


@dataclass(frozen=True)
class Found:
    model: Model
    path: Path


@dataclass(frozen=True)
class _Pin:
    repository: str
    revision: str
    weights: str
    sha256: str
    variable: str
    others: tuple[str, ...] = ()


YUNET = _Pin(
    "opencv/face_detection_yunet",
    "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    FACE_MODEL,
)
DETR = _Pin(
    "facebook/detr-resnet-50",
    "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "model.safetensors",
    "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    OBJECT_MODEL,
    ("config.json",),
)

WHISPER = _Pin(
    "openai/whisper-small",
    "973afd24965f72e36ca33b3055d56a652f456b4d",
    "model.safetensors",
    "1d7734884874f1a1513ed9aa760a4f8e97aaa02fd6d93a3a85d27b2ae9ca596b",
    SPEECH_MODEL,
    tuple(
        f"{name}.json"
        for name in ("config", "generation_config", "preprocessor_config", "tokenizer", "tokenizer_config")
    ),
)


def find_model(kind: str, *, download: bool = True) -> Found:
    if kind == "faces":
        return _named_or_pinned(YUNET, download)
    package = {"text": "rapidocr", SPEECH: "silero_vad"}.get(kind, "transformers")
    if not (spec := find_spec(package)) or not spec.origin:
        raise NoModelError(f"{package} is not installed. Install egodata with its `privacy` extra")
    if package == "transformers":
        return _named_or_pinned(WHISPER if kind == NARRATION else DETR, download)
    folder = Path(spec.origin).parent
    paths = [folder / "data/silero_vad.onnx"] if kind == SPEECH else sorted(folder.glob("models/*.onnx"))
    if not paths or not paths[0].is_file():
        raise NoModelError(f"{package} has none of its models. Install it again")
    digest = hashlib.sha256("".join(map(_sha256, paths)).encode()).hexdigest()
    return Found(Model(name=f"{package} {version(package)}", sha256=digest), paths[0])


def digest_if_here(kind: str, *, download: bool = False) -> str | None:
    try:
        return find_model(kind, download=download).model.sha256
    except NoModelError:
        return None


def _named_or_pinned(pin: _Pin, download: bool) -> Found:
    if named := os.environ.get(pin.variable):
        path = Path(named).expanduser()
        if not (path := path / pin.weights if pin.others else path).is_file():
            raise NoModelError(f"{pin.variable} leads to {path}, which is not a file. Correct it")
        return Found(Model(name=path.parent.name if pin.others else path.name, sha256=_sha256(path)), path)
    if isinstance(found := _cached(pin) or (_downloaded(pin) if download else "it is not on this machine"), str):
        raise NoModelError(f"{pin.repository} could not be had from the hub ({found}). Set {pin.variable} to a model")
    if _sha256(found) != pin.sha256:
        raise NoModelError(f"{found} is not the pinned model. Delete it, or set {pin.variable}")
    return Found(Model(name=pin.repository, sha256=pin.sha256), found)


def _cached(pin: _Pin) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    paths = [try_to_load_from_cache(pin.repository, name, revision=pin.revision) for name in (pin.weights, *pin.others)]
    return Path(str(paths[0])) if all(isinstance(path, str) for path in paths) else None


@cache
def _downloaded(pin: _Pin) -> Path | str:
    """Or why not. The hub is asked in a thread, since a firewall that drops packets would outwait any time-out."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    answer: Future[object] = Future()

    def ask() -> None:
        try:
            url = hf_hub_url(pin.repository, pin.weights, revision=pin.revision)
            answer.set_result(get_hf_file_metadata(url, timeout=_HUB_ANSWERS_WITHIN_S))
        except Exception as error:  # it has many of its own, and so has its HTTP library
            answer.set_exception(error)

    try:
        Thread(target=ask, daemon=True).start()
        answer.result(_HUB_ANSWERS_WITHIN_S)
        paths = [hf_hub_download(pin.repository, name, revision=pin.revision) for name in (pin.weights, *pin.others)]
    except Exception as error:
        return type(error).__name__
    return Path(paths[0])


def _sha256(path: Path) -> str:
    facts = path.stat()
    return _hashed(path, facts.st_size, facts.st_mtime_ns)


@cache
def _hashed(path: Path, *changes_with: int) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise NoModelError(f"{path} cannot be read: {error.strerror}. Make it readable") from None
