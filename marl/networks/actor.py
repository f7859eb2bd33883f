"""Networks for policy gradients: an actor whose outputs are a distribution, and its critic."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from marl.arrays import Array
from marl.compute.hardware import full_precision
from marl.errors import MarlError
from marl.networks.attention import SetPooling
from marl.networks.dense import Dense, dense_stack
from marl.networks.encoders import Encoders
from marl.networks.head import HeadSettings, best_legal
from marl.networks.members import DecentralizedNetwork
from marl.networks.network import Network
from marl.networks.scale import RunningScale
from marl.networks.settings import NetworkSettings

_VALUE_MEMORY = 0.9  # Returns drift as the policy learns, so old rollouts fade.
_FIRST_LOG_STD = -0.5


class ActorSettings(HeadSettings):
    """What PPO asks of the network."""

    shared_torso: bool = False


class Critic(nn.Module):
    """A state-value head whose outputs are normalized by running statistics of the returns (PopArt)."""

    def __init__(self, width: int, settings: NetworkSettings | None) -> None:
        """With no `settings`, the critic is one linear layer."""
        super().__init__()
        widths = [width, *(settings.layers if settings else [])]
        self.torso = dense_stack(widths, bool(settings and settings.layer_norm))
        self.last = Dense(widths[-1], 1)
        self.last.shrink(0.1)
        self.scale = RunningScale(1, memory=_VALUE_MEMORY)

    def forward(self, features: Tensor) -> Tensor:
        """The values, in the rewards' own units."""
        features = self.torso(features)
        with full_precision(features):
            return self.last(features.float())[:, 0] * self.scale.std + self.scale.mean

    @torch.no_grad()
    def rescale(self, returns: Tensor) -> None:
        """Update the statistics with `returns`, and preserve the critic's outputs (van Hasselt et al. 2016)."""
        mean, std = self.scale.mean.clone(), self.scale.std
        self.scale.update(returns[:, None])
        self.last.weight.mul_(std / self.scale.std)
        self.last.bias.mul_(std).add_(mean - self.scale.mean).div_(self.scale.std)


class Actor(Network):
    """A policy network. Its outputs have a mask's shape: logits, or the mean and log std of a continuous part."""

    Head, is_stochastic = ActorSettings, True
    is_continuous: Tensor

    def build(self) -> None:
        self.encoders = self.build_encoders()
        widths = [self.encoders.width, *self.settings.layers]
        self.torso = dense_stack(widths, self.settings.layer_norm)
        self.last = Dense(widths[-1], self.view.action_count)
        self.last.shrink(0.01)  # The initial policy is close to uniform.
        is_continuous = torch.tensor(self.view.codec.is_continuous)
        self.register_buffer("is_continuous", is_continuous, persistent=False)
        self.log_std = nn.Parameter(torch.full([len(is_continuous)], _FIRST_LOG_STD)) if is_continuous.any() else None

    def forward(self, observations: Sequence[Array | Tensor]) -> Tensor:
        inputs = [self.tensor(batch) for batch in observations]
        return self.encoders.steer(self.distribution(self.torso(self.encoders(inputs))), inputs)

    def distribution(self, features: Tensor) -> Tensor:
        """The parameters of the action distribution, from the torso's features."""
        with full_precision(features):
            outputs = self.last(features.float()).unflatten(1, self.view.codec.mask_shape)
        if self.log_std is None:
            return outputs
        is_std = self.is_continuous[:, None] & (torch.arange(outputs.shape[-1], device=outputs.device) == 1)
        return torch.where(is_std, self.log_std[:, None], outputs)

    def choose(self, observations: Sequence[Array | Tensor], legal: Array | Tensor) -> Tensor:
        return _likeliest(self, observations, legal)

    def estimates(self, observations: Sequence[Array | Tensor]) -> Tensor:
        raise MarlError("the critic of this policy sees its whole team. Ask the team's player for values.")


class ActorCritic(Actor):
    """An actor with a critic that shares its encoders, and with `shared_torso` its dense layers too."""

    head_settings: Any

    def build(self) -> None:
        super().build()
        if self.head_settings.shared_torso:
            self.critic = Critic(self.last.weight.shape[1], None)
        else:
            self.critic = Critic(self.encoders.width, self.settings)

    def policy_and_value(self, observations: Sequence[Array | Tensor]) -> tuple[Tensor, Tensor]:
        """The actor's outputs, and the critic's values."""
        inputs = [self.tensor(batch) for batch in observations]
        features = self.torso(encoded := self.encoders(inputs))
        return self.encoders.steer(self.distribution(features), inputs), self.critic(
            features if self.head_settings.shared_torso else encoded
        )

    def estimates(self, observations: Sequence[Array | Tensor]) -> Tensor:
        return self.policy_and_value(observations)[1]


class TeamActorCritic(DecentralizedNetwork):
    """An actor for each kind of member, and one critic that sees the whole team (MAPPO)."""

    Head, Member, is_stochastic = ActorSettings, Actor, True

    def build(self) -> None:
        super().build()
        view, settings = self.view, self.settings
        # With attention, the critic reads the members through their own encoders, and the overview is what is left.
        chosen = slice(view.kinds[-1].inputs.stop, None) if settings.attention else view.overview
        self.overview = Encoders(view, settings, chosen=chosen) if view.inputs[chosen] else None
        widths = [self.member(kind.members[0]).encoders.width for kind in view.kinds if settings.attention]
        self.poolings = nn.ModuleList(SetPooling(width, settings.layer_norm) for width in widths)
        members = len(widths) * SetPooling.width or len(view.spaces.members) * settings.memory_size * settings.memory
        self.critic = Critic(members + (self.overview.width if self.overview else 0), settings)

    def policy_and_value(self, observations: Sequence[Array | Tensor]) -> tuple[Tensor, Tensor]:
        """The actors' outputs, and the critic's values."""
        outputs, seen, settings = [], [], self.settings
        if self.overview and not (settings.attention or settings.memory):
            return self(observations), self.critic(self.overview([self.tensor(batch) for batch in observations]))
        for place, (actor, inputs) in enumerate(self.member_inputs(observations)):
            encoded = actor.encoders(inputs)
            outputs.append(actor.encoders.steer(actor.distribution(actor.torso(encoded)), inputs))
            members = encoded.unflatten(0, (-1, len(self.view.kinds[place].members)))
            if settings.attention:
                seen.append(self.poolings[place](members))
            else:  # What the members will do depends on their memories, and so does the return.
                seen.append(members[..., -settings.memory_size :].flatten(1))
        if self.overview:
            seen.append(self.overview([self.tensor(batch) for batch in observations]))
        return self.in_team_order(outputs), self.critic(torch.cat(seen, dim=1) if len(seen) > 1 else seen[0])

    def choose(self, observations: Sequence[Array | Tensor], legal: Array | Tensor) -> Tensor:
        return _likeliest(self, observations, legal)

    def estimates(self, observations: Sequence[Array | Tensor]) -> Tensor:
        return self.policy_and_value(observations)[1]


def _likeliest(network: Network, observations: Sequence[Array | Tensor], legal: Array | Tensor) -> Tensor:
    outputs, is_continuous = network(observations), network.view.codec.is_continuous
    choices = best_legal(outputs, network.tensor(legal))
    return torch.where(network.tensor(is_continuous), outputs[..., 0], choices) if is_continuous.any() else choices
