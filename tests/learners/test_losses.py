"""Losses, targets and optimizers, on numbers worked out by hand."""

from dataclasses import replace
from math import log

import numpy as np
import pytest
import torch
import toy_envs
from helpers import trainer
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor

from marl.learners import losses
from marl.learners.update_rules import Adam, CenteredRMSProp
from marl.networks import distributions
from marl.networks.head import best_legal
from marl.replay.batch import Batch


def test_an_illegal_action_is_never_the_best():
    values, legal = tensor([[9.0, -2, -1], [1, 2, 3]]), tensor([[False, True, True], [True, True, False]])
    assert losses.pick(values, best_legal(values, legal)).tolist() == [-1, 2]


def test_each_head_picks_for_itself():
    values, legal = tensor([[[1.0, 2]], [[4.0, 3]]]), tensor([[True, True]])
    assert losses.pick(values, best_legal(values, legal)).tolist() == [[2], [4]]
    assert losses.pick(values, tensor([0])).tolist() == [[1], [4]]


@pytest.mark.parametrize(("huber", "expected"), [(False, [0.125, 4.5]), (True, [0.125, 2.5])])
def test_td_losses(huber, expected):
    targets = tensor([0.5, -2], requires_grad=True)
    assert losses.td_losses(tensor([1.0, 1]), targets, huber).tolist() == expected
    assert not losses.td_losses(tensor([1.0, 1]), targets, huber).requires_grad


def test_td_losses_take_values_and_targets_of_different_types():
    values = tensor([1.0, 1], dtype=torch.bfloat16, requires_grad=True)
    losses.td_losses(values, tensor([0.5, -2], dtype=torch.float64), huber=False).sum().backward()
    assert values.grad.tolist() == [0.5, 3]


def test_weights_and_masks_count_in_the_loss():
    assert losses.weighted_loss(tensor([2.0, 4]), tensor([1, 0.25])) == 1.5
    assert losses.weighted_loss(tensor([[2.0, 4], [6, 8]]), tensor([[True, False], [False, True]])) == 1 + 4


@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [
        (0, 1, [0.2, 0.3, 0.5]),
        (0.25, 0, [0, 0.75, 0.25]),
        (0.5, 0.5, [0, 0.35, 0.65]),
        (100, 1, [0, 0, 1]),
        (-1, 0, [1, 0, 0]),
    ],
)
def test_projection_onto_the_support(reward, discount, expected):
    projected = losses.project(tensor([[0.2, 0.3, 0.5]]), tensor([reward]), tensor([discount]), tensor([-1.0, 0, 1]))
    assert projected[0].tolist() == pytest.approx(expected)


def test_categorical_loss():
    assert losses.categorical_losses(tensor([[0.0, log(3)]]), tensor([[1.0, 0]])).item() == pytest.approx(log(4))


def test_lambda_returns_at_termination_truncation_and_the_rollouts_end():
    rewards, values = np.array([1.0, 2, 3, 4, 5]), np.array([10.0, 99, 30, 40, 50])
    discounts, continues = np.array([0.5, 0, 0.5, 0.5, 0.5]), np.array([True, False, False, True, False])
    returns = losses.lambda_returns(rewards, discounts, values, continues, weight=0.25)
    assert returns.tolist() == [1 + 0.5 * (7.5 + 0.25 * 2), 2, 18, 4 + 0.5 * (30 + 0.25 * 30), 30]


@given(
    st.lists(st.tuples(st.integers(-5, 5), st.integers(-5, 5), st.booleans() | st.just(True)), min_size=1, max_size=40)
)
def test_lambda_returns_match_the_recursion(rows):
    rewards, values, continues = np.array(rows, float).T
    continues[-1], expected = 0, [0.0]
    for reward, value, goes_on in zip(rewards[::-1], values[::-1], continues[::-1], strict=True):
        expected.insert(0, reward + 0.9 * (0.2 * value + 0.8 * expected[0] if goes_on else value))
    returns = losses.lambda_returns(rewards, np.full(len(rows), 0.9), values, continues > 0, weight=0.8)
    assert returns == pytest.approx(expected[:-1])


def test_rmsprop_has_epsilon_inside_the_root():
    weight, optimizer = tensor([0.0]), CenteredRMSProp(epsilon=0.81)
    columns = [[weight], [tensor([4.0])], [tensor([0.0])], [tensor([0.0])]]
    optimizer.step(columns, 0.1, [], divisor=tensor(2.0))  # mean 0.1, mean square 0.2: root of 0.19 + 0.81
    assert weight.item() == pytest.approx(-0.2)
    optimizer.step(columns, 0.1, [], divisor=None)  # mean 0.195, mean square 0.39
    assert weight.item() == pytest.approx(-0.2 - 0.2 / (0.39 - 0.195**2 + 0.81) ** 0.5)


