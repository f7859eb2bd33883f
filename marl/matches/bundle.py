"""Packs the user's code and trained players for a process on another machine."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from marl.matches import players
from marl.policies.lineup import Lineup
from marl.policies.player_spec import PlayerSpec
from marl.processes.bundle import CodeBundle


@dataclass(frozen=True)
class PlayerBundle:
    """A bundle of code, and the states of trained players by name."""

    code: CodeBundle
    lineups: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, settings: Any, players: Iterable[PlayerSpec]) -> PlayerBundle:
        """Pack the players, and the code named by strings in `settings`, any nesting of dicts and lists."""
        players = list(players)
        states = {player.name: player.lineup.state() for player in players if player.lineup}
        return cls(CodeBundle.of(settings, [player.code for player in players]), states)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Within the block, the same names stand for the same code and players as where the bundle was packed."""
        with self.code.opened():
            players.register({name: Lineup.of(state) for name, state in self.lineups.items()})
            yield
