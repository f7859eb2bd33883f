"""The rollout workers of a run, as the trainer's source of steps."""

import sys
import time
from collections import deque
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from marl.arrays import derive_seed
from marl.config.packing import bundle_of
from marl.config.settings import Config
from marl.config.setup import history
from marl.learners.base import Clock
from marl.learners.registry import load_algorithm
from marl.policies.player_spec import PlayerSpec
from marl.policies.policy import Policy
from marl.processes.ray_jobs import ATTEMPTS
from marl.replay.buffer import TrajectoryBuffer
from marl.replay.steps import StepIndices
from marl.rollouts.fragment import Fragment, StepSummary
from marl.training.policy_set import PolicySet
from marl.training.rollout_worker import Assignment, FragmentRequest
from marl.training.worker_hosts import LocalHost, RayHost, WorkerLostError
from marl.vector.sub_env import Episode
from marl.vector.vector_env import split_evenly


def history_with_fragments(config: Config) -> int:
    """How many steps of each seat a buffer keeps, if a whole fragment arrives before it is learned from."""
    algorithms = [load_algorithm(own.algo) for own in config.learners]
    needs_room = not all(algorithm.uses_replay or algorithm.is_synchronous for algorithm in algorithms)
    return history(config) + 2 * config.fragment_steps * needs_room


@dataclass
class _Member:
    host: Any
    assignment: Assignment
    snapshots: set[str] = field(default_factory=set)
    """The names of the snapshots that the worker has."""


