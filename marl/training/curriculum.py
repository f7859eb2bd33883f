"""Follows a run toward its goals: the one that ends each stage of its curriculum, or the run itself."""

import logging
from collections import deque
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from marl.config.feasibility import run_goal
from marl.config.settings import Config
from marl.env.spec import GameSpec
from marl.settings import read_moment
from marl.training.budget import Budget


class GoalWatch:
    """Keeps a goal's metric from the last `goal_episodes` training episodes, or from the last evaluation."""

    def __init__(self, text: str, config: Config, game: GameSpec, saved: Mapping[str, Iterable[float]]) -> None:
        """`saved` is an earlier `state`, of which only the same metric is taken up."""
        self.goal, self._misses = run_goal(text, config, game), 0
        self._values = deque(saved.get(self.goal.metric, ()), 1 if self.goal.is_evaluated else config.goal_episodes)

    def add(self, metrics: Mapping[str, float]) -> None:
        """Take in the metrics of an episode or of an evaluation."""
        if self.goal.metric in metrics:
            self._values.append(metrics[self.goal.metric])
        elif self.goal.is_evaluated == ("eval/step" in metrics) and not self._values:
            self._misses += 1
            if self._misses == self._values.maxlen:
                logging.getLogger("marl").warning(
                    f"marl: the goal {self.goal} has had no value so far. There are: {', '.join(metrics)}."
                )

    @property
    def is_met(self) -> bool:
        """Whether there are enough values, and their mean reaches the goal."""
        return len(self._values) == self._values.maxlen and self.goal.is_met_by(fmean(self._values))

    def state(self) -> dict[str, list[float]]:
        """The values so far, under the name of their metric."""
        return {self.goal.metric: list(self._values)}


class Curriculum:
    """Says which stage is being played. After the last, it is the run's own env, whose number is that of the stages."""

    def __init__(self, config: Config, game: GameSpec, saved: Mapping[str, Any]) -> None:
        self._config, self._game = config, game
        self._begin(min(saved["stage"], len(config.curriculum)), saved["began"], saved["values"])

    @property
    def is_over(self) -> bool:
        """Whether the run's own env is being played."""
        return self.stage == len(self._config.curriculum)

    def add(self, metrics: Mapping[str, float]) -> None:
        """Take in the metrics of an episode or of an evaluation. One of policies from an earlier stage is ignored."""
        if self.watch and metrics.get("eval/step", self._began) >= self._began:
            self.watch.add(metrics)

    def advance(self, step: int, budget: Budget) -> bool:
        """Leave each stage that has ended, and return whether any had."""
        before = self.stage
        while not self.is_over and self._has_ended(step, budget.progress(step)):
            self._begin(self.stage + 1, step, {})
        return self.stage > before

    def state(self) -> dict[str, Any]:
        """The stage, the step at which it began, and the progress toward its goal."""
        return {"stage": self.stage, "began": self._began, "values": self.watch.state() if self.watch else {}}

    def _begin(self, stage: int, step: int, values: Mapping[str, list[float]]) -> None:
        self.stage, self._began, self.watch = stage, step, None
        if not self.is_over and (own := self._config.curriculum[stage]).has_goal:
            self.watch = GoalWatch(own.until, self._config, self._game, values)

    def _has_ended(self, step: int, progress: float) -> bool:
        if self.watch:
            return self.watch.is_met
        moment, is_share = read_moment(self._config.curriculum[self.stage].until)
        return (progress if is_share else step) >= moment
