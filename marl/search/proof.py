"""Whether an env can be searched: its copies must be faithful and independent, and nothing may be hidden."""

from contextlib import closing
from typing import Any

import numpy as np

from marl.env.catalog import make_env
from marl.env.conventions import resetter
from marl.env.spec import GameSpec
from marl.errors import MarlError, brief
from marl.search.copying import Chance
from marl.search.position import Position, Rules
from marl.spaces.codec import MOST_ACTIONS

_GAMES, _MOVES = 3, 60
_ADVICE = "Keep the whole game in the env's own attributes, or give the env a clone() method that returns a copy"

type Trace = list[tuple[Any, ...]]


def require_searchable(game: GameSpec, who: str) -> None:
    """Refuse a game that `who` cannot search, with the reason."""
    if obstacle := search_obstacle(game):
        raise MarlError(f"{who} cannot search {game.env.describe()}: {obstacle}.")


def search_obstacle(game: GameSpec) -> str | None:
    """Why the game cannot be searched; None if it can."""
    description = game.description
    if obstacle := form_obstacle(game):
        return obstacle
    if description.information == "hidden":
        return f"search would see its hidden information ({description.information_basis}). Such games suit --algo mmd"
    if (obstacle := copy_fault(game)) or description.information == "perfect":
        return obstacle
    return (
        f"it may have hidden information ({description.information_basis}). "
        "If every player sees all that there is, add --set game.information=perfect"
    )


def form_obstacle(game: GameSpec) -> str | None:
    """What rules search out before anything is played."""
    if not game.is_board_game:
        return "its players do not take turns. Simultaneous moves suit --algo mmd"
    if game.team_spaces or any("#" in agent for agent in game.agent_spaces):
        return "it has teams that act as one, or agents that spawn"
    if not all(0 < own.actions.count <= MOST_ACTIONS for own in game.agent_spaces.values()):
        return "its actions are continuous, or too many to list"
    return None


def copy_fault(game: GameSpec) -> str | None:
    """What is wrong with copies of the env, by a comparison with games in which nothing is copied; None if nothing."""
    rules = Rules(game.agent_spaces)
    with closing(make_env(game.env, game.wrappers)) as env:
        try:
            return next(filter(None, (_fault_in_game(env, rules, seed) for seed in range(1, _GAMES + 1))), None)
        except Exception as error:
            return f"making or playing a copy of the env raised {brief(error)}. {_ADVICE}"


def opening(env: Any, rules: Rules, seed: int) -> Position:
    """The first position of a new game in `env` itself."""
    with Chance(seed):
        resetter(env)(seed)
        return rules.position_in(env)


def trace(position: Position, seed: int, moves: int = _MOVES) -> Trace:
    """All that shows in seeded random play from `position`, which is changed. Global generators are seeded too."""
    with Chance(seed):
        rng = np.random.default_rng([seed, 1])  # Not the stream that the env draws from.
        return [(later.key(), *later.rewards) for later in position.playout(rng, moves)]


def _fault_in_game(env: Any, rules: Rules, seed: int) -> str | None:
    moves = len(trace(opening(env, rules, seed), seed)) * seed // (_GAMES + 1)

    def midgame() -> Position:
        trace(position := opening(env, rules, seed), seed, moves)
        return position

    expected = trace(midgame(), seed)
    if trace(midgame(), seed) != expected:
        return "one seed and the same moves gave two games. Draw from a generator that reset(seed) seeds"
    original = midgame()
    twin = rules.position(env, None).fork(None)
    if twin.key() != original.key():
        return f"a copy of the env does not show the same position. {_ADVICE}"
    trace(rules.position(env, Chance(0)), 0)
    if trace(original, seed) != expected:
        return f"playing in a copy of the env changed the env itself. {_ADVICE}"
    return f"a copy of the env does not play on as the env does. {_ADVICE}" if trace(twin, seed) != expected else None
