"""Tells whether a turn-based game hides anything from its players.

Positions that look the same to the player who is to move are played on with the same moves and the same draws.
If they then go different ways, that player could not see something that matters. Such positions are sought among the
deals of many seeds, and among the results of other moves and other draws in the middle of a game.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import count, islice
from typing import Any

import numpy as np

from marl.env.catalog import make_env
from marl.env.description import Information
from marl.env.spec import GameSpec
from marl.errors import brief
from marl.search.copying import Chance
from marl.search.position import Position, Rules
from marl.search.proof import Trace, copy_fault, form_obstacle, opening, trace

_DEALS, _BRANCHINGS, _BRANCHES, _LONGEST_WAIT = 100, 20, 8, 20
_PAIRS_PLAYED, _ENOUGH_PAIRS = 3, 5
_SLOWEST_STEP = 0.002


def probe_information(game: GameSpec) -> tuple[Information, str]:
    """What the game's players can see, and how that is known."""
    if obstacle := form_obstacle(game):
        return "unsure", obstacle
    if game.step_seconds > _SLOWEST_STEP:
        return "unsure", "the env is too slow to probe"
    if copy_fault(game):
        return "unsure", "the env cannot be copied"
    with closing(make_env(game.env, game.wrappers)) as env:
        try:
            return _probe(env, Rules(game.agent_spaces))
        except Exception as error:  # Training meets it too, and reports it in full.
            return "unsure", f"random play raised {brief(error)}"


def _probe(env: Any, rules: Rules) -> tuple[Information, str]:
    seeds, rng = count(), np.random.default_rng(0)
    deals = [opening(env, rules, seed).fork(Chance(0)) for seed in range(1, _DEALS + 1)]
    pairs = _lookalikes(turn for deal in deals for turn in _first_turns(deal))
    if _part_ways(pairs[:: len(pairs) // 40 + 1], seeds):
        return "hidden", "deals that look the same to a player go different ways"
    is_sure, repeats, has_chance = len(pairs) >= _ENOUGH_PAIRS, 0, False
    for position in islice(_positions(deals, rng), _BRANCHINGS):
        mover, actions, seed = position.mover, position.actions, next(seeds)
        moves = [_after(position, action, seed)[0] for action in actions[:: -(-len(actions) // _BRANCHES)]]
        turns = (turn for moved in moves for turn in _first_turns(moved) if turn.mover != mover)
        if _part_ways(_lookalikes(turns)[:_PAIRS_PLAYED], seeds):
            return "hidden", "moves that look the same to another player go different ways"
        if _after(position, action := actions[rng.integers(len(actions))], seed)[1]:
            draws = [_after(position, action, own)[0] for own in islice(seeds, _BRANCHES)]
            pairs = _lookalikes(turn for drawn in draws for turn in _first_turns(drawn))
            if _part_ways(pairs[:_PAIRS_PLAYED], seeds):
                return "hidden", "draws that look the same to a player go different ways"
            repeats, has_chance = repeats + len(pairs), has_chance or any(drawn.actions for drawn in draws)
    if not is_sure or (has_chance and repeats < _ENOUGH_PAIRS):
        return "unsure", "its deals or draws seldom repeat, so they cannot be compared"
    return "perfect", "positions that look the same go the same way" + ", but for chance" * has_chance


def _positions(deals: list[Position], rng: np.random.Generator) -> Iterator[Position]:
    """The first positions of a few random games, and then ever fewer of the later ones."""
    for seed, deal in enumerate(deals):
        position = deal
        for move in range(200):
            if not position.actions:
                break
            if rng.random() * move < 4:
                yield position
            position = _after(position, position.actions[rng.integers(len(position.actions))], 1000 * seed + move)[0]


def _after(position: Position, action: int, seed: int) -> tuple[Position, bool]:
    """The position after a move in a copy, and whether chance had a part in it."""
    with Chance(seed) as chance:
        return position.fork(chance).play(action), chance.has_drawn()


def _first_turns(position: Position) -> Iterator[Position]:
    """Each agent's next turn, when everybody takes the first legal action."""
    waiting = set(range(len(position.rewards)))
    for _ in range(_LONGEST_WAIT):
        if position.mover in waiting:
            waiting.remove(position.mover)
            yield position
        if not (waiting and position.actions):
            return
        position = _after(position, position.actions[0], 0)[0]


def _lookalikes(positions: Iterable[Position]) -> list[tuple[Position, Position]]:
    """Pairs of positions that look the same to their mover."""
    groups: dict[Any, list[Position]] = defaultdict(list)
    for position in positions:
        groups[position.key()].append(position)
    return [(group[0], other) for group in groups.values() for other in group[1:]]


def _part_ways(pairs: list[tuple[Position, Position]], seeds: Iterator[int]) -> bool:
    """Whether the same moves and draws lead to different games in any pair."""

    def future(position: Position, seed: int) -> Trace:
        return trace(position.fork(Chance(2 * seed + 1)), 2 * seed)

    return any(future(one, seed) != future(other, seed) for (one, other), seed in zip(pairs, seeds, strict=False))
