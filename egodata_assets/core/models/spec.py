"""How a pretrained model is declared: its publisher, its licence and its pinned files."""

from dataclasses import dataclass
from pathlib import Path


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
