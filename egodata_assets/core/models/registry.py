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
from egodata_assets.core.models.builtin import BUILT_IN, SMOLVLM
from egodata_assets.core.models.spec import HubFiles, ModelSpec, PackageFiles, WebFile
from egodata_assets.core.plugins import load_plugins
from egodata_assets.core.records.privacy import Model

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


@cache
def registered_models() -> tuple[ModelSpec, ...]:
    """Return the built-in models, and those that other packages' analyzers declare."""
    declared = (
        spec for analyzer in load_plugins("egodata.analyzers", type) for spec in getattr(analyzer, "models", ())
    )
    specs = tuple(dict.fromkeys((*BUILT_IN, *declared)))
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
    _require_pinned(path, pin.sha256, f"Delete it and run `egodata models fetch {spec.name}`")
    return LocalModel(Model(name=pin.name, sha256=pin.sha256), path)


def _verified(pin: HubFiles, path: Path) -> LocalModel:
    other = f", or name it in {pin.variable} to use it as it is" if pin.variable else ""
    _require_pinned(path, pin.sha256, f"Delete it and run `egodata models fetch`{other}")
    return LocalModel(Model(name=pin.repository, sha256=pin.sha256), path)


def _require_pinned(path: Path, sha256: str, remedy: str) -> None:
    if (digest := _sha256(path)) != sha256:
        raise NoModelError(
            f"{path} is not the pinned model: its SHA-256 begins {digest[:12]}, and not {sha256[:12]}. {remedy}"
        )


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
