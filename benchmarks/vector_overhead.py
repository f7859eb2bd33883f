"""The vector of seats against a bare loop over as many copies of the same env. Target: at most 25% more time a step."""

import random

from common import machine
from timing import RandomTable, rates

from marl.env.catalog import make_env
from marl.env.settings import EnvSettings

COPIES = 32


def parallel_step(env):
    env.step({agent: random.randrange(5) for agent in env.agents})


def turn(env):
    observation, *_ = env.last()
    env.step(random.choice(observation["action_mask"].nonzero()[0]))
    while env.agents and env.terminations[env.agent_selection]:
        env.last()
        env.step(None)


def bare_loop(env_id, step):
    envs = [make_env(EnvSettings(id=env_id), []) for _ in range(COPIES)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)

    def play():
        for env in envs:
            step(env)
            if not env.agents:
                env.reset()
        return COPIES

    return play


print(machine())
for env_id, step in (("simple_spread", parallel_step), ("connect_four", turn)):
    bare, ours = rates(bare_loop(env_id, step), RandomTable(env_id, copies=COPIES).play)
    print(f"{env_id}: bare loop {bare:,.0f} env steps/s, marl {ours:,.0f}: {bare / ours - 1:+.0%} time")