class WorkerGroup:
    """Workers that each play a fragment at the same time, with the same weights, so no result depends on their speed.

    The next fragment is played while this one is learned from. For a synchronous learner, a fragment is a rollout,
    and is played with the newest weights. Beside other learners, its rollout is played as several fragments.
    """

    episodes: list[Episode]
    """The episodes that ended in the last step."""

    def __init__(
        self, config: Config, policy_set: PolicySet, buffer: TrajectoryBuffer, clock: Clock, on_ray: bool
    ) -> None:
        self._config, self._policy_set, self._buffer, self._clock = config, policy_set, buffer, clock
        learners, self._next_step = policy_set.learners.values(), clock.step
        self._synchronous = [learner for learner in learners if learner.is_synchronous]
        self._are_all_synchronous = len(self._synchronous) == len(learners)
        self._default_steps = config.fragment_steps
        if any(learner.uses_replay for learner in learners):
            self._default_steps = max(min(config.fragment_steps, history(config) // 4), 1)
        self._steps: deque[tuple[StepSummary, ...]] = deque()
        self._snapshots: dict[str, PlayerSpec] = {}
        self._next_snapshots: dict[str, PlayerSpec] = {}
        self._request: Any = None
        self.agent_steps = self._losses = self._weights_age = 0
        self._bytes_per_step, self._waited, self._measured_at = 0.0, 0.0, time.perf_counter()
        self._start_workers(on_ray)

    @property
    def is_mid_fragment(self) -> bool:
        """Whether steps are in the buffer that `finish_step` has not handed out yet."""
        return bool(self._steps)

    @property
    def snapshots_in_use(self) -> set[str]:
        """The names of the snapshots that the workers may have seated in this fragment or the next."""
        return self._snapshots.keys() | self._next_snapshots.keys()

    def start_step(self) -> None:
        """Do nothing, since the workers act on their own."""

    def finish_step(self) -> dict[Policy, StepIndices]:
        """Each learner's decisions in the fragment's next step. A new fragment is waited for and inserted whole."""
        if not self._steps:
            self._insert_fragments()
        parts, self.episodes = self._steps.popleft(), []
        for part in parts:
            self.episodes += part.episodes
            for episode in part.episodes:
                episode.learning.clear()  # The worker's matchmaker has filled it in too.
                self._policy_set.matchmaker.record_episode(episode)
            self._enter(part.matchups)
        return {
            learner: StepIndices.join(pieces)
            for name, learner in self._policy_set.learners.items()
            if (pieces := [part.decisions[name] for part in parts if name in part.decisions])
        }

    def metrics(self) -> dict[str, float]:
        """Figures since the last call."""
        then, self._measured_at = self._measured_at, time.perf_counter()
        figures = {
            "ray/weights_age": self._weights_age,
            "ray/bytes_per_step": self._bytes_per_step,
            "ray/waiting": self._waited / (self._measured_at - then),
            "ray/workers_lost": self._losses,
        }
        self._weights_age, self._waited = 0, 0.0
        return figures

    def close(self) -> None:
        """End the workers."""
        for member in self._members:
            member.host.close()

    def _start_workers(self, on_ray: bool) -> None:
        config, seats = self._config, len(self._buffer.views)
        shares = split_evenly(range(config.env.copies), config.workers)
        length = history(config) if self._are_all_synchronous else 2 * self._default_steps + 2
        self._share: Any = lambda value: value
        start: Any = LocalHost
        if on_ray:
            import ray

            cpus = int(ray.available_resources().get("CPU", 0) >= len(shares))  # None, rather than wait for ever.
            self._share, start = ray.put, partial(RayHost, cpus=cpus)
        bundle, self._members = self._share(bundle_of(config, self._policy_set.fixed, is_whole_run=False)), []
        for number, copies in enumerate(shares):
            rounds = range(self._policy_set.matchmaker.episodes + number * seats, sys.maxsize, len(shares) * seats)
            seed = derive_seed(config.seed, "rollouts", self._clock.step, number)
            assignment = Assignment(copies, rounds, 0, seed, self._buffer.state(), length)
            self._members.append(_Member(start(bundle, config.model_dump(mode="json"), assignment), assignment))

    def _insert_fragments(self) -> None:
        if not self._request:
            self._request_fragments()
        start = time.perf_counter()
        fragments = [self._receive(member) for member in self._members]
        self._waited += time.perf_counter() - start
        self._request, self._snapshots = None, self._next_snapshots
        for fragment in fragments:
            fragment.insert_into(self._buffer)
            self._enter(fragment.first_matchups)
            self.agent_steps += fragment.agent_steps
        self._steps += zip(*(fragment.steps for fragment in fragments), strict=True)
        self._bytes_per_step = sum(own.bytes for own in fragments) / (len(self._steps) * self._config.env.copies)
        self._weights_age = max(self._weights_age, self._next_step - self._weights_step)
        if not (self._synchronous or 0 < self._config.steps <= self._next_step):
            self._request_fragments()

    def _request_fragments(self) -> None:
        copies, pool = self._config.env.copies, self._policy_set.pool
        steps = min(learner.steps_to_update or self._default_steps for learner in self._policy_set.learners.values())
        if self._config.steps > self._next_step:
            steps = min(steps, -((self._next_step - self._config.steps) // copies))
        briefings = {name: learner.briefing() for name, learner in self._policy_set.learners.items()}
        clock = Clock(self._next_step, self._clock.progress)
        self._request = self._share(FragmentRequest(steps, clock, briefings, pool.state()))
        self._next_step += steps * copies
        self._next_snapshots, self._weights_step = pool.snapshots, self._clock.step
        for member in self._members:
            self._send(member)

    def _send(self, member: _Member) -> None:
        states = {
            name: snapshot.lineup.state() if snapshot.lineup and name not in member.snapshots else None
            for name, snapshot in self._next_snapshots.items()
        }
        member.host.send(self._request, states)
        member.snapshots = {*states}

    def _receive(self, member: _Member, attempt: int = 1) -> Fragment:
        """A worker's fragment. If the worker is lost, its replacement plays the fragment in new episodes."""
        assignment = member.assignment
        try:
            fragment: Fragment = member.host.receive()
        except WorkerLostError as error:
            if attempt == ATTEMPTS:
                raise error.args[0] from None
            self._losses += attempt == 1
            seed = derive_seed(assignment.seed, "replacement")
            member.assignment = replace(assignment, seed=seed, buffer_state=self._buffer.state())
            member.host, member.snapshots = member.host.replacement(member.assignment), set()
            self._send(member)
            return self._receive(member, attempt + 1)
        begun = len(fragment.first_matchups) + sum(len(step.matchups) for step in fragment.steps)
        member.assignment = replace(assignment, episodes=assignment.episodes + begun)
        return fragment

    def _enter(self, matchups: dict[int, list[Any]]) -> None:
        self._policy_set.matchmaker.episodes += len(matchups)
        for copy, matchup in matchups.items():
            self._policy_set.matchmaker.restore_matchup(copy, matchup, self._snapshots.get)
