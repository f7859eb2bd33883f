"""The one acting path: policies seated at a vector of envs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from marl.arrays import Array, derive_seed
from marl.env.games import ACTING
from marl.pipeline.observation_spec import action_rows
from marl.policies.policy import Policy, RandomPolicy, Turn, look_on
from marl.replay.buffer import TrajectoryBuffer
from marl.replay.steps import StepIndices
from marl.vector.sub_env import Episode
from marl.vector.vector_env import Step, VectorEnv


class Matchmaker(Protocol):
    """Decides who plays each episode, and hears how it went."""

    def assign(self, copy: int) -> Sequence[Policy | None]:
        """A policy for each agent in the episode that begins in `copy`; None for the console's seat."""

    def record_episode(self, episode: Episode) -> None:
        """Record the result of an episode, before the next in its copy is assigned."""


@dataclass
class FixedMatchmaker:
    """Seats the same policies in every episode, and keeps the episodes."""

    policies: list[Policy | None]
    episodes: list[Episode] = field(default_factory=list)

    def assign(self, copy: int) -> list[Policy | None]:
        """The same policies as in every episode."""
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
    """Plays episodes in a vector env, and records them in a buffer. Seats that share a policy act in one batch.

    The first `random_steps` of each episode are played at random, and so is any later turn with chance `epsilon`.
    """

    def __init__(
        self,
        vector: VectorEnv,
        buffer: TrajectoryBuffer,
        matchmaker: Matchmaker,
        random_steps: int = 0,
        epsilon: float = 0.0,
        under_way: UnderWay | None = None,
    ) -> None:
        self._vector, self._buffer, self._matchmaker = vector, buffer, matchmaker
        spec = vector.vector_spec
        self._agent_count = len(spec.views)
        self._seated = np.full((spec.copies, self._agent_count), None)
        parts, dtype = action_rows(spec.views)
        self.actions = np.zeros((self._seated.size, parts), dtype)
        self._random_steps, self._episode_steps = random_steps, np.zeros(spec.copies, np.int64)
        self._epsilon, self._rng = epsilon, np.random.default_rng(derive_seed(spec.seed, "epsilon"))
        self._stand_ins = np.array(
            [RandomPolicy(derive_seed(spec.seed, "random", agent)) for agent in spec.game.agents]
        )
        self.agent_steps = 0
        self.episodes: list[Episode] = []
        """The episodes that ended in the last step."""
        self.acting = under_way.acting if under_way else np.zeros(0, np.int64)
        if under_way:
            self._seated[:] = under_way.seated
        self._open(self._abandon_unrestored(vector.finish_step()))

    @property
    def is_over(self) -> bool:
        """Whether a vector with a fixed number of episodes has played them all."""
        return not len(self.acting)

    def start_step(self) -> None:
        """Ask each policy for its seats' actions, and set the envs going."""
        seated = self._seated
        if self._random_steps or self._epsilon:
            is_opening = self._episode_steps[:, None] < self._random_steps
            seated = np.where(is_opening | (self._rng.random(seated.shape) < self._epsilon), self._stand_ins, seated)
            self._episode_steps += 1
            overruled = np.where(seated == self._seated, np.array(None), self._seated)
            for policy, indices in _by_policy(overruled, self._buffer.now(self.acting)).items():
                look_on(policy, Turn(self._buffer, indices, self._raw))
        for policy, indices in _by_policy(seated, self._buffer.now(self.acting)).items():
            actions = policy.act(Turn(self._buffer, indices, self._raw, vector=self._vector)).reshape(len(indices), -1)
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

    def _abandon_unrestored(self, first: Step) -> Step:
        """Truncate any restored episodes in the copies that open a new one in the `first` step."""
        copies = np.unique(first.opening.seats // self._agent_count)
        self._buffer.abandon((copies[:, None] * self._agent_count + np.arange(self._agent_count)).ravel())
        self.acting = self.acting[~np.isin(self.acting // self._agent_count, copies)]
        return first

    def _open(self, step: Step) -> None:
        self._raw = step.raw
        self.opened: list[int] = [*dict.fromkeys((step.opening.seats // self._agent_count).tolist())]
        """The copies that began an episode in the last step."""
        if self.opened:
            self._buffer.record(step.opening)
            for copy in self.opened:
                self._seated[copy], self._episode_steps[copy] = self._matchmaker.assign(copy), 0
            self.acting = np.concatenate([self.acting, step.opening.seats[step.opening.status == ACTING]])


def _by_policy(seated: Array, indices: StepIndices) -> dict[Policy, StepIndices]:
    policies = seated.ravel()[indices.seats]
    distinct = dict.fromkeys(policies.tolist())
    return {policy: indices[policies == policy] if len(distinct) > 1 else indices for policy in distinct}
