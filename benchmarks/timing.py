"""What the speed benchmarks share."""

import time
from statistics import median

from marl.env.plan import Plan
from marl.env.settings import EnvSettings, PipelineSettings
from marl.env.spec import inspect_env
from marl.env.vector import VectorEnv
from marl.policies.policy import RandomPolicy
from marl.policies.table import FixedDealer, Table
from marl.replay.streams import Streams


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


class _LookingPolicy(RandomPolicy):
    def act(self, turn):
        assert turn.observations  # Stacking and perspective are part of the work.
        return super().act(turn)


class RandomTable:
    """Random legal play in this process, up to the arrays that a network would get."""

    def __init__(self, env_id, pipeline=None, copies=32):
        pipeline, game = PipelineSettings(**pipeline or {}), inspect_env(EnvSettings(id=env_id), [])
        self._plan = plan = Plan(game, pipeline, game.views(pipeline), copies, seed=0)
        dealer = FixedDealer([_LookingPolicy(0)] * len(game.agents))
        self._table = Table(VectorEnv(plan), Streams.of(plan), dealer)

    def play(self):
        self._table.start_step()
        self._table.finish_step()
        return self._plan.copies
