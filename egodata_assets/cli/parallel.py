"""Shares a batch out over the machine's cores, once it has shown itself long enough to pay for more processes."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from queue import SimpleQueue

from egodata_assets.core import settings
from egodata_assets.core.subprocesses import ProcessDiedError, Subprocess

WORTH_A_WORKER_S = 15.0  # one takes a third of that to start
_BYTES_FOR_A_WORKER = 2 * 2**30

type Work = Callable[[str], str | None]  # gives what went wrong


def parallel_map(items: Sequence[str], here: Work, apart: Work) -> Iterator[tuple[str, str | None]]:
    """Each item with its fault, as it ends. `apart` does the same as `here`, and can be sent to another process."""
    waiting, started, cores = deque(items), time.monotonic(), settings.cores()
    most = min(cores, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _BYTES_FOR_A_WORKER)
    while waiting:
        yield (item := waiting.popleft()), here(item)
        left_s = (time.monotonic() - started) / (len(items) - len(waiting)) * len(waiting)
        if (count := min(most, len(waiting), 1 + int(left_s / WORTH_A_WORKER_S))) > 1:
            settings.use_cores(cores // count)
            try:
                yield from _with_workers(waiting, here, apart, count - 1)
            finally:
                settings.use_cores(cores)


def _with_workers(waiting: deque[str], here: Work, apart: Work, count: int) -> Iterator[tuple[str, str | None]]:
    ended: SimpleQueue[tuple[str, str | None]] = SimpleQueue()

    def taken() -> Iterator[str]:
        with suppress(IndexError):
            while True:
                yield waiting.popleft()

    def feed(child: Subprocess) -> None:
        for item in taken():
            try:
                ended.put((item, child.call(apart, item)))
            except ProcessDiedError as error:
                ended.put((item, str(error)))

    with ThreadPoolExecutor(count) as threads, ExitStack() as stack:
        children = [Subprocess() for _ in range(count)]
        for child in children:
            stack.callback(child.stop)
        stack.callback(waiting.clear)  # first, so that Ctrl-C starts nothing more
        feeding = [threads.submit(feed, child) for child in children]
        for item in taken():
            ended.put((item, here(item)))
            while not ended.empty():
                yield ended.get()
        for each in feeding:
            each.result()
    while not ended.empty():
        yield ended.get()
