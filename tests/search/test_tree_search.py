"""Both searches find the right move, and AlphaZero learns from what they find."""

import random
from functools import partial
from math import log

import numpy as np
import pytest
import torch
import turn_games as games
from helpers import NIM, train, trainer, weights
from test_copies import spec, start

import marl
from marl.config.resolve import resolve
from marl.learners.alphazero import search_losses, value_targets
from marl.search.copying import Chance
from marl.search.gumbel import GumbelSearch, improved_logits
from marl.search.tree import Node, Simulation
from marl.search.uct import uct

SMALL = {
    "algo": "alphazero",
    "network": {"layers": [32]},
    "learner": {"simulations": 8, "batch_size": 32, "learning_rate": 0.01},
}


def ignorant(positions):
    return np.zeros((len(positions), 2)), np.zeros((len(positions), len(positions[0].rewards)))


@pytest.mark.parametrize(("env", "best"), [(games.Tree, 1), (games.Race, 0), (games.Gamble, 0)])
def test_search_finds_the_best_move_with_no_knowledge(env, best):
    for seed in range(1, 6):  # In some of these, the real die would win the gamble.
        with Chance(seed) as chance:
            root = start(spec(env), seed).fork(chance)
            assert uct(root, 300, np.random.default_rng(seed), chance) == best
            (finding,) = GumbelSearch(ignorant)([root], 200, chance, None)
        assert finding.action == best == np.argmax(finding.policy)


def test_chance_is_drawn_anew_in_each_simulation():
    with Chance(0) as chance:
        root = Node(start(spec(games.Gamble)).fork(chance))
        for _ in range(400):
            Simulation(root, 1, None, chance).back_up()
    assert root.sums[1] / 400 == pytest.approx(-0.5, abs=0.12)
    assert len(root.outcomes) == 2


@pytest.mark.parametrize("draw", [random.random, random.gauss, np.random.normal, partial(np.random.randint, 6)])
def test_every_draw_is_noticed_once(draw):
    with Chance(0) as chance:
        for _ in range(4):  # Some draws come from what the one before has left over.
            assert not chance.has_drawn()
            draw()
            assert chance.has_drawn()


def test_a_return_is_discounted_at_its_own_agents_turns():
    with Chance(0) as chance:
        root = Node(start(spec(games.Tree)).fork(chance))
        returns = [
            Simulation(root, 1, lambda node: int(node.position.mover == 0), chance).back_up(0.5) for _ in range(3)
        ]
    assert returns[-1] == [-0.5 + 0.5 * 1.5, 0.5 - 2, 0.5 * 0.5]


def test_the_improved_policy_by_hand():
    node = Node(start(spec("tictactoe")))
    node.logits, node.priors, node.value = [1.0, 0.0, -1.0], [0.6, 0.2, 0.2], [0.4, 9.0]
    node.visits, node.sums = [2, 1, 0], [-1.0, 0.5, 0.0]
    # The tried values are -0.5 and 0.5, with a mean of -0.25 by prior, so the mixed one is (0.4 - 3 * 0.25) / 4.
    assert improved_logits(node) == pytest.approx([1, 5.2, -1 + 5.2 * (0.5 - 0.0875)])


def test_losses_and_targets_by_hand():
    logits, legal = torch.tensor([[0, log(3), 50]]), torch.tensor([[True, True, False]])
    assert search_losses(logits, legal, torch.tensor([[0.5, 0.5, 0]])).item() == pytest.approx(log(16 / 3) / 2)
    searched, coupling = np.array([[0.2, 0.8], [0.2, 0.8]]), np.array([[1, -1], [1, -1]])
    assert np.allclose(value_targets(searched, np.ones(2), np.array([0.5, 0]), coupling), [[0.6, 0.4], [0.2, 0.8]])


@pytest.fixture(scope="module")
def nim(tmp_path_factory):
    return str(train(NIM, steps=3000, out=tmp_path_factory.mktemp("nim") / "run", **SMALL).path)


def test_the_saved_network_alone_plays_nim_perfectly(nim):
    lineup = marl.load(nim)
    for agent in lineup.agents:
        for stones in (stones for stones in range(3, 22) if stones % 4):
            assert lineup.player(agent).act({"observation": stones, "action_mask": np.ones(3)}) == stones % 4


