"""What kind of game an env is found to be, and what follows from that."""

from pathlib import Path

import numpy as np
import pytest
import toy_envs
from helpers import NIM, train

import marl
from marl.config.resolve import resolve
from marl.env.settings import EnvSettings
from marl.probing.inspection import inspect_env
from marl.store import code

ARMIES = ["red_0", "blue_0", "red_1", "blue_1"]


def described(target, **kwargs):
    game = inspect_env(EnvSettings(id=code.approve(target) if callable(target) else target, kwargs=kwargs), [])
    return game.description.kind, game.sides


def duels(rng, _):
    first, second = rng.choice([-1, 1], 2)
    return [first, -first, second, -second]


def matrix(*cells):
    return lambda _, actions: cells[2 * actions[0] + actions[1]]


@pytest.mark.parametrize(
    ("table", "agents", "kind", "sides"),
    [
        (lambda rng, _: rng.permutation([1, -1]), "ab", "contest", [0, 1]),
        (lambda rng, _: rng.permutation([1, 0]), "ab", "contest", [0, 1]),
        (lambda rng, _: rng.permutation([1, 0]) * (rng.random() < 0.6), "ab", "contest", [0, 1]),
        (lambda rng, _: rng.permutation([1, -1]) - 0.01 * rng.integers(5, 30), "ab", "contest", [0, 1]),
        (lambda rng, _: rng.permutation([3, 2, 1, 0]), "abcd", "contest", [0, 1, 2, 3]),
        (lambda rng, _: rng.permutation([1, 0, 0, 0]), ARMIES, "contest", [0, 1, 2, 3]),
        (lambda rng, _: np.tile(rng.permutation([1, 0]), 2), "abcd", "contest", [0, 1, 0, 1]),
        (lambda rng, _: rng.choice([-1, 1]) * np.array([1, -1, -1, -1]), "abcd", "contest", [0, 1, 1, 1]),
        (duels, ARMIES, "contest", [0, 1, 0, 1]),
        (lambda rng, _: [rng.random()] * 3, "abc", "cooperative", [0, 1, 2]),
        (lambda rng, _: rng.random() + 0.1 * rng.random(2), "ab", "cooperative", [0, 1]),
        (matrix((3, 3), (0, 5), (5, 0), (1, 1)), "ab", "mixed", [0, 1]),
        (matrix((2, 1), (0, 0), (0, 0), (1, 2)), "ab", "mixed", [0, 1]),
        (matrix((4, 4), (0, 3), (3, 0), (3, 3)), "ab", "mixed", [0, 1]),
        (lambda rng, _: rng.integers(2, size=5), "abcde", "mixed", [0, 1, 2, 3, 4]),
        (lambda rng, _: rng.random(2) < 0.02, "ab", "mixed", [0, 1]),
        (lambda rng, _: rng.random(4), ARMIES, "mixed", [0, 1, 0, 1]),
        (lambda *_: [0, 0], "ab", "unsure", [0, 1]),
    ],
)
def test_random_play_tells_the_kind_and_the_sides(table, agents, kind, sides):
    assert described(lambda: toy_envs.Payoffs(table, agents)) == (kind, sides)


@pytest.mark.parametrize(
    ("env", "kwargs", "kind", "sides"),
    [
        ("texas_holdem", {"num_players": 4}, "contest", [0, 1, 2, 3]),
        ("double_dunk", {}, "contest", [0, 1]),
        ("foozpong", {}, "contest", [0, 1, 0, 1]),
        ("entombed_cooperative", {}, "cooperative", [0, 1]),
        ("space_invaders", {}, "mixed", [0, 1]),
        ("hanabi", {}, "cooperative", [0, 1]),
        ("simple_world_comm", {}, "mixed", [0, 0, 0, 0, 4, 4]),
        ("simple_crypto", {}, "mixed", [0, 1, 1]),
    ],
)
def test_library_envs_are_known(env, kwargs, kind, sides):
    assert described(env, **kwargs) == (kind, sides)


def test_the_description_is_printed_stored_and_can_be_set():
    assert marl.check(toy_envs.Toy).setup["game"].startswith("unsure, as random play earned nothing")
    Path("game.py").write_text("import toy_envs\ndef env(): return toy_envs.Lottery(4)")
    lineup = marl.load(run := train("game.py", steps=8, game={"kind": "mixed", "sides": [["p3", "p1"]]}))
    assert (lineup.game.kind, lineup.game.sides) == ("mixed", [["p0"], ["p1", "p3"], ["p2"]])
    assert marl.match(run, "random", games=6).kind == "mixed"
    assert list(marl.match(run, "random", games=6, set=["game.kind=contest"]).by_seat) == ["p0", "p1", "p2"]


def test_training_tells_what_random_play_could_not():
    class Late(toy_envs.Duel):
        def reward(self, agent, actions):
            self.steps = getattr(self, "steps", 0) + 1
            return super().reward(agent, actions) * (self.steps > 1000)

    assert resolve(Late)[0].game.kind == "unsure"
    assert marl.load(train(Late, steps=1000, env={"copies": 1})).game.kind == "contest"


def test_a_turn_based_game_that_pays_1_and_0_gets_self_play_and_a_sweep_ranks_learning_first():
    Path("nim.py").write_text(Path(NIM).read_text().replace("rival: -1", "rival: 0"))
    assert resolve("nim.py", steps=1000)[0].selfplay.schedule == "pfsp"
    result = marl.sweep("nim.py", {"learner.learning_rate": [1e-9, 1e-3]}, seeds=1, steps=4000, quiet=True)
    assert result.standings[0].label == "learner.learning_rate=0.001"


@pytest.mark.parametrize("algo", ["vdn", "qmix", "central-dqn", "branching", "mappo"])
def test_a_team_learner_joins_allies_and_never_rivals(algo):
    def teams(env):
        return [team for team in resolve(env, algo=algo)[0].mapping.teams.values() if len(team) > 1]

    assert teams(lambda: toy_envs.Payoffs(duels, ARMIES)) == [["red_0", "red_1"], ["blue_0", "blue_1"]]
    assert teams(toy_envs.Duel) == teams(toy_envs.Commons) == []
    assert teams(toy_envs.Dials) == [["a", "b"]]


def test_the_same_agents_in_every_episode_need_no_possible_agents():
    lineup = marl.load(run := train(toy_envs.Nameless, steps=1000))
    assert (lineup.agents, lineup.game.kind) == (["east", "west"], "contest")
    assert marl.match(run, lambda *_: 0).score == 1


def test_spare_seats_are_on_the_side_of_their_family():
    run = train(toy_envs.Nameless, steps=1000, env={"spawns": True})
    assert len(marl.load(run).agents) == 8
    assert marl.match(run, lambda *_: 0).score == 1


def test_psro_scores_a_team_whichever_member_is_listed_first():
    def env():
        return toy_envs.Payoffs(lambda *_: [1, -1, 1, -1], "abcd")

    selfplay = {"schedule": "psro", "snapshots": 2, "payoff_games": 1}
    with marl.Trainer(env, steps=8, selfplay=selfplay, mapping={"teams": {"x": ["c", "a"], "y": ["d", "b"]}}) as run:
        run.step()
        assert [margin for *_, margin in run.pool.payoffs.state()] == [2]
        assert run.game.sides == [0, 1, 0, 1]
