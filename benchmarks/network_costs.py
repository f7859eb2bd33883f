"""What `network.memory` adds to a step of training, and how MAPPO's critic grows with `network.attention`.

Target: with the same layers, memory takes at most twice the time. The envs are cheap, so that they hide little.
"""

import time
from contextlib import ExitStack

import numpy as np
from common import machine

import marl
from marl.testing.lock import TeamLock

ONE_CORE = {"workers": 0, "threads": 1, "device": "cpu"}
STEPS, ROUNDS = 64, 6  # Of all copies: one rollout of PPO.


def step_seconds(env, algo):
    """Processor seconds for each env step, without memory and with it. They take turns, and the median round counts."""
    learner = {"precision": "fp32", "batch_size": 256} | ({} if "ppo" in algo else {"learning_starts": 100})
    with ExitStack() as stack:
        trainers = [
            stack.enter_context(marl.Trainer(env, algo=algo, steps="1M", network=network, learner=learner, **ONE_CORE))
            for network in ({"layers": [256, 256], "memory": memory} for memory in (False, True))
        ]
        seconds = np.zeros((ROUNDS, 2))
        for place in np.ndindex(seconds.shape):
            start = time.process_time()
            for _ in range(STEPS):
                trainers[place[1]].step()
            seconds[place] = time.process_time() - start
        return np.median(seconds[1:], axis=0) / STEPS / trainers[0].config.env.copies


def critic_weights(agents, attention):
    settings = {"env.kwargs.N": agents, "env.copies": 1, "network.attention": attention}
    with marl.Trainer("simple_spread", algo="mappo", set=settings, **ONE_CORE) as trainer:
        network = trainer.learners["shared"].network
    return sum(weight.numel() for name, weight in network.named_parameters() if not name.startswith("by_kind"))


print(machine())
for env, algos in (("CartPole-v1", ("ppo", "dqn", "bootstrap")), (TeamLock, ("mappo", "vdn", "qmix"))):
    for algo in algos:
        plain, recurrent = 1e6 * step_seconds(env, algo)
        print(f"{algo}: {plain:.0f} µs a step, and {recurrent:.0f} with memory: {recurrent / plain:.2f} times")
for agents in (3, 12):
    plain, attending = (critic_weights(agents, attention) for attention in (False, True))
    print(f"simple_spread with {agents} agents: the critic has {plain:,} weights, and {attending:,} with attention")
