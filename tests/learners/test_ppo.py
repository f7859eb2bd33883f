"""PPO's order of work, its continuous actions, and average reward."""

from pathlib import Path

import numpy as np
import pytest
import torch
import toy_envs
from helpers import NIM, TWO_LOOPS, cli, logged, train, trainer

import marl
from marl.learners import ppo
from marl.store.tensors import load_state


def first_batches(monkeypatch, target, steps=9, transforms=(), **settings):
    """What the transforms and the estimator were given, in the order of their calls."""
    calls, estimate = [], ppo.advantages
    monkeypatch.setattr(ppo, "advantages", lambda *given: calls.append((given, estimate(*given))) or calls[-1][1])
    learner = {"rollout_steps": 8, "transforms": [*transforms, calls.append]}
    with trainer(target, algo="ppo", learner=learner, env={"copies": 8}, **settings) as run:
        for _ in range(steps):
            run.step()
    monkeypatch.undo()
    return calls


def test_transforms_see_all_workers_before_advantages_are_computed_once(monkeypatch):
    def pay_by_copy(batch):
        batch.rewards = batch.copies

    batch, (given, _) = first_batches(monkeypatch, toy_envs.Toy, transforms=[pay_by_copy], workers=4)
    assert np.bincount(batch.copies).tolist() == [2 * 8] * 8
    assert given[0].tolist() == batch.copies.tolist()
    assert batch.observations[0][:8, 0, 0].tolist() == [0, 1, 2, 0, 1, 2, 0, 1]


def test_one_worker_and_four_give_the_same_advantages(monkeypatch):
    one, four = (first_batches(monkeypatch, NIM, steps=25, workers=workers)[1::2] for workers in (1, 4))
    assert len(one) == 3
    assert all(np.array_equal(a, b) and a.any() for (_, a), (_, b) in zip(one, four, strict=True))


def test_a_batch_follows_each_seat_through_death_truncation_and_the_end_of_the_rollout(monkeypatch):
    batch, _ = first_batches(
        monkeypatch, toy_envs.Parade, mapping={"fixed": {"c": "random"}}, pipeline={"reward_scale": 1}
    )
    a, b = ((batch.copies == 0) & (batch.agents == agent) for agent in (0, 1))
    assert (batch.rewards[a].tolist(), batch.continues[a].tolist()) == ([1, 2, 1, 2], [1, 0, 1, 0])
    assert (batch.discounts[a] > 0).tolist() == [1, 0, 1, 0]
    assert (batch.rewards[b].tolist(), batch.continues[b].tolist()) == ([2, 3, 4] * 2, [1, 1, 0] * 2)
    assert (batch.discounts[b] > 0).all()
    assert batch.next_values[b][:2].tolist() == batch.values[b][1:3].tolist()
    assert batch.next_values[b][2] not in (0, batch.values[b][3])  # The true last observation, and not the next first.


def test_a_transform_in_a_file_changes_what_is_learned():
    Path("flip.py").write_text("def flip(batch):\n    batch.rewards *= -1\n\ndef cut(batch):\n    batch.rewards = [0]")
    run = train(toy_envs.Duel, algo="ppo", steps=1500, set=["learner.transforms=flip.py:flip"])
    assert marl.load(run).player("a").act(np.zeros(2)) == 0
    with pytest.raises(marl.MarlError, match=r"flip\.py:cut, batch\.rewards is not"):
        train(toy_envs.Duel, algo="ppo", steps=200, learner={"transforms": ["flip.py:cut"]})


def test_real_and_masked_parts_are_learned_together_and_the_scales_are_saved():
    run = train(toy_envs.Archery, steps=20_000)
    lineup = marl.load(run.path / "policy.safetensors")
    for distance in (3, 5, 7):
        action = lineup.player("b").act(np.float32([100 * distance]), toy_envs.Archery().info("b"))
        assert (action["aim"][0], action["arrow"]) == (pytest.approx(distance, abs=0.5), 1)
    saved = lineup.networks["shared"].state_dict()
    assert saved["encoders.parts.0._rescale.shift"].item() == pytest.approx(500, abs=100)
    assert saved["encoders.parts.0._tame.count"].item() > 0
    assert saved["critic.scale.mean"].item() < 0


def test_a_q_learner_cuts_a_box_into_bins():
    run = train(toy_envs.Archery, algo="branching", steps=3000, mapping={"teams": {}})
    assert marl.load(run).player("a").act(np.float32([740]), toy_envs.Archery().info("a"))["aim"] == 7.5


def test_a_fixed_script_is_not_held_to_the_learners_bins():
    Path("aim.py").write_text("def act(seen, info): return {'aim': seen / 100, 'arrow': 1}")
    run = train(toy_envs.Archery, algo="dqn", steps=40, mapping={"fixed": {"b": "aim.py:act"}})
    with trainer(run.path / "config.toml") as again:
        assert [episode.returns[1] for episode in again.step()] == pytest.approx([0] * 4, abs=1e-4)


def test_rescaling_the_critic_keeps_its_values():
    with trainer(toy_envs.Toy, algo="ppo") as run:
        critic = run.learners["shared"].network.critic
    features, returns = torch.randn(5, 4), 100 + 30 * torch.randn(1000)
    before = critic(features)
    critic.rescale(returns)
    assert critic(features).tolist() == pytest.approx(before.tolist(), abs=1e-4)
    assert (critic.scale.mean.item(), critic.scale.std.item()) == pytest.approx(
        (returns.mean().item(), returns.std().item()), rel=0.01
    )


def test_ppo_learns_nim_by_self_play():
    run = train(NIM, algo="ppo", steps=25_000, set={"env.kwargs.most_stones": 7})
    for stones in (1, 2, 3, 5, 6, 7):
        observation = {"observation": stones, "action_mask": np.arange(1, 4) <= stones}
        assert marl.load(run).player("player_0").act(observation) == stones % 4


def test_apo_worked_out_by_hand():
    with trainer(TWO_LOOPS, algo="apo", learner={"trace_decay": 1, "rate_step": 0.5}) as run:
        learner = run.learners["shared"]
    learner.reward_rate, learner.mean_value, learner.optimizer.updates = 1.0, 10.0, 1
    columns = [1, 5], [1, 1], [20, 40], [40, 7]
    batch = ppo.WholeBatch(*map(np.float32, columns), np.array([True, False]), None, None, None, None, range(2))
    advantages, targets = learner.estimate(ppo.transforms.apply(learner.transforms, batch))
    assert (learner.reward_rate, learner.mean_value) == (2, 20)
    assert (advantages.tolist(), targets.tolist()) == ([-1 + 3 + 7 - 20, 3 + 7 - 40], [9 - 2, 10 - 2])


def test_apo_takes_the_better_loop_where_discounting_takes_the_worse():
    settings = {"steps": 12_000, "set": {"env.kwargs.length": 5}}
    assert marl.load(train(TWO_LOOPS, algo="ppo", learner={"discount": 0.6}, **settings)).player().act(0) == 0
    run = train(TWO_LOOPS, algo="apo", **settings)
    assert logged(run)[-1]["reward_rate/shared"] == pytest.approx(0.4, abs=0.03)
    saved = load_state(run.path / "checkpoint.safetensors", "checkpoint")["learners"]["shared"]
    assert saved["reward_rate"] == logged(run)[-1]["reward_rate/shared"]
    assert (
        "for each step over 2 episodes of 100.0 env steps:\n  agent_0  0.4 "
        in cli("eval", run.path, "--episodes", 2, "--max-steps", 100).stdout
    )
