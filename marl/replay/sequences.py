"""Runs of consecutive decisions from replay, for memory and for lambda-returns."""

from dataclasses import dataclass

import numpy as np

from marl.arrays import Array
from marl.replay.prioritized import PrioritizedReplay
from marl.replay.steps import StepIndices
from marl.replay.uniform import UniformReplay


@dataclass(frozen=True)
class Windows:
    """Stretches of seats' trajectories, all of one length. They may run across the ends of episodes."""

    starts: StepIndices
    decisions: StepIndices
    """The windows' steps, end to end. In place of a step that is not in the replay is another of its window."""
    is_own: Array
    """[windows, length]: whether each step is in the replay."""

    @classmethod
    def sample(
        cls, replay: UniformReplay | PrioritizedReplay, count: int, length: int, rng: np.random.Generator
    ) -> Windows:
        """Draw `count` decisions, and lay a window over each at a random offset."""
        drawn = replay.sample(count)
        starts = drawn.after(-rng.integers(length, size=count))
        seats, times = drawn.seats.repeat(length), (starts.times[:, None] + np.arange(length)).ravel()
        is_own = replay.holds(StepIndices(seats, times))
        decisions = StepIndices(seats, np.where(is_own, times, drawn.times.repeat(length)))
        return cls(starts, decisions, is_own.reshape(count, length))

    @property
    def weights(self) -> Array:
        """How much each step counts. A window is drawn in proportion to its decisions, and this evens that out."""
        return (self.is_own / self.is_own.mean(axis=1, keepdims=True)).astype(np.float32).ravel()

    @property
    def continues(self) -> Array:
        """Whether the next row is the same seat's next decision in the same episode and the same window."""
        return np.pad(self.is_own[:, :-1] & self.is_own[:, 1:], ((0, 0), (0, 1))).ravel()
