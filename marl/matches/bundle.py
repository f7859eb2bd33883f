"""What a run needs of this process on another machine: the user's code, and the trained players."""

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
        """`settings` is any nesting of dicts and lists whose texts may name code."""
        players = list(players)
        states = {player.name: player.lineup.state() for player in players if player.lineup}
        return cls(CodeBundle.of(settings, [player.code for player in players]), states)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Within the block, the same names stand for the same code and players as where the parcel was packed."""
        with self.code.opened():
            players.lend({name: Lineup.of(state) for name, state in self.lineups.items()})
            yield
