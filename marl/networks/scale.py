"""Normalization by statistics that are part of a network, and so are saved with it."""

import torch
from torch import Tensor, nn

_SMALLEST_VARIANCE = 1e-4
_LARGEST_USUAL, _SMALLEST_USUAL, _SMALLEST_USUAL_SPAN = 10.0, 0.05, 0.001
_SMALLEST_VARIATION = 1e-14  # Less is the rounding error of doubles, as in sin(pi).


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


def symlog(values: Tensor) -> Tensor:
    """The signed logarithm, which leaves small values nearly unchanged and compresses large ones."""
    return values.abs().log1p() * values.sign()


class OneHot(nn.Module):
    """Turns each channel on the last axis into its value and a mark for each of the codes below `count`.

    All are standardized, so that a rare code, such as a key's among walls and floor, stands out.
    """

    codes: Tensor

    def __init__(self, channels: int, count: int) -> None:
        super().__init__()
        self.width = channels * (1 + count)
        self.scale = RunningScale(self.width, limit=10)
        self.register_buffer("codes", torch.arange(float(count)), persistent=False)

    def calibrate(self, cells: Tensor) -> None:
        """Add a batch to the statistics."""
        self.scale.update(self._marked(cells.float()).flatten(0, -2))

    def forward(self, cells: Tensor) -> Tensor:
        return self.scale(self._marked(cells.float()))

    def _marked(self, cells: Tensor) -> Tensor:
        return torch.cat([symlog(cells), (cells[..., None] == self.codes).flatten(-2).float()], dim=-1)


class Rescale(nn.Module):
    """Standardizes the features on the last axis that the first batch shows to be badly scaled, and no others.

    Those are features that are large, far from 0 for how much they vary, or nearly constant. The declared bounds play
    no part, since they are often infinite or nominal. The fit is never updated, so Q-values and their targets agree.
    """

    shift: Tensor
    gain: Tensor
    is_rescaled: Tensor
    is_fitted: Tensor

    def __init__(self, width: int, squashes: bool) -> None:
        """With `squashes`, rescaled features pass through `symlog`, since they may later leave the first range."""
        super().__init__()
        self._squashes = squashes
        self.register_buffer("shift", torch.zeros(width))
        self.register_buffer("gain", torch.ones(width))
        self.register_buffer("is_rescaled", torch.zeros(width))
        self.register_buffer("is_fitted", torch.zeros(()))

    def fit(self, batch: Tensor) -> None:
        """Center on the median and divide by the interquartile range, which outliers and zero padding barely move."""
        if self.is_fitted:
            return
        rows = batch.flatten(0, -2).float().sort(dim=0).values
        least, lower, median, upper, most = (rows[(len(rows) - 1) * quarter // 4] for quarter in range(5))
        span = most - least
        # A feature that mostly rests has quartiles that differ by rounding alone, or not at all.
        width = torch.where(upper - lower > span / 1000, upper - lower, span)
        is_large = torch.maximum(-lower, upper) > _LARGEST_USUAL
        is_offset = median.abs() > (2 * width).clamp(min=1)
        varies = span > _SMALLEST_VARIATION
        # A feature of a usual size, such as the cosine of a pendulum at rest, may vary little only under random play.
        is_tiny = varies & ((torch.maximum(-least, most) < _SMALLEST_USUAL) | (span < _SMALLEST_USUAL_SPAN))
        width = torch.where(is_tiny, span / 2, width)  # The milder gain, since better play may widen the range.
        is_rescaled = is_large | is_offset | is_tiny
        self.shift.copy_(torch.where(is_rescaled, median, 0))
        self.gain.copy_(torch.where(is_rescaled & varies, 1 / width, 1))
        self.is_rescaled.copy_(is_rescaled)
        self.is_fitted.fill_(1)

    def forward(self, features: Tensor) -> Tensor:
        features = (features - self.shift) * self.gain
        return torch.lerp(features, symlog(features), self.is_rescaled) if self._squashes else features
