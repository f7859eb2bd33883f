"""The recent experience of every seat. Acting and every learner read this one record."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from marl.arrays import Array
from marl.env.games import ACTING, TERMINATED
from marl.env.vector import Report
from marl.env.view import View

_BYTES_PER_MOMENT = 35  # An action, a reward, three flags, and 24 for a learner's index or priorities.


@dataclass(frozen=True)
class Moments:
    """Places in the streams: a seat, and how many frames its source had given before."""

    seats: Array
    times: Array

    def __len__(self) -> int:
        return len(self.seats)

    def __getitem__(self, rows: Array | slice) -> "Moments":
        return Moments(self.seats[rows], self.times[rows])

    @staticmethod
    def join(pieces: Sequence["Moments"]) -> "Moments":
        """The pieces, end to end."""
        return Moments(
            np.concatenate([piece.seats for piece in pieces]), np.concatenate([piece.times for piece in pieces])
        )

    def after(self, steps: Array | int) -> "Moments":
        """The moments that come `steps` of each seat's own turns later."""
        return Moments(self.seats, self.times + steps)


@dataclass(frozen=True)
class Lookahead:
    """What followed some decisions. Their target is `rewards + discounts * value(later)`."""

    rewards: Array
    discounts: Array
    later: Moments


class Streams:
    """A ring of the last `length` observations of each seat, with the action taken and the reward that led there.

    Frames belong to sources, so seats that share a screen share its frames, and stacks are put together when they
    are read. A stream advances only on its seat's own turns.
    """

    def __init__(self, views: list[View], sources: Array, length: int = 0) -> None:
        self.views, self._sources = views, sources
        self._stack = max(view.pipeline.frame_stack for view in views)
        frames, masks = _ring_shapes(views, sources, length)
        cells, self._length = masks[:2], masks[1]
        self.cell_count = prod(cells)
        self._frames = np.zeros(frames, np.uint8)
        self._masks = np.zeros(masks, np.uint8)
        self._actions = np.zeros(cells, np.int32)
        self._rewards = np.zeros(cells, np.float32)
        self._status = np.zeros(cells, np.int8)
        self._strays = np.zeros(cells, bool)
        self._age = np.zeros(cells, np.uint8)
        self._written = np.zeros(len(self._frames), np.int64)
        self._now = np.zeros(len(sources), np.int64)
        self._is_open = np.zeros(len(sources), bool)

    @staticmethod
    def bytes_needed(views: list[View], sources: Array, length: int) -> int:
        """The memory that such streams take once they are full, with a learner's index into them."""
        frames, masks = _ring_shapes(views, sources, length)
        return prod(frames) + prod(masks) + prod(masks[:2]) * _BYTES_PER_MOMENT

    def record(self, report: Report) -> Moments:
        """Append a report, and return the decisions whose results it brings."""
        seats, sources = report.seats, self._sources[report.seats]
        times = self._written[sources]
        cell, was_open = times % self._length, self._is_open[seats]
        # Seats come in order, so those with one source are neighbours.
        first = np.ones(len(seats), bool)
        first[1:] = sources[1:] != sources[:-1]
        self._frames[sources[first], cell[first]] = report.frames[sources[first]]
        self._written[sources] = times + 1
        self._masks[seats, cell] = np.packbits(report.masks, axis=1)
        self._rewards[seats, cell] = report.rewards
        self._strays[seats, cell] = False
        self._status[seats, cell] = np.where(report.lost_life, TERMINATED, report.status)
        self._age[seats, cell] = (np.minimum(self._age[seats, cell - 1], self._stack - 1) + 1) * was_open
        self._now[seats], self._is_open[seats] = times, report.status == ACTING
        return Moments(seats[was_open], times[was_open] - 1)

    def record_actions(self, moments: Moments, actions: Array) -> None:
        """Note the actions taken at `moments`."""
        self._actions.put(self.cells(moments), actions)

    def record_strays(self, moments: Moments) -> None:
        """Note that the actions at `moments` are not the policy's own, so `look_ahead` stops before them."""
        self._strays.put(self.cells(moments), True)

    def now(self, seats: Array) -> Moments:
        """The latest moment of each seat."""
        return Moments(seats, self._now[seats])

    def cells(self, moments: Moments) -> Array:
        """A number below `cell_count` for each moment, which no other moment has while it is held."""
        return moments.seats * self._length + moments.times % self._length

    def is_first(self, moments: Moments) -> Array:
        """Whether each moment is its seat's first in an episode."""
        return self._age.take(self.cells(moments)) == 0

    def holds(self, moments: Moments) -> Array:
        """Whether each moment, with its whole stack, is still in the ring."""
        held: Array = moments.times - self._stack + 1 >= self._written[self._sources[moments.seats]] - self._length
        return held

    def observations(self, moments: Moments) -> list[Array]:
        """The network inputs at moments whose seats see alike."""
        view = self._view(moments)
        back = np.arange(view.pipeline.frame_stack - 1, -1, -1)
        age = self._age.take(self.cells(moments))
        cells = (moments.times[:, None] - np.minimum(back, age[:, None])) % self._length
        rows = self._sources[moments.seats, None] * self._length + cells
        frames = self._frames.reshape(-1, self._frames.shape[2]).take(rows, axis=0)
        return view.present(frames, moments.seats % len(self.views))

    def masks(self, moments: Moments) -> Array:
        """Which actions were legal. At least one always is."""
        packed = self._masks[moments.seats, moments.times % self._length]
        return np.unpackbits(packed, axis=1, count=self._view(moments).action_count).view(bool)

    def actions(self, moments: Moments) -> Array:
        """The actions taken."""
        return self._actions.take(self.cells(moments)).astype(np.int64)

    def rewards(self, moments: Moments) -> Array:
        """The rewards that led to the moments, clipped and scaled for learning."""
        return self._shaped(self._rewards.take(self.cells(moments)), moments)

    def look_ahead(self, decisions: Moments, steps: int, discount: float) -> Lookahead:
        """The next `steps` rewards of each decision's own seat, or fewer at a stray, an ending or the present."""
        seats, ahead = decisions.seats[:, None], np.arange(steps)
        times = decisions.times[:, None] + 1 + ahead
        cells = times % self._length
        status = self._status[seats, cells]
        goes_on = (status == ACTING) & (times < self._now[seats]) & ~self._strays[seats, cells]
        last = np.logical_and.accumulate(goes_on[:, :-1], axis=1).sum(axis=1)
        weights = discount**ahead * (ahead <= last[:, None])
        rewards = (self._shaped(self._rewards[seats, cells], decisions) * weights).sum(axis=1)
        discounts = discount ** (last + 1) * (status[np.arange(len(last)), last] != TERMINATED)
        return Lookahead(rewards.astype(np.float32), discounts.astype(np.float32), decisions.after(last + 1))

    def _shaped(self, rewards: Array, moments: Moments) -> Array:
        pipeline = self._view(moments).pipeline
        if pipeline.reward_clip:
            rewards = rewards.clip(-pipeline.reward_clip, pipeline.reward_clip)
        return rewards * pipeline.reward_scale

    def _view(self, moments: Moments) -> View:
        view: View = self.views[moments.seats[0] % len(self.views)]
        return view


def _ring_shapes(views: list[View], sources: Array, length: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shapes of the frames and of the packed masks. A step can add two frames, and the oldest needs its stack."""
    length += max(view.pipeline.frame_stack for view in views) + 2
    frame_bytes, actions = max(view.frame_bytes for view in views), max(view.action_count for view in views)
    return (int(sources[-1]) + 1, length, frame_bytes), (len(sources), length, -(-actions // 8))
