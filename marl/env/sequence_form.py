"""A small OpenSpiel game in sequence form (von Stengel 1996), in which best responses are exact.

A **sequence** is a player's information state together with an action there. Sequence 0 is the empty one. A
**realization plan** gives each sequence the probability that its player takes all the actions which lead to it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np

from marl.arrays import Array

_SAMPLED_GAMES = 32


@dataclass(frozen=True)
class Decision:
    """One information state of one player."""

    observation: Array
    actions: list[int]
    first: int
    """The sequence of its first action. Those of the others follow."""
    parent: int
    """The player's last sequence on the way here."""

    @property
    def sequences(self) -> slice:
        """The sequences of its actions."""
        return slice(self.first, self.first + len(self.actions))


@dataclass(frozen=True)
class SequenceForm:
    """Each player's information states, parents first, and every way in which the game can end."""

    decisions: list[list[Decision]]
    sequences: Array
    """[endings, players]: each player's last sequence."""
    payoffs: Array
    """[endings, players]: the returns, times the probability of the chance events on the way."""

    @classmethod
    def of(cls, game: Any, observe: Callable[[Any, int], Array], most_histories: int) -> SequenceForm | None:
        """The sequence form of a game; None if it is too large. `observe(state, player)` is what a policy sees."""
        if not game.get_type().provides_information_state_string or _looks_larger(game, 4 * most_histories):
            return None
        known: list[dict[tuple[int, str], Decision]] = [{} for _ in range(game.num_players())]
        counts, endings, payoffs = [1] * len(known), [], []

        def decision(state: Any, player: int, parent: int) -> Decision:
            key = parent, state.information_state_string(player)
            if key not in known[player]:
                actions = state.legal_actions(player)
                known[player][key] = Decision(observe(state, player), actions, counts[player], parent)
                counts[player] += len(actions)
            return known[player][key]

        stack = [(game.new_initial_state(), 1.0, [0] * len(known))]
        for _ in range(most_histories):
            state, chance, last = stack.pop()
            if state.is_terminal():
                endings.append(last)
                payoffs.append([chance * own for own in state.returns()])
            elif state.is_chance_node():
                stack += [(state.child(outcome), chance * odds, last) for outcome, odds in state.chance_outcomes()]
            else:
                turns = {player: decision(state, player, last[player]) for player in _movers(state)}
                for choices in product(*(enumerate(own.actions, own.first) for own in turns.values())):
                    chosen = dict(zip(turns, choices, strict=True))
                    child = _after(state, {player: action for player, (_, action) in chosen.items()})
                    stack.append((child, chance, [chosen[p][0] if p in chosen else own for p, own in enumerate(last)]))
            if not stack:
                return cls([list(own.values()) for own in known], np.array(endings), np.array(payoffs))
        return None

    def plan(self, player: int, probabilities: Array) -> Array:
        """The realization plan of a policy, which is given as [the player's decisions, actions]."""
        plan = np.ones(1 + sum(len(own.actions) for own in self.decisions[player]))
        for own, row in zip(self.decisions[player], probabilities, strict=True):
            plan[own.sequences] = plan[own.parent] * row[own.actions]
        return plan

    def gains(self, plans: Sequence[Array]) -> list[float]:
        """What each player would gain by switching to a best response. Their sum is NashConv."""
        reach, gains = np.stack([plan[own] for plan, own in zip(plans, self.sequences.T, strict=True)], axis=1), []
        for player, plan in enumerate(plans):
            weights = self.payoffs[:, player] * np.delete(reach, player, axis=1).prod(axis=1)
            values = np.bincount(self.sequences[:, player], weights, len(plan))
            earned = values @ plan
            for own in reversed(self.decisions[player]):
                values[own.parent] += values[own.sequences].max()
            gains.append(float(values[0] - earned))
        return gains


def _movers(state: Any) -> list[int]:
    if not state.is_simultaneous_node():
        return [state.current_player()]
    return [player for player in range(state.num_players()) if state.legal_actions(player)]


def _after(state: Any, actions: dict[int, int]) -> Any:
    if not state.is_simultaneous_node():
        return state.child(*actions.values())
    child = state.clone()
    child.apply_actions([actions.get(player, -1) for player in range(state.num_players())])
    return child


def _looks_larger(game: Any, histories: int) -> bool:
    """Whether a few random games suggest more than so many histories (Knuth 1975), which saves walking them."""
    rng, total = np.random.default_rng(0), 0
    for _ in range(_SAMPLED_GAMES):
        state, width = game.new_initial_state(), 1
        while not state.is_terminal():
            is_chance = state.is_chance_node()
            options = {own: state.legal_actions() if is_chance else state.legal_actions(own) for own in _movers(state)}
            width *= prod(map(len, options.values()))
            if (total := total + width) > histories * _SAMPLED_GAMES:
                return True
            state = _after(state, {player: rng.choice(own) for player, own in options.items()})
    return False
