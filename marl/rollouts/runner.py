"""The one acting path: policies seated at a vector of envs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from marl.arrays import Array, derive_seed
from marl.env.games import ACTING
from marl.pipeline.observation_spec import action_rows
from marl.policies.policy import Policy, RandomPolicy, Turn
from marl.replay.buffer import StepIndices, TrajectoryBuffer
from marl.vector.spec import VectorSpec
from marl.vector.sub_env import Episode
from marl.vector.vector_env import Step


class Vector(Protocol):
    """Steps the copies of a plan, as `VectorEnv` does."""

    vector_spec: VectorSpec

    def start_step(self, actions: Array) -> None:
        """Start playing a row of actions for every seat."""

    def finish_step(self) -> Step:
        """Wait for that step."""


class Matchmaker(Protocol):
    """Decides who plays each episode, and hears how it went."""

    def assign(self, copy: int) -> Sequence[Policy | None]:
        """A policy for each agent in the episode that begins in `copy`; None for the console's seat."""

    def record_episode(self, episode: Episode) -> None:
        """Take note of an episode, before its copy is dealt again."""


@dataclass
class FixedMatchmaker:
    """Seats the same policies in every episode, and keeps the episodes."""

    policies: list[Policy | None]
    episodes: list[Episode] = field(default_factory=list)

    def assign(self, copy: int) -> list[Policy | None]:
        """The policies."""
        return self.policies

    def record_episode(self, episode: Episode) -> None:
        """Keep the episode."""
        self.episodes.append(episode)


@dataclass(frozen=True)
class UnderWay:
    """The episodes that a restored vector is in the middle of."""

    seated: list[list[Policy | None]]
    acting: Array


class EnvRunner:
    """Seats that share a policy act in one batch.

    The first `random_steps` of each episode are played at random, and so is any later turn with chance `epsilon`.
    """

    def __init__(
        self,
        vector: Vector,
        buffer: TrajectoryBuffer,
        matchmaker: Matchmaker,
        random_steps: int = 0,
        epsilon: float = 0.0,
        under_way: UnderWay | None = None,
    ) -> None:
        self._vector, self._buffer, self._matchmaker = vector, buffer, matchmaker
        vector_spec = vector.vector_spec
        self._agent_count = len(vector_spec.views)
        self._seated = np.full((vector_spec.copies, self._agent_count), None)
        parts, dtype = action_rows(vector_spec.views)
        self.actions = np.zeros((self._seated.size, parts), dtype)
        self._random_steps, self._episode_steps = random_steps, np.zeros(vector_spec.copies, np.int64)
        self._epsilon, self._rng = epsilon, np.random.default_rng(derive_seed(vector_spec.seed, "epsilon"))
        self._stand_ins = np.array(
            [RandomPolicy(derive_seed(vector_spec.seed, "random", agent)) for agent in vector_spec.game.agents]
        )
        self.agent_steps = 0
        self.episodes: list[Episode] = []
        """Those that ended in the last step."""
        self.turns: dict[Policy, StepIndices] = {}
        """Who acted where in the last step."""
        self.acting = under_way.acting if under_way else np.zeros(0, np.int64)
        if under_way:
            self._seated[:] = under_way.seated
        self.begun_anew = self._begin_anew(vector.finish_step())
        """The copies that started with a new episode: all, unless some were brought back."""

    @property
    def is_over(self) -> bool:
        """Whether a plan with a number of episodes has played them all."""
        return not len(self.acting)

    def start_step(self) -> None:
        """Ask each policy for its seats' actions, and set the envs going."""
        seated = self._seated
        if self._random_steps or self._epsilon:
            is_opening = self._episode_steps[:, None] < self._random_steps
            seated = np.where(is_opening | (self._rng.random(seated.shape) < self._epsilon), self._stand_ins, seated)
            self._episode_steps += 1
        self.turns = _by_policy(seated, self._buffer.now(self.acting))
        for policy, indices in self.turns.items():
            actions = policy.act(Turn(self._buffer, indices, self.last_step.raw)).reshape(len(indices), -1)
            self.actions[indices.seats, : actions.shape[1]] = actions
            self._buffer.record_actions(indices, actions)
        self.agent_steps += len(self.acting)
        self._vector.start_step(self.actions)

    def finish_step(self) -> dict[Policy, StepIndices]:
        """Wait for the envs. Returns each policy's decisions whose results have now come in."""
        step = self._vector.finish_step()
        decisions = _by_policy(self._seated, self._buffer.record(step.outcome))
        self.acting, self.episodes = step.outcome.seats[step.outcome.status == ACTING], step.episodes
        for episode in step.episodes:
            self._matchmaker.record_episode(episode)
        self._open(step)
        return decisions

    def _begin_anew(self, step: Step) -> Array:
        """Open episodes in place of any that their copies were in the middle of. Returns those copies."""
        copies = np.unique(step.opening.seats // self._agent_count)
        self._buffer.abandon((copies[:, None] * self._agent_count + np.arange(self._agent_count)).ravel())
        self.acting = self.acting[~np.isin(self.acting // self._agent_count, copies)]
        self._open(step)
        return copies

    def _open(self, step: Step) -> None:
        self.last_step = step
        if len(step.opening.seats):
            self._buffer.record(step.opening)
            for copy in dict.fromkeys((step.opening.seats // self._agent_count).tolist()):
                self._seated[copy], self._episode_steps[copy] = self._matchmaker.assign(copy), 0
            self.acting = np.concatenate([self.acting, step.opening.seats[step.opening.status == ACTING]])


def _by_policy(seated: Array, indices: StepIndices) -> dict[Policy, StepIndices]:
    policies = seated.ravel()[indices.seats]
    distinct = dict.fromkeys(policies.tolist())
    return {policy: indices[policies == policy] if len(distinct) > 1 else indices for policy in distinct}
