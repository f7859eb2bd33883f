"""Where env copies run: in this process, or in a forked one while this process learns."""

import multiprocessing
import os
import random
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

import numpy as np
from threadpoolctl import threadpool_limits

from marl.env.copies import Copies, News
from marl.errors import MarlError

_SECONDS_TO_CLOSE = 2.0


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalWorker:
    """Does a step's work when its result is asked for."""

    def __init__(self, make_copies: Callable[[], Copies]) -> None:
        self._copies = make_copies()

    def start_step(self) -> None:
        """Nothing happens until `finish_step`."""

    def finish_step(self) -> News:
        """Play the step."""
        return self._copies.advance()

    def close(self) -> None:
        """Close the envs."""
        self._copies.close()


class ProcessWorker:
    """Steps copies in a forked process, which needs no imports and no `__main__` guard in the user's script."""

    def __init__(self, make_copies: Callable[[], Copies], seed: int) -> None:
        context = multiprocessing.get_context("fork")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=self._serve, args=(theirs, make_copies, seed), daemon=True)
        self._process.start()
        theirs.close()

    def start_step(self) -> None:
        """Let the process play a step."""
        with suppress(ConnectionError):  # `finish_step` says why the process is gone.
            self._pipe.send(True)

    def finish_step(self) -> News:
        """Wait for the step."""
        try:
            answer: News | MarlError = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join(_SECONDS_TO_CLOSE)
            raise MarlError(f"an env worker died with exit code {self._process.exitcode}.") from None
        if isinstance(answer, MarlError):
            raise answer
        return answer

    def close(self) -> None:
        """End the process."""
        with suppress(OSError):
            self._pipe.send(False)
        self._process.join(_SECONDS_TO_CLOSE)
        self._process.kill()
        self._pipe.close()

    def _serve(self, pipe: Connection, make_copies: Callable[[], Copies], seed: int) -> None:
        self._pipe.close()  # With the parent's end closed here, the parent's death reads as the end of the pipe.
        os.setpgid(0, 0)  # Ctrl-C is for the parent, which saves first.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.nice(5)  # Where workers and the learner share cores, everyone waits for the learner.
        threadpool_limits(1)
        # Forks inherit the global generators, so envs that use them would all draw alike.
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        with suppress(EOFError, ConnectionError):
            try:
                copies = make_copies()
                while pipe.recv():
                    pipe.send(copies.advance())
                copies.close()
            except MarlError as error:
                pipe.send(error)
