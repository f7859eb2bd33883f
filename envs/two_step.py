"""The two-step game of Rashid et al. 2018, which tells VDN from QMIX.

The first agent picks room A or B. Room A then pays 7 whatever is done, and B pays [[0, 1], [1, 8]].
Trained at an epsilon of 1, VDN's greedy play earns 7, and that of QMIX and central DQN earns 8.
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

HALL, A, B = range(3)
PAY = {A: [[7, 7], [7, 7]], B: [[0, 1], [1, 8]]}


class TwoStep(ParallelEnv):
    metadata = {"name": "two_step_v0"}
    possible_agents = ["agent_0", "agent_1"]
    state_space = spaces.Box(0, 1, (3,), np.float32)
    _actions = spaces.Discrete(2)

    def observation_space(self, agent):
        return self.state_space

    def action_space(self, agent):
        return self._actions

    def state(self):
        return np.eye(3, dtype=np.float32)[self.room]

    def reset(self, seed=None, options=None):
        self.agents, self.room = self.possible_agents[:], HALL
        return {agent: self.state() for agent in self.agents}, {agent: {} for agent in self.agents}

    def step(self, actions):
        players, is_over = self.agents, self.room != HALL
        first, second = (actions[agent] for agent in players)
        reward = float(PAY[self.room][first][second]) if is_over else 0.0
        if is_over:
            self.agents = []
        else:
            self.room = (A, B)[first]
        results = [dict.fromkeys(players, value) for value in (reward, is_over, False)]
        return {agent: self.state() for agent in players}, *results, {agent: {} for agent in players}


parallel_env = TwoStep
