"""Envs in the styles that people write, each of which must give the rewards and episodes that it means."""

import os
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import toy_envs
from gymnasium import spaces
from helpers import Constant, cli, play, spec_for, train

import marl
from marl.errors import UserCodeError
from marl.store import code


class Wages(toy_envs.Toy):
    """Pays `a` 1 and `b` 2 on each of three steps."""

    def reward(self, agent, actions):
        return 1.0 + (agent == "b")


class Pops(Wages):
    def step(self, actions):
        return super().step({agent: actions.pop(agent) for agent in list(actions)})


class EndsByAll(Wages):
    def step(self, actions):
        observations, rewards, _, truncations, infos = super().step(actions)
        self.agents = self.possible_agents[:]
        return observations, rewards, {"__all__": all(truncations.values())}, {}, infos


class PaysInArrays(Wages):
    def reward(self, agent, actions):
        return np.array([super().reward(agent, actions)])


class OlderApi(Wages):
    def reset(self):
        return super().reset()[0]

    def step(self, actions):
        observations, rewards, _, dones, infos = super().step(actions)
        return observations, rewards, dones, infos


class LateSpaces(Wages):
    def reset(self, seed=None, options=None):
        self.buttons = spaces.Discrete(2)
        return super().reset(seed)

    def action_space(self, agent):
        return self.buttons


class Tuples(gymnasium.Env):
    observation_space = action_space = spaces.Tuple([spaces.Discrete(4)] * 2)

    def reset(self, seed=None, options=None):
        self.clock = 0
        return (0, 0), {}

    def step(self, actions):
        assert self.action_space.contains(actions)
        self.clock += 1
        return (self.clock, 3 - self.clock), [1, 2], False, self.clock == 3, {}


class Dicts(gymnasium.Env):
    observation_space = action_space = spaces.Dict(a=spaces.Discrete(4), b=spaces.Discrete(4))

    def reset(self, seed=None, options=None):
        self.clock = 0
        return {"a": 0, "b": 0}, {}

    def step(self, actions):
        self.clock += 1
        return dict.fromkeys(actions, self.clock), {"a": 1, "b": 2}, {"__all__": self.clock == 3}, {}, {}


class MultiAgentEnv:
    """Stands in for RLlib's base class, which marl knows by its name."""


class DictsInTurns(MultiAgentEnv):
    """`a`, `b` and `a` move, and each move pays both."""

    possible_agents = ["a", "b"]
    observation_space = action_space = spaces.Discrete(4)

    def __init__(self, config=None):
        self.wage = config.get("wage", 1)

    def reset(self, *, seed=None, options=None):
        self.clock = 0
        return {"a": 0}, {}

    def step(self, actions):
        assert list(actions) == ["ab"[self.clock % 2]]
        self.clock += 1
        return {"ab"[self.clock % 2]: self.clock}, {"a": self.wage, "b": 2}, {"__all__": self.clock == 3}, {}, {}


@pytest.mark.parametrize("env", [Pops, EndsByAll, PaysInArrays, OlderApi, LateSpaces, Tuples, Dicts, DictsInTurns])
def test_each_style_gives_the_same_episodes(env):
    _, _, episodes = play(spec_for(env), 8)
    assert [(episode.steps, episode.returns) for episode in episodes] == [(3, [3, 6])] * 2


def test_a_config_argument_gets_the_kwargs():
    assert play(spec_for(DictsInTurns, env={"kwargs": {"wage": 5}}), 5)[2][0].returns == [15, 6]


@pytest.mark.parametrize("style", [Tuples, Dicts])
def test_nested_spaces_with_one_reward_are_one_agent(style):
    class Solo(style):
        def step(self, action):
            return super().step(action)[0], 1.0, self.clock == 3, False, {}

    assert spec_for(Solo).game.agents == ["agent_0"]


def test_a_player_takes_its_own_part_of_a_tuple():
    class Echo(Tuples):
        def reset(self, seed=None, options=None):
            super().reset()
            self.shown = tuple(np.random.default_rng(seed).integers(4, size=2))
            return self.shown, {}

        def step(self, actions):
            return self.shown, list(np.equal(actions, self.shown) * 1.0), True, False, {}

    lineup = marl.load(train(Echo, steps=3000))
    for shown in [(0, 3), (2, 1)]:
        assert tuple(lineup.player(f"agent_{seat}").act(shown[seat]) for seat in (0, 1)) == shown


def test_a_turn_based_env_need_not_handle_the_last_turns():
    class Abrupt(toy_envs.Relay):
        def step(self, action):
            assert action is not None
            super().step(action)

    assert play(spec_for(Abrupt), 5)[2][0].returns == play(spec_for(toy_envs.Relay), 5)[2][0].returns == [33, 33, 60]


