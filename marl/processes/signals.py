"""Stopping on Ctrl-C and SIGTERM, also when an env is stuck."""

import logging
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_ECHO_SECONDS = 1.0  # `timeout` and `make` pass on a signal that the whole process group has just had.
_SECONDS_TO_WARN, _SECONDS_TO_GIVE_UP = 20.0, 3.0
_SLOWDOWN = 3  # A slow env is not a stuck one, so a wait must also be this many times its longest so far.
_POLL_SECONDS = 0.5

_waits: dict[int, tuple[str, float]] = {}
"""What each thread is waiting for, and since when."""
_longest_waits: dict[str, float] = defaultdict(float)
_watchdog = threading.Thread()


class Stuck(KeyboardInterrupt):
    """Raised into a call that does not return although a signal has asked to stop."""


class StopRequest:
    """Defers Ctrl-C and SIGTERM: the first signal only sets `signal`, so that the loop can finish its step.

    If an env keeps that step from ending, `Stuck` is raised. A second signal interrupts at once.
    """

    active: ClassVar[StopRequest | None] = None

    def __init__(self) -> None:
        self.signal, self._noted = 0, 0.0
        self._before: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._before = {number: signal.signal(number, self._note) for number in STOP_SIGNALS}
            StopRequest.active = self
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._before.items():
            StopRequest.active = None
            signal.signal(number, handler)

    def _note(self, number: int, frame: object) -> None:
        is_first, now = not self.signal, time.monotonic()
        if is_first:
            self.signal, self._noted = number, now
        if message := _overdue(threading.get_ident(), _SECONDS_TO_GIVE_UP):
            raise Stuck(message)
        if now - self._noted > _ECHO_SECONDS:
            raise KeyboardInterrupt


@contextmanager
def waiting_for(what: str) -> Iterator[None]:
    """Tell the watchdog that this thread waits for `what`, such as an env's step, which it names if that hangs."""
    global _watchdog
    if not _watchdog.is_alive():
        _watchdog = threading.Thread(target=_watch, name="marl watchdog", daemon=True)
        _watchdog.start()
    thread, since = threading.get_ident(), time.monotonic()
    _waits[thread] = what, since
    try:
        yield
        _longest_waits[what] = max(_longest_waits[what], time.monotonic() - since)
    finally:
        _waits.pop(thread, None)


def signal_main_thread(number: int) -> None:
    """Send this process a signal that also wakes its main thread from a sleep or a lock, where the system can."""
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, number)
    else:
        signal.raise_signal(number)


def _overdue(thread: int, patience: float) -> str | None:
    """A message if the thread's wait has lasted longer than `patience` and than usual; otherwise None."""
    what, since = _waits.get(thread, ("", time.monotonic()))
    seconds = time.monotonic() - since
    is_overdue = seconds > max(patience, _SLOWDOWN * _longest_waits[what])
    return f"{what} has not answered for {seconds:,.0f} s, and seems to be stuck." if is_overdue else None


def _watch() -> None:
    named = set()
    while True:
        time.sleep(_POLL_SECONDS)
        stop = StopRequest.active
        if stop and stop.signal and _overdue(threading.main_thread().ident or 0, _SECONDS_TO_GIVE_UP):
            signal_main_thread(stop.signal)
        for thread, wait in list(_waits.items()):
            if wait not in named and (message := _overdue(thread, _SECONDS_TO_WARN)):
                named.add(wait)
                logging.getLogger("marl").warning("marl: %s Ctrl-C stops%s.", message, " and saves" if stop else "")
