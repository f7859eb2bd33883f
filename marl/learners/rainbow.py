"""Rainbow (Hessel et al. 2018)."""

from typing import Any

from marl.learners.base import Workload
from marl.learners.dqn import DQN


class Rainbow(DQN):
    """DQN with double, dueling, n-step, priorities, C51 and noisy nets all switched on."""

    @classmethod
    def suggest(cls, workload: Workload) -> dict[str, Any]:
        """Every extension. Epsilon only fills the first replay, and then the noise explores."""
        extensions = {"double": True, "dueling": True, "prioritized": True, "atoms": 51, "noisy": True}
        return super().suggest(workload) | extensions | {"epsilon_end": 0.0, "epsilon_high": 0.0}
