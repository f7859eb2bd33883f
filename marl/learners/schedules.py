"""Learner settings that change during a run, written as points such as `0:0.1 50k:0.01`."""

from bisect import bisect
from dataclasses import dataclass
from math import floor, isfinite

from marl.settings import read_moment

_LEVELS = 100  # Between two points. Each change has the update captured again, so a value does not move on every step.
_EXAMPLE = "two or more points in order, such as '0:0.1 50k:0.01' or '0:0.1 80%:0.01'"


@dataclass(frozen=True)
class PiecewiseLinear:
    """A value that moves in a straight line from each point to the next, and stays level outside them."""

    text: str
    moments: tuple[float, ...]
    values: tuple[float, ...]
    follows_budget: bool
    """Whether the moments are shares of the budget, and not env steps."""

    @classmethod
    def read(cls, text: str) -> PiecewiseLinear:
        """The schedule that `text` writes. Raises ValueError if it is not one."""
        try:
            points = [point.split(":") for point in text.replace(",", " ").split()]
            moments, are_shares = zip(*(read_moment(moment) for moment, _ in points), strict=True)
            values = tuple(float(value) for _, value in points)
        except ValueError:
            raise ValueError(f"a schedule has {_EXAMPLE}") from None
        if len({is_share for moment, is_share in zip(moments, are_shares, strict=True) if moment}) > 1:
            raise ValueError("a schedule counts either env steps or percent of the budget, and not both")
        if len(points) < 2 or list(moments) != sorted(moments) or not all(map(isfinite, values)):
            raise ValueError(f"a schedule has {_EXAMPLE}")
        return cls(text, moments, values, are_shares[-1])

    def at(self, step: int, progress: float) -> float:
        """The value at an env step, at which this share of the budget is spent."""
        now = progress if self.follows_budget else step
        later = bisect(self.moments, now)
        if later in (0, len(self.moments)):
            return self.values[max(later - 1, 0)]
        (start, end), (first, last) = (column[later - 1 : later + 1] for column in (self.moments, self.values))
        return first + (last - first) * floor(_LEVELS * (now - start) / (end - start)) / _LEVELS
