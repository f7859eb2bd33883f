"""Rock, paper and scissors, in which rock wins 2 from scissors. The equilibrium plays them 1/4, 1/2 and 1/4."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

PAYOFFS = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]])
EQUILIBRIUM = np.array([0.25, 0.5, 0.25])


class WeightedRPS(ParallelEnv):
    metadata = {"name": "weighted_rps_v0"}
    possible_agents = ["player_0", "player_1"]

    def __init__(self):
        self._observations, self._actions = spaces.Discrete(1), spaces.Discrete(3)

    def observation_space(self, agent):
        return self._observations

    def action_space(self, agent):
        return self._actions

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents[:]
        return self._for_both(0), self._for_both({})

    def step(self, actions):
        won, self.agents = float(PAYOFFS[actions["player_0"], actions["player_1"]]), []
        rewards = {"player_0": won, "player_1": -won}
        return self._for_both(0), rewards, self._for_both(True), self._for_both(False), self._for_both({})

    def _for_both(self, value):
        return dict.fromkeys(self.possible_agents, value)


env = WeightedRPS
