"""What learners of action values share: the network, its optimizer, epsilon-greedy acting, and their state."""

from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt, model_validator

from marl.arrays import Array, derive_seed
from marl.learners.base import Context, Learner, LearnerSettings, Workload
from marl.learners.losses import centered
from marl.learners.memory import InputReader
from marl.learners.optimizer import Optimizer
from marl.networks.head import best_legal
from marl.networks.network import Network
from marl.policies.policy import GreedyPolicy, RandomPolicy, Turn, for_acting
from marl.replay.steps import StepIndices
from marl.settings import Count, Share

_HANDICAP_PER_REWARD, _LARGEST_HANDICAP = 0.001, 0.9
_GOLDEN_RATIO = 0.618034
_REWARD_RATE_SPAN = 20_000  # In decisions.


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
    temperatures: tuple[NonNegativeFloat, NonNegativeFloat] = (0.0, 0.0)
    """Boltzmann exploration: each seat draws actions by their values, at its own temperature between these two, in
    rewards after scaling. Unlike epsilon, it seldom takes an action that is known to be fatal. Zeros for none.
    An ensemble explores by its heads instead."""
    handicap: bool = False
    """Raise the chance for an agent that keeps out-earning the others, so that they do not just learn to hide."""
    epsilon_steps: Count = 0
    """Env steps over which the chance falls linearly; 0 for a quarter of the budget."""
    center_rewards: bool = False
    """Learn values less the mean reward for each step (Naik et al. 2024). It helps where the discount is near 1."""
    sequence_length: PositiveInt = 16
    """The consecutive turns that are learned from together, with `network.memory` or lambda-returns from replay."""

    @model_validator(mode="after")
    def _check_centering(self) -> Self:
        if self.center_rewards and self.discount == 1:
            raise ValueError("learner.center_rewards needs a learner.discount below 1")
        return self


