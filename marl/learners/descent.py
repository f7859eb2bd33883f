"""Gradient steps, with the precision, clipping and schedule that all learners share."""

from math import isfinite
from typing import Any

import torch
from torch import Tensor, nn

from marl.errors import MarlError
from marl.learners.base import Context, LearnerSettings
from marl.learners.rmsprop import CenteredRMSProp
from marl.networks.network import Network


class Descent:
    """The optimizer of one network. It keeps its figures on the device until they are asked for."""

    def __init__(self, network: Network, settings: LearnerSettings, context: Context) -> None:
        self._network, self._settings, self._context = network, settings, context
        self._parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        rate, epsilon = settings.learning_rate, settings.optimizer_epsilon
        self._optimizer: torch.optim.Optimizer = (
            torch.optim.Adam(self._parameters, rate, eps=epsilon, fused=True)
            if settings.optimizer == "adam"
            else CenteredRMSProp(self._parameters, rate, epsilon)
        )
        self._sums: dict[str, Tensor] = {}
        self._summed = self.updates = 0

    def autocast(self) -> torch.autocast:
        """The context for an update's forward passes."""
        return torch.autocast(self._context.device, torch.bfloat16, enabled=self._settings.precision == "bf16")

    def step(self, loss: Tensor, **figures: Tensor) -> None:
        """Descend on `loss`. It and `figures` are averaged for `metrics`."""
        settings = self._settings
        for parameter in self._parameters:  # `zero_grad` takes ten times as long.
            parameter.grad = None
        loss.backward()
        size = loss
        if settings.max_gradient_norm:
            size = loss + nn.utils.clip_grad_norm_(self._parameters, settings.max_gradient_norm, foreach=True)
        if size.is_cpu:  # Reading from a GPU would stall it, so there the loss is checked with the metrics.
            self._check(size.item())
        left = max(1 - self._context.clock.progress, 0)
        fade = min(left / settings.learning_rate_decay, 1) if settings.learning_rate_decay else 1
        self._optimizer.param_groups[0]["lr"] = settings.learning_rate * fade
        self._optimizer.step()
        self.updates += 1
        self._summed += 1
        for name, figure in {"loss": loss, **figures}.items():
            self._sums[name] = self._sums.get(name, 0) + figure.detach()

    def metrics(self) -> dict[str, float]:
        """The means since the last call."""
        means = {name: total.item() / self._summed for name, total in self._sums.items()}
        self._sums, self._summed = {}, 0
        self._check(means.get("loss", 0))
        return means

    def _check(self, loss: float) -> None:
        if not isfinite(loss):
            raise MarlError(
                f"the loss of {self._settings.algo}, or its gradient, became NaN or infinite at update "
                f"{self.updates + 1:,}. Lower learner.learning_rate or pipeline.reward_scale."
            )

    def state(self) -> dict[str, Any]:
        """The optimizer's moments and the update count, beside the network's weights."""
        own = {"moments": self._optimizer.state_dict()["state"], "updates": self.updates}
        return {"weights": self._network.state_dict(), "is_new": self._network.is_new, "descent": own}

    def restore(self, state: dict[str, Any]) -> None:
        """Take up `state`."""
        self._network.take_weights(state["weights"])
        self._network.is_new = state["is_new"]
        # Files hold tensors row by row, and fused Adam assumes that moments are laid out as their parameters are.
        moments = {
            int(index): {
                name: torch.empty_like(self._parameters[int(index)]).copy_(value) if value.ndim else value
                for name, value in saved.items()
            }
            for index, saved in state["descent"]["moments"].items()
        }
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
        self.updates = state["descent"]["updates"]
