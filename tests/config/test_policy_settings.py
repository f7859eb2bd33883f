"""Policies that each have their own algorithm, settings and network."""

from pathlib import Path

import numpy as np
import pytest
import torch
import toy_envs
from helpers import train, trainer, weights
from stopping import stopped_at

import marl
from marl.config.resolve import resolve

MIXED = {"algo": "a=dqn,b=ppo", "selfplay": "none"}
SMALL = {"network.layers": [16], "learner.batch_size": 16, "env.copies": 4, "learner.rollout_steps": 8}
SMALL |= {"learner.learning_starts": 8, "learner.update_every": 8}


class Echo(toy_envs.Toy):
    """One step. `a` earns 1 for repeating the bit that it sees, and `b` for the opposite."""

    def observe(self, agent):
        self.bit = self.rng.integers(2) if self.clock == 0 and agent == "a" else self.bit
        return np.array([self.bit, 1 - self.bit], np.float32)

    def reward(self, agent, actions):
        return float((actions[agent] == self.bit) == (agent == "a"))

    def dies(self, agent, actions):
        return True


def test_each_policy_gets_its_own_picks_under_what_is_given_to_all_and_to_it():
    Path("own.toml").write_text('[policies.b]\nalgo = "ppo"\nlearner.discount = 0.5\nnetwork.layers = [7]\n')
    given = {"learner.discount": 0.8, "learner.n_step": 2, "learner.clip": 0.1}
    config = resolve(Echo, config="own.toml", set=given | {"policies.b.learner.discount": 0.6})[0]
    a, b = config.policies["shared"], config.policies["b"]
    assert (a.learner.algo, a.learner.discount, a.learner.n_step, a.network.layers) == ("dqn", 0.8, 2, [128, 128])
    assert (b.learner.algo, b.learner.discount, b.learner.clip, b.network.layers) == ("ppo", 0.6, 0.1, [7])
    assert b.learner.rollout_steps == resolve(Echo, algo="ppo")[0].learner.rollout_steps
    assert (a.network.normalize, b.network.normalize) == (False, True)


@pytest.mark.parametrize("workers_act", [False, True])
def test_dqn_and_ppo_both_learn_in_one_run(workers_act):
    own = {"policies.b.network.layers": [12], "learner.learning_rate": 0.01}
    run = train(Echo, steps=600, workers_act=workers_act, set=SMALL | own, **MIXED)
    assert [own.mean for own in marl.evaluate(run, episodes=20, sample=False).returns.values()] == [1, 1]
    networks = marl.load(run).networks
    assert [(own.is_stochastic, own.settings.layers) for own in networks.values()] == [(False, [16]), (True, [12])]


def test_such_a_run_is_resumed_repeated_and_started_from():
    settings = MIXED | {"steps": 160, "set": SMALL, "selfplay": "pfsp"}
    whole = train(toy_envs.Duel, **settings)
    with stopped_at(72):
        train(toy_envs.Duel, out="run", **settings)
    assert marl.resume("run", quiet=True).notes == []
    assert torch.equal(weights("run"), weights(whole))
    assert torch.equal(weights(train(whole.path / "config.toml")), weights(whole))
    with trainer(toy_envs.Duel, init=whole.path, steps=8) as training:
        assert [type(learner).__name__ for learner in training.learners.values()] == ["DQN", "PPO"]
    assert marl.match(f"{whole.path}#a", f"{whole.path}#b", games=2).games == 2


def test_continuous_actions_are_binned_for_both_if_one_needs_it():
    config = resolve(toy_envs.Archery, algo={"a": "ppo", "b": "dqn"})[0]
    assert (config.pipeline.bins, config.pipeline.actions) == (5, "joint")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": "a=dqn,c=ppo"}, "unknown policy 'c'"),
        (MIXED | {"set": ["policies.a.learner.clip=0.1"]}, "clip"),
        (MIXED | {"set": ["policies.a.learner.gamma=0.1"]}, "learner.discount"),
        (MIXED | {"set": ["policies.a.pipeline.bins=3"]}, "unknown setting 'policies.a.pipeline'"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(marl.MarlError, match=message):
        trainer(Echo, **settings)
