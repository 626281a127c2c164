"""Spares a proof the parts of its libraries that it does not use, which are most of what it would cost.

Nothing here replaces any code: a package is either loaded late, or is an optional one that looks not installed.
"""

import sys
from collections.abc import Collection, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any, override

# Imported by a library's top module, and loaded here only once a name in them is used.
_DEFERRED = frozenset(
    {
        "torchvision.datasets",
        "torchvision.models",
        "torchvision.ops",  # which imports PyTorch's compiler
        "altair",  # Great Expectations' charts
        "scipy.stats",
    }
)
# What each proof's library would import only because it is installed.
_OPTIONAL = {
    "expectations": {"torch", "transformers", "rfc3987_syntax"},
    "croissant": {"torch", "transformers", "rfc3987_syntax"},
    "format-lerobot": {"transformers", "rfc3987_syntax"},
    "format-parquet": {"torch", "transformers", "rfc3987_syntax"},
}


def import_sparingly(proofs: Collection[str]) -> None:
    """Prepare a process that will run only these proofs. What it has imported already stays."""
    if not all(proof in _OPTIONAL for proof in proofs):
        return
    for name in set.intersection(*(_OPTIONAL[proof] for proof in proofs)):
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    if not any(isinstance(finder, _DeferringFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _DeferringFinder())


class _DeferringFinder(MetaPathFinder):
    @override
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _DEFERRED or not (spec := PathFinder.find_spec(name, path)) or not spec.origin:
            return None
        spec.loader = _DeferringLoader(name, spec.origin)
        return spec


class _DeferringLoader(SourceFileLoader):
    """Unlike `importlib.util.LazyLoader`, it does not load a package just because it is imported a second time."""

    @override
    def exec_module(self, module: ModuleType) -> None:
        path, load = vars(module).pop("__path__"), super().exec_module  # so that importing a submodule loads it first

        def load_and_get(name: str) -> Any:
            del vars(module)["__getattr__"]
            module.__path__ = path
            load(module)
            return getattr(module, name)

        vars(module)["__getattr__"] = load_and_get
