"""The distribution that an actor's outputs stand for: a categorical or a normal one for each part of an action.

Outputs and masks are [batch, parts, choices], and actions [batch, parts]. An idle part has no probability or entropy.
"""

from math import log, pi

import numpy as np
import torch
from torch import Tensor

from marl.arrays import Array

_ILLEGAL = -1e9  # Not infinite, since an idle part has no legal choice at all.
_HALF_LOG_TWO_PI = log(2 * pi) / 2


def sample(outputs: Array, legal: Array, is_continuous: Array, rng: np.random.Generator) -> Array:
    """Sample a legal action from each distribution."""
    choices = np.where(legal, outputs + rng.gumbel(size=outputs.shape), -np.inf).argmax(axis=-1)
    if not is_continuous.any():
        return choices
    stds = np.exp(np.where(is_continuous, outputs[..., 1], 0))
    continuous = outputs[..., 0] + stds * rng.standard_normal(choices.shape)
    return np.where(is_continuous, continuous, choices).astype(np.float32)


def log_probabilities(
    outputs: Tensor, legal: Tensor, actions: Tensor, is_continuous: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The log-probability and the entropy of each part of the actions. `is_continuous` is None if all are discrete."""
    assert outputs.shape == legal.shape == (*actions.shape, outputs.shape[-1])
    log_probs = outputs.masked_fill(~legal, _ILLEGAL).log_softmax(dim=-1)
    choices = actions if is_continuous is None else actions.masked_fill(is_continuous, 0).long()
    taken, entropies = log_probs.gather(-1, choices[..., None])[..., 0], -(log_probs.exp() * log_probs).sum(dim=-1)
    if is_continuous is not None:
        means, log_std = outputs[..., 0], outputs[..., 1] * is_continuous
        densities = -((actions - means) / log_std.exp()).square() / 2 - log_std - _HALF_LOG_TWO_PI
        taken = torch.where(is_continuous, densities, taken)
        entropies = torch.where(is_continuous, log_std + _HALF_LOG_TWO_PI + 0.5, entropies)
    in_play = legal.any(dim=-1)
    return taken * in_play, entropies * in_play
