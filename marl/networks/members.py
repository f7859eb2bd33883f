"""Networks for a decentralized team, whose members each act on their own observation."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from marl.arrays import Array
from marl.compute.hardware import full_precision
from marl.networks.encoders import Encoders
from marl.networks.network import Network
from marl.pipeline.team_observation_spec import TeamObservationSpec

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

    def forward(self, observations: Sequence[Array | Tensor]) -> Tensor:
        """The members' outputs in the team's order, as [batch, parts, actions]."""
        outputs, widest = [], self.view.codec.mask_shape[-1]
        for kind, network in zip(self.view.kinds, self.by_kind, strict=True):
            own = network(observations[kind.inputs])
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
