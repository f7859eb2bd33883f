"""Pong's rules of victory, which its rewards do not tell.

A player who does not serve is fined a reward of -1 every 120 frames, while the scoreboard stands still.
"""

from operator import itemgetter
from typing import Any

from marl.env.games import Sighting

FINES_TO_FORFEIT = 5
_RIGHT_SCORE, _LEFT_SCORE = 14, 13


class PongReferee:
    """Reads the scoreboard and counts refusals to serve. Even seats play on the right, odd seats on the left."""

    def __init__(self, emulator: Any, seat_count: int) -> None:
        self._emulator = emulator
        self.scores = [0.0] * seat_count
        self._fines = [0] * seat_count

    def watch(self, sightings: list[Sighting]) -> None:
        """Follow one env step."""
        if not any(map(itemgetter(2), sightings)):
            return
        memory = self._emulator.getRAM()
        scores = [float(memory[_LEFT_SCORE if seat % 2 else _RIGHT_SCORE]) for seat in range(len(self.scores))]
        if scores != self.scores:
            self.scores, self._fines = scores, [0] * len(scores)
        else:
            for seat, _, reward, *_ in sightings:
                self._fines[seat] += reward < 0

    def state(self) -> dict[str, Any]:
        """The scores and fines."""
        return {"scores": self.scores, "fines": self._fines}

    def restore(self, state: dict[str, Any]) -> None:
        """Take up `state`."""
        self.scores, self._fines = state["scores"], state["fines"]

    @property
    def staller(self) -> int | None:
        """The seat that has forfeited by refusing one serve for too long."""
        most = max(self._fines)
        return self._fines.index(most) if most >= FINES_TO_FORFEIT else None
