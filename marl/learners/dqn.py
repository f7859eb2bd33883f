"""DQN (Mnih et al. 2015), with double Q-learning, a dueling head and n-step returns as settings."""

import copy
from typing import Any, Literal

import torch
from pydantic import PositiveInt

from marl.learners.base import Context
from marl.learners.losses import greedy_value
from marl.learners.q_learner import QLearner, QSettings
from marl.networks.network import Network
from marl.replay.streams import Moments
from marl.replay.uniform import UniformReplay
from marl.settings import Count, PositiveCount


class DQNSettings(QSettings):
    """Q-learning from replay, toward a target network."""

    algo: Literal["dqn"] = "dqn"
    """The algorithm."""
    double: bool = True
    """Let the online network choose the action that the target network values."""
    n_step: PositiveInt = 3
    """An agent's own turns whose rewards are summed before bootstrapping."""
    replay_steps: PositiveCount = 200_000
    """Env steps that replay holds, for all seats. An episode's last observation takes the room of one."""
    learning_starts: Count = 1000
    """Env steps before the first update. Replay is refilled for as long after a resume."""
    update_every: PositiveCount = 32
    """Env steps between rounds of updates."""
    updates: PositiveInt = 1
    """Updates of each policy in a round."""
    target_every: PositiveCount = 3200
    """Env steps between copies to the target network."""


class DQN(QLearner):
    """Updates follow the env-step clock exactly, however many copies step at once."""

    Settings = DQNSettings

    def __init__(self, settings: DQNSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.settings = settings
        self.replay = UniformReplay(self.streams, self.rng)
        self.target = copy.deepcopy(self.network).requires_grad_(False)
        self._last_round = self._last_copy = settings.learning_starts

    @classmethod
    def history(cls, settings: DQNSettings, copies: int) -> int:
        """Each copy's share of the replay."""
        return -(-settings.replay_steps // copies)

    def observe(self, decisions: Moments) -> None:
        """Add decisions to the replay."""
        self.replay.add(decisions)

    def learn(self) -> None:
        """Play the rounds of updates that are due. A round with nothing in replay is skipped."""
        settings = self.settings
        while self._last_round + settings.update_every <= self.clock.step:
            self._last_round += settings.update_every
            if self._last_round // settings.target_every > self._last_copy // settings.target_every:
                self.target.take_weights(self.network.state_dict())
                self._last_copy = self._last_round
            for _ in range(settings.updates if self.replay else 0):
                self._update(self.replay.sample(settings.batch_size))

    def _update(self, decisions: Moments) -> None:
        tensor = self.network.tensor
        ahead = self.streams.look_ahead(decisions, self.settings.n_step, self.settings.discount)
        later, legal = self.streams.observations(ahead.later), tensor(self.streams.masks(ahead.later))
        with torch.no_grad(), self.descent.autocast():
            value = greedy_value(self.target(later), legal, self.network(later) if self.settings.double else None)
        self.fit(decisions, tensor(ahead.rewards) + tensor(ahead.discounts) * value)

    def start_from(self, network: Network) -> None:
        """Begin with these weights, in the target network too."""
        super().start_from(network)
        self.target.take_weights(network.state_dict())

    def state(self) -> dict[str, Any]:
        """The target network too. Replay is not saved."""
        return super().state() | {"target": self.target.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        """Take up `state`, and wait for replay to refill."""
        super().restore(state)
        self.target.take_weights(state["target"])
        self._last_round = self._last_copy = self.clock.step + self.settings.learning_starts
