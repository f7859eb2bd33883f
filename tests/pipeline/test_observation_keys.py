"""Entries of an observation that are left out, by their space or by a setting."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from helpers import train, trainer

import marl
from marl.errors import MarlError
from marl.pipeline.observation_spec import AgentObservationSpec
from marl.pipeline.settings import PipelineSettings
from marl.spaces.seat_spaces import AgentSpaces


class Mission(spaces.Space):
    """A space of strings that is not a Text, as MiniGrid's is."""

    def __init__(self):
        super().__init__(dtype=str)

    def contains(self, value):
        return isinstance(value, str)


class Errand(gymnasium.Env):
    """One step. The right action is in `sensors.side`."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (3, 64, 128), np.uint8),
        mission=Mission(),
        sensors=spaces.Dict(side=spaces.Discrete(2), noise=spaces.Box(0, 1, (3,)), name=spaces.Text(8)),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return seen(self.side), {}

    def step(self, action):
        return seen(self.side), float(action == self.side), True, False, {}


def seen(side):
    sensors = {"side": side, "noise": np.zeros(3, np.float32), "name": "rover"}
    return {"camera": np.zeros((3, 64, 128), np.uint8), "mission": "pick a side", "sensors": sensors}


def inputs(space, keys):
    view = AgentObservationSpec(AgentSpaces.of(space, spaces.Discrete(2)), PipelineSettings(observation_keys=keys), 1)
    return [spec.shape[1:] for spec in view.inputs]


@pytest.mark.parametrize(
    ("keys", "shapes"),
    [([], [(5,), (64, 128, 3)]), (["sensors"], [(5,)]), (["sensors.side", "camera"], [(2,), (64, 128, 3)])],
)
def test_keys_pick_the_inputs(keys, shapes):
    assert inputs(Errand.observation_space, keys) == shapes


def test_the_setup_says_what_is_left_out_and_how_a_picture_is_read():
    setup = marl.check(Errand).setup
    assert "(text 'mission' is left out) (text 'sensors.name' is left out)" in setup["agents"]
    assert setup["grids"] == "picture 3x64x128 as height 64, width 128, channels 3"


def test_a_policy_that_sees_some_keys_takes_the_whole_observation():
    train(Errand, out="run", steps=1500, pipeline={"observation_keys": ["sensors.side"]})
    lineup = marl.load("run")
    assert (lineup.pipeline.resize, lineup.pipeline.frame_stack) == ([], 1)
    assert [lineup.player().act(seen(side)) for side in (0, 1)] == [0, 1]
    assert marl.evaluate("run", episodes=4, workers=0).returns["agent_0"].mean == 1


@pytest.mark.parametrize("keys", [["camra"], ["camera", "side"], ["mission"], ["action_mask"]])
def test_a_wrong_key_is_told_the_choices(keys):
    with pytest.raises(
        MarlError, match=r"observation_keys.*Choose from: camera, sensors, sensors\.side, sensors\.noise"
    ):
        trainer(Errand, pipeline={"observation_keys": keys})


def test_keys_of_an_observation_that_has_none_are_refused():
    with pytest.raises(MarlError, match="It has no keys"):
        trainer("CartPole-v1", pipeline={"observation_keys": ["image"]})


def test_only_text_is_left_out_unasked():
    space = spaces.Dict(own=spaces.Box(0, 1, (2,)), others=spaces.Sequence(spaces.Discrete(3)))
    assert inputs(space, ["own"]) == [(2,)]
    with pytest.raises(MarlError, match=r"'others' is a Sequence.*observation_keys"):
        inputs(space, [])
    with pytest.raises(MarlError, match="not supported"):
        inputs(spaces.Dict(mission=Mission()), [])
