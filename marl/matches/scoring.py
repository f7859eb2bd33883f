"""Who won an episode, and how sure a mean is."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import inf
from statistics import NormalDist, fmean, stdev

import scipy

from marl.vector.sub_env import Episode

WIN, DRAW, LOSS = 1.0, 0.5, 0.0


@dataclass(frozen=True)
class Played:
    """An episode, from the side of one player. The other has all the other sides."""

    episode: Episode
    own: tuple[int, ...]
    """The sides that the player had."""
    is_mirrored: bool = True
    """Whether the two swap places in other games, so that a head start in numbers evens out."""

    @property
    def margin(self) -> float:
        """The mean score of its sides, less that of the others."""
        own, other = self._split(self.episode.scores)
        return fmean(own) - fmean(other)

    @property
    def lead(self) -> float:
        """Its points by who was ahead when the episode stopped, from LOSS to WIN. A forfeit comes before the score.

        Each of its sides is compared with each other one, so equal players expect a half among any number of sides.
        """
        episode = self.episode
        scores = [-inf if side == episode.forfeiter else episode.scores[side] for side in episode.sides]
        return fmean(WIN if a > b else LOSS if a < b else DRAW for a, b in product(*self._split(scores)))

    @property
    def result(self) -> float:
        """Its points in a match: WIN, DRAW or LOSS by its `lead`. An Atari game that runs into the cap is drawn."""
        if self.episode.capped:
            return DRAW
        return self.lead if not self.is_mirrored else WIN if self.lead > DRAW else LOSS if self.lead < DRAW else DRAW

    @property
    def returns(self) -> tuple[float, float]:
        """The mean return of its agents, and of the other player's."""
        pairs = list(zip(self.episode.sides, self.episode.returns, strict=True))
        own, other = (
            fmean(earned for side, earned in pairs if (side in self.own) == is_own) for is_own in (True, False)
        )
        return own, other

    def _split(self, scores: list[float]) -> tuple[list[float], list[float]]:
        others = set(self.episode.sides) - set(self.own)
        return [scores[side] for side in self.own], [scores[side] for side in others]


@dataclass(frozen=True)
class Return:
    """A mean unclipped return, with a 95% interval unless there was just one episode."""

    mean: float
    interval: tuple[float, float] | None

    @classmethod
    def of(cls, values: Sequence[float]) -> Return:
        """Sum up the episodes."""
        return cls(fmean(values), mean_interval(values))


def score_interval(score: float, games: int, risk: float = 0.05) -> tuple[float, float]:
    """Wilson's interval, at 95% by default. Draws lower the true variance, so with draws it errs on the wide side."""
    weight = NormalDist().inv_cdf(1 - risk / 2) ** 2 / games
    reach = (weight * score * (1 - score) + weight**2 / 4) ** 0.5
    low, high = ((score + weight / 2 + side * reach) / (1 + weight) for side in (-1, 1))
    return (low if score > 0 else 0.0), (high if score < 1 else 1.0)


def mean_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Student's 95% interval for the mean; None for a single value."""
    if len(values) < 2:
        return None
    reach = float(scipy.special.stdtrit(len(values) - 1, 0.975)) * stdev(values) / len(values) ** 0.5
    return fmean(values) - reach, fmean(values) + reach
