"""Steps a trainer, and between steps logs, evaluates and saves."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from marl.config.setup import describe
from marl.errors import MachineError, MarlError
from marl.policies.lineup import Lineup
from marl.processes.signals import StopRequest, Stuck
from marl.runs.callbacks import Callback, Callbacks, RunControl
from marl.runs.display import Display
from marl.runs.evaluator import Evaluator
from marl.runs.logs import Logs
from marl.store.files import write_atomically
from marl.store.run_folder import RunFolder
from marl.training.checkpoints import Checkpoints, Saved, readable_policy
from marl.training.curriculum import GoalWatch
from marl.training.metrics import episode_metrics
from marl.training.trainer import Trainer
from marl.vector.sub_env import Episode

_SECONDS_BETWEEN_LOGS = 2.0
_LAST_EVALUATION_SHARE = 0.05
_MAIN_CHOICES = ("learner.algo", "selfplay.schedule", "env.copies", "network.layers", "steps", "minutes")


@dataclass(frozen=True)
class Run:
    """The result of training: the run's folder and progress. It can be passed wherever a run folder's path can."""

    path: Path
    step: int
    seconds: float
    """The wall time since the first step."""
    updates: dict[str, int]
    """The number of updates of each policy."""
    finished: bool
    evaluation: dict[str, float]
    """The latest evaluation metrics."""
    notes: list[str] = field(default_factory=list)
    """Why a resumed run will differ from an unbroken one, or went on from an older checkpoint."""
    stopped_by: str = ""
    """The goal or the callback's reason, if one ended the run."""
    is_offline: bool = False
    """Whether it learned from a recording, so that `step` counts each policy's updates."""

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, step={self.step}, finished={self.finished})"


class Interrupted(KeyboardInterrupt):
    """Training was stopped by a signal, and `run` was saved."""

    def __init__(self, run: Run, signal: int, stuck: str = "") -> None:
        advice = f"stopped at step {run.step:,} and saved. Continue with: marl resume {run.path}"
        super().__init__(f"{stuck} The run was {advice}" if stuck else advice)
        self.run, self.signal, self.stuck = run, signal, stuck
        """`stuck` names the env, if one did not end its step."""


