"""The scan of the running maximum agrees with a loop over its steps, forward and backward."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from marl.networks.running_max import RunningMax


@given(steps=st.integers(1, 8), sequences=st.integers(1, 3), seed=st.integers(0, 1000))
def test_outputs_and_gradients_are_those_of_a_loop(steps, sequences, seed):
    torch.manual_seed(seed)
    layer, inputs = RunningMax(4, 3), 8 * torch.randn(steps, sequences, 4)
    stored, direction = 8 * torch.rand(2, steps, sequences, 3)
    restarts, pauses = (torch.rand(2, steps, sequences, 1) < 0.3).float()
    memories, restarts[0] = [stored[0]], 1
    for step in range(steps):
        before = torch.where(restarts[step] > 0, stored[step], memories[-1])
        memories.append(torch.where(pauses[step] > 0, before, layer.step(inputs[step], before)))
    outputs = layer(inputs, stored, restarts, 1 - pauses), torch.stack(memories[1:])
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(own, [*layer.parameters()], direction) for own in outputs))


def test_what_was_seen_once_is_kept_until_a_restart():
    layer = RunningMax(1, 1)
    layer.from_input.load_state_dict({"weight": torch.ones(1, 1), "bias": torch.zeros(1)})
    inputs, restarts = torch.tensor([[0.0, 3, 1, 1, 2], [1, 0, 0, 1, 0]]).view(2, 5, 1, 1)
    assert layer(inputs, 0 * inputs, restarts, torch.ones_like(inputs)).flatten().tolist() == [0, 3, 3, 1, 2]
