"""The pool of frozen snapshots."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil
from typing import Any

import numpy as np

from marl.policies.lineup import Lineup
from marl.policies.policy import GreedyPolicy
from marl.selfplay.schedules import SCHEDULES
from marl.selfplay.settings import SelfPlaySettings

_MEMORY = 0.95  # The learner keeps changing, so old results fade with each new game.


@dataclass
class Snapshot:
    """Frozen policies, and the learner's recent results against them."""

    lineup: Lineup
    points: float = 0.0
    games: float = 0.0
    policies: dict[str, GreedyPolicy] = field(init=False)

    def __post_init__(self) -> None:
        self.policies = {name: GreedyPolicy(network) for name, network in self.lineup.networks.items()}

    @property
    def win_rate(self) -> float:
        """The learner's score, with one imagined draw so that an unplayed snapshot is at a half."""
        return (self.points + 0.5) / (self.games + 1)

    def record(self, points: float) -> None:
        """Add a game in which the learner earned 1, 0.5 or 0."""
        self.points, self.games = self.points * _MEMORY + points, self.games * _MEMORY + 1


class Pool:
    """Draws opponents.

    A draw serves several episodes in a row. Each episode still meets a snapshot with the schedule's odds, but few
    different ones are in play at a time, so acting stays batched however large the pool is.
    """

    def __init__(self, settings: SelfPlaySettings, copies: int, seed: int) -> None:
        self._settings, self._rng = settings, np.random.default_rng(seed)
        self._odds = SCHEDULES.get(settings.schedule)
        self.snapshots: deque[Snapshot] = deque(maxlen=settings.pool_size if self._odds else 0)
        self._episodes_per_draw = max(ceil(copies * (1 - settings.latest_share) / settings.at_once), 1)
        self._drawn: list[Snapshot] = []

    def draw(self) -> Snapshot | None:
        """The opponent for an episode; None for the live policies."""
        if not (self._odds and self.snapshots) or self._rng.random() < self._settings.latest_share:
            return None
        if not self._drawn:
            odds = self._odds(np.array([snapshot.win_rate for snapshot in self.snapshots]))
            self._drawn = [self.snapshots[self._rng.choice(len(odds), p=odds / odds.sum())]] * self._episodes_per_draw
        return self._drawn.pop()

    def state(self) -> dict[str, Any]:
        """The results and the generator. The snapshots themselves are policy files in the run folder."""
        results = [[snapshot.lineup.step, snapshot.points, snapshot.games] for snapshot in self.snapshots]
        return {"results": results, "rng": self._rng.bit_generator.state}

    def restore(self, state: dict[str, Any], read_snapshot: Callable[[int], Lineup | None]) -> None:
        """Take up `state`, without the snapshots that have been deleted."""
        for step, points, games in state["results"]:
            if lineup := read_snapshot(step):
                self.snapshots.append(Snapshot(lineup, points, games))
        self._rng.bit_generator.state = state["rng"]
