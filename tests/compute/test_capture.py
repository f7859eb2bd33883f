"""A captured graph gives the same bits as the code that it was captured from."""

import itertools

import pytest
import torch
import toy_envs
from helpers import NIM, PONG_POINTS, RENDEZVOUS, TWO_STEP, trainer
from hypothesis import given
from hypothesis import strategies as st

from marl.compute.capture import Captured
from marl.compute.cpu_graph import CpuGraph, _Buffer, _scratch

CASES = {
    "dqn": (NIM, {}),
    "rainbow": (toy_envs.Signal, {}),
    "bootstrap": (RENDEZVOUS, {"precision": "bf16", "action_gap": 0.5, "atoms": 5}),
    "pqn": (NIM, {}),
    "branching": (
        toy_envs.Dials,
        {"branch_fit": "each", "prioritized": True, "optimizer": "rmsprop", "action_gap": 0.5},
    ),
    "qmix": (TWO_STEP, {"max_gradient_norm": 0.01, "action_gap": 0.5}),
    "ppo": (toy_envs.Archery, {}),
    "mappo": (RENDEZVOUS, {"precision": "bf16"}),
}


@pytest.fixture
def graph_runs(monkeypatch):
    """The number of kernels in each graph that is run, in place of Python."""
    runs, make = [], CpuGraph.runner

    def counting(graph):
        run = make(graph)
        return lambda: (runs.append(len(graph._kernels)), run())

    monkeypatch.setattr(CpuGraph, "runner", counting)
    return runs


def weights_after(target, steps, **settings):
    with trainer(target, steps=steps, **settings) as training:
        while not training.is_done:
            training.step()
        assert min(training.updates.values()) > 10
        networks = training.lineup().networks.values()
        return torch.cat([weight.flatten() for network in networks for weight in network.parameters()]), min(
            training.updates.values()
        )


def check_same_weights(graph_runs, target, **settings):
    plain, updates = weights_after(target, 400, record=False, **settings)
    assert not graph_runs
    captured, _ = weights_after(target, 400, **settings)
    assert torch.equal(captured, plain)
    assert graph_runs.count(max(graph_runs)) > updates / 4  # The largest graph is an update's. PQN's batches vary.


@pytest.mark.parametrize("algo", CASES)
def test_updates_run_as_graphs_and_give_the_same_weights(algo, graph_runs):
    target, learner = CASES[algo]
    check_same_weights(graph_runs, target, algo=algo, learner=learner | {"batch_size": 16})


@pytest.mark.parametrize("target", ["pong", PONG_POINTS])
def test_sprites_and_keypoints_run_as_graphs_and_give_the_same_weights(graph_runs, target):
    check_same_weights(graph_runs, target, learner={"learning_starts": 100}, env={"copies": 2})


def test_a_graph_follows_its_inputs_and_weights_without_running_python():
    weight, calls = torch.tensor([2.0, 3.0]), []

    def function(numbers, nothing):
        calls.append(len(numbers[0]))
        return torch.zeros(2).add_(numbers[0].T.sum(dim=1) * weight).relu()

    captured = Captured(function, lambda: True, patience=2, most=1)
    for scale in (1.0, -1.0, 5.0):
        weight += 1
        assert captured([torch.full((3, 2), scale)], None).tolist() == (3 * scale * weight).relu().tolist()
    for _ in range(3):
        assert captured([torch.ones(1, 2)], None).tolist() == weight.tolist()
    assert calls == [3, 3, 1, 1, 1]


def test_an_early_result_survives_while_later_ones_reuse_memory():
    def function(numbers):
        early = numbers + 1
        for _ in range(20):
            numbers = (numbers * 2 - 1).flip(0)
        return early * numbers

    numbers = torch.arange(64.0)
    with CpuGraph() as graph:
        result = function(numbers)
    run_graph = graph.runner()
    numbers.mul_(-0.5)
    run_graph()
    assert torch.equal(result, function(numbers))


@given(st.lists(st.tuples(st.integers(1, 300), st.integers(0, 5)), max_size=30))
def test_scratch_buffers_that_live_at_the_same_time_never_overlap(sizes_and_lives):
    buffers = [_Buffer(size, first, first + life) for first, (size, life) in enumerate(sizes_and_lives)]
    starts = {buffer: storage.data_ptr() for buffer, storage in _scratch(buffers).items()}
    for early, late in itertools.combinations(buffers, 2):
        are_disjoint = starts[early] + early.size <= starts[late] or starts[late] + late.size <= starts[early]
        assert are_disjoint or early.last < late.first
    assert len({start % 64 for start in starts.values()}) <= 1


def test_a_chain_of_kernels_takes_turns_in_two_places():
    assert len({own.data_ptr() for own in _scratch([_Buffer(100, at, at + 1) for at in range(9)]).values()}) == 2


def test_hooks_and_inference_mode_keep_a_network_from_being_captured():
    with trainer(NIM, steps=400) as training:
        network, passes = training.learners["shared"].network, []
        network.torso.register_forward_hook(lambda _, inputs, outputs: passes.append(outputs.requires_grad))
        while not training.is_done:
            training.step()
    assert sum(passes) == training.updates["shared"]
    captured = Captured(torch.neg, lambda: True, patience=1, most=1)
    with torch.inference_mode():
        captured(torch.ones(1))
    assert captured(torch.full([1], 2.0)).item() == -2


def test_a_function_that_reads_values_is_refused():
    with pytest.raises(AssertionError, match="reads values"):
        Captured(lambda number: number * number.item(), lambda: True, patience=1, most=1)(torch.ones(()))
