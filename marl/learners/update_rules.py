"""The optimizers' update rules. They are functional, since `torch.optim`'s classes take 2 seconds to import."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.optim.adam import adam


@dataclass(frozen=True)
class Adam:
    """Adam (Kingma and Ba 2015), in one fused kernel."""

    epsilon: float
    moments: ClassVar[tuple[str, str]] = ("exp_avg", "exp_avg_sq")

    def step(self, columns: list[list[Tensor]], rate: float, counts: list[Tensor], divisor: Tensor | None) -> None:
        """Update the parameters. `columns` has them, their gradients and both moments, and `counts` their past steps.

        Gradients are divided by any `divisor`.
        """
        parameters, gradients, means, squares = columns
        rule: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": self.epsilon, "weight_decay": 0.0, "lr": rate}
        kernel: dict[str, Any] = {"fused": True, "grad_scale": divisor, "amsgrad": False, "maximize": False}
        adam(parameters, gradients, means, squares, [], counts, **rule, **kernel)


@dataclass(frozen=True)
class CenteredRMSProp:
    """Steps by gradient / sqrt(variance + epsilon) (Mnih et al. 2015). Torch's own adds epsilon outside the root."""

    epsilon: float
    decay: float = 0.95
    moments: ClassVar[tuple[str, str]] = ("mean", "mean_square")

    def step(self, columns: list[list[Tensor]], rate: float, counts: list[Tensor], divisor: Tensor | None) -> None:
        """Update the parameters. The arguments are those of `Adam.step`."""
        for parameter, gradient, mean, square in zip(*columns, strict=True):
            if divisor is not None:
                gradient.div_(divisor)
            mean.lerp_(gradient, 1 - self.decay)
            square.mul_(self.decay).addcmul_(gradient, gradient, value=1 - self.decay)
            variance = torch.addcmul(square, mean, mean, value=-1).clamp_(min=0)  # Rounding can leave it below zero.
            parameter.addcdiv_(gradient, variance.add_(self.epsilon).sqrt_(), value=-rate)
