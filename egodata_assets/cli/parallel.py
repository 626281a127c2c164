"""Spreads work over the machine's cores, once it has proved long enough to pay for starting more processes."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue

from egodata_assets.core import settings
from egodata_assets.core.subprocesses import Subprocess, most_processes

WORTH_A_WORKER_S = 15.0  # one takes a third of that to start


def parallel_map[T, R](
    items: Sequence[T], in_process: Callable[[T], R], in_worker: Callable[[T], R]
) -> Generator[tuple[T, Future[R]]]:
    """Yield each item as it finishes, with a future that holds its result or its exception.

    `in_worker` does the same as `in_process`, and is picklable. If a worker dies, only its own item fails, with
    `ProcessDiedError`. Closing the generator stops the workers.
    """
    waiting, started, cores = deque(items), time.monotonic(), settings.cores()
    max_processes = most_processes()
    while waiting:
        yield _run(in_process, waiting.popleft())
        remaining_s = (time.monotonic() - started) / (len(items) - len(waiting)) * len(waiting)
        if (processes := min(max_processes, len(waiting), 1 + int(remaining_s / WORTH_A_WORKER_S))) > 1:
            settings.use_cores(cores // processes)
            try:
                yield from _with_workers(waiting, in_process, in_worker, processes - 1)
            finally:
                settings.use_cores(cores)


def _run[T, R](function: Callable[[T], R], item: T) -> tuple[T, Future[R]]:
    future = Future[R]()
    try:
        future.set_result(function(item))
    except Exception as error:
        future.set_exception(error)
    return item, future


def _with_workers[T, R](
    waiting: deque[T], in_process: Callable[[T], R], in_worker: Callable[[T], R], worker_count: int
) -> Iterator[tuple[T, Future[R]]]:
    """This process works too, since it has already paid for its start."""
    finished = SimpleQueue[tuple[T, Future[R]]]()

    def next_items() -> Iterator[T]:
        with suppress(IndexError):
            while True:
                yield waiting.popleft()

    def feed(worker: Subprocess) -> None:
        for item in next_items():
            finished.put(_run(partial(worker.call, in_worker), item))

    with ThreadPoolExecutor(worker_count) as threads, ExitStack() as cleanup:
        workers = [Subprocess() for _ in range(worker_count)]
        for worker in workers:
            cleanup.callback(worker.stop)
        cleanup.callback(waiting.clear)  # first, so that Ctrl-C starts nothing more
        feeders = [threads.submit(copy_context().run, feed, worker) for worker in workers]
        for item in next_items():
            finished.put(_run(in_process, item))
            while not finished.empty():
                yield finished.get()
        for feeder in feeders:
            feeder.result()
    while not finished.empty():
        yield finished.get()
