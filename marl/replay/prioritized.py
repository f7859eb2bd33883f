"""Prioritized replay (Schaul et al. 2016)."""

from itertools import pairwise
from typing import Any

import numpy as np

from marl.arrays import Array
from marl.errors import MarlError
from marl.replay.buffer import TrajectoryBuffer
from marl.replay.steps import StepIndices

_FAN_OUT = 16  # Few levels mean few numpy calls; short rows mean little work in each.
_SMALLEST_ERROR = 1e-6


class SumTree:
    """Weights that can be set and drawn from, a batch at a time."""

    def __init__(self, size: int) -> None:
        self._levels: list[Array] = []
        while not self._levels or size > 1:
            size = -(-size // _FAN_OUT)
            self._levels.append(np.zeros((size, _FAN_OUT)))
        self._running_sum = np.triu(np.ones((_FAN_OUT, _FAN_OUT + 1)), k=1)

    @property
    def total(self) -> float:
        """The sum of all weights."""
        return float(self._levels[-1].sum())

    def __getitem__(self, leaves: Array) -> Array:
        return self._levels[0].take(leaves)

    def __setitem__(self, leaves: Array, weights: Array | float) -> None:
        # Sums are made anew from their rows, so rounding never builds up and repeated leaves do no harm.
        for level in self._levels:
            level.put(leaves, weights)
            leaves = leaves // _FAN_OUT
            weights = level.take(leaves, axis=0).sum(axis=1)  # A matrix product would round by the batch's size.

    @property
    def leaves(self) -> Array:
        """The weight of every leaf. After changing them in place, call `sum_up`."""
        return self._levels[0].ravel()

    def sum_up(self) -> None:
        """Make every sum anew."""
        for lower, upper in pairwise(self._levels):
            upper.ravel()[: len(lower)] = lower.sum(axis=1)

    def find(self, shares: Array) -> Array:
        """The leaves at these shares, from 0 to 1, of the way through the total weight."""
        nodes, remaining = np.zeros(len(shares), np.int64), shares * self.total
        starts = np.arange(len(shares)) * (_FAN_OUT + 1)
        for level in reversed(self._levels):
            edges = level.take(nodes, axis=0) @ self._running_sum
            remaining = np.minimum(
                remaining, edges[:, -1] * (1 - 1e-12)
            )  # Rounding must not lead past the last weight.
            children = (edges > remaining[:, None]).argmax(axis=1) - 1
            remaining -= edges.take(starts + children)
            nodes = nodes * _FAN_OUT + children
        return nodes


class PrioritizedReplay:
    """Draws decisions in proportion to their last error to the power `exponent`. New ones get the highest so far."""

    def __init__(self, buffer: TrajectoryBuffer, rng: np.random.Generator, exponent: float) -> None:
        self._buffer, self._rng, self._exponent = buffer, rng, exponent
        self._tree = SumTree(buffer.cell_count)
        self._owner, self._highest = buffer.new_owner(), 1.0

    def add(self, decisions: StepIndices) -> None:
        """Add decisions whose results are in the buffer."""
        self._buffer.claim(decisions, self._owner)
        self._tree[self._buffer.cells(decisions)] = self._highest

    def forget(self) -> None:
        """Draw nothing that has been added so far."""
        self._tree = SumTree(self._buffer.cell_count)

    def __bool__(self) -> bool:
        """Whether there is anything to draw."""
        while self._tree.total and not len(self._draw(np.full(1, 0.5))):
            self._draw(np.linspace(0, 1, 1024))
        return self._tree.total > 0

    def holds(self, indices: StepIndices) -> Array:
        """Whether each step is a decision that can be drawn."""
        buffer = self._buffer
        is_held = buffer.holds(indices) & (indices.times <= buffer.now(indices.seats).times)
        return is_held & (buffer.owners(indices) == self._owner) & (self._tree[buffer.cells(indices)] > 0)

    def sample(self, count: int) -> StepIndices:
        """Draw one decision from each of `count` equal stretches of the total priority."""
        cells = np.empty(0, np.int64)
        while missing := count - len(cells):
            if not self._tree.total:
                raise MarlError("the replay is empty.")
            cells = np.concatenate([cells, self._draw((np.arange(missing) + self._rng.random(missing)) / missing)])
        return self._buffer.indices_in(cells)

    def weights(self, decisions: StepIndices, exponent: float, window: int = 1) -> Array:
        """Importance weights that undo the bias of drawing by priority, scaled so that the largest is 1.

        Each `window` decisions in a row were drawn together, and so by their mean priority.
        """
        priorities = self._tree[self._buffer.cells(decisions)]
        if window > 1:
            priorities = priorities.reshape(-1, window).mean(axis=1).repeat(window)
        return ((priorities.min() / priorities) ** exponent).astype(np.float32)

    def update(self, decisions: StepIndices, errors: Array) -> None:
        """Set the priorities from new errors, except for decisions that have since been overwritten."""
        kept = self._buffer.holds(decisions) & np.isfinite(errors)
        priorities = np.maximum(np.abs(errors[kept], dtype=np.float64), _SMALLEST_ERROR) ** self._exponent
        priorities = priorities.astype(np.float32)  # As they are saved.
        self._tree[self._buffer.cells(decisions[kept])] = priorities
        self._highest = float(priorities.max(initial=self._highest))

    def state(self) -> dict[str, Any]:
        """The priorities. The decisions themselves are saved with the buffer."""
        is_set = self._tree.leaves > 0
        priorities = self._tree.leaves[is_set].astype(np.float32)
        return {"is_set": np.packbits(is_set), "priorities": priorities, "highest": self._highest}

    def restore(self, state: dict[str, Any]) -> None:
        """Restore the priorities."""
        self._tree.leaves[np.unpackbits(state["is_set"]).view(bool)] = state["priorities"]
        self._tree.sum_up()
        self._highest = state["highest"]

    def _draw(self, shares: Array) -> Array:
        """The cells at `shares` that the buffer still holds. The others lose their priority."""
        cells = self._tree.find(shares)
        indices = self._buffer.indices_in(cells)
        held = self._buffer.holds(indices) & (self._buffer.owners(indices) == self._owner)
        if not held.all():
            self._tree[cells[~held]] = 0.0
        return cells[held]
