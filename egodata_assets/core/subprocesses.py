"""Calls functions in a child process that lasts from call to call, and whose crash is only an exception here.

loky runs the child, and carries calls, results and exceptions. Progress and the detection of hangs are added here.
"""

import copy
import gc
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing import Pipe, get_context, resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any

from egodata_assets.core import progress, settings
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.machine import machine_fault
from egodata_assets.core.runtime import collect_garbage_less_often

_PROGRESS_INTERVAL_S = 0.2
_WALL_S_PER_CPU_S = 5
_BYTES_PER_WORKER = 2 * 2**30
_LOKY_ENVIRONMENT = {
    "PYTHONSAFEPATH": "1",  # or a `signal.py` in the current folder would be imported
    "PYTHONWARNINGS": "ignore:resource_tracker",  # which cleans up after a kill, and need not say so
    "PYTHONFAULTHANDLER": "",  # a crash is reported by the caller
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # a model that stays loaded is not a leak
}
_START_LOCK = threading.Lock()
_parent: Connection  # set in a child


class ProcessDiedError(EgodataError):
    """A child process ended during a call. `status` is its exit status, or minus the signal that ended it."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status
        self.has_hung = -status in (signal.SIGPROF, signal.SIGALRM)
        self.how = (signal.strsignal(-status) or "").lower() if status < 0 else f"exit status {status}"

    def __str__(self) -> str:
        return f"The worker process ended ({self.how}). Run the command again."


def most_processes() -> int:
    """Return how many processes may work on captures at once, given the cores and the memory."""
    return min(settings.cores(), os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _BYTES_PER_WORKER)


class Subprocess:
    """A child process that starts with the first call, and again after it has died. It ends when this process does."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = dict(environment or {})
        self._worker: _Worker | None = None
        self._lock = threading.Lock()

    def call[T](self, function: Callable[..., T], *arguments: object, timeout_s: tuple[float, float] = (0, 0)) -> T:
        """Call a picklable function in the child, and show its progress here.

        `timeout_s` is the CPU time that it may take without progress: outside a progress task, and between two
        advances of one. Zero is no limit. Raises what the function raised, or `ProcessDiedError`.
        """
        with self._lock:
            if not (self._worker and self._worker.is_usable()):
                self.stop()
                self._worker = _Worker(self._environment)
            worker = self._worker
            try:
                future = worker.run(function, arguments, timeout_s, Path.cwd(), settings.place_variables())
            except BrokenExecutor:
                self.stop()
                raise ProcessDiedError(worker.process.exitcode) from None
            except BaseException:
                self.stop()
                raise
        result: T = future.result()
        return result

    def fork(self) -> None:
        """Start the child now as a copy of this process, so that it need not import again what is imported here.

        A copy has no thread but the caller's, so call this before any library has started a pool of them.
        """
        with self._lock:
            self._worker = self._worker or _Worker(self._environment, is_forked=True)

    def stop(self) -> None:
        """End the child and its own children now, even during a call."""
        worker, self._worker = self._worker, None
        if worker:
            worker.stop()


class _Worker:
    """A pool of one process, so that a crash is known to be its one call's."""

    process: Any

    def __init__(self, environment: dict[str, str], is_forked: bool = False) -> None:
        def create_process(**options: Any) -> Any:
            self.process = starter.Process(**options)  # the pool gives no exit status
            return self.process

        self._parent_pid, (self._progress, self._child_end) = os.getpid(), Pipe()
        set_up = partial(_set_up_fork, self._progress, environment) if is_forked else _set_up_child
        with _loky_environment():
            import loky

            starter: Any = get_context("fork") if is_forked else loky.backend.get_context("loky")
            context = copy.copy(starter)
            context.Process = create_process
            self._pool = loky.ProcessPoolExecutor(
                1, context=context, initializer=set_up, initargs=(self._child_end,), env=environment
            )
            if not is_forked:
                resource_tracker.ensure_running()  # first, since starting it unblocks Ctrl-C
            with _without_ctrl_c():
                self._pool.submit(int)  # which starts the process
                # This also runs when a multiprocessing child, such as a Dagster run, would wait for ours for ever.
                self.stop = Finalize(None, self._pool.shutdown, kwargs={"kill_workers": True}, exitpriority=100)

    def is_usable(self) -> bool:
        return self._parent_pid == os.getpid() and bool(self.process.is_alive())  # not after a fork, or a kill

    def run(self, *call: object) -> Future[Any]:
        future: Future[Any] = self._pool.submit(_run_in_child, *call)
        future.add_done_callback(lambda _: self._child_end.send(None))
        self._show_progress()
        if isinstance(error := future.exception(), BrokenExecutor):
            raise error
        return future

    def _show_progress(self) -> None:
        with ExitStack() as all_tasks:
            tasks: list[tuple[ExitStack, progress.Advance]] = []
            for kind, value in iter(self._progress.recv, None):
                if kind == "begin":
                    task = all_tasks.enter_context(ExitStack())
                    tasks.append((task, task.enter_context(progress.task(*value))))
                elif kind == "advance":
                    tasks[-1][1](value)
                else:
                    tasks.pop()[0].close()


