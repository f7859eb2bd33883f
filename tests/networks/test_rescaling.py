"""Observations of any scale are learned, and well-scaled ones are left as they are."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import train

import marl
from marl.networks.scale import Rescale


class Gauge(gymnasium.Env):
    """One step. Says in which half of its range the first feature is. The second is noise of the size `noise`."""

    action_space = spaces.Discrete(2)

    def __init__(self, low, high, bound=np.inf, noise=1.0, shape=(2,)):
        self.low, self.high, self.noise = low, high, noise
        self.observation_space = spaces.Box(-bound, bound, tuple(shape))

    def reading(self, share):
        features = [self.low + share * (self.high - self.low), self.noise * self.np_random.random()]
        return np.full(self.observation_space.shape, features, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.share = self.np_random.random()
        return self.reading(self.share), {}

    def step(self, action):
        return self.reading(self.share), float(action == (self.share > 0.5)), True, False, {}


def accuracy(algo, gauge, **settings):
    train(Gauge, out="run", algo=algo, steps=4000, env={"kwargs": gauge}, **settings)
    lineup, env = marl.load("run"), Gauge(**gauge)
    env.reset(seed=0)
    shares = np.linspace(0, 1, 100)
    return np.mean([lineup.player(sample=False).act(env.reading(share)) == (share > 0.5) for share in shares])


@pytest.mark.parametrize("algo", ["dqn", "ppo"])
@pytest.mark.parametrize(
    "gauge",
    [
        {"low": 5000, "high": 5400},
        {"low": 0, "high": 1e-6, "bound": 1},
        {"low": -1e-5, "high": 1e-5, "noise": 1e20, "bound": 3e38},
        {"low": 5000, "high": 5400, "shape": [2, 2, 2]},
    ],
    ids=["offset", "tiny", "unlike", "board"],
)
def test_a_saved_policy_has_learned_a_badly_scaled_feature(algo, gauge):
    assert accuracy(algo, gauge) >= 0.9


def fitted(*columns):
    batch, rescale = torch.tensor(np.stack(columns, axis=1), dtype=torch.float32), Rescale(len(columns), squashes=False)
    rescale.fit(batch)
    return batch, rescale


def test_well_scaled_features_pass_unchanged():
    rng = np.random.default_rng(0)
    rare, resting = np.arange(256) == 0, np.where(np.arange(256) < 9, 1, 1e-9 * rng.random(256))
    batch, rescale = fitted(3 * rng.normal(size=256), rng.random(256), rare, ~rare, resting, 0 * rare, 1e-16 * rare)
    assert torch.equal(rescale(batch), batch)


def test_a_cosine_near_rest_is_left_alone_and_a_nearly_constant_feature_is_not():
    _, rescale = fitted(np.cos(np.linspace(-0.1, 0.1, 101)), np.linspace(0.5, 0.5004, 101))
    assert rescale.gain.tolist() == pytest.approx([1, 5000], rel=1e-3)


def test_zero_padding_does_not_hide_a_feature_and_the_first_fit_stays():
    batch, rescale = fitted(np.r_[np.zeros(20), np.linspace(5000, 5400, 81)], np.full(101, 300))
    rescale.fit(batch * 7)
    assert rescale(torch.tensor([[5150.0, 300], [5400, 302]])).flatten().tolist() == pytest.approx([0, 0, 1, 2])


def test_an_exported_model_rescales_too():
    onnxruntime = pytest.importorskip("onnxruntime")
    gauge = {"low": 0, "high": 1e-6, "bound": 1}
    train(Gauge, out="run", algo="pqn", steps=2000, env={"kwargs": gauge})
    marl.export("run", out="model.onnx")
    session, env, actions = onnxruntime.InferenceSession("model.onnx"), Gauge(**gauge), []
    for share in (0.05, 0.95):
        player = marl.load("run").player()
        assert player.act(env.reading(share)) == (share > 0.5)
        feed = {"observation": env.reading(share), "action_mask": [1, 1]}
        actions.append(session.run(None, feed)[0].item())
    assert actions == [0, 1]
