"""The trajectory buffer: the recent experience of every seat, which acting and all learners read."""

from collections.abc import Iterator, Sequence
from math import inf, prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from marl.arrays import Array
from marl.env.games import ACTING, TERMINATED, TRUNCATED
from marl.pipeline.observation_spec import ObservationSpec, action_rows
from marl.replay import stalling
from marl.replay.device_frames import DeviceFrames
from marl.replay.steps import Column, Lookahead, StepIndices
from marl.vector.spec import VectorSpec
from marl.vector.vector_env import StepBatch

_BYTES_PER_STEP = 20  # A reward, an owner, three flags, and what a learner keeps beside them, such as a priority.


class TrajectoryBuffer:
    """A ring of the last `length` observations of each seat, with the action taken and the reward that led there.

    Frames belong to sources, so seats that share a screen share its frames, and stacks are put together when they
    are read. A trajectory advances only on its seat's own turns.
    """

    def __init__(
        self, views: list[ObservationSpec], sources: Array, length: int = 0, agents: Sequence[int] = ()
    ) -> None:
        """`agents` has the env's number for the agent in each of a copy's seats, where that is not the seat's own."""
        self.views, self._sources, self.seat_count = views, sources, len(sources)
        self._agents = np.resize(agents or np.arange(len(views)), len(sources))
        self._stack = max(view.pipeline.frame_stack for view in views)
        frames, masks = _ring_shapes(views, int(sources[-1]) + 1, len(sources), length)
        cells, self._length = masks[:2], masks[1]
        self.cell_count = prod(cells)
        self._frames = np.zeros(frames, np.uint8)
        self._masks = np.zeros(masks, np.uint8)
        parts, dtype = action_rows(views)
        self._actions = np.zeros((*cells, parts), dtype)
        self._owners, self._owner_count = np.zeros(cells, np.int16), 0
        self._rewards = np.zeros(cells, np.float32)
        self._status = np.zeros(cells, np.int8)
        self._exploratory = np.zeros(cells, bool)
        self._age = np.zeros(cells, np.uint8)
        names = ("masks", "actions", "rewards", "status", "exploratory", "age", "owners")
        self._columns: dict[str, Array] = {name: getattr(self, f"_{name}") for name in names}
        self.seat_states: dict[str, Array] = {}
        self._written = np.zeros(len(self._frames), np.int64)
        self._now = np.zeros(len(sources), np.int64)
        self._is_open = np.zeros(len(sources), bool)
        self._on_device: DeviceFrames | None = None
        self._guarded = [
            (place, view) for place, view in enumerate(views) if view.pipeline.serve_every or view.pipeline.repeat_limit
        ]

    @classmethod
    def of(cls, spec: VectorSpec, length: int = 0, device: str = "cpu") -> TrajectoryBuffer:
        """A buffer for a vector's seats. Pictures are kept on `device` too, if it is a GPU that has room."""
        buffer = cls(spec.views, spec.sources, length, spec.game.leaders)
        if DeviceFrames.suit(spec.views, buffer._frames.nbytes, device):
            buffer._on_device = DeviceFrames(prod(buffer._frames.shape[:2]), buffer._frames.shape[2], device)
        return buffer

    @staticmethod
    def bytes_needed(spec: VectorSpec, length: int) -> int:
        """The memory that such a buffer takes once it is full, with what a learner keeps for each step."""
        views, seats = spec.views, spec.copies * len(spec.views)
        frames, masks = _ring_shapes(views, spec.copies if spec.shares_screen else seats, seats, length)
        return prod(frames) + prod(masks) + prod(masks[:2]) * (_BYTES_PER_STEP + 4 * action_rows(views)[0])

    def add_column(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Column:
        """Add a value of this shape for each step. Checkpoints save it, and rollout workers send it back."""
        values = self._columns[name] = np.zeros((*self._age.shape, *shape), dtype)
        return Column(values.reshape(self.cell_count, *shape), self.cells)

    def seat_state(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """An array with a row for each seat, to change in place. A row is zeroed when its seat begins an episode."""
        if name not in self.seat_states:
            self.seat_states[name] = np.zeros((self.seat_count, *shape), dtype)
        return self.seat_states[name]

    def record(self, batch: StepBatch) -> StepIndices:
        """Append a step for each seat in `batch`, and return the decisions whose results it brings."""
        seats, sources = batch.seats, self._sources[batch.seats]
        times = self._written[sources]
        cell, was_open = times % self._length, self._is_open[seats]
        # Seats come in order, so those with one source are neighbours.
        first = np.ones(len(seats), bool)
        first[1:] = sources[1:] != sources[:-1]
        self._put_frames(sources[first], cell[first], batch.frames[sources[first]])
        self._written[sources] = times + 1
        self._masks[seats, cell] = np.packbits(self._without_stalling(batch, times), axis=1)
        self._rewards[seats, cell] = batch.rewards
        self._exploratory[seats, cell] = False
        self._owners.reshape(len(self._frames), -1, self._length)[sources, :, cell] = 0  # Of seats that are out, too.
        self._status[seats, cell] = np.where(batch.lost_life, TERMINATED, batch.status)
        self._age[seats, cell] = (np.minimum(self._age[seats, cell - 1], self._stack - 1) + 1) * was_open
        for state in self.seat_states.values():
            state[seats[~was_open]] = 0
        self._now[seats], self._is_open[seats] = times, batch.status == ACTING
        return StepIndices(seats[was_open], times[was_open] - 1)

    def record_actions(self, indices: StepIndices, actions: Array) -> None:
        """Record the actions taken at `indices`."""
        rows = actions.reshape(len(indices), -1)
        self._actions.reshape(self.cell_count, -1)[self.cells(indices), : rows.shape[1]] = rows

    def new_owner(self) -> int:
        """A number for a replay to mark its decisions with."""
        self._owner_count += 1
        return self._owner_count

    def claim(self, decisions: StepIndices, owner: int) -> None:
        """Mark decisions as belonging to `owner`, until they are overwritten."""
        self._owners.put(self.cells(decisions), owner)

    def owners(self, indices: StepIndices) -> Array:
        """The owner that has claimed each step; 0 for none."""
        return self._owners.take(self.cells(indices))

    def abandon(self, seats: Array) -> None:
        """Truncate the episodes of these seats at their latest observations."""
        seats = seats[self._is_open[seats]]
        self._status.put(self.cells(self.now(seats)), TRUNCATED)
        self._is_open[seats] = False

    def record_exploratory(self, indices: StepIndices) -> None:
        """Record which actions were exploratory, so that n-step returns can stop there."""
        self._exploratory.put(self.cells(indices), True)

    def exploratory(self, indices: StepIndices) -> Array:
        """Whether the action at each step was recorded as exploratory."""
        return self._exploratory.take(self.cells(indices))

    @property
    def is_empty(self) -> bool:
        """Whether nothing has been recorded or restored."""
        return not self._written.any()

    def now(self, seats: Array) -> StepIndices:
        """The latest step of each seat."""
        return StepIndices(seats, self._now[seats])

    def cells(self, indices: StepIndices) -> Array:
        """A number below `cell_count` for each step, which no other step has while it is held."""
        return indices.seats * self._length + indices.times % self._length

    def indices_in(self, cells: Array) -> StepIndices:
        """The latest steps that `cells` have held."""
        seats, places = np.divmod(cells, self._length)
        return StepIndices(seats, self._now[seats] - (self._now[seats] - places) % self._length)

    def is_first(self, indices: StepIndices) -> Array:
        """Whether each step is its seat's first in an episode."""
        return self._age.take(self.cells(indices)) == 0

    def holds(self, indices: StepIndices) -> Array:
        """Whether each step, with its whole stack, is still in the ring."""
        return indices.times >= self.oldest(indices.seats)

    def oldest(self, seats: Array) -> Array:
        """The earliest time that each seat's ring still holds."""
        return self._written[self._sources[seats]] - self._length + self._stack - 1

    def observations(self, indices: StepIndices) -> list[Array]:
        """The network inputs, as arrays, at steps whose seats have the same observation spec."""
        frames = self._frames.reshape(-1, self._frames.shape[2]).take(self._stacks(indices), axis=0)
        return self.view_at(indices).present(frames, self._agents[indices.seats])

    def inputs(self, indices: StepIndices) -> list[Any]:
        """The network inputs, as arrays, or as tensors if the frames are on a GPU."""
        if self._on_device:
            return self._on_device.present(self.view_at(indices), self._stacks(indices), self._agents[indices.seats])
        return self.observations(indices)

    def masks(self, indices: StepIndices) -> Array:
        """Which actions were legal, in the codec's `mask_shape`. At least one always is."""
        view, packed = self.view_at(indices), self._masks.reshape(self.cell_count, -1).take(self.cells(indices), axis=0)
        return np.unpackbits(packed, axis=1, count=view.action_count).view(bool).reshape(-1, *view.codec.mask_shape)

    def actions(self, indices: StepIndices) -> Array:
        """The actions taken, in the codec's `shape`."""
        codec = self.view_at(indices).codec
        rows = self._actions[indices.seats, indices.times % self._length, : len(codec.sizes)]
        return rows.astype(codec.dtype).reshape(-1, *codec.shape)

    def last_actions(self, indices: StepIndices) -> tuple[Array, Array]:
        """The action of each seat's turn before, and its mask, which allows nothing if the episode had no such turn."""
        before = indices.after(-1)
        legal = self.masks(before)
        legal[self.is_first(indices)] = False
        return self.actions(before), legal

    def rewards(self, indices: StepIndices) -> Array:
        """The rewards that led to the steps, clipped and scaled for learning."""
        return self._shaped(self._rewards.take(self.cells(indices)), indices)

    def look_ahead(self, decisions: StepIndices, steps: int, discount: float) -> Lookahead:
        """Each decision's n-step return. It stops early at an exploratory action, an ending or the present."""
        ahead = np.arange(steps)[:, None]  # With the batch last, each sum runs along whole rows.
        later = decisions.after(1 + ahead)
        cells = self.cells(later)
        status = self._status.take(cells)
        goes_on = (status == ACTING) & (later.times < self._now[decisions.seats]) & ~self._exploratory.take(cells)
        last = np.logical_and.accumulate(goes_on[:-1]).sum(axis=0)
        weights = discount**ahead * (ahead <= last)
        rewards = (self._shaped(self._rewards.take(cells), decisions) * weights).sum(axis=0)
        discounts = discount ** (last + 1) * (status[last, np.arange(len(last))] != TERMINATED)
        return Lookahead(rewards.astype(np.float32), discounts.astype(np.float32), decisions.after(last + 1))

    def state(self) -> dict[str, Any]:
        """How far each seat's trajectory has come. The steps themselves are saved by `extract`."""
        return {"written": self._written.copy(), "now": self._now.copy(), "is_open": self._is_open.copy()}

    def restore(self, state: dict[str, Any], seats: Array | slice = slice(None)) -> None:
        """Take up what `state` says of `seats`, whose steps `insert` has put in."""
        self._written[self._sources[seats]] = state["written"][self._sources[seats]]
        self._now[seats], self._is_open[seats] = state["now"][seats], state["is_open"][seats]

    @property
    def bytes(self) -> int:
        """The memory that the frames and the columns take once they are full."""
        return self._frames.nbytes + sum(column.nbytes for column in self._columns.values())

    def extract(self, since: dict[str, Any] | None, largest: float = inf) -> Iterator[dict[str, Array]]:
        """What is new or changed since an earlier `state` and still in the ring, in pieces of about `largest` bytes."""
        frames_from, steps_from = (since["written"], since["now"]) if since else (0, 0)
        oldest = np.maximum(self._written - self._length, 0)
        frames = np.maximum(frames_from, oldest), self._written
        indices = np.maximum(steps_from, oldest[self._sources]), self._written[self._sources]
        count = int((frames[1] - frames[0]).mean() / self._length * self.bytes // largest) + 1
        for part in range(count):
            ends = np.array([[part], [part + 1]])
            frame_spans, spans = (first + (end - first) * ends // count for first, end in (frames, indices))
            piece = {"frame_spans": frame_spans, "step_spans": spans, "frames": self._frames[self._places(frame_spans)]}
            places = self._places(spans)
            yield piece | {name: column[places] for name, column in self._columns.items()}

    def insert(self, piece: dict[str, Array]) -> None:
        """Write a piece that `extract` gave, here or in another buffer. Pieces go in oldest first."""
        self._put_frames(*self._places(piece["frame_spans"]), piece["frames"])
        places = self._places(piece["step_spans"])
        for name in self._columns.keys() & piece.keys():
            self._columns[name][places] = piece[name]

    def has_overwritten(self, state: dict[str, Any]) -> bool:
        """Whether nothing is left of what the buffer held at an earlier `state`."""
        return bool(((self._written - self._length >= state["written"]) | (state["written"] == 0)).all())

    def _put_frames(self, sources: Array, cells: Array, frames: Array) -> None:
        self._frames[sources, cells] = frames
        if self._on_device:
            self._on_device.put(sources * self._length + cells, frames)

    def _stacks(self, indices: StepIndices) -> Array:
        """[batch, stack]: the rows of frames, oldest first."""
        stack, first_rows = self.view_at(indices).pipeline.frame_stack, self._sources[indices.seats] * self._length
        if stack == 1:
            return (first_rows + indices.times % self._length)[:, None]
        back = np.minimum(np.arange(stack - 1, -1, -1), self._age.take(self.cells(indices))[:, None])
        return first_rows[:, None] + (indices.times[:, None] - back) % self._length

    def _places(self, spans: Array) -> tuple[Array, Array]:
        """The rows and cells of each row's times from `spans[0]` up to `spans[1]`."""
        lengths = np.maximum(spans[1] - spans[0], 0)
        rows = np.repeat(np.arange(len(lengths)), lengths)
        return rows, (np.arange(len(rows)) + (spans[0] - lengths.cumsum() + lengths)[rows]) % self._length

    def _shaped(self, rewards: Array, indices: StepIndices) -> Array:
        pipeline = self.view_at(indices).pipeline
        if pipeline.reward_clip:
            rewards = rewards.clip(-pipeline.reward_clip, pipeline.reward_clip)
        return rewards * pipeline.reward_scale

    def view_at(self, indices: StepIndices) -> ObservationSpec:
        """The observation spec that the seats of `indices` share."""
        view: ObservationSpec = self.views[indices.seats.item(0) % len(self.views)]
        return view

    def _without_stalling(self, batch: StepBatch, times: Array) -> Array:
        """The batch's masks, narrowed for the seats whose pipelines have rules against stalling."""
        if not self._guarded:
            return batch.masks
        masks = batch.masks.copy()
        for place, view in self._guarded:
            rows = np.flatnonzero(batch.seats % len(self.views) == place)
            if view.pipeline.serve_every:
                stalling.force_serves(masks, view, rows, times[rows])
            if view.pipeline.repeat_limit:
                counts = self.seat_state("frame counts", (stalling.COUNTERS,), np.uint8)
                for row, seat in zip(rows, batch.seats[rows], strict=True):
                    stalling.break_loop(
                        masks[row], view, batch.frames[self._sources[seat]], int(times[row]), counts[seat]
                    )
        return masks


def _ring_shapes(
    views: list[ObservationSpec], sources: int, seats: int, length: int
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shapes of the frames and of the packed masks. A step can add two frames, and the oldest needs its stack."""
    length += max(view.pipeline.frame_stack for view in views) + 2
    frame_bytes, actions = max(view.frame_bytes for view in views), max(view.action_count for view in views)
    return (sources, length, frame_bytes), (seats, length, -(-actions // 8))
