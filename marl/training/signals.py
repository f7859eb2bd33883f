"""Turns Ctrl-C and SIGTERM into a request to stop after the current step."""

import signal
import threading
import time
from typing import Any, Self

_ECHO_SECONDS = 1.0  # `timeout` and `make` pass on a signal that the whole process group has just had.


class StopRequest:
    """Within the block, the first signal only sets `signal`. A later one interrupts at once."""

    def __init__(self) -> None:
        self.signal, self._noted = 0, 0.0
        self._before: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._before = {number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def _note(self, number: int, frame: object) -> None:
        now = time.monotonic()
        if not self.signal:
            self.signal, self._noted = number, now
        elif now - self._noted > _ECHO_SECONDS:
            raise KeyboardInterrupt
