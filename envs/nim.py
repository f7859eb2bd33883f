"""Players take 1 to 3 stones in turn, and whoever takes the last one wins. A turn-based env with masks, to copy.

The best policy leaves a multiple of 4 whenever it can.
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv


class Nim(AECEnv):
    metadata = {"name": "nim_v0"}
    possible_agents = ["player_0", "player_1"]

    def __init__(self, most_stones=15):
        super().__init__()
        self.most_stones = most_stones
        self.rng = np.random.default_rng()
        self._actions = spaces.Discrete(3, start=1)
        self._observations = spaces.Dict(
            observation=spaces.Discrete(most_stones + 1),
            action_mask=spaces.MultiBinary(3),  # Entry 0 is the space's first action: taking 1.
        )

    def observation_space(self, agent):
        return self._observations

    def action_space(self, agent):
        return self._actions

    def observe(self, agent):
        return {"observation": np.int64(self.stones), "action_mask": (np.arange(1, 4) <= self.stones).astype(np.int8)}

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.stones = int(self.rng.integers(4, self.most_stones + 1))
        self.agents = self.possible_agents[:]
        self.agent_selection = self.agents[0]
        self.rewards = dict.fromkeys(self.agents, 0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {} for agent in self.agents}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            self._was_dead_step(action)
            return
        rival = self.agents[1 - self.agents.index(mover)]
        self._cumulative_rewards[mover] = 0
        self.stones = max(self.stones - action, 0)
        if self.stones == 0:
            self.rewards = {mover: 1, rival: -1}
            self.terminations = dict.fromkeys(self.agents, True)
        self.agent_selection = rival
        self._accumulate_rewards()


env = Nim
