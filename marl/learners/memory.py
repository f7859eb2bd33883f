"""What a learner needs to train a network that has memory: the states that it acted with, and sequences to unroll."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl.arrays import Array
from marl.learners.base import Context
from marl.networks.memory import Sequences
from marl.networks.network import Network
from marl.networks.settings import NetworkSettings
from marl.pipeline.observation_spec import ObservationSpec
from marl.policies.policy import Turn, advancer
from marl.replay.batch import Batch
from marl.replay.sequences import Windows
from marl.replay.steps import StepIndices

_LARGEST_WHOLE_HALF = 2048  # A state holds the index of an action, and float16 has every whole number up to here.


class InputReader:
    """Reads a network's inputs at past steps. Without memory, those are just the observations."""

    def __init__(self, network: Network, context: Context, sequence_length: int, captures: bool) -> None:
        self._network, self._buffer, self._length = network, context.buffer, sequence_length
        self.has_memory = network.settings.memory
        if self.has_memory:
            self._states = context.add_column("states", (network.state_size,), _stored_type(network.view))
            self._advance = advancer(network, captures and context.captures)

    def record(self, turn: Turn) -> None:
        """Store the state that the network has in this turn. Call it in `act`."""
        if self.has_memory:
            self._states[turn.indices] = turn.inputs(self._network, self._advance)[-1]

    def shuffled(self, count: int, rng: np.random.Generator) -> Array:
        """A random order for the rows of a rollout. With memory, it keeps sequences of neighbouring rows together."""
        if not self.has_memory:
            return rng.permutation(count)
        rows = np.roll(np.arange(count), rng.integers(self._length))  # Each epoch cuts the sequences elsewhere.
        whole, rest = np.split(rows, [count - count % self._length])
        return np.append(rng.permutation(whole.reshape(-1, self._length)), rest)

    def inputs(self, indices: StepIndices) -> list[Any]:
        """The inputs at `indices`. Memory is unrolled along neighbouring rows that are consecutive steps."""
        seen = self._buffer.inputs(indices)
        if not self.has_memory:
            return seen
        rows, length = np.arange(len(indices)), min(self._length, len(indices))
        count = -(-len(rows) // length)
        steps = indices[np.resize(rows, (count, length)).T]
        sequences = self._sequences(steps, rows % length * count + rows // length)
        return [*seen, *sequences.tensors]

    def with_sequences(self, batches: list[Batch], windows: Windows, n_step: int, burn_in: int) -> list[Batch]:
        """The batches that `windows` were read as, with memory unrolled from `burn_in` turns before each window."""
        buffer, starts, (count, length) = self._buffer, windows.starts.after(-burn_in), windows.is_own.shape
        times = starts.times + np.arange(burn_in + length + n_step)[:, None]
        times = times.clip(buffer.oldest(starts.seats), buffer.now(starts.seats).times)
        ends = windows.decisions, buffer.look_ahead(windows.decisions, n_step, 1).later
        offsets = np.stack([own.times.reshape(count, length) - starts.times[:, None] for own in ends])
        completed = []
        for batch, own in zip(batches, np.split(np.arange(count), len(batches)), strict=True):
            rows, next_rows = (offsets[:, own] * len(own) + np.arange(len(own))[:, None]).reshape(2, -1)
            now = self._sequences(StepIndices(*np.broadcast_arrays(starts.seats[own], times[:, own])), rows)
            later = replace(now, rows=self._network.tensor(next_rows))
            seen, next_seen = [*batch.observations, *now.tensors], [*batch.next_observations, *later.tensors]
            completed.append(replace(batch, observations=seen, next_observations=next_seen))
        return completed

    def _sequences(self, steps: StepIndices, rows: Array) -> Sequences:
        buffer, tensor, (seats, times) = self._buffer, self._network.tensor, (steps.seats, steps.times)
        flat = StepIndices(seats.ravel(), times.ravel())
        has_past = ~buffer.is_first(flat) & buffer.holds(flat.after(-1))
        restarts = ~has_past.reshape(times.shape)
        restarts[1:] |= (seats[1:] != seats[:-1]) | (times[1:] != times[:-1] + 1)
        restarts[0] = True
        stored = self._states[flat.after(-1)]
        stored[~has_past] = 0
        states = self._network.note_actions(tensor(stored).float(), *map(tensor, buffer.last_actions(flat)))
        flags: Tensor = tensor(restarts[..., None].astype(np.float32))
        seen = [*map(tensor, buffer.inputs(flat))]
        return Sequences(states.unflatten(0, times.shape), flags, torch.ones_like(flags), tensor(rows), seen)


def state_bytes(view: ObservationSpec, settings: NetworkSettings) -> int:
    """The room that a learner's stored state takes for each step of a seat."""
    numbers = (view.codec.deciders[-1] + 1) * settings.memory_size + len(view.codec.sizes)
    return int(numbers * _stored_type(view).itemsize * settings.memory)


def _stored_type(view: ObservationSpec) -> np.dtype[Any]:
    return np.dtype(np.float16 if max(view.codec.sizes) <= _LARGEST_WHOLE_HALF else np.float32)
