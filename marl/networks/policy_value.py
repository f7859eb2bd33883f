"""The network that guides search."""

from collections.abc import Sequence

from torch import Tensor

from marl.arrays import Array
from marl.compute.hardware import full_precision
from marl.networks.actor import Actor, ActorSettings
from marl.networks.dense import Dense


class PolicyValueSettings(ActorSettings):
    """What search needs to know of a network."""

    players: int = 2
    discount: float = 1.0
    play_simulations: int = 0


class PolicyValueNetwork(Actor):
    """An actor that also estimates every agent's return: the mover's first, and then the others' in their order."""

    Head = PolicyValueSettings
    head_settings: PolicyValueSettings

    def build(self) -> None:
        super().build()
        self.returns = Dense(self.last.weight.shape[1], self.head_settings.players)
        self.returns.shrink(0.01)

    def policy_and_values(self, observations: Sequence[Array | Tensor]) -> tuple[Tensor, Tensor]:
        """The logits, and the values as [batch, agents]."""
        features = self.torso(self.encoders([self.tensor(batch) for batch in observations]))
        with full_precision(features):
            return self.distribution(features), self.returns(features.float())

    def estimates(self, observations: Sequence[Array | Tensor]) -> Tensor:
        return self.policy_and_values(observations)[1][:, 0]
