"""Scores episodes, and gives confidence intervals for scores and returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import inf
from statistics import NormalDist, fmean, stdev

import numpy as np
import scipy

from marl.vector.sub_env import Episode

WIN, DRAW, LOSS = 1.0, 0.5, 0.0
_STAKES = np.array([0.05, 0.1, 0.2, 0.4, 0.7, 0.95])
_MEANS = np.linspace(0, 1, 1001)[1:-1]
_ALPHA = 0.05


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
        """The mean score of the player's sides, less that of the other sides."""
        own, other = self._split(self.episode.scores)
        return fmean(own) - fmean(other)

    @property
    def lead(self) -> float:
        """The player's points, from LOSS to WIN, by who was ahead at the end. A forfeit comes before the score.

        Each of its sides is compared with each other side, so equal players expect a half among any number of sides.
        """
        episode = self.episode
        scores = [-inf if side == episode.forfeiter else episode.scores[side] for side in episode.sides]
        return fmean(WIN if a > b else LOSS if a < b else DRAW for a, b in product(*self._split(scores)))

    @property
    def result(self) -> float:
        """The player's points in a match, by its `lead`. A capped game is drawn, in families that draw those."""
        if self.episode.capped:
            return DRAW
        return self.lead if not self.is_mirrored else WIN if self.lead > DRAW else LOSS if self.lead < DRAW else DRAW

    @property
    def returns(self) -> tuple[float, float]:
        """The mean return of the player's agents, and that of the other player's."""
        pairs = list(zip(self.episode.sides, self.episode.returns, strict=True))
        own = fmean(earned for side, earned in pairs if side in self.own)
        return own, fmean(earned for side, earned in pairs if side not in self.own)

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
        """Summarize the returns of some episodes."""
        return cls(fmean(values), mean_interval(values))


def score_interval(score: float, games: int, alpha: float = 0.05) -> tuple[float, float]:
    """Wilson's interval, at 95% by default. Draws lower the true variance, so with draws it errs on the wide side."""
    weight = NormalDist().inv_cdf(1 - alpha / 2) ** 2 / games
    half_width = (weight * score * (1 - score) + weight**2 / 4) ** 0.5
    low, high = ((score + weight / 2 + side * half_width) / (1 + weight) for side in (-1, 1))
    return (low if score > 0 else 0.0), (high if score < 1 else 1.0)


def mean_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Student's 95% interval for the mean; None for a single value."""
    if len(values) < 2:
        return None
    half_width = float(scipy.special.stdtrit(len(values) - 1, 0.975)) * stdev(values) / len(values) ** 0.5
    return fmean(values) - half_width, fmean(values) + half_width


def running_interval(scores: Sequence[float]) -> tuple[float, float]:
    """A 95% confidence sequence for the mean of scores in [0, 1], by betting (Waudby-Smith and Ramdas 2024).

    For each possible mean, gamblers stake fixed shares of their wealth on scores above it, and others on scores below.
    If it is the true mean their bets are fair, so their average wealth reaches 20 times its start at most once in 20.
    """
    values, counts = np.unique(scores, return_counts=True)
    surprise = (values[:, None] - _MEANS)[..., None]
    gains = np.concatenate([_STAKES * surprise / _MEANS[:, None], -_STAKES * surprise / (1 - _MEANS[:, None])], axis=2)
    log_wealth = np.logaddexp.reduce(np.tensordot(counts, np.log1p(gains), 1), axis=1) - np.log(gains.shape[2])
    kept = np.append(_MEANS[log_wealth < -np.log(_ALPHA)], np.mean(scores))
    grain = _MEANS[0]
    return max(float(kept.min() - grain), 0.0), min(float(kept.max() + grain), 1.0)
