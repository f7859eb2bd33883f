"""A Gymnasium env with a part for each agent is several agents, except in runs that trained it as one."""

import gymnasium as gym
from helpers import train

import marl
from marl.store.migrations import upgraded


class Cars(gym.Env):
    n_agents = 2
    observation_space = action_space = gym.spaces.Tuple([gym.spaces.Discrete(2)] * 2)

    def reset(self, seed=None, options=None):
        return (0, 1), {}

    def step(self, action):
        return (1, 0), float(sum(action)), True, False, {}


def test_a_setting_keeps_it_one_agent():
    assert marl.load(train(Cars, steps=40).path).agents == ["agent_0", "agent_1"]
    whole = train(Cars, steps=40, env={"split_tuples": False}).path
    assert len(marl.load(whole).player().act((0, 1))) == 2
    assert list(marl.evaluate(whole, episodes=2, workers=0).returns) == ["agent_0"]


def test_a_run_of_format_3_has_that_setting():
    assert upgraded("config", {"env": {"id": "cars.py"}}, 3)["env"]["split_tuples"] is False
