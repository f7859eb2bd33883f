"""The GPU gives what the CPU gives. What can be shown without one is, and the rest is skipped."""

import numpy as np
import pytest
import torch
import toy_envs
from helpers import NIM, ROOT, play, spec_for, train, trainer, weights

import marl
from marl.learners import registry
from marl.learners.optimizer import Optimizer
from marl.replay.buffer import TrajectoryBuffer
from marl.replay.device_frames import DeviceFrames

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
NATURE = ROOT / "benchmarks/same-work/pong-dqn.toml"
ONLINE = [name for name, algorithm in registry.BUILT_IN.items() if not algorithm.online_algo]
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]
SMALL_PONG = {"frame_skip": 4, "grayscale": True, "resize": [21, 23], "frame_stack": 3, "perspective": "both"}


@pytest.mark.parametrize("device", DEVICES)
def test_pictures_on_the_device_are_those_of_the_streams_also_after_a_restore(device, monkeypatch):
    monkeypatch.setattr(DeviceFrames, "suit", lambda *_: True)
    of = TrajectoryBuffer.of
    monkeypatch.setattr(TrajectoryBuffer, "of", lambda vector_spec, length: of(vector_spec, length, device))
    vector_spec = spec_for("pong_v3", SMALL_PONG, copies=2, episode_steps=25)
    buffer, decisions, _ = play(vector_spec, 40)
    restored = TrajectoryBuffer.of(vector_spec, 80)
    for piece in buffer.extract(None, 10_000):
        restored.insert(piece)
    restored.restore(buffer.state())
    for indices in decisions.values():
        for own in (buffer, restored):
            for tensor, array in zip(own.inputs(indices), buffer.observations(indices), strict=True):
                assert tensor.device.type == device
                assert np.array_equal(tensor.cpu().numpy(), array)


def duel_for(algo):
    return NIM if algo == "alphazero" else toy_envs.Duel


def first_gradients(device, target, algo, monkeypatch, **settings):
    """The loss and the gradient of each of the first updates. Q-learners act at random, to see the same data."""
    seen, descend = [], Optimizer._step

    def watch(optimizer, gradients):
        seen.append(
            (gradients.figures[0].item(), torch.cat([gradient.flatten() for gradient in gradients.columns[1]]).cpu())
        )
        descend(optimizer, gradients)

    # With so large an epsilon Adam is plain momentum, which does not magnify rounding.
    learner = {"precision": "fp32", "learning_rate": 0.01, "optimizer_epsilon": 1.0, "batch_size": 32}
    if algo == "alphazero":  # With random moves, every device sees the same games.
        learner |= {"random_openings": 1.0, "random_moves": 1.0, "simulations": 2, "update_every": 4}
    elif "ppo" not in algo and algo not in ("apo", "mmd"):
        learner |= {"epsilon_start": 1.0, "epsilon_end": 1.0, "epsilon_high": 1.0}
    if algo in ("dqn", "rainbow", "bootstrap"):  # Each device draws its own noise, and priorities magnify rounding.
        learner |= {"noisy": False, "prioritized": False, "cut_returns": False, "learning_starts": 200}
    with monkeypatch.context() as patch, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        patch.setattr(Optimizer, "_step", watch)
        with trainer(
            target, algo=algo, steps=2000, device=device, learner=learner, env={"copies": 4}, **settings
        ) as training:
            while len(seen) < 8:  # The later ones run as graphs.
                training.step()
    return seen[:8]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("target", "algo"),
    [
        *((duel_for(algo), algo) for algo in ONLINE),
        *((target, "dqn") for target in (toy_envs.Signal, "pong", NATURE)),
    ],
)
def test_losses_and_gradients_are_those_of_plain_updates_on_the_cpu(device, target, algo, monkeypatch):
    expected = first_gradients("cpu", target, algo, monkeypatch, record=False)
    for (loss, gradient), (right_loss, right) in zip(
        first_gradients(device, target, algo, monkeypatch), expected, strict=True
    ):
        assert loss == pytest.approx(right_loss, rel=1e-3, abs=1e-5)
        assert (gradient - right).norm() <= 1e-3 * right.norm()


@needs_gpu
@pytest.mark.parametrize("algo", ONLINE)
def test_checkpoints_move_between_gpu_and_cpu(algo):
    run = train(duel_for(algo), algo=algo, steps=2000, device="cuda", evaluation={"games": 2})
    updates = [run.updates["shared"]]
    for steps, device in ((2600, "cpu"), (3200, "cuda")):
        resumed = marl.resume(run, steps=steps, device=device, quiet=True)
        assert not resumed.notes
        updates.append(resumed.updates["shared"])
    assert 0 < updates[0] < updates[1] < updates[2]
    assert weights(run).isfinite().all()


@needs_gpu
def test_rainbow_in_bf16_learns_from_pictures_on_the_gpu():
    run = train(toy_envs.Signal, algo="rainbow", steps=4000, device="cuda", learner={"precision": "bf16"})
    assert marl.evaluate(run, episodes=50).returns["a"].mean == 3
