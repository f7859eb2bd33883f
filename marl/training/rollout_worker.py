"""A rollout worker: some of a run's env copies, and its own copy of every policy that plays in them."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from marl.arrays import derive_seed
from marl.compute.hardware import use_threads
from marl.config.settings import Config
from marl.config.setup import fixed_players, teamed_game, training_spec
from marl.learners.base import Clock
from marl.matches.bundle import PlayerBundle
from marl.policies.lineup import Lineup
from marl.policies.mapping import Mapping
from marl.policies.player_spec import PlayerSpec
from marl.processes.worker import requests
from marl.replay.buffer import TrajectoryBuffer
from marl.rollouts.fragment import Fragment, StepSummary
from marl.rollouts.runner import EnvRunner
from marl.training.policy_set import PolicySet
from marl.vector.vector_env import VectorEnv


@dataclass(frozen=True)
class Assignment:
    """One worker's part in a run, and where it takes that part up."""

    copies: range
    rounds: range
    """The numbers that its rounds of episodes begin with. In a round, rotating players have each seat once."""
    episodes: int
    """How many episodes have been begun in these copies."""
    seed: int
    buffer_state: dict[str, Any]
    """How far the trainer's buffer has come, so that steps have the same indices in both."""
    buffer_length: int
    """Enough for a fragment, in which every step may end an episode and so add two observations."""


@dataclass(frozen=True)
class FragmentRequest:
    """How long the next fragment is, and the state of the run that it is played in."""

    steps: int
    clock: Clock
    briefings: dict[str, dict[str, Any]]
    """Each learner's `briefing`."""
    pool: dict[str, Any]


class RolloutWorker:
    """Plays fragments with the same runner as the trainer's own."""

    def __init__(self, bundle: PlayerBundle, settings: dict[str, Any], assignment: Assignment) -> None:
        self._cleanup, self._clock = ExitStack(), Clock()
        self._cleanup.enter_context(bundle.opened())
        use_threads(1, self._cleanup)
        config = Config.of(settings | {"device": "cpu", "seed": assignment.seed})
        game = teamed_game(config)
        mapping = Mapping(config.mapping, game)
        fixed, copies = fixed_players(config, mapping), assignment.copies
        spec = replace(training_spec(config, game, mapping, fixed), share=copies, seed=derive_seed(assignment.seed))
        self._vector = self._cleanup.enter_context(closing(VectorEnv(spec)))
        self._buffer = TrajectoryBuffer.of(spec, assignment.buffer_length)
        self._buffer.restore(assignment.buffer_state)
        self._first_times = assignment.buffer_state["written"][spec.sources]
        self._policy_set = PolicySet(config, spec, mapping, fixed, self._buffer, self._clock)
        self._matchmaker, seats = self._policy_set.matchmaker, len(spec.views)
        self._matchmaker.episodes = assignment.episodes
        self._matchmaker.number_of = lambda count: assignment.rounds[count // seats] + count % seats
        self._seats = np.arange(copies.start * seats, copies.stop * seats)
        self._snapshots: dict[str, PlayerSpec] = {}
        self._runner: EnvRunner | None = None

    def play(self, request: FragmentRequest, snapshots: dict[str, Any]) -> Fragment:
        """The next fragment. `snapshots` has all of the pool's names, with the states of those that are new here."""
        self._take_up(request, snapshots)
        since, first_matchups, steps = self._buffer.state(), {}, []
        since["now"] = np.maximum(since["now"], self._first_times)  # Earlier steps are only in the trainer's buffer.
        if not self._runner:
            self._runner = EnvRunner(self._vector, self._buffer, self._matchmaker)
            first_matchups = self._matchups(self._runner)
        runner, learners = self._runner, self._policy_set.learners
        runner.agent_steps = 0
        for _ in range(request.steps):
            runner.start_step()
            self._clock.step += self._vector.vector_spec.copies
            self._policy_set.follow_schedules()
            decisions = runner.finish_step()
            by_name = {name: decisions[learner] for name, learner in learners.items() if learner in decisions}
            steps.append(StepSummary(by_name, runner.episodes, self._matchups(runner)))
        self._matchmaker.metrics()  # Clears them. The trainer keeps its own.
        (piece,) = self._buffer.extract(since)
        return Fragment(self._seats, piece, self._buffer.state(), first_matchups, steps, runner.agent_steps)

    def close(self) -> None:
        """Close the envs."""
        self._cleanup.close()

    def _take_up(self, request: FragmentRequest, snapshots: dict[str, Any]) -> None:
        self._clock.step, self._clock.progress = request.clock.step, request.clock.progress
        self._policy_set.follow_schedules()
        for name, learner in self._policy_set.learners.items():
            learner.take_briefing(request.briefings[name])
        self._snapshots = {
            name: PlayerSpec(name, Lineup.of(state)) if state else self._snapshots[name]
            for name, state in snapshots.items()
        }
        self._policy_set.pool.follow(request.pool, self._snapshots)

    def _matchups(self, runner: EnvRunner) -> dict[int, list[Any]]:
        return {copy: self._matchmaker.matchup_state(copy) for copy in runner.opened}


def serve(bundle: PlayerBundle, settings: dict[str, Any], assignment: Assignment) -> Iterator[Fragment]:
    """The job of a local worker process: a fragment for each request."""
    with closing(RolloutWorker(bundle, settings, assignment)) as worker:
        for request in requests():
            yield worker.play(*request)
