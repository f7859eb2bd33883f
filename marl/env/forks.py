"""Child processes. They are forked, so they need no imports, and the user's script needs no `__main__` guard."""

import atexit
import gc
import multiprocessing
import os
import select
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from threadpoolctl import threadpool_limits

from marl.env.generators import GlobalGenerators
from marl.errors import MachineError, MarlError

_SECONDS_TO_CLOSE = 2.0


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Fork:
    """Runs `serve(pipe)` on one thread of a child that never outlives its parent. A MarlError there is raised here."""

    def __init__(self, name: str, serve: Callable[[Connection], None], seed: int) -> None:
        context = multiprocessing.get_context("fork")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(name=name, target=self._run, args=(serve, theirs, seed))
        self._process.start()
        theirs.close()
        self._watch = select.poll()  # The pipe's own `poll` sets one up on every call.
        self._watch.register(self._pipe, select.POLLIN)
        atexit.register(self._process.kill)  # multiprocessing would send SIGTERM, and wait for ever.

    def send(self, message: Any) -> None:
        """Send to the child. If it is gone, `receive` says why."""
        with suppress(OSError):
            self._pipe.send(message)

    def pin(self, place: int) -> None:
        """Keep the child on one of the usable cores, where the system allows that."""
        with suppress(AttributeError, OSError):
            cores = sorted(os.sched_getaffinity(0))
            os.sched_setaffinity(self._process.pid or 0, [cores[place % len(cores)]])

    def has_answer(self, seconds: float) -> bool:
        """Wait up to `seconds` for the child to send something or to end."""
        return self._pipe.poll(seconds)

    @staticmethod
    def ready(forks: list["Fork"]) -> list["Fork"]:
        """Wait until some of `forks` have sent something or ended."""
        pipes = wait([fork._pipe for fork in forks], timeout=1)
        return [fork for fork in forks if fork._pipe in pipes or not fork._process.is_alive()]

    def receive(self) -> Any:
        """The child's next message."""
        try:
            while not self._watch.poll(1000):  # A process that the env has started may hold the pipe open.
                if not self._process.is_alive() and not self._pipe.poll():
                    raise EOFError
            answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join(_SECONDS_TO_CLOSE)
            raise MachineError(f"{self._process.name} died with exit code {self._process.exitcode}.") from None
        if isinstance(answer, MarlError):
            raise answer
        return answer

    def close(self, patience: float = _SECONDS_TO_CLOSE) -> None:
        """Give the child `patience` seconds to end by itself, and then end it."""
        self._process.join(patience)
        self._process.kill()
        self._process.join()
        self._pipe.close()
        atexit.unregister(self._process.kill)

    def _run(self, serve: Callable[[Connection], None], pipe: Connection, seed: int) -> None:
        threading.Thread(target=_exit_with_parent, daemon=True).start()
        gc.freeze()  # The parent's garbage may hold CUDA objects, which a fork must not free.
        os.setpgid(0, 0)  # Ctrl-C is for the parent, which saves first.
        signal.signal(signal.SIGTERM, lambda *_: None)  # So is the SIGTERM that a scheduler sends to every process.
        os.nice(5)  # Where cores are short, everyone waits for the learner.
        threadpool_limits(1)
        GlobalGenerators(seed).swap()  # Otherwise every fork would draw alike.
        try:
            serve(pipe)
        except MarlError as error:
            pipe.send(error)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
