"""Behaviour cloning (Pomerleau 1991)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl.arrays import Array, derive_seed
from marl.learners.base import Context, Learner, LearnerSettings
from marl.learners.optimizer import LossOutput, Optimizer
from marl.learners.ppo import PPO
from marl.networks import distributions
from marl.networks.actor import ActorCritic, ActorSettings
from marl.policies.policy import SamplingPolicy, Turn
from marl.replay.steps import StepIndices
from marl.replay.uniform import UniformReplay


def cloning_losses(outputs: Tensor, legal: Tensor, actions: Tensor, is_continuous: Tensor | None) -> Tensor:
    """The negative log-likelihood of each recorded action [batch, parts], which counts as legal whatever the mask."""
    taken = actions[..., None] == torch.arange(legal.shape[-1], device=legal.device)
    return -distributions.log_probabilities(outputs, legal | taken, actions, is_continuous)[0].sum(dim=-1)


class BCSettings(LearnerSettings):
    """Maximum likelihood of the recorded actions."""

    shared_torso: bool = False
    """As in `ppo`, whose network this is. Its critic is left untrained."""


class BC(Learner):
    """Behaviour cloning: imitates the actions in recorded play, whether discrete, composite or continuous."""

    Settings, Network, online_algo = BCSettings, ActorCritic, "ppo"
    forms, network_settings, takes_continuous, uses_replay = PPO.forms, PPO.network_settings, True, True

    def __init__(self, settings: BCSettings, context: Context) -> None:
        self.settings, self.buffer, self._copies = settings, context.buffer, context.copies
        head, codec = ActorSettings(shared_torso=settings.shared_torso), context.view.codec
        self.network = self.Network(context.view, context.network, head, context.seed).to(context.device)
        self.optimizer = Optimizer(self.network, settings, context)
        self.rng = np.random.default_rng(derive_seed(context.seed, "draws"))
        self.replay = UniformReplay(self.buffer, self.rng)
        self._is_continuous = self.network.tensor(codec.is_continuous) if codec.is_continuous.any() else None
        self._step = self.optimizer.update_function(self._loss, self.is_built_in)

    @classmethod
    def history(cls, settings: BCSettings, copies: int) -> int:
        """None of its own, since the buffer is sized for the recording."""
        return 0

    @property
    def updates(self) -> int:
        """Gradient steps so far."""
        return self.optimizer.updates

    def act(self, turn: Turn) -> Array:
        """Sample from the policy."""
        return SamplingPolicy(self.network, 0.0, self.rng).act(turn)

    def observe(self, decisions: StepIndices) -> None:
        """Add recorded decisions to the replay."""
        self.replay.add(decisions)

    def learn(self) -> None:
        """One update for each step that the clock has moved."""
        buffer, tensor = self.buffer, self.network.tensor
        for _ in range(self._copies):
            decisions = self.replay.sample(self.settings.batch_size)
            seen = [*map(tensor, buffer.inputs(decisions))]
            if self.network.is_new:
                self.network.calibrate(seen)
            actions = buffer.actions(decisions).reshape(len(decisions), -1)
            self._step(seen, tensor(buffer.masks(decisions).reshape(*actions.shape, -1)), tensor(actions))

    def metrics(self) -> dict[str, float]:
        """The mean loss."""
        return self.optimizer.metrics()

    def state(self) -> dict[str, Any]:
        """The weights, the optimizer, the generator and the replay's index."""
        return self.optimizer.state() | {"rng": self.rng.bit_generator.state, "replay": self.replay.state()}

    def restore(self, state: dict[str, Any]) -> None:
        """Restore what `state` saved."""
        self.optimizer.restore(state)
        self.rng.bit_generator.state = state["rng"]
        if not self.buffer.is_empty:
            self.replay.restore(state["replay"])

    def _loss(self, seen: list[Tensor], legal: Tensor, actions: Tensor) -> LossOutput:
        with self.optimizer.autocast(), self.network.learning():
            outputs = self.network(seen).reshape(legal.shape)
        return LossOutput(cloning_losses(outputs, legal, actions, self._is_continuous).mean(), {})
