"""What learners of action values share: the network, epsilon-greedy acting, and a step toward targets."""

from typing import Any

import numpy as np
from torch import Tensor

from marl.arrays import Array, derive_seed
from marl.learners.base import Context, Learner, LearnerSettings
from marl.learners.descent import Descent
from marl.learners.losses import pick, td_loss
from marl.networks.network import HeadSettings, Network
from marl.policies.policy import GreedyPolicy, RandomPolicy, Turn
from marl.replay.streams import Moments
from marl.settings import Count, Share


class QSettings(LearnerSettings):
    """Settings of the learners of action values."""

    dueling: bool = True
    """Split action values into a state value and advantages."""
    huber: bool = False
    """Use the Huber loss. It steadies clipped rewards, but bends values toward the median of noisy ones."""
    epsilon_start: Share = 1.0
    """The chance of a random action at first."""
    epsilon_end: Share = 0.01
    """The chance of a random action after `epsilon_steps`."""
    epsilon_high: Share = 0.0
    """If above `epsilon_end`, each seat ends at its own chance, spread geometrically between the two."""
    epsilon_steps: Count = 0
    """Env steps over which the chance falls linearly; 0 for a quarter of the budget."""


class QLearner(Learner):
    """A subclass decides which decisions to fit, when, and toward which targets."""

    def __init__(self, settings: QSettings, context: Context) -> None:
        self._settings, self.streams, self.clock = settings, context.streams, context.clock
        head = HeadSettings(dueling=settings.dueling)
        self.network = Network(context.view, context.network, head, context.seed).to(context.device)
        self.descent = Descent(self.network, settings, context)
        self._greedy, self._random = GreedyPolicy(self.network), RandomPolicy(derive_seed(context.seed, "draws"))
        self.rng = self._random.rng
        low, high = settings.epsilon_end, settings.epsilon_high
        seats = context.copies * len(context.streams.views)
        spread = np.geomspace(max(low, 1e-4), high, seats) if high > low else np.full(seats, low)
        self._final_epsilons = self.rng.permutation(spread)

    @property
    def updates(self) -> int:
        """Gradient steps so far."""
        return self.descent.updates

    def epsilons(self) -> Array:
        """Each seat's chance of a random action now."""
        steps = self._settings.epsilon_steps
        fallen = min(self.clock.step / steps if steps else 4 * self.clock.progress, 1)
        return (1 - fallen) * self._settings.epsilon_start + fallen * self._final_epsilons

    def act(self, turn: Turn) -> Array:
        """Epsilon-greedy legal actions."""
        explores = self.rng.random(len(turn.moments)) < self.epsilons()[turn.moments.seats]
        return np.where(explores, self._random.act(turn), self._greedy.act(turn))

    def fit(self, decisions: Moments, targets: Tensor) -> None:
        """One update of the decisions' values toward `targets`."""
        with self.descent.autocast(), self.network.learning():
            scores = self.network(self.streams.observations(decisions))
        values = pick(scores, self.network.tensor(self.streams.actions(decisions)))
        self.descent.step(td_loss(values, targets, self._settings.huber), value=values.detach().mean())

    def metrics(self) -> dict[str, float]:
        """The mean loss, value and epsilon."""
        return self.descent.metrics() | {"epsilon": float(self.epsilons().mean())}

    def state(self) -> dict[str, Any]:
        """The weights, the optimizer and the generator."""
        return {
            "weights": self.network.state_dict(),
            "descent": self.descent.state(),
            "rng": self.rng.bit_generator.state,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Take up `state`."""
        self.network.take_weights(state["weights"])
        self.descent.restore(state["descent"])
        self.rng.bit_generator.state = state["rng"]
