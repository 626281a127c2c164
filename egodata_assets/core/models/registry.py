"""The registry of pretrained models, and the search for their files.

A model comes from a file that the user names, `EGODATA_MODELS`, the Hugging Face hub, its publisher's site, or a
Python package.
"""

import hashlib
import os
import re
import shutil
import uuid
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.models import hub, web
from egodata_assets.core.plugins import load_plugins
from egodata_assets.core.records.privacy import SPEECH, Model

FACE_MODEL, OBJECT_MODEL, SPEECH_MODEL = "EGODATA_FACE_MODEL", "EGODATA_OBJECT_MODEL", "EGODATA_SPEECH_MODEL"
NARRATION = "narration"
_FETCH_TIMEOUT_S = 60


class NoModelError(Exception):
    """A model that cannot be used. The message gives the cause and the remedy."""


class AbsentModelError(NoModelError):
    """A model that is not installed or downloaded, as opposed to one that is broken."""


@dataclass(frozen=True)
class LocalModel:
    """A model on this machine."""

    model: Model
    path: Path


@dataclass(frozen=True)
class HubFiles:
    """One revision of a model on the Hugging Face hub. `sha256` is that of its weights."""

    repository: str
    revision: str
    weights: str
    sha256: str
    others: tuple[str, ...] = ()
    variable: str | None = None  # the environment variable that names a model to use in its place

    @property
    def files(self) -> tuple[str, ...]:
        """Return the names of all its files, the weights first."""
        return (self.weights, *self.others)

    def folder_in(self, models: Path) -> Path:
        """Return where its files lie under `EGODATA_MODELS`."""
        return models / self.repository if self.others else models


@dataclass(frozen=True)
class WebFile:
    """A model of one file, at its publisher's URL."""

    url: str
    sha256: str
    size_bytes: int

    @property
    def name(self) -> str:
        """Return the publisher's name for the file."""
        return self.url.partition("?")[0].rpartition("/")[2]


@dataclass(frozen=True)
class PackageFiles:
    """A model that is installed with a Python module. Of several files, `sha256` is the hash of their hashes in hex."""

    module: str
    pattern: str  # from the module's folder
    sha256: str


@dataclass(frozen=True)
class ModelSpec:
    """A pretrained model: who publishes it, on what terms, and exactly which files it is."""

    name: str
    publisher: str
    licence: str
    source: HubFiles | WebFile | PackageFiles
    kinds: tuple[str, ...] = ()  # what it detects; each also works as its name
    extra: str | None = None  # the egodata extra that it needs
    module: str | None = None  # the module in that extra that runs it


YUNET = ModelSpec(
    "yunet",
    "OpenCV",
    "MIT",
    HubFiles(
        "opencv/face_detection_yunet",
        "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
        "face_detection_yunet_2023mar.onnx",
        "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
        variable=FACE_MODEL,
    ),
    kinds=("faces",),
)
DETR = ModelSpec(
    "detr",
    "Meta",
    "Apache-2.0",
    HubFiles(
        "facebook/detr-resnet-50",
        "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
        "model.safetensors",
        "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
        ("config.json",),
        OBJECT_MODEL,
    ),
    kinds=("screens", "people"),
    extra="privacy",
    module="transformers",
)
RAPIDOCR = ModelSpec(
    "rapidocr",
    "RapidAI",
    "Apache-2.0",
    PackageFiles("rapidocr", "models/*.onnx", "179909d5d99f92cbc498b9798503e69c33515f8a4049b97de755de957208ebba"),
    kinds=("text",),
    extra="privacy",
)
SILERO = ModelSpec(
    "silero",
    "Silero",
    "MIT",
    PackageFiles(
        "silero_vad", "data/silero_vad.onnx", "f6f4407b41e05e277e7f5cfd9b9ae957b1dfe763c6076a934734c0b448e09b31"
    ),
    kinds=(SPEECH,),
    extra="privacy",
)
WHISPER = ModelSpec(
    "whisper",
    "OpenAI",
    "Apache-2.0",
    HubFiles(
        "openai/whisper-small",
        "973afd24965f72e36ca33b3055d56a652f456b4d",
        "model.safetensors",
        "1d7734884874f1a1513ed9aa760a4f8e97aaa02fd6d93a3a85d27b2ae9ca596b",
        tuple(
            f"{name}.json"
            for name in ("config", "generation_config", "preprocessor_config", "tokenizer", "tokenizer_config")
        ),
        SPEECH_MODEL,
    ),
    kinds=(NARRATION,),
    extra="privacy",
    module="transformers",
)
_MEDIAPIPE = "https://storage.googleapis.com/mediapipe-assets"
PALMS = ModelSpec(
    "palms",
    "Google",
    "Apache-2.0",
    WebFile(
        f"{_MEDIAPIPE}/palm_detection_full.tflite",
        "1b14e9422c6ad006cde6581a46c8b90dd573c07ab7f3934b5589e7cea3f89a54",
        2_339_846,
    ),
)
HAND_LANDMARKS = ModelSpec(
    "hand_landmarks",
    "Google",
    "Apache-2.0",
    WebFile(
        f"{_MEDIAPIPE}/hand_landmark_full.tflite",
        "11c272b891e1a99ab034208e23937a8008388cf11ed2a9d776ed3d01d0ba00e3",
        5_478_917,
    ),
)
SIGLIP = ModelSpec(
    "siglip",
    "Google",
    "Apache-2.0",
    HubFiles(
        "google/siglip-base-patch16-224",
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        "model.safetensors",
        "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
        ("config.json", "tokenizer.json"),
        "EGODATA_IMAGE_TEXT_MODEL",
    ),
    extra="language",
    module="transformers",
)
SMOLVLM = ModelSpec(
    "smolvlm",
    "Hugging Face",
    "Apache-2.0",
    HubFiles(
        "HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
        "9cda5c165b28c68a52e9bb542d2b89f0f6963709",
        "model.safetensors",
        "dcc8f4c00d30d70bb3028a1bfc373e1b1972e25919f8788183cae4ae72431ce2",
        tuple(
            f"{name}.json"
            for name in (
                "chat_template",
                "config",
                "generation_config",
                "preprocessor_config",
                "processor_config",
                "tokenizer",
                "tokenizer_config",
            )
        ),
    ),
    extra="language",
    module="transformers",
)


