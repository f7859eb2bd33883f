"""Goals such as `return>=0.9`, on which a run stops or its curriculum goes on, and the stages of a curriculum."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from marl.settings import Arguments, Settings, read_moment

_GOAL = re.compile(r"\s*(?P<metric>\S.*?)\s*(?P<sign>[<>]?=)\s*(?P<level>[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)\s*")


@dataclass(frozen=True)
class Goal:
    """A level for a metric to reach."""

    metric: str
    level: float
    is_ceiling: bool

    @classmethod
    def read(cls, text: str) -> Goal:
        """The goal that `METRIC>=LEVEL` or `METRIC<=LEVEL` writes. `=` is `>=`, and needs no quotes in a shell."""
        if not (found := _GOAL.fullmatch(text)):
            raise ValueError("Input should be a goal such as 'return>=0.9' or 'info/crashes<=0.1'")
        return cls(found["metric"], float(found["level"]), found["sign"] == "<=")

    @property
    def is_evaluated(self) -> bool:
        """Whether its metric comes from evaluation, and not from training episodes."""
        return self.metric.startswith("eval/")

    def is_met_by(self, value: float) -> bool:
        """Whether a value of the metric reaches the level."""
        return value <= self.level if self.is_ceiling else value >= self.level

    def __str__(self) -> str:
        return f"{self.metric}{'<=' if self.is_ceiling else '>='}{self.level:g}"


def _checked_goal(text: str) -> str:
    if text:
        Goal.read(text)
    return text


def _checked_end(given: Any) -> str:
    text = str(given)
    try:
        (Goal.read if "=" in text else read_moment)(text)
    except ValueError:
        raise ValueError("Input should be an env step (50k), a percentage (25%) or a goal (return>=0.9)") from None
    return text


GoalText = Annotated[str, BeforeValidator(str), AfterValidator(_checked_goal)]


class Stage(Settings):
    """One stage of a curriculum."""

    kwargs: Arguments = {}
    """Arguments for the env's factory, over `env.kwargs`."""
    until: Annotated[str, BeforeValidator(_checked_end)]
    """The env step, the percentage of the budget or the goal at which the stage ends."""

    @property
    def has_goal(self) -> bool:
        """Whether it ends on a goal, and not at a set moment."""
        return "=" in self.until
