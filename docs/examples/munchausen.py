"""Munchausen DQN (Vieillard et al. 2020)."""

import torch
from pydantic import Field

from marl.learners.dqn import DQN, DQNSettings
from marl.learners.losses import pick


class MunchausenSettings(DQNSettings):
    """DQN's settings, and three more. Each becomes `--set learner.NAME=...`."""

    temperature: float = Field(0.03, gt=0)
    bonus_scale: float = Field(0.9, ge=0, le=1)
    lowest_bonus: float = Field(-1.0, le=0)
    n_step: int = Field(1, ge=1, le=1)  # The bonus belongs to every step, so the target spans just one.
    atoms: int = Field(0, ge=0, le=0)


def soft_values(values, legal, temperature):
    """The soft maximum over the legal actions."""
    return temperature * (values / temperature).masked_fill(~legal, -torch.inf).logsumexp(dim=-1)


def munchausen_targets(values, next_values, batch, settings):
    """The reward, plus the scaled log-probability of the action taken, plus the soft value of what follows."""
    log_policy = pick(values, batch.actions) - soft_values(values, batch.legal, settings.temperature)
    bonus = settings.bonus_scale * log_policy.clamp(min=settings.lowest_bonus)
    return batch.rewards + bonus + batch.discounts * soft_values(next_values, batch.next_legal, settings.temperature)


class Munchausen(DQN):
    """DQN that adds its own log-policy to the reward."""

    Settings = MunchausenSettings

    def targets(self, batch):
        """Both kinds of values come from the target network."""
        values, next_values = self.target(batch.observations), self.target(batch.next_observations)
        return munchausen_targets(values, next_values, batch, self.settings)
