"""Positions of steps in a trajectory buffer, and values that are read by them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from marl.arrays import Array


@dataclass(frozen=True)
class StepIndices:
    """Positions in a trajectory buffer: a seat, and how many frames its source had given before."""

    seats: Array
    times: Array

    def __len__(self) -> int:
        return len(self.seats)

    def __getitem__(self, rows: Array | slice) -> StepIndices:
        return StepIndices(self.seats[rows], self.times[rows])

    @staticmethod
    def join(pieces: Sequence[StepIndices]) -> StepIndices:
        """The indices of all `pieces`, end to end."""
        return StepIndices(
            np.concatenate([piece.seats for piece in pieces]), np.concatenate([piece.times for piece in pieces])
        )

    def after(self, steps: Array | int) -> StepIndices:
        """The steps that come `steps` of each seat's own turns later."""
        return StepIndices(self.seats, self.times + steps)


@dataclass(frozen=True)
class Lookahead:
    """The n-step returns of some decisions. Their target is `rewards + discounts * value(later)`."""

    rewards: Array
    discounts: Array
    later: StepIndices


@dataclass(frozen=True)
class Column:
    """A value for each step in a trajectory buffer, such as a log-probability. Index it with `StepIndices`."""

    _values: Array
    _cells: Callable[[StepIndices], Array]

    def __getitem__(self, indices: StepIndices) -> Array:
        return self._values[self._cells(indices)]

    def __setitem__(self, indices: StepIndices, values: Array) -> None:
        self._values[self._cells(indices)] = values
