"""Spares a proof the parts of its libraries that it does not use, which are most of what it would cost.

A package is loaded only once it is used, or is an optional one that looks not installed. The loaders are unchanged.
"""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any, override

from egodata_assets.core.runtime import without_collecting_garbage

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
_WITH_INDEPENDENT_MODULES = ("torchvision.ops",)  # of those, the ones whose modules work without the package's own
# For each proof, its library, and what that would import only because it is installed.
_LIBRARIES = {
    "expectations": ("great_expectations", ("rfc3987_syntax", "sqlalchemy", "boto3", "botocore", "shapely")),
    "croissant": ("mlcroissant", ("torch",)),
    "format-lerobot": ("lerobot.datasets.lerobot_dataset", ("transformers",)),
}
_OTHER_PROOFS = ("format-groot", "format-parquet", "format-webdataset")  # which need none of that


@without_collecting_garbage()
def import_sparingly(proofs: Collection[str]) -> None:
    """Import the libraries of a process that will run only these proofs."""
    if not all(proof in (*_LIBRARIES, *_OTHER_PROOFS) for proof in proofs):
        return
    for library, optional in (_LIBRARIES[proof] for proof in _LIBRARIES if proof in proofs):
        hidden = [name for name in optional if name not in sys.modules]
        sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
        sys.meta_path.insert(0, finder := _DeferringFinder())
        try:
            with _without_compiler() if library.startswith("lerobot") else nullcontext():
                import_module(library)
        finally:
            sys.meta_path.remove(finder)
            for name in hidden:
                del sys.modules[name]


@contextmanager
def _without_compiler() -> Iterator[None]:
    """torchvision marks a function as not to be compiled, which imports the compiler. A proof compiles nothing."""
    compiler: Any = import_module("torch.compiler")
    disable, compiler.disable = compiler.disable, lambda function=None, **_: function or (lambda marked: marked)
    try:
        yield
    finally:
        compiler.disable = disable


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
        path, load = module.__path__, super().exec_module
        if module.__name__ not in _WITH_INDEPENDENT_MODULES:
            del module.__path__  # so that importing one of its modules loads it first

        def load_and_get(name: str) -> Any:
            del vars(module)["__getattr__"]
            module.__path__ = path
            load(module)
            return getattr(module, name)

        vars(module)["__getattr__"] = load_and_get
