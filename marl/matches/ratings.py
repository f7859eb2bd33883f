"""What a table of results says: ratings, the Nash mixture, and cycles."""

from math import log
from statistics import NormalDist

import numpy as np
import scipy  # Its parts are imported on first use, which spares most commands half a second.

from marl.arrays import Array
from marl.matches.scoring import score_interval

ELO = 400 / log(10)
_IMAGINED_DRAWS = 1.0


def bradley_terry(points: Array, games: Array) -> tuple[Array, Array]:
    """Ratings on the Elo scale with a mean of 0, and the half-widths of their 95% intervals.

    `points[a, b]` is what a earned in its `games[a, b]` against b. Each player is also given one imagined draw, spread
    over its opponents, which keeps the rating of one who never lost finite. Intervals are from the likelihood's
    curvature. Real draws lower the true variance, so with draws they err on the wide side.
    """
    count = len(points)
    imagined = (1 - np.eye(count)) * _IMAGINED_DRAWS / (count - 1)
    points, games = points + imagined / 2, games + imagined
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
    """The odds of each row that make sure of the most, whichever column is played. Equal rows share theirs."""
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
    odds = (np.where(solution.x[:rows] > 1e-9, solution.x[:rows], 0) / counts)[twins]
    return odds / odds.sum()


def cycles(points: Array, games: Array) -> list[list[int]]:
    """Rings of players who each beat the next, beyond doubt: the shortest ring through each player in one.

    Three players need 95% for each step. More have more rings to find by chance, and so need more.
    """
    risk = 0.05 / max(len(points) - 2, 1)
    beats = np.zeros(points.shape)
    for a, b in zip(*np.nonzero(games), strict=True):
        beats[a, b] = score_interval(points[a, b] / games[a, b], games[a, b], risk)[0] > 0.5
    distances, before = scipy.sparse.csgraph.shortest_path(beats, unweighted=True, return_predecessors=True)
    rings: list[list[int]] = []
    for first in range(len(beats)):
        lengths = np.where(beats[:, first], distances[first], np.inf)
        if np.isfinite(lengths.min()) and not any(first in ring for ring in rings):
            ring = [int(lengths.argmin())]
            while ring[0] != first:
                ring.insert(0, int(before[first, ring[0]]))
            rings.append(ring)
    return rings
