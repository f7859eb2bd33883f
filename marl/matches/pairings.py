"""Who takes which seats when two players meet, so that neither is favoured among any number of sides."""

from collections.abc import Sequence
from dataclasses import dataclass

from marl.env.spec import GameSpec
from marl.errors import MarlError
from marl.matches.scoring import Played
from marl.policies.player_spec import CONSOLE, PlayerSpec
from marl.vector.sub_env import Episode

type Cast = Sequence[PlayerSpec]
"""The player for each of the env's agents."""


@dataclass(frozen=True)
class Pairing:
    """One assignment of the players A and B to the sides."""

    own: tuple[int, ...]
    """A's sides. B has the rest."""
    cast: Cast
    is_mirrored: bool
    """Whether another pairing has A and B in each other's places."""

    def played(self, episode: Episode) -> Played:
        """An episode of this pairing, from A's side."""
        return Played(episode, self.own, self.is_mirrored)


def pairings(game: GameSpec, a: PlayerSpec, b: PlayerSpec) -> list[Pairing]:
    """The pairings of a match: for each side, A alone on it and then B alone on it. The console never moves."""
    sides = sorted(set(game.sides))
    if len(sides) < 2:
        raise MarlError(f"{game.env.id} has one agent or side, so there can be no match. Use `marl eval`.")
    if a.name == b.name == CONSOLE:
        raise MarlError("`console` cannot play itself.")
    owns = [own for alone in sides for own in ((alone,), tuple(side for side in sides if side != alone))]
    if has_console := CONSOLE in (a.name, b.name):
        owns = [tuple(side for side in sides if (game.agents[side] in game.console_agents()) == (a.name == CONSOLE))]
    return [
        Pairing(own, [a if side in own else b for side in game.sides], not has_console) for own in dict.fromkeys(owns)
    ]
