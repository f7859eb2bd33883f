"""The network that scores an agent's actions."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise

import torch
from torch import Tensor, nn

from marl.arrays import Array
from marl.env.view import View
from marl.errors import MarlError
from marl.networks.encoders import build_custom_encoder, build_encoder
from marl.networks.settings import NetworkSettings
from marl.settings import Settings


class HeadSettings(Settings):
    """What a learner asks of the last layer."""

    dueling: bool = False


class ValueHead(nn.Module):
    """Action values, optionally as a state value plus centred advantages (Wang et al. 2016)."""

    def __init__(self, features: int, actions: int, settings: HeadSettings) -> None:
        super().__init__()
        self.settings = settings
        self.linear = nn.Linear(features, actions + settings.dueling)
        with torch.no_grad():  # Values that start near zero keep early targets from chasing noise.
            self.linear.weight.mul_(0.1)
            self.linear.bias.zero_()

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):  # Actions often differ by less than bf16 resolves.
            outputs: Tensor = self.linear(features.float())
        if not self.settings.dueling:
            return outputs
        value, advantages = outputs[:, :1], outputs[:, 1:]
        return advantages + (value - advantages.mean(dim=1, keepdim=True))


class Network(nn.Module):
    """Maps the inputs that a view presents to a score for each action."""

    def __init__(self, view: View, settings: NetworkSettings, head: HeadSettings, seed: int = 0) -> None:
        super().__init__()
        self.view, self._is_custom = view, bool(settings.encoder)
        main = view.main_input
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.encoders = nn.ModuleList(
                build_custom_encoder(shown, settings.encoder)
                if settings.encoder and shown is main
                else build_encoder(shown, settings)
                for shown in view.inputs
            )
            with torch.no_grad():
                widths = [
                    self._encode([torch.zeros(2, *shown.shape) for shown in view.inputs]).shape[1],
                    *settings.layers,
                ]
            self.torso = nn.Sequential()
            for before, after in pairwise(widths):
                self.torso.append(nn.Linear(before, after))
                if settings.layer_norm:
                    self.torso.append(nn.LayerNorm(after))
                self.torso.append(nn.ReLU(inplace=True))
            self.head = ValueHead(widths[-1], view.action_count, head)
        self.eval().to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, observations: Sequence[Array]) -> Tensor:
        scores: Tensor = self.head(self.torso(self._encode([self.tensor(array) for array in observations])))
        return scores

    @contextmanager
    def learning(self) -> Iterator[None]:
        """Training mode, which matters only to a user's encoder with dropout or batch normalization."""
        if self._is_custom:
            self.train()
        yield
        if self._is_custom:
            self.eval()

    def take_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Copy `weights` in, or say why they do not fit."""
        try:
            self.load_state_dict(weights)
        except RuntimeError as error:
            reason = str(error).splitlines()[1].strip()
            raise MarlError(f"the saved weights do not fit the network and pipeline settings: {reason}") from None

    def tensor(self, array: Array) -> Tensor:
        """`array` on this network's device."""
        return torch.from_numpy(array).to(self.head.linear.weight.device, non_blocking=True)

    def _encode(self, inputs: Sequence[Tensor]) -> Tensor:
        features = [encoder(batch) for encoder, batch in zip(self.encoders, inputs, strict=True)]
        return features[0] if len(features) == 1 else torch.cat(features, dim=1)
