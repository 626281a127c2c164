"""What the installed stages, gates, readers and analyzers declare, for code that need not run them.

Importing them all takes most of a quick command's time. So their declarations are cached, as Python caches bytecode:
until any file of egodata changes, or any package is installed. With a plug-in installed, nothing is cached.
What such a command asks about a program is cached likewise, since loading the programs' models is slow too.
"""

import os
import sys
import sysconfig
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from egodata_assets.core import settings
from egodata_assets.core.lake.checksums import checksum_of
from egodata_assets.core.plugins import has_plugins
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import Record, digest_of

if TYPE_CHECKING:
    from egodata_assets.core.programs import Program

_MOST_ANSWERS = 200
_PACKAGE = Path(__file__).parents[1]
_DECLARING = ("egodata_assets.stages", "egodata_assets.analyzers", "egodata_assets.sources.readers")


class Declarations(Record):
    """All that decides whether a verdict is out of date, or a program valid."""

    versions: dict[str, Any]  # by use, which is written `KIND:NAME`
    settings: dict[str, tuple[str, ...]]  # the keys of a program that each stage reads, by its use
    has_plugin_gates: bool
    checks: tuple[str, ...]  # that a program can require
    estimators: tuple[str, ...]


class _Stamped(Record):
    code: str  # a digest of the files that it came from


class _Cached(_Stamped):
    declarations: Declarations


class _Answers(_Stamped):
    answers: dict[str, str]  # by a digest of the question and of the user's programs


def declarations() -> Declarations:
    """Return what is declared: by the modules themselves once any is imported, and until then by the cache."""
    return _from_modules() if _uses_modules() else _from_cache()


def user_programs() -> Programs:
    """Return the user's programs and the built-in ones."""
    declared = declarations()
    return Programs(settings.programs_folder(), list(declared.checks), list(declared.estimators))


def about_program(programs: Programs, name: str, question: str, answer: Callable[["Program | None"], str]) -> str:
    """Return `answer` for the program of this name. Raise BadDataError if its file is invalid.

    A command that has loaded no stage caches it under `question` and the bytes of every file beside the programs.
    """
    if _uses_modules():
        return answer(programs.find(name))
    files = _programs_files(programs)
    cached, key = _load("programs", _Answers, _digest_of_files()), digest_of(name, question, files)
    answers = cached.answers if cached else {}
    if key not in answers:
        afresh = Programs(programs.folder, programs.check_names, programs.analyzer_names)
        answers[key] = answer(program := afresh.find(name))
        is_unchanged = files is not None and files == _programs_files(programs)
        if is_unchanged and not (program and program.transfer.embodiment):  # a robot's files are elsewhere
            _save("programs", _Answers(code=_digest_of_files(), answers=dict([*answers.items()][-_MOST_ANSWERS:])))
    return answers[key]


def _programs_files(programs: Programs) -> dict[str, str] | None:
    try:
        paths = filter(Path.is_file, programs.folder.glob("*"))
        return {ascii(path.name): checksum_of(path).sha256 for path in paths}
    except OSError:
        return None


def _uses_modules() -> bool:
    return any(name in sys.modules for name in _DECLARING) or has_plugins()


def _from_modules() -> Declarations:
    from egodata_assets.pipeline.declaring import declared_by_modules

    return Declarations.model_construct(**declared_by_modules())


@cache
def _from_cache() -> Declarations:
    if cached := _load(name := "declarations", _Cached, _digest_of_files()):
        return cached.declarations
    _save(name, _Cached(code=_digest_of_files(), declarations=(declared := _from_modules())))
    return declared


def _path(name: str) -> Path:
    return settings.cache_folder() / f"{name}-{digest_of(str(_PACKAGE))[:16]}.json"


def _load[R: _Stamped](name: str, model: type[R], code: str) -> R | None:
    with suppress(OSError, ValidationError):
        if (cached := model.model_validate_json(_path(name).read_bytes())).code == code:
            return cached
    return None


def _save(name: str, record: _Stamped) -> None:
    with suppress(OSError):  # without a cache it is only slower
        (path := _path(name)).parent.mkdir(parents=True, exist_ok=True)
        (draft := path.with_suffix(f".{uuid.uuid4().hex}")).write_text(record.model_dump_json())
        draft.replace(path)


@cache
def _digest_of_files() -> str:
    """The time of an inode's change counts too, since an installer or a copy may keep the time of modification."""
    paths = [sysconfig.get_path("purelib")]
    for folder, folders, names in os.walk(_PACKAGE):
        folders[:] = (name for name in folders if name != "__pycache__")
        paths += (f"{folder}/{name}" for name in names)
    stats = {path: os.lstat(path) for path in paths if os.path.lexists(path)}
    return digest_of({path: (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats.items()})
