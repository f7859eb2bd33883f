"""The distribution that a trained network plays by: greedy, its own, or epsilon-greedy."""

import torch
from torch import Tensor, nn

from marl.networks.network import Network

SMALLEST_NOISE = 1e-7
"""Noise keeps this far from 0 and from 1, so that its logarithm is finite and not 0."""


class Playing(nn.Module):
    """Chooses actions by given noise, so that acting, `Player.probabilities` and ONNX all share one rule.

    With `samples`, an actor draws from its own distribution, and a network of values takes a random legal choice in
    each part of its action with the chance `epsilon`. Otherwise the likeliest or best action is taken.
    """

    def __init__(self, network: Network, samples: bool, epsilon: float) -> None:
        super().__init__()
        self.network, self.samples, self._epsilon = network, samples, epsilon

    def forward(self, observations: list[Tensor], legal: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Actions, and the odds of each choice in the shape of `legal`. `noise` has that shape, and lies in (0, 1)."""
        network, is_continuous = self.network, self.network.view.codec.is_continuous
        if self.samples and network.is_stochastic:
            outputs = network(observations)
            odds = torch.where(legal, outputs, -1e9).softmax(dim=-1) * legal
            choices = _draw(odds, noise)
            if not is_continuous.any():
                return choices, odds
            normal = (-2 * noise[..., 0].log()).sqrt() * (2 * torch.pi * noise[..., 1]).cos()  # Box and Muller 1958
            continuous = outputs[..., 0] + outputs[..., 1].exp() * normal
            return torch.where(network.tensor(is_continuous), continuous, choices), odds
        best = network.choose(observations, legal)
        odds = ((best[..., None] == torch.arange(legal.shape[-1], device=legal.device)) & legal).float()
        if not self.samples:
            return best, odds
        odds = (1 - self._epsilon) * odds + self._epsilon * legal / legal.sum(dim=-1, keepdim=True).clamp(min=1)
        return _draw(odds, noise), odds


def _draw(odds: Tensor, noise: Tensor) -> Tensor:
    """The choice that wins a race of exponential clocks, each as fast as its odds."""
    return (odds / -noise.log()).argmax(dim=-1)
