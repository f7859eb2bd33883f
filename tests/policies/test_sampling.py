"""A saved policy plays as well as it trained: by sampling where that is better, or safer."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
import toy_envs
from helpers import cli_json, train

import marl

BLANK = np.zeros(2, np.float32)


@pytest.fixture(scope="module")
def corridor(tmp_path_factory):
    return train(toy_envs.Corridor, algo="ppo", steps=12_000, out=tmp_path_factory.mktemp("corridor") / "run")


def test_a_policy_that_needs_chance_keeps_it_unless_told_otherwise(corridor):
    assert marl.evaluate(corridor, episodes=200).returns["a"].mean == pytest.approx(-12, abs=3)
    assert marl.evaluate(corridor, sample=False).returns["a"].mean == -100
    assert marl.load(f"{corridor.path}@6000").samples


def test_actions_are_drawn_with_the_odds_that_the_player_gives_and_repeat_from_a_seed(corridor):
    lineup = marl.load(corridor)
    first, again, other = (
        [player.act(BLANK) for _ in range(2000)] for player in (lineup.player(seed=seed) for seed in (1, 1, 2))
    )
    player, greedy = lineup.player(), lineup.player(sample=False)
    player.act(BLANK)
    assert first == again != other
    assert np.bincount(first) / 2000 == pytest.approx(player.probabilities(), abs=0.04)
    assert player.values() == pytest.approx([-9], abs=4)
    assert np.eye(2)[greedy.act(BLANK)].tolist() == greedy.probabilities().tolist()

    model, feed = (
        onnxruntime.InferenceSession(marl.export(corridor).path),
        {"observation": BLANK, "action_mask": [1, 1]},
    )
    actions, odds = zip(*(model.run(None, feed) for _ in range(2000)), strict=True)
    assert odds[0] == pytest.approx(player.probabilities(), abs=1e-5)
    assert np.bincount(actions) / 2000 == pytest.approx(odds[0], abs=0.05)


def test_a_q_learner_keeps_its_epsilon_only_where_that_helps():
    assert marl.load(train(toy_envs.Corridor, steps=6000, learner={"epsilon_end": 0.4})).samples
    lineup = marl.load(train(toy_envs.Decoy, steps=1000, learner={"epsilon_end": 0.2, "epsilon_high": 0.0}))
    player = lineup.player(sample=True)
    player.act(BLANK)
    assert not lineup.samples
    assert player.probabilities() == pytest.approx([0.9, 0.1])
    assert player.values() == pytest.approx([0.5, 0], abs=0.1)


def test_a_policy_gradient_samples_among_rivals_unless_nothing_is_hidden():
    runs = [train(env, algo="ppo", steps=200) for env in (toy_envs.Hands, "tictactoe")]
    assert [marl.load(run).samples for run in runs] == [True, False]
    assert [marl.match(runs[0], runs[0], sample=way, games=40).distinct_games > 4 for way in (None, False)] == [
        True,
        False,
    ]
    assert not marl.load(cli_json("train", "rps", "--algo", "ppo", "--steps", 40, "--greedy")["path"]).samples


def test_parts_have_their_own_odds_and_a_continuous_one_is_drawn_from_its_normal():
    lineup = marl.load(train(toy_envs.Archery, algo="ppo", steps=8, sample=True))
    player, info = lineup.player("a", seed=0), toy_envs.Archery().info("a")
    aims = [player.act(np.ones(1, np.float32), info)["aim"][0] for _ in range(1000)]
    assert [part.tolist() for part in player.probabilities()] == [[], pytest.approx([0, 0.5, 0.5], abs=0.02)]
    assert np.subtract(*np.percentile(aims, [75, 25])) == pytest.approx(1.349 * 5 * np.exp(-0.5), rel=0.12)


def test_ending_early_for_a_little_more_than_a_time_limit_allows_is_no_reason_to_sample():
    run = train(
        toy_envs.Lease,
        steps=4000,
        learner={"epsilon_end": 0.1, "epsilon_high": 0.0, "update_every": 8, "batch_size": 32},
    )
    assert marl.evaluate(run, sample=True, episodes=100).returns["a"].mean > 3
    assert marl.evaluate(run).returns["a"].mean == 3


class Rut(gymnasium.Env):
    """Pays noise at first. Late in an episode, it fines an action that is the same as the last."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (2,)), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = self.last = 0
        return BLANK, {}

    def step(self, action):
        reward = self.np_random.normal(size=2)[action] - (self.steps > 200 and action == self.last)
        self.steps, self.last = self.steps + 1, action
        return BLANK, reward, False, self.steps == 400, {}


def test_luck_in_the_opening_of_long_episodes_does_not_make_a_policy_greedy():
    assert all(marl.load(train(Rut, algo="ppo", steps=400, seed=seed)).samples for seed in range(5))


class Snag(Rut):
    """Pays 1, but in every 30th episode only once both actions have been tried."""

    episodes = 0

    def reset(self, *, seed=None, options=None):
        Snag.episodes += 1
        self.tried, self.needed = set(), 1 + (Snag.episodes % 30 == 0)
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        self.tried.add(int(action))
        is_through = len(self.tried) >= self.needed
        return BLANK, float(is_through), is_through or self.steps == 10, False, {}


def test_a_tie_in_the_first_episodes_does_not_hide_that_greedy_play_sometimes_fails():
    lineup = marl.load(train(Snag, algo="ppo", steps=1500, learner={"learning_rate": 1e-6}))
    assert lineup.samples
