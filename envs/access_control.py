"""Access control (Sutton and Barto, section 10.3): a task that never ends.

A customer who would pay 1, 2, 4 or 8 waits for one of 10 servers, and is accepted (1) or sent away (0). Each busy
server comes free with chance 0.06 a step. The best policy earns 2.748 a step, and accepting everyone 2.181.
"""

import gymnasium
import numpy as np
from gymnasium import spaces

SERVERS, FREEING, PAY = 10, 0.06, (1, 2, 4, 8)


class AccessControl(gymnasium.Env):
    observation_space = spaces.MultiDiscrete([SERVERS + 1, len(PAY)])
    action_space = spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.free = SERVERS
        return self._next_customer(), {}

    def step(self, action):
        is_served = bool(action and self.free)
        reward = float(PAY[self.customer] * is_served)
        self.free -= is_served
        self.free += self.np_random.binomial(SERVERS - self.free, FREEING)
        return self._next_customer(), reward, False, False, {}

    def _next_customer(self):
        self.customer = int(self.np_random.random() * len(PAY))
        return np.array([self.free, self.customer])


env = AccessControl
