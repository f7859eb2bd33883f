"""The optimizers' rules. `torch.optim` would import the compiler at start-up, and add its Python to each update."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor


@dataclass(frozen=True)
class Adam:
    """Adam (Kingma and Ba 2015), in one fused kernel."""

    epsilon: float
    moments: ClassVar[tuple[str, str]] = ("exp_avg", "exp_avg_sq")

    def step(self, columns: list[list[Tensor]], rate: float, count: Tensor, divisor: Tensor | None) -> None:
        """`columns` are the parameters, their gradients and both moments. Gradients are divided by any `divisor`."""
        parameters, gradients, means, squares = columns
        rule = {"beta1": 0.9, "beta2": 0.999, "weight_decay": 0.0, "amsgrad": False, "maximize": False}
        counts = [count] * len(parameters)
        torch._fused_adam_(  # type: ignore[call-overload]
            parameters, gradients, means, squares, [], counts, lr=rate, eps=self.epsilon, grad_scale=divisor, **rule
        )


@dataclass(frozen=True)
class CenteredRMSProp:
    """Steps by gradient / sqrt(variance + epsilon) (Mnih et al. 2015). Torch's own adds epsilon outside the root."""

    epsilon: float
    decay: float = 0.95
    moments: ClassVar[tuple[str, str]] = ("mean", "mean_square")

    def step(self, columns: list[list[Tensor]], rate: float, count: Tensor, divisor: Tensor | None) -> None:
        """As `Adam.step`."""
        parameters, gradients, means, squares = columns
        if divisor is not None:
            torch._foreach_div_(gradients, divisor)
        torch._foreach_lerp_(means, gradients, 1 - self.decay)
        torch._foreach_mul_(squares, self.decay)
        torch._foreach_addcmul_(squares, gradients, gradients, 1 - self.decay)
        stds = torch._foreach_addcmul(squares, means, means, -1)
        torch._foreach_clamp_min_(stds, 0)  # Rounding can leave a variance just below zero.
        torch._foreach_add_(stds, self.epsilon)
        torch._foreach_sqrt_(stds)
        torch._foreach_addcdiv_(parameters, gradients, stds, -rate)
