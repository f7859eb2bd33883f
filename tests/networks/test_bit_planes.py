"""A board of codes is shown with its bits."""

from math import log1p

import pytest
import torch

from marl.config.resolve import resolve
from marl.networks.encoders import Floats
from marl.networks.settings import NetworkSettings
from marl.pipeline.observation_spec import Input


def test_each_bit_is_a_channel_after_the_value():
    floats = Floats(Input("board", (1, 1, 2, 1), (1, 2)), NetworkSettings(bit_planes=3))
    planes = floats(torch.tensor([5, 6], dtype=torch.uint8).view(1, 1, 1, 2, 1))[0, :, 0]
    assert planes[0].tolist() == pytest.approx([log1p(5), log1p(6)])
    assert planes[1:].tolist() == [[1, 0], [0, 1], [1, 1]]


@pytest.mark.parametrize(("env", "count"), [("minigrid:MiniGrid-Empty-5x5-v0", 4), ("connect_four", 0)])
def test_only_boards_of_codes_get_them(env, count):
    assert resolve(env, algo="dqn")[0].network.bit_planes == count
