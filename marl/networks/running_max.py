"""A memory that keeps the largest value that each of its features has had, as in AMRL (Beck et al. 2020)."""

import torch
from torch import Tensor, nn

from marl.networks.dense import Dense

_LARGEST = 8.0


class RunningMax(nn.Module):
    """Remembers what has been seen at all. Unlike a GRU's memory, that does not fade before its use is learned."""

    def __init__(self, width: int, size: int) -> None:
        """It makes `size` features from inputs of `width`."""
        super().__init__()
        self.from_input = Dense(width, size)

    def step(self, inputs: Tensor, memory: Tensor) -> Tensor:
        """The memory after one step."""
        return torch.maximum(self._features(inputs), memory)

    def forward(self, inputs: Tensor, stored: Tensor, restarts: Tensor, acts: Tensor) -> Tensor:
        """The memory after each step of [steps, sequences, width].

        A step begins with its `stored` memory where `restarts` is 1, and leaves the memory alone where `acts` is 0.
        """
        offered = torch.maximum(self._features(inputs) * acts, stored * restarts)
        # Each restart lifts its steps above all before, so that one scan does for them all.
        peaks = (offered.detach() + 2 * _LARGEST * restarts.cumsum(dim=0)).cummax(dim=0).indices
        return offered.gather(0, peaks)

    def _features(self, inputs: Tensor) -> Tensor:
        return nn.functional.hardtanh(self.from_input(inputs).float(), 0, _LARGEST)
