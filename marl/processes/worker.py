"""The one kind of child process: a freshly started Python that runs jobs, and never outlives its parent.

A job is a `partial` of a generator function, whose results are sent back one by one. A fork would start sooner, but
it inherits its parent's threads as dead locks, and cannot use CUDA.
"""

import atexit
import importlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from enum import Enum, auto
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import psutil

from marl.errors import MachineError, MarlError
from marl.processes.bundle import CodeBundle, pack, unpack
from marl.processes.resources import collect_garbage_less_often
from marl.processes.signals import STOP_SIGNALS, StopRequest, signal_main_thread
from marl.store import code

type Job = partial[Iterator[Any]]

_SECONDS_TO_CLOSE, _SECONDS_TO_SAVE = 2.0, 120.0
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_SAFE_PATH = "PYTHONSAFEPATH"
_idle: ContextVar[list[Worker] | None] = ContextVar("idle workers", default=None)
_launch_lock = threading.Lock()
_parent: Connection
"""In a worker, the pipe to its parent."""


class Mark(Enum):
    """What a worker sends before and after the results of a job."""

    STARTED = auto()
    FINISHED = auto()


class Worker:
    """A child process on one thread. A MarlError in its job is raised by `receive`."""

    def __init__(self, preload: str = __name__) -> None:
        """Start the process, which imports the module `preload` while it waits for a job."""
        self._name, self._is_busy = "a worker", False
        self._sender: threading.Thread | None = None
        self._pipe, theirs = multiprocessing.Pipe()
        their_lifeline, self._lifeline = multiprocessing.Pipe(duplex=False)
        arguments = theirs, their_lifeline, preload, os.environ.get(_SAFE_PATH)
        with theirs, their_lifeline, _clean_start():
            from loky.backend.process import LokyProcess  # Importing it patches multiprocessing.

            self._process = LokyProcess(target=_serve, args=arguments, env=_ONE_THREAD)
            self._process.start()
        atexit.register(self.kill)  # multiprocessing would wait for it for ever.

    @classmethod
    def acquire(cls) -> Worker:
        """An idle worker, if `reusing_workers` has one, or else a new one."""
        return idle.pop() if (idle := _idle.get()) else cls()

    def start(self, name: str, job: Job, bundle: CodeBundle) -> None:
        """Start a job in the worker, with the user's code that it needs. `name` is what messages call the worker."""
        self._name = name
        # A large job fills the pipe, and a new worker reads none of it until its imports are done.
        message = pickle.dumps((job.func.__module__, bundle, pack(job)))
        self._sender = threading.Thread(target=self._write, args=[message], daemon=True)
        self._sender.start()
        self._is_busy = True

    def send(self, request: Any) -> None:
        """Send a request, which the job reads from `requests()`. If the worker is gone, `receive` says why."""
        self._wait_for_sender()
        self._write(pickle.dumps(request))

    def receive(self) -> Any:
        """The job's next result or `Mark`."""
        while not ready([self], seconds=1):
            pass
        try:
            if not (self._process.is_alive() or self._pipe.poll()):
                raise EOFError  # A process that the env has started may hold the pipe open.
            answer = pickle.loads(self._pipe.recv_bytes())
        except EOFError, OSError:
            self._process.join(_SECONDS_TO_CLOSE)
            raise MachineError(f"{self._name} died with exit code {self._process.exitcode}.") from None
        self._is_busy = not (answer is Mark.FINISHED or isinstance(answer, MarlError))
        if isinstance(answer, MarlError):
            raise answer
        return answer

    def pin(self, place: int) -> None:
        """Keep the worker on one of the usable cores, where the system allows that."""
        with suppress(AttributeError, psutil.Error):
            cores = psutil.Process().cpu_affinity()
            psutil.Process(self._process.pid).cpu_affinity([cores[place % len(cores)]])

    def lower_priority(self, niceness: int) -> None:
        """Where cores are short, let the worker wait for processes that have less `niceness`."""
        with suppress(psutil.Error):
            lower = getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", None) or psutil.Process().nice() + niceness
            psutil.Process(self._process.pid).nice(lower)

    def finish(self) -> None:
        """End the job's `requests`, give it a moment to clean up, and then `close`."""
        if self._is_busy:
            self.send(None)
        with suppress(MarlError):
            while self._is_busy and ready([self], _SECONDS_TO_CLOSE):
                self.receive()
        self.close()

    def close(self, lets_save: bool = False) -> None:
        """End the worker, unless it is idle and `reusing_workers` keeps it. With `lets_save`, a run is saved first."""
        if (idle := _idle.get()) is not None and not self._is_busy and self._process.is_alive():
            idle.append(self)
            return
        self._lifeline.close()
        if lets_save:
            self._process.join(_SECONDS_TO_SAVE)
        self.kill()

    def kill(self) -> None:
        """End the worker at once."""
        if self._process.is_alive():
            with suppress(psutil.Error):
                psutil.Process(self._process.pid).kill()
        self._process.join()
        self._wait_for_sender()
        self._lifeline.close()
        self._pipe.close()
        atexit.unregister(self.kill)

    def _write(self, message: bytes) -> None:
        with suppress(OSError):
            self._pipe.send_bytes(message)

    def _wait_for_sender(self) -> None:
        if self._sender:
            self._sender.join()


