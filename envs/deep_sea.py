"""Deep Sea (Osband et al. 2020): a test of deep exploration.

A diver falls one row of a square grid on each step, and moves left or right. Which action means right is fixed at
random for each cell. Going right costs 0.01 / size, and only the far corner pays, 1. So the best return is 0.99, and
random play finds it once in 2 ** size episodes.
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class DeepSea(ParallelEnv):
    metadata = {"name": "deep_sea_v0"}
    possible_agents = ["diver"]

    def __init__(self, size=20, layout_seed=0):
        self.size = size
        self.action_for_right = np.random.default_rng(layout_seed).integers(2, size=(size, size))
        self._observations = spaces.Box(0, 1, (size, size), np.float32)
        self._actions = spaces.Discrete(2)

    def observation_space(self, agent):
        return self._observations

    def action_space(self, agent):
        return self._actions

    def reset(self, seed=None, options=None):
        self.agents, self.row, self.column = self.possible_agents[:], 0, 0
        return self._observe(), {"diver": {}}

    def step(self, actions):
        goes_right = actions["diver"] == self.action_for_right[self.row, self.column]
        reward = (self.column == self.size - 1) - 0.01 / self.size if goes_right else 0.0
        self.column = min(self.column + 1, self.size - 1) if goes_right else max(self.column - 1, 0)
        self.row += 1
        landed = self.row == self.size
        if landed:
            self.agents = []
        return self._observe(), {"diver": reward}, {"diver": landed}, {"diver": False}, {"diver": {}}

    def _observe(self):
        grid = np.zeros((self.size, self.size), np.float32)
        if self.row < self.size:
            grid[self.row, self.column] = 1
        return {"diver": grid}


parallel_env = DeepSea
