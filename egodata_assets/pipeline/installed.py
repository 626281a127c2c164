"""What the installed stages, gates, readers and analyzers declare, for code that need not run them.

Importing them all takes most of a quick command's time. So their declarations are cached, as Python caches bytecode:
until any file of egodata changes, or any package is installed. With a plug-in installed, nothing is cached.
"""

import os
import sys
import sysconfig
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from egodata_assets.core import settings
from egodata_assets.core.plugins import has_plugins
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import Record, digest_of

_PACKAGE = Path(__file__).parents[1]
_DECLARING = ("egodata_assets.stages", "egodata_assets.analyzers", "egodata_assets.sources.readers")


class Declarations(Record):
    """All that decides whether a verdict is out of date, or a program valid."""

    versions: dict[str, Any]  # by use, which is written `KIND:NAME`
    settings: dict[str, tuple[str, ...]]  # the keys of a program that each stage reads, by its use
    has_plugin_gates: bool
    checks: tuple[str, ...]  # that a program can require
    estimators: tuple[str, ...]


class _Cached(Record):
    code: str  # a digest of the files that the declarations came from
    declarations: Declarations


def declarations() -> Declarations:
    """Return what is declared: by the modules themselves once any is imported, and until then by the cache."""
    return _from_modules() if any(name in sys.modules for name in _DECLARING) or has_plugins() else _from_cache()


def user_programs() -> Programs:
    """Return the user's programs and the built-in ones."""
    declared = declarations()
    return Programs(settings.programs_folder(), list(declared.checks), list(declared.estimators))


def _from_modules() -> Declarations:
    from egodata_assets.pipeline.declaring import declared_by_modules

    return Declarations.model_construct(**declared_by_modules())


@cache
def _from_cache() -> Declarations:
    path, code = settings.cache_folder() / f"declarations-{digest_of(str(_PACKAGE))[:16]}.json", _digest_of_files()
    with suppress(OSError, ValidationError):
        if (cached := _Cached.model_validate_json(path.read_bytes())).code == code:
            return cached.declarations
    declared, draft = _from_modules(), path.with_suffix(f".{uuid.uuid4().hex}")
    with suppress(OSError):  # without a cache it is only slower
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(_Cached(code=code, declarations=declared).model_dump_json())
        draft.replace(path)
    return declared


def _digest_of_files() -> str:
    """The time of an inode's change counts too, since an installer or a copy may keep the time of modification."""
    paths = [sysconfig.get_path("purelib")]
    for folder, folders, names in os.walk(_PACKAGE):
        folders[:] = (name for name in folders if name != "__pycache__")
        paths += (f"{folder}/{name}" for name in names)
    stats = {path: os.lstat(path) for path in paths if os.path.lexists(path)}
    return digest_of({path: (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats.items()})
