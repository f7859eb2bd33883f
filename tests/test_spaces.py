"""Codecs for actions, masks and observations."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from marl.env.settings import PipelineSettings
from marl.env.spaces import ActionCodec, AgentSpaces
from marl.env.view import FrameWriter, View
from marl.errors import MarlError

discrete = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-3, 3)),
    st.builds(spaces.MultiBinary, st.integers(1, 2)),
    st.builds(lambda n, start: spaces.MultiDiscrete([n, 2], start=[start, 0]), st.integers(1, 3), st.integers(-2, 2)),
)
boxes = st.builds(lambda shape: spaces.Box(-5, 5, shape), st.sampled_from([(), (3,), (2, 2)]))


def nested(leaves):
    def containers(inner):
        keyed = st.dictionaries(st.integers(0, 9), inner, min_size=1, max_size=2)
        return keyed.map(spaces.Dict) | st.lists(inner, min_size=1, max_size=2).map(spaces.Tuple)

    return st.recursive(leaves, containers, max_leaves=3)


@given(nested(discrete))
def test_every_index_is_another_action_of_the_space(space):
    codec = ActionCodec.model_validate_json(ActionCodec.of(space).model_dump_json())
    for index in range(codec.count):
        assert space.contains(codec.decode(index))
        assert codec.encode(codec.decode(index)) == index
    space.seed(0)
    assert 0 <= codec.encode(space.sample()) < codec.count


@given(nested(discrete | boxes), st.integers(0, 99))
def test_observations_lose_nothing_on_their_way_to_the_network(space, seed):
    space.seed(seed)
    observation, view = space.sample(), View(AgentSpaces.of(space, spaces.Discrete(2)), PipelineSettings(), 1)
    frames = np.full((1, view.frame_bytes), 255, np.uint8)
    FrameWriter(view, frames).put(0, observation)
    assert view.present(frames[None], np.zeros(1, int))[0].ravel() == pytest.approx(spaces.flatten(space, observation))


@pytest.mark.parametrize(
    ("space", "kind", "shape"),
    [
        (spaces.Box(0, 255, (210, 160, 3), np.uint8), "picture", (1, 210, 160, 3)),
        (spaces.Box(0, 255, (4, 84, 84), np.uint8), "picture", (1, 84, 84, 4)),
        (spaces.Box(0, 255, (84, 84), np.uint8), "picture", (1, 84, 84, 1)),
        (spaces.Box(0, 1, (6, 7, 2), np.int8), "board", (1, 6, 7, 2)),
        (spaces.Box(0, 1, (19, 19, 17), np.uint8), "board", (1, 19, 19, 17)),
        (spaces.Box(0, 1, (8, 8, 111), bool), "board", (1, 8, 8, 111)),
        (spaces.Box(0, 1, (6, 7, 8), np.int8), "board", (1, 6, 7, 8)),
        (spaces.Box(0, 1, (2, 6, 7), np.int8), "board", (1, 6, 7, 2)),
        (spaces.Box(0, 255, (4, 64, 64, 3), np.uint8), "picture", (1, 64, 64, 12)),
        (spaces.Box(0, 255, (128,), np.uint8), "vector", (1, 128)),
    ],
)
def test_boards_are_not_taken_for_pictures(space, kind, shape):
    (shown,) = View(AgentSpaces.of(space, spaces.Discrete(2)), PipelineSettings(), 1).inputs
    assert (shown.kind, shown.shape) == (kind, shape)


def test_masks_count_from_zero_and_always_allow_something():
    codec = ActionCodec.of(spaces.Discrete(3, start=5))
    assert codec.legal([0, 1, 0]).tolist() == [False, True, False]
    assert codec.decode(1) == 6
    assert codec.legal([0, 0, 0]).all()
    with pytest.raises(MarlError, match="has 2 values, and there are 3 actions"):
        codec.legal([1, 1])


def test_masks_for_arrays_of_actions():
    assert ActionCodec.of(spaces.MultiDiscrete([2, 2])).legal([[1, 0], [0, 1]]).tolist() == [False, True, False, False]
    assert ActionCodec.of(spaces.MultiBinary(2)).legal(np.array([1, 2])).tolist() == [False, False, True, True]


def test_a_mask_that_the_space_does_not_mention_is_looked_past():
    spec = AgentSpaces.of(spaces.MultiDiscrete([3, 3]), spaces.Discrete(2))
    assert spec.leaves[0].pick({"observation": (1, 2), "action_mask": [1, 0]}) == (1, 2)


def test_a_mask_for_each_part_allows_their_combinations():
    codec = ActionCodec.of(spaces.Dict(x=spaces.Discrete(2), y=spaces.MultiDiscrete([2, 3])))
    legal = codec.legal({"x": np.array([0, 1]), "y": (np.array([1, 0]), np.array([1, 0, 1]))})
    allowed = [codec.decode(index) for index in np.flatnonzero(legal)]
    assert [(action["x"], *action["y"]) for action in allowed] == [(1, 0, 0), (1, 0, 2)]


@pytest.mark.parametrize(
    ("space", "message"), [(spaces.Box(0, 1), "not discrete"), (spaces.MultiBinary(20), "1,048,576")]
)
def test_action_spaces_that_cannot_be_learned_are_refused(space, message):
    with pytest.raises(MarlError, match=message):
        ActionCodec.of(space)
