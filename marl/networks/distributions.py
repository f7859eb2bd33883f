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


def sample(outputs: Array, legal: Array, is_real: Array, rng: np.random.Generator) -> Array:
    """Draw actions."""
    choices = np.where(legal, outputs + rng.gumbel(size=outputs.shape), -np.inf).argmax(axis=-1)
    if not is_real.any():
        return choices
    spreads = np.exp(np.where(is_real, outputs[..., 1], 0))
    reals = outputs[..., 0] + spreads * rng.standard_normal(choices.shape)
    return np.where(is_real, reals, choices).astype(np.float32)


def log_probabilities(outputs: Tensor, legal: Tensor, actions: Tensor, is_real: Tensor | None) -> tuple[Tensor, Tensor]:
    """Those of each part of the actions, and the entropy of each part. `is_real` is None if no part is."""
    assert outputs.shape == legal.shape == (*actions.shape, outputs.shape[-1])
    logs = outputs.masked_fill(~legal, _ILLEGAL).log_softmax(dim=-1)
    choices = actions if is_real is None else actions.masked_fill(is_real, 0).long()
    taken, entropies = logs.gather(-1, choices[..., None])[..., 0], -(logs.exp() * logs).sum(dim=-1)
    if is_real is not None:
        means, log_spreads = outputs[..., 0], outputs[..., 1] * is_real
        densities = -((actions - means) / log_spreads.exp()).square() / 2 - log_spreads - _HALF_LOG_TWO_PI
        taken = torch.where(is_real, densities, taken)
        entropies = torch.where(is_real, log_spreads + _HALF_LOG_TWO_PI + 0.5, entropies)
    in_play = legal.any(dim=-1)
    return taken * in_play, entropies * in_play