@cache
def registered_models() -> tuple[ModelSpec, ...]:
    """Return the built-in models, and those that other packages' analyzers declare."""
    declared = (
        spec for analyzer in load_plugins("egodata.analyzers", type) for spec in getattr(analyzer, "models", ())
    )
    specs = tuple(
        dict.fromkeys((YUNET, DETR, RAPIDOCR, SILERO, WHISPER, PALMS, HAND_LANDMARKS, SIGLIP, SMOLVLM, *declared))
    )
    names = [name for spec in specs for name in {spec.name, *spec.kinds}]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise EgodataError(f"Two models are named `{duplicates[0]}`. Rename the plug-in's, or uninstall its package.")
    return specs


def find_model(name: str, *, download: bool = True) -> LocalModel:
    """Return a model by its name or by what it finds. Raise NoModelError if it is not available."""
    spec = next((spec for spec in registered_models() if name in (spec.name, *spec.kinds)), None)
    if spec is None:
        raise AbsentModelError(f"no installed package has the model `{name}`. Install it again")
    if isinstance(spec.source, PackageFiles):
        return _from_package(spec, spec.source)
    if isinstance(spec.source, WebFile):
        return _from_web(spec, spec.source, download)
    if spec.module:
        _module_folder(spec, spec.module)
    return _from_environment(spec.source) or _from_models_folder(spec.source) or _from_hub(spec, spec.source, download)


def find_own_model(written: str) -> tuple[str, Path]:
    """Return the name and the folder of an unpinned model that the user names by a folder or as OWNER/NAME."""
    models, is_on_hub = settings.models_folder(), re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", written)
    if (folder := Path(written).expanduser()).is_dir():
        written = folder.resolve().name
    elif not is_on_hub:
        raise NoModelError(
            f"it is not `{SMOLVLM.name}`, a folder or a name on the hub. A server's needs --endpoint too"
        )
    elif not (models and (folder := models / written).is_dir()):
        try:
            folder = hub.download_weights(written)
        except hub.DownloadError as error:
            raise AbsentModelError(f"it could not be downloaded ({error}). Check its name, or give a folder") from None
    if not any(folder.glob("*.safetensors")):
        raise NoModelError(f"{folder} has no .safetensors file, and weights of other kinds can run code. Name another")
    return written, folder


def local_model_digest(name: str, *, download: bool = False) -> str | None:
    """Return a model's hash, or None if it is not on this machine."""
    try:
        return find_model(name, download=download).model.sha256
    except NoModelError:
        return None


def fetch_model(spec: ModelSpec) -> LocalModel:
    """Download a model unless it is here. With `EGODATA_MODELS` set it goes there, to be taken to other machines."""
    pin, models = spec.source, settings.models_folder()
    if isinstance(pin, WebFile):
        return _from_web(spec, pin, True, models, _FETCH_TIMEOUT_S)
    if not isinstance(pin, HubFiles):
        return find_model(spec.name)
    if override := _from_environment(pin):
        return override
    if not models:
        return _from_hub(spec, pin, True, _FETCH_TIMEOUT_S)
    folder = pin.folder_in(models)
    if missing := [name for name in pin.files if not (folder / name).is_file()]:
        downloads = _from_hub(spec, pin, True, _FETCH_TIMEOUT_S).path.parent
        folder.mkdir(parents=True, exist_ok=True)
        for name in reversed(missing):  # the weights last, so that a model is found whole or not at all
            shutil.copyfile(downloads / name, draft := folder / f".{uuid.uuid4().hex}")
            draft.replace(folder / name)
    return _verified(pin, folder / pin.weights)


