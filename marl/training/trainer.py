"""The one training loop."""

import time
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from typing import Any, Self

from marl.arrays import derive_seed
from marl.env.copy import LONGEST_JOURNAL, Episode
from marl.env.spec import GameSpec
from marl.env.vector import VectorEnv
from marl.errors import DamagedFileError, MarlError
from marl.learners.base import Clock, Context, Learner
from marl.learners.registry import load_algorithm
from marl.matches.conditions import Conditions
from marl.matches.players import find_player
from marl.networks.hardware import flush_denormals, use_threads
from marl.policies.entrant import Entrant
from marl.policies.lineup import Lineup
from marl.policies.mapping import Mapping
from marl.policies.table import Table, UnderWay
from marl.replay.streams import Streams
from marl.selfplay.payoffs import PayoffTable
from marl.selfplay.pool import Pool
from marl.store import code
from marl.training.budget import Budget
from marl.training.checkpoints import Saved
from marl.training.config import Config
from marl.training.dealer import TrainingDealer, exploiter_of
from marl.training.feasibility import check_feasible
from marl.training.layers import Target
from marl.training.periods import Periods, nash_lineup
from marl.training.plan import fixed_players, history, training_plan
from marl.training.resolve import resolve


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
    new_snapshots: list[Entrant]
    """The frozen policies that the last step has put in the pool."""
    notes: list[str]
    """Where a restored trainer is not just as it was saved."""
    budget: Budget
    _table: Table
    _dealer: TrainingDealer
    _periods: Periods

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
        clock, self._is_mid_step = self.clock, True
        self._table.start_step()
        clock.progress = self._periods.learning_progress(clock.step, self.budget.progress(clock.step))
        clock.step += self.config.env.copies
        for learner in self.learners.values():
            learner.learn()
        decisions = self._table.finish_step()
        for name, learner in self.learners.items():
            if learner in decisions:
                self.transitions[name] += len(decisions[learner])
                learner.observe(decisions[learner])
        self.new_snapshots = self._periods.advance(clock.step, self.budget.progress(clock.step))
        self._is_mid_step = False
        return self._table.episodes

    @property
    def is_done(self) -> bool:
        """Whether the budget is spent."""
        return self.budget.progress(self.clock.step) >= 1

    @property
    def updates(self) -> dict[str, int]:
        """Gradient steps so far, by policy."""
        return {name: learner.updates for name, learner in self.learners.items()}

    @property
    def snapshots_in_use(self) -> set[str]:
        """The names of those in the pool or in play."""
        return self.pool.snapshots.keys() | self._dealer.rivals_in_play

    def lineup(self) -> Lineup:
        """The run as a player: the live policies, which go on changing as training does, or `psro`'s mixture."""
        live = self._live_lineup()
        return nash_lineup(live, self.pool, self.game) if self.pool.payoffs and self.pool.snapshots else live

    def conditions(self, seed: int) -> Conditions:
        """For games outside training."""
        game, max_steps = replace(self.game, team_spaces={}), self.config.evaluation.max_steps
        return Conditions(game, self.config.pipeline, seed, max_steps=max_steps)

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
        """What a checkpoint holds, but for the contents of the streams. A step that failed leaves the envs out."""
        return {
            "step": self.clock.step,
            "progress": self.clock.progress,
            "seconds": self.budget.seconds,
            "agent_steps": self._table.agent_steps,
            "episodes": self._dealer.episodes,
            "transitions": self.transitions,
            "learners": {name: learner.state() for name, learner in self.learners.items()},
            "pool": self.pool.state(),
            "periods": [self._periods.taken, self._periods.newest],
            "snapshots": sorted(self.snapshots_in_use),
            "experience": {
                "settings": self._experience_settings(),
                "streams": self.streams.state(),
                "dealer": self._dealer.state(),
                "acting": self._table.acting,
                "envs_began": self._envs_began,
                "envs": None if self._is_mid_step else self._vector.state(),
            },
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
        self.clock = Clock(saved.state["step"], saved.state["progress"]) if saved else Clock()
        self.new_snapshots, self.notes, self._is_mid_step = [], list(saved.notes) if saved else [], False
        experience = saved.state["experience"] if saved else None
        if experience and experience["settings"] != self._experience_settings():
            experience = None
        envs = experience["envs"] if experience else None
        fixed = fixed_players(config, self.mapping)
        self._envs_began = experience["envs_began"] if experience and envs else self.clock.step
        self.plan = plan = training_plan(config, game, self.mapping, fixed, self._envs_began)
        check_feasible(config, plan, self.mapping, fixed)
        payoffs = PayoffTable(self.conditions(derive_seed(config.seed, "payoffs")), config.selfplay.payoff_games)
        self.pool = Pool(config.selfplay, self.mapping.policies, plan.copies, derive_seed(config.seed, "pool"), payoffs)
        with ExitStack() as cleanup:
            self._vector = cleanup.enter_context(closing(VectorEnv(plan, config.workers, envs)))
            use_threads(config.threads, cleanup)
            flush_denormals(cleanup)
            self.streams = Streams.of(plan, history(config))
            self.learners = self._new_learners()
            self.transitions = dict.fromkeys(self.learners, 0)
            seed = derive_seed(config.seed, "dealer")
            self._dealer = TrainingDealer(game, self.mapping, self.learners, fixed, self.pool, config.selfplay, seed)
            self._periods = Periods(config.selfplay, self.pool, self.learners, self._live_lineup)
            if saved:
                self._restore(saved, experience)
            else:
                if config.init:
                    self._start_from(find_player(config.init))
                self._table = Table(self._vector, self.streams, self._dealer)
            self._cleanup = cleanup.pop_all()
        self.budget = Budget(config, launched, saved.state["seconds"] if saved else 0.0)
        self._periods.start(self.clock.step, self.budget.progress(self.clock.step))

    def _new_learners(self) -> dict[str, Learner]:
        config, learners = self.config, {}
        shares = [(name, name, 1.0) for name in self.mapping.policies]
        if self.pool.schedule and self.pool.schedule.has_exploiters:
            shares += [(exploiter_of(name), name, config.selfplay.exploiter_share) for name in self.mapping.policies]
        for name, policy, share in shares:
            view = self.streams.views[self.game.agents.index(self.mapping.policies[policy])]
            seed = derive_seed(config.seed, "learner", name)
            context = Context(
                self.streams, view, config.network, self.clock, self.plan.copies, config.device, seed, share
            )
            learners[name] = load_algorithm(config.learner.algo)(config.learner, context)
        return learners

    def _live_lineup(self) -> Lineup:
        config, mapping, game = self.config, self.mapping, self.game
        return Lineup(
            config.env,
            config.pipeline,
            config.network,
            config.learner.algo,
            networks={name: self.learners[name].network for name in mapping.policies},
            seating=mapping.seating(),
            fixed=mapping.fixed_seats(),
            step=self.clock.step,
            agents=list(game.agent_spaces),
            teams=game.teams,
            is_contest=config.selfplay.schedule != "none" and len(set(game.sides)) > 1 and not config.mapping.fixed,
        )

    def _start_from(self, source: Entrant) -> None:
        for name, seat in self.mapping.policies.items():
            for learner in filter(None, map(self.learners.get, (name, exploiter_of(name)))):
                learner.start_from(source.network(self.game, seat))

    def _experience_settings(self) -> dict[str, Any]:
        """Saved streams and envs fit only as long as nobody has edited these in the run's config."""
        return self.config.model_dump(mode="json", include={"env", "pipeline", "learner", "mapping", "selfplay"})

    def _restore(self, saved: Saved, experience: dict[str, Any] | None) -> None:
        state = saved.state
        if state["learners"].keys() != self.learners.keys():
            raise MarlError(f"the mapping has other policies than the checkpoint: {', '.join(state['learners'])}.")

        @cache
        def read_snapshot(name: str) -> Entrant | None:
            try:
                return Entrant(name, Lineup.read(saved.folder.snapshot(name)).to(self.config.device))
            except DamagedFileError as error:
                self.notes.append(f"{error} It leaves the pool.")
                return None

        self.pool.restore(state["pool"], read_snapshot)
        self._dealer.episodes, self.transitions = state["episodes"], state["transitions"]
        self._periods.taken, self._periods.newest = state["periods"]
        under_way = None
        if experience:
            for piece in saved.pieces():
                self.streams.insert(piece)
            self.streams.restore(experience["streams"])
            self._dealer.restore(experience["dealer"], read_snapshot)
            under_way = UnderWay([*map(self._dealer.seated, range(self.plan.copies))], experience["acting"])
        for name, learner in self.learners.items():
            learner.restore(state["learners"][name])
        self._table = Table(self._vector, self.streams, self._dealer, under_way=under_way)
        self._table.agent_steps = state["agent_steps"]
        if not experience:
            self.notes.append("There is no saved replay that fits, so it fills anew and the envs start new episodes.")
        elif not experience["envs"]:
            self.notes.append("The run was saved in the middle of a step that failed, so the envs start new episodes.")
        elif lost := len(self._table.begun_anew):
            self.notes.append(
                f"{lost} of {self.plan.copies} env copies start new episodes, so the run will differ from an unbroken "
                f"one: the env does not repeat from its seed, or an episode was over {LONGEST_JOURNAL:,} steps long."
            )
