"""Two walkers on a line earn 1 each when they both stand on the flag. A parallel env to copy.

The best policy walks straight there, and so always earns 1.
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Rendezvous(ParallelEnv):
    metadata = {"name": "rendezvous_v0"}
    possible_agents = ["walker_0", "walker_1"]

    def __init__(self, length=7):
        self.length = length
        self.rng = np.random.default_rng()
        self._observations = spaces.Box(0, length - 1, (3,), np.float32)
        self._actions = spaces.Discrete(3, start=-1)

    def observation_space(self, agent):
        return self._observations

    def action_space(self, agent):
        return self._actions

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.clock = self.possible_agents[:], 0
        self.flag, *self.places = self.rng.integers(self.length, size=3).tolist()
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.clock += 1
        for index, agent in enumerate(self.agents):
            self.places[index] = min(max(self.places[index] + actions[agent], 0), self.length - 1)
        met = self.places == [self.flag, self.flag]
        out_of_time = self.clock >= 2 * self.length and not met
        results = [dict.fromkeys(self.agents, value) for value in (float(met), met, out_of_time)]
        observations, infos = self._observe(), {agent: {} for agent in self.agents}
        if met or out_of_time:
            self.agents = []
        return observations, *results, infos

    def _observe(self):
        return {
            agent: np.array([self.places[index], self.places[1 - index], self.flag], np.float32)
            for index, agent in enumerate(self.agents)
        }


parallel_env = Rendezvous
