"""Episodes as a tidy table, with a row for each metric of each agent in each episode."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from marl.env.spec import GameSpec
from marl.errors import MarlError
from marl.matches.scoring import Played, Return
from marl.store.files import write_csv
from marl.vector.sub_env import Episode

COLUMNS = ("episode", "steps", "agent", "player", "metric", "value")
type Row = tuple[Any, ...]


def episode_rows(game: GameSpec, episodes: Iterable[tuple[Episode, Sequence[str]]]) -> Iterator[Row]:
    """The rows of some episodes, each of which comes with the name of every agent's player."""
    for number, (episode, players) in enumerate(episodes):
        for place, (agent, player) in enumerate(zip(game.agent_spaces, players, strict=True)):
            info = {f"info/{name}": value for name, value in episode.info.get(place, {}).items()}
            for metric, value in ({"return": episode.returns[place]} | info).items():
                yield number, episode.steps, agent, player, metric, value


def match_rows(game: GameSpec, played: Iterable[Played], a: str, b: str) -> Iterator[Row]:
    """The rows of the games of a match."""
    return episode_rows(
        game, ((own.episode, [a if side in own.own else b for side in own.episode.sides]) for own in played)
    )


def player_info(played: Sequence[Played], is_own: bool = True) -> dict[str, Return]:
    """Each metric from `info` over some games, for the agents of the player or else for those of its opponent."""
    return summarized(
        own.episode.mean_info(agent for agent, side in enumerate(own.episode.sides) if (side in own.own) == is_own)
        for own in played
    )


def summarized(episodes: Iterable[dict[str, float]]) -> dict[str, Return]:
    """The mean and interval of each metric, over the episodes that have it."""
    values: dict[str, list[float]] = {}
    for metrics in episodes:
        for name, value in metrics.items():
            values.setdefault(name, []).append(value)
    return {name: Return.of(own) for name, own in values.items()}


def csv_path(given: str | os.PathLike[str] | None) -> Path | None:
    """The file that a user named for the table, checked before anything is played."""
    path = Path(given).expanduser() if given else None
    if path and path.suffix.lower() != ".csv":
        raise MarlError(f"a table's name should end in .csv, and {path} does not.")
    return path


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    """Write the table."""
    write_csv(path, [COLUMNS, *rows], digits=None)
