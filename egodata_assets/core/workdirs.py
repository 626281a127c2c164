"""Folders that belong to a living process. The kernel drops their lock however that process ends."""

import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PREFIX = ".egodata-work-"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def in_use(folder: Path) -> bool:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except (FileNotFoundError, PermissionError) as error:
        return isinstance(error, PermissionError)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def living(parent: Path) -> set[str]:
    return {folder.name for folder in parent.glob(f"{_PREFIX}*") if in_use(folder)}


@contextmanager
def workdir(parent: Path) -> Iterator[Path]:
    """A new folder under `parent`, removed at the end. What killed processes left there goes first."""
    folder = parent / f"{_PREFIX}{uuid.uuid4().hex}"
    own = locked(folder)
    with locked(parent):  # so that nobody sweeps a folder between its making and its locking
        for other in parent.glob(f"{_PREFIX}*"):
            if not in_use(other):
                shutil.rmtree(other, ignore_errors=True)
        own.__enter__()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        own.__exit__(None, None, None)
