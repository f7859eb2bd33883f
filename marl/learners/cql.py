"""Conservative Q-learning (Kumar et al. 2020), in its form for discrete actions."""

import torch
from pydantic import Field
from torch import Tensor

from marl.learners.dqn import DQN, DQNSettings
from marl.learners.losses import mean_of_branches, pick, weighted_loss
from marl.learners.optimizer import LossOutput
from marl.replay.batch import Batch


def conservative_gaps(values: Tensor, legal: Tensor, actions: Tensor) -> Tensor:
    """The soft maximum of the legal actions' values, less the value of the recorded action, which counts as legal."""
    taken = actions[..., None] == torch.arange(legal.shape[-1], device=legal.device)
    return torch.where(legal | taken, values, -torch.inf).logsumexp(dim=-1) - pick(values, actions)


class CQLSettings(DQNSettings):
    """DQN's settings, and one more."""

    conservative_weight: float = Field(0.1, ge=0)
    """Alpha: how hard the values of actions that the recording lacks are pushed down. 0 is DQN, and a large weight
    comes close to cloning."""


class CQL(DQN):
    """Conservative Q-learning: DQN on recorded play, which distrusts the actions that were not taken."""

    Settings, online_algo = CQLSettings, "dqn"
    settings: CQLSettings

    def loss(self, batch: Batch, weights: Tensor | None) -> LossOutput:
        """DQN's loss, plus the weighted gap."""
        usual = super().loss(batch, weights)
        with self.optimizer.autocast(), self.network.learning():
            gaps = conservative_gaps(self.network.values(self.network(batch.observations)), batch.legal, batch.actions)
        gap = weighted_loss(mean_of_branches(gaps, batch.legal) if self._is_branched else gaps, weights)
        loss = usual.loss + self.settings.conservative_weight * gap
        return LossOutput(loss, usual.figures | {"gap": gap}, usual.errors)