@contextmanager
def _loky_environment() -> Iterator[None]:
    """Set here, and not through the pool's `env`, since the processes that track its semaphores need it too."""
    with _START_LOCK, ExitStack() as restore:
        for name in _LOKY_ENVIRONMENT.keys() - os.environ.keys():
            os.environ[name] = _LOKY_ENVIRONMENT[name]
            restore.callback(os.environ.pop, name)
        yield


@contextmanager
def _without_ctrl_c() -> Iterator[None]:
    """Ctrl-C is the parent's to handle. A child that starts in this block inherits the mask, and never sees one."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _set_up_fork(parents_end: Connection, environment: Mapping[str, str], parent: Connection) -> None:
    parents_end.close()  # or the child would not notice its parent's end
    os.environ.update(environment)
    gc.freeze()  # a collection would copy every page that the two share
    gc.enable()
    _set_up_child(parent)


def _set_up_child(parent: Connection) -> None:
    global _parent
    _parent = parent

    def exit_with_parent() -> None:
        parent.poll(None)  # the parent sends nothing, so this returns when its end closes
        os._exit(0)

    collect_garbage_less_often()
    os.setpgid(0, 0)  # so that Ctrl-Z does not stop it while its timer runs
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # what a decoder prints is not a command's result
    for timer_signal in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(timer_signal, signal.SIG_DFL)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    Finalize(None, os._exit, (0,), exitpriority=-100)  # the parent would wait while every module is unloaded


def _end_after(cpu_s: float) -> None:
    """Use the kernel's timers, since stuck native code lets no Python run. The second one ends a deadlock."""
    signal.setitimer(signal.ITIMER_PROF, cpu_s)
    signal.setitimer(signal.ITIMER_REAL, cpu_s * _WALL_S_PER_CPU_S)


def _run_in_child(
    function: Callable[..., Any],
    arguments: tuple[object, ...],
    timeout_s: tuple[float, float],
    folder: Path,
    variables: Mapping[str, str],
) -> Any:
    os.environ.update(variables)  # one child may serve several projects in turn
    os.chdir(folder)  # the one in which it started may be gone
    outside_task_s, within_task_s = timeout_s

    @contextmanager
    def send_progress(label: str, total: int | None) -> Iterator[progress.Advance]:
        unsent, sent_at = 0, time.monotonic()

        def advance(amount: int) -> None:
            nonlocal unsent, sent_at
            unsent += amount
            _end_after(within_task_s)
            if time.monotonic() - sent_at > _PROGRESS_INTERVAL_S:
                _parent.send(("advance", unsent))
                unsent, sent_at = 0, time.monotonic()

        _parent.send(("begin", (label, total)))
        try:
            yield advance
        finally:
            _end_after(outside_task_s)
            _parent.send(("advance", unsent))
            _parent.send(("end", None))

    _end_after(outside_task_s)
    try:
        with progress.watched_by(send_progress):
            return function(*arguments)
    except Exception as error:
        raise _picklable(machine_fault(error) or error) from error  # here, since an exception's causes are not sent
    finally:
        _end_after(0)


def _picklable(error: BaseException) -> BaseException:
    """One that the parent could not unpickle would break the pool, and look like a crash."""
    try:
        copied: BaseException = pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return copied
