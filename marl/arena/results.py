"""The result of a round robin, and its files."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from marl.matches import ratings
from marl.matches.round_robin import Outcome, distinct_share, totals
from marl.store.files import write_atomically


@dataclass(frozen=True)
class Rating:
    """How one player stands."""

    player: str
    elo: float
    """Its Bradley-Terry rating on the Elo scale, on which the players' mean is 0."""
    interval: tuple[float, float]
    """At 95%."""
    score: float
    """Over all its games. A draw counts half."""
    nash: float
    """Its odds in the mixture that no player here can beat."""


@dataclass(frozen=True)
class Results:
    """All that a round robin says."""

    players: list[str]
    payoffs: list[list[float]]
    """The score of each row's player against each column's."""
    ratings: list[Rating]
    """The best first."""
    cycles: list[list[str]]
    """Rings of players who each beat the next, beyond doubt."""
    games: int
    distinct_games: int
    """Those that are not repeats within their pair. If there are few, the intervals say less than they seem to."""
    env_steps: int
    path: Path | None = None
    """The folder that holds the games and these results."""

    @classmethod
    def of(cls, players: list[str], outcomes: Sequence[Outcome], path: Path | None = None) -> Results:
        """Sum up the games, in which every pair has met."""
        points, games = totals(outcomes, len(players))
        payoffs = np.where(games, points / np.maximum(games, 1), 0.5)
        columns = (
            *ratings.bradley_terry(points, games),
            points.sum(axis=1) / games.sum(axis=1),
            ratings.nash_mixture(payoffs),
        )
        rated = [
            Rating(player, elo, (elo - reach, elo + reach), score, nash)
            for player, (elo, reach, score, nash) in zip(players, np.column_stack(columns).tolist(), strict=True)
        ]
        return cls(
            players,
            payoffs.tolist(),
            sorted(rated, key=lambda rating: -rating.elo),
            [[players[player] for player in ring] for ring in ratings.cycles(points, games)],
            len(outcomes),
            round(distinct_share(outcomes) * len(outcomes)),
            sum(outcome.steps for outcome in outcomes),
            path,
        )

    def save(self, folder: Path) -> None:
        """Write results.json, payoffs.csv and ratings.csv."""
        write_atomically(folder / "results.json", json.dumps(asdict(self), default=str, indent=1).encode())
        payoffs = ([player, *row] for player, row in zip(self.players, self.payoffs, strict=True))
        write_csv(folder / "payoffs.csv", [["player", *self.players], *payoffs])
        rings = {player: number for number, ring in enumerate(self.cycles, start=1) for player in ring}
        rows = ([r.player, r.elo, *r.interval, r.score, r.nash, rings.get(r.player, "")] for r in self.ratings)
        write_csv(folder / "ratings.csv", [["player", "elo", "low", "high", "score", "nash", "cycle"], *rows])


def write_csv(path: Path, rows: Iterable[list[Any]]) -> None:
    """Write a table in which text stays text."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    write_atomically(path, text.getvalue().encode())


def _cell(value: Any) -> Any:
    """A spreadsheet would run a name that starts like a formula."""
    if isinstance(value, float):
        return round(value, 4)
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
