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
    name: str
    path: Path
    spec: Embodiment

    @property
    def model(self) -> Path:
        return located(self.spec.model, self.path.parent)

    @property
    def digest(self) -> str:
        """It also changes when the model is installed or edited, though not for its meshes."""
        return digest_of(
            self.spec, hashlib.sha256(self.model.read_bytes()).hexdigest() if self.model.is_file() else None
        )


def find_embodiment(name: str) -> EmbodimentFile:
    own = settings.home() / "embodiments"
    files = {path.stem: path for path in (*BUILT_IN.glob("*.yaml"), *own.glob("*.yml"), *own.glob("*.yaml"))}
    if not (path := files.get(name)):
        raise BadDataError(
            f"There is no embodiment {name!r}. The nearest is `{nearest(name, files)}`; "
            "your own go in $EGODATA_HOME/embodiments."
        )
    return EmbodimentFile(name, path, documents.parse(str(path), path.read_bytes()).validate(Embodiment))


def located(written: str, folder: Path) -> Path:
    """A ROS package is the `robots` extra's, or else a folder of its name at or above the file that names it."""
    if not written.startswith(_PACKAGE):
        return folder / written.removeprefix("file://")
    roots = [folder, *folder.parents]
    with suppress(PackageNotFoundError):
        roots.append(Path(str(distribution("example-robot-data").locate_file("cmeel.prefix/share"))))
    found = [root / written.removeprefix(_PACKAGE) for root in roots]
    return next((path for path in found if path.is_file()), found[0])
