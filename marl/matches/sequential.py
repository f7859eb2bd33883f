"""A test of who is better that may be looked at after every game (Waudby-Smith and Ramdas 2024)."""

from collections.abc import Sequence

import numpy as np

_STAKES = np.array([0.05, 0.1, 0.2, 0.4, 0.7, 0.95])
_MEANS = np.linspace(0, 1, 1001)[1:-1]
_RISK = 0.05


def running_interval(scores: Sequence[float]) -> tuple[float, float]:
    """An interval for the mean of scores from 0 to 1, which holds at all sample sizes at once with 95% chance.

    For each possible mean, gamblers stake fixed shares of their wealth on scores above it, and others on scores below.
    If it is the true mean their bets are fair, so their average wealth reaches 20 times its start at most once in 20.
    """
    values, counts = np.unique(scores, return_counts=True)
    surprise = (values[:, None] - _MEANS)[..., None]
    gains = np.concatenate([_STAKES * surprise / _MEANS[:, None], -_STAKES * surprise / (1 - _MEANS[:, None])], axis=2)
    log_wealth = np.logaddexp.reduce(np.tensordot(counts, np.log1p(gains), 1), axis=1) - np.log(gains.shape[2])
    kept = np.append(_MEANS[log_wealth < -np.log(_RISK)], np.mean(scores))
    grain = _MEANS[0]
    return max(float(kept.min() - grain), 0.0), min(float(kept.max() + grain), 1.0)
