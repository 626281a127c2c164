"""Finds embodiments by name: the user's own first, then the built-in ones."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from egodata_assets.core import documents, settings
from egodata_assets.core.errors import BadDataError, nearest
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.embodiment import Embodiment

BUILT_IN = Path(__file__).with_name("builtin")
_PACKAGE = "package://"


@dataclass(frozen=True)
class EmbodimentFile:
    """An embodiment, with its name and the file that it was read from."""

    name: str
    path: Path
    spec: Embodiment

    @property
    def model(self) -> Path:
        """Return the path of the URDF or MJCF model."""
        return resolve_model_path(self.spec.model, self.path.parent)

    @property
    def digest(self) -> str:
        """Return a digest of the embodiment and its model file. The model's meshes are not covered."""
        return digest_of(
            self.spec, hashlib.sha256(self.model.read_bytes()).hexdigest() if self.model.is_file() else None
        )


def find_embodiment(name: str) -> EmbodimentFile:
    """Read an embodiment by name. Raise BadDataError if it is unknown or invalid."""
    user_folder = settings.home() / "embodiments"
    files = {
        path.stem: path for path in (*BUILT_IN.glob("*.yaml"), *user_folder.glob("*.yml"), *user_folder.glob("*.yaml"))
    }
    if not (path := files.get(name)):
        raise BadDataError(
            f"There is no embodiment {name!r}. The nearest is `{nearest(name, files)}`; "
            "your own go in $EGODATA_HOME/embodiments."
        )
    return EmbodimentFile(name, path, documents.parse(str(path), path.read_bytes()).validate(Embodiment))


def resolve_model_path(reference: str, folder: Path) -> Path:
    """Resolve a path from a robot's files, relative to `folder`.

    A `package://` path is looked for in `folder` and its parents, and then in the `robots` extra's data.
    """
    if not reference.startswith(_PACKAGE):
        return folder / reference.removeprefix("file://")
    roots = [folder, *folder.parents]
    with suppress(PackageNotFoundError):
        roots.append(Path(str(distribution("example-robot-data").locate_file("cmeel.prefix/share"))))
    candidates = [root / reference.removeprefix(_PACKAGE) for root in roots]
    return next((path for path in candidates if path.is_file()), candidates[0])
