"""A board of codes gets a channel for each code."""

import pytest
import torch

from marl.config.resolve import resolve
from marl.networks.encoders import Floats
from marl.networks.settings import NetworkSettings
from marl.pipeline.observation_spec import Input


def test_rare_codes_stand_out_and_large_ones_keep_their_value():
    floats = Floats(Input("board", (1, 1, 5, 1), (1, 5)), NetworkSettings(one_hot=3))
    board = torch.tensor([1, 1, 1, 2, 200], dtype=torch.uint8).view(1, 1, 1, 5, 1)
    floats.calibrate(board)
    values, *marks = floats(board)[0, :, 0].tolist()
    assert values[0] < values[3] < values[4]
    assert marks[0] == [0] * 5
    assert marks[2] == pytest.approx([-0.5, -0.5, -0.5, 2, -0.5], abs=1e-3)


@pytest.mark.parametrize(
    ("env", "memory", "count"),
    [("MiniGrid-Empty-5x5-v0", True, 12), ("MiniGrid-Empty-5x5-v0", False, 0), ("connect_four", True, 0)],
)
def test_they_are_picked_for_boards_of_codes_with_memory(env, memory, count):
    assert resolve(env, algo="dqn", set={"network.memory": memory})[0].network.one_hot == count
