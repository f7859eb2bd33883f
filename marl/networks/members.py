"""Networks for a decentralized team, whose members each act on their own observation."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from marl.arrays import Array
from marl.compute.hardware import full_precision
from marl.networks.encoders import Encoders
from marl.networks.memory import LastActions, Sequences
from marl.networks.network import Network
from marl.pipeline.team_observation_spec import MemberGroup, TeamObservationSpec

_MIXER_WIDTH, _HYPER_WIDTH = 32, 64


class DecentralizedNetwork(Network):
    """A network for each kind of member, which sees only that member's observation. Their values add up (VDN)."""

    Member: ClassVar[type[Network]] = Network
    view: TeamObservationSpec
    _order: Tensor

    def build(self) -> None:
        kinds, deciders = self.view.kinds, self.view.codec.deciders
        seeds = torch.randint(2**31, [len(kinds)]).tolist()
        self.by_kind = nn.ModuleList(
            self.Member(kind.view, self.settings, self.head_settings, seed)
            for kind, seed in zip(kinds, seeds, strict=True)
        )
        parts = np.concatenate([np.flatnonzero(deciders == member) for kind in kinds for member in kind.members])
        self.register_buffer("_order", torch.from_numpy(parts.argsort()), persistent=False)
        if self.settings.memory:  # The team's state is its members' states end to end, kind by kind.
            memories_before = (np.diff(deciders[parts], prepend=-1) != 0).cumsum()
            places = np.arange(len(parts)) + self.settings.memory_size * memories_before
            self.last_actions = LastActions(places[parts.argsort()], self.view.codec.is_continuous)
            self.state_size = int(places[-1]) + 1

    def forward(self, observations: Sequence[Array | Tensor]) -> Tensor:
        """The members' outputs in the team's order, as [batch, parts, actions]."""
        return self.in_team_order([network(inputs) for network, inputs in self.member_inputs(observations)])

    def member_inputs(self, observations: Sequence[Array | Tensor]) -> Iterator[tuple[Any, list[Tensor]]]:
        """The network of each kind of member, with those members' inputs as one batch."""
        inputs = [self.tensor(batch) for batch in observations]
        past = inputs[len(self.view.inputs) :]
        for kind, network, share in self._kinds():
            if len(past) > 1:
                own = self._sequences_of(kind, share, Sequences.of(past)).tensors
            else:
                own = [state[:, share].reshape(-1, network.state_size) for state in past if network.state_size]
            yield network, [*inputs[kind.inputs], *own]

    def advance(self, observations: Sequence[Tensor], state: Tensor) -> Tensor:
        """Each member's state follows that member's own turns."""
        states = []
        for kind, network, share in self._kinds():
            before = state[:, share].reshape(-1, network.state_size)
            after = network.advance(observations[kind.inputs], before)
            after = torch.lerp(before, after, self.acting(kind, observations).reshape(-1, 1))
            states.append(after.reshape(-1, share.stop - share.start))
        return torch.cat(states, dim=1)

    def acting(self, kind: MemberGroup, observations: Sequence[Tensor]) -> Tensor:
        """[batch, members]: 1 for each member of a kind who has a turn, and 0 for the others."""
        if self.view.spaces.share_frame:
            return torch.ones(observations[kind.inputs.start].shape[0], device=self.device).view(-1, len(kind.members))
        flags = observations[self.view.kinds[-1].inputs.stop][:, 0]
        return flags if len(self.view.kinds) == 1 else torch.stack([flags[:, own] for own in kind.members], dim=1)

    def in_team_order(self, by_kind: list[Tensor]) -> Tensor:
        """The outputs of each kind's network, as the team's."""
        outputs, widest = [], self.view.codec.mask_shape[-1]
        for kind, own in zip(self.view.kinds, by_kind, strict=True):
            own = own.reshape(-1, len(kind.members) * len(kind.view.codec.sizes), own.shape[-1])
            outputs.append(functional.pad(own, (0, widest - own.shape[-1])) if own.shape[-1] < widest else own)
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=1).index_select(1, self._order)

    def mix(self, values: Tensor, observations: Sequence[Tensor], legal: Tensor) -> Tensor:
        return (values * legal.any(dim=-1)).sum(dim=-1)

    def member(self, place: int) -> Network:
        return next(net for kind, net in zip(self.view.kinds, self.by_kind, strict=True) if place in kind.members)  # type: ignore[return-value]

    def calibrate(self, observations: Sequence[Array | Tensor]) -> None:
        for kind in self.view.kinds:
            self.member(kind.members[0]).calibrate(observations[kind.inputs])
        for part in self.children():
            if isinstance(part, Encoders):
                part.calibrate([self.tensor(batch) for batch in observations])
        self.is_new = False

    def _kinds(self) -> Iterator[tuple[MemberGroup, Any, slice]]:
        """Each kind of member, with its network and its share of the team's state."""
        end = 0
        for kind in self.view.kinds:
            network, start = self.member(kind.members[0]), end
            end += len(kind.members) * network.state_size
            yield kind, network, slice(start, end)

    def _sequences_of(self, kind: MemberGroup, share: slice, team: Sequences) -> Sequences:
        """A sequence for each member of a kind, from each of the team's."""
        count, (steps, sequences, _) = len(kind.members), team.states.shape
        shape = (steps, sequences * count, -1)
        return Sequences(
            team.states[..., share].reshape(shape),
            team.restarts.expand(-1, -1, count).reshape(shape),
            self.acting(kind, team.observations).reshape(shape),
            (count * team.rows[:, None] + torch.arange(count, device=self.device)).flatten(),
            team.observations[kind.inputs],
        )


class QMixNetwork(DecentralizedNetwork):
    """A decentralized network whose members' values are mixed by non-negative, state-dependent weights (QMIX)."""

    def build(self) -> None:
        super().build()
        self.overview = Encoders(self.view, self.settings, chosen=self.view.overview)
        self.hidden = nn.Sequential(nn.Linear(self.overview.width, 3 * _HYPER_WIDTH), nn.ReLU())
        self.first = nn.Linear(_HYPER_WIDTH, (len(self.view.codec.sizes) + 1) * _MIXER_WIDTH)
        self.second = nn.Linear(_HYPER_WIDTH, _MIXER_WIDTH)
        self.offset = nn.Linear(_HYPER_WIDTH, 1)

    def mix(self, values: Tensor, observations: Sequence[Tensor], legal: Tensor) -> Tensor:
        for_first, for_second, for_offset = self.hidden(self.overview(observations)).float().chunk(3, dim=1)
        with full_precision(values):
            first = self.first(for_first).unflatten(1, (-1, _MIXER_WIDTH))
            weighted = ((values * legal.any(dim=-1))[..., None] * first[:, 1:].abs()).sum(dim=1)
            mixed = functional.elu(weighted + first[:, 0]) * self.second(for_second).abs()
            return mixed.sum(dim=1) + self.offset(for_offset)[:, 0]
