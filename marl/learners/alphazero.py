"""Gumbel AlphaZero (Danihelka et al. 2022): a network learns the policy and the values that its own search finds."""

from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from marl.arrays import Array, derive_seed
from marl.errors import MarlError
from marl.learners.base import Context, Learner, LearnerSettings, Workload
from marl.learners.optimizer import LossOutput, Optimizer
from marl.networks.policy_value import PolicyValueNetwork, PolicyValueSettings
from marl.policies.policy import Turn
from marl.policies.searching import SearchPolicy
from marl.replay.steps import StepIndices
from marl.replay.uniform import UniformReplay
from marl.search.symmetries import symmetries
from marl.settings import Count, PositiveCount, Share


class AlphaZeroSettings(LearnerSettings):
    """Self-play with search, for turn-based games of perfect information."""

    simulations: int = Field(16, ge=2)
    """Simulations for each move in training. Each copies the env, steps the copy, and asks the network."""
    play_simulations: Count = 256
    """Simulations for each move of the saved policy, unless its name gives others, as in `RUN:1000`."""
    replay_steps: PositiveCount = 20_000
    """The last moves of each agent that are learned from."""
    learning_starts: Count = 500
    """Env steps before the first update."""
    update_every: PositiveCount = 32
    """Env steps between updates."""
    n_step: PositiveInt = 8
    """An agent's own turns that its return is summed over, before the network's value takes over."""
    return_weight: Share = 0.5
    """The share of that return in the target for the values. The rest is the value that search found."""
    random_openings: Share = 0.5
    """The chance that an agent's first move in training is random, so that all openings are met."""
    random_moves: Share = 0.05
    """The chance that a later move is random. Search still gives the targets for such a move."""
    symmetry: Literal["none", "mirror", "square"] = "none"
    """Boards are also learned from flipped left to right, or flipped and turned in all 8 ways. The actions must be the
    columns, or the cells row by row, with at most a pass after them. The default is what random play shows to hold."""


def value_targets(searched: Array, returns: Array, weights: Array, coupling: Array) -> Array:
    """Search's values [batch, agents], moved by `weights` toward the mover's `returns`. The mover comes first.

    Only the mover's return is at hand, so `coupling` says what each agent gains when the mover gains 1.
    """
    assert searched.shape == coupling.shape
    assert returns.shape == weights.shape == searched.shape[:1]
    return searched + (weights * (returns - searched[:, 0]))[:, None] * coupling


def search_losses(logits: Tensor, legal: Tensor, policy: Tensor) -> Tensor:
    """The cross-entropy from the improved `policy` to the network's own over the legal actions."""
    assert logits.shape == legal.shape == policy.shape
    return -(policy * torch.where(legal, logits, -1e9).log_softmax(dim=-1)).sum(dim=-1)


