"""The Q-value head, and the choice of an action from its outputs."""

from math import prod
from typing import Literal

import torch
from torch import Tensor, nn

from marl.compute.hardware import full_precision
from marl.networks.dense import Dense
from marl.settings import Settings

_FAINT_LOGIT = -8.0


class HeadSettings(Settings):
    """What a learner asks of the network. The learners' own settings describe each field."""

    dueling: bool = False
    noisy: bool = False
    atoms: int = 0
    support: tuple[float, float] = (-10.0, 10.0)
    heads: int = 0
    sharing: Literal["torso", "encoder", "nothing"] = "torso"
    prior_scale: float = 0.0
    playing: Literal["vote", "mean"] = "vote"


class ValueHead(nn.Module):
    """The last layer of a Q-network. Outputs are [heads, batch, parts, actions, atoms], less any unused axes."""

    support: Tensor

    def __init__(self, features: int, actions: tuple[int, ...], settings: HeadSettings) -> None:
        super().__init__()
        self.settings = settings
        self._actions, self._shape = actions, (prod(actions) + settings.dueling, max(settings.atoms, 1))
        self.dense = Dense(features, self._shape[0] * self._shape[1], settings.heads, settings.noisy)
        self.dense.shrink(0.1)  # Values that start near zero keep early targets from chasing noise.
        self.register_buffer(
            "support", torch.linspace(*settings.support, settings.atoms), persistent=settings.atoms > 0
        )

    def forward(self, features: Tensor) -> Tensor:
        with full_precision(features):  # Actions often differ by less than bf16 resolves.
            outputs = self.dense(features.float()).unflatten(-1, self._shape)
        if self.settings.dueling:  # Wang et al. 2016. Branches share the state value (Tavakoli et al. 2018).
            value, advantages = outputs.split([1, prod(self._actions)], dim=-2)
            value, advantages = value.unflatten(-2, [1] * len(self._actions)), advantages.unflatten(-2, self._actions)
            outputs = advantages + (value - advantages.mean(dim=-2, keepdim=True))
        else:
            outputs = outputs.unflatten(-2, self._actions)
        return outputs if self.settings.atoms else outputs.squeeze(-1)

    def widen_support(self, prior: Dense | None) -> None:
        """Double the support about its middle, and move each distribution onto the new atoms, so that values stay.

        `prior` is a layer whose outputs are added to this head's.
        """
        old, new = self.support, 2 * self.support - self.support.mean()
        distances = (new[:, None] - old).abs() / (new[1] - new[0])
        nearness = (1 - distances).clamp(min=0)
        mass = nearness.sum(dim=1)
        # An atom beyond the old support starts as a faint copy of the old edge, from where it can be learned.
        is_beyond = mass < 0.01
        shares = torch.where(is_beyond[:, None], distances == distances.amin(dim=1, keepdim=True), nearness)
        shares /= shares.sum(dim=1, keepdim=True)
        self.dense.blend_outputs(shares, torch.where(is_beyond, _FAINT_LOGIT, mass.log()))
        if prior:
            prior.blend_outputs(shares, torch.zeros_like(mass))
        self.support.copy_(new)

    def values(self, outputs: Tensor) -> Tensor:
        """The expected value of each action."""
        if not self.settings.atoms:
            return outputs
        with full_precision(outputs):
            return outputs.softmax(dim=-1) @ self.support


def best_legal(values: Tensor, legal: Tensor) -> Tensor:
    """The legal action with the highest value."""
    assert values.shape[-legal.ndim :] == legal.shape
    return torch.where(legal, values, -torch.inf).argmax(dim=-1)


def vote(values: Tensor, legal: Tensor) -> Tensor:
    """Scores [batch, ..., actions] by how many heads choose each legal action. The mean value breaks ties."""
    votes = (best_legal(values, legal)[..., None] == torch.arange(values.shape[-1], device=values.device)).sum(dim=0)
    return values.mean(dim=0).masked_fill(votes < votes.amax(dim=-1, keepdim=True), -torch.inf)
