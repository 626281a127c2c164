"""Stores the orders for a release's shards, and has them carried out by whoever is free.

Everyone who helps goes through the same list, and takes each shard that nobody has finished or claimed. A claim ends
with its process, so a killed shard is taken again, and the build that waits for it needs no other worker.
"""

import hashlib
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import ClassVar

from egodata_assets.core import progress
from egodata_assets.core.lake import Derived, Lake, Step, open_lake
from egodata_assets.core.machine import writing_to
from egodata_assets.core.records.base import Record, digest_of
from egodata_assets.core.subprocesses import ProcessDiedError, Subprocess, most_processes

VERSION = 1
FOLDER = "working/_shards"
ORDERS = re.compile(rf"{FOLDER}/\w[\w.-]*/orders-[0-9a-f]+/record\.json")  # the key of a list of shards
_WAIT_S = 1
_KINDS = {  # by kind, the module of `release` and the class in it, imported only where it is carried out
    "export": ("exports.sharded", "ExportOrder"),
    "format": ("exports.sharded", "FormatOrder"),
    "load": ("proofs.sharded", "LoadOrder"),
    "proof": ("proofs.sharded", "ProofOrder"),
}


class Order(Record):
    """All that a worker needs in order to do one shard."""

    kind: ClassVar[str]

    def carry_out(self, lake: Lake, into: Path) -> None:
        """Do the work, and write its results into a folder."""
        raise NotImplementedError


class Orders(Record):
    """A list of shards. Each one's order is the payload of its name."""

    shards: tuple[str, ...]


class Done(Record):
    """The result of a shard, which is all in its payloads."""


class Workers:
    """Those who do a release's shards, which here are processes on this machine."""

    def __init__(self) -> None:
        self.processes = max(most_processes(), 1)
        self._locks: dict[str, threading.Lock] = {}

    def recruit(self, orders: str, shards: int) -> None:
        """Ask other machines to help with so many shards, of the orders at this key."""

    def claim(self, shard: str) -> AbstractContextManager[bool]:
        """Return a context that yields whether a shard was free. If it was, nobody else gets it until the exit."""
        return _try_lock(self._locks.setdefault(shard, threading.Lock()))


@contextmanager
def _try_lock(lock: threading.Lock) -> Iterator[bool]:
    with ExitStack() as stack:
        if is_free := lock.acquire(blocking=False):
            stack.callback(lock.release)
        yield is_free


def run_orders(lake: Lake, program: str, label: str, orders: Iterable[Order], workers: Workers) -> list[Derived[Done]]:
    """Return each order's shard, once all are done.

    A shard is named by the digest of its order, so one that an earlier build finished, of this version or another of
    the program, is not done again.
    """
    with lake.new_folder() as drafts:
        names = [_write_order(order, drafts) for order in orders]

        def write(into: Path) -> Orders:
            for name in names:
                (drafts / name).rename(into / name)
            return Orders(shards=tuple(names))

        step = Step("shard_orders", VERSION, {"shards": digest_of(names)})
        location = f"{FOLDER}/{program}/orders-{step.key[:24]}/record.json"
        listed = lake.commit(location, step, Orders, write)
    left = _unfinished(lake, listed)
    workers.recruit(listed.location, len(left) - 1)
    with progress.task(label, len(names)) as advance:
        advance(len(names) - len(left))
        _work_on(lake, listed, left, workers, advance)
    return lake.map(lambda name: lake.pinned(_record_key(listed, name), Done), names)


def help_with(lake: Lake, orders: str, workers: Workers) -> int:
    """Do the shards of another's build that are free, and return how many. The orders may have been removed since."""
    if not (listed := lake.derived(orders, Orders)):
        return 0
    with _process(lake) as process:
        return sum(bool(_take(lake, listed, name, workers, process)) for name in _unfinished(lake, listed))


