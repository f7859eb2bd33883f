"""The one training loop."""

import time
from contextlib import ExitStack, closing
from typing import Any, Self

from marl.compute.hardware import flush_denormals, use_threads
from marl.config.feasibility import feasible_spec
from marl.config.goals import Goal
from marl.config.layers import Target
from marl.config.resolve import resolve
from marl.config.settings import Config
from marl.config.setup import history, stage_game, training_spec
from marl.env.spec import GameSpec
from marl.errors import MarlError
from marl.learners.base import Clock, Learner
from marl.matches.players import find_player
from marl.policies.lineup import Lineup
from marl.policies.player_spec import PlayerSpec
from marl.processes.ray_cluster import connected
from marl.processes.resources import collect_garbage_less_often
from marl.processes.worker import reusing_workers
from marl.replay.buffer import TrajectoryBuffer
from marl.rollouts.runner import EnvRunner, UnderWay
from marl.store import code
from marl.training.budget import Budget
from marl.training.checkpoints import Saved
from marl.training.curriculum import Curriculum
from marl.training.data_runner import DataRunner
from marl.training.metrics import Means, episode_metrics, info_metrics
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
    curriculum: Curriculum
    on_ray: bool
    _vector: VectorEnv | None
    """None where rollout workers have the envs, or a recording is learned from."""
    _runner: EnvRunner | WorkerGroup | DataRunner
    _periods: Periods

    def __init__(
        self, target: Target | None = None, *, ray: str | None = None, trust: bool = False, **settings: Any
    ) -> None:
        launched = time.monotonic()
        with code.trusting(trust), ExitStack() as cleanup:
            cluster_cpus = cleanup.enter_context(connected(ray))
            config, game = resolve(target, cluster_cpus=cluster_cpus, **settings)
            waits = any(stage.has_goal and Goal.read(stage.until).is_evaluated for stage in config.curriculum)
            if config.callbacks or config.stop_at or config.wandb or waits:
                raise MarlError(
                    "a Trainer leaves the loop and evaluation to you. For callbacks, stop_at, wandb or a goal on "
                    "evaluation, use marl.train."
                )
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
        for episode in episodes:
            if episode.info:
                self._info.add(info_metrics(episode, self.agents))
            if self.curriculum.watch:
                self.curriculum.add(episode_metrics(episode, self.agents))
        if self.curriculum.advance(self.clock.step, self.budget):
            self._change_envs()
        self._is_mid_step = False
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
        for name, scheduler in self.policy_set.schedulers.items():
            learning |= {f"{key}/{name}": value for key, value in scheduler.metrics().items()}
        counters |= {"curriculum/stage": self.curriculum.stage} if self.config.curriculum else {}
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
            "curriculum": self.curriculum.state(),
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
        self.policy_set.follow_schedules()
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
        workers_act = self._workers_act = (on_ray or config.workers_act) and not config.data.path
        past = Restoration(saved, config, workers_act)
        self.clock, self._envs_began = Clock(past.state["step"], past.state["progress"]), past.envs_began
        self.vector_spec, self.mapping, fixed = feasible_spec(config, game, self._envs_began)
        self.curriculum, self._envs = Curriculum(config, game, past.state["curriculum"]), ExitStack()
        cleanup.callback(self._envs.close)
        self._open_vector(fixed, past.envs)  # Env workers start up while the networks are built.
        use_threads(config.threads, cleanup)
        flush_denormals(cleanup)
        collect_garbage_less_often(cleanup)
        length = history_with_fragments(config) if workers_act else history(config)
        self.buffer = TrajectoryBuffer.of(self.vector_spec, length, config.device)
        self.policy_set = policy_set = PolicySet(config, self.vector_spec, self.mapping, fixed, self.buffer, self.clock)
        self.pool, self.learners = policy_set.pool, policy_set.learners
        self._periods = Periods(config.selfplay, self.pool, self.learners, policy_set.live_lineup)
        if config.init and not saved:
            policy_set.start_from(find_player(config.init))
        self._start_runner(past.restore(policy_set, self.buffer, self._periods))
        begun_anew = (
            len(self._runner.opened) if isinstance(self._runner, EnvRunner) else config.env.copies * workers_act
        )
        self.notes = past.notes(begun_anew)
        self._runner.agent_steps = past.state["agent_steps"]
        self.transitions = dict.fromkeys(self.learners, 0) | past.state["transitions"]
        self.budget = Budget(config, launched, past.state["seconds"])
        self._periods.start(self.clock.step, self.budget.progress(self.clock.step))
        self._cleanup = cleanup.pop_all()

    def _open_vector(self, fixed: dict[str, PlayerSpec], saved: list[dict[str, Any]] | None) -> None:
        """Start the envs of the curriculum's stage, unless rollout workers have them."""
        self._vector, config, stage = None, self.config, self.curriculum.stage
        if not (self._workers_act or config.data.path):
            game = stage_game(config, self.game, stage)
            spec = training_spec(config.at_stage(stage), game, self.mapping, fixed, self._envs_began)
            self._vector = self._envs.enter_context(closing(VectorEnv(spec, config.workers, saved)))

    def _start_runner(self, under_way: UnderWay | None) -> None:
        if self._vector:
            self._runner = EnvRunner(self._vector, self.buffer, self.policy_set.matchmaker, under_way=under_way)
        elif self.config.data.path:
            self._runner = DataRunner(self.config, self.vector_spec, self.mapping, self.learners, self.buffer)
        else:
            config = self.config.at_stage(self.curriculum.stage)
            group = WorkerGroup(config, self.policy_set, self.buffer, self.clock, self.on_ray)
            self._runner = self._envs.enter_context(closing(group))

    def _change_envs(self) -> None:
        """Replace the envs by those of a new stage. The episodes under way are truncated."""
        agent_steps, self._envs_began = self._runner.agent_steps, self.clock.step
        with reusing_workers():
            self._envs.close()
            self._open_vector(self.policy_set.fixed, None)
            self._start_runner(None)
        self._runner.agent_steps = agent_steps
