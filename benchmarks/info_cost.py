"""Training with the env's `info` logged, against training without. Target: under 3% more time a step."""

import time
from statistics import median

from common import machine
from learning.cases import located

import marl

ROUNDS, STEPS = 30, 20


def seconds_of(trainer):
    start = time.process_time()
    for _ in range(STEPS):
        trainer.step()
    return time.process_time() - start


print(machine())
for env, algo in ((located("envs/pricing.py"), "dqn"), (located("envs/pricing.py"), "ppo"), ("FrozenLake-v1", "dqn")):
    settings = {"algo": algo, "steps": "150k", "workers": 0, "threads": 1}
    with (
        marl.Trainer(env, set={"env.info": True}, **settings) as logging,
        marl.Trainer(env, set={"env.info": False}, **settings) as plain,
    ):
        # Both make the same updates at the same steps, and take turns, so that the machine's noise hits both alike.
        pairs = [(seconds_of(logging), seconds_of(plain)) for _ in range(4 + ROUNDS)][4:]
        step = 1e6 * sum(own for _, own in pairs) / (ROUNDS * STEPS * plain.config.env.copies)
        extra = 1e6 * median(a - b for a, b in pairs) / (STEPS * plain.config.env.copies)
    print(f"{env} with {algo}: {step:.0f} µs an env step, and {extra:.1f} µs more with info: {extra / step:+.1%}")
