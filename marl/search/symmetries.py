"""The ways in which a board can be flipped and turned without changing the game."""

from contextlib import closing
from dataclasses import dataclass
from typing import Literal

import numpy as np

from marl.arrays import Array
from marl.env.catalog import make_env
from marl.env.spec import GameSpec
from marl.search.copying import Chance
from marl.search.position import Position, Rules
from marl.search.proof import opening

type SymmetryName = Literal["none", "mirror", "square"]
_GAMES, _MOVES = 8, 100


@dataclass(frozen=True)
class Symmetry:
    """For each cell and each action of the changed board, the cell and the action that it was before."""

    cells: Array
    actions: Array

    def of_board(self, boards: Array) -> Array:
        """The changed boards, of [..., height, width, channels]."""
        return boards.reshape(*boards.shape[:-3], -1, boards.shape[-1]).take(self.cells, axis=-2).reshape(boards.shape)


def symmetries(name: SymmetryName, extents: set[tuple[int, int]], actions: int) -> list[Symmetry] | None:
    """The symmetries other than the identity; None if they do not fit boards of these `extents` and the actions.

    The actions must be the cells row by row, or for `mirror` the columns, and may end with one more, such as a pass.
    """
    if name == "none":
        return []
    if len(extents) != 1:
        return None
    ((height, width),) = extents
    cells = np.arange(height * width).reshape(height, width)
    boards = [cells[:, ::-1]]
    if name == "square":
        boards = [np.rot90(side, turns) for side in (cells, cells.T) for turns in range(4)][1:]
    named = cells.size if actions >= cells.size or name == "square" else width
    if actions - named not in (0, 1) or (name == "square" and height != width):
        return None
    return [Symmetry(board.ravel(), np.append(board.ravel()[:named], np.arange(named, actions))) for board in boards]


def find_symmetry(game: GameSpec) -> SymmetryName:
    """The largest symmetry under which some random games, played again with the changed moves, go the same way."""
    rules = Rules(game.agent_spaces)
    spaces = rules.spaces[0]
    extents = {leaf.grid[:2] for leaf in spaces.leaves if leaf.kind == "board"}
    names: list[SymmetryName] = ["square", "mirror"]
    with closing(make_env(game.env, game.wrappers)) as env:
        for name in names:
            found = symmetries(name, extents, spaces.actions.count)
            starts = (opening(env, rules, seed) for seed in range(1, _GAMES + 1))
            if found and all(_holds(found[seed % len(found)], start, seed) for seed, start in enumerate(starts)):
                return name
    return "none"


def _holds(symmetry: Symmetry, start: Position, seed: int) -> bool:
    rng, new_actions = np.random.default_rng(seed), np.argsort(symmetry.actions).tolist()
    with Chance(seed) as chance:
        one, other = start.fork(chance), start.fork(chance)
        for _ in range(_MOVES):
            is_alike = (one.mover, one.rewards) == (other.mover, other.rewards)
            if not is_alike or sorted(new_actions[action] for action in one.actions) != other.actions:
                return False
            if not one.actions:
                break
            for leaf, own, its in zip(one.rules.spaces[0].leaves, one.leaves(), other.leaves(), strict=True):
                if leaf.kind == "board":
                    own, its = symmetry.of_board(leaf.as_grid(own)), leaf.as_grid(its)
                if not np.array_equal(own, its):
                    return False
            one.play(action := one.actions[rng.integers(len(one.actions))])
            other.play(new_actions[action])
    return True
