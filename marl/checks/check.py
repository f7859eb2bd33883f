"""Is an env fit to train on, and how would it be set up."""

import time
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from marl.checks.faults import find_faults
from marl.config.feasibility import feasible_spec
from marl.config.layers import Target
from marl.config.resolve import resolve
from marl.config.setup import describe
from marl.errors import UnfitEnvError, UserCodeError
from marl.policies.policy import RandomPolicy
from marl.processes.ray_cluster import connected
from marl.replay.buffer import TrajectoryBuffer
from marl.rollouts.runner import EnvRunner, FixedMatchmaker
from marl.store import code
from marl.vector.spec import VectorSpec
from marl.vector.vector_env import VectorEnv

_SECONDS_TIMED = 1.0
_COPIES_TIMED = 8


@dataclass(frozen=True)
class Checkup:
    """What `marl check` found. The env is fit to train on if there are no `faults`."""

    setup: dict[str, str]
    """What `marl train` would pick, by topic."""
    steps_per_second: float | None
    """The speed of random play through the whole pipeline, on one core."""
    faults: list[str]
    notes: list[str]


def check(target: Target, *, ray: str | None = None, trust: bool = False, **settings: Any) -> Checkup:
    """Examine the env of `target`. It takes the same settings as `marl.train`."""
    with code.trusting(trust), connected(ray) as cluster_cpus:
        try:
            config, game = resolve(target, cluster_cpus=cluster_cpus, **settings)
            findings = find_faults(game, config.pipeline)
        except (UnfitEnvError, UserCodeError) as error:
            return Checkup({}, None, [str(error)], [])
        spec, mapping, _ = feasible_spec(config, game)
        timed = replace(spec, copies=min(spec.copies, _COPIES_TIMED))
        speed = None if findings.faults else _time_random_play(timed)
    setup = describe(config, spec, mapping, bool(cluster_cpus))
    setup.pop("notes", None)
    return Checkup(setup, speed, findings.faults, findings.notes)


def _time_random_play(spec: VectorSpec) -> float:
    policies = {view: RandomPolicy(spec.seed) for view in spec.views}
    matchmaker = FixedMatchmaker([policies[view] for view in spec.views])
    with closing(VectorEnv(spec)) as vector:
        runner = EnvRunner(vector, TrajectoryBuffer.of(spec), matchmaker)
        steps, start = 0, time.perf_counter()
        while (seconds := time.perf_counter() - start) < _SECONDS_TIMED:
            runner.start_step()
            runner.finish_step()
            steps += spec.copies
    return steps / seconds
