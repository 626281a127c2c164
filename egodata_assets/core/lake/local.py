"""A store in a local folder. A hard link is its create-if-absent."""

import os
import shutil
import stat
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Literal, override

from egodata_assets.core.errors import StorageError
from egodata_assets.core.lake.store import CHUNK_BYTES, Entry, Page, Store, Version


class LocalStore(Store):
    """A store whose keys are paths below a root folder."""

    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().resolve()

    @override
    def url(self, key: str = "") -> str:
        return str(self.root / key)

    @override
    def entry(self, key: str) -> Entry | None:
        path = self.root / key
        try:
            status = path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not stat.S_ISREG(status.st_mode):
            return None
        return _entry(key, status, path.is_symlink() and path)

    @override
    def list(self, prefix: str = "", *, hidden: bool = True) -> list[Entry]:
        entries, waiting = [], [PurePosixPath(prefix).as_posix() + "/" if prefix else ""]
        while waiting:
            for child in _scan_folder(f"{self.root}/{(folder := waiting.pop())}"):
                if not hidden and child.name[0] == ".":
                    continue
                if child.is_dir(follow_symlinks=False):
                    waiting.append(f"{folder}{child.name}/")
                    continue
                try:
                    if stat.S_ISREG((status := child.stat()).st_mode):
                        entries.append(_entry(folder + child.name, status, child.is_symlink() and Path(child)))
                except (FileNotFoundError, NotADirectoryError):
                    continue
        return sorted(entries)

    @override
    def page(self, prefix: str, after: str, limit: int) -> Page:
        entries = [*islice(self._walk(f"{prefix}/", after), limit + 1)]
        return Page(entries[:limit], entries[limit - 1].key if len(entries) > limit else None)

    def _walk(self, folder: str, after: str) -> Iterator[Entry]:
        """Yield the files in the order of their keys, opening no folder that lies wholly before `after`."""
        children = {
            folder + child.name + "/" * child.is_dir(follow_symlinks=False): child
            for child in _scan_folder(f"{self.root}/{folder}")
            if child.name[0] != "."
        }
        for key in sorted(key for key in children if key > after or (key[-1] == "/" and after.startswith(key))):
            if key[-1] == "/":
                yield from self._walk(key, after)
                continue
            with suppress(FileNotFoundError, NotADirectoryError):
                if stat.S_ISREG((status := (child := children[key]).stat()).st_mode):
                    yield _entry(key, status, child.is_symlink() and Path(child))

    @override
    def folders(self, prefix: str) -> Sequence[str]:
        return sorted(
            child.name for child in _scan_folder(f"{self.root}/{prefix}") if child.is_dir(follow_symlinks=False)
        )

    @override
    def read(self, key: str) -> bytes | None:
        try:
            with open(f"{self.root}/{key}", "rb", buffering=0) as file:  # noqa: PTH123, as a Path costs more than the read
                return file.readall()
        except (FileNotFoundError, NotADirectoryError):
            return None

    @override
    def read_range(self, key: str, start: int, size: int) -> bytes:
        with self.local_path(key, self.root).open("rb") as file:
            file.seek(start)
            return file.read(size)

    @override
    def chunks(self, key: str) -> Iterator[bytes]:
        with self.local_path(key, self.root).open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    @override
    def local_path(self, key: str, cache: Path) -> Path:
        if not (self.root / key).is_file():
            raise StorageError(f"{self.url(key)} is missing. Restore it, then run the command again.")
        return self.root / key

    @override
    def uncache(self, key: str, cache: Path) -> None:
        """Do nothing, since files are used in place."""

    @override
    def create(self, key: str, data: bytes, scratch: Path) -> bool:
        draft = scratch / uuid.uuid4().hex
        draft.write_bytes(data)
        return self.create_from(key, draft, scratch)

    @override
    def create_from(self, key: str, file: Path, cache: Path) -> bool:
        target = self.root / key
        file.chmod(file.stat().st_mode & 0o444)
        _flush(file)
        try:
            while True:
                with suppress(FileNotFoundError):  # `delete` removed the folder in between
                    target.parent.mkdir(parents=True, exist_ok=True)
                    try:
                        target.hardlink_to(file)
                    except FileExistsError:
                        return False
                    break
                file.stat()
        finally:
            file.unlink()
        with suppress(FileNotFoundError):
            _flush(target.parent)
        return True

    @override
    def create_folder(self, prefix: str, folder: Path, cache: Path) -> None:
        target = self.root / prefix
        target.parent.mkdir(parents=True, exist_ok=True)
        for path in folder.rglob("*"):
            _flush(path)
        shutil.move(folder, target)

    @override
    def copy(self, source: str, key: str, size_bytes: int) -> None:
        (target := self.root / key).parent.mkdir(parents=True, exist_ok=True)
        target.hardlink_to(self.local_path(source, self.root))
        _flush(target.parent)

    @override
    def delete(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)
        with suppress(OSError):  # empty folders would slow every later listing
            (self.root / key).parent.rmdir()

    @override
    def move(self, entry: Entry, key: str) -> bool:
        source, target = self.root / entry.key, self.root / key
        try:
            listed = source.stat()
            if _entry(entry.key, listed, False).version != entry.version:
                return False
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            moved = target.stat()
            if (moved.st_ino, moved.st_mtime_ns) != (listed.st_ino, listed.st_mtime_ns):  # written in between
                with suppress(FileExistsError):
                    source.hardlink_to(target)
                return False
            if source.exists() and source.samefile(target):  # renaming onto another name of a file does nothing
                source.unlink()
        except FileNotFoundError:
            return False
        except OSError as error:
            raise StorageError(f"{source}: {error.strerror}.") from error
        return True

    @override
    def purge(self, key: str) -> None:
        path = self.root / key
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
        with suppress(OSError):  # an empty folder's name could still identify someone
            for folder in PurePosixPath(key).parents[:-2]:
                (self.root / folder).rmdir()

    @override
    def rewrite(self, key: str, data: bytes, scratch: Path) -> None:
        draft = scratch / uuid.uuid4().hex
        draft.write_bytes(data)
        draft.chmod(draft.stat().st_mode & 0o444)
        _flush(draft)
        draft.replace(self.root / key)

    @override
    def earlier(self, key: str) -> Sequence[Version]:
        """Return nothing, since a folder keeps no earlier versions."""
        return ()

    @override
    def chunks_of(self, version: Version) -> Iterator[bytes]:
        raise StorageError(f"{self.url(version.key)} has no earlier versions. Check EGODATA_LAKE.")

    @override
    def purge_version(self, version: Version) -> None:
        """Do nothing, since a folder keeps no earlier versions."""


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _entry(key: str, status: os.stat_result, link: Path | Literal[False]) -> Entry:
    version = f"{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_ino}"
    return Entry(key, status.st_size, version, status.st_mtime, str(link.resolve()) if link else None)


def _scan_folder(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        where = folder.rstrip("/")
        raise StorageError(f"{where}: {error.strerror}. Make it readable, then run the command again.") from error
