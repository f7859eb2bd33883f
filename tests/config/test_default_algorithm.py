"""Games without rivals get an algorithm and a discount by how their rewards come."""

import pytest
import toy_envs

from marl.config.resolve import resolve

ALLIES = {"game.kind": "cooperative"}


class Heave(toy_envs.Toy):
    """Only eight steps running in which both push pay anything."""

    length = 30

    def reward(self, agent, actions):
        if agent == "a":
            self.streak = (self.streak + 1 if self.clock > 1 else 1) * all(actions.values())
        return float(self.streak == 8)


class Short(Heave):
    length = 10


class Paid(Heave):
    def reward(self, agent, actions):
        return float(all(actions.values()))


def test_allies_who_seldom_earn_form_a_team():
    config, _ = resolve(Heave, set=ALLIES)
    assert (config.learner.algo, config.mapping.teams) == ("mappo", {"team": ["a", "b"]})


@pytest.mark.parametrize(
    ("env", "algo", "discount", "frame_stack"),
    [
        (Heave, "ppo", 0.99, 1),
        ("lbforaging:Foraging-8x8-2p-2f-coop-v3", "mappo", 0.94, 4),
        ("lbforaging:Foraging-15x15-4p-3f-v3", "ppo", 0.94, 1),
        ("rware:rware-tiny-2ag-v2", "ppo", 0.98, 1),
        ("pursuit", "ppo", 0.98, 1),
        ("hanabi", "vdn", 0.99, 1),
        ("simple_spread", "dqn", 0.88, 1),
        ("simple_tag", "dqn", 0.99, 1),
    ],
)
def test_what_is_picked(env, algo, discount, frame_stack):
    config, _ = resolve(env)
    assert (config.learner.algo, config.pipeline.frame_stack) == (algo, frame_stack)
    assert config.learner.discount == discount


@pytest.mark.parametrize("env", [Heave, Paid])
def test_a_users_allies_keep_a_horizon_that_reaches_a_late_prize(env):
    assert resolve(env, set=ALLIES)[0].learner.discount == 0.99


def test_the_users_own_settings_win():
    config, _ = resolve(Heave, algo="mappo", set={"learner.epochs": 7, "pipeline.frame_stack": 1})
    assert (config.learner.epochs, config.learner.rollout_steps, config.pipeline.frame_stack) == (7, 32, 1)


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (Paid, ALLIES),
        (Short, ALLIES),
        (Heave, {"game.kind": "mixed"}),
        (Heave, ALLIES | {"mapping.mode": "per-agent"}),
        (Heave, ALLIES | {"learner.n_step": 2}),
    ],
)
def test_others_keep_dqn(env, settings):
    config, _ = resolve(env, set=settings)
    assert (config.learner.algo, config.mapping.teams) == ("dqn", {})


def test_allies_who_take_turns_explore_less():
    assert resolve("hanabi")[0].learner.epsilon_high == 0.1
    assert resolve("simple_spread", algo="vdn")[0].learner.epsilon_high == 0.3


def test_a_q_learner_with_memory_gets_an_action_gap():
    gaps = [resolve("CartPole-v1", network={"memory": memory})[0].learner.action_gap for memory in (False, True)]
    assert gaps == [0, 0.5]
