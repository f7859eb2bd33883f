"""A learner's own columns and a policy's state reach every way of acting, and survive a checkpoint."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import train, trainer

import marl
from marl.replay.steps import StepIndices
from marl.runs import run

ALGO = f"{Path(__file__).with_name('counting.py')}:Counting"


class Recital(gym.Env):
    """Shows nothing, and pays for saying 1, 2, 3, 4 and 5 in turn."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(6)

    def reset(self, seed=None, options=None):
        self.turn = 0
        return 0, {}

    def step(self, action):
        self.turn += 1
        return 0, float(action == self.turn), self.turn == 5, False, {}


@pytest.mark.parametrize("where", [{}, {"workers": 2, "workers_act": True, "fragment_steps": 3}])
def test_state_follows_each_episode_and_columns_reach_the_learner(where):
    with trainer(Recital, algo=ALGO, steps=24, env={"copies": 2}, **where) as training:
        while not training.is_done:
            training.step()
    (learner,) = training.learners.values()
    decisions = StepIndices.join(learner.decisions)
    assert learner.counts[decisions].tolist() == np.repeat([1, 2, 3, 4, 5] * 2 + [1, 2], 2).tolist()
    assert training.buffer.rewards(decisions.after(1)).all()


def test_a_saved_policy_carries_its_state_in_evaluation_and_in_a_users_loop():
    path = train(Recital, algo=ALGO, steps=8, env={"copies": 2}).path
    assert marl.evaluate(path, episodes=6, workers=0).returns["agent_0"].mean == 5
    player = marl.load(path).player()
    assert [player.act(0) for _ in range(3)] == [1, 2, 3]
    assert (player.inputs()[1].tolist(), player.probabilities().argmax(), player.act(0)) == ([[2]], 3, 4)


def test_columns_and_state_survive_a_resume_in_the_middle_of_an_episode(monkeypatch):
    path, trainers, make = train(Recital, algo=ALGO, steps=3, env={"copies": 1}).path, [], marl.Trainer.of
    monkeypatch.setattr(run.Trainer, "of", lambda *given: trainers.append(make(*given)) or trainers[-1])
    marl.resume(path, steps=5, quiet=True)
    (learner,) = trainers[0].learners.values()
    assert learner.counts[StepIndices(np.zeros(5, int), np.arange(5))].tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("algo", ["bootstrap", "pqn", "ppo"])
def test_a_run_on_local_rollout_workers_ends_at_its_budget_and_resumes_anywhere(algo):
    first = train(Recital, algo=algo, steps=404, env={"copies": 4}, workers=1, workers_act=True)
    resumed = marl.resume(first.path, steps=808, quiet=True)
    assert (first.step, resumed.step) == (404, 808)
    assert 0 < first.updates["shared"] < resumed.updates["shared"]
