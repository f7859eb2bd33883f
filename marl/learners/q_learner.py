"""What learners of action values share: the network, its optimizer, epsilon-greedy acting, and their state."""

from typing import Any, ClassVar

import numpy as np
import torch

from marl.arrays import Array, derive_seed
from marl.learners.base import Context, Learner, LearnerSettings, Workload
from marl.learners.descent import Descent
from marl.networks.network import Network
from marl.policies.policy import GreedyPolicy, RandomPolicy, Turn
from marl.replay.streams import Moments
from marl.settings import Count, Share

_HANDICAP_PER_REWARD, _LARGEST_HANDICAP = 0.001, 0.9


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
    handicap: bool = False
    """Raise the chance for an agent that keeps out-earning the others, so that they do not just learn to hide."""
    epsilon_steps: Count = 0
    """Env steps over which the chance falls linearly; 0 for a quarter of the budget."""


class QLearner(Learner):
    """A subclass decides which decisions to fit, when, and toward which targets."""

    Network: ClassVar[type[Network]] = Network

    def __init__(self, settings: QSettings, context: Context, exploration_starts: int = 0) -> None:
        self.settings, self.streams, self.clock, self.copies = settings, context.streams, context.clock, context.copies
        head = self.Network.Head(**settings.model_dump(include=set(self.Network.Head.model_fields)))
        self.network = self.Network(context.view, context.network, head, context.seed).to(context.device)
        self.descent = Descent(self.network, settings, context)
        self._greedy, self._random = GreedyPolicy(self.network), RandomPolicy(derive_seed(context.seed, "draws"))
        self.rng = self._random.rng
        self.noise = torch.Generator(context.device).manual_seed(derive_seed(context.seed, "noise", self.clock.step))
        low, high = settings.epsilon_end, settings.epsilon_high
        seats = context.copies * len(context.streams.views)
        spread = np.geomspace(max(low, 1e-4), high, seats) if high > low else np.full(seats, low)
        self._handicaps = np.zeros(len(context.streams.views))
        self._final_epsilons, self._exploration_starts = self.rng.permutation(spread), exploration_starts

    @classmethod
    def suggest(cls, workload: Workload) -> dict[str, Any]:
        """Seats explore by different amounts. In a contest the wildest are weak, varied opponents for the rest."""
        spread = (0.03, 0.9) if workload.is_contest else (0.01, 0.3)
        is_brawl = workload.is_contest and workload.acting_seats > 1 and workload.own_turns > 100
        return super().suggest(workload) | {"epsilon_end": spread[0], "epsilon_high": spread[1], "handicap": is_brawl}

    @property
    def updates(self) -> int:
        """Gradient steps so far."""
        return self.descent.updates

    def epsilons(self) -> Array:
        """Each seat's chance of a random action now."""
        steps, elapsed = self.settings.epsilon_steps, max(self.clock.step - self._exploration_starts, 0)
        fallen = min(elapsed / steps if steps else 4 * self.clock.progress, 1)
        epsilons = (1 - fallen) * self.settings.epsilon_start + fallen * self._final_epsilons
        return epsilons + (1 - epsilons) * np.tile(self._handicaps, self.copies)

    def act(self, turn: Turn) -> Array:
        """Epsilon-greedy legal actions."""
        if self.settings.handicap:
            self._adjust_handicaps(turn.moments)
        explores = self.rng.random(len(turn.moments)) < self.epsilons()[turn.moments.seats]
        with self.network.exploring(self.noise):
            chosen = self.choose(turn)
        actions = np.where(explores, self._random.act(turn), chosen)
        self.note_strays(turn.moments[actions != chosen])
        return actions

    def note_strays(self, moments: Moments) -> None:
        """Hear where epsilon overruled the policy."""

    def choose(self, turn: Turn) -> Array:
        """The actions for seats that do not act at random."""
        return self._greedy.act(turn)

    def _adjust_handicaps(self, moments: Moments) -> None:
        agents = len(self._handicaps)
        earned = np.bincount(moments.seats % agents, self.streams.rewards(moments), minlength=agents)
        raised = self._handicaps + _HANDICAP_PER_REWARD * earned
        self._handicaps = np.minimum(raised - raised.min(), _LARGEST_HANDICAP)

    def metrics(self) -> dict[str, float]:
        """The mean loss, value and epsilon."""
        return self.descent.metrics() | {"epsilon": float(self.epsilons().mean())}

    def state(self) -> dict[str, Any]:
        """The weights, the optimizer and the generator."""
        return {
            "weights": self.network.state_dict(),
            "is_new": self.network.is_new,
            "descent": self.descent.state(),
            "handicaps": self._handicaps.tolist(),
            "rng": self.rng.bit_generator.state,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Take up `state`."""
        self.network.take_weights(state["weights"])
        self.network.is_new = state["is_new"]
        self._handicaps = np.array(state["handicaps"])
        self.descent.restore(state["descent"])
        self.rng.bit_generator.state = state["rng"]
