"""Statistics of a payoff table: Bradley-Terry ratings, the Nash mixture, and non-transitive cycles."""

from math import log
from statistics import NormalDist

import numpy as np
import scipy  # Its parts are imported on first use, which spares most commands half a second.

from marl.arrays import Array
from marl.matches.scoring import score_interval

ELO = 400 / log(10)
_PRIOR_DRAWS = 1.0


def bradley_terry(points: Array, games: Array) -> tuple[Array, Array]:
    """Ratings on the Elo scale with a mean of 0, and the half-widths of their 95% intervals.

    `points[a, b]` is what a earned in its `games[a, b]` against b. Each player is also given a prior of one draw, split
    over its opponents, which keeps the rating of one who never lost finite. Intervals are from the likelihood's
    curvature. Real draws lower the true variance, so with draws they err on the wide side.
    """
    count = len(points)
    prior = (1 - np.eye(count)) * _PRIOR_DRAWS / (count - 1)
    points, games = points + prior / 2, games + prior
    strengths = np.zeros(count)
    for _ in range(200):  # Newton's method.
        chances = scipy.special.expit(strengths[:, None] - strengths)
        weights = games * chances * (1 - chances)
        covariance = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights, hermitian=True, rtol=1e-11)
        step = covariance @ (points - games * chances).sum(axis=1)
        strengths += step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 1e-9:
            break
    return ELO * strengths, ELO * NormalDist().inv_cdf(0.975) * np.sqrt(np.diag(covariance))


def nash_mixture(payoffs: Array) -> Array:
    """The row player's maximin mixed strategy, by linear programming. Equal rows share their probability."""
    distinct, twins, counts = np.unique(payoffs, axis=0, return_inverse=True, return_counts=True)
    rows, columns = distinct.shape
    solution = scipy.optimize.linprog(
        c=[*np.zeros(rows), -1],
        A_ub=np.column_stack([-distinct.T, np.ones(columns)]),
        b_ub=np.zeros(columns),
        A_eq=[[*np.ones(rows), 0]],
        b_eq=[1],
        bounds=[*[(0, None)] * rows, (None, None)],
    )
    weights = (np.where(solution.x[:rows] > 1e-9, solution.x[:rows], 0) / counts)[twins]
    return weights / weights.sum()


def cycles(points: Array, games: Array) -> list[list[int]]:
    """Cycles of players who each beat the next significantly: the shortest cycle through each player that is in one.

    Each win is tested at 95% among three players, and more strictly among more, who have more cycles by chance.
    """
    alpha = 0.05 / max(len(points) - 2, 1)
    beats = np.zeros(points.shape)
    for a, b in zip(*np.nonzero(games), strict=True):
        beats[a, b] = score_interval(points[a, b] / games[a, b], games[a, b], alpha)[0] > 0.5
    distances, before = scipy.sparse.csgraph.shortest_path(beats, unweighted=True, return_predecessors=True)
    found: list[list[int]] = []
    for first in range(len(beats)):
        lengths = np.where(beats[:, first], distances[first], np.inf)
        if np.isfinite(lengths.min()) and not any(first in cycle for cycle in found):
            cycle = [int(lengths.argmin())]
            while cycle[0] != first:
                cycle.insert(0, int(before[first, cycle[0]]))
            found.append(cycle)
    return found
