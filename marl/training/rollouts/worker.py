"""A rollout worker: some of a run's env copies, and its own copy of everyone who plays in them."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import ray

from marl.arrays import Array, derive_seed
from marl.cluster.parcel import Parcel
from marl.env.vector import Report, Step, VectorEnv
from marl.errors import MarlError
from marl.learners.base import Clock
from marl.networks.hardware import use_threads
from marl.policies.entrant import Entrant
from marl.policies.lineup import Lineup
from marl.policies.mapping import Mapping
from marl.policies.table import Table
from marl.replay.streams import Streams
from marl.training.config import Config
from marl.training.plan import fixed_players, teamed_game, training_plan
from marl.training.rollouts.fragment import Briefing, Fragment
from marl.training.troupe import Troupe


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

    def __init__(self, parcel: Parcel, settings: dict[str, Any], post: Post) -> None:
        self._parcel, self._settings, self._post = parcel, settings, post
        self._snapshots: dict[str, Entrant] = {}
        self._table: Table | None = None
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
        if not self._table:
            self._set_up()
        self._take(briefing, snapshots)
        self._pieces: list[Fragment] = []
        self._tick = 0
        if not self._table:
            self._table = Table(self._vector, self._streams, self._troupe.dealer)
            self._write_step(self._table.last_step)
        for self._tick in range(1, briefing.steps + 1):
            self._table.start_step()
            self._write_moves(self._table)
            self._clock.step += self._vector.plan.copies
            self._table.finish_step()
            self._write_step(self._table.last_step)
        self._troupe.dealer.metrics()  # Clears them. The trainer keeps its own.
        return Fragment.join(self._pieces)

    def _set_up(self) -> None:
        post = self._post
        self._open.enter_context(self._parcel.opened())
        use_threads(1, self._open)
        config = Config.of(self._settings | {"device": "cpu", "seed": post.seed})
        game = teamed_game(config)
        mapping = Mapping(config.mapping, game)
        fixed = fixed_players(config, mapping)
        plan = replace(training_plan(config, game, mapping, fixed), share=post.copies, seed=derive_seed(post.seed))
        self._vector, self._streams = VectorEnv(plan), Streams.of(plan)
        self._clock, self._sources = Clock(), plan.sources
        self._troupe = Troupe(config, plan, mapping, fixed, self._streams, self._clock)
        dealer, seats = self._troupe.dealer, len(plan.views)
        dealer.episodes, dealer.number_of = post.episodes, lambda count: post.rounds[count // seats] + count % seats

    def _take(self, briefing: Briefing, snapshots: dict[str, Any]) -> None:
        self._clock.step, self._clock.progress = briefing.clock.step, briefing.clock.progress
        for name, learner in self._troupe.learners.items():
            learner.take_briefing(briefing.learners[name])
        self._snapshots = {
            name: Entrant(name, Lineup.of(state)) if state else self._snapshots[name]
            for name, state in snapshots.items()
        }
        self._troupe.pool.follow(briefing.pool, self._snapshots)

    def _write_moves(self, table: Table) -> None:
        acting = self._streams.now(table.acting)
        self._write(
            "moves",
            seats=_short(acting.seats),
            actions=table.actions[acting.seats],
            strays=self._streams.strays(acting),
        )
        for name, learner in self._troupe.learners.items():
            if learner.notes is not None:
                moments = table.turns.get(learner, acting[:0])
                self._write(
                    f"notes/{name}", seats=_short(moments.seats), notes=learner.notes[self._streams.cells(moments)]
                )

    def _write_step(self, step: Step) -> None:
        self._write_report("outcome", step.outcome)
        self._write_report("opening", step.opening)
        opened = dict.fromkeys((step.opening.seats // len(self._streams.views)).tolist())
        deals = {(self._tick, copy): self._troupe.dealer.note_of(copy) for copy in opened}
        self._pieces.append(Fragment({}, [(self._tick, episode) for episode in step.episodes], deals))

    def _write_report(self, name: str, report: Report) -> None:
        if len(report.seats) or self._tick <= 1:  # So that every table is there, if empty.
            columns = {key: getattr(report, key) for key in ("status", "rewards", "lost_life")}
            self._write(name, seats=_short(report.seats), masks=np.packbits(report.masks, axis=1), **columns)
            sources = np.unique(self._sources[report.seats])
            self._write(f"{name}/frames", sources=_short(sources), frames=report.frames[sources])

    def _write(self, name: str, **columns: Array) -> None:
        when = np.full(len(next(iter(columns.values()))), self._tick, np.int32)
        self._pieces.append(Fragment({name: columns | {"when": when}}))


def _short(numbers: Array) -> Array:
    return numbers.astype(np.int32)