def _write_order(order: Order, into: Path) -> str:
    data = order.model_dump_json().encode()
    digest = digest_of(_code_digest(), hashlib.sha256(data).hexdigest())
    (into / (name := f"{order.kind}-{digest[:24]}")).write_bytes(data)
    return name


@cache
def _code_digest() -> str:
    """Return a digest of egodata's source, so that no shard outlives the code that made it."""
    sources = sorted(Path(__file__).parents[2].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _record_key(orders: Derived[Orders], name: str) -> str:
    return f"{orders.location.rsplit('/', 2)[0]}/{name}/record.json"


def _unfinished(lake: Lake, orders: Derived[Orders]) -> list[str]:
    entries = lake.map(lambda name: lake.store.entry(_record_key(orders, name)), orders.result.shards)
    return [name for name, entry in zip(orders.result.shards, entries, strict=True) if not entry]


def _work_on(
    lake: Lake, orders: Derived[Orders], names: Sequence[str], workers: Workers, advance: progress.Advance
) -> None:
    """Return when all of these shards are done, here or elsewhere."""
    left, has_ended = dict.fromkeys(names, True), threading.Event()

    def work(process: Subprocess) -> None:
        while left and not has_ended.is_set():
            for name in list(left):
                if has_ended.is_set() or name not in left:
                    continue
                if _take(lake, orders, name, workers, process, has_ended.is_set) is not None and left.pop(name, False):
                    advance(1)
            if not left:
                has_ended.set()
            has_ended.wait(_WAIT_S)

    with ThreadPoolExecutor(workers.processes) as threads, ExitStack() as stack:
        processes = [stack.enter_context(_process(lake)) for _ in range(workers.processes)]
        stack.callback(has_ended.set)  # first, so that no thread starts again a process that was stopped
        for finished in as_completed([threads.submit(work, process) for process in processes]):
            finished.result()


@contextmanager
def _process(lake: Lake) -> Iterator[Subprocess]:
    """Yield a process that lasts from shard to shard, so that it imports a loader once."""
    with lake.new_folder() as cache:
        process = Subprocess({"HF_HUB_OFFLINE": "1", "HF_HOME": str(cache), "OMP_NUM_THREADS": "1"})
        try:
            yield process
        finally:
            process.stop()


def _take(
    lake: Lake,
    orders: Derived[Orders],
    name: str,
    workers: Workers,
    process: Subprocess,
    has_ended: Callable[[], bool] = bool,
) -> bool | None:
    """Do a shard. Return False if it was done already, and None if someone else is doing it."""
    with workers.claim(key := _record_key(orders, name)) as is_free:
        if not is_free:
            return None
        if lake.store.entry(key):
            return False
        attempt = partial(process.call, do_shard, lake.store.url(), orders.location, name)
        with suppress(ProcessDiedError):  # it may have been killed, so it gets a second try
            attempt()
            return True
        if not has_ended():
            attempt()
        return True


def do_shard(lake_url: str, orders: str, name: str) -> None:
    """Carry out one order, and commit its shard. What was downloaded for it is removed."""
    module, model = _KINDS[name.partition("-")[0]]
    with open_lake(lake_url) as lake, writing_to():
        listed = lake.pinned(orders, Orders)
        order_type: type[Order] = getattr(import_module(f"egodata_assets.release.{module}"), model)
        order = order_type.model_validate_json(lake.payload(listed, name).read_bytes())

        def make(into: Path) -> Done:
            order.carry_out(lake, into)
            return Done()

        lake.commit(_record_key(listed, name), Step("shard", VERSION, {"order": listed.files[name].sha256}), Done, make)


def remove_shards(lake: Lake, folder: str = FOLDER) -> None:
    """Permanently remove the shards below a folder. No built version needs them, and a build makes them again."""
    # The records go first, so that no shard looks finished without its files.
    lake.map(
        lake.purge, [entry.key for entry in lake.store.list(folder) if entry.key.split("/")[4:] == ["record.json"]]
    )
    lake.purge(folder)
