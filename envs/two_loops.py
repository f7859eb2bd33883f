"""Two loops of one length from one crossing, for ever. Discounting prefers the worse.

Action 0 at the crossing takes the loop that pays 1 at once, and action 1 the loop that pays 2 on its last step.
With 80 steps to a loop, any discount up to 0.991 prefers the first, though the second earns twice as much.
"""

import gymnasium
from gymnasium import spaces


class TwoLoops(gymnasium.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, length=80):
        self.length = length
        self.observation_space = spaces.Discrete(2 * length)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.loop = self.walked = 0
        return 0, {}

    def step(self, action):
        if not self.walked:
            self.loop = int(action)
        self.walked = (self.walked + 1) % self.length
        reward = 2.0 * (self.walked == 0) if self.loop else float(self.walked == 1)
        return self.walked and self.loop * self.length + self.walked, reward, False, False, {}


env = TwoLoops
