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
    """Evaluates a frozen copy of the policies beside training, in a process for each opponent."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer, self._settings = trainer, trainer.config.evaluation
        self._opponents = [find_player(name) for name in self._settings.opponents]
        self._forks: list[Fork] = []
        self._next = time.monotonic() + self._settings.every_seconds
        self.cost = 0.0
        """The processor seconds that the last evaluation took."""

    def poll(self) -> dict[str, float]:
        """The figures of an evaluation that has just ended, if one has. Starts the next when it is due."""
        if self._forks:
            return self.collect() if all(fork.has_answer(0) for fork in self._forks) else {}
        if time.monotonic() >= self._next:
            self.start()
        return {}

    def start(self) -> None:
        """Begin to evaluate the policies as they are now, in place of any evaluation under way."""
        self.close()
        if self._settings.games:
            lineup, self._started = self._trainer.lineup().frozen().to("cpu"), time.monotonic()
            seed = derive_seed(self._trainer.config.seed, "evaluation", lineup.step)
            for opponent in self._opponents or (None,):
                self._forks.append(Fork("the evaluation process", partial(self._serve, lineup, opponent, seed), seed))

    def collect(self, seconds: float = 0) -> dict[str, float]:
        """Wait up to `seconds` for the evaluation under way, and then end it. Only a whole one gives figures."""
        deadline, answers = time.monotonic() + seconds, []
        if self._forks and all(fork.has_answer(max(deadline - time.monotonic(), 0)) for fork in self._forks):
            answers = [fork.receive() for fork in self._forks]
            self.cost = sum(cost for _, cost in answers)
            self._next = self._started + max(self._settings.every_seconds, self.cost / self._settings.time_share)
        self.close()
        return {key: value for figures, _ in answers for key, value in figures.items()}

    def close(self) -> None:
        """End any evaluation under way."""
        while self._forks:
            self._forks.pop().close(patience=0)

    def _serve(self, lineup: Lineup, opponent: Entrant | None, seed: int, pipe: Connection) -> None:
        settings, conditions = self._settings, self._trainer.troupe.conditions(seed)
        figures = {"eval/step": float(lineup.step)}
        if opponent:
            played = play_match(conditions, Entrant("the run", lineup), opponent, settings.games)
            figures[f"eval/score/{opponent.name}"] = fmean(scoring.lead(*game) for game in played)
            figures[f"eval/margin/{opponent.name}"] = fmean(scoring.margin(*game) for game in played)
        else:
            own = evaluate_lineup(replace(conditions, epsilon=settings.epsilon), lineup, settings.games)
            figures["eval/return"] = fmean(result.mean for result in own.returns.values())
            if own.reward_per_step:
                figures["eval/reward_per_step"] = fmean(result.mean for result in own.reward_per_step.values())
        pipe.send((figures, time.process_time()))
