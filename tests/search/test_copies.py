"""Copies of envs are faithful and independent, and search is kept from what is hidden."""

import copy
import random
from collections import defaultdict, deque
from functools import cache

import numpy as np
import pytest
import turn_games as games
from helpers import trainer
from hypothesis import given, settings
from hypothesis import strategies as st

import marl
from marl.env.catalog import make_env, read_env
from marl.env.description import GameSettings
from marl.env.settings import EnvSettings
from marl.probing.inspection import inspect_env
from marl.search.copying import Chance, copy_env
from marl.search.position import Rules
from marl.search.proof import copy_fault, opening, search_obstacle, trace
from marl.search.symmetries import find_symmetry, symmetries


@cache
def spec(env, information="unsure", **kwargs):
    return inspect_env(EnvSettings(**read_env(env) | {"kwargs": kwargs}), [], GameSettings(information=information))


def start(game, seed=1):
    return opening(make_env(game.env, []), Rules(game.agent_spaces), seed)


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.sampled_from(["tictactoe", "connect_four", "openspiel:pig"]), st.integers(0, 12), st.integers(1, 99))
def test_a_copy_plays_on_as_the_env_does_whatever_other_copies_do(name, moves, seed):
    trace(real := start(spec(name), seed), seed, moves)
    twin = real.fork(None)
    trace(real.fork(Chance(0)), 0)
    assert trace(twin, seed) == trace(real, seed)


def test_deepcopy_loses_the_position_and_a_copy_keeps_it():
    env = start(spec("connect_four")).play(3).game.env.unwrapped
    assert not any(copy.deepcopy(env).board)
    assert copy_env(env, None).board == env.board != [0] * 42


def test_a_copy_keeps_cycles_and_what_is_held_twice():
    env = games.Race()
    env.row = [1]
    env.parts = {"rows": (env.row, deque([env.row], 3)), "by": defaultdict(list, a=env.row), "add": env.row.append}
    env.owner, env.cells = [env], {(0, 1)}
    twin = copy_env(env, None)
    twin.parts["add"](2)
    twin.cells.add((1, 1))
    assert (env.row, env.cells) == ([1], {(0, 1)})
    assert twin.row == [1, 2]
    assert twin.parts["rows"][0] is twin.parts["rows"][1][0] is twin.parts["by"]["a"] is twin.row
    assert twin.owner[0] is twin
    assert twin.parts["rows"][1].maxlen == 3


@pytest.mark.parametrize("env", [games.Gamble, games.GlobalGamble, games.PythonGamble, games.ClonedGamble])
def test_a_copy_neither_knows_nor_uses_up_the_draws_of_the_env(env):
    game = spec(env)
    assert search_obstacle(game) is None
    real, state = start(game), random.getstate()
    with Chance(5) as chance:
        prizes = [real.fork(chance).play(1).rewards[0] for _ in range(200)]
    assert 30 < prizes.count(1) < 70
    assert random.getstate() == state
    assert real.game.env.rng.random() == start(game).game.env.rng.random()


def test_a_move_brings_each_agent_its_reward_at_once():
    position = start(spec(games.Tree))
    assert [position.play(move).rewards for move in (1, 1, 0)] == [[-0.5, 0.5, 0], [0, 0, 0], [1.5, -2, 0.5]]
    assert not position.actions


@pytest.mark.parametrize(
    ("env", "fault"),
    [
        (games.Entangled, "changed the env itself"),
        (games.Uncopyable, "raised TypeError"),
        (games.BadClone, "does not show the same position"),
    ],
)
def test_an_env_that_cannot_be_copied_is_refused_whatever_the_settings(env, fault):
    assert fault in copy_fault(spec(env))
    with pytest.raises(marl.MarlError, match=f"{fault}.*clone"):
        marl.match("mcts", "random", env=env, set={"game.information": "perfect"})


@pytest.mark.parametrize("env", [games.FaceDown, games.Pennies, games.Drawn, "leduc_holdem", "openspiel:kuhn_poker"])
def test_hidden_information_is_refused(env):
    assert spec(env).description.information == "hidden"
    with pytest.raises(marl.MarlError, match="hidden information"):
        trainer(env, algo="alphazero")


def test_mcts_is_refused_in_a_card_game_wherever_it_is_named_and_whatever_the_settings():
    with pytest.raises(marl.MarlError, match="hidden information"):
        marl.match("mcts:5", "random", env="openspiel:kuhn_poker", set={"game.information": "perfect"})
    for setting in ({"selfplay.opponent": "mcts"}, {"evaluation.opponents": ["mcts"]}):
        with pytest.raises(marl.MarlError, match="hidden information"):
            trainer("openspiel:kuhn_poker", set=setting)


def test_where_the_probe_is_unsure_only_a_setting_allows_search():
    assert "game.information=perfect" in search_obstacle(spec(games.Scattered))
    assert search_obstacle(spec(games.Scattered, "perfect")) is None
    assert "hidden" in search_obstacle(spec("tictactoe", "hidden"))


def test_symmetries_are_found_by_play():
    found = [find_symmetry(spec(env)) for env in ("tictactoe", "connect_four", "openspiel:breakthrough", games.Race)]
    assert found == ["square", "mirror", "none", "none"]


def test_a_symmetry_moves_a_stone_and_its_action_alike_and_leaves_the_pass():
    found, board = symmetries("square", {(3, 3)}, 10), np.eye(9)[1].reshape(3, 3, 1)
    assert len({tuple(own.cells) for own in found} - {tuple(range(9))}) == 7
    for own in found:
        assert own.of_board(board).argmax() == np.eye(10)[1][own.actions].argmax()
        assert own.actions[9] == 9
    assert symmetries("mirror", {(6, 7)}, 7)[0].actions.tolist() == [6, 5, 4, 3, 2, 1, 0]
    assert symmetries("square", {(6, 7)}, 42) is None
