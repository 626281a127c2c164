"""Calls functions in a process of ours that lasts from call to call, and whose crash is only an exception here."""

import atexit
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any
from weakref import WeakSet

from egodata_assets.core import progress
from egodata_assets.core.errors import EgodataError
from egodata_assets.core.machine import machine_fault
from egodata_assets.core.runtime import collect_garbage_less_often

_TOLD_EVERY_S, _GRACE_S = 0.2, 3
_WALL_FOR_EACH_CPU_S = 5


class ProcessDiedError(EgodataError):
    def __init__(self, status: int) -> None:
        self.status = status
        self.has_hung = -status in (signal.SIGPROF, signal.SIGALRM)
        self.how = (signal.strsignal(-status) or "").lower() if status < 0 else f"exit status {status}"
        super().__init__(f"Its process ended ({self.how}). Run the command again.")


class Subprocess:
    """It starts with the first call, and again after it has died. It ends when this process does."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = environment or {}
        self._running: tuple[int, subprocess.Popen[bytes], Connection] | None = None
        self._lock = threading.Lock()
        _CHILDREN.add(self)

    def call[T](self, function: Callable[..., T], *arguments: object, timeout_s: tuple[float, float] = (0, 0)) -> T:
        """`patience_s` is the CPU time that it may take without progress: outside a task that counts, and in one."""
        with self._lock, ExitStack() as tasks:
            process, line = self._started()
            shown: list[tuple[ExitStack, progress.Advance]] = []
            try:
                line.send((function, arguments, timeout_s))
                while (message := line.recv())[0] not in ("result", "error"):
                    if message[0] == "begin":
                        own = tasks.enter_context(ExitStack())
                        shown.append((own, own.enter_context(progress.task(*message[1]))))
                    elif message[0] == "advance":
                        shown[-1][1](message[1])
                    else:
                        shown.pop()[0].close()
            except (EOFError, ConnectionError):
                status = process.wait()
                self.stop()
                raise ProcessDiedError(status) from None
            except BaseException:
                self.stop()
                raise
        if message[0] == "error":
            raise message[1]
        result: T = message[1]
        return result

    def stop(self) -> None:
        running, self._running = self._running, None
        if running and running[0] == os.getpid():
            _, process, _ = running
            assert process.stdin
            process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_S)
            process.kill()
            process.wait()

    def _started(self) -> tuple[subprocess.Popen[bytes], Connection]:
        if self._running and (self._running[0] != os.getpid() or self._running[1].poll() is not None):
            self.stop()  # it is the one that this process was forked from, or it was killed while idle
        if not self._running:
            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({theirs.fileno()})"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    env={**os.environ, **self._environment, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                    process_group=0,  # Ctrl-C is the parent's to handle
                )
            self._running = os.getpid(), process, Connection(ours.detach())
        return self._running[1:]


_CHILDREN = WeakSet[Subprocess]()


@atexit.register
def stop_children() -> None:
    for each in _CHILDREN:
        each.stop()


def _end_after(cpu_s: float) -> None:
    """By the kernel's timers, since stuck native code lets no Python run. The second is for a deadlock."""
    signal.setitimer(signal.ITIMER_PROF, cpu_s)
    signal.setitimer(signal.ITIMER_REAL, cpu_s * _WALL_FOR_EACH_CPU_S)


def _answer(line: Connection, function: Callable[..., Any], arguments: Any, timeout_s: tuple[float, float]) -> None:
    @contextmanager
    def watch(label: str, total: int | None) -> Iterator[progress.Advance]:
        untold, told_at = 0, time.monotonic()

        def advance(amount: int) -> None:
            nonlocal untold, told_at
            untold += amount
            _end_after(timeout_s[1])
            if time.monotonic() - told_at > _TOLD_EVERY_S:
                line.send(("advance", untold))
                untold, told_at = 0, time.monotonic()

        line.send(("begin", (label, total)))
        try:
            yield advance
        finally:
            _end_after(timeout_s[0])
            line.send(("end", None))

    _end_after(timeout_s[0])
    try:
        with progress.watched_by(watch):
            message = pickle.dumps(("result", function(*arguments)))
    except Exception as raised:
        error = machine_fault(raised) or raised  # here, since what it was raised from is not sent
        message = pickle.dumps(("error", RuntimeError(f"{type(error).__name__}: {error}")))
        with suppress(Exception):  # not every exception can be sent as it is
            message = pickle.dumps(("error", pickle.loads(pickle.dumps(error))))
    _end_after(0)
    line.send_bytes(message)


def _end_with_the_parent() -> None:
    os.read(0, 1)
    stop_children()
    os._exit(0)


def serve(descriptor: int) -> None:
    collect_garbage_less_often()
    for each in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(each, signal.SIG_DFL)
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError), Connection(descriptor) as parent:
        while True:
            _answer(parent, *parent.recv())
