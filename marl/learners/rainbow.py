"""Rainbow (Hessel et al. 2018)."""

from pydantic import NonNegativeInt, PositiveInt

from marl.learners.dqn import DQN, DQNSettings
from marl.settings import Share


class RainbowSettings(DQNSettings):
    """DQN's settings, with other defaults for these."""

    double: bool = True
    dueling: bool = True
    n_step: PositiveInt = 3
    prioritized: bool = True
    atoms: NonNegativeInt = 51
    noisy: bool = True
    epsilon_start: Share = 1.0  # Epsilon only fills the first replay. After that, the noise explores.
    epsilon_end: Share = 0.0
    epsilon_high: Share = 0.0


class Rainbow(DQN):
    """DQN with double, dueling, n-step, priorities, C51 and noisy nets all switched on."""

    Settings = RainbowSettings
