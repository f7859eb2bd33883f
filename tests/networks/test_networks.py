"""Encoders, heads and ensembles."""

import pytest
import torch
import toy_envs
from gymnasium import spaces
from torch import tensor

from marl.networks.encoders import Convolutions
from marl.networks.head import HeadSettings, ValueHead, vote
from marl.networks.keypoints import Keypoints, MeanPosition
from marl.networks.network import Network
from marl.networks.settings import NetworkSettings
from marl.pipeline.observation_spec import AgentObservationSpec, Input
from marl.pipeline.settings import PipelineSettings
from marl.spaces.seat_spaces import AgentSpaces

SMALL = NetworkSettings(filters=[(4, 3, 2), (4, 3, 1)], layers=[16])


def network_and_inputs(pipeline=None, **head):
    view = AgentObservationSpec(
        AgentSpaces.of(toy_envs.Signal.sees, spaces.Discrete(3)), PipelineSettings(**pipeline or {}), 1
    )
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randint(16, (50, *shown.shape), generator=generator) for shown in view.inputs]
    return Network(view, SMALL, HeadSettings(**head)), inputs


def test_dueling_adds_centred_advantages_to_the_value():
    head = ValueHead(1, (2,), HeadSettings(dueling=True))
    head.dense.bias.data = tensor([10.0, 1, 5])
    assert head(torch.zeros(1, 1)).tolist() == [[8, 12]]


def test_the_majority_wins_among_legal_actions_and_the_mean_breaks_ties():
    values = tensor([[[1.0, 0, 99]], [[1.0, 0, 99]], [[0.0, 50, 99]]])
    assert vote(values, tensor([[True, True, False]])).argmax() == 0
    assert vote(values[1:], tensor([[True, True, False]])).argmax() == 1


def test_keypoints_find_a_bright_ball_and_its_motion():
    view = AgentObservationSpec(
        AgentSpaces.of(spaces.Box(0, 255, (80, 80), "uint8"), spaces.Discrete(2)),
        PipelineSettings(points=4, frame_stack=2),
        1,
    )
    before, after = ([[5, 75, column, 0], [10, 70, 41, 0], [148, 148, 236, 0]] for column in (20, 21))
    position, motion = Keypoints(view.inputs[0], 4)(tensor([[before, after]], dtype=torch.uint8)).view(2, 2, 4)
    assert position[0, :3].tolist() == pytest.approx([2 * (column - 40.5) / 40 for column in (75, 21, 5)], abs=1e-4)
    assert motion[:, 1].tolist() == pytest.approx([8 / 40, 0], abs=1e-4)


def test_the_written_out_gradient_of_keypoints_is_right():
    torch.manual_seed(0)
    directions, pixels = torch.randn(3, 3, dtype=torch.double, requires_grad=True), torch.randn(3, 5, 4).double()
    assert torch.autograd.gradcheck(MeanPosition.apply, (directions, pixels, torch.zeros(5, 4).double()))


@pytest.mark.parametrize("pipeline", [{}, {"grayscale": True, "points": 8, "frame_stack": 2}])
def test_members_that_share_nothing_are_independent(pipeline):
    network, inputs = network_and_inputs(pipeline, heads=3, sharing="nothing")
    network(inputs)[1].square().sum().backward()
    for name, parameter in network.named_parameters():
        touched = [bool(part.any()) for part in parameter.grad.chunk(3)]
        assert touched == [False, True, False], name


@pytest.mark.parametrize("sharing", ["torso", "encoder"])
def test_what_heads_share_gets_the_mean_of_their_gradients(sharing):
    network, inputs = network_and_inputs(heads=4, sharing=sharing)
    weight = next(network.encoders.parameters())
    (scaled,) = torch.autograd.grad(network(inputs).sum(), weight)
    (whole,) = torch.autograd.grad(network.head(network.torso(network.encoders(inputs))).sum(), weight)
    torch.testing.assert_close(scaled, whole / 4)


def test_priors_are_frozen_and_spread_the_heads_by_their_scale():
    network, inputs = network_and_inputs(heads=40, prior_scale=3)
    assert not any(parameter.requires_grad for parameter in network.prior.parameters())
    assert network(inputs).std(dim=0).mean().item() == pytest.approx(3, rel=0.3)
    assert network.prior(inputs).std(dim=1).mean() > 0.3


def test_noise_is_on_only_while_exploring():
    network, inputs = network_and_inputs(noisy=True, atoms=5)
    quiet = network(inputs)
    with network.exploring(torch.Generator()):
        assert not torch.equal(network(inputs), network(inputs))
    assert torch.equal(network(inputs), quiet)


def test_the_first_convolution_gives_the_same_on_blocks_of_pixels():
    encoder = Convolutions(Input("picture", (4, 84, 84, 1), (84, 84)), NetworkSettings(standardize=False), members=0)
    stack = torch.randint(256, (3, 4, 84, 84, 1), dtype=torch.uint8)
    assert encoder._packs
    assert torch.allclose(encoder(stack), encoder(stack.float()), atol=1e-5)


@pytest.mark.parametrize("settings", [{}, {"dueling": True, "noisy": True}, {"heads": 3, "support": (0.0, 20.0)}])
def test_widening_the_support_keeps_the_values(settings):
    head, peaks = ValueHead(4, (2,), HeadSettings(atoms=51, **settings)), torch.tensor([10.0, 25, 33, 46])
    with torch.no_grad():  # Feature i gives a bell around its own atom.
        head.dense.weight.unflatten(-2, (-1, 51)).copy_(
            -((torch.arange(51)[:, None] - peaks) / 3).square().clamp(max=12)
        )
        before, width = head.values(head(torch.eye(4))), head.support[-1] - head.support[0]
        head.widen_support(prior=None)
        assert head.values(head(torch.eye(4))) == pytest.approx(before, abs=0.1)
    assert head.support[-1] - head.support[0] == 2 * width


def test_the_last_noisy_layer_starts_with_rainbows_noise():
    dense = ValueHead(64, (2,), HeadSettings(noisy=True)).dense
    assert dense.weight_std.unique().tolist() == dense.bias_std.unique().tolist() == [0.5 / 64**0.5]
