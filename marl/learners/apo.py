"""Average-reward PPO (Ma et al. 2021)."""

from typing import Any

from pydantic import Field

from marl.arrays import Array
from marl.learners.base import Context, Workload
from marl.learners.ppo import PPO, PPOSettings
from marl.learners.transforms import WholeBatch
from marl.settings import Share


class APOSettings(PPOSettings):
    """PPO's settings, with no discount."""

    discount: float = Field(1.0, ge=1, le=1)
    """Always 1."""
    trace_decay: Share = 0.99
    """With no discount, this alone decides how far credit reaches before the critic has learned."""
    rate_step: float = Field(0.1, gt=0, le=1)
    """How far the reward rate and the mean value move toward those of each batch; 1 takes the batch's own."""
    value_constraint: Share = 0.1
    """How much of the mean value is taken off the critic's targets, which keeps values from drifting."""


class APO(PPO):
    """PPO for the average reward of each step, with no discount. It suits envs that never end."""

    Settings = APOSettings
    settings: APOSettings

    def __init__(self, settings: APOSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.reward_rate = self.mean_value = 0.0
        self.transforms.append(("of apo", self._subtract_rate))

    @classmethod
    def suggest(cls, workload: Workload) -> dict[str, Any]:
        """Long rollouts, so that a late reward is seen before the policy has settled for an early one."""
        return super().suggest(workload) | {"discount": 1.0, "rollout_steps": min(max(workload.steps // 300, 32), 128)}

    def _subtract_rate(self, batch: WholeBatch) -> None:
        step = self.settings.rate_step if self.updates else 1.0  # The first batch is all that is known.
        self.reward_rate += step * (float(batch.rewards.mean()) - self.reward_rate)
        self.mean_value += step * (float(batch.values.mean()) - self.mean_value)
        batch.rewards -= self.reward_rate

    def estimate(self, batch: WholeBatch) -> tuple[Array, Array]:
        """PPO's advantages, and targets that are pulled toward a mean value of 0."""
        advantages, targets = super().estimate(batch)
        return advantages, targets - self.settings.value_constraint * self.mean_value

    def metrics(self) -> dict[str, float]:
        """PPO's metrics, and the reward rate in the env's own units."""
        return super().metrics() | {"reward_rate": self.reward_rate / self.network.view.pipeline.reward_scale}

    def state(self) -> dict[str, Any]:
        """PPO's state, the reward rate and the mean value."""
        return super().state() | {"reward_rate": self.reward_rate, "mean_value": self.mean_value}

    def restore(self, state: dict[str, Any]) -> None:
        """Restore what `state` saved."""
        super().restore(state)
        self.reward_rate, self.mean_value = state["reward_rate"], state["mean_value"]
