"""Tells a system failure, such as a full disk, from bad data. Only bad data may be stored as a finding."""

import errno
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from egodata_assets.core import settings
from egodata_assets.core.errors import CannotStoreError, EgodataError, StorageError

# Not EIO or ENOMEM: decoders give those for damaged files too.
_ADVICE = {
    errno.ENOSPC: "the disk that holds {place} is full. Nothing is lost: free some space there",
    errno.EDQUOT: "your quota on the disk that holds {place} is used up. Nothing is lost: free some space there",
    errno.EFBIG: "a file in {place} is over its disk's limit or `ulimit -f`. Nothing is lost: lift that limit",
    errno.EROFS: "{place} cannot be written to. Nothing is lost: mount it for writing",
    errno.EMFILE: "this process has reached its limit. Nothing is lost: raise `ulimit -n`",
    errno.ENFILE: "this machine has reached its limit. Nothing is lost: close other programs",
}
_ERRNO_IN_MESSAGE = re.compile(r"\(os error (\d+)\)|\[[Ee]rrno (\d+)\]|errno = (\d+)")  # Polars, Arrow and HDF5
_DISK_FULL_MESSAGES = ("Not enough disk space", os.strerror(errno.ENOSPC))  # the first is Hugging Face's
_MIN_FREE_BYTES = 2**18


def raise_if_system_error(error: BaseException) -> None:
    """Raise a StorageError if a system failure caused `error`, so that it is not blamed on the data."""
    if fault := machine_fault(error):
        raise fault from error


@contextmanager
def writing_to(*paths: str) -> Iterator[None]:
    """Turn a system failure in this block into a StorageError, which may name one of `paths` as the place."""
    try:
        yield
    except EgodataError:
        raise
    except Exception as error:
        if fault := machine_fault(error, [Path(path).expanduser().absolute() for path in paths if "://" not in path]):
            raise fault from error
        raise


def machine_fault(error: BaseException, outputs: Sequence[Path] = ()) -> StorageError | None:
    """Return the fault of the machine that is behind an error, if there is one.

    Libraries wrap what they catch, so this looks at what the error was raised from. Some lose the cause altogether, or
    crash, so any error counts while a disk that egodata works on is full.
    """
    work_folders = _work_folders()
    for cause in _causes(error):
        if isinstance(cause, StorageError):
            return type(cause)(str(cause))
        if fault := _database_fault(cause):
            return fault
        if (code := _errno_of(cause)) in _ADVICE:
            return _storage_error(code, _folder_to_blame(cause, code, [*outputs, *work_folders, *_redirected_output()]))
    return next(
        (_storage_error(errno.ENOSPC, folder) for folder in work_folders if _free_bytes(folder) < _MIN_FREE_BYTES), None
    )


def _storage_error(code: int, place: object) -> CannotStoreError:
    return CannotStoreError(f"{os.strerror(code)}: {_ADVICE[code].format(place=place)}, then run the command again.")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _errno_of(error: BaseException) -> int:
    if isinstance(error, OSError) and error.errno:
        return error.errno
    if isinstance(error, OSError | RuntimeError) or not type(error).__module__.startswith(("builtins", "egodata")):
        if match := _ERRNO_IN_MESSAGE.search(str(error)):
            return int(match[match.lastindex or 0])
        if any(message in str(error) for message in _DISK_FULL_MESSAGES):
            return errno.ENOSPC
    return 0


def _database_fault(error: BaseException) -> CannotStoreError | None:
    """Dagster's history is in SQLite or in Postgres. SQLAlchemy keeps the driver's error as `orig`."""
    error, folder = getattr(error, "orig", None) or error, settings.home() / "dagster"
    name = getattr(error, "sqlite_errorname", "")
    if getattr(error, "pgcode", None) == "53100":
        return _storage_error(errno.ENOSPC, "Postgres's database")
    if name == "SQLITE_FULL" or (name.startswith("SQLITE_IOERR") and _free_bytes(folder) < _MIN_FREE_BYTES):
        return _storage_error(errno.ENOSPC, folder)
    if name.startswith("SQLITE_IOERR"):  # which is how it reports a quota or a limit on a file's size
        return CannotStoreError(
            f"The run history in {folder} cannot be written ({error}). Nothing is lost: check that disk's free space, "
            "your quota and `ulimit -f`, then run the command again."
        )
    return None


def _work_folders() -> list[Path]:
    """Return the folders that egodata writes to. TMPDIR is read directly, as `tempfile` skips a full folder."""
    lake = settings.lake_location()
    return [*[Path(lake)] * ("://" not in lake), settings.home(), Path(os.environ.get("TMPDIR") or "/tmp").absolute()]


def _redirected_output() -> list[Path]:
    """Return the file that standard output goes to, where the system tells."""
    return [path] if (path := Path("/proc/self/fd/1").resolve()).is_file() else []


def _folder_to_blame(error: BaseException, code: int, folders: Sequence[Path]) -> Path:
    """Return the folder that an error is about. If it names no file, blame a lack of space on the fullest disk."""
    name = getattr(error, "filename2", None) or getattr(error, "filename", None)
    if isinstance(name, str | Path) and (path := Path(name)).is_absolute():
        return next((folder for folder in folders if path.is_relative_to(folder)), path.parent)
    first_on_each_disk = {_existing(folder).stat().st_dev: folder for folder in reversed(folders)}
    return min(first_on_each_disk.values(), key=_free_bytes) if code == errno.ENOSPC else folders[0]


def _existing(path: Path) -> Path:
    return next(ancestor for ancestor in (path, *path.parents) if os.access(ancestor, os.F_OK))


def _free_bytes(path: Path) -> float:
    """Return a disk's free space: 0 if it has no inodes left, and infinity if it is read-only or reports no size."""
    disk = os.statvfs(_existing(path))
    if not disk.f_blocks or disk.f_flag & os.ST_RDONLY:
        return float("inf")
    free_blocks = disk.f_bavail if os.geteuid() else disk.f_bfree
    return 0 if disk.f_files and not disk.f_favail else free_blocks * disk.f_frsize