def test_an_attribute_named_state_is_no_global_state():
    class Stateful(Wages):
        def reset(self, seed=None, options=None):
            self.state = {"a": 0}
            return super().reset(seed)

    assert all(train(Stateful, algo="qmix", steps=200, learner={"learning_starts": 20}).updates.values())


def test_a_wrapper_gets_tuples_for_lists_and_spaces_that_come_late():
    game = spec_for(LateSpaces, {"wrappers": [{"name": "reshape_v0", "shape": [1, 2]}]}).game
    assert game.agent_spaces["a"].leaves[0].shape == (1, 2)


def test_a_partial_is_stored_as_its_function_and_arguments():
    env = marl.load(train(partial(toy_envs.Commons, cost=2.0), steps=8)).env
    assert (env.id.rpartition(":")[2], env.kwargs) == ("Commons", {"cost": 2.0})


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


_GAME = "import toy_envs\n{}\nclass Game(toy_envs.Duel):\n    possible_agents = NAMES\n"


@pytest.mark.parametrize(
    ("package", "line", "has_init"),
    [
        ("relative", "from ..names import NAMES", True),
        ("bare", "from ..names import NAMES", False),
        ("absolute", "from absolute.names import NAMES", False),
    ],
)
def test_a_file_in_a_package_with_one_env_class(package, line, has_init):
    write({f"{package}/names.py": "NAMES = ['x', 'y']", f"{package}/envs/{package}.py": _GAME.format(line)})
    write({f"{package}/__init__.py": "", f"{package}/envs/__init__.py": ""} if has_init else {})
    assert marl.load(train(f"{package}/envs/{package}.py", steps=8)).agents == ["x", "y"]


@pytest.mark.parametrize("target", ["local.game:Game", "local.game:Local-v0"])
def test_a_run_on_a_local_module_is_found_from_any_folder(target):
    registers = "import gymnasium\ngymnasium.register('Local-v0', 'gymnasium.envs.classic_control:CartPoleEnv')"
    write({"local/__init__.py": "", "local/game.py": _GAME.format(f"NAMES = ['x', 'y']\n{registers}")})
    Path(toy_envs.__file__).copy("toy_envs.py")
    run = Path("run").resolve()
    train(target, steps=8, out=run)
    Path("elsewhere").mkdir()
    assert "local/game.py" in cli("eval", run, "--episodes", 2, "--workers", 0, "--json", cwd="elsewhere").stdout


@pytest.mark.parametrize("claims_parallel", [False, True])
def test_a_board_game_that_offers_a_parallel_env_is_played_in_turns(claims_parallel):
    source = f"""
import pettingzoo
from pettingzoo.utils.conversions import parallel_wrapper_fn

def env():
    game = pettingzoo.make("aec", "classic/tictactoe-v3")
    game.metadata = game.metadata | dict(is_parallelizable={claims_parallel})
    return game

parallel_env = parallel_wrapper_fn(env)
"""
    write({"board.py": source})
    assert spec_for(code.approve("board.py")).game.turn_based


def test_a_file_is_read_again_after_an_edit_within_the_same_second():
    for value in (1, 2):
        write({"edited.py": f"VALUE = {value}"})
        os.utime("edited.py", ns=(value, value))
        assert value == code.load(code.approve("edited.py")).VALUE


def test_a_copy_of_a_project_is_not_trusted_if_its_package_differs():
    write({"mine/kept/__init__.py": "", "mine/kept/envs/game.py": _GAME.format("from .. import *\nNAMES = ['x']")})
    train("mine/kept/envs/game.py", steps=8, out="mine/run")
    Path("mine").copy("theirs")
    write({"theirs/kept/__init__.py": "CHANGED = True"})
    with pytest.raises(marl.MarlError, match="--trust"):
        marl.load("theirs/run").make_env()


@pytest.mark.parametrize(
    ("source", "mend"),
    [
        ("import gym", "Import gymnasium in place of gym"),
        ("from pettingzoo.utils import agent_selector\nagent_selector([])", "is now AgentSelector"),
        ("def env(size): ...", r"--set env\.kwargs\.size=\.\.\."),
        ("from toy_envs import Toy\nclass A(Toy): ...\nclass B(Toy): ...", r"Name one: .*game\.py:A, .*game\.py:B"),
    ],
)
def test_a_file_that_cannot_be_used_is_told_its_mend(source, mend):
    write({"game.py": source})
    with pytest.raises(marl.MarlError, match=mend):
        train("game.py", steps=8)


def test_an_error_in_marls_own_code_is_not_blamed_on_the_env(monkeypatch):
    vector_spec = spec_for(Wages)
    monkeypatch.setattr("marl.vector.sub_envs.find_mask", None)
    with pytest.raises(marl.MarlError, match="marl's own code failed") as caught:
        play(vector_spec, 2, [Constant(), Constant()])
    assert not isinstance(caught.value, UserCodeError)
