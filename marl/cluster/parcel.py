"""What a run needs of this process on another machine: the user's code, and the trained players."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from marl.matches import players
from marl.policies.entrant import Entrant
from marl.policies.lineup import Lineup
from marl.processes.bundle import CodeBundle


@dataclass(frozen=True)
class Parcel:
    """A bundle of code, and the states of trained players by name."""

    code: CodeBundle
    lineups: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, settings: Any, entrants: Iterable[Entrant]) -> Parcel:
        """`settings` is any nesting of dicts and lists whose texts may name code."""
        entrants = list(entrants)
        states = {entrant.name: entrant.lineup.state() for entrant in entrants if entrant.lineup}
        return cls(CodeBundle.of(settings, [entrant.code for entrant in entrants]), states)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Within the block, the same names stand for the same code and players as where the parcel was packed."""
        with self.code.opened():
            players.lend({name: Lineup.of(state) for name, state in self.lineups.items()})
            yield
