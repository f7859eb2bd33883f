"""Action selection for a trained network: greedy, sampled from an actor's distribution, or epsilon-greedy."""

import torch
from torch import Tensor, nn

from marl.networks.network import Network

SMALLEST_NOISE = 1e-7
"""Noise keeps this far from 0 and from 1, so that its logarithm is finite and not 0."""


class Playing(nn.Module):
    """Chooses actions by given noise, so that acting, `Player.probabilities` and ONNX all share one rule.

    With `samples`, an actor draws from its own distribution, and a Q-network takes a random legal choice in
    each part of its action with probability `epsilon`. Otherwise the likeliest or best action is taken.
    """

    def __init__(self, network: Network, samples: bool, epsilon: float) -> None:
        super().__init__()
        self.network, self.samples, self._epsilon = network, samples, epsilon

    def forward(self, observations: list[Tensor], legal: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Actions, and each choice's probability in the shape of `legal`. `noise` has that shape, within (0, 1)."""
        network, is_continuous = self.network, self.network.view.codec.is_continuous
        if self.samples and network.is_stochastic:
            outputs = network(observations)
            probs = torch.where(legal, outputs, -1e9).softmax(dim=-1) * legal
            choices = _draw(probs, noise)
            if not is_continuous.any():
                return choices, probs
            normal = (-2 * noise[..., 0].log()).sqrt() * (2 * torch.pi * noise[..., 1]).cos()  # Box and Muller 1958
            continuous = outputs[..., 0] + outputs[..., 1].exp() * normal
            return torch.where(network.tensor(is_continuous), continuous, choices), probs
        best = network.choose(observations, legal)
        probs = ((best[..., None] == torch.arange(legal.shape[-1], device=legal.device)) & legal).float()
        if not self.samples:
            return best, probs
        probs = (1 - self._epsilon) * probs + self._epsilon * legal / legal.sum(dim=-1, keepdim=True).clamp(min=1)
        return _draw(probs, noise), probs


def _draw(probs: Tensor, noise: Tensor) -> Tensor:
    """A categorical sample from uniform `noise`, by the exponential form of the Gumbel-max trick."""
    return (probs / -noise.log()).argmax(dim=-1)
