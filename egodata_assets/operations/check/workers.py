"""Examines captures on every core. Each worker decodes in its own process, so a crash costs one capture a retry."""

import shutil
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import partial
from pathlib import Path
from threading import Event

from egodata_assets.capture.ingest.discover import Arrival
from egodata_assets.core import settings
from egodata_assets.core.errors import CannotStoreError, EgodataError, explain
from egodata_assets.core.runtime import keep_arrow_from_importing_pandas
from egodata_assets.core.subprocesses import ProcessDiedError, Subprocess, most_processes
from egodata_assets.operations.check.examination import Examination, examine
from egodata_assets.sources.readers.isolation import timeouts_s

# Their tables are small, and idle threads spin.
_ONE_THREAD = dict.fromkeys(("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")


@contextmanager
def examining(arrivals: Sequence[Arrival], program: str | None, scratch: Path) -> Iterator[list[Future[Examination]]]:
    """Start examining these uploads, and yield a future for each. Leaving the block stops the workers."""
    futures = [Future[Examination]() for _ in arrivals]
    waiting, count = deque(zip(arrivals, futures, strict=True)), max(min(most_processes(), len(arrivals)), 1)
    environment = _ONE_THREAD | {"EGODATA_CORES": str(settings.cores() // count)}

    is_stopping = Event()

    def feed(worker: Subprocess, folder: Path) -> None:
        fetched = None
        while not is_stopping.is_set():
            try:
                arrival, future = waiting.popleft()
            except IndexError:
                return
            try:
                largest = max(arrival.files.values(), key=lambda entry: entry.size_bytes, default=None)
                if (
                    largest != fetched or not largest
                ):  # what came from a zip or a bucket is kept only while it is shared
                    shutil.rmtree(folder, ignore_errors=True)
                    folder.mkdir()
                fetched = largest
                future.set_result(_examine_in(worker, arrival, program, folder, is_stopping))
            except (EgodataError, PermissionError) as error:  # one capture's trouble must not hide the others'
                if isinstance(error, CannotStoreError):
                    future.set_exception(error)
                else:
                    future.set_result(Examination(error=explain(error)))
            except Exception as error:
                future.set_exception(error)

    with ThreadPoolExecutor(count) as threads, ExitStack() as cleanup:
        for number in range(count):
            cleanup.callback((worker := Subprocess(environment)).stop)
            work = partial(feed, worker, scratch / f"worker-{number}")
            threads.submit(
                partial(copy_context().run, work) if len(arrivals) == 1 else work
            )  # a lone one shows progress
        cleanup.callback(is_stopping.set)  # first, so that Ctrl-C starts nothing more
        yield futures


def _examine_in(
    worker: Subprocess, arrival: Arrival, program: str | None, folder: Path, is_stopping: Event
) -> Examination:
    size_bytes = sum(entry.size_bytes for entry in arrival.files.values())
    try:
        return worker.call(_examine_here, arrival, program, folder, timeout_s=timeouts_s(size_bytes))
    except ProcessDiedError:
        if is_stopping.is_set():
            raise
    # This time the reader has a process of its own, so that the gates name the file that crashes or hangs it.
    return worker.call(partial(examine, is_isolated=False), arrival, program, folder)


def _examine_here(arrival: Arrival, program: str | None, folder: Path) -> Examination:
    keep_arrow_from_importing_pandas()
    return examine(arrival, program, folder, is_isolated=True)
