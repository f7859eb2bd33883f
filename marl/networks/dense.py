"""Dense layers for one network or for a whole ensemble at once.

Features are [batch, width] while the members share them, and [members, batch, width] once they have their own.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

_NOISE_SCALE = 0.5


class Dense(nn.Module):
    """A linear layer. A noisy one (Fortunato et al. 2018) draws new noise in each pass while `noise` is set."""

    def __init__(self, before: int, after: int, members: int = 0, noisy: bool = False) -> None:
        """With `members` at 0 the layer is shared, and has no axis for members."""
        super().__init__()
        self.is_noisy = noisy
        self.noise: torch.Generator | None = None
        shape, bound = (members, after) if members else (after,), before**-0.5
        self.weight = nn.Parameter(torch.empty(*shape, before).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        if noisy:
            self.weight_std = nn.Parameter(torch.full_like(self.weight, _NOISE_SCALE * bound))
            self.bias_std = nn.Parameter(torch.full_like(self.bias, _NOISE_SCALE * bound))

    def shrink(self, factor: float) -> None:
        """Scale the initial weights, but not their noise, and clear the bias."""
        with torch.no_grad():
            self.weight.mul_(factor)
            self.bias.zero_()

    @torch.no_grad()
    def blend_outputs(self, shares: Tensor, offsets: Tensor) -> None:
        """Within each run of `len(shares)` outputs, make output i a blend by `shares[i]` of the old, plus an offset."""
        for name, parameter in self.named_parameters():
            rows = parameter if name.startswith("weight") else parameter[..., None]
            rows.copy_((shares @ rows.unflatten(-2, (-1, len(shares)))).flatten(-3, -2))
        self.bias.add_(offsets.repeat(self.bias.shape[-1] // len(offsets)))

    def forward(self, features: Tensor) -> Tensor:
        weight, bias = self._noisy_parameters() if self.noise else (self.weight, self.bias)
        if weight.ndim == 2:
            return functional.linear(features, weight, bias)
        if features.ndim == 3:
            return torch.baddbmm(bias[:, None], features, weight.transpose(1, 2))
        joined = functional.linear(features, weight.flatten(0, 1), bias.flatten())
        return joined.unflatten(1, bias.shape).transpose(0, 1)

    def _noisy_parameters(self) -> tuple[Tensor, Tensor]:
        *members, after, before = self.weight.shape
        draws = torch.randn(*members, after + before, generator=self.noise, device=self.weight.device)
        rows, columns = draws.abs().sqrt().copysign(draws).split([after, before], dim=-1)
        weight = torch.addcmul(self.weight, self.weight_std, rows[..., None] * columns[..., None, :])
        return weight, torch.addcmul(self.bias, self.bias_std, rows)


class MemberNorm(nn.Module):
    """Layer normalization with a gain and a bias for each member."""

    def __init__(self, width: int, members: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(members, 1, width))
        self.bias = nn.Parameter(torch.zeros(members, 1, width))

    def forward(self, features: Tensor) -> Tensor:
        return torch.addcmul(self.bias, functional.layer_norm(features, features.shape[-1:]), self.weight)


def dense_stack(widths: list[int], layer_norm: bool, members: int = 0, noisy: bool = False) -> nn.Sequential:
    """Dense layers with ReLU. `widths` starts with the width of the input."""
    stack = nn.Sequential()
    for before, after in pairwise(widths):
        stack.append(Dense(before, after, members, noisy))
        if layer_norm:
            stack.append(MemberNorm(after, members) if members else nn.LayerNorm(after))
        stack.append(nn.ReLU())
    return stack