class QLearner(Learner):
    """A subclass decides which decisions to fit, when, and toward which targets."""

    Network: ClassVar[type[Network]] = Network

    def __init__(self, settings: QSettings, context: Context, exploration_starts: int = 0) -> None:
        self.settings, self.buffer, self.clock, self.copies = settings, context.buffer, context.clock, context.copies
        head = self.Network.Head(**settings.model_dump(include=set(self.Network.Head.model_fields)))
        self.network = self.Network(context.view, context.network, head, context.seed).to(context.device)
        self.optimizer = Optimizer(self.network, settings, context)
        self.reader = InputReader(self.network, context, settings.sequence_length, self.is_built_in)
        self._greedy = GreedyPolicy(self.network, self.is_built_in and context.captures)
        self._choose_with_bonus = for_acting(
            lambda legal, bonus, *seen: best_legal(self.network.estimates(seen) + bonus, legal),
            self.network,
            self.is_built_in and context.captures,
        )
        self._random = RandomPolicy(derive_seed(context.seed, "draws"))
        self.rng = self._random.rng
        self.noise = torch.Generator(context.device).manual_seed(derive_seed(context.seed, "noise"))
        low, high = settings.epsilon_end, settings.epsilon_high
        seats = context.copies * len(context.buffer.views)
        spread = np.geomspace(max(low, 1e-4), high, seats) if high > low else np.full(seats, low)
        shares = np.arange(seats) * _GOLDEN_RATIO % 1  # Even, and with neighbours far apart.
        self._temperatures = max(settings.temperatures[0], 1e-4) ** (1 - shares) * settings.temperatures[1] ** shares
        self.reward_rate, self._rewards_seen = 0.0, 0
        self._handicaps = np.zeros(len(context.buffer.views))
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
        return self.optimizer.updates

    @property
    def final_epsilon(self) -> float:
        """The seats' mean chance of a random action at the end of training."""
        return float(self._final_epsilons.mean())

    def epsilons(self) -> Array:
        """Each seat's chance of a random action now."""
        steps, elapsed = self.settings.epsilon_steps, max(self.clock.step - self._exploration_starts, 0)
        fallen = min(elapsed / steps if steps else 4 * self.clock.progress, 1)
        epsilons = (1 - fallen) * self.settings.epsilon_start + fallen * self._final_epsilons
        return epsilons + (1 - epsilons) * np.tile(self._handicaps, self.copies) if self.settings.handicap else epsilons

    def act(self, turn: Turn) -> Array:
        """Epsilon-greedy legal actions."""
        self.reader.record(turn)
        chosen = self.choose_with_noise(turn)
        # Each part of an action explores by its own chance, as each member of a team would.
        explores = (self.epsilons()[turn.indices.seats] > self.rng.random(chosen.shape).T).T
        actions = np.where(explores, self._random.act(turn), chosen)
        self.record_exploratory(turn.indices[(actions != chosen).reshape(len(actions), -1).any(axis=1)])
        return actions

    def observe(self, decisions: StepIndices) -> None:
        """Follow the mean reward, and who earns the most."""
        if self.settings.handicap:
            self._adjust_handicaps(decisions.after(1))
        if self.settings.center_rewards:
            rewards = self.buffer.rewards(decisions.after(1))
            self._rewards_seen = min(self._rewards_seen + len(rewards), max(_REWARD_RATE_SPAN, len(rewards)))
            self.reward_rate += float(rewards.mean() - self.reward_rate) * len(rewards) / self._rewards_seen

    def centered(self, rewards: Any, discounts: Any) -> Any:
        """Summed rewards, as `center_rewards` asks."""
        settings = self.settings
        return centered(rewards, discounts, self.reward_rate, settings.discount) if settings.center_rewards else rewards

    def record_exploratory(self, indices: StepIndices) -> None:
        """Called with the steps at which epsilon overruled the policy."""

    def choose_with_noise(self, turn: Turn) -> Array:
        """The actions of `choose`, with any noisy layers switched on."""
        with self.network.exploring(self.noise):
            return self.choose(turn)

    def choose(self, turn: Turn) -> Array:
        """The actions for seats that do not act at random."""
        if not self.settings.temperatures[1] or self.network.is_exploring:
            return self._greedy.act(turn)
        # The best action after Gumbel noise is a draw from the softmax.
        bonus = (self._temperatures[turn.indices.seats] * self.rng.gumbel(size=turn.masks.shape).T).T
        inputs = turn.masks, bonus.astype(np.float32, order="C"), *turn.inputs(self.network)
        return self._choose_with_bonus(*map(self.network.tensor, inputs)).cpu().numpy().copy()

    def _adjust_handicaps(self, indices: StepIndices) -> None:
        agents = len(self._handicaps)
        earned = np.bincount(indices.seats % agents, self.buffer.rewards(indices), minlength=agents)
        raised = self._handicaps + _HANDICAP_PER_REWARD * earned
        self._handicaps = np.minimum(raised - raised.min(), _LARGEST_HANDICAP)

    def metrics(self) -> dict[str, float]:
        """The mean loss, value and epsilon."""
        rate = (
            {"reward_rate": self.reward_rate / self.network.view.pipeline.reward_scale}
            if self.settings.center_rewards
            else {}
        )
        return self.optimizer.metrics() | {"epsilon": float(self.epsilons().mean())} | rate

    def briefing(self) -> dict[str, Any]:
        """The weights, and how much each seat explores."""
        return super().briefing() | {"exploration": (self._final_epsilons, self._handicaps)}

    def take_briefing(self, briefing: dict[str, Any]) -> None:
        """Act from now on with the weights and the exploration in `briefing`."""
        super().take_briefing(briefing)
        self._final_epsilons, self._handicaps = briefing["exploration"]

    def state(self) -> dict[str, Any]:
        """The weights, the optimizer and the generators."""
        return {
            **self.optimizer.state(),
            "handicaps": self._handicaps.tolist(),
            "rng": self.rng.bit_generator.state,
            "noise": {self.noise.device.type: self.noise.get_state()},
            "reward_rate": [self.reward_rate, self._rewards_seen],
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Restore what `state` saved."""
        self._handicaps = np.array(state["handicaps"])
        self.optimizer.restore(state)
        self.rng.bit_generator.state = state["rng"]
        if self.noise.device.type in state["noise"]:  # Each kind of device has its own kind of generator.
            self.noise.set_state(state["noise"][self.noise.device.type])
        self.reward_rate, self._rewards_seen = state["reward_rate"]
