"""A position of a turn-based game, from which any move can be tried."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from marl.arrays import Array
from marl.env.games import ACTING, AgentStep, TurnGame
from marl.env.wrappers import without_checks
from marl.search.copying import Chance, copy_env
from marl.spaces.codec import ActionCodec
from marl.spaces.seat_spaces import AgentSpaces, find_mask

LONGEST_PLAYOUT = 1000


class Rules:
    """What all positions of a game share: its agents, and how their actions are numbered."""

    def __init__(self, agents: dict[str, AgentSpaces], codec: ActionCodec | None = None) -> None:
        """`codec` numbers every agent's actions, in place of the plain numbering of each one's space."""
        self.agents, self.spaces = agents, list(agents.values())
        self.codecs = [codec or ActionCodec(own.actions) for own in self.spaces]

    def position(self, env: Any, chance: Chance | None) -> Position:
        """The position in a copy of `env`. See `copy_env` for `chance`."""
        twin = copy_env(without_checks(env), chance)
        if getattr(twin.unwrapped, "render_mode", None) == "human":  # It would draw every move that is tried.
            twin.unwrapped.render_mode = None
        return self.position_in(twin)

    def position_in(self, env: Any) -> Position:
        """The position in `env` itself, which `play` then changes."""
        game = TurnGame(env, self.agents)
        return Position(self, game, game.until_a_turn())


class Position:
    """An env at somebody's turn, or at the end of its game. Agents and actions are known by their numbers."""

    __slots__ = ("_owed", "actions", "game", "mover", "observation", "rewards", "rules")
    mover: int
    observation: Any
    """What the mover sees."""
    actions: list[int]
    """The legal actions; none once the game is over."""
    rewards: list[float]
    """What the last move brought each agent."""

    def __init__(self, rules: Rules, game: TurnGame, seen: list[AgentStep]) -> None:
        self.rules, self.game = rules, game
        self._owed = [0.0] * len(rules.spaces)
        self._take(seen)

    def fork(self, chance: Chance | None) -> Position:
        """The same position in a copy of the env."""
        twin = object.__new__(Position)
        twin.rules, twin.game, twin._owed = self.rules, self.game.over(copy_env(self.game.env, chance)), self._owed
        twin.mover, twin.actions = self.mover, self.actions
        twin.observation, twin.rewards = self.observation, self.rewards
        return twin

    def play(self, action: int) -> Position:
        """Make a move in this position's own env."""
        self._take(self.game.step([self.rules.codecs[self.mover].decode(action)] * len(self._owed)))
        return self

    def playout(self, rng: np.random.Generator, moves: int = LONGEST_PLAYOUT) -> Iterator[Position]:
        """Play at random, up to the end or for so many `moves`, and yield this position after each."""
        for draw in rng.random(moves):
            if not self.actions:
                return
            yield self.play(self.actions[int(draw * len(self.actions))])

    def leaves(self) -> list[Array]:
        """The arrays of the mover's observation."""
        leaves = self.rules.spaces[self.mover].leaves if self.actions else []
        return [np.asarray(leaf.pick(self.observation)) for leaf in leaves]

    def key(self) -> tuple[Any, ...]:
        """A value that is equal for positions that look the same to the player who is to move."""
        return self.mover, tuple(self.actions), *(leaf.astype(float).tobytes() for leaf in self.leaves())

    def _take(self, seen: list[AgentStep]) -> None:
        # An env hands over an agent's rewards only at its next turn, and search counts them when they are earned.
        rewards, owed = [-own for own in self._owed], [0.0] * len(self._owed)
        self.mover, self.observation, self.actions = -1, None, []
        for seat, status, reward, observation, _, info in seen:
            rewards[seat] += reward
            if status == ACTING:
                self.mover, self.observation = seat, observation
                self.actions = self.rules.codecs[seat].legal(find_mask(observation, info)).nonzero()[0].tolist()
        for seat, reward in self.game.owed().items() if self.actions else ():
            if seat != self.mover:
                owed[seat] = reward
                rewards[seat] += reward
        self.rewards, self._owed = rewards, owed