def _module_folder(spec: ModelSpec, name: str) -> Path:
    if not (module := find_spec(name)) or not module.origin:
        remedy = f"Install egodata with its `{spec.extra}` extra" if spec.extra else "Install it"
        raise AbsentModelError(f"{name} is not installed. {remedy}")
    return Path(module.origin).parent


def _from_package(spec: ModelSpec, source: PackageFiles) -> LocalModel:
    if not (paths := sorted(_module_folder(spec, source.module).glob(source.pattern))):
        raise NoModelError(f"{source.module} has no {source.pattern}. Install it again")
    hashes = [_sha256(path) for path in paths]
    digest = hashlib.sha256("".join(hashes).encode()).hexdigest()
    if source.sha256 != (actual := digest if paths[1:] else hashes[0]):
        raise NoModelError(
            f"{paths[0]} is not the pinned model: its SHA-256 begins {actual[:12]}, and not {source.sha256[:12]}. "
            f"Install the pinned version of {source.module}"
        )
    return LocalModel(Model(name=spec.name, sha256=digest), paths[0])


def _from_environment(pin: HubFiles) -> LocalModel | None:
    if not pin.variable or not (value := os.environ.get(pin.variable)):
        return None
    path = Path(value).expanduser()
    if not (path := path / pin.weights if pin.others else path).is_file():
        raise NoModelError(f"{pin.variable} leads to {path}, which is not a file. Correct it")
    return LocalModel(Model(name=path.parent.name if pin.others else path.name, sha256=_sha256(path)), path)


def _from_models_folder(pin: HubFiles) -> LocalModel | None:
    if not (models := settings.models_folder()) or not (path := pin.folder_in(models) / pin.weights).exists():
        return None
    if missing := [name for name in pin.others if not path.with_name(name).is_file()]:
        raise NoModelError(f"{path.parent} lacks {', '.join(missing)}. Run `egodata models fetch`")
    return _verified(pin, path)


def _from_hub(spec: ModelSpec, pin: HubFiles, download: bool, timeout_s: float | None = None) -> LocalModel:
    if path := hub.cached(pin.repository, pin.revision, pin.files):
        return _verified(pin, path)
    if not download:
        raise AbsentModelError(f"not downloaded yet. Run `egodata models fetch {spec.name}`")
    try:
        return _verified(pin, hub.download(pin.repository, pin.revision, pin.files, timeout_s))
    except hub.DownloadError as error:
        wanted = f"the folder {pin.repository}" if pin.others else pin.weights
        other = f"{pin.variable} to a model, or " if pin.variable else ""
        raise AbsentModelError(
            f"{pin.repository} could not be downloaded ({error}). "
            f"Set {other}EGODATA_MODELS to a folder that holds {wanted}"
        ) from None


def _from_web(
    spec: ModelSpec, pin: WebFile, download: bool, into: Path | None = None, timeout_s: float | None = None
) -> LocalModel:
    models, cached = settings.models_folder(), web.cache_folder() / pin.sha256[:16]
    folders = [into] if into else [folder for folder in (models, cached) if folder]
    path = next((folder / pin.name for folder in folders if (folder / pin.name).exists()), None)
    if path is None:
        if not download:
            raise AbsentModelError(f"not downloaded yet. Run `egodata models fetch {spec.name}`")
        try:
            web.download(pin.url, pin.sha256, pin.size_bytes, path := folders[-1] / pin.name, timeout_s)
        except hub.DownloadError as error:
            raise AbsentModelError(
                f"{pin.url} could not be downloaded ({error}). Set EGODATA_MODELS to a folder that holds {pin.name}"
            ) from None
    if (digest := _sha256(path)) != pin.sha256:
        raise NoModelError(
            f"{path} is not the pinned model: its SHA-256 begins {digest[:12]}, and not {pin.sha256[:12]}. "
            f"Delete it and run `egodata models fetch {spec.name}`"
        )
    return LocalModel(Model(name=pin.name, sha256=digest), path)


def _verified(pin: HubFiles, path: Path) -> LocalModel:
    if (digest := _sha256(path)) != pin.sha256:
        raise NoModelError(
            f"{path} is not the pinned model: its SHA-256 begins {digest[:12]}, and not {pin.sha256[:12]}. "
            "Delete it and run `egodata models fetch`"
            + (f", or name it in {pin.variable} to use it as it is" if pin.variable else "")
        )
    return LocalModel(Model(name=pin.repository, sha256=pin.sha256), path)


def _sha256(path: Path) -> str:
    status = path.stat()
    return _cached_sha256(path, status.st_size, status.st_mtime_ns)


@cache
def _cached_sha256(path: Path, *cache_key: int) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise NoModelError(f"{path} cannot be read: {error.strerror}. Make it readable") from None