class Supervisor:
    """Takes a trainer to the end of its budget, a goal, a signal or an error. The run is saved in each case."""

    def __init__(
        self,
        trainer: Trainer,
        folder: RunFolder,
        evaluator: Evaluator,
        stop: StopRequest,
        callbacks: Sequence[Callback],
        saved: Saved | None = None,
    ) -> None:
        self._trainer, self._folder, self._evaluator, self._stop = trainer, folder, evaluator, stop
        self._checkpoints, self._is_new = Checkpoints(folder, saved), not saved
        self._snapshots: set[str] = set()
        """The snapshots that this launch has written, which are the only ones that it may delete."""
        self._origin, policy = folder.origin(), readable_policy(folder)
        self._policy_step = policy.step if policy else 0
        self._evaluation: dict[str, float] = {}
        self._saved_at = self._logged_at = float(trainer.budget.seconds)
        self._logged_step = trainer.clock.step
        config, state = trainer.config, saved.state if saved else {}
        self._goal = GoalWatch(config.stop_at, config, trainer.game, state.get("goal", {})) if config.stop_at else None
        self._control = RunControl(trainer, folder)
        self._callbacks = Callbacks(callbacks, self._control, state.get("callbacks", {}))

    def run(self, quiet: bool) -> Run:
        """Train, and return the run. Raises `Interrupted` if a signal stopped it."""
        trainer, folder, stuck = self._trainer, self._folder, ""
        if self._is_new:
            self._checkpoint(finished=False)  # From here on, a missing checkpoint means that somebody removed it.
        topics = self._topics()
        with ExitStack() as cleanup:
            self._logs = cleanup.enter_context(closing(Logs(folder, trainer.clock.step)))
            cleanup.callback(self._callbacks.call, "on_end")
            self._callbacks.call("on_start")
            self._display = cleanup.enter_context(closing(Display(topics, quiet)))
            try:
                finished = (not self._is_new and trainer.is_done) or self._train()
            except Stuck as error:
                finished, stuck = False, str(error)
            except MarlError as error:
                with suppress(MarlError):  # The first error is the one to report.
                    self._save_policy(trainer.lineup())
                    if not isinstance(error, MachineError):  # Then the last checkpoint leads back here exactly.
                        self._checkpoint(finished=False)
                raise
            self._save(finished)
            metrics = trainer.metrics()
            if finished:
                trainer.policy_set.learn_kind_of_game()
                self._save_policy(lineup := self._evaluator.final_lineup(), is_final=True)
                metrics |= self._report(self._evaluator.evaluate_here(lineup))
            if finished or trainer.clock.step > self._logged_step:
                self._log(metrics, finished)
            if finished and self._callbacks.state():  # The last evaluation may have changed it.
                self._checkpoint(finished)
        progress = trainer.clock.step, self._logged_at, trainer.updates, finished
        ending = self._evaluation, trainer.notes, self._control.stopped_by, bool(trainer.config.data.path)
        run = Run(folder.path, *progress, *ending)
        if not finished:
            raise Interrupted(run, self._stop.signal, stuck)
        return run

    def _topics(self) -> dict[str, str]:
        """The start-up lines. Of the lists of settings by source, only the user's own is short enough to show."""
        trainer = self._trainer
        topics = describe(trainer.config, trainer.vector_spec, trainer.mapping, trainer.on_ray)
        topics.pop("preset", None)
        if picked := trainer.config.keys_from("picked"):
            main = [key for key in _MAIN_CHOICES if key in picked]
            topics["picked"] = ", ".join([*main, f"those with a *: {len(picked)} in all. `marl check` lists them."])
        return topics | {"run": str(self._folder.path)} | ({"note": " ".join(trainer.notes)} if trainer.notes else {})

    def _train(self) -> bool:
        """Step the trainer until the run is over (True) or a signal arrives (False)."""
        trainer, control, budget = self._trainer, self._control, self._trainer.budget
        first_step = trainer.clock.step
        while not control.stopped_by:
            is_own_env, episodes = trainer.curriculum.is_over, trainer.step()
            if episodes and (self._goal or self._callbacks.wants_episodes):
                self._follow(episodes, is_own_env)
            if trainer.new_snapshots:
                self._save_snapshots()
            if trainer.is_done or control.stopped_by or budget.seconds_to_deadline < self._reserved_seconds():
                return True
            if self._stop.signal:
                return False
            if budget.seconds - self._logged_at >= _SECONDS_BETWEEN_LOGS or self._logged_step == first_step:
                self._log(trainer.metrics() | self._poll())
            if budget.seconds - self._saved_at >= trainer.config.checkpoint.every_seconds or control.wants_checkpoint:
                self._save(finished=False)
        return True

    def _follow(self, episodes: list[Episode], is_own_env: bool) -> None:
        """Hand episodes to the callbacks, and to the run's goal unless they are from a stage of the curriculum."""
        goal = self._goal if is_own_env and self._goal and not self._goal.goal.is_evaluated else None
        for metrics in (episode_metrics(episode, self._trainer.agents) for episode in episodes):
            self._callbacks.call("on_episode", metrics)
            if goal:
                goal.add(metrics)
        if goal and goal.is_met:
            self._control.stop(f"the goal {goal.goal}")

    def _poll(self) -> dict[str, float]:
        """The metrics of an evaluation that has just ended. It stops the run only if the live policies do as well."""
        evaluator, goal = self._evaluator, self._goal
        if metrics := self._report(evaluator.poll()):
            self._trainer.curriculum.add(metrics)
        if metrics and goal and goal.goal.is_evaluated:
            goal.add(metrics)
            if goal.is_met:
                goal.add(evaluator.evaluate_here(evaluator.final_lineup()))
            if goal.is_met:
                self._control.stop(f"the goal {goal.goal}")
        return metrics

    def _report(self, evaluation: dict[str, float]) -> dict[str, float]:
        """Hand the metrics of an evaluation to the callbacks, if there are any, and return them."""
        if evaluation:
            self._control.evaluated = self._evaluator.evaluated
            self._callbacks.call("on_evaluation", evaluation)
            self._control.evaluated = None
        return evaluation

    def _reserved_seconds(self) -> float:
        """The time to keep for the final evaluation, within a budget in minutes."""
        return min(self._evaluator.cost, _LAST_EVALUATION_SHARE * self._trainer.budget.seconds)

    def _log(self, metrics: dict[str, Any], finished: bool = False) -> None:
        trainer = self._trainer
        steps, seconds = metrics["step"] - self._logged_step, metrics["seconds"] - self._logged_at
        metrics["steps_per_second"] = round(steps / max(seconds, 1e-3), 1)
        self._logged_at, self._logged_step = metrics["seconds"], metrics["step"]
        self._evaluation |= {key: value for key, value in metrics.items() if key.startswith("eval/")}
        metrics |= self._control.logged.take()
        self._logs.write(metrics)
        self._callbacks.call("on_log", metrics)
        self._display.show(metrics, 1.0 if finished else trainer.budget.progress(trainer.clock.step))

    def _save_snapshots(self) -> None:
        for snapshot in self._trainer.new_snapshots:
            assert snapshot.lineup
            snapshot.lineup.save(self._folder.snapshot(snapshot.name), self._origin)
            self._snapshots.add(snapshot.name)
        self._prune_snapshots()

    def _prune_snapshots(self) -> None:
        for name in self._snapshots - self._trainer.snapshots_in_use - self._checkpoints.snapshots_needed:
            self._folder.snapshot(name).unlink(missing_ok=True)
            self._snapshots.remove(name)

    def _save(self, finished: bool) -> None:
        try:
            self._checkpoint(finished)
        finally:
            self._save_policy(self._trainer.lineup())
        self._callbacks.call("on_checkpoint")
        self._control.wants_checkpoint = False

    def _save_policy(self, lineup: Lineup, is_final: bool = False) -> None:
        """Write the policy file. After a fall back to an older checkpoint, the newer file stays until it is passed."""
        folder, twin = self._folder, self._folder.snapshot(lineup.step)
        if lineup.step < self._policy_step:
            if not is_final:
                return
            write_atomically(folder.snapshot(self._policy_step), folder.policy.read_bytes())
        lineup.save(folder.policy, self._origin)
        if is_final and str(lineup.step) in self._snapshots and not lineup.mixture:
            lineup.save(twin, self._origin)  # The same weights are then one player, and not two.
        self._policy_step = lineup.step

    def _checkpoint(self, finished: bool) -> None:
        trainer = self._trainer
        for name, learner in trainer.learners.items():
            learner.network.check_finite(name)
        about: dict[str, Any] = {"finished": finished, "updates": trainer.updates}
        about["budget"] = [trainer.config.steps, trainer.config.minutes]
        about |= {"stopped_by": self._control.stopped_by, "goal": self._goal.state() if self._goal else {}}
        about["callbacks"] = self._callbacks.state()
        self._checkpoints.save(trainer.state() | about, trainer.buffer)
        self._prune_snapshots()
        self._saved_at = trainer.budget.seconds
