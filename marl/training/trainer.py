"""The one training loop."""

import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, Self

from marl.arrays import derive_seed
from marl.env.copies import Episode
from marl.env.spec import GameSpec
from marl.env.vector import VectorEnv
from marl.errors import MarlError
from marl.learners.base import Clock, Context, Learner
from marl.learners.registry import load_algorithm
from marl.networks.hardware import flush_denormals, use_threads
from marl.policies.entrants import Entrant
from marl.policies.lineup import Lineup
from marl.policies.mapping import Mapping
from marl.policies.table import Table
from marl.replay.streams import Streams
from marl.selfplay.pool import Pool, Snapshot
from marl.store import code
from marl.store.run_folder import RunFolder
from marl.training.budget import Budget
from marl.training.config import Config
from marl.training.dealer import TrainingDealer
from marl.training.layers import Target
from marl.training.plan import check_feasible, history, training_plan
from marl.training.resolve import resolve

_SNAPSHOTS_IN_A_BUDGET = 20


@dataclass(frozen=True)
class Saved:
    """A checkpoint, and the run folder that holds the snapshots of its pool."""

    state: dict[str, Any]
    folder: RunFolder


class Trainer:
    """Training, one step at a time and with no files. It takes the same settings as `marl.train`.

    ```python
    with marl.Trainer("pong", steps="100k") as trainer:
        while not trainer.is_done:
            trainer.step()
    ```
    """

    learners: dict[str, Learner]
    """By policy name."""
    transitions: dict[str, int]
    """The decisions that each policy's learner has been given, with their results."""
    snapshot: Lineup | None
    """The newest frozen copy of the policies."""
    budget: Budget
    _table: Table
    _snapshot_period: int

    def __init__(self, target: Target, *, trust: bool = False, **settings: Any) -> None:
        launched = time.monotonic()
        with code.trusting(trust):
            self._set_up(*resolve(target, **settings), launched)

    @classmethod
    def of(cls, config: Config, game: GameSpec, launched: float, saved: Saved | None = None) -> Self:
        """A trainer for settings that are already resolved, going on from a checkpoint if there is one."""
        trainer = cls.__new__(cls)
        trainer._set_up(config, game, launched, saved)
        return trainer

    def step(self) -> list[Episode]:
        """Play one env step in every copy, and make the updates then due. Returns the episodes that ended."""
        self._table.start_step()
        self.clock.progress = self.budget.progress(self.clock.step)
        self.clock.step += self.config.env.copies
        for learner in self.learners.values():
            learner.learn()
        decisions = self._table.finish_step()
        for name, learner in self.learners.items():
            if learner in decisions:
                self.transitions[name] += len(decisions[learner])
                learner.observe(decisions[learner])
        if self._snapshot_is_due():
            self.snapshot = self.lineup().frozen()
            self.pool.snapshots.append(Snapshot(self.snapshot))
        return self._table.episodes

    @property
    def is_done(self) -> bool:
        """Whether the budget is spent."""
        return self.budget.progress(self.clock.step) >= 1

    @property
    def updates(self) -> dict[str, int]:
        """Gradient steps so far, by policy."""
        return {name: learner.updates for name, learner in self.learners.items()}

    def lineup(self) -> Lineup:
        """The live policies, which go on changing as training does."""
        config, networks = self.config, {name: learner.network for name, learner in self.learners.items()}
        return Lineup(
            config.env, config.pipeline, config.network, config.learner.algo, networks, *self._seats, self.clock.step
        )

    def metrics(self) -> dict[str, Any]:
        """The counters, and means since the last call."""
        step = self.clock.step
        counters = {"step": step, "seconds": round(self.budget.seconds, 3), "updates": self.updates}
        counters |= {"frames": step * self.config.pipeline.frame_skip, "agent_steps": self._table.agent_steps}
        learning = {
            f"{key}/{name}": value
            for name, learner in self.learners.items()
            for key, value in learner.metrics().items()
        }
        return counters | {"episodes": self._dealer.episodes} | self._dealer.metrics() | learning

    def state(self) -> dict[str, Any]:
        """What a checkpoint holds."""
        return {
            "step": self.clock.step,
            "seconds": self.budget.seconds,
            "agent_steps": self._table.agent_steps,
            "episodes": self._dealer.episodes,
            "transitions": self.transitions,
            "learners": {name: learner.state() for name, learner in self.learners.items()},
            "pool": self.pool.state(),
        }

    def close(self) -> None:
        """End the env workers, and give torch its threads back."""
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _set_up(self, config: Config, game: GameSpec, launched: float, saved: Saved | None = None) -> None:
        self.config, self.game, self.mapping = config, game, Mapping(config.mapping, game)
        self.clock = Clock(step=saved.state["step"] if saved else 0)
        self.pool = Pool(config.selfplay, config.env.copies, derive_seed(config.seed, "pool"))
        self.snapshot = None
        self._seats = self.mapping.seating(), self.mapping.fixed_seats()
        fixed = {name: Entrant.find(player) for name, player in self.mapping.players.items()}
        self.plan = plan = training_plan(config, game, fixed, self.clock.step)
        check_feasible(config, plan, self.mapping, fixed)
        with ExitStack() as cleanup:
            vector = cleanup.enter_context(closing(VectorEnv(plan, config.workers)))
            use_threads(config.threads, cleanup)
            flush_denormals(cleanup)
            streams = Streams(plan.views, plan.sources, history(config))
            self.learners = {name: self._new_learner(name, streams) for name in self.mapping.policies}
            self.transitions = dict.fromkeys(self.learners, 0)
            self._dealer = TrainingDealer(game, self.mapping, self.learners, fixed, self.pool, plan.seed)
            if saved:
                self._restore(saved)
            elif config.init:
                self._start_from(Entrant.find(config.init))
            self._table = Table(vector, streams, self._dealer)
            self._table.agent_steps = saved.state["agent_steps"] if saved else 0
            self._cleanup = cleanup.pop_all()
        self.budget = Budget(config, launched, saved.state["seconds"] if saved else 0.0)
        self._snapshot_period = self._period()

    def _new_learner(self, name: str, streams: Streams) -> Learner:
        config = self.config
        view = streams.views[self.game.agents.index(self.mapping.policies[name])]
        seed = derive_seed(config.seed, "learner", name)
        context = Context(streams, view, config.network, self.clock, config.env.copies, config.device, seed)
        return load_algorithm(config.learner.algo)(config.learner, context)

    def _start_from(self, source: Entrant) -> None:
        for name, agent in self.mapping.policies.items():
            self.learners[name].start_from(source.network(self.game, agent))

    def _restore(self, saved: Saved) -> None:
        if saved.state["learners"].keys() != self.learners.keys():
            raise MarlError(
                f"the mapping has other policies than the checkpoint: {', '.join(saved.state['learners'])}."
            )
        for name, learner in self.learners.items():
            learner.restore(saved.state["learners"][name])
        self._dealer.episodes, self.transitions = saved.state["episodes"], saved.state["transitions"]

        def read_snapshot(step: int) -> Lineup | None:
            file = saved.folder.snapshot(step)
            return Lineup.read(file).to(self.config.device) if file.exists() else None

        self.pool.restore(saved.state["pool"], read_snapshot)

    def _period(self) -> int:
        step, every = self.clock.step, self.config.selfplay.snapshot_every
        return step // every if every else int(self.budget.progress(step) * _SNAPSHOTS_IN_A_BUDGET)

    def _snapshot_is_due(self) -> bool:
        before, self._snapshot_period = self._snapshot_period, self._period()
        return self._snapshot_period > before
