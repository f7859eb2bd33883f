"""The result of a round robin, and its files."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from marl.env.description import Kind
from marl.env.spec import GameSpec
from marl.matches import ratings
from marl.matches.round_robin import Outcome, distinct_share, totals
from marl.matches.scoring import Return
from marl.store.files import write_atomically, write_csv


@dataclass(frozen=True)
class Rating:
    """One player's rating in a tournament."""

    player: str
    elo: float
    """The Bradley-Terry rating on the Elo scale, on which the players' mean is 0."""
    interval: tuple[float, float]
    """The 95% confidence interval of `elo`."""
    score: float
    """The player's mean score over all its games. A draw counts half."""
    nash: float
    """The player's probability in the Nash mixture, which no player of the tournament beats on average."""


@dataclass(frozen=True)
class Results:
    """The payoffs, ratings and counts of a round robin."""

    env: str
    env_kwargs: dict[str, Any]
    kind: Kind
    players: list[str]
    payoffs: list[list[float]]
    """The score of each row's player against each column's. Outside a contest, it is `cross_play`."""
    cross_play: list[list[float]] | None
    """Outside a contest: the mean return of each row's player when it plays with each column's."""
    returns: dict[str, Return]
    """Outside a contest: each player's mean return over its games with the others."""
    ratings: list[Rating]
    """In a contest: the players' ratings, the best first."""
    cycles: list[list[str]]
    """Non-transitive cycles: players who each beat the next by a significant margin."""
    games: int
    distinct_games: int
    """The games that are not repeats within their pair. If there are few, the intervals are too narrow."""
    capped: int
    """Games that were cut off by `max_steps` or a frame cap."""
    env_steps: int
    path: Path | None = None
    """The folder that holds the games and these results."""

    @classmethod
    def of(cls, game: GameSpec, players: list[str], outcomes: Sequence[Outcome], path: Path | None = None) -> Results:
        """Summarize the games of a round robin in which every pair has met."""
        return cls(
            game.env.id,
            game.env.kwargs,
            game.description.kind,
            players,
            **(_rate if game.is_contest else _cross_play)(players, outcomes),
            games=len(outcomes),
            distinct_games=round(distinct_share(outcomes) * len(outcomes)),
            capped=sum(outcome.is_cut for outcome in outcomes),
            env_steps=sum(outcome.steps for outcome in outcomes),
            path=path,
        )

    def save(self, folder: Path) -> None:
        """Write results.json, payoffs.csv, and ratings.csv in a contest or else returns.csv."""
        write_atomically(folder / "results.json", json.dumps(asdict(self), default=str, indent=1).encode())
        payoffs = ([player, *row] for player, row in zip(self.players, self.payoffs, strict=True))
        write_csv(folder / "payoffs.csv", [["player", *self.players], *payoffs])
        if not self.ratings:
            returns = ([player, own.mean, *(own.interval or ("", ""))] for player, own in self.returns.items())
            write_csv(folder / "returns.csv", [["player", "return", "low", "high"], *returns])
            return
        cycle_of = {player: number for number, cycle in enumerate(self.cycles, start=1) for player in cycle}
        rows = ([r.player, r.elo, *r.interval, r.score, r.nash, cycle_of.get(r.player, "")] for r in self.ratings)
        write_csv(folder / "ratings.csv", [["player", "elo", "low", "high", "score", "nash", "cycle"], *rows])


def _rate(players: list[str], outcomes: Sequence[Outcome]) -> dict[str, Any]:
    points, games = totals(outcomes, len(players))
    payoffs = np.where(games, points / np.maximum(games, 1), 0.5)
    scores = points.sum(axis=1) / games.sum(axis=1)
    columns = np.column_stack([*ratings.bradley_terry(points, games), scores, ratings.nash_mixture(payoffs)])
    rated = [
        Rating(player, elo, (elo - half_width, elo + half_width), score, nash)
        for player, (elo, half_width, score, nash) in zip(players, columns.tolist(), strict=True)
    ]
    return {
        "payoffs": payoffs.tolist(),
        "cross_play": None,
        "returns": {},
        "ratings": sorted(rated, key=lambda rating: -rating.elo),
        "cycles": [[players[player] for player in cycle] for cycle in ratings.cycles(points, games)],
    }


def _cross_play(players: list[str], outcomes: Sequence[Outcome]) -> dict[str, Any]:
    earned: list[list[list[float]]] = [[[] for _ in players] for _ in players]
    for outcome in outcomes:
        assert outcome.return_a is not None
        assert outcome.return_b is not None
        earned[outcome.a][outcome.b].append(outcome.return_a)
        earned[outcome.b][outcome.a].append(outcome.return_b)
    matrix = [[fmean(cell) for cell in row] for row in earned]
    returns = {
        player: Return.of([value for other, cell in enumerate(earned[own]) if other != own for value in cell])
        for own, player in enumerate(players)
    }
    return {"payoffs": matrix, "cross_play": matrix, "returns": returns, "ratings": [], "cycles": []}
