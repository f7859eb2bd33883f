"""Measures strength during training, since the return of self-play says nothing about it."""

import time
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from statistics import fmean

from marl.arrays import derive_seed
from marl.env.forks import Fork
from marl.matches import scoring
from marl.matches.evaluation import evaluate_lineup
from marl.matches.match import play_match
from marl.matches.players import find_player
from marl.policies.entrant import Entrant
from marl.policies.lineup import Lineup
from marl.training.trainer import Trainer


class Monitor:
    """Evaluates a frozen copy of the policies in a process of its own, beside training and without touching it."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer, self._settings = trainer, trainer.config.evaluation
        self._opponents = [find_player(name) for name in self._settings.opponents]
        self._fork: Fork | None = None
        self._next = time.monotonic() + self._settings.every_seconds
        self.cost = 0.0
        """The processor seconds that the last evaluation took."""

    def poll(self) -> dict[str, float]:
        """The figures of an evaluation that has just ended, if one has. Starts the next when it is due."""
        if self._fork:
            return self.collect() if self._fork.has_answer(0) else {}
        if time.monotonic() >= self._next:
            self.start()
        return {}

    def start(self) -> None:
        """Begin to evaluate the policies as they are now, in place of any evaluation under way."""
        self.close()
        if self._settings.games:
            lineup, self._started = self._trainer.lineup().frozen().to("cpu"), time.monotonic()
            seed = derive_seed(self._trainer.config.seed, "evaluation", lineup.step)
            self._fork = Fork("the evaluation process", partial(self._serve, lineup, seed), seed)

    def collect(self, seconds: float = 0) -> dict[str, float]:
        """Wait up to `seconds` for the evaluation under way, and then end it."""
        figures: dict[str, float] = {}
        if self._fork and self._fork.has_answer(seconds):
            figures, self.cost = self._fork.receive()
            self._next = self._started + max(self._settings.every_seconds, self.cost / self._settings.time_share)
        self.close()
        return figures

    def close(self) -> None:
        """End any evaluation under way."""
        if self._fork:
            self._fork.close(patience=0)
            self._fork = None

    def _serve(self, lineup: Lineup, seed: int, pipe: Connection) -> None:
        settings, conditions = self._settings, self._trainer.troupe.conditions(seed)
        figures = {"eval/step": float(lineup.step)}
        if not self._opponents:
            own = evaluate_lineup(replace(conditions, epsilon=settings.epsilon), lineup, settings.games)
            figures["eval/return"] = fmean(result.mean for result in own.returns.values())
            if own.reward_per_step:
                figures["eval/reward_per_step"] = fmean(result.mean for result in own.reward_per_step.values())
        for opponent in self._opponents:
            played = play_match(conditions, Entrant("the run", lineup), opponent, settings.games)
            figures[f"eval/score/{opponent.name}"] = fmean(scoring.lead(*game) for game in played)
            figures[f"eval/margin/{opponent.name}"] = fmean(scoring.margin(*game) for game in played)
        pipe.send((figures, time.process_time()))
