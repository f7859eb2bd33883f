"""Uniform replay: an index of one policy's decisions in the streams."""

import numpy as np

from marl.errors import MarlError
from marl.replay.streams import Moments, Streams


class UniformReplay:
    """Draws evenly, with replacement, from the decisions that were added and that the streams still hold."""

    def __init__(self, streams: Streams, rng: np.random.Generator) -> None:
        self._streams, self._rng = streams, rng
        self._index = np.zeros((2, 1024), np.int64)
        self._size = 0

    def add(self, decisions: Moments) -> None:
        """Remember decisions whose results the streams have."""
        if self._size + len(decisions) > self._index.shape[1]:
            self._forget_overwritten(room=len(decisions))
        self._index[:, self._size : self._size + len(decisions)] = decisions.seats, decisions.times
        self._size += len(decisions)

    def __bool__(self) -> bool:
        """Whether there is anything to draw."""
        if self._size and not self._streams.holds(Moments(*self._index[:, self._size - 1 : self._size]))[0]:
            self._forget_overwritten()
        return self._size > 0

    def sample(self, count: int) -> Moments:
        """Draw `count` decisions."""
        drawn = np.empty((2, 0), np.int64)
        while drawn.shape[1] < count:
            if not self._size:
                raise MarlError("the replay is empty.")
            candidates = self._index[:, self._rng.integers(self._size, size=count + count // 2 + 8)]
            held = self._streams.holds(Moments(*candidates))
            drawn = np.concatenate([drawn, candidates[:, held]], axis=1)
            if held.mean() < 0.5:
                self._forget_overwritten()
        return Moments(*drawn[:, :count])

    def _forget_overwritten(self, room: int = 0) -> None:
        index = self._index[:, : self._size]
        kept = index[:, self._streams.holds(Moments(*index))]
        self._size = kept.shape[1]
        self._index = np.zeros((2, self._size * 5 // 4 + room + 1024), np.int64)
        self._index[:, : self._size] = kept