class AlphaZero(Learner):
    """Self-play with tree search on copies of the env, for turn-based games of perfect information."""

    Settings, uses_replay = AlphaZeroSettings, True
    network: PolicyValueNetwork

    def __init__(self, settings: AlphaZeroSettings, context: Context) -> None:
        self.settings, self.buffer, self._clock, view = settings, context.buffer, context.clock, context.view
        players, captures = len(self.buffer.views), self.is_built_in and context.captures
        head = PolicyValueSettings(players=players, **settings.model_dump(include={"discount", "play_simulations"}))
        self.network = PolicyValueNetwork(view, context.network, head, context.seed).to(context.device)
        self.optimizer = Optimizer(self.network, settings, context)
        self.rng = np.random.default_rng(derive_seed(context.seed, "draws"))
        self.replay = UniformReplay(self.buffer, self.rng)
        self._search = SearchPolicy(self.network, settings.simulations, True, self.rng, captures)
        self._policies = context.add_column("policies", (view.action_count,), np.float16)
        self._values = context.add_column("values", (players,))
        self._coupling = context.add_column("coupling", (players,), np.float16)
        self._step = self.optimizer.update_function(self._loss, self.is_built_in)
        self._updated_at = self._clock.step
        extents = {shown.extent for shown in view.inputs if shown.kind == "board"}
        if (found := symmetries(settings.symmetry, extents, view.action_count)) is None:
            raise MarlError(
                f"learner.symmetry={settings.symmetry} does not fit ({view.spaces.describe()}). It needs a board of "
                "three axes, whose cells or columns are the actions. `square` needs a square board, and its cells."
            )
        self._symmetries = found

    @classmethod
    def suggest(cls, workload: Workload) -> dict[str, Any]:
        """About one random move in two games of each agent, and a discount that only breaks ties for a quicker win."""
        moves = round(min(0.5 / max(workload.own_turns, 1), 0.2), 3)
        return {"discount": 0.99, "batch_size": 256, "learning_rate": 2e-3, "random_moves": moves}

    @classmethod
    def history(cls, settings: AlphaZeroSettings, copies: int) -> int:
        """Each copy's share of the replay."""
        return -(-settings.replay_steps // copies)

    @property
    def updates(self) -> int:
        """Gradient steps so far."""
        return self.optimizer.updates

    def act(self, turn: Turn) -> Array:
        """Search, and record what was found as the targets for these positions."""
        findings, settings, indices = self._search.search(turn), self.settings, turn.indices
        policies, players = np.zeros(turn.masks.shape), len(self.buffer.views)
        policies[turn.masks] = np.concatenate([finding.policy for finding in findings])
        order = (indices.seats[:, None] + np.arange(players)) % players
        self._policies[indices] = policies
        self._values[indices] = np.take_along_axis(np.array([finding.values for finding in findings]), order, axis=1)
        self._coupling[indices] = _coupling(turn)[order[:, :1], order]
        odds = np.where(self.buffer.is_first(indices), settings.random_openings, settings.random_moves)
        is_random = self.rng.random(len(indices)) < odds
        # A random move is in every agent's return, so each one's latest decision in that game is marked.
        everyone = (indices.seats - order[:, 0])[is_random, None] + np.arange(players)
        self.buffer.record_exploratory(self.buffer.now(everyone.ravel()))
        return np.where(is_random, turn.codec.draw(turn.masks, self.rng), [finding.action for finding in findings])

    def observe(self, decisions: StepIndices) -> None:
        """Add decisions to the replay."""
        self.replay.add(decisions)

    def learn(self) -> None:
        """Make an update for every `update_every` env steps."""
        settings, step = self.settings, self._clock.step
        due, self._updated_at = step // settings.update_every - self._updated_at // settings.update_every, step
        for _ in range(due if step >= settings.learning_starts and self.replay else 0):
            self._update(self.replay.sample(settings.batch_size))

    def forget(self) -> None:
        """Empty the replay."""
        self.replay.forget()

    def metrics(self) -> dict[str, float]:
        """The mean losses of the policy and of the values."""
        return self.optimizer.metrics()

    def state(self) -> dict[str, Any]:
        """The weights, the optimizer, the generator and the replay."""
        return {**self.optimizer.state(), "rng": self.rng.bit_generator.state, "replay": self.replay.state()}

    def restore(self, state: dict[str, Any]) -> None:
        """Restore what `state` saved."""
        self.optimizer.restore(state)
        self.rng.bit_generator.state, self._updated_at = state["rng"], self._clock.step
        if not self.buffer.is_empty:
            self.replay.restore(state["replay"])

    def _update(self, decisions: StepIndices) -> None:
        seen, tensor = self.buffer.observations(decisions), self.network.tensor
        legal, policy = self.buffer.masks(decisions), self._policies[decisions].astype(np.float32)
        for first, symmetry in enumerate(self._symmetries):
            rows = slice(first, None, len(self._symmetries) + 1)
            legal[rows], policy[rows] = legal[rows][:, symmetry.actions], policy[rows][:, symmetry.actions]
            for batch, shown in zip(seen, self.network.view.inputs, strict=True):
                if shown.kind == "board":
                    batch[rows] = symmetry.of_board(batch[rows])
        if self.network.is_new:
            self.network.calibrate(seen)
        self._step([*map(tensor, seen)], *map(tensor, (legal, policy, self._targets(decisions))))

    def _targets(self, decisions: StepIndices) -> Array:
        settings, buffer = self.settings, self.buffer
        ahead = buffer.look_ahead(decisions, settings.n_step, settings.discount)
        returns = ahead.rewards
        if (goes_on := ahead.discounts > 0).any():
            with torch.no_grad():
                later = self.network.estimates(buffer.inputs(ahead.later[goes_on])).cpu().numpy()
            returns[goes_on] += ahead.discounts[goes_on] * later
        weights = np.float32(settings.return_weight) * ~buffer.exploratory(decisions)
        return value_targets(self._values[decisions], returns, weights, self._coupling[decisions])

    def _loss(self, seen: list[Tensor], legal: Tensor, policy: Tensor, targets: Tensor) -> LossOutput:
        with self.optimizer.autocast(), self.network.learning():
            logits, values = self.network.policy_and_values(seen)
        policy_loss, value_loss = search_losses(logits, legal, policy).mean(), (values - targets).square().mean()
        figures = {"policy_loss": policy_loss.detach(), "value_loss": value_loss.detach()}
        return LossOutput(policy_loss + 2 * value_loss, figures)


def _coupling(turn: Turn) -> Array:
    """[agents, agents]: what each gains when the row's gains 1. In a contest, the other sides lose it between them."""
    assert turn.vector
    game = turn.vector.vector_spec.game
    if game.is_contest:
        return np.where(np.equal.outer(game.sides, game.sides), 1, -1 / (len(set(game.sides)) - 1))
    count = len(game.sides)
    return np.ones((count, count)) if game.description.kind == "cooperative" else np.eye(count)
