"""Is an env fit to train on, and how would it be set up."""

import time
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from marl.env.faults import find_faults
from marl.env.plan import Plan
from marl.env.vector import VectorEnv
from marl.errors import UnfitEnvError, UserCodeError
from marl.policies.policy import RandomPolicy
from marl.policies.table import FixedDealer, Table
from marl.replay.streams import Streams
from marl.store import code
from marl.training.feasibility import feasible_plan
from marl.training.layers import Target
from marl.training.plan import describe
from marl.training.resolve import resolve

_SECONDS_TIMED = 1.0
_COPIES_TIMED = 8


@dataclass(frozen=True)
class Checkup:
    """The env is fit to train on if there are no `faults`."""

    setup: dict[str, str]
    """What `marl train` would pick, by topic."""
    steps_per_second: float | None
    """Random play through the whole pipeline, on one core."""
    faults: list[str]
    notes: list[str]


def check(target: Target, *, trust: bool = False, **settings: Any) -> Checkup:
    """Examine the env of `target`. It takes the same settings as `marl.train`."""
    with code.trusting(trust):
        try:
            config, game = resolve(target, **settings)
            findings = find_faults(game, config.pipeline)
        except (UnfitEnvError, UserCodeError) as error:
            return Checkup({}, None, [str(error)], [])
        plan, mapping, _ = feasible_plan(config, game)
        speed = None if findings.faults else _time_random_play(replace(plan, copies=min(plan.copies, _COPIES_TIMED)))
    return Checkup(describe(config, plan, mapping), speed, findings.faults, findings.notes)


def _time_random_play(plan: Plan) -> float:
    policies = {view: RandomPolicy(plan.seed) for view in plan.views}
    dealer = FixedDealer([policies[view] for view in plan.views])
    with closing(VectorEnv(plan)) as vector:
        table = Table(vector, Streams.of(plan), dealer)
        steps, start = 0, time.perf_counter()
        while (seconds := time.perf_counter() - start) < _SECONDS_TIMED:
            table.start_step()
            table.finish_step()
            steps += plan.copies
    return steps / seconds
