"""Reads files in another process, so that one which crashes or hangs a decoder stops nothing else."""

import os
import shutil
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path

import polars as pl

from egodata_assets.core import settings
from egodata_assets.core.machine import raise_if_system_error
from egodata_assets.core.records.streams import Fault, FaultKind, Reading
from egodata_assets.core.runtime import keep_arrow_from_importing_pandas
from egodata_assets.core.subprocesses import ProcessDiedError, Subprocess
from egodata_assets.sources.readers import is_plugin, reader_named
from egodata_assets.sources.readers.accounting import read_and_account
from egodata_assets.sources.readers.base import Dataset, Reader, ReadError
from egodata_assets.sources.readers.contract import check_reading, raise_if_wrong_fields

_UNEXPECTED_SHAPES = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, pl.exceptions.PolarsError)
_MIN_BYTES_PER_S = 200_000
_LARGE_BYTES = 200_000_000  # a new process costs little beside such a file, and an idle one keeps its memory
# These libraries' idle threads spin, and their work here is too small to gain from threads.
_CHILD = Subprocess({"OPENCV_FOR_THREADS_NUM": "1", "OPENBLAS_NUM_THREADS": "1"})
_reads_here = ContextVar("reads_here", default=False)


class DecoderError(ReadError):
    """A crash or hang of a decoder. It is not stored, since another machine or version may read the file."""


@contextmanager
def reading_in_this_process() -> Iterator[None]:
    """Start no subprocess meanwhile. This is for a worker whose own parent deals with a crash or a hang."""
    token = _reads_here.set(True)
    try:
        yield
    finally:
        _reads_here.reset(token)


def fork_reader() -> None:
    """Start the subprocess as a copy of this one, which must be a command that has only imported modules so far."""
    keep_arrow_from_importing_pandas()
    if sys.platform == "linux":  # macOS's own libraries do not work in a copy
        _CHILD.fork()


def timeouts_s(size_bytes: int) -> tuple[float, float]:
    """Return the CPU time that reading this much may take without progress: outside a progress task, and within one."""
    return settings.hang_s() + size_bytes / _MIN_BYTES_PER_S, settings.hang_s()


def call_in_subprocess[T](work: Callable[[], T], size_bytes: int, cores: int | None = None) -> T:
    """Call a function in the subprocess. Raise ProcessDiedError if it crashes or hangs.

    `size_bytes` is how much it decodes, and lengthens the timeout.
    """
    if _reads_here.get():
        return work()
    result = _CHILD.call(partial(_with_cores, cores or settings.cores(), work), timeout_s=timeouts_s(size_bytes))
    if size_bytes > _LARGE_BYTES:
        _CHILD.stop()
    return result


def read_in_subprocess(reader: Reader, path: Path, into: Path, options: Mapping[str, str], size_bytes: int) -> Reading:
    """Read a file into a folder. Raise DecoderError if it crashes or hangs its reader."""
    return _call_with_retry(reader, size_bytes, partial(_read, reader.name, path, into, options), into)


def list_in_subprocess(reader: Reader, name: str, path: Path) -> Dataset:
    """List a lone file's parts. One that crashes or hangs its reader has none, so it is one held capture."""
    try:
        return _call_with_retry(reader, path.stat().st_size, partial(_list, reader.name, name, path))
    except DecoderError:
        return Dataset([], [])


def _call_with_retry[T](reader: Reader, size_bytes: int, work: Callable[[], T], into: Path | None = None) -> T:
    """Retry until the process dies twice in the same way, since one death may not be the file's fault."""
    exit_statuses = set[int]()
    while True:
        try:
            return call_in_subprocess(work, size_bytes)
        except ProcessDiedError as error:
            raise_if_system_error(error)  # a full disk can end a process that maps a file
            if into:
                shutil.rmtree(into)
                into.mkdir()
            if error.status in exit_statuses:
                raise DecoderError(_failure_message(reader, error)) from None
            exit_statuses.add(error.status)


def _failure_message(reader: Reader, error: ProcessDiedError) -> str:
    if error.has_hung:
        return f"it hangs the {reader.name} reader, twice in a row. Get an undamaged copy, or raise EGODATA_HANG_S."
    remedy = ", or give it more memory" * (error.status == -signal.SIGKILL)
    return f"it crashes the {reader.name} reader, twice in a row ({error.how}). Get an undamaged copy{remedy}."


def _with_cores[T](cores: int, work: Callable[[], T]) -> T:
    settings.use_cores(cores)
    keep_arrow_from_importing_pandas()
    return work()


def _read(name: str, path: Path, into: Path, options: Mapping[str, str]) -> Reading:
    return read_or_fault(reader_named(name), path, into, options)


def read_or_fault(reader: Reader, path: Path, into: Path, options: Mapping[str, str]) -> Reading:
    """Read a file in this process. What is wrong with the file becomes the reading's fault."""
    try:
        reading = read_and_account(reader, path, into, options)
    except ReadError as error:
        raise_if_system_error(error)
        return Reading(fault=error.fault)
    except _UNEXPECTED_SHAPES as error:  # holds the capture, instead of failing the batch on every run
        raise_if_system_error(error)
        raise_if_wrong_fields(reader, error)
        if os.environ.get("EGODATA_DEBUG"):
            traceback.print_exc()
        cause = f"it is not laid out as the {reader.name} reader expects ({type(error).__name__}: {str(error)[:120]})."
        return Reading(fault=Fault(kind=FaultKind.BAD_ROWS, cause=cause))
    if is_plugin(reader):
        check_reading(reader, reading, into)
    return reading


def _list(reader: str, name: str, path: Path) -> Dataset:
    list_parts = reader_named(reader).list_parts
    assert list_parts
    return list_parts([name], lambda _: path)
