"""The RMSProp of Mnih et al. 2015."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class CenteredRMSProp(torch.optim.Optimizer):
    """Steps by gradient / sqrt(variance + epsilon). Torch's own RMSprop adds epsilon outside the root."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, eps: float, decay: float = 0.95) -> None:
        super().__init__(parameters, {"lr": lr, "eps": eps, "decay": decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update the running moments, and then the parameters."""
        for group in self.param_groups:
            parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
            for parameter in parameters:
                if not self.state[parameter]:
                    self.state[parameter] = {name: torch.zeros_like(parameter) for name in ("mean", "mean_square")}
            gradients = [parameter.grad for parameter in parameters]
            means, squares = (
                [self.state[parameter][name] for parameter in parameters] for name in ("mean", "mean_square")
            )
            torch._foreach_lerp_(means, gradients, 1 - group["decay"])
            torch._foreach_mul_(squares, group["decay"])
            torch._foreach_addcmul_(squares, gradients, gradients, 1 - group["decay"])
            spreads = torch._foreach_addcmul(squares, means, means, -1)
            torch._foreach_clamp_min_(spreads, 0)  # Rounding can leave a variance just below zero.
            torch._foreach_add_(spreads, group["eps"])
            torch._foreach_sqrt_(spreads)
            torch._foreach_addcdiv_(parameters, gradients, spreads, -group["lr"])
