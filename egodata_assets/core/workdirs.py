"""Folders that belong to a living process. The kernel drops their lock however that process ends."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_PREFIX = ".egodata-work-"


@contextmanager
def _try_lock(folder: Path, *, blocking: bool) -> Iterator[bool]:
    """The lock is on the folder itself, so that no lock file is left in a lake or among a user's files."""
    from filelock import lock_descriptor  # commands that only read start sooner without it

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield lock_descriptor(descriptor, blocking=blocking, poll_interval=0.01)
    finally:
        os.close(descriptor)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create a folder if it is missing, and wait for its lock."""
    folder.mkdir(parents=True, exist_ok=True)
    with _try_lock(folder, blocking=True):
        yield


def in_use(folder: Path) -> bool:
    """Return whether a process holds a work folder. Another user's folder counts as held."""
    try:
        with _try_lock(folder.parent, blocking=True):  # or two that ask at once would take each other for its owner
            return _is_locked(folder)
    except FileNotFoundError:
        return False


def _is_locked(folder: Path) -> bool:
    try:
        with _try_lock(folder, blocking=False) as acquired:
            return not acquired
    except (FileNotFoundError, PermissionError) as error:
        return isinstance(error, PermissionError)


def living(parent: Path) -> set[str]:
    """Return the names of the work folders under `parent` that a process holds."""
    return {folder.name for folder in parent.glob(f"{_PREFIX}*") if in_use(folder)}


@contextmanager
def workdir(parent: Path) -> Iterator[Path]:
    """Create a work folder under `parent`, and remove it at the end. Those of killed processes are removed first."""
    folder = parent / f"{_PREFIX}{uuid.uuid4().hex}"
    with ExitStack() as cleanup:
        with locked(parent):  # so that nobody removes a folder between its creation and its locking
            for other in parent.glob(f"{_PREFIX}*"):
                if not _is_locked(other):
                    shutil.rmtree(other, ignore_errors=True)
            cleanup.enter_context(locked(folder))
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder
