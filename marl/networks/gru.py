"""A gated recurrent unit (Cho et al. 2014) for sequences that restart and pause."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from marl.networks.dense import Dense

_CLOSED = -1e4  # A logit whose sigmoid is exactly 0.
# The reset gate halves this and tanh shrinks it. With a gain of 1, an input fades before rewards can show its use.
_CANDIDATE_GAIN = 3


class GRU(nn.Module):
    """A GRU whose inputs and memory both have `size` features."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.from_input = Dense(size, 3 * size)
        blocks = [nn.init.orthogonal_(torch.empty(size, size), gain) for gain in (1, 1, _CANDIDATE_GAIN)]
        self.from_memory = nn.Parameter(torch.cat(blocks))
        with torch.no_grad():  # Units begin with time scales from 1 step to about 20 (Tallec and Ollivier 2018).
            self.from_input.bias[size : 2 * size] = torch.linspace(-3, 3, size)

    def step(self, inputs: Tensor, memory: Tensor) -> Tensor:
        """The memory after one step."""
        return _step(self.from_input(inputs), memory, self.from_memory)[0]

    def forward(self, inputs: Tensor, stored: Tensor, restarts: Tensor, acts: Tensor) -> Tensor:
        """The memory after each step of [steps, sequences, size].

        A step begins with its `stored` memory where `restarts` is 1, and leaves the memory alone where `acts` is 0.
        """
        size = inputs.shape[-1]
        pauses = functional.pad(((1 - acts) * _CLOSED).expand_as(inputs), (size, size))
        arguments = self.from_input(inputs) + pauses, self.from_memory, stored, restarts
        if torch.is_grad_enabled():
            return _Unroll.apply(*arguments)
        return torch.stack([memory for memory, *_ in _steps(*arguments)])


def _step(logits: Tensor, memory: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    """The new memory, and then what its gradient needs. `logits` are the input's terms of the gates and candidate."""
    size = memory.shape[-1]
    recurrent = functional.linear(memory, weight)
    gates, recalled = (logits[:, : 2 * size] + recurrent[:, : 2 * size]).sigmoid(), recurrent[:, 2 * size :]
    candidate = torch.addcmul(logits[:, 2 * size :], gates[:, :size], recalled).tanh()
    return torch.lerp(memory, candidate, gates[:, size:]), memory, gates, recalled, candidate


def _steps(logits: Tensor, weight: Tensor, stored: Tensor, restarts: Tensor) -> list[tuple[Tensor, ...]]:
    steps: list[tuple[Tensor, ...]] = []
    for own, kept, restart in zip(logits, stored, restarts, strict=True):
        steps.append(_step(own, torch.lerp(steps[-1][0], kept, restart) if steps else kept, weight))
    return steps


class _Unroll(torch.autograd.Function):
    """Backpropagation through time, with all that does not depend on the next step taken out of the loop."""

    @staticmethod
    def forward(context: Any, logits: Tensor, weight: Tensor, stored: Tensor, restarts: Tensor) -> Tensor:
        memories, *rest = map(torch.stack, zip(*_steps(logits, weight, stored, restarts), strict=True))
        context.save_for_backward(weight, restarts, *rest)
        return memories

    @staticmethod
    def backward(context: Any, gradients: Tensor) -> tuple[Tensor | None, ...]:
        weight, restarts, before, gates, recalled, candidate = context.saved_tensors
        reset, update = gates.chunk(2, dim=-1)
        # The slope of the new memory along each of the three logits.
        of_candidate = update * (1 - candidate.square())
        of_recalled = of_candidate * reset
        of_gates = [of_recalled * recalled * (1 - reset), (candidate - before) * update * (1 - update)]
        of_recurrent, carries = torch.stack([*of_gates, of_recalled], dim=2), 1 - restarts
        back, direct = of_recurrent * carries[..., None], (1 - update) * carries
        totals = gradients.clone(memory_format=torch.contiguous_format)
        for step in range(len(totals) - 1, 0, -1):
            totals[step - 1].addcmul_(totals[step], direct[step])
            totals[step - 1].addmm_((totals[step, :, None] * back[step]).flatten(1), weight)
        for_logits = totals[:, :, None] * torch.stack([*of_gates, of_candidate], dim=2)
        for_recurrent = (totals[:, :, None] * of_recurrent).flatten(2).flatten(0, 1)
        return for_logits.flatten(2), for_recurrent.T @ before.flatten(0, 1), None, None
