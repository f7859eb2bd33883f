"""Small turn-based games whose right play is known, and some that must not be searched."""

import random

import numpy as np
from gymnasium import spaces
from gymnasium.utils import EzPickle
from pettingzoo import AECEnv


class Turns(AECEnv, EzPickle):
    """A game that a subclass fills in. As in PettingZoo's own, a pickled or deep copy is a new env."""

    metadata = {"name": "turns"}
    possible_agents = ["a", "b"]
    sees, does = spaces.Box(0, 20, (2,), np.float32), spaces.Discrete(2)

    def __init__(self):
        EzPickle.__init__(self)

    def observation_space(self, agent):
        return self.sees

    def action_space(self, agent):
        return self.does

    def observe(self, agent):
        return np.array(self.shown, np.float32)

    def deal(self):
        """Set up anything besides `shown`."""

    def reset(self, seed=None, options=None):
        self.rng, self.shown = np.random.default_rng(seed), [0, 0]
        self.agents, self.agent_selection = self.possible_agents[:], "a"
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}
        self.deal()

    def step(self, action):
        if self.terminations[self.agent_selection]:
            return self._was_dead_step(action)
        self._cumulative_rewards[self.agent_selection] = 0
        rewards, mover = self.move(int(action))
        self.rewards = dict(zip(self.agents, rewards, strict=True))
        self._accumulate_rewards()
        self.agent_selection = mover or self.agent_selection
        self.terminations = dict.fromkeys(self.agents, mover is None)
        return None


class Tree(Turns):
    """Three players. `a` moves twice, and its best line is 1 and 1, since `c` then looks after itself."""

    possible_agents = ["a", "b", "c"]
    MOVES = {  # From a node by an action: the rewards, and who is next.
        (0, 0): ((0.3, -0.3, 0), None),
        (0, 1): ((-0.5, 0.5, 0), "a"),
        (2, 0): ((0, 0, 0), None),
        (2, 1): ((0, 0, 0), "c"),
        (6, 1): ((-1, 2, -1), None),
        (6, 0): ((1.5, -2, 0.5), None),
    }

    def move(self, action):
        node, self.shown[0] = self.shown[0], 2 * self.shown[0] + 1 + action
        return self.MOVES[node, action]


class Gamble(Turns):
    """`a` takes 0.2, or rolls a die and wins 1 once in four, losing 1 otherwise. Taking is right."""

    def roll(self):
        return self.rng.random()

    def move(self, action):
        self.shown[0] = 1
        prize = (1 if self.roll() < 0.25 else -1) if action else 0.2
        return (prize, -prize), None


class GlobalGamble(Gamble):
    def roll(self):
        return np.random.random()  # noqa: NPY002 - the global generator is the point


class PythonGamble(Gamble):
    def deal(self):
        self.draw = random.Random(int(self.rng.integers(2**30))).random

    def roll(self):
        return self.draw()


class ClonedGamble(Gamble):
    """It holds what cannot be copied, and has a way of its own."""

    def deal(self):
        self.handle = (number for number in range(3))

    def clone(self):
        twin = object.__new__(type(self))
        vars(twin).update(
            {name: own.copy() if isinstance(own, list | dict) else own for name, own in vars(self).items()}
        )
        return twin


class FaceDown(Gamble):
    """The die is rolled before the game, under a cup."""

    def deal(self):
        self.rolled = self.rng.random()

    def roll(self):
        return self.rolled


class Pennies(Turns):
    """`a` hides a choice, and `b` guesses it."""

    def move(self, action):
        if self.agent_selection == "a":
            self.secret, self.shown[0] = action, 1
            return (0, 0), "b"
        return ((-1, 1) if action == self.secret else (1, -1)), None


class Drawn(Pennies):
    """`a` draws a card that `b` cannot see, and `b` guesses it."""

    def move(self, action):
        return super().move(int(self.rng.integers(2)) if self.agent_selection == "a" else action)


class Scattered(Gamble):
    """No deal is like another, so a probe cannot tell whether all of it is shown."""

    def deal(self):
        self.shown[1] = self.rng.random()


class Race(Turns):
    """Players add 1 or 2 in turn, and whoever reaches 7 wins. The first wins by going to 1 and to 4."""

    def advance(self, by):
        self.shown[0] += by

    def move(self, action):
        self.advance(1 + action)
        sign = 1 if self.agent_selection == "a" else -1
        return ((sign, -sign), None) if self.observe("a")[0] >= 7 else ((0, 0), "b" if sign > 0 else "a")


class Entangled(Race):
    """Its board is reached through a closure, which a copy shares."""

    def deal(self):
        board = self.shown
        self.advance, self.observe = lambda by: board.__setitem__(0, board[0] + by), lambda _: np.float32(board)


class Uncopyable(Race):
    def deal(self):
        self.handle = (number for number in range(3))


class BadClone(Race):
    def clone(self):
        twin = BadClone()
        twin.reset()
        return twin
