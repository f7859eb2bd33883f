"""A rollout worker: some of a run's env copies, and its own copy of everyone who plays in them."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import ray

from marl.arrays import Array, derive_seed
from marl.compute.hardware import use_threads
from marl.config.settings import Config
from marl.config.setup import fixed_players, teamed_game, training_spec
from marl.errors import MarlError
from marl.learners.base import Clock
from marl.matches.bundle import PlayerBundle
from marl.policies.lineup import Lineup
from marl.policies.mapping import Mapping
from marl.policies.player_spec import PlayerSpec
from marl.replay.buffer import TrajectoryBuffer
from marl.rollouts.fragment import Briefing, Fragment
from marl.rollouts.runner import EnvRunner
from marl.training.policy_set import PolicySet
from marl.vector.vector_env import Step, StepBatch, VectorEnv


@dataclass(frozen=True)
class Post:
    """One worker's part in a run."""

    copies: range
    rounds: range
    """The numbers that its rounds of episodes begin with. In a round, rotating players have each seat once."""
    episodes: int
    """How many have been begun at this post."""
    seed: int


class RolloutWorker:
    """Plays through the same table as a local run, and writes down all that the trainer's own table would have seen."""

    def __init__(self, bundle: PlayerBundle, settings: dict[str, Any], post: Post) -> None:
        self._bundle, self._settings, self._post = bundle, settings, post
        self._snapshots: dict[str, PlayerSpec] = {}
        self._runner: EnvRunner | None = None
        self._open = ExitStack()

    def node(self) -> str:
        """Where it is."""
        return ray.get_runtime_context().get_node_id()

    def play(self, briefing: Briefing, snapshots: dict[str, Any]) -> Fragment | MarlError:
        """The next fragment. `snapshots` has all of the pool's names, with the states of those that are new here."""
        try:
            return self._play(briefing, snapshots)
        except MarlError as error:
            return error

    def _play(self, briefing: Briefing, snapshots: dict[str, Any]) -> Fragment:
        if not self._runner:
            self._set_up()
        self._take(briefing, snapshots)
        self._pieces: list[Fragment] = []
        self._tick = 0
        if not self._runner:
            self._runner = EnvRunner(self._vector, self._buffer, self._policy_set.matchmaker)
            self._write_step(self._runner.last_step)
        for self._tick in range(1, briefing.steps + 1):
            self._runner.start_step()
            self._write_moves(self._runner)
            self._clock.step += self._vector.vector_spec.copies
            self._runner.finish_step()
            self._write_step(self._runner.last_step)
        self._policy_set.matchmaker.metrics()  # Clears them. The trainer keeps its own.
        return Fragment.join(self._pieces)

    def _set_up(self) -> None:
        post = self._post
        self._open.enter_context(self._bundle.opened())
        use_threads(1, self._open)
        config = Config.of(self._settings | {"device": "cpu", "seed": post.seed})
        game = teamed_game(config)
        mapping = Mapping(config.mapping, game)
        fixed = fixed_players(config, mapping)
        vector_spec = replace(
            training_spec(config, game, mapping, fixed), share=post.copies, seed=derive_seed(post.seed)
        )
        self._vector, self._buffer = VectorEnv(vector_spec), TrajectoryBuffer.of(vector_spec)
        self._clock, self._sources = Clock(), vector_spec.sources
        self._policy_set = PolicySet(config, vector_spec, mapping, fixed, self._buffer, self._clock)
        matchmaker, seats = self._policy_set.matchmaker, len(vector_spec.views)
        matchmaker.episodes, matchmaker.number_of = (
            post.episodes,
            lambda count: post.rounds[count // seats] + count % seats,
        )

    def _take(self, briefing: Briefing, snapshots: dict[str, Any]) -> None:
        self._clock.step, self._clock.progress = briefing.clock.step, briefing.clock.progress
        for name, learner in self._policy_set.learners.items():
            learner.take_briefing(briefing.learners[name])
        self._snapshots = {
            name: PlayerSpec(name, Lineup.of(state)) if state else self._snapshots[name]
            for name, state in snapshots.items()
        }
        self._policy_set.pool.follow(briefing.pool, self._snapshots)

    def _write_moves(self, table: EnvRunner) -> None:
        acting = self._buffer.now(table.acting)
        self._write(
            "moves",
            seats=_short(acting.seats),
            actions=table.actions[acting.seats],
            exploratory=self._buffer.exploratory(acting),
        )
        for name, learner in self._policy_set.learners.items():
            if learner.notes is not None:
                indices = table.turns.get(learner, acting[:0])
                self._write(
                    f"notes/{name}", seats=_short(indices.seats), notes=learner.notes[self._buffer.cells(indices)]
                )

    def _write_step(self, step: Step) -> None:
        self._write_report("outcome", step.outcome)
        self._write_report("opening", step.opening)
        opened = dict.fromkeys((step.opening.seats // len(self._buffer.views)).tolist())
        matchups = {(self._tick, copy): self._policy_set.matchmaker.note_of(copy) for copy in opened}
        self._pieces.append(Fragment({}, [(self._tick, episode) for episode in step.episodes], matchups))

    def _write_report(self, name: str, batch: StepBatch) -> None:
        if len(batch.seats) or self._tick <= 1:  # So that every table is there, if empty.
            columns = {key: getattr(batch, key) for key in ("status", "rewards", "lost_life")}
            self._write(name, seats=_short(batch.seats), masks=np.packbits(batch.masks, axis=1), **columns)
            sources = np.unique(self._sources[batch.seats])
            self._write(f"{name}/frames", sources=_short(sources), frames=batch.frames[sources])

    def _write(self, name: str, **columns: Array) -> None:
        when = np.full(len(next(iter(columns.values()))), self._tick, np.int32)
        self._pieces.append(Fragment({name: columns | {"when": when}}))


def _short(numbers: Array) -> Array:
    return numbers.astype(np.int32)
