"""The one training loop."""

import time
from contextlib import ExitStack, closing
from typing import Any, Self

from marl.compute.hardware import flush_denormals, use_threads
from marl.config.feasibility import feasible_spec
from marl.config.layers import Target
from marl.config.resolve import resolve
from marl.config.settings import Config
from marl.config.setup import history
from marl.env.spec import GameSpec
from marl.learners.base import Clock, Learner
from marl.matches.players import find_player
from marl.policies.lineup import Lineup
from marl.policies.player_spec import PlayerSpec
from marl.processes.ray_cluster import connected
from marl.replay.buffer import TrajectoryBuffer
from marl.rollouts.runner import EnvRunner
from marl.store import code
from marl.training.budget import Budget
from marl.training.checkpoints import Saved
from marl.training.metrics import Means, info_metrics
from marl.training.periods import Periods, nash_lineup
from marl.training.policy_set import PolicySet
from marl.training.restoring import Restoration, experience_settings
from marl.training.worker_group import WorkerGroup, history_with_fragments
from marl.vector.sub_env import Episode
from marl.vector.vector_env import VectorEnv


class Trainer:
    """Training, one step at a time and with no files. It takes the same settings as `marl.train`.

    ```python
    with marl.Trainer("pong", steps="100k") as trainer:
        while not trainer.is_done:
            trainer.step()
    ```
    """

    learners: dict[str, Learner]
    """The learner of each policy, by its name."""
    transitions: dict[str, int]
    """The decisions that each policy's learner has been given, with their results."""
    new_snapshots: list[PlayerSpec]
    """The frozen policies that the last step has put in the pool."""
    notes: list[str]
    """Where a restored trainer is not just as it was saved."""
    agents: list[str]
    """The env's agents, in the order that an episode numbers them."""
    clock: Clock
    budget: Budget
    on_ray: bool
    _vector: VectorEnv | None
    """None where rollout workers have the envs."""
    _runner: EnvRunner | WorkerGroup
    _periods: Periods

    def __init__(self, target: Target, *, ray: str | None = None, trust: bool = False, **settings: Any) -> None:
        launched = time.monotonic()
        with code.trusting(trust), ExitStack() as cleanup:
            cluster_cpus = cleanup.enter_context(connected(ray))
            config, game = resolve(target, cluster_cpus=cluster_cpus, **settings)
            self._set_up(config, game, launched, None, bool(cluster_cpus), cleanup)

    @classmethod
    def of(cls, config: Config, game: GameSpec, launched: float, saved: Saved | None, on_ray: bool = False) -> Self:
        """A trainer for settings that are already resolved, going on from a checkpoint if there is one."""
        trainer = cls.__new__(cls)
        with ExitStack() as cleanup:
            trainer._set_up(config, game, launched, saved, on_ray, cleanup)
        return trainer

    def step(self) -> list[Episode]:
        """Play one env step in every copy, and make the updates then due. Returns the episodes that ended.

        With rollout workers, it takes all the steps of a fragment.
        """
        self.new_snapshots, self._is_mid_step = [], True
        episodes = self._env_step()
        while isinstance(self._runner, WorkerGroup) and self._runner.is_mid_fragment:
            episodes += self._env_step()
        self._is_mid_step = False
        for episode in episodes:
            if episode.info:
                self._info.add(info_metrics(episode, self.agents))
        return episodes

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
        """The names of the snapshots in the pool or in play."""
        lent = self._runner.snapshots_in_use if isinstance(self._runner, WorkerGroup) else set()
        return self.pool.snapshots.keys() | self.policy_set.matchmaker.rivals_in_play | lent

    def lineup(self) -> Lineup:
        """The run as a player: the live policies, which go on changing as training does, or `psro`'s mixture."""
        live = self.policy_set.live_lineup()
        return nash_lineup(live, self.pool, self.game) if self.pool.payoffs and self.pool.snapshots else live

    def metrics(self) -> dict[str, Any]:
        """The counters, and means since the last call."""
        step, matchmaker = self.clock.step, self.policy_set.matchmaker
        counters = {"step": step, "seconds": round(self.budget.seconds, 3), "updates": self.updates}
        counters |= {"frames": step * self.config.pipeline.frame_skip, "agent_steps": self._runner.agent_steps}
        learning = {
            f"{key}/{name}": value
            for name, learner in self.learners.items()
            for key, value in learner.metrics().items()
        }
        rollouts = self._runner.metrics() if isinstance(self._runner, WorkerGroup) else {}
        episodes = {"episodes": matchmaker.episodes} | matchmaker.metrics() | self._info.take()
        return counters | episodes | learning | rollouts

    def state(self) -> dict[str, Any]:
        """What a checkpoint holds, but for the buffer's steps. After a step that failed, the envs are left out."""
        return {
            "step": self.clock.step,
            "progress": self.clock.progress,
            "seconds": self.budget.seconds,
            "agent_steps": self._runner.agent_steps,
            "episodes": self.policy_set.matchmaker.episodes,
            "longest_episode": self.policy_set.matchmaker.longest_episode,
            "transitions": self.transitions,
            "learners": {name: learner.state() for name, learner in self.learners.items()},
            "pool": self.pool.state(),
            "periods": [self._periods.taken, self._periods.newest],
            "snapshots": sorted(self.snapshots_in_use),
            "experience": {
                "settings": experience_settings(self.config),
                "buffer": self.buffer.state(),
                "matchmaker": self.policy_set.matchmaker.state(),
                "seat_states": self.buffer.seat_states,
                "acting": self._runner.acting if isinstance(self._runner, EnvRunner) else [],
                "envs_began": self._envs_began,
                "envs": None if self._is_mid_step else self._vector.state() if self._vector else [],
            },
        }

    def close(self) -> None:
        """End the env workers, and give torch its threads back."""
        self._cleanup.close()

    def __repr__(self) -> str:
        return f"Trainer({self.config.env.describe()!r}, policies={[*self.learners]}, step={self.clock.step})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _env_step(self) -> list[Episode]:
        clock = self.clock
        self._runner.start_step()
        clock.progress = self._periods.learning_progress(clock.step, self.budget.progress(clock.step))
        clock.step += self.config.env.copies
        for learner in self.learners.values():
            learner.learn()
        decisions = self._runner.finish_step()
        for name, learner in self.learners.items():
            if learner in decisions:
                self.transitions[name] += len(decisions[learner])
                learner.observe(decisions[learner])
        self.new_snapshots += self._periods.advance(clock.step, self.budget.progress(clock.step))
        return self._runner.episodes

    def _set_up(
        self, config: Config, game: GameSpec, launched: float, saved: Saved | None, on_ray: bool, cleanup: ExitStack
    ) -> None:
        self.config, self.game, self.on_ray, self.new_snapshots, self._is_mid_step = config, game, on_ray, [], False
        self.agents, self._info = list(game.agent_spaces), Means()
        workers_act = on_ray or config.workers_act
        past = Restoration(saved, config, workers_act)
        self.clock, self._envs_began = Clock(past.state["step"], past.state["progress"]), past.envs_began
        self.vector_spec, self.mapping, fixed = feasible_spec(config, game, self._envs_began)
        self._vector = None
        if not workers_act:  # Env workers start up while the networks are built.
            self._vector = cleanup.enter_context(closing(VectorEnv(self.vector_spec, config.workers, past.envs)))
        use_threads(config.threads, cleanup)
        flush_denormals(cleanup)
        length = history_with_fragments(config) if workers_act else history(config)
        self.buffer = TrajectoryBuffer.of(self.vector_spec, length, config.device)
        self.policy_set = policy_set = PolicySet(config, self.vector_spec, self.mapping, fixed, self.buffer, self.clock)
        self.pool, self.learners = policy_set.pool, policy_set.learners
        self._periods = Periods(config.selfplay, self.pool, self.learners, policy_set.live_lineup)
        if config.init and not saved:
            policy_set.start_from(find_player(config.init))
        under_way = past.restore(policy_set, self.buffer, self._periods)
        if self._vector:
            self._runner = EnvRunner(self._vector, self.buffer, policy_set.matchmaker, under_way=under_way)
            self.notes = past.notes(begun_anew=len(self._runner.opened))
        else:
            self._runner = cleanup.enter_context(
                closing(WorkerGroup(config, policy_set, self.buffer, self.clock, on_ray))
            )
            self.notes = past.notes(begun_anew=config.env.copies)
        self._runner.agent_steps = past.state["agent_steps"]
        self.transitions = dict.fromkeys(self.learners, 0) | past.state["transitions"]
        self.budget = Budget(config, launched, past.state["seconds"])
        self._periods.start(self.clock.step, self.budget.progress(self.clock.step))
        self._cleanup = cleanup.pop_all()
