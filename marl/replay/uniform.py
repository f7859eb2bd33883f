"""Uniform replay of one policy's decisions in the buffer."""

from typing import Any

import numpy as np

from marl.arrays import Array
from marl.errors import MarlError
from marl.replay.buffer import TrajectoryBuffer
from marl.replay.steps import StepIndices

_MOST_CANDIDATES = 2**16


class UniformReplay:
    """Draws evenly, with replacement, from the decisions that were added and that the buffer still holds.

    It keeps no index. It draws from the stretch of each seat's trajectory between its first and last decision there,
    and throws back the steps that are not its own.
    """

    def __init__(self, buffer: TrajectoryBuffer, rng: np.random.Generator) -> None:
        self._buffer, self._rng, self._owner = buffer, rng, buffer.new_owner()
        self._seats = np.arange(buffer.seat_count)
        self._first, self._end = np.zeros((2, buffer.seat_count), np.int64)

    def add(self, decisions: StepIndices) -> None:
        """Add decisions whose results are in the buffer, at most one of each seat."""
        self._buffer.claim(decisions, self._owner)
        is_first = self._end[decisions.seats] == 0
        self._first[decisions.seats[is_first]] = decisions.times[is_first]
        self._end[decisions.seats] = decisions.times + 1

    def forget(self) -> None:
        """Draw nothing that has been added so far."""
        self._end[:] = 0

    def __bool__(self) -> bool:
        """Whether there is anything to draw."""
        return bool(np.count_nonzero(self._stretches()))

    def holds(self, indices: StepIndices) -> Array:
        """Whether each step is a decision that can be drawn."""
        is_in_span = (indices.times >= self._first[indices.seats]) & (indices.times < self._end[indices.seats])
        return is_in_span & self._buffer.holds(indices) & (self._buffer.owners(indices) == self._owner)

    def sample(self, count: int) -> StepIndices:
        """Draw `count` decisions."""
        edges = self._stretches().cumsum()
        if not edges[-1]:
            raise MarlError("the replay is empty.")
        drawn: list[StepIndices] = []
        candidates = count + count // 2 + 8
        while sum(map(len, drawn)) < count:
            places = self._rng.integers(edges[-1], size=candidates)
            seats = edges.searchsorted(places, side="right")
            indices = StepIndices(seats, self._end[seats] - (edges[seats] - places))
            drawn.append(indices[self._buffer.owners(indices) == self._owner])
            candidates = min(2 * candidates, _MOST_CANDIDATES)
        return (StepIndices.join(drawn) if len(drawn) > 1 else drawn[0])[:count]

    def state(self) -> dict[str, Any]:
        """The span of each seat's decisions. The decisions themselves are saved with the buffer."""
        return {"first": self._first, "end": self._end}

    def restore(self, state: dict[str, Any]) -> None:
        """Restore the span of each seat's decisions."""
        self._first, self._end = state["first"], state["end"]

    def _stretches(self) -> Array:
        return np.maximum(self._end - np.maximum(self._first, self._buffer.oldest(self._seats)), 0)
