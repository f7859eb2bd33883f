"""Two shops on one street set their prices, day after day (Hotelling 1929). It is neither a contest nor a team.

Buyers live evenly along the street, and each buys one item where price plus travel costs least, if that is within
what the item is worth. Neither shop gains by undercutting a price of `cost + travel`, which is 1.5 by default.
Together they would earn most at `worth - travel / 2`, which is 2.75.
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

PRICES = np.linspace(1, 3, 9).tolist()


class Pricing(ParallelEnv):
    metadata = {"name": "pricing_v0"}
    possible_agents = ["shop_0", "shop_1"]
    _observations, _actions = spaces.Box(-1, 1, (2,), np.float32), spaces.Discrete(len(PRICES))

    def __init__(self, cost=1.0, travel=0.5, worth=3.0, days=20):
        self.cost, self.travel, self.worth, self.days = cost, travel, worth, days

    def observation_space(self, agent):
        return self._observations

    def action_space(self, agent):
        return self._actions

    def reset(self, seed=None, options=None):
        self.agents, self.day = self.possible_agents[:], 0
        yesterday = np.random.default_rng(seed).choice(PRICES, 2).tolist()
        return self._observe(yesterday), {shop: {} for shop in self.agents}

    def step(self, actions):
        shops, self.day = self.agents, self.day + 1
        prices, is_over = [PRICES[actions[shop]] for shop in shops], self.day >= self.days
        profits, infos = {}, {}
        for shop, price, rival in zip(shops, prices, prices[::-1], strict=True):
            sales = max(min(0.5 + (rival - price) / (2 * self.travel), (self.worth - price) / self.travel, 1.0), 0.0)
            profits[shop], infos[shop] = (price - self.cost) * sales, {"price": price, "sales": sales}
        self.agents = [] if is_over else shops
        return self._observe(prices), profits, dict.fromkeys(shops, False), dict.fromkeys(shops, is_over), infos

    def _observe(self, prices):
        """Each shop sees its own last price and then its rival's, from -1 to 1."""
        return dict(zip(self.possible_agents, np.array([prices, prices[::-1]], np.float32) - 2, strict=True))


parallel_env = Pricing
