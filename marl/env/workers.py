"""Where env copies run: in this process, or in a forked one while this process learns."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from marl.env.copies import Copies, News
from marl.env.forks import Fork
from marl.env.generators import GlobalGenerators


class LocalWorker:
    """Does a step's work when its result is asked for."""

    def __init__(self, make_copies: Callable[[], Copies], seed: int | None) -> None:
        """`seed` is for the global generators, or None where no env can draw from them."""
        self._generators = nullcontext() if seed is None else GlobalGenerators(seed)
        with self._generators:
            self._copies = make_copies()

    def start_step(self) -> None:
        """Nothing happens until `finish_step`."""

    def finish_step(self) -> News:
        """Play the step."""
        with self._generators:
            return self._copies.advance()

    def state(self) -> list[dict[str, Any]]:
        """That of each copy."""
        return self._copies.state()

    def close(self) -> None:
        """Close the envs."""
        self._copies.close()


class ProcessWorker:
    """Steps copies in a child process. Arrays pass through shared memory, and only the news through the pipe."""

    def __init__(self, make_copies: Callable[[], Copies], seed: int, core: int | None) -> None:
        self._fork = Fork("an env worker", partial(_serve, make_copies), seed)
        if core is not None:
            self._fork.pin(core)

    def start_step(self) -> None:
        """Let the process play a step."""
        self._fork.send("advance")

    def finish_step(self) -> News:
        """Wait for the step."""
        return self._fork.receive()

    def state(self) -> list[dict[str, Any]]:
        """That of each copy."""
        self._fork.send("state")
        return self._fork.receive()

    def close(self) -> None:
        """Close the envs and end the process."""
        self._fork.send(None)
        self._fork.close()


def _serve(make_copies: Callable[[], Copies], pipe: Connection) -> None:
    copies = make_copies()
    while method := pipe.recv():
        pipe.send(getattr(copies, method)())
    copies.close()
