"""Tells the kind and the sides of a game from the rewards that its agents earned."""

from itertools import combinations

import numpy as np

from marl.arrays import Array
from marl.env.description import Description, sides_by

ENOUGH_SAMPLES = 20
_CONSTANT_SUM = 0.05  # The variance of a sum, against that of its terms. Step costs and light shaping stay below it.
_NEARLY_CONSTANT_SUM = 0.15
_COMMON_GAIN = 0.15  # Of the range of rewards: the most that all sides of a contest can gain together.
_FEWEST_DECIDED = 0.25
_SHARED = 0.9


def infer(samples: Array, candidates: list[list[int]], fallback: list[int], are_episodes: bool) -> Description:
    """The description that rewards [samples, agents] suggest. Each sample is an episode's returns, or else a step's.

    `candidates` are sides to prefer, where their members do not play against each other. `fallback` are the sides of
    a game that is no contest.
    """
    if not samples.any():
        return Description("unsure", fallback, has_rivals=False, basis="random play earned nothing")
    if np.allclose(samples, samples[:, :1]):
        return Description("cooperative", fallback, has_rivals=False, basis="all agents earn the same")
    varies = np.ptp(samples, axis=0) > 0
    equals = sides_by(own.tobytes() if varies[agent] else agent for agent, own in enumerate(samples.T))
    allies = [sides for sides in candidates if len(set(sides)) > 1 and _are_allies(samples, sides)]
    for sides in (*allies, equals):
        if any(_is_contest(totals, are_episodes) for totals in _by_side(samples, sides)):
            return Description("contest", sides, has_rivals=True, basis="one side's gain is the others' loss")
    if varies.all() and len(samples) >= ENOUGH_SAMPLES and np.corrcoef(samples.T).min() > _SHARED:
        return Description("cooperative", fallback, has_rivals=False, basis="the agents' rewards go together")
    sides = next((sides for sides in (*allies, equals) if len(set(sides)) < len(sides)), fallback)
    means = _by_side(samples, sides)[0]
    # Teams of their own do allies little harm, while one team of rivals learns nothing.
    has_rivals = len(set(sides)) < len(sides) or _are_opposed(means)
    if len(samples) < ENOUGH_SAMPLES or not varies.any():
        return Description("unsure", sides, has_rivals, "random play gave too few different results")
    if _variance_of_sum(means) < _NEARLY_CONSTANT_SUM and not _have_common_gain(means, means):
        return Description("unsure", sides, True, "one side's gain is mostly, but not always, the others' loss")
    return Description("mixed", sides, has_rivals, "each side has a reward of its own")


def _by_side(samples: Array, sides: list[int]) -> tuple[Array, Array]:
    """The mean and the sum of each side's rewards. Between sides of unlike sizes, either may be what is constant."""
    members = np.equal.outer(sides, np.unique(sides))
    sums = samples @ members
    return sums / members.sum(axis=0), sums


def _is_contest(rewards: Array, are_episodes: bool) -> bool:
    """Whether decided games have a constant sum, and draws leave all sides little to gain together.

    So a game that pays 1 and 0, and nothing for a draw, is one, and the prisoner's dilemma is not.
    """
    totals, is_drawn = rewards.sum(axis=1), np.ptp(rewards, axis=1) < 1e-9
    if is_drawn.all():
        return False
    if np.allclose(totals, 0, atol=1e-5 * np.abs(rewards).max()):
        return True
    if len(rewards) < ENOUGH_SAMPLES or not np.ptp(rewards, axis=0).any():
        return False
    if np.allclose(totals, totals[0]):
        return True
    if not are_episodes or is_drawn.mean() > 1 - _FEWEST_DECIDED:
        return False
    return _variance_of_sum(rewards[~is_drawn]) < _CONSTANT_SUM and not _have_common_gain(rewards, rewards[is_drawn])


def _have_common_gain(rewards: Array, others: Array) -> bool:
    """Whether one of `rewards` is clearly better for every side than one of `others`, or clearly worse."""
    gains = (np.maximum((row - others).min(axis=1), (others - row).min(axis=1)) for row in np.unique(rewards, axis=0))
    return any((gain >= _COMMON_GAIN * np.ptp(rewards)).any() for gain in gains)


def _variance_of_sum(rewards: Array) -> float:
    """The relative variance of the rewards' sum: 0 for a constant sum, and about 1 for independent rewards."""
    each = rewards.var(axis=0).sum()
    return float(rewards.sum(axis=1).var() / each) if each else 1.0


def _correlations(rewards: Array) -> Array:
    centered = rewards - rewards.mean(axis=0)
    units = centered / np.maximum(np.linalg.norm(centered, axis=0), 1e-12)
    return units.T @ units


def _are_allies(samples: Array, sides: list[int]) -> bool:
    """Whether the agents within each side do not play against each other."""
    correlations, pairs = _correlations(samples), list(combinations(range(len(sides)), 2))
    within = [correlations[a, b] for a, b in pairs if sides[a] == sides[b]]
    return bool(within) and np.mean(within) > -min(0.5 / (len(sides) - 1), 2 / len(samples) ** 0.5)


def _are_opposed(rewards: Array) -> bool:
    """Whether the sides' rewards pull against each other, on the whole and beyond chance."""
    correlations = _correlations(rewards)[np.triu_indices(rewards.shape[1], 1)]
    chance = 3 / np.sqrt(len(rewards) * max(len(correlations), 1))
    return len(correlations) > 0 and bool(correlations.mean() < -max(chance, 0.3 / (rewards.shape[1] - 1)))
