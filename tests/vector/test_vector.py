"""The data path, from an env to transitions, on envs whose right answer is known."""

import random
from dataclasses import replace

import numpy as np
import pytest
import toy_envs
from helpers import Constant, play, spec_for, transitions

from marl.env.games import Joysticks
from marl.errors import MarlError, UserCodeError
from marl.pipeline.settings import PipelineSettings
from marl.policies.policy import RandomPolicy


@pytest.mark.parametrize("workers", [0, 1])
def test_agents_that_die_arrive_late_and_differ(workers):
    buffer, decisions, episodes = play(spec_for(toy_envs.Parade), 4, workers=workers)
    assert transitions(buffer, decisions["a"]) == [(0, 1, 0.5, 1), (1, 2, 0, 2)]
    assert transitions(buffer, decisions["b"]) == [(1, 2, 0.5, 2), (2, 3, 0.5, 3), (3, 4, 0.5, 4)]
    assert buffer.observations(decisions["c"])[0][:, 0].tolist() == np.eye(5)[:4].tolist()
    assert [(episode.steps, episode.returns) for episode in episodes] == [(4, [3, 9, 10])]


def test_rewards_follow_each_agents_own_turns():
    buffer, decisions, episodes = play(spec_for(toy_envs.Relay), 3)
    assert transitions(buffer, decisions["a"]) == [(0, 1, 0.5, 1), (1, 2 + 30, 0, 3)]
    assert transitions(buffer, decisions["a"], steps=3)[0] == (0, 1 + 0.5 * 32, 0, 3)
    assert transitions(buffer, decisions["b"]) == [(2, 3, 0, 3)]
    assert decisions["idle"] is None
    assert episodes[0].returns == [33, 33, 60]


@pytest.mark.parametrize("env", [toy_envs.Toy, toy_envs.Reused])
def test_truncation_keeps_the_true_last_observation(env):
    buffer, decisions, _ = play(spec_for(env), 4)
    assert transitions(buffer, decisions["a"]) == [(0, 0, 0.5, 1), (1, 0, 0.5, 2), (2, 0, 0.5, 3), (0, 0, 0.5, 1)]


def test_termination_wins_over_truncation():
    class Both(toy_envs.Toy):
        def dies(self, agent, actions):
            return self.clock == self.length

    buffer, decisions, _ = play(spec_for(Both), 3)
    assert transitions(buffer, decisions["a"])[-1] == (2, 0, 0, 3)


def test_a_cap_on_a_turn_based_game_truncates_the_agents_that_wait():
    buffer, decisions, episodes = play(spec_for(toy_envs.Relay, episode_steps=2), 2)
    assert transitions(buffer, decisions["a"]) == [(0, 1, 0.5, 1), (1, 2, 0.5, 2)]
    assert episodes[0].returns == [3, 30, 30]


def test_frame_skip_sums_rewards_and_clips_outside_the_skip():
    buffer, decisions, episodes = play(spec_for(toy_envs.Parade, {"frame_skip": 2, "reward_clip": 5}), 2)
    assert buffer.look_ahead(decisions["c"], 1, 1).rewards.tolist() == [1 + 2, 5]
    assert episodes[0].returns[2] == 10


def test_spawned_agents_each_get_a_stream_of_their_own():
    vector_spec = spec_for(toy_envs.Hatchery)
    everyone = Constant(1)
    buffer, decisions, episodes = play(vector_spec, 6, [everyone] * len(vector_spec.views))
    lives = sorted(transitions(buffer, decisions["chick#0"], steps=5, discount=1))
    assert [life for life in lives if life[1] == 2] == [(born, 2, 0, born + 2) for born in range(5)]
    assert sum(episodes[0].returns) == 11


def test_gymnasium_is_a_game_of_one():
    _, _, episodes = play(spec_for("CartPole-v1"), 30)
    assert episodes
    assert all(episode.returns == [episode.steps] for episode in episodes)


