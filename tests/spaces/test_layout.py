"""The channel axis of pictures and boards."""

import numpy as np
import pytest
from gymnasium import spaces

from marl.pipeline.observation_spec import AgentObservationSpec
from marl.pipeline.settings import PipelineSettings
from marl.spaces.layout import has_channels_first
from marl.spaces.seat_spaces import AgentSpaces

GRIDS = [
    *[(64, 128, 3), (128, 64, 3), (210, 160, 3), (457, 120, 3), (16, 256, 3), (84, 84, 1), (84, 84, 12), (64, 128, 12)],
    *[(6, 7, 2), (6, 7, 4), (3, 3, 2), (7, 7, 3), (8, 8, 111), (19, 19, 17), (4, 4, 16), (5, 4, 26), (9, 5, 26)],
    *[(4, 5, 26), (20, 10, 1), (21, 79, 3), (20, 40, 6), (13, 13, 5)],
]


@pytest.mark.parametrize(("height", "width", "channels"), GRIDS)
def test_the_grids_of_common_envs_are_read_in_either_layout(height, width, channels):
    assert has_channels_first((channels, height, width), "auto")
    assert not has_channels_first((height, width, channels), "auto")


@pytest.mark.parametrize("shape", [(10, 20, 16), (20, 10, 8), (6, 7, 8), (10, 9, 14), (5, 9, 26), (3, 3, 3), (84, 84)])
def test_a_shape_that_does_not_tell_has_its_channels_last(shape):
    assert not has_channels_first(shape, "auto")


@pytest.mark.parametrize(
    ("shape", "channels", "as_grid"),
    [
        ((3, 64, 128), "auto", lambda raw: raw.transpose(1, 2, 0)),
        ((10, 20, 16), "auto", lambda raw: raw),
        ((2, 3, 16, 24), "auto", lambda raw: raw.reshape(6, 16, 24).transpose(1, 2, 0)),
        ((16, 10, 20), "first", lambda raw: raw.transpose(1, 2, 0)),
        ((3, 64, 128), "last", lambda raw: raw),
        ((3, 64, 128), "square", lambda raw: raw),
        ((10, 20, 16), "square", lambda raw: raw.transpose(1, 2, 0)),
        ((2, 3, 16, 16), "square", lambda raw: np.concatenate(raw, axis=-1)),
    ],
)
def test_each_cell_reaches_the_network_in_its_place(shape, channels, as_grid):
    space = spaces.Box(0, 255, shape, np.uint8, seed=0)
    view = AgentObservationSpec(AgentSpaces.of(space, spaces.Discrete(2)), PipelineSettings(channels=channels), 1)
    raw, frames = space.sample(), np.zeros((1, view.frame_bytes), np.uint8)
    writer = view.writer(frames)
    writer.put(0, raw)
    writer.flush()
    assert np.array_equal(view.present(frames[None], np.zeros(1, int))[0][0, 0], as_grid(raw))
