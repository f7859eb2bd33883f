"""Recurrent memory: a GRU and a running maximum, which read the encoders' features.

A network with memory takes its observations, and then one of two things. To act, that is the state after those
observations. To learn, it is the tensors of `Sequences`, from which the state is computed anew, with gradients.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from marl.arrays import Array
from marl.compute.hardware import full_precision
from marl.errors import MarlError
from marl.networks.dense import dense_stack
from marl.networks.encoders import Encoders
from marl.networks.gru import GRU
from marl.networks.running_max import RunningMax
from marl.networks.settings import NetworkSettings
from marl.pipeline.observation_spec import ObservationSpec


@dataclass(frozen=True)
class Sequences:
    """Runs of consecutive steps that hold the steps of a batch. Rows are numbered along [steps, sequences]."""

    states: Tensor
    """[steps, sequences, state_size]: the state that each step began with when it was played."""
    restarts: Tensor
    """[steps, sequences, 1]: 1 where a step does not follow from the one before, and so takes its stored memory."""
    acts: Tensor
    """[steps, sequences, 1]: 0 where a member of a team has no turn, and so keeps its memory."""
    rows: Tensor
    """The row of each step of the batch."""
    observations: Sequence[Tensor]

    @classmethod
    def of(cls, tensors: Sequence[Tensor]) -> Sequences:
        """The sequences that gave `tensors`."""
        states, restarts, acts, rows, *observations = tensors
        return cls(states, restarts, acts, rows, observations)

    @property
    def tensors(self) -> list[Tensor]:
        """The fields as one flat list, which is what networks and captured graphs take."""
        return [self.states, self.restarts, self.acts, self.rows, *self.observations]


class Memory(Encoders):
    """Encoders whose features are followed by a memory's, so that the layers above see both present and past.

    The state is the GRU's, the running maximum's, and then each part of the last action, as `LastActions` writes it.
    """

    choices: Tensor
    is_continuous: Tensor

    def __init__(self, view: ObservationSpec, settings: NetworkSettings) -> None:
        super().__init__(view, settings)
        self.size, codec = settings.memory_size, view.codec
        self._split = self.size - self.size // 4
        self.embedding = dense_stack([self.width + view.action_count, self._split], settings.layer_norm)
        self.gru, self.peaks = GRU(self._split), RunningMax(self.width, self.size - self._split)
        self.unrolled: list[Tensor] | None = None
        """Within `unrolling_once`, the features of all rows once a pass has computed them."""
        self.width, self._input_count = self.width + self.size, len(view.inputs)
        self.register_buffer("choices", torch.arange(1.0, codec.mask_shape[-1] + 1), persistent=False)
        self.register_buffer("is_continuous", torch.tensor(codec.is_continuous)[:, None], persistent=False)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        past = inputs[self._input_count :]
        if not past:
            raise MarlError("this algorithm does not pass a state to its network, so it cannot have network.memory.")
        if len(past) == 1:
            return torch.cat([super().forward(inputs), past[0][:, : self.size]], dim=1)
        sequences = Sequences.of(past)
        unrolled = self.unrolled[0] if self.unrolled else self._unroll(sequences)
        if self.unrolled is not None:
            self.unrolled = [unrolled]
        return unrolled.index_select(0, sequences.rows)

    def advance(self, observations: Sequence[Tensor], state: Tensor) -> Tensor:
        """The state after one more turn."""
        features = super().forward(observations)
        recent = self.gru.step(self._embed(features, state), state[:, : self._split])
        peaks = self.peaks.step(features, state[:, self._split : self.size])
        return torch.cat([recent, peaks, state[:, self.size :]], dim=1)

    def _unroll(self, sequences: Sequences) -> Tensor:
        features, stored = super().forward(sequences.observations), sequences.states
        shape, flags = stored.shape[:2], (sequences.restarts, sequences.acts)
        embedded = self._embed(features, stored.flatten(0, 1)).unflatten(0, shape)
        peaks = self.peaks(features.unflatten(0, shape), stored[..., self._split : self.size], *flags)
        with full_precision(embedded):
            recent = self.gru(embedded.float(), stored[..., : self._split], *flags)
        return torch.cat([features, *(own.flatten(0, 1).to(features.dtype) for own in (recent, peaks))], dim=1)

    def _embed(self, features: Tensor, state: Tensor) -> Tensor:
        last = state[:, self.size :, None]
        actions = torch.where(self.is_continuous, last.clamp(-1, 1), (last == self.choices).float()).flatten(1)
        return self.embedding(torch.cat([features, actions.to(features.dtype)], dim=1))


@contextmanager
def unrolling_once(network: nn.Module) -> Iterator[None]:
    """Within the block, all passes of `network` are over the same sequences, and so share the first one's unroll."""
    memories = [layer for layer in network.modules() if isinstance(layer, Memory)]
    for memory in memories:
        memory.unrolled = []
    try:
        yield
    finally:
        for memory in memories:
            memory.unrolled = None


class LastActions(nn.Module):
    """Writes actions into a state: a choice as its index plus 1, so that 0 is none, and a continuous part as it is."""

    places: Tensor
    is_choice: Tensor

    def __init__(self, places: Array, is_continuous: Array) -> None:
        """`places` says where each part of an action lies in the state."""
        super().__init__()
        self.register_buffer("places", torch.from_numpy(places), persistent=False)
        self.register_buffer("is_choice", torch.from_numpy(np.float32(1) - is_continuous), persistent=False)

    def forward(self, state: Tensor, actions: Tensor, legal: Tensor) -> Tensor:
        """A part that had no legal choice, as that of a member who was off turn, keeps its earlier action."""
        shape = (-1, len(self.places))
        in_play, earlier = legal.any(dim=-1).reshape(shape), state.index_select(1, self.places)
        return state.index_copy(1, self.places, torch.where(in_play, actions.reshape(shape) + self.is_choice, earlier))
