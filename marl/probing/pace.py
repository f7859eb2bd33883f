"""Keeps random play short in a slow env, and shows its progress."""

import logging
from collections.abc import Iterator
from itertools import islice
from math import inf
from statistics import median
from time import perf_counter

_FEWEST_STEPS = 5
_FAST_STEP, _SLOW_STEP = 0.002, 0.02  # In seconds.
_SLOW_SECONDS, _BUDGET_SHARE = 3.0, 0.05
_FIRST_REPORT, _SECONDS_BETWEEN_REPORTS = 0.2, 2.0


def paced[Step](steps: Iterator[Step], most: int, env_id: str, minutes: float) -> Iterator[Step]:
    """The first `most` of `steps`, or fewer in a slow env. `minutes` is the run's budget, or 0 if it has none.

    The median step decides whether an env is slow, so a fast env plays all its steps on a busy machine too.
    """
    durations: list[float] = []
    start = before = perf_counter()
    report_at = _FIRST_REPORT
    for step in islice(steps, most):
        durations.append(perf_counter() - before)
        yield step
        before = perf_counter()
        if len(durations) < _FEWEST_STEPS or (usual := median(durations[-25:])) < _FAST_STEP:
            continue
        limit = min(_SLOW_SECONDS if usual > _SLOW_STEP else inf, 60 * minutes * _BUDGET_SHARE or inf)
        if before - start > report_at and (usual > _SLOW_STEP or before - start > _SECONDS_BETWEEN_REPORTS):
            report_at = before - start + _SECONDS_BETWEEN_REPORTS
            message = "marl: probing %s by random play: step %d of at most %d, %.0f ms a step"
            logging.getLogger("marl").warning(
                message, env_id, len(durations), min(most, limit / usual + 1), 1e3 * usual
            )
        if before - start > limit:
            return
