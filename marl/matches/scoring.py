"""Who won an episode, and how sure a mean is."""

from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev

import scipy

from marl.env.copy import Episode

WIN, DRAW, LOSS = 1.0, 0.5, 0.0


def margin(episode: Episode, agent: int) -> float:
    """How far an agent's score is ahead of the best on any other side."""
    rivals = [score for side, score in zip(episode.sides, episode.scores, strict=True) if side != episode.sides[agent]]
    return episode.scores[agent] - max(rivals)


def lead(episode: Episode, agent: int) -> float:
    """WIN, DRAW or LOSS by who was ahead when the episode stopped. A forfeit comes before the score."""
    if episode.forfeiter is not None:
        return LOSS if episode.sides[episode.forfeiter] == episode.sides[agent] else WIN
    ahead = margin(episode, agent)
    return WIN if ahead > 0 else LOSS if ahead < 0 else DRAW


def result(episode: Episode, agent: int) -> float:
    """As `lead`, but an Atari game that runs into the cap has no winner."""
    return DRAW if episode.capped else lead(episode, agent)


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
