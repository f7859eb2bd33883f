"""Magnetic mirror descent (Sokota et al. 2023), with the moving magnet of NashPG (Yu et al. 2025)."""

from copy import deepcopy
from math import exp, log
from typing import Any

import numpy as np
import torch
from pydantic import Field

from marl.arrays import Array
from marl.learners.base import Context, Workload
from marl.learners.ppo import PPO, PPOSettings
from marl.learners.transforms import WholeBatch

_LAG = 20_000  # In env steps. A magnet that is closer does not damp the cycles, and a slower one holds learning up.
_UPDATES = 2500  # A larger budget is spent on larger batches, since noise is then the limit.
_LARGEST_LOG_RATIO = log(100)


class MMDSettings(PPOSettings):
    """PPO's settings, and the regularization. Its weights are in standard deviations of the returns."""

    entropy_start: float = Field(0.1, gt=0)
    """The weight of the policy's entropy at the start. It falls geometrically over the budget."""
    entropy_end: float = Field(0.02, gt=0)
    """The weight of the policy's entropy at the end."""
    log_barrier: float = Field(0.0, ge=0)
    """The weight of the legal actions' mean log-probability, as a multiple of the entropy's. Under entropy alone a bad
    move becomes so rare that the reply to it is never learned."""
    magnet_weight: float = Field(0.5, ge=0)
    """The weight of the KL divergence from the magnet, which is a moving average of the policy's weights."""
    magnet_lag: float = Field(0.03, gt=0)
    """How far the magnet trails the policy, as a share of the budget."""


def regularized(advantages: Array, log_probs: Array, magnet_log_probs: Array, entropy: float, pull: float) -> Array:
    """Advantages whose policy gradient also raises the entropy and lowers the KL divergence from the magnet."""
    assert advantages.shape == log_probs.shape == magnet_log_probs.shape
    return advantages - entropy * log_probs - pull * (log_probs - magnet_log_probs)


def log_barrier(log_probs: Array, legal: Array) -> Array:
    """Advantages whose policy gradient raises the mean log-probability of all `legal` actions [batch, parts, choices].

    They are the ratios of the uniform policy's probability to that of the action taken (Agarwal et al. 2021).
    """
    uniform = -np.log(legal.sum(axis=2).clip(min=1), dtype=np.float32).sum(axis=1)
    assert uniform.shape == log_probs.shape
    return np.exp(np.minimum(uniform - log_probs, _LARGEST_LOG_RATIO))


class MMD(PPO):
    """Regularized self-play for hidden information and simultaneous moves: PPO that settles on a mixed strategy."""

    Settings = MMDSettings
    settings: MMDSettings

    def __init__(self, settings: MMDSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._clock, self._moved_at = context.clock, 0.0
        self.magnet = deepcopy(self.network, {id(context.view): context.view}).requires_grad_(False)

    @classmethod
    def suggest(cls, workload: Workload) -> dict[str, Any]:
        """One pass over large batches, with no momentum and a falling step size, so that play does not go in cycles."""
        batch_size = 4 * workload.batch_size
        growth = int(np.clip(workload.steps // (_UPDATES * batch_size), 1, 4))
        return super().suggest(workload) | {
            "discount": 1.0 if workload.own_turns <= 20 else workload.discount,
            "entropy_bonus": 0.0,
            "rollout_steps": growth * int(np.clip(2 * workload.own_turns, 8, 64)),
            "log_barrier": round(float(np.clip(workload.own_turns - 1, 0, 1)), 1),  # Few turns leave little unvisited.
            "magnet_lag": min(_LAG / workload.steps, 0.15),
            "trace_decay": 0.8,
            "epochs": 1,
            "batch_size": growth * batch_size,
            "optimizer": "rmsprop",
            "optimizer_epsilon": 1e-8,
            "learning_rate": round(1e-3 * growth**0.5, 4),
            "learning_rate_decay": 1.0,
        }

    def estimate(self, batch: WholeBatch) -> tuple[Array, Array]:
        """PPO's advantages with the regularization added, and its targets for the critic as they are."""
        settings, progress = self.settings, min(self._clock.progress, 1)
        self._move_magnet(1 - exp(-abs(progress - self._moved_at) / settings.magnet_lag) if self.updates else 1.0)
        self._moved_at = progress
        advantages, targets = super().estimate(batch)
        entropy = settings.entropy_start * (settings.entropy_end / settings.entropy_start) ** progress
        scale, log_probs = float(targets.std()), self._old_log_probs[batch._decisions].sum(axis=1)
        if not self._codec.is_continuous.any():  # A Gaussian has no uniform policy to stay near.
            ratios = log_barrier(log_probs, self._by_part(self.buffer.masks(batch._decisions)))
            advantages = advantages + scale * entropy * settings.log_barrier * ratios
        weights = scale * entropy, scale * settings.magnet_weight
        return regularized(advantages, log_probs, self._magnet_log_probs(batch), *weights), targets

    def state(self) -> dict[str, Any]:
        """PPO's state, and the magnet."""
        return super().state() | {"magnet": self.magnet.state_dict(), "moved_at": self._moved_at}

    def restore(self, state: dict[str, Any]) -> None:
        """Restore what `state` saved."""
        super().restore(state)
        self.magnet.take_weights(state["magnet"])
        self._moved_at = state["moved_at"]

    @torch.no_grad()
    def _move_magnet(self, share: float) -> None:
        for own, live in zip(self.magnet.parameters(), self.network.parameters(), strict=True):
            own.lerp_(live, share)
        for kept, current in zip(self.magnet.buffers(), self.network.buffers(), strict=True):
            kept.copy_(current)

    @torch.no_grad()
    def _magnet_log_probs(self, batch: WholeBatch) -> Array:
        log_probs, tensor = [], self.network.tensor
        for rows in np.array_split(np.arange(len(batch)), -(-len(batch) // self.settings.batch_size)):
            decisions = batch._decisions[rows]
            outputs = self._by_part(self.magnet(self.reader.inputs(decisions)))
            legal = tensor(self._by_part(self.buffer.masks(decisions)))
            log_probs.append(self._assess(outputs, legal, tensor(batch.actions[rows]).reshape(legal.shape[:2]))[0])
        return torch.cat(log_probs).sum(dim=1).cpu().numpy()
