"""Scores the Atari games whose rewards do not tell who wins.

In five games a player who stalls is fined: it gets a reward of -1 repeatedly, while the score stays the same. Flag
Capture's rewards are read from the wrong place. So these games are scored from the cartridge's own memory.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

from marl.atari.cartridge import Cartridge
from marl.env.games import AgentStep


@dataclass(frozen=True)
class _Rules:
    scoreboard: Callable[[bytes], tuple[float, float]]
    """Reads the score of the even seats and that of the odd seats from RAM."""
    fines_to_forfeit: float = inf
    """The fines on one turn or serve that lose the game. Outside Pong, at least about twice what random play gets."""
    position: slice = slice(0)
    """The RAM, beside the scoreboard, whose change shows that the game has moved on."""
    winning_score: float = inf
    """The score that ends the game, where the cartridge does not end it by itself."""
    pays_wrongly: bool = False
    """Whether a point brings a reward of any size and sign, and nothing else brings one."""


def _bcd(*addresses: int) -> Callable[[bytes], Any]:
    """A reader of scores that are stored as binary-coded decimal."""
    return lambda ram: tuple(ram[address] // 16 * 10 + ram[address] % 16 for address in addresses)


def _games_and_points(ram: bytes) -> tuple[float, float]:
    return ram[71] + ram[69] / 10, ram[72] + ram[70] / 10


def _men_and_kings(ram: bytes) -> tuple[float, float]:
    board = ram[:35]
    return board.count(0x10) + board.count(0x20), board.count(0x90) + board.count(0xA0)


_RULES = {
    "pong": _Rules(lambda ram: (ram[14], ram[13]), fines_to_forfeit=5),  # 10 seconds
    "tennis": _Rules(_games_and_points, fines_to_forfeit=40),  # 2 minutes
    "double_dunk": _Rules(_bcd(118, 119), fines_to_forfeit=30, position=slice(9, 10)),  # 1 minute
    "othello": _Rules(_bcd(78, 80), fines_to_forfeit=60),  # 10 minutes
    "video_checkers": _Rules(_men_and_kings, fines_to_forfeit=60, position=slice(35)),  # 10 minutes
    "flag_capture": _Rules(_bcd(106, 107), winning_score=15, pays_wrongly=True),
}


class Referee:
    """Reads the scoreboard of one episode, and counts the fines of each stall."""

    def __init__(self, rules: _Rules, emulator: Any, players: int) -> None:
        self._rules, self._emulator, self._players = rules, emulator, players
        self._fines, self._situation = [0, 0], self._read_ram()

    @classmethod
    def of(cls, cartridge: Cartridge | None, emulator: Any) -> Referee | None:
        """The referee for an episode that has just begun; None where returns decide the game."""
        rules = cartridge and _RULES.get(cartridge.title)
        return cls(rules, emulator, cartridge.players) if cartridge and rules else None

    @property
    def scores(self) -> list[float]:
        """Each player's current score on the scoreboard."""
        board = self._read_ram()[0]
        return [float(board[player % 2]) for player in range(self._players)]

    @property
    def is_over(self) -> bool:
        """Whether the game is decided or stalled for good, though the emulator would go on."""
        return max(self._fines) >= self._rules.fines_to_forfeit or max(self._situation[0]) >= self._rules.winning_score

    @property
    def forfeiter(self) -> int | None:
        """The side that has stalled for too long, unless both have."""
        stallers = [side for side, fines in enumerate(self._fines) if fines >= self._rules.fines_to_forfeit]
        return stallers[0] if len(stallers) == 1 else None

    def with_true_rewards(self, agent_steps: list[AgentStep]) -> list[AgentStep]:
        """An env step with a reward of 1 for each point, in a game whose emulator pays wrongly."""
        if not self._rules.pays_wrongly:
            return agent_steps
        return [step._replace(reward=float(step.reward != 0)) for step in agent_steps]

    def watch(self, agent_steps: list[AgentStep]) -> None:
        """Follow one env step."""
        if not any(reward for _, _, reward, *_ in agent_steps):
            return
        before, self._situation = self._situation, self._read_ram()
        if self._situation != before:
            self._fines = [0, 0]
            return
        for side in {player % 2 for player, _, reward, *_ in agent_steps if reward < 0}:
            self._fines[side] += 1

    def _read_ram(self) -> tuple[tuple[float, float], bytes]:
        ram = self._emulator.getRAM().tobytes()
        return self._rules.scoreboard(ram), ram[self._rules.position]
