"""A batch of fresh decisions, for learners that use each once."""

import numpy as np

from marl.arrays import Array
from marl.replay.steps import StepIndices


class Rollout:
    """Decisions in the order of each seat's trajectory."""

    def __init__(self, pieces: list[StepIndices]) -> None:
        joined = StepIndices.join(pieces)
        self.decisions = joined[np.lexsort((joined.times, joined.seats))]
        seats, times = self.decisions.seats, self.decisions.times
        # An episode's last observation takes up a time with no decision, so a gap also marks where episodes end.
        self.continues: Array = np.append((seats[1:] == seats[:-1]) & (times[1:] == times[:-1] + 1), False)
        """Whether the next row is the same seat's next decision in the same episode."""


def in_batches(rows: Array, size: int) -> list[Array]:
    """Minibatches of `size` rows, so that one graph serves all. Only the last may have up to half more or fewer."""
    return np.split(rows, size * np.arange(1, round(len(rows) / size)))
