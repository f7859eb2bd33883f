"""Targets and losses, as pure functions. Each gives one number for each sample, and any axis of heads comes first."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from marl.arrays import Array

_LARGEST_LOG_RATIO = 20.0  # Keeps the exponential finite.


def pick(outputs: Tensor, actions: Tensor, *, atoms: bool = False) -> Tensor:
    """Each sample's value [..., batch], or its distribution [..., batch, atoms], for its action.

    Actions that have parts, [batch, parts], give one for each part.
    """
    columns = outputs if atoms else outputs[..., None]
    assert columns.shape[-2 - actions.ndim : -2] == actions.shape
    index = actions[..., None, None].expand(*columns.shape[:-2], 1, columns.shape[-1])
    picked = columns.gather(-2, index).squeeze(-2)
    return picked if atoms else picked.squeeze(-1)


def mean_of_branches(values: Tensor, legal: Tensor, *, atoms: bool = False) -> Tensor:
    """The mean of [..., batch, parts] over the parts that have a legal choice (Tavakoli et al. 2018)."""
    in_play = legal.any(dim=-1) | ~legal.flatten(1).any(dim=1, keepdim=True)
    weights = in_play / in_play.sum(dim=1, keepdim=True)
    assert values.shape[-2 - atoms :][:2] == weights.shape
    return (values * weights[..., None]).sum(dim=-2) if atoms else (values * weights).sum(dim=-1)


def centered(rewards: Any, discounts: Any, rate: float, discount: float) -> Any:
    """Summed rewards less `rate` for each step (Naik et al. 2024).

    An ending pays minus `rate` for ever after, so that every value falls by the same amount and no policy changes.
    """
    return rewards - rate * (1 - discounts) / (1 - discount)


def td_losses(values: Tensor, targets: Tensor, huber: bool) -> Tensor:
    """Half the squared errors; with `huber`, linear beyond an error of 1 (Mnih et al. 2015)."""
    assert values.shape == targets.shape
    values, targets = values.float(), targets.detach().float()  # Users' networks may give another type.
    if huber:
        return functional.huber_loss(values, targets, reduction="none")
    return functional.mse_loss(values, targets, reduction="none") / 2


def project(probabilities: Tensor, rewards: Tensor, discounts: Tensor, support: Tensor) -> Tensor:
    """The distribution of reward + discount * value, shared out onto `support` (Bellemare et al. 2017)."""
    assert probabilities.shape[-2:] == (*discounts.shape, *support.shape)
    last = len(support) - 1
    moved = rewards[..., None] + discounts[:, None] * support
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
    means = (losses if weights is None else losses * weights).mean(dim=-1)
    return means.sum() if means.ndim else means


def lambda_returns[Rows: (Array, Tensor)](
    rewards: Rows, discounts: Rows, next_values: Rows, continues: Rows, weight: float, longest: int = 0
) -> Rows:
    """Peng's Q(lambda) returns (Peng and Williams 1996) for trajectories that lie end to end.

    `continues` says whether the next row follows in the same episode. Where it does not, the return
    bootstraps from `next_values` alone. Given the `longest` run of rows, no value is read, so it can be captured.
    """
    assert rewards.shape[-1:] == discounts.shape == next_values.shape[-1:] == continues.shape
    carried = discounts * weight * continues
    returns = rewards + (discounts - carried) * next_values
    # returns[i] += carried[i] * returns[i + 1], from the end, by doubling the span that each row has summed.
    span = 1
    while span < longest if longest else carried.any():
        returns[..., :-span] += carried[:-span] * returns[..., span:]
        carried[:-span] = carried[:-span] * carried[span:]
        span *= 2
    return returns


def advantages(
    rewards: Array, discounts: Array, values: Array, next_values: Array, continues: Array, weight: float
) -> Array:
    """Generalized advantage estimates (Schulman et al. 2016): the lambda returns, less the values."""
    return lambda_returns(rewards, discounts, next_values, continues, weight) - values


def clipped_losses(log_ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """PPO's clipped surrogate objective, as a loss (Schulman et al. 2017)."""
    assert log_ratios.shape == advantages.shape
    ratios = log_ratios.clamp(max=_LARGEST_LOG_RATIO).exp()
    return -torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages)