def test_copies_have_their_own_seeds_and_workers_change_nothing():
    def seen(workers):
        buffer, decisions, _ = play(spec_for(toy_envs.Duel, copies=4), 3, workers=workers)
        return buffer.observations(decisions["a"])[0].ravel().tolist()

    assert len(set(seen(0))) == 4 * 3 * 2
    assert seen(0) == seen(1) == seen(3)


def test_workers_do_not_share_the_global_generator():
    buffer, decisions, _ = play(spec_for(toy_envs.GlobalDice, copies=2), 1, workers=2)
    first, second = buffer.observations(decisions["a"])[0].tolist()
    assert first != second


@pytest.mark.parametrize("env", [toy_envs.GlobalDice, toy_envs.FreshDice])
def test_a_seed_repeats_envs_that_keep_their_randomness_badly(env):
    def seen(seed):
        buffer, decisions, _ = play(spec_for(env, seed=seed), 9)
        return buffer.observations(decisions["a"])[0].tolist()

    own = random.getstate()
    assert seen(1) == seen(1) != seen(2)
    assert random.getstate() == own


def test_last_rewards_count_in_a_game_that_skips_the_last_turns():
    class Abrupt(toy_envs.Relay):
        def step(self, action):
            super().step(action)
            self.agents = self.agents if self.clock < 3 else []

    assert play(spec_for(Abrupt), 3)[2][0].returns[:2] == [33, 33]


def test_random_play_is_legal_in_a_board_game():
    _, _, episodes = play(spec_for("tictactoe", copies=4), 60, [RandomPolicy(0), RandomPolicy(1)])
    assert {sum(episode.returns) for episode in episodes} == {0}  # An illegal move would give -1 and 0.


@pytest.mark.parametrize("workers", [0, 1])
def test_an_exception_in_the_env_arrives_with_its_traceback(workers):
    with pytest.raises(UserCodeError, match=r"(?s)toy_envs.py.*in reward.*ZeroDivisionError") as caught:
        play(spec_for(toy_envs.Fragile), 500, workers=workers)
    assert "copies.py" not in str(caught.value)


@pytest.mark.parametrize(("how", "message"), [("exit", "worker died with exit code 7"), ("nan", "reward that is NaN")])
def test_a_broken_worker_is_reported(how, message):
    with pytest.raises(MarlError, match=message):
        play(spec_for(toy_envs.Fragile, env={"kwargs": {"how": how}}), 500, workers=1)


def test_each_stick_sticks_by_its_own_chance():
    sticks = Joysticks(PipelineSettings(sticky_actions=0.25, frame_skip=4))
    sticks.reset(1)
    stuck = np.array([np.not_equal(sticks.frames([step, step]), step) for step in range(8000)])
    assert stuck.mean(axis=(0, 2)) == pytest.approx([0.25, 0.25**2, 0.25**3, 0.25**4], rel=0.3)
    assert stuck[:, 0].all(axis=1).mean() == pytest.approx(0.25**2, rel=0.15)


def test_black_death_keeps_a_time_limit_a_truncation():
    class Mortal(toy_envs.Toy):
        def dies(self, agent, actions):
            return agent == "a" and self.clock == 1

    buffer, decisions, _ = play(spec_for(Mortal, {"wrappers": ["black_death_v3"]}), 3)
    assert transitions(buffer, decisions["a"]) == [(0, 0, 0.5, 1), (1, 0, 0.5, 0), (0, 0, 0.5, 0)]
    assert transitions(buffer, decisions["b"])[-1] == (2, 0, 0.5, 3)


def test_a_long_game_of_hanabi_is_not_valued_beyond_its_end():
    class NeverPlaysACard:
        def act(self, turn):
            return (turn.masks & ~np.isin(np.arange(11), (2, 3))).argmax(axis=1)

    small = spec_for("hanabi", env={"kwargs": {"colors": 2, "hand_size": 2}})
    as_reported = replace(small, game=replace(small.game, truncates_for_good=False))
    for spec, terminations in ((small, 1), (as_reported, 0)):
        buffer, decisions, episodes = play(spec, 40, [NeverPlaysACard(), NeverPlaysACard()])
        assert len(episodes) == 1
        assert (buffer.look_ahead(decisions["player_0"], 1, 0.5).discounts == 0).sum() == terminations
