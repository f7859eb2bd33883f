"""Windows of replay count every decision alike, and lambda-returns end where they should."""

import numpy as np
import pytest
import torch
import toy_envs
from helpers import play, spec_for, trainer

import marl
from marl.learners.losses import lambda_returns
from marl.replay.batch import Batch
from marl.replay.prioritized import PrioritizedReplay
from marl.replay.sequences import Windows
from marl.replay.uniform import UniformReplay


@pytest.mark.parametrize("is_prioritized", [False, True])
def test_every_decision_counts_alike_though_others_own_the_episodes_between(is_prioritized):
    buffer, decisions, _ = play(spec_for(toy_envs.Toy), 15)
    rng = np.random.default_rng(0)
    replay = PrioritizedReplay(buffer, rng, 1.0) if is_prioritized else UniformReplay(buffer, rng)
    own = [0, 1, 2, 4, 5, 6, 16, 17, 18]  # Every fourth time is the last observation of an episode.
    for row in np.flatnonzero(np.isin(decisions["a"].times, own)):
        replay.add(decisions["a"][row : row + 1])
    windows = Windows.sample(replay, 20_000, 5, rng)
    times = windows.decisions.times
    assert set(times.tolist()) == set(own)
    assert np.bincount(times, windows.weights)[own] / len(times) == pytest.approx(1 / 9, rel=0.04)
    assert set(times[windows.continues].tolist()) == {0, 1, 4, 5, 16, 17}
    assert (np.diff(times)[windows.continues[:-1]] == 1).all()
    assert not windows.continues[4::5].any()


def test_lambda_returns_of_tensors_serve_each_head():
    rewards, discounts = torch.tensor([1.0, 2, 3, 4]), torch.tensor([0.5, 0.5, 0.5, 0])
    values, continues = torch.tensor([[8.0, 16, 32, 99], [0, 0, 0, 99]]), torch.tensor([True, True, False, False])
    returns = lambda_returns(rewards, discounts, values, continues, 0.5, longest=4)
    assert returns.tolist() == [[1 + 2 + 10.75 / 4, 2 + 4 + 19 / 4, 19, 4], [1 + 2.75 / 4, 2 + 3 / 4, 3, 4]]


class Wages(toy_envs.Toy):
    """Step t pays t, and the third ends the episode."""

    def reward(self, agent, actions):
        return float(self.clock)

    def dies(self, agent, actions):
        return self.clock == 3


@pytest.mark.parametrize(("algo", "cuts"), [("vdn", False), ("qmix", False), ("vdn", True)])
def test_a_teams_targets_are_lambda_returns_of_its_mixed_values(algo, cuts):
    learner = {"trace_decay": 0.5, "discount": 0.5, "cut_returns": cuts, "learning_starts": 10_000, "batch_size": 64}
    with trainer(Wages, algo=algo, env={"copies": 2}, learner=learner, pipeline={"reward_scale": 1}) as training:
        for _ in range(30):
            training.step()
    (learner,) = training.learners.values()
    learner.target.mix = lambda values, *_: torch.full([len(values)], 8.0)
    learner._draw()
    batch = Batch(*learner._drawn[0][1:])
    last = 3.0
    middles = {True: 2 + (8 + last) / 4, False: 2 + 8 / 2}
    goes_on, targets = batch.continues.tolist(), learner.targets(batch).tolist()
    for row, reward in enumerate(batch.rewards.tolist()):
        first = 1 + (8 + middles[goes_on[row + 1]]) / 4 if goes_on[row] else 1 + 8 / 2
        assert targets[row] == {1: first, 2: middles[goes_on[row]], 3: last}[reward]
    before_random = training.buffer.exploratory(learner._decisions[:64].after(1))
    assert any(goes_on)
    assert before_random.any() == cuts
    assert not batch.continues[before_random].any()


def test_distributions_have_no_lambda_returns():
    with pytest.raises(marl.MarlError, match=r"need learner\.atoms = 0"):
        trainer(Wages, algo="rainbow", learner={"trace_decay": 0.5})
