"""The payoff table of a game of two sides, and its Nash mixture."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from marl.arrays import Array
from marl.matches.conditions import Conditions
from marl.matches.episodes import play_episodes
from marl.matches.ratings import nash_mixture
from marl.matches.scoring import Played
from marl.policies.player_spec import PlayerSpec


class PayoffTable:
    """The first side's mean margin, for each snapshot on that side and each on the other."""

    def __init__(self, conditions: Conditions, games: int) -> None:
        self._conditions, self._games = conditions, games
        self._margins: dict[tuple[str, str], float] = {}
        self._mixtures: dict[bool, dict[str, float]] = {}

    def solve(self, players: Sequence[PlayerSpec]) -> None:
        """Play the pairs that have not met, forget those that are gone, and find the mixtures."""
        self._margins = {
            (a.name, b.name): self._margins[a.name, b.name] if (a.name, b.name) in self._margins else self._play(a, b)
            for a in players
            for b in players
        }
        names = [player.name for player in players]
        table = np.array([[self._margins[a, b] for b in names] for a in names])
        self._mixtures = {
            is_first: dict(zip(names, nash_mixture(table if is_first else -table.T).tolist(), strict=True))
            for is_first in (True, False)
        }

    def odds(self, names: Sequence[str], side: int) -> Array:
        """The snapshots' probabilities in the Nash mixture of one side."""
        return np.array([self._mixtures[side == 0].get(name, 0.0) for name in names])

    def state(self) -> list[Any]:
        """The table's entries, for a checkpoint."""
        return [[*pair, margin] for pair, margin in self._margins.items()]

    def restore(self, state: list[Any]) -> None:
        """Restore the entries from a checkpoint. `solve` then gives the mixtures."""
        self._margins = {(a, b): margin for a, b, margin in state}

    def _play(self, a: PlayerSpec, b: PlayerSpec) -> float:
        """The mean margin of `a` against `b`. All pairs play the same seeds, which lowers the variance between them."""
        cast = [b if side else a for side in self._conditions.game.sides]
        return fmean(Played(episode, (0,)).margin for episode in play_episodes(self._conditions, cast, self._games))
