"""Targets and losses, as pure functions. Each gives one number for each sample, and any axis of heads comes first."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from marl.arrays import Array


def pick(outputs: Tensor, actions: Tensor, *, atoms: bool = False) -> Tensor:
    """Each sample's value [..., batch], or its distribution [..., batch, atoms], for its action."""
    columns = outputs if atoms else outputs[..., None]
    assert columns.shape[-3] == actions.shape[-1]
    index = actions[..., None, None].expand(*columns.shape[:-2], 1, columns.shape[-1])
    picked = columns.gather(-2, index).squeeze(-2)
    return picked if atoms else picked.squeeze(-1)


def best_legal(values: Tensor, legal: Tensor) -> Tensor:
    """The legal action with the highest value."""
    assert values.shape[-2:] == legal.shape
    return values.masked_fill(~legal, -torch.inf).argmax(dim=-1)


def td_losses(values: Tensor, targets: Tensor, huber: bool) -> Tensor:
    """Half the squared errors; with `huber`, linear beyond an error of 1 (Mnih et al. 2015)."""
    assert values.shape == targets.shape
    if huber:
        return functional.huber_loss(values, targets.detach(), reduction="none")
    return (values - targets.detach()).square() / 2


def project(probabilities: Tensor, rewards: Tensor, discounts: Tensor, support: Tensor) -> Tensor:
    """The distribution of reward + discount * value, shared out onto `support` (Bellemare et al. 2017)."""
    assert probabilities.shape[-2:] == (*rewards.shape, *support.shape)
    last = len(support) - 1
    moved = rewards[:, None] + discounts[:, None] * support
    places = ((moved - support[0]) * (last / (support[-1] - support[0]))).clamp(0, last)
    lower = places.floor().clamp(max=last - 1)
    upper_share, index = probabilities * (places - lower), lower.long().expand_as(probabilities)
    projected = torch.zeros_like(probabilities).scatter_add_(-1, index, probabilities - upper_share)
    return projected.scatter_add_(-1, index + 1, upper_share)


def categorical_losses(logits: Tensor, targets: Tensor) -> Tensor:
    """The KL divergence of the predicted distributions from `targets` (Bellemare et al. 2017)."""
    assert logits.shape == targets.shape
    return functional.kl_div(logits.log_softmax(dim=-1), targets.detach(), reduction="none").sum(dim=-1)


def weighted_loss(losses: Tensor, weights: Tensor | None) -> Tensor:
    """The mean over the batch, summed over heads. `weights` are importance weights, bootstrap masks, or both."""
    return (losses if weights is None else losses * weights).mean(dim=-1).sum()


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
