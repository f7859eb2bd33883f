"""The pool, and whom the learner meets."""

from collections import Counter
from types import SimpleNamespace

import pytest
import torch
import toy_envs
from helpers import trainer

from marl.policies.policy import GreedyPolicy
from marl.selfplay.pool import Pool, Snapshot
from marl.selfplay.settings import SelfPlaySettings


def shares_of_draws(schedule, points, latest_share=0.0):
    pool = Pool(SelfPlaySettings(schedule=schedule, latest_share=latest_share), copies=8, seed=0)
    pool.snapshots.extend(
        Snapshot(SimpleNamespace(step=step, networks={}), earned, 9) for step, earned in enumerate(points)
    )
    drawn = Counter(snapshot and snapshot.lineup.step for snapshot in (pool.draw() for _ in range(20_000)))
    return [drawn[step] / 20_000 for step in (None, *range(len(points)))]


def test_the_schedules_draw_with_their_odds():
    points = [1.5, 5.5, 7.5]  # Win rates of 0.2, 0.6 and 0.8.
    assert shares_of_draws("latest", points) == [1, 0, 0, 0]
    assert shares_of_draws("uniform", points, latest_share=0.4) == pytest.approx([0.4, 0.2, 0.2, 0.2], abs=0.02)
    assert shares_of_draws("pfsp", points) == pytest.approx([0, 64 / 84, 16 / 84, 4 / 84], abs=0.02)


def self_play(**settings):
    selfplay = {"schedule": "uniform", "latest_share": 0, "snapshot_every": 32, "pool_size": 50} | settings
    return trainer(toy_envs.Duel, selfplay=selfplay, env={"copies": 32}, steps=3200, learner={"update_every": 16})


def test_snapshots_share_no_weights_with_the_learner():
    with self_play(pool_size=200) as run:
        run.step()
        first = run.pool.snapshots[0]
        before = [parameter.clone() for parameter in first.lineup.networks["shared"].parameters()]
        while not run.is_done:
            run.step()
    assert all(map(torch.equal, before, first.lineup.networks["shared"].parameters()))
    assert not all(map(torch.equal, before, run.learners["shared"].network.parameters()))
    assert len(run.pool.snapshots) == 100


def test_the_learner_takes_each_seat_and_acting_stays_batched(monkeypatch):
    batches, act = [], GreedyPolicy.act
    monkeypatch.setattr(GreedyPolicy, "act", lambda self, turn: batches.append(self) or act(self, turn))
    with self_play() as run:
        for _ in range(60):
            run.step()
        batches.clear()
        for _ in range(30):
            run.step()
    assert len(run.pool.snapshots) == 50
    assert len(set(batches)) > 20
    assert len(batches) <= 30 * 4  # The learner, and two or three snapshots.
    assert (run.learners["shared"].replay.sample(2000).seats % 2).mean() == pytest.approx(0.5, abs=0.05)


def test_the_agent_that_keeps_winning_is_handicapped():
    class Unfair(toy_envs.Toy):
        def reward(self, agent, actions):
            return 1.0 if agent == "b" else -1.0

    learner = {"handicap": True, "learning_starts": 10**6, "epsilon_start": 0.1, "epsilon_steps": 1}
    with trainer(Unfair, learner=learner, env={"copies": 1}) as run:
        for _ in range(376):  # 250 of these turns come with a reward, each worth 0.001 up for b and down for a.
            run.step()
    assert run.learners["shared"].epsilons() == pytest.approx([0.1, 0.1 + 0.9 * 0.5])


def test_results_are_entered_from_the_learners_side():
    with self_play(snapshot_every=10**6) as run:
        weak = run.lineup().frozen()
        weak.networks["shared"].head.dense.bias.data[1] = 100  # After the state value comes action 0.
        run.pool.snapshots.append(Snapshot(weak))
        while not run.is_done:
            run.step()
    assert run.pool.snapshots[0].win_rate > 0.85
