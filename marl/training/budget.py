"""How much of a run's steps and minutes is spent."""

import time

from marl.config.settings import Config


class Budget:
    """Minutes count from launch, and progress from the first step, so start-up does not eat into the schedules."""

    def __init__(self, config: Config, launched: float, seconds_before: float = 0.0) -> None:
        self._steps, self._began = config.steps, time.monotonic()
        self._seconds_before = seconds_before
        self._deadline = launched + 60 * config.minutes - seconds_before if config.minutes else float("inf")

    @property
    def seconds(self) -> float:
        """Time since the first step, over all of the run's launches."""
        return self._seconds_before + time.monotonic() - self._began

    @property
    def seconds_to_deadline(self) -> float:
        """Infinite without a budget in minutes."""
        return self._deadline - time.monotonic()

    def progress(self, step: int) -> float:
        """The share that is spent at an env step. At 1 the run is over."""
        seconds, left = self.seconds, self.seconds_to_deadline
        by_time = seconds / (seconds + left) if left > 0 else 1.0
        return min(max(by_time, step / self._steps if self._steps else 0.0), 1.0)
