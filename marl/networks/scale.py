"""Normalization by statistics that are part of a network, and so are saved with it."""

import torch
from torch import Tensor, nn

_SMALLEST_VARIANCE = 1e-4


class RunningScale(nn.Module):
    """Normalizes each of `width` features by the running mean and std of all that `update` has been given."""

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, width: int, limit: float = torch.inf, memory: float = 1.0) -> None:
        """Results are clipped to `limit`. Each update multiplies the weight of earlier data by `memory`."""
        super().__init__()
        self._limit, self._memory = limit, memory
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))
        self.register_buffer("count", torch.zeros(()))

    @property
    def std(self) -> Tensor:
        """The standard deviation."""
        return (self.variance + _SMALLEST_VARIANCE).sqrt()

    def update(self, batch: Tensor) -> None:
        """Add a batch [rows, width] to the statistics."""
        self.count.mul_(self._memory).add_(len(batch))
        share, shift = len(batch) / self.count, batch.mean(dim=0) - self.mean
        self.mean += share * shift
        self.variance.lerp_(batch.var(dim=0, correction=0), share).add_(share * (1 - share) * shift.square())

    def forward(self, numbers: Tensor) -> Tensor:
        return ((numbers - self.mean) / self.std).clamp(-self._limit, self._limit)