def test_it_learns_the_values_of_three_players_who_do_not_alternate():
    with trainer(games.Tree, steps=1200, **SMALL) as training:
        while not training.is_done:
            training.step()
        player = training.lineup().player("a", sample=False)
    assert player.act(np.zeros(2, np.float32)) == 1
    assert player.values() == pytest.approx(1, abs=0.3)


def test_one_seed_gives_the_same_weights_with_a_resume_or_without():
    options = SMALL | {"learner": SMALL["learner"] | {"learning_rate_decay": 0, "learning_starts": 20}}
    whole, half = (train(games.Gamble, steps=steps, **options) for steps in (200, 100))
    assert not torch.equal(weights(whole), weights(half))
    assert torch.equal(weights(whole), weights(marl.resume(half, steps=200, quiet=True)))


def test_rollout_workers_send_what_search_found():
    with trainer(games.Gamble, steps=400, workers=1, **SMALL) as training:
        assert training.config.workers_act
        while not training.is_done:
            training.step()
        assert training.lineup().player("a", sample=False).act(np.zeros(2, np.float32)) == 0


def test_a_player_searches_only_with_the_env_and_leaves_it_alone():
    lineup = marl.load(train("tictactoe", algo="alphazero", steps=4, learner={"learning_starts": 99}))
    env, alone = lineup.make_env(), set()
    for moves, win in (((0, 3, 1, 4), 2), ((6, 0, 7, 1), 8), ((0, 1, 3, 2), 6)):
        env.reset()
        for move in moves:
            env.step(move)
        board = env.unwrapped.board.squares[:]
        assert lineup.player("player_1").act(env.observe("player_1"), env=env) == win
        assert env.unwrapped.board.squares == board
        alone.add(lineup.player("player_1").act(env.observe("player_1")) == win)
    assert False in alone
    with pytest.raises(marl.MarlError, match="no move to make"):
        lineup.player("player_2").act(env.observe("player_2"), env=env)


def test_a_name_gives_the_simulations(nim):
    assert [marl.load(nim + own).simulations for own in ("", ":0", "@latest:2k")] == [256, 0, 2000]
    assert marl.match(f"{nim}:8", "random", games=20, workers=2).score > 0.7
    results = marl.tournament("MCTS:60", "random", env="tictactoe", games=8, workers=0, quiet=True)
    assert results.ratings[0].player == "mcts:60"
    with pytest.raises(marl.MarlError, match="cannot search"):
        marl.load("pretrained:pong:10")
    with pytest.raises(marl.MarlError, match="at least one simulation"):
        marl.match("mcts:0", "random", env="tictactoe")


@pytest.mark.parametrize(
    ("env", "setting", "reason"),
    [
        ("simple_spread", {}, "do not take turns"),
        ("tictactoe", {"mapping.mode": "per-agent"}, "each policy must play all agents"),
        ("tictactoe", {"pipeline.frame_stack": 2}, "no frame stack"),
        ("connect_four", {"learner.symmetry": "square"}, "does not fit"),
    ],
)
def test_what_alphazero_cannot_do_is_refused(env, setting, reason):
    with pytest.raises(marl.MarlError, match=reason):
        trainer(env, algo="alphazero", set=setting)


@pytest.mark.parametrize(
    ("env", "options", "algo"),
    [
        ("connect_four", {}, "alphazero"),
        (NIM, {"minutes": 2}, "alphazero"),
        ("openspiel:leduc_poker", {}, "mmd"),
        (games.Pennies, {}, "mmd"),
        (games.Scattered, {}, "dqn"),
        (games.Uncopyable, {}, "dqn"),
        ("connect_four", {"steps": "1M"}, "dqn"),
        ("connect_four", {"minutes": 0.5}, "dqn"),
        ("connect_four", {"learner": {"double": True}}, "dqn"),
        ("connect_four", {"selfplay": "psro"}, "dqn"),
    ],
)
def test_the_default_algorithm(env, options, algo):
    assert resolve(env, **options)[0].learner.algo == algo


def test_the_pretrained_connect_four_player_beats_random_play_with_and_without_search():
    assert marl.load("pretrained:connect_four").simulations
    for name, games_played in (("pretrained:connect_four:0", 40), ("pretrained:connect_four:8", 4)):
        assert marl.match(name, "random", games=games_played, workers=0).score > 0.9
