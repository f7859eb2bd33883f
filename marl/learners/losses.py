"""Targets and losses, as pure functions of batches."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from marl.arrays import Array


def pick(values: Tensor, actions: Tensor) -> Tensor:
    """Each row's value for its action."""
    assert values.shape[:1] == actions.shape
    return values.gather(1, actions[:, None])[:, 0]


def greedy_value(values: Tensor, legal: Tensor, chooser: Tensor | None = None) -> Tensor:
    """The value of the best legal action. With `chooser`, that picks the action (van Hasselt et al. 2016)."""
    assert values.shape == legal.shape
    ranked = values if chooser is None else chooser
    return pick(values, ranked.masked_fill(~legal, -torch.inf).argmax(dim=1))


def td_loss(values: Tensor, targets: Tensor, huber: bool) -> Tensor:
    """The mean of half the squared errors; with `huber`, linear beyond an error of 1 (Mnih et al. 2015)."""
    assert values.shape == targets.shape
    if huber:
        return functional.huber_loss(values, targets.detach())
    return functional.mse_loss(values, targets.detach()) / 2


def lambda_returns(rewards: Array, discounts: Array, next_values: Array, continues: Array, weight: float) -> Array:
    """Peng's Q(lambda) returns (Peng and Williams 1996) for streams that lie end to end.

    `continues` says whether the next row follows in the same episode. Where it does not, the return
    bootstraps from `next_values` alone.
    """
    assert rewards.shape == discounts.shape == next_values.shape == continues.shape
    carried = discounts * weight * continues
    returns: Array = rewards + (discounts - carried) * next_values
    # returns[i] += carried[i] * returns[i + 1], from the end, by doubling the span that each row has summed.
    span = 1
    while np.any(carried):
        returns[:-span] += carried[:-span] * returns[span:]
        carried[:-span] *= carried[span:]
        span *= 2
    return returns
