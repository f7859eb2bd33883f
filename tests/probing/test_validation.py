"""What the probe refuses, and how long it takes."""

import time

import numpy as np
import pytest
import toy_envs
from gymnasium import spaces
from helpers import spec_for, train
from pettingzoo.utils import parallel_to_aec

import marl
from marl.env.settings import EnvSettings
from marl.pipeline.settings import PipelineSettings
from marl.probing.inspection import inspect_env
from marl.probing.probe import probe_env
from marl.store import code


def showing(space, observation):
    return type("Showing", (toy_envs.Toy,), {"sees": space, "observe": lambda self, agent: observation})


@pytest.mark.parametrize(
    ("space", "observation", "message"),
    [
        (spaces.Box(0, 255, (12, 12, 3), np.uint8), np.full((12, 12, 3), 0.5), "float64 where its space .* has uint8"),
        (spaces.Box(0, 1, (3, 3, 2), np.int8), np.full((3, 3, 2), 300), "cannot hold 300"),
        (spaces.Discrete(2), 2, r"the value 2, outside its space Discrete\(2\)"),
        (spaces.Discrete(2), 0.5, "cannot hold 0.5"),
        (spaces.MultiDiscrete([2, 2]), (0, -1), "the value -1, outside"),
        (spaces.Discrete(2), None, "is not in its space"),
        (spaces.Box(0, 1, (2,)), np.array([0, 5000.0]), "the value 5000.0, outside"),
    ],
)
def test_an_observation_that_would_be_misread_is_refused(space, observation, message):
    with pytest.raises(marl.MarlError, match=rf"reset\(\) gave .* for 'a', which .*{message}"):
        train(showing(space, observation), steps=8)


class Unaccumulated(toy_envs.Relay):
    def _accumulate_rewards(self):
        pass


class ReturnsEarly(toy_envs.Relay):
    def _accumulate_rewards(self):
        if self.clock < 3:
            super()._accumulate_rewards()


class RunningTotals(toy_envs.Relay):
    def step(self, action):
        mover, before = self.agent_selection, self._cumulative_rewards[self.agent_selection]
        super().step(action)
        self._cumulative_rewards[mover] += before


class NeverRetires(toy_envs.Relay):
    def step(self, action):
        self.terminations["a"] = True


class WrongKeys(toy_envs.Toy):
    def step(self, actions):
        observations, _, *rest = super().step(actions)
        return observations, {0: 1.0, 1: 1.0}, *rest


class TwoRewards(toy_envs.Toy):
    def reward(self, agent, actions):
        return np.ones(2)


class OneList(toy_envs.Toy):
    def __init__(self):
        super().__init__()
        self.possible_agents = ["a", "b"]

    def step(self, actions):
        results = super().step(actions)
        self.possible_agents[:] = self.agents
        return results


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Unaccumulated, r"never reaches last\(\).*_accumulate_rewards"),
        (ReturnsEarly, r"never reaches last\(\)"),
        (RunningTotals, "its total so far"),
        (NeverRetires, "must call self._was_dead_step"),
        (WrongKeys, "gave rewards for 0, which is none of the agents"),
        (TwoRewards, "gave 'a' the reward .* not one number"),
        (OneList, "possible_agents has shrunk"),
    ],
)
def test_an_env_that_would_lose_rewards_or_agents_is_refused_by_every_command(env, message):
    with pytest.raises(marl.MarlError, match=message):
        train(env, steps=8)
    with pytest.raises(marl.MarlError, match=message):
        marl.match("random", "random", env=env, games=2, workers=0)


def test_a_factory_must_make_a_new_env_each_time():
    only = toy_envs.Duel()
    with pytest.raises(marl.MarlError, match="returns the same env"):
        train(lambda: only, steps=8, env={"copies": 2})


def test_a_parallel_env_that_is_taken_in_turns_passes():
    class Wages(toy_envs.Toy):
        def reward(self, agent, actions):
            return 1.0

    assert spec_for(lambda: parallel_to_aec(Wages())).game.notes == []


def test_the_probe_of_a_slow_env_shows_progress_and_keeps_to_the_budget(caplog):
    class Slow(toy_envs.Toy):
        steps, length = 0, 1000

        def step(self, actions):
            Slow.steps += 1
            time.sleep(0.05)
            return super().step(actions)

    game = inspect_env(EnvSettings(id=code.approve(Slow)), [], minutes=0.1)
    assert probe_env(game, PipelineSettings()).acting_seats == 2
    assert Slow.steps <= 30
    assert game.step_seconds >= 0.05
    assert "probing" in caplog.text


def test_a_fast_env_is_probed_alike_whatever_the_budget():
    settings = EnvSettings(id=code.approve(toy_envs.Duel))
    short, unbounded = (probe_env(inspect_env(settings, [], minutes=own), PipelineSettings()) for own in (1e-6, 0))
    assert np.array_equal(short.returns, unbounded.returns)
