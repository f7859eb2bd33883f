"""Learner settings that follow a schedule, and curricula over an env's arguments."""

import numpy as np
import pytest
import torch
import toy_envs
from helpers import logged, train, trainer, weights
from hypothesis import given
from hypothesis import strategies as st
from stopping import stopped_at

import marl
from marl.compute.capture import Captured
from marl.learners.schedules import PiecewiseLinear

SMALL = {"network.layers": [8], "learner.batch_size": 8, "env.copies": 2}
OFTEN = {"learner.learning_starts": 4, "learner.update_every": 2}
BRIEF = {"learner.rollout_steps": 4, "learner.epochs": 2}


class Levels(toy_envs.Toy):
    """Episodes of 3 steps. Both agents see the level, earn it on each step and report it."""

    def __init__(self, level=9, width=2):
        super().__init__()
        self.level, self.sees = level, toy_envs.spaces.Box(0, 1000, (width,), np.float32)

    def observe(self, agent):
        return np.full(self.sees.shape, self.level, np.float32)

    def reward(self, agent, actions):
        return float(self.level)

    def info(self, agent):
        return {"level": self.level}


def final_weights(target, **settings):
    with trainer(target, **settings) as training:
        while not training.is_done:
            training.step()
        return torch.nn.utils.parameters_to_vector(training.learners["shared"].network.parameters()).detach()


def test_a_schedule_joins_its_points_by_straight_lines():
    by_step, by_share = PiecewiseLinear.read("1k:1 2k:3 2k:0 4k:1"), PiecewiseLinear.read("0:8, 50%:4")
    assert [by_step.at(step, 0.9) for step in (0, 1500, 2000, 3000, 9000)] == [1, 2, 0, 0.5, 1]
    assert [by_share.at(777, share) for share in (0, 0.25, 0.5, 1)] == [8, 6, 4, 4]


@given(st.dictionaries(st.integers(0, 10**6), st.floats(-9, 9), min_size=2), st.integers(0, 10**6))
def test_a_schedule_is_within_a_hundredth_of_the_line(points, step):
    steps, values = zip(*sorted(points.items()), strict=True)
    schedule = PiecewiseLinear.read(" ".join(f"{moment}:{points[moment]}" for moment in steps))
    assert schedule.at(step, 0) == pytest.approx(np.interp(step, steps, values), abs=np.ptp(values) / 100 + 1e-9)


@pytest.mark.parametrize(
    ("algo", "key", "schedule"),
    [
        ("dqn", "action_gap", "60:0 60:0.9"),
        ("dqn", "learning_rate", "60:1e-3 120:0"),
        ("dqn", "batch_size", "60:8 80:12"),
        ("ppo", "entropy_bonus", "50%:0 80%:5"),
    ],
)
def test_a_schedule_changes_a_captured_update_as_it_does_a_plain_one(algo, key, schedule, monkeypatch):
    captures, capture = [], Captured._capture_graph
    monkeypatch.setattr(Captured, "_capture_graph", lambda *given: captures.append(1) or capture(*given))
    usual = SMALL | (OFTEN if algo == "dqn" else BRIEF) | {"learner.learning_rate_decay": 0}
    first = PiecewiseLinear.read(schedule).values[0]
    captured, plain, constant = (
        final_weights(toy_envs.Duel, algo=algo, steps=120, record=record, set=usual | {f"learner.{key}": value})
        for record, value in ((True, schedule), (False, schedule), (True, first))
    )
    assert captures
    assert torch.equal(captured, plain)
    assert not torch.equal(captured, constant)


@pytest.mark.parametrize("workers_act", [False, True])
def test_scheduled_exploration_is_what_acts(workers_act):
    settings = SMALL | {"learner.epsilon_start": "64:1 64:0", "learner.learning_starts": 1000}
    with trainer(toy_envs.Hands, steps=128, workers_act=workers_act, selfplay="none", set=settings) as training:
        returns = [episode.returns[0] for _ in range(64) if not training.is_done for episode in training.step()]
        assert training.metrics()["epsilon/shared"] == 0
    assert set(returns[:64]) == {-1, 0, 1}
    assert len(set(returns[64:])) == 1


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("learner.replay_steps=0:10 1k:20", "replay_steps cannot follow a schedule. These can: discount"),
        ("learner.discount=0:0.9 1k:1.5", "learner.discount.*less than or equal to 1"),
        ("learner.discount=1k:0.9 0:0.5", "points in order"),
        ("learner.discount=1k:0.9 50%:0.5", "not both"),
        ("curriculum=[{kwargs={width=3}, until='1k'}]", "same agents and spaces"),
        ("curriculum=[{kwargs={level=3}, until='soon'}]", "an env step"),
        ("curriculum=[{kwargs={level=3}, until='retrun>=3'}]", "Did you mean 'return'"),
        ("curriculum=[{kwargs={lvl=3}, until='1k'}]", "lvl"),
    ],
)
def test_what_cannot_be_followed_is_refused_before_training(setting, message, tmp_path):
    with pytest.raises(marl.MarlError, match=message):
        train(Levels, steps=10, set=[setting], out="run")
    assert not (tmp_path / "run").exists()


STAGES = [{"kwargs": {"level": 1}, "until": 12}, {"kwargs": {"level": 2}, "until": "info/level>=2"}]


@pytest.mark.parametrize("options", [{}, {"workers_act": True, "fragment_steps": 3}])
def test_a_curriculum_goes_on_by_step_and_on_reaching_a_score(options):
    with trainer(Levels, steps=36, curriculum=STAGES, goal_episodes=4, set=SMALL, **options) as training:
        returns = [episode.returns[0] for _ in range(18) if not training.is_done for episode in training.step()]
        assert training.metrics()["curriculum/stage"] == 2
    assert returns == [3] * 4 + [6] * 4 + [27] * 4


def test_an_episode_that_a_new_stage_cuts_short_is_truncated():
    with trainer(Levels, steps=12, curriculum=[{"kwargs": {"level": 1}, "until": 4}], set=SMALL) as training:
        for _ in range(6):
            training.step()
        decisions = training.learners["shared"].replay.sample(200)
        ahead = training.buffer.look_ahead(decisions, 3, 0.5)
        seen, later = (training.buffer.observations(own)[0][:, 0, 0] for own in (decisions, ahead.later))
    assert set(seen) == {1, 9}
    assert (seen == later).all()
    assert (ahead.discounts > 0).all()


def test_a_resumed_run_keeps_to_its_schedules_and_its_stage():
    settings = SMALL | OFTEN | {"learner.discount": "0:0.5 100%:0.9", "learner.action_gap": "0:0 40:0.5"}
    whole = train(Levels, steps=48, curriculum=STAGES, goal_episodes=6, set=settings)
    with stopped_at(22):
        train(Levels, steps=48, curriculum=STAGES, goal_episodes=6, set=settings, out="run")
    assert logged("run")[-1]["curriculum/stage"] == 1
    assert marl.resume("run", quiet=True).notes == []
    assert torch.equal(weights("run"), weights(whole))
    assert [logged("run")[-1][key] for key in ("curriculum/stage", "action_gap/shared")] == [2, 0.5]
    assert marl.evaluate("run", episodes=1).returns["a"].mean == 27
