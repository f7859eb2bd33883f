"""The GRU agrees with torch's, forward and backward, and restarts and pauses where it is told to."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from marl.networks.gru import GRU

SIZE = 3


def torch_cell(gru, inputs, memory):
    """Torch's update gate keeps the old memory, where ours takes the new."""
    signs = torch.tensor([1.0, -1.0, 1.0]).repeat_interleave(SIZE)
    weights = signs[:, None] * gru.from_input.weight, signs[:, None] * gru.from_memory
    return torch.gru_cell(inputs, memory, *weights, signs * gru.from_input.bias, torch.zeros(3 * SIZE))


@given(steps=st.integers(1, 6), sequences=st.integers(1, 3), seed=st.integers(0, 1000))
def test_outputs_and_gradients_are_those_of_torchs_cell_in_a_loop(steps, sequences, seed):
    torch.manual_seed(seed)
    gru, (inputs, stored, direction) = GRU(SIZE), torch.randn(3, steps, sequences, SIZE)
    restarts, pauses = (torch.rand(2, steps, sequences, 1) < 0.3).float()
    inputs, restarts[0] = inputs.clone().requires_grad_(), 1
    memories = [stored[0]]
    for step in range(steps):
        before = torch.where(restarts[step] > 0, stored[step], memories[-1])
        memories.append(torch.where(pauses[step] > 0, before, torch_cell(gru, inputs[step], before)))
    outputs = gru(inputs, stored, restarts, 1 - pauses), torch.stack(memories[1:])
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(own, [inputs, *gru.parameters()], direction) for own in outputs))
    with torch.no_grad():
        torch.testing.assert_close(gru(inputs, stored, restarts, 1 - pauses), outputs[1])
    torch.testing.assert_close(gru.step(inputs[0], stored[0]), torch_cell(gru, inputs[0], stored[0]))
