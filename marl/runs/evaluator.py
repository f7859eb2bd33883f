"""Measures strength during training, since the return of self-play says nothing about it."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import inf

from marl.arrays import derive_seed
from marl.config.settings import EvaluationSettings
from marl.errors import UnsendableError
from marl.matches.conditions import Conditions
from marl.matches.players import find_player
from marl.matches.strength import measure_strength, should_sample
from marl.policies.lineup import Lineup
from marl.policies.player_spec import PlayerSpec
from marl.processes.bundle import CodeBundle
from marl.processes.worker import Mark, Worker, ready
from marl.training.trainer import Trainer

_STEPS_PER_TRIAL_STEP, _FEWEST_TRIAL_STEPS = 20, 2000


@dataclass(frozen=True)
class _Evaluation:
    """The inputs of one evaluation, as they are sent to the worker."""

    settings: EvaluationSettings
    conditions: Conditions
    run: PlayerSpec
    others: dict[str, PlayerSpec]
    """The opponents, and the fixed players that the run trains with, by name."""


class Evaluator:
    """Evaluates frozen copies of the policies in a worker beside training, and the final ones in this process."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer, self._settings = trainer, trainer.config.evaluation
        self._others = {player_spec.name: player_spec for player_spec in trainer.policy_set.fixed.values()}
        self._others |= {name: find_player(name) for name in self._settings.opponents}
        self._worker: Worker | None = None
        self._bundle: CodeBundle | None = None
        """The user's code, packed at launch so that later edits do not reach the worker."""
        self._is_under_way, self._started = False, 0.0
        self._next = time.monotonic() + self._settings.every_seconds if self._settings.games else inf
        self.cost = 0.0
        """The processor seconds that the last evaluation took."""
        self.evaluated: Lineup | None = None
        """The policies of the evaluation that was started last."""
        with suppress(UnsendableError):
            players = (PlayerSpec("", trainer.lineup()), *self._others.values())
            self._bundle = CodeBundle.of(trainer.config.env.id, [player.code for player in players])

    def poll(self) -> dict[str, float]:
        """The metrics of an evaluation that has just ended, if one has. Starts the next when it is due."""
        try:
            if not self._is_under_way and time.monotonic() >= self._next:
                if not self._bundle:
                    return self.evaluate_here(self._trainer.lineup())
                self._worker = self._worker or _new_worker()
                self._started, self._is_under_way = time.monotonic(), True
                self._worker.start(
                    "the evaluation worker", partial(_play, self._evaluation(self._trainer.lineup())), self._bundle
                )
            while self._worker and self._is_under_way and ready([self._worker], seconds=0):
                answer = self._worker.receive()
                if not isinstance(answer, Mark):
                    self._is_under_way = False
                    self._worker.receive()
                    return self._schedule_next(*answer)
        except UnsendableError:
            self.close()
            self._bundle = None
        return {}

    def final_lineup(self) -> Lineup:
        """The current policies, set to sample or be greedy, whichever plays better, unless `sample` says which."""
        self.close()
        lineup = self._trainer.lineup()
        if self._trainer.config.sample != "auto" or (self._trainer.config.data.path and not self._settings.games):
            return lineup
        trial = self._evaluation(lineup)
        budget = max(lineup.step // _STEPS_PER_TRIAL_STEP, min(lineup.step, _FEWEST_TRIAL_STEPS))
        if (minutes := self._trainer.config.minutes) and (step_seconds := self._trainer.game.step_seconds):
            budget = min(budget, int(60 * minutes / step_seconds) // _STEPS_PER_TRIAL_STEP)
        discount = self._trainer.config.learner.discount
        return lineup.sampling(should_sample(trial.conditions, trial.run, trial.others.__getitem__, budget, discount))

    def evaluate_here(self, lineup: Lineup) -> dict[str, float]:
        """Evaluate `lineup` in this process, and cancel any evaluation under way."""
        self.close()
        self._started = time.monotonic()
        return self._schedule_next(*next(_play(self._evaluation(lineup)))) if self._settings.games else {}

    def close(self) -> None:
        """End the worker."""
        if self._worker:
            self._worker.kill()
        self._worker, self._is_under_way = None, False

    def _evaluation(self, live: Lineup) -> _Evaluation:
        lineup = self.evaluated = live.frozen().to("cpu")
        seed = derive_seed(self._trainer.config.seed, "evaluation", lineup.step)
        conditions = self._trainer.policy_set.conditions(seed)
        return _Evaluation(self._settings, conditions, PlayerSpec("the run", lineup), self._others)

    def _schedule_next(self, metrics: dict[str, float], cost: float) -> dict[str, float]:
        self.cost = cost
        self._next = self._started + max(self._settings.every_seconds, cost / self._settings.time_share)
        return metrics


def _new_worker() -> Worker:
    worker = Worker(preload=__name__)
    worker.lower_priority(12)  # Lower than that of the env workers, too.
    return worker


def _play(evaluation: _Evaluation) -> Iterator[tuple[dict[str, float], float]]:
    """Run one evaluation, and yield its metrics and the processor seconds that it took."""
    settings, began = evaluation.settings, time.thread_time()
    conditions = replace(evaluation.conditions, epsilon=settings.epsilon)
    metrics = measure_strength(
        conditions, evaluation.run, settings.opponents, settings.games, evaluation.others.__getitem__
    )
    yield metrics, time.thread_time() - began