def test_adam_steps_as_torchs_own_does_on_clipped_gradients():
    ours, theirs = tensor([1.0, -2.0]), tensor([1.0, -2.0], requires_grad=True)
    moments, reference = [[torch.zeros(2)], [torch.zeros(2)]], torch.optim.Adam([theirs], 0.1, eps=0.5)
    for count, gradient in enumerate([[3.0, 4.0], [0.3, -0.4], [-6.0, 8.0]]):
        theirs.grad = tensor(gradient)
        length = torch.nn.utils.clip_grad_norm_([theirs], 1.0)
        reference.step()
        Adam(0.5).step([[ours], [tensor(gradient)], *moments], 0.1, [tensor(float(count))], length.clamp(min=1))
    assert ours.tolist() == pytest.approx(theirs.tolist())


def set_values(network, values):
    with torch.no_grad():
        network.head.dense.weight.zero_()
        network.head.dense.bias.copy_(tensor(values))


@pytest.mark.parametrize(
    ("double", "masked", "expected"), [(False, False, 9), (True, False, 4), (False, True, 4), (True, True, 4)]
)
def test_dqn_targets(double, masked, expected):
    with trainer(toy_envs.Duel, learner={"double": double, "dueling": False}, pipeline={"perspective": "none"}) as run:
        learner = run.learners["shared"]
    set_values(learner.network, [0.0, 7, 1])
    set_values(learner.target, [2.0, 4, 9])
    legal, seen = tensor([[True, True, not masked]] * 2), [torch.zeros(2, 1, 2)]
    batch = Batch(seen, legal, tensor([0, 0]), tensor([1.0, 1]), tensor([0.5, 0]), seen, legal)
    assert learner.targets(replace(batch, legal=~legal)).tolist() == [1 + 0.5 * expected, 1]


def test_the_action_gap_takes_a_share_of_the_shortfall_off_the_target():
    settings = {"action_gap": 0.5, "dueling": False, "prioritized": True}
    with trainer(toy_envs.Duel, learner=settings, pipeline={"perspective": "none"}) as run:
        learner = run.learners["shared"]
    set_values(learner.network, [1.0, 5, 99])  # The last is illegal, and a decoy.
    legal, seen = tensor([[True, True, False]] * 2), [torch.zeros(2, 1, 2)]
    batch = Batch(seen, legal, tensor([0, 1]), tensor([2.0, 2]), tensor([0.0, 0]), seen, legal)
    loss = learner.loss(batch, None)  # The targets are 2 - 0.5 * 4 and 2.
    assert (loss.errors.tolist(), loss.loss.item()) == ([1, 3], (1 + 9) / 2 / 2)


def test_the_mean_of_branches_leaves_out_idle_ones():
    legal = tensor([[[True, False], [False, False], [True, True]], [[False, False]] * 3])
    assert losses.mean_of_branches(tensor([[1.0, 99, 3], [1, 2, 3]]), legal).tolist() == pytest.approx([2, 2])


def test_advantages_stop_at_endings_and_bootstrap_where_a_stream_is_cut():
    # Two steps to a termination, one to a truncation, and two to the end of the rollout. 99 is a decoy.
    rewards, values = np.array([1.0, 2, 3, 4, 5]), np.array([10.0, 20, 30, 40, 50])
    discounts, next_values = np.array([0.5, 0, 0.5, 0.5, 0.5]), np.array([20.0, 99, 8, 50, 6])
    advantages = losses.advantages(rewards, discounts, values, next_values, np.array([1, 0, 0, 1, 0], bool), 0.5)
    assert advantages.tolist() == [1 + 0.25 * -18, -18, -23, -11 + 0.25 * -42, -42]


def test_the_clipped_surrogate_never_gains_from_moving_far():
    ratios, advantages = tensor([1.5, 1.5, 0.5, 0.5, 1.1]), tensor([2.0, -2, 2, -2, 2])
    assert losses.clipped_losses(ratios.log(), advantages, 0.2).tolist() == pytest.approx([-2.4, 3, -1, 1.6, -2.2])


def test_log_probabilities_of_a_masked_choice_a_real_part_and_an_idle_one():
    outputs = tensor([[[0.0, 9, log(3)], [1, log(2), 9], [5, 6, 7]]])
    legal = tensor([[[True, False, True], [True, False, False], [False] * 3]])
    logs, entropies = distributions.log_probabilities(
        outputs, legal, tensor([[2, 3.0, 0]]), tensor([False, True, False])
    )
    assert logs[0].tolist() == pytest.approx([log(3 / 4), -0.5 - log(2 * (2 * np.pi) ** 0.5), 0])
    assert entropies[0].tolist() == pytest.approx([0.5623, 1.4189 + log(2), 0], abs=1e-4)
    many = [np.repeat(table.numpy(), 20_000, axis=0) for table in (outputs, legal)]
    choices, continuous, _ = distributions.sample(*many, np.array([False, True, False]), np.random.default_rng(0)).T
    assert np.bincount(choices.astype(int)) / 20_000 == pytest.approx([0.25, 0, 0.75], abs=0.01)
    assert (continuous.mean(), continuous.std()) == pytest.approx((1, 2), abs=0.05)
