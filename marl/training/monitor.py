"""Measures strength during training, since the return of self-play says nothing about it."""

import time
from collections.abc import Callable
from statistics import fmean

from marl.arrays import derive_seed
from marl.matches import scoring
from marl.matches.episodes import Conditions
from marl.matches.evaluation import evaluate_lineup
from marl.matches.match import play_match
from marl.policies.entrants import Entrant
from marl.training.trainer import Trainer

_SECONDS_ALWAYS_ALLOWED = 6.0


class _AbandonedError(Exception):
    pass


class Monitor:
    """Keeps evaluation within its share of the run's time. It uses none of training's randomness."""

    def __init__(self, trainer: Trainer, must_stop: Callable[[], bool]) -> None:
        self._trainer, self._must_stop, self._settings = trainer, must_stop, trainer.config.evaluation
        self._opponents = [Entrant.find(name) for name in self._settings.opponents]
        for opponent in self._opponents:
            opponent.check(trainer.game)
        self._began = self._last = time.monotonic()
        self.spent = 0.0
        self.cost = 0.0
        """The seconds that the last evaluation took."""

    @property
    def is_due(self) -> bool:
        """Whether enough time has passed, and enough has been saved up."""
        return time.monotonic() - self._last >= self._settings.every_seconds and self._allowance() >= self.cost

    def measure(self) -> dict[str, float]:
        """Evaluate the live policies. It gives nothing if it runs far over its time, or the run must stop."""
        if not self._settings.games:
            return {}
        trainer, start = self._trainer, time.monotonic()
        limit = start + min(max(2 * self._allowance(), _SECONDS_ALWAYS_ALLOWED), trainer.budget.seconds_to_deadline + 1)

        def watch_the_time() -> None:
            if self._must_stop() or time.monotonic() > limit:
                raise _AbandonedError

        seed = derive_seed(trainer.config.seed, "evaluation", trainer.clock.step)
        conditions = Conditions(
            trainer.game, trainer.config.pipeline, seed, 0, self._settings.max_steps, each_step=watch_the_time
        )
        try:
            return self._play(conditions)
        except _AbandonedError:
            return {}
        finally:
            self._last = time.monotonic()
            self.cost = self._last - start
            self.spent += self.cost

    def _allowance(self) -> float:
        return self._settings.time_share * (time.monotonic() - self._began) - self.spent

    def _play(self, conditions: Conditions) -> dict[str, float]:
        lineup, games = self._trainer.lineup(), self._settings.games
        if not self._opponents:
            returns = evaluate_lineup(conditions, lineup, games).returns
            return {"eval/return": fmean(result.mean for result in returns.values())}
        figures = {}
        for opponent in self._opponents:
            played = play_match(conditions, Entrant("the run", lineup), opponent, games)
            figures[f"eval/score/{opponent.name}"] = fmean(scoring.lead(*game) for game in played)
            figures[f"eval/margin/{opponent.name}"] = fmean(scoring.margin(*game) for game in played)
        return figures
