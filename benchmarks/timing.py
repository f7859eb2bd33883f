"""What the speed benchmarks share."""

import ctypes
import time
from statistics import median

import numpy as np
from multi_agent_ale_py.ale_python_interface import ale_lib

from marl.env.catalog import make_env
from marl.env.settings import EnvSettings
from marl.pipeline.settings import PipelineSettings
from marl.policies.policy import RandomPolicy
from marl.probing.inspection import inspect_env
from marl.replay.buffer import TrajectoryBuffer
from marl.rollouts.runner import EnvRunner, FixedMatchmaker
from marl.vector.spec import VectorSpec
from marl.vector.vector_env import VectorEnv


def rates(*contenders, rounds=7, seconds=0.7):
    """Each contender's median rate. They take turns, and each is a function that works and says how much."""
    measured = [[] for _ in contenders]
    for _ in range(rounds):
        for work, own in zip(contenders, measured, strict=True):
            done, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < seconds:
                done += work()
            own.append(done / elapsed)
    return [median(own) for own in measured]


def bare_emulator():
    """Nothing but the emulator's C function, four times a step."""
    env = make_env(EnvSettings(id="pong"), []).unwrapped
    env.reset(seed=1)
    rng = np.random.default_rng(0)
    handle, rewards = env.ale.obj, (ctypes.c_int * 2)()
    moves = [(ctypes.c_int * 2)(*rng.choice(env.action_mapping, 2)) for _ in range(100)]

    def play():
        for move in moves:
            for _ in range(4):
                ale_lib.actMulti(handle, move, rewards)
            if ale_lib.game_over(handle):
                env.reset()
        return len(moves)

    return play


def stepping(trainer):
    """A trainer as a contender."""

    def step():
        trainer.step()
        return trainer.config.env.copies

    return step


class _LookingPolicy(RandomPolicy):
    def act(self, turn):
        assert turn.observations  # Stacking and perspective are part of the work.
        return super().act(turn)


class RandomTable:
    """Random legal play in this process, up to the arrays that a network would get."""

    def __init__(self, env_id, pipeline=None, copies=32):
        pipeline, game = PipelineSettings(**pipeline or {}), inspect_env(EnvSettings(id=env_id), [])
        self._vector_spec = vector_spec = VectorSpec(game, pipeline, game.views(pipeline), copies, seed=0)
        matchmaker = FixedMatchmaker([_LookingPolicy(0)] * len(game.agents))
        self._runner = EnvRunner(VectorEnv(vector_spec), TrajectoryBuffer.of(vector_spec), matchmaker)

    def play(self):
        self._runner.start_step()
        self._runner.finish_step()
        return self._vector_spec.copies
