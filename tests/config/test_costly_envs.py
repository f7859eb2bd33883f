"""What is picked for envs that are slow, or whose observations are large."""

import time
from dataclasses import replace

import gymnasium
import numpy as np
import pytest

import marl
from marl.config import defaults, machine
from marl.config import resolve as resolving
from marl.config.feasibility import feasible_spec
from marl.config.setup import memory_needed


class Guess(gymnasium.Env):
    def __init__(self, size=2, seconds=0.0):
        self.observation_space = gymnasium.spaces.Box(0, 1, (size,), np.float32)
        self.action_space, self.seconds = gymnasium.spaces.Discrete(2), seconds

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(self.observation_space.shape, np.float32), {}

    def step(self, action):
        time.sleep(self.seconds)
        return self.np_random.random(self.observation_space.shape, np.float32), float(action), True, False, {}


class GuessByPicture(gymnasium.wrappers.TransformObservation):
    def __init__(self):
        picture = gymnasium.spaces.Box(0, 255, (48, 48, 3), np.uint8)
        super().__init__(Guess(), lambda seen: np.full(picture.shape, 255 * seen[0], np.uint8), picture)


@pytest.fixture
def picked(monkeypatch):
    """Resolves an env as if a step had been timed at `seconds`."""
    inspect_env = resolving.inspect_env

    def picked(seconds, target=Guess, **settings):
        monkeypatch.setattr(resolving, "inspect_env", lambda *own: replace(inspect_env(*own), step_seconds=seconds))
        return resolving.resolve(target, **{"cores": 2, "device": "cpu"} | settings)

    return picked


def test_a_slow_env_gets_a_worker_for_each_copy_if_there_is_time_to_start_them(picked):
    configs = [picked(0.05, minutes=minutes)[0] for minutes in (0.1, 0.5, 30)]
    assert [(config.env.copies, config.workers) for config in configs] == [(1, 0), (4, 4), (32, 8)]
    assert (picked(0.001, minutes=0.1)[0].workers, picked(0.05, minutes=5, workers=0)[0].workers) == (1, 0)
    assert picked(0.05, minutes=1, cluster_cpus=3)[0].workers == 2


def test_timing_changes_only_the_workers_of_a_budget_in_steps(picked):
    fast, slow = (picked(seconds, steps="2M", cores=16)[0].model_dump() for seconds in (0.0001, 0.05))
    assert {key for key in fast if fast[key] != slow[key]} == {"workers"}


def test_noise_in_the_timing_changes_nothing(picked):
    assert picked(0.045, minutes=5)[0] == picked(0.06, minutes=5)[0]


@pytest.mark.parametrize("algo", ["dqn", "rainbow", "bootstrap", "pqn", "ppo", "apo"])
def test_a_tenth_of_a_minute_on_a_slow_env_updates_within_its_first_half_second(picked, algo):
    config, game = picked(0.05, minutes=0.1, algo=algo)
    with marl.Trainer.of(config.model_copy(update={"workers": 0, "minutes": 10}), game, time.monotonic(), None) as run:
        for _ in range(10):
            run.step()
        assert min(run.updates.values()) > 0


def test_a_sleeping_env_is_timed_and_keeps_its_workers_when_resumed(monkeypatch):
    monkeypatch.setattr(machine, "usable_cores", lambda: 1)
    config, game = resolving.resolve(Guess, cores=1, steps=8, device="cpu", env={"kwargs": {"seconds": 0.02}})
    assert config.workers == machine.moved(config, "cpu", None, False, game).workers == 4


def test_replay_of_large_observations_is_bounded_by_the_budget_and_the_memory(monkeypatch):
    def replay_bytes(steps):
        config, game = resolving.resolve(Guess, steps=steps, device="cpu", env={"kwargs": {"size": 100_000}})
        return memory_needed(config, feasible_spec(config, game)[0])

    monkeypatch.setattr(defaults, "usable_memory", lambda: 3 * 10**9)
    assert replay_bytes(40) < 0.3e9
    assert 0.9e9 < replay_bytes("1M") < 1.1e9


def test_a_short_run_with_small_observations_keeps_a_replay_to_be_extended_with():
    assert resolving.resolve(Guess, steps=40)[0].learner.replay_steps == 20_000


def test_evaluation_of_a_slow_env_takes_a_small_part_of_a_budget_in_minutes(picked):
    short, long = (picked(0.05, minutes=minutes)[0].evaluation for minutes in (0.02, 600))
    assert [(own.games, own.max_steps) for own in (short, long)] == [(1, 25), (8, 0)]


def test_costly_pictures_are_learned_from_more_often_while_a_worker_steps_the_env(picked):
    cheap, costly = (picked(seconds, GuessByPicture, minutes=5)[0] for seconds in (1e-4, 4e-3))
    assert cheap.learner.update_every == 4 * costly.learner.update_every
    assert costly.workers == 1
