"""How observations reach the network."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from strategies import boxes, discrete, nested

from marl.pipeline.observation_spec import AgentObservationSpec, FrameWriter
from marl.pipeline.settings import PipelineSettings
from marl.spaces.seat_spaces import AgentSpaces


@given(nested(discrete | boxes), st.integers(0, 99))
def test_observations_lose_nothing_on_their_way_to_the_network(space, seed):
    space.seed(seed)
    observation, view = (
        space.sample(),
        AgentObservationSpec(AgentSpaces.of(space, spaces.Discrete(2)), PipelineSettings(), 1),
    )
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
    (shown,) = AgentObservationSpec(AgentSpaces.of(space, spaces.Discrete(2)), PipelineSettings(), 1).inputs
    assert (shown.kind, shown.shape) == (kind, shape)


def test_a_mask_that_the_space_does_not_mention_is_looked_past():
    spec = AgentSpaces.of(spaces.MultiDiscrete([3, 3]), spaces.Discrete(2))
    assert spec.leaves[0].pick({"observation": (1, 2), "action_mask": [1, 0]}) == (1, 2)
