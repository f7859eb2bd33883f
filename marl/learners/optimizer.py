"""Gradient steps, with the precision, clipping and schedule that all learners share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, reduce
from math import isfinite
from typing import Any

import torch
from torch import Tensor

from marl.compute.capture import Captured
from marl.errors import MarlError
from marl.learners.base import Context, LearnerSettings
from marl.learners.update_rules import Adam, CenteredRMSProp
from marl.networks.network import Network

_UPDATES_BEFORE_CAPTURE, _BATCH_SIZES_CAPTURED = 4, 3
_LONGEST_JOINED_ROW = 2**14  # Up to here, copying a gradient costs less than a call of its own.


@dataclass(frozen=True)
class LossOutput:
    """The loss of a batch, with what is logged about it."""

    loss: Tensor
    figures: dict[str, Tensor]
    """Numbers that are averaged for the logs."""
    errors: Tensor | None = None
    """The error of each sample, for priorities."""


@dataclass(frozen=True)
class _Gradients:
    columns: list[list[Tensor]]
    """Of the parameters that have a gradient: themselves, their gradients, and both moments."""
    excess: Tensor
    """The gradient's length, as a multiple of the longest allowed. It is NaN if the loss is not finite."""
    names: tuple[str, ...]
    figures: Tensor
    errors: Tensor | None


class Optimizer:
    """The optimizer of one network. It keeps its figures on the device until they are asked for."""

    def __init__(self, network: Network, settings: LearnerSettings, context: Context) -> None:
        self._network, self._settings, self._context = network, settings, context
        self._parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._rule = (Adam if settings.optimizer == "adam" else CenteredRMSProp)(settings.optimizer_epsilon)
        self._moments = [{name: torch.zeros_like(p) for name in self._rule.moments} for p in self._parameters]
        self._count = torch.zeros(len(self._parameters), device=context.device)
        self._counts = list(self._count.unbind())  # Adam wants one for each parameter, and one call fills them all.
        self._sums: dict[tuple[str, ...], Tensor] = {}
        self._summed = self.updates = 0

    def autocast(self) -> torch.autocast:
        """The context for an update's forward passes."""
        is_on = self._settings.precision == "bf16"
        return torch.autocast(self._count.device.type, torch.bfloat16, enabled=is_on, cache_enabled=False)

    def step(self, loss: Tensor, **figures: Tensor) -> None:
        """Take a gradient step on `loss`. It and `figures` are averaged for `metrics`."""
        self._step(self._differentiate(LossOutput(loss, figures)))

    def update_function(self, loss: Callable[..., LossOutput], is_capturable: bool) -> Callable[..., Tensor | None]:
        """A function that takes a gradient step on a loss of its tensors, and returns the errors. See `Captured`."""
        most = _BATCH_SIZES_CAPTURED * (is_capturable and self._context.captures)

        @lru_cache(1)
        def captured(revision: int) -> Captured[_Gradients]:  # A graph holds the settings that it read as constants.
            return Captured(
                lambda *tensors: self._differentiate(loss(*tensors)),
                self._network.is_capturable,
                _UPDATES_BEFORE_CAPTURE,
                most,
            )

        def step(*tensors: Any) -> Tensor | None:
            self._step(gradients := captured(self._context.revision())(*tensors))
            return None if gradients.errors is None else gradients.errors.clone()

        return step

    def metrics(self) -> dict[str, float]:
        """The means since the last call."""
        means: dict[str, float] = {}
        for names, totals in self._sums.items():
            for name, total in zip(names, totals.tolist(), strict=True):
                means[name] = means.get(name, 0) + total / self._summed
        self._sums, self._summed = {}, 0
        self._check(means.get("loss", 0))
        return means

    def state(self) -> dict[str, Any]:
        """The optimizer's moments and the update count, beside the network's weights."""
        own = {"moments": dict(enumerate(self._moments)), "updates": self.updates}
        return {"weights": self._network.state_dict(), "is_new": self._network.is_new, "optimizer": own}

    def restore(self, state: dict[str, Any]) -> None:
        """Restore the weights, the moments and the update count."""
        self._network.take_weights(state["weights"])
        self._network.is_new, self.updates = state["is_new"], state["optimizer"]["updates"]
        for index, saved in state["optimizer"]["moments"].items():
            for name in saved.keys() & self._rule.moments:
                self._moments[int(index)][name].copy_(saved[name])

    def _differentiate(self, loss: LossOutput) -> _Gradients:
        for parameter in self._parameters:
            parameter.grad = None
        loss.loss.backward()
        rows = [
            (parameter.detach(), parameter.grad, *moments.values())
            for parameter, moments in zip(self._parameters, self._moments, strict=True)
            if parameter.grad is not None
        ]
        columns = [list(column) for column in zip(*rows, strict=True)]
        figures = {"loss": loss.loss} | loss.figures
        numbers = torch.stack([figure.detach().float().reshape(()) for figure in figures.values()])
        excess = numbers[0] * 0
        if longest := self._settings.max_gradient_norm:
            excess = excess.add(_length(columns[1]), alpha=1 / longest)
        return _Gradients(columns, excess, tuple(figures), numbers, loss.errors)

    def _step(self, gradients: _Gradients) -> None:
        settings, divisor = self._settings, None
        if gradients.excess.is_cpu:
            self._check(excess := gradients.excess.item())
            divisor = gradients.excess if excess > 1 else None
        else:  # Reading from a GPU would stall it, so there the loss is checked with the metrics.
            divisor = gradients.excess.clamp(min=1)
        left = max(1 - self._context.clock.progress, 0)
        fade = min(left / settings.learning_rate_decay, 1) if settings.learning_rate_decay else 1
        self._count.fill_(self.updates)
        self.updates += 1
        self._summed += 1
        self._rule.step(
            gradients.columns, settings.learning_rate * fade, self._counts[: len(gradients.columns[0])], divisor
        )
        self._sums[gradients.names] = gradients.figures + self._sums.get(gradients.names, 0)

    def _check(self, loss: float) -> None:
        if not isfinite(loss):
            raise MarlError(
                f"the loss of {self._settings.algo}, or its gradient, became NaN or infinite at update "
                f"{self.updates + 1:,}. Lower learner.learning_rate or pipeline.reward_scale."
            )


def _length(gradients: list[Tensor]) -> Tensor:
    """The norm of all gradients. On a CPU, dot products are faster than norms, and use all threads."""
    if gradients[0].is_cuda:
        return torch.nn.utils.get_total_norm(gradients)
    rows = [gradient.as_strided([gradient.numel()], [1]) for gradient in gradients]  # Dense, as their parameters are.
    short = [row for row in rows if len(row) <= _LONGEST_JOINED_ROW]
    rows = [row for row in rows if len(row) > _LONGEST_JOINED_ROW] + ([torch.cat(short)] if short else [])
    return reduce(torch.add, [row.dot(row) for row in rows]).sqrt()
