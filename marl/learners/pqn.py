"""PQN (Gallici et al. 2024): Q(lambda) on short parallel rollouts, with no replay and no target network."""

from collections import deque
from typing import Any

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from marl.learners.base import Context, Workload
from marl.learners.losses import lambda_returns, pick, td_losses
from marl.learners.optimizer import LossOutput
from marl.learners.q_learner import QLearner, QSettings
from marl.networks.head import best_legal
from marl.replay.rollout import Rollout, in_batches
from marl.replay.steps import StepIndices
from marl.settings import Share


class PQNSettings(QSettings):
    """Q(lambda) on fresh rollouts. It relies on `network.layer_norm` to stay stable."""

    rollout_steps: PositiveInt = 32
    """Env steps of each copy in a rollout."""
    epochs: PositiveInt = 2
    """Passes over a rollout."""
    trace_decay: Share = 0.65
    """Lambda: 0 gives one-step targets, and 1 the rollout's whole return."""


class PQN(QLearner):
    """Q(lambda) on fresh parallel rollouts, with no replay and no target network.

    A rollout's updates are spread over the steps of the next one, so that learning overlaps with playing.
    """

    Settings = PQNSettings
    settings: PQNSettings

    def __init__(self, settings: PQNSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._fresh: list[StepIndices] = []
        self._batches: deque[tuple[StepIndices, Tensor]] = deque()
        self._steps_left = settings.rollout_steps + 1  # A step's decisions come in after its `learn`.
        self._step = self.optimizer.update_function(self._loss, self.is_built_in)

    @classmethod
    def suggest(cls, workload: Workload) -> dict[str, Any]:
        """Shorter rollouts for a small budget, so that there are still enough of them."""
        return super().suggest(workload) | {"rollout_steps": int(np.clip(workload.steps // 5000, 4, 32))}

    @classmethod
    def history(cls, settings: PQNSettings, copies: int) -> int:
        """Two rollouts, in which every step may end an episode and so add two observations."""
        return 4 * (settings.rollout_steps + 1)

    def observe(self, decisions: StepIndices) -> None:
        """Add decisions to the rollout."""
        super().observe(decisions)
        self._fresh.append(decisions)

    def learn(self) -> None:
        """Close the rollout when it is full, and fit this step's share of its batches."""
        self._steps_left -= 1
        if not self._steps_left:
            self._steps_left = self.settings.rollout_steps
            if self._fresh:
                self._plan_batches(Rollout(self._fresh))
                self._fresh = []
        for _ in range(-(-len(self._batches) // self._steps_left)):
            (decisions, targets), tensor = self._batches.popleft(), self.network.tensor
            self._step([*map(tensor, self.reader.inputs(decisions))], tensor(self.buffer.actions(decisions)), targets)

    def state(self) -> dict[str, Any]:
        """A Q-learner's state, the rollout being collected, and the minibatches still to fit."""
        batches = [[vars(decisions), targets.clone()] for decisions, targets in self._batches]
        return super().state() | {
            "fresh": [*map(vars, self._fresh)],
            "batches": batches,
            "steps_left": self._steps_left,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Restore what `state` saved."""
        super().restore(state)
        if not self.buffer.is_empty:
            self._fresh, self._steps_left = [StepIndices(**piece) for piece in state["fresh"]], state["steps_left"]
            self._batches += [(StepIndices(**rows), self.network.tensor(targets)) for rows, targets in state["batches"]]

    def _loss(self, seen: list[Tensor], actions: Tensor, targets: Tensor) -> LossOutput:
        with self.optimizer.autocast(), self.network.learning():
            values = pick(self.network(seen), actions)
        return LossOutput(td_losses(values, targets, self.settings.huber).mean(), {"value": values.detach().mean()})

    def _plan_batches(self, rollout: Rollout) -> None:
        settings, decisions = self.settings, rollout.decisions
        ahead = self.buffer.look_ahead(decisions, 1, settings.discount)
        if self.network.is_new:
            sample = self.rng.integers(len(decisions), size=settings.batch_size)
            self.network.calibrate(self.buffer.observations(decisions[sample]))
        values = [
            self._best_values(ahead.later[rows]) for rows in in_batches(np.arange(len(decisions)), settings.batch_size)
        ]
        next_values = torch.cat(values).cpu().numpy()
        rewards = self.centered(ahead.rewards, ahead.discounts)
        targets = lambda_returns(rewards, ahead.discounts, next_values, rollout.continues, settings.trace_decay)
        for _ in range(settings.epochs):
            for rows in in_batches(self.reader.shuffled(len(decisions), self.rng), settings.batch_size):
                self._batches.append((decisions[rows], self.network.tensor(targets[rows])))

    def _best_values(self, indices: StepIndices) -> Tensor:
        with torch.no_grad(), self.optimizer.autocast():
            scores = self.network(self.reader.inputs(indices))
        return pick(scores, best_legal(scores, self.network.tensor(self.buffer.masks(indices))))