def ready(workers: list[Worker], seconds: float) -> list[Worker]:
    """The workers that have sent something or ended, after waiting up to `seconds` for the first."""
    pipes = wait([worker._pipe for worker in workers], seconds)
    return [worker for worker in workers if worker._pipe in pipes or not (pipes or worker._process.is_alive())]


@contextmanager
def reusing_workers(count: int = 0, preload: str = __name__) -> Iterator[None]:
    """Within the block, a worker that has finished its job takes the next. `count` of them start right away."""
    if _idle.get() is not None:
        yield
        return
    idle = [Worker(preload) for _ in range(count)]
    try:
        with _idle.set(idle):
            yield
    finally:
        for worker in idle:
            worker.kill()


def requests() -> Iterator[Any]:
    """In a job: what the parent sends, until it asks the job to finish."""
    while (request := pickle.loads(_parent.recv_bytes())) is not None:
        yield request


@contextmanager
def _clean_start() -> Iterator[None]:
    """Give a process started within the block a clean path, environment and signal mask. loky has no options."""
    from unittest.mock import patch

    # A file in the current folder or beside an env must not stand in for a library. A bundle adds them back later.
    users = {"", str(Path.cwd()), *code.search_folders} - {str(Path(__file__).parents[2])}
    me = multiprocessing.current_process()
    with _launch_lock, ExitStack() as undo:
        undo.enter_context(patch.object(sys, "path", [folder for folder in sys.path if folder not in users]))
        undo.enter_context(patch.dict(os.environ, {_SAFE_PATH: "1"}))
        # A daemon, such as a Pool's process, may have no children. Workers end with their parent, so it is safe.
        undo.callback(setattr, me, "daemon", me.daemon)
        me.daemon = False
        if hasattr(signal, "pthread_sigmask"):  # Held back until the worker is ready to ignore them.
            undo.callback(
                signal.pthread_sigmask, signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
            )
        yield


def _serve(pipe: Connection, lifeline: Connection, preload: str, safe_path: str | None) -> None:
    global _parent
    _parent = pipe
    threading.Thread(target=_exit_with_parent, args=[lifeline], daemon=True).start()
    for number in STOP_SIGNALS:  # They are for the parent, which saves first.
        signal.signal(number, lambda *_: None)
    if hasattr(os, "setpgid"):
        os.setpgid(0, 0)  # Ctrl-C does not reach processes that an env starts, either.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    if safe_path is None:
        del os.environ[_SAFE_PATH]
    collect_garbage_less_often()
    importlib.import_module(preload)
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            for request in requests():
                for answer in _answers(*request):
                    sys.stdout.flush()  # The worker may be killed once the parent has this.
                    pipe.send_bytes(pickle.dumps(answer))
    os._exit(0)  # An env's threads could hold up an ordinary exit.


def _answers(module: str, bundle: CodeBundle, job: bytes) -> Iterator[Any]:
    importlib.import_module(module)  # Before the user's folders come first on the path, as in the parent.
    try:
        with bundle.opened(), code.trusting(False):
            results = unpack(job)()
            yield Mark.STARTED
            yield from results
    except MarlError as error:
        yield error
    else:
        yield Mark.FINISHED


def _exit_with_parent(lifeline: Connection) -> None:
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    if stop := StopRequest.active:
        if not stop.signal:
            signal_main_thread(signal.SIGTERM)
        time.sleep(_SECONDS_TO_SAVE)
    os._exit(1)
