"""Measures strength during training, since the return of self-play says nothing about it."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from statistics import fmean

from marl.arrays import derive_seed
from marl.errors import UnsendableError
from marl.matches import scoring
from marl.matches.conditions import Conditions
from marl.matches.episodes import own_cast
from marl.matches.evaluation import evaluate_cast
from marl.matches.match import play_match
from marl.matches.players import find_player
from marl.policies.entrant import Entrant
from marl.processes.bundle import CodeBundle
from marl.processes.worker import Mark, Worker, ready
from marl.training.config import EvaluationSettings
from marl.training.trainer import Trainer


@dataclass(frozen=True)
class _Evaluation:
    """All that one evaluation needs."""

    settings: EvaluationSettings
    conditions: Conditions
    run: Entrant
    others: dict[str, Entrant]
    """The opponents, and the fixed players that the run trains with, by name."""


class Monitor:
    """Evaluates frozen copies of the policies in a worker beside training, and the final ones in this process."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer, self._settings = trainer, trainer.config.evaluation
        self._others = {entrant.name: entrant for entrant in trainer.troupe.fixed.values()}
        self._others |= {name: find_player(name) for name in self._settings.opponents}
        self._worker: Worker | None = None
        self._bundle: CodeBundle | None = None
        """Packed now, so that the worker runs the user's files as they were at the launch."""
        self._is_under_way, self._started = False, 0.0
        self._next = time.monotonic() + self._settings.every_seconds if self._settings.games else inf
        self.cost = 0.0
        """The processor seconds that the last evaluation took."""
        with suppress(UnsendableError):
            players = (Entrant("", trainer.lineup()), *self._others.values())
            self._bundle = CodeBundle.of(trainer.config.env.id, [player.code for player in players])

    def poll(self) -> dict[str, float]:
        """The figures of an evaluation that has just ended, if one has. Starts the next when it is due."""
        try:
            if not self._is_under_way and time.monotonic() >= self._next:
                if not self._bundle:
                    return self.evaluate_here()
                self._worker = self._worker or _new_worker()
                self._started, self._is_under_way = time.monotonic(), True
                self._worker.start("the evaluation worker", partial(_play, self._evaluation()), self._bundle)
            while self._worker and self._is_under_way and ready([self._worker], seconds=0):
                answer = self._worker.receive()
                if not isinstance(answer, Mark):
                    self._is_under_way = False
                    self._worker.receive()
                    return self._take(*answer)
        except UnsendableError:
            self.close()
            self._bundle = None
        return {}

    def evaluate_here(self) -> dict[str, float]:
        """The figures of the policies as they are now, in place of any evaluation under way."""
        self.close()
        self._started = time.monotonic()
        return self._take(*next(_play(self._evaluation()))) if self._settings.games else {}

    def close(self) -> None:
        """End the worker."""
        if self._worker:
            self._worker.kill()
        self._worker, self._is_under_way = None, False

    def _evaluation(self) -> _Evaluation:
        lineup = self._trainer.lineup().frozen().to("cpu")
        seed = derive_seed(self._trainer.config.seed, "evaluation", lineup.step)
        conditions = self._trainer.troupe.conditions(seed)
        return _Evaluation(self._settings, conditions, Entrant("the run", lineup), self._others)

    def _take(self, figures: dict[str, float], cost: float) -> dict[str, float]:
        self.cost = cost
        self._next = self._started + max(self._settings.every_seconds, cost / self._settings.time_share)
        return figures


def _new_worker() -> Worker:
    worker = Worker(preload=__name__)
    worker.lower_priority(12)  # It comes after the env workers, too.
    return worker


def _play(evaluation: _Evaluation) -> Iterator[tuple[dict[str, float], float]]:
    """Gives the figures, and the processor seconds that they took."""
    settings, conditions, run, began = evaluation.settings, evaluation.conditions, evaluation.run, time.thread_time()
    assert run.lineup
    figures = {"eval/step": float(run.lineup.step)}
    for name in settings.opponents:
        played = play_match(conditions, run, evaluation.others[name], settings.games)
        figures[f"eval/score/{name}"] = fmean(scoring.lead(*game) for game in played)
        figures[f"eval/margin/{name}"] = fmean(scoring.margin(*game) for game in played)
    if not settings.opponents:
        cast = own_cast(run, evaluation.others.__getitem__)
        own = evaluate_cast(replace(conditions, epsilon=settings.epsilon), cast, settings.games)
        figures["eval/return"] = fmean(result.mean for result in own.returns.values())
        if own.reward_per_step:
            figures["eval/reward_per_step"] = fmean(result.mean for result in own.reward_per_step.values())
    yield figures, time.thread_time() - began
