"""Where each model comes from: a file that the user names, `EGODATA_MODELS`, the hub, or its own package."""

import hashlib
import os
import shutil
import uuid
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from egodata_assets.core import settings
from egodata_assets.core.models import hub
from egodata_assets.core.records.privacy import SPEECH, Model

FACE_MODEL, OBJECT_MODEL, SPEECH_MODEL = "EGODATA_FACE_MODEL", "EGODATA_OBJECT_MODEL", "EGODATA_SPEECH_MODEL"
NARRATION = "narration"
_FETCH_TIMEOUT_S = 60


class NoModelError(Exception):
    """Why a detector cannot run, and what would let it."""


class AbsentModelError(NoModelError):
    """The model is not on this machine. Nothing is wrong with what is."""


@dataclass(frozen=True)
class LocalModel:
    model: Model
    path: Path


@dataclass(frozen=True)
class Pin:
    """One version of a model on the Hugging Face hub."""

    repository: str
    revision: str
    weights: str
    sha256: str
    variable: str
    others: tuple[str, ...] = ()

    @property
    def files(self) -> tuple[str, ...]:
        return (self.weights, *self.others)

    def folder_in(self, models: Path) -> Path:
        return models / self.repository if self.others else models


@dataclass(frozen=True)
class ModelSpec:
    name: str
    kinds: tuple[str, ...]  # what it finds
    licence: str
    package: str | None  # that runs it, if egodata may be installed without
    source: Pin | str  # or a pattern for its files inside that package, which are never downloaded


YUNET = Pin(
    "opencv/face_detection_yunet",
    "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    FACE_MODEL,
)
DETR = Pin(
    "facebook/detr-resnet-50",
    "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "model.safetensors",
    "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    OBJECT_MODEL,
    ("config.json",),
)
WHISPER = Pin(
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
MODELS = (
    ModelSpec("yunet", ("faces",), "MIT", None, YUNET),
    ModelSpec("detr", ("screens", "people"), "Apache-2.0", "transformers", DETR),
    ModelSpec("rapidocr", ("text",), "Apache-2.0", "rapidocr", "models/*.onnx"),
    ModelSpec("silero", (SPEECH,), "MIT", "silero_vad", "data/silero_vad.onnx"),
    ModelSpec("whisper", (NARRATION,), "Apache-2.0", "transformers", WHISPER),
)


def find_model(kind: str, *, download: bool = True) -> LocalModel:
    spec = next(spec for spec in MODELS if kind in spec.kinds)
    package = _package_folder(spec.package) if spec.package else Path()
    if isinstance(spec.source, Pin):
        return _named(spec.source) or _in_the_models_folder(spec.source) or _from_the_hub(spec, spec.source, download)
    if not (paths := sorted(package.glob(spec.source))):
        raise NoModelError(f"{spec.package} has none of its models. Install it again")
    digest = hashlib.sha256("".join(map(_sha256, paths)).encode()).hexdigest()
    return LocalModel(Model(name=f"{spec.package} {version(str(spec.package))}", sha256=digest), paths[0])


def local_model_digest(kind: str, *, download: bool = False) -> str | None:
    try:
        return find_model(kind, download=download).model.sha256
    except NoModelError:
        return None


def fetch_model(spec: ModelSpec) -> LocalModel:
    """Downloads a model unless it is here. With `EGODATA_MODELS` set it goes there, to be taken to other machines."""
    pin, models = spec.source, settings.models_folder()
    if not isinstance(pin, Pin):
        return find_model(spec.kinds[0])
    if named := _named(pin):
        return named
    if not models:
        return _from_the_hub(spec, pin, True, _FETCH_TIMEOUT_S)
    folder = pin.folder_in(models)
    if missing := [name for name in pin.files if not (folder / name).is_file()]:
        downloads = _from_the_hub(spec, pin, True, _FETCH_TIMEOUT_S).path.parent
        folder.mkdir(parents=True, exist_ok=True)
        for name in reversed(missing):  # the weights last, so that a model is found whole or not at all
            shutil.copyfile(downloads / name, draft := folder / f".{uuid.uuid4().hex}")
            draft.replace(folder / name)
    return _verified(pin, folder / pin.weights)


def _package_folder(package: str) -> Path:
    if not (module := find_spec(package)) or not module.origin:
        raise AbsentModelError(f"{package} is not installed. Install egodata with its `privacy` extra")
    return Path(module.origin).parent


def _named(pin: Pin) -> LocalModel | None:
    if not (named := os.environ.get(pin.variable)):
        return None
    path = Path(named).expanduser()
    if not (path := path / pin.weights if pin.others else path).is_file():
        raise NoModelError(f"{pin.variable} leads to {path}, which is not a file. Correct it")
    return LocalModel(Model(name=path.parent.name if pin.others else path.name, sha256=_sha256(path)), path)


def _in_the_models_folder(pin: Pin) -> LocalModel | None:
    if not (models := settings.models_folder()) or not (path := pin.folder_in(models) / pin.weights).exists():
        return None
    if missing := [name for name in pin.others if not path.with_name(name).is_file()]:
        raise NoModelError(f"{path.parent} lacks {', '.join(missing)}. Run `egodata models fetch`")
    return _verified(pin, path)


def _from_the_hub(spec: ModelSpec, pin: Pin, download: bool, timeout_s: float | None = None) -> LocalModel:
    if path := hub.cached(pin.repository, pin.revision, pin.files):
        return _verified(pin, path)
    if not download:
        raise AbsentModelError(f"not downloaded yet. Run `egodata models fetch {spec.name}`")
    try:
        return _verified(pin, hub.download(pin.repository, pin.revision, pin.files, timeout_s))
    except hub.DownloadError as error:
        wanted = f"the folder {pin.repository}" if pin.others else pin.weights
        raise AbsentModelError(
            f"{pin.repository} could not be downloaded ({error}). "
            f"Set {pin.variable} to a model, or EGODATA_MODELS to a folder that holds {wanted}"
        ) from None


def _verified(pin: Pin, path: Path) -> LocalModel:
    if (digest := _sha256(path)) != pin.sha256:
        raise NoModelError(
            f"{path} is not the pinned model: its SHA-256 begins {digest[:12]}, and not {pin.sha256[:12]}. "
            f"Delete it and run `egodata models fetch`, or name it in {pin.variable} to use it as it is"
        )
    return LocalModel(Model(name=pin.repository, sha256=pin.sha256), path)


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
