"""Opponent schedules: from the learner's win rate against each snapshot to the odds of meeting it."""

from collections.abc import Callable

import numpy as np

from marl.arrays import Array


def uniform(win_rates: Array) -> Array:
    """Every snapshot alike."""
    return np.ones_like(win_rates)


def pfsp(win_rates: Array) -> Array:
    """Prioritized fictitious self-play (Vinyals et al. 2019), with the weighting that favours hard opponents."""
    return (1 - win_rates) ** 2


SCHEDULES: dict[str, Callable[[Array], Array]] = {"uniform": uniform, "pfsp": pfsp}
