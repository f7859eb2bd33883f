"""A replayed recording gives the same bits as the code that it was recorded from."""

import pytest
import torch
import toy_envs
from helpers import NIM, RENDEZVOUS, TWO_STEP, trainer

from marl.networks.recording import Recorded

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


def weights_after(target, steps, **settings):
    with trainer(target, steps=steps, **settings) as training:
        while not training.is_done:
            training.step()
        assert min(training.updates.values()) > 10
        networks = training.lineup().networks.values()
        return torch.cat([weight.flatten() for network in networks for weight in network.parameters()])


@pytest.mark.parametrize("algo", CASES)
def test_training_gives_the_same_weights_with_and_without(algo):
    target, learner = CASES[algo]
    recorded = weights_after(target, 400, algo=algo, learner=learner | {"batch_size": 16})
    plain = weights_after(target, 400, algo=algo, learner=learner | {"batch_size": 16}, record=False)
    assert torch.equal(recorded, plain)


def test_keypoints_give_the_same_weights_with_and_without():
    settings = {"learner": {"learning_starts": 100}, "env": {"copies": 2}}
    assert torch.equal(*(weights_after("pong", 400, record=record, **settings) for record in (True, False)))


def test_a_replay_follows_its_inputs_and_weights_without_running_python():
    weight, calls = torch.tensor([2.0, 3.0]), []

    def function(numbers, nothing):
        calls.append(len(numbers[0]))
        return torch.zeros(2).add_(numbers[0].T.sum(dim=1) * weight).relu()

    recorded = Recorded(function, lambda: True, patience=2, most=1)
    for scale in (1.0, -1.0, 5.0):
        weight += 1
        assert recorded([torch.full((3, 2), scale)], None).tolist() == (3 * scale * weight).relu().tolist()
    for _ in range(3):
        assert recorded([torch.ones(1, 2)], None).tolist() == weight.tolist()
    assert calls == [3, 3, 1, 1, 1]


def test_hooks_and_inference_mode_keep_a_network_from_being_recorded():
    with trainer(NIM, steps=400) as training:
        network, passes = training.learners["shared"].network, []
        network.torso.register_forward_hook(lambda _, inputs, outputs: passes.append(outputs.requires_grad))
        while not training.is_done:
            training.step()
    assert sum(passes) == training.updates["shared"]
    recorded = Recorded(torch.neg, lambda: True, patience=1, most=1)
    with torch.inference_mode():
        recorded(torch.ones(1))
    assert recorded(torch.full([1], 2.0)).item() == -2


def test_a_function_that_reads_values_is_refused():
    with pytest.raises(AssertionError, match="reads values"):
        Recorded(lambda number: number * number.item(), lambda: True, patience=1, most=1)(torch.ones(()))
